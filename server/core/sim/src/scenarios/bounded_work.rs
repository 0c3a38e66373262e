//! Work that would block the member's event loop if it were done in one iteration. The `work` check enforces that.

use quorate_wire::keeper::KeeperWrite;
use quorate_wire::{CreateMode, Read, Request, Write};

use super::{TIMEOUT, create, delete};
use crate::checks::{CheckResult, ensure};
use crate::client::create_op;
use crate::time::SECOND;
use crate::world::World;

/// More than any iteration may visit.
const MANY: usize = 320;

/// The model copies a parent's children at each change, so they are spread.
const PARENTS: usize = 16;

fn child(index: usize) -> String {
    format!("/p{}/{index}", index % PARENTS)
}

impl World {
    fn create_parents(&mut self) -> CheckResult {
        self.submit(1, (0..PARENTS).map(|index| create(format!("/p{index}"), 0, CreateMode::Persistent)))
    }

    fn children_left(&self) -> i32 {
        let parent = |index| self.checks.model.node(&format!("/p{index}"), self.checks.history.last());
        (0..PARENTS).filter_map(parent).map(|parent| parent.stat.num_children).sum()
    }

    fn await_deletion(&mut self) -> CheckResult {
        self.run_until(TIMEOUT, |world| world.children_left() == 0)?;
        ensure!(self.children_left() == 0, "service", "{} nodes outlive their time", self.children_left());
        Ok(())
    }

    fn kill_the_leader(&mut self) {
        let leader = self.leader().expect("nothing has deposed it");
        self.crash(leader, false, SECOND / 2);
    }

    /// It is closed or it expires, and the leader may die halfway through its nodes.
    pub(super) fn end_a_large_session(&mut self) -> CheckResult {
        self.create_parents()?;
        self.submit(1, (0..MANY).map(|index| create(child(index), 0, CreateMode::Ephemeral)))?;
        if self.random.bool() {
            self.abandon_session(0);
        } else {
            self.enqueue(1, [Request::CloseSession]);
        }
        if self.random.bool() {
            self.run_until(TIMEOUT, |world| world.children_left() < MANY as i32)?;
            self.kill_the_leader();
        }
        self.await_deletion()
    }

    pub(super) fn drop_many_watches(&mut self) -> CheckResult {
        let watch = |index| Request::Read(Read::Exists { path: child(index).into(), watch: true });
        self.submit(1, (0..MANY).map(watch))?;
        self.abandon_session(0);
        self.run_for(SECOND / 2)
    }

    /// The leader refuses the whole, and then takes it apart in pieces that are within its budget.
    pub(super) fn remove_a_large_subtree(&mut self) -> CheckResult {
        let (top, branch) = (|| "/top".to_owned(), |index| format!("/top/{}", index % (MANY / 4)));
        let leaves = (0..MANY).map(|index| format!("{}/{index}", branch(index)));
        let paths = [top()].into_iter().chain((0..MANY / 4).map(branch)).chain(leaves);
        self.submit(1, paths.map(|path| create(path, 0, CreateMode::Persistent)))?;
        let remove = |path: String| {
            Request::Write(Write::Keeper(KeeperWrite::RemoveRecursive { path: path.into(), limit: u32::MAX }))
        };
        self.submit(1, [top()].into_iter().chain((0..MANY / 4).map(branch)).chain([top()]).map(remove))?;
        let is_gone = self.checks.model.node(&top(), self.checks.history.last()).is_none();
        ensure!(is_gone, "service", "a subtree outlives the removal of its pieces");
        Ok(())
    }

    /// They all expire at once, under a new leader.
    pub(super) fn fail_over_with_many_sessions(&mut self) -> CheckResult {
        self.churn_sessions(MANY / self.clients.len())?;
        self.kill_the_leader();
        self.plan.awaits_expiry = true;
        Ok(())
    }

    /// One follower is down meanwhile, and then has the whole backlog to apply.
    pub(super) fn clean_up_many_containers(&mut self) -> CheckResult {
        let leader = self.leader().expect("it has converged");
        let absent = if leader == 1 { 2 } else { 1 };
        self.crash(absent, false, TIMEOUT);
        self.create_parents()?;
        let used_container = |index| {
            let (container, inner) = (child(index), format!("{}/x", child(index)));
            Request::Write(Write::Multi(vec![
                Write::Create(create_op(container.into(), None, CreateMode::Container)),
                Write::Create(create_op(inner.clone().into(), None, CreateMode::Persistent)),
                delete(inner),
            ]))
        };
        self.submit(1, (0..MANY).map(used_container))?;
        self.await_deletion()?;
        self.keep_down(absent, 0);
        Ok(())
    }
}
