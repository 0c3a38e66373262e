//! When to take a snapshot.

use std::sync::Arc;
use std::{fmt, io};

use quorate_tree::Totals;
use quorate_zab::{Checkpoint, Zxid};

use super::{Effect, Member};
use crate::memory::SnapshotCopies;
use crate::replay::LogGrowth;
use crate::{Settings, Shared};

/// The state after one entry. It shares memory with the live tree, and can be stored from another thread.
#[derive(Clone)]
pub struct Snapshot {
    pub checkpoint: Checkpoint,
    pub digest: u64,
    pub totals: Totals,
    /// [`Shared::copied_bytes`] when it was taken.
    pub copied_bytes: u64,
    tree: quorate_tree::Snapshot,
    copies: Arc<SnapshotCopies>,
}

impl Snapshot {
    /// Whether it keeps so many old values alive that the member applies nothing until it is dropped.
    pub fn blocks_writes(&self) -> bool {
        self.copies.are_too_many()
    }

    pub fn encode(&self, out: &mut (impl io::Write + ?Sized)) -> io::Result<()> {
        self.tree.encode(out)
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Snapshot").field("zxid", &self.checkpoint.zxid).finish_non_exhaustive()
    }
}

/// Apache's default for `snapCount`.
const USUAL_ENTRIES: u64 = 100_000;

pub struct Schedule {
    pub growth: LogGrowth,
    due_at: LogGrowth,
    /// Entries alone make no snapshot due until they add up to this many bytes. Otherwise the larger the tree, the more
    /// of it would be written again for each entry.
    least_bytes: u64,
    writing: bool,
    /// Taken, and waiting for the log to be durable through it.
    waiting: Option<Snapshot>,
    /// The volume is short of space.
    requested: bool,
}

impl Schedule {
    pub fn new(shared: &Shared, growth: LogGrowth) -> Self {
        let tree_bytes = shared.totals().data_bytes as u64;
        Self::randomised(&shared.settings, tree_bytes, growth, || shared.random_number())
    }

    fn randomised(settings: &Settings, tree_bytes: u64, growth: LogGrowth, random: impl Fn() -> u64) -> Self {
        let within = |limit: u64| (limit - random() % (limit / 2 + 1)).max(1);
        let (entries, least_bytes) = match settings.snapshot_after_entries {
            Some(entries) => (within(entries), 0),
            None => (within(USUAL_ENTRIES), within(tree_bytes / 2)),
        };
        let bytes = settings.snapshot_after_bytes.map_or(u64::MAX, within);
        Self {
            growth,
            due_at: LogGrowth { entries, bytes },
            least_bytes,
            writing: false,
            waiting: None,
            requested: false,
        }
    }

    fn is_due(&self) -> bool {
        let Self { growth, due_at, least_bytes, writing, requested, .. } = *self;
        !writing
            && (requested && growth.entries > 0
                || growth.entries >= due_at.entries && growth.bytes >= least_bytes
                || growth.bytes >= due_at.bytes)
    }
}

impl Member {
    /// The state as it is now, or `None` before the ensemble is founded.
    pub fn snapshot(&self) -> Option<Snapshot> {
        let checkpoint = self.zab.checkpoint();
        let applied = self.shared.applied.read();
        let founded = checkpoint.configuration.as_ref().is_some_and(|configuration| configuration.founded);
        // The two differ only if an entry could not be read.
        (founded && checkpoint.zxid == applied.zxid).then(|| Snapshot {
            checkpoint,
            digest: applied.tree.digest(),
            totals: applied.tree.totals(),
            copied_bytes: applied.tree.copied_bytes(),
            tree: applied.tree.snapshot(),
            copies: self.shared.copies.track(applied.tree.copied_bytes()),
        })
    }

    /// The end of this member's durable log. A snapshot beyond it must not be stored yet: after a crash it would look
    /// like a log that has lost its end.
    pub fn durable(&self) -> Zxid {
        self.zab.durable()
    }

    /// Makes a snapshot due, unless one is being written.
    pub(super) fn request_snapshot(&mut self) {
        self.snapshots.requested = !self.snapshots.writing;
    }

    /// The last [`Effect::Snapshot`] has been dealt with. If it was not stored, the next is due sooner.
    pub(super) fn handle_snapshot_finished(&mut self, stored: bool) {
        let Schedule { growth, due_at, writing, .. } = &mut self.snapshots;
        *writing = false;
        if !stored {
            growth.entries = growth.entries.saturating_add(due_at.entries / 2);
            growth.bytes = growth.bytes.saturating_add(due_at.bytes / 2);
        }
    }

    pub(super) fn maybe_snapshot(&mut self) {
        if self.snapshots.is_due()
            && let Some(snapshot) = self.snapshot()
        {
            let next = Schedule::new(&self.shared, LogGrowth::default());
            self.snapshots = Schedule { writing: true, waiting: Some(snapshot), ..next };
        }
        let durable = self.durable();
        if let Some(snapshot) = self.snapshots.waiting.take_if(|snapshot| snapshot.checkpoint.zxid <= durable) {
            self.effects.push_back(Effect::Snapshot(snapshot));
        }
    }
}

#[cfg(test)]
mod tests {
    use quorate_zab::{self as zab, MemberId, Membership};

    use super::*;

    const GB: u64 = 1_000_000_000;

    fn is_due(snap_count: Option<u64>, tree_bytes: u64, entries: u64, bytes: u64) -> bool {
        let mut settings = Settings::new(zab::Settings::new(MemberId(1), Membership::default()));
        settings.snapshot_after_entries = snap_count;
        Schedule::randomised(&settings, tree_bytes, LogGrowth { entries, bytes }, || 0).is_due()
    }

    #[test]
    fn a_small_tree_is_written_as_often_as_by_apache() {
        assert!(!is_due(None, 1_000, 99_999, 10_000_000));
        assert!(is_due(None, 1_000, 100_000, 10_000_000));
    }

    #[test]
    fn a_large_tree_waits_for_a_log_in_proportion() {
        assert!(!is_due(None, GB, 1_000_000, GB / 2 - 1));
        assert!(is_due(None, GB, 1_000_000, GB / 2));
    }

    #[test]
    fn stated_limits_hold_in_a_tree_of_any_size() {
        assert!(is_due(Some(100_000), GB, 100_000, 10_000_000));
        assert!(is_due(None, 100 * GB, 5_000, 5 * GB));
    }
}
