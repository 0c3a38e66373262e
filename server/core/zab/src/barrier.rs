//! Barriers: proof that a leader still led at some moment after a member asked.
//!
//! A member that answers a probe has promised no later epoch. Once a quorum has answered one sent after the request,
//! no later leader can have committed anything before it.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::leader::Leader;
use crate::node::Node;
use crate::{Event, MemberId, Message, StreamId, Time, Zxid};

#[derive(Debug, Default)]
pub(crate) struct Rounds {
    /// The last round begun.
    begun: u64,
    begun_at: Time,
    pending: VecDeque<Pending>,
}

#[derive(Clone, Copy, Debug)]
struct Pending {
    /// `None` for the leader's own.
    asker: Option<StreamId>,
    id: u64,
    /// The first round to begin after the request.
    round: u64,
    /// What had been proposed by then.
    zxid: Zxid,
}

impl Rounds {
    /// The first round to begin from now on.
    pub fn next(&self) -> u64 {
        self.begun + 1
    }

    pub fn forget(&mut self, stream: StreamId) {
        self.pending.retain(|pending| pending.asker != Some(stream));
    }
}

impl Leader {
    pub fn handle_barrier(&mut self, node: &mut Node, asker: Option<StreamId>, id: u64, note: Bytes) {
        if !note.is_empty() {
            node.events.push_back(Event::Note(note));
        }
        let barrier = Pending { asker, id, round: self.rounds.next(), zxid: node.log.last() };
        let first_in_line = !self.rounds.pending.iter().any(|pending| pending.asker == asker);
        if !(first_in_line && self.try_to_pass(node, barrier)) {
            self.rounds.pending.push_back(barrier);
        }
    }

    pub fn handle_ack_probe(&mut self, node: &mut Node, stream: StreamId, round: u64) {
        self.learners.at(stream).probed = round.min(self.rounds.begun);
        self.review_probation(node);
        self.pass_barriers(node);
    }

    pub fn pass_barriers(&mut self, node: &mut Node) {
        let mut pending = std::mem::take(&mut self.rounds.pending);
        pending.retain(|barrier| !self.try_to_pass(node, *barrier));
        self.rounds.pending = pending;
    }

    fn try_to_pass(&mut self, node: &mut Node, barrier: Pending) -> bool {
        // The request itself is the asker's answer, and handling it is ours: of three members, that is a quorum.
        let asker = barrier.asker.map(|stream| self.learners.at(stream).member);
        let answered = |member: MemberId, disk| {
            let learner = self.learners.on_disk(member, disk).filter(|learner| learner.probation.is_none());
            (member, disk) == (node.id(), node.identity.disk)
                || learner.is_some_and(|learner| learner.probed >= barrier.round || asker == Some(member))
        };
        if !node.configuration().is_quorum(answered) {
            return false;
        }
        match barrier.asker {
            Some(stream) => node.send(stream, Message::BarrierPassed { id: barrier.id, zxid: barrier.zxid }),
            None => self.passed.push_back((barrier.id, barrier.zxid)),
        }
        true
    }

    /// Rounds also show both ends of an idle stream that it works, and reach those who joined during an earlier one.
    pub fn begin_round_if_due(&mut self, node: &mut Node) {
        let age_ms = node.now.since(self.rounds.begun_at);
        let due = match self.rounds.pending.back().map(|latest| latest.round).max(self.probation_round()) {
            Some(awaited) => awaited > self.rounds.begun || age_ms >= node.settings.heartbeat_ms,
            None => age_ms >= node.settings.sync_limit_ms.min(node.settings.init_limit_ms) / 4,
        };
        if due {
            self.rounds.begun += 1;
            self.rounds.begun_at = node.now;
            for stream in self.learners.streams(|learner| learner.has_promised()) {
                node.send(stream, Message::Probe(self.rounds.begun));
            }
        }
    }
}
