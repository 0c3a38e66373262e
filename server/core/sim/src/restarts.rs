//! Restarts in place: a member freezes, a keeper holds its sockets, and its successor resumes them. While faults are
//! injected, any step may go wrong.

use std::collections::BTreeMap;

use quorate_member::{FrozenConnection, FrozenMember, Input, ResumeError};
use quorate_zab::{DiskId, Time};
use tracing::info;

use crate::Probe;
use crate::checks::{CheckResult, ensure};
use crate::faults::{Fault, FaultKind};
use crate::plan::{member_id, one_in, pick};
use crate::sockets::{ServerEnd, Unread};
use crate::time::MS;
use crate::world::{Event, World};

/// How long a successor takes to start, unless it is late.
const START_TIME: u64 = 60 * MS;

/// What a node's keeper holds.
pub struct Keeper {
    disk: DiskId,
    member: Vec<u8>,
    pub sockets: BTreeMap<usize, FrozenSocket>,
}

pub struct FrozenSocket {
    record: Vec<u8>,
    resume_by: Time,
    pub unread: Unread,
}

impl FrozenSocket {
    pub fn new(connection: &FrozenConnection, unread: Unread) -> Self {
        Self { record: connection.encode().into(), resume_by: connection.resume_by(), unread }
    }
}

impl World {
    pub fn restart_in_place(&mut self, node: usize) -> CheckResult {
        let Some(process) = &mut self.nodes[node].process else { return Ok(()) };
        info!("{} m{} begins to freeze", self.now, member_id(node));
        process.handle_input(Input::Freeze);
        process.is_freezing = true;
        let pid = process.pid;
        self.maybe_disturb(node);
        self.wake(pid)
    }

    /// A member with no client would have nothing to lose.
    pub fn restart_a_serving_member(&mut self, otherwise: usize) -> CheckResult {
        let client = self.random.usize(..self.clients.len());
        let node = self.clients[client].socket().map_or(otherwise, |socket| self.sockets[socket].server.node);
        self.restart_in_place(node)
    }

    fn goes_wrong(&mut self, odds: u32, probe: Probe) -> bool {
        let goes_wrong = !self.faults_stopped && one_in(&mut self.random, odds);
        if goes_wrong {
            info!("{} FAULT {probe:?}", self.now);
            self.coverage.hit(probe);
        }
        goes_wrong
    }

    /// The steps are over too quickly for faults at random times to hit them often.
    fn maybe_disturb(&mut self, node: usize) {
        if !self.faults_stopped && one_in(&mut self.random, 5) {
            let kinds = [FaultKind::DiskStall, FaultKind::Isolation, FaultKind::Pause, FaultKind::RestartInPlace];
            let kind = pick(&mut self.random, &kinds);
            let victim = self.leader().filter(|_| one_in(&mut self.random, 3)).unwrap_or(node);
            self.schedule_within(4 * self.plan.network_latency, Event::Fault(Fault::Inject(kind, victim)));
        }
    }

    fn crash_briefly(&mut self, node: usize) {
        let duration = self.random.u64(..START_TIME);
        self.crash(node, false, duration);
    }

    /// Called whenever a member that has begun to freeze has run.
    pub fn maybe_crash_while_freezing(&mut self, node: usize, is_draining: bool) {
        let (odds, probe) = if is_draining { (8, Probe::CrashWhileDraining) } else { (256, Probe::CrashWhileRenewing) };
        if self.goes_wrong(odds, probe) {
            self.crash_briefly(node);
        } else if is_draining {
            self.maybe_disturb(node);
        }
    }

    /// The member has frozen. Whatever does not reach the keeper is closed as its process ends.
    pub fn give_to_keeper(&mut self, node: usize, frozen: FrozenMember) -> CheckResult {
        if self.goes_wrong(24, Probe::CrashAfterFreezing) {
            self.crash_briefly(node);
            return Ok(());
        }
        self.close_keeper(node);
        let process = self.nodes[node].process.as_mut().expect("it has just frozen");
        let unfinished = process.member.shared().frozen_connections();
        ensure!(unfinished == 0, "restarts", "m{} has not woken {unfinished} frozen connections", member_id(node));
        let sockets = std::mem::take(&mut process.frozen);
        for (&socket, &FrozenSocket { resume_by, .. }) in &sockets {
            let deadline = self.nodes[node].instant(resume_by).max(self.now);
            self.check_keeper_deadline(socket, deadline)?;
            self.queue.schedule(deadline, Event::KeeperDeadline(node));
        }
        let (all, member) = (sockets.keys().copied().collect::<Vec<_>>(), frozen.encode().into());
        self.nodes[node].keeper = Some(Keeper { disk: frozen.disk, member, sockets });
        if all.len() > 1 && self.goes_wrong(8, Probe::OnlySomeSocketsKept) {
            let lost = pick(&mut self.random, &all);
            self.close_kept_sockets(node, |socket, _| socket == lost);
        }
        if self.goes_wrong(24, Probe::CrashWhileGiving) {
            self.close_keeper(node);
            self.crash_briefly(node);
            return Ok(());
        }
        if self.goes_wrong(24, Probe::KeeperCrash) {
            self.schedule_within(START_TIME / 4, Event::KeeperCrash(node));
        }
        if self.random.bool() && self.now >= self.nodes[node].disk_stalled_until {
            self.flush_writes(node)?;
        }
        if self.goes_wrong(6, Probe::SlowSuccessor) {
            let duration = self.random.u64(..self.plan.session_timeout_ms as u64 * MS);
            self.keep_down(node, duration);
        }
        self.stop_cleanly(node, START_TIME);
        Ok(())
    }

    fn close_kept_sockets(&mut self, node: usize, should_close: impl Fn(usize, &FrozenSocket) -> bool) -> u64 {
        let Some(keeper) = &mut self.nodes[node].keeper else { return 0 };
        let closed: Vec<_> = keeper.sockets.extract_if(.., |&socket, kept| should_close(socket, kept)).collect();
        closed.iter().for_each(|(socket, _)| self.send_to_client(*socket, None));
        closed.len() as u64
    }

    pub fn close_overdue_sockets(&mut self, node: usize) {
        let now = self.nodes[node].clock(self.now).monotonic;
        let closed = self.close_kept_sockets(node, |_, kept| now >= kept.resume_by);
        self.coverage.add(Probe::ClosedByKeeper, closed);
        self.nodes[node].keeper.take_if(|keeper| keeper.sockets.is_empty());
    }

    pub fn close_keeper(&mut self, node: usize) {
        self.close_kept_sockets(node, |_, _| true);
        self.nodes[node].keeper = None;
    }

    /// The node's member has been opened, and not yet polled.
    pub fn take_from_keeper(&mut self, node: usize) -> CheckResult {
        let Some(keeper) = &self.nodes[node].keeper else { return Ok(()) };
        if self.nodes[node].status().is_none_or(|status| status.zab.disk != keeper.disk) {
            return Ok(());
        }
        if self.goes_wrong(24, Probe::CrashBeforeResuming) {
            // The next successor finds either everything or nothing.
            if self.random.bool() {
                self.close_keeper(node);
            }
            self.crash_briefly(node);
            return Ok(());
        }
        // It cannot reach the keeper, and serves for a moment. The next successor finds a state that may be out of date.
        if self.goes_wrong(16, Probe::KeeperUnreachable) {
            self.schedule_within(2 * START_TIME, Event::Fault(Fault::Reopen(node)));
            return Ok(());
        }
        let Keeper { mut member, sockets, .. } = self.nodes[node].keeper.take().expect("it was just seen");
        let is_unreadable = self.goes_wrong(24, Probe::UnreadableState);
        if is_unreadable {
            member[0] += 1;
        }
        let frozen = FrozenMember::decode(&member);
        ensure!(frozen.is_err() == is_unreadable, "restarts", "the frozen member was decoded as {frozen:?}");
        match frozen {
            Ok(frozen) => self.resume(node, frozen, sockets),
            Err(_) => sockets.into_keys().for_each(|socket| self.send_to_client(socket, None)),
        }
        if self.goes_wrong(16, Probe::CrashAfterResuming) {
            self.schedule_within(START_TIME, Event::Fault(Fault::Inject(FaultKind::Kill, node)));
        }
        self.maybe_disturb(node);
        Ok(())
    }

    fn resume(&mut self, node: usize, frozen: FrozenMember, sockets: BTreeMap<usize, FrozenSocket>) {
        let now = self.nodes[node].clock(self.now);
        let process = self.nodes[node].process.as_mut().expect("it has just been opened");
        let records = sockets.values().map(|kept| FrozenConnection::decode(&kept.record).expect("it was encoded"));
        let outcome = process.member.resume(frozen, records, now);
        info!("{} m{} resumes {frozen:?}: {:?}", self.now, member_id(node), outcome.as_ref().map(Vec::len));
        self.coverage.add(Probe::Overtaken, matches!(outcome, Err(ResumeError::Overtaken { .. })).into());
        self.coverage.add(Probe::EntriesAppliedAgain, (process.member.shared().last_zxid() < frozen.zxid).into());
        let (mut connections, mut closed) = (outcome.unwrap_or_default().into_iter(), Vec::new());
        for (socket, FrozenSocket { unread, .. }) in sockets {
            let Some(connection) = connections.next().flatten() else {
                closed.push(socket);
                continue;
            };
            self.coverage.hit(Probe::ConnectionResumed);
            (self.sockets[socket].server, self.sockets[socket].was_resumed) = (process.pid, true);
            let server_end = ServerEnd::new(connection, unread);
            server_end.wake();
            process.connections.insert(socket, server_end);
        }
        closed.into_iter().for_each(|socket| self.send_to_client(socket, None));
    }
}
