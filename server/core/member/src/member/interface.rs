//! The member's interface to its driver: inputs, effects and status.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use quorate_record::FormatError;
use quorate_wire::SessionId;
use quorate_zab::{Ballot, Configuration, MemberId, Message, ReadOutcome, Stall, StreamId, Time, WriteId, Zxid};

use super::{BridgeStatus, Lifecycle, Member, Now, Role, Snapshot};
use crate::{Command, CommandError, CommandId, FrozenMember, Service, Shared, Waits};

/// Something that has happened outside the member.
#[derive(Debug)]
pub enum Input {
    /// From a peer's election port.
    Ballot {
        from: MemberId,
        ballot: Box<Ballot>,
    },
    /// The connection that brought this peer's ballots has closed.
    PeerLost(MemberId),
    /// From the quorum port.
    Message {
        stream: StreamId,
        message: Message,
    },
    StreamClosed(StreamId),
    /// This write and all before it are durable.
    Written(WriteId),
    /// The result of reading history for a follower.
    Read {
        stream: StreamId,
        outcome: ReadOutcome,
    },
    /// The last [`Effect::Snapshot`] has been dealt with.
    SnapshotFinished {
        stored: bool,
    },
    /// The volume is short of space, and only a snapshot would free more.
    SnapshotWanted,
    /// Ends in an [`Effect::Outcome`] with this id. The log names the caller's address and certificate's subject.
    Command {
        id: CommandId,
        command: Command,
        address: Option<IpAddr>,
        subject: Option<String>,
    },
    /// From a socket to Apache ZooKeeper.
    Apache(quorate_bridge::Input),
    /// Hand leadership over, answer the requests already taken, and close every connection. [`Effect::Stopped`]
    /// follows within three failure timeouts.
    Stop,
    /// The same, but keep the connections for a successor. [`Effect::Frozen`] follows within that time, or else
    /// [`Effect::Stopped`] if they cannot be kept.
    Freeze,
}

/// What the driver is to do next.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "boxing would allocate for every effect")]
pub enum Poll {
    /// Carry this out, and poll again.
    Effect(Effect),
    /// Poll again at the next input or wake-up, and no later than this time, which may have come.
    Wait(Time),
}

#[derive(Debug)]
pub enum Effect {
    Zab(quorate_zab::Effect),
    Apache(quorate_bridge::Effect),
    /// Store this, on another thread, and then pass [`Input::SnapshotFinished`].
    Snapshot(Snapshot),
    /// Each command has exactly one, unless the member is dropped first.
    Outcome {
        id: CommandId,
        result: Result<(), CommandError>,
    },
    /// This member cannot continue. Drop it, and open another.
    Reopen(Reopen),
    /// What [`Input::Stop`] began is done.
    Stopped,
    /// It applies nothing more. Each connection that may be kept now says [`Flow::Frozen`](crate::Flow::Frozen).
    Frozen(FrozenMember),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Reopen {
    #[error("the leader's snapshot has been installed")]
    Installed,
    /// Quarantine the data first.
    #[error("this member's tree differs from the majority's at {0}")]
    Diverged(Zxid),
    /// Opening again is unlikely to help.
    #[error("the committed entry at {0} cannot be read: {1}")]
    Unreadable(Zxid, FormatError),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub zab: quorate_zab::Status,
    pub service: Service,
    /// It has caught up with a leader, or is one.
    pub ready: bool,
    pub stopping: bool,
    /// Why it does not serve, once that has lasted for a few seconds.
    pub stall: Option<Stall>,
    pub bridge: Option<BridgeStatus>,
}

/// What monitoring needs of the member's thread, at one moment. Its size depends only on the number of members.
#[derive(Clone)]
pub struct Inspection {
    pub shared: Arc<Shared>,
    pub status: Status,
    /// The wall clock.
    pub wall_ms: i64,
    /// Whether the tree holds all that was committed a failure timeout ago. Service may go on without that.
    pub is_current: bool,
    /// How long it has led, if it does.
    pub leading_ms: Option<u64>,
    pub pending_syncs: usize,
    /// The last entry applied to the tree.
    pub applied: Zxid,
    /// The tree's digest at some recent zxids, oldest first.
    pub digests: Vec<(Zxid, u64)>,
    /// The latest ballot of each peer in this ensemble whose ballots are arriving.
    pub ballots: Vec<(MemberId, Ballot)>,
    /// How old each of those ballots is.
    pub ballot_ages_ms: BTreeMap<MemberId, u64>,
    pub is_disk_hung: bool,
    pub waits: Waits,
}

impl Member {
    /// Connections wake this when they have something for the member.
    pub fn set_waker(&mut self, waker: Waker) {
        self.shared.inbox.lock().waker = Some(waker);
    }

    /// Inputs may come at any point, even between two effects.
    #[inline]
    pub fn handle_input(&mut self, now: Time, input: Input) {
        self.before_input(now);
        match input {
            Input::Ballot { from, ballot } => self.zab.handle_ballot(from, *ballot),
            Input::PeerLost(from) => self.zab.handle_peer_lost(from),
            Input::Message { stream, message } => self.zab.handle_message(stream, message),
            Input::StreamClosed(stream) => self.zab.handle_stream_closed(stream),
            Input::Written(write_id) => self.zab.handle_written(write_id),
            Input::Read { stream, outcome } => self.zab.handle_read(stream, outcome),
            Input::SnapshotFinished { stored } => self.handle_snapshot_finished(stored),
            Input::SnapshotWanted => self.request_snapshot(),
            Input::Command { id, command, address, subject } => {
                self.handle_command(id, command, address, subject.as_deref());
            }
            Input::Apache(input) => {
                if let Some(bridge) = self.bridge() {
                    bridge.handle_input(input);
                }
            }
            Input::Stop => self.stop(),
            Input::Freeze => self.freeze(),
        }
    }

    /// A peer has connected to the quorum port. The result names that connection in inputs and effects.
    pub fn accept_stream(&mut self, now: Time, from: MemberId) -> StreamId {
        self.before_input(now);
        self.zab.accept_stream(from)
    }

    fn before_input(&mut self, now: Time) {
        // ZAB stamps what it receives with its own clock, and must first notice if this process has been paused.
        self.zab.advance(now);
        self.deadline = None;
    }

    /// The first call after an input or a [`Poll::Wait`] does a bounded amount of work. That call and the next ones
    /// return its effects.
    ///
    /// The member reads the clock itself, because a time from before the last input could predate a peer's report of
    /// its sessions, and the leader would then expire them too soon.
    #[inline]
    pub fn poll(&mut self, clock: impl FnOnce() -> Now) -> Poll {
        let deadline = self.deadline.take().unwrap_or_else(|| self.advance(clock()));
        let effect = match self.effects.pop_front() {
            // Once frozen, the log must not learn of a later commit.
            None if !matches!(self.lifecycle, Lifecycle::AwaitingReopen | Lifecycle::Frozen) => {
                self.zab.poll_effect().map(Effect::Zab)
            }
            own => own,
        };
        let Some(effect) = effect else { return Poll::Wait(deadline) };
        self.deadline = Some(deadline);
        Poll::Effect(effect)
    }

    pub fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    /// The latest configuration in the log, committed or not.
    pub fn configuration(&self) -> Option<&Arc<Configuration>> {
        self.zab.configuration()
    }

    /// The configuration as of the last entry applied.
    pub fn applied_configuration(&self) -> Option<Arc<Configuration>> {
        self.zab.checkpoint().configuration
    }

    /// Whether the addresses in `zoo.cfg` take precedence over those in the log.
    pub fn prefers_configured_addresses(&self) -> bool {
        self.zab.file_overrides_log()
    }

    pub fn status(&self) -> Status {
        Status {
            zab: self.zab.status(),
            service: self.shared.service(self.now.monotonic),
            ready: self.is_ready(),
            stopping: self.shared.stopping.load(Relaxed),
            stall: self.stall(),
            bridge: self.bridge_status(),
        }
    }

    /// When each session will expire unless it is heard from, soonest first. Only a leader knows.
    pub fn session_deadlines(&self) -> Vec<(Time, SessionId)> {
        match &self.role {
            Role::Leading(leadership) => leadership.expiry.deadlines().collect(),
            _ => Vec::new(),
        }
    }

    pub fn inspect(&self, now: Now) -> Inspection {
        Inspection {
            shared: self.shared.clone(),
            status: self.status(),
            wall_ms: now.wall_ms,
            leading_ms: self.is_leading().then(|| self.now.monotonic.since(self.phase_since)),
            pending_syncs: self.lease.pending_syncs(),
            is_current: self.shared.is_current(now.monotonic),
            applied: self.shared.last_zxid(),
            digests: self.digests.own(),
            ballots: self.zab.ballots().map(|(id, ballot)| (id, ballot.clone())).collect(),
            ballot_ages_ms: self.zab.ballot_ages_ms().collect(),
            is_disk_hung: self.zab.is_disk_hung(),
            waits: self.waits,
        }
    }
}
