//! `spec.restoreFrom`: a Job fills the founder's volume before any other member has one, and never afterwards.
//!
//! No member's template can restore, so a volume that is wiped later is rebuilt from its peers like any other.

use quorate_admin::Role;

use super::input::Restore;
use super::{ClusterState, Step, Wait, founding};
use crate::record::MemberId;

fn founder(state: &ClusterState) -> Option<MemberId> {
    state.roster().find(|(_, entry)| entry.role == Role::Voter).map(|(id, _)| id)
}

/// Blocks every later rule until the founder's volume is filled.
pub fn fill_first_volume(state: &ClusterState) -> Option<Step> {
    let job = state.observation.restore;
    if job.is_some() && state.leader.is_some() {
        // Even a finished pod keeps the claims that it mounted from being deleted.
        return Some(Step::DeleteRestoreJob);
    }
    let member = founder(state)?;
    let is_untouched = founding::may_change_roster_freely(state)
        && !state.desired.was_founded
        && state.member(member).set.is_none()
        && state.ids().all(|id| id == member || state.member(id).claim.is_none());
    match job {
        Some(Restore::HeldBySidecar) => Some(Step::StopRestoreJob),
        _ if !is_untouched => None,
        Some(Restore::Outdated) => Some(Step::DeleteRestoreJob),
        _ if !state.desired.restores => None,
        Some(Restore::Done) => None,
        Some(Restore::Running) => Some(Step::Wait(Wait::Restoring(member))),
        None if state.member(member).claim.is_none() => {
            Some(Step::Provision { claims: vec![member], sets: Vec::new() })
        }
        None => Some(Step::CreateRestoreJob(member)),
    }
}

/// Whether founding now would give an empty ensemble to someone who asked for their data.
pub fn lacks_restored_data(state: &ClusterState) -> bool {
    let holds_data = |id| state.status(id).is_some_and(|status| status.last_zxid.0 > 0);
    state.desired.restores && !founder(state).is_some_and(holds_data)
}
