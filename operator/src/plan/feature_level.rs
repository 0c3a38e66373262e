//! `spec.featureLevel`. The members hold the level by their own setting, so only raising it is a step.

use super::{ClusterState, Step, Wait, membership};

/// Blocks every later rule, since a member that is restarted or added with such a spec could not serve.
pub fn refuse_to_lower(state: &ClusterState) -> Option<Step> {
    let (wanted, current) = (state.desired.feature_level?, state.feature_level()?);
    (wanted < current).then_some(Step::Wait(Wait::LevelCannotFall { current, wanted }))
}

/// It cannot be undone, so it waits until every member has been seen to work with the rest of the spec.
pub fn raise(state: &ClusterState) -> Option<Step> {
    let leader = state.leader.as_ref()?.status;
    let wanted = state.desired.feature_level.filter(|wanted| *wanted > leader.feature_levels().current)?;
    if !membership::matches_spec(state) || !state.ids().all(|id| state.is_healthy(id) && state.is_up_to_date(id)) {
        return None;
    }
    let (highest, member) =
        state.ensemble_statuses().map(|status| (status.feature_levels().highest, status.id)).min()?;
    Some(if highest < wanted {
        Step::Wait(Wait::LevelUnsupported { member, highest, wanted })
    } else {
        Step::RaiseLevel { leader: leader.id, level: wanted }
    })
}
