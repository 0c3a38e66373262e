use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::NetworkPolicy;

use crate::error::Error;
use crate::objects::Objects;
use crate::resources;

pub async fn reconcile(objects: &Objects<'_>, operator_namespace: &str, is_access_synced: bool) -> Result<(), Error> {
    let cluster = objects.cluster;
    let peers = objects.get::<Service>(&cluster.child("peers")).await?;
    objects.ensure(peers.as_ref(), resources::peer_service(cluster)).await?;

    match (objects.get::<NetworkPolicy>(&cluster.name).await, cluster.spec.network_policy.enabled) {
        (live, true) => objects.ensure(live?.as_ref(), resources::network_policy(cluster, operator_namespace)).await?,
        (Ok(Some(live)), false) => objects.delete(Some(&live)).await?,
        // Users may write their own policy, under any name.
        (Ok(None) | Err(Error::NameTaken(_)), false) => {}
        (Err(error), false) => return Err(error),
    }

    // A new ensemble is open to all until its users and ACLs are set, so clients are kept away until then.
    let access = &cluster.spec.access;
    let may_open = is_access_synced || (!access.require_authentication && access.paths.is_empty());
    let clients = objects.get::<Service>(&cluster.name).await?;
    if clients.is_some() || may_open {
        objects.ensure(clients.as_ref(), resources::client_service(cluster)).await?;
    }
    Ok(())
}
