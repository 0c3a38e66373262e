//! Edits to `zoo.cfg`: new addresses, more members, fewer, or other roles.

use quorate_zab::{Membership, QuorumServers, Role, voters};
use tracing::info;

use crate::Probe;
use crate::faults::Fault;
use crate::plan::{member_id, server_entry};
use crate::world::{Event, World};

impl World {
    /// Whether the logged membership is what the last edit asked for, and every member knows that.
    pub fn edit_is_in_force(&self) -> bool {
        self.edited.as_ref().is_none_or(|edited| self.is_in_force(edited))
    }

    fn is_in_force(&self, edited: &Membership) -> bool {
        let lines =
            |servers: &QuorumServers| Vec::from_iter(servers.iter().map(|(id, it)| (*id, it.role, it.address.clone())));
        self.nodes.iter().filter(|node| node.file.is_some()).all(|node| {
            let status = node.status().map(|status| status.zab).filter(|zab| !zab.changing && !node.awaits_restart);
            let logged = status.and_then(|zab| zab.configuration.filter(|logged| logged.version <= zab.durable));
            logged.is_some_and(|logged| lines(&logged.members) == lines(&edited.members))
        })
    }

    /// Rewrites every file. New members start at once, as in a rolling update, and the rest restart in any order.
    pub fn edit_files(&mut self, within: u64) {
        let mut edited = self.edited.clone().unwrap_or_else(|| self.plan.founders());
        if !self.is_in_force(&edited) || !self.is_fully_repaired() || !self.checks.durability.has_ensemble(0) {
            return;
        }
        self.edit(&mut edited);
        info!("every zoo.cfg now says {edited:?}");
        self.coverage.hit(Probe::Edit);
        for node in 0..self.nodes.len() {
            let machine = &mut self.nodes[node];
            machine.file = edited.members.contains_key(&member_id(node)).then(|| edited.clone());
            machine.awaits_restart = true;
            self.queue.schedule(self.now, Event::Start(node));
            self.schedule_within(2 * within, Event::Fault(Fault::Restart(node)));
        }
        self.edited = Some(edited);
    }

    /// The first node stays a voter, so that any two files have one in common.
    fn edit(&mut self, file: &mut Membership) {
        let (nodes, voters) = (self.nodes.len(), voters(&file.members).count());
        let other = member_id(self.random.usize(..nodes).max(1));
        if self.plan.standalone && self.edited.is_none() {
            file.members = [server_entry(0, Role::Voter)].into();
        }
        match self.random.u8(..4) {
            _ if file.members.len() == 1 && nodes > 1 => {
                file.members.extend((1..nodes).map(|it| server_entry(it, Role::Voter)))
            }
            0 if file.members.len() < nodes => {
                for (member, server) in (0..nodes).map(|node| server_entry(node, Role::Voter)) {
                    file.members.entry(member).or_insert(server);
                }
            }
            1 if voters >= 3 => drop(file.members.remove(&other)),
            2 if let Some(server) = file.members.get_mut(&other) => {
                server.role = if server.role == Role::Voter { Role::Observer } else { Role::Voter };
            }
            _ => file.members.values_mut().for_each(|server| server.address.quorum_port += 1),
        }
        file.preferred.retain(|member| file.members.get(member).is_some_and(|server| server.role == Role::Voter));
    }
}
