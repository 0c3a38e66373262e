use std::fmt;

use crate::record::MemberId;

/// Why the operator can take no step although the cluster differs from its spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    MembersStarting(MemberId),
    LeftoverMember(MemberId),
    Restoring(MemberId),
    NotRestored,
    CopiedCertificate,
    Copying(MemberId),
    CopyNeedsUpgrade,
    SeveralEnsembles,
    DataLost,
    Electing,
    Unreachable(MemberId),
    QuorumLost { eligible: usize, voters: usize },
    Recovering(MemberId),
    MemberNotReady(MemberId),
    RevisionUnproven(MemberId),
    CheckingImage(MemberId),
    ImageFails(MemberId),
    StartingKeeper(MemberId),
    DisruptionBudget(MemberId),
    MembershipChanging,
    LevelCannotFall { current: u16, wanted: u16 },
    LevelUnsupported { member: MemberId, highest: u16, wanted: u16 },
}

impl Wait {
    pub(super) fn reason(self) -> &'static str {
        match self {
            Wait::MembersStarting(_) => "MembersStarting",
            Wait::LeftoverMember(_) => "LeftoverMember",
            Wait::Restoring(_) => "Restoring",
            Wait::NotRestored => "NotRestored",
            Wait::CopiedCertificate | Wait::Copying(_) => "AdoptingCopy",
            Wait::CopyNeedsUpgrade => "CopyNeedsUpgrade",
            Wait::SeveralEnsembles => "SeveralEnsembles",
            Wait::DataLost => "DataLost",
            Wait::Electing => "Electing",
            Wait::Unreachable(_) => "Unreachable",
            Wait::QuorumLost { .. } => "QuorumLost",
            Wait::Recovering(_) => "Recovering",
            Wait::MemberNotReady(_) => "MemberNotReady",
            Wait::RevisionUnproven(_) | Wait::DisruptionBudget(_) => "Restarting",
            Wait::CheckingImage(_) => "CheckingImage",
            Wait::ImageFails(_) => "RolloutStalled",
            Wait::StartingKeeper(_) => "StartingKeeper",
            Wait::MembershipChanging => "ChangingMembership",
            Wait::LevelCannotFall { .. } | Wait::LevelUnsupported { .. } => "InvalidSpec",
        }
    }

    /// The member whose diagnosis explains the wait.
    pub fn member(self) -> Option<MemberId> {
        match self {
            Wait::MembersStarting(id)
            | Wait::Copying(id)
            | Wait::Unreachable(id)
            | Wait::Recovering(id)
            | Wait::MemberNotReady(id)
            | Wait::RevisionUnproven(id) => Some(id),
            _ => None,
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Wait::MembersStarting(id) => {
                write!(
                    f,
                    "Waiting for member {id}, since the ensemble is founded only once every member reports an empty volume"
                )
            }
            Wait::LeftoverMember(id) => write!(f, "Waiting for the pod and claim of former member {id} to be deleted"),
            Wait::Restoring(id) => {
                write!(f, "Waiting for the volume of member {id} to be filled from spec.restoreFrom")
            }
            Wait::NotRestored => write!(
                f,
                "The members started on empty volumes, and spec.restoreFrom asks for data; delete this resource and \
                 its claims, and apply it again"
            ),
            Wait::CopiedCertificate => {
                write!(
                    f,
                    "This is a copy of another cluster, and no member starts until it has a certificate of its own"
                )
            }
            Wait::Copying(id) => write!(
                f,
                "This is a copy of another cluster, and becomes a cluster of its own once member {id} has started. To \
                 go on without it, see status.recovery"
            ),
            Wait::CopyNeedsUpgrade => write!(
                f,
                "This is a copy of another cluster, and its image cannot make it a cluster of its own; set spec.image \
                 to a later release"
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
                write!(f, "No leader answers, but member {id} is Ready, so only the operator may be cut off")
            }
            Wait::QuorumLost { voters: 0, .. } => {
                write!(f, "Quorum is lost, and no member that holds history answers; nothing changes until one does")
            }
            Wait::QuorumLost { eligible, voters } => write!(
                f,
                "Quorum is lost: {eligible} of {voters} voters can vote, and {} must. The membership is left alone. If the \
                 others are stopped for good, see status.recovery",
                super::quorum(*voters)
            ),
            Wait::Recovering(id) => write!(f, "Waiting for member {id} to finish the recovery"),
            Wait::MemberNotReady(id) => write!(f, "Waiting for member {id} to be ready"),
            Wait::RevisionUnproven(id) => {
                write!(f, "No other member is restarted until member {id} works with the new spec; reverting undoes it")
            }
            Wait::CheckingImage(id) => write!(f, "Waiting for the new image to run on the node of member {id}"),
            Wait::ImageFails(id) => {
                write!(f, "No member is restarted, since the new image does not run on the node of member {id}")
            }
            Wait::StartingKeeper(id) => write!(f, "Waiting for the keeper of member {id} to start"),
            Wait::DisruptionBudget(id) => write!(f, "Waiting for the disruption budget to let member {id} restart"),
            Wait::MembershipChanging => write!(f, "Waiting for a change of membership to finish"),
            Wait::LevelCannotFall { current, wanted } => write!(
                f,
                "spec.featureLevel is {wanted}, but the ensemble is at {current} and a level never falls; set it to \
                 {current}, or remove it"
            ),
            Wait::LevelUnsupported { member, highest, wanted } => write!(
                f,
                "spec.featureLevel is {wanted}, but member {member} supports only up to {highest}; lower it, or set \
                 spec.image to a later release"
            ),
        }
    }
}
