//! The member's memory budget: one limit, and the share of it that each thing a client can make it hold may take.
//!
//! The tree's share is enforced by the leader, and the rest by each member. A request that finds its share used up
//! waits for room, except for connections, watches and events, which cannot wait.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::limits;

/// In bytes. The rest of the limit is for the program, its log's cache, its HTTP ports and the allocator's waste.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shares {
    pub limit: usize,
    /// Nodes, their ACLs, and sessions.
    pub tree: usize,
    /// Old values that snapshots keep alive while they are written.
    pub copies: usize,
    /// Requests that are arriving, and replies that are leaving. Small ones may take as much again.
    pub buffers: usize,
    /// Events and replies that a connection has not collected. Short queues may take as much again.
    pub outboxes: usize,
    /// Requests that await the leader, each of which is held about three times. Small ones may take as much again.
    pub requests: usize,
    pub watches: usize,
    /// What connections take when idle, with their identities.
    pub connections: usize,
}

impl Shares {
    pub fn of(limit: usize) -> Self {
        let percent = |share: usize| limit / 100 * share;
        Self {
            limit,
            tree: percent(56),
            copies: percent(5),
            buffers: percent(4),
            outboxes: percent(3).min(limits::ALL_OUTBOXES_BYTES),
            requests: (percent(3) / 2).min(limits::MEMBER_LOAD_BYTES),
            watches: percent(3),
            connections: percent(6),
        }
    }

    /// Watches may borrow half of what the tree leaves of its own share.
    pub(crate) fn watch_limit(&self, tree: usize) -> usize {
        self.watches + self.tree.saturating_sub(tree) / 2
    }

    /// Connections may borrow a third of it.
    pub(crate) fn connection_limit(&self, tree: usize) -> usize {
        self.connections + self.tree.saturating_sub(tree) / 3
    }

    /// Outboxes may borrow a third too. They drain quickly, so that does not lower the tree's ceiling.
    pub(crate) fn outbox_limit(&self, used: &MemoryUse) -> usize {
        let left = self.tree_ceiling(used, 0).saturating_sub(used.tree);
        (self.outboxes + left / 3).min(limits::ALL_OUTBOXES_BYTES)
    }

    /// The tree's share, less what is borrowed, and less the `vacant` room of deleted nodes if there is much.
    pub fn tree_ceiling(&self, used: &MemoryUse, vacant: usize) -> usize {
        let borrowed = used.watches.saturating_sub(self.watches) + used.connections.saturating_sub(self.connections);
        self.tree.saturating_sub(borrowed + vacant.saturating_sub(self.tree / 16))
    }
}

/// What is charged to the budget, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryUse {
    pub tree: usize,
    /// The leader refuses to let the tree grow beyond this, the least ceiling among the members.
    pub tree_ceiling: usize,
    pub watches: usize,
    pub connections: usize,
    /// All that is on its way to or from clients.
    pub traffic: usize,
}

/// Tracks the memory that copy-on-write takes while snapshots are alive.
#[derive(Default)]
pub(crate) struct SnapshotCopies {
    /// The tree's count of copied bytes when the oldest of them was taken.
    baseline: AtomicU64,
    are_too_many: AtomicBool,
}

impl SnapshotCopies {
    /// Each snapshot holds a clone.
    pub fn track(self: &Arc<Self>, copied: u64) -> Arc<Self> {
        if Arc::strong_count(self) == 1 {
            self.baseline.store(copied, Relaxed);
        }
        self.clone()
    }

    /// Returns whether the copies exceed their share.
    pub fn update(self: &Arc<Self>, copied: u64, share: usize) -> bool {
        let are_too_many = Arc::strong_count(self) > 1 && copied - self.baseline.load(Relaxed) > share as u64;
        self.are_too_many.store(are_too_many, Relaxed);
        are_too_many
    }

    pub fn are_too_many(&self) -> bool {
        self.are_too_many.load(Relaxed)
    }
}
