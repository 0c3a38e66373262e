//! The leader's side of the quorum protocol. A learner that breaks the protocol fails the seed, with a panic.

use std::collections::BTreeSet;

use quorate_bridge::packet::{Packet, kind};
use quorate_tree::Zxid;
use quorate_wire::{Decoder, Encoder, Malformed, OpCode, Request, SessionId};

use super::encoding::{self, CREATE_SESSION};
use super::leader::{Leader, Source};
use super::{Apache, Context, Output, Proposal, Timer};
use crate::Probe;
use crate::plan::one_in;
use crate::time::MS;

const PROTOCOL_VERSION: i32 = 0x10000;

#[derive(Default)]
pub struct Learner {
    /// Its id, unless it is an observer.
    pub follower: Option<i64>,
    pub acknowledged: BTreeSet<Zxid>,
    stage: Stage,
    input: Vec<u8>,
    snapshot: Option<Snapshot>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    #[default]
    AwaitingInfo,
    AwaitingEpochAck,
    AwaitingNewLeaderAck,
    AwaitingQuorum,
    UpToDate,
}

/// One that is being written.
struct Snapshot {
    zxid: Zxid,
    /// How much of the log was committed when it began.
    from: usize,
    /// The packets that must follow it.
    queued: Vec<u8>,
}

impl Learner {
    pub fn is_up_to_date(&self) -> bool {
        self.stage == Stage::UpToDate
    }

    fn send(&mut self, context: &mut Context, link: usize, kind: i32, zxid: Zxid, data: Option<&[u8]>) {
        let mut bytes = Vec::new();
        Packet { kind, zxid: zxid.0.cast_signed(), data }.encode(&mut bytes);
        match &mut self.snapshot {
            Some(snapshot) => snapshot.queued.extend(bytes),
            None => context.outputs.push_back(Output::ToLearner { link, bytes: Some(bytes) }),
        }
    }
}

impl Apache {
    /// Only a leader listens on its quorum port.
    pub fn accept_learner(&mut self, server: usize, link: usize) {
        match &mut self.voters[server].leader {
            Some(leader) => drop(leader.learners.insert(link, Learner::default())),
            None => self.context.outputs.push_back(Output::ToLearner { link, bytes: None }),
        }
    }

    /// `None` is the end of the connection.
    pub fn handle_learner(&mut self, server: usize, link: usize, bytes: Option<Vec<u8>>) {
        self.with_leader(server, |leader, context| {
            let Some((learner, bytes)) = leader.learners.get_mut(&link).zip(bytes) else {
                return drop(leader.learners.remove(&link));
            };
            let input = [std::mem::take(&mut learner.input), bytes].concat();
            let (mut decoder, mut rest) = (Decoder(&input), &input[..]);
            while let Ok(packet) = Packet::decode(&mut decoder) {
                rest = decoder.0;
                leader.handle_packet(context, link, packet).expect("a learner's packet is well formed");
            }
            leader.learner(link).input = rest.to_vec();
        });
    }
}

impl Leader {
    fn learner(&mut self, link: usize) -> &mut Learner {
        self.learners.get_mut(&link).expect("it is attached")
    }

    fn handle_packet(&mut self, context: &mut Context, link: usize, packet: Packet<'_>) -> Result<(), Malformed> {
        let (epoch_start, zxid) = (Zxid::new(self.epoch, 0), Zxid(packet.zxid.cast_unsigned()));
        let (learner, mut body) = (self.learner(link), packet.data.map(Decoder).ok_or(Malformed));
        match (learner.stage, packet.kind) {
            (Stage::AwaitingInfo, kind::OBSERVER_INFO | kind::FOLLOWER_INFO) => {
                learner.follower = Some(body?.long()?).filter(|_| packet.kind == kind::FOLLOWER_INFO);
                assert!(learner.follower.is_none() || !context.plan.is_3_4, "ZooKeeper 3.4 lets any follower vote");
                learner.stage = Stage::AwaitingEpochAck;
                learner.send(context, link, kind::LEADER_INFO, epoch_start, Some(&PROTOCOL_VERSION.to_be_bytes()));
            }
            (Stage::AwaitingEpochAck, kind::ACK_EPOCH) => self.begin_catch_up(context, link, zxid),
            (Stage::AwaitingNewLeaderAck, kind::ACK) if zxid == epoch_start => {
                learner.stage = Stage::AwaitingQuorum;
                self.finish_catch_ups(context);
            }
            (Stage::AwaitingQuorum | Stage::UpToDate, kind::ACK) if learner.follower.is_some() => {
                learner.acknowledged.insert(zxid);
                self.commit(context);
            }
            (Stage::AwaitingQuorum | Stage::UpToDate, kind::PING) => {
                let body = body.as_mut().or(Err(Malformed))?;
                while !body.0.is_empty() {
                    self.touch(context, SessionId(body.long()?), body.int()?);
                }
            }
            (Stage::UpToDate, kind::REVALIDATE) => {
                let (mut body, mut answer) = (body?, Vec::new());
                let session = SessionId(body.long()?);
                let is_valid = self.revalidate(context, Source::Link(link), session, body.int()?);
                Encoder(&mut answer).long(session.0).bool(is_valid);
                self.learner(link).send(context, link, kind::REVALIDATE, zxid, Some(&answer));
            }
            (Stage::UpToDate, kind::REQUEST) => {
                let mut body = body?;
                let asker = (Source::Link(link), SessionId(body.long()?), body.int()?);
                match body.int()? {
                    CREATE_SESSION => self.open_session(context, asker, body.int()?),
                    opcode if opcode == OpCode::Sync.code() => {
                        self.syncs.push((link, self.log.len()));
                        self.answer_syncs(context);
                    }
                    opcode => self.handle_request(context, asker, Request::decode(opcode, body.0).or(Err(Malformed))?),
                }
            }
            (stage, _) => panic!("Apache's leader was sent {packet:?} in {stage:?}"),
        }
        Ok(())
    }

    fn begin_catch_up(&mut self, context: &mut Context, link: usize, last: Zxid) {
        let (position, (history, outstanding)) = (self.position(), self.log.split_at(self.committed));
        // A leader that has not applied its newest commit yet takes the learner to be ahead.
        let lag = one_in(&mut context.random, 8).into();
        let (held, missing) = history.split_at(history.partition_point(|it| it.zxid <= last).saturating_sub(lag));
        let common = held.last().map_or(Zxid::ZERO, |proposal| proposal.zxid);
        let learner = self.learners.get_mut(&link).expect("it is attached");
        if last == Zxid::ZERO || missing.len() > context.plan.longest_diff {
            learner.snapshot = Some(Snapshot { zxid: position, from: self.committed, queued: Vec::new() });
            let timer = Timer::SnapshotWritten { leader: self.server, link };
            context.outputs.push_back(Output::Timer(context.random.u64(..150 * MS), timer));
        } else {
            let is_on_history = common == last || last.counter() == 0 && last <= position;
            context.hit(if is_on_history { Probe::ApacheDiff } else { Probe::ApacheTrunc });
            let (kind, zxid) = if is_on_history { (kind::DIFF, position) } else { (kind::TRUNC, common) };
            learner.send(context, link, kind, zxid, None);
            for proposal in missing {
                learner.send(context, link, kind::PROPOSAL, proposal.zxid, Some(&proposal.bytes));
                learner.send(context, link, kind::COMMIT, proposal.zxid, None);
            }
        }
        if learner.follower.is_some() {
            outstanding.iter().for_each(|it| learner.send(context, link, kind::PROPOSAL, it.zxid, Some(&it.bytes)));
        }
        let lines = (1..=context.plan.voters).map(|id| format!("server.{id}=z{id}:2888:3888:participant\n"));
        let configuration = (!context.plan.is_3_4).then(|| lines.collect::<String>() + "version=100000000");
        let epoch_start = Zxid::new(self.epoch, 0);
        learner.send(context, link, kind::NEW_LEADER, epoch_start, configuration.as_deref().map(str::as_bytes));
        learner.stage = Stage::AwaitingNewLeaderAck;
    }

    pub fn send_snapshot(&mut self, context: &mut Context, link: usize) {
        let Some(Snapshot { zxid, mut from, queued }) = self.learners.get_mut(&link).and_then(|it| it.snapshot.take())
        else {
            return;
        };
        // ZooKeeper 3.4 does not say which nodes went with a session, so nobody could repair their parents' pzxid.
        let is_close = |at: &usize| self.log[*at].txn().change == quorate_tree::Change::CloseSession;
        if let Some(close) = (from..self.committed).rfind(is_close).filter(|_| context.plan.is_3_4) {
            from = close + 1;
        }
        let mut states: Vec<_> = (from..=self.committed).map(|length| self.state(length)).collect();
        states.dedup();
        if states.len() > 1 {
            context.hit(Probe::ApacheFuzzySnap);
        }
        let mut bytes = Vec::new();
        Packet { kind: kind::SNAP, zxid: zxid.0.cast_signed(), data: None }.encode(&mut bytes);
        encoding::snapshot(&states, &mut context.random, &mut bytes);
        bytes.extend(queued);
        context.outputs.push_back(Output::ToLearner { link, bytes: Some(bytes) });
    }

    pub fn finish_catch_ups(&mut self, context: &mut Context) {
        for (&link, learner) in &mut self.learners {
            if learner.stage == Stage::AwaitingQuorum && self.forms_at.is_none() {
                learner.stage = Stage::UpToDate;
                learner.send(context, link, kind::UP_TO_DATE, Zxid::MAX, None);
            }
        }
    }

    fn attached(&mut self) -> impl Iterator<Item = (&usize, &mut Learner)> {
        self.learners.iter_mut().filter(|(_, learner)| learner.stage >= Stage::AwaitingNewLeaderAck)
    }

    pub fn ping(&mut self, context: &mut Context) {
        let zxid = self.position();
        self.attached().for_each(|(&link, learner)| learner.send(context, link, kind::PING, zxid, None));
    }

    pub fn send_proposal(&mut self, context: &mut Context, proposal: &Proposal) {
        for (&link, learner) in self.attached().filter(|(_, learner)| learner.follower.is_some()) {
            learner.send(context, link, kind::PROPOSAL, proposal.zxid, Some(&proposal.bytes));
        }
    }

    pub fn send_commit(&mut self, context: &mut Context, proposal: &Proposal) {
        let successor = quorate_bridge::OBSERVER_ID.to_be_bytes();
        for (&link, learner) in self.attached() {
            let (kind, data) = match (learner.follower, proposal.is_reconfig) {
                (Some(_), false) => (kind::COMMIT, None),
                (Some(_), true) => (kind::COMMIT_AND_ACTIVATE, Some(successor.to_vec())),
                (None, false) => (kind::INFORM, Some(proposal.bytes.clone())),
                (None, true) => (kind::INFORM_AND_ACTIVATE, Some([&successor[..], &proposal.bytes].concat())),
            };
            learner.send(context, link, kind, proposal.zxid, data.as_deref());
        }
        self.answer_syncs(context);
    }

    /// No quorum is consulted, so a deposed leader answers too.
    fn answer_syncs(&mut self, context: &mut Context) {
        for (link, _) in self.syncs.extract_if(.., |(_, length)| *length <= self.committed) {
            if let Some(learner) = self.learners.get_mut(&link) {
                learner.send(context, link, kind::SYNC, Zxid::ZERO, None);
            }
        }
    }
}
