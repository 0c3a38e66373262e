//! Ending a session that has more ephemeral nodes than one iteration of the event loop may delete.
//!
//! The first entry detaches the session from its client permanently. Its nodes are then deleted in batches, and the
//! last entry closes it. A new leader finds such sessions in the tree, and carries on.

use std::collections::VecDeque;

use quorate_tree::{Planner, Tree, Txn};
use quorate_wire::SessionId;
use quorate_zab::{Level, Zxid};

use crate::limits;

/// A leader of the first release would let a client resume a session that is losing its nodes.
const LEVEL: Level = Level(2);

/// A session whose nodes take at most this many iterations to delete is closed in one entry, as in ZooKeeper.
const SINGLE_ENTRY_ITERATIONS: usize = 8;

pub struct BatchedClose {
    sessions: VecDeque<SessionId>,
    /// The next batch is taken from the tree, so it waits until this is applied.
    last_step: Zxid,
    work_per_iteration: usize,
}

/// The session's oldest nodes, as many as that much work deletes, and whether they are all.
fn batch(tree: &Tree, session: SessionId, mut work: usize) -> (Vec<String>, bool) {
    let mut paths = Vec::new();
    for path in tree.ephemerals(session) {
        if work == 0 {
            return (paths, false);
        }
        work = work.saturating_sub(limits::WORK_PER_ITEM + path.len());
        paths.push(path);
    }
    (paths, true)
}

impl BatchedClose {
    pub fn new(work_per_iteration: usize) -> Self {
        Self { sessions: VecDeque::new(), last_step: Zxid::ZERO, work_per_iteration }
    }

    /// Carries on with a session that some leader, perhaps this one, began to close.
    pub fn resume(&mut self, session: SessionId) {
        if !self.sessions.contains(&session) {
            self.sessions.push_back(session);
        }
    }

    /// The first entry, if the session is too large to close in one.
    pub fn begin(
        &mut self,
        (planner, tree): (&mut Planner, &Tree),
        zxid: Zxid,
        session: SessionId,
        level: Level,
    ) -> Option<Txn<'static>> {
        if level < LEVEL || batch(tree, session, SINGLE_ENTRY_ITERATIONS * self.work_per_iteration).1 {
            return None;
        }
        let txn = planner.begin_closing(tree, zxid, session)?;
        self.sessions.push_back(session);
        self.last_step = zxid;
        Some(txn)
    }

    /// The next entry, if it is time for one. Sessions are served round-robin.
    pub fn step(&mut self, (planner, tree): (&mut Planner, &Tree), zxid: Zxid, applied: Zxid) -> Option<Txn<'static>> {
        let session = self.sessions.pop_front_if(|_| applied >= self.last_step)?;
        self.last_step = zxid;
        match batch(tree, session, self.work_per_iteration.div_ceil(2)) {
            (_, true) => planner.expire_session(tree, zxid, session),
            (paths, false) => {
                self.sessions.push_back(session);
                Some(planner.remove_ephemerals(tree, zxid, session, paths))
            }
        }
    }
}
