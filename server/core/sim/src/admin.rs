//! What an operator does: founding, changing the membership, and moving leadership.

use std::collections::BTreeMap;

use quorate_member::{Command, CommandError, CommandId};
use quorate_zab::{Membership, Phase, Role};
use tracing::info;

use crate::Seen;
use crate::agenda::MS;
use crate::checks::Verdict;
use crate::plan::{member_id, one_in, pick, seat};
use crate::world::{Event, World};

#[derive(Default)]
pub struct Admin {
    last_id: u64,
    /// Each with its node, and what its success shows.
    pending: BTreeMap<CommandId, (usize, Option<Seen>)>,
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

    pub fn command(&mut self, node: usize, command: Command, shows: Option<Seen>) -> Verdict {
        let machine = &mut self.nodes[node];
        let Some(process) = machine.process.as_mut().filter(|_| self.now >= machine.paused_until) else {
            return Ok(());
        };
        self.admin.last_id += 1;
        let (id, life) = (CommandId(self.admin.last_id), process.life);
        info!("{} m{} is given {id:?}: {command:?}", self.now, member_id(node));
        self.admin.pending.insert(id, (node, shows));
        process.tell(quorate_member::Input::Command { id, command, address: None, subject: None });
        self.wake(life)
    }

    pub fn conclude_command(&mut self, id: CommandId, result: Result<(), CommandError>) {
        info!("{} {id:?} ends in {result:?}", self.now);
        let (_, shows) = self.admin.pending.remove(&id).expect("a command has one outcome");
        if let (Ok(()), Some(seen)) = (result, shows) {
            self.tally.note(seen);
        }
    }

    /// Asks the same member again and again, as the operator does, since a restart makes it forget.
    pub fn found(&mut self) -> Verdict {
        if !self.checks.history.is_empty() {
            return Ok(());
        }
        self.after_up_to(200 * MS, Event::Found);
        self.command(0, Command::Found(self.plan.founders()), None)
    }

    pub fn hand_over(&mut self) -> Verdict {
        let Some(leader) = self.leader() else { return Ok(()) };
        let to = self.random.bool().then(|| member_id(self.random.usize(..self.nodes.len())));
        self.command(leader, Command::HandOver { to }, Some(Seen::Handover))
    }

    pub fn change_membership(&mut self) -> Verdict {
        let Some(leader) = self.leader().filter(|_| !self.has_rot()) else { return Ok(()) };
        let present = self.nodes[leader].status().and_then(|status| status.zab.configuration).expect("it leads");
        let mut nodes: Vec<usize> = (0..self.nodes.len()).collect();
        self.random.shuffle(&mut nodes);
        let voters = pick(&mut self.random, &[1, 2, 3, 3, 3, 4, 5, 5, 7]).min(nodes.len());
        let mut membership = Membership::default();
        for (index, &node) in nodes.iter().enumerate() {
            if index < voters {
                membership.members.extend([seat(node, Role::Voter)]);
            } else if !one_in(&mut self.random, 3) {
                membership.members.extend([seat(node, Role::Observer)]);
            }
        }
        if one_in(&mut self.random, 6) {
            membership.preferred.insert(member_id(nodes[0]));
        }
        if one_in(&mut self.random, 8) && membership.members.contains_key(&member_id(leader)) {
            membership.members.values_mut().for_each(|seat| seat.address.election_port += 1);
        }
        let shows = (!nodes[..voters].contains(&leader)).then_some(Seen::LeaderRemoved);
        self.command(leader, Command::Members { from_version: present.version, membership }, shows)
    }
}
