//! A leader that does not know yet that it has been replaced.

use quorate_wire::Request;

use crate::checks::CheckResult;
use crate::time::{MS, SECOND};
use crate::world::World;

impl World {
    /// Its followers see their connections reset, and it sees only silence. A `sync` there must not miss their writes.
    pub(super) fn sync_at_a_deposed_leader(&mut self) -> CheckResult {
        let [leader, one, other] = self.roles();
        self.keep_writing();
        self.clients[leader].load.repeated = Some(Request::Sync { path: Some("/".into()) });
        [one, other].into_iter().for_each(|follower| self.send_ballot(leader, follower, None));
        self.cut(self.now + SECOND, |from, to| from == leader || to == leader);
        self.run_for(SECOND)
    }

    /// While the leader is paused, the others elect a new one and write. One of them is then restored from an earlier
    /// copy, which lacks all that, and is the only member that the old leader can reach when it resumes.
    pub(super) fn restore_a_follower_for_a_deposed_leader(&mut self) -> CheckResult {
        let [leader, restored, witness] = self.roles();
        let copy = self.copy_of(&self.nodes[restored].disk);
        self.keep_writing();
        let restored_at = self.now + 700 * MS;
        self.nodes[leader].paused_until = restored_at + 50 * MS;
        self.cut(restored_at, |from, to| from == leader || to == leader);
        self.run_for(700 * MS)?;

        self.cut(self.now + SECOND, |from, to| from == witness || to == witness);
        self.replace_directories(restored, copy, 0);
        self.run_for(SECOND)
    }
}
