//! One CoordinationCluster resource.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::api::{self, CoordinationCluster, SecurityContext, Spec};
use crate::error::Error;
use crate::migration::{self, Server};
use crate::objects::{FIELD_MANAGER, Object};
use crate::record::MemberId;
use crate::resources::keys;

pub fn untyped_api(client: &Client, namespace: &str) -> Api<DynamicObject> {
    Api::namespaced_with(client.clone(), namespace, &ApiResource::erase::<CoordinationCluster>(&()))
}

/// Untyped, so that a resource which does not parse can still get a status that says so. One that is being deleted
/// counts as gone.
pub async fn read(client: &Client, namespace: &str, name: &str) -> Result<Option<DynamicObject>, Error> {
    let object = untyped_api(client, namespace).get_opt(name).await?;
    Ok(object.filter(|object| object.metadata.deletion_timestamp.is_none()))
}

/// For work that needs only the names of a cluster's objects, and must go on even if its spec is invalid.
pub fn without_spec(object: &DynamicObject) -> Cluster {
    Cluster::new(CoordinationCluster { metadata: object.metadata.clone(), spec: Spec::default(), status: None })
}

pub fn parse(object: &DynamicObject) -> Result<Cluster, Error> {
    let spec = object.data.get("spec").cloned().unwrap_or_else(|| json!({}));
    let spec =
        serde_json::from_value(spec).map_err(|cause| Error::InvalidSpec(format!("spec is malformed: {cause}")))?;
    api::validate(&spec).map_err(Error::InvalidSpec)?;
    Ok(Cluster::new(CoordinationCluster { metadata: object.metadata.clone(), spec, status: None }))
}

/// One valid resource: its spec, and the names and metadata of what belongs to it.
pub struct Cluster {
    pub name: String,
    pub namespace: String,
    pub generation: i64,
    pub spec: Spec,
    pub annotations: BTreeMap<String, String>,
    /// The ids that its pods run under: the spec's, unless the platform assigns others.
    pub security_context: SecurityContext,
    /// Those of `spec.migrateFrom`: the listed ones, or once they have been looked up, its StatefulSet's.
    pub apache_servers: Vec<Server>,
    pub owner: OwnerReference,
}

impl Cluster {
    pub fn new(resource: CoordinationCluster) -> Self {
        Self {
            name: resource.name_any(),
            namespace: resource.namespace().unwrap_or_default(),
            // `blockOwnerDeletion` is left unset: it needs the right to update the owner's finalizers, and we have no
            // use for it.
            owner: OwnerReference { controller: Some(true), ..resource.owner_ref(&()).unwrap_or_default() },
            generation: resource.metadata.generation.unwrap_or_default(),
            apache_servers: resource.spec.migrate_from.as_ref().map(migration::listed_servers).unwrap_or_default(),
            annotations: resource.metadata.annotations.unwrap_or_default(),
            security_context: resource.spec.pod.security_context.clone(),
            spec: resource.spec,
        }
    }

    pub fn uid(&self) -> &str {
        &self.owner.uid
    }

    pub fn child(&self, suffix: impl std::fmt::Display) -> String {
        format!("{}-{suffix}", self.name)
    }

    pub fn pod_name(&self, member: MemberId) -> String {
        format!("{}-{member}-0", self.name)
    }

    /// Without the cluster's domain, which the resolver adds. Addresses are stored in the ensemble's log, so they
    /// must not depend on anything that can be edited.
    pub fn peer_domain(&self) -> String {
        format!("{}.{}.svc", self.child("peers"), self.namespace)
    }

    pub fn host(&self, member: MemberId) -> String {
        format!("{}.{}", self.pod_name(member), self.peer_domain())
    }

    pub fn client_host(&self) -> String {
        format!("{}.{}.svc.{}", self.name, self.namespace, self.spec.cluster_domain)
    }

    pub fn accepts_tenants_of(&self, namespace: &str) -> bool {
        self.spec
            .tenants
            .namespaces
            .iter()
            .chain([&self.namespace])
            .any(|allowed| allowed == "*" || allowed == namespace)
    }

    pub fn selector(&self) -> String {
        format!("{}={}", keys::CLUSTER, self.name)
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        [
            (keys::CLUSTER, self.name.as_str()),
            ("app.kubernetes.io/name", "quorate"),
            ("app.kubernetes.io/managed-by", FIELD_MANAGER),
        ]
        .map(|(key, value)| (key.into(), value.into()))
        .into()
    }

    /// For an object that is deleted with the resource.
    pub fn metadata(&self, name: &str) -> Value {
        json!({"name": name, "labels": self.labels(), "ownerReferences": [self.owner]})
    }

    /// For an object that outlives the resource unless `crate::deletion` deletes it: a claim, or a generated Secret.
    pub fn retainable_metadata(&self, name: &str) -> Value {
        json!({"name": name, "labels": self.labels()})
    }

    pub fn owns(&self, object: &impl Object) -> bool {
        object.owner_references().iter().any(|owner| owner.uid == self.owner.uid)
    }

    /// Refuses an object that is someone else's, or that is about to be garbage-collected with an earlier resource of
    /// this name.
    pub fn check_owned<K: Object>(&self, object: &K) -> Result<(), Error> {
        let name = || format!("{} {}", K::kind(&()), object.name_any());
        if object.labels().get(keys::CLUSTER) != Some(&self.name) {
            return Err(Error::NameTaken(name()));
        }
        let is_predecessor = |owner: &OwnerReference| owner.kind == self.owner.kind && owner.uid != self.owner.uid;
        if object.owner_references().iter().any(is_predecessor) { Err(Error::Predecessor(name())) } else { Ok(()) }
    }
}

#[cfg(test)]
pub fn example(spec: Value) -> Cluster {
    let metadata =
        json!({"name": "orders", "namespace": "shop", "uid": "1", "labels": {"argocd.argoproj.io/instance": "shop"}});
    Cluster::new(serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap())
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::Secret;

    use super::*;

    #[test]
    fn an_object_of_the_same_name_is_not_taken_over() {
        let cluster = example(json!({}));
        let check =
            |metadata| cluster.check_owned::<Secret>(&serde_json::from_value(json!({"metadata": metadata})).unwrap());
        assert!(check(cluster.metadata("orders-tls")).is_ok());
        assert!(matches!(check(json!({"name": "orders-tls"})), Err(Error::NameTaken(_))));

        let mut earlier = cluster.metadata("orders-tls");
        earlier["ownerReferences"][0]["uid"] = "0".into();
        assert!(matches!(check(earlier), Err(Error::Predecessor(_))));
    }
}
