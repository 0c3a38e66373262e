//! Finding an ensemble, or founding one where there is proof that none exists.

use std::collections::{BTreeMap, BTreeSet};

use quorate_admin::{Role, State};

use super::{ClusterState, Desired, Observation, Step, Wait, placement, quorum, restore};
use crate::record::{MemberId, Record, RosterEntry};

/// Starts a record from the claims that exist, which for a new cluster are none.
pub fn create_record(desired: &Desired, observation: &Observation) -> Step {
    let roster: BTreeMap<_, _> = (observation.members.iter())
        .filter_map(|(id, member)| Some((*id, member.claim.as_ref()?, member)))
        .filter(|(_, claim, member)| !claim.abandoned && (!claim.deleting || member.set.is_some()))
        .map(|(id, claim, _)| (id, RosterEntry::new(claim.role, claim.zone.clone())))
        .collect();
    let last_id = roster.keys().copied().max().unwrap_or(0);
    Step::CreateRecord(Record { default_image: desired.default_image.clone(), roster, last_id, ..Record::default() })
}

pub fn record_ensemble(state: &ClusterState) -> Option<Step> {
    if state.record.ensemble.is_some() {
        return (state.record.founding.is_some() && state.leader.is_some())
            .then(|| Step::UpdateRecord(state.record_with(|record| record.founding = None)));
    }
    let mut candidates = ensembles(state, false);
    if candidates.len() > 1 {
        candidates = ensembles(state, true);
    }
    let ensemble = candidates.pop_first().filter(|_| candidates.is_empty())?;
    Some(Step::UpdateRecord(state.record_with(|record| record.ensemble = Some(ensemble.clone()))))
}

fn ensembles<'a>(state: &ClusterState<'a>, only_led: bool) -> BTreeSet<&'a String> {
    (state.ids().filter_map(|id| state.status(id)))
        .filter(|status| !only_led || status.state == State::Leading)
        .filter_map(|status| status.ensemble.as_ref())
        .collect()
}

pub fn found(state: &ClusterState) -> Option<Step> {
    let are_all_empty = state.ids().all(|id| state.has_empty_disk(id));
    let Some(disks) = &state.record.founding else {
        let is_complete =
            state.selection.vacancies.is_empty() && state.ids().all(|id| state.selection.kept.contains(&id));
        let may_found =
            state.record.ensemble.is_none() && !state.desired.was_founded && leftover_member(state).is_none();
        let may_found = may_found && !restore::lacks_restored_data(state);
        return (may_found && is_complete && are_all_empty).then(|| {
            let voters = state.roster().filter(|(_, entry)| entry.role == Role::Voter);
            let disks = voters.filter_map(|(id, _)| Some((id, state.status(id)?.disk.clone()))).collect();
            Step::UpdateRecord(state.record_with(|record| record.founding = Some(disks)))
        });
    };

    // Always the same member on the same disk, so that a call that was delayed cannot found a second ensemble.
    let is_untouched =
        |id: MemberId| state.has_empty_disk(id) && state.status(id).map(|status| &status.disk) == disks.get(&id);
    let (&founder, disk) = disks.first_key_value()?;
    if is_untouched(founder) {
        return Some(Step::Found {
            founder,
            disk: disk.clone(),
            members: state.roster().map(|(id, entry)| (id, entry.role)).collect(),
            preferred: placement::preferred(state, &disks.keys().copied().collect()),
        });
    }
    // The founder's disk is gone. If a majority was never written to, no write can have been acknowledged.
    let untouched = disks.keys().filter(|id| is_untouched(**id)).count();
    (are_all_empty && untouched >= quorum(disks.len()))
        .then(|| Step::UpdateRecord(state.record_with(|record| (record.founding, record.ensemble) = (None, None))))
}

/// Whether the roster may still change freely, there being no ensemble to consult.
pub fn may_change_roster_freely(state: &ClusterState) -> bool {
    state.record.ensemble.is_none() && state.record.founding.is_none() && leftover_member(state).is_none()
}

/// A member outside the roster that still has a pod or a claim. It may run, or hold, an ensemble that we cannot see.
fn leftover_member(state: &ClusterState) -> Option<MemberId> {
    (state.observation.members.iter())
        .filter(|(id, _)| !state.record.roster.contains_key(id))
        .find(|(_, member)| member.pod.is_some() || member.claim.as_ref().is_some_and(|claim| !claim.abandoned))
        .map(|(id, _)| *id)
}

pub fn reason_to_wait(state: &ClusterState) -> Option<Wait> {
    let record = state.record;
    let was_founded = record.ensemble.is_some() || record.founding.is_some() || state.desired.was_founded;
    if record.ensemble.is_none()
        && let Some(member) = leftover_member(state)
    {
        return Some(Wait::LeftoverMember(member));
    }
    match state.ids().find(|id| !state.has_empty_disk(*id)) {
        None if was_founded => Some(Wait::DataLost),
        _ if record.ensemble.is_some() => None,
        _ if ensembles(state, false).len() > 1 => Some(Wait::SeveralEnsembles),
        Some(member) => Some(Wait::MembersStarting(member)),
        None if restore::lacks_restored_data(state) => Some(Wait::NotRestored),
        None => Some(Wait::MembershipChanging),
    }
}
