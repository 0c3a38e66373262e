//! Every stall that outlasts the faults has a reason, other than that it is about to end.

use quorate_member::{Service, Status};
use tracing::info;

use super::{Verdict, fail};
use crate::Seen;
use crate::agenda::MS;
use crate::plan::member_id;
use crate::world::World;

/// Between them they span more than a member keeps quiet, and more than any election takes.
const LOOKS: usize = 8;
const LOOK_INTERVAL: u64 = 500 * MS;

impl World {
    pub fn check_stalls(&mut self) -> Verdict {
        let is_explained = |status: &Status| status.stall.as_ref().is_some_and(|stall| !stall.is_transient());
        let mut silent: Vec<usize> = (0..self.nodes.len()).collect();
        for _ in 0..LOOKS {
            self.run_for(LOOK_INTERVAL)?;
            silent.retain(|&node| {
                let stalled = self.nodes[node].status().filter(|status| status.service != Service::Full);
                self.tally.add(Seen::StallExplained, stalled.as_ref().is_some_and(is_explained).into());
                stalled.is_some_and(|status| !is_explained(&status))
            });
        }
        if let Some(&node) = silent.first() {
            self.nodes.iter().for_each(|node| info!("{:?}", node.status()));
            let stall = self.nodes[node].status().and_then(|status| status.stall);
            fail!("stalls", "m{} does not serve, and only says {stall:?}", member_id(node));
        }
        Ok(())
    }
}
