//! `spec.storage.whenDeleted`. Garbage collection deletes everything else, whether or not members or the operator live.

use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Secret};
use kube::api::DynamicObject;
use kube::{Client, ResourceExt};

use crate::error::Error;
use crate::objects::{Object, Objects};
use crate::observe::list_members;
use crate::{cluster, finalizer};

/// Also runs while the cluster is paused or its spec is invalid. Returns whether the rest of the reconcile should.
pub async fn reconcile(client: &Client, object: &DynamicObject) -> Result<bool, Error> {
    let objects = &Objects { client, cluster: &cluster::without_spec(object) };
    let api = cluster::untyped_api(client, &objects.cluster.namespace);
    let deletes_data = object.data["spec"]["storage"]["whenDeleted"] == "Delete";
    if object.metadata.deletion_timestamp.is_none() {
        return finalizer::set(&api, object, deletes_data).await;
    }
    if finalizer::is_on(object) && deletes_data && !is_orphaning(objects, object).await? {
        delete_data(objects).await?;
    }
    finalizer::set(&api, object, false).await.map(|_| false)
}

/// `--cascade=orphan` asks to keep everything. Kubernetes removes its finalizer once it has disowned the record.
async fn is_orphaning(objects: &Objects<'_>, object: &DynamicObject) -> Result<bool, Error> {
    let record = objects.api::<ConfigMap>().get_opt(&objects.cluster.child("record")).await?;
    Ok(object.finalizers().iter().any(|name| name == "orphan") || record.is_some_and(|it| !objects.cluster.owns(&it)))
}

async fn delete_data(objects: &Objects<'_>) -> Result<(), Error> {
    for claim in list_members::<PersistentVolumeClaim>(objects, |id| objects.cluster.child(id)).await?.values() {
        objects.delete(Some(claim)).await?;
    }
    for suffix in ["superuser", "credentials", "tls", "ca"] {
        delete_child::<Secret>(objects, suffix).await?;
    }
    delete_child::<ConfigMap>(objects, "ca").await
}

async fn delete_child<K: Object>(objects: &Objects<'_>, suffix: &str) -> Result<(), Error> {
    objects.delete(objects.get_if_ours::<K>(&objects.cluster.child(suffix)).await?.as_ref()).await
}
