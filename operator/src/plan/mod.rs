//! Decides the next step from the desired and the observed state. Nothing here does I/O or reads a clock.
//!
//! Each rule is a function that may return a step, and the first that does wins. A step disturbs at most one member.
//! If the operator stops after any of a step's calls, the same rules must be able to continue from there.
//!
//! To add a step:
//!
//! 1. Add a variant to `Step` in `step.rs`, with its calls, its reason and its message.
//! 2. Write the rule that returns it, in the file for its subject, and add the rule to `RULES` below.
//! 3. If it needs a new `Call`, make the request in `crate::execute`, and give `model` its effect.
//! 4. If it needs a new fact, add that to `input.rs`. `crate::observe` fetches it, `crate::summary` puts it in
//!    `Observation`, and `observe` in `model` does the same for the model. `crate::reconcile` fills in `Desired`.
//! 5. What must outlive the operator's process goes in `crate::record`. If it can make a user wait, add a `Wait`
//!    with its reason and message to `wait.rs`, return it from `reason_to_wait`, and list it in `docs/operations.md`.
//! 6. For a new kind of request to Kubernetes, grant it in the chart's `templates/rbac.yaml` and run `make manifests`.
//! 7. Add a test to `scenarios`.

mod copy;
mod endpoints;
mod feature_level;
mod founding;
mod in_place;
mod input;
mod membership;
#[cfg(test)]
mod model;
mod placement;
#[cfg(test)]
mod properties;
mod recovery;
mod restore;
mod rollout;
#[cfg(test)]
mod scenarios;
mod state;
mod step;
mod wait;
mod zones;

pub use endpoints::{is_cut_off, next_to_go};
pub use input::{
    COPIED, CheckOutcome, Claim, Desired, ImageCheck, Keeper, Member, Observation, Pod, RestartStage, Restore,
    StatefulSet,
};
pub use recovery::recovery_offer;
pub use state::{ClusterState, quorum};
pub use step::{Call, Step};
pub use wait::Wait;

use crate::record::MemberId;

type Rule = fn(&ClusterState) -> Option<Step>;

/// In order of priority. Refusals and what a person has approved come first, then the rules that make the record and
/// the membership true, then those that add members, then those that restart them. What cannot be undone comes last.
const RULES: &[Rule] = &[
    feature_level::refuse_to_lower,
    copy::replace_originals_objects,
    recovery::run_approved,
    founding::record_ensemble,
    copy::make_own_ensemble,
    zones::record_volume_zones,
    zones::avoid_zone_without_room,
    founding::found,
    in_place::finish,
    rollout::record_proven_revisions,
    membership::delete_removed_member,
    recovery::reset_survivors,
    membership::reconfigure,
    restore::fill_first_volume,
    provision,
    membership::add_to_roster,
    in_place::delete_image_check,
    rollout::restart_broken,
    rollout::restart_next,
    recovery::finish,
    feature_level::raise,
];

pub fn plan(desired: &Desired, observation: &Observation) -> Step {
    let Some(state) = ClusterState::new(desired, observation) else {
        return founding::create_record(desired, observation);
    };
    RULES.iter().find_map(|rule| rule(&state)).or_else(|| reason_to_wait(&state).map(Step::Wait)).unwrap_or(Step::Idle)
}

/// Creates the claims and StatefulSets that members in the roster lack. An empty volume is harmless: it has no vote
/// until a quorum admits it.
fn provision(state: &ClusterState) -> Option<Step> {
    let lacking = |has: fn(&Member) -> bool| -> Vec<MemberId> {
        state.roster().filter(|(id, entry)| !entry.lost && !has(state.member(*id))).map(|(id, _)| id).collect()
    };
    let claims = lacking(|member| member.claim.is_some());
    let sets = lacking(|member| member.set.as_ref().is_some_and(|set| set.running));
    (!claims.is_empty() || !sets.is_empty()).then_some(Step::Provision { claims, sets })
}

fn reason_to_wait(state: &ClusterState) -> Option<Wait> {
    if let Some(wait) = copy::reason_to_wait(state).or_else(|| founding::reason_to_wait(state)) {
        return Some(wait);
    }
    let Some(leader) = &state.leader else {
        return Some(recovery::reason_to_wait(state));
    };
    if let Some(member) = state.ids().find(|id| !state.is_healthy(*id)) {
        let is_unproven = rollout::is_unproven(state, member) && state.ids().any(|id| !state.is_up_to_date(id));
        return Some(if is_unproven { Wait::RevisionUnproven(member) } else { Wait::MemberNotReady(member) });
    }
    (leader.configuration.changing || !membership::matches_spec(state)).then_some(Wait::MembershipChanging)
}
