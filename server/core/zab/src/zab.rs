//! The public face: routes each input to the present role, and moves between roles.

use std::sync::Arc;

use bytes::Bytes;

use crate::announcer::Announcer;
use crate::election::{Looking, Outcome};
use crate::follower::{self, Follower};
use crate::leader::{Leader, Stage};
use crate::node::Node;
use crate::{
    Ballot, Body, Cause, Checkpoint, Configuration, Effect, EnsembleId, Entry, Epochs, Event, Identity, Level, Log,
    MemberId, Membership, Message, Notice, Phase, ReadOutcome, Refusal, Seats, Settings, Stall, Stance, Status,
    StreamId, Ticket, Time, Zxid,
};

/// One member's part in the protocol.
///
/// For each batch of inputs: `advance` the clock, `handle_*` them, drain `next_committed`, `poll_event` and
/// `next_forward`, and only then drain `poll_effect`, which gathers all that into as few messages as it can.
#[derive(Debug)]
pub struct Zab {
    node: Node,
    state: State,
    announcer: Announcer,
    next_heartbeat: Time,
    /// Between `Event::Ready` and `Event::Lost`.
    ready: bool,
}

#[derive(Debug)]
enum State {
    Looking(Looking),
    Following(Follower),
    Leading(Box<Leader>),
}

impl Zab {
    /// `fresh` is a random id, used if this member founds an ensemble.
    pub fn new(settings: Settings, identity: Identity, epochs: Epochs, log: Log, fresh: EnsembleId, now: Time) -> Self {
        Self {
            node: Node::new(settings, identity, epochs, log, fresh, now),
            state: State::Looking(Looking::default()),
            announcer: Announcer::default(),
            next_heartbeat: now,
            ready: false,
        }
    }

    /// When `advance` must next be called.
    pub fn next_deadline(&self) -> Time {
        self.next_heartbeat
    }

    pub fn advance(&mut self, now: Time) {
        let node = &mut self.node;
        node.now = node.now.max(now);
        if now < self.next_heartbeat {
            return;
        }
        let late_ms = now.since(self.next_heartbeat);
        if late_ms > node.settings.heartbeat_ms {
            node.peers.excuse(late_ms);
        }
        node.peers.forget_silent(now, node.settings.failure_timeout_ms);
        node.time_level();
        self.next_heartbeat = now + node.settings.heartbeat_ms;
        self.announcer.make_due();
        if let State::Leading(leader) = &mut self.state
            && let Err(cause) = leader.heartbeat(node)
        {
            // Let an equal try: whatever stalled us may well do so again.
            node.reluctant_until = now + node.settings.init_limit_ms;
            self.look(cause, None);
        }
        self.review();
    }

    pub fn handle_ballot(&mut self, from: MemberId, ballot: Ballot) {
        let node = &mut self.node;
        if from == node.id() {
            return;
        }
        if !ballot.gossip.is_empty() && ballot.ensemble.is_some() && ballot.ensemble == node.ensemble() {
            node.events.push_back(Event::Gossip { from, gossip: ballot.gossip.clone() });
        }
        if node.peers.hear(from, ballot, node.now) {
            self.announcer.make_due();
        }
        self.review();
    }

    /// The connection that brought this peer's ballots has closed.
    pub fn handle_peer_lost(&mut self, from: MemberId) {
        self.node.peers.forget(from);
        if matches!(&self.state, State::Following(follower) if follower.leader == from) {
            self.look(Cause::Closed, None);
        }
        self.review();
    }

    /// A member has connected to our quorum port.
    pub fn accept_stream(&mut self, from: MemberId) -> StreamId {
        let stream = self.node.new_stream();
        match &mut self.state {
            State::Leading(leader) if from != self.node.id() => leader.accept(&mut self.node, stream, from),
            _ => self.node.close(stream),
        }
        stream
    }

    pub fn handle_message(&mut self, stream: StreamId, message: Message) {
        match &mut self.state {
            State::Leading(leader) => {
                leader
                    .with_learner(&mut self.node, stream, |leader, node| leader.handle_message(node, stream, message));
            }
            State::Following(follower) if follower.stream == stream && !follower.is_spent() => {
                if let Err(cause) = follower.handle_message(&mut self.node, message) {
                    self.look(cause, None);
                    self.review();
                }
            }
            _ => {}
        }
        self.settle();
    }

    pub fn handle_stream_closed(&mut self, stream: StreamId) {
        match &mut self.state {
            State::Leading(leader) => leader.drop_learner(&mut self.node, stream, Cause::Closed),
            State::Following(follower) if follower.stream == stream => self.look(Cause::Closed, None),
            _ => {}
        }
        self.review();
    }

    /// This write and all before it are durable.
    pub fn handle_written(&mut self, ticket: Ticket) {
        self.node.journal.complete(ticket, self.node.now);
        match &mut self.state {
            State::Leading(leader) => leader.handle_written(&mut self.node),
            State::Following(follower) => follower.handle_written(&mut self.node),
            State::Looking(_) => {}
        }
        self.settle();
    }

    pub fn handle_read(&mut self, stream: StreamId, outcome: ReadOutcome) {
        if let State::Leading(leader) = &mut self.state {
            leader.with_learner(&mut self.node, stream, |leader, node| leader.handle_read(node, stream, outcome));
        }
    }

    /// The next committed entry. It may not be durable here yet.
    pub fn next_committed(&mut self) -> Option<Entry> {
        let (cache_bytes, window_bytes) = (self.node.settings.cache_bytes, self.node.settings.window(self.ready));
        let entry = self.node.log.deliver(self.node.journal.durable(), cache_bytes, window_bytes);
        if entry.is_none() {
            self.report_progress();
        }
        entry
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.report_progress();
        self.node.events.pop_front()
    }

    pub fn poll_effect(&mut self) -> Option<Effect> {
        if self.node.effects.is_empty() {
            // The disk first: it is the slowest, and works while the rest is sent.
            self.node.write_log();
            let stance = match &mut self.state {
                State::Looking(looking) => looking.stance(),
                State::Following(follower) => {
                    follower.acknowledge_entries(&mut self.node);
                    follower.send_forwards(&mut self.node);
                    Stance::Following { leader: follower.leader }
                }
                State::Leading(leader) => {
                    leader.flush(&mut self.node);
                    leader.stance()
                }
            };
            self.announcer.flush(&mut self.node, stance);
        }
        self.node.effects.pop_front()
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
    /// proposed when this reached it. A note that is not empty becomes the leader's `Event::Note`.
    pub fn barrier(&mut self, id: u64, note: Bytes) {
        match &mut self.state {
            State::Leading(leader) if self.ready => leader.handle_barrier(&mut self.node, None, id, note),
            State::Following(follower) if self.ready => self.node.send(follower.stream, Message::Barrier { id, note }),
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
        passed.iter().rev().find(|(_, zxid)| *zxid <= self.node.log.last()).map(|(id, _)| *id)
    }

    /// The logged entries beyond this one that are not delivered yet, committed or not.
    pub fn undelivered_after(&self, zxid: Zxid) -> impl Iterator<Item = &Entry> {
        self.node.log.undelivered_after(zxid)
    }

    /// The end of this member's durable log.
    pub fn durable(&self) -> Zxid {
        self.node.journal.durable()
    }

    /// Rides on every ballot from the next on.
    pub fn set_gossip(&mut self, gossip: Bytes) {
        self.announcer.gossip = gossip;
    }

    /// Rides on every ballot from the next on.
    pub fn set_tree_ceiling(&mut self, bytes: u64) {
        self.announcer.tree_ceiling = Some(bytes);
    }

    /// False unless we lead, and under back-pressure or during a handover.
    pub fn can_propose(&self) -> bool {
        self.ready && matches!(&self.state, State::Leading(leader) if leader.can_propose(&self.node))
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
        Zxid(self.node.log.last().0 + 1)
    }

    /// Panics unless `can_propose`.
    pub fn propose(&mut self, payload: Bytes) -> Zxid {
        let (leader, node) = self.leader().expect("only a ready leader proposes");
        leader.propose(node, Body::Payload(payload))
    }

    /// Begins a change. Its joint and its final configuration both carry `cause`, and once the first is delivered
    /// the second is sure to follow, under this leader or another.
    pub fn reconfigure(&mut self, membership: Membership, cause: Bytes) -> Result<(), Refusal> {
        let (leader, node) = self.leader()?;
        node.check_addresses(&membership.members)?;
        leader.reconfigure(node, membership, cause)
    }

    /// Whether the members that are in touch listen where these seats would have them.
    pub fn check_addresses(&mut self, seats: &Seats) -> Result<(), Refusal> {
        self.leader()?.1.check_addresses(seats)
    }

    /// Logs a configuration at this level, unless there is one.
    pub fn raise_level(&mut self, level: Level) -> Result<(), Refusal> {
        let (leader, node) = self.leader()?;
        leader.raise_level(node, level)
    }

    /// Begins to hand leadership to this voter, or to the best, and returns which. It is abandoned if the heir has
    /// not caught up within the failure timeout.
    pub fn hand_over(&mut self, to: Option<MemberId>) -> Result<MemberId, Refusal> {
        let (leader, node) = self.leader()?;
        let heir = leader.hand_over(node, to)?;
        self.settle();
        Ok(heir)
    }

    /// Has this member campaign to found an ensemble with these others. The call is forgotten at a restart.
    pub fn found(&mut self, membership: Membership) -> Result<(), Refusal> {
        self.node.found(membership)?;
        self.announcer.make_due();
        self.review();
        Ok(())
    }

    /// This member is about to stop: from now on it leads only if nobody else can.
    pub fn retire(&mut self) {
        self.node.retiring = true;
        if let State::Leading(leader) = &mut self.state {
            leader.consider_handover(&self.node);
        }
        self.settle();
    }

    /// The latest configuration logged, committed or not.
    pub fn configuration(&self) -> Option<&Arc<Configuration>> {
        self.node.log.configuration()
    }

    /// For a snapshot of the state after the last entry delivered.
    pub fn checkpoint(&self) -> Checkpoint {
        self.node.log.checkpoint()
    }

    pub fn status(&self) -> Status {
        let node = &self.node;
        let (phase, term, followers) = match &self.state {
            State::Looking(_) => (Phase::Election, None, Vec::new()),
            State::Following(follower) => (follower.phase(), Some((follower.leader, follower.epoch)), Vec::new()),
            State::Leading(leader) => {
                let phase = match leader.stage {
                    Stage::Discovery { .. } => Phase::Discovery,
                    Stage::Synchronisation => Phase::Synchronisation,
                    Stage::Broadcast => Phase::Broadcast,
                };
                (phase, Some((node.id(), leader.epoch)), leader.followers())
            }
        };
        let foreign = node.peers.iter().filter(|(_, ballot)| node.is_foreign(ballot.ensemble));
        Status {
            id: node.id(),
            disk: node.identity.disk,
            ensemble: node.ensemble(),
            phase,
            leader: term.map(|(leader, _)| leader),
            epoch: term.map(|(_, epoch)| epoch),
            epochs: node.epochs,
            levels: node.levels(),
            last: node.log.last(),
            durable: node.journal.durable(),
            delivered: node.log.delivered(),
            configuration: node.log.configuration().cloned(),
            changing: node.is_changing(),
            followers,
            foreign: foreign.filter_map(|(member, ballot)| Some((member, ballot.ensemble?))).collect(),
        }
    }

    /// Why this member would not be serving. It means nothing while it is.
    pub fn stall(&self) -> Stall {
        match self.node.stall() {
            stall if self.ready && stall.is_passing() => Stall::Unconfirmed,
            stall => stall,
        }
    }

    /// Whether this member's file calls for a change that is not logged yet.
    pub fn awaits_file(&self) -> bool {
        self.node.awaits_file()
    }

    /// Whether the file outranks the logged configuration: always if membership is static, else after an edit.
    pub fn follows_file(&self) -> bool {
        self.node.follows_file()
    }

    /// The latest ballot of each peer that we hear, but for those of another ensemble.
    pub fn ballots(&self) -> impl Iterator<Item = (MemberId, &Ballot)> {
        self.node.peers.iter().filter(|(_, ballot)| !self.node.is_foreign(ballot.ensemble))
    }

    fn leader(&mut self) -> Result<(&mut Leader, &mut Node), Refusal> {
        match &mut self.state {
            State::Leading(leader) if self.ready => Ok((leader, &mut self.node)),
            _ => Err(Refusal::NotLeader),
        }
    }

    /// Reconsiders our role in the light of what our peers say.
    fn review(&mut self) {
        let node = &mut self.node;
        let ended = match &mut self.state {
            State::Looking(_) => None,
            State::Leading(leader) => leader.review(node).err().map(|cause| (cause, None)),
            State::Following(follower) => follower.review(node).err().map(|cause| {
                match node.peers.get(follower.leader).map(|ballot| ballot.stance) {
                    Some(Stance::Looking { heir: Some(heir), .. }) => (Cause::HandedOver, Some(heir)),
                    _ => (cause, None),
                }
            }),
        };
        if let Some((cause, heir)) = ended {
            self.look(cause, heir);
        }
        self.settle();
        self.elect();
    }

    fn elect(&mut self) {
        let State::Looking(looking) = &mut self.state else { return };
        let node = &mut self.node;
        self.state = match looking.review(node) {
            None => return,
            Some(Outcome::Follow { leader, epoch }) => State::Following(Follower::new(node, leader, epoch)),
            Some(Outcome::Lead { epoch, electorate, appointed }) => {
                State::Leading(Box::new(Leader::new(node, epoch, electorate, appointed)))
            }
        };
    }

    /// Steps down if a handover has reached that point.
    fn settle(&mut self) {
        let State::Leading(leader) = &mut self.state else { return };
        if !leader.has_counter_left(&self.node) {
            leader.consider_handover(&self.node);
        }
        if let Some(heir) = leader.conclude_handover(&self.node) {
            self.look(Cause::HandedOver, Some(heir));
            self.elect();
        }
    }

    fn look(&mut self, cause: Cause, heir: Option<MemberId>) {
        let node = &mut self.node;
        let mut streams = match &self.state {
            State::Looking(_) => return,
            State::Following(follower) if follower.is_spent() => return,
            State::Following(follower) => {
                let is_refusal = cause == Cause::Closed && matches!(follower.stage, follower::Stage::Promised);
                node.refusals = if is_refusal { node.refusals.saturating_add(1) } else { 0 };
                node.close(follower.stream);
                if cause != Cause::LeaderLeft && cause != Cause::HandedOver {
                    node.peers.suspect(follower.leader);
                }
                Vec::new()
            }
            State::Leading(leader) => leader.learners.streams(|_| true),
        };
        self.state = State::Looking(match heir {
            Some(heir) => Looking::for_heir(node, heir, std::mem::take(&mut streams)),
            None => Looking::default(),
        });
        for stream in streams {
            node.close(stream);
        }
        if std::mem::take(&mut self.ready) {
            node.events.push_back(Event::Lost);
        }
        node.events.push_back(Event::Notice(Notice::Looking(cause)));
    }

    /// Queues the events that wait for entries to be delivered.
    fn report_progress(&mut self) {
        let (leading, level_at, passed) = match &mut self.state {
            State::Leading(leader) if leader.is_established() => {
                (true, Some(Zxid::new(leader.epoch, 0)), &mut leader.passed)
            }
            State::Following(follower) if follower.phase() == Phase::Broadcast => {
                (false, follower.level_at, &mut follower.passed)
            }
            _ => return,
        };
        let (log, events) = (&self.node.log, &mut self.node.events);
        let delivered = log.delivered();
        if !self.ready
            && level_at.is_some_and(|level_at| delivered >= level_at)
            && log.configuration_at(delivered).is_some_and(|configuration| configuration.sealed)
        {
            (self.ready, self.node.refusals) = (true, 0);
            self.node.refused.clear();
            events.push_back(Event::Ready { leading });
        }
        while let Some((id, _)) = passed.pop_front_if(|(_, zxid)| *zxid <= delivered) {
            events.push_back(Event::Barrier(id));
        }
    }
}
