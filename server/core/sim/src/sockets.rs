//! The connections between clients and members.
//!
//! Delays are either short or infinite. No server can protect a lock holder from a reply that the network delivers very
//! late, since the client takes it as proof that its session is alive. Replies that wait in a slow client's own buffers
//! are simulated: see [`SlowReader`].

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::task::Waker;

use quorate_member::{Connection, Flow, Now, Peer};

use crate::Probe;
use crate::checks::CheckResult;
use crate::client::SlowReader;
use crate::node::ProcessId;
use crate::plan::one_in;
use crate::process::{Process, WakeFlag};
use crate::restarts::FrozenSocket;
use crate::time::Instant;
use crate::world::{Event, World};

pub struct Socket {
    pub client: usize,
    pub server: ProcessId,
    /// Nothing more passes in either direction, and neither end is told.
    pub severed: bool,
    pub slow: Option<SlowReader>,
    /// The send buffer is full, so the member cannot write to it.
    pub is_full: bool,
    /// It has passed from one process to another.
    pub was_resumed: bool,
    /// Closing the member's end resets it, even if that is done by killing the member.
    resets: bool,
    server_due: Instant,
    client_due: Instant,
}

/// A member's end of a socket.
pub struct ServerEnd {
    connection: Connection,
    unread: Unread,
    woken: Arc<WakeFlag>,
    waker: Waker,
}

/// What the kernel holds for whichever process has the socket.
#[derive(Default)]
pub struct Unread {
    bytes: Vec<u8>,
    ended: bool,
}

impl ServerEnd {
    pub fn new(connection: Connection, unread: Unread) -> Self {
        let woken = Arc::<WakeFlag>::default();
        Self { connection, unread, waker: Waker::from(woken.clone()), woken }
    }

    pub fn wake(&self) {
        self.waker.wake_by_ref();
    }
}

impl World {
    /// Returns `None` if nothing listens there.
    pub fn connect(&mut self, client: usize, node: usize) -> Option<usize> {
        let now = self.nodes[node].clock(self.now);
        let process = self.nodes[node].process.as_mut()?;
        let peer =
            Peer { address: SocketAddr::from((Ipv4Addr::LOCALHOST, client as u16)), secure: false, subject: None };
        let connection = Connection::accept(process.member.shared(), peer, now).ok()?;
        let socket = self.sockets.len();
        process.connections.insert(socket, ServerEnd::new(connection, Unread::default()));
        let server = process.pid;
        let (server_due, client_due) = (self.now, self.now);
        self.sockets.push(Socket {
            client,
            server,
            severed: false,
            slow: None,
            is_full: false,
            was_resumed: false,
            resets: false,
            server_due,
            client_due,
        });
        Some(socket)
    }

    pub fn send_to_server(&mut self, socket: usize, mut bytes: Option<Vec<u8>>) {
        let split = bytes.as_mut().filter(|_| one_in(&mut self.random, 8));
        let rest = split.map(|bytes| bytes.split_off(self.random.usize(..bytes.len())));
        for bytes in std::iter::once(bytes).chain(rest.map(Some)) {
            let due = &mut self.sockets[socket].server_due;
            *due = (self.now + self.random.u64(1..=self.plan.network_latency)).max(*due);
            self.queue.schedule(*due, Event::ToServer { socket, bytes });
        }
    }

    pub fn send_to_client(&mut self, socket: usize, bytes: Option<Vec<u8>>) {
        let Socket { client_due: due, slow, .. } = &mut self.sockets[socket];
        slow.iter_mut().for_each(|reader| reader.closed |= bytes.is_none());
        *due = (self.now + self.random.u64(1..=self.plan.network_latency)).max(*due);
        self.queue.schedule(*due, Event::ToClient { socket, bytes });
    }

    pub fn deliver_to_client(&mut self, socket: usize, bytes: Option<Vec<u8>>) -> CheckResult {
        match &mut self.sockets[socket] {
            Socket { severed: true, .. } => {}
            Socket { slow: Some(reader), resets, .. } => reader.handle_arrival(bytes, *resets, self.now),
            Socket { slow: None, .. } if self.takeover.is_some() => self.receive_from_member(socket, bytes)?,
            Socket { slow: None, .. } => self.receive_at_client(socket, bytes)?,
        }
        Ok(())
    }

    pub fn deliver_to_server(&mut self, socket: usize, bytes: Option<Vec<u8>>) -> CheckResult {
        let Socket { server, severed, .. } = self.sockets[socket];
        let node = &mut self.nodes[server.node];
        let served = node.process.as_mut().and_then(|process| Some(&mut process.connections.get_mut(&socket)?.unread));
        let unread = served.or_else(|| Some(&mut node.keeper.as_mut()?.sockets.get_mut(&socket)?.unread));
        let Some(unread) = unread.filter(|_| !severed) else { return Ok(()) };
        match bytes {
            Some(bytes) => unread.bytes.extend(bytes),
            None => unread.ended = true,
        }
        self.wake_connection(socket)
    }

    pub fn wake_connection(&mut self, socket: usize) -> CheckResult {
        let server = self.sockets[socket].server;
        let Some(server_end) = self.process(server).and_then(|process| process.connections.get(&socket)) else {
            return Ok(());
        };
        server_end.wake();
        self.wake(server)
    }

    /// Returns whether anything changed.
    fn send_output(&mut self, socket: usize, connection: &mut Connection) -> bool {
        let (offered, was_blocked) = (connection.output().len(), connection.is_blocked());
        if offered == 0 && !was_blocked {
            return false;
        }
        let Socket { slow, is_full, .. } = &mut self.sockets[socket];
        let Some(taken) = slow.as_mut().map_or((!*is_full).then_some(offered), |slow| slow.accept(offered)) else {
            connection.handle_blocked();
            return !was_blocked;
        };
        if taken > 0 {
            self.send_to_client(socket, Some(connection.output()[..taken].to_vec()));
        }
        connection.handle_sent(taken);
        taken > 0 || connection.is_blocked() != was_blocked
    }

    pub fn serve_connections(&mut self, process: &mut Process, now: Now) {
        process.connections.retain(|&socket, server_end| {
            let (mut is_due, mut is_open) = (server_end.woken.take(), true);
            while is_due && is_open {
                let flow = server_end.connection.poll(now, &server_end.waker);
                self.sockets[socket].resets = server_end.connection.is_behind();
                if flow == Flow::Frozen {
                    if let Some(frozen) = server_end.connection.freeze() {
                        let unread = std::mem::take(&mut server_end.unread);
                        process.frozen.insert(socket, FrozenSocket::new(&frozen, unread));
                        return false;
                    }
                    self.coverage.hit(Probe::ConnectionNotFrozen);
                }
                is_due = server_end.woken.take() | self.send_output(socket, &mut server_end.connection);
                match flow {
                    Flow::Read | Flow::ReadWhileSending if !server_end.unread.bytes.is_empty() => {
                        let length = server_end.connection.read_limit().min(server_end.unread.bytes.len());
                        server_end.connection.handle_input(server_end.unread.bytes.drain(..length).as_slice());
                        is_due = true;
                    }
                    Flow::Read => is_open = !server_end.unread.ended,
                    Flow::ReadWhileSending | Flow::Wait => {}
                    Flow::Closed | Flow::Reset | Flow::Frozen => is_open = false,
                }
            }
            if !is_open {
                self.send_to_client(socket, None);
            }
            is_open
        });
    }
}
