//! One client's socket, without the socket: bytes in, bytes out.
//!
//! While nothing is outstanding, reads are answered here. From the first write on, requests go to the member, which
//! keeps them in order, until all are answered again.

mod dialogue;
mod input;
mod requests;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use quorate_wire::{ConnectRequest, SessionId, split_frame};
use quorate_zab::Time;

use self::dialogue::{Dialogue, Stage};
use self::input::Input;
use crate::auth::Authenticator;
use crate::backlog::Backlog;
use crate::limits::{self, Load};
use crate::link::{Fate, Link};
use crate::output::{Output, is_costly, is_update};
use crate::shared::{Handshake, Post};
use crate::tenancy::Tenancy;
use crate::{Now, Peer, Shared, TooManyConnections};

/// What the driver should do next, beside sending any output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// Read from the socket.
    Read,
    /// Read from the socket, but do not close it when its input ends: there are replies still to send.
    Listen,
    /// Leave the socket unread: the connection has input that it cannot take yet.
    Wait,
    /// Close the socket. There is nothing left to send.
    Closed,
    /// Reset the socket, discarding what it holds. A close would reach the client only after all of that.
    Reset,
}

pub struct Connection {
    shared: Arc<Shared>,
    link: Arc<Link>,
    input: Input,
    /// What it takes beside its buffers.
    footprint: usize,
    is_secure: bool,
    /// When it began the large request or reply that it holds memory for.
    holding_since: Option<Time>,
    /// When its next request began to wait for memory.
    rationed_since: Option<Time>,
    /// Whether the client may hear from us, as of the last poll.
    may_send: bool,
    /// The client has been told that its session is over, or is about to be.
    dismissed: bool,
    backlog: Backlog,
    dialogue: Dialogue,
}

/// What a request counts for while it is outstanding.
pub(crate) fn load_of(opcode: i32, bytes: usize) -> Load {
    let reads = if is_costly(opcode) { limits::CONNECTION_LOAD.reads } else { usize::from(!is_update(opcode)) };
    Load { requests: 1, reads, bytes: bytes + limits::REQUEST_BYTES }
}

pub(crate) const HANDSHAKE_LOAD: Load = Load { requests: 1, reads: 0, bytes: 0 };

impl Connection {
    pub fn accept(shared: &Arc<Shared>, peer: Peer, now: Now) -> Result<Self, TooManyConnections> {
        let authenticator = Authenticator::new(&peer, &shared.settings.authentication);
        let is_secure = peer.secure;
        let link = shared.register(peer, authenticator.principal.identities.clone(), now);
        let link = link.inspect_err(|_| shared.counters.lock().connections_rejected += 1)?;
        shared.counters.lock().connections_accepted += 1;
        shared.post(link.id, Post::Opened(link.clone()));
        let account = link.account.lock().clone();
        let dialogue = Dialogue {
            stage: Stage::AwaitingHandshake,
            session: SessionId::NONE,
            authenticator,
            identity_bytes: 0,
            is_admitted: false,
            tenancy: Tenancy::new(account.clone()),
            output: Output::default(),
            charge: shared.buffers.charge_to(account),
            spare_bytes: 0,
            is_rationed: false,
            load: Load::default(),
        };
        Ok(Self {
            shared: shared.clone(),
            link,
            input: Input::default(),
            footprint: limits::CONNECTION_BYTES,
            is_secure,
            holding_since: None,
            rationed_since: None,
            may_send: false,
            dismissed: false,
            backlog: Backlog::new(shared.settings.slowest_read_bytes_per_ms, now.monotonic),
            dialogue,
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
        let mut outbox = self.link.outbox.lock();
        outbox.waker = Some(waker.clone());
        self.link.evicted.load(Relaxed)
    }

    pub fn handle_input(&mut self, bytes: &[u8]) {
        self.input.push(bytes);
        self.dialogue.output.traffic.bytes_received += bytes.len() as u64;
        if self.dialogue.session != SessionId::NONE {
            self.shared.touch(&self.link);
        }
    }

    /// What to send now. Old output needs a lease as much as new: any byte restarts the client's timer.
    pub fn output(&self) -> &[u8] {
        if self.may_send { self.dialogue.output.next_piece() } else { &[] }
    }

    /// The most that should be read from the socket now.
    pub fn read_limit(&self) -> usize {
        match self.input.awaited() {
            0 if self.dialogue.charge.has_room() => limits::READ_BYTES,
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
        !self.dismissed && self.backlog.lasts_longer_than(self.shared.settings.delivery_ms())
    }

    /// When to poll again, if a request waits only for its tenant's rate.
    pub fn resume_at(&self) -> Option<Time> {
        self.dialogue.tenancy.resume_at
    }

    /// The socket has room, and has taken this much of [`Connection::output`].
    pub fn handle_sent(&mut self, bytes: usize) {
        // Only a live client makes room in a full socket, and some send no ping while they wait for a reply.
        if self.is_blocked() {
            self.shared.touch(&self.link);
        }
        if self.has_large_output() && self.shared.send_window.handle_sent(bytes) {
            self.shared.signal(|inbox| inbox.urgent = true);
        }
        self.dialogue.tenancy.used(bytes);
        let is_enough = bytes > 0 && self.dialogue.output.sends_a_popular_value();
        if (self.dialogue.output.consume(bytes) || is_enough) && self.input.awaited() == 0 {
            self.holding_since = None;
        }
        self.backlog.handle_sent(bytes);
        self.link.set_read_by(self.backlog.read_by());
    }

    /// The socket is full.
    pub fn handle_blocked(&mut self) {
        self.backlog.handle_blocked();
        self.link.set_read_by(self.backlog.read_by());
    }

    /// Does a bounded amount of work. `waker` is woken when there is more to do, at once if need be.
    pub fn poll(&mut self, now: Now, waker: &Waker) -> Flow {
        let now = now.monotonic;
        let load = self.dialogue.load;
        let may_answer = self.shared.may_answer(now) && self.link.is_vouched(now);
        let waiting = self.dialogue.collect(&self.shared, &self.link, may_answer, waker);
        self.backlog.advance(now);
        if waiting.fate == Fate::Aborted {
            return self.abort();
        }
        self.dismissed = waiting.fate == Fate::Dismissed;
        (self.dialogue.tenancy.resume_at, self.dialogue.is_rationed) = (None, false);
        let unread = self.input.unread().len();
        match self.dialogue.stage {
            Stage::AwaitingHandshake => self.take_handshake(),
            Stage::Serving if may_answer && self.has_frame() => self.take_requests(now, waker),
            _ => {}
        }
        if self.link.expelled.load(Relaxed) && self.dialogue.stage == Stage::Serving {
            self.dialogue.end(&self.link, "there are too many watches for its own to be restored");
        }
        if self.input.unread().len() < unread {
            self.holding_since.take_if(|_| !self.backlog.is_blocked());
        }
        let is_congested = self.has_large_output() && !self.shared.send_window.is_open();
        self.may_send = may_answer && !is_congested || self.dismissed;
        self.input.recycle(&self.shared.buffers);
        let may_read = self.reserve_input(waker);
        self.charge_memory(now);
        let is_rationed = (self.dialogue.is_rationed || !may_read) && !self.is_blocked();
        let since = self.rationed_since.filter(|_| self.input.unread().len() >= unread).unwrap_or(now);
        if std::mem::replace(&mut self.rationed_since, is_rationed.then_some(since)) != self.rationed_since {
            self.link.set_rationed_since(self.rationed_since);
        }
        self.publish_counts(self.dialogue.load != load);

        let Dialogue { stage, load, .. } = self.dialogue;
        let (has_frame, has_unsent, blocked) =
            (self.has_frame(), self.dialogue.output.unsent_bytes() > 0, self.is_blocked());
        if stage == Stage::Ending && !has_unsent && !blocked && (load.is_empty() || self.dismissed) {
            return Flow::Closed;
        }
        // A client that leaves its replies unread is not asking for anything.
        let asking = !blocked && (has_unsent || waiting.replies || stage == Stage::Serving && has_frame);
        if !self.may_send && (asking || has_unsent || waiting.anything) {
            self.await_lease(asking);
        }
        match stage {
            Stage::Ending => Flow::Wait,
            _ if !may_read => Flow::Wait,
            _ if !has_frame && (has_unsent || blocked) => Flow::Listen,
            _ if !has_frame => Flow::Read,
            _ if blocked && self.may_read_ahead() => Flow::Listen,
            _ => Flow::Wait,
        }
    }

    fn has_large_output(&self) -> bool {
        self.dialogue.output.unsent_bytes() > limits::SMALL_BYTES
    }

    fn abort(&mut self) -> Flow {
        self.dialogue.output = Output::default();
        if self.is_behind() { Flow::Reset } else { Flow::Closed }
    }

    fn may_read_ahead(&self) -> bool {
        let next = split_frame(self.input.unread(), self.dialogue.max_frame_bytes(&self.shared));
        matches!(next, Ok(Some(frame)) if frame.rest.len() < 2 * self.shared.buffers.small_bytes())
    }

    /// Gives a large frame its room before it is read, so that none is left half read for lack of it. Returns false
    /// if it must wait for that.
    fn reserve_input(&mut self, waker: &Waker) -> bool {
        let Some(length) = self.input.unreserved_frame() else { return true };
        if length <= self.shared.buffers.small_bytes() || length > 4 + self.dialogue.max_frame_bytes(&self.shared) {
            return true;
        }
        let is_admitted = self.dialogue.charge.admit(self.link.id, waker, length, 0);
        if is_admitted {
            self.input.reserve(length);
        }
        is_admitted
    }

    fn charge_memory(&mut self, now: Time) {
        let Dialogue { output, charge, spare_bytes, .. } = &mut self.dialogue;
        if output.unsent_bytes() == 0 {
            self.shared.buffers.recycle(&mut output.bytes);
        }
        let records = if self.is_secure && self.backlog.is_blocked() { limits::TLS_RECORDS_BYTES } else { 0 };
        charge.set(self.input.capacity() + output.bytes.capacity() + *spare_bytes + records);
        charge.note_input(self.input.capacity());
        // Neither a whole request that waits nor output that is held back is its client's fault.
        let is_unread = output.holds_memory() && (self.may_send || self.backlog.is_blocked());
        let is_holding = is_unread || records > 0 || self.input.awaited() > 0;
        self.holding_since = is_holding.then(|| self.holding_since.unwrap_or(now));
        self.link.set_holding_since(self.holding_since);
        self.charge_footprint();
    }

    fn charge_footprint(&mut self) {
        let tls = if self.is_secure { limits::TLS_BYTES } else { 0 };
        let footprint = limits::CONNECTION_BYTES + self.dialogue.identity_bytes + tls;
        if footprint != self.footprint {
            self.shared.connection_bytes.fetch_add(footprint.wrapping_sub(self.footprint), Relaxed);
            self.footprint = footprint;
        }
    }

    /// Whether the input starts with a whole frame, or with a length that ends the connection.
    fn has_frame(&self) -> bool {
        !matches!(split_frame(self.input.unread(), self.dialogue.max_frame_bytes(&self.shared)), Ok(None))
    }

    fn take_handshake(&mut self) {
        let unread = self.input.unread();
        let Some(frame) = split_frame(unread, self.dialogue.max_frame_bytes(&self.shared)).transpose() else { return };
        let decoded = frame.ok().and_then(|frame| Some((ConnectRequest::decode(frame.body).ok()?, frame.rest)));
        let Some((ConnectRequest { last_zxid_seen, timeout_ms, session, password, read_only }, rest)) = decoded else {
            return self.dialogue.end(&self.link, "its handshake is malformed");
        };
        let password = password.try_into().unwrap_or_default();
        let handshake = Handshake { last_zxid_seen, timeout_ms, session, password, read_only };
        self.shared.post(self.link.id, Post::Handshake(handshake));
        self.input.take(unread.len() - rest.len());
        self.dialogue.output.traffic.packets_received += 1;
        self.dialogue.load = HANDSHAKE_LOAD;
        self.dialogue.stage = Stage::Paused;
    }

    fn await_lease(&self, asking: bool) {
        let Self { shared, link, .. } = self;
        if !link.held.swap(true, Relaxed) {
            shared.inbox.lock().held.push(link.id);
        }
        if asking {
            shared.touch(link);
            shared.signal(|inbox| inbox.urgent = true);
        }
    }

    fn publish_counts(&mut self, load_changed: bool) {
        let Dialogue { output, load, .. } = &mut self.dialogue;
        if load_changed || !output.traffic.is_empty() {
            let traffic = std::mem::take(&mut output.traffic);
            self.shared.traffic.lock().merge(&traffic);
            let mut info = self.link.info.lock();
            info.traffic.merge(&traffic);
            info.last = output.last.take().or(info.last);
            info.outstanding_requests = load.requests;
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.link.outbox.lock().abort(&self.shared.outbox_bytes);
        self.shared.connection_bytes.fetch_sub(self.footprint, Relaxed);
        self.shared.unregister(&self.link);
        self.shared.post(self.link.id, Post::Closed);
    }
}
