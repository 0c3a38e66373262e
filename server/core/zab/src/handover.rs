//! Leadership transfer: stop proposing, let the transferee catch up, step down, and have everyone vote for it.
//!
//! A leader that needs a new epoch hands over to itself.

use crate::leader::Leader;
use crate::learner::Learner;
use crate::local_member::LocalMember;
use crate::{ElectionPriority, MemberId, PeerState, Refusal, Time};

/// In failure timeouts: how long a leader that was chosen by a handover waits before it hands over to a preferred
/// member.
pub(crate) const HANDOVER_GRACE_TIMEOUTS: u64 = 60;
/// In failure timeouts: the pause after a failed handover, each of which holds up writes.
const RETRY_TIMEOUTS: u64 = 5;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Handover {
    transferee: MemberId,
    deadline: Time,
}

impl Leader {
    pub fn hand_over(&mut self, local: &LocalMember, to: Option<MemberId>) -> Result<MemberId, Refusal> {
        if let Some(handover) = self.handover {
            return to
                .is_none_or(|to| to == handover.transferee)
                .then_some(handover.transferee)
                .ok_or(Refusal::InProgress);
        }
        if to == Some(local.id()) {
            return Ok(local.id());
        }
        let (_, transferee) = self
            .best_transferee(local, |learner| to.is_none_or(|to| to == learner.member))
            .ok_or(Refusal::NoTransferee)?;
        self.begin_handover(local, transferee);
        Ok(transferee)
    }

    fn begin_handover(&mut self, local: &LocalMember, transferee: MemberId) {
        self.handover = Some(Handover { transferee, deadline: local.now + local.settings.failure_timeout_ms });
    }

    fn best_transferee(
        &self,
        local: &LocalMember,
        wanted: impl Fn(&Learner) -> bool,
    ) -> Option<(ElectionPriority, MemberId)> {
        let candidates = self.learners.0.values().filter(|learner| {
            local.configuration().has_voter(learner.member, learner.disk)
                && self.is_caught_up(learner)
                && wanted(learner)
        });
        let ranks = candidates.filter_map(|learner| {
            Some((local.reachable_peer(learner.member)?.priority, learner.acked(), learner.member))
        });
        ranks.max().map(|(priority, _, member)| (priority, member))
    }

    pub fn is_removed(&self, local: &LocalMember) -> bool {
        !local.is_changing() && !local.configuration().has_voter(local.id(), local.identity.disk)
    }

    /// The member that this leader should hand over to without being asked, if any.
    fn automatic_transferee(&self, local: &LocalMember) -> Option<MemberId> {
        if self.is_removed(local) {
            return self.best_transferee(local, |_| true).map(|(_, transferee)| transferee);
        }
        let best = self.best_transferee(local, |_| true).filter(|(priority, _)| *priority > ElectionPriority::Low);
        if local.stopping && local.now >= self.next_handover_at && best.is_some() {
            return best.map(|(_, transferee)| transferee);
        }
        // A member that promised a later epoch to a candidate who then failed can never follow this one.
        let excluded = local
            .reachable_peers()
            .any(|(_, ballot)| ballot.accepted > self.epoch && matches!(ballot.state, PeerState::Looking { .. }));
        if excluded || !self.has_counter_left(local) || self.epoch < local.first_epoch {
            return Some(local.id());
        }
        if local.priority() == ElectionPriority::Preferred
            || local.now < self.next_handover_at.max(self.ignore_preferred_until)
        {
            return None;
        }
        let steady = |learner: &Learner| {
            learner.synchronised_at().is_some_and(|at| local.now.since(at) >= local.settings.failure_timeout_ms)
        };
        self.best_transferee(local, steady)
            .filter(|(priority, _)| *priority == ElectionPriority::Preferred)
            .map(|(_, transferee)| transferee)
    }

    pub fn consider_handover(&mut self, local: &LocalMember) {
        if self.is_established()
            && self.handover.is_none()
            && let Some(transferee) = self.automatic_transferee(local)
        {
            self.begin_handover(local, transferee);
        }
    }

    /// Returns the transferee once it is time to step down.
    pub fn conclude_handover(&mut self, local: &LocalMember) -> Option<MemberId> {
        let Handover { transferee, deadline } = self.handover?;
        let (last, overdue) = (local.log.last(), local.now >= deadline);
        let drained = local.log.committed() == last;
        let ready = if transferee == local.id() {
            drained || overdue
        } else {
            drained && self.learners.of(transferee).and_then(Learner::acked) == Some(last)
        };
        if overdue || transferee != local.id() && self.learners.of(transferee).is_none() {
            self.handover = None;
            self.next_handover_at =
                local.now + if overdue { RETRY_TIMEOUTS * local.settings.failure_timeout_ms } else { 0 };
        }
        ready.then_some(transferee)
    }
}
