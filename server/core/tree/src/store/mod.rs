//! The nodes in memory. Every change goes through here, so that indexes, totals and the digest cannot fall behind.

mod acls;
mod index;
mod lifetimes;
mod node;
mod prefix;
mod slab;

use std::sync::Arc;

use quorate_wire::{Acl, SessionId, path};
use quorate_zxid::Zxid;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::acls::Acls;
pub(crate) use self::acls::{AclId, SharedAcl};
use self::index::ChildIndex;
pub use self::lifetimes::EphemeralCursor;
use self::lifetimes::{Lifetime, Lifetimes};
pub use self::node::History;
pub(crate) use self::node::{Node, NodeId, ROOT};
pub(crate) use self::prefix::PrefixFilter;
pub(crate) use self::slab::Chunks;
use self::slab::Slab;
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
    nodes: Slab<Node>,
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
    /// All the names and data that were ever dropped while a snapshot or a reply still held them.
    copied_bytes: u64,
    /// Cached, since every write looks here for a quota.
    pub quota_root: NodeId,
    scratch: Vec<u8>,
}

/// A hash that is the same on every member and in every release.
pub(crate) fn hash_of(value: &impl Serialize) -> u64 {
    xxh3_64_with_seed(&postcard::to_stdvec(value).expect("plain data always encodes"), 0)
}

fn child_path_hash(parent: u64, name: &str) -> u64 {
    xxh3_64_with_seed(name.as_bytes(), parent)
}

/// A node and all below it, parents first, each with its depth below `top`. It needs no stack.
pub(crate) fn walk(nodes: &Chunks<Node>, top: NodeId) -> impl Iterator<Item = (NodeId, u32)> {
    std::iter::successors(Some((top, 0)), move |&(mut id, mut depth)| {
        if nodes[id].children > 0 {
            return Some((nodes[id].first_child, depth + 1));
        }
        while id != top {
            let Node { parent, next, .. } = nodes[id];
            if next != nodes[parent].first_child {
                return Some((next, depth));
            }
            (id, depth) = (parent, depth - 1);
        }
        None
    })
}

impl std::ops::Index<NodeId> for Store {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }
}

impl Store {
    /// Has no nodes at all until [`Self::load_root`].
    pub fn new(key: &HashKey) -> Self {
        Self {
            nodes: Slab::new(),
            index: ChildIndex::new(key),
            acls: Acls::new(),
            lifetimes: Lifetimes::default(),
            digest: 0,
            config_path_hash: CONFIG_PATH.split('/').fold(0, child_path_hash),
            bytes: path::ROOT.len(),
            held_bytes: 0,
            copied_bytes: 0,
            quota_root: ROOT,
            scratch: Vec::new(),
        }
    }

    pub fn nodes(&self) -> &Chunks<Node> {
        self.nodes.chunks()
    }

    pub fn acls(&self) -> &Chunks<SharedAcl> {
        self.acls.chunks()
    }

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

    pub fn vacant_bytes(&self) -> usize {
        self.nodes.vacant_bytes()
    }

    pub fn copied_bytes(&self) -> u64 {
        self.copied_bytes + self.nodes.copied_bytes()
    }

    /// The name's length, and the name followed by the data.
    pub fn shared_bytes(&self, id: NodeId) -> (usize, Arc<[u8]>) {
        (self[id].name_length as usize, self[id].bytes.clone())
    }

    fn release(&mut self, bytes: Arc<[u8]>) {
        self.held_bytes -= bytes.len();
        if Arc::strong_count(&bytes) > 1 {
            self.copied_bytes += bytes.len() as u64;
        }
    }

    pub fn ephemeral_count(&self) -> usize {
        self.lifetimes.ephemerals
    }

    #[inline]
    pub fn child(&self, parent: NodeId, name: impl AsRef<[u8]>) -> Option<NodeId> {
        let name = name.as_ref();
        let Node { children, first_child, .. } = self[parent];
        if children <= FEW_CHILDREN {
            // A node with no children may still name one that is gone.
            let ring = std::iter::successors((children > 0).then_some(first_child), |&id| Some(self[id].next));
            return ring.take(children as usize).find(|&id| self[id].name_bytes() == name);
        }
        self.index
            .find(self.index.position(parent, name), |id| self[id].parent == parent && self[id].name_bytes() == name)
    }

    /// A malformed path finds nothing, but for the empty one, which ZooKeeper takes for the root.
    pub fn find(&self, path: &str) -> Option<NodeId> {
        match path {
            "" | path::ROOT => Some(ROOT),
            _ => {
                let mut names = path.as_bytes().strip_prefix(b"/")?.split(|&byte| byte == b'/');
                names.try_fold(ROOT, |parent, name| self.child(parent, name))
            }
        }
    }

    pub fn children(&self, id: NodeId) -> impl ExactSizeIterator<Item = &Node> {
        self.child_ids(id).map(|id| &self[id])
    }

    pub fn child_ids(&self, id: NodeId) -> impl ExactSizeIterator<Item = NodeId> {
        let mut next = self[id].first_child;
        (0..self[id].children).map(move |_| {
            crate::work::count(1);
            let child = next;
            next = self[child].next;
            child
        })
    }

    pub fn path(&self, id: NodeId) -> String {
        let upwards = std::iter::successors(Some(id), |&id| (id != ROOT).then(|| self[id].parent));
        let mut names: Vec<&str> = upwards.map(|id| self[id].name()).collect();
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
        Lifetime::of(&self[id]).is_some_and(|lifetime| lifetime.is_expired(criteria))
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
        self.bytes -= self.visit_ancestors(id, |ancestor| ancestor.descendants -= 1) + self[id].data_length();
        self.digest = self.digest.wrapping_sub(self.shape_digest(id)).wrapping_sub(self.data_digest(id));
        let Node { parent, previous, next, .. } = self[id];
        self.nodes[previous].next = next;
        self.nodes[next].previous = previous;
        self.relink(parent, |parent| {
            parent.children -= 1;
            if parent.first_child == id {
                parent.first_child = next;
            }
        });
        let node = self.nodes.remove(id);
        self.index.remove(self.index.position(parent, node.name_bytes()), id);
        self.lifetimes.change(id, node.path_hash, Lifetime::of(&node), None);
        self.acls.release(node.acl);
        self.release(node.bytes);
    }

    /// `stamp` may change mzxid, mtime and version.
    pub fn set_data(&mut self, id: NodeId, data: Option<&[u8]>, stamp: impl FnOnce(&mut History)) {
        let (digest, lifetime) = (self.data_digest(id), Lifetime::of(&self[id]));
        let node = &mut self.nodes[id];
        let (bytes, old_length) = (data.unwrap_or_default(), node.data_length());
        let replaced = match Arc::get_mut(&mut node.bytes) {
            Some(own) if bytes.len() == old_length => {
                own[node.name_length as usize..].copy_from_slice(bytes);
                None
            }
            _ => {
                let new = joined(&mut self.scratch, node.name_bytes(), bytes);
                self.held_bytes += new.len();
                Some(std::mem::replace(&mut node.bytes, new))
            }
        };
        node.null_data = data.is_none();
        stamp(&mut node.history);
        self.bytes = self.bytes + bytes.len() - old_length;
        self.lifetimes.change(id, node.path_hash, lifetime, Lifetime::of(node));
        self.digest = self.digest.wrapping_sub(digest).wrapping_add(self.data_digest(id));
        if let Some(replaced) = replaced {
            self.release(replaced);
        }
    }

    pub fn set_acl(&mut self, id: NodeId, acl: &[Acl], aversion: i32) {
        let (old, new) = (self[id].acl, self.acls.intern(acl));
        self.acls.retain(new);
        self.reshape(id, |node| (node.acl, node.history.aversion) = (new, aversion));
        self.acls.release(old);
    }

    pub fn set_history(&mut self, id: NodeId, history: History) {
        let digest = self.data_digest(id);
        self.reshape(id, |node| node.history = history);
        self.digest = self.digest.wrapping_sub(digest).wrapping_add(self.data_digest(id));
    }

    /// Records that a child came or went.
    pub fn stamp_parent(&mut self, id: NodeId, pzxid: Zxid, created: i32) {
        self.reshape(id, |node| (node.history.pzxid, node.history.created) = (pzxid, created));
    }

    pub fn load_root(&mut self, new: NewNode<'_>) {
        assert_eq!(self.allocate(ROOT, 0, new), ROOT, "the root comes first");
    }

    /// Inserts at a cost that does not grow with depth, and leaves the totals to [`Self::finish_loading`].
    pub fn load(&mut self, parent: NodeId, new: NewNode<'_>) -> NodeId {
        let position = self.index.position(parent, new.name.as_bytes());
        let id = self.allocate(parent, self[parent].path_hash, new);
        self.index.insert(position, id);
        let first = if self[parent].children > 0 { self[parent].first_child } else { id };
        let last = if first == id { id } else { self[first].previous };
        self.nodes[first].previous = id;
        self.nodes[last].next = id;
        let node = &mut self.nodes[id];
        (node.previous, node.next) = (last, first);
        self.relink(parent, |parent| {
            parent.children += 1;
            parent.first_child = first;
        });
        id
    }

    /// Nothing has been removed yet, so each child has a higher id than its parent.
    pub fn finish_loading(&mut self, last: NodeId) {
        for id in (ROOT + 1..=last).rev() {
            let Node { parent, descendants, name_length, .. } = self[id];
            self.nodes[parent].descendants += descendants + 1;
            self.bytes += (name_length as usize + 1) * (descendants as usize + 1);
        }
    }

    fn allocate(&mut self, parent: NodeId, parent_path_hash: u64, new: NewNode<'_>) -> NodeId {
        let NewNode { name, data, acl, kind, history } = new;
        let node = Node {
            bytes: joined(&mut self.scratch, name.as_bytes(), data.unwrap_or_default()),
            name_length: name.len().try_into().expect("a name fits in a frame"),
            null_data: data.is_none(),
            kind,
            history,
            path_hash: child_path_hash(parent_path_hash, name),
            acl,
            parent,
            first_child: ROOT,
            next: ROOT,
            previous: ROOT,
            children: 0,
            descendants: 0,
        };
        self.bytes += node.data_length();
        self.held_bytes += node.bytes.len();
        self.acls.retain(acl);
        let id = self.nodes.insert(node);
        self.lifetimes.change(id, self[id].path_hash, None, Lifetime::of(&self[id]));
        self.digest = self.digest.wrapping_add(self.shape_digest(id)).wrapping_add(self.data_digest(id));
        id
    }

    /// Returns the length of the node's path, which the walk finds for free.
    fn visit_ancestors(&mut self, mut id: NodeId, visit: impl Fn(&mut Node)) -> usize {
        let mut path_length = 0;
        while id != ROOT {
            path_length += self[id].name_length as usize + 1;
            id = self[id].parent;
            visit(&mut self.nodes[id]);
        }
        path_length
    }

    fn relink(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        let node = &mut self.nodes[id];
        let lifetime = Lifetime::of(node);
        change(node);
        self.lifetimes.change(id, node.path_hash, lifetime, Lifetime::of(node));
    }

    fn reshape(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        let digest = self.shape_digest(id);
        self.relink(id, change);
        self.digest = self.digest.wrapping_sub(digest).wrapping_add(self.shape_digest(id));
    }

    fn shape_digest(&self, id: NodeId) -> u64 {
        self[id].shape_digest(self.acls()[self[id].acl].hash)
    }

    /// The configuration's text is left out: each member renders it from what the replication layer holds.
    fn data_digest(&self, id: NodeId) -> u64 {
        if self[id].path_hash == self.config_path_hash { 0 } else { self[id].data_digest() }
    }
}

fn joined(scratch: &mut Vec<u8>, name: &[u8], data: &[u8]) -> Arc<[u8]> {
    scratch.clear();
    scratch.extend_from_slice(name);
    scratch.extend_from_slice(data);
    scratch.as_slice().into()
}
