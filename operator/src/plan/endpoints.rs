//! Which members the Service should send no new clients to.

use std::collections::BTreeSet;

use quorate_admin::Status;

use super::state::find_leader;
use super::{ClusterState, in_place, quorum, rollout};
use crate::record::MemberId;

/// `others` are the statuses of the members that do answer. Only the leader's word counts, since it may be the operator
/// that is cut off from the member.
pub fn is_cut_off(silent: MemberId, others: &[&Status]) -> bool {
    find_leader(others).is_some_and(|leader| {
        leader.id != silent && !leader.followers.iter().any(|follower| follower.id == silent && follower.caught_up)
    })
}

/// The members whose pods go next. A client that has just lost its member should not land on one of them.
///
/// They never hold a quorum of the voters. So whenever the ensemble works the Service has a member that serves, even if
/// the operator dies and this is never undone.
pub fn next_to_go(state: &ClusterState) -> BTreeSet<MemberId> {
    let removed = state.ids().filter(|id| !state.is_kept(*id));
    let drained = state.ids().filter(|id| state.member(*id).is_cordoned);
    // The first is about to be stopped, and what matters is where its clients go.
    let is_between_members = state.ids().all(|id| state.is_healthy(id));
    let replaced = rollout::queue(state).into_iter().filter(|id| !in_place::is_possible(state, *id));
    let replaced = replaced.filter(|id| state.serves(*id)).skip(usize::from(is_between_members));

    let voters = state.voters();
    let mut next = BTreeSet::new();
    for id in removed.chain(drained).chain(replaced).filter(|id| state.serves(*id)) {
        if !voters.contains(&id) || next.intersection(&voters).count() + 1 < quorum(voters.len()) {
            next.insert(id);
        }
    }
    next
}
