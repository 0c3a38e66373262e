//! Selects the members to keep, and the zones in which new ones are needed.

use std::collections::BTreeSet;

use quorate_admin::Role;

use super::{ClusterState, quorum};
use crate::record::MemberId;

type Zone = Option<String>;

#[derive(Debug, Default)]
pub struct Selection {
    /// The members of the roster that the spec still asks for.
    pub kept: BTreeSet<MemberId>,
    /// The role and zone of each member that has to be added.
    pub vacancies: Vec<(Role, Zone)>,
}

impl Selection {
    pub fn new(state: &ClusterState) -> Self {
        let mut selection = Self::default();
        for role in [Role::Voter, Role::Observer] {
            selection.fill(state, role);
        }
        selection
    }

    fn fill(&mut self, state: &ClusterState, role: Role) {
        let zones = &state.desired.zones;
        let usable = state.usable_zones();
        let mut candidates: Vec<(MemberId, &Zone)> = (state.roster())
            .filter(|(id, entry)| entry.role == role && !needs_replacement(state, *id))
            .map(|(id, entry)| (id, if zones.is_empty() { entry.actual_zone() } else { &entry.zone }))
            .collect();
        let mut filled: Vec<Zone> = Vec::new();
        for place in 0..wanted(state, role) {
            let listed = (!zones.is_empty()).then(|| zones[place % zones.len()].clone());
            let members_in = |zone: &Zone| filled.iter().filter(|other| *other == zone).count();
            let emptiest = usable.iter().cloned().map(Some).min_by_key(members_in);
            // One more voter there would make the loss of that zone cost the quorum, and another zone has fewer.
            let is_full = |zone: &Zone| {
                let (voters, is_founded) = (state.desired.voters, state.record.ensemble.is_some());
                (role == Role::Voter && is_founded && zone.is_some())
                    && members_in(zone) >= voters - quorum(voters)
                    && emptiest.as_ref().is_some_and(|emptiest| members_in(emptiest) < members_in(zone))
            };
            // Short of that, having joined matters more than being in a better zone.
            let best = (candidates.iter().copied())
                .filter(|(_, zone)| if listed.is_some() { **zone == listed } else { !is_full(zone) })
                .min_by_key(|&(id, zone)| {
                    (!state.has_joined(id), members_in(zone), !state.is_healthy(id), !state.is_leader(id), id)
                });
            let zone = if let Some((id, zone)) = best {
                candidates.retain(|(other, _)| *other != id);
                self.kept.insert(id);
                zone.clone()
            } else {
                let zone = listed.or(emptiest.flatten());
                self.vacancies.push((role, zone.clone()));
                zone
            };
            filled.push(zone);
        }
    }
}

pub fn wanted(state: &ClusterState, role: Role) -> usize {
    match role {
        Role::Voter => state.desired.voters,
        Role::Observer => state.desired.observers,
    }
}

/// Whether a member must be replaced, whatever its zone.
pub fn needs_replacement(state: &ClusterState, id: MemberId) -> bool {
    let Some(entry) = state.record.roster.get(&id) else {
        return true;
    };
    let claim = state.member(id).claim.as_ref();
    // The operator chose this zone, and its nodes went, or had no room, before the member ever ran there.
    let available = state.usable_zones();
    let is_zone_gone = state.desired.zones.is_empty()
        && claim.is_some_and(|claim| !claim.bound)
        && !available.is_empty()
        && entry.zone.as_ref().is_some_and(|zone| !available.contains(zone));
    entry.lost
        || is_zone_gone
        || state.desired.replace.contains(&id)
        || claim.is_some_and(|claim| claim.deleting || claim.unusable || claim.abandoned)
}

/// The preferred leaders. With two zones only the first has a majority, so a leader there avoids an election when they
/// are partitioned. With more zones, a preference would only add a second change of leader to each upgrade.
pub fn preferred(state: &ClusterState, voters: &BTreeSet<MemberId>) -> Vec<MemberId> {
    let [first, _] = state.desired.zones.as_slice() else {
        return Vec::new();
    };
    let is_in_first = |id: &MemberId| state.record.roster[id].actual_zone().as_ref() == Some(first);
    voters.intersection(&state.selection.kept).copied().filter(is_in_first).collect()
}
