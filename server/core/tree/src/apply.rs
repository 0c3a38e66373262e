//! Carries out committed transactions.

use std::sync::Arc;

use quorate_wire::{Acl, ErrorCode, EventType, Perms, Response, SessionId, Stat, path};
use quorate_zxid::Zxid;

use crate::acl::{AccessChecker, PermissionCache};
use crate::identities::Identities;
use crate::quota::{self, Usage};
use crate::session::Session;
use crate::store::{History, NewNode, NodeId, ROOT};
use crate::tree::{BUILT_IN_PATHS, CONFIG_PATH, Tree};
use crate::txn::{Change, Kind, Op, Txn};
use crate::work;

/// The result of a transaction if it does not fit the tree, which means that this member has diverged. Stopping the
/// process would only repeat at each start; the digest exposes the difference, and the member then repairs itself.
pub(crate) const DIVERGED: ErrorCode = ErrorCode::DataInconsistency;

/// One change that may fire watches. For `ChildrenChanged` the path and the ACL are the parent's.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    pub kind: EventType,
    pub path: &'a str,
    pub acl: &'a Arc<[Acl]>,
    /// The node that was created, changed or deleted.
    cause: &'a str,
    checker: AccessChecker<'a>,
}

impl Event<'_> {
    /// Whether the change lies beyond the boundary between tenants. For this watcher it has then not happened, and its
    /// watch must stay.
    #[inline]
    pub fn is_hidden_from(&self, watcher: &Identities) -> bool {
        let allows = |path| self.checker.boundary_allows(watcher, Perms::READ, path);
        !allows(self.cause) || self.kind == EventType::ChildrenChanged && !allows(self.path)
    }

    /// A watcher is notified only of nodes that it may read. `permission_cache` must be its own, and of this
    /// transaction.
    pub fn is_visible_to(&self, watcher: &Identities, permission_cache: &mut PermissionCache) -> bool {
        !self.is_hidden_from(watcher) && permission_cache.check(self.checker, watcher, Perms::READ, self.acl).is_ok()
    }

    /// Whether the change was the setting of a quota, for which a whole subtree has been counted.
    pub fn was_costly(&self) -> bool {
        self.kind == EventType::Created && quota::counted_by(self.path).is_some()
    }
}

impl Tree {
    /// Returns the reply to the request that caused the transaction, and gives `sink` its events in order.
    pub fn apply<'t>(
        &mut self,
        zxid: Zxid,
        time_ms: i64,
        txn: &'t Txn<'_>,
        mut sink: impl FnMut(Event<'_>),
    ) -> Result<Response<'t>, ErrorCode> {
        Applier { tree: self, zxid, time_ms, sink: &mut sink }.run(txn)
    }

    /// Shows the membership in `/zookeeper/config`. `version` is the zxid at which it took effect.
    pub fn set_configuration(&mut self, version: Zxid, time_ms: i64, text: &str, mut sink: impl FnMut(Event<'_>)) {
        let mut applier = Applier { tree: self, zxid: version, time_ms, sink: &mut sink };
        applier.set_data(CONFIG_PATH, Some(text.as_bytes()), -1).expect("a built-in node is never deleted");
    }
}

struct Applier<'a> {
    tree: &'a mut Tree,
    zxid: Zxid,
    time_ms: i64,
    sink: &'a mut dyn FnMut(Event<'_>),
}

impl Applier<'_> {
    fn run<'t>(&mut self, txn: &'t Txn<'_>) -> Result<Response<'t>, ErrorCode> {
        match &txn.change {
            Change::Nothing => {}
            Change::Refused(error) => return Err(*error),
            Change::Op(op) => return self.op(op),
            Change::Multi(ops) => {
                return ops.iter().map(|op| self.op(op)).collect::<Result<_, _>>().map(Response::Multi);
            }
            &Change::MultiRefused { count, index, error } => {
                return Ok(Response::failed_multi(count as usize, index as usize, error));
            }
            Change::OpenSession(session) => self.tree.set_session(txn.session, Some(*session)),
            // A new leader of Apache's goes by the timeout that the session was opened with, so leases must too.
            &Change::ResumeSession { owner, .. } if self.tree.is_bridged() => {
                let session = *self.tree.session(txn.session).ok_or(ErrorCode::SessionExpired)?;
                self.tree.set_session(txn.session, Some(Session { owner, ..session }));
            }
            &Change::ResumeSession { timeout_ms, owner } => {
                let password = self.tree.session(txn.session).ok_or(DIVERGED)?.password;
                self.tree.set_session(txn.session, Some(Session { timeout_ms, password, owner }));
            }
            Change::CloseSession => self.close(txn.session),
            Change::DropSessions => {
                self.tree.invalidate_bridge();
                let sessions: Vec<SessionId> = self.tree.sessions().map(|(id, _)| id).collect();
                sessions.into_iter().for_each(|session| self.close(session));
            }
            Change::SetAccess(access) => self.tree.set_access(access.clone()),
            Change::SetTenant { tenant, ops } => {
                // The tenant first, so that the creation of its root is hidden from watchers.
                self.tree.set_tenant((**tenant).clone());
                ops.iter().try_for_each(|op| self.op(op).map(drop))?;
            }
            Change::ForgetTenant { root } => self.tree.forget_tenant(root),
            Change::Bridge(change) => self.tree.change_bridge(change),
        }
        Ok(Response::Empty)
    }

    fn op<'t>(&mut self, op: &'t Op<'_>) -> Result<Response<'t>, ErrorCode> {
        Ok(match op {
            Op::Create { path, data, acl, kind, parent_created, reply_with_stat } => {
                let stat = self.create(path, *data, acl, *kind, *parent_created)?;
                Response::Created { path, stat: reply_with_stat.then_some(stat) }
            }
            Op::Delete { path } => {
                self.delete_leaf(path)?;
                Response::Deleted
            }
            Op::DeleteSubtree { paths } => {
                paths.iter().try_for_each(|path| self.delete_leaf(path))?;
                Response::Deleted
            }
            Op::AlreadyCreated { path } => Response::Created { path, stat: None },
            Op::SetData { path, data, version } => Response::Stat(self.set_data(path, *data, *version)?),
            Op::SetAcl { path, acl, aversion } => {
                let id = self.find(path)?;
                // Whether an ancestor of roots is hidden depends on the old list and on the new one.
                self.tree.invalidate_hidden_for_content(path);
                self.tree.refund_tenant(path, id);
                self.tree.store.set_acl(id, acl, *aversion);
                self.tree.charge_tenant(path, id);
                self.tree.invalidate_hidden_for_content(path);
                Response::Stat(self.tree.store.node(id).stat())
            }
            Op::Check => Response::Checked,
        })
    }

    fn create(
        &mut self,
        path: &str,
        data: Option<&[u8]>,
        acl: &[Acl],
        kind: Kind,
        parent_created: i32,
    ) -> Result<Stat, ErrorCode> {
        let (parent_path, name) = path::split(path).ok_or(DIVERGED)?;
        let parent = self.find(parent_path)?;
        if !self.tree.can_hold(parent, name, kind) {
            return Err(DIVERGED);
        }
        let store = &mut self.tree.store;
        let history = History::starting(self.zxid, self.time_ms);
        let acl = store.intern(acl);
        let id = store.insert(parent, NewNode { name, data, acl, kind, history });
        store.stamp_parent(parent, self.zxid, parent_created);
        let stat = store.node(id).stat();
        quota::start_counting(store, id, path);
        quota::charge(store, path, Usage { count: 1, bytes: stat.data_length.into() });
        self.tree.charge_tenant(path, id);
        self.tree.invalidate_hidden_for_child(path);
        self.emit(EventType::Created, id, path, path);
        self.emit(EventType::ChildrenChanged, parent, parent_path, path);
        Ok(stat)
    }

    fn delete_leaf(&mut self, path: &str) -> Result<(), ErrorCode> {
        let id = self.find(path)?;
        if id == ROOT || self.tree.store.node(id).children() > 0 || BUILT_IN_PATHS.contains(&path) {
            return Err(DIVERGED);
        }
        self.delete(id, path);
        Ok(())
    }

    fn delete(&mut self, id: NodeId, path: &str) {
        let (parent, bytes) = (self.tree.store[id].parent, self.tree.store.node(id).data_length() as i64);
        // Whoever could see the node hears of its end, even if its parent is hidden from then on.
        self.emit(EventType::Deleted, id, path, path);
        self.emit(EventType::ChildrenChanged, parent, path::parent(path).unwrap_or(path::ROOT), path);
        self.tree.refund_tenant(path, id);
        let store = &mut self.tree.store;
        store.remove(id);
        store.stamp_parent(parent, self.zxid, store.node(parent).history().created);
        quota::charge(store, path, Usage { count: -1, bytes: -bytes });
        self.tree.invalidate_hidden_for_child(path);
    }

    fn set_data(&mut self, path: &str, data: Option<&[u8]>, version: i32) -> Result<Stat, ErrorCode> {
        let id = self.find(path)?;
        self.tree.refund_tenant(path, id);
        let store = &mut self.tree.store;
        let old_bytes = store.node(id).data_length() as i64;
        store.set_data(id, data, Some((self.zxid, self.time_ms, version)));
        let stat = store.node(id).stat();
        // The configuration's text may differ between members, so it must not reach a replicated count.
        if path != CONFIG_PATH {
            quota::charge(store, path, Usage { count: 0, bytes: i64::from(stat.data_length) - old_bytes });
        }
        self.tree.charge_tenant(path, id);
        self.tree.invalidate_hidden_for_content(path);
        self.emit(EventType::DataChanged, id, path, path);
        Ok(stat)
    }

    fn close(&mut self, session: SessionId) {
        for id in self.tree.store.owned_by(session).collect::<Vec<_>>() {
            self.delete(id, &self.tree.store.path(id));
        }
        self.tree.set_session(session, None);
    }

    fn find(&self, path: &str) -> Result<NodeId, ErrorCode> {
        self.tree.store.find(path).ok_or(DIVERGED)
    }

    fn emit(&mut self, kind: EventType, id: NodeId, path: &str, cause: &str) {
        work::count(1);
        (self.sink)(Event { kind, path, acl: self.tree.store.acl(id), cause, checker: self.tree.checker() });
    }
}
