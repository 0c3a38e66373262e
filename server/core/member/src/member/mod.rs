//! The member's own thread of control. Each file beside this one adds one of its duties.

mod apply;
mod audit;
mod clients;
mod closing;
mod commands;
mod front;
mod intake;
mod leader;
mod lease;
mod rationing;
mod snapshots;
mod stalls;
mod sweeping;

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

use self::clients::Clients;
pub use self::front::{Effect, Input, Inspection, Poll, Reopen, Status};
use self::leader::Leadership;
use self::lease::Lease;
use self::rationing::Rationing;
use self::snapshots::Schedule;
pub use self::snapshots::Snapshot;
use self::stalls::Stalls;
use crate::divergence::Digests;
use crate::forward::{Ask, Forward};
use crate::link::{ConnectionId, Fate};
use crate::replay::Replay;
use crate::{CommandId, OpenError, Settings, Shared, limits, supervisor};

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
    owner: Owner,
    /// What is owed an entry, in the order in which the entries must come.
    forwards: VecDeque<Forwarded>,
    arena: Arena,
    last_sequence: u64,
    /// Who asked for the change of membership that has begun and is not yet final.
    changer: Option<Waiter>,
    clients: Clients,
    commands: BTreeMap<CommandId, commands::Pending>,
    lease: Lease,
    digests: Digests,
    snapshots: Schedule,
    stalls: Stalls,
    rationing: Rationing,
    /// Makes the passwords of read-only sessions.
    secret: [u8; 16],
    life: Life,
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
enum Life {
    Running,
    Stopping {
        since: Time,
        was_leading: bool,
    },
    Stopped,
    /// It has asked to be reopened.
    Spent,
}

struct Forwarded {
    sequence: u64,
    payload: Bytes,
    waiter: Waiter,
    /// No leader can have seen this payload earlier and still make an entry of it.
    sent_at: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Waiter {
    Client(ConnectionId),
    Command(CommandId),
}

/// What is left of one turn's allowance of work.
struct Budget(usize);

impl Budget {
    fn new(settings: &Settings) -> Self {
        Self(settings.work_per_turn)
    }

    fn spend_all(&mut self) {
        self.0 = 0;
    }

    fn spend(&mut self, bytes: usize) {
        self.0 = self.0.saturating_sub(limits::WORK_PER_ITEM + bytes);
    }

    fn is_spent(&self) -> bool {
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
        let is_own = |seat: &QuorumServer| seat.disk.is_none_or(|disk| disk == recovery.identity().disk);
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
        let member = Self {
            zab: Zab::new(settings.zab.clone(), identity, epochs, log, fresh, now.monotonic),
            now,
            next_heartbeat: now.monotonic,
            role: Role::Leaderless { since: now.monotonic },
            owner: Owner { member: settings.zab.id.0, incarnation: shared.random_number() },
            forwards: VecDeque::new(),
            arena: Arena::default(),
            last_sequence: 0,
            changer: None,
            clients: Clients::new(shared.clone()),
            commands: BTreeMap::new(),
            lease: Lease::new(now.monotonic + settings.zab.failure_timeout_ms),
            digests,
            snapshots: Schedule::new(&shared, growth),
            stalls: Stalls::new(now.monotonic),
            rationing: Rationing::default(),
            secret: shared.random(),
            life: Life::Running,
            effects: VecDeque::new(),
            deadline: None,
            shared,
        };
        Ok((member, store))
    }

    /// Does a bounded amount of what there is to do, and returns when it must be called again at the latest.
    fn advance(&mut self, now: Now) -> Time {
        self.now = Now { monotonic: now.monotonic.max(self.now.monotonic), ..now };
        let now = self.now.monotonic;
        let mut unfinished = false;
        for duty in [Self::catch_up, Self::serve, Self::lead] {
            if matches!(self.life, Life::Spent) {
                return now + self.shared.settings.zab.heartbeat_ms;
            }
            unfinished |= duty(self);
        }
        self.consider_stopping();
        self.clients.courier.wake_all();
        if unfinished || self.clients.has_runnable() { now } else { self.next_heartbeat.min(self.zab.next_deadline()) }
    }

    fn stop(&mut self) {
        if matches!(self.life, Life::Running) {
            self.life = Life::Stopping { since: self.now.monotonic, was_leading: self.is_leading() };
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
        self.handle_events();
        unfinished
    }

    fn serve(&mut self) -> bool {
        self.take_posts();
        let is_heartbeat = self.now.monotonic >= self.next_heartbeat;
        if is_heartbeat {
            // In step with ZAB's own heartbeat, so that an idle member wakes once for both.
            self.next_heartbeat = self.zab.next_deadline();
            self.shared.wall_offset_ms.store(self.now.wall_ms - self.now.monotonic.0.cast_signed(), Relaxed);
            self.grant_lease_early();
            self.clients.close_overdue(self.now.monotonic);
            self.fail_overdue_commands();
            self.consider_giving_up();
            self.compare_digests();
            self.ration();
            self.log_stall();
        }
        self.report(is_heartbeat);
        // No session may be expired between a barrier's arrival and the reading of its note, our own included.
        self.handle_events();
        self.consider_snapshot();
        self.shared.watches.lock().sweep(self.shared.settings.items_per_turn())
    }

    fn handle_events(&mut self) {
        while !matches!(self.life, Life::Spent)
            && let Some(event) = self.zab.poll_event()
        {
            match event {
                Event::Ready { leading } => self.handle_ready(leading),
                Event::LeaderLost => {
                    self.role = Role::Leaderless { since: self.now.monotonic };
                    self.void_reports();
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
        self.role = if leading { Role::Leading(Leadership::new(&self.shared, now).into()) } else { Role::Following };
        let status = self.zab.status();
        let (leader, epoch) = (status.leader.unwrap_or_default(), status.delivered.epoch());
        tracing::info!(%leader, %epoch, zxid = %status.delivered, "{}", if leading { "leading" } else { "following" });

        self.leave_read_only_mode();
        self.lease.hurry();
        self.conclude_handovers(status.leader);

        // What has not been delivered by now never will be. A client that has gone may have carried on elsewhere.
        self.forwards.retain(|forwarded| match forwarded.waiter {
            Waiter::Client(connection) => self.clients.contains(connection),
            Waiter::Command(command) => self.commands.contains_key(&command),
        });
        self.clients.release_all_orphans();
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
                tracing::info!("looking for a leader: {cause}");
            }
            Notice::Synchronising { member, method } => {
                match method {
                    SyncMethod::Diff => counters.diffs += 1,
                    SyncMethod::Trunc => counters.truncs += 1,
                    SyncMethod::Snap => counters.snaps += 1,
                }
                tracing::info!(%member, ?method, "bringing a follower level");
            }
            // It asks again at every heartbeat.
            Notice::Dropped { member, cause: cause @ (Cause::TooOld | Cause::Foreign) } => {
                self.stalls.log_refusal(member, cause, self.now)
            }
            Notice::Dropped { member, cause } => tracing::info!(%member, "dropped a follower: {cause}"),
        }
    }

    /// Sends this to the leader, now or when there is one, until it has its entry.
    fn forward(&mut self, ask: Ask<'_>, waiter: Waiter) {
        self.last_sequence += 1;
        let sequence = self.last_sequence;
        let administrator = match waiter {
            Waiter::Command(id) => self.commands.get(&id).map(|pending| pending.administrator.clone()),
            Waiter::Client(_) => None,
        };
        let payload =
            self.arena.encode(&Forward { origin: Origin { owner: self.owner, sequence }, ask, administrator });
        if self.is_ready() {
            self.zab.forward(payload.clone());
        }
        self.forwards.push_back(Forwarded { sequence, payload, waiter, sent_at: self.now.monotonic });
    }

    fn compare_digests(&mut self) {
        let Some(configuration) = self.zab.checkpoint().configuration else { return };
        self.zab.set_gossip(self.digests.gossip());
        if let Some(zxid) = self.digests.outvoted_at(&configuration) {
            self.reopen(Reopen::Diverged(zxid));
        }
    }

    fn consider_stopping(&mut self) {
        let Life::Stopping { since, was_leading } = self.life else { return };
        let (settings, elapsed_ms) = (&self.shared.settings, self.now.monotonic.since(since));
        // The heir may need this member's vote, so it stays until it follows.
        let handed_over = match self.role {
            Role::Following => true,
            Role::Leaderless { .. } => !was_leading,
            Role::Leading(_) => self.zab.status().followers.is_empty(),
        };
        let handed_over = handed_over || elapsed_ms >= settings.zab.failure_timeout_ms;
        if handed_over && self.clients.is_empty() || elapsed_ms >= settings.grace_ms() {
            self.life = Life::Stopped;
            self.effects.push_back(Effect::Stopped);
        }
    }

    fn reopen(&mut self, reason: Reopen) {
        self.life = Life::Spent;
        self.effects.push_back(Effect::Reopen(reason));
        self.shut();
    }

    fn shut(&mut self) {
        self.shared.lease_until.store(0, Relaxed);
        self.shared.read_only.store(false, Relaxed);
        let mut registry = self.shared.registry.lock();
        registry.closed = true;
        registry.links.values().for_each(|link| self.clients.courier.seal(link, Fate::Aborted));
        drop(registry);
        self.clients.courier.wake_all();
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.shut();
    }
}
