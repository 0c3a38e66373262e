//! What a member has in every role: its promises, its log, its view of its peers, and its outputs.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use crate::election::DiskState;
use crate::failure_detector::FailureDetector;
use crate::pending_writes::PendingWrites;
use crate::{
    Ballot, Configuration, DiskId, Effect, ElectionPriority, EnsembleId, Epoch, Epochs, Event, Founding, Identity, Log,
    MemberId, Membership, Message, Position, Settings, StreamId, Time, Write, WriteId, Zxid,
};

#[derive(Debug)]
pub(crate) struct LocalMember {
    pub settings: Settings,
    pub identity: Identity,
    /// As they will be once the writes under way are durable.
    pub epochs: Epochs,
    pub log: Log,
    pub writes: PendingWrites,
    pub peers: FailureDetector,
    pub now: Time,
    pub started_at: Time,
    /// Since when every member has allowed a higher level.
    pub raisable_since: Option<Time>,
    /// Whom this member may found an ensemble with, and since when.
    pub founders: Option<(Membership, Time)>,
    /// The id that such an ensemble would get. It is also our only source of randomness.
    pub new_ensemble_id: EnsembleId,
    /// How many times in a row a leader has closed the stream on receiving our history.
    pub refusals: u32,
    /// The followers whose history we have refused as leader, since we last served.
    pub refused: BTreeSet<MemberId>,
    /// This member proposes no payload in an earlier epoch, and starts none.
    pub first_epoch: Epoch,
    pub stopping: bool,
    pub low_priority_until: Time,
    pub effects: VecDeque<Effect>,
    pub events: VecDeque<Event>,
    last_stream: StreamId,
}

impl LocalMember {
    pub fn new(
        settings: Settings,
        identity: Identity,
        mut epochs: Epochs,
        log: Log,
        new_ensemble_id: EnsembleId,
        now: Time,
    ) -> Self {
        if epochs.maybe_stale {
            // The lost end of the log may have held the very history that `current` claims.
            epochs.current = epochs.current.min(log.last().epoch());
        }
        // A restored snapshot brings history that this disk promised nothing about.
        epochs.accepted = epochs.accepted.max(log.last().epoch());
        Self {
            founders: matches!(settings.founding, Founding::Unanimous | Founding::Majority)
                .then(|| ((*settings.file).clone(), now)),
            started_at: now,
            raisable_since: None,
            writes: PendingWrites::new(log.last()),
            peers: FailureDetector::default(),
            refusals: 0,
            refused: BTreeSet::new(),
            first_epoch: Epoch(0),
            stopping: false,
            low_priority_until: now,
            effects: VecDeque::new(),
            events: VecDeque::new(),
            last_stream: StreamId(0),
            settings,
            identity,
            epochs,
            log,
            now,
            new_ensemble_id,
        }
    }

    pub fn id(&self) -> MemberId {
        self.settings.id
    }

    pub fn is_self(&self, member: MemberId, disk: DiskId) -> bool {
        (member, disk) == (self.id(), self.identity.disk)
    }

    /// The ensemble that this member is bound to.
    pub fn ensemble(&self) -> Option<EnsembleId> {
        let founded = self.log.configuration().filter(|configuration| configuration.founded);
        founded.map(|configuration| configuration.ensemble).or(self.identity.replaces)
    }

    pub fn is_foreign(&self, ensemble: Option<EnsembleId>) -> bool {
        self.ensemble().zip(ensemble).is_some_and(|(ours, theirs)| ours != theirs)
    }

    /// For a leader past discovery, which always has one.
    pub fn configuration(&self) -> &Arc<Configuration> {
        self.log.configuration().expect("a leader logs a configuration before it needs one")
    }

    pub fn position(&self) -> Position {
        Position { current: self.epochs.current, last: self.log.last() }
    }

    pub fn priority(&self) -> ElectionPriority {
        if self.stopping || self.now < self.low_priority_until {
            ElectionPriority::Low
        } else if self.log.configuration().is_some_and(|configuration| configuration.preferred.contains(&self.id())) {
            ElectionPriority::Preferred
        } else {
            ElectionPriority::Normal
        }
    }

    /// A peer's ballot, if ballots arrive in both directions and the peer is not of another ensemble.
    pub fn reachable_peer(&self, member: MemberId) -> Option<&Ballot> {
        self.peers
            .get(member)
            .filter(|ballot| ballot.heard_from.contains(&self.id()) && !self.is_foreign(ballot.ensemble))
    }

    pub fn reachable_peers(&self) -> impl Iterator<Item = (MemberId, &Ballot)> {
        self.peers.iter().filter(|(member, _)| self.reachable_peer(*member).is_some())
    }

    /// The disk of this member or of a reachable peer, and whether it is possibly stale.
    pub fn disk_state_of(&self, member: MemberId) -> Option<DiskState> {
        if member == self.id() {
            return Some((self.identity.disk, self.epochs.maybe_stale));
        }
        self.reachable_peer(member).map(|ballot| (ballot.disk, ballot.maybe_stale))
    }

    pub fn disk_of(&self, member: MemberId) -> Option<DiskId> {
        self.disk_state_of(member).map(|(disk, _)| disk)
    }

    pub fn has_hung_disk(&self, member: MemberId) -> bool {
        if member == self.id() {
            return self.writes.has_hung(self.now, self.settings.failure_timeout_ms);
        }
        self.reachable_peer(member).is_some_and(|ballot| ballot.disk_hung)
    }

    /// A member whose disk has hung can promise nothing, so it takes no part in an election that can do without it.
    pub fn abstains(&self, member: MemberId) -> bool {
        let is_healthy = |voter, disk| self.disk_state_of(voter) == Some((disk, false)) && !self.has_hung_disk(voter);
        self.has_hung_disk(member) && self.log.configuration().is_some_and(|logged| logged.is_quorum(is_healthy))
    }

    /// Whether peers that we do not know of have had the time to send us a ballot.
    pub fn has_waited_for_peers(&self) -> bool {
        self.settings.is_standalone() || self.now.since(self.started_at) >= self.settings.failure_timeout_ms
    }

    pub fn new_stream(&mut self) -> StreamId {
        self.last_stream.0 += 1;
        self.last_stream
    }

    pub fn send(&mut self, stream: StreamId, message: Message) {
        self.effects.push_back(Effect::Send { stream, message });
    }

    pub fn close(&mut self, stream: StreamId) {
        self.effects.push_back(Effect::Close { stream });
    }

    /// Completes after everything that was logged before it.
    pub fn write(&mut self, write: Write) -> WriteId {
        self.write_log();
        let write_id = self.writes.issue(self.now);
        self.effects.push_back(Effect::Write { write_id, write });
        write_id
    }

    /// Hands the disk whatever has been appended since the last call.
    pub fn write_log(&mut self) {
        while self.writes.written() < self.log.last() {
            let previous = self.writes.written();
            let entries =
                self.log.after(previous, self.settings.message_bytes).expect("only what is durable is evicted");
            let through = entries.last().expect("the log goes further").zxid;
            let write_id = self.writes.issue_append(through, self.now);
            let write = Write::Append { previous, entries, committed: self.log.committed().min(through) };
            self.effects.push_back(Effect::Write { write_id, write });
        }
    }

    pub fn truncate(&mut self, after: Zxid) {
        self.write(Write::Truncate { after });
        self.log.truncate(after);
        self.writes.truncate(after);
    }

    pub fn promise(&mut self, epoch: Epoch, leader: MemberId) -> WriteId {
        self.epochs.accepted = epoch;
        self.epochs.accepted_from = Some(leader);
        self.write(Write::SaveEpochs(self.epochs))
    }
}
