//! What a member is told at start.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{FileEdit, Level, MemberId, QuorumServers, is_standalone};

/// A membership as a person or the operator asks for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub members: QuorumServers,
    pub preferred: BTreeSet<MemberId>,
}

/// Who founds an ensemble. The founders must be empty, and know of no peer with history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Founding {
    /// All the voters that the file lists. Fewer cannot know that the absent ones are empty too.
    Unanimous,
    /// A majority of them.
    Majority,
    /// Nobody: an empty member waits for peers that have data.
    Never,
    /// Only [`Zab::found`](crate::Zab::found) does.
    Explicit,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub id: MemberId,
    /// The membership in this member's `zoo.cfg`.
    pub file: Arc<Membership>,
    pub edit: Option<FileEdit>,
    /// Voters that the file does not list, and that this member has known. It founds nothing without them either.
    pub unlisted_voters: BTreeSet<MemberId>,
    pub founding: Founding,
    /// Where this member runs. It is only told to its peers.
    pub zone: Option<Arc<str>>,
    /// The membership is changed by editing the files, and in no other way.
    pub static_membership: bool,
    /// Below [`Level::HIGHEST`] only to simulate an earlier release.
    pub highest_level: Level,
    /// This member keeps the ensemble's feature level from rising beyond this.
    pub allowed_level: Level,
    /// The level rises by itself once every member has allowed that for this long.
    pub level_delay_ms: u64,
    pub heartbeat_ms: u64,
    /// A member silent for this long is considered dead.
    pub failure_timeout_ms: u64,
    /// How long a follower that is catching up may make no progress.
    pub init_limit_ms: u64,
    /// How long a follower, or the leader's own disk, may leave an entry unacknowledged.
    pub sync_limit_ms: u64,
    /// Delivered entries kept in memory for followers that lag.
    pub cache_bytes: usize,
    /// Bounds both what a leader has proposed but not delivered, and what it has sent one follower unacknowledged.
    pub window_bytes: usize,
    /// A message holds at most this much, plus one entry.
    pub message_bytes: usize,
    /// The leader starts a new epoch rather than pass this counter. At least 4.
    pub last_counter: u32,
}

impl Settings {
    pub fn new(id: MemberId, file: Membership) -> Self {
        Self {
            id,
            file: file.into(),
            edit: None,
            unlisted_voters: BTreeSet::new(),
            founding: Founding::Unanimous,
            zone: None,
            static_membership: false,
            highest_level: Level::HIGHEST,
            allowed_level: Level::HIGHEST,
            level_delay_ms: 24 * 60 * 60 * 1_000,
            heartbeat_ms: 100,
            failure_timeout_ms: 1_000,
            init_limit_ms: 20_000,
            sync_limit_ms: 10_000,
            cache_bytes: 4 << 20,
            window_bytes: 8 << 20,
            message_bytes: 512 << 10,
            last_counter: u32::MAX,
        }
    }

    /// A follower that is catching up gets a smaller window: it keeps the window full, and holds several copies of each
    /// entry in memory meanwhile.
    pub(crate) fn window(&self, is_synchronised: bool) -> usize {
        if is_synchronised { self.window_bytes } else { self.window_bytes.div_ceil(4) }
    }

    /// Whether this member listens for no peers.
    pub fn is_standalone(&self) -> bool {
        is_standalone(&self.file.members)
    }
}
