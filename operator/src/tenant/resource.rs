//! A tenant's resource, kept untyped so that one which does not parse still gets a status, and is not treated as
//! deleted.

use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::runtime::reflector::ObjectRef;
use kube::{Api, Client, ResourceExt};

use super::Problem;
use crate::api::{CoordinationCluster, CoordinationTenant, TenantSpec};
use crate::cluster::Cluster;
use crate::error::Error;

pub struct TenantResource(pub DynamicObject);

pub fn kind() -> ApiResource {
    ApiResource::erase::<CoordinationTenant>(&())
}

pub fn api(client: &Client, namespace: Option<&str>) -> Api<DynamicObject> {
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &kind()),
        None => Api::all_with(client.clone(), &kind()),
    }
}

/// Oldest first, so that of two which want one root the earlier gets it. Never from a cache, since a tenant that is
/// missing here may have its data deleted.
pub async fn list(
    api: &Api<DynamicObject>,
    keep: impl Fn(&TenantResource) -> bool,
) -> Result<Vec<TenantResource>, Error> {
    let (mut resources, mut params) = (Vec::new(), ListParams::default().limit(200));
    loop {
        let page = api.list(&params).await?;
        resources.extend(page.items.into_iter().map(TenantResource).filter(&keep));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            resources.sort_by_key(|resource| resource.0.creation_timestamp());
            return Ok(resources);
        }
    }
}

impl TenantResource {
    pub fn namespace(&self) -> &str {
        self.0.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn uid(&self) -> &str {
        self.0.metadata.uid.as_deref().unwrap_or_default()
    }

    /// No namespace has a dot in its name, so no two resources share this.
    pub fn username(&self) -> String {
        format!("{}.{}", self.namespace(), self.0.name_any())
    }

    pub fn cluster(&self) -> Option<ObjectRef<CoordinationCluster>> {
        let reference = &self.0.data["spec"]["cluster"];
        let namespace = reference["namespace"].as_str().unwrap_or(self.namespace());
        Some(ObjectRef::new(reference["name"].as_str()?).within(namespace))
    }

    pub fn targets(&self, namespace: &str, cluster: &str) -> bool {
        self.cluster() == Some(ObjectRef::new(cluster).within(namespace))
    }

    pub fn is_allowed_by(&self, cluster: &Cluster) -> bool {
        cluster.accepts_tenants_of(self.namespace())
    }

    pub fn deletes_data(&self) -> bool {
        self.0.data["spec"]["whenDeleted"] == "Delete"
    }

    pub fn is_deleting(&self) -> bool {
        self.0.metadata.deletion_timestamp.is_some()
    }

    pub fn spec(&self) -> Result<TenantSpec, Problem> {
        serde_json::from_value(self.0.data["spec"].clone())
            .map_err(|cause| Problem::new("InvalidSpec", format!("spec is malformed: {cause}")))
    }
}

#[cfg(test)]
pub fn example(namespace: &str, uid: &str, spec: serde_json::Value) -> TenantResource {
    let mut object = serde_json::json!({
        "metadata": {"name": "billing", "namespace": namespace, "uid": uid},
        "spec": {"cluster": {"name": "orders", "namespace": "shop"}, "root": "/billing", "owner": "o", "purpose": "p"},
    });
    object["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    TenantResource(serde_json::from_value(object).unwrap())
}
