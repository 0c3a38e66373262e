//! Phase 0: leader election.
//!
//! Election only picks a candidate that is likely to succeed; discovery is what makes it safe. A member that
//! follows a leader casts no vote, so one that has merely lost touch cannot depose anybody.

use std::sync::Arc;

use crate::configuration::voters;
use crate::node::Node;
use crate::{Ballot, Configuration, DiskId, Epoch, Favour, MemberId, Stance, StreamId, Time};

/// A copy of a sole voter picks its epoch among this many.
const COPY_EPOCHS: u64 = 1 << 12;

#[derive(Debug, Default)]
pub(crate) struct Looking {
    viable: bool,
    vote: Option<MemberId>,
    succession: Option<Succession>,
}

/// For a moment after a handover, only the heir gets votes.
#[derive(Debug)]
struct Succession {
    heir: MemberId,
    until: Time,
    /// The former leader's streams. Closing them would start an open election ahead of the ballot that names the heir.
    lingering: Vec<StreamId>,
}

pub(crate) enum Outcome {
    Lead { epoch: Epoch, electorate: Electorate, appointed: bool },
    Follow { leader: MemberId, epoch: Epoch },
}

/// Whose promises a candidate needs.
#[derive(Debug)]
pub(crate) struct Electorate {
    pub configuration: Arc<Configuration>,
    pub basis: Basis,
}

/// Where the configuration comes from. One that is not logged yet opens the epoch.
#[derive(Debug)]
pub(crate) enum Basis {
    Logged,
    /// With the unsealed attempt that this one would replace.
    Founding {
        replaces: Option<Arc<Configuration>>,
    },
    Reseating,
}

/// A voter's support: its disk, and whether that is doubtful.
pub(crate) type Backing = (DiskId, bool);

impl Electorate {
    fn of(node: &Node) -> Option<Self> {
        let (id, disk) = (node.id(), node.identity.disk);
        if node.steps_aside(id) {
            return None;
        }
        if let Some(configuration) = node.founding_configuration() {
            return configuration.counts(id, disk).then(|| Self {
                configuration: configuration.into(),
                basis: Basis::Founding { replaces: node.log.configuration().cloned() },
            });
        }
        // The configuration of a doubtful member may be stale too, and only others can tell it so.
        let is_behind = || node.all_in_touch().any(|(_, ballot)| ballot.committed > node.log.last());
        if node.epochs.doubtful && (!node.has_listened() || is_behind()) {
            return None;
        }
        if let Some(configuration) = node.reseated_configuration() {
            return Some(Self { configuration: configuration.into(), basis: Basis::Reseating });
        }
        let latest = node.log.configuration()?;
        // A member that alone logged its own removal has the best log, and nobody else can finish the change.
        let committed = node.log.configuration_at(node.log.committed());
        let stands = latest.counts(id, disk) || committed.is_some_and(|committed| committed.counts(id, disk));
        stands.then(|| Self { configuration: latest.clone(), basis: Basis::Logged })
    }

    /// Whether this member and those that back it are sure to hold every committed entry between them.
    pub fn is_won(&self, node: &Node, backing: impl Fn(MemberId) -> Option<Backing>) -> bool {
        let backing = |member| if member == node.id() { node.backing_of(member) } else { backing(member) };
        let doubtful = |member, disk| backing(member).filter(|(backer, _)| *backer == disk).map(|(_, doubt)| doubt);
        let configuration = &self.configuration;
        let attends = |member, disk| doubtful(member, disk).is_some();
        let is_sure = |member, disk| doubtful(member, disk) == Some(false);
        // What a doubtful member acknowledged and lost is still on some other voter, but we cannot tell which.
        let all_attend = |of: &Configuration| of.admitted().all(|(member, disk)| attends(member, disk));
        // Those that we do not hear may have sealed the earlier attempt and served clients, if they are a quorum of it.
        let was_never_sealed =
            |earlier: &Configuration| !earlier.is_quorum(|member, disk| !is_sure(member, disk)) || all_attend(earlier);
        let is_whole = configuration.is_quorum(attends) && all_attend(configuration);
        let holds_history = match &self.basis {
            Basis::Founding { replaces } => {
                (configuration.is_quorum(is_sure) || is_whole) && replaces.as_deref().is_none_or(was_never_sealed)
            }
            Basis::Reseating => is_whole,
            Basis::Logged if node.epochs.doubtful => {
                let mut listed = voters(&node.settings.file.members);
                // One that is ahead of us can lead in our place only where the file decides who the members are.
                let attends = |id| backing(id).is_some() || !node.follows_listed_roles() && node.disk_of(id).is_some();
                is_whole && (!node.doubt_concerns_listed() || listed.all(|(member, _)| attends(member)))
            }
            Basis::Logged => configuration.is_quorum(is_sure) || is_whole,
        };
        // One without a seat need not back us: it may have logged proposals that never reached our own disk.
        holds_history && node.has_file_majority(|member| node.disk_of(member).is_some())
    }

    /// The same, going by the ballots of those whose history is no better than ours.
    pub fn is_won_by_ballots(&self, node: &Node, backs: impl Fn(&Ballot) -> bool) -> bool {
        self.is_won(node, |member| {
            let ballot = node.in_touch(member).filter(|ballot| ballot.position <= node.position() && backs(ballot))?;
            (ballot.levels.speaks(self.configuration.level) && !node.steps_aside(member))
                .then_some((ballot.disk, ballot.doubtful))
        })
    }
}

impl Looking {
    pub fn for_heir(node: &Node, heir: MemberId, lingering: Vec<StreamId>) -> Self {
        let until = node.now + node.settings.failure_timeout_ms / 2;
        Self { succession: Some(Succession { heir, until, lingering }), ..Self::default() }
    }

    pub fn stance(&self) -> Stance {
        Stance::Looking { viable: self.viable, vote: self.vote, heir: self.heir() }
    }

    fn heir(&self) -> Option<MemberId> {
        self.succession.as_ref().map(|succession| succession.heir)
    }

    pub fn review(&mut self, node: &mut Node) -> Option<Outcome> {
        if self.succession.as_ref().is_some_and(|succession| node.now >= succession.until) {
            self.end_succession(node);
        }
        let outcome = leader_to_follow(node).or_else(|| self.campaign(node))?;
        self.end_succession(node);
        Some(outcome)
    }

    fn end_succession(&mut self, node: &mut Node) {
        for stream in self.succession.take().into_iter().flat_map(|succession| succession.lingering) {
            node.close(stream);
        }
    }

    fn campaign(&mut self, node: &Node) -> Option<Outcome> {
        let (id, heir) = (node.id(), self.heir());
        let eligible = |member| heir.is_none_or(|heir| heir == member);
        let looking = |ballot: &Ballot| matches!(ballot.stance, Stance::Looking { .. });
        let electorate =
            Electorate::of(node).filter(|electorate| eligible(id) && electorate.is_won_by_ballots(node, looking));
        self.viable = electorate.is_some();

        // Voting only for a member that could win keeps a well-informed but half-connected one from blocking the rest.
        let rivals = node.all_in_touch().filter(|(member, ballot)| {
            matches!(ballot.stance, Stance::Looking { viable: true, .. })
                && ballot.position >= node.position()
                && eligible(*member)
        });
        let ranks = rivals.map(|(member, ballot)| (ballot.position, ballot.favour, member));
        let own_rank = self.viable.then(|| (node.position(), node.favour(), id));
        // Any viable member will do, so one whose disk hangs must not win for ever by having the longest log.
        let best = ranks.chain(own_rank).max_by_key(|&rank| (rank.1 != Favour::Reluctant, rank));
        self.vote = best.map(|(_, _, member)| member);

        let votes_for_us = |ballot: &Ballot| matches!(ballot.stance, Stance::Looking { vote, .. } if vote == Some(id));
        let electorate = electorate
            .filter(|electorate| self.vote == Some(id) && electorate.is_won_by_ballots(node, votes_for_us))?;
        let promised = node.all_in_touch().map(|(_, ballot)| ballot.accepted).fold(node.epochs.accepted, Epoch::max);
        // Copies of one sole voter may each be running, and must not give the same zxids to different writes.
        let was_alone = node.log.configuration().is_some_and(|logged| voters(&logged.members).count() == 1);
        let leap = if node.epochs.doubtful && was_alone { node.fresh.0 % COPY_EPOCHS } else { 0 };
        Some(Outcome::Lead {
            epoch: Epoch(promised.0.checked_add(1 + leap as u32)?),
            electorate,
            appointed: heir == Some(id),
        })
    }
}

fn leader_to_follow(node: &Node) -> Option<Outcome> {
    let leaders = node.all_in_touch().filter_map(|(member, ballot)| {
        let Stance::Leading { epoch, ensemble, established } = ballot.stance else { return None };
        // An epoch has one established leader, so a promise of it to a rival has lapsed.
        let may_promise = epoch > node.epochs.accepted
            || epoch == node.epochs.accepted && (established || node.epochs.accepted_from == Some(member));
        let is_ours = !node.is_foreign(Some(ensemble)) && node.levels().speaks(ballot.levels.current);
        let acceptable = may_promise && is_ours && !node.is_hasty_founder(ballot) && !node.peers.is_suspect(member);
        acceptable.then_some((established, epoch, member))
    });
    leaders.max().map(|(_, epoch, leader)| Outcome::Follow { leader, epoch })
}

/// Whether we hear of a leader that has been established since this epoch.
pub(crate) fn is_superseded(node: &Node, ours: Epoch) -> bool {
    node.all_in_touch()
        .any(|(_, ballot)| matches!(ballot.stance, Stance::Leading { epoch, established: true, .. } if epoch > ours))
}
