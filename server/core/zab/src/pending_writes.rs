//! Which writes are under way, and how much of the log is durable.

use std::collections::VecDeque;

use crate::{Time, WriteId, Zxid};

#[derive(Debug)]
pub(crate) struct PendingWrites {
    issued: WriteId,
    completed: WriteId,
    /// The last entry handed to the disk.
    written: Zxid,
    durable: Zxid,
    appends: VecDeque<Append>,
    /// Every write that is under way, with when it was issued.
    pending: VecDeque<(WriteId, Time)>,
    /// How long the slowest of the recent writes took.
    slowest_ms: u64,
}

#[derive(Debug)]
struct Append {
    write_id: WriteId,
    through: Zxid,
}

impl PendingWrites {
    pub fn new(last: Zxid) -> Self {
        Self {
            issued: WriteId(0),
            completed: WriteId(0),
            written: last,
            durable: last,
            appends: VecDeque::new(),
            pending: VecDeque::new(),
            slowest_ms: 0,
        }
    }

    pub fn written(&self) -> Zxid {
        self.written
    }

    pub fn durable(&self) -> Zxid {
        self.durable
    }

    pub fn is_complete(&self, write_id: WriteId) -> bool {
        write_id <= self.completed
    }

    /// For how long the oldest write has been under way.
    pub fn waiting_ms(&self, now: Time) -> u64 {
        self.pending.front().map_or(0, |(_, issued_at)| now.since(*issued_at))
    }

    /// A disk that is always slow has not hung. If it counted as hung, slow members would keep passing leadership to
    /// each other.
    pub fn has_hung(&self, now: Time, timeout_ms: u64) -> bool {
        self.waiting_ms(now) > timeout_ms.max(2 * self.slowest_ms)
    }

    pub fn issue(&mut self, now: Time) -> WriteId {
        self.issued.0 += 1;
        self.pending.push_back((self.issued, now));
        self.issued
    }

    pub fn issue_append(&mut self, through: Zxid, now: Time) -> WriteId {
        let write_id = self.issue(now);
        self.written = through;
        self.appends.push_back(Append { write_id, through });
        write_id
    }

    pub fn truncate(&mut self, after: Zxid) {
        // If an append from before the truncation completed later, it would mark the replacement entries as durable.
        // That cannot happen: a log is truncated only after a promise, which completes after all earlier appends.
        assert!(self.appends.is_empty(), "truncating with appends under way");
        (self.written, self.durable) = (after, after);
    }

    pub fn complete(&mut self, write_id: WriteId, now: Time) {
        assert!(write_id <= self.issued, "{write_id} was never issued");
        self.slowest_ms = self.waiting_ms(now).max(self.slowest_ms / 2);
        while self.pending.pop_front_if(|(pending, _)| *pending <= write_id).is_some() {}
        self.completed = self.completed.max(write_id);
        while let Some(append) = self.appends.pop_front_if(|append| append.write_id <= write_id) {
            self.durable = append.through;
        }
    }
}
