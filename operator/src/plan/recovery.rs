//! Forced recovery, when quorum is lost for good. It may lose writes, so it waits for a person.

use std::collections::BTreeSet;

use quorate_admin::{Status, Zxid};

use super::state::is_working;
use super::{ClusterState, Step, Wait, membership, quorum};
use crate::digest::short_digest;
use crate::record::{MemberId, Recovery};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    /// A digest of the ensemble, the history and the lost members, so that an approval applies to this recovery only.
    pub approval: String,
    pub recovery: Recovery,
    pub survivors: Vec<(MemberId, Zxid)>,
    pub lost: BTreeSet<MemberId>,
}

/// A member whose pod is Ready but that does not answer. It may be the operator that is cut off.
fn unreachable(state: &ClusterState) -> Option<MemberId> {
    let is_ready = |id| state.member(id).pod.as_ref().is_some_and(|pod| pod.ready && !pod.deleting);
    state.ids().find(|id| state.status(*id).is_none() && is_ready(*id))
}

/// The voters that could take part in an election now: they answer, from the disk that the configuration records for
/// them. One whose data is possibly stale counts only if every voter is present.
fn eligible_voters(state: &ClusterState) -> BTreeSet<MemberId> {
    let is_eligible = |id: &MemberId| {
        let status =
            state.ensemble_status(*id).filter(|status| status.disk_trouble.is_none() && !state.member(*id).holds_copy);
        status.zip(state.server(*id)).is_some_and(|(status, server)| server.disk.as_ref() == Some(&status.disk))
    };
    let mut eligible: BTreeSet<_> = state.voters().into_iter().filter(is_eligible).collect();
    if eligible != state.voters() {
        eligible.retain(|id| state.ensemble_status(*id).is_some_and(|status| !status.doubtful));
    }
    eligible
}

/// The recovery that a person could approve now.
pub fn recovery_offer(state: &ClusterState) -> Option<Offer> {
    if state.ensemble_statuses().any(is_working) || unreachable(state).is_some() {
        return None;
    }
    let holds_history = |status: &&Status| {
        status.configuration.is_some() && status.disk_trouble.is_none() && !state.record.roster[&status.id].lost
    };
    let best = state.ensemble_statuses().filter(holds_history).max_by_key(|status| (status.last_zxid, status.id))?;

    // The other voters must not be able to form a quorum of the old ensemble.
    let (voters, eligible) = (state.voters(), eligible_voters(state));
    let are_all_present =
        eligible == voters && state.configuration()?.outgoing.iter().all(|id| state.ensemble_status(*id).is_some());
    if are_all_present || eligible.iter().filter(|id| **id != best.id).count() >= quorum(voters.len()) {
        return None;
    }

    // A failing disk may start working again, and bring the old ensemble back beside the new.
    let is_gone = |id| state.status(id).is_none_or(|status| status.disk_trouble.is_some());
    let lost: BTreeSet<_> = state.roster().filter(|(id, entry)| entry.lost || is_gone(*id)).map(|(id, _)| id).collect();
    let recovery = Recovery { survivor: best.id, disk: best.disk.clone(), zxid: best.last_zxid };
    Some(Offer {
        approval: short_digest(&(&state.record.ensemble, &recovery, &lost)),
        recovery,
        survivors: state
            .ensemble_statuses()
            .filter(holds_history)
            .map(|status| (status.id, status.last_zxid))
            .collect(),
        lost,
    })
}

pub fn run_approved(state: &ClusterState) -> Option<Step> {
    let ensemble = state.record.ensemble.as_ref()?;
    let Some((recovery, status)) =
        state.record.recovery.as_ref().and_then(|recovery| Some((recovery, state.status(recovery.survivor)?)))
    else {
        return accept_approval(state).or_else(|| fence(state));
    };

    if state.is_foreign(recovery.survivor) && status.last_zxid > recovery.zxid {
        return Some(Step::UpdateRecord(state.record_with(|record| {
            record.abandoned.insert(ensemble.clone());
            (record.ensemble, record.recovery, record.founding) = (status.ensemble.clone(), None, None);
        })));
    }
    // It cannot read its files, which may already be the new ensemble's.
    if status.disk_trouble.is_some() {
        return accept_approval(state).or_else(|| fence(state));
    }
    if status.disk != recovery.disk || status.last_zxid != recovery.zxid || state.leader.is_some() {
        return Some(Step::CancelRecovery(state.record_with(|record| {
            record.recovery = None;
            record.roster.values_mut().for_each(|entry| entry.lost = false);
        })));
    }
    fence(state).or(Some(Step::Recover {
        survivor: recovery.survivor,
        ensemble: ensemble.clone(),
        zxid: recovery.zxid,
    }))
}

fn accept_approval(state: &ClusterState) -> Option<Step> {
    let offer = recovery_offer(state).filter(|offer| state.desired.approval.as_ref() == Some(&offer.approval))?;
    Some(Step::BeginRecovery(state.record_with(|record| {
        record.roster.iter_mut().for_each(|(id, entry)| entry.lost = offer.lost.contains(id));
        record.recovery = Some(offer.recovery);
    })))
}

/// A lost member must not start again when its node returns, nor stay in a Service: with the other lost members it
/// could still make a quorum of the old ensemble, and grant locks that the new one grants too.
fn fence(state: &ClusterState) -> Option<Step> {
    let is_exposed = |id| state.member(id).set.is_some() || state.member(id).pod.is_some();
    state.roster().find(|(id, entry)| entry.lost && is_exposed(*id)).map(|(id, _)| Step::Fence(id))
}

/// The other survivors hold a prefix of the history that was kept.
pub fn reset_survivors(state: &ClusterState) -> Option<Step> {
    state.leader.as_ref()?;
    let is_left_behind = |status: &&Status| {
        status.disk_trouble.is_none() && status.ensemble.as_ref().is_some_and(|it| state.record.abandoned.contains(it))
    };
    let status = state.ids().filter_map(|id| state.status(id)).find(is_left_behind)?;
    Some(Step::Reset { member: status.id, disk: status.disk.clone() })
}

pub fn finish(state: &ClusterState) -> Option<Step> {
    let is_complete = membership::matches_spec(state) && state.ids().all(|id| state.is_healthy(id));
    (is_complete && !state.record.abandoned.is_empty())
        .then(|| Step::UpdateRecord(state.record_with(|record| record.abandoned.clear())))
}

pub fn reason_to_wait(state: &ClusterState) -> Wait {
    let (voters, eligible) = (state.voters().len(), eligible_voters(state).len());
    match (&state.record.recovery, unreachable(state)) {
        (Some(recovery), _) => Wait::Recovering(recovery.survivor),
        (None, _) if eligible >= quorum(voters) => Wait::Electing,
        (None, Some(member)) => Wait::Unreachable(member),
        (None, None) => Wait::QuorumLost { eligible, voters },
    }
}
