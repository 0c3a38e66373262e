//! Phase 1: discovery. A quorum promises the new epoch, and shows that the leader's history is no worse than theirs.

use std::sync::Arc;

use crate::election::Source;
use crate::follower::{self, Follower};
use crate::leader::{self, Leader};
use crate::leadership_check::LeadershipCheck;
use crate::learner::Progress;
use crate::local_member::LocalMember;
use crate::synchronisation::EpochAdoption;
use crate::{Body, Cause, Configuration, DiskId, EnsembleId, Entry, Epoch, History, Message, StreamId, Zxid};

impl Leader {
    pub fn handle_follower_info(
        &mut self,
        local: &mut LocalMember,
        stream: StreamId,
        disk: DiskId,
        ensemble: Option<EnsembleId>,
    ) -> Result<(), Cause> {
        if ensemble.is_some_and(|theirs| theirs != self.ensemble) {
            return Err(Cause::Foreign);
        }
        let level = match &self.stage {
            leader::Stage::Discovery { candidacy, .. } => candidacy.configuration.level,
            _ => local.configuration().level,
        };
        let learner = self.learners.at(stream);
        let Progress::Connected = learner.progress else { return Err(Cause::ProtocolViolation) };
        if local.peers.get(learner.member).is_some_and(|ballot| !ballot.levels.speaks(level)) {
            return Err(Cause::TooOld);
        }
        learner.disk = disk;
        learner.progress = Progress::EpochSent;
        local.send(stream, Message::NewEpoch(self.epoch));
        Ok(())
    }

    pub fn handle_ack_epoch(
        &mut self,
        local: &mut LocalMember,
        stream: StreamId,
        history: History,
    ) -> Result<(), Cause> {
        let learner = self.learners.at(stream);
        let Progress::EpochSent = learner.progress else { return Err(Cause::ProtocolViolation) };
        learner.leadership_check =
            history.maybe_stale.then_some(LeadershipCheck { after: local.log.last(), round: self.rounds.next() });
        learner.progress = Progress::Promised(history);
        match self.stage {
            leader::Stage::Discovery { .. } => self.conclude_discovery(local),
            _ => self.synchronise(local, stream)?,
        }
        self.advance_leadership_checks(local);
        Ok(())
    }

    /// Starts the epoch if a quorum has promised it. In the paper the leader fetches a better history from a follower.
    /// Instead, we count only promises from members whose history is no better than ours; the election ensures that
    /// there are enough of them.
    pub fn conclude_discovery(&mut self, local: &mut LocalMember) {
        let leader::Stage::Discovery { candidacy, promise } = &self.stage else { return };
        let promised = |member| {
            let learner = self.learners.of(member)?;
            let Progress::Promised(history) = &learner.progress else { return None };
            (history.position <= local.position()).then_some((learner.disk, history.maybe_stale))
        };
        if !local.writes.is_complete(*promise) || !candidacy.is_won(local, promised) {
            return;
        }

        let zxid = Zxid::new(self.epoch, 0);
        let body = match (&candidacy.source, &candidacy.configuration) {
            (Source::Logged, _) => Body::EpochStart,
            (_, new) if new.version == Zxid::ZERO => {
                Body::Configuration(Arc::new(Configuration { version: zxid, ..(**new).clone() }))
            }
            (_, reassigned) => Body::Configuration(reassigned.clone()),
        };
        local.log.append(Entry { zxid, body });
        self.stage = leader::Stage::Synchronisation;
        self.adoption = Some(EpochAdoption::Logging(zxid));
        self.synchronise_promised(local);
    }
}

impl Follower {
    pub fn handle_new_epoch(&mut self, local: &mut LocalMember, epoch: Epoch) -> Result<(), Cause> {
        let follower::Stage::Connecting = self.stage else { return Err(Cause::ProtocolViolation) };
        // We chose to follow this leader because of its ballot. Any other epoch means that it has been elected again
        // since.
        if epoch != self.epoch {
            return Err(Cause::Superseded);
        }
        self.stage = follower::Stage::Promising(local.promise(epoch, self.leader));
        Ok(())
    }

    /// The promise is written after all earlier entries, so the history that we report with it is durable too.
    pub fn acknowledge_epoch(&mut self, local: &mut LocalMember) {
        let follower::Stage::Promising(promise) = self.stage else { return };
        if !local.writes.is_complete(promise) {
            return;
        }
        // A sole voter may have acknowledged all that it logged, though its log records a commit only with the next
        // entry. A leader that lacks any of it descends from a copy, and must not truncate it.
        let is_sole_voter =
            |it: &Arc<Configuration>| it.founded && it.voter_disks().eq([(local.id(), local.identity.disk)]);
        let was_alone = local.log.configuration_at(local.log.committed()).is_some_and(is_sole_voter)
            && local.log.configuration().is_some_and(is_sole_voter);
        let committed = if was_alone { local.log.last() } else { local.log.committed() };
        let history = History {
            position: local.position(),
            maybe_stale: local.epochs.maybe_stale,
            ensemble: local.log.configuration().map(|configuration| configuration.ensemble),
            committed,
            ends: local.log.ends_from(committed.epoch()).to_vec(),
        };
        local.send(self.stream, Message::AckEpoch(history));
        self.stage = follower::Stage::Promised;
    }
}
