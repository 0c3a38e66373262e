//! Whether a member that does not answer should leave the Services.

use quorate_admin::Status;

use super::state::find_leader;
use crate::record::MemberId;

/// `others` are the statuses of the members that do answer. Only the leader's word counts, since it may be the operator
/// that is cut off from the member.
pub fn is_cut_off(silent: MemberId, others: &[&Status]) -> bool {
    find_leader(others).is_some_and(|leader| {
        leader.id != silent && !leader.followers.iter().any(|follower| follower.id == silent && follower.caught_up)
    })
}
