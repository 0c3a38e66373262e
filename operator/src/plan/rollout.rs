//! Brings members to the spec's revision: the broken first, then the healthy one at a time, and the leader last.

use super::state::{awaits_apache, is_working};
use super::{ClusterState, Step, in_place, membership};
use crate::record::MemberId;

pub fn record_proven_revisions(state: &ClusterState) -> Option<Step> {
    let record = state.record_with(|record| {
        for (id, entry) in
            record.roster.iter_mut().filter(|(id, _)| state.is_healthy(**id) && !is_restarting(state, **id))
        {
            entry.proven = running(state, *id).map(String::from);
        }
    });
    (record != *state.record).then_some(Step::UpdateRecord(record))
}

fn is_restarting(state: &ClusterState, id: MemberId) -> bool {
    state.member(id).pod.as_ref().is_some_and(|pod| pod.restart.is_some())
}

fn running<'a>(state: &ClusterState<'a>, id: MemberId) -> Option<&'a str> {
    state.member(id).pod.as_ref().map(|pod| pod.revision.as_str())
}

fn template<'a>(state: &ClusterState<'a>, id: MemberId) -> Option<&'a str> {
    state.member(id).set.as_ref().map(|set| set.revision.as_str())
}

fn has_new_template(state: &ClusterState, id: MemberId) -> bool {
    template(state, id) == Some(&state.desired.revision)
}

/// Whether it has been given the new revision and has not yet been healthy on it.
pub fn is_unproven(state: &ClusterState, id: MemberId) -> bool {
    has_new_template(state, id) && state.record.roster[&id].proven.as_ref() != Some(&state.desired.revision)
}

/// A member that is only waiting for a quorum is not broken, nor is one that only the operator cannot reach.
fn is_broken(state: &ClusterState, id: MemberId) -> bool {
    let is_ready = state.member(id).pod.as_ref().is_some_and(|pod| pod.ready);
    let is_up = |status: &quorate_admin::Status| {
        status.disk_trouble.is_none() && (is_working(status) || state.leader.is_none())
    };
    !is_ready && !state.status(id).is_some_and(is_up)
}

pub fn restart_broken(state: &ClusterState) -> Option<Step> {
    let target = state.desired.revision.as_str();
    let answers_on = |revision| state.ids().any(|id| running(state, id) == revision && state.status(id).is_some());
    let is_proven = state.roster().any(|(_, entry)| entry.proven.as_deref() == Some(target));
    let is_untried = !state.ids().any(|id| is_unproven(state, id)) && !in_place::has_image_failed(state);
    let never_worked = |id| state.record.roster[&id].proven.as_deref() != template(state, id);

    // A member may be down for a transient reason. Giving it a revision that has already failed on another would turn
    // the loss of one member into the loss of two.
    let is_safe_to_update = |id| {
        has_new_template(state, id)
            || never_worked(id)
            || is_proven
            || is_untried
            || (answers_on(Some(target)) && !answers_on(template(state, id)))
    };
    let is_stale = |id| {
        let pod = state.member(id).pod.as_ref();
        !has_new_template(state, id) || pod.is_some_and(|pod| pod.revision != target && !pod.deleting)
    };
    (state.roster())
        .filter(|&(id, entry)| !entry.lost && is_broken(state, id) && is_stale(id) && is_safe_to_update(id))
        .map(|(id, _)| id)
        .min_by_key(|id| !never_worked(*id))
        .map(Step::RestartBroken)
        .or_else(|| revert_unused_template(state))
}

/// A member may have been given a new template and not yet restarted when the spec is reverted. It must not keep that
/// template.
fn revert_unused_template(state: &ClusterState) -> Option<Step> {
    let target = Some(state.desired.revision.as_str());
    let has_unused_template =
        |id: &MemberId| running(state, *id) == target && template(state, *id).is_some_and(|it| Some(it) != target);
    state.ids().find(has_unused_template).map(|id| Step::Provision { claims: Vec::new(), sets: vec![id] })
}

/// The members that are not up to date, in the order in which healthy ones are restarted. One that may be about to
/// restart in place comes before all others.
pub fn queue(state: &ClusterState) -> Vec<MemberId> {
    let voters = state.voters();
    let mut queue: Vec<_> = state.ids().filter(|id| !state.is_up_to_date(*id)).collect();
    queue.sort_by_key(|&id| {
        (!is_restarting(state, id), state.is_leader(id), !has_new_template(state, id), voters.contains(&id))
    });
    queue
}

pub fn restart_next(state: &ClusterState) -> Option<Step> {
    if !membership::matches_spec(state) || !state.ids().all(|id| state.is_healthy(id)) {
        return None;
    }
    let member = *queue(state).first()?;
    if let Some(step) = in_place::prepare(state, member) {
        return Some(step);
    }
    Some(match membership::transferee(state, &state.voters()) {
        Some(to) if state.is_leader(member) => Step::HandOver { from: member, to },
        _ if in_place::is_possible(state, member) => in_place::restart(state, member),
        _ if state.status(member).is_some_and(awaits_apache) => Step::RestartUnready(member),
        _ => Step::Restart(member),
    })
}
