//! Decides the next step from what is wanted and what is true. Nothing here does I/O or reads a clock.
//!
//! Each rule is a function that may yield a step, and the first that does wins. A step disturbs at most one member,
//! and every prefix of its calls leaves a state from which the same rules carry on.

mod feature_level;
mod founding;
mod input;
mod membership;
#[cfg(test)]
mod model;
mod placement;
#[cfg(test)]
mod properties;
mod recovery;
mod rollout;
mod seeding;
mod step;
#[cfg(test)]
mod stories;
mod view;

pub use input::{Claim, Goal, Member, Observation, Pod, Restore, StatefulSet};
pub use recovery::Offer;
pub use step::{Call, Step, Wait};
pub use view::{View, quorum};

use crate::record::MemberId;

pub fn plan(goal: &Goal, observation: &Observation) -> Step {
    let Some(view) = View::new(goal, observation) else {
        return founding::adopt(goal, observation);
    };
    let rules = [
        feature_level::refuse_to_lower,
        recovery::carry_out,
        founding::learn_ensemble,
        founding::found,
        rollout::note_proven,
        membership::discard,
        recovery::reset_survivors,
        membership::change,
        seeding::seed,
        provision,
        membership::enrol,
        rollout::repair,
        rollout::advance,
        recovery::conclude,
        feature_level::raise,
    ];
    rules.iter().find_map(|rule| rule(&view)).or_else(|| reason_to_wait(&view).map(Step::Wait)).unwrap_or(Step::Idle)
}

/// The recovery that a person could approve now.
pub fn recovery_offer(view: &View) -> Option<Offer> {
    recovery::offer(view)
}

/// Gives enrolled members what they lack. An empty volume is harmless: it has no vote until a quorum admits it.
fn provision(view: &View) -> Option<Step> {
    let lacking = |has: fn(&Member) -> bool| -> Vec<MemberId> {
        view.roster().filter(|(id, enrolled)| !enrolled.lost && !has(view.member(*id))).map(|(id, _)| id).collect()
    };
    let claims = lacking(|member| member.claim.is_some());
    let sets = lacking(|member| member.set.as_ref().is_some_and(|set| set.running));
    (!claims.is_empty() || !sets.is_empty()).then_some(Step::Provision { claims, sets })
}

fn reason_to_wait(view: &View) -> Option<Wait> {
    if let Some(wait) = founding::reason_to_wait(view) {
        return Some(wait);
    }
    let Some(leader) = &view.leader else {
        return Some(recovery::reason_to_wait(view));
    };
    if let Some(member) = view.ids().find(|id| !view.is_healthy(*id)) {
        let is_on_trial = rollout::is_on_trial(view, member) && view.ids().any(|id| !view.is_current(id));
        return Some(if is_on_trial { Wait::OnTrial(member) } else { Wait::MemberNotReady(member) });
    }
    (leader.configuration.changing || !membership::is_settled(view)).then_some(Wait::MembershipChanging)
}
