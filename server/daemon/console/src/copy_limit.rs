//! Bounds what a search makes the tree copy. It reads a view of one moment, which keeps alive what clients replace.

use axum::http::StatusCode;
use quorate_member::{Shared, Shares, TreeView};

use crate::failure::Failure;

const STEPS_PER_CHECK: usize = 256;

pub struct CopyLimit<'a> {
    shared: &'a Shared,
    max_copied_bytes: u64,
    steps: usize,
    is_exceeded: bool,
}

impl<'a> CopyLimit<'a> {
    /// A view may use half of the share for copies.
    pub fn new<T>(shared: &'a Shared, view: &TreeView<T>) -> Self {
        let allowed = Shares::of(shared.settings().memory_bytes).copies as u64 / 2;
        Self { shared, max_copied_bytes: view.copied_bytes + allowed, steps: 0, is_exceeded: false }
    }

    /// Whether the search may take another step.
    pub fn allows_step(&mut self) -> bool {
        self.steps += 1;
        if self.steps.is_multiple_of(STEPS_PER_CHECK) {
            self.is_exceeded = self.shared.copied_bytes() > self.max_copied_bytes;
        }
        !self.is_exceeded
    }

    /// Fails if the search was cut short.
    pub fn finish(self) -> Result<(), Failure> {
        let why = "The tree changes too fast to be searched within this member's memory. Try again later.";
        if self.is_exceeded { Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, why)) } else { Ok(()) }
    }
}
