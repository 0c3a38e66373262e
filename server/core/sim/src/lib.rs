//! Deterministic simulation of whole members: storage, ZAB, the tree, sessions and watches, as they ship.
//!
//! [`simulate`] turns a seed into an ensemble, clients that speak the wire protocol, and a few seconds of faults. Then
//! the faults stop, and in this liveness phase the ensemble must converge. Each file in `checks` guards one invariant
//! throughout. A few seeds have no random faults, and run one of the scripted `scenarios` instead. In a few
//! others the ensemble takes over from a model of Apache ZooKeeper, through the `bridge`.

mod admin;
mod bridge;
mod checks;
mod client;
mod config_edits;
mod convergence;
mod coverage;
mod directory_faults;
mod disk;
mod event_queue;
mod faults;
mod model;
mod network;
mod node;
mod plan;
mod process;
mod restarts;
mod scenarios;
mod sockets;
#[cfg(test)]
mod tests;
mod time;
mod upgrades;
mod world;

use std::panic::{self, AssertUnwindSafe};

pub use bridge::is_bridge_seed;
pub use checks::Violation;
pub use coverage::{Coverage, Probe};

use crate::plan::Plan;
use crate::world::World;

/// Runs one seed, and returns the probes that it hit. The same seed always gives the same run.
pub fn simulate(seed: u64) -> Result<Coverage, Violation> {
    let plan = if is_bridge_seed(seed) { Plan::unscripted(seed).0.with_bridge() } else { Plan::from_seed(seed) };
    let mut world = World::new(plan);
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| world.run())).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Violation { check: "assertion", detail: message.unwrap_or_default().to_owned() })
    });
    match outcome {
        Ok(()) => Ok(world.coverage),
        Err(Violation { check, detail }) => Err(Violation { check, detail: format!("at {}: {detail}", world.now) }),
    }
}
