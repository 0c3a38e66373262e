//! Our members' requests on their way through one link.
//!
//! Apache sends no reply: the outcome of a request is the transaction that bears its session and cxid. Requests on one
//! link keep their order, and so must their entries in our log.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use quorate_tree::{BridgeChange, Change, Owner, Session, Stamp, Txn};
use quorate_wire::password::apache_session_password;
use quorate_wire::{CreateMode, CreateOp, ErrorCode, OpCode, Password, RequestHeader, SessionId, Write};
use quorate_zab::Time;
use subtle::ConstantTimeEq;

use crate::packet::{self, Identity, encoded};
use crate::transaction::CREATE_SESSION;
use crate::{Entry, Link, LinkError, Log, Transaction};

/// What the bridge's own requests go under. Apache does not know it, and checks it for none of them.
pub(crate) const OWN_SESSION: SessionId = SessionId(0x7f00_7175_6f72_6174);
/// A multi with no operations. It changes nothing, and still takes a quorum to commit.
const MARKER: [u8; 9] = [0xff, 0xff, 0xff, 0xff, 1, 0xff, 0xff, 0xff, 0xff];

/// What a member asks of its leader.
#[derive(Debug)]
pub enum Forward {
    Open {
        owner: Owner,
        session: SessionId,
        timeout_ms: i32,
    },
    Resume {
        owner: Owner,
        session: SessionId,
        password: Password,
        timeout_ms: i32,
    },
    /// A write or a close, as the client sent it.
    Request {
        owner: Owner,
        session: SessionId,
        identities: Vec<Identity>,
        frame: Bytes,
    },
    /// Apache has no part in it, but it keeps its place in the order.
    Local,
}

/// A member's report of the sessions that it has heard from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Report {
    pub owner: Owner,
    pub id: u64,
}

/// What one of the bridge's own requests was for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Milestone {
    Marker,
    Sync,
    Reconfig,
}

struct Pending {
    ticket: Option<Bytes>,
    session: SessionId,
    sent_at: Time,
    /// `None` if Apache was sent nothing.
    cxid: Option<i32>,
    purpose: Purpose,
}

enum Purpose {
    Open(Owner),
    Resume { owner: Owner, is_valid: Option<bool> },
    Request,
    Report(Report),
    Milestone(Milestone),
    Refused(ErrorCode),
    Local,
}

pub(crate) struct Forwarding {
    pending: VecDeque<Pending>,
    /// `None` is the cut-over's.
    syncs: VecDeque<Option<Report>>,
    /// Who may write for each session that this link has opened or taken. Apache sees one owner for them all.
    owners: BTreeMap<SessionId, Owner>,
    /// Negative, so that no client's own request is mistaken for ours.
    last_cxid: i32,
    /// ZooKeeper 3.4 has one kind of create.
    has_one_create: bool,
    last_round_trip_ms: u64,
}

impl Forwarding {
    /// `random` keeps an earlier link's requests, which may still commit, from passing for this one's.
    pub fn new(random: u64, has_one_create: bool) -> Self {
        let (pending, syncs, owners) = Default::default();
        Self { pending, syncs, owners, last_cxid: random as i32, has_one_create, last_round_trip_ms: 0 }
    }

    pub fn lag_ms(&self, now: Time) -> u64 {
        self.pending.front().map_or(0, |oldest| now.since(oldest.sent_at)).max(self.last_round_trip_ms)
    }

    pub fn submit(&mut self, link: &mut Link, now: Time, ticket: Bytes, forward: Forward) {
        let (session, cxid, purpose) = match forward {
            Forward::Open { owner, session, timeout_ms } => {
                self.owners.insert(session, owner);
                let cxid = self.send(link, session, CREATE_SESSION, &timeout_ms.to_be_bytes(), &[]);
                (session, cxid, Purpose::Open(owner))
            }
            Forward::Resume { session, password, .. } if password.ct_ne(&apache_session_password(session)).into() => {
                (session, None, Purpose::Refused(ErrorCode::SessionExpired))
            }
            // The marker comes after whatever the session's former owner had got as far as Apache's leader.
            Forward::Resume { owner, session, timeout_ms, .. } => {
                self.owners.insert(session, owner);
                link.revalidate(session, timeout_ms);
                (session, self.send_marker(link), Purpose::Resume { owner, is_valid: None })
            }
            Forward::Request { owner, session, identities, frame } => match self.screen(owner, session, &frame) {
                Ok((opcode, body)) => (session, self.send(link, session, opcode, body, &identities), Purpose::Request),
                Err(error) => (session, None, Purpose::Refused(error)),
            },
            Forward::Local => (SessionId::NONE, None, Purpose::Local),
        };
        self.pending.push_back(Pending { ticket: Some(ticket), session, sent_at: now, cxid, purpose });
    }

    /// A `sync` consults no quorum, so it confirms a report only while no other leader can be elected.
    pub fn confirm(&mut self, link: &mut Link, now: Time, report: Report, by_sync: bool) {
        if by_sync {
            return self.sync(link, Some(report));
        }
        let cxid = self.send_marker(link);
        self.await_own(now, cxid, Purpose::Report(report));
    }

    /// The syncs under way no longer prove anything.
    pub fn confirm_by_markers(&mut self, link: &mut Link, now: Time) {
        let reports: Vec<_> = self.syncs.iter_mut().filter_map(Option::take).collect();
        reports.into_iter().for_each(|report| self.confirm(link, now, report, false));
    }

    pub fn has_milestones(&self) -> bool {
        !self.syncs.is_empty() || self.pending.iter().any(|it| matches!(it.purpose, Purpose::Milestone(_)))
    }

    pub fn mark(&mut self, link: &mut Link, now: Time) {
        let cxid = self.send_marker(link);
        self.await_own(now, cxid, Purpose::Milestone(Milestone::Marker));
    }

    pub fn sync(&mut self, link: &mut Link, report: Option<Report>) {
        self.send(link, OWN_SESSION, OpCode::Sync.code(), &encoded(|out| out.text("/")), &[]);
        self.syncs.push_back(report);
    }

    /// Apache checks the session of a `reconfig`, so it is opened first.
    pub fn reconfig(&mut self, link: &mut Link, now: Time, members: &str) {
        const TIMEOUT_MS: i32 = 10_000;
        self.send(link, OWN_SESSION, CREATE_SESSION, &TIMEOUT_MS.to_be_bytes(), &[]);
        let body = encoded(|out| out.nullable_text(None).nullable_text(None).text(members).long(-1));
        let cxid = self.send(link, OWN_SESSION, OpCode::Reconfig.code(), &body, &[("super", String::new())]);
        self.await_own(now, cxid, Purpose::Milestone(Milestone::Reconfig));
    }

    /// Logs the first pending request if it waits for nothing. Returns whether it did.
    pub fn finish_local(&mut self, log: &mut impl Log) -> bool {
        let Some(Pending { ticket, session, purpose, .. }) = self.pending.pop_front_if(|it| it.cxid.is_none()) else {
            return false;
        };
        match purpose {
            Purpose::Refused(error) => log.append(Entry { ticket, stamp: None, txn: Txn::refused(session, error) }),
            _ => ticket.into_iter().for_each(|ticket| log.run_local(ticket)),
        }
        true
    }

    pub fn handle_revalidated(&mut self, session: SessionId, is_valid: bool) {
        let awaited = self.pending.iter_mut().find_map(|pending| match &mut pending.purpose {
            Purpose::Resume { is_valid: unknown @ None, .. } if pending.session == session => Some(unknown),
            _ => None,
        });
        if let Some(awaited) = awaited {
            *awaited = Some(is_valid);
        }
    }

    pub fn handle_synced(&mut self, log: &mut impl Log) -> Result<Option<Milestone>, LinkError> {
        let report = self.syncs.pop_front().ok_or(LinkError::Protocol("a sync was answered that nobody asked for"))?;
        report
            .into_iter()
            .for_each(|Report { owner, id }| log.append(BridgeChange::Confirm { owner, report: id }.into()));
        Ok(report.is_none().then_some(Milestone::Sync))
    }

    /// Logs a committed transaction, as the answer to the first pending request if it is that.
    pub fn handle_committed(
        &mut self,
        now: Time,
        Transaction { cxid, zxid, time_ms, mut txn, digest, .. }: Transaction<'_>,
        log: &mut impl Log,
    ) -> Result<Option<Milestone>, LinkError> {
        let is_answer = |it: &Pending| it.cxid == Some(cxid) && [it.session, OWN_SESSION].contains(&txn.session);
        let answered = self.pending.pop_front_if(|it| is_answer(it));
        if answered.is_none() && cxid < 0 && self.pending.iter().any(is_answer) {
            return Err(LinkError::Protocol("a forwarded request got no transaction"));
        }
        if txn.change == Change::CloseSession {
            self.owners.remove(&txn.session);
        }
        let (mut ticket, mut milestone) = (None, None);
        if let Some(Pending { ticket: asked, session, sent_at, purpose, .. }) = answered {
            (ticket, self.last_round_trip_ms) = (asked, now.since(sent_at));
            match (purpose, &mut txn.change) {
                (Purpose::Open(owner), Change::OpenSession(opened)) => *opened = Session { owner, ..*opened },
                (Purpose::Resume { owner, is_valid: Some(true) }, _) => {
                    txn = Txn { session, change: Change::ResumeSession { timeout_ms: 0, owner } };
                }
                (Purpose::Resume { is_valid: Some(false), .. }, _) => {
                    self.owners.remove(&session);
                    txn = Txn::refused(session, ErrorCode::SessionExpired);
                }
                (Purpose::Resume { is_valid: None, .. }, _) => {
                    return Err(LinkError::Protocol("a session was not revalidated"));
                }
                (Purpose::Report(Report { owner, id }), change) => {
                    *change = Change::Bridge(BridgeChange::Confirm { owner, report: id });
                }
                (Purpose::Milestone(reached), _) => milestone = Some(reached),
                _ => {}
            }
        }
        if txn.session == OWN_SESSION && matches!(txn.change, Change::Multi(_) | Change::Refused(_)) {
            txn.change = Change::Nothing;
        }
        log.append(Entry { ticket, stamp: Some((Stamp { zxid, digest }, time_ms)), txn });
        Ok(milestone)
    }

    /// Apache's leader does not screen a learner's requests, and one that it cannot decode may be proposed under a
    /// zxid that is already used.
    fn screen<'f>(&self, owner: Owner, session: SessionId, frame: &'f [u8]) -> Result<(i32, &'f [u8]), ErrorCode> {
        if self.owners.get(&session) != Some(&owner) {
            return Err(ErrorCode::SessionMoved);
        }
        let (RequestHeader { opcode, .. }, body) = RequestHeader::decode(frame).or(Err(ErrorCode::MarshallingError))?;
        match quorate_wire::Request::decode(opcode, body).or(Err(ErrorCode::MarshallingError))? {
            quorate_wire::Request::Write(Write::Multi(writes)) => {
                writes.iter().try_for_each(|write| self.screen_write(write, true))?;
            }
            quorate_wire::Request::Write(Write::Check { .. }) => return Err(ErrorCode::Unimplemented),
            quorate_wire::Request::Write(write) => self.screen_write(&write, false)?,
            quorate_wire::Request::CloseSession => return Ok((opcode, &[])),
            _ => return Err(ErrorCode::ReconfigDisabled),
        }
        Ok((opcode, body))
    }

    fn screen_write(&self, write: &Write<'_>, is_in_multi: bool) -> Result<(), ErrorCode> {
        let Write::Create(create) = write else { return Ok(()) };
        let has_ttl = matches!(create.op, CreateOp::Ttl { .. });
        match CreateMode::from_code(create.flags) {
            _ if self.has_one_create && create.op != CreateOp::Create => Err(ErrorCode::Unimplemented),
            Some(mode) if !mode.is_ttl() || has_ttl => Ok(()),
            _ if is_in_multi => Err(ErrorCode::MarshallingError),
            _ => Err(ErrorCode::BadArguments),
        }
    }

    fn await_own(&mut self, now: Time, cxid: Option<i32>, purpose: Purpose) {
        self.pending.push_back(Pending { ticket: None, session: OWN_SESSION, sent_at: now, cxid, purpose });
    }

    fn send_marker(&mut self, link: &mut Link) -> Option<i32> {
        self.send(link, OWN_SESSION, OpCode::Multi.code(), &MARKER, &[])
    }

    fn send(
        &mut self,
        link: &mut Link,
        session: SessionId,
        opcode: i32,
        body: &[u8],
        identities: &[Identity],
    ) -> Option<i32> {
        self.last_cxid = self.last_cxid.wrapping_add(1) | i32::MIN;
        link.request(packet::Request { session, cxid: self.last_cxid, opcode, body, identities });
        Some(self.last_cxid)
    }
}
