//! An administrator's commands: founding, changing the membership, and transferring leadership.

use std::collections::BTreeMap;

use quorate_member::{Command, CommandError, CommandId};
use quorate_zab::{Membership, Phase, Role};
use tracing::info;

use crate::Probe;
use crate::checks::CheckResult;
use crate::plan::{member_id, one_in, pick, server_entry};
use crate::time::MS;
use crate::world::{Event, World};

#[derive(Default)]
pub struct Admin {
    last_id: u64,
    /// For each command, the node that runs it and the probe that its success hits.
    pending: BTreeMap<CommandId, (usize, Option<Probe>)>,
}

impl Admin {
    pub fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    pub fn forget(&mut self, node: usize) {
        self.pending.retain(|_, (asked, _)| *asked != node);
    }
}

impl World {
    /// The established leader with the latest epoch.
    pub fn leader(&self) -> Option<usize> {
        let statuses = self.nodes.iter().enumerate().filter_map(|(node, machine)| Some((node, machine.status()?.zab)));
        let leaders = statuses.filter(|(_, zab)| zab.phase == Phase::Broadcast && zab.leader == Some(zab.id));
        leaders.max_by_key(|(_, zab)| zab.epoch).map(|(node, _)| node)
    }

    pub fn command(&mut self, node: usize, command: Command, probe: Option<Probe>) -> CheckResult {
        let machine = &mut self.nodes[node];
        let Some(process) = machine.process.as_mut().filter(|_| self.now >= machine.paused_until) else {
            return Ok(());
        };
        self.admin.last_id += 1;
        let (id, pid) = (CommandId(self.admin.last_id), process.pid);
        info!("{} m{} is given {id:?}: {command:?}", self.now, member_id(node));
        self.admin.pending.insert(id, (node, probe));
        process.handle_input(quorate_member::Input::Command { id, command, address: None, subject: None });
        self.wake(pid)
    }

    pub fn finish_command(&mut self, id: CommandId, result: Result<(), CommandError>) {
        info!("{} {id:?} ends in {result:?}", self.now);
        let (_, probe) = self.admin.pending.remove(&id).expect("a command has one outcome");
        if let (Ok(()), Some(probe)) = (result, probe) {
            self.coverage.hit(probe);
        }
    }

    /// Asks the same member again and again, as the operator does, since a restart makes it forget.
    pub fn found(&mut self) -> CheckResult {
        if !self.checks.history.is_empty() {
            return Ok(());
        }
        self.schedule_within(200 * MS, Event::Found);
        self.command(0, Command::Found(self.plan.founders()), None)
    }

    pub fn hand_over(&mut self) -> CheckResult {
        let Some(leader) = self.leader() else { return Ok(()) };
        let to = self.random.bool().then(|| member_id(self.random.usize(..self.nodes.len())));
        self.command(leader, Command::HandOver { to }, Some(Probe::Handover))
    }

    pub fn change_membership(&mut self) -> CheckResult {
        let Some(leader) = self.leader().filter(|_| !self.has_corruption()) else { return Ok(()) };
        let current = self.nodes[leader].status().and_then(|status| status.zab.configuration).expect("it leads");
        let mut nodes: Vec<usize> = (0..self.nodes.len()).collect();
        self.random.shuffle(&mut nodes);
        let voters = pick(&mut self.random, &[1, 2, 3, 3, 3, 4, 5, 5, 7]).min(nodes.len());
        let mut membership = Membership::default();
        for (index, &node) in nodes.iter().enumerate() {
            if index < voters {
                membership.members.extend([server_entry(node, Role::Voter)]);
            } else if !one_in(&mut self.random, 3) {
                membership.members.extend([server_entry(node, Role::Observer)]);
            }
        }
        if one_in(&mut self.random, 6) {
            membership.preferred.insert(member_id(nodes[0]));
        }
        if one_in(&mut self.random, 8) && membership.members.contains_key(&member_id(leader)) {
            membership.members.values_mut().for_each(|server| server.address.election_port += 1);
        }
        let probe = (!nodes[..voters].contains(&leader)).then_some(Probe::LeaderRemoved);
        self.command(leader, Command::Members { from_version: current.version, membership }, probe)
    }
}
