//! What a leader knows of each member that follows it, voter or not.

use std::collections::{BTreeMap, VecDeque};

use crate::leadership_check::LeadershipCheck;
use crate::snapshot_transfer::SnapshotTransfer;
use crate::{DiskId, History, MemberId, StreamId, Time, Zxid};

/// At most one for each member.
#[derive(Debug, Default)]
pub(crate) struct Learners(pub BTreeMap<StreamId, Learner>);

#[derive(Debug)]
pub(crate) struct Learner {
    pub member: MemberId,
    /// Meaningless while `Connected`.
    pub disk: DiskId,
    pub progress: Progress,
    pub heard_at: Time,
    /// When it last acknowledged something, or last had nothing left to acknowledge.
    pub progress_at: Time,
    /// The latest round of probes that it has answered.
    pub probed: u64,
    /// While this is set, the follower is not synchronised, and stays `Promised`.
    pub leadership_check: Option<LeadershipCheck>,
}

#[derive(Debug)]
pub(crate) enum Progress {
    Connected,
    /// It has been sent NEWEPOCH.
    EpochSent,
    Promised(History),
    Snapshot(SnapshotTransfer),
    Log(Replication),
}

/// How far our log has been replicated to a follower.
#[derive(Debug)]
pub(crate) struct Replication {
    pub sent: Zxid,
    pub acked: Zxid,
    /// The last zxid and the size of each message that is not yet acknowledged.
    pub window: VecDeque<(Zxid, usize)>,
    pub window_bytes: usize,
    /// Its next entries are on their way from our disk.
    pub reading: bool,
    pub sent_committed: Zxid,
    pub new_leader: NewLeader,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NewLeader {
    /// To be sent after this entry.
    Due(Zxid),
    Sent,
    /// Only from here on do its acknowledgements count.
    Acked(Time),
}

impl Replication {
    pub fn new(shared: Zxid, sync_point: Zxid) -> Self {
        Self {
            sent: shared,
            acked: shared,
            window: VecDeque::new(),
            window_bytes: 0,
            reading: false,
            sent_committed: Zxid::ZERO,
            new_leader: NewLeader::Due(sync_point),
        }
    }
}

impl Learner {
    pub fn new(member: MemberId, now: Time) -> Self {
        Self {
            member,
            disk: DiskId(0),
            progress: Progress::Connected,
            heard_at: now,
            progress_at: now,
            probed: 0,
            leadership_check: None,
        }
    }

    pub fn has_promised(&self) -> bool {
        !matches!(self.progress, Progress::Connected | Progress::EpochSent)
    }

    pub fn replication(&self) -> Option<&Replication> {
        match &self.progress {
            Progress::Log(replication) => Some(replication),
            _ => None,
        }
    }

    pub fn synchronised_at(&self) -> Option<Time> {
        match self.replication()?.new_leader {
            NewLeader::Acked(at) => Some(at),
            NewLeader::Due(_) | NewLeader::Sent => None,
        }
    }

    /// How much it holds durably in this epoch, once synchronised.
    pub fn acked(&self) -> Option<Zxid> {
        self.synchronised_at().and(self.replication()).map(|replication| replication.acked)
    }
}

impl Learners {
    /// For a stream whose message is being handled.
    pub fn at(&mut self, stream: StreamId) -> &mut Learner {
        self.0.get_mut(&stream).expect("messages of unknown streams are dropped by `with_learner`")
    }

    pub fn of(&self, member: MemberId) -> Option<&Learner> {
        self.0.values().find(|learner| learner.member == member)
    }

    pub fn on_disk(&self, member: MemberId, disk: DiskId) -> Option<&Learner> {
        self.of(member).filter(|learner| learner.disk == disk)
    }

    pub fn streams(&self, wanted: impl Fn(&Learner) -> bool) -> Vec<StreamId> {
        self.0.iter().filter(|(_, learner)| wanted(learner)).map(|(stream, _)| *stream).collect()
    }
}
