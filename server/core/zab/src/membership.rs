//! Membership changes, one at a time, each as two entries: a joint configuration and then the final one.
//!
//! Admitting a new disk is such a change too. Its outgoing side does not count that disk, so the admission commits
//! only on a quorum that can vouch for history without it.

use std::sync::Arc;

use bytes::Bytes;

use crate::configuration::{reached_by_majority, voters};
use crate::leader::Leader;
use crate::learner::Learner;
use crate::node::Node;
use crate::{Body, Configuration, DiskId, MemberId, Membership, Refusal, Role, Seats, Zxid};

pub(crate) fn roles(seats: &Seats) -> Vec<(MemberId, Role)> {
    seats.iter().map(|(member, seat)| (*member, seat.role)).collect()
}

impl Node {
    pub fn is_changing(&self) -> bool {
        self.log.configuration().is_some_and(|latest| !latest.is_final()) || !self.log.configuration_is_committed()
    }
}

impl Leader {
    pub fn is_caught_up(&self, learner: &Learner) -> bool {
        learner.acked().is_some_and(|acked| acked >= self.committed_earlier[0])
    }

    fn caught_up_disk(&self, node: &Node, member: MemberId) -> Option<DiskId> {
        if member == node.id() {
            return Some(node.identity.disk);
        }
        let learner = self.learners.of(member).filter(|learner| self.is_caught_up(learner))?;
        // The stream of a machine that lost power looks open, perhaps until after it is back on another disk.
        node.in_touch(member).map(|ballot| ballot.disk).filter(|disk| *disk == learner.disk)
    }

    /// Gives each seat the disk that is caught up for it, or else leaves it the one that it had.
    fn fill_seats(&self, node: &Node, seats: &mut Seats) {
        for (member, seat) in seats {
            let had = node.configuration().members.get(member).and_then(|seat| seat.disk);
            seat.disk = self.caught_up_disk(node, *member).or(had);
        }
    }

    /// Whether a new configuration may be logged now.
    pub fn check_changeable(&self, node: &Node) -> Result<(), Refusal> {
        let is_busy = node.is_changing() || self.handover.is_some() || !self.has_counter_left(node);
        if is_busy { Err(Refusal::InProgress) } else { Ok(()) }
    }

    pub fn reconfigure(&mut self, node: &mut Node, wanted: Membership, cause: Bytes) -> Result<(), Refusal> {
        self.check_changeable(node)?;
        let Membership { mut members, preferred } = wanted;
        if voters(&members).next().is_none() {
            return Err(Refusal::NoVoter);
        }
        self.fill_seats(node, &mut members);
        if reached_by_majority(&members, |member, _| self.caught_up_disk(node, member)).is_none() {
            return Err(Refusal::NoQuorum);
        }
        let present = node.configuration();
        let joint = Configuration {
            ensemble: present.ensemble,
            level: present.level,
            sealed: true,
            version: Zxid(node.log.last().0 + 1),
            members,
            outgoing: Some(present.members.clone()),
            preferred,
            cause,
        };
        self.propose(node, Body::Configuration(Arc::new(joint)));
        Ok(())
    }

    /// Takes the next step of a founding or a change, whichever leader began it, or else admits new disks.
    pub fn advance_membership(&mut self, node: &mut Node) {
        if !self.is_established() || self.handover.is_some() || !self.has_counter_left(node) {
            return;
        }
        let present = node.configuration();
        let next = if !present.sealed {
            Configuration { sealed: true, ..(**present).clone() }
        } else if !node.log.configuration_is_committed() {
            return;
        } else if present.outgoing.is_some() {
            Configuration { outgoing: None, ..(**present).clone() }
        } else if self.learners.0.values().any(|learner| self.awaits_admission(node, learner)) {
            let mut members = present.members.clone();
            self.fill_seats(node, &mut members);
            let outgoing = Some(present.members.clone());
            Configuration { members, outgoing, ..(**present).clone() }
        } else {
            return;
        };
        self.propose(node, Body::Configuration(Arc::new(next)));
    }

    fn awaits_admission(&self, node: &Node, learner: &Learner) -> bool {
        let seat = node.configuration().members.get(&learner.member);
        seat.is_some_and(|seat| seat.disk != Some(learner.disk)) && self.caught_up_disk(node, learner.member).is_some()
    }
}
