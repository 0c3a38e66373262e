//! Sends this member's ballot: at every heartbeat, and at once when it has news.

use std::collections::BTreeSet;

use bytes::Bytes;

use crate::membership::roles;
use crate::node::Node;
use crate::{Ballot, Effect, Favour, Founding, Stance};

#[derive(Debug, Default)]
pub(crate) struct Announcer {
    /// The stance and favour last announced; `None` if a ballot is due whatever they are.
    announced: Option<(Stance, Favour)>,
    pub gossip: Bytes,
    pub tree_ceiling: Option<u64>,
}

impl Announcer {
    pub fn make_due(&mut self) {
        self.announced = None;
    }

    pub fn flush(&mut self, node: &mut Node, stance: Stance) {
        let favour = node.favour();
        if self.announced.replace((stance, favour)) == Some((stance, favour)) {
            return;
        }
        let kin = node.peers.iter().filter(|(_, ballot)| !node.is_foreign(ballot.ensemble));
        let ballot = Ballot {
            disk: node.identity.disk,
            ensemble: node.ensemble(),
            accepted: node.epochs.accepted,
            position: node.position(),
            doubtful: node.epochs.doubtful,
            favour,
            stance,
            hears: kin.map(|(member, _)| member).collect(),
            declared: if node.follows_listed_roles() { roles(&node.settings.file.members) } else { Vec::new() },
            gossip: self.gossip.clone(),
            durable: node.journal.durable(),
            zone: node.settings.zone.clone(),
            levels: node.levels(),
            listed: node.settings.file.clone(),
            lost_data: node.identity.lost_data,
            committed: node.log.committed(),
            disk_hung: node.has_hung_disk(node.id()),
            tree_ceiling: self.tree_ceiling,
        };

        // Whoever we hear is answered: a joiner is in no configuration, and a stranger should learn that it is one.
        let logged = node
            .log
            .configuration()
            .filter(|_| !node.has_moved())
            .into_iter()
            .flat_map(|configuration| configuration.sides());
        let founders = node.founders.iter().map(|(founders, _)| &founders.members);
        // A doubtful member may have to hear from all that its file lists.
        let listed = (node.settings.founding != Founding::Explicit || node.epochs.doubtful)
            .then_some(&node.settings.file.members);
        let known = logged.chain(founders).chain(listed).flat_map(|seats| seats.keys().copied());
        let mut audience: BTreeSet<_> = known.chain(node.peers.iter().map(|(member, _)| member)).collect();
        audience.remove(&node.id());
        node.effects.extend(audience.into_iter().map(|to| Effect::Ballot { to, ballot: ballot.clone() }));
    }
}
