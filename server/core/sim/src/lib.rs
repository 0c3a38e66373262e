//! Deterministic simulation of whole members: storage, ZAB, the tree, sessions and watches, as they ship.
//!
//! [`simulate`] turns a seed into an ensemble, clients that speak the wire protocol, and a few seconds of faults.
//! Then the faults stop, and the ensemble must converge. Each file in `checks` guards one invariant throughout.
//! A few seeds have no random faults, and run one of the `trials` instead.

mod admin;
mod agenda;
mod checks;
mod client;
mod convergence;
mod directories;
mod disk;
mod edits;
mod faults;
mod model;
mod network;
mod node;
mod plan;
mod process;
mod releases;
mod sockets;
#[cfg(test)]
mod stories;
mod tally;
mod trials;
mod world;

use std::panic::{self, AssertUnwindSafe};

pub use checks::Violation;
pub use tally::{Seen, Tally};

use crate::plan::Plan;
use crate::world::World;

/// Runs one seed, and returns what happened in it. The same seed always does the same.
pub fn simulate(seed: u64) -> Result<Tally, Violation> {
    let mut world = World::new(Plan::draw(seed));
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| world.play())).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Violation { check: "assertion", detail: message.unwrap_or_default().to_owned() })
    });
    match outcome {
        Ok(()) => Ok(world.tally),
        Err(Violation { check, detail }) => Err(Violation { check, detail: format!("at {}: {detail}", world.now) }),
    }
}
