//! One CoordinationCluster, as it was when read.

use anyhow::Context;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::{DynamicObject, ListParams, ObjectMeta, Patch, PatchParams};
use quorate_admin::TokenRole;
use quorate_shell::Exit;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::kubernetes::{Kubernetes, explain};
use crate::resource::{Condition, Member, Spec, Status};

const KIND: &str = "CoordinationCluster";

#[derive(Clone, clap::Args)]
pub struct Name {
    /// The CoordinationCluster
    #[arg(value_parser = parse_name)]
    cluster: String,
}

/// The error helps someone who left out the cluster and began with a znode's path.
pub fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '.'));
    is_name.then(|| text.to_owned()).ok_or("the name of a cluster comes first; `kubectl quorate status` shows them")
}

impl Name {
    pub async fn read(&self, kubernetes: &Kubernetes) -> anyhow::Result<Cluster> {
        Cluster::read(kubernetes, &self.cluster).await
    }
}

pub struct Cluster {
    pub kubernetes: Kubernetes,
    pub name: String,
    pub metadata: ObjectMeta,
    pub spec: Spec,
    pub status: Status,
}

impl Cluster {
    pub async fn read(kubernetes: &Kubernetes, name: &str) -> anyhow::Result<Self> {
        match kubernetes.custom_api(KIND).get(name).await.map_err(explain) {
            Ok(object) => Self::new(kubernetes, object),
            Err(error) if Exit::of(&error) == Some(Exit::NotFound) => {
                let names: Vec<_> = Self::all(kubernetes).await?.into_iter().map(|cluster| cluster.name).collect();
                let others = if names.is_empty() { String::new() } else { format!(", only {}", names.join(", ")) };
                Err(Exit::NotFound.because(format!("namespace {} has no cluster {name}{others}", kubernetes.namespace)))
            }
            Err(error) => Err(error),
        }
    }

    pub async fn all(kubernetes: &Kubernetes) -> anyhow::Result<Vec<Self>> {
        let objects = kubernetes.custom_api(KIND).list(&ListParams::default()).await.map_err(explain)?;
        objects.into_iter().map(|object| Self::new(kubernetes, object)).collect()
    }

    fn new(kubernetes: &Kubernetes, object: DynamicObject) -> anyhow::Result<Self> {
        fn part<T: DeserializeOwned + Default>(object: &DynamicObject, key: &str) -> anyhow::Result<T> {
            let part = Option::<T>::deserialize(&object.data[key]);
            Ok(part.with_context(|| format!("cannot read the {key} of {}", object.name_any()))?.unwrap_or_default())
        }
        let (spec, status) = (part(&object, "spec")?, part(&object, "status")?);
        Ok(Self { kubernetes: kubernetes.clone(), name: object.name_any(), metadata: object.metadata, spec, status })
    }

    /// Absent while it describes an earlier spec.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        let is_current = |condition: &&Condition| condition.observed_generation == self.metadata.generation;
        self.status.conditions.iter().filter(is_current).find(|condition| condition.kind == kind)
    }

    pub fn is(&self, kind: &str) -> bool {
        self.condition(kind).is_some_and(|condition| condition.status == "True")
    }

    /// By its id or by its pod's name.
    pub fn member(&self, name: &str) -> anyhow::Result<&Member> {
        let members = &self.status.members;
        members.iter().find(|member| member.id.to_string() == name || member.pod == name).ok_or_else(|| {
            let ids = list(members.iter().map(|member| member.id));
            Exit::NotFound.because(format!("{} has no member {name}; its members are {ids}", self.name))
        })
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// Asks the operator for something. A request that depends on what was read is refused if that has changed.
    ///
    /// Someone who may not edit the cluster puts `entry` in its ConfigMap of requests, and the operator sets the
    /// annotation.
    pub async fn request(&self, key: &str, value: &str, entry: &str, only_if_unchanged: bool) -> anyhow::Result<()> {
        if self.spec.paused {
            return Err(Exit::Conflict.because(format!("{} is paused; set spec.paused to false first", self.name)));
        }
        let mut metadata = json!({"uid": self.metadata.uid, "annotations": {key: value}});
        if only_if_unchanged {
            metadata["resourceVersion"] = json!(self.metadata.resource_version);
        }
        let parameters = PatchParams { field_manager: Some("kubectl-quorate".to_owned()), ..PatchParams::default() };
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let is_denied = |error: &anyhow::Error| Exit::of(error) == Some(Exit::Denied);
        match self.kubernetes.custom_api(KIND).patch(&self.name, &parameters, &patch).await.map_err(explain) {
            Err(error) if is_denied(&error) => {}
            outcome => return outcome.map(drop),
        }
        let (name, patch) = (format!("{}-requests", self.name), Patch::Merge(json!({"data": {entry: value}})));
        match self.kubernetes.api::<ConfigMap>().patch(&name, &parameters, &patch).await.map_err(explain) {
            Err(error) if is_denied(&error) => Err(self.needs_role(TokenRole::Repairer, error)),
            outcome => outcome.map(drop),
        }
    }
}

pub fn list(ids: impl IntoIterator<Item = u64>) -> String {
    let ids: Vec<_> = ids.into_iter().map(|id| id.to_string()).collect();
    if ids.is_empty() { "none".to_owned() } else { ids.join(", ") }
}
