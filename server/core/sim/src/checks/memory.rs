//! What is charged to a member's memory stays within its limit, and is given back.

use quorate_member::{MemoryUse, Shares};

use super::{CheckResult, ensure};
use crate::node::Node;
use crate::plan::member_id;
use crate::process::Process;
use crate::time::MS;
use crate::world::World;

/// For what is admitted just before a share is used up.
const SLACK_BYTES: usize = 8_000;

/// Long enough for the last writes to be logged, even if some fault is still in effect.
const RELEASE_TIME: u64 = 5_000 * MS;

impl World {
    /// Checked only in scenarios. In other seeds the limit is below what even one connection is guaranteed.
    pub fn check_memory(&self, process: &Process) -> CheckResult {
        let is_limited = self.plan.scenario.is_some() && process.pid.node == self.plan.smallest_node();
        let Some(limit) = self.plan.memory_bytes.filter(|_| is_limited) else { return Ok(()) };
        let (member, shares) = (member_id(process.pid.node), Shares::of(limit));
        let used @ MemoryUse { tree, watches, connections, traffic, .. } = process.member.shared().memory_use();
        // Sessions and ephemeral nodes have an allowance beyond the ceiling.
        let highest = shares.tree + shares.tree / 16 + SLACK_BYTES;
        ensure!(tree <= highest, "memory", "m{member} has a tree of {tree} bytes, and a ceiling of {}", shares.tree);
        let long_lived = tree + watches + connections;
        let has_left_room = long_lived <= highest + shares.watches + shares.connections;
        ensure!(has_left_room, "memory", "m{member} has given out the tree's share twice: {used:?}");
        ensure!(long_lived + traffic <= limit, "memory", "m{member} holds {used:?}, and may hold {limit} bytes");
        Ok(())
    }

    /// Disconnects every client for good. A member with no leader is exempt, since it holds writes until it has one.
    pub fn check_for_leaks(&mut self) -> CheckResult {
        self.clients.iter_mut().for_each(|client| client.is_stopped = true);
        for pid in self.nodes.iter().filter_map(Node::pid).collect::<Vec<_>>() {
            self.process(pid).into_iter().for_each(|process| process.connections.clear());
            self.wake(pid)?;
        }
        let leak = |world: &Self| {
            let members = world.nodes.iter().filter_map(|node| Some(&node.process.as_ref()?.member));
            let mut charges = members.filter(|it| it.status().ready).map(|member| member.shared().memory_use());
            charges.find(|used| used.watches + used.connections + used.traffic > 0)
        };
        self.run_until(RELEASE_TIME, |world| leak(world).is_none())?;
        ensure!(leak(self).is_none(), "memory", "a member with no client is still charged {:?}", leak(self));
        Ok(())
    }
}
