//! Disks that are slow, hung, small or full.

use quorate_wire::{Read, Request};

use super::{STEP, set};
use crate::Probe;
use crate::checks::{CheckResult, ensure};
use crate::client::LIVENESS_PATH;
use crate::plan::{member_id, pick};
use crate::time::{MS, SECOND};
use crate::world::World;

/// Longer than a session's timeout, and shorter than `syncLimit`.
const STALL: u64 = 3 * SECOND;

/// Far more than a round trip and a heartbeat, and far less than a stall.
const MAX_LATENCY: u64 = 400 * MS;

/// Enough for an election or two, and far less than `initLimit`.
const ELECTION_TIME: u64 = 1_500 * MS;

impl World {
    /// For that long, none of these clients goes for longer than `longest_wait` without an answer.
    fn expect_answers(&mut self, clients: &[usize], duration: u64, longest_wait: u64) -> CheckResult {
        let began = self.now;
        while self.now < began + duration {
            self.run_for(STEP)?;
            for &index in clients {
                let since = self.clients[index].load.answered_at.max(began);
                ensure!(self.now <= since + longest_wait, "service", "client {index} has had no answer since {since}");
            }
        }
        Ok(())
    }

    /// No client waits for one slow disk, whether it is the leader's or a follower's.
    pub(super) fn stall_one_disk(&mut self) -> CheckResult {
        self.keep_writing();
        let node = self.random.usize(..self.nodes.len());
        self.nodes[node].disk_stalled_until = self.now + STALL;
        self.expect_answers(&[0, 1, 2], STALL + SECOND / 2, MAX_LATENCY)
    }

    /// One client's write waits. Another's reads go on, and an idle one keeps its connection.
    pub(super) fn stall_all_disks(&mut self) -> CheckResult {
        let mut roles = [0, 1, 2];
        self.random.shuffle(&mut roles);
        let [writer, reader, idler] = roles;
        self.clients[writer].load.repeated = Some(set(LIVENESS_PATH, 4));
        self.clients[reader].load.repeated =
            Some(Request::Read(Read::GetData { path: LIVENESS_PATH.into(), watch: false }));
        let sockets = |world: &Self| [reader, idler].map(|index| world.clients[index].socket());
        let before = sockets(self);
        self.nodes.iter_mut().for_each(|node| node.disk_stalled_until = self.now + STALL);
        self.expect_answers(&[reader], STALL + SECOND / 2, MAX_LATENCY)?;
        ensure!(sockets(self) == before, "service", "a client that writes nothing lost its connection to slow disks");
        Ok(())
    }

    /// The leader resigns with the longest log, and the healthy two must not wait for it to lead again.
    pub(super) fn hang_the_leaders_disk(&mut self) -> CheckResult {
        self.keep_writing();
        let leader = self.leader().expect("it has converged");
        self.nodes[leader].disk_stalled_until = self.now + STALL;
        let others: Vec<_> = (0..self.nodes.len()).filter(|node| *node != leader).collect();
        self.expect_answers(&others, self.plan.sync_limit_ms * MS - MAX_LATENCY / 8, MAX_LATENCY)?;

        // Its last proposals reach nobody, and one follower is late to hear that it has resigned.
        let links = &mut self.network.links[leader];
        links.iter_mut().for_each(|link| link.clogged_until = self.now + MAX_LATENCY / 2);
        links[pick(&mut self.random, &others)].ballots_due = self.now + self.random.u64(..MAX_LATENCY / 2);
        self.expect_answers(&others, ELECTION_TIME + MAX_LATENCY, ELECTION_TIME)
    }

    /// A follower's disk hangs, and the leader restarts with the longest log. The other follower has meanwhile been
    /// elected with the hung one's vote, and must not wait for a promise from it.
    pub(super) fn restart_the_leader_beside_a_hung_disk(&mut self) -> CheckResult {
        self.keep_writing();
        let [leader, hung, healthy] = self.roles();
        self.nodes[hung].disk_stalled_until = self.now + STALL + SECOND;
        self.expect_answers(&[leader, healthy], SECOND, MAX_LATENCY)?;

        self.network.links[leader].iter_mut().for_each(|link| link.clogged_until = self.now + MAX_LATENCY / 2);
        self.run_for(MAX_LATENCY / 4)?;
        self.crash(leader, false, MAX_LATENCY);
        self.expect_answers(&[healthy], ELECTION_TIME + 2 * MAX_LATENCY, ELECTION_TIME + MAX_LATENCY)
    }

    /// No setting asks for a purge, and perhaps none for a snapshot. The writes are slow enough for one to keep up.
    pub(super) fn write_more_than_the_disks_hold(&mut self) -> CheckResult {
        let count = 2 * self.plan.disk_bytes.expect("the disks are small") / 300;
        for _ in 0..count / 4 {
            self.enqueue(1, vec![set(LIVENESS_PATH, 300); 4]);
            self.run_until(ELECTION_TIME, |world| world.clients[0].load.answered == 4)?;
            ensure!(self.coverage.count(Probe::DiskFull) == 0, "space", "the log and snapshots outgrew their volume");
            self.await_answers(1, 4)?;
        }
        Ok(())
    }

    /// The log fills each volume while its snapshot is still being written.
    pub(super) fn fill_the_disks_during_a_snapshot(&mut self) -> CheckResult {
        self.nodes.iter_mut().for_each(|node| node.snapshots_stalled_until = self.now + STALL);
        self.enqueue(1, vec![set(LIVENESS_PATH, 300); 2 * self.plan.disk_bytes.expect("the disks are small") / 300]);
        self.run_for(STALL)?;
        self.expect_recovery()
    }

    /// Every volume is full: of snapshots that were never purged, or of a log that only a spare file leaves room to compact.
    pub(super) fn start_with_full_disks(&mut self) -> CheckResult {
        self.submit(1, vec![set(LIVENESS_PATH, 100); 200])?;
        for node in 0..self.nodes.len() {
            self.crash(node, false, STEP);
            let disk = &self.nodes[node].disk;
            disk.set_capacity(disk.files().values().map(Vec::len).sum());
        }
        self.expect_recovery()
    }

    fn expect_recovery(&mut self) -> CheckResult {
        let idle = |world: &Self| world.nodes.iter().position(|node| !node.status().is_some_and(|status| status.ready));
        self.run_until(ELECTION_TIME, |world| idle(world).is_none())?;
        ensure!(idle(self).is_none(), "space", "{:?} does not free space and serve", idle(self).map(member_id));
        Ok(())
    }
}
