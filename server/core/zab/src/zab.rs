//! The public interface: routes each input to the present role, and moves between roles.

use std::sync::Arc;

use bytes::Bytes;

use crate::ballot_sender::BallotSender;
use crate::election::{Looking, Outcome};
use crate::follower::{self, Follower};
use crate::leader::{Leader, Stage};
use crate::local_member::LocalMember;
use crate::{
    Ballot, Body, Cause, Checkpoint, Configuration, Effect, EnsembleId, Entry, Epochs, Event, Identity, Level, Log,
    MemberId, Membership, Message, Notice, PeerState, Phase, QuorumServers, ReadOutcome, Refusal, Settings, Stall,
    Status, StreamId, Time, WriteId, Zxid,
};

/// One member's part in the protocol.
///
/// For each batch of inputs: `advance` the clock, `handle_*` them, drain `next_committed`, `poll_event` and
/// `next_forward`, and only then drain `poll_effect`, which gathers all that into as few messages as it can.
#[derive(Debug)]
pub struct Zab {
    local: LocalMember,
    state: State,
    ballot_sender: BallotSender,
    next_heartbeat: Time,
    /// Between `Event::Ready` and `Event::LeaderLost`.
    ready: bool,
}

#[derive(Debug)]
enum State {
    Looking(Looking),
    Following(Follower),
    Leading(Box<Leader>),
}

impl Zab {
    /// `new_ensemble_id` is a random id, used if this member founds an ensemble.
    pub fn new(
        settings: Settings,
        identity: Identity,
        epochs: Epochs,
        log: Log,
        new_ensemble_id: EnsembleId,
        now: Time,
    ) -> Self {
        Self {
            local: LocalMember::new(settings, identity, epochs, log, new_ensemble_id, now),
            state: State::Looking(Looking::default()),
            ballot_sender: BallotSender::default(),
            next_heartbeat: now,
            ready: false,
        }
    }

    /// When `advance` must next be called.
    pub fn next_deadline(&self) -> Time {
        self.next_heartbeat
    }

    pub fn advance(&mut self, now: Time) {
        let local = &mut self.local;
        local.now = local.now.max(now);
        if now < self.next_heartbeat {
            return;
        }
        let late_ms = now.since(self.next_heartbeat);
        if late_ms > local.settings.heartbeat_ms {
            local.peers.discount_pause(late_ms);
        }
        local.peers.forget_timed_out(now, local.settings.failure_timeout_ms);
        local.track_raisable_level();
        self.next_heartbeat = now + local.settings.heartbeat_ms;
        self.ballot_sender.make_due();
        if let State::Leading(leader) = &mut self.state
            && let Err(cause) = leader.heartbeat(local)
        {
            // Let another member win the next election: whatever stalled us may well do so again.
            local.low_priority_until = now + local.settings.init_limit_ms;
            self.start_looking(cause, None);
        }
        self.update_role();
    }

    pub fn handle_ballot(&mut self, from: MemberId, ballot: Ballot) {
        let local = &mut self.local;
        if from == local.id() {
            return;
        }
        if !ballot.gossip.is_empty() && ballot.ensemble.is_some() && ballot.ensemble == local.ensemble() {
            local.events.push_back(Event::Gossip { from, gossip: ballot.gossip.clone() });
        }
        if local.peers.record_ballot(from, ballot, local.now) {
            self.ballot_sender.make_due();
        }
        self.update_role();
    }

    /// The connection that brought this peer's ballots has closed.
    pub fn handle_peer_lost(&mut self, from: MemberId) {
        self.local.peers.forget(from);
        if matches!(&self.state, State::Following(follower) if follower.leader == from) {
            self.start_looking(Cause::Closed, None);
        }
        self.update_role();
    }

    /// A member has connected to our quorum port.
    pub fn accept_stream(&mut self, from: MemberId) -> StreamId {
        let stream = self.local.new_stream();
        match &mut self.state {
            State::Leading(leader) if from != self.local.id() => leader.accept(&mut self.local, stream, from),
            _ => self.local.close(stream),
        }
        stream
    }

    pub fn handle_message(&mut self, stream: StreamId, message: Message) {
        match &mut self.state {
            State::Leading(leader) => {
                leader.with_learner(&mut self.local, stream, |leader, local| {
                    leader.handle_message(local, stream, message)
                });
            }
            State::Following(follower) if follower.stream == stream && !follower.is_installing_snapshot() => {
                if let Err(cause) = follower.handle_message(&mut self.local, message) {
                    self.start_looking(cause, None);
                    self.update_role();
                }
            }
            _ => {}
        }
        self.finish_handover_if_ready();
    }

    pub fn handle_stream_closed(&mut self, stream: StreamId) {
        match &mut self.state {
            State::Leading(leader) => leader.drop_learner(&mut self.local, stream, Cause::Closed),
            State::Following(follower) if follower.stream == stream => self.start_looking(Cause::Closed, None),
            _ => {}
        }
        self.update_role();
    }

    /// This write and all before it are durable.
    pub fn handle_written(&mut self, write_id: WriteId) {
        self.local.writes.complete(write_id, self.local.now);
        match &mut self.state {
            State::Leading(leader) => leader.handle_written(&mut self.local),
            State::Following(follower) => follower.handle_written(&mut self.local),
            State::Looking(_) => {}
        }
        self.finish_handover_if_ready();
    }

    pub fn handle_read(&mut self, stream: StreamId, outcome: ReadOutcome) {
        if let State::Leading(leader) = &mut self.state {
            leader.with_learner(&mut self.local, stream, |leader, local| leader.handle_read(local, stream, outcome));
        }
    }

    /// The next committed entry. It may not be durable here yet.
    pub fn next_committed(&mut self) -> Option<Entry> {
        let (cache_bytes, window_bytes) = (self.local.settings.cache_bytes, self.local.settings.window(self.ready));
        let entry = self.local.log.deliver(self.local.writes.durable(), cache_bytes, window_bytes);
        if entry.is_none() {
            self.report_progress();
        }
        entry
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.report_progress();
        self.local.events.pop_front()
    }

    pub fn poll_effect(&mut self) -> Option<Effect> {
        if self.local.effects.is_empty() {
            // The disk first: it is the slowest, and works while the rest is sent.
            self.local.write_log();
            let peer_state = match &mut self.state {
                State::Looking(looking) => looking.peer_state(),
                State::Following(follower) => {
                    follower.acknowledge_entries(&mut self.local);
                    follower.send_forwards(&mut self.local);
                    PeerState::Following { leader: follower.leader }
                }
                State::Leading(leader) => {
                    leader.flush(&mut self.local);
                    leader.peer_state()
                }
            };
            self.ballot_sender.flush(&mut self.local, peer_state);
        }
        self.local.effects.pop_front()
    }

    /// Sends a payload to the leader's `next_forward`, in order. It is dropped unless we are ready.
    pub fn forward(&mut self, payload: Bytes) {
        match &mut self.state {
            State::Leading(leader) if self.ready => leader.inbox.push_back((None, payload)),
            State::Following(follower) if self.ready => follower.forwards.push(payload),
            _ => {}
        }
    }

    /// Asks for `Event::Barrier(id)` once a quorum has confirmed the leader, and we have delivered all that it had
    /// proposed when this reached it. A note that is not empty becomes the leader's `Event::BarrierNote`.
    pub fn barrier(&mut self, id: u64, note: Bytes) {
        match &mut self.state {
            State::Leading(leader) if self.ready => leader.handle_barrier(&mut self.local, None, id, note),
            State::Following(follower) if self.ready => self.local.send(follower.stream, Message::Barrier { id, note }),
            _ => {}
        }
    }

    /// The latest barrier that a quorum has confirmed, and whose entries are all logged here but not all delivered.
    pub fn confirmed_barrier(&self) -> Option<u64> {
        let passed = match &self.state {
            State::Leading(leader) => &leader.passed,
            State::Following(follower) => &follower.passed,
            State::Looking(_) => return None,
        };
        passed.iter().rev().find(|(_, zxid)| *zxid <= self.local.log.last()).map(|(id, _)| *id)
    }

    /// The logged entries beyond this one that are not delivered yet, committed or not.
    pub fn undelivered_after(&self, zxid: Zxid) -> impl Iterator<Item = &Entry> {
        self.local.log.undelivered_after(zxid)
    }

    /// The end of this member's durable log.
    pub fn durable(&self) -> Zxid {
        self.local.writes.durable()
    }

    /// Sent with every ballot from the next on.
    pub fn set_gossip(&mut self, gossip: Bytes) {
        self.ballot_sender.gossip = gossip;
    }

    /// Sent with every ballot from the next on.
    pub fn set_tree_ceiling(&mut self, bytes: u64) {
        self.ballot_sender.tree_ceiling = Some(bytes);
    }

    /// From now on, as leader of an earlier epoch, this member proposes nothing and hands over to itself.
    pub fn set_first_epoch(&mut self, epoch: crate::Epoch) {
        self.local.first_epoch = epoch;
        self.finish_handover_if_ready();
    }

    /// False unless we lead, and under back-pressure or during a handover.
    pub fn can_propose(&self) -> bool {
        self.ready && matches!(&self.state, State::Leading(leader) if leader.can_propose(&self.local))
    }

    /// Yields a payload only when one entry can be proposed for it.
    pub fn next_forward(&mut self) -> Option<Bytes> {
        if !self.can_propose() {
            return None;
        }
        self.leader().ok()?.0.inbox.pop_front().map(|(_, payload)| payload)
    }

    /// The zxid that the next proposal gets.
    pub fn next_zxid(&self) -> Zxid {
        Zxid(self.local.log.last().0 + 1)
    }

    /// Panics unless `can_propose`.
    pub fn propose(&mut self, payload: Bytes) -> Zxid {
        let (leader, local) = self.leader().expect("only a ready leader proposes");
        leader.propose(local, Body::Payload(payload))
    }

    /// Begins a change. Its joint and its final configuration both carry `request_tag`, and once the first is delivered
    /// the second is sure to follow, under this leader or another.
    pub fn reconfigure(&mut self, membership: Membership, request_tag: Bytes) -> Result<(), Refusal> {
        let (leader, local) = self.leader()?;
        local.check_addresses(&membership.members)?;
        leader.reconfigure(local, membership, request_tag)
    }

    /// Whether the reachable members listen at these addresses.
    pub fn check_addresses(&mut self, servers: &QuorumServers) -> Result<(), Refusal> {
        self.leader()?.1.check_addresses(servers)
    }

    /// Logs a configuration at this level, unless there is one.
    pub fn raise_level(&mut self, level: Level) -> Result<(), Refusal> {
        let (leader, local) = self.leader()?;
        leader.raise_level(local, level)
    }

    /// Begins to hand leadership to this voter, or to the best, and returns which. It is abandoned if the transferee
    /// has not caught up within the failure timeout.
    pub fn hand_over(&mut self, to: Option<MemberId>) -> Result<MemberId, Refusal> {
        let (leader, local) = self.leader()?;
        let transferee = leader.hand_over(local, to)?;
        self.finish_handover_if_ready();
        Ok(transferee)
    }

    /// Has this member campaign to found an ensemble with these others. The call is forgotten at a restart.
    pub fn found(&mut self, membership: Membership) -> Result<(), Refusal> {
        self.local.found(membership)?;
        self.ballot_sender.make_due();
        self.update_role();
        Ok(())
    }

    /// This member is about to stop: from now on it leads only if nobody else can.
    pub fn prepare_to_stop(&mut self) {
        self.local.stopping = true;
        if let State::Leading(leader) = &mut self.state {
            leader.consider_handover(&self.local);
        }
        self.finish_handover_if_ready();
    }

    /// The latest configuration logged, committed or not.
    pub fn configuration(&self) -> Option<&Arc<Configuration>> {
        self.local.log.configuration()
    }

    /// For a snapshot of the state after the last entry delivered.
    pub fn checkpoint(&self) -> Checkpoint {
        self.local.log.checkpoint()
    }

    pub fn status(&self) -> Status {
        let local = &self.local;
        let (phase, term, followers) = match &self.state {
            State::Looking(_) => (Phase::Election, None, Vec::new()),
            State::Following(follower) => (follower.phase(), Some((follower.leader, follower.epoch)), Vec::new()),
            State::Leading(leader) => {
                let phase = match leader.stage {
                    Stage::Discovery { .. } => Phase::Discovery,
                    Stage::Synchronisation => Phase::Synchronisation,
                    Stage::Broadcast => Phase::Broadcast,
                };
                (phase, Some((local.id(), leader.epoch)), leader.followers())
            }
        };
        let foreign = local.peers.iter().filter(|(_, ballot)| local.is_foreign(ballot.ensemble));
        Status {
            id: local.id(),
            disk: local.identity.disk,
            ensemble: local.ensemble(),
            phase,
            leader: term.map(|(leader, _)| leader),
            epoch: term.map(|(_, epoch)| epoch),
            epochs: local.epochs,
            levels: local.levels(),
            last: local.log.last(),
            durable: local.writes.durable(),
            delivered: local.log.delivered(),
            configuration: local.log.configuration().cloned(),
            changing: local.is_changing(),
            followers,
            foreign: foreign.filter_map(|(member, ballot)| Some((member, ballot.ensemble?))).collect(),
        }
    }

    /// Why this member would not be serving. It means nothing while it is.
    pub fn stall(&self) -> Stall {
        match self.local.stall() {
            stall if self.ready && stall.is_transient() => Stall::Unconfirmed,
            stall => stall,
        }
    }

    /// Whether this member's file calls for a change that is not logged yet.
    pub fn has_unlogged_file_change(&self) -> bool {
        self.local.has_unlogged_file_change()
    }

    /// Whether `zoo.cfg` overrides the logged configuration: always if membership is static, otherwise after an edit.
    pub fn file_overrides_log(&self) -> bool {
        self.local.file_overrides_log()
    }

    /// The latest ballot of each live peer, except those of another ensemble.
    pub fn ballots(&self) -> impl Iterator<Item = (MemberId, &Ballot)> {
        self.local.peers.iter().filter(|(_, ballot)| !self.local.is_foreign(ballot.ensemble))
    }

    /// How long ago each peer's latest ballot came, without the pauses of this process.
    pub fn ballot_ages_ms(&self) -> impl Iterator<Item = (MemberId, u64)> {
        self.local.peers.ages_ms(self.local.now)
    }

    pub fn is_disk_hung(&self) -> bool {
        self.local.has_hung_disk(self.local.id())
    }

    /// How many forwards wait for `next_forward`.
    pub fn unproposed(&self) -> u64 {
        match &self.state {
            State::Leading(leader) => leader.inbox.len() as u64,
            _ => 0,
        }
    }

    /// How many entries of the latest epoch wait for `next_committed`.
    pub fn undelivered_commits(&self) -> u64 {
        let (committed, delivered) = (self.local.log.committed(), self.local.log.delivered());
        committed.0.saturating_sub(delivered.0).min(u64::from(committed.counter()) + 1)
    }

    fn leader(&mut self) -> Result<(&mut Leader, &mut LocalMember), Refusal> {
        match &mut self.state {
            State::Leading(leader) if self.ready => Ok((leader, &mut self.local)),
            _ => Err(Refusal::NotLeader),
        }
    }

    /// Reconsiders our role in the light of what our peers say.
    fn update_role(&mut self) {
        let local = &mut self.local;
        let ended = match &mut self.state {
            State::Looking(_) => None,
            State::Leading(leader) => leader.check_quorum(local).err().map(|cause| (cause, None)),
            State::Following(follower) => follower.check_leader(local).err().map(|cause| {
                match local.peers.get(follower.leader).map(|ballot| ballot.state) {
                    Some(PeerState::Looking { transferee: Some(transferee), .. }) => {
                        (Cause::HandedOver, Some(transferee))
                    }
                    _ => (cause, None),
                }
            }),
        };
        if let Some((cause, transferee)) = ended {
            self.start_looking(cause, transferee);
        }
        self.finish_handover_if_ready();
        self.elect();
    }

    fn elect(&mut self) {
        let State::Looking(looking) = &mut self.state else { return };
        let local = &mut self.local;
        self.state = match looking.decide(local) {
            None => return,
            Some(Outcome::Follow { leader, epoch }) => State::Following(Follower::new(local, leader, epoch)),
            Some(Outcome::Lead { epoch, candidacy, by_handover }) => {
                State::Leading(Box::new(Leader::new(local, epoch, candidacy, by_handover)))
            }
        };
        local.events.push_back(Event::Notice(Notice::Elected));
    }

    /// Steps down if a handover has reached that point.
    fn finish_handover_if_ready(&mut self) {
        let State::Leading(leader) = &mut self.state else { return };
        if !leader.has_counter_left(&self.local) || leader.epoch < self.local.first_epoch {
            leader.consider_handover(&self.local);
        }
        if let Some(transferee) = leader.conclude_handover(&self.local) {
            self.start_looking(Cause::HandedOver, Some(transferee));
            self.elect();
        }
    }

    fn start_looking(&mut self, cause: Cause, transferee: Option<MemberId>) {
        let local = &mut self.local;
        let mut streams = match &self.state {
            State::Looking(_) => return,
            State::Following(follower) if follower.is_installing_snapshot() => return,
            State::Following(follower) => {
                let is_refusal = cause == Cause::Closed && matches!(follower.stage, follower::Stage::Promised);
                local.refusals = if is_refusal { local.refusals.saturating_add(1) } else { 0 };
                local.close(follower.stream);
                if cause != Cause::LeaderLeft && cause != Cause::HandedOver {
                    local.peers.suspect(follower.leader);
                }
                Vec::new()
            }
            State::Leading(leader) => leader.learners.streams(|_| true),
        };
        self.state = State::Looking(match transferee {
            Some(transferee) => Looking::after_handover(local, transferee, std::mem::take(&mut streams)),
            None => Looking::default(),
        });
        for stream in streams {
            local.close(stream);
        }
        if std::mem::take(&mut self.ready) {
            local.events.push_back(Event::LeaderLost);
        }
        local.events.push_back(Event::Notice(Notice::Looking(cause)));
    }

    /// Queues the events that wait for entries to be delivered.
    fn report_progress(&mut self) {
        let (leading, sync_point, passed) = match &mut self.state {
            State::Leading(leader) if leader.is_established() => {
                (true, Some(Zxid::new(leader.epoch, 0)), &mut leader.passed)
            }
            State::Following(follower) if follower.phase() == Phase::Broadcast => {
                (false, follower.sync_point, &mut follower.passed)
            }
            _ => return,
        };
        let (log, events) = (&self.local.log, &mut self.local.events);
        let delivered = log.delivered();
        if !self.ready
            && sync_point.is_some_and(|sync_point| delivered >= sync_point)
            && log.configuration_at(delivered).is_some_and(|configuration| configuration.founded)
        {
            (self.ready, self.local.refusals) = (true, 0);
            self.local.refused.clear();
            events.push_back(Event::Ready { leading });
        }
        while let Some((id, _)) = passed.pop_front_if(|(_, zxid)| *zxid <= delivered) {
            events.push_back(Event::Barrier(id));
        }
    }
}
