//! Phase 3: broadcast. Proposals are pipelined, acknowledgements are cumulative, and commit is a watermark.

use crate::follower::{self, Follower};
use crate::leader::{self, Leader};
use crate::learner::{Feed, Learner, NewLeader, Progress};
use crate::node::Node;
use crate::synchronisation::Adoption;
use crate::transfer::Transfer;
use crate::{Body, Cause, Effect, Entry, Event, Message, Method, Notice, Phase, Read, ReadOutcome, StreamId, Zxid};

impl Leader {
    pub fn has_counter_left(&self, node: &Node) -> bool {
        node.log.last().counter() < node.settings.last_counter
    }

    pub fn can_propose(&self, node: &Node) -> bool {
        self.handover.is_none()
            && self.has_counter_left(node)
            && node.log.undelivered_bytes() < node.settings.window_bytes
    }

    pub fn propose(&mut self, node: &mut Node, body: Body) -> Zxid {
        assert!(self.is_established() && self.has_counter_left(node), "proposed out of turn");
        let zxid = Zxid(node.log.last().0 + 1);
        node.log.append(Entry { zxid, body });
        zxid
    }

    pub fn handle_ack(&mut self, node: &mut Node, stream: StreamId, zxid: Zxid) -> Result<(), Cause> {
        let learner = self.learners.at(stream);
        let feed = match &mut learner.progress {
            Progress::Log(feed) if (feed.acked..=feed.sent).contains(&zxid) => feed,
            // It has since fallen behind our log.
            Progress::Snapshot(_) => return Ok(()),
            _ => return Err(Cause::Violation),
        };
        feed.acked = zxid;
        while let Some((_, bytes)) = feed.window.pop_front_if(|(through, _)| *through <= zxid) {
            feed.window_bytes -= bytes;
        }
        learner.progress_at = node.now;
        if learner.synchronised_at().is_none() {
            self.progress_at = node.now;
        }
        self.advance_commit(node);
        Ok(())
    }

    /// The last entry that a quorum of synchronised members holds durably, if there is such a quorum.
    pub fn quorum_acked(&self, node: &Node) -> Option<Zxid> {
        let adopted = self.adoption? == Adoption::Done;
        let is_level = |member| member == node.id() || self.learners.of(member).and_then(Learner::acked).is_some();
        if !self.is_established() && !node.has_file_majority(is_level) {
            return None;
        }
        node.configuration().reached(|member, disk| {
            if (member, disk) == (node.id(), node.identity.disk) {
                adopted.then(|| node.journal.durable())
            } else {
                self.learners.on_disk(member, disk)?.acked()
            }
        })
    }

    pub fn advance_commit(&mut self, node: &mut Node) {
        // Entries of earlier epochs commit only together with the opening of this one.
        let Some(acked) = self.quorum_acked(node).filter(|acked| acked.epoch() == self.epoch) else { return };
        if !self.is_established() {
            self.stage = leader::Stage::Broadcast;
            self.synchronise_promised(node);
        }
        node.log.commit(acked);
        self.review_probation(node);
        self.advance_membership(node);
    }

    pub fn handle_read(&mut self, node: &mut Node, stream: StreamId, outcome: ReadOutcome) -> Result<(), Cause> {
        let learner = self.learners.at(stream);
        match (&mut learner.progress, outcome) {
            (Progress::Log(feed), ReadOutcome::Entries(entries)) => {
                feed.reading = false;
                feed.send(node, stream, entries);
            }
            (Progress::Log(feed), ReadOutcome::Missing) => {
                learner.progress = Progress::Snapshot(Transfer::beyond(feed.sent));
                let notice = Notice::Synchronising { member: learner.member, method: Method::Snap };
                node.events.push_back(Event::Notice(notice));
            }
            (Progress::Snapshot(transfer), ReadOutcome::Snapshot(chunk)) => transfer.send(node, stream, chunk)?,
            _ => return Err(Cause::Unreadable),
        }
        Ok(())
    }
}

impl Feed {
    /// Sends what the window allows: from memory, or else by asking the disk.
    pub fn pump(&mut self, node: &mut Node, stream: StreamId) {
        let max_bytes = node.settings.message_bytes;
        let window_bytes = node.settings.window(matches!(self.new_leader, NewLeader::Acked(_)));
        while self.sent < node.log.last() && !self.reading && self.window_bytes < window_bytes {
            if let Some(entries) = node.log.after(self.sent, max_bytes) {
                self.send(node, stream, entries);
            } else {
                self.reading = true;
                let through = node.log.delivered().min(node.journal.durable());
                let read = Read::Entries { after: self.sent, through, max_bytes };
                node.effects.push_back(Effect::Read { stream, read });
            }
        }
        if matches!(self.new_leader, NewLeader::Due(level_at) if self.sent >= level_at) {
            self.new_leader = NewLeader::Sent;
            node.send(stream, Message::NewLeader);
        }
        let committed = node.log.committed().min(self.sent);
        if committed > self.told_committed {
            self.told_committed = committed;
            node.send(stream, Message::Commit(committed));
        }
    }

    fn send(&mut self, node: &mut Node, stream: StreamId, entries: Vec<Entry>) {
        let previous = self.sent;
        let bytes = entries.iter().map(Entry::weight).sum();
        self.sent = entries.last().expect("a batch has entries").zxid;
        self.window.push_back((self.sent, bytes));
        self.window_bytes += bytes;
        self.told_committed = node.log.committed().min(self.sent);
        node.send(stream, Message::Proposal { previous, entries, committed: self.told_committed });
    }
}

impl Follower {
    pub fn handle_proposal(&mut self, node: &mut Node, previous: Zxid, entries: Vec<Entry>) -> Result<(), Cause> {
        let follower::Stage::Receiving { .. } = self.stage else { return Err(Cause::Violation) };
        // Zxids are not dense across epochs, so only the named predecessor shows that nothing is missing.
        if previous != node.log.last() {
            return Err(Cause::Violation);
        }
        for entry in entries {
            if !entry.zxid.may_follow(node.log.last()) || entry.zxid.epoch() > self.epoch {
                return Err(Cause::Violation);
            }
            if matches!(&entry.body, Body::Configuration(raised) if !node.levels().speaks(raised.level)) {
                return Err(Cause::TooOld);
            }
            node.log.append(entry);
        }
        Ok(())
    }

    pub fn handle_commit(&mut self, node: &mut Node, zxid: Zxid) -> Result<(), Cause> {
        let follower::Stage::Receiving { .. } = self.stage else { return Err(Cause::Violation) };
        node.log.commit(zxid);
        Ok(())
    }

    pub fn acknowledge_entries(&mut self, node: &mut Node) {
        // The leader sends more for each acknowledgement, and a disk may take entries faster than they are applied.
        let is_swamped = node.log.committed() > node.log.delivered()
            && node.log.undelivered_bytes() > node.settings.window(self.phase() == Phase::Broadcast) / 2;
        let durable = node.journal.durable();
        if let follower::Stage::Receiving { acked, .. } = &mut self.stage
            && durable > *acked
            && !is_swamped
        {
            *acked = durable;
            node.send(self.stream, Message::Ack(durable));
        }
    }

    pub fn send_forwards(&mut self, node: &mut Node) {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        for payload in self.forwards.drain(..) {
            bytes += payload.len();
            batch.push(payload);
            if bytes >= node.settings.message_bytes {
                node.send(self.stream, Message::Forward(std::mem::take(&mut batch)));
                bytes = 0;
            }
        }
        if !batch.is_empty() {
            node.send(self.stream, Message::Forward(batch));
        }
    }
}
