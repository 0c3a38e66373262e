//! What the process measures outside the member, and so across its reopenings.

use std::time::{Duration, SystemTime};

use quorate_member::Summary;
use quorate_zab::Zxid;

#[derive(Clone, Copy, Debug, Default)]
pub struct Meters {
    /// Each sync of the log, with the writes before it.
    pub sync_us: Distribution,
    /// How many entries each sync made durable.
    pub sync_entries: Summary,
    pub snapshot_ms: Summary,
    /// Each loading of the snapshot and the log.
    pub open_ms: Summary,
    /// The newest snapshot that this process wrote.
    pub last_snapshot: Option<(Zxid, SystemTime)>,
    /// Times that the member stopped because its disk failed, or its files or tree were wrong.
    pub disk_failures: u64,
    pub divergences: u64,
    /// Purges that a lack of space forced, and purges of log that the archiver had not taken.
    pub forced_purges: u64,
    pub unarchived_purges: u64,
    pub tls_handshakes_under_way: u64,
    pub tls_handshakes_failed: u64,
}

pub const BUCKET_BOUNDS_US: [u64; 12] =
    [500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 5_000_000];

/// Times in microseconds. A mean would hide the rare stall that causes an election.
#[derive(Clone, Copy, Debug, Default)]
pub struct Distribution {
    pub summary: Summary,
    /// How many were within each of [`BUCKET_BOUNDS_US`].
    pub at_most: [u64; BUCKET_BOUNDS_US.len()],
}

pub trait Meter {
    fn add(&mut self, value: u64);
}

impl Meter for Summary {
    fn add(&mut self, value: u64) {
        self.merge(Summary { count: 1, sum: value, min: value, max: value, last: value });
    }
}

impl Meter for Distribution {
    fn add(&mut self, value: u64) {
        self.summary.add(value);
        for (count, bound) in self.at_most.iter_mut().zip(BUCKET_BOUNDS_US) {
            *count += u64::from(value <= bound);
        }
    }
}

pub fn record(meter: &mut impl Meter, value: u64) {
    meter.add(value);
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
