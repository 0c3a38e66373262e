//! Which writes are under way, and how much of the log is durable.

use std::collections::VecDeque;

use crate::{Ticket, Time, Zxid};

#[derive(Debug)]
pub(crate) struct Journal {
    issued: Ticket,
    completed: Ticket,
    /// The last entry handed to the disk.
    written: Zxid,
    durable: Zxid,
    appends: VecDeque<Append>,
    /// Every write that is under way, with when it was issued.
    pending: VecDeque<(Ticket, Time)>,
    /// How long the slowest of the recent writes took.
    slowest_ms: u64,
}

#[derive(Debug)]
struct Append {
    ticket: Ticket,
    through: Zxid,
}

impl Journal {
    pub fn new(last: Zxid) -> Self {
        Self {
            issued: Ticket(0),
            completed: Ticket(0),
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

    pub fn is_complete(&self, ticket: Ticket) -> bool {
        ticket <= self.completed
    }

    /// For how long the oldest write has been under way.
    pub fn waiting_ms(&self, now: Time) -> u64 {
        self.pending.front().map_or(0, |(_, issued_at)| now.since(*issued_at))
    }

    /// A disk that is always slow has not hung. If it counted as such, slow members would give way to each other for
    /// ever.
    pub fn has_hung(&self, now: Time, timeout_ms: u64) -> bool {
        self.waiting_ms(now) > timeout_ms.max(2 * self.slowest_ms)
    }

    pub fn issue(&mut self, now: Time) -> Ticket {
        self.issued.0 += 1;
        self.pending.push_back((self.issued, now));
        self.issued
    }

    pub fn issue_append(&mut self, through: Zxid, now: Time) -> Ticket {
        let ticket = self.issue(now);
        self.written = through;
        self.appends.push_back(Append { ticket, through });
        ticket
    }

    pub fn truncate(&mut self, after: Zxid) {
        // An append from before a truncation would vouch for the entries that replace its own. There is none, since
        // a log is cut only after a promise, which completes behind them all.
        assert!(self.appends.is_empty(), "truncating with appends under way");
        (self.written, self.durable) = (after, after);
    }

    pub fn complete(&mut self, ticket: Ticket, now: Time) {
        assert!(ticket <= self.issued, "{ticket} was never issued");
        self.slowest_ms = self.waiting_ms(now).max(self.slowest_ms / 2);
        while self.pending.pop_front_if(|(pending, _)| *pending <= ticket).is_some() {}
        self.completed = self.completed.max(ticket);
        while let Some(append) = self.appends.pop_front_if(|append| append.ticket <= ticket) {
            self.durable = append.through;
        }
    }
}
