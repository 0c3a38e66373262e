//! What is charged to a member's memory stays within its limit, and is given back.

use quorate_member::{MemoryUse, Shares};

use super::{Verdict, ensure};
use crate::plan::member_id;
use crate::process::Process;
use crate::world::World;

/// For what is admitted just before a share is used up.
const SLACK_BYTES: usize = 8_000;

impl World {
    /// Only in a trial. Elsewhere the limit is below what even one connection is assured.
    pub fn check_memory(&self, process: &Process) -> Verdict {
        let is_limited = self.plan.trial.is_some() && process.life.node == self.plan.smallest_node();
        let Some(limit) = self.plan.memory_bytes.filter(|_| is_limited) else { return Ok(()) };
        let (member, shares) = (member_id(process.life.node), Shares::of(limit));
        let used @ MemoryUse { tree, watches, connections, traffic, .. } = process.member.shared().memory_use();
        // Sessions and ephemeral nodes have an allowance beyond the ceiling.
        let highest = shares.tree + shares.tree / 16 + SLACK_BYTES;
        ensure!(tree <= highest, "memory", "m{member} has a tree of {tree} bytes, and a ceiling of {}", shares.tree);
        let lasting = tree + watches + connections;
        let has_left_room = lasting <= highest + shares.watches + shares.connections;
        ensure!(has_left_room, "memory", "m{member} has lent the tree's share twice over: {used:?}");
        ensure!(lasting + traffic <= limit, "memory", "m{member} holds {used:?}, and may hold {limit} bytes");
        Ok(())
    }

    /// Closes every connection. The member is of no use afterwards, since its effects are not carried out.
    pub fn check_for_leaks(&mut self, node: usize) -> Verdict {
        let now = self.nodes[node].clock(self.now);
        let Some(process) = &mut self.nodes[node].process else { return Ok(()) };
        process.connections.clear();
        while process.member.advance(now) <= now.monotonic {}
        let used = process.member.shared().memory_use();
        let is_free = used.watches + used.connections + used.traffic == 0;
        ensure!(is_free, "memory", "m{} has no client, and is still charged {used:?}", member_id(node));
        Ok(())
    }
}
