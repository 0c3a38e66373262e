//! Metrics that are kept outside the member, so that they survive when it is reopened.

use std::time::{Duration, SystemTime};

use quorate_member::{Occupancy, Summary};
use quorate_zab::Zxid;

#[derive(Clone, Copy, Debug, Default)]
pub struct ProcessMetrics {
    /// Each sync of the log, with the writes before it.
    pub sync_us: Histogram,
    /// Those that took longer than `fsync.warningthresholdms`.
    pub slow_syncs: u64,
    /// How many entries each sync made durable.
    pub sync_entries: Summary,
    /// Entries, from when they are given to the log's thread until they are durable.
    pub unsynced_us: Occupancy,
    /// The time that the member's thread has spent on its turns.
    pub busy_ms: u64,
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
pub struct Histogram {
    pub summary: Summary,
    /// How many were within each of [`BUCKET_BOUNDS_US`].
    pub at_most: [u64; BUCKET_BOUNDS_US.len()],
}

impl Histogram {
    pub(crate) fn record(&mut self, value_us: u64) {
        record(&mut self.summary, value_us);
        for (count, bound) in self.at_most.iter_mut().zip(BUCKET_BOUNDS_US) {
            *count += u64::from(value_us <= bound);
        }
    }
}

pub fn record(summary: &mut Summary, value: u64) {
    summary.merge(Summary { count: 1, sum: value, min: value, max: value, last: value });
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}
