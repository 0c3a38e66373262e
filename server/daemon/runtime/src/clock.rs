//! The process's one clock, from which the core gets all its times. Its monotonic part is the machine's, so a time
//! means the same to the keeper and to a successor.

use std::time::{Duration, Instant, SystemTime};

use quorate_member::Now;
use quorate_zab::Time;

pub fn now() -> Now {
    let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Now { monotonic: monotonic(), wall_ms: wall.as_millis() as i64 }
}

pub(crate) fn monotonic() -> Time {
    Time(quorate_keeper::monotonic_ms())
}

/// No earlier than that time, and at most a millisecond later.
pub(crate) fn instant(time: Time) -> Instant {
    let remaining = Duration::from_millis(time.since(monotonic()));
    Instant::now() + remaining
}
