//! What an ensemble offers to be archived.

use std::io::{self, Read};

use chrono::{DateTime, Utc};
use quorate_zab::{EnsembleId, Entry, Zxid};

pub trait Source {
    /// The id under which it is archived.
    fn ensemble(&mut self) -> io::Result<EnsembleId>;

    /// The end of its log. A source that may lag first gives itself time to reach `expected`.
    fn last_zxid(&mut self, expected: Zxid) -> io::Result<Zxid>;

    /// Members take each call of [`Self::log`] for the archiver's position. This corrects it; `None` is no archiver.
    fn note_archived(&mut self, _ensemble: EnsembleId, _through: Option<Zxid>) {}

    /// An exact snapshot of committed state, as the tree encodes it. A transfer that breaks off must be an error.
    fn snapshot(&mut self) -> io::Result<(SnapshotInfo, Box<dyn Read>)>;

    /// Committed entries, starting right after this one.
    fn log(&mut self, ensemble: EnsembleId, after: Zxid) -> io::Result<Page>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SnapshotInfo {
    pub ensemble: EnsembleId,
    pub zxid: Zxid,
    /// No change in the snapshot is later than this.
    pub time: DateTime<Utc>,
    pub digest: u64,
    pub nodes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Page {
    Entries {
        entries: Vec<Entry>,
        /// Set if these reach the end of the log: every change up to this time is then among them, or before them.
        complete_until: Option<DateTime<Utc>>,
    },
    /// No member has those entries any longer, or the members are now of another ensemble.
    Gone,
}
