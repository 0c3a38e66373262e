//! Where the log and snapshots go, and how many are kept.

use std::path::PathBuf;
use std::time::Duration;

use crate::Error;
use crate::properties::{MAX_INT, Properties};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Storage {
    pub data_dir: PathBuf,
    /// `dataLogDir`, or else `data_dir`.
    pub log_dir: PathBuf,
    /// `snapCount`: the number of entries after which a snapshot is due, if the member is not to choose.
    pub snapshot_after_entries: Option<u64>,
    /// `snapSizeLimitInKb`: the growth of the log after which a snapshot is due, if there is such a limit.
    pub snapshot_after_bytes: Option<u64>,
    /// `autopurge.snapRetainCount`, at least 3.
    pub retain_snapshots: usize,
    /// `autopurge.purgeInterval`; nothing is purged without it.
    pub purge_interval: Option<Duration>,
    /// `fsync.warningthresholdms`.
    pub slow_sync_warning: Duration,
}

impl Storage {
    pub(crate) fn read(properties: &mut Properties) -> Result<Self, Error> {
        let data_dir = properties.path("dataDir");
        let data_dir = data_dir.ok_or_else(|| {
            properties.missing("dataDir", "dataDir is not set; write dataDir=/var/lib/quorate or the like")
        })?;
        let snapshot_after_kib = properties.number("snapSizeLimitInKb", i64::MIN..=i64::MAX)?.unwrap_or(4 << 20);
        Ok(Self {
            log_dir: properties.path("dataLogDir").unwrap_or_else(|| data_dir.clone()),
            data_dir,
            snapshot_after_entries: properties.number("snapCount", 0..=MAX_INT)?.map(|count| count.max(2).into()),
            snapshot_after_bytes: (snapshot_after_kib > 0)
                .then(|| snapshot_after_kib.unsigned_abs().saturating_mul(1024)),
            retain_snapshots: properties.positive("autopurge.snapRetainCount")?.unwrap_or(3).max(3) as usize,
            purge_interval: properties
                .positive("autopurge.purgeInterval")?
                .map(|hours| Duration::from_hours(hours.into())),
            slow_sync_warning: properties.millis("fsync.warningthresholdms", 0)?.unwrap_or(Duration::from_secs(1)),
        })
    }
}
