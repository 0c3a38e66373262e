//! Warns of parents that are running out of sequence numbers, when the leader plans a create under one.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use quorate_tree::{SEQUENCE_END, SEQUENCE_HALFWAY, Tree};

use crate::Shared;

/// About 0.8% of all the numbers.
const NUMBERS_BETWEEN_WARNINGS: i32 = 1 << 24;
/// A parent takes a billion creates to get here, so only one that was deleted is ever likely to be displaced.
const MAX_PARENTS: usize = 100;

/// By path, the number that the parent was last asked for.
#[derive(Default)]
pub(crate) struct SequenceWarnings(Mutex<BTreeMap<String, i32>>);

impl SequenceWarnings {
    pub fn record(&self, tree: &Tree, parent: String, number: i32) {
        let mut parents = self.0.lock();
        let stage = |number: i32| (number / NUMBERS_BETWEEN_WARNINGS, number == SEQUENCE_END);
        match parents.get(&parent) {
            Some(&earlier) if stage(earlier) == stage(number) => return,
            Some(_) => {}
            None => {
                parents.retain(|path, _| tree.next_sequence_number(path) >= Some(SEQUENCE_HALFWAY));
                if parents.len() >= MAX_PARENTS {
                    return;
                }
            }
        }
        if number == SEQUENCE_END {
            tracing::error!(
                parent,
                "a parent has no sequence numbers left, so its sequential creates are refused; \
                 once it is empty, delete it and create it again"
            );
        } else {
            tracing::warn!(
                parent,
                left = SEQUENCE_END - number,
                "a parent is running out of sequence numbers; while it is empty, delete it and create it again"
            );
        }
        parents.insert(parent, number);
    }
}

impl Shared {
    /// The highest fraction of its sequence numbers that any parent has used. It covers only the parents that were past
    /// half when this member, as leader, planned a sequential create under them. Not to be called while holding
    /// [`Shared::tree`].
    pub fn sequence_numbers_used(&self) -> f64 {
        let tree = self.tree();
        let highest = self.sequence_warnings.0.lock().keys().filter_map(|path| tree.next_sequence_number(path)).max();
        f64::from(highest.filter(|number| *number >= SEQUENCE_HALFWAY).unwrap_or(0)) / f64::from(SEQUENCE_END)
    }
}
