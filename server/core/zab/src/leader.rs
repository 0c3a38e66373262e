//! A leader's state, where its inputs go, and when it must give up. The phases are in their own files.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::barrier::Rounds;
use crate::election::{Electorate, is_superseded};
use crate::handover::{APPOINTMENT_TIMEOUTS, Handover};
use crate::learner::{Learner, Learners, Progress};
use crate::node::Node;
use crate::synchronisation::Adoption;
use crate::{
    Ballot, Cause, EnsembleId, Epoch, Event, FollowerStatus, MemberId, Message, Notice, Stance, StreamId, Ticket, Time,
    Zxid,
};

#[derive(Debug)]
pub(crate) struct Leader {
    pub epoch: Epoch,
    pub ensemble: EnsembleId,
    pub stage: Stage,
    /// Our own; it begins when discovery ends.
    pub adoption: Option<Adoption>,
    pub learners: Learners,
    /// Forwarded payloads, with the stream that brought each; our own have none.
    pub inbox: VecDeque<(Option<StreamId>, Bytes)>,
    pub rounds: Rounds,
    /// Our own barriers that wait only for delivery.
    pub passed: VecDeque<(u64, Zxid)>,
    pub handover: Option<Handover>,
    pub next_handover_at: Time,
    pub appointed_until: Time,
    /// The commit watermark at the last heartbeat but one, and at the last.
    pub committed_earlier: [Zxid; 2],
    /// When we last had a synchronised quorum, or came closer to one.
    pub progress_at: Time,
}

#[derive(Debug)]
pub(crate) enum Stage {
    Discovery { electorate: Electorate, promise: Ticket },
    Synchronisation,
    Broadcast,
}

impl Leader {
    pub fn new(node: &mut Node, epoch: Epoch, electorate: Electorate, appointed: bool) -> Self {
        let appointment_ms = if appointed { APPOINTMENT_TIMEOUTS * node.settings.failure_timeout_ms } else { 0 };
        Self {
            epoch,
            ensemble: electorate.configuration.ensemble,
            stage: Stage::Discovery { electorate, promise: node.promise(epoch, node.id()) },
            adoption: None,
            learners: Learners::default(),
            inbox: VecDeque::new(),
            rounds: Rounds::default(),
            passed: VecDeque::new(),
            handover: None,
            next_handover_at: node.now,
            appointed_until: node.now + appointment_ms,
            committed_earlier: [node.log.committed(); 2],
            progress_at: node.now,
        }
    }

    pub fn is_established(&self) -> bool {
        matches!(self.stage, Stage::Broadcast)
    }

    pub fn stance(&self) -> Stance {
        Stance::Leading { epoch: self.epoch, ensemble: self.ensemble, established: self.is_established() }
    }

    pub fn accept(&mut self, node: &mut Node, stream: StreamId, member: MemberId) {
        for earlier in self.learners.streams(|learner| learner.member == member) {
            self.drop_learner(node, earlier, Cause::Closed);
        }
        self.learners.0.insert(stream, Learner::new(member, node.now));
    }

    pub fn drop_learner(&mut self, node: &mut Node, stream: StreamId, cause: Cause) {
        let Some(learner) = self.learners.0.remove(&stream) else { return };
        // When it comes back it forwards again whatever is not in the log, so none of these may get there later.
        self.inbox.retain(|(from, _)| *from != Some(stream));
        self.rounds.forget(stream);
        if cause == Cause::Foreign {
            node.refused.insert(learner.member);
        }
        node.close(stream);
        node.events.push_back(Event::Notice(Notice::Dropped { member: learner.member, cause }));
    }

    /// Runs a step that concerns one follower, and drops that follower if it fails.
    pub fn with_learner(
        &mut self,
        node: &mut Node,
        stream: StreamId,
        step: impl FnOnce(&mut Self, &mut Node) -> Result<(), Cause>,
    ) {
        if self.learners.0.contains_key(&stream)
            && let Err(cause) = step(self, node)
        {
            self.drop_learner(node, stream, cause);
        }
    }

    pub fn handle_message(&mut self, node: &mut Node, stream: StreamId, message: Message) -> Result<(), Cause> {
        let established = self.is_established();
        let learner = self.learners.at(stream);
        learner.heard_at = node.now;
        let may_ask = established && learner.has_promised();
        match message {
            Message::FollowerInfo { disk, ensemble } => self.handle_follower_info(node, stream, disk, ensemble)?,
            Message::AckEpoch(history) => self.handle_ack_epoch(node, stream, history)?,
            Message::AckSnapshot(bytes) => {
                let Progress::Snapshot(transfer) = &mut learner.progress else { return Err(Cause::Violation) };
                transfer.acknowledge(bytes)?;
                (learner.progress_at, self.progress_at) = (node.now, node.now);
            }
            Message::AckNewLeader => self.handle_ack_new_leader(node, stream)?,
            Message::Ack(zxid) => self.handle_ack(node, stream, zxid)?,
            Message::Forward(payloads) if may_ask => {
                self.inbox.extend(payloads.into_iter().map(|payload| (Some(stream), payload)));
            }
            Message::Barrier { id, note } if may_ask => self.handle_barrier(node, Some(stream), id, note),
            Message::AckProbe(round) if learner.has_promised() => self.handle_ack_probe(node, stream, round),
            _ => return Err(Cause::Violation),
        }
        Ok(())
    }

    pub fn handle_written(&mut self, node: &mut Node) {
        self.conclude_discovery(node);
        self.review_probation(node);
        if let Some(adoption) = &mut self.adoption {
            adoption.advance(node);
        }
        self.advance_commit(node);
    }

    /// Whether those that we hear still let us lead.
    pub fn review(&mut self, node: &mut Node) -> Result<(), Cause> {
        for stream in self.learners.streams(|learner| node.peers.get(learner.member).is_none()) {
            self.drop_learner(node, stream, Cause::Silent);
        }
        if is_superseded(node, self.epoch) {
            return Err(Cause::Superseded);
        }
        if !self.is_established() && node.steps_aside(node.id()) {
            return Err(Cause::Stalled);
        }
        let discovering = matches!(self.stage, Stage::Discovery { .. });
        let supports = |ballot: &Ballot| match ballot.stance {
            Stance::Following { leader } => leader == node.id(),
            Stance::Looking { .. } => !discovering || ballot.accepted < self.epoch,
            Stance::Leading { .. } => false,
        };
        let supported = match &self.stage {
            Stage::Discovery { electorate, .. } => electorate.is_won_by_ballots(node, supports),
            Stage::Synchronisation | Stage::Broadcast => node.configuration().is_quorum(|member, disk| {
                (member, disk) == (node.id(), node.identity.disk)
                    || node.in_touch(member).is_some_and(|ballot| ballot.disk == disk && supports(ballot))
            }),
        };
        supported.then_some(()).ok_or(Cause::NoQuorum)
    }

    pub fn heartbeat(&mut self, node: &mut Node) -> Result<(), Cause> {
        self.committed_earlier = [self.committed_earlier[1], node.log.committed()];
        self.drop_stalled_learners(node);
        if self.quorum_acked(node).is_some() {
            self.progress_at = node.now;
        }
        let disk_wait_ms = node.journal.waiting_ms(node.now);
        if node.now.since(self.progress_at) > node.settings.init_limit_ms || disk_wait_ms > node.settings.sync_limit_ms
        {
            return Err(Cause::Stalled);
        }
        // It can apply nothing more, and so would hold up everyone's writes until syncLimit.
        if node.steps_aside(node.id())
            && node.log.is_backlog_full(node.settings.cache_bytes, node.settings.window_bytes)
        {
            return Err(Cause::Stalled);
        }
        if self.is_established() {
            self.advance_membership(node);
            self.follow_file(node);
            self.raise_level_if_due(node);
            self.log_for_probation(node);
            self.pass_barriers(node);
            self.consider_handover(node);
            if self.is_removed(node) && self.handover.is_none() {
                return Err(Cause::Removed);
            }
        }
        Ok(())
    }

    fn drop_stalled_learners(&mut self, node: &mut Node) {
        for learner in self.learners.0.values_mut() {
            if learner.acked() == Some(node.log.last()) {
                learner.progress_at = node.now;
            }
        }
        let stalled = self.learners.streams(|learner| {
            let limit_ms =
                if learner.acked().is_some() { node.settings.sync_limit_ms } else { node.settings.init_limit_ms };
            node.now.since(learner.progress_at.min(learner.heard_at)) > limit_ms
        });
        for stream in stalled {
            self.drop_learner(node, stream, Cause::Stalled);
        }
    }

    pub fn flush(&mut self, node: &mut Node) {
        for (stream, learner) in &mut self.learners.0 {
            match &mut learner.progress {
                Progress::Log(feed) => feed.pump(node, *stream),
                Progress::Snapshot(transfer) => transfer.pump(node, *stream),
                Progress::Connected | Progress::Asked | Progress::Promised(_) => {}
            }
        }
        self.begin_round_if_due(node);
    }

    pub fn followers(&self) -> Vec<FollowerStatus> {
        let learners = self.learners.0.values().filter(|learner| learner.has_promised());
        let mut followers: Vec<_> = learners
            .map(|learner| FollowerStatus {
                id: learner.member,
                disk: learner.disk,
                acked: learner.feed().map_or(Zxid::ZERO, |feed| feed.acked),
                synchronised: learner.acked().is_some(),
                caught_up: self.is_caught_up(learner),
            })
            .collect();
        followers.sort_by_key(|follower| follower.id);
        followers
    }
}
