//! Why a member has no leader, as far as its log and its peers' ballots tell, and what a person can do about it.

use std::collections::BTreeSet;
use std::fmt;

use crate::configuration::voters;
use crate::local_member::LocalMember;
use crate::{Configuration, DiskId, Founding, Level, MemberId, PeerState, Zxid};

/// After this many refusals in a row, a log is reported as diverged. Fewer may be connections that happened to break.
const REFUSALS_UNTIL_DIVERGED: u32 = 5;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Stall {
    #[error(
        "a new ensemble is founded only with every listed voter, since an absent one may hold data. Cannot reach \
         {absent}. Start the rest. If none of them ever held data, create the file `initialize` in dataDir and \
         restart, or set quorate.founding=majority"
    )]
    Unfounded { absent: MemberSet },
    #[error("this member holds no data, and waits to be founded or added to an ensemble (quorate.founding=explicit)")]
    AwaitingFounding,
    #[error(
        "this member holds no data, and db.autocreate=false forbids it to found an ensemble. Check that dataDir is \
         mounted. For a new ensemble, create the file `initialize` in dataDir and restart"
    )]
    Uninitialized,
    #[error(
        "this member holds none of its ensemble's data, and can reach no leader to copy it from. Check that dataDir \
         is mounted, and start the other members. If a majority's data is gone for good, run `quorate recover`, or \
         restore a backup"
    )]
    NoData,
    #[error(
        "no majority of the voters has the data that it acknowledged: the directory of {replaced} was emptied or \
         replaced. Check its mount and `myid`, or put it back. If it is gone for good, run `quorate recover`"
    )]
    DataLost { replaced: MemberSet },
    #[error(
        "no majority of the voters is reachable: cannot reach {absent}{}. Start them, and check their server lines \
         and the network. If they are gone for good, run `quorate recover`",
        one_way_remark(one_way)
    )]
    NoQuorum { absent: MemberSet, one_way: MemberSet },
    #[error(
        "the directory of {maybe_stale} was copied, renumbered or damaged, and may lack acknowledged writes, so an \
         election needs every voter. Still missing: {absent}. Start the rest. If their data is gone for good, run \
         `quorate recover`"
    )]
    Doubt { maybe_stale: MemberSet, absent: MemberSet },
    #[error(
        "the directory of {maybe_stale} is an earlier copy: a member without a vote has committed writes that no voter \
         has. Put the latest directory back, or run `quorate recover`, which starts from the longest history"
    )]
    RolledBack { maybe_stale: MemberSet },
    #[error(
        "zoo.cfg was edited, and no majority of the voters that it now lists is reachable: cannot reach {absent}. \
         Start them, or undo the edit"
    )]
    FileMajority { absent: MemberSet },
    #[error(
        "zoo.cfg makes this member standalone, but its data belongs to an ensemble with {peers}. Put the server lines \
         back, or stop all of them and run `quorate recover --config` on this zoo.cfg"
    )]
    Standalone { peers: MemberSet },
    #[error(
        "the data of {peers} is of another ensemble than this member's. Decide which to keep. On each member of \
         the other, run `quorate ensemble reset`, or empty its directories but for `myid`"
    )]
    Foreign { peers: MemberSet },
    #[error(
        "the leader, member {leader}, keeps refusing this member's log; its own log says why. If this one has writes \
         that the leader lacks, save them with `quorate export`, and empty this member's directories but for `myid`"
    )]
    Diverged { leader: MemberId },
    #[error("the ensemble is at feature level {level}, which the release on {members} does not speak. Upgrade it")]
    TooOld { level: Level, members: MemberSet },
    #[error("no leader is elected without {peers}, which has a longer log or the only vote. Its status says why")]
    Behind { peers: MemberSet },
    #[error(
        "enough voters are reachable, and an election is under way. If it lasts, check their disks and quorum ports"
    )]
    Electing,
    #[error(
        "this member has not yet caught up with the leader, member {leader}. If it lasts, check this member's disk, \
         the leader's quorum port, and what the leader logs about this member"
    )]
    Synchronising { leader: MemberId },
    #[error(
        "this member has a leader, but no majority has lately confirmed that it still leads. Check the voters' disks, \
         their load, and the network between them"
    )]
    Unconfirmed,
    #[error("this member's disk has left a write unfinished for seconds. Check the disk, and what else is using it")]
    DiskHung,
    /// The member's own reason, while it is taking over from Apache ZooKeeper.
    #[error("{0}")]
    Bridge(String),
}

impl Stall {
    /// One word for programs, such as the reason of a Kubernetes condition.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Unfounded { .. } => "Unfounded",
            Self::AwaitingFounding => "AwaitingFounding",
            Self::Uninitialized => "Uninitialized",
            Self::NoData => "NoData",
            Self::DataLost { .. } => "DataLost",
            Self::NoQuorum { .. } => "NoQuorum",
            Self::Doubt { .. } => "Doubt",
            Self::RolledBack { .. } => "RolledBack",
            Self::FileMajority { .. } => "FileMajority",
            Self::Standalone { .. } => "Standalone",
            Self::Foreign { .. } => "Foreign",
            Self::Diverged { .. } => "Diverged",
            Self::TooOld { .. } => "TooOld",
            Self::Behind { .. } => "Behind",
            Self::Electing => "Electing",
            Self::Synchronising { .. } => "Synchronising",
            Self::Unconfirmed => "Unconfirmed",
            Self::DiskHung => "DiskHung",
            Self::Bridge(_) => "Bridge",
        }
    }

    /// Whether it should end by itself, with nobody doing anything.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Electing | Self::Synchronising { .. } | Self::Unconfirmed)
    }
}

/// Members, as a message names them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemberSet(pub BTreeSet<MemberId>);

impl MemberSet {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

fn one_way_remark(peers: &MemberSet) -> String {
    if peers.is_empty() {
        return String::new();
    }
    format!(" (messages arrive from {peers}, but this member's do not arrive there)")
}

impl FromIterator<MemberId> for MemberSet {
    fn from_iter<I: IntoIterator<Item = MemberId>>(members: I) -> Self {
        Self(members.into_iter().collect())
    }
}

impl fmt::Display for MemberSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ids: Vec<_> = self.0.iter().map(MemberId::to_string).collect();
        write!(formatter, "{} {}", if ids.len() == 1 { "member" } else { "members" }, ids.join(", "))
    }
}

impl LocalMember {
    pub fn stall(&self) -> Stall {
        let is_established = |state| matches!(state, PeerState::Leading { established: true, .. });
        let leader = self.reachable_peers().find(|(_, ballot)| is_established(ballot.state));
        let level = self.reachable_peers().map(|(_, ballot)| ballot.levels.current).max();
        if let Some(level) = level.filter(|level| !self.levels().speaks(*level)) {
            return Stall::TooOld { level, members: [self.id()].into_iter().collect() };
        }
        if self.has_hung_disk(self.id()) {
            return Stall::DiskHung;
        }
        let any_leader = self.reachable_peers().find(|(_, ballot)| matches!(ballot.state, PeerState::Leading { .. }));
        if let Some((leader, _)) = any_leader.filter(|_| self.refusals >= REFUSALS_UNTIL_DIVERGED) {
            return Stall::Diverged { leader };
        }
        let reason = match self.log.configuration().filter(|configuration| configuration.founded) {
            // A possibly stale follower also needs its leader to have a quorum without it.
            _ if leader.is_some() && !self.epochs.maybe_stale => None,
            Some(configuration) => self.election_stall(configuration),
            None => self.founding_stall(),
        };
        let refused: MemberSet = self.refused.iter().copied().filter(|it| self.reachable_peer(*it).is_some()).collect();
        match (reason, leader) {
            (Some(reason), _) => reason,
            (None, Some((leader, _))) => Stall::Synchronising { leader },
            (None, None) if !refused.is_empty() => Stall::Foreign { peers: refused },
            (None, None) => Stall::Electing,
        }
    }

    fn foreign_peers(&self) -> Option<Stall> {
        let foreign = self.peers.iter().filter(|(_, ballot)| self.is_foreign(ballot.ensemble));
        let peers: MemberSet = foreign.map(|(member, _)| member).collect();
        (!peers.is_empty()).then_some(Stall::Foreign { peers })
    }

    fn absent_from_file(&self) -> MemberSet {
        let listed = voters(&self.settings.file.members).map(|(member, _)| member);
        listed.filter(|member| self.disk_of(*member).is_none()).collect()
    }

    fn founding_stall(&self) -> Option<Stall> {
        if self.knows_history() || self.knows_of_lost_data() {
            return self.foreign_peers().or(Some(Stall::NoData));
        }
        if self.founders.is_none() && self.settings.founding == Founding::Explicit {
            return Some(Stall::AwaitingFounding);
        }
        if self.founders.is_none() {
            return Some(Stall::Uninitialized);
        }
        let earlier = self.log.configuration().into_iter().flat_map(|attempt| attempt.voter_disks());
        let replaced: MemberSet =
            earlier.filter(|(id, disk)| self.disk_of(*id).is_some_and(|it| it != *disk)).map(|(id, _)| id).collect();
        let absent = self.absent_founders();
        match (absent.is_empty(), replaced.is_empty()) {
            (false, _) => Some(Stall::Unfounded { absent }),
            (true, false) => Some(Stall::DataLost { replaced }),
            (true, true) => None,
        }
    }

    fn election_stall(&self, configuration: &Configuration) -> Option<Stall> {
        let voters_where = |test: &dyn Fn(MemberId, Option<DiskId>) -> bool| -> MemberSet {
            let servers = configuration.server_sets().flat_map(voters);
            servers.filter(|(member, server)| test(*member, server.disk)).map(|(member, _)| member).collect()
        };
        let peers = voters_where(&|member, _| member != self.id());
        if self.settings.is_standalone() && !peers.is_empty() {
            return Some(Stall::Standalone { peers });
        }
        let level = configuration.level;
        let too_old =
            voters_where(&|member, _| self.reachable_peer(member).is_some_and(|ballot| !ballot.levels.speaks(level)));
        let absent = voters_where(&|member, _| self.disk_of(member).is_none());
        let replaced = voters_where(&|member, disk| self.disk_of(member).is_some_and(|heard| Some(heard) != disk));
        let maybe_stale =
            voters_where(&|member, disk| disk.is_some_and(|disk| self.disk_state_of(member) == Some((disk, true))));
        let is_quorum_without = |excluded: &[&MemberSet]| {
            configuration.is_quorum(|member, _| excluded.iter().all(|members| !members.0.contains(&member)))
        };
        let all_take_part = configuration.voter_disks().all(|(member, disk)| self.disk_of(member) == Some(disk));

        let awaits_listed =
            self.epochs.maybe_stale && self.needs_all_file_voters_if_stale() && !self.absent_from_file().is_empty();

        let reason = if awaits_listed {
            Stall::Doubt {
                maybe_stale: maybe_stale.0.into_iter().chain([self.id()]).collect(),
                absent: self.absent_from_file(),
            }
        } else if !is_quorum_without(&[&absent]) {
            let one_way = absent.0.iter().copied().filter(|member| self.peers.get(*member).is_some()).collect();
            Stall::NoQuorum { absent, one_way }
        } else if !is_quorum_without(&[&absent, &replaced]) && self.reassigned_configuration().is_none() {
            if is_quorum_without(&[&replaced]) {
                Stall::NoQuorum { absent, one_way: MemberSet::default() }
            } else {
                Stall::DataLost { replaced }
            }
        } else if !too_old.is_empty() && !is_quorum_without(&[&absent, &replaced, &maybe_stale, &too_old]) {
            Stall::TooOld { level, members: too_old }
        } else if !is_quorum_without(&[&absent, &replaced, &maybe_stale]) && !all_take_part && !maybe_stale.is_empty() {
            Stall::Doubt { maybe_stale, absent: absent.0.into_iter().chain(replaced.0).collect() }
        } else if !maybe_stale.is_empty() && self.voters_lack_committed(configuration) {
            Stall::RolledBack { maybe_stale }
        } else if !self.has_file_majority(|member| self.disk_of(member).is_some()) {
            Stall::FileMajority { absent: self.absent_from_file() }
        } else if self.needs_all_file_voters_if_stale()
            && !maybe_stale.is_empty()
            && !self.absent_from_file().is_empty()
        {
            Stall::Doubt { maybe_stale, absent: self.absent_from_file() }
        } else {
            return self.foreign_peers().or_else(|| self.stall_of_peers(configuration));
        };
        self.foreign_peers().or(Some(reason))
    }

    fn voters_lack_committed(&self, configuration: &Configuration) -> bool {
        let committed =
            self.reachable_peers().map(|(_, ballot)| ballot.committed).fold(self.log.committed(), Zxid::max);
        let last = |member| self.reachable_peer(member).map(|ballot| ballot.position.last);
        configuration.voter_disks().all(|(member, _)| {
            let last = if member == self.id() { Some(self.log.last()) } else { last(member) };
            last < Some(committed)
        })
    }

    /// Our configuration would allow an election. A peer with a longer log may know a later one that does not, and a
    /// possibly stale sole voter goes by its own file.
    fn stall_of_peers(&self, configuration: &Configuration) -> Option<Stall> {
        let is_sole = |member| configuration.server_sets().flat_map(voters).all(|(voter, _)| voter == member);
        let ahead = self
            .reachable_peers()
            .filter(|(member, ballot)| ballot.position > self.position() || ballot.maybe_stale && is_sole(*member));
        let stuck = ahead.filter(|(_, ballot)| matches!(ballot.state, PeerState::Looking { electable: false, .. }));
        let peers: MemberSet = stuck.map(|(member, _)| member).collect();
        (!peers.is_empty()).then_some(Stall::Behind { peers })
    }
}
