//! A client that moves between Apache and our members with its session and its watches.

mod replies;
mod workload;

use std::collections::{BTreeMap, VecDeque};

use quorate_tree::Zxid;
use quorate_wire::{
    ConnectRequest, ConnectResponse, Password, Read, Request, SessionId, SetWatches, Write, split_frame, xid,
};
use tracing::info;

use self::workload::{Values, Workload};
use super::{BridgeEvent, Takeover};
use crate::Probe;
use crate::checks::{CheckResult, Violation, ensure};
use crate::plan::{one_in, pick};
use crate::time::{Instant, MS};
use crate::world::{Event, World};

const LOCK: &str = "/lock";
const MAX_PENDING: usize = 4;

#[derive(Default)]
pub struct Client {
    pub has_written_since_lead: bool,
    session: Option<(SessionId, Password)>,
    link: Option<Link>,
    was_on_apache: bool,
    last_seen: Zxid,
    /// Data watches, each with the mzxid that it was set on.
    watches: BTreeMap<String, i64>,
    holds_lock: bool,
    /// The write that asks for the lock, or gives it up.
    next_for_lock: Option<Write<'static>>,
    values: Values,
    last_xid: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Side {
    Apache { server: usize, connection: usize },
    Ours { socket: usize },
}

struct Link {
    side: Side,
    stage: Stage,
    timeout: u64,
    received_at: Instant,
    /// When the last bytes reach Apache.
    due: Instant,
    input: Vec<u8>,
    pending: VecDeque<Pending>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Handshake,
    Open,
    Closing,
}

struct Pending {
    xid: i32,
    request: Request<'static>,
    /// The last change to a node that either side had committed by then.
    changed_when_sent: Zxid,
}

fn malformed<T>(_: T) -> Violation {
    Violation { check: "model", detail: "a client received a malformed frame".into() }
}

impl Link {
    fn has_timed_out(&self, now: Instant) -> bool {
        now >= self.received_at + if self.stage == Stage::Handshake { self.timeout / 3 } else { self.timeout * 2 / 3 }
    }
}

impl Client {
    pub fn session(&self) -> SessionId {
        self.session.map_or(SessionId::NONE, |(id, _)| id)
    }

    pub fn believes_itself_connected(&self, now: Instant) -> bool {
        self.link.as_ref().is_some_and(|link| link.stage == Stage::Open && !link.has_timed_out(now))
    }

    fn forget_session(&mut self) {
        (self.session, self.watches) = (None, BTreeMap::new());
    }
}

impl World {
    pub(super) fn tick_moving_client(&mut self, index: usize) {
        let (now, is_calm) = (self.now, self.faults_stopped);
        let Takeover { clients, plan, .. } = &mut **self.takeover.as_mut().expect("the seed has a bridge");
        let Some(client) = clients.get_mut(index) else { return };
        self.queue
            .schedule(now + self.random.u64(..self.plan.think_time), Event::Bridge(BridgeEvent::ClientTick(index)));
        let Some(link) = &client.link else { return self.connect_moving_client(index) };
        let is_on_apache = matches!(link.side, Side::Apache { .. });
        if link.has_timed_out(now) || is_calm && is_on_apache || !is_calm && one_in(&mut self.random, 25) {
            return self.disconnect_moving_client(index);
        }
        if link.stage != Stage::Open || link.pending.len() >= if is_on_apache { 1 } else { MAX_PENDING } {
            return;
        }
        let is_idle = link.pending.is_empty();
        let requests = match self.random.u8(..100) {
            0 if !is_calm => vec![Request::CloseSession],
            1 if !is_calm => {
                // Its session is left to expire.
                client.forget_session();
                return self.disconnect_moving_client(index);
            }
            2..35 if is_idle => {
                client.holds_lock = false;
                let list = Request::Read(Read::GetChildren2 { path: LOCK.into(), watch: false });
                vec![client.next_for_lock.take().map_or(list, Request::Write)]
            }
            35..45 => vec![Request::Ping],
            _ => {
                let count = if is_on_apache { 1 } else { pick(&mut self.random, &[1, 1, 3]) };
                let (random, values) = (&mut self.random, &mut client.values);
                let mut workload = Workload { random, values, client: (index, plan.clients), is_3_4: plan.is_3_4 };
                (0..count).map(|_| workload.request()).collect()
            }
        };
        requests.into_iter().for_each(|request| self.send_moving_request(index, request));
    }

    fn connect_moving_client(&mut self, index: usize) {
        let side = if !self.faults_stopped && one_in(&mut self.random, 3) {
            let voters = self.takeover().plan.voters;
            let (server, connections) = (self.random.usize(..voters), &mut self.takeover().connections);
            connections.push((index, Instant(0)));
            Side::Apache { server, connection: connections.len() - 1 }
        } else {
            let node = self.random.usize(..self.nodes.len());
            let Some(socket) = self.connect(index, node) else { return };
            Side::Ours { socket }
        };
        let (now, timeout_ms) = (self.now, self.plan.session_timeout_ms);
        let client = &mut self.takeover().clients[index];
        let ((session, password), mut bytes) = (client.session.unwrap_or_default(), Vec::new());
        info!("{now} c{index} connects to {side:?} for {session}");
        let last_zxid_seen = client.last_seen.0.cast_signed();
        ConnectRequest { last_zxid_seen, timeout_ms, session, password: &password, read_only: None }.encode(&mut bytes);
        let (timeout, (input, pending)) = (timeout_ms as u64 * MS, Default::default());
        client.link = Some(Link { side, stage: Stage::Handshake, timeout, received_at: now, due: now, input, pending });
        self.transmit(index, Some(bytes));
    }

    fn disconnect_moving_client(&mut self, index: usize) {
        info!("{} c{index} is disconnected", self.now);
        self.transmit(index, None);
        let client = &mut self.takeover().clients[index];
        (client.holds_lock, client.next_for_lock) = (false, None);
        if client.link.take().is_some_and(|link| link.stage == Stage::Closing) {
            client.forget_session();
        }
    }

    fn send_moving_request(&mut self, index: usize, request: Request<'static>) {
        let now = self.now;
        let Takeover { clients, ledger, .. } = self.takeover();
        let (client, mut bytes) = (&mut clients[index], Vec::new());
        client.last_xid += 1;
        let xid = if request == Request::Ping { xid::PING } else { client.last_xid };
        info!("{now} c{index} asks {xid}: {:.200}", format!("{request:?}"));
        request.encode(xid, &mut bytes);
        let link = client.link.as_mut().expect("it is connected");
        if request == Request::CloseSession {
            link.stage = Stage::Closing;
        }
        link.pending.push_back(Pending { xid, request, changed_when_sent: ledger.last_change });
        self.transmit(index, Some(bytes));
    }

    fn transmit(&mut self, index: usize, bytes: Option<Vec<u8>>) {
        let arrival = self.now + self.random.u64(1..=self.plan.network_latency);
        let link = self.takeover().clients[index].link.as_mut().expect("it is connected");
        match link.side {
            Side::Ours { socket } => self.send_to_server(socket, bytes),
            Side::Apache { server, connection } => {
                link.due = link.due.max(arrival);
                let (due, is_handshake) = (link.due, link.stage == Stage::Handshake);
                let event = BridgeEvent::ToApache { server, connection, is_handshake, bytes };
                self.queue.schedule(due, Event::Bridge(event));
            }
        }
    }

    pub fn receive_from_member(&mut self, socket: usize, bytes: Option<Vec<u8>>) -> CheckResult {
        self.receive(self.sockets[socket].client, |side| side == Side::Ours { socket }, bytes)
    }

    pub(super) fn receive_from_apache(&mut self, from: usize, bytes: Option<Vec<u8>>) -> CheckResult {
        let (index, _) = self.takeover().connections[from];
        self.receive(index, |side| matches!(side, Side::Apache { connection, .. } if connection == from), bytes)
    }

    fn receive(&mut self, index: usize, is_current: impl Fn(Side) -> bool, bytes: Option<Vec<u8>>) -> CheckResult {
        let now = self.now;
        let link = self.takeover().clients.get_mut(index).and_then(|client| client.link.as_mut());
        let Some(link) = link.filter(|link| is_current(link.side)) else { return Ok(()) };
        let Some(bytes) = bytes.filter(|_| !link.has_timed_out(now)) else {
            self.disconnect_moving_client(index);
            return Ok(());
        };
        link.received_at = now;
        let input = [std::mem::take(&mut link.input), bytes].concat();
        let mut rest = &input[..];
        while let Some(link) = &mut self.takeover().clients[index].link {
            let Some(frame) = split_frame(rest, usize::MAX).map_err(malformed)? else {
                link.input = rest.to_vec();
                break;
            };
            rest = frame.rest;
            if link.stage == Stage::Handshake {
                self.handle_moving_handshake(index, ConnectResponse::decode(frame.body).map_err(malformed)?)?;
                continue;
            }
            info!("{now} c{index} gets {:x?}", quorate_wire::ReplyHeader::decode(frame.body).map(|(header, _)| header));
            let Takeover { clients, ledger, .. } = self.takeover();
            clients[index].handle_frame(ledger, frame.body)?;
            let holders = clients.iter().filter(|it| it.holds_lock && it.believes_itself_connected(now));
            let sessions: Vec<_> = holders.map(Client::session).collect();
            ensure!(sessions.len() <= 1, "locks", "sessions {sessions:?} hold the lock together");
        }
        Ok(())
    }

    fn handle_moving_handshake(&mut self, index: usize, response: ConnectResponse) -> CheckResult {
        info!("{} c{index} has session {}", self.now, response.session);
        let Takeover { clients, ledger, .. } = self.takeover();
        let (session, client) = (clients[index].session(), &mut clients[index]);
        if response.is_expired() {
            let is_alive = ledger.latest().1.sessions.contains_key(&session);
            ensure!(!is_alive, "sessions", "a client was told that session {session} has expired, and it has not");
            client.forget_session();
            self.disconnect_moving_client(index);
            return Ok(());
        }
        let link = client.link.as_mut().expect("it has received");
        (link.stage, client.session) = (Stage::Open, Some((response.session, response.password)));
        let is_on_apache = matches!(link.side, Side::Apache { .. });
        let has_moved = std::mem::replace(&mut client.was_on_apache, is_on_apache) != is_on_apache;
        let data = client.watches.keys().map(|path| path.clone().into()).collect();
        let watches = SetWatches { relative_zxid: client.last_seen.0.cast_signed(), data, ..SetWatches::default() };
        self.coverage.add(Probe::SessionChangedSides, (has_moved && session == response.session).into());
        if !is_on_apache {
            self.send_moving_request(index, Request::SetWatches(watches));
        }
        Ok(())
    }
}
