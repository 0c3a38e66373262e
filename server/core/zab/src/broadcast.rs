//! Phase 3: broadcast. Proposals are pipelined. An acknowledgement or a commit also covers all earlier entries.

use crate::follower::{self, Follower};
use crate::leader::{self, Leader};
use crate::learner::{Learner, NewLeader, Progress, Replication};
use crate::local_member::LocalMember;
use crate::snapshot_transfer::SnapshotTransfer;
use crate::synchronisation::EpochAdoption;
use crate::{Body, Cause, Effect, Entry, Event, Message, Notice, Phase, Read, ReadOutcome, StreamId, SyncMethod, Zxid};

impl Leader {
    pub fn has_counter_left(&self, local: &LocalMember) -> bool {
        local.log.last().counter() < local.settings.last_counter
    }

    pub fn can_propose(&self, local: &LocalMember) -> bool {
        self.handover.is_none()
            && self.epoch >= local.first_epoch
            && self.has_counter_left(local)
            && local.log.undelivered_bytes() < local.settings.window_bytes
    }

    pub fn propose(&mut self, local: &mut LocalMember, body: Body) -> Zxid {
        assert!(
            self.is_established() && self.has_counter_left(local),
            "proposed before the epoch is established, or past its last counter"
        );
        let zxid = Zxid(local.log.last().0 + 1);
        local.log.append(Entry { zxid, body });
        zxid
    }

    pub fn handle_ack(&mut self, local: &mut LocalMember, stream: StreamId, zxid: Zxid) -> Result<(), Cause> {
        let learner = self.learners.at(stream);
        let replication = match &mut learner.progress {
            Progress::Log(replication) if (replication.acked..=replication.sent).contains(&zxid) => replication,
            // Since it sent this, we have purged entries that it needs, and switched it to a snapshot.
            Progress::Snapshot(_) => return Ok(()),
            _ => return Err(Cause::ProtocolViolation),
        };
        replication.acked = zxid;
        while let Some((_, bytes)) = replication.window.pop_front_if(|(through, _)| *through <= zxid) {
            replication.window_bytes -= bytes;
        }
        learner.progress_at = local.now;
        if learner.synchronised_at().is_none() {
            self.progress_at = local.now;
        }
        self.advance_commit(local);
        Ok(())
    }

    /// The last entry that a quorum of synchronised members holds durably, if there is such a quorum.
    pub fn quorum_acked(&self, local: &LocalMember) -> Option<Zxid> {
        let adopted = self.adoption? == EpochAdoption::Done;
        let is_synchronised =
            |member| member == local.id() || self.learners.of(member).and_then(Learner::acked).is_some();
        if !self.is_established() && !local.has_file_majority(is_synchronised) {
            return None;
        }
        local.configuration().quorum_value(|member, disk| {
            if local.is_self(member, disk) {
                adopted.then(|| local.writes.durable())
            } else {
                self.learners.on_disk(member, disk)?.acked()
            }
        })
    }

    pub fn advance_commit(&mut self, local: &mut LocalMember) {
        // Entries of earlier epochs commit only together with the first entry of this one.
        let Some(acked) = self.quorum_acked(local).filter(|acked| acked.epoch() == self.epoch) else { return };
        if !self.is_established() {
            self.stage = leader::Stage::Broadcast;
            self.synchronise_promised(local);
        }
        local.log.commit(acked);
        self.advance_leadership_checks(local);
        self.advance_membership(local);
    }

    pub fn handle_read(
        &mut self,
        local: &mut LocalMember,
        stream: StreamId,
        outcome: ReadOutcome,
    ) -> Result<(), Cause> {
        let learner = self.learners.at(stream);
        match (&mut learner.progress, outcome) {
            (Progress::Log(replication), ReadOutcome::Entries(entries)) => {
                replication.reading = false;
                replication.send(local, stream, entries);
            }
            (Progress::Log(replication), ReadOutcome::Missing) => {
                learner.progress = Progress::Snapshot(SnapshotTransfer::beyond(replication.sent));
                let notice = Notice::Synchronising { member: learner.member, method: SyncMethod::Snap };
                local.events.push_back(Event::Notice(notice));
            }
            (Progress::Snapshot(transfer), ReadOutcome::Snapshot(chunk)) => transfer.send(local, stream, chunk)?,
            _ => return Err(Cause::Unreadable),
        }
        Ok(())
    }
}

impl Replication {
    /// Sends what the window allows: from memory, or else by asking the disk.
    pub fn send_pending(&mut self, local: &mut LocalMember, stream: StreamId) {
        let max_bytes = local.settings.message_bytes;
        let window_bytes = local.settings.window(matches!(self.new_leader, NewLeader::Acked(_)));
        while self.sent < local.log.last() && !self.reading && self.window_bytes < window_bytes {
            if let Some(entries) = local.log.after(self.sent, max_bytes) {
                self.send(local, stream, entries);
            } else {
                self.reading = true;
                let through = local.log.delivered().min(local.writes.durable());
                let read = Read::Entries { after: self.sent, through, max_bytes };
                local.effects.push_back(Effect::Read { stream, read });
            }
        }
        if matches!(self.new_leader, NewLeader::Due(sync_point) if self.sent >= sync_point) {
            self.new_leader = NewLeader::Sent;
            local.send(stream, Message::NewLeader);
        }
        let committed = local.log.committed().min(self.sent);
        if committed > self.sent_committed {
            self.sent_committed = committed;
            local.send(stream, Message::Commit(committed));
        }
    }

    fn send(&mut self, local: &mut LocalMember, stream: StreamId, entries: Vec<Entry>) {
        let previous = self.sent;
        let bytes = entries.iter().map(Entry::memory_bytes).sum();
        self.sent = entries.last().expect("a batch has entries").zxid;
        self.window.push_back((self.sent, bytes));
        self.window_bytes += bytes;
        self.sent_committed = local.log.committed().min(self.sent);
        local.send(stream, Message::Proposal { previous, entries, committed: self.sent_committed });
    }
}

impl Follower {
    pub fn handle_proposal(
        &mut self,
        local: &mut LocalMember,
        previous: Zxid,
        entries: Vec<Entry>,
    ) -> Result<(), Cause> {
        let follower::Stage::Receiving { .. } = self.stage else { return Err(Cause::ProtocolViolation) };
        // Zxids are not dense across epochs, so only the named predecessor shows that nothing is missing.
        if previous != local.log.last() {
            return Err(Cause::ProtocolViolation);
        }
        for entry in entries {
            if !entry.zxid.may_follow(local.log.last()) || entry.zxid.epoch() > self.epoch {
                return Err(Cause::ProtocolViolation);
            }
            if matches!(&entry.body, Body::Configuration(raised) if !local.levels().speaks(raised.level)) {
                return Err(Cause::TooOld);
            }
            local.log.append(entry);
        }
        Ok(())
    }

    pub fn handle_commit(&mut self, local: &mut LocalMember, zxid: Zxid) -> Result<(), Cause> {
        let follower::Stage::Receiving { .. } = self.stage else { return Err(Cause::ProtocolViolation) };
        local.log.commit(zxid);
        Ok(())
    }

    pub fn acknowledge_entries(&mut self, local: &mut LocalMember) {
        // Back-pressure: the leader sends more for each acknowledgement, and our disk may take entries faster than we
        // apply them.
        let is_backlogged = local.log.committed() > local.log.delivered()
            && local.log.undelivered_bytes() > local.settings.window(self.phase() == Phase::Broadcast) / 2;
        let durable = local.writes.durable();
        if let follower::Stage::Receiving { acked, .. } = &mut self.stage
            && durable > *acked
            && !is_backlogged
        {
            *acked = durable;
            local.send(self.stream, Message::Ack(durable));
        }
    }

    pub fn send_forwards(&mut self, local: &mut LocalMember) {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for payload in self.forwards.drain(..) {
            bytes += payload.len();
            batch.push(payload);
            if bytes >= local.settings.message_bytes {
                local.send(self.stream, Message::Forward(std::mem::take(&mut batch)));
                bytes = 0;
            }
        }
        if !batch.is_empty() {
            local.send(self.stream, Message::Forward(batch));
        }
    }
}
