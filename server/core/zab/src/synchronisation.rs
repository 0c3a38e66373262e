//! Phase 2: synchronisation. Each follower's log is made a prefix of the leader's, extended, and then adopted.
//!
//! The entries themselves travel as ordinary proposals on the same stream, so none is missed in the switch to
//! broadcast.

use crate::follower::{self, Follower};
use crate::leader::Leader;
use crate::learner::{NewLeader, Progress, Replication};
use crate::local_member::LocalMember;
use crate::snapshot_transfer::SnapshotTransfer;
use crate::{Cause, EnsembleId, Event, History, Log, Message, Notice, StreamId, SyncMethod, Write, WriteId, Zxid};

/// Taking the accepted epoch as the current one. The leader goes through it as its followers do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EpochAdoption {
    /// Waiting for the leader's initial history, through this entry, to be durable.
    Logging(Zxid),
    Saving(WriteId),
    Done,
}

impl EpochAdoption {
    /// Returns whether this call completed it.
    pub fn advance(&mut self, local: &mut LocalMember) -> bool {
        match *self {
            // History before epoch: if we crashed between the two writes in the other order, we would win the next
            // election with a log that lacks committed entries.
            Self::Logging(through) if local.writes.durable() >= through => {
                local.epochs.current = local.epochs.accepted;
                local.epochs.maybe_stale = false;
                *self = Self::Saving(local.write(Write::SaveEpochs(local.epochs)));
                false
            }
            // Epoch before acknowledgement: otherwise a longer log of an older epoch could beat what we helped commit.
            Self::Saving(write_id) if local.writes.is_complete(write_id) => {
                *self = Self::Done;
                true
            }
            _ => false,
        }
    }
}

/// How to synchronise a follower, and the last entry that it surely shares with us.
fn plan(log: &Log, ensemble: EnsembleId, history: &History) -> Result<(SyncMethod, Zxid), Cause> {
    if history.committed.epoch() >= log.first_epoch() && !log.contains(history.committed) {
        return Err(Cause::Foreign);
    }
    // One leader wrote all of an epoch, so two logs agree up to the earlier of their ends in it. That does not
    // hold between different attempts at founding, which may have used the same zxids.
    let comparable = history.ensemble == Some(ensemble);
    let ends = history.ends.iter().filter(|_| comparable);
    let shared = ends.filter_map(|end| Some(log.end_of(end.epoch())?.min(*end))).fold(history.committed, Zxid::max);
    let method = if shared == history.position.last {
        SyncMethod::Diff
    } else if shared.epoch() >= log.first_epoch() {
        SyncMethod::Trunc
    } else {
        // Its log ends before our snapshot, so we cannot tell how much of it is committed and must not truncate it.
        SyncMethod::Snap
    };
    Ok((method, shared))
}

impl Leader {
    pub fn synchronise_promised(&mut self, local: &mut LocalMember) {
        for stream in self.learners.streams(|learner| matches!(learner.progress, Progress::Promised(_))) {
            self.with_learner(local, stream, |leader, local| leader.synchronise(local, stream));
        }
    }

    pub fn synchronise(&mut self, local: &mut LocalMember, stream: StreamId) -> Result<(), Cause> {
        let is_founding = !self.is_established() && !local.configuration().founded;
        let learner = self.learners.at(stream);
        if learner.leadership_check.is_some() {
            return Ok(());
        }
        // A provisional configuration goes to its voters first. If only a non-voter logged it, the voters would wait
        // for that member to finish the founding, which it cannot lead.
        if is_founding && !local.configuration().has_voter(learner.member, learner.disk) {
            return Ok(());
        }
        let Progress::Promised(history) = &learner.progress else {
            unreachable!("only followers that have promised are synchronised")
        };
        let (method, shared) = plan(&local.log, self.ensemble, history)?;
        learner.progress_at = local.now;
        learner.progress = if method == SyncMethod::Snap {
            Progress::Snapshot(SnapshotTransfer::beyond(shared))
        } else {
            local.send(stream, Message::DiffOrTrunc(shared));
            Progress::Log(Replication::new(shared, local.log.last()))
        };
        local.events.push_back(Event::Notice(Notice::Synchronising { member: learner.member, method }));
        Ok(())
    }

    pub fn handle_ack_new_leader(&mut self, local: &mut LocalMember, stream: StreamId) -> Result<(), Cause> {
        match &mut self.learners.at(stream).progress {
            Progress::Log(replication) if replication.new_leader == NewLeader::Sent => {
                replication.new_leader = NewLeader::Acked(local.now)
            }
            // Since it sent this, we have purged entries that it needs, and switched it to a snapshot.
            Progress::Snapshot(_) => {}
            _ => return Err(Cause::ProtocolViolation),
        }
        self.advance_commit(local);
        Ok(())
    }
}

impl Follower {
    pub fn handle_diff_or_trunc(&mut self, local: &mut LocalMember, through: Zxid) -> Result<(), Cause> {
        let follower::Stage::Promised = self.stage else { return Err(Cause::ProtocolViolation) };
        if through < local.log.committed() || !local.log.contains(through) {
            return Err(Cause::ProtocolViolation);
        }
        if through < local.log.last() {
            local.truncate(through);
        }
        self.stage = follower::Stage::Receiving { acked: through, adoption: None };
        Ok(())
    }

    pub fn handle_new_leader(&mut self, local: &mut LocalMember) -> Result<(), Cause> {
        let follower::Stage::Receiving { adoption: adoption @ None, .. } = &mut self.stage else {
            return Err(Cause::ProtocolViolation);
        };
        if local.log.last().epoch() != self.epoch {
            return Err(Cause::ProtocolViolation);
        }
        *adoption = Some(EpochAdoption::Logging(local.log.last()));
        self.sync_point = Some(local.log.last());
        self.acknowledge_new_leader(local);
        Ok(())
    }

    pub fn acknowledge_new_leader(&mut self, local: &mut LocalMember) {
        if let follower::Stage::Receiving { adoption: Some(adoption), .. } = &mut self.stage
            && adoption.advance(local)
        {
            local.send(self.stream, Message::AckNewLeader);
        }
    }
}
