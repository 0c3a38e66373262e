//! The nodes in memory. Every change goes through here, so that indexes, totals and the digest cannot fall behind.

mod acls;
mod cells;
mod contents;
mod index;
mod lifetimes;
mod node;
mod nodes;
mod pages;
mod prefix;
mod slab;

use std::sync::Arc;

use quorate_wire::{Acl, SessionId, path};
use quorate_zxid::Zxid;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::acls::Acls;
pub(crate) use self::acls::{AclId, SharedAcl};
pub(crate) use self::contents::content_footprint;
use self::index::ChildIndex;
pub use self::lifetimes::EphemeralCursor;
use self::lifetimes::{Lifetime, Lifetimes};
pub use self::node::History;
use self::node::{Branch, Slot, child_path_hash};
pub(crate) use self::node::{Node, NodeId, ROOT};
pub(crate) use self::nodes::Nodes;
pub(crate) use self::prefix::PrefixFilter;
pub(crate) use self::slab::Slab;
use crate::tree::{CONFIG_PATH, CleanupCriteria, HashKey};
use crate::txn::Kind;

/// Comparing this many names costs less than hashing one.
const FEW_CHILDREN: u32 = 3;

pub(crate) struct NewNode<'a> {
    pub name: &'a str,
    pub data: Option<&'a [u8]>,
    pub acl: AclId,
    pub kind: Kind,
    pub history: History,
}

pub(crate) struct Store {
    nodes: Nodes,
    index: ChildIndex,
    acls: Acls,
    lifetimes: Lifetimes,
    /// A wrapping sum over the nodes, so that a change subtracts the old share and adds the new.
    digest: u64,
    config_path_hash: u64,
    /// The length of every full path and all data.
    bytes: usize,
    /// The length of every name and all data.
    held_bytes: usize,
    /// Cached, since every write looks here for a quota.
    pub quota_root: NodeId,
}

/// A hash that is the same on every member and in every release.
pub(crate) fn hash_of(value: &impl Serialize) -> u64 {
    xxh3_64_with_seed(&postcard::to_stdvec(value).expect("plain data always encodes"), 0)
}

/// A node and all below it, parents first, each with its depth below `top`. It needs no stack.
pub(crate) fn walk(nodes: &Nodes, top: NodeId) -> impl Iterator<Item = (NodeId, u32)> {
    std::iter::successors(Some((top, 0)), move |&(mut id, mut depth)| {
        if let Some(child) = nodes.node(id).first_child() {
            return Some((child, depth + 1));
        }
        while id != top {
            let Slot { parent, next, .. } = nodes[id];
            if Some(next) != nodes.node(parent).first_child() {
                return Some((next, depth));
            }
            (id, depth) = (parent, depth - 1);
        }
        None
    })
}

impl std::ops::Index<NodeId> for Store {
    type Output = Slot;

    #[inline]
    fn index(&self, id: NodeId) -> &Slot {
        &self.nodes[id]
    }
}

impl Store {
    /// Has no nodes at all until [`Self::load_root`].
    pub fn new(key: &HashKey) -> Self {
        Self {
            nodes: Nodes::new(),
            index: ChildIndex::new(key),
            acls: Acls::new(),
            lifetimes: Lifetimes::default(),
            digest: 0,
            config_path_hash: CONFIG_PATH.split('/').map(str::as_bytes).fold(0, child_path_hash),
            bytes: path::ROOT.len(),
            held_bytes: 0,
            quota_root: ROOT,
        }
    }

    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    #[inline(always)]
    pub fn node(&self, id: NodeId) -> Node<'_> {
        self.nodes.node(id)
    }

    pub fn acls(&self) -> &Slab<SharedAcl> {
        self.acls.lists()
    }

    #[inline]
    pub fn acl(&self, id: NodeId) -> &Arc<[Acl]> {
        &self.acls()[self[id].acl].list
    }

    pub fn digest(&self) -> u64 {
        self.digest
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn held_bytes(&self) -> usize {
        self.held_bytes + self.acls.bytes()
    }

    /// The memory that names, data and ACLs take.
    pub fn content_footprint(&self) -> usize {
        self.nodes.contents.footprint() + self.acls.bytes()
    }

    pub fn branch_count(&self) -> usize {
        self.nodes.branches.count()
    }

    /// The nodes that wait to end without a delete.
    pub fn lifetime_count(&self) -> usize {
        self.lifetimes.count()
    }

    pub fn vacant_bytes(&self) -> usize {
        self.nodes.vacant_bytes()
    }

    pub fn copied_bytes(&self) -> u64 {
        self.nodes.copied_bytes()
    }

    /// The allocation that ends in a long value, and where that starts.
    pub fn shared_bytes(&self, id: NodeId) -> Option<(usize, Arc<[u8]>)> {
        self.nodes.contents.shared(self[id].place)
    }

    pub fn ephemeral_count(&self) -> usize {
        self.lifetimes.ephemerals()
    }

    pub fn child(&self, parent: NodeId, name: &str) -> Option<NodeId> {
        self.child_of(parent, self.node(parent), name.as_bytes()).map(|(id, _)| id)
    }

    #[inline(always)]
    fn child_of(&self, parent: NodeId, node: Node<'_>, name: &[u8]) -> Option<(NodeId, Node<'_>)> {
        let (mut id, count) = node.ring();
        if count > FEW_CHILDREN {
            for id in self.index.candidates(self.index.position(parent, name)) {
                let child = self.node(id);
                if child.slot.parent == parent && child.name_bytes() == name {
                    return Some((id, child));
                }
            }
            return None;
        }
        for _ in 0..count {
            let child = self.node(id);
            if child.name_bytes() == name {
                return Some((id, child));
            }
            id = child.slot.next;
        }
        None
    }

    /// A malformed path finds nothing, but for the empty one, which ZooKeeper takes for the root.
    pub fn find(&self, path: &str) -> Option<NodeId> {
        if matches!(path, "" | path::ROOT) {
            return Some(ROOT);
        }
        let (mut id, mut node) = (ROOT, self.node(ROOT));
        for name in path.as_bytes().strip_prefix(b"/")?.split(|&byte| byte == b'/') {
            (id, node) = self.child_of(id, node, name)?;
        }
        Some(id)
    }

    pub fn child_names(&self, id: NodeId) -> Vec<&str> {
        let names = self.nodes.child_names(id);
        crate::work::count(names.len());
        names.collect()
    }

    pub fn child_ids(&self, id: NodeId) -> impl ExactSizeIterator<Item = NodeId> {
        self.nodes.children(id).inspect(|_| crate::work::count(1)).map(|(id, _)| id)
    }

    pub fn path(&self, id: NodeId) -> String {
        let upwards = std::iter::successors(Some(id), |&id| (id != ROOT).then(|| self[id].parent));
        let mut names: Vec<&str> = upwards.map(|id| self.node(id).name()).collect();
        names.reverse();
        if id == ROOT { path::ROOT.to_owned() } else { names.join("/") }
    }

    pub fn owned_by(&self, session: SessionId) -> impl Iterator<Item = NodeId> {
        crate::work::counted(self.lifetimes.owned_by(session))
    }

    pub fn owned_after(
        &self,
        session: SessionId,
        after: Option<EphemeralCursor>,
    ) -> impl Iterator<Item = (EphemeralCursor, NodeId)> {
        self.lifetimes.owned_after(session, after)
    }

    pub fn expired(&self, criteria: CleanupCriteria) -> impl Iterator<Item = NodeId> {
        crate::work::counted(self.lifetimes.expired(criteria))
    }

    pub fn is_expired(&self, id: NodeId, criteria: CleanupCriteria) -> bool {
        Lifetime::of(self.node(id)).is_some_and(|lifetime| lifetime.is_expired(criteria))
    }

    pub fn has_acl(&self, acl: &[Acl]) -> bool {
        self.acls.contains(acl)
    }

    /// The id is good until the next change that does not use it.
    pub fn intern(&mut self, acl: &[Acl]) -> AclId {
        self.acls.intern(acl)
    }

    /// The name must be free.
    pub fn insert(&mut self, parent: NodeId, new: NewNode<'_>) -> NodeId {
        let id = self.load(parent, new);
        self.bytes += self.visit_ancestors(id, |ancestor| ancestor.descendants += 1);
        id
    }

    /// The node must be childless, and not the root.
    pub fn remove(&mut self, id: NodeId) {
        self.bytes -= self.visit_ancestors(id, |ancestor| ancestor.descendants -= 1);
        let node = self.nodes.node(id);
        let (path_hash, Slot { parent, next, acl, .. }) = (node.path_hash(), node.slot.clone());
        self.bytes -= node.data_length();
        self.held_bytes -= node.run().name_and_data().len();
        self.digest = self.digest.wrapping_sub(self.whole_digest(node, path_hash));
        self.index.remove(self.index.position(parent, node.name_bytes()), id);
        self.lifetimes.change(id, path_hash, Lifetime::of(node), None);
        self.acls.release(acl);
        self.nodes.remove(id);
        self.relink(parent, |parent| {
            parent.children -= 1;
            if parent.first_child == id {
                parent.first_child = next;
            }
        });
    }

    /// `stamp` is the new mzxid, mtime and version.
    pub fn set_data(&mut self, id: NodeId, data: Option<&[u8]>, stamp: Option<(Zxid, i64, i32)>) {
        let node = self.node(id);
        let (path_hash, lifetime, old_length) = (node.path_hash(), Lifetime::of(node), node.data_length());
        let (digest, length) = (self.data_digest(node, path_hash), data.map_or(0, <[u8]>::len));
        let slot = self.nodes.set_data(id, data);
        if let Some(stamp) = stamp {
            (slot.mzxid, slot.mtime, slot.version) = stamp;
        }
        self.bytes = self.bytes + length - old_length;
        self.held_bytes = self.held_bytes + length - old_length;
        let node = self.nodes.node(id);
        self.lifetimes.change(id, path_hash, lifetime, Lifetime::of(node));
        self.digest = self.digest.wrapping_sub(digest).wrapping_add(self.data_digest(node, path_hash));
    }

    pub fn set_acl(&mut self, id: NodeId, acl: &[Acl], aversion: i32) {
        let (old, new) = (self[id].acl, self.acls.intern(acl));
        self.acls.retain(new);
        self.reshape(id, Self::shape_digest, |nodes| {
            nodes[id].acl = new;
            nodes.change_branch(id, |branch| branch.aversion = aversion);
        });
        self.acls.release(old);
    }

    pub fn set_history(&mut self, id: NodeId, history: History) {
        let History { czxid, mzxid, pzxid, ctime, mtime, version, aversion, created } = history;
        self.reshape(id, Self::whole_digest, |nodes| {
            nodes[id] = Slot { czxid, mzxid, ctime, mtime, version, ..nodes[id] };
            nodes.change_branch(id, |it| (it.pzxid, it.aversion, it.created) = (pzxid, aversion, created));
        });
    }

    /// Records that a child came or went.
    pub fn stamp_parent(&mut self, id: NodeId, pzxid: Zxid, created: i32) {
        self.reshape(id, Self::shape_digest, |nodes| {
            nodes.change_branch(id, |branch| (branch.pzxid, branch.created) = (pzxid, created));
        });
    }

    pub fn load_root(&mut self, new: NewNode<'_>) {
        assert_eq!(self.allocate(ROOT, None, new), ROOT, "the root comes first");
    }

    /// Inserts at a cost that does not grow with depth, and leaves the totals to [`Self::finish_loading`].
    pub fn load(&mut self, parent: NodeId, new: NewNode<'_>) -> NodeId {
        let position = self.index.position(parent, new.name.as_bytes());
        let between = self.node(parent).first_child().map(|first| (self[first].previous, first));
        // The parent comes first, since the child's hash needs its branch.
        let id = self.nodes.slots.next_id();
        self.relink(parent, |parent| {
            parent.children += 1;
            parent.first_child = between.map_or(id, |(_, first)| first);
        });
        self.index.insert(position, id);
        self.allocate(parent, between, new)
    }

    /// Nothing has been removed yet, so each child has a higher id than its parent.
    pub fn finish_loading(&mut self) {
        for id in self.nodes.slots.used_ids().rev().take_while(|&id| id != ROOT) {
            let node = self.nodes.node(id);
            let (parent, subtree) = (node.slot.parent, node.descendants() + 1);
            self.bytes += (node.name_length() + 1) * subtree as usize;
            self.nodes.change_branch(parent, |parent| parent.descendants += subtree);
        }
    }

    fn allocate(&mut self, parent: NodeId, between: Option<(NodeId, NodeId)>, new: NewNode<'_>) -> NodeId {
        let data_length = new.data.map_or(0, <[u8]>::len);
        self.bytes += data_length;
        self.held_bytes += new.name.len() + data_length;
        self.acls.retain(new.acl);
        let id = self.nodes.insert(parent, between, new);
        let node = self.nodes.node(id);
        let path_hash = node.path_hash();
        self.lifetimes.change(id, path_hash, None, Lifetime::of(node));
        self.digest = self.digest.wrapping_add(self.whole_digest(node, path_hash));
        id
    }

    /// Returns the length of the node's path, which the walk finds for free.
    fn visit_ancestors(&mut self, mut id: NodeId, visit: impl Fn(&mut Branch)) -> usize {
        let mut path_length = 0;
        while id != ROOT {
            let node = self.node(id);
            path_length += node.name_length() + 1;
            id = node.slot.parent;
            self.nodes.change_branch(id, &visit);
        }
        path_length
    }

    /// For a change that the digest does not cover.
    fn relink(&mut self, id: NodeId, change: impl FnOnce(&mut Branch)) {
        self.reshape(id, |_, _, _| 0, |nodes| nodes.change_branch(id, change));
    }

    /// `share` is the part of the node's digest that the change affects.
    fn reshape(&mut self, id: NodeId, share: impl Fn(&Self, Node<'_>, u64) -> u64, change: impl FnOnce(&mut Nodes)) {
        let node = self.node(id);
        let (path_hash, lifetime) = (node.path_hash(), Lifetime::of(node));
        let digest = share(self, node, path_hash);
        change(&mut self.nodes);
        let node = self.nodes.node(id);
        self.lifetimes.change(id, path_hash, lifetime, Lifetime::of(node));
        self.digest = self.digest.wrapping_sub(digest).wrapping_add(share(self, node, path_hash));
    }

    fn whole_digest(&self, node: Node<'_>, path_hash: u64) -> u64 {
        self.shape_digest(node, path_hash).wrapping_add(self.data_digest(node, path_hash))
    }

    fn shape_digest(&self, node: Node<'_>, path_hash: u64) -> u64 {
        node.shape_digest(path_hash, self.acls()[node.slot.acl].hash)
    }

    /// The configuration's text is left out: each member renders it from what the replication layer holds.
    fn data_digest(&self, node: Node<'_>, path_hash: u64) -> u64 {
        if path_hash == self.config_path_hash { 0 } else { node.data_digest(path_hash) }
    }
}
