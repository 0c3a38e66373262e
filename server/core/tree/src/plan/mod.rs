//! Turns requests into transactions, on the leader.

mod growth;
mod keeper;
mod overlay;
mod tenants;
mod txn_builder;
mod usage;

use std::borrow::Cow;
use std::fmt;

use quorate_wire::{Acl, CreateMode, CreateOp, ErrorCode, Perms, SessionId, Write};
use quorate_zxid::Zxid;

use self::overlay::Overlay;
pub use self::tenants::{Declaration, TenantConflict, TenantRequest};
use self::txn_builder::TxnBuilder;
pub use self::usage::LimitViolation;
use crate::access::{Access, User};
use crate::identities::Identities;
use crate::session::{Owner, Session};
use crate::tree::{CleanupCriteria, Tree};
use crate::txn::{Change, Op, Txn};

/// The most that the ACLs of one transaction may add up to. Only they and the paths of a recursive remove, which
/// has a budget of its own, can make an encoded transaction outgrow its request by more than a few bytes.
const MAX_ACL_BYTES: usize = 1 << 20;

/// Who asks, and through which member.
#[derive(Clone, Copy, Debug)]
pub struct Caller<'a> {
    pub session: SessionId,
    pub owner: Owner,
    pub identities: &'a Identities,
}

/// Validates requests against the tree as it will be once every earlier proposal has been applied.
///
/// Each transaction that it returns must be proposed, with the zxid that it was planned for, and zxids must rise. A
/// leader makes a planner once its tree has applied its whole log, and drops it when it stops leading.
pub struct Planner {
    overlay: Overlay,
}

impl Planner {
    pub fn new(tree: &Tree) -> Self {
        Self { overlay: Overlay::new(tree) }
    }

    /// From now on, a write that would take the tree's footprint beyond this is refused with `QuotaExceeded`.
    pub fn set_ceiling(&mut self, bytes: usize) {
        self.overlay.growth.ceiling = bytes;
    }

    /// While this is set, a node whose own path is over 8 KiB or 255 levels can get no children. The first release
    /// stores any name, but holds all the paths of a closing session at once, and hashes each ancestor of an event.
    pub fn bound_parents(&mut self, is_bounded: bool) {
        self.overlay.bounds_parents = is_bounded;
    }

    /// The length of the paths that it holds for proposals in flight. A small entry may stand for many long ones.
    pub fn pending_path_bytes(&self) -> usize {
        self.overlay.path_bytes
    }

    /// How many writes were refused for the ceiling since the last call.
    pub fn take_refusals(&mut self) -> u64 {
        std::mem::take(&mut self.overlay.growth.refusals)
    }

    /// The time with which the next transactions will be applied. A check of a Stat may compare it.
    pub fn set_time(&mut self, time_ms: i64) {
        self.overlay.time_ms = time_ms;
    }

    /// From now on, a request whose recursive removes would take more work than this is refused with `NotEmpty`. Each
    /// node takes 512 and the length of its path.
    pub fn set_removal_budget(&mut self, work: usize) {
        self.overlay.removal_budget = work;
    }

    /// The work that recursive removes have taken since the last call, including those that were refused.
    pub fn take_removal_work(&mut self) -> usize {
        std::mem::take(&mut self.overlay.removal_work)
    }

    /// Forgets the proposals that the tree has now applied.
    pub fn forget_applied(&mut self, applied_zxid: Zxid) {
        self.overlay.forget_applied(applied_zxid);
    }

    /// Whether the tree already shows everything that was planned.
    pub fn is_idle(&self) -> bool {
        self.overlay.is_empty()
    }

    pub fn write<'a>(&mut self, tree: &Tree, zxid: Zxid, caller: Caller<'_>, write: Write<'a>) -> Txn<'a> {
        let change = match (self.check_session(tree, caller.session, caller.owner), write) {
            (Err(error), _) => Change::Refused(error),
            (Ok(()), Write::Multi(writes)) => self.multi(tree, zxid, caller, writes),
            (Ok(()), write) => TxnBuilder::new(tree, &mut self.overlay, zxid)
                .without_undo()
                .plan(caller, write)
                .map_or_else(Change::Refused, Change::Op),
        };
        Txn { session: caller.session, change }
    }

    fn multi<'a>(&mut self, tree: &Tree, zxid: Zxid, caller: Caller<'_>, mut writes: Vec<Write<'a>>) -> Change<'a> {
        if let Err(error) = writes.iter_mut().try_for_each(let_flags_decide) {
            return Change::Refused(error);
        }
        let count = writes.len();
        let mut builder = TxnBuilder::new(tree, &mut self.overlay, zxid);
        let mut ops = Vec::with_capacity(count);
        for write in writes {
            match builder.plan(caller, write) {
                Ok(op) => ops.push(op),
                Err(error) => {
                    builder.roll_back();
                    return Change::MultiRefused { count: count as u32, index: ops.len() as u32, error };
                }
            }
        }
        Change::Multi(ops)
    }

    /// A parent that has been asked for a sequence number past halfway since the last call, and that number.
    pub fn take_high_sequence_parent(&mut self) -> Option<(String, i32)> {
        self.overlay.high_sequence_parents.pop_first()
    }

    /// The users and tenants, counting proposals in flight.
    pub fn access<'a>(&'a self, tree: &'a Tree) -> &'a Access {
        self.overlay.checker(tree).access
    }

    /// The session, counting proposals in flight.
    pub fn session(&self, tree: &Tree, id: SessionId) -> Option<Session> {
        self.overlay.session(tree, id)
    }

    /// Fails with `SessionExpired` or `SessionMoved`.
    pub fn check_session(&self, tree: &Tree, id: SessionId, owner: Owner) -> Result<(), ErrorCode> {
        let session = self.session(tree, id).filter(|it| !it.is_closing()).ok_or(ErrorCode::SessionExpired)?;
        if session.owner == owner { Ok(()) } else { Err(ErrorCode::SessionMoved) }
    }

    /// Fails with `NoNode` or `NoAuth`, counting proposals in flight.
    pub fn check_permission(
        &self,
        tree: &Tree,
        caller: &Identities,
        perms: Perms,
        path: &str,
    ) -> Result<(), ErrorCode> {
        if !self.overlay.checker(tree).boundary_allows(caller, perms, path) {
            return Err(ErrorCode::NoAuth);
        }
        let node = self.overlay.node(tree, path).ok_or(ErrorCode::NoNode)?;
        self.overlay.checker(tree).check(caller, perms, &node.acl)
    }

    /// The session gets `id`, or the next that is free.
    pub fn open_session(&mut self, tree: &Tree, zxid: Zxid, mut id: SessionId, session: Session) -> Txn<'static> {
        while id == SessionId::NONE || self.session(tree, id).is_some() {
            id.0 = id.0.wrapping_add(1);
        }
        self.overlay.set_session(zxid, id, Some(session));
        Txn { session: id, change: Change::OpenSession(session) }
    }

    /// Moves a session to a new owner. A wrong password is refused as `SessionExpired`, like an unknown session, and
    /// leaves the present owner undisturbed.
    pub fn resume_session(
        &mut self,
        tree: &Tree,
        zxid: Zxid,
        id: SessionId,
        password: &[u8],
        timeout_ms: i32,
        owner: Owner,
    ) -> Txn<'static> {
        let Some(session) = self.session(tree, id).filter(|it| it.has_password(password) && !it.is_closing()) else {
            return Txn::refused(id, ErrorCode::SessionExpired);
        };
        self.overlay.set_session(zxid, id, Some(Session { timeout_ms, owner, ..session }));
        Txn { session: id, change: Change::ResumeSession { timeout_ms, owner } }
    }

    /// A close that the client asked for, through `owner`.
    pub fn close_session(&mut self, tree: &Tree, zxid: Zxid, id: SessionId, owner: Owner) -> Txn<'static> {
        match self.check_session(tree, id, owner) {
            Ok(()) => self.end_session(tree, zxid, id),
            Err(error) => Txn::refused(id, error),
        }
    }

    /// Returns `None` if the session is already gone, or going.
    pub fn expire_session(&mut self, tree: &Tree, zxid: Zxid, id: SessionId) -> Option<Txn<'static>> {
        self.session(tree, id).map(|_| self.end_session(tree, zxid, id))
    }

    /// Ends a session for its client, and leaves its ephemeral nodes to [`Planner::remove_ephemerals`].
    pub fn begin_closing(&mut self, tree: &Tree, zxid: Zxid, id: SessionId) -> Option<Txn<'static>> {
        let (timeout_ms, owner) = (0, Owner::NOBODY);
        self.overlay.set_session(zxid, id, Some(Session { timeout_ms, owner, ..self.session(tree, id)? }));
        Some(Txn { session: id, change: Change::ResumeSession { timeout_ms, owner } })
    }

    /// Deletes those of these paths that are still the session's ephemeral nodes.
    pub fn remove_ephemerals(
        &mut self,
        tree: &Tree,
        zxid: Zxid,
        session: SessionId,
        paths: Vec<String>,
    ) -> Txn<'static> {
        let mut builder = TxnBuilder::new(tree, &mut self.overlay, zxid);
        let removed = paths.into_iter().filter(|path| builder.remove_ephemeral(session, path));
        Txn { session, change: Change::Multi(removed.map(|path| Op::Delete { path: path.into() }).collect()) }
    }

    fn end_session(&mut self, tree: &Tree, zxid: Zxid, id: SessionId) -> Txn<'static> {
        TxnBuilder::new(tree, &mut self.overlay, zxid).remove_ephemerals(id);
        self.overlay.set_session(zxid, id, None);
        Txn { session: id, change: Change::CloseSession }
    }

    /// Deletes a container or TTL node if its time is up. One that a proposal is changing waits for the next cleanup.
    pub fn clean_up<'a>(
        &mut self,
        tree: &Tree,
        zxid: Zxid,
        path: &'a str,
        criteria: CleanupCriteria,
    ) -> Option<Txn<'a>> {
        if self.overlay.is_changing(path) || !tree.store.is_expired(tree.store.find(path)?, criteria) {
            return None;
        }
        TxnBuilder::new(tree, &mut self.overlay, zxid).remove(path);
        Some(Txn { session: SessionId::NONE, change: Change::Op(Op::Delete { path: Cow::Borrowed(path) }) })
    }

    /// Replaces the managed users. The change is [`Change::Nothing`] if nothing differs.
    pub fn set_access(
        &mut self,
        tree: &Tree,
        zxid: Zxid,
        users: Vec<User>,
        require_authentication: bool,
    ) -> Txn<'static> {
        let present = self.overlay.checker(tree).access;
        let access = present.updated(users, require_authentication);
        let change = if access == *present {
            Change::Nothing
        } else {
            self.overlay.set_access(zxid, access.clone());
            Change::SetAccess(access)
        };
        Txn { session: SessionId::NONE, change }
    }

    /// Makes these writes as the superuser, to put back what a backup held: all of them, or none.
    pub fn put_back<'a>(&mut self, tree: &Tree, zxid: Zxid, writes: Vec<Write<'a>>) -> Txn<'a> {
        let mut identities = Identities::default();
        identities.grant_super();
        let caller = Caller { session: SessionId::NONE, owner: Owner::NOBODY, identities: &identities };
        let mut builder = TxnBuilder::new(tree, &mut self.overlay, zxid);
        let change = match writes.into_iter().map(|write| builder.put_back(caller, write)).collect() {
            Ok(ops) => Change::Multi(ops),
            Err(error) => {
                builder.roll_back();
                Change::Refused(error)
            }
        };
        Txn { session: SessionId::NONE, change }
    }

    /// Makes each path exist with exactly its ACL: all of them, or none. The change is [`Change::Nothing`] if nothing
    /// differs, which any member can find out with a planner of its own.
    pub fn declare_acls(&mut self, tree: &Tree, zxid: Zxid, declared: &[(String, Vec<Acl>)]) -> Txn<'static> {
        // Parents go first, so that none is made up as another's ancestor and then changed.
        let mut declared: Vec<_> = declared.iter().collect();
        declared.sort_by_key(|(path, _)| path);
        let mut builder = TxnBuilder::new(tree, &mut self.overlay, zxid);
        let mut ops = Vec::new();
        let change = match declared.into_iter().try_for_each(|(path, acl)| builder.declare(path, acl, &mut ops)) {
            Ok(()) if ops.is_empty() => Change::Nothing,
            Ok(()) => Change::Multi(ops),
            Err(error) => {
                builder.roll_back();
                Change::Refused(error)
            }
        };
        Txn { session: SessionId::NONE, change }
    }
}

/// Inside a multi, ZooKeeper lets a create's flags overrule its opcode.
fn let_flags_decide(write: &mut Write<'_>) -> Result<(), ErrorCode> {
    let Write::Create(create) = write else { return Ok(()) };
    create.op = match (create.op, CreateMode::from_code(create.flags)) {
        (_, Some(CreateMode::Container)) => CreateOp::Container,
        (CreateOp::Ttl { .. }, Some(mode)) if mode.is_ttl() => create.op,
        (CreateOp::Ttl { .. }, _) => CreateOp::Create,
        (op, Some(mode)) if !mode.is_ttl() => op,
        _ => return Err(ErrorCode::MarshallingError),
    };
    Ok(())
}

impl fmt::Debug for Planner {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Planner").field("idle", &self.is_idle()).finish_non_exhaustive()
    }
}
