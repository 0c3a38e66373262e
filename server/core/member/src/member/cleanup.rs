//! Container and TTL cleanup, as by ZooKeeper's `ContainerManager`: finds the expired nodes, one batch in each
//! iteration.

use quorate_tree::{CleanupCriteria, Tree};
use quorate_zab::{Time, Zxid};

use super::{Now, WorkBudget};
use crate::Settings;

const MINUTE_MS: u64 = 60_000;

pub struct Cleanup {
    next_at: Time,
    /// How many more nodes the current cleanup may look for.
    allowance: usize,
    found: Vec<String>,
    /// The next search is of the tree, so it waits until this is applied.
    last_delete: Zxid,
}

impl Cleanup {
    pub fn new(settings: &Settings, now: Time) -> Self {
        Self {
            next_at: now + settings.container_check_interval_ms,
            allowance: 0,
            found: Vec::new(),
            last_delete: Zxid::ZERO,
        }
    }

    /// Looks for the next batch, if it is time for one.
    pub fn search(&mut self, settings: &Settings, (tree, applied): (&Tree, Zxid), now: Now) {
        if now.monotonic >= self.next_at {
            let allowance = settings.container_max_per_minute.saturating_mul(settings.container_check_interval_ms);
            self.allowance = allowance.div_ceil(MINUTE_MS) as usize;
            self.next_at = now.monotonic + settings.container_check_interval_ms;
        }
        if self.allowance > 0 && self.found.is_empty() && applied >= self.last_delete {
            let mut candidates = tree.cleanup_candidates(criteria(settings, now));
            let mut budget = WorkBudget::new(settings);
            while self.allowance > 0 && !budget.is_exhausted() {
                let path = candidates.next();
                self.allowance = if path.is_some() { self.allowance - 1 } else { 0 };
                budget.spend(path.as_ref().map_or(0, String::len));
                self.found.extend(path);
            }
        }
    }

    pub fn next_found(&mut self) -> Option<String> {
        self.found.pop()
    }

    pub fn record_delete(&mut self, zxid: Zxid) {
        self.last_delete = zxid;
    }
}

pub fn criteria(settings: &Settings, now: Now) -> CleanupCriteria {
    CleanupCriteria { now_ms: now.wall_ms, never_used_ms: settings.container_max_never_used_ms }
}
