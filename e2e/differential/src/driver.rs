//! Runs rounds against one ensemble, and records what it answers.

use std::collections::HashSet;
use std::fmt;
use std::net::SocketAddr;
use std::time::Instant;

use anyhow::{Context, Result};
use quorate_wire::{
    ConnectRequest, ConnectResponse, ErrorCode, Notification, OpCode, Password, ReplyHeader, Request, RequestHeader,
    Response, SessionId, SetWatches, xid,
};

use crate::connection::{Connection, IO_TIMEOUT};
use crate::labels::Labels;
use crate::script::{Action, Frame, Round, SESSIONS, TIMEOUT_MS};

/// One message from a server, or its hanging up.
#[derive(PartialEq)]
pub struct Observation {
    /// The operation and its outcome, by which the summary counts observations.
    pub kind: String,
    detail: String,
    request: Frame,
}

impl Observation {
    fn new(kind: impl Into<String>, detail: String) -> Self {
        Self { kind: kind.into(), detail, request: Frame::new() }
    }
}

impl fmt::Display for Observation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {:.1000}", self.kind, self.detail)?;
        if let Some(Ok((header, body))) = self.request.get(4..).map(RequestHeader::decode) {
            match Request::decode(header.opcode, body) {
                Ok(request) => write!(formatter, "\n      answers {:.1500}", format!("{request:?}"))?,
                Err(_) => write!(formatter, "\n      answers the bytes {:.1500}", body.escape_ascii().to_string())?,
            }
        }
        Ok(())
    }
}

#[derive(Default)]
struct Client {
    session: SessionId,
    password: Password,
    member: usize,
    connection: Option<Connection>,
    /// Left open when the session moved.
    previous: Option<Connection>,
}

pub struct Driver {
    leader: SocketAddr,
    /// A session that only pings the leader.
    probe: Option<Connection>,
    members: Vec<SocketAddr>,
    clients: [Client; SESSIONS],
    labels: Labels,
    requests: u64,
    /// The last zxid seen by the end of each round.
    positions: Vec<i64>,
    position: i64,
    /// The events of one session's close come in no set order.
    closing_zxids: HashSet<i64>,
    observations: Vec<Observation>,
}

impl Driver {
    pub fn new(leader: SocketAddr, members: Vec<SocketAddr>) -> Self {
        Self {
            leader,
            probe: None,
            members,
            clients: Default::default(),
            labels: Labels::new(),
            requests: 0,
            positions: vec![0],
            position: 0,
            closing_zxids: HashSet::new(),
            observations: Vec::new(),
        }
    }

    pub fn requests(&self) -> u64 {
        self.requests
    }

    pub fn run(&mut self, round: &Round) -> Result<Vec<Observation>> {
        for action in &round.actions {
            self.execute(round.client, action)?;
        }
        self.positions.push(self.position);
        Ok(std::mem::take(&mut self.observations))
    }

    fn execute(&mut self, client: usize, action: &Action) -> Result<()> {
        match action {
            Action::Send(frames) => self.exchange(client, frames)?,
            Action::SetWatches { rounds_ago, watches } => {
                let relative_zxid = self.positions[self.positions.len().saturating_sub(*rounds_ago + 1)];
                let mut frame = Frame::new();
                Request::SetWatches(SetWatches { relative_zxid, ..watches.clone() })
                    .encode(xid::SET_WATCHES, &mut frame);
                self.exchange(client, &[frame])?;
                // The zxid in the request differs between the ensembles, so the request is not compared.
                self.observations.last_mut().into_iter().for_each(|reply| reply.request.clear());
            }
            Action::AwaitClose => {
                if let Some(mut connection) = self.clients[client].connection.take() {
                    let detail = format!("{:?}", connection.receive().context("awaiting a close")?);
                    self.observations.push(Observation::new("Closed", detail));
                }
            }
            Action::AwaitLeader => self.await_leader()?,
            Action::Disconnect => self.clients[client].connection = None,
            Action::SwitchMember => {
                let client = &mut self.clients[client];
                client.member = (client.member + 1) % self.members.len();
                client.previous = client.connection.take();
            }
            Action::SendOnPrevious(frame) => {
                let current = self.clients[client].connection.take();
                self.clients[client].connection = self.clients[client].previous.take();
                self.exchange(client, std::slice::from_ref(frame))?;
                self.clients[client].connection = current;
            }
            Action::ForgetSession => self.clients[client].session = SessionId::NONE,
            &Action::Connect { timeout_ms, right_password, read_only } => {
                let mut password = self.clients[client].password;
                password[0] ^= u8::from(!right_password);
                let session = self.clients[client].session;
                self.connect(
                    client,
                    ConnectRequest { last_zxid_seen: 0, timeout_ms, session, password: &password, read_only },
                )?;
            }
        }
        Ok(())
    }

    fn await_leader(&mut self) -> Result<()> {
        let mut frame = Frame::new();
        let probe = match &mut self.probe {
            Some(probe) => probe,
            none => {
                let probe = none.insert(Connection::open(self.leader)?);
                ConnectRequest { timeout_ms: TIMEOUT_MS, ..ConnectRequest::default() }.encode(&mut frame);
                probe.send(&std::mem::take(&mut frame))?;
                probe.receive()?;
                probe
            }
        };
        Request::Ping.encode(xid::PING, &mut frame);
        let started = Instant::now();
        while started.elapsed() < IO_TIMEOUT {
            probe.send(&frame)?;
            if ReplyHeader::decode(&probe.receive()?.context("the leader hung up")?)?.0.zxid >= self.position {
                return Ok(());
            }
        }
        anyhow::bail!("the leader never reached zxid {:#x}", self.position)
    }

    fn connect(&mut self, client: usize, request: ConnectRequest<'_>) -> Result<()> {
        self.requests += 1;
        let client = &mut self.clients[client];
        let connection = client.connection.insert(Connection::open(self.members[client.member])?);
        let mut frame = Frame::new();
        request.encode(&mut frame);
        connection.send(&frame)?;
        let reply = ConnectResponse::decode(&connection.receive()?.context("the handshake was not answered")?)?;
        self.labels.name_session(reply.session, self.requests);
        let same_password = reply.password == request.password;
        let kind = if reply.is_expired() {
            "Connect expired"
        } else {
            (client.session, client.password) = (reply.session, reply.password);
            if reply.session == request.session { "Connect resumed" } else { "Connect new" }
        };
        let shown = (self.labels.session(reply.session), reply.timeout_ms, reply.read_only, same_password);
        self.observations.push(Observation::new(kind, format!("{shown:?}")));
        Ok(())
    }

    /// Sends all the frames at once, then reads until each has its reply or the server hangs up.
    fn exchange(&mut self, client: usize, frames: &[Frame]) -> Result<()> {
        let first_request = self.requests + 1;
        self.requests += frames.len() as u64;
        let Some(connection) = &mut self.clients[client].connection else { return Ok(()) };
        connection.send(&frames.concat())?;
        // An event comes before the reply that says whose zxid it has, so all are read before any is labelled.
        let mut messages = Vec::new();
        let mut unanswered = frames.iter().zip(first_request..).peekable();
        while let Some(&(frame, number)) = unanswered.peek() {
            let asked = || Observation { request: frame.clone(), ..Observation::new("no reply", String::new()) };
            let Some(message) = connection.receive().with_context(|| asked().to_string())? else { break };
            let (header, _) = ReplyHeader::decode(&message)?;
            if header.xid == xid::NOTIFICATION {
                messages.push((message, None));
                continue;
            }
            let op = OpCode::from_code(RequestHeader::decode(&frame[4..])?.0.opcode);
            if op.is_some_and(is_logged) && header.error != Some(ErrorCode::MarshallingError) {
                self.labels.name_zxid(header.zxid, number);
            }
            if op == Some(OpCode::CloseSession) {
                self.closing_zxids.insert(header.zxid);
            }
            self.position = self.position.max(header.zxid);
            messages.push((message, Some((op, frame))));
            unanswered.next();
        }
        let closing = |(message, request): &(Vec<u8>, Option<_>)| {
            let zxid = ReplyHeader::decode(message).ok()?.0.zxid;
            (request.is_none() && self.closing_zxids.contains(&zxid)).then_some(zxid)
        };
        for events in messages.chunk_by_mut(|a, b| closing(a).is_some() && closing(a) == closing(b)) {
            events.sort();
        }
        for (message, request) in messages {
            let observation = match request {
                Some((op, frame)) => Observation { request: frame.clone(), ..self.reply(op, &message)? },
                None => self.event(&message)?,
            };
            self.observations.push(observation);
        }
        if let Some((frame, _)) = unanswered.next() {
            self.clients[client].connection = None;
            self.observations
                .push(Observation { request: frame.clone(), ..Observation::new("Closed unanswered", String::new()) });
        }
        Ok(())
    }

    fn event(&self, message: &[u8]) -> Result<Observation> {
        let (header, body) = ReplyHeader::decode(message)?;
        let Notification { event, path } = Notification::decode(body)?;
        let detail = format!("zxid {} {path:?} {:?}", self.labels.exact(header.zxid), header.error);
        Ok(Observation::new(format!("Event {event:?}"), detail))
    }

    fn reply(&mut self, op: Option<OpCode>, message: &[u8]) -> Result<Observation> {
        let (ReplyHeader { xid, zxid, error }, body) = ReplyHeader::decode(message)?;
        let body = match (op, error) {
            (Some(op), None) => {
                let mut response = Response::decode(op, body).with_context(|| format!("in a reply to {op:?}"))?;
                self.labels.relabel(&mut response);
                format!("{response:?}")
            }
            _ => body.escape_ascii().to_string(),
        };
        let op = op.map_or("Unknown".to_owned(), |op| format!("{op:?}"));
        let outcome = error.map_or("ok".to_owned(), |error| format!("{error:?}"));
        Ok(Observation::new(format!("{op} {outcome}"), format!("xid {xid} zxid {} {body}", self.labels.latest(zxid))))
    }
}

/// Whether a request uses a zxid, even when it fails.
fn is_logged(op: OpCode) -> bool {
    use OpCode::*;
    matches!(op, Create | Create2 | CreateContainer | CreateTtl | Delete | SetData | SetAcl | Multi | CloseSession)
}
