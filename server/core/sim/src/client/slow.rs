//! Clients that read slowly, and the buffers that fill up in front of them.

use std::collections::VecDeque;

use fastrand::Rng;
use quorate_wire::{Read, Request};
use tracing::info;

use super::{Purpose, Stage};
use crate::Probe;
use crate::checks::{CheckResult, ensure};
use crate::plan::{HEARTBEAT_MS, SLOWEST_READ_BYTES_PER_MS, pick};
use crate::time::{Instant, MS};
use crate::world::{Event, World};

const STEP_MS: u64 = 10;
const STEP_BYTES: usize = (STEP_MS * SLOWEST_READ_BYTES_PER_MS) as usize;
/// A shorter session may be lost to the ordinary delays of a report.
const ROBUST_TIMEOUT: u64 = 900 * MS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// Its buffers drain within half of the margin between its read timeout and its session's expiry, so it is safe
    /// whatever happens to its member. Like the C client, it sends no ping while it awaits a reply. With
    /// `misses_close`, it is never told that the connection has closed.
    Shallow { misses_close: bool },
    /// Its buffers take longer to drain than its session timeout, and it pings on time. Only a reset can protect it, so
    /// the simulator disconnects it when its member is paused or unreachable and cannot send one.
    Deep,
}

pub struct SlowReader {
    kind: Kind,
    capacity_bytes: usize,
    /// What the member has written and the client has not read, in flight or not.
    held_bytes: usize,
    /// As in Linux, a full socket has no room until much of it has drained.
    full: bool,
    arrived: VecDeque<u8>,
    /// The member's end is closed, whether or not the client knows yet.
    pub closed: bool,
    end: Option<End>,
    /// It stays slow when the faults have stopped.
    stays_slow: bool,
}

#[derive(Clone, Copy)]
struct End {
    at: Instant,
    is_reset: bool,
}

impl SlowReader {
    pub fn random(random: &mut Rng) -> Self {
        let kind = if random.bool() { Kind::Deep } else { Kind::Shallow { misses_close: random.bool() } };
        Self {
            kind,
            capacity_bytes: if kind == Kind::Deep { pick(random, &[100, 320]) } else { 6 } * STEP_BYTES,
            held_bytes: 0,
            full: false,
            arrived: VecDeque::new(),
            closed: false,
            end: None,
            stays_slow: false,
        }
    }

    /// Whether the client is too busy to send anything new.
    pub fn is_busy(&self, awaits_replies: bool) -> bool {
        self.held_bytes > 0 || awaits_replies && self.kind != Kind::Deep
    }

    /// How many of these bytes the socket takes, unless it is full.
    pub fn accept(&mut self, bytes: usize) -> Option<usize> {
        let taken = (!self.full).then(|| bytes.min(self.capacity_bytes - self.held_bytes))?;
        self.held_bytes += taken;
        self.full = self.held_bytes == self.capacity_bytes;
        Some(taken)
    }

    /// `None` is the end of the stream.
    pub fn handle_arrival(&mut self, bytes: Option<Vec<u8>>, is_reset: bool, now: Instant) {
        match bytes {
            Some(bytes) => self.arrived.extend(bytes),
            None if self.kind == (Kind::Shallow { misses_close: true }) => {}
            None => self.end = Some(End { at: now, is_reset }),
        }
    }

    fn read(&mut self, limit: usize) -> Vec<u8> {
        let bytes: Vec<_> = self.arrived.drain(..limit.min(self.arrived.len())).collect();
        self.held_bytes = self.held_bytes.saturating_sub(bytes.len());
        self.full &= self.held_bytes > self.capacity_bytes / 2;
        bytes
    }

    /// What has arrived can be read even after a reset, but a write fails. The first write after an orderly close
    /// succeeds, and provokes a reset.
    fn has_failed(&mut self, sent_at: Instant, now: Instant) -> bool {
        match self.end {
            Some(_) if self.arrived.is_empty() => true,
            Some(end) if sent_at > end.at => {
                self.end = Some(End { at: now, is_reset: true });
                end.is_reset
            }
            _ => false,
        }
    }
}

/// Requests with long replies. The `sync` lets the member take them all at once, and then nothing more for a while.
pub fn scan(reads: usize) -> Vec<Request<'static>> {
    let read = Request::Read(Read::Exists { path: "/".into(), watch: false });
    std::iter::once(Request::Sync { path: Some("/".into()) }).chain(std::iter::repeat_n(read, reads)).collect()
}

impl World {
    pub fn slow_down(&mut self, socket: usize, reader: SlowReader) {
        info!("{} c{} reads slowly: {:?}", self.now, self.sockets[socket].client, reader.kind);
        self.sockets[socket].slow = Some(reader);
        self.queue.schedule(self.now + STEP_MS * MS, Event::ReadSlowly(socket));
    }

    pub fn read_slowly(&mut self, id: usize) -> CheckResult {
        let socket = &mut self.sockets[id];
        let (index, node) = (socket.client, &self.nodes[socket.server.node]);
        let link = self.clients[index].link.as_ref().filter(|link| link.socket == id);
        let (Some(link), Some(reader)) = (link, &mut socket.slow) else { return Ok(()) };
        let is_kept = node.keeper.as_ref().is_some_and(|keeper| keeper.sockets.contains_key(&id));
        let is_running = is_kept || node.pid() == Some(socket.server) && self.now >= node.paused_until;
        let is_exempt = reader.kind == Kind::Deep && (socket.severed || !is_running && !reader.closed);
        if is_exempt || reader.has_failed(link.sent_at, self.now) {
            self.disconnect(index);
            return Ok(());
        }
        let pings = reader.kind == Kind::Deep && self.now >= link.sent_at + link.timeout / 3;
        let (recovers, was_full) = (self.faults_stopped && !reader.stays_slow, reader.full);
        let bytes = reader.read(if recovers { usize::MAX } else { STEP_BYTES });
        let made_room = was_full && !reader.full;
        if recovers && reader.held_bytes == 0 && !reader.closed {
            socket.slow = None;
        } else {
            self.queue.schedule(self.now + STEP_MS * MS, Event::ReadSlowly(id));
        }
        if pings {
            self.send_requests(index, vec![Request::Ping], Purpose::Other);
        }
        if !bytes.is_empty() {
            self.receive_at_client(id, Some(bytes))?;
        }
        if made_room {
            self.coverage.hit(Probe::FullSocket);
            self.wake_connection(id)?;
        }
        Ok(())
    }

    /// A client that sends no ping while it reads shows that it is alive only by making room in its socket. This one
    /// does so just before each lease ends, and must keep its connection.
    pub fn read_slowly_without_pings(&mut self) -> CheckResult {
        let link = self.clients[0].link.as_ref().expect("it has just written");
        let (socket, timeout) = (link.socket, link.timeout);
        let interval_ms = timeout / MS / 3 + HEARTBEAT_MS - 2 * STEP_MS;
        let reader = SlowReader {
            kind: Kind::Shallow { misses_close: false },
            capacity_bytes: (2 * interval_ms * SLOWEST_READ_BYTES_PER_MS) as usize,
            stays_slow: true,
            ..SlowReader::random(&mut self.random)
        };
        self.slow_down(socket, reader);
        self.send_requests(0, scan(45), Purpose::Other);

        self.run_for(timeout)?;

        let is_kept = self.sockets[socket].slow.as_ref().is_some_and(|reader| !reader.closed);
        ensure!(is_kept, "service", "a client lost its connection, though it kept making room in its socket");
        self.abandon_session(0);
        Ok(())
    }

    /// With nothing else wrong, a client keeps its connection through replies that take it several timeouts to read.
    /// When its member is then cut off, it learns of that before its session expires.
    pub fn read_a_backlog_slowly(&mut self) -> CheckResult {
        let link = self.clients[0].link.as_ref();
        let link = link.filter(|link| link.stage == Stage::Open && link.timeout >= ROBUST_TIMEOUT);
        let Some((socket, timeout)) = link.map(|link| (link.socket, link.timeout)) else { return Ok(()) };
        let reader = SlowReader { stays_slow: true, ..SlowReader::random(&mut self.random) };
        self.slow_down(socket, reader);
        self.send_requests(0, scan(45), Purpose::Other);

        self.run_for(2 * timeout)?;

        self.coverage.hit(Probe::SlowReaderKept);
        let is_kept = self.sockets[socket].slow.as_ref().is_some_and(|reader| !reader.closed)
            && self.clients[0].link.as_ref().is_some_and(|link| link.socket == socket);
        ensure!(is_kept, "locks", "a client lost its connection only because it reads slowly");

        let (node, duration) = (self.sockets[socket].server.node, 2 * timeout);
        self.send_requests(0, scan(45), Purpose::Other);
        self.cut(self.now + duration, |from, to| from == node || to == node);
        self.run_for(duration)
    }
}
