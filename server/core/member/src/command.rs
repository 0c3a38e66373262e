//! What an administrator can ask of a member.

use quorate_bridge::{CutOver, CutOverError};
use quorate_tree::{TenantConflict, TenantRequest, User};
use quorate_wire::{Acl, ErrorCode};
use quorate_zab::{Level, MemberId, Membership, Refusal, Zxid};

/// Chosen by the driver, and returned with the outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommandId(pub u64);

#[derive(Clone, Debug)]
pub enum Command {
    /// Succeeds once this member has begun to found, or if it already belongs to an ensemble of these members.
    Found(Membership),
    /// For the leader. Succeeds once the change is final.
    Members { from_version: Zxid, membership: Membership },
    /// For the leader. Succeeds once another member leads.
    HandOver { to: Option<MemberId> },
    /// For the leader. Succeeds once the ensemble is at this feature level or above.
    RaiseLevel(Level),
    /// Replaces the managed users. Writes nothing if nothing differs.
    Access { users: Vec<User>, require_authentication: bool },
    /// Makes each path exist with exactly its ACL. Writes nothing if nothing differs.
    Acls(Vec<(String, Vec<Acl>)>),
    /// Writes, framed as a client frames them, that put back what a backup held. All are made, or none.
    PutBack(bytes::Bytes),
    /// Writes nothing if nothing differs.
    Tenant(TenantRequest),
    /// For the leader. Succeeds once the cut-over has begun, or if one has been committed.
    CutOver(CutOver),
    /// Sends every client back to Apache, or with `false` undoes that.
    AbortBridge(bool),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CommandError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the configuration is no longer at that version")]
    BadVersion,
    #[error("a standalone member listens for no peers; give it a server line and standaloneEnabled=false first")]
    Standalone,
    #[error("a path or an ACL was refused: {0}")]
    Invalid(ErrorCode),
    #[error("a write was refused, so none was made: {0}")]
    NotPutBack(ErrorCode),
    #[error(transparent)]
    Tenant(#[from] TenantConflict),
    #[error(transparent)]
    CutOver(#[from] CutOverError),
    #[error("Apache ZooKeeper still leads, and could not enforce this; cut over first")]
    Bridged,
    #[error("the cut-over is committed, so the only way back to Apache is `quorate export`")]
    AlreadyLeading,
    #[error("a tenant's principals need feature level 2; raise it with `quorate ensemble raise-level`")]
    PrincipalsNeedLevel,
    #[error("the request is larger than jute.maxbuffer")]
    TooLarge,
    #[error("this member has no leader, or did not learn the outcome in time")]
    Unavailable,
}

impl From<ErrorCode> for CommandError {
    fn from(error: ErrorCode) -> Self {
        match error {
            ErrorCode::BadVersion => Self::BadVersion,
            ErrorCode::Unimplemented => Self::Standalone,
            ErrorCode::ReconfigInProgress => Refusal::InProgress.into(),
            ErrorCode::NewConfigNoQuorum => Refusal::NoQuorum.into(),
            other => Self::Invalid(other),
        }
    }
}
