//! A parent's sequence numbers, which are the count of the children that it ever had.
//!
//! That count is an `int` in every file and reply. Recipes sort the numbers as text and take equal ones for a tie that
//! both win, so the count can neither wrap nor repeat: at its end the parent gives out no more.

use crate::tree::Tree;

/// The count stays here once it has arrived, so this number may have been given before and is never given.
pub const SEQUENCE_END: i32 = i32::MAX;

/// From here on, a parent is reported.
pub const SEQUENCE_HALFWAY: i32 = 1 << 30;

/// The number for a parent's next sequential child, or [`SEQUENCE_END`].
pub(crate) fn next(children_created: i32) -> i32 {
    // Imported files may hold a count that has wrapped.
    if children_created < 0 { SEQUENCE_END } else { children_created }
}

impl Tree {
    /// The number for this node's next sequential child, or [`SEQUENCE_END`].
    pub fn next_sequence_number(&self, path: &str) -> Option<i32> {
        Some(next(self.store.node(self.store.find(path)?).history().created))
    }
}
