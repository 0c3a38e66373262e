//! A member's clients, and the order of each one's requests: a read waits for the writes that were sent before it.

use std::collections::VecDeque;

use anyhow::Context;
use quorate_wire::{ConnectResponse, Decoder, Notification, OpCode, SessionId, encode_reply};

use crate::socket::{LENGTH_BYTES, Socket, frames};
use crate::tree::Tree;

/// An index that is never used twice, so a watch or a write may outlive its client.
pub type ClientId = u32;

const SESSION_TIMEOUT_MS: i32 = 40_000;

struct Client {
    socket: Socket,
    has_session: bool,
    /// For each write under way, how many bytes of `waiting_reads` follow it.
    writes: VecDeque<usize>,
    waiting_reads: Vec<u8>,
}

#[derive(Default)]
struct Connections {
    all: Vec<Option<Box<Client>>>,
    unflushed: Vec<ClientId>,
}

impl Connections {
    /// The client, if it is still there. The next flush sends what is added to its output.
    fn for_output(&mut self, id: ClientId) -> Option<&mut Client> {
        let client = self.all[id as usize].as_deref_mut()?;
        if client.socket.output.is_empty() {
            self.unflushed.push(id);
        }
        Some(client)
    }
}

pub struct Clients {
    connections: Connections,
    tree: Tree,
    zxid: i64,
}

fn parse(request: &[u8]) -> anyhow::Result<(i32, OpCode, Decoder<'_>)> {
    let mut body = Decoder(request);
    Ok((body.int()?, OpCode::from_code(body.int()?).context("an unknown opcode")?, body))
}

impl Clients {
    pub fn new() -> Self {
        Self { connections: Connections::default(), tree: Tree::new(), zxid: 0 }
    }

    pub fn next_id(&self) -> ClientId {
        self.connections.all.len() as ClientId
    }

    pub fn add(&mut self, socket: Socket) {
        let client = Client { socket, has_session: false, writes: VecDeque::new(), waiting_reads: Vec::new() };
        self.connections.all.push(Some(client.into()));
    }

    pub fn remove(&mut self, id: ClientId) {
        self.connections.all[id as usize] = None;
    }

    /// Answers reads, and passes writes to `submit`. An empty write stands for a new session.
    pub fn receive(&mut self, id: ClientId, buffer: &mut Vec<u8>, mut submit: impl FnMut(&[u8])) -> anyhow::Result<()> {
        let Some(client) = self.connections.all[id as usize].as_deref_mut() else { return Ok(()) };
        let Ok(input) = client.socket.receive(buffer) else {
            self.remove(id);
            return Ok(());
        };
        for frame in frames(input) {
            if !std::mem::replace(&mut client.has_session, true) {
                client.writes.push_back(0);
                submit(&[]);
                continue;
            }
            let (xid, op, body) = parse(&frame[LENGTH_BYTES..])?;
            if matches!(op, OpCode::SetData | OpCode::Create | OpCode::Delete | OpCode::CloseSession) {
                client.writes.push_back(0);
                submit(&frame[LENGTH_BYTES..]);
            } else if let Some(bytes) = client.writes.back_mut() {
                *bytes += frame.len();
                client.waiting_reads.extend_from_slice(frame);
            } else {
                encode_reply(xid, self.zxid, &self.tree.read(op, body, id), &mut client.socket.output);
            }
        }
        Ok(())
    }

    /// Applies a committed write. `origin` is its client, if that is one of this member's.
    pub fn apply(&mut self, write: &[u8], origin: Option<ClientId>) -> anyhow::Result<()> {
        self.zxid += 1;
        let (zxid, connections) = (self.zxid, &mut self.connections);
        let reply = if write.is_empty() {
            None
        } else {
            let (xid, op, body) = parse(write)?;
            let notify = |notification: Notification<'_>, watchers: &[ClientId]| {
                let mut event = Vec::new();
                notification.encode(zxid, &mut event);
                for &watcher in watchers {
                    if let Some(client) = connections.for_output(watcher) {
                        client.socket.output.extend_from_slice(&event);
                    }
                }
            };
            Some((xid, self.tree.write(op, body, notify)))
        };
        let Some((id, client)) = origin.and_then(|id| Some((id, connections.for_output(id)?))) else { return Ok(()) };
        let output = &mut client.socket.output;
        match reply {
            Some((xid, outcome)) => encode_reply(xid, zxid, &outcome, output),
            None => ConnectResponse {
                timeout_ms: SESSION_TIMEOUT_MS,
                session: SessionId(zxid),
                password: Default::default(),
                read_only: Some(false),
            }
            .encode(output),
        }
        let released = client.writes.pop_front().expect("the write was submitted");
        for frame in frames(&client.waiting_reads[..released]) {
            let (xid, op, body) = parse(&frame[LENGTH_BYTES..])?;
            encode_reply(xid, zxid, &self.tree.read(op, body, id), output);
        }
        client.waiting_reads.drain(..released);
        Ok(())
    }

    pub fn flush(&mut self, id: ClientId) {
        if self.connections.all[id as usize].as_mut().is_some_and(|client| client.socket.flush().is_err()) {
            self.remove(id);
        }
    }

    /// Sends the replies and events of the writes that were applied.
    pub fn flush_all(&mut self) {
        for index in 0..self.connections.unflushed.len() {
            self.flush(self.connections.unflushed[index]);
        }
        self.connections.unflushed.clear();
    }
}
