//! A member that still does not serve after the faults must report a stall reason that is not transient.

use quorate_member::{Service, Status};
use tracing::info;

use super::{CheckResult, fail};
use crate::Probe;
use crate::plan::member_id;
use crate::time::MS;
use crate::world::World;

/// Together the samples span more than a member waits before it reports a stall, and more than any election takes.
const SAMPLES: usize = 8;
const SAMPLE_INTERVAL: u64 = 500 * MS;

impl World {
    pub fn check_stalls(&mut self) -> CheckResult {
        let is_explained = |status: &Status| status.stall.as_ref().is_some_and(|stall| !stall.is_transient());
        let mut silent: Vec<usize> = (0..self.nodes.len()).collect();
        for _ in 0..SAMPLES {
            self.run_for(SAMPLE_INTERVAL)?;
            silent.retain(|&node| {
                let stalled = self.nodes[node].status().filter(|status| status.service != Service::Full);
                self.coverage.add(Probe::StallExplained, stalled.as_ref().is_some_and(is_explained).into());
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
