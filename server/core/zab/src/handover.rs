//! Passing leadership on: stop proposing, let the heir catch up, step down, and have everyone vote for it.
//!
//! A leader that needs a new epoch hands over to itself.

use crate::leader::Leader;
use crate::learner::Learner;
use crate::node::Node;
use crate::{Favour, MemberId, Refusal, Stance, Time};

/// In failure timeouts: how long a leader keeps an appointment that preference alone would end.
pub(crate) const APPOINTMENT_TIMEOUTS: u64 = 60;
/// In failure timeouts: the pause after a failed handover, each of which holds up writes.
const RETRY_TIMEOUTS: u64 = 5;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Handover {
    heir: MemberId,
    deadline: Time,
}

impl Leader {
    pub fn hand_over(&mut self, node: &Node, to: Option<MemberId>) -> Result<MemberId, Refusal> {
        if let Some(handover) = self.handover {
            return to.is_none_or(|to| to == handover.heir).then_some(handover.heir).ok_or(Refusal::InProgress);
        }
        if to == Some(node.id()) {
            return Ok(node.id());
        }
        let (_, heir) =
            self.best_heir(node, |learner| to.is_none_or(|to| to == learner.member)).ok_or(Refusal::NoHeir)?;
        self.begin_handover(node, heir);
        Ok(heir)
    }

    fn begin_handover(&mut self, node: &Node, heir: MemberId) {
        self.handover = Some(Handover { heir, deadline: node.now + node.settings.failure_timeout_ms });
    }

    fn best_heir(&self, node: &Node, wanted: impl Fn(&Learner) -> bool) -> Option<(Favour, MemberId)> {
        let heirs = self.learners.0.values().filter(|learner| {
            node.configuration().counts(learner.member, learner.disk) && self.is_caught_up(learner) && wanted(learner)
        });
        let ranks =
            heirs.filter_map(|learner| Some((node.in_touch(learner.member)?.favour, learner.acked(), learner.member)));
        ranks.max().map(|(favour, _, member)| (favour, member))
    }

    pub fn is_removed(&self, node: &Node) -> bool {
        !node.is_changing() && !node.configuration().counts(node.id(), node.identity.disk)
    }

    /// The heir that circumstances call for, if any.
    fn heir_needed(&self, node: &Node) -> Option<MemberId> {
        if self.is_removed(node) {
            return self.best_heir(node, |_| true).map(|(_, heir)| heir);
        }
        let best = self.best_heir(node, |_| true).filter(|(favour, _)| *favour > Favour::Reluctant);
        if node.retiring && node.now >= self.next_handover_at && best.is_some() {
            return best.map(|(_, heir)| heir);
        }
        // A member that promised a later epoch to a candidate who then failed can never follow this one.
        let excluded = node
            .all_in_touch()
            .any(|(_, ballot)| ballot.accepted > self.epoch && matches!(ballot.stance, Stance::Looking { .. }));
        if excluded || !self.has_counter_left(node) {
            return Some(node.id());
        }
        if node.favour() == Favour::Preferred || node.now < self.next_handover_at.max(self.appointed_until) {
            return None;
        }
        let steady = |learner: &Learner| {
            learner.synchronised_at().is_some_and(|at| node.now.since(at) >= node.settings.failure_timeout_ms)
        };
        self.best_heir(node, steady).filter(|(favour, _)| *favour == Favour::Preferred).map(|(_, heir)| heir)
    }

    pub fn consider_handover(&mut self, node: &Node) {
        if self.is_established()
            && self.handover.is_none()
            && let Some(heir) = self.heir_needed(node)
        {
            self.begin_handover(node, heir);
        }
    }

    /// Returns the heir once it is time to step down.
    pub fn conclude_handover(&mut self, node: &Node) -> Option<MemberId> {
        let Handover { heir, deadline } = self.handover?;
        let (last, overdue) = (node.log.last(), node.now >= deadline);
        let drained = node.log.committed() == last;
        let ready = if heir == node.id() {
            drained || overdue
        } else {
            drained && self.learners.of(heir).and_then(Learner::acked) == Some(last)
        };
        if overdue || heir != node.id() && self.learners.of(heir).is_none() {
            self.handover = None;
            self.next_handover_at =
                node.now + if overdue { RETRY_TIMEOUTS * node.settings.failure_timeout_ms } else { 0 };
        }
        ready.then_some(heir)
    }
}
