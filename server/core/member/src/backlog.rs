//! What a client may have been sent and not yet have read.
//!
//! A client takes every byte that it reads as a sign that its session is alive, however long that byte lay in a
//! buffer. The protocol has no acknowledgements, so this assumes the worst of any reader: that it is very slow.

use quorate_zab::Time;
use serde::{Deserialize, Serialize};

use crate::limits;

/// A frozen connection holds it, so its fields are a format.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Backlog {
    read_bytes_per_ms: u64,
    unread_bytes: u64,
    as_of: Time,
    /// The socket is full.
    blocked: bool,
}

impl Backlog {
    pub fn new(read_bytes_per_ms: u64, now: Time) -> Self {
        Self { read_bytes_per_ms, unread_bytes: 0, as_of: now, blocked: false }
    }

    pub fn advance(&mut self, now: Time) {
        // A client that keeps its socket full may be slower than was assumed.
        if !self.blocked {
            self.unread_bytes = self.unread_bytes.saturating_sub(now.since(self.as_of) * self.read_bytes_per_ms);
        }
        self.as_of = now;
    }

    pub fn handle_sent(&mut self, bytes: usize) {
        self.unread_bytes = (self.unread_bytes + bytes as u64).min(limits::BACKLOG_BYTES);
        self.blocked = false;
    }

    pub fn handle_blocked(&mut self) {
        self.blocked = true;
    }

    pub fn is_blocked(&self) -> bool {
        self.blocked
    }

    /// When the client will have read it all, at the latest.
    pub fn read_by(&self) -> Time {
        if self.blocked { Time(u64::MAX) } else { self.as_of + self.unread_bytes / self.read_bytes_per_ms }
    }

    pub fn lasts_longer_than(&self, duration_ms: u64) -> bool {
        self.read_by() > self.as_of + duration_ms
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_shrinks_only_while_the_socket_has_room() {
        let mut backlog = Backlog::new(10, Time(0));
        backlog.handle_sent(1_000);
        backlog.advance(Time(40));
        assert_eq!(backlog.read_by(), Time(100));

        backlog.handle_blocked();
        backlog.advance(Time(1_000));
        assert!(backlog.lasts_longer_than(1_000_000));

        backlog.handle_sent(0);
        assert_eq!(backlog.read_by(), Time(1_060));
    }

    #[test]
    fn it_is_never_more_than_buffers_hold() {
        let mut backlog = Backlog::new(1, Time(0));
        backlog.handle_sent(1 << 30);
        assert_eq!(backlog.read_by(), Time(limits::BACKLOG_BYTES));
    }
}
