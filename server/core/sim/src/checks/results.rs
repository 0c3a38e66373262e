//! Each write takes effect at most once and in order, and every reply is the one that the sequential model gives.

use std::collections::{BTreeMap, VecDeque};

use quorate_record::Record;
use quorate_tree::{Change, Op, Owner, Txn};
use quorate_wire::{ErrorCode, Read, Request, Response, SessionId, encode_reply};
use quorate_zab::{MemberId, Zxid};

use super::{CheckResult, Violation, ensure, fail};
use crate::model::{Model, OpResult};

#[derive(Default)]
pub struct Results {
    /// Each connection asks for a timeout of its own, which is how the entry for its handshake is recognised.
    /// Timeouts come round again in a long outage, so the member and the session asked for count too.
    by_timeout: BTreeMap<(MemberId, SessionId, i32), usize>,
    sockets: BTreeMap<usize, Socket>,
    /// Who may write for each session.
    owners: BTreeMap<SessionId, (Owner, usize)>,
    /// Memory is short, so anything that would take more may be refused.
    is_memory_limited: bool,
}

#[derive(Default)]
struct Socket {
    session: Option<SessionId>,
    unlogged: VecDeque<(i32, Request<'static>)>,
    /// The frames that must answer its logged writes.
    replies: VecDeque<Vec<u8>>,
}

/// What an entry did, where another check cares.
pub enum Effect {
    Expired(SessionId),
    Resumed,
    ContainerDeleted,
    /// Some of a closing session's nodes were deleted.
    Batch,
    Other,
}

impl Results {
    pub fn new(is_memory_limited: bool) -> Self {
        Self { is_memory_limited, ..Self::default() }
    }

    pub fn connected(&mut self, socket: usize, member: MemberId, asked: SessionId, timeout_ms: i32) {
        self.by_timeout.insert((member, asked, timeout_ms), socket);
        self.sockets.insert(socket, Socket::default());
    }

    pub fn sent_write(&mut self, socket: usize, xid: i32, request: Request<'static>) {
        self.socket(socket).unlogged.push_back((xid, request));
    }

    fn socket(&mut self, socket: usize) -> &mut Socket {
        self.sockets.get_mut(&socket).expect("it connected")
    }

    pub fn commit(&mut self, model: &mut Model, zxid: Zxid, payload: &[u8]) -> Result<Effect, Violation> {
        let Ok(Record { origin, time_ms, txn, .. }) = Record::decode(payload) else {
            fail!("model", "entry {zxid} cannot be decoded")
        };
        let (session, is_live) = (txn.session, model.has_session(txn.session));
        model.begin(zxid, time_ms);
        match (origin, &txn.change) {
            (None, Change::CloseSession) if is_live => {
                model.close_session(session);
                return Ok(Effect::Expired(session));
            }
            (None, Change::ResumeSession { timeout_ms: 0, .. }) if is_live => {
                model.begin_closing(session);
                return Ok(Effect::Expired(session));
            }
            (None, Change::Multi(ops))
                if ops
                    .iter()
                    .all(|op| matches!(op, Op::Delete { path } if model.delete_closing_ephemeral(session, path))) =>
            {
                return Ok(Effect::Batch);
            }
            (None, Change::CloseSession) if model.closing.contains(&session) => model.close_session(session),
            (None, Change::Op(Op::Delete { path })) if model.delete_empty_container(path) => {
                return Ok(Effect::ContainerDeleted);
            }
            (Some(origin), Change::OpenSession(opened)) if !self.owners.contains_key(&session) => {
                model.open_session(session);
                self.grant(zxid, session, origin.owner, opened.timeout_ms)?;
            }
            (Some(origin), Change::ResumeSession { timeout_ms, .. }) if is_live && *timeout_ms > 0 => {
                self.grant(zxid, session, origin.owner, *timeout_ms)?;
                return Ok(Effect::Resumed);
            }
            (Some(_), Change::Refused(_)) if session == SessionId::NONE => {}
            (Some(_), Change::Refused(ErrorCode::SessionExpired)) if !is_live => {}
            (Some(origin), change) if is_live => match self.owners[&session] {
                (owner, socket) if owner == origin.owner => self.execute(model, zxid, &txn, socket)?,
                _ => {
                    let is_refused = *change == Change::Refused(ErrorCode::SessionMoved);
                    ensure!(is_refused, "model", "entry {zxid} is {txn:?}, from a member that the session had left");
                }
            },
            _ => fail!("model", "nothing calls for entry {zxid}: {txn:?}"),
        }
        Ok(Effect::Other)
    }

    fn grant(&mut self, zxid: Zxid, session: SessionId, owner: Owner, timeout_ms: i32) -> CheckResult {
        let asked = if self.owners.contains_key(&session) { session } else { SessionId::NONE };
        let socket = self.by_timeout.get(&(MemberId(owner.member), asked, timeout_ms)).copied();
        let Some(socket) = socket.filter(|&socket| self.socket(socket).session.replace(session).is_none()) else {
            fail!("model", "entry {zxid} answers no handshake, or one for the second time")
        };
        self.owners.insert(session, (owner, socket));
        Ok(())
    }

    fn execute(&mut self, model: &mut Model, zxid: Zxid, txn: &Txn<'_>, socket: usize) -> CheckResult {
        let refused = match txn.change {
            Change::Refused(error) => Some((0, error)),
            Change::MultiRefused { index, error, .. } => Some((index as usize, error)),
            _ => None,
        };
        let refused = refused.filter(|(_, error)| *error != ErrorCode::QuotaExceeded || self.is_memory_limited);
        let session = txn.session;
        let socket = self.socket(socket);
        let Some((xid, request)) = socket.unlogged.pop_front() else {
            fail!("model", "entry {zxid} is one more write than session {session} has sent")
        };
        let mut reply = Vec::new();
        if let Request::Write(write) = &request {
            let done = model.write(session, write, refused);
            encode_reply(
                xid,
                zxid.0 as i64,
                &done.as_ref().map(OpResult::response).map_err(|error| *error),
                &mut reply,
            );
        } else {
            match txn.change {
                Change::ResumeSession { .. } => model.begin_closing(session),
                _ => model.close_session(session),
            }
            encode_reply(xid, zxid.0 as i64, &Ok(Response::Empty), &mut reply);
        }
        socket.replies.push_back(reply);
        Ok(())
    }

    pub fn session_accepted(&mut self, socket: usize, session: SessionId) -> CheckResult {
        ensure!(self.socket(socket).session == Some(session), "model", "session {session} was granted with no entry");
        Ok(())
    }

    pub fn session_rejected(&self, model: &Model, session: SessionId) -> CheckResult {
        let has_ended = self.owners.contains_key(&session) && !model.has_session(session);
        ensure!(has_ended, "model", "a client was told that session {session} has expired, and it has not");
        Ok(())
    }

    /// `frame` comes without its length.
    pub fn write_replied(&mut self, socket: usize, request: &Request<'_>, frame: &[u8]) -> CheckResult {
        let Some(expected) = self.socket(socket).replies.pop_front() else {
            fail!("model", "{request:?} was acknowledged, but is not in the history")
        };
        ensure!(frame == &expected[4..], "model", "{request:?} was answered with {frame:?}, not {:?}", &expected[4..]);
        Ok(())
    }

    pub fn read_replied(
        &self,
        model: &Model,
        read: &Read<'_>,
        zxid: Zxid,
        result: &Result<Response<'_>, ErrorCode>,
    ) -> CheckResult {
        let expected = model.read(read, zxid);
        ensure!(*result == expected, "model", "{read:?} at {zxid} gave {result:?}, not {expected:?}");
        Ok(())
    }
}
