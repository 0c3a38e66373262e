//! The connections between clients and members.
//!
//! Their delays are short, or else last for ever. No server can protect a lock holder from a reply that is held up in
//! the network for long and then arrives, since the client takes it as a sign of life. What a slow client
//! leaves in its buffers is another matter: see [`SlowReader`].

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::task::Waker;

use quorate_member::{Connection, Flow, Now, Peer};

use crate::agenda::Instant;
use crate::checks::Verdict;
use crate::client::SlowReader;
use crate::node::Life;
use crate::plan::one_in;
use crate::process::{Flag, Process};
use crate::world::{Event, World};

pub struct Socket {
    pub client: usize,
    pub server: Life,
    /// Nothing more passes in either direction, and neither end is told.
    pub severed: bool,
    pub slow: Option<SlowReader>,
    /// It takes nothing from the member for now.
    pub is_full: bool,
    /// Closing the member's end resets it, even if that is done by killing the member.
    resets: bool,
    server_due: Instant,
    client_due: Instant,
}

/// A member's end of a socket.
pub struct Served {
    connection: Connection,
    unread: Vec<u8>,
    ended: bool,
    woken: Arc<Flag>,
    waker: Waker,
}

impl World {
    /// Returns `None` if nothing listens there.
    pub fn connect(&mut self, client: usize, node: usize) -> Option<usize> {
        let now = self.nodes[node].clock(self.now);
        let process = self.nodes[node].process.as_mut()?;
        let peer =
            Peer { address: SocketAddr::from((Ipv4Addr::LOCALHOST, client as u16)), secure: false, subject: None };
        let connection = Connection::accept(process.member.shared(), peer, now).ok()?;
        let (socket, woken) = (self.sockets.len(), Arc::<Flag>::default());
        let waker = Waker::from(woken.clone());
        process.connections.insert(socket, Served { connection, unread: Vec::new(), ended: false, woken, waker });
        let server = process.life;
        let (server_due, client_due) = (self.now, self.now);
        self.sockets.push(Socket {
            client,
            server,
            severed: false,
            slow: None,
            is_full: false,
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
            self.agenda.add(*due, Event::ToServer { socket, bytes });
        }
    }

    pub fn send_to_client(&mut self, socket: usize, bytes: Option<Vec<u8>>) {
        let Socket { client_due: due, slow, .. } = &mut self.sockets[socket];
        slow.iter_mut().for_each(|reader| reader.closed |= bytes.is_none());
        *due = (self.now + self.random.u64(1..=self.plan.network_latency)).max(*due);
        self.agenda.add(*due, Event::ToClient { socket, bytes });
    }

    pub fn deliver_to_client(&mut self, socket: usize, bytes: Option<Vec<u8>>) -> Verdict {
        match &mut self.sockets[socket] {
            Socket { severed: true, .. } => {}
            Socket { slow: Some(reader), resets, .. } => reader.handle_arrival(bytes, *resets, self.now),
            Socket { slow: None, .. } => self.hear(socket, bytes)?,
        }
        Ok(())
    }

    pub fn deliver_to_server(&mut self, socket: usize, bytes: Option<Vec<u8>>) -> Verdict {
        let Socket { server, severed, .. } = self.sockets[socket];
        let served = self.process(server).and_then(|process| process.connections.get_mut(&socket));
        let Some(served) = served.filter(|_| !severed) else { return Ok(()) };
        match bytes {
            Some(bytes) => served.unread.extend(bytes),
            None => served.ended = true,
        }
        self.wake_connection(socket)
    }

    pub fn wake_connection(&mut self, socket: usize) -> Verdict {
        let server = self.sockets[socket].server;
        let Some(served) = self.process(server).and_then(|process| process.connections.get(&socket)) else {
            return Ok(());
        };
        served.waker.wake_by_ref();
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
        process.connections.retain(|&socket, served| {
            let (mut is_due, mut is_open) = (served.woken.take(), true);
            while is_due && is_open {
                let flow = served.connection.poll(now, &served.waker);
                self.sockets[socket].resets = served.connection.is_behind();
                is_due = served.woken.take() | self.send_output(socket, &mut served.connection);
                match flow {
                    Flow::Read | Flow::Listen if !served.unread.is_empty() => {
                        let length = served.connection.read_limit().min(served.unread.len());
                        served.connection.handle_input(served.unread.drain(..length).as_slice());
                        is_due = true;
                    }
                    Flow::Read => is_open = !served.ended,
                    Flow::Listen | Flow::Wait => {}
                    Flow::Closed | Flow::Reset => is_open = false,
                }
            }
            if !is_open {
                self.send_to_client(socket, None);
            }
            is_open
        });
    }
}
