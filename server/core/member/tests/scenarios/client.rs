//! A client that sends exactly what a scenario tells it to, and records each reply and event as a line of text.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Wake, Waker};

use bytes::{Bytes, BytesMut};
use quorate_member::{Connection, Flow, Now, Peer};
use quorate_wire::{
    ANY_VERSION, ConnectRequest, ConnectResponse, Create, CreateMode, Dialect, Notification, OpCode, Read, ReplyHeader,
    Request, Response, Write, split_frame, xid,
};
use quorate_zab::Time;

use crate::ensemble::Ensemble;

pub const TIMEOUT_MS: u64 = 6_000;

#[derive(Clone, Copy)]
pub struct Client(usize);

pub struct Socket {
    pub member: u64,
    pub connection: Option<Connection>,
    /// The connection's record, between a freeze and a resume.
    pub frozen: Option<Bytes>,
    pub dialect: Dialect,
    /// What the client has written and the member has not read.
    pub unread: BytesMut,
    /// Whether the client takes what it is sent.
    pub reading: bool,
    /// It stops reading once it has received this much in all.
    pub stops_after_bytes: Option<usize>,
    pub session: Option<ConnectResponse>,
    pub last_heard: Time,
    /// Every byte that the member has sent.
    pub received: Vec<u8>,
    /// A frame may come in pieces.
    partial: BytesMut,
    heard: Vec<String>,
    asked: VecDeque<(i32, OpCode)>,
    last_xid: i32,
    flow: Flow,
    wake_flag: Arc<WakeFlag>,
}

/// A connection is polled only when a real driver would, so a lost wake-up fails a scenario.
struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl Socket {
    /// Returns whether anything happened.
    pub fn pump(&mut self, now: Now) -> bool {
        let Some(connection) = &mut self.connection else { return false };
        let mut due =
            self.wake_flag.0.swap(false, Relaxed) || connection.resume_at().is_some_and(|at| at <= now.monotonic);
        if matches!(self.flow, Flow::Read | Flow::ReadWhileSending) && !self.unread.is_empty() {
            connection.handle_input(&self.unread.split_to(self.unread.len().min(connection.read_limit())));
            due = true;
        }
        let room = self.stops_after_bytes.map_or(usize::MAX, |limit| limit - self.received.len());
        let room = if self.reading { room } else { 0 };
        let output = connection.output()[..room.min(connection.output().len())].to_vec();
        if !output.is_empty() {
            connection.handle_sent(output.len());
            self.last_heard = now.monotonic;
            self.received.extend_from_slice(&output);
            due = true;
        } else if room > 0 && connection.is_blocked() {
            connection.handle_sent(0);
            due = true;
        } else if !connection.output().is_empty() && !connection.is_blocked() {
            connection.handle_blocked();
            due = true;
        }
        if due {
            self.flow = connection.poll(now, &Waker::from(self.wake_flag.clone()));
        }
        if self.flow == Flow::Frozen {
            self.frozen = connection.freeze().map(|frozen| frozen.encode());
        }
        if matches!(self.flow, Flow::Closed | Flow::Reset | Flow::Frozen) {
            self.connection = None;
        }
        self.partial.extend_from_slice(&output);
        while let Some(length) = split_frame(&self.partial, usize::MAX).unwrap().map(|frame| frame.body.len()) {
            let frame = self.partial.split_to(4 + length);
            self.handle_frame(&frame[4..]);
        }
        due
    }

    pub fn resume(&mut self, connection: Option<Connection>) {
        (self.connection, self.flow) = (connection, Flow::Wait);
        self.wake_flag.0.store(true, Relaxed);
    }

    fn handle_frame(&mut self, frame: &[u8]) {
        if self.session.is_none() {
            self.session = Some(ConnectResponse::decode(frame).unwrap());
            return;
        }
        let (header, body) = ReplyHeader::decode(&frame[self.dialect.extra_bytes()..]).unwrap();
        if header.xid == xid::NOTIFICATION {
            let Notification { event, path } = Notification::decode(body).unwrap();
            return self.heard.push(format!("{event:?} {path}"));
        }
        let (xid, op) = self.asked.pop_front().expect("a reply answers a request");
        assert_eq!(header.xid, xid, "replies come in order");
        let text = |bytes: Option<&[u8]>| String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned();
        self.heard.push(match header.error.map_or_else(|| Ok(Response::decode(op, body).unwrap()), Err) {
            Ok(Response::Created { path, .. }) => path.to_owned(),
            Ok(Response::Data { data: Some(data), .. }) if data.len() > 1_000 => format!("{} bytes", data.len()),
            Ok(Response::Data { data, .. } | Response::Sasl { token: data }) => text(data),
            Ok(Response::Stat(stat)) => format!("version {}", stat.version),
            Ok(Response::Children { mut names, .. }) => {
                names.sort_unstable();
                names.join(" ")
            }
            Ok(_) => "ok".to_owned(),
            Err(error) => format!("{error:?}"),
        });
    }
}

pub fn peer() -> Peer {
    Peer { address: ([10, 0, 0, 1], 40_000).into(), secure: false, subject: None }
}

pub fn handshake() -> ConnectRequest<'static> {
    ConnectRequest { timeout_ms: TIMEOUT_MS as i32, ..ConnectRequest::default() }
}

pub fn resuming(session: &ConnectResponse) -> ConnectRequest<'_> {
    ConnectRequest { session: session.session, password: &session.password, ..handshake() }
}

impl Ensemble {
    pub fn socket(&mut self, client: Client) -> &mut Socket {
        &mut self.sockets[client.0]
    }

    /// Connects and sends nothing.
    pub fn dial(&mut self, member: u64, peer: Peer) -> Client {
        self.sockets.push(Socket {
            member,
            connection: Some(Connection::accept(self.shared(member), peer, self.now).unwrap()),
            frozen: None,
            dialect: Dialect::Standard,
            unread: BytesMut::new(),
            reading: true,
            stops_after_bytes: None,
            session: None,
            last_heard: self.now.monotonic,
            received: Vec::new(),
            partial: BytesMut::new(),
            heard: Vec::new(),
            asked: VecDeque::new(),
            last_xid: 0,
            flow: Flow::Read,
            wake_flag: Arc::new(WakeFlag(true.into())),
        });
        Client(self.sockets.len() - 1)
    }

    /// Sends a handshake, and waits for nothing.
    pub fn send_handshake(&mut self, member: u64, request: ConnectRequest<'_>) -> Client {
        let client = self.dial(member, peer());
        let mut frame = Vec::new();
        request.encode(&mut frame);
        self.socket(client).unread.extend_from_slice(&frame);
        client
    }

    /// Waits for the answer to a handshake; `None` if the connection closes without one.
    pub fn session(&mut self, client: Client) -> Option<ConnectResponse> {
        self.until("a session", |ensemble| ensemble.sockets[client.0].session.is_some() || ensemble.is_closed(client));
        self.socket(client).session
    }

    pub fn connect(&mut self, member: u64) -> Client {
        let client = self.send_handshake(member, handshake());
        assert!(!self.session(client).unwrap().is_expired());
        client
    }

    pub fn is_closed(&self, client: Client) -> bool {
        self.sockets[client.0].connection.is_none() && self.sockets[client.0].frozen.is_none()
    }

    pub fn send<'a>(&mut self, client: Client, requests: impl IntoIterator<Item = Request<'a>>) {
        let socket = self.socket(client);
        for request in requests {
            socket.last_xid += 1;
            let xid = if request == Request::Ping { xid::PING } else { socket.last_xid };
            let mut frame = Vec::new();
            socket.dialect.encode_frame(xid.into(), &mut frame, |xid, out| request.encode(xid, out));
            socket.unread.extend_from_slice(&frame);
            socket.asked.push_back((xid, request.opcode()));
        }
    }

    /// What has come since the last call, with no time passing.
    pub fn heard(&mut self, client: Client) -> Vec<String> {
        self.settle();
        std::mem::take(&mut self.socket(client).heard)
    }

    /// What has come once every request is answered, or the connection has closed.
    pub fn answers(&mut self, client: Client) -> Vec<String> {
        self.until("replies", |ensemble| ensemble.sockets[client.0].asked.is_empty() || ensemble.is_closed(client));
        self.heard(client)
    }

    pub fn ask<'a>(&mut self, client: Client, requests: impl IntoIterator<Item = Request<'a>>) -> Vec<String> {
        self.send(client, requests);
        self.answers(client)
    }
}

pub fn create_as<'a>(path: &'a str, data: &'a str, mode: CreateMode) -> Request<'a> {
    Request::Write(Write::Create(Create::new(path, data.as_bytes(), mode)))
}

pub fn create<'a>(path: &'a str, data: &'a str) -> Request<'a> {
    create_as(path, data, CreateMode::Persistent)
}

pub fn ephemeral(path: &str) -> Request<'_> {
    create_as(path, "", CreateMode::Ephemeral)
}

pub fn sequential(path: &str) -> Request<'_> {
    create_as(path, "", CreateMode::PersistentSequential)
}

pub fn set<'a>(path: &'a str, data: &'a str) -> Request<'a> {
    Request::Write(Write::SetData { path: path.into(), data: Some(data.as_bytes()), version: ANY_VERSION })
}

pub fn delete(path: &str) -> Request<'_> {
    Request::Write(Write::Delete { path: path.into(), version: ANY_VERSION })
}

pub fn get(path: &str) -> Request<'_> {
    Request::Read(Read::GetData { path: path.into(), watch: false })
}

pub fn watch(path: &str) -> Request<'_> {
    Request::Read(Read::Exists { path: path.into(), watch: true })
}

pub fn children(path: &str, watch: bool) -> Request<'_> {
    Request::Read(Read::GetChildren { path: path.into(), watch })
}

pub fn sync() -> Request<'static> {
    Request::Sync { path: Some("/".into()) }
}

pub fn digest(credential: &str) -> Request<'_> {
    Request::Auth { scheme: "digest".into(), credential: credential.as_bytes() }
}

pub const NOTHING: [&str; 0] = [];
