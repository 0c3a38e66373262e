//! Turns what was observed into the plain facts that the planner takes.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::ResourceExt;
use quorate_admin::{Role, Status};

use crate::cluster::Cluster;
use crate::nodes::Nodes;
use crate::observe::{Observed, Restore, volume_name};
use crate::plan::{self, Observation};
use crate::pods;
use crate::record::MemberId;
use crate::resources::{self, keys};
use crate::sync::certificates::Bundle;

pub fn summarise(cluster: &Cluster, observed: &Observed, nodes: &Nodes, bundle: Option<&Bundle>) -> Observation {
    let ids = observed.sets.keys().chain(observed.claims.keys()).chain(observed.pods.keys());
    let member = |id: MemberId| {
        let set = observed.sets.get(&id).filter(|set| set.metadata.deletion_timestamp.is_none());
        let status = observed.statuses.get(&id).cloned().and_then(Result::ok);
        plan::Member {
            claim: observed.claims.get(&id).map(|claim| summarise_claim(cluster, claim)),
            set: set.and_then(|set| summarise_set(cluster, id, set)),
            pod: observed.pods.get(&id).map(|pod| summarise_pod(cluster, id, pod)),
            holds_copy: status.as_ref().is_some_and(|status| holds_copy(cluster, status)),
            status,
            node_zone: observed.node_of(id).and_then(|node| nodes.zone_of(node)),
            volume_zone: observed.volume_zones.get(&id).cloned(),
        }
    };
    Observation {
        record: observed.record.clone(),
        members: ids.map(|id| (*id, member(*id))).collect(),
        budget: observed.budget.as_ref().and_then(summarise_budget),
        restore: observed.restore.as_ref().map(|restore| summarise_restore(cluster, observed, restore)),
        zones: nodes.zones_for(&cluster.spec),
        has_copied_certificate: bundle.is_some_and(|bundle| bundle.is_copied_into(cluster)),
    }
}

fn holds_copy(cluster: &Cluster, status: &Status) -> bool {
    status.configuration.as_ref().is_some_and(|configuration| {
        configuration.members.iter().all(|server| server.address != resources::peer_address(cluster, server.id))
    })
}

fn summarise_restore(cluster: &Cluster, observed: &Observed, Restore { job, pod, .. }: &Restore) -> plan::Restore {
    let is_done = |pod: &Pod| pods::exit(pod).is_some_and(|exit| exit.exit_code == 0);
    if job.annotations().get(keys::APPLIED) != Some(&observed.restore_digest(cluster)) {
        plan::Restore::Outdated
    } else if job.annotations().contains_key(keys::FINISHED)
        || job.status.as_ref().and_then(|it| it.succeeded) > Some(0)
    {
        plan::Restore::Done
    } else if pod.as_ref().is_some_and(|pod| is_done(pod) && pods::has_running_sidecar(pod)) {
        plan::Restore::HeldBySidecar
    } else {
        plan::Restore::Running
    }
}

fn summarise_claim(cluster: &Cluster, claim: &PersistentVolumeClaim) -> plan::Claim {
    let label = |key| claim.labels().get(key);
    let class = claim.spec.as_ref().and_then(|spec| spec.storage_class_name.as_ref());
    let is_misclassed = cluster.spec.storage.class_name.as_ref().is_some_and(|wanted| Some(wanted) != class);
    let is_lost = claim.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Lost");
    let bound = volume_name(claim).is_some();
    plan::Claim {
        role: if label(keys::ROLE).is_some_and(|role| role == "observer") { Role::Observer } else { Role::Voter },
        zone: label(keys::ZONE).cloned(),
        bound,
        deleting: claim.metadata.deletion_timestamp.is_some(),
        unusable: is_lost || (is_misclassed && !bound),
        abandoned: label(keys::ABANDONED).is_some(),
    }
}

fn revision(cluster: &Cluster, id: MemberId, annotations: Option<&BTreeMap<String, String>>) -> String {
    let annotation = |key| annotations.and_then(|annotations| annotations.get(key));
    match annotation(keys::ZOO_CFG) {
        Some(zoo_cfg) if !zoo_cfg.contains(&resources::peer_address(cluster, id)) => plan::COPIED.into(),
        _ => annotation(keys::REVISION).cloned().unwrap_or_default(),
    }
}

fn summarise_set(cluster: &Cluster, id: MemberId, set: &StatefulSet) -> Option<plan::StatefulSet> {
    let spec = set.spec.as_ref()?;
    let annotations = spec.template.metadata.as_ref().and_then(|metadata| metadata.annotations.as_ref());
    Some(plan::StatefulSet { revision: revision(cluster, id, annotations), running: spec.replicas == Some(1) })
}

fn summarise_pod(cluster: &Cluster, id: MemberId, pod: &Pod) -> plan::Pod {
    plan::Pod {
        revision: revision(cluster, id, pod.metadata.annotations.as_ref()),
        ready: pods::is_endpoint(pod),
        deleting: pod.metadata.deletion_timestamp.is_some(),
        initializing: pods::is_initializing(pod),
        unschedulable_past_deadline: pods::is_unschedulable(pod)
            && pods::is_older_than(pod, cluster.spec.progress_deadline_seconds),
    }
}

/// A budget that has been edited counts as none.
fn summarise_budget(budget: &PodDisruptionBudget) -> Option<BTreeSet<MemberId>> {
    let spec = budget.spec.as_ref()?;
    let values = spec.selector.as_ref()?.match_expressions.as_ref()?.first()?.values.as_ref()?;
    let voters: BTreeSet<_> = values.iter().filter_map(|id| id.parse().ok()).collect();
    (spec.min_available == Some(IntOrString::Int(resources::min_available(voters.len()) as i32))).then_some(voters)
}
