//! The member's part in its memory budget: agreeing on the tree's ceiling, and closing connections that hog buffers.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use quorate_zab::{MemberId, Time};

use super::Member;
use crate::limits;

const WARNING_INTERVAL_MS: u64 = 60_000;

#[derive(Default)]
pub struct Rationing {
    /// What each member last announced. One that is down must be able to load the tree when it returns.
    ceilings: BTreeMap<MemberId, u64>,
    next_warning: Time,
}

impl Member {
    pub(super) fn ration(&mut self) {
        let (now, shared) = (self.now.monotonic, &self.shared);
        let Rationing { ceilings, next_warning } = &mut self.rationing;
        ceilings.extend(self.zab.ballots().filter_map(|(member, ballot)| Some((member, ballot.tree_ceiling?))));
        ceilings.retain(|member, _| self.zab.configuration().is_some_and(|logged| logged.seat(*member).is_some()));
        let own = shared.shares.tree as u64;
        self.zab.set_tree_ceiling(own);
        let ceiling = ceilings.values().copied().fold(own, u64::min) as usize;
        shared.tree_ceiling.store(ceiling, Relaxed);

        let tree = shared.tree().footprint();
        if tree > ceiling / 5 * 4 && now >= *next_warning {
            *next_warning = now + WARNING_INTERVAL_MS;
            tracing::warn!(
                tree,
                ceiling,
                "the tree is near its ceiling, where growth is refused; delete nodes, or give every member more memory"
            );
        }

        if !shared.buffers.has_room() {
            let hogs = self.clients.abort_where(|client| client.link.has_held_buffers_for(now) > limits::HOLD_MS);
            if hogs > 0 {
                shared.counters.lock().connections_overflowed += hogs as u64;
                tracing::warn!(
                    connections = hogs,
                    "closing connections that leave large requests or replies unfinished"
                );
            }
        }
    }

    /// Whether applying must wait for a snapshot to be finished, which would otherwise keep too many old values alive.
    pub(super) fn has_too_many_copies(&self) -> bool {
        self.shared.copies.review(self.shared.tree().copied_bytes(), self.shared.shares.copies)
    }
}
