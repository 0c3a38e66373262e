//! Replaces the tree with Apache's snapshot, in place and a part at a time, so that no member ever holds two trees.
//!
//! Apache writes a snapshot while its tree changes, so it may hold any part of the transactions that follow it. Each of
//! those must be harmless where its effect, or a later one, is already there. No client is served meanwhile.

use std::sync::Arc;

use quorate_wire::{Acl, SessionId, path};
use quorate_zxid::Zxid;
use serde::{Deserialize, Serialize};

use super::BridgeChange;
use crate::session::Session;
use crate::store::{History, NewNode, NodeId, ROOT};
use crate::tree::{BUILT_IN_PATHS, CONFIG_PATH, Tree};
use crate::txn::{Change, Kind, Op, Txn};

/// For the owner of an ephemeral node that the snapshot does not list. Either a later transaction opens or closes it,
/// or Apache has lost it, and it expires after the cut-over.
const UNLISTED_SESSION_TIMEOUT_MS: i32 = 30_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadedNode {
    pub path: String,
    #[serde(with = "serde_bytes")]
    pub data: Option<Vec<u8>>,
    /// Empty if the snapshot cites a list that its table lacks. A later transaction then supplies it.
    pub acl: Arc<[Acl]>,
    pub kind: Kind,
    pub history: History,
}

impl Tree {
    pub(super) fn clear(&mut self, mut most: usize) {
        while most > 0
            && let Some(leaf) = self.removable_leaf(ROOT)
        {
            self.remove_leaf(leaf);
            most -= 1;
        }
        for id in self.sessions().map(|(id, _)| id).take(most).collect::<Vec<_>>() {
            self.set_session(id, None);
        }
    }

    pub(super) fn load(&mut self, sessions: &[(SessionId, i32)], nodes: &[LoadedNode]) {
        for &(id, timeout_ms) in sessions {
            self.set_session(id, Some(Session::of_apache(id, timeout_ms)));
        }
        // `/zookeeper/config` stays this ensemble's, or clients that follow it would go back to Apache.
        for LoadedNode { path, data, acl, kind, history } in nodes.iter().filter(|node| node.path != CONFIG_PATH) {
            self.tracking_digest(&[path], |tree| match tree.store.find(path) {
                Some(id) => {
                    tree.store.set_data(id, data.as_deref(), None);
                    tree.store.set_acl(id, acl, history.aversion);
                    tree.store.set_history(id, *history);
                }
                None => tree.insert_if_possible(path, data.as_deref(), acl, *kind, *history),
            });
        }
    }

    pub(super) fn replay_over_snapshot(&mut self, zxid: Zxid, time_ms: i64, txn: &Txn<'_>) {
        match &txn.change {
            Change::OpenSession(session) => self.set_session(txn.session, Some(*session)),
            Change::CloseSession => self.replay_close(txn.session, &[], zxid),
            Change::Bridge(BridgeChange::CloseListed(paths)) => self.replay_close(txn.session, paths, zxid),
            Change::Bridge(change) => self.change_bridge(change),
            change => change.ops().iter().for_each(|op| self.replay_op(zxid, time_ms, op)),
        }
    }

    fn replay_close(&mut self, session: SessionId, listed: &[String], zxid: Zxid) {
        let owned: Vec<_> = self.ephemerals(session).collect();
        listed.iter().chain(&owned).for_each(|path| self.replay_delete(path, zxid));
        self.set_session(session, None);
    }

    fn replay_op(&mut self, zxid: Zxid, time_ms: i64, op: &Op<'_>) {
        match op {
            Op::Create { path, data, acl, kind, parent_created, .. } => {
                let Some((parent_path, parent)) = self.parent_of(path) else { return };
                self.tracking_digest(&[path, parent_path], |tree| {
                    if *parent_created > tree.store.node(parent).history().created {
                        tree.store.stamp_parent(parent, zxid, *parent_created);
                    }
                    match tree.store.find(path) {
                        Some(id) => tree.store.set_acl(id, acl, tree.store.node(id).history().aversion),
                        None => tree.insert_if_possible(path, *data, acl, *kind, History::starting(zxid, time_ms)),
                    }
                });
            }
            Op::Delete { path } => self.replay_delete(path, zxid),
            Op::SetData { path, data, version } => self.change_if_present(path, |tree, id| {
                tree.store.set_data(id, *data, Some((zxid, time_ms, *version)));
            }),
            Op::SetAcl { path, acl, aversion } => {
                self.change_if_present(path, |tree, id| tree.store.set_acl(id, acl, *aversion));
            }
            // Apache has neither of the last two.
            Op::Check | Op::AlreadyCreated { .. } | Op::DeleteSubtree { .. } => {}
        }
    }

    fn replay_delete(&mut self, path: &str, zxid: Zxid) {
        let Some((parent_path, _)) = self.parent_of(path) else { return };
        self.change_if_present(parent_path, |tree, parent| {
            let History { pzxid, created, .. } = tree.store.node(parent).history();
            tree.store.stamp_parent(parent, pzxid.max(zxid), created);
        });
        // Children can only be those of a later node of this name, and later transactions create them again.
        while let Some(leaf) = self.store.find(path).and_then(|top| self.removable_leaf(top)) {
            self.remove_leaf(leaf);
        }
    }

    fn parent_of<'p>(&self, path: &'p str) -> Option<(&'p str, NodeId)> {
        let parent = path::parent(path).filter(|parent| *parent != path)?;
        Some((parent, self.store.find(parent)?))
    }

    fn change_if_present(&mut self, path: &str, change: impl FnOnce(&mut Self, NodeId)) {
        if let Some(id) = self.store.find(path) {
            self.tracking_digest(&[path], |tree| change(tree, id));
        }
    }

    /// A node has no place if its parent is gone, or has come back as an ephemeral one. It is then about to be deleted.
    fn insert_if_possible(&mut self, path: &str, data: Option<&[u8]>, acl: &[Acl], kind: Kind, history: History) {
        let (Some((_, parent)), Some((_, name))) = (self.parent_of(path), path::split(path)) else { return };
        if let Kind::Ephemeral(owner) = kind
            && self.session(owner).is_none()
        {
            self.set_session(owner, Some(Session::of_apache(owner, UNLISTED_SESSION_TIMEOUT_MS)));
        }
        if self.can_hold(parent, name, kind) {
            let acl = self.store.intern(acl);
            self.store.insert(parent, NewNode { name, data, acl, kind, history });
        }
    }

    /// A childless node at or below `top` that is not built in.
    fn removable_leaf(&self, top: NodeId) -> Option<NodeId> {
        let store = &self.store;
        if !BUILT_IN_PATHS.iter().any(|path| store.find(path) == Some(top)) {
            return std::iter::successors(Some(top), |&id| store.node(id).first_child()).last();
        }
        store.nodes().children(top).find_map(|(child, _)| self.removable_leaf(child))
    }

    fn remove_leaf(&mut self, id: NodeId) {
        crate::work::count(1);
        self.tracking_digest(&[self.store.path(id)], |tree| tree.store.remove(id));
    }
}
