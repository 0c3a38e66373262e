//! A client that never reconnects, so that an answer proves that its connection survived.

use std::collections::VecDeque;
use std::io::{self, BufReader, Read as _, Write as _};
use std::net::{SocketAddr, TcpStream};

use quorate_wire::{
    ANY_VERSION, ConnectRequest, ConnectResponse, Create, CreateMode, ErrorCode, EventType, Notification, OpCode, Read,
    ReplyHeader, Request, Response, Stat, Write, xid,
};

use super::{WAIT_TIMEOUT, eventually};

const SESSION_TIMEOUT_MS: i32 = 300_000;

pub struct Client {
    socket: BufReader<TcpStream>,
    pub session: ConnectResponse,
    last_xid: i32,
    unanswered: VecDeque<(i32, OpCode)>,
    events: VecDeque<(EventType, String)>,
}

pub struct Reply {
    op: OpCode,
    pub error: Option<ErrorCode>,
    body: Vec<u8>,
}

impl Reply {
    #[track_caller]
    pub fn response(&self) -> Response<'_> {
        assert_eq!(self.error, None, "{:?} failed", self.op);
        Response::decode(self.op, &self.body).unwrap()
    }

    #[track_caller]
    pub fn stat(&self) -> Stat {
        match self.response() {
            Response::Stat(stat) | Response::Data { stat, .. } => stat,
            other => panic!("{other:?} has no Stat"),
        }
    }
}

pub fn create<'a>(path: &'a str, data: &'a [u8], mode: CreateMode) -> Request<'a> {
    Request::Write(Write::Create(Create::new(path, data, mode)))
}

pub fn set<'a>(path: &'a str, data: &'a [u8]) -> Request<'a> {
    Request::Write(Write::SetData { path: path.into(), data: Some(data), version: ANY_VERSION })
}

pub fn get(path: &str) -> Request<'_> {
    Request::Read(Read::GetData { path: path.into(), watch: false })
}

pub fn list(path: &str) -> Request<'_> {
    Request::Read(Read::GetChildren { path: path.into(), watch: false })
}

impl Client {
    /// A new session, as soon as the member grants one.
    pub fn connect(address: SocketAddr) -> Self {
        Self::connect_for(address, SESSION_TIMEOUT_MS)
    }

    pub fn connect_for(address: SocketAddr, timeout_ms: i32) -> Self {
        let request = ConnectRequest { timeout_ms, ..ConnectRequest::default() };
        eventually("a session is granted", || Self::handshake(address, &request).ok())
    }

    pub fn try_connect(address: SocketAddr) -> io::Result<Self> {
        Self::handshake(address, &ConnectRequest { timeout_ms: SESSION_TIMEOUT_MS, ..ConnectRequest::default() })
    }

    /// The member's verdict on an earlier session is in the result's `session`.
    pub fn resume(address: SocketAddr, earlier: &ConnectResponse) -> Self {
        let request = ConnectRequest {
            timeout_ms: earlier.timeout_ms,
            session: earlier.session,
            password: &earlier.password,
            ..ConnectRequest::default()
        };
        eventually("the member judges the session", || Self::handshake(address, &request).ok())
    }

    fn handshake(address: SocketAddr, request: &ConnectRequest) -> io::Result<Self> {
        let mut socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(WAIT_TIMEOUT))?;
        let mut bytes = Vec::new();
        request.encode(&mut bytes);
        socket.write_all(&bytes)?;
        let mut socket = BufReader::new(socket);
        let session = ConnectResponse::decode(&read_frame(&mut socket)?).unwrap();
        Ok(Self { socket, session, last_xid: 0, unanswered: VecDeque::new(), events: VecDeque::new() })
    }

    pub fn socket(&self) -> &TcpStream {
        self.socket.get_ref()
    }

    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        self.last_xid += 1;
        let xid = if matches!(request, Request::Ping) { xid::PING } else { self.last_xid };
        let mut bytes = Vec::new();
        request.encode(xid, &mut bytes);
        self.unanswered.push_back((xid, request.opcode()));
        self.socket().write_all(&bytes)
    }

    pub fn in_flight(&self) -> usize {
        self.unanswered.len()
    }

    /// The next reply, which must be to the oldest unanswered request.
    pub fn receive(&mut self) -> io::Result<Reply> {
        loop {
            if let Some(reply) = self.read_reply_or_event()? {
                return Ok(reply);
            }
        }
    }

    pub fn next_event(&mut self) -> (EventType, String) {
        while self.events.is_empty() {
            assert!(self.read_reply_or_event().unwrap().is_none());
        }
        self.events.pop_front().unwrap()
    }

    fn read_reply_or_event(&mut self) -> io::Result<Option<Reply>> {
        let frame = read_frame(&mut self.socket)?;
        let (header, body) = ReplyHeader::decode(&frame).unwrap();
        if header.xid == xid::NOTIFICATION {
            let notification = Notification::decode(body).unwrap();
            self.events.push_back((notification.event, notification.path.to_owned()));
            return Ok(None);
        }
        let (xid, op) = self.unanswered.pop_front().expect("a reply came to no request");
        assert_eq!(header.xid, xid, "replies are out of order");
        Ok(Some(Reply { op, error: header.error, body: body.to_vec() }))
    }

    pub fn try_call(&mut self, request: &Request) -> io::Result<Reply> {
        self.send(request)?;
        self.receive()
    }

    #[track_caller]
    pub fn call(&mut self, request: &Request) -> Reply {
        self.try_call(request).expect("the connection was cut")
    }

    /// Sends the requests ahead of their replies, and expects each to succeed.
    pub fn pipeline(&mut self, count: usize, mut send: impl FnMut(&mut Self, usize) -> io::Result<()>) {
        for index in 0..count {
            send(self, index).unwrap();
            while self.in_flight() > if index + 1 == count { 0 } else { 64 } {
                self.receive().unwrap().response();
            }
        }
    }

    #[track_caller]
    pub fn create(&mut self, path: &str, data: &str) {
        self.call(&create(path, data.as_bytes(), CreateMode::Persistent)).response();
    }

    #[track_caller]
    pub fn create_ephemeral(&mut self, path: &str) {
        self.call(&create(path, b"", CreateMode::Ephemeral)).response();
    }

    #[track_caller]
    pub fn set(&mut self, path: &str, data: &str) -> Stat {
        self.call(&set(path, data.as_bytes())).stat()
    }

    #[track_caller]
    pub fn watch(&mut self, path: &str) {
        self.call(&Request::Read(Read::GetData { path: path.into(), watch: true })).response();
    }

    /// A node's data as of a `sync`, if it exists.
    #[track_caller]
    pub fn read(&mut self, path: &str) -> Option<String> {
        let reply = self.call_after_sync(&get(path));
        if reply.error == Some(ErrorCode::NoNode) {
            return None;
        }
        let Response::Data { data, .. } = reply.response() else { unreachable!() };
        Some(String::from_utf8(data.unwrap_or_default().to_vec()).unwrap())
    }

    #[track_caller]
    pub fn stat(&mut self, path: &str) -> Stat {
        self.call_after_sync(&Request::Read(Read::Exists { path: path.into(), watch: false })).stat()
    }

    #[track_caller]
    pub fn children(&mut self, path: &str) -> Vec<String> {
        let reply = self.call_after_sync(&list(path));
        let Response::Children { names, .. } = reply.response() else { unreachable!() };
        names.into_iter().map(str::to_owned).collect()
    }

    #[track_caller]
    fn call_after_sync(&mut self, request: &Request) -> Reply {
        self.call(&Request::Sync { path: Some("/".into()) }).response();
        self.call(request)
    }
}

pub fn read_frame(socket: &mut impl io::Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut frame)?;
    Ok(frame)
}

/// Waits for the other side to close the socket, and returns what it sent first.
#[track_caller]
pub fn await_close(mut socket: &TcpStream) -> Vec<u8> {
    socket.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
    let mut bytes = Vec::new();
    if let Err(error) = socket.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), io::ErrorKind::ConnectionReset, "the socket stayed open");
    }
    bytes
}
