use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::NetworkPolicy;

use crate::error::Error;
use crate::objects::Objects;
use crate::resources;

/// What members need of the network. `services` has the Services for clients.
pub async fn reconcile(objects: &Objects<'_>, operator_namespace: &str) -> Result<(), Error> {
    let cluster = objects.cluster;
    let peers = objects.get::<Service>(&cluster.child("peers")).await?;
    objects.ensure(peers.as_ref(), resources::peer_service(cluster)).await?;

    if cluster.spec.network_policy.enabled {
        let live = objects.get::<NetworkPolicy>(&cluster.name).await?;
        objects.ensure(live.as_ref(), resources::network_policy(cluster, operator_namespace)).await
    } else {
        // Users may write their own policy, under any name.
        objects.delete(objects.get_if_ours::<NetworkPolicy>(&cluster.name).await?.as_ref()).await
    }
}
