//! SNAP: the leader's snapshot file, sent in acknowledged chunks. The follower installs it whole, reopens its disk,
//! and comes back for the rest by DIFF.

use std::collections::VecDeque;

use crate::follower::{Follower, Stage};
use crate::local_member::LocalMember;
use crate::{Cause, Chunk, Effect, Message, Read, StreamId, Write, WriteId, Zxid};

/// The leader's side.
#[derive(Debug)]
pub(crate) struct SnapshotTransfer {
    /// The follower may hold committed entries up to here, which an older snapshot would take from it.
    beyond: Zxid,
    zxid: Option<Zxid>,
    sent_bytes: u64,
    acked_bytes: u64,
    reading: bool,
    finished: bool,
}

impl SnapshotTransfer {
    pub fn beyond(beyond: Zxid) -> Self {
        Self { beyond, zxid: None, sent_bytes: 0, acked_bytes: 0, reading: false, finished: false }
    }

    pub fn send_pending(&mut self, local: &mut LocalMember, stream: StreamId) {
        if self.reading || self.finished || self.sent_bytes - self.acked_bytes >= local.settings.window_bytes as u64 {
            return;
        }
        self.reading = true;
        let read = Read::Snapshot { zxid: self.zxid, offset: self.sent_bytes, max_bytes: local.settings.message_bytes };
        local.effects.push_back(Effect::Read { stream, read });
    }

    pub fn send(&mut self, local: &mut LocalMember, stream: StreamId, chunk: Chunk) -> Result<(), Cause> {
        if chunk.zxid <= self.beyond {
            return Err(Cause::Unreadable);
        }
        self.reading = false;
        self.zxid = Some(chunk.zxid);
        self.sent_bytes += chunk.bytes.len() as u64;
        self.finished = chunk.last;
        local.send(stream, Message::Snapshot(chunk));
        Ok(())
    }

    pub fn acknowledge(&mut self, bytes: u64) -> Result<(), Cause> {
        if !(self.acked_bytes..=self.sent_bytes).contains(&bytes) {
            return Err(Cause::ProtocolViolation);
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
    unwritten: VecDeque<(WriteId, u64)>,
}

impl Follower {
    pub fn handle_snapshot(&mut self, local: &mut LocalMember, chunk: Chunk) -> Result<(), Cause> {
        // A snapshot may come at any time: we may lag so far that the leader purges entries that we need.
        if matches!(self.stage, Stage::Promised | Stage::Receiving { .. }) && chunk.zxid > local.log.committed() {
            self.stage = Stage::Staging(Staging { zxid: chunk.zxid, bytes: 0, unwritten: VecDeque::new() });
        }
        let Stage::Staging(staging) = &mut self.stage else { return Err(Cause::ProtocolViolation) };
        if (chunk.zxid, chunk.offset) != (staging.zxid, staging.bytes) {
            return Err(Cause::ProtocolViolation);
        }
        staging.bytes += chunk.bytes.len() as u64;
        let write_id = local.write(Write::StageSnapshot { offset: chunk.offset, bytes: chunk.bytes });
        staging.unwritten.push_back((write_id, staging.bytes));
        if chunk.last {
            self.stage = Stage::Installing(local.write(Write::InstallSnapshot { zxid: chunk.zxid }));
        }
        Ok(())
    }

    pub fn acknowledge_snapshot(&mut self, local: &mut LocalMember) {
        let Stage::Staging(staging) = &mut self.stage else { return };
        while let Some((_, bytes)) = staging.unwritten.pop_front_if(|(write_id, _)| local.writes.is_complete(*write_id))
        {
            local.send(self.stream, Message::AckSnapshot(bytes));
        }
    }
}
