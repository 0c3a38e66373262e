//! Probation: a doubtful follower counts for nothing until this leader is known not to have been deposed.
//!
//! A directory that was put back to an earlier copy has forgotten its promises along with its entries. It may have
//! helped to elect a later leader, and with its acknowledgements an earlier one could commit beside that.

use crate::leader::{Leader, Stage};
use crate::learner::Learner;
use crate::node::Node;
use crate::{Body, Zxid};

/// Ends when the others commit an entry beyond `after`, or when every voter has answered `round`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Probation {
    pub after: Zxid,
    pub round: u64,
}

impl Leader {
    /// The latest round that a follower on probation waits for.
    pub fn probation_round(&self) -> Option<u64> {
        let rounds = self.learners.0.values().filter_map(|learner| Some(learner.probation?.round));
        rounds.max().filter(|_| !matches!(self.stage, Stage::Discovery { .. }))
    }

    pub fn review_probation(&mut self, node: &mut Node) {
        if self.probation_round().is_none() {
            return;
        }
        let all_answered = |round| {
            let mut others = node.configuration().admitted().filter(|voter| *voter != (node.id(), node.identity.disk));
            others.all(|(member, disk)| self.learners.on_disk(member, disk).is_some_and(|voter| voter.probed >= round))
        };
        let has_passed = |probation: Probation| node.log.committed() > probation.after || all_answered(probation.round);
        for stream in self.learners.streams(|learner| learner.probation.is_some_and(has_passed)) {
            self.learners.at(stream).probation = None;
            self.with_learner(node, stream, |leader, node| leader.synchronise(node, stream));
        }
    }

    /// An idle ensemble has nothing to commit, so the configuration is logged again as it is.
    pub fn log_for_probation(&mut self, node: &mut Node) {
        let awaits_entry = |learner: &Learner| learner.probation.is_some_and(|it| it.after == node.log.last());
        if self.learners.0.values().any(awaits_entry) && self.check_changeable(node).is_ok() {
            let same = node.configuration().clone();
            self.propose(node, Body::Configuration(same));
        }
    }
}
