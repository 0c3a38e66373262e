//! Phase 0: leader election.
//!
//! Election only picks a candidate that is likely to succeed; discovery is what makes it safe. A member that follows a
//! leader casts no vote, so one that has merely lost its connection to the leader cannot depose anybody.

use std::sync::Arc;

use crate::configuration::voters;
use crate::local_member::LocalMember;
use crate::{Ballot, Configuration, DiskId, ElectionPriority, Epoch, MemberId, PeerState, StreamId, Time};

/// A possibly stale sole voter skips a random number of epochs, below this limit.
const MAX_SKIPPED_EPOCHS: u64 = 1 << 12;

#[derive(Debug, Default)]
pub(crate) struct Looking {
    electable: bool,
    vote: Option<MemberId>,
    handover: Option<HandoverElection>,
}

/// For a short time after a handover, only the transferee gets votes.
#[derive(Debug)]
struct HandoverElection {
    transferee: MemberId,
    until: Time,
    /// The former leader's streams, kept open. If its followers saw them close before they received the ballot that
    /// names the transferee, they would start an ordinary election.
    old_streams: Vec<StreamId>,
}

pub(crate) enum Outcome {
    Lead { epoch: Epoch, candidacy: Candidacy, by_handover: bool },
    Follow { leader: MemberId, epoch: Epoch },
}

/// The configuration in which a candidate needs a quorum of promises.
#[derive(Debug)]
pub(crate) struct Candidacy {
    pub configuration: Arc<Configuration>,
    pub source: Source,
}

/// Where that configuration comes from. One that is not logged yet becomes the first entry of the epoch.
#[derive(Debug)]
pub(crate) enum Source {
    Logged,
    /// `replaces` is the provisional configuration of an earlier, unfinished founding.
    Founding {
        replaces: Option<Arc<Configuration>>,
    },
    DiskReassignment,
}

/// A member's disk, and whether that is possibly stale.
pub(crate) type DiskState = (DiskId, bool);

impl Candidacy {
    fn of(local: &LocalMember) -> Option<Self> {
        let (id, disk) = (local.id(), local.identity.disk);
        if local.abstains(id) {
            return None;
        }
        if let Some(configuration) = local.founding_configuration() {
            return configuration.has_voter(id, disk).then(|| Self {
                configuration: configuration.into(),
                source: Source::Founding { replaces: local.log.configuration().cloned() },
            });
        }
        // A possibly stale member may have an outdated configuration too, and only its peers can tell it so.
        let is_behind = || local.reachable_peers().any(|(_, ballot)| ballot.committed > local.log.last());
        if local.epochs.maybe_stale && (!local.has_waited_for_peers() || is_behind()) {
            return None;
        }
        if let Some(configuration) = local.reassigned_configuration() {
            return Some(Self { configuration: configuration.into(), source: Source::DiskReassignment });
        }
        let latest = local.log.configuration()?;
        // A member may be the only one that logged its own removal. Then it has the best log, and nobody else can
        // finish the change, so it may still be a candidate.
        let committed = local.log.configuration_at(local.log.committed());
        let is_candidate =
            latest.has_voter(id, disk) || committed.is_some_and(|committed| committed.has_voter(id, disk));
        is_candidate.then(|| Self { configuration: latest.clone(), source: Source::Logged })
    }

    /// Whether this member and its supporters are sure to hold every committed entry between them.
    pub fn is_won(&self, local: &LocalMember, supporter: impl Fn(MemberId) -> Option<DiskState>) -> bool {
        let supporter = |member| if member == local.id() { local.disk_state_of(member) } else { supporter(member) };
        let maybe_stale = |member, disk| supporter(member).filter(|(its, _)| *its == disk).map(|(_, stale)| stale);
        let configuration = &self.configuration;
        let takes_part = |member, disk| maybe_stale(member, disk).is_some();
        let is_intact = |member, disk| maybe_stale(member, disk) == Some(false);
        // An entry that a possibly stale member acknowledged and lost is still on some other voter, but we cannot tell
        // which. It may also have forgotten a whole founding, completed with a voter whose disk a provisional
        // configuration does not name.
        let all_take_part = |of: &Configuration| {
            of.voter_disks().all(|(member, disk)| takes_part(member, disk))
                && (of.founded || voters(&of.members).all(|(member, _)| supporter(member).is_some()))
        };
        // If the voters that are unreachable or possibly stale are a quorum of the earlier founding, they may have
        // completed it and served clients.
        let was_never_completed = |earlier: &Configuration| {
            !earlier.is_quorum(|member, disk| !is_intact(member, disk)) || all_take_part(earlier)
        };
        let has_every_voter = configuration.is_quorum(takes_part) && all_take_part(configuration);
        let holds_history = match &self.source {
            Source::Founding { replaces } => {
                (configuration.is_quorum(is_intact) || has_every_voter)
                    && replaces.as_deref().is_none_or(was_never_completed)
            }
            Source::DiskReassignment => has_every_voter,
            Source::Logged if local.epochs.maybe_stale => {
                let mut listed = voters(&local.settings.file.members);
                // A reachable voter that does not support us may have a better log. It can lead instead only when
                // `zoo.cfg` defines the membership, so only then does it block us.
                let takes_part =
                    |id| supporter(id).is_some() || !local.file_overrides_roles() && local.disk_of(id).is_some();
                has_every_voter
                    && (!local.needs_all_file_voters_if_stale() || listed.all(|(member, _)| takes_part(member)))
            }
            Source::Logged => configuration.is_quorum(is_intact) || has_every_voter,
        };
        // A server that is only in `zoo.cfg` must be reachable, but need not support us: it may have logged proposals
        // that never reached our own disk.
        holds_history && local.has_file_majority(|member| local.disk_of(member).is_some())
    }

    /// Like `is_won`, where the supporters are the peers whose ballots pass `supports` and whose history is no better
    /// than ours.
    pub fn is_won_by_ballots(&self, local: &LocalMember, supports: impl Fn(&Ballot) -> bool) -> bool {
        self.is_won(local, |member| {
            let ballot = local
                .reachable_peer(member)
                .filter(|ballot| ballot.position <= local.position() && supports(ballot))?;
            (ballot.levels.speaks(self.configuration.level) && !local.abstains(member))
                .then_some((ballot.disk, ballot.maybe_stale))
        })
    }
}

impl Looking {
    pub fn after_handover(local: &LocalMember, transferee: MemberId, old_streams: Vec<StreamId>) -> Self {
        let until = local.now + local.settings.failure_timeout_ms / 2;
        Self { handover: Some(HandoverElection { transferee, until, old_streams }), ..Self::default() }
    }

    pub fn peer_state(&self) -> PeerState {
        PeerState::Looking { electable: self.electable, vote: self.vote, transferee: self.transferee() }
    }

    fn transferee(&self) -> Option<MemberId> {
        self.handover.as_ref().map(|handover| handover.transferee)
    }

    pub fn decide(&mut self, local: &mut LocalMember) -> Option<Outcome> {
        if self.handover.as_ref().is_some_and(|handover| local.now >= handover.until) {
            self.end_handover(local);
        }
        let outcome = leader_to_follow(local).or_else(|| self.campaign(local))?;
        self.end_handover(local);
        Some(outcome)
    }

    fn end_handover(&mut self, local: &mut LocalMember) {
        for stream in self.handover.take().into_iter().flat_map(|handover| handover.old_streams) {
            local.close(stream);
        }
    }

    fn campaign(&mut self, local: &LocalMember) -> Option<Outcome> {
        let (id, transferee) = (local.id(), self.transferee());
        let eligible = |member| transferee.is_none_or(|transferee| transferee == member);
        let looking = |ballot: &Ballot| matches!(ballot.state, PeerState::Looking { .. });
        let candidacy =
            Candidacy::of(local).filter(|candidacy| eligible(id) && candidacy.is_won_by_ballots(local, looking));
        self.electable = candidacy.is_some();

        // We vote only for a member that could win. Otherwise one that has the best log, but reaches no quorum, would
        // block the rest.
        let candidates = local.reachable_peers().filter(|(member, ballot)| {
            matches!(ballot.state, PeerState::Looking { electable: true, .. })
                && ballot.position >= local.position()
                && eligible(*member)
        });
        let ranks = candidates.map(|(member, ballot)| (ballot.position, ballot.priority, member));
        let own_rank = self.electable.then(|| (local.position(), local.priority(), id));
        // Any electable member is safe, so low priority outweighs a longer log. Otherwise a member whose disk hangs
        // could win every election.
        let best = ranks.chain(own_rank).max_by_key(|&rank| (rank.1 != ElectionPriority::Low, rank));
        self.vote = best.map(|(_, _, member)| member);

        let votes_for_us =
            |ballot: &Ballot| matches!(ballot.state, PeerState::Looking { vote, .. } if vote == Some(id));
        let candidacy =
            candidacy.filter(|candidacy| self.vote == Some(id) && candidacy.is_won_by_ballots(local, votes_for_us))?;
        let promised =
            local.reachable_peers().map(|(_, ballot)| ballot.accepted).fold(local.epochs.accepted, Epoch::max);
        // Copies of one sole voter may each be running, and must not give the same zxids to different writes.
        let was_alone = local.log.configuration().is_some_and(|logged| voters(&logged.members).count() == 1);
        let skipped =
            if local.epochs.maybe_stale && was_alone { local.new_ensemble_id.0 % MAX_SKIPPED_EPOCHS } else { 0 };
        Some(Outcome::Lead {
            epoch: Epoch(promised.0.checked_add(1 + skipped as u32)?).max(local.first_epoch),
            candidacy,
            by_handover: transferee == Some(id),
        })
    }
}

fn leader_to_follow(local: &LocalMember) -> Option<Outcome> {
    let leaders = local.reachable_peers().filter_map(|(member, ballot)| {
        let PeerState::Leading { epoch, ensemble, established } = ballot.state else { return None };
        // An epoch has only one established leader, so a promise of that epoch to another candidate no longer binds us.
        let may_promise = epoch > local.epochs.accepted
            || epoch == local.epochs.accepted && (established || local.epochs.accepted_from == Some(member));
        let is_ours = !local.is_foreign(Some(ensemble)) && local.levels().speaks(ballot.levels.current);
        let acceptable =
            may_promise && is_ours && !local.founds_without_every_voter(ballot) && !local.peers.is_suspect(member);
        acceptable.then_some((established, epoch, member))
    });
    leaders.max().map(|(_, epoch, leader)| Outcome::Follow { leader, epoch })
}

/// Whether a reachable peer is the established leader of a later epoch.
pub(crate) fn is_superseded(local: &LocalMember, ours: Epoch) -> bool {
    local
        .reachable_peers()
        .any(|(_, ballot)| matches!(ballot.state, PeerState::Leading { epoch, established: true, .. } if epoch > ours))
}
