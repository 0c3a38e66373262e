//! Phase 1: discovery. A quorum promises the new epoch, and shows that the leader's history is no worse than theirs.

use std::sync::Arc;

use crate::election::Basis;
use crate::follower::{self, Follower};
use crate::leader::{self, Leader};
use crate::learner::Progress;
use crate::node::Node;
use crate::probation::Probation;
use crate::synchronisation::Adoption;
use crate::{Body, Cause, Configuration, DiskId, EnsembleId, Entry, Epoch, History, Message, StreamId, Zxid};

impl Leader {
    pub fn handle_follower_info(
        &mut self,
        node: &mut Node,
        stream: StreamId,
        disk: DiskId,
        ensemble: Option<EnsembleId>,
    ) -> Result<(), Cause> {
        if ensemble.is_some_and(|theirs| theirs != self.ensemble) {
            return Err(Cause::Foreign);
        }
        let level = match &self.stage {
            leader::Stage::Discovery { electorate, .. } => electorate.configuration.level,
            _ => node.configuration().level,
        };
        let learner = self.learners.at(stream);
        let Progress::Connected = learner.progress else { return Err(Cause::Violation) };
        if node.peers.get(learner.member).is_some_and(|ballot| !ballot.levels.speaks(level)) {
            return Err(Cause::TooOld);
        }
        learner.disk = disk;
        learner.progress = Progress::Asked;
        node.send(stream, Message::NewEpoch(self.epoch));
        Ok(())
    }

    pub fn handle_ack_epoch(&mut self, node: &mut Node, stream: StreamId, history: History) -> Result<(), Cause> {
        let learner = self.learners.at(stream);
        let Progress::Asked = learner.progress else { return Err(Cause::Violation) };
        learner.probation = history.doubtful.then_some(Probation { after: node.log.last(), round: self.rounds.next() });
        learner.progress = Progress::Promised(history);
        match self.stage {
            leader::Stage::Discovery { .. } => self.conclude_discovery(node),
            _ => self.synchronise(node, stream)?,
        }
        self.review_probation(node);
        Ok(())
    }

    /// Opens the epoch if a quorum has promised it. Where the paper has the leader fetch a better history, we count
    /// only promises from members with no better one: the election sees to it that there are enough.
    pub fn conclude_discovery(&mut self, node: &mut Node) {
        let leader::Stage::Discovery { electorate, promise } = &self.stage else { return };
        let promised = |member| {
            let learner = self.learners.of(member)?;
            let Progress::Promised(history) = &learner.progress else { return None };
            (history.position <= node.position()).then_some((learner.disk, history.doubtful))
        };
        if !node.journal.is_complete(*promise) || !electorate.is_won(node, promised) {
            return;
        }

        let zxid = Zxid::new(self.epoch, 0);
        let body = match (&electorate.basis, &electorate.configuration) {
            (Basis::Logged, _) => Body::Opening,
            (_, new) if new.version == Zxid::ZERO => {
                Body::Configuration(Arc::new(Configuration { version: zxid, ..(**new).clone() }))
            }
            (_, reseated) => Body::Configuration(reseated.clone()),
        };
        node.log.append(Entry { zxid, body });
        self.stage = leader::Stage::Synchronisation;
        self.adoption = Some(Adoption::Logging(zxid));
        self.synchronise_promised(node);
    }
}

impl Follower {
    pub fn handle_new_epoch(&mut self, node: &mut Node, epoch: Epoch) -> Result<(), Cause> {
        let follower::Stage::Connecting = self.stage else { return Err(Cause::Violation) };
        // Any other epoch belongs to a term that began after the ballot on which we chose to follow.
        if epoch != self.epoch {
            return Err(Cause::Superseded);
        }
        self.stage = follower::Stage::Promising(node.promise(epoch, self.leader));
        Ok(())
    }

    /// The promise is written behind all earlier entries, so the history that we report with it is durable too.
    pub fn acknowledge_epoch(&mut self, node: &mut Node) {
        let follower::Stage::Promising(promise) = self.stage else { return };
        if !node.journal.is_complete(promise) {
            return;
        }
        let committed = node.log.committed();
        let history = History {
            position: node.position(),
            doubtful: node.epochs.doubtful,
            ensemble: node.log.configuration().map(|configuration| configuration.ensemble),
            committed,
            ends: node.log.ends_from(committed.epoch()).to_vec(),
        };
        node.send(self.stream, Message::AckEpoch(history));
        self.stage = follower::Stage::Promised;
    }
}
