//! What is learned about zones once a member has been placed.

use super::{ClusterState, Step};

/// A volume decides its member's zone if its class binds at once, if it was restored, or if no zone was known yet.
pub fn record_volume_zones(state: &ClusterState) -> Option<Step> {
    state.roster().find_map(|(id, entry)| {
        let member = state.member(id);
        let found = member.volume_zone.as_ref().or(member.node_zone.as_ref())?;
        if entry.actual_zone().as_ref() == Some(found) {
            let is_pinned_elsewhere =
                member.volume_zone.is_some() && member.pod.as_ref().is_some_and(|it| !it.deleting);
            return is_pinned_elsewhere.then_some(Step::RestartBroken(id));
        }
        Some(Step::UpdateRecord(state.record_with(|record| {
            let entry = record.roster.get_mut(&id).expect("it is in the roster");
            let meant_for = entry.zone.get_or_insert_with(|| found.clone());
            entry.volume_zone = (meant_for != found).then(|| found.clone());
            // Otherwise one member after another would be added for that zone, and none would arrive there.
            if meant_for != found {
                record.avoided_zones.insert(meant_for.clone(), state.desired.revision.clone());
            }
        })))
    })
}

/// Gives up a zone that the operator chose, if the member finds no node there although others run with this spec.
pub fn avoid_zone_without_room(state: &ClusterState) -> Option<Step> {
    let usable = state.usable_zones();
    let has_node = |id| state.member(id).node_zone.is_some() && state.is_up_to_date(id);
    if !state.desired.zones.is_empty() || usable.len() < 2 || !state.ids().any(has_node) {
        return None;
    }
    let is_stuck = |id| {
        let member = state.member(id);
        member.pod.as_ref().is_some_and(|pod| pod.unschedulable_past_deadline)
            && member.claim.as_ref().is_some_and(|it| !it.bound)
    };
    let zones = state.roster().filter(|(id, _)| is_stuck(*id)).filter_map(|(_, entry)| entry.zone.clone());
    let zone = zones.into_iter().find(|zone| usable.contains(zone))?;
    Some(Step::UpdateRecord(
        state.record_with(|record| drop(record.avoided_zones.insert(zone, state.desired.revision.clone()))),
    ))
}
