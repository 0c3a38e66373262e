//! The leadership check: a possibly stale follower's acknowledgements do not count until this leader has shown that it
//! has not been deposed.
//!
//! A directory that was restored from an earlier copy has forgotten its promises along with its entries. It may have
//! helped to elect a later leader. If an earlier leader counted its acknowledgements, both leaders could commit.

use crate::leader::{Leader, Stage};
use crate::learner::Learner;
use crate::local_member::LocalMember;
use crate::{Body, Zxid};

/// Passes when the other voters commit an entry beyond `after`, or when every voter has answered `round`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LeadershipCheck {
    pub after: Zxid,
    pub round: u64,
}

impl Leader {
    /// The latest round of probes that a pending check waits for.
    pub fn leadership_check_round(&self) -> Option<u64> {
        let rounds = self.learners.0.values().filter_map(|learner| Some(learner.leadership_check?.round));
        rounds.max().filter(|_| !matches!(self.stage, Stage::Discovery { .. }))
    }

    pub fn advance_leadership_checks(&mut self, local: &mut LocalMember) {
        if self.leadership_check_round().is_none() {
            return;
        }
        let all_answered = |round| {
            let mut others = local.configuration().voter_disks().filter(|&(member, disk)| !local.is_self(member, disk));
            others.all(|(member, disk)| self.learners.on_disk(member, disk).is_some_and(|voter| voter.probed >= round))
        };
        let has_passed = |leadership_check: LeadershipCheck| {
            local.log.committed() > leadership_check.after || all_answered(leadership_check.round)
        };
        for stream in self.learners.streams(|learner| learner.leadership_check.is_some_and(has_passed)) {
            self.learners.at(stream).leadership_check = None;
            self.with_learner(local, stream, |leader, local| leader.synchronise(local, stream));
        }
    }

    /// An idle ensemble has nothing to commit, so the configuration is logged again as it is.
    pub fn propose_for_leadership_check(&mut self, local: &mut LocalMember) {
        let awaits_entry = |learner: &Learner| learner.leadership_check.is_some_and(|it| it.after == local.log.last());
        if self.learners.0.values().any(awaits_entry) && self.check_changeable(local).is_ok() {
            let same = local.configuration().clone();
            self.propose(local, Body::Configuration(same));
        }
    }
}
