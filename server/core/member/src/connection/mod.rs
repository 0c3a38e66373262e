//! One client connection, as a state machine with no I/O: bytes in, bytes out.
//!
//! While nothing is outstanding, reads are answered here. From the first write on, requests go to the member, which
//! keeps them in order, until all are answered again.

mod input;
mod requests;
mod restart;
mod state;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::task::Waker;

use quorate_wire::{ConnectRequest, SessionId, split_frame, split_handshake};
use quorate_zab::Time;

use self::input::Input;
use self::state::{ConnectionState, Stage};
use crate::auth::Authenticator;
use crate::backlog::Backlog;
use crate::handle::ConnectionHandle;
use crate::limits::{self, Load};
use crate::opcodes::{is_costly, is_update};
use crate::outbox::CloseState;
use crate::output::Output;
use crate::shared::{ConnectionEvent, Handshake};
use crate::tenant_limits::TenantLimiter;
use crate::{Now, Peer, Shared, TooManyConnections};

/// What the driver should do next, beside sending any output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Read from the socket.
    Read,
    /// Read from the socket, but do not close it when its input ends: there are replies still to send.
    ReadWhileSending,
    /// Leave the socket unread: the connection has input that it cannot take yet.
    Wait,
    /// Close the socket. There is nothing left to send.
    Closed,
    /// Reset the socket, discarding what it holds. A close would reach the client only after all of that.
    Reset,
    /// Neither read nor send any more, and call [`Connection::freeze`].
    Frozen,
}

pub struct Connection {
    shared: Arc<Shared>,
    handle: Arc<ConnectionHandle>,
    input: Input,
    /// The memory that it takes apart from its buffers.
    footprint: usize,
    is_secure: bool,
    /// When it began the large request or reply that it holds memory for.
    holding_since: Option<Time>,
    /// When its next request began to wait for memory.
    awaiting_memory_since: Option<Time>,
    /// Whether output may be sent, as of the last poll.
    may_send: bool,
    /// The client has been told that its session is over, or is about to be.
    session_ended: bool,
    /// The client has sent something, or made room in its socket, since the last poll.
    was_active: bool,
    /// When input last arrived; `None` until the poll that follows. The socket is not read while a request waits.
    input_at: Option<Time>,
    backlog: Backlog,
    state: ConnectionState,
}

/// What a request counts for while it is outstanding.
pub(crate) fn load_of(opcode: i32, bytes: usize) -> Load {
    let reads = if is_costly(opcode) { limits::CONNECTION_LOAD.reads } else { usize::from(!is_update(opcode)) };
    Load { requests: 1, reads, bytes: bytes + limits::REQUEST_BYTES }
}

pub(crate) const HANDSHAKE_LOAD: Load = Load { requests: 1, reads: 0, bytes: 0 };

impl Connection {
    pub fn accept(shared: &Arc<Shared>, peer: Peer, now: Now) -> Result<Self, TooManyConnections> {
        let connection = Self::register(shared, peer, now.wall_ms, now.monotonic)?;
        shared.submit(connection.handle.id, ConnectionEvent::Opened(connection.handle.clone()));
        Ok(connection)
    }

    fn register(shared: &Arc<Shared>, peer: Peer, established_ms: i64, now: Time) -> Result<Self, TooManyConnections> {
        let authenticator = Authenticator::new(&peer, &shared.settings.authentication);
        let is_secure = peer.secure;
        let handle = shared.register(peer, authenticator.principal.identities.clone(), established_ms);
        let handle = handle.inspect_err(|_| shared.counters.lock().connections_rejected += 1)?;
        shared.counters.lock().connections_accepted += 1;
        let account = handle.account.lock().clone();
        let state = ConnectionState {
            stage: Stage::AwaitingHandshake,
            session: SessionId::NONE,
            authenticator,
            identity_bytes: 0,
            is_admitted: false,
            limiter: TenantLimiter::new(account.clone()),
            output: Output::default(),
            charge: shared.buffers.charge_to(account),
            spare_bytes: 0,
            is_awaiting_memory: false,
            removal: state::Removal::None,
            sampled: 0,
            load: Load::default(),
        };
        Ok(Self {
            shared: shared.clone(),
            handle,
            input: Input::default(),
            footprint: limits::CONNECTION_BYTES,
            is_secure,
            holding_since: None,
            awaiting_memory_since: None,
            may_send: false,
            session_ended: false,
            was_active: false,
            input_at: None,
            backlog: Backlog::new(shared.settings.slowest_read_bytes_per_ms, now),
            state,
        })
    }

    /// The driver begins a TLS handshake, which takes memory too.
    pub fn handle_tls(&mut self) {
        self.is_secure = true;
        self.charge_footprint();
    }

    /// For a driver that has no input for it yet: whether the member wants it closed, to make room. If not, the waker
    /// is woken when that may have changed.
    pub fn is_evicted(&self, waker: &Waker) -> bool {
        let mut outbox = self.handle.outbox.lock();
        outbox.waker = Some(waker.clone());
        self.handle.evicted.load(Relaxed)
    }

    pub fn handle_input(&mut self, bytes: &[u8]) {
        self.input.push(bytes);
        self.input_at = None;
        self.was_active = true;
        self.state.output.traffic.bytes_received += bytes.len() as u64;
        if self.state.session != SessionId::NONE {
            self.shared.touch(&self.handle);
        }
    }

    /// What to send now. Old output needs a lease as much as new: any byte restarts the client's timer.
    pub fn output(&self) -> &[u8] {
        if self.may_send { self.state.output.next_piece() } else { &[] }
    }

    /// The most that should be read from the socket now.
    pub fn read_limit(&self) -> usize {
        match self.input.awaited() {
            0 if self.state.charge.has_room() => limits::READ_BYTES,
            0 => self.shared.buffers.small_bytes() / 2,
            awaited => awaited.min(limits::READ_BYTES),
        }
    }

    /// Whether the socket was full when it was last tried.
    pub fn is_blocked(&self) -> bool {
        self.backlog.is_blocked()
    }

    /// Whether the client may have so much left to read that it would learn of a close too late.
    pub fn is_behind(&self) -> bool {
        !self.session_ended && self.backlog.lasts_longer_than(self.shared.settings.delivery_ms())
    }

    /// When to poll again, if a request waits only for its tenant's rate.
    pub fn resume_at(&self) -> Option<Time> {
        self.state.limiter.resume_at
    }

    /// The socket has room, and has taken this much of [`Connection::output`].
    pub fn handle_sent(&mut self, bytes: usize) {
        // Only a live client makes room in a full socket, and some send no ping while they wait for a reply.
        if self.is_blocked() {
            self.shared.touch(&self.handle);
            self.was_active = true;
        }
        if self.has_large_output() && self.shared.send_window.handle_sent(bytes) {
            self.shared.signal(|inbox| inbox.urgent = true);
        }
        self.state.limiter.record_bytes(bytes);
        let is_widely_shared = bytes > 0 && self.state.output.sends_widely_shared_value();
        if (self.state.output.consume(bytes) || is_widely_shared) && self.input.awaited() == 0 {
            self.holding_since = None;
        }
        self.backlog.handle_sent(bytes);
        self.handle.set_read_by(self.backlog.read_by());
    }

    /// The socket is full.
    pub fn handle_blocked(&mut self) {
        self.backlog.handle_blocked();
        self.handle.set_read_by(self.backlog.read_by());
    }

    /// Does a bounded amount of work. `waker` is woken when there is more to do, at once if need be.
    pub fn poll(&mut self, now: Now, waker: &Waker) -> Flow {
        let now = now.monotonic;
        if std::mem::take(&mut self.was_active) {
            self.handle.silence.record_activity(now);
        }
        let held_ms = now.since(*self.input_at.get_or_insert(now));
        let load = self.state.load;
        let may_answer = self.shared.may_answer(now) && self.handle.has_lease(now);
        let waiting = self.state.collect(&self.shared, &self.handle, may_answer, waker);
        self.backlog.advance(now);
        if waiting.close_state == CloseState::Aborted {
            return self.abort();
        }
        if waiting.close_state == CloseState::Frozen {
            self.may_send = false;
            return Flow::Frozen;
        }
        self.session_ended = waiting.close_state == CloseState::SessionEnded;
        (self.state.limiter.resume_at, self.state.is_awaiting_memory) = (None, false);
        let unread = self.input.unread().len();
        match self.state.stage {
            Stage::AwaitingHandshake => self.take_handshake(),
            Stage::Serving if may_answer && self.has_frame() => self.take_requests(now, held_ms, waker),
            _ => {}
        }
        if self.handle.lost_watches.load(Relaxed) && self.state.stage == Stage::Serving {
            self.state.end(&self.handle, "there are too many watches for its own to be restored");
        }
        if self.input.unread().len() < unread {
            self.holding_since.take_if(|_| !self.backlog.is_blocked());
        }
        let is_congested = self.has_large_output() && !self.shared.send_window.is_open();
        self.may_send = may_answer && !is_congested || self.session_ended;
        self.input.recycle(&self.shared.buffers);
        let may_read = self.reserve_input(waker);
        self.charge_memory(now);
        let is_awaiting_memory = (self.state.is_awaiting_memory || !may_read) && !self.is_blocked();
        let since = self.awaiting_memory_since.filter(|_| self.input.unread().len() >= unread).unwrap_or(now);
        if std::mem::replace(&mut self.awaiting_memory_since, is_awaiting_memory.then_some(since))
            != self.awaiting_memory_since
        {
            self.handle.set_awaiting_memory_since(self.awaiting_memory_since);
        }
        self.publish_counts(self.state.load != load);

        let ConnectionState { stage, load, .. } = self.state;
        let (has_frame, has_unsent, blocked) =
            (self.has_frame(), self.state.output.unsent_bytes() > 0, self.is_blocked());
        if stage == Stage::Closing && !has_unsent && !blocked && (load.is_empty() || self.session_ended) {
            return Flow::Closed;
        }
        // A client that leaves its replies unread is not asking for anything.
        let asking = !blocked && (has_unsent || waiting.has_replies || stage == Stage::Serving && has_frame);
        if !self.may_send && (asking || has_unsent || waiting.has_output) {
            self.await_lease(asking);
        }
        match stage {
            Stage::Closing => Flow::Wait,
            _ if !may_read => Flow::Wait,
            _ if !has_frame && (has_unsent || blocked) => Flow::ReadWhileSending,
            _ if !has_frame => Flow::Read,
            _ if blocked && self.may_read_ahead() => Flow::ReadWhileSending,
            _ => Flow::Wait,
        }
    }

    fn has_large_output(&self) -> bool {
        self.state.output.unsent_bytes() > limits::SMALL_BYTES
    }

    fn abort(&mut self) -> Flow {
        self.state.output = Output::default();
        if self.is_behind() { Flow::Reset } else { Flow::Closed }
    }

    fn may_read_ahead(&self) -> bool {
        let next = split_frame(self.input.unread(), self.state.max_frame_bytes(&self.shared));
        matches!(next, Ok(Some(frame)) if frame.rest.len() < 2 * self.shared.buffers.small_bytes())
    }

    /// Reserves memory for a large frame before it is read, so that no frame is left half read. Returns false if it
    /// must wait for memory.
    fn reserve_input(&mut self, waker: &Waker) -> bool {
        let Some(length) = self.input.unreserved_frame() else { return true };
        if length <= self.shared.buffers.small_bytes() || length > 4 + self.state.max_frame_bytes(&self.shared) {
            return true;
        }
        let is_admitted = self.state.charge.admit(self.handle.id, waker, length, 0);
        if is_admitted {
            self.input.reserve(length);
        }
        is_admitted
    }

    fn charge_memory(&mut self, now: Time) {
        let ConnectionState { output, charge, spare_bytes, .. } = &mut self.state;
        if output.unsent_bytes() == 0 {
            self.shared.buffers.recycle(&mut output.bytes);
        }
        let records = if self.is_secure && self.backlog.is_blocked() { limits::TLS_RECORDS_BYTES } else { 0 };
        charge.set(self.input.capacity() + output.bytes.capacity() + *spare_bytes + records);
        charge.record_input(self.input.capacity());
        // Neither a whole request that waits nor output that is held back is its client's fault.
        let is_unread = output.holds_memory() && (self.may_send || self.backlog.is_blocked());
        let is_holding = is_unread || records > 0 || self.input.awaited() > 0;
        self.holding_since = is_holding.then(|| self.holding_since.unwrap_or(now));
        self.handle.set_holding_since(self.holding_since);
        self.charge_footprint();
    }

    fn charge_footprint(&mut self) {
        let tls = if self.is_secure { limits::TLS_BYTES } else { 0 };
        let footprint = limits::CONNECTION_BYTES + self.state.identity_bytes + tls;
        if footprint != self.footprint {
            self.shared.connection_bytes.fetch_add(footprint.wrapping_sub(self.footprint), Relaxed);
            self.footprint = footprint;
        }
    }

    /// Whether the input starts with a whole frame, or with a length that ends the connection.
    fn has_frame(&self) -> bool {
        let (unread, max_bytes) = (self.input.unread(), self.state.max_frame_bytes(&self.shared));
        match self.state.stage {
            Stage::AwaitingHandshake => !matches!(split_handshake(unread, max_bytes), Ok(None)),
            _ => !matches!(split_frame(unread, max_bytes), Ok(None)),
        }
    }

    fn take_handshake(&mut self) {
        let unread = self.input.unread();
        let quorate_wire::Handshake { dialect, request, rest } =
            match split_handshake(unread, self.state.max_frame_bytes(&self.shared)) {
                Ok(Some(handshake)) => handshake,
                Ok(None) => return,
                Err(error) => return self.state.end(&self.handle, &error.to_string()),
            };
        self.state.output.dialect = dialect;
        self.handle.outbox.lock().output.dialect = dialect;
        let ConnectRequest { last_zxid_seen, timeout_ms, session, password, read_only } = request;
        let password = password.try_into().unwrap_or_default();
        let handshake = Handshake { last_zxid_seen, timeout_ms, session, password, read_only };
        self.shared.submit(self.handle.id, ConnectionEvent::Handshake(handshake));
        self.input.take(unread.len() - rest.len());
        self.state.output.traffic.packets_received += 1;
        self.state.load = HANDSHAKE_LOAD;
        self.state.stage = Stage::Paused;
    }

    fn await_lease(&self, asking: bool) {
        let Self { shared, handle, .. } = self;
        if !handle.awaiting_lease.swap(true, Relaxed) {
            shared.inbox.lock().awaiting_lease.push(handle.id);
        }
        if asking {
            shared.touch(handle);
            shared.signal(|inbox| inbox.urgent = true);
        }
    }

    fn publish_counts(&mut self, load_changed: bool) {
        let ConnectionState { output, load, .. } = &mut self.state;
        if load_changed || !output.traffic.is_empty() {
            let traffic = std::mem::take(&mut output.traffic);
            self.shared.traffic.lock().merge(&traffic);
            let mut info = self.handle.info.lock();
            info.traffic.merge(&traffic);
            info.last = output.last.take().or(info.last);
            info.outstanding_requests = load.requests;
            if self.shared.recorder.is_on() && !traffic.is_empty() {
                self.shared.recorder.count_traffic(&info, &traffic);
            }
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let has_session = self.state.session != SessionId::NONE && self.state.stage != Stage::Closing;
        let mut outbox = self.handle.outbox.lock();
        let close_state = outbox.close_state;
        outbox.abort(&self.shared.outbox_bytes);
        drop(outbox);
        match close_state {
            CloseState::Open if has_session => self.shared.counters.lock().connections_dropped += 1,
            CloseState::Frozen => drop(self.shared.frozen_connections.fetch_sub(1, Release)),
            _ => {}
        }
        self.shared.connection_bytes.fetch_sub(self.footprint, Relaxed);
        self.shared.unregister(&self.handle);
        self.shared.submit(self.handle.id, ConnectionEvent::Closed);
    }
}
