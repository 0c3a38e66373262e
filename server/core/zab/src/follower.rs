//! A follower's state, the dispatch of its inputs, and when it stops following. The phases are in their own files.
//!
//! Observers and joiners are followers too: whether an acknowledgement counts is for the leader to say.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::election::is_superseded;
use crate::local_member::LocalMember;
use crate::snapshot_transfer::Staging;
use crate::synchronisation::EpochAdoption;
use crate::{Cause, Effect, Epoch, Event, MemberId, Message, PeerState, Phase, StreamId, Time, WriteId, Zxid};

#[derive(Debug)]
pub(crate) struct Follower {
    pub leader: MemberId,
    pub epoch: Epoch,
    pub stream: StreamId,
    pub stage: Stage,
    /// Where our log ended at NEWLEADER.
    pub sync_point: Option<Zxid>,
    pub forwards: Vec<Bytes>,
    /// Barriers that wait only for delivery.
    pub passed: VecDeque<(u64, Zxid)>,
    heard_at: Time,
}

#[derive(Debug)]
pub(crate) enum Stage {
    Connecting,
    Promising(WriteId),
    Promised,
    /// Our log is a prefix of the leader's. We begin to adopt its epoch at NEWLEADER.
    Receiving {
        acked: Zxid,
        adoption: Option<EpochAdoption>,
    },
    Staging(Staging),
    /// What we know in memory no longer describes the disk, so we stay here whatever happens.
    Installing(WriteId),
    Installed,
}

impl Follower {
    pub fn new(local: &mut LocalMember, leader: MemberId, epoch: Epoch) -> Self {
        let stream = local.new_stream();
        local.effects.push_back(Effect::Dial { stream, to: leader });
        local.send(stream, Message::FollowerInfo { disk: local.identity.disk, ensemble: local.ensemble() });
        Self {
            leader,
            epoch,
            stream,
            stage: Stage::Connecting,
            sync_point: None,
            forwards: Vec::new(),
            passed: VecDeque::new(),
            heard_at: local.now,
        }
    }

    pub fn phase(&self) -> Phase {
        match self.stage {
            Stage::Connecting | Stage::Promising(_) | Stage::Promised => Phase::Discovery,
            Stage::Receiving { adoption: Some(EpochAdoption::Done), .. } => Phase::Broadcast,
            _ => Phase::Synchronisation,
        }
    }

    pub fn is_installing_snapshot(&self) -> bool {
        matches!(self.stage, Stage::Installing(_) | Stage::Installed)
    }

    pub fn handle_message(&mut self, local: &mut LocalMember, message: Message) -> Result<(), Cause> {
        self.heard_at = local.now;
        match message {
            Message::NewEpoch(epoch) => self.handle_new_epoch(local, epoch)?,
            Message::DiffOrTrunc(through) => self.handle_diff_or_trunc(local, through)?,
            Message::Snapshot(chunk) => self.handle_snapshot(local, chunk)?,
            Message::NewLeader => self.handle_new_leader(local)?,
            Message::Proposal { previous, entries, committed } => {
                self.handle_proposal(local, previous, entries)?;
                self.handle_commit(local, committed)?;
            }
            Message::Commit(zxid) => self.handle_commit(local, zxid)?,
            Message::Probe(round) => local.send(self.stream, Message::AckProbe(round)),
            Message::BarrierPassed { id, zxid } => self.passed.push_back((id, zxid)),
            _ => return Err(Cause::ProtocolViolation),
        }
        Ok(())
    }

    pub fn handle_written(&mut self, local: &mut LocalMember) {
        self.acknowledge_epoch(local);
        self.acknowledge_snapshot(local);
        self.acknowledge_entries(local);
        self.acknowledge_new_leader(local);
        if matches!(self.stage, Stage::Installing(write_id) if local.writes.is_complete(write_id)) {
            self.stage = Stage::Installed;
            local.events.push_back(Event::SnapshotInstalled);
        }
    }

    /// Whether our leader still leads.
    pub fn check_leader(&self, local: &LocalMember) -> Result<(), Cause> {
        let ballot = local.reachable_peer(self.leader).ok_or(Cause::TimedOut)?;
        if !matches!(ballot.state, PeerState::Leading { epoch, .. } if epoch == self.epoch) {
            return Err(Cause::LeaderLeft);
        }
        if is_superseded(local, self.epoch) {
            return Err(Cause::Superseded);
        }
        // The leader's ballots may still arrive while its stream is stuck.
        let limit_ms =
            if self.phase() == Phase::Broadcast { local.settings.sync_limit_ms } else { local.settings.init_limit_ms };
        if local.now.since(self.heard_at) > limit_ms {
            return Err(Cause::Stalled);
        }
        Ok(())
    }
}
