//! A client that behaves like Apache's: it pipelines, pings, times out, and resumes its session on another member.

mod keeper;
mod load;
mod lock;
mod slow;
mod workload;

use std::collections::VecDeque;

use quorate_wire::{
    ConnectRequest, ConnectResponse, ErrorCode, Notification, OpCode, Password, Read, ReplyHeader, Request, Response,
    SessionId, split_frame, xid,
};
use quorate_zab::Zxid;
use tracing::info;

use self::load::Load;
use self::lock::Lock;
pub use self::slow::SlowReader;
pub use self::workload::{BYTES, create, create_op};
use crate::Probe;
use crate::checks::{CheckResult, Order, Violation, Watches, fail};
use crate::plan::{MAX_REQUEST_BYTES, member_id, one_in};
use crate::time::{Instant, MS};
use crate::world::{Event, World};

/// The znode that every client must be able to create once the faults have stopped.
pub const LIVENESS_PATH: &str = "/calm";

const MAX_PENDING: usize = 8;
const LATE_PING_MARGIN: u64 = 120 * MS;
/// Connections get different timeouts from a range this wide.
const TIMEOUTS: usize = 400;

#[derive(Default)]
pub struct Client {
    /// A request that it repeats until it is answered.
    pub required_request: Option<Request<'static>>,
    pub load: Load,
    pub is_stopped: bool,
    /// It pings only after two thirds of its timeout, and leaves a little time for the reply.
    pub pings_late: bool,
    /// It still reads, but nothing that it sends arrives.
    pub is_mute: bool,
    /// How many it has received.
    pub events: usize,
    session: Option<(SessionId, Password)>,
    link: Option<Link>,
    order: Order,
    watches: Watches,
    lock: Lock,
    last_xid: i32,
}

struct Link {
    socket: usize,
    stage: Stage,
    timeout: u64,
    received_at: Instant,
    sent_at: Instant,
    input: Vec<u8>,
    pending: VecDeque<Pending>,
    speaks_keeper: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Handshake,
    Open,
    /// It has asked to end its session, and sends no more.
    Closing,
}

pub struct Pending {
    pub xid: i32,
    pub request: Request<'static>,
    /// The last entry that any member had applied by then.
    pub applied_when_sent: Zxid,
    purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Required,
    Lock,
    Load,
    FeatureFlags,
    Other,
}

impl Link {
    fn has_timed_out(&self, now: Instant) -> bool {
        let read_timeout = if self.stage == Stage::Handshake { self.timeout / 3 } else { self.timeout * 2 / 3 };
        now >= self.received_at + read_timeout
    }
}

impl Client {
    pub fn new(pings_late: bool) -> Self {
        Self { pings_late, ..Self::default() }
    }

    pub fn session(&self) -> SessionId {
        self.session.map_or(SessionId::NONE, |(id, _)| id)
    }

    pub fn believes_itself_connected(&self, now: Instant) -> bool {
        self.link.as_ref().is_some_and(|link| link.stage == Stage::Open && !link.has_timed_out(now))
    }

    /// Its connection, once that has a session.
    pub fn socket(&self) -> Option<usize> {
        self.link.as_ref().filter(|link| link.stage == Stage::Open).map(|link| link.socket)
    }

    /// Its session timeout, unless it has left this connection.
    pub fn timeout_on(&self, socket: usize) -> Option<u64> {
        self.link.as_ref().filter(|link| link.socket == socket).map(|link| link.timeout)
    }

    pub fn holds_lock(&self) -> bool {
        matches!(self.lock, Lock::Held(_))
    }

    fn forget_session(&mut self) {
        (self.session, self.watches) = (None, Watches::default());
    }
}

fn malformed<T>(_: T) -> Violation {
    Violation { check: "model", detail: "a client received a malformed frame".into() }
}

impl World {
    pub fn tick_client(&mut self, index: usize) -> CheckResult {
        if self.clients[index].is_stopped {
            self.disconnect(index);
            return Ok(());
        }
        self.schedule_within(self.plan.think_time, Event::ClientTick(index));
        let client = &mut self.clients[index];
        if client.is_mute {
            return Ok(());
        }
        let Some(link) = &client.link else {
            self.start_handshake(index);
            return Ok(());
        };
        let silence = if client.pings_late { link.timeout * 2 / 3 - LATE_PING_MARGIN } else { link.timeout / 4 };
        let (socket, is_idle) = (link.socket, self.now >= link.sent_at + silence);
        let (has_room, speaks_keeper) = (link.pending.len() < MAX_PENDING, link.speaks_keeper);
        let awaits_required = link.pending.iter().any(|pending| pending.purpose == Purpose::Required);
        let slow = self.sockets[socket].slow.as_ref();
        let (is_slow, is_reading) = (slow.is_some(), slow.is_some_and(|slow| slow.is_busy(!link.pending.is_empty())));
        // A late pinger must often stay silent until its ping.
        let is_inclined = match client.pings_late {
            true => self.random.u64(..link.timeout) < self.plan.think_time,
            false => !one_in(&mut self.random, 3),
        };
        if link.has_timed_out(self.now) {
            self.disconnect(index);
        } else if link.stage != Stage::Open || is_reading {
        } else if let Some(request) = client.required_request.clone().filter(|_| !awaits_required) {
            self.send_requests(index, vec![request], Purpose::Required);
        } else if !self.faults_stopped && has_room && is_inclined {
            match self.random.u8(..100) {
                0 | 1 => self.disconnect(index),
                2 => self.send_requests(index, vec![Request::CloseSession], Purpose::Other),
                3 => {
                    // Its machine has died: nobody is told, and its session is left to expire.
                    self.sockets[socket].severed = true;
                    self.abandon_session(index);
                }
                4..30 => self.toggle_lock(index),
                30..70 if is_slow => {
                    let scan = slow::scan(self.random.usize(..30));
                    self.send_requests(index, scan, Purpose::Other);
                }
                _ => {
                    let burst = workload::burst(&mut self.random, speaks_keeper);
                    self.send_requests(index, burst, Purpose::Other);
                }
            }
        } else if !self.send_load(index) && is_idle {
            self.send_requests(index, vec![Request::Ping], Purpose::Other);
        }
        Ok(())
    }

    fn start_handshake(&mut self, index: usize) {
        let node = self.clients[index].load.pinned_node.unwrap_or_else(|| self.random.usize(..self.nodes.len()));
        let Some(socket) = self.connect(index, node) else { return };
        // Later connections ask for less, so that a resume that is logged late never shortens a session.
        let timeout_ms = self.plan.session_timeout_ms - (socket % TIMEOUTS) as i32;
        let client = &mut self.clients[index];
        let (session, password) = client.session.unwrap_or_default();
        self.checks.results.connected(socket, member_id(node), session, timeout_ms);
        info!("{} c{index} connects to m{} for {session} with timeout {timeout_ms}", self.now, member_id(node));
        let (last_zxid_seen, mut bytes) = (client.order.last_seen.0 as i64, Vec::new());
        ConnectRequest { last_zxid_seen, timeout_ms, session, password: &password, read_only: None }.encode(&mut bytes);
        client.link = Some(Link {
            socket,
            stage: Stage::Handshake,
            timeout: timeout_ms as u64 * MS,
            received_at: self.now,
            sent_at: self.now,
            input: Vec::new(),
            pending: VecDeque::new(),
            speaks_keeper: false,
        });
        self.send_to_server(socket, Some(bytes));
        if self.plan.slow_sockets && !self.faults_stopped && !one_in(&mut self.random, 3) {
            let reader = SlowReader::random(&mut self.random);
            self.slow_down(socket, reader);
        }
    }

    fn disconnect(&mut self, index: usize) {
        let client = &mut self.clients[index];
        let Some(link) = client.link.take() else { return };
        info!("{} c{index} is disconnected", self.now);
        client.lock = Lock::Free;
        if link.stage == Stage::Closing {
            client.forget_session();
        }
        self.send_to_server(link.socket, None);
    }

    fn send_requests(&mut self, index: usize, requests: Vec<Request<'static>>, purpose: Purpose) {
        let client = &mut self.clients[index];
        let Some(link) = client.link.as_mut().filter(|link| link.stage == Stage::Open) else { return };
        let mut bytes = Vec::new();
        for request in requests {
            client.last_xid += 1;
            let xid = if request == Request::Ping { xid::PING } else { client.last_xid };
            info!("{} c{index} asks {xid}: {:.200}", self.now, format!("{request:?}"));
            let start = bytes.len();
            request.encode(xid, &mut bytes);
            self.coverage.add(Probe::OversizedRequest, (bytes.len() - start - 4 > self.plan.max_request_bytes).into());
            if matches!(request, Request::Write(_) | Request::CloseSession) {
                self.checks.results.sent_write(link.socket, xid, request.clone());
            }
            if request == Request::CloseSession {
                link.stage = Stage::Closing;
            }
            link.pending.push_back(Pending { xid, request, applied_when_sent: self.checks.history.last(), purpose });
        }
        link.sent_at = self.now;
        let socket = link.socket;
        self.send_to_server(socket, Some(bytes));
    }

    /// Handles bytes that reach the client, or with `None` the end of its socket.
    pub fn receive_at_client(&mut self, socket: usize, bytes: Option<Vec<u8>>) -> CheckResult {
        let index = self.sockets[socket].client;
        let link = self.clients[index].link.as_mut();
        let Some(link) = link.filter(|link| link.socket == socket) else { return Ok(()) };
        let Some(bytes) = bytes.filter(|_| !link.has_timed_out(self.now)) else {
            self.disconnect(index);
            return Ok(());
        };
        link.received_at = self.now;
        let mut input = std::mem::take(&mut link.input);
        input.extend(bytes);
        let mut rest = &input[..];
        while let Some(link) = &mut self.clients[index].link {
            let Some(frame) = split_frame(rest, usize::MAX).map_err(malformed)? else {
                link.input = rest.to_vec();
                break;
            };
            rest = frame.rest;
            match link.stage {
                Stage::Handshake => self.handle_connect_response(index, socket, frame.body)?,
                Stage::Open | Stage::Closing => self.handle_frame(index, socket, frame.body)?,
            }
        }
        Ok(())
    }

    fn handle_connect_response(&mut self, index: usize, socket: usize, frame: &[u8]) -> CheckResult {
        let response = ConnectResponse::decode(frame).map_err(malformed)?;
        info!("{} c{index} has session {}", self.now, response.session);
        let client = &mut self.clients[index];
        if response.is_expired() {
            self.checks.results.session_rejected(&self.checks.model, client.session())?;
            client.forget_session();
            self.disconnect(index);
            return Ok(());
        }
        self.checks.results.session_accepted(socket, response.session)?;
        client.session = Some((response.session, response.password));
        client.link.iter_mut().for_each(|link| link.stage = Stage::Open);
        let watches = client.watches.restore(client.order.last_seen);
        let mut bytes = Vec::new();
        Request::SetWatches(watches.clone()).encode(0, &mut bytes);
        if bytes.len() > MAX_REQUEST_BYTES {
            // A real client would send them in parts.
            client.watches = Watches::default();
        } else {
            self.send_requests(index, vec![Request::SetWatches(watches)], Purpose::Other);
        }
        self.read_feature_flags(index);
        Ok(())
    }

    fn handle_frame(&mut self, index: usize, socket: usize, frame: &[u8]) -> CheckResult {
        let (client, checks) = (&mut self.clients[index], &mut self.checks);
        let (header, body) = ReplyHeader::decode(frame).map_err(malformed)?;
        info!("{} c{index} gets reply {} at {:#x} {:?}", self.now, header.xid, header.zxid, header.error);
        if self.sockets[socket].was_resumed {
            let is_event = header.xid == xid::NOTIFICATION;
            self.coverage.hit(if is_event { Probe::EventAfterResuming } else { Probe::ReplyAfterResuming });
        }
        if header.xid == xid::NOTIFICATION {
            let notification = Notification::decode(body).map_err(malformed)?;
            let is_catch_up = header.zxid == Notification::CATCH_UP_ZXID;
            self.coverage.hit(if is_catch_up { Probe::CatchUpNotification } else { Probe::Notification });
            client.watches.notified(&checks.model, header.zxid, notification)?;
            client.events += 1;
            self.handle_lock_event(index, notification.path);
            return Ok(());
        }
        let Some(pending) = client.link.as_mut().and_then(|link| link.pending.pop_front()) else {
            fail!("order", "reply {} answers nothing", header.xid)
        };
        self.coverage.hit(if matches!(pending.request, Request::Sync { .. }) { Probe::Sync } else { Probe::Reply });
        if matches!(header.error, Some(ErrorCode::SessionExpired | ErrorCode::SessionMoved)) {
            fail!("model", "{:?} was answered on a connection that had lost its session", pending.request);
        }
        client.order.replied(&pending, header, checks.history.last())?;
        let zxid = client.order.last_seen;
        let is_refused = header.error == Some(ErrorCode::QuotaExceeded) && self.plan.memory_bytes.is_some();
        client.watches.replied(&checks.model, (!is_refused).then_some(&pending.request), zxid)?;

        let mut result = match header.error {
            Some(error) => Err(error),
            None => Ok(Response::decode(pending.request.opcode(), body).map_err(malformed)?),
        };
        result.iter_mut().for_each(keeper::sort);
        match &pending.request {
            Request::SetWatches(_) if is_refused => {
                // The member is about to close the connection, and the client gives its watches up.
                client.watches = Watches::default();
                self.disconnect(index);
                return Ok(());
            }
            Request::Read(
                Read::Exists { watch: true, .. }
                | Read::GetData { watch: true, .. }
                | Read::GetChildren2 { watch: true, .. },
            )
            | Request::AddWatch { .. }
                if is_refused =>
            {
                self.coverage.hit(Probe::WatchRefused)
            }
            _ if pending.purpose == Purpose::FeatureFlags => return self.handle_feature_flags(index, &result),
            Request::Read(read) => checks.results.read_replied(&checks.model, read, zxid, &result)?,
            Request::Write(_) | Request::CloseSession => {
                let is_removed = pending.request.opcode() == OpCode::RemoveRecursive && result.is_ok();
                self.coverage.add(Probe::RecursiveRemove, is_removed.into());
                self.coverage.add(Probe::GrowthRefused, is_refused.into());
                checks.results.write_replied(socket, &pending.request, frame)?
            }
            request if result.is_err() => fail!("model", "{request:?} gave {result:?}"),
            _ => {}
        }
        match pending.purpose {
            Purpose::Required if client.required_request.as_ref() == Some(&pending.request) => {
                client.required_request = None
            }
            Purpose::Lock => self.handle_lock_reply(index, &pending.request, &result)?,
            Purpose::Load => self.handle_load_reply(index),
            Purpose::Required | Purpose::FeatureFlags | Purpose::Other => {}
        }
        Ok(())
    }
}
