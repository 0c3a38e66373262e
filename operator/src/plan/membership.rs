//! Reconfigures the ensemble until it has the members that `placement` selects.
//!
//! A new member is added to the roster, gets its claim and pod, and enters the configuration as an observer. It is
//! promoted to voter once it has caught up. A member that is being removed leaves the configuration first, and only
//! then loses its pod and claim. Once the ensemble is founded, none of this happens without a leader.

use std::collections::{BTreeMap, BTreeSet};

use quorate_admin::Role;

use super::placement::{self, needs_replacement, wanted};
use super::state::Leader;
use super::{ClusterState, Step, founding, quorum};
use crate::record::{MemberId, RosterEntry};

/// Session ids have one byte for the member that made them.
const MAX_ID: MemberId = 254;

type Roles = BTreeMap<MemberId, Role>;

fn stable_leader<'a>(state: &'a ClusterState) -> Option<&'a Leader<'a>> {
    state.leader.as_ref().filter(|leader| !leader.configuration.changing)
}

fn roles(leader: &Leader) -> Roles {
    leader.configuration.members.iter().map(|server| (server.id, server.role)).collect()
}

fn voters(roles: &Roles) -> BTreeSet<MemberId> {
    roles.iter().filter(|(_, role)| **role == Role::Voter).map(|(id, _)| *id).collect()
}

/// Whether the ensemble has exactly the members that the spec asks for.
pub fn matches_spec(state: &ClusterState) -> bool {
    state.selection.vacancies.is_empty()
        && state.ids().all(|id| state.selection.kept.contains(&id) && state.has_joined(id))
        && stable_leader(state).is_some_and(|leader| leader.configuration.members.len() == state.record.roster.len())
}

pub fn add_to_roster(state: &ClusterState) -> Option<Step> {
    if stable_leader(state).is_none() && !founding::may_change_roster_freely(state) {
        return None;
    }
    let mut record = state.record.clone();
    let mut members = Vec::new();
    for (role, zone) in &state.selection.vacancies {
        // Allow only one more than the spec asks for, so that members are replaced one at a time, adding before
        // removing.
        let count = record.roster.values().filter(|entry| entry.role == *role).count();
        if count > wanted(state, *role) {
            continue;
        }
        let is_free = |id: &MemberId| {
            !record.roster.contains_key(id)
                && !state.observation.members.contains_key(id)
                && !state.desired.replace.contains(id)
                && state.server(*id).is_none()
        };
        let id = (record.last_id + 1..=MAX_ID).chain(1..=record.last_id).find(is_free)?;
        record.roster.insert(id, RosterEntry::new(*role, zone.clone()));
        record.last_id = id;
        members.push(id);
    }
    (!members.is_empty()).then_some(Step::AddMembers { members, record })
}

pub fn delete_removed_member(state: &ClusterState) -> Option<Step> {
    let is_bound = |id| state.member(id).claim.as_ref().is_some_and(|claim| claim.bound);
    // A member with an empty volume may still be in a configuration, if one that does not answer has founded.
    let is_unfounded = !state.desired.was_founded && state.ids().all(|id| !is_bound(id) || state.has_empty_disk(id));
    let may_delete = |id| match stable_leader(state) {
        Some(_) => state.server(id).is_none(),
        None => founding::may_change_roster_freely(state) && (!is_bound(id) || is_unfounded),
    };
    let member = state.ids().find(|id| !state.selection.kept.contains(id) && may_delete(*id))?;
    // These may hold writes that the ensemble lacks.
    let may_hold_unique_writes = state.record.roster[&member].lost
        || state.is_foreign(member)
        || state.member(member).claim.as_ref().is_some_and(|claim| claim.abandoned);
    let record = state.record_with(|record| drop(record.roster.remove(&member)));
    Some(Step::DeleteMember { member, keep_claim: may_hold_unique_writes && is_bound(member), record })
}

pub fn reconfigure(state: &ClusterState) -> Option<Step> {
    let Some(leader) = stable_leader(state) else {
        let voters = state.roster().filter(|(_, entry)| entry.role == Role::Voter).map(|(id, _)| id);
        let lacks_budget = state.observation.budget.is_none() && !state.record.roster.is_empty();
        return lacks_budget.then(|| Step::ApplyDisruptionBudget(voters.collect()));
    };
    let current = roles(leader);
    let next = [without_removed_members, with_new_members_observing, with_new_voters_promoted]
        .iter()
        .map(|proposal| proposal(state, &current))
        .find(|next| *next != current)
        .unwrap_or_else(|| current.clone());

    // The budget must cover a voter from before it has its vote until after it has lost it.
    let covered = &voters(&current) | &voters(&next);
    if state.observation.budget.as_ref() != Some(&covered) {
        return Some(Step::ApplyDisruptionBudget(covered));
    }

    let from = leader.status.id;
    let preferred = placement::preferred(state, &voters(&next));
    let is_preference_stale = preferred != leader.configuration.preferred;
    let members = match (next.contains_key(&from), is_preference_stale) {
        (true, false) if next == current => return None,
        (true, _) => next,
        // While the leader is preferred, the transferee would hand leadership straight back.
        (false, true) => current,
        (false, false) => return Some(Step::HandOver { from, to: transferee(state, &voters(&next))? }),
    };
    Some(Step::ChangeMembers { leader: from, from_version: leader.configuration.version, members, preferred })
}

/// The best healthy voter to lead next.
pub fn transferee(state: &ClusterState, among: &BTreeSet<MemberId>) -> Option<MemberId> {
    let preferred = &state.configuration()?.preferred;
    (among.iter().copied())
        .filter(|id| state.is_healthy(*id) && !state.is_leader(*id))
        .min_by_key(|id| (!preferred.contains(id), !state.selection.kept.contains(id), !state.is_up_to_date(*id)))
}

fn without_removed_members(state: &ClusterState, current: &Roles) -> Roles {
    let mut next = current.clone();
    for role in [Role::Observer, Role::Voter] {
        let joined = |id: &MemberId| current[id] == role && state.has_joined(*id);
        let mut surplus = current.keys().filter(|id| joined(id)).count().saturating_sub(wanted(state, role));
        let mut removing: Vec<_> =
            current.keys().copied().filter(|id| current[id] == role && !state.selection.kept.contains(id)).collect();
        removing.sort_by_key(|id| (state.is_healthy(*id), state.is_leader(*id)));

        let mut proposal = next.clone();
        for id in removing {
            // A member that is down and must be replaced anyway is removed at once, which also frees its node.
            let is_removable_now = !joined(&id) || (needs_replacement(state, id) && !state.is_healthy(id));
            if is_removable_now || surplus > 0 {
                proposal.remove(&id);
                surplus = surplus.saturating_sub(usize::from(joined(&id)));
            }
        }
        if keeps_fault_tolerance(state, &voters(&next), &voters(&proposal)) {
            next = proposal;
        }
    }
    next
}

/// Scaling down may lower fault tolerance only through the smaller size, not by keeping unhealthy voters.
fn keeps_fault_tolerance(state: &ClusterState, before: &BTreeSet<MemberId>, after: &BTreeSet<MemberId>) -> bool {
    let at_best = after.len() as isize - quorum(after.len()) as isize;
    before == after || state.spare_voters(after) >= state.spare_voters(before).min(at_best).max(0)
}

fn with_new_members_observing(state: &ClusterState, current: &Roles) -> Roles {
    let mut next = current.clone();
    for &id in &state.selection.kept {
        if state.has_empty_disk(id) || state.ensemble_status(id).is_some() {
            next.entry(id).or_insert(Role::Observer);
        }
    }
    next
}

fn with_new_voters_promoted(state: &ClusterState, current: &Roles) -> Roles {
    let mut next = current.clone();
    for &id in &state.selection.kept {
        if state.record.roster[&id].role == Role::Voter && state.is_healthy(id) {
            next.insert(id, Role::Voter);
        }
    }
    // An ensemble of two voters stops when either fails, so a sole voter waits until two can be promoted together. The
    // exception is after a recovery: the others may take long to arrive, and a second copy of each write matters more.
    let stops_at_two = voters(&next).len() == 2 && state.desired.voters > 2 && state.record.abandoned.is_empty();
    if stops_at_two || state.spare_voters(&voters(&next)) < 0 { current.clone() } else { next }
}
