//! What a member has in every role: its promises, its log, its view of its peers, and its outputs.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use crate::election::Backing;
use crate::journal::Journal;
use crate::peers::Peers;
use crate::{
    Ballot, Configuration, DiskId, Effect, EnsembleId, Epoch, Epochs, Event, Favour, Founding, Identity, Log, MemberId,
    Membership, Message, Position, Settings, StreamId, Ticket, Time, Write, Zxid,
};

#[derive(Debug)]
pub(crate) struct Node {
    pub settings: Settings,
    pub identity: Identity,
    /// As they will be once the writes under way are durable.
    pub epochs: Epochs,
    pub log: Log,
    pub journal: Journal,
    pub peers: Peers,
    pub now: Time,
    pub started_at: Time,
    /// Since when every member has allowed a higher level.
    pub raisable_since: Option<Time>,
    /// Whom this member may found an ensemble with, and since when.
    pub founders: Option<(Membership, Time)>,
    /// The id that such an ensemble would get.
    pub fresh: EnsembleId,
    /// How often in a row a leader has hung up on hearing our history.
    pub refusals: u32,
    /// Those whose history we have refused as their leader, since we last served.
    pub refused: BTreeSet<MemberId>,
    pub retiring: bool,
    pub reluctant_until: Time,
    pub effects: VecDeque<Effect>,
    pub events: VecDeque<Event>,
    last_stream: StreamId,
}

impl Node {
    pub fn new(
        settings: Settings,
        identity: Identity,
        mut epochs: Epochs,
        log: Log,
        fresh: EnsembleId,
        now: Time,
    ) -> Self {
        if epochs.doubtful {
            // The dropped tail may have held the very history that `current` vouches for.
            epochs.current = epochs.current.min(log.last().epoch());
        }
        // A restored snapshot brings history that this disk promised nothing about.
        epochs.accepted = epochs.accepted.max(log.last().epoch());
        Self {
            founders: matches!(settings.founding, Founding::Unanimous | Founding::Majority)
                .then(|| ((*settings.file).clone(), now)),
            started_at: now,
            raisable_since: None,
            journal: Journal::new(log.last()),
            peers: Peers::default(),
            refusals: 0,
            refused: BTreeSet::new(),
            retiring: false,
            reluctant_until: now,
            effects: VecDeque::new(),
            events: VecDeque::new(),
            last_stream: StreamId(0),
            settings,
            identity,
            epochs,
            log,
            now,
            fresh,
        }
    }

    pub fn id(&self) -> MemberId {
        self.settings.id
    }

    /// The ensemble that this member is bound to.
    pub fn ensemble(&self) -> Option<EnsembleId> {
        let sealed = self.log.configuration().filter(|configuration| configuration.sealed);
        sealed.map(|configuration| configuration.ensemble).or(self.identity.replaces)
    }

    pub fn is_foreign(&self, ensemble: Option<EnsembleId>) -> bool {
        self.ensemble().zip(ensemble).is_some_and(|(ours, theirs)| ours != theirs)
    }

    /// For roles that cannot exist without one.
    pub fn configuration(&self) -> &Arc<Configuration> {
        self.log.configuration().expect("a leader logs a configuration before it needs one")
    }

    pub fn position(&self) -> Position {
        Position { current: self.epochs.current, last: self.log.last() }
    }

    pub fn favour(&self) -> Favour {
        if self.retiring || self.now < self.reluctant_until {
            Favour::Reluctant
        } else if self.log.configuration().is_some_and(|configuration| configuration.preferred.contains(&self.id())) {
            Favour::Preferred
        } else {
            Favour::Ordinary
        }
    }

    /// The ballot of a peer that we hear, that hears us, and that is not of another ensemble.
    pub fn in_touch(&self, member: MemberId) -> Option<&Ballot> {
        self.peers.get(member).filter(|ballot| ballot.hears.contains(&self.id()) && !self.is_foreign(ballot.ensemble))
    }

    pub fn all_in_touch(&self) -> impl Iterator<Item = (MemberId, &Ballot)> {
        self.peers.iter().filter(|(member, _)| self.in_touch(*member).is_some())
    }

    /// The disk of this member or of one in touch, and whether it is doubtful.
    pub fn backing_of(&self, member: MemberId) -> Option<Backing> {
        if member == self.id() {
            return Some((self.identity.disk, self.epochs.doubtful));
        }
        self.in_touch(member).map(|ballot| (ballot.disk, ballot.doubtful))
    }

    pub fn disk_of(&self, member: MemberId) -> Option<DiskId> {
        self.backing_of(member).map(|(disk, _)| disk)
    }

    pub fn has_hung_disk(&self, member: MemberId) -> bool {
        if member == self.id() {
            return self.journal.has_hung(self.now, self.settings.failure_timeout_ms);
        }
        self.in_touch(member).is_some_and(|ballot| ballot.disk_hung)
    }

    /// A member whose disk has hung can promise nothing, so it takes no part in an election that can do without it.
    pub fn steps_aside(&self, member: MemberId) -> bool {
        let is_sound = |voter, disk| self.backing_of(voter) == Some((disk, false)) && !self.has_hung_disk(voter);
        self.has_hung_disk(member) && self.log.configuration().is_some_and(|logged| logged.is_quorum(is_sound))
    }

    /// Whether peers that we do not know of have had the time to make themselves heard.
    pub fn has_listened(&self) -> bool {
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
    pub fn write(&mut self, write: Write) -> Ticket {
        self.write_log();
        let ticket = self.journal.issue(self.now);
        self.effects.push_back(Effect::Write { ticket, write });
        ticket
    }

    /// Hands the disk whatever has been appended since the last call.
    pub fn write_log(&mut self) {
        while self.journal.written() < self.log.last() {
            let previous = self.journal.written();
            let entries =
                self.log.after(previous, self.settings.message_bytes).expect("only what is durable is evicted");
            let through = entries.last().expect("the log goes further").zxid;
            let ticket = self.journal.issue_append(through, self.now);
            let write = Write::Append { previous, entries, committed: self.log.committed().min(through) };
            self.effects.push_back(Effect::Write { ticket, write });
        }
    }

    pub fn truncate(&mut self, after: Zxid) {
        self.write(Write::Truncate { after });
        self.log.truncate(after);
        self.journal.truncate(after);
    }

    pub fn promise(&mut self, epoch: Epoch, leader: MemberId) -> Ticket {
        self.epochs.accepted = epoch;
        self.epochs.accepted_from = Some(leader);
        self.write(Write::SaveEpochs(self.epochs))
    }
}
