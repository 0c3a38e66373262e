//! The kinds of fault, and when they are injected.

use quorate_storage as storage;
use quorate_zab::{Body, Configuration, Effect, Level, Message, Write};
use tracing::info;

use crate::checks::CheckResult;
use crate::plan::{member_id, node_of, one_in, pick};
use crate::time::{Instant, MS};
use crate::world::{Event, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    Kill,
    PowerLoss,
    /// Every node loses power at once.
    ClusterPowerLoss,
    GracefulStop,
    Pause,
    Isolation,
    /// The nodes are split in two.
    Partition,
    /// Some links are cut in one direction only.
    OneWayPartition,
    /// Either the ballots or the streams on a link stall, while the other kind passes.
    Clog,
    Reset,
    ClientsCutOff,
    WallClockJump,
    DiskStall,
    DiskFailure,
    DiskFull,
    Wipe,
    Corruption,
    /// Several directories are lost at once, perhaps a majority.
    MultipleWipes,
    /// A bit flips, or a sector is zeroed, after a clean stop.
    CorruptionAtRest,
    /// A copy of a node's directories is taken, or put back.
    Rollback,
    /// One node's directories replace another's, or everyone's.
    Copy,
    /// Two voters get each other's directories.
    Swap,
    /// Every `dataDir` comes up empty for a while.
    MissedMount,
    /// Every `zoo.cfg` is changed, and the members restart in any order.
    Edit,
    /// A node is upgraded or downgraded, or the level is raised.
    Release,
    Membership,
    Handover,
    /// The member freezes, and its successor resumes its connections.
    RestartInPlace,
}

impl FaultKind {
    /// All but [`Self::RestartInPlace`], which the plan draws separately.
    pub const ALL: [Self; 27] = [
        Self::Kill,
        Self::PowerLoss,
        Self::ClusterPowerLoss,
        Self::GracefulStop,
        Self::Pause,
        Self::Isolation,
        Self::Partition,
        Self::OneWayPartition,
        Self::Clog,
        Self::Reset,
        Self::ClientsCutOff,
        Self::WallClockJump,
        Self::DiskStall,
        Self::DiskFailure,
        Self::DiskFull,
        Self::Wipe,
        Self::Corruption,
        Self::MultipleWipes,
        Self::CorruptionAtRest,
        Self::Rollback,
        Self::Copy,
        Self::Swap,
        Self::MissedMount,
        Self::Edit,
        Self::Release,
        Self::Membership,
        Self::Handover,
    ];
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Inject(FaultKind, usize),
    FreeSpace(usize),
    /// Restarts the node for a new `zoo.cfg` or release, unless it has restarted since the change.
    Restart(usize),
    /// Ends the node's process, and starts another at once.
    Reopen(usize),
}

/// A step of the protocol that is over too quickly for faults at random times to hit it often.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProtocolStep {
    SavingEpochs,
    Promising,
    Truncating,
    Installing,
    SendingNewLeader,
    AcknowledgingNewLeader,
    LoggingConfiguration,
}

impl ProtocolStep {
    pub const ALL: [Self; 7] = [
        Self::SavingEpochs,
        Self::Promising,
        Self::Truncating,
        Self::Installing,
        Self::SendingNewLeader,
        Self::AcknowledgingNewLeader,
        Self::LoggingConfiguration,
    ];

    pub fn of(effect: &Effect) -> Option<Self> {
        match effect {
            Effect::Write { write: Write::SaveEpochs(_), .. } => Some(Self::SavingEpochs),
            Effect::Write { write: Write::Truncate { .. }, .. } => Some(Self::Truncating),
            Effect::Write { write: Write::InstallSnapshot { .. }, .. } => Some(Self::Installing),
            Effect::Write { write: Write::Append { entries, .. }, .. } => {
                let configures = entries.iter().any(|entry| matches!(entry.body, Body::Configuration(_)));
                configures.then_some(Self::LoggingConfiguration)
            }
            Effect::Send { message: Message::AckEpoch(_), .. } => Some(Self::Promising),
            Effect::Send { message: Message::NewLeader, .. } => Some(Self::SendingNewLeader),
            Effect::Send { message: Message::AckNewLeader, .. } => Some(Self::AcknowledgingNewLeader),
            _ => None,
        }
    }
}

pub fn voters(configuration: &Configuration) -> Vec<usize> {
    quorate_zab::voters(&configuration.members).map(|(member, _)| node_of(member)).collect()
}

impl World {
    pub fn inject_random_fault(&mut self) -> CheckResult {
        if self.faults_stopped {
            return Ok(());
        }
        self.schedule_within(self.plan.fault_interval, Event::RandomFault);
        let kind = pick(&mut self.random, &self.plan.faults);
        let leader = if one_in(&mut self.random, 2) { self.leader() } else { None };
        let node = leader.unwrap_or_else(|| self.random.usize(..self.nodes.len()));
        self.handle_fault(Fault::Inject(kind, node))
    }

    /// Sometimes schedules a fault just as the node reaches this step.
    pub fn maybe_inject_at(&mut self, node: usize, step: ProtocolStep) {
        let odds = if self.checks.history.is_empty() { 4 } else { 2 } * self.nodes.len() as u32;
        if self.faults_stopped || !self.plan.targeted_steps.contains(&step) || !one_in(&mut self.random, odds) {
            return;
        }
        let kinds = [
            FaultKind::PowerLoss,
            FaultKind::Kill,
            FaultKind::Isolation,
            FaultKind::Partition,
            FaultKind::DiskStall,
            FaultKind::ClusterPowerLoss,
        ];
        let kind = pick(&mut self.random, &kinds);
        let victim = if one_in(&mut self.random, 4) { self.random.usize(..self.nodes.len()) } else { node };
        let latest = pick(&mut self.random, &[0, self.plan.disk_latency, 2 * self.plan.network_latency]);
        self.schedule_within(latest, Event::Fault(Fault::Inject(kind, victim)));
    }

    pub fn handle_fault(&mut self, fault: Fault) -> CheckResult {
        match fault {
            Fault::Inject(kind, node) if !self.faults_stopped => return self.inject(kind, node),
            Fault::Inject(..) => {}
            Fault::FreeSpace(node) => self.nodes[node].disk.set_full(false),
            Fault::Restart(node) if self.nodes[node].awaits_restart => {
                let duration = self.random.u64(..200 * MS);
                self.crash(node, false, duration);
            }
            Fault::Reopen(node) if !self.faults_stopped => self.reopen(node, false),
            Fault::Restart(_) | Fault::Reopen(_) => {}
        }
        Ok(())
    }

    fn inject(&mut self, kind: FaultKind, node: usize) -> CheckResult {
        let longest = pick(&mut self.random, &[20, 200, 700, 700, 1_800]) * MS;
        let duration = self.random.u64(1..longest);
        let (until, nodes) = (self.now + duration, self.nodes.len());
        let peer = self.random.usize(..nodes);
        info!("{} FAULT {kind:?} at m{} until {until}", self.now, member_id(node));
        match kind {
            FaultKind::Kill => self.crash(node, false, duration),
            FaultKind::PowerLoss => self.crash(node, true, duration),
            FaultKind::ClusterPowerLoss => {
                for node in 0..nodes {
                    let longest = if one_in(&mut self.random, 3) { duration } else { 30 * MS };
                    let duration = self.random.u64(1..=longest);
                    self.crash(node, true, duration);
                }
            }
            FaultKind::GracefulStop | FaultKind::CorruptionAtRest => {
                self.nodes[node].corrupt_when_stopped = kind == FaultKind::CorruptionAtRest;
                if let Some(process) = &mut self.nodes[node].process {
                    process.handle_input(quorate_member::Input::Stop);
                    let pid = process.pid;
                    self.wake(pid)?;
                }
            }
            FaultKind::Pause => self.nodes[node].paused_until = self.nodes[node].paused_until.max(until),
            FaultKind::Isolation => self.cut(until, |from, to| from == node || to == node),
            FaultKind::Partition => {
                let sides = self.random.u32(..);
                self.cut(until, |from, to| (sides >> from ^ sides >> to) & 1 == 1);
            }
            FaultKind::OneWayPartition => match (self.random.u8(..3), self.random.u128(..) & self.random.u128(..)) {
                (0, _) => self.cut(until, |from, _| from == node),
                (1, _) => self.cut(until, |_, to| to == node),
                (_, links) => self.cut(until, |from, to| links >> (from * nodes + to) & 1 == 1),
            },
            FaultKind::Clog => {
                let (streams, everyone) = (self.random.bool(), self.random.bool());
                for (to, link) in self.network.links[node].iter_mut().enumerate() {
                    let held_until = if streams { &mut link.clogged_until } else { &mut link.ballots_due };
                    if everyone || to == peer {
                        *held_until = until.max(*held_until);
                    }
                }
            }
            FaultKind::Reset => self.reset_connections(node, peer),
            FaultKind::ClientsCutOff => {
                self.sockets.iter_mut().filter(|socket| socket.server.node == node).for_each(|cut| cut.severed = true);
            }
            FaultKind::WallClockJump => self.nodes[node].wall_origin_ms += self.random.i64(-3_600_000..3_600_000),
            FaultKind::DiskStall => self.nodes[node].disk_stalled_until = until,
            FaultKind::DiskFailure => self.nodes[node].disk.fail_after(self.random.u64(..6), storage::Fault::Once),
            FaultKind::DiskFull => {
                self.nodes[node].disk.set_full(true);
                self.queue.schedule(until, Event::Fault(Fault::FreeSpace(node)));
            }
            FaultKind::Wipe => self.lose_directory(node, duration),
            FaultKind::Corruption => self.corrupt(node, duration),
            FaultKind::MultipleWipes => self.lose_directories(duration),
            FaultKind::Rollback => self.roll_back(node, duration),
            FaultKind::Copy if one_in(&mut self.random, 3) => self.copy_to_all(duration),
            FaultKind::Copy => self.copy(peer, node, duration),
            FaultKind::Swap => self.swap(node, peer, duration),
            FaultKind::MissedMount => self.miss_mounts(until),
            FaultKind::Edit => self.edit_files(duration),
            FaultKind::Release if one_in(&mut self.random, 3) => self.raise_level()?,
            FaultKind::Release => self.change_release(node, duration),
            FaultKind::Membership => self.change_membership()?,
            FaultKind::Handover => self.hand_over()?,
            FaultKind::RestartInPlace if self.random.bool() => self.restart_a_serving_member(node)?,
            FaultKind::RestartInPlace => self.restart_in_place(node)?,
        }
        Ok(())
    }

    pub fn cut(&mut self, until: Instant, is_cut: impl Fn(usize, usize) -> bool) {
        for (from, links) in self.network.links.iter_mut().enumerate() {
            for (to, link) in links.iter_mut().enumerate().filter(|(to, _)| from != *to && is_cut(from, *to)) {
                info!("m{} cannot reach m{}", member_id(from), member_id(to));
                link.cut_until = link.cut_until.max(until);
            }
        }
    }

    pub fn stop_faults(&mut self) {
        info!("{} FAULTS STOP", self.now);
        self.faults_stopped = true;
        for (node, machine) in self.nodes.iter_mut().enumerate() {
            machine.disk.clear_fault();
            machine.disk.set_full(false);
            machine.down_until = self.now;
            machine.corrupt_when_stopped = false;
            machine.awaits_restart |= machine.highest_level < Level::HIGHEST;
            machine.highest_level = Level::HIGHEST;
            self.queue.schedule(self.now, Event::Fault(Fault::Restart(node)));
            self.queue.schedule(self.now, Event::Start(node));
        }
    }
}
