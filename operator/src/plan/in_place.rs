//! Restarts a healthy member inside its pod, so that its clients keep their connections.
//!
//! A new image is first run on the member's node. The pod then gets a keeper, which holds the sockets while the kubelet
//! restarts the container. New settings need neither: the member starts its own binary again. Either way the operator
//! first takes from the disruption budget what an eviction would, and returns it once the member is healthy.

use super::input::{CheckOutcome, ImageCheck, Keeper, Pod, RestartStage};
use super::state::awaits_apache;
use super::{ClusterState, Step, Wait};
use crate::record::MemberId;

fn pod<'a>(state: &ClusterState<'a>, id: MemberId) -> Option<&'a Pod> {
    state.member(id).pod.as_ref()
}

fn needs_image(state: &ClusterState, id: MemberId) -> bool {
    pod(state, id).is_some_and(|pod| pod.image != state.desired.image)
}

fn outcome(state: &ClusterState, id: MemberId) -> Option<CheckOutcome> {
    state.observation.image_check.filter(|check| check.member == id).map(|check| check.outcome)
}

pub fn has_image_failed(state: &ClusterState) -> bool {
    state.observation.image_check.is_some_and(|check| check.outcome == CheckOutcome::Failed)
}

/// Whether nothing is known that would make this member need a new pod.
pub fn is_possible(state: &ClusterState, id: MemberId) -> bool {
    let Some((pod, status)) = pod(state, id).zip(state.status(id)) else { return false };
    let can_change_image = pod.keeper != Keeper::Failed
        && !matches!(outcome(state, id), Some(CheckOutcome::FirstRelease | CheckOutcome::Refused));
    pod.layout.as_ref() == Some(&state.desired.layout)
        && status.process.is_some()
        && !awaits_apache(status)
        && (!needs_image(state, id) || can_change_image)
}

/// What must happen before this member is stopped, in its pod or with it.
pub fn prepare(state: &ClusterState, id: MemberId) -> Option<Step> {
    if needs_image(state, id) {
        let Some(check) = state.observation.image_check else { return Some(Step::CheckImage(id)) };
        match check.outcome {
            CheckOutcome::Failed => return Some(Step::Wait(Wait::ImageFails(check.member))),
            _ if check.member != id => return Some(Step::DeleteImageCheck),
            CheckOutcome::Running => return Some(Step::Wait(Wait::CheckingImage(id))),
            _ => {}
        }
    }
    if !is_possible(state, id) {
        return None;
    }
    match pod(state, id)?.keeper {
        Keeper::Absent if needs_image(state, id) => Some(Step::StartKeeper(id)),
        Keeper::Starting if needs_image(state, id) => Some(Step::Wait(Wait::StartingKeeper(id))),
        _ => state.member(id).is_held_by_budget.then_some(Step::Wait(Wait::DisruptionBudget(id))),
    }
}

pub fn restart(state: &ClusterState, id: MemberId) -> Step {
    if needs_image(state, id) { Step::RestartContainer(id) } else { Step::RestartProcess(id) }
}

pub fn finish(state: &ClusterState) -> Option<Step> {
    let has_restarted = |id: &MemberId| {
        pod(state, *id).is_some_and(|pod| pod.restart == Some(RestartStage::Started))
            && state.is_healthy(*id)
            && state.has_read_settings(*id)
    };
    state.ids().find(has_restarted).map(Step::FinishRestart)
}

pub fn delete_image_check(state: &ClusterState) -> Option<Step> {
    let ImageCheck { member, outcome } = state.observation.image_check?;
    // A failure must not be forgotten while its member is between two pods, or that member would be given the image.
    let is_between_pods = pod(state, member).is_none() && state.record.roster.contains_key(&member);
    let is_needed = needs_image(state, member) || (outcome == CheckOutcome::Failed && is_between_pods);
    (outcome == CheckOutcome::Outdated || !is_needed).then_some(Step::DeleteImageCheck)
}
