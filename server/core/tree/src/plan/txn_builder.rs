//! Validates changes to nodes, like ZooKeeper's `PrepRequestProcessor`. In each function the first failing check wins,
//! in ZooKeeper's order.

use std::borrow::Cow;

use quorate_wire::{ANY_VERSION, Acl, Create, CreateMode, CreateOp, ErrorCode, Perms, SessionId, Write, path};
use quorate_zxid::Zxid;

use super::overlay::{NodeSummary, Overlay};
use super::{Caller, MAX_ACL_BYTES};
use crate::acl::{PermissionCache, cost_bytes};
use crate::footprint;
use crate::quota::{self, Usage};
use crate::sequence::{self, SEQUENCE_END, SEQUENCE_HALFWAY};
use crate::store::History;
use crate::tenants::Content;
use crate::tree::{BUILT_IN_PATHS, Tree};
use crate::txn::{Kind, Op};

/// ZooKeeper's files keep a TTL in 40 bits.
const MAX_TTL_MS: i64 = (1 << 40) - 1;

/// A larger number at the end of a name is more likely a Unix time, and would leave the parent few to give out.
const MAX_PUT_BACK_NUMBER: i32 = 1_000_000_000;

/// Setting a quota makes every member count its subtree. A multi that has asked for this much may set no more.
const MAX_COUNTED_NODES: u64 = 1_000_000;

/// See [`Planner::bound_parents`](super::Planner::bound_parents).
const SHORT_PATH_BYTES: usize = 8 << 10;
const SHORT_PATH_DEPTH: usize = 255;

/// Builds one transaction. Each operation sees those before it.
pub(super) struct TxnBuilder<'d> {
    pub tree: &'d Tree,
    pub overlay: &'d mut Overlay,
    zxid: Zxid,
    budget_bytes: usize,
    pub removal_budget: usize,
    counted_nodes: u64,
    permission_cache: PermissionCache,
}

impl<'d> TxnBuilder<'d> {
    pub fn new(tree: &'d Tree, overlay: &'d mut Overlay, zxid: Zxid) -> Self {
        overlay.clear_undo();
        Self {
            removal_budget: overlay.removal_budget,
            tree,
            overlay,
            zxid,
            budget_bytes: MAX_ACL_BYTES,
            counted_nodes: 0,
            permission_cache: PermissionCache::default(),
        }
    }

    /// For a lone operation, which touches the overlay only after its last check, so that there is nothing to undo.
    pub fn without_undo(self) -> Self {
        self.overlay.keeps_undo = false;
        self
    }

    pub fn roll_back(self) {
        self.overlay.roll_back();
    }

    pub fn plan<'a>(&mut self, caller: Caller<'_>, write: Write<'a>) -> Result<Op<'a>, ErrorCode> {
        match write {
            Write::Create(create) => self.plan_create(caller, create),
            Write::Delete { path, version } => {
                let parent_path = parent_of(&path)?;
                require(!BUILT_IN_PATHS.contains(&&*path), ErrorCode::BadArguments)?;
                self.check_boundary(caller, &path, Perms::DELETE)?;
                let parent = self.permitted(caller, parent_path, Perms::DELETE)?;
                let node = self.node(&path).ok_or(ErrorCode::NoNode)?;
                next_version(node.history.version, version)?;
                require(node.children == 0, ErrorCode::NotEmpty)?;
                self.unlink(&path, &node, parent_path, parent);
                Ok(Op::Delete { path })
            }
            Write::SetData { path, data, version } => {
                require(path::is_valid(&path), ErrorCode::BadArguments)?;
                let node = self.permitted(caller, &path, Perms::WRITE)?;
                let data_length = data.map_or(0, <[u8]>::len);
                self.check_quota(&path, Usage { count: 0, bytes: data_length as i64 - node.data_length as i64 })?;
                let version = next_version(node.history.version, version)?;
                let after = Content { data_length, ..node.content() };
                self.overlay.check_limits(self.tree, caller.identities, &path, (Some(node.content()), after), 0)?;
                self.grow(data_growth(&path, &node, data_length), false)?;
                self.overlay.charge(self.tree, self.zxid, &path, Some(node.content()), Some(after));
                let history = History { mzxid: self.zxid, mtime: self.overlay.time_ms, version, ..node.history };
                self.set(&path, NodeSummary { history, data_length, ..node });
                Ok(Op::SetData { path, data, version })
            }
            Write::SetAcl { path, acl, version } => {
                require(path::is_valid(&path), ErrorCode::BadArguments)?;
                let acl = self.resolve(caller, &acl)?;
                let node = self.permitted(caller, &path, Perms::ADMIN)?;
                let aversion = next_version(node.history.aversion, version)?;
                let after = Content { acl: &acl, ..node.content() };
                self.overlay.check_limits(self.tree, caller.identities, &path, (Some(node.content()), after), 0)?;
                self.grow(self.acl_growth(&acl, &node), false)?;
                self.set_acl(&path, node, &acl, aversion);
                Ok(Op::SetAcl { path, acl, aversion })
            }
            Write::Check { path, version } => {
                require(path::is_valid(&path), ErrorCode::BadArguments)?;
                next_version(self.permitted(caller, &path, Perms::READ)?.history.version, version)?;
                Ok(Op::Check)
            }
            Write::Keeper(write) => self.plan_keeper(caller, write),
            Write::Multi(_) => Err(ErrorCode::MarshallingError),
        }
    }

    fn plan_create<'a>(&mut self, caller: Caller<'_>, create: Create<'a>) -> Result<Op<'a>, ErrorCode> {
        let Create { op, mut path, data, acl, flags } = create;
        let mode = CreateMode::from_code(flags).ok_or(ErrorCode::BadArguments)?;
        require(!mode.is_ttl() || self.tree.policy.ttl_enabled, ErrorCode::Unimplemented)?;
        let ttl_ms = if let CreateOp::Ttl { ttl_ms } = op { ttl_ms } else { -1 };
        require(if mode.is_ttl() { (1..=MAX_TTL_MS).contains(&ttl_ms) } else { ttl_ms < 0 }, ErrorCode::BadArguments)?;
        // The opcode, not the flags, makes a container or a TTL node.
        let kind = match op {
            CreateOp::Container => Kind::Container,
            CreateOp::Ttl { .. } if mode.is_ttl() => Kind::Ttl { ttl_ms },
            CreateOp::Ttl { .. } => return Err(ErrorCode::BadArguments),
            _ if mode.is_ephemeral() => Kind::Ephemeral(caller.session),
            _ => Kind::Persistent,
        };
        let parent_path = parent_of(&path)?;
        let acl = self.resolve(caller, &acl)?;
        let parent = self.permitted(caller, parent_path, Perms::CREATE).map_err(|error| {
            let is_at_or_above_root = self.overlay.checker(self.tree).leads_to_own_root(caller.identities, &path);
            if is_at_or_above_root && !mode.is_sequential() { ErrorCode::NodeExists } else { error }
        })?;
        if mode.is_sequential() {
            let number = sequence::next(parent.history.created);
            if number >= SEQUENCE_HALFWAY {
                self.overlay.high_sequence_parents.insert(parent_path.to_owned(), number);
            }
            // Not `NodeExists`, which recipes take for their own earlier attempt and so for success.
            require(number != SEQUENCE_END, ErrorCode::BadArguments)?;
            path = format!("{path}{number:010}").into();
        }
        require(path::is_valid(&path), ErrorCode::BadArguments)?;
        self.check_boundary(caller, &path, Perms::CREATE)?;
        require(self.node(&path).is_none(), ErrorCode::NodeExists)?;
        require(!self.overlay.bounds_parents || is_short(parent_of(&path)?), ErrorCode::BadArguments)?;
        require(!matches!(parent.kind, Kind::Ephemeral(_)), ErrorCode::NoChildrenForEphemerals)?;
        let data_length = data.map_or(0, <[u8]>::len);
        self.check_quota(&path, Usage { count: 1, bytes: data_length as i64 })?;
        if let Some(nodes) = quota::nodes_to_count(&self.tree.store, &path) {
            require(self.counted_nodes < MAX_COUNTED_NODES, ErrorCode::BadArguments)?;
            self.counted_nodes += nodes;
        }
        let content = Content { data_length, acl: &acl };
        self.overlay.check_limits(self.tree, caller.identities, &path, (None, content), parent.children)?;
        let branch = if parent.children == 0 { footprint::BRANCH_BYTES } else { 0 };
        let bytes = footprint::of_node(kind, name_of(&path), data_length) + branch + self.acl_growth(&acl, &parent);
        self.grow(bytes, matches!(kind, Kind::Ephemeral(_)))?;
        let parent_created = self.link(&path, parent, kind, &acl, data_length);
        Ok(Op::Create { path, data, acl, kind, parent_created, reply_with_stat: op != CreateOp::Create })
    }

    /// Plans a write that puts back what a backup held. It belongs to no session.
    pub fn put_back<'a>(&mut self, caller: Caller<'_>, write: Write<'a>) -> Result<Op<'a>, ErrorCode> {
        // Nothing has checked that the ensemble may log them.
        require(!matches!(write, Write::Keeper(_)), ErrorCode::BadArguments)?;
        if let Write::Create(create) = &write {
            require(
                !CreateMode::from_code(create.flags).is_some_and(CreateMode::is_ephemeral),
                ErrorCode::BadArguments,
            )?;
            // Sequence numbers must go on from the highest that is put back, or a queue would lose its order.
            let digits =
                create.path.as_bytes().last_chunk::<10>().filter(|digits| digits.iter().all(u8::is_ascii_digit));
            let number = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse::<i32>().ok());
            let parent_path = parent_of(&create.path)?;
            if let Some((parent, number)) =
                self.node(parent_path).zip(number.filter(|number| *number < MAX_PUT_BACK_NUMBER))
            {
                let history = History { created: parent.history.created.max(number), ..parent.history };
                self.set(parent_path, NodeSummary { history, ..parent });
            }
        }
        self.plan(caller, write)
    }

    /// Makes `path` exist with this ACL, with no check of permission. Missing ancestors are created with it too.
    pub fn declare(&mut self, path: &str, acl: &[Acl], ops: &mut Vec<Op<'static>>) -> Result<(), ErrorCode> {
        require(path::is_valid(path), ErrorCode::BadArguments)?;
        let acl = self.overlay.checker(self.tree).resolve(&Default::default(), acl, &mut self.budget_bytes)?;
        self.ensure_node(path, acl, ops)
    }

    /// The same, for a valid path and a list that is fit to be stored.
    pub fn ensure_node(&mut self, path: &str, acl: Vec<Acl>, ops: &mut Vec<Op<'static>>) -> Result<(), ErrorCode> {
        let mut missing = Vec::new();
        for ancestor in path::ancestors(path) {
            if self.node(ancestor).is_some() {
                break;
            }
            let bytes = ancestor.len() + acl.iter().map(cost_bytes).sum::<usize>();
            self.budget_bytes = self.budget_bytes.checked_sub(bytes).ok_or(ErrorCode::BadArguments)?;
            missing.push(ancestor);
        }
        for &new in missing.iter().rev() {
            let parent = self.node(parent_of(new)?).ok_or(ErrorCode::NoNode)?;
            require(!matches!(parent.kind, Kind::Ephemeral(_)), ErrorCode::NoChildrenForEphemerals)?;
            let (acl, kind) = (acl.clone(), Kind::Persistent);
            let parent_created = self.link(new, parent, kind, &acl, 0);
            let path = Cow::Owned(new.to_owned());
            ops.push(Op::Create { path, data: Some(&[]), acl, kind, parent_created, reply_with_stat: false });
        }
        if let Some(node) = self.node(path).filter(|node| *node.acl != acl) {
            self.budget_bytes = self.budget_bytes.checked_sub(path.len()).ok_or(ErrorCode::BadArguments)?;
            let aversion = next_version(node.history.aversion, ANY_VERSION)?;
            self.set_acl(path, node, &acl, aversion);
            ops.push(Op::SetAcl { path: Cow::Owned(path.to_owned()), acl, aversion });
        }
        Ok(())
    }

    pub fn remove_ephemerals(&mut self, session: SessionId) {
        let planned = self.overlay.ephemeral_paths(session);
        let tree = self.tree;
        for path in tree.ephemerals(session).map(Cow::Owned).chain(planned.iter().map(|path| Cow::Borrowed(&**path))) {
            self.remove_ephemeral(session, &path);
        }
    }

    /// Returns whether the session has such a node.
    pub fn remove_ephemeral(&mut self, session: SessionId, path: &str) -> bool {
        let is_owned = self.node(path).is_some_and(|node| node.kind == Kind::Ephemeral(session));
        if is_owned {
            self.remove(path);
        }
        is_owned
    }

    /// The node must exist, and be childless.
    pub fn remove(&mut self, path: &str) {
        let parent_path = path::parent(path).expect("the root is never removed");
        let parent = self.node(parent_path).expect("a parent outlives its children");
        let node = self.node(path).expect("the node exists");
        self.unlink(path, &node, parent_path, parent);
    }

    /// Returns the parent's new count of children ever created.
    fn link(&mut self, path: &str, parent: NodeSummary, kind: Kind, acl: &[Acl], data_length: usize) -> i32 {
        self.overlay.charge(self.tree, self.zxid, path, None, Some(Content { data_length, acl }));
        let created = parent.history.created.saturating_add(1);
        let acl = if *parent.acl == *acl { parent.acl.clone() } else { acl.into() };
        let parent_path = path::parent(path).expect("the root is never created");
        let history = History { pzxid: self.zxid, created, ..parent.history };
        self.set(parent_path, NodeSummary { history, children: parent.children + 1, ..parent });
        let history = History::starting(self.zxid, self.overlay.time_ms);
        self.set(path, NodeSummary { kind, acl, history, children: 0, data_length });
        if let Kind::Ephemeral(session) = kind {
            self.overlay.add_ephemeral(self.zxid, session, path);
        }
        created
    }

    fn unlink(&mut self, path: &str, node: &NodeSummary, parent_path: &str, parent: NodeSummary) {
        self.overlay.charge(self.tree, self.zxid, path, Some(node.content()), None);
        let history = History { pzxid: self.zxid, ..parent.history };
        self.set(parent_path, NodeSummary { history, children: parent.children - 1, ..parent });
        self.overlay.set_node(self.zxid, path, None);
    }

    fn set_acl(&mut self, path: &str, node: NodeSummary, acl: &[Acl], aversion: i32) {
        self.overlay.charge(self.tree, self.zxid, path, Some(node.content()), Some(Content { acl, ..node.content() }));
        self.set(path, NodeSummary { history: History { aversion, ..node.history }, acl: acl.into(), ..node });
    }

    pub fn node(&self, path: &str) -> Option<NodeSummary> {
        self.overlay.node(self.tree, path)
    }

    fn set(&mut self, path: &str, node: NodeSummary) {
        self.overlay.set_node(self.zxid, path, Some(node));
    }

    /// This comes before any search, or the choice of error would tell what exists beyond the boundary.
    pub fn check_boundary(&self, caller: Caller<'_>, path: &str, perms: Perms) -> Result<(), ErrorCode> {
        require(self.overlay.checker(self.tree).boundary_allows(caller.identities, perms, path), ErrorCode::NoAuth)
    }

    pub fn permitted(&mut self, caller: Caller<'_>, path: &str, perms: Perms) -> Result<NodeSummary, ErrorCode> {
        self.check_boundary(caller, path, perms)?;
        let node = self.node(path).ok_or(ErrorCode::NoNode)?;
        self.check_acl(caller, &node, perms)?;
        Ok(node)
    }

    pub fn check_acl(&mut self, caller: Caller<'_>, node: &NodeSummary, perms: Perms) -> Result<(), ErrorCode> {
        self.permission_cache.check(self.overlay.checker(self.tree), caller.identities, perms, &node.acl)
    }

    fn resolve(&mut self, caller: Caller<'_>, acl: &[Acl]) -> Result<Vec<Acl>, ErrorCode> {
        self.overlay.checker(self.tree).resolve(caller.identities, acl, &mut self.budget_bytes)
    }

    fn grow(&mut self, bytes: usize, is_ephemeral: bool) -> Result<(), ErrorCode> {
        self.overlay.growth.add(self.tree, self.zxid, bytes, is_ephemeral)
    }

    /// Most lists are those of a node nearby, which avoids the search.
    fn acl_growth(&self, acl: &[Acl], nearby: &NodeSummary) -> usize {
        if *nearby.acl == *acl || self.tree.store.has_acl(acl) { 0 } else { footprint::of_acl(acl) }
    }

    fn check_quota(&self, path: &str, change: Usage) -> Result<(), ErrorCode> {
        quota::check(&self.tree.store, path, change, self.tree.policy.enforce_quota)
    }
}

pub(super) fn require(condition: bool, error: ErrorCode) -> Result<(), ErrorCode> {
    if condition { Ok(()) } else { Err(error) }
}

/// A longer value counts as growth even if it fits the same cell, so that what a full tree refuses is easy to predict.
fn data_growth(path: &str, node: &NodeSummary, data_length: usize) -> usize {
    if data_length <= node.data_length {
        return 0;
    }
    let [before, after] = [node.data_length, data_length].map(|it| footprint::of_node(node.kind, name_of(path), it));
    after.saturating_sub(before).max(1)
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn is_short(path: &str) -> bool {
    path.len() <= SHORT_PATH_DEPTH || path.len() <= SHORT_PATH_BYTES && path.matches('/').count() <= SHORT_PATH_DEPTH
}

/// All that ZooKeeper asks of a path before it looks for the parent.
fn parent_of(path: &str) -> Result<&str, ErrorCode> {
    require(path.contains('/') && !path.contains('\0'), ErrorCode::BadArguments)?;
    Ok(path::parent(path).unwrap_or(path::ROOT))
}

fn next_version(current: i32, expected: i32) -> Result<i32, ErrorCode> {
    require(expected == ANY_VERSION || expected == current, ErrorCode::BadVersion)?;
    // Every writer that had read this version would pass the check above, and each would believe itself the only one.
    Ok(match current.wrapping_add(1) {
        ANY_VERSION => 0,
        next => next,
    })
}
