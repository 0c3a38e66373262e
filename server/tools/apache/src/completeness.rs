//! Which member's files hold every acknowledged write, and whether those given are enough to tell.
//!
//! An acknowledged write is on a majority of the voters. So the most advanced of any majority has it, as the winner of
//! an election does.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::error::{Error, list};
use crate::membership::Membership;

/// What one member's files say about it.
#[derive(Debug)]
pub struct Member {
    pub directory: PathBuf,
    /// From `myid`.
    pub id: Option<u64>,
    /// The epoch in which it last led or followed.
    pub epoch: u64,
    /// Of its last transaction.
    pub zxid: u64,
    pub(crate) is_standalone: bool,
    pub(crate) membership: Option<Membership>,
    /// Whether the membership was recorded since the last election. Server lines are edited without a trace in the
    /// log, but that takes restarts, and so an election.
    pub(crate) membership_is_current: bool,
    /// The time of each transaction that left a trace, in order of zxid. ZooKeeper gives an ensemble no id, but two
    /// that use one zxid do so at different times.
    pub(crate) times: Vec<(u64, i64)>,
}

/// Why the files given may lack acknowledged writes.
#[derive(Debug, thiserror::Error)]
pub enum StaleRisk {
    #[error("{} has no myid, so it is not known whose it is; put the member's myid there", .0.display())]
    NoId(PathBuf),
    #[error("they do not say which members vote; list the voters of zoo.cfg, as in --voters 1,2,3")]
    UnknownVoters,
    #[error(
        "they list the voters {0} as of an earlier election, and zoo.cfg may have changed since; list its voters, as \
         in --voters {0}"
    )]
    OutdatedVoters(String),
    #[error("the ensemble has groups or weights, so a majority need not be a quorum; add the directories of {}", list(.0))]
    Weighted(BTreeSet<u64>),
    #[error(
        "it takes {} of the voters {} to be sure, and these directories are those of {}; add other voters'",
        voters.len() / 2 + 1, list(voters), list(given)
    )]
    TooFew { voters: BTreeSet<u64>, given: BTreeSet<u64> },
}

impl Member {
    /// ZooKeeper elects the greatest.
    pub(crate) fn position(&self) -> (u64, u64) {
        (self.epoch, self.zxid)
    }

    /// Fails unless the two are different members of one ensemble.
    pub(crate) fn check_peer(&self, other: &Self) -> Result<(), Error> {
        let (one, another) = (self.directory.clone(), other.directory.clone());
        if let Some(cause) = self.evidence_of_another_ensemble(other) {
            return Err(Error::DifferentEnsembles { one, another, cause });
        }
        match self.id.filter(|id| other.id == Some(*id)) {
            Some(id) => Err(Error::SameMember { one, another, id }),
            None => Ok(()),
        }
    }

    fn evidence_of_another_ensemble(&self, other: &Self) -> Option<String> {
        if self.is_standalone || other.is_standalone {
            return Some("a standalone server has no peers".into());
        }
        let mut shares_history = false;
        for &(zxid, time) in &self.times {
            match other.times.binary_search_by_key(&zxid, |&(zxid, _)| zxid) {
                Ok(index) if other.times[index].1 != time => {
                    return Some(format!("they differ on transaction {zxid:#x}"));
                }
                found => shares_history |= found.is_ok(),
            }
        }
        let is_unrelated = match (&self.membership, &other.membership) {
            (Some(ours), Some(theirs)) => ours.addresses.is_disjoint(&theirs.addresses),
            _ => !self.times.is_empty() && !other.times.is_empty(),
        };
        (is_unrelated && !shares_history).then(|| "they have no transaction and no server line in common".into())
    }
}

/// Whether `best`, the most advanced of `members`, is sure to hold every acknowledged write. `voters` comes from
/// the user, and overrides what the files say.
pub(crate) fn check_complete(
    members: &[Member],
    best: &Member,
    voters: Option<&BTreeSet<u64>>,
) -> Result<(), StaleRisk> {
    if best.is_standalone && voters.is_none() {
        return Ok(());
    }
    let ids = members.iter().map(|member| member.id.ok_or_else(|| StaleRisk::NoId(member.directory.clone())));
    let given = ids.collect::<Result<BTreeSet<_>, _>>()?;
    let check_majority = |voters: &BTreeSet<u64>| match voters.intersection(&given).count() > voters.len() / 2 {
        true => Ok(()),
        false => Err(StaleRisk::TooFew { voters: voters.clone(), given: given.clone() }),
    };
    // Members take snapshots at different times, so another may know the voters better. Only a `reconfig` could make
    // that one wrong, and `best` would then be current itself.
    let with_membership = || std::iter::once(best).chain(members).filter(|member| member.membership.is_some());
    let current = with_membership().find(|member| member.membership_is_current && member.epoch == best.epoch);
    let recorded = current.or_else(|| with_membership().next()).and_then(|member| member.membership.as_ref());
    if let Some(weighted) = recorded.filter(|recorded| recorded.is_weighted && !recorded.voters.is_subset(&given)) {
        return Err(StaleRisk::Weighted(&weighted.voters - &given));
    }
    if let Some(voters) = voters {
        return check_majority(voters);
    }
    let recorded = recorded.ok_or(StaleRisk::UnknownVoters)?;
    check_majority(&recorded.voters)?;

    // All of the former voters are still a majority, unless the ensemble has doubled since.
    let are_all = recorded.voters.len() > 1 && recorded.voters.is_subset(&given) && given.is_subset(&recorded.members);
    if are_all || current.is_some() { Ok(()) } else { Err(StaleRisk::OutdatedVoters(list(&recorded.voters))) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const THREE: &str = "server.1=a:1:2\nserver.2=b:1:2\nserver.3=c:1:2\nserver.4=d:1:2:observer";

    fn member(id: u64, configuration: &str, membership_is_current: bool) -> Member {
        Member {
            directory: id.to_string().into(),
            id: Some(id),
            epoch: 2,
            zxid: 0x2_0000_0001,
            is_standalone: false,
            membership: Membership::parse(configuration),
            membership_is_current,
            times: Vec::new(),
        }
    }

    fn check(ids: &[u64], configuration: &str, is_current: bool, voters: Option<&[u64]>) -> Result<(), StaleRisk> {
        let members: Vec<_> = ids.iter().map(|&id| member(id, configuration, is_current)).collect();
        check_complete(&members, &members[0], voters.map(|voters| voters.iter().copied().collect()).as_ref())
    }

    #[test]
    fn an_observer_does_not_make_a_majority() {
        assert!(check(&[1, 2], THREE, true, None).is_ok());
        assert!(matches!(check(&[1, 4], THREE, true, None), Err(StaleRisk::TooFew { .. })));
    }

    #[test]
    fn voters_recorded_before_the_last_election_need_confirming_unless_all_are_given() {
        assert!(matches!(check(&[1, 2], THREE, false, None), Err(StaleRisk::OutdatedVoters(_))));
        assert!(check(&[1, 2], THREE, false, Some(&[1, 2, 3])).is_ok());
        assert!(matches!(check(&[1, 2], THREE, false, Some(&[1, 2, 3, 4, 5])), Err(StaleRisk::TooFew { .. })));
        assert!(check(&[1, 2, 3], THREE, false, None).is_ok());
    }

    #[test]
    fn files_that_list_no_voters_need_the_users_list() {
        assert!(matches!(check(&[1, 2, 3], "", true, None), Err(StaleRisk::UnknownVoters)));
        assert!(check(&[1, 3], "", true, Some(&[1, 2, 3])).is_ok());
    }

    #[test]
    fn the_member_that_recorded_the_voters_last_is_believed() {
        let five = "server.1=a:1:2\nserver.2=b:1:2\nserver.3=c:1:2\nserver.4=d:1:2\nserver.5=e:1:2";
        let grown = [member(1, THREE, false), member(2, five, true)];
        assert!(matches!(check_complete(&grown, &grown[0], None), Err(StaleRisk::TooFew { .. })));
        let exported = [member(1, "", false), member(2, THREE, false), member(3, "", false)];
        assert!(check_complete(&exported, &exported[0], None).is_ok());
    }

    #[test]
    fn weights_need_every_voter() {
        let weighted = format!("{THREE}\ngroup.1=1:2:3\nweight.3=5");
        assert!(matches!(check(&[1, 2], &weighted, true, Some(&[1, 2, 3])), Err(StaleRisk::Weighted(_))));
        assert!(check(&[1, 2, 3], &weighted, true, None).is_ok());
    }

    #[test]
    fn a_later_epoch_beats_a_longer_log() {
        let deposed = Member { zxid: 0x2_0000_0009, ..member(1, THREE, true) };
        let elected = Member { epoch: 3, ..member(2, THREE, true) };
        assert!(elected.position() > deposed.position());
    }
}
