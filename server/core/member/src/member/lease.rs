//! Leases, without which a member sends nothing to a client.
//!
//! At each heartbeat the member asks to renew its lease, with a *report*: a read barrier (Raft's ReadIndex) whose
//! payload, the *note*, names the sessions that it has heard from. When the barrier passes, a leader
//! confirmed by a quorum has renewed those sessions, no earlier than the moment the report was
//! sent, and every entry that could have ended them has been applied here. Leases therefore run from that moment,
//! on this member's clock alone. The same confirmation is what `sync` waits for.
//!
//! Applying may wait for a disk, and a lease must not. So at each heartbeat a report also counts if the quorum has
//! confirmed it and those entries are only logged here, except for the sessions that one of them ends or moves.

use std::collections::{BTreeSet, VecDeque};
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use quorate_record::{self as record, Origin, Record};
use quorate_tree::{Change, work};
use quorate_wire::SessionId;
use quorate_zab::{Body, Time, Zxid};

use super::bridge::Authority;
use super::clients::Stage;
use super::{Member, Waiter};
use crate::forward::{Forward, ForwardedRequest};
use crate::handle::ConnectionId;
use crate::limits;

pub struct Lease {
    last_sent: u64,
    confirmed: u64,
    in_flight: VecDeque<Report>,
    /// Each waiter, with the id of the first report sent after it began to wait.
    waiters: VecDeque<(u64, Waiter)>,
    /// The next report should not wait for a heartbeat.
    urgent: bool,
    /// From then on, a member with no leader keeps no connection.
    give_up_at: Time,
    /// The last report that has counted before its entries were applied.
    granted_early: u64,
    /// The sessions that entries through this one, which are not applied yet, end or move.
    ending: (Zxid, BTreeSet<SessionId>),
}

struct Report {
    id: u64,
    sent_at: Time,
    /// The large output that had been sent by then.
    sent_bytes: u64,
    connections: Vec<ConnectionId>,
}

impl Lease {
    pub fn new(give_up_at: Time) -> Self {
        Self {
            last_sent: 0,
            confirmed: 0,
            in_flight: VecDeque::new(),
            waiters: VecDeque::new(),
            urgent: false,
            give_up_at,
            granted_early: 0,
            ending: Default::default(),
        }
    }

    pub fn confirmed(&self) -> u64 {
        self.confirmed
    }

    /// The calls of `sync` that wait, with the handshakes and commands that need one.
    pub fn pending_syncs(&self) -> usize {
        self.waiters.len()
    }

    /// Returns that report.
    pub fn request_report(&mut self) -> u64 {
        self.urgent = true;
        self.last_sent + 1
    }

    pub fn give_up_no_sooner_than(&mut self, time: Time) {
        self.give_up_at = self.give_up_at.max(time);
    }

    /// Returns the report whose confirmation will show all that was committed before now.
    pub fn await_report(&mut self, waiter: Waiter) -> u64 {
        let report = self.request_report();
        self.waiters.push_back((report, waiter));
        report
    }
}

impl Member {
    pub(super) fn report(&mut self, is_heartbeat: bool) {
        let is_heartbeat = is_heartbeat && self.bridging.take_report_turn(self.now.monotonic, &self.shared.settings);
        let (lease, now) = (&self.lease, self.now.monotonic);
        let in_flight = lease.in_flight.len();
        if !(is_heartbeat && in_flight < limits::REPORTS || lease.urgent && in_flight < limits::URGENT_REPORTS) {
            return;
        }
        if self.shared.read_only.load(Relaxed) {
            // Read-only sessions are local, so no leader has to confirm them.
            self.lease.urgent = false;
            let (connections, _) = self.take_active();
            self.shared.send_window.confirm(self.shared.send_window.sent());
            return self.extend_connection_leases(&connections, now);
        }
        if self.is_ready() && self.bridging.authority != Authority::Absent {
            let (connections, sessions) = self.take_active();
            let lease = &mut self.lease;
            lease.urgent = false;
            lease.last_sent += 1;
            let sent_bytes = self.shared.send_window.sent();
            lease.in_flight.push_back(Report { id: lease.last_sent, sent_at: now, sent_bytes, connections });
            let id = lease.last_sent;
            if self.bridging.authority == Authority::Apache {
                let (origin, request) =
                    (Origin { owner: self.owner, sequence: 0 }, ForwardedRequest::Report { id, sessions });
                return self.zab.forward(record::encode(&Forward { origin, request, administrator: None }));
            }
            self.zab.barrier(id, if sessions.is_empty() { Bytes::new() } else { record::encode(&sessions) });
        }
    }

    fn take_active(&mut self) -> (Vec<ConnectionId>, Vec<SessionId>) {
        let active = std::mem::take(&mut self.shared.inbox.lock().active);
        let with_session = |id| {
            let client = self.clients.get(id)?;
            client.handle.active.store(false, Relaxed);
            matches!(client.stage, Stage::Open | Stage::ReadOnly).then_some((id, client.session))
        };
        active.into_iter().filter_map(with_session).unzip()
    }

    pub(super) fn handle_confirmations_through(&mut self, last: u64) {
        while let Some(id) = self.lease.in_flight.front().map(|report| report.id).filter(|id| *id <= last) {
            self.handle_confirmation(id);
        }
    }

    pub(super) fn handle_confirmation(&mut self, id: u64) {
        let Some(report) = self.lease.in_flight.pop_front_if(|report| report.id == id) else { return };
        let current_until = report.sent_at + self.shared.settings.zab.failure_timeout_ms;
        self.shared.current_until.store(current_until.0, Relaxed);
        self.lease.confirmed = id;
        self.shared.send_window.confirm(report.sent_bytes);
        self.extend_lease(&report.connections, report.sent_at);
        if self.lease.granted_early <= id {
            self.lease.ending = Default::default();
        }

        while let Some((_, waiter)) = self.lease.waiters.pop_front_if(|(report, _)| *report <= id) {
            match waiter {
                Waiter::Command(command) => self.resume_command(command),
                Waiter::Client(id) => match self.clients.get(id).map(|client| client.stage) {
                    Some(Stage::Behind(handshake)) => self.take_handshake(id, handshake),
                    _ => self.clients.make_runnable(id),
                },
            }
        }
    }

    pub(super) fn grant_lease_early(&mut self) {
        let Some(confirmed) = self.zab.confirmed_barrier().filter(|id| *id > self.lease.granted_early) else { return };
        // The predecessor's clients have seen more than this tree shows.
        if self.shared.last_zxid() < self.predecessor.zxid {
            return;
        }
        let (scanned, ending) = &mut self.lease.ending;
        for entry in work::counted(self.zab.undelivered_after(*scanned)) {
            if let Body::Payload(payload) = &entry.body {
                let Ok(Record { txn, .. }) = Record::decode(payload) else { return };
                if matches!(txn.change, Change::CloseSession | Change::ResumeSession { .. }) {
                    ending.insert(txn.session);
                }
            }
            *scanned = entry.zxid;
        }
        let fresh = std::mem::replace(&mut self.lease.granted_early, confirmed) + 1..=confirmed;
        for index in 0..self.lease.in_flight.len() {
            let Report { id, sent_at, sent_bytes, ref connections } = self.lease.in_flight[index];
            if fresh.contains(&id) {
                let lives = |id: &ConnectionId| {
                    self.clients.get(*id).is_some_and(|it| !self.lease.ending.1.contains(&it.session))
                };
                let living: Vec<_> = connections.iter().copied().filter(lives).collect();
                self.shared.send_window.confirm(sent_bytes);
                self.extend_lease(&living, sent_at);
            }
        }
        // In a long stall they would leave no room for the next. A later confirmation answers whoever waits for them.
        let in_flight = &mut self.lease.in_flight;
        while in_flight.len() > limits::REPORTS / 2 && in_flight.pop_front_if(|report| report.id < confirmed).is_some()
        {
        }
    }

    fn extend_lease(&mut self, connections: &[ConnectionId], sent_at: Time) {
        let settings = &self.shared.settings;
        self.shared.lease_until.fetch_max((sent_at + settings.zab.failure_timeout_ms).0, Relaxed);
        self.lease.give_up_no_sooner_than(sent_at + settings.grace_ms());
        self.extend_connection_leases(connections, sent_at);
    }

    fn extend_connection_leases(&mut self, connections: &[ConnectionId], at: Time) {
        let at = self.bridging.lease_start(at, &self.shared.settings);
        for &id in work::counted(connections) {
            if let Some(client) = self.clients.get(id) {
                client.extend_lease(at, &self.shared.settings);
            }
        }
        let awaiting_lease = std::mem::take(&mut self.shared.inbox.lock().awaiting_lease);
        for id in awaiting_lease {
            if let Some(client) = self.clients.get(id) {
                client.handle.awaiting_lease.store(false, Relaxed);
                self.clients.wake_later(id);
            }
        }
    }

    /// The leader is gone, so the sessions in unconfirmed reports must be reported again to the next.
    pub(super) fn discard_reports(&mut self) {
        self.lease.ending = Default::default();
        for id in self.lease.in_flight.drain(..).flat_map(|report| report.connections) {
            if let Some(client) = self.clients.get(id) {
                self.shared.touch(&client.handle);
            }
        }
    }

    pub(super) fn has_given_up(&self) -> bool {
        !self.is_ready() && self.now.monotonic >= self.lease.give_up_at
    }

    /// Closes the connections once there has been no leader for too long. Merely not answering is not enough: a client
    /// that keeps sending never times out.
    pub(super) fn maybe_give_up(&mut self) {
        if !self.has_given_up() {
            return;
        }
        self.clients
            .abort_where(|client| matches!(client.stage, Stage::Behind(_) | Stage::Opening { .. } | Stage::Open));
        let has_data = self.zab.checkpoint().configuration.is_some_and(|configuration| configuration.founded)
            && !self.is_bridged();
        if self.shared.settings.read_only_mode && has_data && !self.shared.read_only.swap(true, Relaxed) {
            tracing::warn!("no leader: serving read-only clients only");
        }
    }

    pub(super) fn leave_read_only_mode(&mut self) {
        if self.shared.read_only.swap(false, Relaxed) {
            self.clients.abort_where(|client| matches!(client.stage, Stage::ReadOnly));
        }
    }
}
