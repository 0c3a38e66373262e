//! The steps that the planner can choose, and the calls that each consists of.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use quorate_admin::{Role, Zxid};

use super::Wait;
use crate::record::{MemberId, Record, join_ids};

/// What the planner has decided. It is shown in `status.nextStep` and as an Event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// The cluster matches its spec.
    Idle,
    Wait(Wait),
    /// Writes the first record, from any claims that already exist.
    CreateRecord(Record),
    /// Records something that was observed.
    UpdateRecord(Record),
    /// Adds members to the roster. They have no objects yet.
    AddMembers {
        members: Vec<MemberId>,
        record: Record,
    },
    /// Creates claims, and applies StatefulSets.
    Provision {
        claims: Vec<MemberId>,
        sets: Vec<MemberId>,
    },
    /// Makes the PodDisruptionBudget cover these voters.
    ApplyDisruptionBudget(BTreeSet<MemberId>),
    /// Starts filling this member's volume from `spec.restoreFrom`.
    CreateRestoreJob(MemberId),
    /// Ends its pod, and keeps the Job as proof that it has finished.
    StopRestoreJob,
    DeleteRestoreJob,
    /// Records which member of a copy is to be recovered from.
    AdoptCopy(Record),
    /// Creates a new ensemble on an empty member.
    Found {
        founder: MemberId,
        disk: String,
        members: BTreeMap<MemberId, Role>,
        preferred: Vec<MemberId>,
    },
    /// Asks the leader for a new configuration.
    ChangeMembers {
        leader: MemberId,
        from_version: Zxid,
        members: BTreeMap<MemberId, Role>,
        preferred: Vec<MemberId>,
    },
    /// Transfers leadership.
    HandOver {
        from: MemberId,
        to: MemberId,
    },
    /// Pulls the spec's image onto this member's node, and runs it there.
    CheckImage(MemberId),
    DeleteImageCheck,
    StartKeeper(MemberId),
    /// Gives a healthy member's pod the spec's image and settings, so that the kubelet restarts its container.
    RestartContainer(MemberId),
    /// Gives a healthy member's pod the spec's settings, and asks the member to start again with them.
    RestartProcess(MemberId),
    /// Lets drains and other restarts go on after one of those two.
    FinishRestart(MemberId),
    /// Replaces a healthy member's pod with one of the spec's revision.
    Restart(MemberId),
    /// The same while no member serves for want of Apache. The disruption budget would refuse every eviction.
    RestartUnready(MemberId),
    /// Restarts a broken member at the spec's revision.
    RestartBroken(MemberId),
    RaiseLevel {
        leader: MemberId,
        level: u16,
    },
    /// Deletes the objects of a member that is not in the configuration.
    DeleteMember {
        member: MemberId,
        keep_claim: bool,
        record: Record,
    },
    /// Records that a person has approved a forced recovery.
    BeginRecovery(Record),
    CancelRecovery(Record),
    /// Stops a member that a recovery gives up.
    Fence(MemberId),
    /// Makes the survivor the only voter of a new ensemble.
    Recover {
        survivor: MemberId,
        ensemble: String,
        zxid: Zxid,
    },
    /// Makes a member quarantine its data, so that it can join the recovered ensemble.
    Reset {
        member: MemberId,
        disk: String,
    },
}

/// One request to Kubernetes or to a member. The operator may die after any of them.
#[derive(Clone, Copy, Debug)]
pub enum Call<'a> {
    SaveRecord(&'a Record),
    CreateClaim(MemberId),
    AbandonClaim(MemberId),
    DeleteClaim(MemberId),
    ApplyStatefulSet(MemberId),
    DeleteStatefulSet(MemberId),
    /// Unlike a deletion, an eviction respects the budget, and so cannot race a drain.
    EvictPod(MemberId),
    DeletePod(MemberId),
    CreateImageCheck(MemberId),
    DeleteImageCheck,
    StartKeeper(MemberId),
    /// Takes from the budget what an eviction would, or fails.
    ReserveBudget(MemberId),
    ReleaseBudget(MemberId),
    /// Also marks the pod as restarting.
    UpdatePod {
        member: MemberId,
        with_image: bool,
    },
    RestartProcess(MemberId),
    UnmarkPod(MemberId),
    /// Takes a pod out of both Services, and out of what the operator lists.
    UnlabelPod(MemberId),
    ApplyDisruptionBudget(&'a BTreeSet<MemberId>),
    CreateRestoreJob(MemberId),
    StopRestoreJob,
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
            Step::CreateRecord(ref record)
            | Step::UpdateRecord(ref record)
            | Step::AddMembers { ref record, .. }
            | Step::AdoptCopy(ref record)
            | Step::BeginRecovery(ref record)
            | Step::CancelRecovery(ref record) => vec![Call::SaveRecord(record)],
            Step::Provision { ref claims, ref sets } => claims
                .iter()
                .copied()
                .map(Call::CreateClaim)
                .chain(sets.iter().copied().map(Call::ApplyStatefulSet))
                .collect(),
            Step::ApplyDisruptionBudget(ref voters) => vec![Call::ApplyDisruptionBudget(voters)],
            Step::CreateRestoreJob(member) => vec![Call::CreateRestoreJob(member)],
            Step::StopRestoreJob => vec![Call::StopRestoreJob],
            Step::DeleteRestoreJob => vec![Call::DeleteRestoreJob],
            Step::Found { founder, ref disk, ref members, ref preferred } => {
                vec![Call::Found { founder, disk, members, preferred }]
            }
            Step::ChangeMembers { leader, from_version, ref members, ref preferred } => {
                vec![Call::ChangeMembers { leader, from_version, members, preferred }]
            }
            Step::HandOver { from, to } => vec![Call::HandOver { from, to }],
            Step::CheckImage(member) => vec![Call::CreateImageCheck(member)],
            Step::DeleteImageCheck => vec![Call::DeleteImageCheck],
            Step::StartKeeper(member) => vec![Call::StartKeeper(member)],
            Step::RestartContainer(member) => vec![
                Call::ApplyStatefulSet(member),
                Call::ReserveBudget(member),
                Call::UpdatePod { member, with_image: true },
            ],
            Step::RestartProcess(member) => vec![
                Call::ApplyStatefulSet(member),
                Call::UpdatePod { member, with_image: false },
                Call::ReserveBudget(member),
                Call::RestartProcess(member),
            ],
            Step::FinishRestart(member) => vec![Call::ReleaseBudget(member), Call::UnmarkPod(member)],
            Step::Restart(member) => vec![Call::ApplyStatefulSet(member), Call::EvictPod(member)],
            Step::RestartUnready(member) | Step::RestartBroken(member) => {
                vec![Call::ApplyStatefulSet(member), Call::DeletePod(member)]
            }
            Step::RaiseLevel { leader, level } => vec![Call::RaiseLevel { leader, level }],
            // The claim is labelled first: once the pod is gone, the member can no longer tell us that it holds another
            // ensemble.
            Step::DeleteMember { member, keep_claim: true, ref record } => {
                vec![Call::AbandonClaim(member), Call::DeleteStatefulSet(member), Call::SaveRecord(record)]
            }
            Step::DeleteMember { member, keep_claim: false, ref record } => {
                vec![Call::DeleteStatefulSet(member), Call::DeleteClaim(member), Call::SaveRecord(record)]
            }
            Step::Fence(member) => {
                vec![Call::DeleteStatefulSet(member), Call::DeletePod(member), Call::UnlabelPod(member)]
            }
            Step::Recover { survivor, ref ensemble, zxid } => vec![Call::Recover { survivor, ensemble, zxid }],
            Step::Reset { member, ref disk } => vec![Call::Reset { member, disk }],
        }
    }

    /// The reason of a condition or an Event.
    pub fn reason(&self) -> &'static str {
        match self {
            Step::Idle => "Ready",
            Step::Wait(wait) => wait.reason(),
            Step::CreateRecord(record) if !record.roster.is_empty() => "Adopting",
            Step::CreateRecord(_) => "Creating",
            Step::UpdateRecord(_) => "Recording",
            Step::AddMembers { .. } => "AddingMembers",
            Step::Provision { .. } => "Provisioning",
            Step::ApplyDisruptionBudget(_) => "UpdatingBudget",
            Step::CreateRestoreJob(_) | Step::StopRestoreJob | Step::DeleteRestoreJob => "Restoring",
            Step::AdoptCopy(_) => "AdoptingCopy",
            Step::Found { .. } => "Founding",
            Step::ChangeMembers { .. } => "ChangingMembership",
            Step::HandOver { .. } => "HandingOver",
            Step::CheckImage(_) | Step::DeleteImageCheck => "CheckingImage",
            Step::StartKeeper(_) => "StartingKeeper",
            Step::RestartContainer(_)
            | Step::RestartProcess(_)
            | Step::FinishRestart(_)
            | Step::Restart(_)
            | Step::RestartUnready(_)
            | Step::RestartBroken(_) => "Restarting",
            Step::RaiseLevel { .. } => "RaisingFeatureLevel",
            Step::DeleteMember { .. } => "RemovingMember",
            Step::BeginRecovery(_) | Step::Fence(_) | Step::Recover { .. } | Step::Reset { .. } => "Recovering",
            Step::CancelRecovery(_) => "RecoveryCancelled",
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Step::Idle => write!(f, "The ensemble is as the spec describes"),
            Step::Wait(wait) => wait.fmt(f),
            Step::CreateRecord(record) if record.roster.is_empty() => write!(f, "Begin a new cluster"),
            Step::CreateRecord(record) => write!(f, "Adopt the volumes of members {}", join_ids(record.roster.keys())),
            Step::UpdateRecord(_) => write!(f, "Record the ensemble's progress"),
            Step::AddMembers { members, .. } => write!(f, "Add members {}", join_ids(members)),
            Step::Provision { claims, sets } => {
                write!(f, "Provision members {}", join_ids(claims.iter().chain(sets).collect::<BTreeSet<_>>()))
            }
            Step::ApplyDisruptionBudget(voters) => {
                write!(f, "Cover voters {} with the disruption budget", join_ids(voters))
            }
            Step::CreateRestoreJob(member) => write!(f, "Fill the volume of member {member} from spec.restoreFrom"),
            Step::StopRestoreJob => write!(f, "Stop the sidecar of the finished restore"),
            Step::AdoptCopy(_) => {
                write!(f, "Make a new ensemble from the volumes, which are copies of another cluster's")
            }
            Step::DeleteRestoreJob => write!(f, "Delete the restore's Job"),
            Step::Found { members, .. } => write!(f, "Found a new ensemble of members {}", join_ids(members.keys())),
            Step::ChangeMembers { members, preferred, .. } => {
                let having = |role| join_ids(members.keys().filter(|id| members[id] == role));
                write!(f, "Change the membership to voters {}", having(Role::Voter))?;
                for (name, ids) in [("observers", having(Role::Observer)), ("preferred leaders", join_ids(preferred))] {
                    if !ids.is_empty() {
                        write!(f, "; {name} {ids}")?;
                    }
                }
                Ok(())
            }
            Step::HandOver { from, to } => write!(f, "Transfer leadership from member {from} to member {to}"),
            Step::CheckImage(member) => write!(f, "Pull and run the new image on the node of member {member}"),
            Step::DeleteImageCheck => write!(f, "Delete the Job that checked the image"),
            Step::StartKeeper(member) => write!(f, "Start a keeper for the connections of member {member}"),
            Step::RestartContainer(member) | Step::RestartProcess(member) => {
                write!(f, "Restart member {member} in place")
            }
            Step::FinishRestart(member) => write!(f, "Finish the restart of member {member}"),
            Step::Restart(member) | Step::RestartUnready(member) => write!(f, "Restart member {member} in a new pod"),
            Step::RestartBroken(member) => write!(f, "Restart member {member}, which is down, to update it"),
            Step::RaiseLevel { level, .. } => write!(f, "Raise the feature level to {level}"),
            Step::DeleteMember { member, keep_claim: true, .. } => {
                write!(f, "Delete member {member}, keeping its volume")
            }
            Step::DeleteMember { member, .. } => {
                write!(f, "Delete member {member}, which is not in the configuration, and its volume")
            }
            Step::BeginRecovery(_) => write!(f, "Begin the approved recovery"),
            Step::CancelRecovery(_) => write!(f, "Cancel the recovery, since the survivor has changed or has a leader"),
            Step::Fence(member) => write!(f, "Stop lost member {member} and take it out of the Services"),
            Step::Recover { survivor, zxid, .. } => write!(f, "Recover from member {survivor} at zxid {zxid}"),
            Step::Reset { member, .. } => write!(f, "Rebuild member {member} from the recovered ensemble"),
        }
    }
}
