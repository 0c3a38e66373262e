//! The keeper holds a member's client sockets while that member restarts, and closes them if it is late.
//!
//! It never reads a socket, or the state that comes with them, so it serves members of any release. [`serve`] and
//! [`serve_parent`] are the keeper's side, and [`Keeper`] is the member's.

mod client;
mod holder;
mod protocol;

pub use client::{Keeper, state_file};
pub use holder::{serve, serve_parent};
use rustix::time::{ClockId, clock_gettime};

/// The clock of all deadlines. Every process on a machine reads the same one.
pub fn monotonic_ms() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    (now.tv_sec * 1_000 + now.tv_nsec / 1_000_000).cast_unsigned()
}
