//! The events that are scheduled, in order of virtual time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::time::Instant;

/// Events due at the same instant come in the order in which they were added.
pub struct EventQueue<E> {
    due: BinaryHeap<Reverse<(Instant, u32, u32)>>,
    added: u32,
    slots: Vec<Option<E>>,
    free: Vec<u32>,
}

impl<E> EventQueue<E> {
    pub fn new() -> Self {
        Self { due: BinaryHeap::new(), added: 0, slots: Vec::new(), free: Vec::new() }
    }

    pub fn schedule(&mut self, at: Instant, event: E) {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.slots[slot as usize] = Some(event);
        self.added += 1;
        self.due.push(Reverse((at, self.added, slot)));
    }

    pub fn pop_due(&mut self, until: Instant) -> Option<(Instant, E)> {
        self.due.peek().filter(|Reverse((at, ..))| *at <= until)?;
        let Reverse((at, _, slot)) = self.due.pop()?;
        self.free.push(slot);
        Some((at, self.slots[slot as usize].take()?))
    }
}
