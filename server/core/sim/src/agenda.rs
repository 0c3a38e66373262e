//! Virtual time, and what is due when.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::ops::Add;

/// One millisecond, in the microseconds that all durations here are measured in.
pub const MS: u64 = 1_000;

/// Microseconds since the simulation began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(pub u64);

impl Add<u64> for Instant {
    type Output = Self;

    fn add(self, microseconds: u64) -> Self {
        Self(self.0 + microseconds)
    }
}

impl fmt::Display for Instant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{:03} ms", self.0 / MS, self.0 % MS)
    }
}

/// Events due at the same instant come in the order in which they were added.
pub struct Agenda<E> {
    due: BinaryHeap<Reverse<(Instant, u32, u32)>>,
    added: u32,
    slots: Vec<Option<E>>,
    free: Vec<u32>,
}

impl<E> Agenda<E> {
    pub fn new() -> Self {
        Self { due: BinaryHeap::new(), added: 0, slots: Vec::new(), free: Vec::new() }
    }

    pub fn add(&mut self, at: Instant, event: E) {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.slots[slot as usize] = Some(event);
        self.added += 1;
        self.due.push(Reverse((at, self.added, slot)));
    }

    pub fn next_until(&mut self, until: Instant) -> Option<(Instant, E)> {
        self.due.peek().filter(|Reverse((at, ..))| *at <= until)?;
        let Reverse((at, _, slot)) = self.due.pop()?;
        self.free.push(slot);
        Some((at, self.slots[slot as usize].take()?))
    }
}
