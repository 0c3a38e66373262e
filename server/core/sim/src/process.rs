//! The driver around one running member, which does what the server's threads do.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};

use quorate_member::{self as member, Effect, FrozenMember, Member, Poll, Reopen, Snapshot};
use quorate_storage::Store;
use quorate_tree::work;
use quorate_zab::{self as zab, Ballot, Epoch, Message, ReadOutcome, StreamId, Time, Write, WriteId, Zxid};
use tracing::info;

use crate::Probe;
use crate::checks::{CheckResult, ensure, fail};
use crate::faults::ProtocolStep;
use crate::node::ProcessId;
use crate::plan::{member_id, node_of};
use crate::restarts::FrozenSocket;
use crate::sockets::ServerEnd;
use crate::time::{Instant, MS};
use crate::world::{Event, World};

/// A member that still has work after this many iterations without an input is spinning.
const MAX_ITERATIONS: u32 = 1_000;

#[derive(Debug)]
pub enum Input {
    Ballot(usize, Ballot),
    PeerLost(usize),
    Accept { stream: usize, from: usize },
    Message { stream: usize, side: usize, message: Message },
    StreamClosed { stream: usize, side: usize },
    Written(WriteId),
    Read(StreamId, ReadOutcome),
    SnapshotFinished { stored: bool },
    Apache(quorate_bridge::Input),
}

/// A waker that only remembers having been woken.
#[derive(Default)]
pub struct WakeFlag(AtomicBool);

impl WakeFlag {
    pub fn take(&self) -> bool {
        self.0.load(Relaxed) && self.0.swap(false, Relaxed)
    }
}

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

pub struct Process {
    pub pid: ProcessId,
    pub member: Member,
    pub store: Store,
    pub inputs: VecDeque<Input>,
    /// The network's stream, and our side of it, for each of ZAB's.
    pub streams: BTreeMap<StreamId, (usize, usize)>,
    /// The epoch that a leader named on each stream.
    offered: BTreeMap<StreamId, Epoch>,
    /// By socket.
    pub connections: BTreeMap<usize, ServerEnd>,
    pub is_freezing: bool,
    /// The sockets that it has frozen, and not yet given to the keeper.
    pub frozen: BTreeMap<usize, FrozenSocket>,
    /// The writes that the disk is busy with, and those that wait for it.
    pub writing: Vec<(WriteId, Write)>,
    pub queued: Vec<(WriteId, Write)>,
    pub snapshot: Option<Snapshot>,
    /// The last applied entry that the checks have seen.
    pub applied: Option<Zxid>,
    pub opened_at: Zxid,
    /// Its clock when it last ran.
    now: Time,
    woken: Arc<WakeFlag>,
    timer: Instant,
    /// The time that its work has taken, and by which the clock has not yet been advanced.
    unspent_work_time: u64,
    busy_until: Instant,
    is_scheduled: bool,
}

/// Why a process ends of its own accord.
enum Exit {
    Reopen(Reopen),
    Stopped,
    Frozen(FrozenMember),
}

impl Process {
    pub fn new(pid: ProcessId, mut member: Member, store: Store, snapshot: Zxid) -> Self {
        let woken = Arc::<WakeFlag>::default();
        member.set_waker(Waker::from(woken.clone()));
        Self {
            pid,
            member,
            store,
            inputs: VecDeque::new(),
            streams: BTreeMap::new(),
            offered: BTreeMap::new(),
            connections: BTreeMap::new(),
            is_freezing: false,
            frozen: BTreeMap::new(),
            writing: Vec::new(),
            queued: Vec::new(),
            snapshot: None,
            applied: None,
            opened_at: snapshot,
            now: Time(0),
            woken,
            timer: Instant(0),
            unspent_work_time: 0,
            busy_until: Instant(0),
            is_scheduled: false,
        }
    }

    /// The caller must wake the process, unless it is running.
    pub fn handle_input(&mut self, input: member::Input) {
        self.member.handle_input(self.now, input);
    }

    fn is_writing(&self, zxid: Zxid) -> bool {
        self.writing.iter().chain(&self.queued).any(|(_, write)| match write {
            Write::Append { entries, .. } => entries.iter().any(|entry| entry.zxid == zxid),
            _ => false,
        })
    }

    fn stream_id(&self, stream: usize, side: usize) -> Option<StreamId> {
        self.streams.iter().find(|(_, end)| **end == (stream, side)).map(|(id, _)| *id)
    }
}

impl World {
    pub fn deliver_input(&mut self, pid: ProcessId, input: Input) -> CheckResult {
        let Some(process) = self.process(pid) else { return Ok(()) };
        process.inputs.push_back(input);
        self.wake(pid)
    }

    pub fn wake(&mut self, pid: ProcessId) -> CheckResult {
        let delay = self.plan.scheduling_delay;
        match self.process(pid) {
            Some(process) if process.is_scheduled => {}
            Some(_) if delay == 0 => self.run_process(pid)?,
            Some(process) => {
                process.is_scheduled = true;
                self.schedule_within(delay, Event::Run(pid));
            }
            None => {}
        }
        Ok(())
    }

    pub fn fire_timer(&mut self, pid: ProcessId) -> CheckResult {
        let now = self.now;
        if self.process(pid).is_some_and(|process| process.timer == now) { self.run_process(pid) } else { Ok(()) }
    }

    pub fn run_process(&mut self, pid: ProcessId) -> CheckResult {
        let node = &mut self.nodes[pid.node];
        let Some(mut process) = node.process.take_if(|process| process.pid == pid) else { return Ok(()) };
        let free_at = node.paused_until.max(process.busy_until);
        process.is_scheduled = self.now < free_at;
        let exit = if process.is_scheduled {
            self.queue.schedule(free_at, Event::Run(pid));
            None
        } else {
            self.run_event_loop(&mut process)?
        };
        let (is_freezing, is_draining) = (process.is_freezing, process.member.shared().is_draining());
        self.nodes[pid.node].process = Some(process);
        match exit {
            None if is_freezing => self.maybe_crash_while_freezing(pid.node, is_draining),
            None => {}
            Some(Exit::Reopen(Reopen::Installed)) => {
                self.coverage.hit(Probe::Snap);
                // The leader's tree has replaced a tampered one before anyone noticed.
                self.nodes[pid.node].diverged = false;
                self.reopen(pid.node, false);
            }
            Some(Exit::Reopen(Reopen::Diverged(_))) if self.nodes[pid.node].diverged => {
                self.coverage.hit(Probe::DivergenceRepaired);
                self.reopen(pid.node, true);
            }
            Some(Exit::Reopen(reason)) => fail!("agreement", "m{} gave up: {reason}", member_id(pid.node)),
            Some(Exit::Stopped) => {
                self.coverage.add(Probe::StoppedInsteadOfFreezing, is_freezing.into());
                self.stop_cleanly(pid.node, 400 * MS);
            }
            Some(Exit::Frozen(frozen)) => self.give_to_keeper(pid.node, frozen)?,
        }
        Ok(())
    }

    fn run_event_loop(&mut self, process: &mut Process) -> Result<Option<Exit>, crate::Violation> {
        let node = process.pid.node;
        let now = self.nodes[node].clock(self.now);
        process.now = now.monotonic;
        while let Some(input) = process.inputs.pop_front() {
            self.handle_input(process, input);
        }
        self.serve_connections(process, now);
        for _ in 0..MAX_ITERATIONS {
            process.woken.take();
            self.check_memory(process)?;
            work::take();
            let mut next = process.member.poll(|| now);
            let visits = work::take();
            self.check_iteration(process, visits)?;
            process.unspent_work_time += visits as u64 * self.plan.visit_time;
            let mut exit = None;
            let deadline = loop {
                match next {
                    Poll::Effect(Effect::Zab(effect)) => self.handle_zab_effect(process, effect)?,
                    Poll::Effect(Effect::Snapshot(snapshot)) => self.begin_snapshot(process, snapshot)?,
                    Poll::Effect(Effect::Outcome { id, result }) => self.finish_command(id, result),
                    Poll::Effect(Effect::Reopen(reason)) => exit = Some(Exit::Reopen(reason)),
                    Poll::Effect(Effect::Apache(effect)) => self.handle_apache_effect(process.pid, effect),
                    Poll::Effect(Effect::Stopped) => exit = Some(Exit::Stopped),
                    Poll::Effect(Effect::Frozen(frozen)) => exit = Some(Exit::Frozen(frozen)),
                    Poll::Wait(deadline) => break deadline,
                }
                next = process.member.poll(|| now);
            };
            match exit {
                // A member that must be reopened issues no more writes, and no client sees what it applied last.
                Some(Exit::Reopen(_)) => {}
                // Nor does a frozen one. Its clients see those entries only once its successor has applied them too.
                Some(Exit::Frozen(FrozenMember { zxid, .. }))
                    if !self.checks.durability.holds(node, zxid) && !process.is_writing(zxid) => {}
                _ => self.check_applied(process)?,
            }
            self.begin_writes(process);
            self.serve_connections(process, now);
            if exit.is_some() {
                return Ok(exit);
            }
            // Time advances by a millisecond or more at once, since an event for every iteration would slow the seeds.
            let is_busy = process.unspent_work_time >= MS;
            if is_busy {
                process.busy_until = self.now + std::mem::take(&mut process.unspent_work_time);
            }
            if !process.woken.take() && deadline > now.monotonic {
                let timer = self.nodes[node].instant(deadline);
                if std::mem::replace(&mut process.timer, timer) != timer {
                    self.queue.schedule(timer, Event::Timer(process.pid));
                }
                return Ok(None);
            }
            if is_busy {
                process.is_scheduled = true;
                self.queue.schedule(process.busy_until, Event::Run(process.pid));
                return Ok(None);
            }
        }
        fail!("convergence", "m{} spins without waiting", member_id(node))
    }

    fn handle_input(&mut self, process: &mut Process, input: Input) {
        let node = process.pid.node;
        if !matches!(input, Input::Ballot(..)) {
            info!("{} m{} <- {:.300}", self.now, member_id(node), format!("{input:?}"));
        }
        match input {
            Input::Ballot(from, ballot) => {
                self.checks.leadership.ballot_received(node, from, ballot.disk, self.now);
                self.checks.levels.ballot_received(node, from, ballot.levels);
                process.handle_input(member::Input::Ballot { from: member_id(from), ballot: ballot.into() });
            }
            Input::PeerLost(from) => process.handle_input(member::Input::PeerLost(member_id(from))),
            Input::Accept { stream, from } => {
                process.streams.insert(process.member.accept_stream(process.now, member_id(from)), (stream, 1));
            }
            Input::Message { stream, side, message } => {
                if let Some(id) = process.stream_id(stream, side) {
                    if let Message::NewEpoch(epoch) = message {
                        process.offered.insert(id, epoch);
                    }
                    process.handle_input(member::Input::Message { stream: id, message });
                }
            }
            Input::StreamClosed { stream, side } => {
                if let Some(id) = process.stream_id(stream, side) {
                    process.streams.remove(&id);
                    process.handle_input(member::Input::StreamClosed(id));
                }
            }
            Input::Apache(input) => process.handle_input(member::Input::Apache(input)),
            Input::Written(write_id) => process.handle_input(member::Input::Written(write_id)),
            Input::Read(stream, outcome) => process.handle_input(member::Input::Read { stream, outcome }),
            Input::SnapshotFinished { stored } => process.handle_input(member::Input::SnapshotFinished { stored }),
        }
    }

    fn handle_zab_effect(&mut self, process: &mut Process, effect: zab::Effect) -> CheckResult {
        let (pid, node) = (process.pid, process.pid.node);
        if let Some(step) = ProtocolStep::of(&effect) {
            self.maybe_inject_at(node, step);
        }
        match effect {
            zab::Effect::Ballot { to, ballot } => {
                ensure!(node_of(to) < self.nodes.len(), "agreement", "a ballot goes to {to}, who never existed");
                let paused_until = self.nodes[node].paused_until;
                let configuration = process.member.configuration().map(|configuration| &**configuration);
                self.checks.leadership.announced(node, &ballot, configuration, paused_until, self.now)?;
                let has_ports = |process: &Process| !process.member.shared().settings().zab.is_standalone();
                if has_ports(process) && self.nodes[node_of(to)].process.as_deref().is_some_and(has_ports) {
                    self.send_ballot(node, node_of(to), Some(ballot));
                }
            }
            zab::Effect::Dial { stream, to } => {
                process.streams.insert(stream, (self.dial(pid, node_of(to)), 0));
            }
            zab::Effect::Send { stream, message } => {
                let epoch = process.offered.get(&stream).copied();
                if let Some(&(stream, side)) = process.streams.get(&stream) {
                    if side == 0 {
                        self.checks.durability.acknowledged(node, &message, epoch)?;
                    }
                    self.send_message(stream, side, message);
                }
            }
            zab::Effect::Close { stream } => {
                if let Some((stream, side)) = process.streams.remove(&stream) {
                    self.close_stream(stream, side);
                }
            }
            zab::Effect::Write { write_id, write } => {
                info!("{} m{} writes {write_id}: {:.300}", self.now, member_id(node), format!("{write:?}"));
                if let Write::Append { entries, .. } = &write {
                    entries.iter().try_for_each(|entry| self.checks.logged(entry))?;
                    self.checks.levels.logged(process, entries)?;
                }
                process.queued.push((write_id, write));
            }
            zab::Effect::Read { stream, read } => self.begin_read(pid, stream, read),
        }
        Ok(())
    }
}
