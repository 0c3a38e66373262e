//! Membership changes, one at a time, each as two entries: a joint configuration and then the final one.
//!
//! Admitting a new disk is such a change too. The outgoing configuration does not count that disk, so the admission
//! commits only on a quorum that holds the history without it.

use std::sync::Arc;

use bytes::Bytes;

use crate::configuration::{majority_value, voters};
use crate::leader::Leader;
use crate::learner::Learner;
use crate::local_member::LocalMember;
use crate::{Body, Configuration, DiskId, MemberId, Membership, QuorumServers, Refusal, Role, Zxid};

pub(crate) fn roles(servers: &QuorumServers) -> Vec<(MemberId, Role)> {
    servers.iter().map(|(member, server)| (*member, server.role)).collect()
}

impl LocalMember {
    pub fn is_changing(&self) -> bool {
        self.log.configuration().is_some_and(|latest| !latest.is_final()) || !self.log.configuration_is_committed()
    }
}

impl Leader {
    pub fn is_caught_up(&self, learner: &Learner) -> bool {
        learner.acked().is_some_and(|acked| acked >= self.committed_earlier[0])
    }

    fn caught_up_disk(&self, local: &LocalMember, member: MemberId) -> Option<DiskId> {
        if member == local.id() {
            return Some(local.identity.disk);
        }
        let learner = self.learners.of(member).filter(|learner| self.is_caught_up(learner))?;
        // The stream of a machine that lost power looks open, perhaps until after it is back on another disk.
        local.reachable_peer(member).map(|ballot| ballot.disk).filter(|disk| *disk == learner.disk)
    }

    /// Sets each server's disk to the one on which it has caught up, or else to the one that it had.
    fn assign_disks(&self, local: &LocalMember, servers: &mut QuorumServers) {
        for (member, server) in servers {
            let had = local.configuration().members.get(member).and_then(|server| server.disk);
            server.disk = self.caught_up_disk(local, *member).or(had);
        }
    }

    /// Whether a new configuration may be logged now.
    pub fn check_changeable(&self, local: &LocalMember) -> Result<(), Refusal> {
        let is_busy = local.is_changing() || self.handover.is_some() || !self.has_counter_left(local);
        if is_busy { Err(Refusal::InProgress) } else { Ok(()) }
    }

    pub fn reconfigure(
        &mut self,
        local: &mut LocalMember,
        wanted: Membership,
        request_tag: Bytes,
    ) -> Result<(), Refusal> {
        self.check_changeable(local)?;
        let Membership { mut members, preferred } = wanted;
        if voters(&members).next().is_none() {
            return Err(Refusal::NoVoter);
        }
        self.assign_disks(local, &mut members);
        if majority_value(&members, |member, _| self.caught_up_disk(local, member)).is_none() {
            return Err(Refusal::NoQuorum);
        }
        let present = local.configuration();
        let joint = Configuration {
            ensemble: present.ensemble,
            level: present.level,
            founded: true,
            version: Zxid(local.log.last().0 + 1),
            members,
            outgoing: Some(present.members.clone()),
            preferred,
            request_tag,
        };
        self.propose(local, Body::Configuration(Arc::new(joint)));
        Ok(())
    }

    /// Takes the next step of a founding or a change, whichever leader began it, or else admits new disks.
    pub fn advance_membership(&mut self, local: &mut LocalMember) {
        if !self.is_established() || self.handover.is_some() || !self.has_counter_left(local) {
            return;
        }
        let present = local.configuration();
        let next = if !present.founded {
            Configuration { founded: true, ..(**present).clone() }
        } else if !local.log.configuration_is_committed() {
            return;
        } else if present.outgoing.is_some() {
            Configuration { outgoing: None, ..(**present).clone() }
        } else if self.learners.0.values().any(|learner| self.awaits_admission(local, learner)) {
            let mut members = present.members.clone();
            self.assign_disks(local, &mut members);
            let outgoing = Some(present.members.clone());
            Configuration { members, outgoing, ..(**present).clone() }
        } else {
            return;
        };
        self.propose(local, Body::Configuration(Arc::new(next)));
    }

    fn awaits_admission(&self, local: &LocalMember, learner: &Learner) -> bool {
        let server = local.configuration().members.get(&learner.member);
        server.is_some_and(|server| server.disk != Some(learner.disk))
            && self.caught_up_disk(local, learner.member).is_some()
    }
}
