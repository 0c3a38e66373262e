//! Sends this member's ballot: at every heartbeat, and at once when its state or priority changes.

use std::collections::BTreeSet;

use bytes::Bytes;

use crate::local_member::LocalMember;
use crate::membership::roles;
use crate::{Ballot, Effect, ElectionPriority, Founding, PeerState};

#[derive(Debug, Default)]
pub(crate) struct BallotSender {
    /// The state and priority last sent; `None` if a ballot is due even though they have not changed.
    last_sent: Option<(PeerState, ElectionPriority)>,
    pub gossip: Bytes,
    pub tree_ceiling: Option<u64>,
}

impl BallotSender {
    pub fn make_due(&mut self) {
        self.last_sent = None;
    }

    pub fn flush(&mut self, local: &mut LocalMember, state: PeerState) {
        let priority = local.priority();
        if self.last_sent.replace((state, priority)) == Some((state, priority)) {
            return;
        }
        let same_ensemble = local.peers.iter().filter(|(_, ballot)| !local.is_foreign(ballot.ensemble));
        let ballot = Ballot {
            disk: local.identity.disk,
            ensemble: local.ensemble(),
            accepted: local.epochs.accepted,
            position: local.position(),
            maybe_stale: local.epochs.maybe_stale,
            priority,
            state,
            heard_from: same_ensemble.map(|(member, _)| member).collect(),
            authoritative_roles: if local.file_overrides_roles() {
                roles(&local.settings.file.members)
            } else {
                Vec::new()
            },
            gossip: self.gossip.clone(),
            durable: local.writes.durable(),
            zone: local.settings.zone.clone(),
            levels: local.levels(),
            file: local.settings.file.clone(),
            lost_data: local.identity.lost_data,
            committed: local.log.committed(),
            disk_hung: local.has_hung_disk(local.id()),
            tree_ceiling: self.tree_ceiling,
        };

        // Every peer that sends us ballots gets ours: a joiner is in no configuration yet, and a member of another
        // ensemble should learn of the mismatch.
        let logged = local
            .log
            .configuration()
            .filter(|_| !local.has_moved())
            .into_iter()
            .flat_map(|configuration| configuration.server_sets());
        let founders = local.founders.iter().map(|(founders, _)| &founders.members);
        // A possibly stale member may need a ballot from every server in its `zoo.cfg`.
        let listed = (local.settings.founding != Founding::Explicit || local.epochs.maybe_stale)
            .then_some(&local.settings.file.members);
        let known = logged.chain(founders).chain(listed).flat_map(|servers| servers.keys().copied());
        let mut recipients: BTreeSet<_> = known.chain(local.peers.iter().map(|(member, _)| member)).collect();
        recipients.remove(&local.id());
        local.effects.extend(recipients.into_iter().map(|to| Effect::Ballot { to, ballot: ballot.clone() }));
    }
}
