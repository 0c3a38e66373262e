//! The member's event loop. Each iteration has three phases: apply committed entries, serve connections, and propose if
//! leading. Each file beside this one implements one part.

mod apply;
mod audit;
mod bridge;
mod cleanup;
mod clients;
mod closing;
mod commands;
mod interface;
mod leader;
mod lease;
mod memory_budget;
mod requests;
mod restart;
mod snapshots;
mod stalls;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use quorate_record::{Arena, Origin};
use quorate_storage::{Recovery, Store};
use quorate_tree::{Owner, work};
use quorate_zab::{Cause, EnsembleId, Event, Notice, QuorumServer, SyncMethod, Time, Zab};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;

pub use self::bridge::BridgeStatus;
use self::bridge::Bridging;
use self::clients::Clients;
pub use self::interface::{Effect, Input, Inspection, Poll, Reopen, Status};
use self::leader::Leadership;
use self::lease::Lease;
use self::memory_budget::MemoryBudget;
use self::restart::{Freeze, Predecessor};
use self::snapshots::Schedule;
pub use self::snapshots::Snapshot;
use self::stalls::Stalls;
use crate::divergence::Digests;
use crate::forward::{Forward, ForwardedRequest};
use crate::handle::ConnectionId;
use crate::outbox::CloseState;
use crate::replay::Replay;
use crate::{CommandId, OpenError, Settings, Shared, Waits, limits, supervisor};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Now {
    pub monotonic: Time,
    /// Since 1970. It only stamps nodes, so it may jump.
    pub wall_ms: i64,
}

pub struct Member {
    shared: Arc<Shared>,
    zab: Zab,
    now: Now,
    next_heartbeat: Time,
    role: Role,
    /// When it last entered an election, left one, or began to serve under its winner.
    phase_since: Time,
    owner: Owner,
    /// The forwards that await their entries, in the order in which the entries must come.
    forwards: VecDeque<PendingForward>,
    arena: Arena,
    last_sequence: u64,
    predecessor: Predecessor,
    /// Who asked for the change of membership that has begun and is not yet final.
    reconfig_waiter: Option<Waiter>,
    clients: Clients,
    commands: BTreeMap<CommandId, commands::Pending>,
    lease: Lease,
    bridging: Bridging,
    digests: Digests,
    snapshots: Schedule,
    stalls: Stalls,
    waits: Waits,
    memory_budget: MemoryBudget,
    /// Makes the passwords of read-only sessions.
    secret: [u8; 16],
    lifecycle: Lifecycle,
    effects: VecDeque<Effect>,
    /// The deadline from the last `advance`, until its effects have been polled or there is a new input.
    deadline: Option<Time>,
}

enum Role {
    Leaderless { since: Time },
    Following,
    Leading(Box<Leadership>),
}

#[derive(Clone, Copy)]
enum Lifecycle {
    Running,
    Stopping {
        since: Time,
        was_leading: bool,
    },
    Stopped,
    Freezing(Freeze),
    Frozen,
    /// It has asked to be reopened.
    AwaitingReopen,
}

struct PendingForward {
    sequence: u64,
    payload: Bytes,
    waiter: Waiter,
    /// When this was last forwarded. Earlier copies can no longer commit.
    sent_at: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Waiter {
    Client(ConnectionId),
    Command(CommandId),
}

/// The work that a phase may still do in this iteration.
struct WorkBudget(usize);

impl WorkBudget {
    fn new(settings: &Settings) -> Self {
        Self(settings.work_per_iteration)
    }

    fn spend_all(&mut self) {
        self.0 = 0;
    }

    fn spend(&mut self, bytes: usize) {
        self.0 = self.0.saturating_sub(limits::WORK_PER_ITEM + bytes);
    }

    fn is_exhausted(&self) -> bool {
        self.0 == 0
    }
}

impl Member {
    /// Replays what the disk holds, and returns the member with the store that takes its writes. `seed` must be
    /// secret, and new at each call.
    pub fn open(
        mut settings: Settings,
        mut recovery: Recovery,
        seed: [u8; 32],
        now: Now,
    ) -> Result<(Self, Store), OpenError> {
        let mut random = ChaCha20Rng::from_seed(seed);
        let Replay { applied, log, digests, growth, is_used, .. } =
            Replay::run(&mut recovery, settings.policy, &mut random)?;
        let (zab, logged) = (&mut settings.zab, log.configuration().map(Arc::as_ref));
        let has_peers = |logged| supervisor::has_peers(zab.id, logged, &zab.file.members);
        if !has_peers(recovery.configuration().map(Arc::as_ref).or(logged)) {
            recovery.check_tail().map_err(OpenError::LostTail)?;
        } else if !has_peers(logged) {
            // The tail held the change that gave it peers. Without that, it would elect itself.
            recovery.check_tail()?;
        }
        // A new peer's log starts with the history of the standalone member that it joins, which names another disk.
        let is_own = |server: &QuorumServer| server.disk.is_none_or(|disk| disk == recovery.identity().disk);
        let was_standalone =
            logged.is_some_and(|it| quorate_zab::is_standalone(&it.members) && it.members.values().all(is_own));
        // A copy may date from before its first client.
        if was_standalone && has_peers(None) && !is_used && !recovery.epochs().maybe_stale {
            return Err(OpenError::Unused);
        }
        let start = supervisor::start(zab, recovery.last_start(), logged);
        zab.edit = start.edit;
        recovery.record_start(start);
        let (identity, epochs) = (recovery.identity(), recovery.epochs());
        let store = recovery.finish()?;
        let shared = Arc::new(Shared::new(settings, applied, random));
        let settings = &shared.settings;
        let fresh = EnsembleId(shared.random_number());
        let bridging = Bridging::new(&shared.tree(), settings);
        let mut member = Self {
            zab: Zab::new(settings.zab.clone(), identity, epochs, log, fresh, now.monotonic),
            now,
            next_heartbeat: now.monotonic,
            role: Role::Leaderless { since: now.monotonic },
            phase_since: now.monotonic,
            owner: Owner { member: settings.zab.id.0, incarnation: shared.random_number() },
            forwards: VecDeque::new(),
            arena: Arena::default(),
            last_sequence: 0,
            predecessor: Predecessor::default(),
            reconfig_waiter: None,
            clients: Clients::new(shared.clone()),
            commands: BTreeMap::new(),
            lease: Lease::new(now.monotonic + settings.zab.failure_timeout_ms),
            bridging,
            digests,
            snapshots: Schedule::new(&shared, growth),
            stalls: Stalls::new(now.monotonic),
            waits: Waits::default(),
            memory_budget: MemoryBudget::default(),
            secret: shared.random(),
            lifecycle: Lifecycle::Running,
            effects: VecDeque::new(),
            deadline: None,
            shared: shared.clone(),
        };
        member.raise_epoch(&shared.tree());
        Ok((member, store))
    }

    /// Runs one iteration of the event loop, and returns when it must be called again at the latest.
    fn advance(&mut self, now: Now) -> Time {
        self.now = Now { monotonic: now.monotonic.max(self.now.monotonic), ..now };
        let now = self.now.monotonic;
        self.waits.advance(now.0);
        let mut unfinished = false;
        for phase in [Self::catch_up, Self::serve, Self::lead] {
            if matches!(self.lifecycle, Lifecycle::AwaitingReopen | Lifecycle::Frozen) {
                return now + self.shared.settings.zab.heartbeat_ms;
            }
            unfinished |= phase(self);
        }
        self.measure_queues();
        self.continue_freezing();
        self.maybe_finish_stopping();
        self.clients.outbox_writer.wake_all();
        if unfinished || self.clients.has_runnable() {
            now
        } else {
            self.next_heartbeat.min(self.zab.next_deadline()).min(self.bridging.deadline)
        }
    }

    fn measure_queues(&mut self) {
        let Waits { forwarded, unproposed, unapplied, .. } = &mut self.waits;
        (forwarded.depth, forwarded.entered) = (self.forwards.len() as u64, self.last_sequence);
        (unproposed.depth, unapplied.depth) = (self.zab.unproposed(), self.zab.undelivered_commits());
    }

    fn stop(&mut self) {
        if matches!(self.lifecycle, Lifecycle::Running) {
            self.lifecycle = Lifecycle::Stopping { since: self.now.monotonic, was_leading: self.is_leading() };
            self.shared.stopping.store(true, Relaxed);
            self.zab.prepare_to_stop();
            self.clients.drain();
        }
    }

    fn is_ready(&self) -> bool {
        !matches!(self.role, Role::Leaderless { .. })
    }

    fn is_leading(&self) -> bool {
        matches!(self.role, Role::Leading(_))
    }

    fn catch_up(&mut self) -> bool {
        self.zab.advance(self.now.monotonic);
        let unfinished = self.apply_committed();
        if let Some(report) = self.bridging.confirmed.take() {
            self.handle_confirmations_through(report);
        }
        self.handle_events();
        unfinished
    }

    fn serve(&mut self) -> bool {
        self.handle_connection_events();
        let is_heartbeat = self.now.monotonic >= self.next_heartbeat;
        if is_heartbeat {
            // In step with ZAB's own heartbeat, so that an idle member wakes once for both.
            self.next_heartbeat = self.zab.next_deadline();
            self.shared.wall_offset_ms.store(self.now.wall_ms - self.now.monotonic.0.cast_signed(), Relaxed);
            self.grant_lease_early();
            self.clients.close_overdue(self.now.monotonic);
            self.fail_overdue_commands();
            self.maybe_give_up();
            self.compare_digests();
            self.enforce_memory_budget();
            self.log_stall();
        }
        self.report(is_heartbeat);
        // No session may be expired between a barrier's arrival and the reading of its note, our own included.
        self.handle_events();
        self.maybe_snapshot();
        self.shared.watches.lock().remove_closed(self.shared.settings.work_per_iteration)
    }

    fn handle_events(&mut self) {
        while !matches!(self.lifecycle, Lifecycle::AwaitingReopen)
            && let Some(event) = self.zab.poll_event()
        {
            match event {
                Event::Ready { leading } => self.handle_ready(leading),
                Event::LeaderLost => {
                    self.close_bridge();
                    self.role = Role::Leaderless { since: self.now.monotonic };
                    self.discard_reports();
                }
                Event::BarrierNote(note) => self.handle_note(&note),
                Event::Barrier(report) => self.handle_confirmation(report),
                Event::Gossip { from, gossip } => self.digests.handle_gossip(from, &gossip),
                Event::SnapshotInstalled => self.reopen(Reopen::Installed),
                Event::Notice(notice) => self.handle_notice(notice),
            }
        }
    }

    fn handle_ready(&mut self, leading: bool) {
        let now = self.now.monotonic;
        if let Role::Leaderless { since } = self.role {
            self.shared.counters.lock().leaderless_ms.record(now.since(since));
        }
        if !leading {
            self.shared.counters.lock().follower_sync_ms.record(now.since(self.phase_since));
        }
        self.phase_since = now;
        self.close_bridge();
        self.role = if leading { Role::Leading(Leadership::new(&self.shared, now).into()) } else { Role::Following };
        let status = self.zab.status();
        let (leader, epoch) = (status.leader.unwrap_or_default(), status.delivered.epoch());
        tracing::info!(%leader, %epoch, zxid = %status.delivered, "{}", if leading { "leading" } else { "following" });

        self.leave_read_only_mode();
        self.lease.request_report();
        self.finish_handovers(status.leader);

        // What has not been delivered by now never will be. A client that has gone may have carried on elsewhere.
        self.forwards.retain(|forwarded| match forwarded.waiter {
            Waiter::Client(connection) => self.clients.contains(connection),
            Waiter::Command(command) => self.commands.contains_key(&command),
        });
        self.clients.release_all_closed_writes();
        for forwarded in work::counted(&mut self.forwards) {
            forwarded.sent_at = now;
            self.zab.forward(forwarded.payload.clone());
        }
        self.shared.counters.lock().forwards_repeated += self.forwards.len() as u64;
    }

    fn handle_notice(&mut self, notice: Notice) {
        let mut counters = self.shared.counters.lock();
        match notice {
            Notice::Looking(cause) => {
                counters.elections += 1;
                self.phase_since = self.now.monotonic;
                tracing::info!("looking for a leader: {cause}");
            }
            Notice::Elected => {
                counters.election_ms.record(self.now.monotonic.since(self.phase_since));
                self.phase_since = self.now.monotonic;
            }
            Notice::Synchronising { member, method } => {
                match method {
                    SyncMethod::Diff => counters.diffs += 1,
                    SyncMethod::Trunc => counters.truncs += 1,
                    SyncMethod::Snap => counters.snaps += 1,
                }
                tracing::info!(%member, ?method, "synchronising a follower");
            }
            // It asks again at every heartbeat.
            Notice::Dropped { member, cause: cause @ (Cause::TooOld | Cause::Foreign) } => {
                self.stalls.log_refusal(member, cause, self.now)
            }
            Notice::Dropped { member, cause } => tracing::info!(%member, "dropped a follower: {cause}"),
        }
    }

    /// Sends this to the leader, now or when there is one, until it has its entry.
    fn forward(&mut self, request: ForwardedRequest<'_>, waiter: Waiter) {
        self.last_sequence += 1;
        let sequence = self.last_sequence;
        let administrator = match waiter {
            Waiter::Command(id) => self.commands.get(&id).map(|pending| pending.administrator.clone()),
            Waiter::Client(_) => None,
        };
        let payload =
            self.arena.encode(&Forward { origin: Origin { owner: self.owner, sequence }, request, administrator });
        if self.is_ready() {
            self.zab.forward(payload.clone());
        }
        self.forwards.push_back(PendingForward { sequence, payload, waiter, sent_at: self.now.monotonic });
    }

    fn compare_digests(&mut self) {
        let Some(configuration) = self.zab.checkpoint().configuration else { return };
        self.zab.set_gossip(self.digests.gossip());
        if let Some(zxid) = self.digests.diverged_at(&configuration) {
            self.reopen(Reopen::Diverged(zxid));
        }
    }

    fn maybe_finish_stopping(&mut self) {
        let Lifecycle::Stopping { since, was_leading } = self.lifecycle else { return };
        let is_done = self.has_handed_over(since, was_leading) && self.clients.is_empty();
        if is_done || self.now.monotonic.since(since) >= self.shared.settings.grace_ms() {
            self.lifecycle = Lifecycle::Stopped;
            self.effects.push_back(Effect::Stopped);
        }
    }

    /// The transferee may need this member's vote, so it stays until it follows, or for a failure timeout.
    fn has_handed_over(&self, since: Time, was_leading: bool) -> bool {
        let handed_over = match self.role {
            Role::Following => true,
            Role::Leaderless { .. } => !was_leading,
            Role::Leading(_) => self.zab.status().followers.is_empty(),
        };
        handed_over || self.now.monotonic.since(since) >= self.shared.settings.zab.failure_timeout_ms
    }

    fn reopen(&mut self, reason: Reopen) {
        self.lifecycle = Lifecycle::AwaitingReopen;
        self.effects.push_back(Effect::Reopen(reason));
        self.abort_all_connections();
    }

    fn abort_all_connections(&mut self) {
        self.shared.lease_until.store(0, Relaxed);
        self.shared.read_only.store(false, Relaxed);
        let mut registry = self.shared.registry.lock();
        registry.closed = true;
        for handle in registry.handles.values() {
            // The reply to closeSession still goes out, as it does in any other stop.
            let is_ending = handle.outbox.lock().close_state == CloseState::SessionEnded;
            if !(is_ending && matches!(self.lifecycle, Lifecycle::Frozen)) {
                self.clients.outbox_writer.set_close_state(handle, CloseState::Aborted);
            }
        }
        drop(registry);
        self.clients.outbox_writer.wake_all();
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.abort_all_connections();
    }
}
