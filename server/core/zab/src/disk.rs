//! What the protocol asks of storage.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{DiskId, EnsembleId, Entry, Epoch, MemberId, Zxid};

/// Fixed when a data directory is formatted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub disk: DiskId,
    /// The ensemble of the data that this disk replaces, if any. Such a member joins no other, and never founds.
    pub replaces: Option<EnsembleId>,
    /// This disk replaces data that was too damaged to identify its ensemble. A member that learns of this does not
    /// found an ensemble automatically.
    #[serde(skip)]
    pub lost_data: bool,
}

/// A member's promises. Stored as one atomic record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Epochs {
    /// No entry is taken from a leader of an earlier epoch.
    pub accepted: Epoch,
    /// To whom `accepted` was promised, so that two candidates cannot both be promised one epoch.
    pub accepted_from: Option<MemberId>,
    /// The last epoch whose leader's initial history this log holds.
    pub current: Epoch,
    /// This disk may lack what it once acknowledged or promised: it is a copy, or has dropped a damaged tail. Set by
    /// storage, and cleared by synchronising.
    pub maybe_stale: bool,
}

/// Carried out strictly in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Write {
    /// `entries` is not empty and follows `previous`, the log's last entry. Everything through `committed`, which
    /// is at most the last of `entries`, is known to be committed.
    Append {
        previous: Zxid,
        entries: Vec<Entry>,
        committed: Zxid,
    },
    /// Drops every entry after this one, which is in the log or is the snapshot's.
    Truncate {
        after: Zxid,
    },
    SaveEpochs(Epochs),
    /// Part of the leader's snapshot file; offset 0 starts a new file. It need only be written, not synced.
    StageSnapshot {
        offset: u64,
        bytes: Bytes,
    },
    /// Atomically replaces all snapshots and the whole log with the staged file. Nothing is written afterwards.
    InstallSnapshot {
        zxid: Zxid,
    },
}

/// A read for a follower that needs entries older than the cache. At most one per stream is outstanding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Read {
    /// At least one entry, starting with the direct successor of `after`, and none beyond `through`, which is
    /// committed and durable here. `Missing` unless the log holds an entry whose predecessor is exactly `after`.
    Entries { after: Zxid, through: Zxid, max_bytes: usize },
    /// Part of the snapshot file with this zxid, or of the newest.
    Snapshot { zxid: Option<Zxid>, offset: u64, max_bytes: usize },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReadOutcome {
    Entries(Vec<Entry>),
    Snapshot(Chunk),
    /// Purged, or unreadable.
    Missing,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Chunk {
    pub zxid: Zxid,
    pub offset: u64,
    pub bytes: Bytes,
    pub last: bool,
}
