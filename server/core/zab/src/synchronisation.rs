//! Phase 2: synchronisation. Each follower's log is made a prefix of the leader's, extended, and then adopted.
//!
//! The entries themselves travel as ordinary proposals on the same stream, so there is no seam with broadcast.

use crate::follower::{self, Follower};
use crate::leader::Leader;
use crate::learner::{Feed, NewLeader, Progress};
use crate::node::Node;
use crate::transfer::Transfer;
use crate::{Cause, EnsembleId, Event, History, Log, Message, Method, Notice, StreamId, Ticket, Write, Zxid};

/// Taking the accepted epoch as the current one. The leader goes through it as its followers do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Adoption {
    /// Waiting for the leader's initial history, through this entry, to be durable.
    Logging(Zxid),
    Saving(Ticket),
    Done,
}

impl Adoption {
    /// Returns whether this call completed it.
    pub fn advance(&mut self, node: &mut Node) -> bool {
        match *self {
            // History before epoch: if we crashed between the two writes in the other order,
            // we would win the next election with a log that lacks committed entries.
            Self::Logging(through) if node.journal.durable() >= through => {
                node.epochs.current = node.epochs.accepted;
                node.epochs.doubtful = false;
                *self = Self::Saving(node.write(Write::SaveEpochs(node.epochs)));
                false
            }
            // Epoch before acknowledgement: otherwise a longer log of an older epoch could beat what we helped commit.
            Self::Saving(ticket) if node.journal.is_complete(ticket) => {
                *self = Self::Done;
                true
            }
            _ => false,
        }
    }
}

/// How to bring a follower level, and the last entry that it surely shares with us.
fn plan(log: &Log, ensemble: EnsembleId, history: &History) -> Result<(Method, Zxid), Cause> {
    if history.committed.epoch() >= log.first_epoch() && !log.contains(history.committed) {
        return Err(Cause::Foreign);
    }
    // One leader wrote all of an epoch, so two logs agree up to the earlier of their ends in it. That does not
    // hold between different attempts at founding, which may have used the same zxids.
    let comparable = history.ensemble == Some(ensemble);
    let ends = history.ends.iter().filter(|_| comparable);
    let shared = ends.filter_map(|end| Some(log.end_of(end.epoch())?.min(*end))).fold(history.committed, Zxid::max);
    let method = if shared == history.position.last {
        Method::Diff
    } else if shared.epoch() >= log.first_epoch() {
        Method::Trunc
    } else {
        // Its tail lies behind our snapshot, so we cannot tell how much of it is committed and must not cut it.
        Method::Snap
    };
    Ok((method, shared))
}

impl Leader {
    pub fn synchronise_promised(&mut self, node: &mut Node) {
        for stream in self.learners.streams(|learner| matches!(learner.progress, Progress::Promised(_))) {
            self.with_learner(node, stream, |leader, node| leader.synchronise(node, stream));
        }
    }

    pub fn synchronise(&mut self, node: &mut Node, stream: StreamId) -> Result<(), Cause> {
        let is_founding = !self.is_established() && !node.configuration().sealed;
        let learner = self.learners.at(stream);
        if learner.probation.is_some() {
            return Ok(());
        }
        // If only a member that cannot lead were to log a founding, the others would wait for it to finish it.
        if is_founding && !node.configuration().counts(learner.member, learner.disk) {
            return Ok(());
        }
        let Progress::Promised(history) = &learner.progress else { unreachable!("only the promised are synchronised") };
        let (method, shared) = plan(&node.log, self.ensemble, history)?;
        learner.progress_at = node.now;
        learner.progress = if method == Method::Snap {
            Progress::Snapshot(Transfer::beyond(shared))
        } else {
            node.send(stream, Message::Keep(shared));
            Progress::Log(Feed::new(shared, node.log.last()))
        };
        node.events.push_back(Event::Notice(Notice::Synchronising { member: learner.member, method }));
        Ok(())
    }

    pub fn handle_ack_new_leader(&mut self, node: &mut Node, stream: StreamId) -> Result<(), Cause> {
        match &mut self.learners.at(stream).progress {
            Progress::Log(feed) if feed.new_leader == NewLeader::Sent => feed.new_leader = NewLeader::Acked(node.now),
            // It has since fallen behind our log.
            Progress::Snapshot(_) => {}
            _ => return Err(Cause::Violation),
        }
        self.advance_commit(node);
        Ok(())
    }
}

impl Follower {
    pub fn handle_keep(&mut self, node: &mut Node, through: Zxid) -> Result<(), Cause> {
        let follower::Stage::Promised = self.stage else { return Err(Cause::Violation) };
        if through < node.log.committed() || !node.log.contains(through) {
            return Err(Cause::Violation);
        }
        if through < node.log.last() {
            node.truncate(through);
        }
        self.stage = follower::Stage::Receiving { acked: through, adoption: None };
        Ok(())
    }

    pub fn handle_new_leader(&mut self, node: &mut Node) -> Result<(), Cause> {
        let follower::Stage::Receiving { adoption: adoption @ None, .. } = &mut self.stage else {
            return Err(Cause::Violation);
        };
        if node.log.last().epoch() != self.epoch {
            return Err(Cause::Violation);
        }
        *adoption = Some(Adoption::Logging(node.log.last()));
        self.level_at = Some(node.log.last());
        self.acknowledge_new_leader(node);
        Ok(())
    }

    pub fn acknowledge_new_leader(&mut self, node: &mut Node) {
        if let follower::Stage::Receiving { adoption: Some(adoption), .. } = &mut self.stage
            && adoption.advance(node)
        {
            node.send(self.stream, Message::AckNewLeader);
        }
    }
}
