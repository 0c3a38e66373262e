//! Turns what was observed into the plain facts that the planner takes.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use quorate_admin::{Role, Status};

use crate::cluster::Cluster;
use crate::in_place::is_held_by;
use crate::nodes::Nodes;
use crate::observe::{Observed, Run, volume_name};
use crate::plan::{self, CheckOutcome, Observation};
use crate::pods;
use crate::record::MemberId;
use crate::resources::{self, keys};
use crate::sync::certificates::Bundle;

pub fn summarise(cluster: &Cluster, observed: &Observed, nodes: &Nodes, bundle: Option<&Bundle>) -> Observation {
    let ids = observed.sets.keys().chain(observed.claims.keys()).chain(observed.pods.keys());
    let budget = observed.budget.as_ref().and_then(covered_voters);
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
            is_cordoned: observed.node_of(id).is_some_and(|node| nodes.is_cordoned(node)),
            is_held_by_budget: budget.as_ref().is_some_and(|voters| voters.contains(&id))
                && observed.budget.as_ref().is_some_and(|budget| is_held_by(budget, &cluster.pod_name(id))),
        }
    };
    Observation {
        record: observed.record.clone(),
        members: ids.map(|id| (*id, member(*id))).collect(),
        budget,
        image_check: observed.image_check.as_ref().map(|check| summarise_image_check(cluster, observed, check)),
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

fn summarise_restore(cluster: &Cluster, observed: &Observed, Run { job, pod, .. }: &Run) -> plan::Restore {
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

fn summarise_image_check(cluster: &Cluster, observed: &Observed, check: &Run) -> plan::ImageCheck {
    let annotation = |key| check.job.annotations().get(key);
    let member = annotation(keys::MEMBER).and_then(|id| id.parse().ok()).unwrap_or_default();
    let revision = observed.record.as_ref().map(|record| resources::revision(cluster, &record.default_image));
    let node = check.job.spec.as_ref().and_then(|spec| spec.template.spec.as_ref()?.node_name.as_deref());
    let outcome = match check_outcome(check, cluster.spec.progress_deadline_seconds) {
        _ if annotation(keys::REVISION) != revision.as_ref() => CheckOutcome::Outdated,
        outcome if outcome == CheckOutcome::Failed || node == observed.node_of(member) => outcome,
        _ => CheckOutcome::Outdated,
    };
    plan::ImageCheck { member, outcome }
}

fn check_outcome(Run { job, pod, refusal }: &Run, deadline_seconds: i32) -> CheckOutcome {
    /// What `quorate` exits with for a command that it does not know.
    const USAGE_ERROR: i32 = 2;
    let has_ended = job.status.as_ref().is_some_and(|status| status.failed > Some(0) || status.succeeded > Some(0));
    let age_seconds = job.creation_timestamp().map_or(0, |it| Timestamp::now().as_second() - it.0.as_second());
    // A pull that keeps failing has this reason between its back-offs.
    let cannot_pull = |pod: &Pod| pods::why_not_running(pod).is_some_and(|why| why.starts_with("ErrImagePull"));
    match pod.as_ref().and_then(pods::exit).filter(|exit| exit.container_id.is_some()).map(|exit| exit.exit_code) {
        Some(0) => CheckOutcome::Passed,
        Some(USAGE_ERROR) => CheckOutcome::FirstRelease,
        Some(_) => CheckOutcome::Failed,
        // Its pod has been collected as garbage, or deleted by a drain.
        None if has_ended && pod.is_none() => CheckOutcome::Outdated,
        // The kubelet has no room for another pod, or admission does not allow this one.
        None if has_ended || refusal.is_some() => CheckOutcome::Refused,
        None if pod.iter().any(|pod| pods::is_failing(pod) || cannot_pull(pod)) => CheckOutcome::Failed,
        None if age_seconds > deadline_seconds.into() => CheckOutcome::Failed,
        None => CheckOutcome::Running,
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
        layout: pod.annotations().get(keys::LAYOUT).cloned(),
        image: pod.annotations().get(keys::IMAGE).map_or(pods::image(pod), String::as_str).into(),
        settings: pod
            .annotations()
            .get(keys::ZOO_CFG)
            .and_then(|it| resources::settings_revision_in(it))
            .map(String::from),
        restart: pods::restart_stage(pod),
        keeper: pods::keeper(pod),
        ready: pods::is_endpoint(pod),
        deleting: pod.metadata.deletion_timestamp.is_some(),
        initializing: pods::is_initializing(pod),
        unschedulable_past_deadline: pods::is_unschedulable(pod)
            && pods::is_older_than(pod, cluster.spec.progress_deadline_seconds),
    }
}

/// A budget that has been edited counts as none.
pub fn covered_voters(budget: &PodDisruptionBudget) -> Option<BTreeSet<MemberId>> {
    let spec = budget.spec.as_ref()?;
    let values = spec.selector.as_ref()?.match_expressions.as_ref()?.first()?.values.as_ref()?;
    let voters: BTreeSet<_> = values.iter().filter_map(|id| id.parse().ok()).collect();
    (spec.min_available == Some(IntOrString::Int(resources::min_available(voters.len()) as i32))).then_some(voters)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::resources::typed;

    #[test]
    fn only_the_image_itself_fails_its_check() {
        let outcome = |state: Option<Value>, failed, refusal: Option<&str>| {
            let pod =
                state.map(|state| json!({"status": {"containerStatuses": [{"name": "quorate", "state": state}]}}));
            let job = typed(json!({"status": {"failed": failed}}));
            check_outcome(&Run { job, pod: pod.map(typed), refusal: refusal.map(String::from) }, 600)
        };
        let exited = |code| Some(json!({"terminated": {"exitCode": code, "containerID": "1"}}));
        let waiting = |reason| Some(json!({"waiting": {"reason": reason}}));
        assert_eq!(outcome(waiting("ContainerCreating"), 0, None), CheckOutcome::Running);
        assert_eq!(outcome(exited(0), 0, None), CheckOutcome::Passed);
        assert_eq!(outcome(exited(2), 1, None), CheckOutcome::FirstRelease);
        assert_eq!(outcome(exited(128), 1, None), CheckOutcome::Failed);
        assert_eq!(outcome(waiting("ErrImagePull"), 0, None), CheckOutcome::Failed);
        assert_eq!(outcome(waiting("ImagePullBackOff"), 0, None), CheckOutcome::Failed);
        assert_eq!(outcome(None, 0, Some("exceeded quota")), CheckOutcome::Refused);
        assert_eq!(outcome(Some(json!({})), 1, None), CheckOutcome::Refused);
        assert_eq!(outcome(None, 1, None), CheckOutcome::Outdated);
    }
}
