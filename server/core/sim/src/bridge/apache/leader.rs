//! Apache's leader: it turns requests into proposals, commits them, and tracks sessions.

use std::collections::BTreeMap;
use std::rc::Rc;

use quorate_record as record;
use quorate_tree::{Caller, Change, Identities, Planner, Policy, Session, Tree, Txn, Zxid};
use quorate_wire::{ANY_VERSION, ErrorCode, Request, SessionId, Write, encode_reply};
use quorate_zab::Epoch;
use tracing::info;

use super::clients::Client;
use super::encoding::{self, Envelope};
use super::learners::Learner;
use super::{Context, Output};
use crate::Probe;
use crate::bridge::state::State;
use crate::time::{Instant, MS};

pub struct Proposal {
    pub zxid: Zxid,
    pub session: SessionId,
    /// As Apache logs and sends it.
    pub bytes: Vec<u8>,
    /// The tree afterwards.
    pub state: Rc<State>,
    pub is_reconfig: bool,
    /// For a client of Apache's own: its connection, and the frame that answers it.
    pub reply: Option<(usize, Vec<u8>)>,
    txn: Vec<u8>,
    time_ms: i64,
}

/// Where a request comes from. A session belongs to one source at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Link(usize),
    Connection(usize),
    Leader,
}

pub struct Leader {
    pub server: usize,
    pub epoch: Epoch,
    /// Until it is established.
    pub forms_at: Option<Instant>,
    pub resigns_at: Option<Instant>,
    pub log: Vec<Rc<Proposal>>,
    /// How much of the log. A forming leader takes all of it for committed.
    pub committed: usize,
    /// By link.
    pub learners: BTreeMap<usize, Learner>,
    /// By connection.
    pub clients: BTreeMap<usize, Client>,
    /// Each link that waits for SYNC, and how much of the log must be committed first.
    pub syncs: Vec<(usize, usize)>,
    /// With every proposal applied.
    tree: Tree,
    acknowledged: BTreeMap<usize, usize>,
    /// The position of a `reconfig` in the log, and the servers that it lists.
    reconfig: Option<(usize, Vec<i64>)>,
    deadlines: BTreeMap<SessionId, Instant>,
    owners: BTreeMap<SessionId, Source>,
}

pub fn blank_tree() -> Tree {
    Tree::new(Policy::default(), [0; 16])
}

impl Proposal {
    pub fn txn(&self) -> Txn<'_> {
        record::decode(&self.txn).expect("it was encoded here")
    }
}

impl Leader {
    pub fn new(context: &mut Context, server: usize, epoch: Epoch, log: Vec<Rc<Proposal>>) -> Self {
        let mut tree = blank_tree();
        log.iter().for_each(|it| drop(tree.apply(it.zxid, it.time_ms, &it.txn(), |_| {})));
        let (learners, clients, syncs, acknowledged, deadlines, owners) = Default::default();
        let (forms_at, committed) = (Some(context.now + context.random.u64(..100 * MS)), log.len());
        let (resigns_at, reconfig) = (None, None);
        Self {
            server,
            epoch,
            forms_at,
            resigns_at,
            log,
            committed,
            learners,
            clients,
            syncs,
            tree,
            acknowledged,
            reconfig,
            deadlines,
            owners,
        }
    }

    pub fn establish(&mut self, context: &mut Context) {
        self.forms_at = None;
        context.outputs.extend(self.log.iter().cloned().map(Output::Committed));
        context.outputs.push_back(Output::Established(self.epoch));
        let deadline = |session: &Session| context.now + session.timeout_ms as u64 * MS;
        self.deadlines = self.tree.sessions().map(|(id, session)| (id, deadline(session))).collect();
        self.finish_catch_ups(context);
    }

    /// The last zxid that it has applied. An epoch begins with one that no transaction has.
    pub fn position(&self) -> Zxid {
        let last = self.log[..self.committed].last().map_or(Zxid::ZERO, |last| last.zxid);
        if self.forms_at.is_some() { last } else { last.max(Zxid::new(self.epoch, 0)) }
    }

    /// After this much of the log.
    pub fn state(&self, length: usize) -> Rc<State> {
        self.log[..length].last().map_or_else(|| State::of(&blank_tree()).into(), |last| last.state.clone())
    }

    pub fn is_reconfigured(&self) -> bool {
        self.reconfig.as_ref().is_some_and(|(at, _)| *at < self.committed)
    }

    /// Returns whether the session lives.
    pub fn touch(&mut self, context: &Context, session: SessionId, timeout_ms: i32) -> bool {
        let deadline = context.now + timeout_ms as u64 * MS;
        self.deadlines.get_mut(&session).map(|it| *it = deadline.max(*it)).is_some()
    }

    pub fn revalidate(&mut self, context: &Context, source: Source, session: SessionId, timeout_ms: i32) -> bool {
        self.owners.insert(session, source);
        self.touch(context, session, timeout_ms)
    }

    pub fn expire_sessions(&mut self, context: &mut Context) {
        while let Some((&session, _)) = self.deadlines.iter().find(|(_, deadline)| context.now >= **deadline) {
            context.hit(Probe::ApacheExpiry);
            self.handle_request(context, (Source::Leader, session, 0), Request::CloseSession);
        }
    }

    pub fn open_session(&mut self, context: &mut Context, (source, session, cxid): Asker, timeout_ms: i32) {
        self.deadlines.insert(session, context.now + timeout_ms as u64 * MS);
        self.owners.insert(session, source);
        let change = Change::OpenSession(Session::of_apache(session, timeout_ms));
        self.propose(context, (source, session, cxid), change, None);
    }

    /// A write that needs no session and always succeeds.
    pub fn touch_root(&mut self, context: &mut Context) {
        let write = Write::SetData { path: "/".into(), data: None, version: ANY_VERSION };
        let change = Planner::new(&self.tree).put_back(&self.tree, self.next_zxid(), vec![write]).change;
        self.propose(context, (Source::Leader, SessionId::NONE, 0), change, None);
    }

    pub fn handle_request(&mut self, context: &mut Context, asker @ (source, session, _): Asker, request: Request<'_>) {
        let change = match (request, self.check_session(source, session)) {
            (Request::CloseSession, _) => {
                self.deadlines.remove(&session);
                self.drop_clients(context, |client| client.session == session && source == Source::Leader);
                Change::CloseSession
            }
            // The session is checked for each operation.
            (Request::Write(Write::Multi(writes)), _) if writes.is_empty() => Change::Multi(Vec::new()),
            (Request::Write(Write::Multi(writes)), Err(error)) => {
                Change::MultiRefused { count: writes.len() as u32, index: 0, error }
            }
            (_, Err(error)) => Change::Refused(error),
            (Request::Write(write), Ok(())) => {
                let owner = self.tree.session(session).expect("it has a deadline").owner;
                let caller = Caller { session, owner, identities: &Identities::default() };
                Planner::new(&self.tree).write(&self.tree, self.next_zxid(), caller, write).change
            }
            (Request::Reconfig(reconfig), Ok(())) => match self.admit_reconfig(reconfig.members.as_deref()) {
                Ok(text) => return self.propose(context, asker, Change::Nothing, Some(&text)),
                Err(error) => Change::Refused(error),
            },
            (request, _) => panic!("Apache's leader was sent {request:?}"),
        };
        self.propose(context, asker, change, None);
    }

    /// The first request claims a session that nobody owns.
    fn check_session(&mut self, source: Source, session: SessionId) -> Result<(), ErrorCode> {
        self.deadlines.get(&session).ok_or(ErrorCode::SessionExpired)?;
        if *self.owners.entry(session).or_insert(source) == source { Ok(()) } else { Err(ErrorCode::SessionMoved) }
    }

    fn admit_reconfig(&mut self, members: Option<&str>) -> Result<String, ErrorCode> {
        let members = members.expect("the bridge lists every member");
        let id = |line: &str| line.strip_prefix("server.")?.split_once('=')?.0.parse().ok();
        let ids: Vec<i64> = members.split(',').map(|line| id(line).expect("a server line")).collect();
        if self.reconfig.is_some() {
            return Err(ErrorCode::ReconfigInProgress);
        }
        if self.count_followers(&ids, |learner| learner.is_up_to_date()) <= ids.len() / 2 {
            return Err(ErrorCode::NewConfigNoQuorum);
        }
        self.reconfig = Some((self.log.len(), ids));
        Ok(members.replace(',', "\n"))
    }

    fn count_followers(&self, ids: &[i64], holds: impl Fn(&Learner) -> bool) -> usize {
        ids.iter().filter(|id| self.learners.values().any(|it| it.follower == Some(**id) && holds(it))).count()
    }

    fn next_zxid(&self) -> Zxid {
        self.log.last().map_or(Zxid::ZERO, |last| last.zxid).max(Zxid::new(self.epoch, 0)).next()
    }

    fn propose(&mut self, context: &mut Context, asker: Asker, change: Change<'_>, configuration: Option<&str>) {
        let ((source, session, cxid), zxid, is_recent) = (asker, self.next_zxid(), !context.plan.is_3_4);
        let (txn, time_ms) = (Txn { session, change }, (context.now.0 / MS) as i64);
        info!("{} Apache proposes {zxid} for {source:?}: {:.200}", context.now, format!("{txn:?}"));
        let (ephemerals, before) = (is_recent.then(|| self.tree.ephemerals(session).collect()), self.tree.digest());
        let result = self.tree.apply(zxid, time_ms, &txn, |_| {});
        let reply = if let Source::Connection(connection) = source {
            let mut frame = Vec::new();
            encode_reply(cxid, zxid.0.cast_signed(), &result, &mut frame);
            Some((connection, frame))
        } else {
            None
        };
        let state =
            if self.tree.digest() == before { self.state(self.log.len()) } else { State::of(&self.tree).into() };
        let digest = is_recent.then(|| state.digest());
        let bytes = encoding::transaction(&Envelope { cxid, zxid, time_ms, configuration, ephemerals, digest }, &txn);
        let (txn, is_reconfig) = (record::encode(&txn).to_vec(), configuration.is_some());
        let proposal = Rc::new(Proposal { zxid, session, bytes, state, is_reconfig, reply, txn, time_ms });
        self.send_proposal(context, &proposal);
        self.log.push(proposal);
    }

    pub fn handle_acknowledgement(&mut self, context: &mut Context, voter: usize, length: usize) {
        let known = self.acknowledged.entry(voter).or_default();
        *known = length.max(*known);
        self.commit(context);
    }

    /// A real leader commits nothing after a `reconfig` that leaves it out. This one would, if both quorums let it, so
    /// that the fence is shown to hold without that rule.
    pub fn commit(&mut self, context: &mut Context) {
        while let Some(proposal) = self.log.get(self.committed).cloned() {
            let votes = self.acknowledged.values().filter(|length| **length > self.committed).count();
            let lacks_new_quorum = |(at, ids): &(usize, Vec<i64>)| {
                *at <= self.committed
                    && self.count_followers(ids, |it| it.acknowledged.contains(&proposal.zxid)) <= ids.len() / 2
            };
            if votes <= context.plan.voters / 2 || self.reconfig.as_ref().is_some_and(lacks_new_quorum) {
                return;
            }
            info!("{} Apache commits {}", context.now, proposal.zxid);
            self.committed += 1;
            context.outputs.push_back(Output::Committed(proposal.clone()));
            self.send_commit(context, &proposal);
            self.answer_client(context, &proposal);
        }
    }
}

/// A request's source, session and cxid.
pub type Asker = (Source, SessionId, i32);
