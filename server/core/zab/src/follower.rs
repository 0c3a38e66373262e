//! A follower's state, where its inputs go, and when it must give up. The phases are in their own files.
//!
//! Observers and joiners are followers too: whether an acknowledgement counts is for the leader to say.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::election::is_superseded;
use crate::node::Node;
use crate::synchronisation::Adoption;
use crate::transfer::Staging;
use crate::{Cause, Effect, Epoch, Event, MemberId, Message, Phase, Stance, StreamId, Ticket, Time, Zxid};

#[derive(Debug)]
pub(crate) struct Follower {
    pub leader: MemberId,
    pub epoch: Epoch,
    pub stream: StreamId,
    pub stage: Stage,
    /// Where our log ended at NEWLEADER.
    pub level_at: Option<Zxid>,
    pub forwards: Vec<Bytes>,
    /// Barriers that wait only for delivery.
    pub passed: VecDeque<(u64, Zxid)>,
    heard_at: Time,
}

#[derive(Debug)]
pub(crate) enum Stage {
    Connecting,
    Promising(Ticket),
    Promised,
    /// Our log is a prefix of the leader's. The adoption begins at NEWLEADER.
    Receiving {
        acked: Zxid,
        adoption: Option<Adoption>,
    },
    Staging(Staging),
    /// What we know in memory no longer describes the disk, so we stay here whatever happens.
    Installing(Ticket),
    Installed,
}

impl Follower {
    pub fn new(node: &mut Node, leader: MemberId, epoch: Epoch) -> Self {
        let stream = node.new_stream();
        node.effects.push_back(Effect::Dial { stream, to: leader });
        node.send(stream, Message::FollowerInfo { disk: node.identity.disk, ensemble: node.ensemble() });
        Self {
            leader,
            epoch,
            stream,
            stage: Stage::Connecting,
            level_at: None,
            forwards: Vec::new(),
            passed: VecDeque::new(),
            heard_at: node.now,
        }
    }

    pub fn phase(&self) -> Phase {
        match self.stage {
            Stage::Connecting | Stage::Promising(_) | Stage::Promised => Phase::Discovery,
            Stage::Receiving { adoption: Some(Adoption::Done), .. } => Phase::Broadcast,
            _ => Phase::Synchronisation,
        }
    }

    pub fn is_spent(&self) -> bool {
        matches!(self.stage, Stage::Installing(_) | Stage::Installed)
    }

    pub fn handle_message(&mut self, node: &mut Node, message: Message) -> Result<(), Cause> {
        self.heard_at = node.now;
        match message {
            Message::NewEpoch(epoch) => self.handle_new_epoch(node, epoch)?,
            Message::Keep(through) => self.handle_keep(node, through)?,
            Message::Snapshot(chunk) => self.handle_snapshot(node, chunk)?,
            Message::NewLeader => self.handle_new_leader(node)?,
            Message::Proposal { previous, entries, committed } => {
                self.handle_proposal(node, previous, entries)?;
                self.handle_commit(node, committed)?;
            }
            Message::Commit(zxid) => self.handle_commit(node, zxid)?,
            Message::Probe(round) => node.send(self.stream, Message::AckProbe(round)),
            Message::BarrierPassed { id, zxid } => self.passed.push_back((id, zxid)),
            _ => return Err(Cause::Violation),
        }
        Ok(())
    }

    pub fn handle_written(&mut self, node: &mut Node) {
        self.acknowledge_epoch(node);
        self.acknowledge_snapshot(node);
        self.acknowledge_entries(node);
        self.acknowledge_new_leader(node);
        if matches!(self.stage, Stage::Installing(ticket) if node.journal.is_complete(ticket)) {
            self.stage = Stage::Installed;
            node.events.push_back(Event::SnapshotInstalled);
        }
    }

    /// Whether our leader still leads.
    pub fn review(&self, node: &Node) -> Result<(), Cause> {
        let ballot = node.in_touch(self.leader).ok_or(Cause::Silent)?;
        if !matches!(ballot.stance, Stance::Leading { epoch, .. } if epoch == self.epoch) {
            return Err(Cause::LeaderLeft);
        }
        if is_superseded(node, self.epoch) {
            return Err(Cause::Superseded);
        }
        // Its ballots may arrive while its stream is stuck.
        let limit_ms =
            if self.phase() == Phase::Broadcast { node.settings.sync_limit_ms } else { node.settings.init_limit_ms };
        if node.now.since(self.heard_at) > limit_ms {
            return Err(Cause::Stalled);
        }
        Ok(())
    }
}
