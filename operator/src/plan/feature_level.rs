//! `spec.featureLevel`. The members hold the level by their own setting, so only raising it is a step.

use super::{Step, View, Wait, membership};

/// Holds up every later rule, since no member that is restarted or added with such a spec could serve.
pub fn refuse_to_lower(view: &View) -> Option<Step> {
    let (wanted, current) = (view.goal.feature_level?, view.feature_level()?);
    (wanted < current).then_some(Step::Wait(Wait::LevelCannotFall { current, wanted }))
}

/// It cannot be undone, so it waits until every member has been seen to work with the rest of the spec.
pub fn raise(view: &View) -> Option<Step> {
    let leader = view.leader.as_ref()?.status;
    let wanted = view.goal.feature_level.filter(|wanted| *wanted > leader.feature_levels().current)?;
    if !membership::is_settled(view) || !view.ids().all(|id| view.is_healthy(id) && view.is_current(id)) {
        return None;
    }
    let (highest, member) = view.reports().map(|status| (status.feature_levels().highest, status.id)).min()?;
    Some(if highest < wanted {
        Step::Wait(Wait::LevelNotSpoken { member, highest, wanted })
    } else {
        Step::RaiseLevel { leader: leader.id, level: wanted }
    })
}
