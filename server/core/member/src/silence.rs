//! Whether a client that has been silent for longer than its lease may only be waiting for its time to ping.
//!
//! Most clients ping after a third of their timeout, so their lease never ends. Some wait for two thirds. An event
//! restarts such a client's timer like any other byte, so it can be sent only if the session is renewed first, with no
//! word from the client. That keeps a dead client's locks for longer, so it is done only while a ping may still come.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use quorate_zab::Time;

use crate::Settings;

/// The connection's task writes it, and the member's thread reads it.
#[derive(Default)]
pub struct Silence {
    since: AtomicU64,
    /// Zero until the first ping.
    last_ping: AtomicU64,
    /// Between the last two pings; zero until the second.
    ping_interval_ms: AtomicU64,
}

impl Silence {
    pub fn record_activity(&self, now: Time) {
        self.since.store(now.0, Relaxed);
    }

    pub fn since(&self) -> Time {
        Time(self.since.load(Relaxed))
    }

    fn duration_ms(&self, now: Time) -> u64 {
        now.since(self.since())
    }

    /// A client that has been silent for longer has given this connection up. Renewing its session at each restart
    /// would only keep its locks held.
    pub fn may_be_alive(&self, now: Time, timeout_ms: i32) -> bool {
        self.duration_ms(now) < u64::from(timeout_ms.unsigned_abs()) / 3 * 2
    }

    pub fn record_ping(&self, now: Time) {
        let previous = self.last_ping.swap(now.0, Relaxed);
        if previous > 0 {
            self.ping_interval_ms.store(now.since(Time(previous)), Relaxed);
        }
    }

    /// One renewal at any time in this span gives a lease that lasts until the ping is due.
    pub fn may_end_in_a_late_ping(&self, now: Time, timeout_ms: i32, settings: &Settings) -> bool {
        let (third_ms, lease_ms) = (u64::from(timeout_ms.unsigned_abs()) / 3, settings.lease_ms(timeout_ms));
        // Pings that arrive together were held up on the way, and say nothing of the client's timer.
        let pings_in_time = (settings.zab.heartbeat_ms..=lease_ms).contains(&self.ping_interval_ms.load(Relaxed));
        !pings_in_time && (third_ms..third_ms + lease_ms).contains(&self.duration_ms(now))
    }
}
