//! A count of the nodes, sessions, watches and connections that this thread has visited, by which the simulator
//! bounds an iteration of the member's event loop. It is kept only with debug assertions, and no decision may depend on
//! it.

use std::cell::Cell;

thread_local! {
    static VISITS: Cell<usize> = const { Cell::new(0) };
}

#[inline]
pub fn count(visits: usize) {
    if cfg!(debug_assertions) {
        VISITS.set(VISITS.get() + visits);
    }
}

/// Counts each item as it is yielded.
pub fn counted<I: IntoIterator>(items: I) -> impl Iterator<Item = I::Item> {
    items.into_iter().inspect(|_| count(1))
}

/// The visits since the last call.
pub fn take() -> usize {
    VISITS.take()
}
