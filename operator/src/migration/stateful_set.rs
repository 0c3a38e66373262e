//! Apache's StatefulSet, and the fence that keeps its pods from starting.
//!
//! Scaling down cannot stop pods in the order that the proof needs. So the template gets a scheduling gate, which keeps
//! every new pod off the nodes, and the update strategy becomes `OnDelete`, which leaves the running pods alone. An
//! annotation remembers the former strategy. Removing the gate gives back the very template that those pods came from,
//! so undoing the fence restarts none of them either.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use k8s_openapi::api::apps::v1::{StatefulSet, StatefulSetUpdateStrategy};
use k8s_openapi::api::core::v1::{Pod, PodSchedulingGate, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Server;
use super::decide::{PodState, SetState};
use super::record::Layout;
use crate::cluster::Cluster;
use crate::error::{Error, ignore_not_found};
use crate::objects::{Objects, delete_params_for};
use crate::resources::keys;

/// The value of the annotation.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mark {
    cluster: String,
    update_strategy: Option<StatefulSetUpdateStrategy>,
}

/// The live objects. Calls are conditional on their versions or UIDs.
pub struct Apache {
    set: Option<StatefulSet>,
    pods: BTreeMap<String, Pod>,
}

pub async fn read(objects: &Objects<'_>, name: &str) -> Result<Option<StatefulSet>, Error> {
    let set = objects.api::<StatefulSet>().get_opt(name).await?;
    if set.as_ref().is_some_and(|set| set.labels().contains_key(keys::CLUSTER)) {
        return Err(Error::BadInput(format!(
            "StatefulSet {name} runs a member of quorate; name the one that runs Apache"
        )));
    }
    Ok(set)
}

pub fn layout(set: &StatefulSet) -> Option<Layout> {
    let spec = set.spec.as_ref()?;
    Some(Layout {
        name: set.name_any(),
        service: spec.service_name.clone().filter(|name| !name.is_empty())?,
        first_ordinal: spec.ordinals.as_ref().and_then(|ordinals| ordinals.start).unwrap_or(0),
        replicas: spec.replicas.filter(|replicas| *replicas > 0)?,
    })
}

pub fn is_marked(set: &StatefulSet) -> bool {
    mark(set).is_some()
}

fn mark(set: &StatefulSet) -> Option<Mark> {
    serde_json::from_str(set.annotations().get(keys::FENCE)?).ok()
}

fn template(set: &StatefulSet) -> Option<&PodSpec> {
    set.spec.as_ref()?.template.spec.as_ref()
}

fn gates(spec: Option<&PodSpec>) -> &[PodSchedulingGate] {
    spec.and_then(|spec| spec.scheduling_gates.as_deref()).unwrap_or_default()
}

fn has_gate(spec: Option<&PodSpec>) -> bool {
    gates(spec).iter().any(|gate| gate.name == keys::FENCE)
}

fn other_gates(set: &StatefulSet) -> Vec<PodSchedulingGate> {
    gates(template(set)).iter().filter(|gate| gate.name != keys::FENCE).cloned().collect()
}

fn pod_state(pod: &Pod) -> PodState {
    // The kubelet sets these phases only once no container runs, and none will.
    let has_ended =
        matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"));
    match (pod.metadata.deletion_timestamp.is_some(), has_gate(pod.spec.as_ref())) {
        (false, true) => PodState::Gated,
        (false, false) => PodState::Live,
        (true, is_gated) if is_gated || has_ended => PodState::Gone,
        (true, _) => PodState::Terminating,
    }
}

fn gate_patch(set: &StatefulSet, cluster: &str) -> Value {
    let update_strategy = set.spec.as_ref().and_then(|spec| spec.update_strategy.clone());
    let mark = mark(set).unwrap_or(Mark { cluster: cluster.into(), update_strategy });
    let gates = [other_gates(set), vec![PodSchedulingGate { name: keys::FENCE.into() }]].concat();
    json!({
        "metadata": {"annotations": {keys::FENCE: json!(mark).to_string()}},
        "spec": {
            // With a partition left in place, some pods would still be made from the former template.
            "updateStrategy": {"type": "OnDelete", "rollingUpdate": null},
            "template": {"spec": {"schedulingGates": gates}},
        },
    })
}

impl Apache {
    /// The pods are read after the StatefulSet. One that is missing behind a gate that was in effect cannot start.
    pub async fn with_pods(objects: &Objects<'_>, set: Option<StatefulSet>, servers: &[Server]) -> Result<Self, Error> {
        // By name and not by label, since a pod that has lost its labels still runs.
        let list = async |name| {
            objects.api::<Pod>().list(&ListParams::default().fields(&format!("metadata.name={name}"))).await
        };
        let lists = try_join_all(servers.iter().filter_map(|server| server.pod.clone()).map(list)).await?;
        Ok(Self { set, pods: lists.into_iter().flatten().map(|pod| (pod.name_any(), pod)).collect() })
    }

    /// `None` if the StatefulSet does not exist.
    pub fn summarise(&self, cluster: &Cluster) -> Option<SetState> {
        let set = self.set.as_ref()?;
        let spec = set.spec.as_ref()?;
        Some(SetState {
            replicas: spec.replicas.unwrap_or(1),
            is_marked: is_marked(set),
            other_cluster: mark(set).map(|mark| mark.cluster).filter(|name| *name != cluster.name),
            has_gate: has_gate(template(set)),
            updates_on_delete: spec.update_strategy.as_ref().and_then(|it| it.type_.as_deref()) == Some("OnDelete"),
            is_observed: set.status.as_ref().and_then(|status| status.observed_generation) == set.metadata.generation,
            pods: self.pods.iter().map(|(name, pod)| (name.clone(), pod_state(pod))).collect(),
        })
    }

    pub async fn add_gate(&self, objects: &Objects<'_>) -> Result<(), Error> {
        self.patch(objects, |set| gate_patch(set, &objects.cluster.name)).await
    }

    pub async fn remove_gate(&self, objects: &Objects<'_>) -> Result<(), Error> {
        let remaining = |set| Some(other_gates(set)).filter(|gates| !gates.is_empty());
        self.patch(objects, |set| json!({"spec": {"template": {"spec": {"schedulingGates": remaining(set)}}}})).await
    }

    pub async fn restore_strategy(&self, objects: &Objects<'_>) -> Result<(), Error> {
        self.patch(objects, |set| {
            let strategy = mark(set).and_then(|mark| mark.update_strategy);
            json!({"metadata": {"annotations": {keys::FENCE: null}}, "spec": {"updateStrategy": strategy}})
        })
        .await
    }

    /// Apache's volumes are kept, whatever the StatefulSet said of scaling down.
    pub async fn scale_to_zero(&self, objects: &Objects<'_>) -> Result<(), Error> {
        let spec = json!({"replicas": 0, "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Retain"}});
        self.patch(objects, |_| json!({"spec": spec})).await
    }

    /// Fails if the StatefulSet has changed since it was read.
    async fn patch<'a>(
        &'a self,
        objects: &Objects<'_>,
        patch: impl FnOnce(&'a StatefulSet) -> Value,
    ) -> Result<(), Error> {
        let Some(set) = &self.set else { return Ok(()) };
        let mut patch = patch(set);
        patch["metadata"]["resourceVersion"] = json!(set.resource_version());
        objects.merge(set, patch).await
    }

    pub async fn delete_pods(
        &mut self,
        objects: &Objects<'_>,
        names: &[String],
        grace_period_seconds: Option<u32>,
    ) -> Result<(), Error> {
        for (name, pod) in self.pods.iter_mut().filter(|(name, _)| names.contains(name)) {
            let params = DeleteParams { grace_period_seconds, ..delete_params_for(pod) };
            ignore_not_found(objects.api::<Pod>().delete(name, &params).await)?;
            pod.metadata.deletion_timestamp = Some(Time(Timestamp::now()));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resources::typed;

    #[test]
    fn fencing_again_keeps_the_first_strategy_and_other_gates() {
        let spec = |strategy| {
            let template = json!({"spec": {"containers": [], "schedulingGates": [{"name": "example.com/quota"}]}});
            json!({"selector": {}, "updateStrategy": strategy, "template": template})
        };
        let rolling = json!({"type": "RollingUpdate", "rollingUpdate": {"partition": 1}});
        let first = gate_patch(&typed(json!({"spec": spec(rolling.clone())})), "orders");
        let gates = &first["spec"]["template"]["spec"]["schedulingGates"];
        assert_eq!(*gates, json!([{"name": "example.com/quota"}, {"name": keys::FENCE}]));

        let reverted: StatefulSet =
            typed(json!({"metadata": first["metadata"], "spec": spec(json!({"type": "OnDelete"}))}));
        assert_eq!(gate_patch(&reverted, "orders"), first);
        assert_eq!(json!(mark(&reverted).unwrap().update_strategy), rolling);
    }

    #[test]
    fn a_pod_that_is_being_deleted_may_run_until_the_kubelet_says_otherwise() {
        let state = |phase| {
            pod_state(&typed(
                json!({"metadata": {"deletionTimestamp": "2027-01-15T00:00:00Z"}, "status": {"phase": phase}}),
            ))
        };
        assert_eq!(state("Running"), PodState::Terminating);
        assert_eq!(state("Pending"), PodState::Terminating);
        assert_eq!(state("Failed"), PodState::Gone);
    }
}
