//! Read barriers, like Raft's ReadIndex: proof that a leader still led at some moment after a member asked.
//!
//! The leader sends numbered rounds of probes. A member that answers one has promised no later epoch. So once a quorum
//! has answered a round sent after the request, no later leader can have committed anything before the request.

use std::collections::VecDeque;

use bytes::Bytes;

use crate::leader::Leader;
use crate::local_member::LocalMember;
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
    /// `None` if the leader itself asked.
    requester: Option<StreamId>,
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
        self.pending.retain(|pending| pending.requester != Some(stream));
    }
}

impl Leader {
    pub fn handle_barrier(&mut self, local: &mut LocalMember, requester: Option<StreamId>, id: u64, note: Bytes) {
        if !note.is_empty() {
            local.events.push_back(Event::BarrierNote(note));
        }
        let barrier = Pending { requester, id, round: self.rounds.next(), zxid: local.log.last() };
        let is_first = !self.rounds.pending.iter().any(|pending| pending.requester == requester);
        if !(is_first && self.try_to_pass(local, barrier)) {
            self.rounds.pending.push_back(barrier);
        }
    }

    pub fn handle_ack_probe(&mut self, local: &mut LocalMember, stream: StreamId, round: u64) {
        self.learners.at(stream).probed = round.min(self.rounds.begun);
        self.advance_leadership_checks(local);
        self.pass_barriers(local);
    }

    pub fn pass_barriers(&mut self, local: &mut LocalMember) {
        let mut pending = std::mem::take(&mut self.rounds.pending);
        pending.retain(|barrier| !self.try_to_pass(local, *barrier));
        self.rounds.pending = pending;
    }

    fn try_to_pass(&mut self, local: &mut LocalMember, barrier: Pending) -> bool {
        // The request counts as the requester's answer, and the leader counts itself. With three members, that is
        // already a quorum.
        let requester = barrier.requester.map(|stream| self.learners.at(stream).member);
        let answered = |member: MemberId, disk| {
            let learner = self.learners.on_disk(member, disk).filter(|learner| learner.leadership_check.is_none());
            local.is_self(member, disk)
                || learner.is_some_and(|learner| learner.probed >= barrier.round || requester == Some(member))
        };
        if !local.configuration().is_quorum(answered) {
            return false;
        }
        match barrier.requester {
            Some(stream) => local.send(stream, Message::BarrierPassed { id: barrier.id, zxid: barrier.zxid }),
            None => self.passed.push_back((barrier.id, barrier.zxid)),
        }
        true
    }

    /// Rounds are also the keep-alive of idle streams, and are repeated for followers that joined during an earlier
    /// one.
    pub fn begin_round_if_due(&mut self, local: &mut LocalMember) {
        let age_ms = local.now.since(self.rounds.begun_at);
        let due = match self.rounds.pending.back().map(|latest| latest.round).max(self.leadership_check_round()) {
            Some(awaited) => awaited > self.rounds.begun || age_ms >= local.settings.heartbeat_ms,
            None => age_ms >= local.settings.sync_limit_ms.min(local.settings.init_limit_ms) / 4,
        };
        if due {
            self.rounds.begun += 1;
            self.rounds.begun_at = local.now;
            for stream in self.learners.streams(|learner| learner.has_promised()) {
                local.send(stream, Message::Probe(self.rounds.begun));
            }
        }
    }
}
