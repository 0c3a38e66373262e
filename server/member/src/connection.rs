//! One client's socket, without the socket: bytes in, bytes out.
//!
//! While nothing is outstanding, reads are answered here. From the first write on, requests go to the member, which
//! keeps them in order, until all are answered again.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use bytes::Bytes;
use quorate_wire::{
    ConnectRequest, ErrorCode, OpCode, Request, RequestHeader, Response, SessionId, encode_reply, encode_sasl_refusal,
    split_frame,
};
use quorate_zab::Time;

use crate::auth::Credentials;
use crate::backlog::Backlog;
use crate::limits::{self, Load};
use crate::link::{Fate, Link};
use crate::output::{Output, Turn, is_costly, is_update, recycle};
use crate::reads::Reader;
use crate::shared::{Applied, Handshake, Post};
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
    input: Vec<u8>,
    /// How much of `input` has been dealt with.
    taken: usize,
    /// The length of the large frame for which `input` has been given room.
    reserved: usize,
    /// How much of its buffers is charged to the budget.
    charged: usize,
    /// When it began the large request or reply that it holds memory for.
    holding_since: Option<Time>,
    /// Whether the client may hear from us, as of the last poll.
    may_send: bool,
    /// The client has been told that its session is over, or is about to be.
    dismissed: bool,
    backlog: Backlog,
    dialogue: Dialogue,
}

/// The part of a connection that its requests change.
struct Dialogue {
    stage: Stage,
    session: SessionId,
    credentials: Credentials,
    /// Whether the credentials sufficed when requests were last taken.
    is_admitted: bool,
    tenancy: Tenancy,
    output: Output,
    /// The next request is whole, and waits only for memory.
    is_rationed: bool,
    /// Requests given to the member whose replies have not reached `output`.
    load: Load,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    AwaitingHandshake,
    Serving,
    /// Takes nothing until all that is outstanding is answered. That is so after the handshake, and after a reconfig,
    /// which takes two entries that a later write could come between.
    Paused,
    /// Takes nothing more, and closes once all is answered and sent.
    Ending,
}

/// What a request counts for while it is outstanding.
pub(crate) fn load_of(opcode: i32, frame_bytes: usize) -> Load {
    let reads = if is_costly(opcode) { limits::CONNECTION_LOAD.reads } else { usize::from(!is_update(opcode)) };
    Load { requests: 1, reads, bytes: frame_bytes }
}

pub(crate) const HANDSHAKE_LOAD: Load = Load { requests: 1, reads: 0, bytes: 0 };

impl Connection {
    pub fn accept(shared: &Arc<Shared>, peer: Peer, now: Now) -> Result<Self, TooManyConnections> {
        let credentials = Credentials::new(&peer, &shared.settings.authentication);
        let link = shared.register(peer, credentials.identities.clone(), now);
        let link = link.inspect_err(|_| shared.counters.lock().connections_rejected += 1)?;
        shared.counters.lock().connections_accepted += 1;
        shared.post(link.id, Post::Opened(link.clone()));
        let dialogue = Dialogue {
            stage: Stage::AwaitingHandshake,
            session: SessionId::NONE,
            credentials,
            is_admitted: false,
            tenancy: Tenancy::default(),
            output: Output::default(),
            is_rationed: false,
            load: Load::default(),
        };
        Ok(Self {
            shared: shared.clone(),
            link,
            input: Vec::new(),
            taken: 0,
            reserved: 0,
            charged: 0,
            holding_since: None,
            may_send: false,
            dismissed: false,
            backlog: Backlog::new(shared.settings.slowest_read_bytes_per_ms, now.monotonic),
            dialogue,
        })
    }

    pub fn handle_input(&mut self, bytes: &[u8]) {
        self.input.drain(..std::mem::take(&mut self.taken));
        self.input.extend_from_slice(bytes);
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
        let awaited = self.reserved.saturating_sub(self.input.len() - self.taken);
        if self.shared.buffers.has_room() {
            limits::READ_BYTES
        } else {
            awaited.clamp(limits::SMALL_BYTES / 2, limits::READ_BYTES)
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
        self.dialogue.tenancy.used(bytes);
        if self.dialogue.output.consume(bytes) && self.reserved == 0 {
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
        self.may_send = may_answer || self.dismissed;
        (self.dialogue.tenancy.resume_at, self.dialogue.is_rationed) = (None, false);
        let taken = self.taken;
        match self.dialogue.stage {
            Stage::AwaitingHandshake => self.take_handshake(),
            Stage::Serving if may_answer && self.has_frame() => self.take_requests(now, waker),
            _ => {}
        }
        if self.link.expelled.load(Relaxed) && self.dialogue.stage == Stage::Serving {
            self.dialogue.end(&self.link, "there are too many watches for its own to be restored");
        }
        if self.taken > taken && std::mem::take(&mut self.reserved) > 0 {
            self.input = self.input.split_off(std::mem::take(&mut self.taken));
            self.holding_since = None;
        }
        if self.taken == self.input.len() {
            recycle(&mut self.input);
            self.taken = 0;
        }
        let may_read = self.reserve_input(waker);
        self.charge_buffers(now);
        if self.dialogue.is_rationed || !may_read {
            self.link.is_rationed.store(true, Relaxed);
        } else if self.link.is_rationed.load(Relaxed) {
            self.link.is_rationed.store(false, Relaxed);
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

    fn abort(&mut self) -> Flow {
        self.dialogue.output = Output::default();
        if self.is_behind() { Flow::Reset } else { Flow::Closed }
    }

    fn may_read_ahead(&self) -> bool {
        let next = split_frame(&self.input[self.taken..], self.dialogue.max_frame_bytes(&self.shared));
        matches!(next, Ok(Some(frame)) if frame.rest.len() < limits::READ_AHEAD_BYTES)
    }

    /// Gives a large frame its room before it is read, so that none is left half read for lack of it. Returns false
    /// if it must wait for that.
    fn reserve_input(&mut self, waker: &Waker) -> bool {
        let unread = &self.input[self.taken..];
        let Some(length) = unread.first_chunk().map(|length| 4 + u32::from_be_bytes(*length) as usize) else {
            return true;
        };
        let is_awaited = (unread.len().max(limits::SMALL_BYTES) + 1..=4 + self.dialogue.max_frame_bytes(&self.shared))
            .contains(&length);
        if !is_awaited || self.reserved > 0 {
            return true;
        }
        if !self.shared.buffers.admit(waker) {
            return false;
        }
        self.input.drain(..std::mem::take(&mut self.taken));
        self.input.reserve_exact(length - self.input.len() + limits::READ_BYTES);
        self.reserved = length;
        true
    }

    fn charge_buffers(&mut self, now: Time) {
        let (input, output) = (&self.input, &self.dialogue.output);
        let held =
            [input, &output.bytes].map(|buffer| if buffer.len() > limits::SMALL_BYTES { buffer.capacity() } else { 0 });
        let due = held[0].max(self.reserved) + held[1];
        self.shared.buffers.recharge(std::mem::replace(&mut self.charged, due), due);
        // A whole request that waits is not its client's fault.
        let is_holding = held[1] > 0 || output.has_values() || self.reserved > input.len();
        self.holding_since = is_holding.then(|| self.holding_since.unwrap_or(now));
        self.link.set_holding_since(self.holding_since);
    }

    /// Whether the input starts with a whole frame, or with a length that ends the connection.
    fn has_frame(&self) -> bool {
        !matches!(split_frame(&self.input[self.taken..], self.dialogue.max_frame_bytes(&self.shared)), Ok(None))
    }

    fn take_handshake(&mut self) {
        let Some(frame) = split_frame(&self.input, self.dialogue.max_frame_bytes(&self.shared)).transpose() else {
            return;
        };
        let decoded = frame.ok().and_then(|frame| Some((ConnectRequest::decode(frame.body).ok()?, frame.rest)));
        let Some((ConnectRequest { last_zxid_seen, timeout_ms, session, password, read_only }, rest)) = decoded else {
            return self.dialogue.end(&self.link, "its handshake is malformed");
        };
        let password = password.try_into().unwrap_or_default();
        let handshake = Handshake { last_zxid_seen, timeout_ms, session, password, read_only };
        self.shared.post(self.link.id, Post::Handshake(handshake));
        self.taken = self.input.len() - rest.len();
        self.dialogue.output.traffic.packets_received += 1;
        self.dialogue.load = HANDSHAKE_LOAD;
        self.dialogue.stage = Stage::Paused;
    }

    fn take_requests(&mut self, now: Time, waker: &Waker) {
        let Self { shared, link, input, taken, dialogue, .. } = self;
        let applied = shared.applied.read();
        // Every event for what this lock shows is in the outbox by now, and must go before any reply that reveals it.
        dialogue.collect(shared, link, true, waker);
        let (first, mut reads, mut posted, mut posted_from) = (*taken, 0, Load::default(), *taken);
        let admitted =
            |dialogue: &Dialogue| dialogue.credentials.suffice(&shared.settings.authentication, applied.tree.access());
        dialogue.is_admitted = admitted(dialogue);
        dialogue.review_tenancy(shared, link, &applied, now);

        while dialogue.stage == Stage::Serving && !dialogue.is_full(shared) {
            let Some(frame) = split_frame(&input[*taken..], dialogue.max_frame_bytes(shared)).transpose() else {
                break;
            };
            let Some((frame, (header, body))) = frame.ok().and_then(|f| Some((f, RequestHeader::decode(f.body).ok()?)))
            else {
                dialogue.end(link, "a frame is too short, or longer than jute.maxbuffer");
                break;
            };
            let (op, end) = (OpCode::from_code(header.opcode), input.len() - frame.rest.len());
            if !dialogue.tenancy.may_take(op, now) {
                break;
            }
            let is_plain =
                dialogue.is_admitted && !matches!(op, None | Some(OpCode::Check | OpCode::Auth | OpCode::Sasl));

            if is_plain && (is_update(header.opcode) || !dialogue.load.is_empty()) {
                let load = &mut dialogue.load;
                let is_assured = load.is_below(limits::ASSURED_LOAD) && frame.body.len() <= limits::SMALL_BYTES;
                if !(is_assured
                    || load.is_below(limits::CONNECTION_LOAD) && shared.has_room(posted)
                    || load.is_empty() && shared.admit_large_request(waker))
                {
                    dialogue.is_rationed = load.is_empty();
                    break;
                }
                let added = load_of(header.opcode, frame.body.len());
                *load += added;
                posted += added;
                match op {
                    Some(OpCode::CloseSession) => dialogue.stage = Stage::Ending,
                    Some(OpCode::Reconfig) => dialogue.stage = Stage::Paused,
                    _ => {}
                }
            } else if !dialogue.load.is_empty() {
                // Identities change only between requests, and a farewell comes after the replies before it.
                break;
            } else if reads == limits::READS_PER_LOCK {
                waker.wake_by_ref();
                break;
            } else if !shared.buffers.has_room()
                && dialogue.reader(shared, link, &applied).may_be_large(header.opcode, body)
                && !shared.buffers.admit(waker)
            {
                dialogue.is_rationed = true;
                break;
            } else {
                if is_plain {
                    let Dialogue { session, credentials, output, .. } = dialogue;
                    let identities = &credentials.identities;
                    let reader = Reader { shared, applied: &applied, link, session: *session, identities };
                    reader.answer(Turn { header, received: now, now }, body, output);
                } else {
                    dialogue.answer_specially(shared, link, &applied, header, body, now);
                    dialogue.review_tenancy(shared, link, &applied, now);
                    dialogue.is_admitted = admitted(dialogue);
                }
                reads = if is_costly(header.opcode) { limits::READS_PER_LOCK } else { reads + 1 };
                posted_from = end;
            }
            dialogue.output.traffic.packets_received += 1;
            dialogue.tenancy.took(frame.body.len(), now);
            *taken = end;
        }
        drop(applied);

        if *taken > first {
            shared.touch(link);
        }
        if !posted.is_empty() {
            shared.charge(posted);
            let frames = Bytes::copy_from_slice(&input[posted_from..*taken]);
            let identities = dialogue.credentials.identities.clone();
            shared.post(link.id, Post::Requests { frames, identities, received: now });
        }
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
        self.shared.buffers.recharge(self.charged, 0);
        self.shared.unregister(&self.link);
        self.shared.post(self.link.id, Post::Closed);
    }
}

/// What is left in the outbox.
struct Waiting {
    fate: Fate,
    anything: bool,
    replies: bool,
}

impl Dialogue {
    fn max_frame_bytes(&self, shared: &Shared) -> usize {
        let limit = shared.settings.max_request_bytes;
        if self.is_admitted { limit } else { limit.min(limits::STRANGER_FRAME_BYTES) }
    }

    fn is_full(&self, shared: &Shared) -> bool {
        let (unsent, limit) = (self.output.unsent_bytes(), shared.settings.output_bytes);
        unsent >= limit || unsent >= limits::SMALL_BYTES / 2 && !shared.buffers.has_room()
    }

    /// Takes what the member has sent, if there is room for it and the client may hear from us. An event counts as
    /// hearing too: it restarts the client's timer.
    fn collect(&mut self, shared: &Shared, link: &Link, may_answer: bool, waker: &Waker) -> Waiting {
        let mut outbox = link.outbox.lock();
        if !outbox.waker.as_ref().is_some_and(|known| known.will_wake(waker)) {
            outbox.waker = Some(waker.clone());
        }
        let bytes = outbox.output.bytes.len();
        if bytes > 0 && (may_answer || outbox.fate == Fate::Dismissed) && !self.is_full(shared) {
            shared.outbox_bytes.fetch_sub(bytes, Relaxed);
            self.output.append(&mut outbox.output);
            self.load -= std::mem::take(&mut outbox.answered);
        }
        let anything = !outbox.output.bytes.is_empty();
        let waiting = Waiting { fate: outbox.fate, anything, replies: !outbox.answered.is_empty() };
        drop(outbox);

        if waiting.fate != Fate::Open {
            self.stage = Stage::Ending;
        } else if self.stage == Stage::Paused && self.load.is_empty() {
            self.session = link.info.lock().session.expect("the handshake was accepted");
            self.stage = Stage::Serving;
        }
        waiting
    }

    fn end(&mut self, link: &Link, reason: &str) {
        tracing::info!(client = %link.info.lock().peer.address, "closing a connection: {reason}");
        self.stage = Stage::Ending;
    }

    fn review_tenancy(&mut self, shared: &Shared, link: &Arc<Link>, applied: &Applied, now: Time) {
        // As past maxClientCnxns, the socket just closes. An error would make some clients give their session up.
        if !self.tenancy.review(shared, link, &applied.tree, &self.credentials.identities, now) {
            self.reader(shared, link, applied).audit_refusal("connect", None, ErrorCode::QuotaExceeded, now);
            self.stage = Stage::Ending;
        }
    }

    fn reader<'a>(&'a self, shared: &'a Shared, link: &'a Arc<Link>, applied: &'a Applied) -> Reader<'a> {
        Reader { shared, applied, link, session: self.session, identities: &self.credentials.identities }
    }

    /// Answers authentication, and the requests that end a connection.
    fn answer_specially(
        &mut self,
        shared: &Shared,
        link: &Arc<Link>,
        applied: &Applied,
        header: RequestHeader,
        body: &[u8],
        now: Time,
    ) {
        let (settings, access) = (&shared.settings.authentication, applied.tree.access());
        let mut reply = |zxid, result| self.output.frame(|out| encode_reply(header.xid, zxid, &result, out));
        let op = OpCode::from_code(header.opcode);
        let authenticated = match (op, Request::decode(header.opcode, body)) {
            (_, Ok(Request::Auth { scheme, credential })) => {
                let result = self.credentials.present(&scheme, credential, settings);
                reply(0, result.map(|()| Response::Empty));
                result.is_ok()
            }
            (_, Ok(Request::Sasl { token })) => {
                let result = self.credentials.exchange(token, shared, access);
                match &result {
                    Ok(token) => reply(0, Ok(Response::Sasl { token: token.as_deref().map(str::as_bytes) })),
                    Err(error) => self.output.frame(|out| encode_sasl_refusal(header.xid, *error, out)),
                }
                result.is_ok()
            }
            (Some(OpCode::Auth | OpCode::Sasl), _) => false,
            _ if !self.credentials.suffice(settings, access) => {
                reply(0, Err(ErrorCode::SessionClosedRequireAuth));
                let reader = self.reader(shared, link, applied);
                reader.audit_refusal("connect", None, ErrorCode::SessionClosedRequireAuth, now);
                return self.end(link, "it must authenticate first");
            }
            _ => {
                reply(-1, Err(ErrorCode::Unimplemented));
                return self.end(link, &format!("opcode {} is not a request", header.opcode));
            }
        };
        if authenticated {
            link.outbox.lock().identities = self.credentials.identities.clone();
            self.tenancy.identities_changed();
        } else {
            self.reader(shared, link, applied).audit_refusal("authenticate", None, ErrorCode::AuthFailed, now);
            shared.counters.lock().authentication_failures += 1;
            self.end(link, "it failed to authenticate");
        }
    }
}
