//! A leader's state, the dispatch of its inputs, and when it steps down. The phases are in their own files.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::configuration::voters;
use crate::election::{Candidacy, is_superseded};
use crate::handover::{HANDOVER_GRACE_TIMEOUTS, Handover};
use crate::learner::{Learner, Learners, Progress};
use crate::local_member::LocalMember;
use crate::read_barrier::Rounds;
use crate::synchronisation::EpochAdoption;
use crate::{
    Ballot, Cause, EnsembleId, Epoch, Event, FollowerStatus, MemberId, Message, Notice, PeerState, StreamId, Time,
    WriteId, Zxid,
};

#[derive(Debug)]
pub(crate) struct Leader {
    pub epoch: Epoch,
    pub ensemble: EnsembleId,
    pub stage: Stage,
    /// Our own adoption of the epoch, which begins when discovery ends.
    pub adoption: Option<EpochAdoption>,
    pub learners: Learners,
    /// Forwarded payloads, with the stream that brought each; our own have none.
    pub inbox: VecDeque<(Option<StreamId>, Bytes)>,
    pub rounds: Rounds,
    /// Our own barriers that wait only for delivery.
    pub passed: VecDeque<(u64, Zxid)>,
    pub handover: Option<Handover>,
    pub next_handover_at: Time,
    pub ignore_preferred_until: Time,
    /// The commit watermark two heartbeats ago, and one heartbeat ago.
    pub committed_earlier: [Zxid; 2],
    /// When we last had a synchronised quorum, or came closer to one.
    pub progress_at: Time,
}

#[derive(Debug)]
pub(crate) enum Stage {
    Discovery { candidacy: Candidacy, promise: WriteId },
    Synchronisation,
    Broadcast,
}

impl Leader {
    pub fn new(local: &mut LocalMember, epoch: Epoch, candidacy: Candidacy, by_handover: bool) -> Self {
        let grace_ms = if by_handover { HANDOVER_GRACE_TIMEOUTS * local.settings.failure_timeout_ms } else { 0 };
        Self {
            epoch,
            ensemble: candidacy.configuration.ensemble,
            stage: Stage::Discovery { candidacy, promise: local.promise(epoch, local.id()) },
            adoption: None,
            learners: Learners::default(),
            inbox: VecDeque::new(),
            rounds: Rounds::default(),
            passed: VecDeque::new(),
            handover: None,
            next_handover_at: local.now,
            ignore_preferred_until: local.now + grace_ms,
            committed_earlier: [local.log.committed(); 2],
            progress_at: local.now,
        }
    }

    pub fn is_established(&self) -> bool {
        matches!(self.stage, Stage::Broadcast)
    }

    pub fn peer_state(&self) -> PeerState {
        PeerState::Leading { epoch: self.epoch, ensemble: self.ensemble, established: self.is_established() }
    }

    pub fn accept(&mut self, local: &mut LocalMember, stream: StreamId, member: MemberId) {
        for earlier in self.learners.streams(|learner| learner.member == member) {
            self.drop_learner(local, earlier, Cause::Closed);
        }
        self.learners.0.insert(stream, Learner::new(member, local.now));
    }

    pub fn drop_learner(&mut self, local: &mut LocalMember, stream: StreamId, cause: Cause) {
        let Some(learner) = self.learners.0.remove(&stream) else { return };
        // When the follower reconnects it forwards again whatever is not in the log, so these must not be proposed too.
        self.inbox.retain(|(from, _)| *from != Some(stream));
        self.rounds.forget(stream);
        if cause == Cause::Foreign {
            local.refused.insert(learner.member);
        }
        local.close(stream);
        local.events.push_back(Event::Notice(Notice::Dropped { member: learner.member, cause }));
    }

    /// Runs a step that concerns one follower, and drops that follower if it fails.
    pub fn with_learner(
        &mut self,
        local: &mut LocalMember,
        stream: StreamId,
        step: impl FnOnce(&mut Self, &mut LocalMember) -> Result<(), Cause>,
    ) {
        if self.learners.0.contains_key(&stream)
            && let Err(cause) = step(self, local)
        {
            self.drop_learner(local, stream, cause);
        }
    }

    pub fn handle_message(&mut self, local: &mut LocalMember, stream: StreamId, message: Message) -> Result<(), Cause> {
        let established = self.is_established();
        let learner = self.learners.at(stream);
        learner.heard_at = local.now;
        let may_ask = established && learner.has_promised();
        match message {
            Message::FollowerInfo { disk, ensemble } => self.handle_follower_info(local, stream, disk, ensemble)?,
            Message::AckEpoch(history) => self.handle_ack_epoch(local, stream, history)?,
            Message::AckSnapshot(bytes) => {
                let Progress::Snapshot(transfer) = &mut learner.progress else { return Err(Cause::ProtocolViolation) };
                transfer.acknowledge(bytes)?;
                (learner.progress_at, self.progress_at) = (local.now, local.now);
            }
            Message::AckNewLeader => self.handle_ack_new_leader(local, stream)?,
            Message::Ack(zxid) => self.handle_ack(local, stream, zxid)?,
            Message::Forward(payloads) if may_ask => {
                self.inbox.extend(payloads.into_iter().map(|payload| (Some(stream), payload)));
            }
            Message::Barrier { id, note } if may_ask => self.handle_barrier(local, Some(stream), id, note),
            Message::AckProbe(round) if learner.has_promised() => self.handle_ack_probe(local, stream, round),
            _ => return Err(Cause::ProtocolViolation),
        }
        Ok(())
    }

    pub fn handle_written(&mut self, local: &mut LocalMember) {
        self.conclude_discovery(local);
        self.advance_leadership_checks(local);
        if let Some(adoption) = &mut self.adoption {
            adoption.advance(local);
        }
        self.advance_commit(local);
    }

    /// Checks that a quorum still supports us, and that no later leader exists.
    pub fn check_quorum(&mut self, local: &mut LocalMember) -> Result<(), Cause> {
        for stream in self.learners.streams(|learner| local.peers.get(learner.member).is_none()) {
            self.drop_learner(local, stream, Cause::TimedOut);
        }
        if is_superseded(local, self.epoch) || self.yields_to_rival(local) {
            return Err(Cause::Superseded);
        }
        if !self.is_established() && local.abstains(local.id()) {
            return Err(Cause::Stalled);
        }
        let discovering = matches!(self.stage, Stage::Discovery { .. });
        let supports = |ballot: &Ballot| match ballot.state {
            PeerState::Following { leader } => leader == local.id(),
            PeerState::Looking { .. } => !discovering || ballot.accepted < self.epoch,
            PeerState::Leading { .. } => false,
        };
        let supported = match &self.stage {
            Stage::Discovery { candidacy, .. } => candidacy.is_won_by_ballots(local, supports),
            Stage::Synchronisation | Stage::Broadcast => local.configuration().is_quorum(|member, disk| {
                local.is_self(member, disk)
                    || local.reachable_peer(member).is_some_and(|ballot| ballot.disk == disk && supports(ballot))
            }),
        };
        supported.then_some(()).ok_or(Cause::NoQuorum)
    }

    /// Two sole voters that now list each other can both elect themselves, and each would then wait for the other to
    /// follow until `initLimit` ran out. Once either has refused the other, yielding again would only use up epochs.
    fn yields_to_rival(&self, local: &LocalMember) -> bool {
        let outranks = |(member, ballot): (MemberId, &Ballot)| {
            matches!(ballot.state, PeerState::Leading { epoch, .. } if (epoch, member) > (self.epoch, local.id()))
                && !local.peers.is_suspect(member)
        };
        !self.is_established()
            && local.refusals == 0
            && local.refused.is_empty()
            && local.log.configuration().is_some_and(|logged| voters(&logged.members).count() == 1)
            && local.reachable_peers().any(outranks)
    }

    pub fn heartbeat(&mut self, local: &mut LocalMember) -> Result<(), Cause> {
        self.committed_earlier = [self.committed_earlier[1], local.log.committed()];
        self.drop_stalled_learners(local);
        if self.quorum_acked(local).is_some() {
            self.progress_at = local.now;
        }
        let disk_wait_ms = local.writes.waiting_ms(local.now);
        if local.now.since(self.progress_at) > local.settings.init_limit_ms
            || disk_wait_ms > local.settings.sync_limit_ms
        {
            return Err(Cause::Stalled);
        }
        // With a hung disk and a full backlog we can apply nothing more, and would hold up all writes until syncLimit.
        if local.abstains(local.id())
            && local.log.is_backlog_full(local.settings.cache_bytes, local.settings.window_bytes)
        {
            return Err(Cause::Stalled);
        }
        if self.is_established() {
            self.advance_membership(local);
            self.adopt_file_changes(local);
            self.raise_level_if_due(local);
            self.propose_for_leadership_check(local);
            self.pass_barriers(local);
            self.consider_handover(local);
            if self.is_removed(local) && self.handover.is_none() {
                return Err(Cause::Removed);
            }
        }
        Ok(())
    }

    fn drop_stalled_learners(&mut self, local: &mut LocalMember) {
        for learner in self.learners.0.values_mut() {
            if learner.acked() == Some(local.log.last()) {
                learner.progress_at = local.now;
            }
        }
        let stalled = self.learners.streams(|learner| {
            let limit_ms =
                if learner.acked().is_some() { local.settings.sync_limit_ms } else { local.settings.init_limit_ms };
            local.now.since(learner.progress_at.min(learner.heard_at)) > limit_ms
        });
        for stream in stalled {
            self.drop_learner(local, stream, Cause::Stalled);
        }
    }

    pub fn flush(&mut self, local: &mut LocalMember) {
        for (stream, learner) in &mut self.learners.0 {
            match &mut learner.progress {
                Progress::Log(replication) => replication.send_pending(local, *stream),
                Progress::Snapshot(transfer) => transfer.send_pending(local, *stream),
                Progress::Connected | Progress::EpochSent | Progress::Promised(_) => {}
            }
        }
        self.begin_round_if_due(local);
    }

    pub fn followers(&self) -> Vec<FollowerStatus> {
        let learners = self.learners.0.values().filter(|learner| learner.has_promised());
        let mut followers: Vec<_> = learners
            .map(|learner| FollowerStatus {
                id: learner.member,
                disk: learner.disk,
                acked: learner.replication().map_or(Zxid::ZERO, |replication| replication.acked),
                synchronised: learner.acked().is_some(),
                caught_up: self.is_caught_up(learner),
            })
            .collect();
        followers.sort_by_key(|follower| follower.id);
        followers
    }
}
