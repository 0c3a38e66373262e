//! What a member can say about itself, and why it refuses a command.

use std::sync::Arc;

use crate::{Configuration, DiskId, EnsembleId, Epoch, Epochs, Level, Levels, MemberId, Zxid};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub id: MemberId,
    pub disk: DiskId,
    /// `None` until a founded configuration is logged.
    pub ensemble: Option<EnsembleId>,
    pub phase: Phase,
    /// Whom this member follows; itself if it leads.
    pub leader: Option<MemberId>,
    /// The epoch of that leader.
    pub epoch: Option<Epoch>,
    pub epochs: Epochs,
    pub levels: Levels,
    pub last: Zxid,
    pub durable: Zxid,
    pub delivered: Zxid,
    /// The latest logged, committed or not.
    pub configuration: Option<Arc<Configuration>>,
    /// A founding, a change or an admission is not yet final and committed.
    pub changing: bool,
    /// On a leader.
    pub followers: Vec<FollowerStatus>,
    /// Peers whose ballots show that they belong to another ensemble.
    pub foreign: Vec<(MemberId, EnsembleId)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Election,
    Discovery,
    Synchronisation,
    Broadcast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FollowerStatus {
    pub id: MemberId,
    pub disk: DiskId,
    pub acked: Zxid,
    /// It has acknowledged this leader's initial history.
    pub synchronised: bool,
    /// It also holds all that was committed a heartbeat ago.
    pub caught_up: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("this member is not the established leader")]
    NotLeader,
    #[error("a membership change or a handover is under way")]
    InProgress,
    #[error("the membership has no voter")]
    NoVoter,
    #[error("a majority of the new voters is not connected and caught up")]
    NoQuorum,
    #[error("no such voter is connected and caught up")]
    NoTransferee,
    #[error("this member, or one of its peers, already belongs to an ensemble")]
    Founded,
    #[error("the member that founds an ensemble must be one of its voters")]
    NotVoter,
    #[error("member {0} does not listen at that address; change its own server line and restart it first")]
    NotListening(MemberId),
    #[error("member {0} is unreachable, so nobody knows which levels it speaks; start it or remove it")]
    Unreachable(MemberId),
    #[error("member {member} allows no level above {allowed}; upgrade it, or lift its quorate.maxFeatureLevel")]
    LevelCapped { member: MemberId, allowed: Level },
}
