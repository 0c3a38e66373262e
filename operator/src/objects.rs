//! Reading and writing Kubernetes objects.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::digest::short_digest;
use crate::error::{Error, ignore_not_found};
use crate::resources::keys;

pub const FIELD_MANAGER: &str = "quorate-operator";

pub trait Object:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned
{
}

impl<K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned> Object for K {}

/// A cluster's objects in Kubernetes. Reads are never cached, since a stale one could cost a quorum.
pub struct Objects<'a> {
    pub client: &'a Client,
    pub cluster: &'a Cluster,
}

impl Objects<'_> {
    pub fn api<K: Object>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.cluster.namespace)
    }

    pub async fn get<K: Object>(&self, name: &str) -> Result<Option<K>, Error> {
        let object = self.api::<K>().get_opt(name).await?;
        object.iter().try_for_each(|object| self.cluster.check_owned(object))?;
        Ok(object)
    }

    /// For an object that the cluster does not need, and whose name others may therefore use.
    pub async fn get_if_ours<K: Object>(&self, name: &str) -> Result<Option<K>, Error> {
        match self.get(name).await {
            Err(Error::NameTaken(_)) => Ok(None),
            other => other,
        }
    }

    /// Takes back an object that has lost its owner, as one that was restored from a backup has. Returns whether it did.
    pub async fn adopt<K: Object>(&self, object: &K) -> Result<bool, Error> {
        if self.cluster.owns(object) || object.meta().deletion_timestamp.is_some() {
            return Ok(false);
        }
        let owners = [object.owner_references(), std::slice::from_ref(&self.cluster.owner)].concat();
        let mut metadata = json!({"resourceVersion": object.resource_version(), "ownerReferences": owners});
        // The tool that created it anew manages its fields, so a later apply could add a port but never remove one.
        let mut managers = object.managed_fields().to_vec();
        if managers.iter().all(|entry| entry.manager.as_deref() != Some(FIELD_MANAGER))
            && let Some(creator) = managers
                .iter_mut()
                .filter(|it| it.subresource.is_none())
                .max_by_key(|entry| json!(entry.fields_v1).to_string().len())
        {
            (creator.manager, creator.operation) = (Some(FIELD_MANAGER.into()), Some("Apply".into()));
            metadata["managedFields"] = json!(managers);
        }
        self.merge(object, json!({"metadata": metadata})).await.map(|()| true)
    }

    /// A Secret that the spec names.
    pub async fn referenced_secret(&self, name: &str) -> Result<Secret, Error> {
        let secret = self.api::<Secret>().get_opt(name).await?;
        secret.ok_or_else(|| Error::BadInput(format!("Secret {name} does not exist")))
    }

    pub async fn apply<K: Object>(&self, desired: &Value) -> Result<K, Error> {
        let name = desired["metadata"]["name"].as_str().expect("builders name their objects");
        Ok(self.api().patch(name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(desired)).await?)
    }

    /// Applies an object, unless it is as we last applied it.
    pub async fn ensure<K: Object + serde::Serialize>(
        &self,
        live: Option<&K>,
        mut desired: Value,
    ) -> Result<(), Error> {
        if let Some(live) = live.filter(|_| desired["metadata"]["ownerReferences"].is_array()) {
            self.adopt(live).await?;
        }
        // The digest notices fields that are no longer wanted, which a comparison with the live object cannot.
        desired["metadata"]["annotations"][keys::APPLIED] = short_digest(&desired).into();
        if !live.is_some_and(|live| contains(&json!(live), &desired)) {
            self.apply::<K>(&desired).await?;
        }
        Ok(())
    }

    pub async fn delete<K: Object>(&self, object: Option<&K>) -> Result<(), Error> {
        let Some(object) = object else { return Ok(()) };
        ignore_not_found(self.api::<K>().delete(&object.name_any(), &delete_params_for(object)).await)
    }

    pub async fn merge<K: Object>(&self, object: &K, mut patch: Value) -> Result<(), Error> {
        patch["metadata"]["uid"] = json!(object.uid());
        self.api::<K>().patch(&object.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }
}

pub fn api<K: Object>(client: &Client, namespace: Option<&str>) -> Api<K> {
    namespace.map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace))
}

pub async fn apply_status<K: Object>(client: &Client, namespace: &str, name: &str, status: Value) -> Result<(), Error> {
    let kind = ApiResource::erase::<K>(&());
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind);
    let patch = json!({"apiVersion": kind.api_version, "kind": kind.kind, "status": without_nulls(status)});
    ignore_not_found(api.patch_status(name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(patch)).await)
}

fn without_nulls(mut value: Value) -> Value {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(|field| *field = without_nulls(field.take()));
    }
    value.as_array_mut().into_iter().flatten().for_each(|item| *item = without_nulls(item.take()));
    value
}

/// Deletes only the object with this UID, and not a later one of the same name.
pub fn delete_params_for(object: &impl Object) -> DeleteParams {
    DeleteParams::background().preconditions(Preconditions { uid: object.uid(), resource_version: None })
}

pub fn secret_key<'a>(secret: &'a Secret, key: &str) -> Result<&'a [u8], Error> {
    let value = secret.data.as_ref().and_then(|data| data.get(key));
    value
        .map(|value| &value.0[..])
        .ok_or_else(|| Error::BadInput(format!("Secret {} has no key {key}", secret.name_any())))
}

/// Whether `live` has all that `desired` has. The API server adds defaults, and drops what is empty.
fn contains(live: &Value, desired: &Value) -> bool {
    match desired {
        Value::Null => true,
        Value::String(text) if text.is_empty() && live.is_null() => true,
        Value::Object(fields) => fields.iter().all(|(key, value)| contains(&live[key], value)),
        Value::Array(items) => {
            live.as_array().map_or(0, Vec::len) == items.len()
                && items.iter().enumerate().all(|(index, item)| contains(&live[index], item))
        }
        scalar => live == scalar,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_are_not_drift_and_edits_are() {
        let desired = json!({"ports": [{"port": 2181}], "from": [], "annotations": {}, "class": null, "value": ""});
        assert!(contains(&json!({"ports": [{"port": 2181, "protocol": "TCP"}], "clusterIP": "x"}), &desired));
        assert!(!contains(&json!({"ports": [{"port": 2182}]}), &desired));
        assert!(!contains(&json!({"ports": [{"port": 2181}], "from": [{}]}), &desired));
    }
}
