//! The process's one clock, from which the core gets all its times.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

use quorate_member::Now;
use quorate_zab::Time;

static START: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn now() -> Now {
    let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Now { monotonic: monotonic(), wall_ms: wall.as_millis() as i64 }
}

pub(crate) fn monotonic() -> Time {
    let elapsed = START.elapsed();
    Time(elapsed.as_secs() * 1_000 + u64::from(elapsed.subsec_millis()))
}

pub(crate) fn instant(time: Time) -> Instant {
    *START + Duration::from_millis(time.0)
}
