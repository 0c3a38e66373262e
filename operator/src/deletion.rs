//! `spec.storage.whenDeleted`. Garbage collection deletes everything else, whether or not members or the operator live.

use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Secret};
use kube::api::DynamicObject;
use kube::{Client, ResourceExt};
use serde_json::json;

use crate::error::Error;
use crate::objects::{Object, Objects};
use crate::observe::list_members;
use crate::{cluster, finalizer};

const SECRETS: [&str; 4] = ["superuser", "credentials", "tls", "ca"];

/// Also runs while the cluster is paused or its spec is invalid. Returns whether the rest of the reconcile should.
pub async fn reconcile(client: &Client, object: &DynamicObject) -> Result<bool, Error> {
    let objects = &Objects { client, cluster: &cluster::without_spec(object) };
    let api = cluster::untyped_api(client, &objects.cluster.namespace);
    let deletes_data = object.data["spec"]["storage"]["whenDeleted"] == "Delete";
    let is_edited = object.data["status"]["observedGeneration"].as_i64() != object.metadata.generation;
    if deletes_data || is_edited {
        for_all_data(objects, Action::Disown).await?;
    }
    if object.metadata.deletion_timestamp.is_none() {
        return finalizer::set(&api, object, deletes_data).await;
    }
    if finalizer::is_on(object) && deletes_data && !is_orphaning(objects, object).await? {
        for_all_data(objects, Action::Delete).await?;
    }
    finalizer::set(&api, object, false).await.map(|_| false)
}

/// `--cascade=orphan` asks to keep everything. Kubernetes removes its finalizer once it has disowned the record.
async fn is_orphaning(objects: &Objects<'_>, object: &DynamicObject) -> Result<bool, Error> {
    let record = objects.api::<ConfigMap>().get_opt(&objects.cluster.child("record")).await?;
    Ok(object.finalizers().iter().any(|name| name == "orphan") || record.is_some_and(|it| !objects.cluster.owns(&it)))
}

#[derive(Clone, Copy)]
enum Action {
    /// The first release left deletion to garbage collection, which goes by the last `whenDeleted` that it saw.
    Disown,
    Delete,
}

/// The claims, and the generated Secrets that their data needs.
async fn for_all_data(objects: &Objects<'_>, action: Action) -> Result<(), Error> {
    let cluster = objects.cluster;
    for claim in list_members::<PersistentVolumeClaim>(objects, |id| cluster.child(id)).await?.into_values() {
        action.take(objects, Some(claim)).await?;
    }
    for suffix in SECRETS {
        action.take(objects, objects.get_if_ours::<Secret>(&cluster.child(suffix)).await?).await?;
    }
    action.take(objects, objects.get_if_ours::<ConfigMap>(&cluster.child("ca")).await?).await
}

impl Action {
    async fn take<K: Object>(self, objects: &Objects<'_>, object: Option<K>) -> Result<(), Error> {
        match (self, object) {
            (Self::Delete, object) => objects.delete(object.as_ref()).await,
            (Self::Disown, Some(object)) if objects.cluster.owns(&object) => {
                let others: Vec<_> =
                    object.owner_references().iter().filter(|it| it.uid != objects.cluster.uid()).collect();
                objects.merge(&object, json!({"metadata": {"ownerReferences": others}})).await
            }
            (Self::Disown, _) => Ok(()),
        }
    }
}
