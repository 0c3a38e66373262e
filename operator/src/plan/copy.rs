//! A cluster whose objects and volumes were copied from another namespace.
//!
//! Its members hold the original's id and addresses, and so dial nobody. It becomes a cluster of its own by a recovery,
//! which needs no approval: no member has served, so no client of the copy can lose a write.

use quorate_admin::Role;

use super::input::COPIED;
use super::{ClusterState, Step, Wait};
use crate::record::{MemberId, Recovery};

/// Blocks every later rule, so that nothing starts with the original's certificate or addresses.
pub fn replace_originals_objects(state: &ClusterState) -> Option<Step> {
    if state.observation.has_copied_certificate {
        return Some(Step::Wait(Wait::CopiedCertificate));
    }
    let copied_pod = |id| state.member(id).pod.as_ref().filter(|pod| pod.revision == COPIED && !pod.deleting);
    let has_copied_set = |id| state.member(id).set.as_ref().is_some_and(|set| set.revision == COPIED);
    let is_filling = |id: &MemberId| copied_pod(*id).is_some_and(|pod| pod.initializing);
    let copied = || state.ids().filter(|id| copied_pod(*id).is_some() || has_copied_set(*id));
    (copied().find(|id| !is_filling(id)).map(Step::RestartBroken))
        .or_else(|| copied().next().map(|id| Step::Wait(Wait::Copying(id))))
}

/// Waits for every member, since the volumes may have been copied at different moments.
pub fn make_own_ensemble(state: &ClusterState) -> Option<Step> {
    if !state.is_copy() || state.leader.is_some() || state.record.recovery.is_some() || silent_member(state).is_some() {
        return None;
    }
    let voters = state.ensemble_statuses().filter(|status| state.record.roster[&status.id].role == Role::Voter);
    let best = voters
        .filter(|status| status.configuration.is_some() && status.disk_trouble.is_none())
        .max_by_key(|status| (status.last_zxid, status.id))?;
    let recovery = Recovery { survivor: best.id, disk: best.disk.clone(), zxid: best.last_zxid };
    Some(Step::AdoptCopy(state.record_with(|record| record.recovery = Some(recovery))))
}

fn silent_member(state: &ClusterState) -> Option<MemberId> {
    state.ids().find(|id| state.status(*id).is_none_or(|status| status.disk_trouble.is_some()))
}

pub fn reason_to_wait(state: &ClusterState) -> Option<Wait> {
    if !state.is_copy() || state.record.recovery.is_some() {
        return None;
    }
    if state.leader.is_some() { Some(Wait::CopyNeedsUpgrade) } else { silent_member(state).map(Wait::Copying) }
}
