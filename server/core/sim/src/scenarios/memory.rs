//! Clients that would make a member hold more than it may.

use quorate_wire::{CreateMode, Read, Request};

use super::{create, delete, set};
use crate::Probe;
use crate::checks::{CheckResult, ensure};
use crate::time::SECOND;
use crate::world::World;

/// A reply shares the larger with the tree, and copies the smaller.
const LARGE_BYTES: usize = 80_000;
const MEDIUM_BYTES: usize = 30_000;

impl World {
    /// Creates more than the tree may hold.
    fn fill_the_tree(&mut self) -> CheckResult {
        let count = self.plan.memory_bytes.expect("memory is short") * 2 / 3 / MEDIUM_BYTES;
        self.submit(1, (0..count).map(|index| create(format!("/n{index}"), MEDIUM_BYTES, CreateMode::Persistent)))?;
        let process = self.nodes[self.plan.smallest_node()].process.as_ref();
        let used = process.expect("it has just answered").member.shared().memory_use();
        ensure!(used.tree + 2 * MEDIUM_BYTES > used.tree_ceiling, "memory", "growth was refused at {used:?}");
        Ok(())
    }

    /// All the clients of one member write at once, and then read through full sockets. Each must be answered.
    pub(super) fn exchange_large_values(&mut self) -> CheckResult {
        let clients = self.clients.len();
        self.submit(1, [create("/large".into(), LARGE_BYTES, CreateMode::Persistent)])?;
        self.fill_the_tree()?;

        // Their requests all arrive before the member reads any.
        self.nodes[self.plan.smallest_node()].paused_until = self.now + SECOND / 10;
        self.submit(clients, [set("/large", LARGE_BYTES)])?;

        let sockets: Vec<_> = self.clients.iter().filter_map(|client| client.socket()).collect();
        sockets.iter().for_each(|&socket| self.sockets[socket].is_full = true);
        let read = |path: &'static str| Request::Read(Read::GetData { path: path.into(), watch: false });
        let count = self.enqueue(clients, [read("/n0"), read("/large"), read("/n1")]);
        self.run_for(SECOND / 4)?;
        for socket in sockets {
            self.sockets[socket].is_full = false;
            self.wake_connection(socket)?;
        }
        self.await_answers(clients, count)
    }

    /// Watches borrow from the tree's share of memory, and then both grow without end. Deleting nodes must make room.
    pub(super) fn overfill_the_tree(&mut self) -> CheckResult {
        let watch = |index| Request::Read(Read::Exists { path: format!("/{index:03000}").into(), watch: true });
        self.submit(1, (0..120).map(watch))?;
        // The leader learns of the lower ceiling with the next ballot.
        self.run_for(SECOND / 2)?;
        self.fill_the_tree()?;
        self.submit(1, (120..240).map(watch))?;

        let refusals = self.coverage.count(Probe::GrowthRefused);
        self.submit(1, ["/n0", "/n1"].map(|path| Request::Write(delete(path.into()))))?;
        self.submit(1, [create("/again".into(), MEDIUM_BYTES, CreateMode::Persistent)])?;
        ensure!(self.coverage.count(Probe::GrowthRefused) == refusals, "memory", "deleting nodes made no room");
        Ok(())
    }

    /// Some sessions are refused, and are accepted once the abandoned ones have expired.
    pub(super) fn open_sessions_in_a_full_tree(&mut self) -> CheckResult {
        self.fill_the_tree()?;
        self.churn_sessions(80)
    }
}
