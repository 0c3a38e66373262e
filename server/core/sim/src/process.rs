//! The driver around one running member, which does what the server's threads do.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};

use quorate_member::{self as member, Effect, Member, Poll, Reopen, Snapshot};
use quorate_storage::Store;
use quorate_tree::work;
use quorate_zab::{self as zab, Ballot, Epoch, Message, ReadOutcome, StreamId, Time, Write, WriteId, Zxid};
use tracing::info;

use crate::Seen;
use crate::agenda::{Instant, MS};
use crate::checks::{Verdict, ensure, fail};
use crate::faults::Moment;
use crate::node::Life;
use crate::plan::{member_id, node_of};
use crate::sockets::Served;
use crate::world::{Event, World};

/// A member that still has work after this many turns without an input is spinning.
const MAX_TURNS: u32 = 1_000;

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
}

/// A waker that only remembers having been woken.
#[derive(Default)]
pub struct Flag(AtomicBool);

impl Flag {
    pub fn take(&self) -> bool {
        self.0.load(Relaxed) && self.0.swap(false, Relaxed)
    }
}

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

pub struct Process {
    pub life: Life,
    pub member: Member,
    pub store: Store,
    pub inputs: VecDeque<Input>,
    /// The network's stream, and our side of it, for each of ZAB's.
    pub streams: BTreeMap<StreamId, (usize, usize)>,
    /// The epoch that a leader named on each stream.
    offered: BTreeMap<StreamId, Epoch>,
    /// By socket.
    pub connections: BTreeMap<usize, Served>,
    /// The writes that the disk is busy with, and those that wait for it.
    pub writing: Vec<(WriteId, Write)>,
    pub queued: Vec<(WriteId, Write)>,
    pub snapshot: Option<Snapshot>,
    /// How far the checks have followed its tree.
    pub applied: Option<Zxid>,
    pub opened_at: Zxid,
    /// Its clock when it last ran.
    now: Time,
    woken: Arc<Flag>,
    timer: Instant,
    /// The time that its work has taken and that has not yet been let pass.
    time_owed: u64,
    busy_until: Instant,
    is_scheduled: bool,
}

/// Why a process ends of its own accord.
enum Exit {
    Reopen(Reopen),
    Stopped,
}

impl Process {
    pub fn new(life: Life, mut member: Member, store: Store, snapshot: Zxid) -> Self {
        let woken = Arc::<Flag>::default();
        member.set_waker(Waker::from(woken.clone()));
        Self {
            life,
            member,
            store,
            inputs: VecDeque::new(),
            streams: BTreeMap::new(),
            offered: BTreeMap::new(),
            connections: BTreeMap::new(),
            writing: Vec::new(),
            queued: Vec::new(),
            snapshot: None,
            applied: None,
            opened_at: snapshot,
            now: Time(0),
            woken,
            timer: Instant(0),
            time_owed: 0,
            busy_until: Instant(0),
            is_scheduled: false,
        }
    }

    /// The caller must wake the process, unless it is running.
    pub fn tell(&mut self, input: member::Input) {
        self.member.handle_input(self.now, input);
    }

    fn stream_id(&self, stream: usize, side: usize) -> Option<StreamId> {
        self.streams.iter().find(|(_, end)| **end == (stream, side)).map(|(id, _)| *id)
    }
}

impl World {
    pub fn post(&mut self, life: Life, input: Input) -> Verdict {
        let Some(process) = self.process(life) else { return Ok(()) };
        process.inputs.push_back(input);
        self.wake(life)
    }

    pub fn wake(&mut self, life: Life) -> Verdict {
        let delay = self.plan.scheduling_delay;
        match self.process(life) {
            Some(process) if process.is_scheduled => {}
            Some(_) if delay == 0 => self.run(life)?,
            Some(process) => {
                process.is_scheduled = true;
                self.after_up_to(delay, Event::Run(life));
            }
            None => {}
        }
        Ok(())
    }

    pub fn ring(&mut self, life: Life) -> Verdict {
        let now = self.now;
        if self.process(life).is_some_and(|process| process.timer == now) { self.run(life) } else { Ok(()) }
    }

    pub fn run(&mut self, life: Life) -> Verdict {
        let node = &mut self.nodes[life.node];
        let Some(mut process) = node.process.take_if(|process| process.life == life) else { return Ok(()) };
        let free_at = node.paused_until.max(process.busy_until);
        process.is_scheduled = self.now < free_at;
        let exit = if process.is_scheduled {
            self.agenda.add(free_at, Event::Run(life));
            None
        } else {
            self.turn(&mut process)?
        };
        self.nodes[life.node].process = Some(process);
        match exit {
            None => {}
            Some(Exit::Reopen(Reopen::Installed)) => {
                self.tally.note(Seen::Snap);
                // The leader's tree has replaced a tampered one before anyone noticed.
                self.nodes[life.node].diverged = false;
                self.reopen(life.node, false);
            }
            Some(Exit::Reopen(Reopen::Diverged(_))) if self.nodes[life.node].diverged => {
                self.tally.note(Seen::DivergenceRepaired);
                self.reopen(life.node, true);
            }
            Some(Exit::Reopen(reason)) => fail!("agreement", "m{} gave up: {reason}", member_id(life.node)),
            Some(Exit::Stopped) => self.stop_cleanly(life.node),
        }
        Ok(())
    }

    fn turn(&mut self, process: &mut Process) -> Result<Option<Exit>, crate::Violation> {
        let node = process.life.node;
        let now = self.nodes[node].clock(self.now);
        process.now = now.monotonic;
        while let Some(input) = process.inputs.pop_front() {
            self.handle_input(process, input);
        }
        self.serve_connections(process, now);
        for _ in 0..MAX_TURNS {
            process.woken.take();
            self.check_memory(process)?;
            work::take();
            let mut next = process.member.poll(|| now);
            let visits = work::take();
            self.check_turn(process, visits)?;
            process.time_owed += visits as u64 * self.plan.visit_time;
            let mut exit = None;
            let deadline = loop {
                match next {
                    Poll::Effect(Effect::Zab(effect)) => self.carry_out(process, effect)?,
                    Poll::Effect(Effect::Snapshot(snapshot)) => self.begin_snapshot(process, snapshot)?,
                    Poll::Effect(Effect::Outcome { id, result }) => self.conclude_command(id, result),
                    Poll::Effect(Effect::Reopen(reason)) => exit = Some(Exit::Reopen(reason)),
                    Poll::Effect(Effect::Stopped) => exit = Some(Exit::Stopped),
                    Poll::Wait(deadline) => break deadline,
                }
                next = process.member.poll(|| now);
            };
            // A spent member gives out no more writes, and what it applied last reaches nobody.
            if !matches!(exit, Some(Exit::Reopen(_))) {
                self.follow_tree(process)?;
            }
            self.begin_writes(process);
            self.serve_connections(process, now);
            if exit.is_some() {
                return Ok(exit);
            }
            // Time passes a millisecond or more at once, since an event for every turn would slow the seeds.
            let is_busy = process.time_owed >= MS;
            if is_busy {
                process.busy_until = self.now + std::mem::take(&mut process.time_owed);
            }
            if !process.woken.take() && deadline > now.monotonic {
                let timer = Instant((deadline.0 - self.nodes[node].monotonic_origin_ms) * MS);
                if std::mem::replace(&mut process.timer, timer) != timer {
                    self.agenda.add(timer, Event::Timer(process.life));
                }
                return Ok(None);
            }
            if is_busy {
                process.is_scheduled = true;
                self.agenda.add(process.busy_until, Event::Run(process.life));
                return Ok(None);
            }
        }
        fail!("convergence", "m{} spins without waiting", member_id(node))
    }

    fn handle_input(&mut self, process: &mut Process, input: Input) {
        let node = process.life.node;
        if !matches!(input, Input::Ballot(..)) {
            info!("{} m{} <- {:.300}", self.now, member_id(node), format!("{input:?}"));
        }
        match input {
            Input::Ballot(from, ballot) => {
                self.checks.leadership.heard(node, from, ballot.disk, self.now);
                self.checks.levels.heard(node, from, ballot.levels);
                process.tell(member::Input::Ballot { from: member_id(from), ballot: ballot.into() });
            }
            Input::PeerLost(from) => process.tell(member::Input::PeerLost(member_id(from))),
            Input::Accept { stream, from } => {
                process.streams.insert(process.member.accept_stream(process.now, member_id(from)), (stream, 1));
            }
            Input::Message { stream, side, message } => {
                if let Some(id) = process.stream_id(stream, side) {
                    if let Message::NewEpoch(epoch) = message {
                        process.offered.insert(id, epoch);
                    }
                    process.tell(member::Input::Message { stream: id, message });
                }
            }
            Input::StreamClosed { stream, side } => {
                if let Some(id) = process.stream_id(stream, side) {
                    process.streams.remove(&id);
                    process.tell(member::Input::StreamClosed(id));
                }
            }
            Input::Written(write_id) => process.tell(member::Input::Written(write_id)),
            Input::Read(stream, outcome) => process.tell(member::Input::Read { stream, outcome }),
            Input::SnapshotFinished { stored } => process.tell(member::Input::SnapshotFinished { stored }),
        }
    }

    fn carry_out(&mut self, process: &mut Process, effect: zab::Effect) -> Verdict {
        let (life, node) = (process.life, process.life.node);
        if let Some(moment) = Moment::of(&effect) {
            self.aim(node, moment);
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
                process.streams.insert(stream, (self.dial(life, node_of(to)), 0));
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
            zab::Effect::Read { stream, read } => self.begin_read(life, stream, read),
        }
        Ok(())
    }
}
