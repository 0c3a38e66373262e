//! Freezing the connections for a successor, and resuming those of a predecessor.
//!
//! A freeze has three steps. While it still serves, the member hands leadership over and renews its sessions. Then it
//! takes no more requests, and answers those that it has. Last, it stops applying. Each connection is then at a frame
//! boundary, and all are at one zxid.
//!
//! The successor starts at or before that zxid, with the watches in place. Entries through it were dealt with by the
//! predecessor, so they fire no watch, close no connection and answer nobody. A resumed connection has no lease, and
//! so sends nothing, until a report of its session has been confirmed and all earlier entries are applied.

use std::sync::atomic::Ordering::Relaxed;

use quorate_zab::{Time, Zxid};

use super::clients::{Client, Stage};
use super::{Effect, Lifecycle, Member, Now};
use crate::frozen::FrozenSession;
use crate::outbox::CloseState;
use crate::{Connection, FrozenConnection, FrozenMember, ResumeError};

#[derive(Clone, Copy)]
pub enum Freeze {
    /// Until this report is confirmed, and another member leads.
    Renewing {
        since: Time,
        was_leading: bool,
        report: u64,
    },
    Draining {
        since: Time,
    },
}

/// What the predecessor had done.
#[derive(Clone, Copy, Default)]
pub struct Predecessor {
    pub zxid: Zxid,
    pub last_sequence: u64,
}

impl Client {
    fn may_be_alive(&self, now: Time) -> bool {
        self.handle.silence.may_be_alive(now, self.timeout_ms)
    }

    /// The pause may last a third of the timeout, and must leave another third in which to move the session.
    fn freeze(&self, paused_at: Time) -> FrozenSession {
        let third_ms = u64::from(self.timeout_ms.unsigned_abs()) / 3;
        let resume_by = (paused_at + third_ms).min(Time(self.close_at.0.saturating_sub(third_ms)));
        let resume_by = self.resume_by.map_or(resume_by, |earlier| earlier.min(resume_by));
        let Self { session: id, password, timeout_ms, close_at, .. } = *self;
        FrozenSession { id, password, timeout_ms, close_at, resume_by }
    }
}

impl Member {
    pub(super) fn freeze(&mut self) {
        if !matches!(self.lifecycle, Lifecycle::Running) {
            return;
        }
        // Apache ties a session to one link, and a read-only session exists only in this process.
        if self.is_bridged() || self.has_given_up() {
            return self.stop();
        }
        let (since, was_leading) = (self.now.monotonic, self.is_leading());
        self.shared.stopping.store(true, Relaxed);
        self.zab.prepare_to_stop();
        self.clients.abort_where(|client| matches!(client.stage, Stage::Connected | Stage::Behind(_)));
        self.clients.iter().filter(|client| client.may_be_alive(since)).for_each(|it| self.shared.touch(&it.handle));
        let report = self.lease.request_report();
        self.lifecycle = Lifecycle::Freezing(Freeze::Renewing { since, was_leading, report });
    }

    pub(super) fn continue_freezing(&mut self) {
        let (now, failure_timeout_ms) = (self.now.monotonic, self.shared.settings.zab.failure_timeout_ms);
        if let Lifecycle::Freezing(Freeze::Renewing { since, was_leading, report }) = self.lifecycle {
            if self.has_handed_over(since, was_leading) && self.lease.confirmed() >= report {
                // Requests are taken and charged under the read lock, so none is uncounted after this.
                let _applied = self.shared.applied.write();
                self.shared.is_freezing.store(true, Relaxed);
                self.lifecycle = Lifecycle::Freezing(Freeze::Draining { since: now });
            } else if now.since(since) >= 2 * failure_timeout_ms {
                tracing::warn!("closing the clients' connections, since no leader has renewed their sessions");
                self.lifecycle = Lifecycle::Stopping { since, was_leading };
                self.clients.drain();
            }
        }
        if let Lifecycle::Freezing(Freeze::Draining { since }) = self.lifecycle {
            let is_answered = self.shared.outstanding_requests() == 0 && self.forwards.is_empty();
            // The log records what is committed, and the successor applies that much before it can set any watch.
            let is_applied = self.zab.undelivered_commits() == 0;
            if is_answered && is_applied || now.since(since) >= failure_timeout_ms {
                self.finish_freezing(since);
            }
        }
    }

    fn finish_freezing(&mut self, paused_at: Time) {
        self.shared.lease_until.store(0, Relaxed);
        for client in self.clients.iter().filter(|client| matches!(client.stage, Stage::Open)) {
            let mut outbox = client.handle.outbox.lock();
            if outbox.close_state == CloseState::Open {
                (outbox.close_state, outbox.frozen) = (CloseState::Frozen, Some(client.freeze(paused_at)));
                self.shared.frozen_connections.fetch_add(1, Relaxed);
            }
        }
        self.lifecycle = Lifecycle::Frozen;
        self.abort_all_connections();
        let Self { owner, last_sequence, .. } = *self;
        let (disk, zxid) = (self.zab.status().disk, self.shared.last_zxid());
        self.effects.push_back(Effect::Frozen(FrozenMember { disk, zxid, owner, last_sequence }));
    }

    /// Takes over from the member that froze. Call it before the first poll, and for each `frozen` at most once, even
    /// across a crash: two successors would number their requests alike.
    pub fn resume(
        &mut self,
        frozen: FrozenMember,
        connections: impl IntoIterator<Item = FrozenConnection>,
        now: Now,
    ) -> Result<Vec<Option<Connection>>, ResumeError> {
        let FrozenMember { disk, zxid, owner, last_sequence } = frozen;
        let status = self.zab.status();
        if (disk, owner.member) != (status.disk, self.owner.member) {
            return Err(ResumeError::OtherDisk);
        }
        // With no peer to catch up from, it would serve an older history, which may not even have the sessions.
        if status.epochs.maybe_stale {
            return Err(ResumeError::MaybeStale);
        }
        let applied = self.shared.last_zxid();
        if applied > zxid {
            return Err(ResumeError::Overtaken { frozen: zxid, applied });
        }
        (self.owner, self.last_sequence) = (owner, last_sequence);
        self.predecessor = Predecessor { zxid, last_sequence };
        self.lease.give_up_no_sooner_than(now.monotonic + self.shared.settings.grace_ms());
        // The connections may have borrowed from the tree's share, which otherwise only the first heartbeat allows.
        self.update_connection_limit(self.shared.memory_use().tree);
        Ok(connections.into_iter().map(|connection| self.resume_connection(connection, now.monotonic)).collect())
    }

    fn resume_connection(&mut self, frozen: FrozenConnection, now: Time) -> Option<Connection> {
        let session = Some(frozen.session).filter(|session| now < session.resume_by)?;
        let (connection, handle) = Connection::resume(&self.shared, frozen, now)?;
        if self.clients.resume(handle.clone(), session, now).may_be_alive(now) {
            self.shared.touch(&handle);
        }
        Some(connection)
    }
}
