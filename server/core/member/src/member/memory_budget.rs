//! The member's part in its memory budget: agreeing on the tree's ceiling, and closing connections that hold buffers
//! for too long.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use quorate_zab::{MemberId, Time};

use super::Member;
use super::clients::{Client, Stage};
use crate::{MemoryUse, limits};

const WARNING_INTERVAL_MS: u64 = 60_000;

/// Sessions may take the tree this fraction of its ceiling beyond it, so that users can connect and delete.
const SESSION_ALLOWANCE: usize = 16;

#[derive(Default)]
pub struct MemoryBudget {
    /// What each member last announced. One that is down must be able to load the tree when it returns.
    ceilings: BTreeMap<MemberId, u64>,
    next_warning: Time,
}

impl Member {
    pub(super) fn enforce_memory_budget(&mut self) {
        let (now, shared) = (self.now.monotonic, &self.shared);
        let MemoryBudget { ceilings, next_warning } = &mut self.memory_budget;
        ceilings.extend(self.zab.ballots().filter_map(|(member, ballot)| Some((member, ballot.tree_ceiling?))));
        ceilings.retain(|member, _| self.zab.configuration().is_some_and(|logged| logged.server(*member).is_some()));
        let used = shared.memory_use();
        let own = shared.shares.tree_ceiling(&used, shared.tree().vacant_bytes()) as u64;
        shared.outbox_limit.store(shared.shares.outbox_limit(&used), Relaxed);
        self.zab.set_tree_ceiling(own);
        let ceiling = ceilings.values().copied().fold(own, u64::min) as usize;
        shared.tree_ceiling.store(ceiling, Relaxed);

        let tree = used.tree;
        if tree > ceiling / 5 * 4 && now >= *next_warning {
            *next_warning = now + WARNING_INTERVAL_MS;
            tracing::warn!(
                tree,
                ceiling,
                "the tree is near its ceiling, where growth is refused; delete nodes, or give every member more memory"
            );
        }

        self.close_stalled_connections();
        self.make_room_for_connections(&used);
    }

    fn close_stalled_connections(&mut self) {
        let (now, shared) = (self.now.monotonic, &self.shared);
        shared.waiting_requests.wake();
        if !shared.buffers.waiters.wake() {
            return;
        }
        let stalled = self.clients.abort_where(|Client { handle, .. }| {
            handle.has_held_buffers_for(now) > limits::HOLD_MS && !shared.buffers.has_room_for(&handle.account.lock())
        });
        if stalled > 0 {
            shared.counters.lock().connections_overflowed += stalled as u64;
            tracing::warn!(
                connections = stalled,
                "closing connections that leave large requests or replies unfinished"
            );
        }
    }

    pub(super) fn update_connection_limit(&self, tree_bytes: usize) -> usize {
        let limit = self.shared.shares.connection_limit(tree_bytes);
        self.shared.connection_limit.store(limit, Relaxed);
        limit
    }

    /// When memory is short, closes the connections that have sent no handshake.
    fn make_room_for_connections(&mut self, used: &MemoryUse) {
        let limit = self.update_connection_limit(used.tree);
        if used.connections > limit / 8 * 7 {
            let overdue = self.now.monotonic + (limits::HANDSHAKE_TIMEOUT_MS - limits::LOW_MEMORY_HANDSHAKE_TIMEOUT_MS);
            self.clients.abort_where(|client| {
                let is_silent = matches!(client.stage, Stage::Connected) && client.close_at <= overdue;
                client.handle.evicted.store(is_silent, Relaxed);
                is_silent
            });
        }
    }

    /// A client that is refused tries again, and abandoned sessions expire meanwhile.
    pub(super) fn has_room_for_session(&self) -> bool {
        let (tree, ceiling) = (self.shared.tree(), self.shared.tree_ceiling.load(Relaxed));
        // A tree that is too large for its members must still admit whoever comes to delete from it.
        tree.footprint() < ceiling + ceiling / SESSION_ALLOWANCE
            || tree.session_bytes() < self.shared.shares.tree / SESSION_ALLOWANCE / 2
    }

    /// Whether applying must wait for a snapshot to be finished, which would otherwise keep too many old values alive.
    pub(super) fn has_too_many_copies(&self) -> bool {
        self.shared.copies.update(self.shared.tree().copied_bytes(), self.shared.shares.copies)
    }
}
