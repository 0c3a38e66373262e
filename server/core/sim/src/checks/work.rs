//! No iteration of the member's event loop grows with the tree, a session, the number of sessions, or the watches.

use super::{CheckResult, ensure};
use crate::plan::member_id;
use crate::process::Process;
use crate::world::World;

/// The largest item is a session that closes in one entry. It may have eight iterations' worth of nodes, each visited a
/// few times.
const VISITS_PER_ITEM: usize = 40;

/// Every connection of the ensemble may have a report, an event and some pipelined requests in one iteration.
const VISITS_PER_CONNECTION: usize = 16;

/// One request is one step, however many operations it has.
const VISITS_PER_REQUEST: usize = 64;

impl World {
    pub fn check_iteration(&self, process: &Process, visits: usize) -> CheckResult {
        let others = self.nodes.iter().filter_map(|node| node.process.as_deref());
        let open: usize = others.chain([process]).map(|process| process.connections.len()).sum();
        let bound = VISITS_PER_ITEM * process.member.shared().settings().items_per_iteration()
            + VISITS_PER_CONNECTION * open.max(self.clients.len())
            + VISITS_PER_REQUEST;
        let member = member_id(process.pid.node);
        ensure!(visits <= bound, "work", "an iteration of m{member} made {visits} visits, and may make {bound}");
        Ok(())
    }
}
