//! SNAP: the leader's snapshot file, sent in acknowledged chunks. The follower installs it whole, reopens its disk,
//! and comes back for the rest by DIFF.

use std::collections::VecDeque;

use crate::follower::{Follower, Stage};
use crate::node::Node;
use crate::{Cause, Chunk, Effect, Message, Read, StreamId, Ticket, Write, Zxid};

/// The leader's side.
#[derive(Debug)]
pub(crate) struct Transfer {
    /// The follower may hold committed entries up to here, which an older snapshot would take from it.
    beyond: Zxid,
    zxid: Option<Zxid>,
    sent_bytes: u64,
    acked_bytes: u64,
    reading: bool,
    finished: bool,
}

impl Transfer {
    pub fn beyond(beyond: Zxid) -> Self {
        Self { beyond, zxid: None, sent_bytes: 0, acked_bytes: 0, reading: false, finished: false }
    }

    pub fn pump(&mut self, node: &mut Node, stream: StreamId) {
        if self.reading || self.finished || self.sent_bytes - self.acked_bytes >= node.settings.window_bytes as u64 {
            return;
        }
        self.reading = true;
        let read = Read::Snapshot { zxid: self.zxid, offset: self.sent_bytes, max_bytes: node.settings.message_bytes };
        node.effects.push_back(Effect::Read { stream, read });
    }

    pub fn send(&mut self, node: &mut Node, stream: StreamId, chunk: Chunk) -> Result<(), Cause> {
        if chunk.zxid <= self.beyond {
            return Err(Cause::Unreadable);
        }
        self.reading = false;
        self.zxid = Some(chunk.zxid);
        self.sent_bytes += chunk.bytes.len() as u64;
        self.finished = chunk.last;
        node.send(stream, Message::Snapshot(chunk));
        Ok(())
    }

    pub fn acknowledge(&mut self, bytes: u64) -> Result<(), Cause> {
        if !(self.acked_bytes..=self.sent_bytes).contains(&bytes) {
            return Err(Cause::Violation);
        }
        self.acked_bytes = bytes;
        Ok(())
    }
}

/// The follower's side.
#[derive(Debug)]
pub(crate) struct Staging {
    zxid: Zxid,
    bytes: u64,
    /// Each chunk's write, and the length that it brings the file to.
    unwritten: VecDeque<(Ticket, u64)>,
}

impl Follower {
    pub fn handle_snapshot(&mut self, node: &mut Node, chunk: Chunk) -> Result<(), Cause> {
        // It may come at any time: a follower that lags can fall behind a purge.
        if matches!(self.stage, Stage::Promised | Stage::Receiving { .. }) && chunk.zxid > node.log.committed() {
            self.stage = Stage::Staging(Staging { zxid: chunk.zxid, bytes: 0, unwritten: VecDeque::new() });
        }
        let Stage::Staging(staging) = &mut self.stage else { return Err(Cause::Violation) };
        if (chunk.zxid, chunk.offset) != (staging.zxid, staging.bytes) {
            return Err(Cause::Violation);
        }
        staging.bytes += chunk.bytes.len() as u64;
        let ticket = node.write(Write::StageSnapshot { offset: chunk.offset, bytes: chunk.bytes });
        staging.unwritten.push_back((ticket, staging.bytes));
        if chunk.last {
            self.stage = Stage::Installing(node.write(Write::InstallSnapshot { zxid: chunk.zxid }));
        }
        Ok(())
    }

    pub fn acknowledge_snapshot(&mut self, node: &mut Node) {
        let Stage::Staging(staging) = &mut self.stage else { return };
        while let Some((_, bytes)) = staging.unwritten.pop_front_if(|(ticket, _)| node.journal.is_complete(*ticket)) {
            node.send(self.stream, Message::AckSnapshot(bytes));
        }
    }
}
