use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use quorate_admin::{Role, Zxid};

use crate::record::{MemberId, Record};

/// A decision, in the terms in which it is shown to a person.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Idle,
    Wait(Wait),
    Adopt(Record),
    /// Records something that was seen.
    Note(Record),
    Enrol {
        members: Vec<MemberId>,
        record: Record,
    },
    Provision {
        claims: Vec<MemberId>,
        sets: Vec<MemberId>,
    },
    Protect(BTreeSet<MemberId>),
    Restore(MemberId),
    EndRestore,
    Found {
        founder: MemberId,
        disk: String,
        members: BTreeMap<MemberId, Role>,
        preferred: Vec<MemberId>,
    },
    ChangeMembers {
        leader: MemberId,
        from_version: Zxid,
        members: BTreeMap<MemberId, Role>,
        preferred: Vec<MemberId>,
    },
    HandOver {
        from: MemberId,
        to: MemberId,
    },
    /// Restarts a healthy member at the spec's revision.
    Restart(MemberId),
    /// Restarts a broken member at the spec's revision.
    Repair(MemberId),
    RaiseLevel {
        leader: MemberId,
        level: u16,
    },
    Discard {
        member: MemberId,
        keep_claim: bool,
        record: Record,
    },
    BeginRecovery(Record),
    CancelRecovery(Record),
    Fence(MemberId),
    Recover {
        survivor: MemberId,
        ensemble: String,
        zxid: Zxid,
    },
    Reset {
        member: MemberId,
        disk: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    MembersStarting(MemberId),
    Leftover(MemberId),
    Restoring(MemberId),
    NotRestored,
    SeveralEnsembles,
    DataLost,
    Electing,
    Unreachable(MemberId),
    QuorumLost { able: usize, voters: usize },
    Recovering(MemberId),
    MemberNotReady(MemberId),
    OnTrial(MemberId),
    MembershipChanging,
    LevelCannotFall { current: u16, wanted: u16 },
    LevelNotSpoken { member: MemberId, highest: u16, wanted: u16 },
}

/// One request to Kubernetes or to a member. The operator may die after any of them.
#[derive(Clone, Copy, Debug)]
pub enum Call<'a> {
    Save(&'a Record),
    CreateClaim(MemberId),
    AbandonClaim(MemberId),
    DeleteClaim(MemberId),
    ApplySet(MemberId),
    DeleteSet(MemberId),
    /// Unlike a deletion, an eviction respects the budget, and so cannot race a drain.
    EvictPod(MemberId),
    DeletePod(MemberId),
    /// Takes a pod out of both Services, and out of the operator's sight.
    UnlabelPod(MemberId),
    ApplyBudget(&'a BTreeSet<MemberId>),
    CreateRestoreJob(MemberId),
    DeleteRestoreJob,
    Found {
        founder: MemberId,
        disk: &'a str,
        members: &'a BTreeMap<MemberId, Role>,
        preferred: &'a [MemberId],
    },
    ChangeMembers {
        leader: MemberId,
        from_version: Zxid,
        members: &'a BTreeMap<MemberId, Role>,
        preferred: &'a [MemberId],
    },
    HandOver {
        from: MemberId,
        to: MemberId,
    },
    RaiseLevel {
        leader: MemberId,
        level: u16,
    },
    Recover {
        survivor: MemberId,
        ensemble: &'a str,
        zxid: Zxid,
    },
    Reset {
        member: MemberId,
        disk: &'a str,
    },
}

impl Step {
    pub fn calls(&self) -> Vec<Call<'_>> {
        match *self {
            Step::Idle | Step::Wait(_) => Vec::new(),
            Step::Adopt(ref record)
            | Step::Note(ref record)
            | Step::Enrol { ref record, .. }
            | Step::BeginRecovery(ref record)
            | Step::CancelRecovery(ref record) => vec![Call::Save(record)],
            Step::Provision { ref claims, ref sets } => {
                claims.iter().copied().map(Call::CreateClaim).chain(sets.iter().copied().map(Call::ApplySet)).collect()
            }
            Step::Protect(ref voters) => vec![Call::ApplyBudget(voters)],
            Step::Restore(member) => vec![Call::CreateRestoreJob(member)],
            Step::EndRestore => vec![Call::DeleteRestoreJob],
            Step::Found { founder, ref disk, ref members, ref preferred } => {
                vec![Call::Found { founder, disk, members, preferred }]
            }
            Step::ChangeMembers { leader, from_version, ref members, ref preferred } => {
                vec![Call::ChangeMembers { leader, from_version, members, preferred }]
            }
            Step::HandOver { from, to } => vec![Call::HandOver { from, to }],
            Step::Restart(member) => vec![Call::ApplySet(member), Call::EvictPod(member)],
            Step::Repair(member) => vec![Call::ApplySet(member), Call::DeletePod(member)],
            Step::RaiseLevel { leader, level } => vec![Call::RaiseLevel { leader, level }],
            // Keeping comes first: once the pod is gone, the member can no longer tell us that it is foreign.
            Step::Discard { member, keep_claim: true, ref record } => {
                vec![Call::AbandonClaim(member), Call::DeleteSet(member), Call::Save(record)]
            }
            Step::Discard { member, keep_claim: false, ref record } => {
                vec![Call::DeleteSet(member), Call::DeleteClaim(member), Call::Save(record)]
            }
            Step::Fence(member) => vec![Call::DeleteSet(member), Call::DeletePod(member), Call::UnlabelPod(member)],
            Step::Recover { survivor, ref ensemble, zxid } => vec![Call::Recover { survivor, ensemble, zxid }],
            Step::Reset { member, ref disk } => vec![Call::Reset { member, disk }],
        }
    }

    /// The reason of a condition or an Event.
    pub fn reason(&self) -> &'static str {
        match self {
            Step::Idle => "Ready",
            Step::Wait(wait) => wait.reason(),
            Step::Adopt(record) if !record.roster.is_empty() => "Adopting",
            Step::Adopt(_) => "Creating",
            Step::Note(_) => "Recording",
            Step::Enrol { .. } => "AddingMembers",
            Step::Provision { .. } => "Provisioning",
            Step::Protect(_) => "UpdatingBudget",
            Step::Restore(_) | Step::EndRestore => "Restoring",
            Step::Found { .. } => "Founding",
            Step::ChangeMembers { .. } => "ChangingMembership",
            Step::HandOver { .. } => "HandingOver",
            Step::Restart(_) | Step::Repair(_) => "Restarting",
            Step::RaiseLevel { .. } => "RaisingFeatureLevel",
            Step::Discard { .. } => "RemovingMember",
            Step::BeginRecovery(_) | Step::Fence(_) | Step::Recover { .. } | Step::Reset { .. } => "Recovering",
            Step::CancelRecovery(_) => "RecoveryCancelled",
        }
    }
}

impl Wait {
    fn reason(self) -> &'static str {
        match self {
            Wait::MembersStarting(_) => "MembersStarting",
            Wait::Leftover(_) => "LeftoverMember",
            Wait::Restoring(_) => "Restoring",
            Wait::NotRestored => "NotRestored",
            Wait::SeveralEnsembles => "SeveralEnsembles",
            Wait::DataLost => "DataLost",
            Wait::Electing => "Electing",
            Wait::Unreachable(_) => "Unreachable",
            Wait::QuorumLost { .. } => "QuorumLost",
            Wait::Recovering(_) => "Recovering",
            Wait::MemberNotReady(_) => "MemberNotReady",
            Wait::OnTrial(_) => "Restarting",
            Wait::MembershipChanging => "ChangingMembership",
            Wait::LevelCannotFall { .. } | Wait::LevelNotSpoken { .. } => "InvalidSpec",
        }
    }

    /// The member whose trouble explains the wait.
    pub fn member(self) -> Option<MemberId> {
        match self {
            Wait::MembersStarting(id)
            | Wait::Unreachable(id)
            | Wait::Recovering(id)
            | Wait::MemberNotReady(id)
            | Wait::OnTrial(id) => Some(id),
            _ => None,
        }
    }
}

fn list<'a>(ids: impl IntoIterator<Item = &'a MemberId>) -> String {
    ids.into_iter().map(MemberId::to_string).collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Step::Idle => write!(f, "The ensemble is as the spec describes"),
            Step::Wait(wait) => wait.fmt(f),
            Step::Adopt(record) if record.roster.is_empty() => write!(f, "Begin a new cluster"),
            Step::Adopt(record) => write!(f, "Adopt the volumes of members {}", list(record.roster.keys())),
            Step::Note(_) => write!(f, "Record the ensemble's progress"),
            Step::Enrol { members, .. } => write!(f, "Add members {}", list(members)),
            Step::Provision { claims, sets } => {
                write!(f, "Provision members {}", list(claims.iter().chain(sets).collect::<BTreeSet<_>>()))
            }
            Step::Protect(voters) => write!(f, "Cover voters {} with the disruption budget", list(voters)),
            Step::Restore(member) => write!(f, "Fill the volume of member {member} from spec.restoreFrom"),
            Step::EndRestore => write!(f, "Delete the restore's Job"),
            Step::Found { members, .. } => write!(f, "Found a new ensemble of members {}", list(members.keys())),
            Step::ChangeMembers { members, preferred, .. } => {
                let having = |role| list(members.keys().filter(|id| members[id] == role));
                write!(f, "Change the membership to voters {}", having(Role::Voter))?;
                for (name, ids) in [("observers", having(Role::Observer)), ("preferred leaders", list(preferred))] {
                    if !ids.is_empty() {
                        write!(f, "; {name} {ids}")?;
                    }
                }
                Ok(())
            }
            Step::HandOver { from, to } => write!(f, "Hand the lead from member {from} to member {to}"),
            Step::Restart(member) => write!(f, "Restart member {member} to update it"),
            Step::Repair(member) => write!(f, "Restart member {member}, which is down, to update it"),
            Step::RaiseLevel { level, .. } => write!(f, "Raise the feature level to {level}"),
            Step::Discard { member, keep_claim: true, .. } => write!(f, "Delete member {member}, keeping its volume"),
            Step::Discard { member, .. } => write!(f, "Delete member {member}, which has no seat, and its volume"),
            Step::BeginRecovery(_) => write!(f, "Begin the approved recovery"),
            Step::CancelRecovery(_) => write!(f, "Cancel the recovery, since the survivor has changed or has a leader"),
            Step::Fence(member) => write!(f, "Stop lost member {member} and take it out of the Services"),
            Step::Recover { survivor, zxid, .. } => write!(f, "Recover from member {survivor} at zxid {zxid}"),
            Step::Reset { member, .. } => write!(f, "Rebuild member {member} from the recovered ensemble"),
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Wait::MembersStarting(id) => {
                write!(f, "Waiting for member {id}, since nothing is founded until every member shows an empty volume")
            }
            Wait::Leftover(id) => write!(f, "Waiting for the pod and claim of former member {id} to be deleted"),
            Wait::Restoring(id) => {
                write!(f, "Waiting for the volume of member {id} to be filled from spec.restoreFrom")
            }
            Wait::NotRestored => write!(
                f,
                "The members started on empty volumes, and spec.restoreFrom asks for data; delete this resource and \
                 its claims, and apply it again"
            ),
            Wait::SeveralEnsembles => write!(
                f,
                "The volumes hold different ensembles; delete the claims and pods of the members that are not wanted"
            ),
            Wait::DataLost => write!(
                f,
                "Every volume is empty, though an ensemble was founded; restore the volumes, or delete this resource \
                 and apply it again to start with no data"
            ),
            Wait::Electing => write!(f, "Waiting for the members to elect a leader"),
            Wait::Unreachable(id) => {
                write!(f, "No leader is in sight, but member {id} is Ready, so the ensemble may be serving without us")
            }
            Wait::QuorumLost { voters: 0, .. } => {
                write!(f, "Quorum is lost, and no member that holds history answers; nothing changes until one does")
            }
            Wait::QuorumLost { able, voters } => write!(
                f,
                "Quorum is lost: {able} of {voters} voters can vote, and {} must. The membership is left alone. If the \
                 others are stopped for good, see status.recovery",
                super::quorum(*voters)
            ),
            Wait::Recovering(id) => write!(f, "Waiting for member {id} to finish the recovery"),
            Wait::MemberNotReady(id) => write!(f, "Waiting for member {id} to be ready"),
            Wait::OnTrial(id) => {
                write!(f, "No other member is restarted until member {id} works with the new spec; reverting undoes it")
            }
            Wait::MembershipChanging => write!(f, "Waiting for a change of membership to finish"),
            Wait::LevelCannotFall { current, wanted } => write!(
                f,
                "spec.featureLevel is {wanted}, but the ensemble is at {current} and a level never falls; set it to \
                 {current}, or remove it"
            ),
            Wait::LevelNotSpoken { member, highest, wanted } => write!(
                f,
                "spec.featureLevel is {wanted}, but member {member} speaks only up to {highest}; lower it, or set \
                 spec.image to a later release"
            ),
        }
    }
}
