//! What goes wrong, and when.

use quorate_storage as storage;
use quorate_zab::{Body, Configuration, Effect, Level, Message, Role, Write};
use tracing::info;

use crate::agenda::{Instant, MS};
use crate::checks::Verdict;
use crate::plan::{member_id, node_of, one_in, pick};
use crate::world::{Event, World};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Kill,
    PowerLoss,
    /// Every node loses power at once.
    Blackout,
    GracefulStop,
    Pause,
    Isolation,
    /// The nodes are split in two.
    Partition,
    /// Some links are cut in one direction only.
    OneWayPartition,
    /// One of a link's two lanes stalls while the other works.
    Clog,
    Reset,
    ClientsCutOff,
    WallClockJump,
    DiskStall,
    DiskFailure,
    DiskFull,
    Wipe,
    Rot,
    /// Several directories are lost at once, perhaps a majority.
    Loss,
    /// A bit flips, or a sector is zeroed, after a clean stop.
    RotAtRest,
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
}

impl Kind {
    pub const ALL: [Self; 27] = [
        Self::Kill,
        Self::PowerLoss,
        Self::Blackout,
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
        Self::Rot,
        Self::Loss,
        Self::RotAtRest,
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
    Inflict(Kind, usize),
    MakeRoom(usize),
    /// It takes up a new file or release, unless it already has.
    Restart(usize),
}

/// A step of the protocol that is over too quickly for faults at random times to hit it often.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    SavingEpochs,
    Promising,
    Truncating,
    Installing,
    SendingNewLeader,
    AcknowledgingNewLeader,
    LoggingConfiguration,
}

impl Moment {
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
    let voters = configuration.members.iter().filter(|(_, seat)| seat.role == Role::Voter);
    voters.map(|(member, _)| node_of(*member)).collect()
}

impl World {
    pub fn draw_fault(&mut self) -> Verdict {
        if self.calm {
            return Ok(());
        }
        self.after_up_to(self.plan.fault_interval, Event::DrawFault);
        let kind = pick(&mut self.random, &self.plan.faults);
        let leader = if one_in(&mut self.random, 2) { self.leader() } else { None };
        let node = leader.unwrap_or_else(|| self.random.usize(..self.nodes.len()));
        self.strike(Fault::Inflict(kind, node))
    }

    pub fn aim(&mut self, node: usize, moment: Moment) {
        let odds = if self.checks.history.is_empty() { 4 } else { 2 } * self.nodes.len() as u32;
        if self.calm || !self.plan.moments.contains(&moment) || !one_in(&mut self.random, odds) {
            return;
        }
        let kinds = [Kind::PowerLoss, Kind::Kill, Kind::Isolation, Kind::Partition, Kind::DiskStall, Kind::Blackout];
        let kind = pick(&mut self.random, &kinds);
        let victim = if one_in(&mut self.random, 4) { self.random.usize(..self.nodes.len()) } else { node };
        let latest = pick(&mut self.random, &[0, self.plan.disk_latency, 2 * self.plan.network_latency]);
        self.after_up_to(latest, Event::Strike(Fault::Inflict(kind, victim)));
    }

    pub fn strike(&mut self, fault: Fault) -> Verdict {
        match fault {
            Fault::Inflict(kind, node) if !self.calm => return self.inflict(kind, node),
            Fault::Inflict(..) => {}
            Fault::MakeRoom(node) => self.nodes[node].disk.set_full(false),
            Fault::Restart(node) if self.nodes[node].awaits_restart => {
                let duration = self.random.u64(..200 * MS);
                self.crash(node, false, duration);
            }
            Fault::Restart(_) => {}
        }
        Ok(())
    }

    fn inflict(&mut self, kind: Kind, node: usize) -> Verdict {
        let longest = pick(&mut self.random, &[20, 200, 700, 700, 1_800]) * MS;
        let duration = self.random.u64(1..longest);
        let (until, nodes) = (self.now + duration, self.nodes.len());
        let peer = self.random.usize(..nodes);
        info!("{} FAULT {kind:?} at m{} until {until}", self.now, member_id(node));
        match kind {
            Kind::Kill => self.crash(node, false, duration),
            Kind::PowerLoss => self.crash(node, true, duration),
            Kind::Blackout => {
                for node in 0..nodes {
                    let longest = if one_in(&mut self.random, 3) { duration } else { 30 * MS };
                    let duration = self.random.u64(1..=longest);
                    self.crash(node, true, duration);
                }
            }
            Kind::GracefulStop | Kind::RotAtRest => {
                self.nodes[node].rots_when_stopped = kind == Kind::RotAtRest;
                if let Some(process) = &mut self.nodes[node].process {
                    process.tell(quorate_member::Input::Stop);
                    let life = process.life;
                    self.wake(life)?;
                }
            }
            Kind::Pause => self.nodes[node].paused_until = self.nodes[node].paused_until.max(until),
            Kind::Isolation => self.cut(until, |from, to| from == node || to == node),
            Kind::Partition => {
                let sides = self.random.u32(..);
                self.cut(until, |from, to| (sides >> from ^ sides >> to) & 1 == 1);
            }
            Kind::OneWayPartition => match (self.random.u8(..3), self.random.u128(..) & self.random.u128(..)) {
                (0, _) => self.cut(until, |from, _| from == node),
                (1, _) => self.cut(until, |_, to| to == node),
                (_, links) => self.cut(until, |from, to| links >> (from * nodes + to) & 1 == 1),
            },
            Kind::Clog => {
                let (streams, everyone) = (self.random.bool(), self.random.bool());
                for (to, link) in self.network.links[node].iter_mut().enumerate() {
                    let held_until = if streams { &mut link.clogged_until } else { &mut link.ballots_due };
                    if everyone || to == peer {
                        *held_until = until.max(*held_until);
                    }
                }
            }
            Kind::Reset => self.reset_connections(node, peer),
            Kind::ClientsCutOff => {
                self.sockets.iter_mut().filter(|socket| socket.server.node == node).for_each(|cut| cut.severed = true);
            }
            Kind::WallClockJump => self.nodes[node].wall_origin_ms += self.random.i64(-3_600_000..3_600_000),
            Kind::DiskStall => self.nodes[node].disk_stalled_until = until,
            Kind::DiskFailure => self.nodes[node].disk.fail_after(self.random.u64(..6), storage::Fault::Once),
            Kind::DiskFull => {
                self.nodes[node].disk.set_full(true);
                self.agenda.add(until, Event::Strike(Fault::MakeRoom(node)));
            }
            Kind::Wipe => self.lose_directory(node, duration),
            Kind::Rot => self.rot(node, duration),
            Kind::Loss => self.lose_directories(duration),
            Kind::Rollback => self.roll_back(node, duration),
            Kind::Copy if one_in(&mut self.random, 3) => self.copy_to_all(duration),
            Kind::Copy => self.copy(peer, node, duration),
            Kind::Swap => self.swap(node, peer, duration),
            Kind::MissedMount => self.miss_mounts(until),
            Kind::Edit => self.edit_files(duration),
            Kind::Release if one_in(&mut self.random, 3) => self.raise_level()?,
            Kind::Release => self.change_release(node, duration),
            Kind::Membership => self.change_membership()?,
            Kind::Handover => self.hand_over()?,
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

    pub fn calm_down(&mut self) {
        info!("{} CALM", self.now);
        self.calm = true;
        for (node, machine) in self.nodes.iter_mut().enumerate() {
            machine.disk.clear_fault();
            machine.disk.set_full(false);
            machine.down_until = self.now;
            machine.rots_when_stopped = false;
            machine.awaits_restart |= machine.highest_level < Level::HIGHEST;
            machine.highest_level = Level::HIGHEST;
            self.agenda.add(self.now, Event::Strike(Fault::Restart(node)));
            self.agenda.add(self.now, Event::Start(node));
        }
    }
}
