//! The tenants whose data is to be deleted.
//!
//! That is decided from the spec that a resource has while it is being deleted, and written to a ConfigMap of the
//! cluster before the finalizer lets the resource go. So it waits for no member, and rests on nothing stale.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Client;
use kube::api::PostParams;
use serde_json::json;

use super::resource::{self, TenantResource};
use crate::error::Error;
use crate::objects::Objects;
use crate::resources::{self, typed};
use crate::{cluster, finalizer};

/// The UIDs of the tenants' resources.
pub type Deletions = BTreeSet<String>;

/// Each value is the cluster's UID, so that a cluster which is restored with this ConfigMap deletes nothing.
pub async fn read(objects: &Objects<'_>) -> Result<Deletions, Error> {
    let map = objects.get_if_ours::<ConfigMap>(&objects.cluster.child("deletions")).await?;
    let entries = map.and_then(|map| map.data).unwrap_or_default();
    Ok(entries.into_iter().filter(|(_, cluster)| cluster == objects.cluster.uid()).map(|(tenant, _)| tenant).collect())
}

pub async fn set(objects: &Objects<'_>, tenant_uid: &str, deletes_data: bool) -> Result<(), Error> {
    let (cluster, name) = (objects.cluster, objects.cluster.child("deletions"));
    match objects.get::<ConfigMap>(&name).await? {
        Some(map) => {
            objects.adopt(&map).await?;
            objects.merge(&map, json!({"data": {tenant_uid: deletes_data.then(|| cluster.uid())}})).await
        }
        None if deletes_data => {
            let map = typed(resources::config_map(cluster.metadata(&name), tenant_uid, cluster.uid()));
            Ok(objects.api::<ConfigMap>().create(&PostParams::default(), &map).await.map(drop)?)
        }
        None => Ok(()),
    }
}

/// Records the decision for a resource that is being deleted, and lets it go.
pub async fn finalize(client: &Client, resource: &TenantResource, watched: Option<&str>) -> Result<(), Error> {
    if !finalizer::is_on(&resource.0) {
        return Ok(());
    }
    let target = resource.cluster().and_then(|it| Some((it.namespace?, it.name)));
    if let Some((namespace, name)) = target.filter(|(namespace, _)| watched.is_none_or(|it| it == namespace))
        && let Some(object) = cluster::read(client, &namespace, &name).await?
    {
        // Whether the namespace is still allowed is judged when the data is about to be deleted.
        let objects = &Objects { client, cluster: &cluster::without_spec(&object) };
        set(objects, resource.uid(), resource.deletes_data()).await?;
    }
    finalizer::set(&resource::api(client, Some(resource.namespace())), &resource.0, false).await.map(drop)
}
