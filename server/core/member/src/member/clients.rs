//! The member's side of each connection: its session, and its queue of requests.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use bytes::Bytes;
use quorate_tree::{Identities, work};
use quorate_wire::{ConnectResponse, ErrorCode, OpCode, Password, RequestHeader, Response, SessionId};
use quorate_zab::{Time, Zxid};

use super::WorkBudget;
use crate::connection::{HANDSHAKE_LOAD, load_of};
use crate::frozen::FrozenSession;
use crate::handle::{ConnectionHandle, ConnectionId};
use crate::limits::{self, Load};
use crate::opcodes::is_costly;
use crate::outbox::{CloseState, OutboxWriter};
use crate::output::RequestContext;
use crate::reads::Reader;
use crate::shared::{Applied, Handshake};
use crate::{Settings, Shared};

pub struct Clients {
    shared: Arc<Shared>,
    pub outbox_writer: OutboxWriter,
    table: BTreeMap<ConnectionId, Client>,
    /// Connections that have a session, or have asked to resume it.
    by_session: BTreeSet<(SessionId, ConnectionId)>,
    /// Connections whose next request may be answerable. No entry is applied until they have been served.
    runnable: VecDeque<ConnectionId>,
    /// The writes of closed connections. They are held until their entries come, and so stay charged.
    closed_writes: BTreeMap<ConnectionId, VecDeque<Load>>,
}

pub struct Client {
    pub handle: Arc<ConnectionHandle>,
    pub stage: Stage,
    pub session: SessionId,
    pub password: Password,
    pub timeout_ms: i32,
    pub identities: Arc<Identities>,
    pub close_at: Time,
    /// Set from a restart until its first lease.
    pub resume_by: Option<Time>,
    queue: VecDeque<Queued>,
}

#[derive(Clone, Copy)]
pub enum Stage {
    Connected,
    /// The client has seen a later zxid than ours. This member may only be lagging, so it waits for a report.
    Behind(Handshake),
    /// The leader has been asked for the session.
    Opening {
        read_only: Option<bool>,
    },
    Open,
    /// Its session is this member's alone.
    ReadOnly,
    /// It has had its last reply.
    SessionEnded,
}

pub struct Queued {
    pub header: RequestHeader,
    pub frame: Bytes,
    pub identity_bytes: usize,
    pub received: Time,
    pub awaits: Awaits,
}

/// What a request needs, once all before it are answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Awaits {
    Nothing,
    /// Nothing: the member has already decided its reply.
    LocalReply(Result<(), ErrorCode>),
    /// The confirmation of this report, or of a later one.
    Report(u64),
    /// Its entry in the log.
    Entry,
}

impl Queued {
    pub fn load(&self) -> Load {
        load_of(self.header.opcode, self.frame.len() + self.identity_bytes)
    }

    fn context(&self, now: Time) -> RequestContext {
        RequestContext { header: self.header, received: self.received, now }
    }
}

impl Client {
    /// The leader has counted this session as alive at some time no earlier than `at`.
    pub fn extend_lease(&mut self, at: Time, settings: &Settings) {
        self.handle.extend_lease(at + settings.lease_ms(self.timeout_ms));
        self.close_at = self.close_at.max(at + self.timeout_ms.unsigned_abs().into());
        self.resume_by = None;
    }

    /// No client waits for longer than its timeout, and an unread socket would hide that it has gone.
    fn awaits_memory(&self, now: Time) -> bool {
        self.handle
            .awaiting_memory_since()
            .is_some_and(|since| now.since(since) < self.timeout_ms.unsigned_abs().into())
    }

    /// Whether its lease has ended before its ping is due, at the cost of an event or, if it may have a backlog, of its
    /// connection. A live client makes room in a full socket, which renews the lease by itself.
    fn needs_lease_until_ping(&self, now: Time, settings: &Settings) -> bool {
        let handle = &self.handle;
        !handle.has_lease(now)
            && handle.silence.may_end_in_a_late_ping(now, self.timeout_ms, settings)
            && !handle.is_socket_full()
            && (handle.backlog_outlasts_lease() || handle.outbox.lock().output.unsent_bytes() > 0)
    }

    /// A client that is reading old bytes learns of a reset only when its next ping fails, which may take a third of
    /// its timeout. So it is closed that much sooner.
    fn is_overdue(&self, now: Time) -> bool {
        let is_behind = !matches!(self.stage, Stage::SessionEnded) && self.handle.backlog_outlasts_lease();
        let notice_ms = if is_behind { self.timeout_ms.unsigned_abs() / 3 } else { 0 };
        now + notice_ms.into() >= self.close_at
    }
}

impl Clients {
    pub fn new(shared: Arc<Shared>) -> Self {
        let outbox_writer = OutboxWriter::new(shared.clone());
        Self {
            shared,
            outbox_writer,
            table: BTreeMap::new(),
            by_session: BTreeSet::new(),
            runnable: VecDeque::new(),
            closed_writes: BTreeMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    pub fn contains(&self, id: ConnectionId) -> bool {
        self.table.contains_key(&id)
    }

    pub fn get(&mut self, id: ConnectionId) -> Option<&mut Client> {
        self.table.get_mut(&id)
    }

    pub fn insert(&mut self, handle: Arc<ConnectionHandle>, now: Time) {
        let identities = handle.outbox.lock().identities.clone();
        let client = Client {
            handle,
            stage: Stage::Connected,
            session: SessionId::NONE,
            password: Password::default(),
            timeout_ms: 0,
            identities,
            close_at: now + limits::HANDSHAKE_TIMEOUT_MS,
            resume_by: None,
            queue: VecDeque::new(),
        };
        self.table.insert(client.handle.id, client);
    }

    /// Adds a connection of the predecessor's. It has no lease.
    pub fn resume(&mut self, handle: Arc<ConnectionHandle>, session: FrozenSession, now: Time) -> &Client {
        let id = handle.id;
        self.insert(handle, now);
        self.by_session.insert((session.id, id));
        let client = self.table.get_mut(&id).expect("it was just inserted");
        (client.stage, client.session, client.password) = (Stage::Open, session.id, session.password);
        (client.timeout_ms, client.close_at) = (session.timeout_ms, session.close_at);
        client.resume_by = Some(session.resume_by);
        client
    }

    pub fn iter(&self) -> impl Iterator<Item = &Client> {
        work::counted(self.table.values())
    }

    pub fn wake_later(&mut self, id: ConnectionId) {
        if let Some(client) = self.table.get(&id) {
            self.outbox_writer.wake_later(&client.handle);
        }
    }

    /// Closes a connection without sending anything more.
    pub fn abort(&mut self, id: ConnectionId) {
        let Some(client) = self.table.remove(&id) else { return };
        self.by_session.remove(&(client.session, id));
        for queued in &client.queue {
            match queued.awaits {
                Awaits::Entry => self.closed_writes.entry(id).or_default().push_back(queued.load()),
                _ => self.shared.release(queued.load()),
            }
        }
        self.outbox_writer.set_close_state(&client.handle, CloseState::Aborted);
    }

    /// Releases the memory charged for the oldest pending write of this closed connection.
    pub fn release_closed_write(&mut self, id: ConnectionId) {
        let Some(loads) = self.closed_writes.get_mut(&id) else { return };
        loads.pop_front().into_iter().for_each(|load| self.shared.release(load));
        if loads.is_empty() {
            self.closed_writes.remove(&id);
        }
    }

    pub fn release_all_closed_writes(&mut self) {
        std::mem::take(&mut self.closed_writes).into_values().flatten().for_each(|load| self.shared.release(load));
    }

    /// Returns how many.
    pub fn abort_where(&mut self, should_abort: impl Fn(&Client) -> bool) -> usize {
        let ids: Vec<_> =
            work::counted(&self.table).filter(|(_, client)| should_abort(client)).map(|(id, _)| *id).collect();
        ids.iter().for_each(|id| self.abort(*id));
        ids.len()
    }

    fn abort_of_session(&mut self, session: SessionId, should_abort: impl Fn(&Client) -> bool) {
        let range = (session, ConnectionId(0))..=(session, ConnectionId(u64::MAX));
        let ids = self.by_session.range(range).map(|(_, id)| *id);
        for id in ids.filter(|id| should_abort(&self.table[id])).collect::<Vec<_>>() {
            self.abort(id);
        }
    }

    /// The session has moved or ended: closes the connection that had it here, unless that is `except`.
    pub fn evict(&mut self, session: SessionId, except: Option<ConnectionId>) {
        self.abort_of_session(session, |client| {
            matches!(client.stage, Stage::Open) && Some(client.handle.id) != except
        });
    }

    /// Notes that a connection asks for a session, and at once closes any other here that has it. The leader cannot
    /// tell two connections of one member apart, so a write of the old one must not be forwarded after the resume.
    pub fn bind_session(&mut self, id: ConnectionId, session: SessionId, password: Password) {
        self.abort_of_session(session, |other| other.handle.id != id && same_password(&other.password, &password));
        if let Some(client) = self.table.get_mut(&id) {
            self.by_session.remove(&(client.session, id));
            self.by_session.insert((session, id));
            (client.session, client.password) = (session, password);
        }
    }

    /// Answers a handshake with a session that was alive at `confirmed_at`.
    pub fn accept_session(&mut self, id: ConnectionId, response: ConnectResponse, confirmed_at: Time) {
        let Some(client) = self.table.get_mut(&id) else { return };
        let read_only = response.read_only == Some(true);
        self.by_session.remove(&(client.session, id));
        self.by_session.insert((response.session, id));
        (client.session, client.password) = (response.session, response.password);
        client.stage = if read_only { Stage::ReadOnly } else { Stage::Open };
        (client.timeout_ms, client.close_at) = (response.timeout_ms, confirmed_at);
        client.extend_lease(confirmed_at, &self.shared.settings);
        let mut info = client.handle.info.lock();
        (info.session, info.timeout_ms, info.read_only) = (Some(response.session), response.timeout_ms, read_only);
        drop(info);
        self.outbox_writer.send(&client.handle, |outbox| {
            outbox.output.handshake(&response);
            outbox.answered += HANDSHAKE_LOAD;
        });
    }

    /// Answers a handshake with "session expired".
    pub fn reject_expired(&mut self, id: ConnectionId, read_only: Option<bool>) {
        let Some(client) = self.table.get_mut(&id) else { return };
        client.stage = Stage::SessionEnded;
        self.outbox_writer.send(&client.handle, |outbox| {
            outbox.output.handshake(&ConnectResponse::expired(read_only));
            outbox.close_state = CloseState::SessionEnded;
        });
    }

    pub fn drain(&mut self) {
        self.table.values().for_each(|client| self.outbox_writer.set_close_state(&client.handle, CloseState::Draining));
    }

    pub fn close_overdue(&mut self, now: Time) {
        self.abort_where(|client| client.is_overdue(now) || client.resume_by.is_some_and(|time| now >= time));
        for client in self.table.values() {
            // A client's pings go unread while it waits for us, so its session is kept alive for it.
            let is_waiting = !client.queue.is_empty() || client.awaits_memory(now);
            if is_waiting || client.needs_lease_until_ping(now, &self.shared.settings) {
                self.shared.touch(&client.handle);
            }
        }
    }

    pub fn enqueue(&mut self, id: ConnectionId, queued: Queued) {
        work::count(1);
        let Some(client) = self.table.get_mut(&id) else { return self.shared.release(queued.load()) };
        if client.queue.is_empty() && queued.awaits != Awaits::Entry {
            self.runnable.push_back(id);
        }
        client.queue.push_back(queued);
    }

    pub fn make_runnable(&mut self, id: ConnectionId) {
        self.runnable.push_back(id);
    }

    pub fn has_runnable(&self) -> bool {
        !self.runnable.is_empty()
    }

    /// Answers whatever needs no further entry, as far as the budget goes. Reports through `confirmed` have passed.
    pub fn run(&mut self, applied: &Applied, confirmed: u64, now: Time, budget: &mut WorkBudget) {
        while !budget.is_exhausted()
            && let Some(&id) = self.runnable.front()
        {
            match self.answer_next(id, applied, confirmed, now) {
                Some(bytes) => budget.spend(bytes),
                None => drop(self.runnable.pop_front()),
            }
        }
    }

    /// The entry for this connection's next write is about to be applied, so all before that write is answered now.
    /// A `sync` among them need not wait for its barrier: the write reached a quorum after the `sync` was asked for,
    /// which proves as much.
    pub fn answer_before_write(&mut self, id: ConnectionId, applied: &Applied, now: Time) {
        while self.answer_next(id, applied, u64::MAX, now).is_some() {}
    }

    /// Returns the bytes handled, or `None` if the next request has to wait.
    fn answer_next(&mut self, id: ConnectionId, applied: &Applied, confirmed: u64, now: Time) -> Option<usize> {
        let client = self.table.get_mut(&id)?;
        match client.queue.front()?.awaits {
            Awaits::Entry => return None,
            Awaits::Report(report) if report > confirmed => return None,
            Awaits::LocalReply(local_reply) => {
                self.reply(id, applied.client_zxid(), &local_reply.map(|()| Response::Empty), now);
                return Some(0);
            }
            Awaits::Nothing | Awaits::Report(_) => {}
        }
        let queued = client.queue.pop_front()?;
        work::count(1);
        let Client { handle, session, identities, .. } = &*client;
        let reader = Reader { shared: &self.shared, applied, handle, session: *session, identities };
        let (_, body) = RequestHeader::decode(&queued.frame).expect("the connection has checked it");
        self.shared.release(queued.load());
        let sent = self.outbox_writer.send(handle, |outbox| {
            reader.answer(queued.context(now), body, &mut outbox.output);
            outbox.answered += queued.load();
        });
        Some(if is_costly(queued.header.opcode) {
            self.shared.settings.work_per_iteration
        } else {
            queued.frame.len() + sent
        })
    }

    /// Answers the request at the head of a connection's queue.
    pub fn reply(&mut self, id: ConnectionId, zxid: Zxid, result: &Result<Response<'_>, ErrorCode>, now: Time) {
        let Some(client) = self.table.get_mut(&id) else { return self.release_closed_write(id) };
        let queued = client.queue.pop_front().expect("every forward of an open connection is queued");
        let is_last = queued.header.opcode == OpCode::CloseSession.code();
        self.shared.release(queued.load());
        self.outbox_writer.send(&client.handle, |outbox| {
            outbox.output.reply(queued.context(now), zxid, result);
            outbox.answered += queued.load();
            if is_last {
                outbox.close_state = CloseState::SessionEnded;
            }
        });
        if is_last {
            client.stage = Stage::SessionEnded;
        } else if client.queue.front().is_some_and(|next| next.awaits != Awaits::Entry) {
            self.runnable.push_back(id);
        }
    }
}

pub fn same_password(left: &Password, right: &Password) -> bool {
    subtle::ConstantTimeEq::ct_eq(&left[..], &right[..]).into()
}
