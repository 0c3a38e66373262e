//! What the tree will be once the proposals in flight have been applied.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use hashbrown::hash_table::{Entry, HashTable};
use quorate_wire::path::{self, is_within};
use quorate_wire::{Acl, ErrorCode, SessionId, Stat};
use quorate_zxid::Zxid;
use siphasher::sip::SipHasher13;

use super::growth::Growth;
use super::usage::PendingUsage;
use crate::access::Access;
use crate::acl::AccessChecker;
use crate::identities::Identities;
use crate::session::Session;
use crate::store::{History, NodeId};
use crate::tenants::{self, Content, StorageUsage};
use crate::tree::Tree;
use crate::txn::Kind;
use crate::work;

/// As much of a node as validating a request needs.
#[derive(Clone)]
pub(super) struct NodeSummary {
    pub kind: Kind,
    pub acl: Arc<[Acl]>,
    pub history: History,
    pub children: u32,
    pub data_length: usize,
}

impl NodeSummary {
    fn of(tree: &Tree, id: NodeId) -> Self {
        let (node, acl) = (tree.store.node(id), tree.store.acl(id).clone());
        Self {
            kind: node.kind(),
            acl,
            history: node.history(),
            children: node.children(),
            data_length: node.data_length(),
        }
    }

    pub fn stat(&self) -> Stat {
        self.history.stat(self.kind, self.children, self.data_length)
    }

    pub fn content(&self) -> Content<'_> {
        Content { data_length: self.data_length, acl: &self.acl }
    }
}

/// A value, and the last proposal that set it. Once that is applied, the tree says the same.
#[derive(Clone)]
struct Pending<T> {
    zxid: Zxid,
    value: T,
}

enum Touched {
    /// The path's hash finds it again, with no second hashing and no copy of the path.
    Node {
        hash: u64,
        path_length: usize,
    },
    Ephemeral(SessionId, Arc<str>),
    Session(SessionId),
}

/// `None` is a node that will have been deleted.
type PendingNode = Pending<Option<NodeSummary>>;

struct NodeEntry {
    hash: u64,
    path: Arc<str>,
    pending: PendingNode,
}

pub(super) struct Overlay {
    /// Keyed, so that clients cannot choose paths that collide.
    hasher: SipHasher13,
    /// Nothing depends on its order.
    nodes: HashTable<NodeEntry>,
    /// The paths of `nodes`, each after its depth, which puts siblings side by side. Only a recursive remove needs that,
    /// so it is kept from the first one until nothing is in flight.
    by_depth: Option<BTreeSet<(usize, Arc<str>)>>,
    /// The ephemeral nodes that proposals create, which the tree's own list lacks.
    ephemerals: BTreeSet<(SessionId, Arc<str>, Zxid)>,
    sessions: BTreeMap<SessionId, Pending<Option<Session>>>,
    access: Option<Pending<Access>>,
    pub usage: PendingUsage,
    pub growth: Growth,
    /// The time that the next proposals will carry.
    pub time_ms: i64,
    /// The most work that the recursive removes of one request may take, and what all have taken so far.
    pub removal_budget: usize,
    pub removal_work: usize,
    pub bounds_parents: bool,
    /// The length of the nodes' paths in `touched`.
    pub path_bytes: usize,
    /// Parents that were asked for a sequence number past halfway, each with that number.
    pub high_sequence_parents: BTreeMap<String, i32>,
    /// What to look at again when each proposal is applied.
    touched: VecDeque<(Zxid, Touched)>,
    /// What the proposal being planned has overwritten, in case a later part of it fails.
    undo: Vec<(Arc<str>, Option<PendingNode>)>,
    pub keeps_undo: bool,
}

impl Overlay {
    pub fn new(tree: &Tree) -> Self {
        Self {
            hasher: SipHasher13::new_with_key(&tree.hash_key),
            nodes: HashTable::new(),
            by_depth: None,
            ephemerals: BTreeSet::new(),
            sessions: BTreeMap::new(),
            access: None,
            usage: PendingUsage::default(),
            growth: Growth::new(),
            time_ms: 0,
            removal_budget: usize::MAX,
            removal_work: 0,
            bounds_parents: false,
            path_bytes: 0,
            high_sequence_parents: BTreeMap::new(),
            touched: VecDeque::new(),
            undo: Vec::new(),
            keeps_undo: true,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty() && self.ephemerals.is_empty() && self.sessions.is_empty() && self.access.is_none()
    }

    fn pending(&self, path: &str) -> Option<&PendingNode> {
        let entry = self.nodes.find(self.hasher.hash(path.as_bytes()), |entry| *entry.path == *path)?;
        Some(&entry.pending)
    }

    pub fn is_changing(&self, path: &str) -> bool {
        self.pending(path).is_some()
    }

    pub fn node(&self, tree: &Tree, path: &str) -> Option<NodeSummary> {
        if let Some(pending) = self.pending(path) {
            return pending.value.clone();
        }
        tree.store.find(path).map(|id| NodeSummary::of(tree, id))
    }

    /// No fewer nodes than this will be below `path`, whichever of them the proposals delete.
    pub fn least_descendants(&self, tree: &Tree, path: &str) -> usize {
        tree.store
            .find(path)
            .map_or(0, |id| tree.store.node(id).descendants() as usize)
            .saturating_sub(self.nodes.len())
    }

    pub fn index_by_depth(&mut self) {
        self.by_depth.get_or_insert_with(|| self.nodes.iter().map(|entry| with_depth(&entry.path)).collect());
    }

    /// The children of a node other than the root, in no particular order. `None` is one that is to be passed over,
    /// since a proposal deletes it or it has come already. [`Self::index_by_depth`] must be called first.
    pub fn children(&self, tree: &Tree, parent: &str) -> impl Iterator<Item = (String, Option<NodeSummary>)> {
        let first = with_depth(&format!("{parent}/").into());
        let onwards = self.by_depth.as_ref().expect("it was indexed").range(first..);
        let pending = onwards.take_while(move |(_, path)| path::parent(path) == Some(parent));
        let pending = work::counted(pending).map(|(_, path)| (path.to_string(), self.node(tree, path)));
        let applied = tree.store.find(parent).into_iter().flat_map(|id| tree.store.child_ids(id)).map(move |id| {
            let path = path::join(parent, tree.store.node(id).name());
            let node = (!self.is_changing(&path)).then(|| NodeSummary::of(tree, id));
            (path, node)
        });
        pending.chain(applied)
    }

    pub fn set_node(&mut self, zxid: Zxid, path: &str, value: Option<NodeSummary>) {
        work::count(1);
        let (hash, pending) = (self.hasher.hash(path.as_bytes()), Pending { zxid, value });
        let (entry, before) = match self.nodes.entry(hash, |entry| *entry.path == *path, |entry| entry.hash) {
            Entry::Occupied(entry) => {
                let entry = entry.into_mut();
                let before = std::mem::replace(&mut entry.pending, pending);
                (entry, Some(before))
            }
            Entry::Vacant(entry) => (entry.insert(NodeEntry { hash, path: path.into(), pending }).into_mut(), None),
        };
        if before.as_ref().is_none_or(|before| before.zxid != zxid) {
            if let Some(by_depth) = &mut self.by_depth {
                by_depth.insert(with_depth(&entry.path));
            }
            self.path_bytes += path.len();
            self.touched.push_back((zxid, Touched::Node { hash, path_length: path.len() }));
            if self.keeps_undo {
                self.undo.push((entry.path.clone(), before));
            }
        }
    }

    pub fn add_ephemeral(&mut self, zxid: Zxid, session: SessionId, path: &str) {
        let path = Arc::<str>::from(path);
        self.ephemerals.insert((session, path.clone(), zxid));
        self.touched.push_back((zxid, Touched::Ephemeral(session, path)));
    }

    /// Every path at which a proposal creates a node for the session. It may have been deleted since.
    pub fn ephemeral_paths(&self, session: SessionId) -> Vec<Arc<str>> {
        let onwards = self.ephemerals.range((session, Arc::from(""), Zxid::ZERO)..);
        onwards.take_while(|(owner, ..)| *owner == session).map(|(_, path, _)| path.clone()).collect()
    }

    pub fn session(&self, tree: &Tree, id: SessionId) -> Option<Session> {
        self.sessions.get(&id).map_or_else(|| tree.session(id).copied(), |pending| pending.value)
    }

    pub fn set_session(&mut self, zxid: Zxid, id: SessionId, value: Option<Session>) {
        self.sessions.insert(id, Pending { zxid, value });
        self.touched.push_back((zxid, Touched::Session(id)));
    }

    pub fn checker<'a>(&'a self, tree: &'a Tree) -> AccessChecker<'a> {
        AccessChecker {
            policy: &tree.policy,
            access: self.access.as_ref().map_or(&tree.access, |pending| &pending.value),
            tree,
        }
    }

    pub fn set_access(&mut self, zxid: Zxid, value: Access) {
        self.access = Some(Pending { zxid, value });
    }

    /// A node's content goes from one to the other. `None` is no node.
    #[inline]
    pub fn charge(
        &mut self,
        tree: &Tree,
        zxid: Zxid,
        path: &str,
        before: Option<Content<'_>>,
        after: Option<Content<'_>>,
    ) {
        let access = self.access.as_ref().map_or(&*tree.access, |pending| &pending.value);
        if let Some(tenant) = access.tenants().at(path) {
            let stored = self.usage.stored(tree, tenant) + StorageUsage::change(&tenant.root, path, before, after);
            self.usage.set(zxid, tenant, stored);
        }
    }

    /// Checks such a change against the limits of the caller's tenant.
    #[inline]
    pub fn check_limits(
        &mut self,
        tree: &Tree,
        caller: &Identities,
        path: &str,
        contents: (Option<Content<'_>>, Content<'_>),
        siblings: u32,
    ) -> Result<(), ErrorCode> {
        let access = self.access.as_ref().map_or(&*tree.access, |pending| &pending.value);
        caller.tenant(access).map_or(Ok(()), |caller| self.usage.check(tree, caller.tenant, path, contents, siblings))
    }

    /// What will be stored under a root that no tenant has yet.
    pub fn measure(&self, tree: &Tree, root: &str) -> StorageUsage {
        let changing = self.nodes.iter().filter(|entry| is_within(&entry.path, root));
        changing.fold(tenants::measure(&tree.store, root), |sum, NodeEntry { path, pending, .. }| {
            let before = tree.store.find(path).map(|id| Content::of(&tree.store, id));
            sum + StorageUsage::change(root, path, before, pending.value.as_ref().map(NodeSummary::content))
        })
    }

    /// Keeps the node changes made since the last call of this or [`Self::roll_back`].
    pub fn clear_undo(&mut self) {
        self.keeps_undo = true;
        self.undo.clear();
        self.usage.clear_undo();
    }

    pub fn roll_back(&mut self) {
        self.usage.roll_back();
        for (path, before) in self.undo.drain(..).rev() {
            let entry = self.nodes.find_entry(self.hasher.hash(path.as_bytes()), |entry| entry.path == path);
            let mut entry = entry.ok().expect("this proposal set it");
            match before {
                Some(pending) => entry.get_mut().pending = pending,
                None => unindex(&mut self.by_depth, &entry.remove().0.path),
            }
        }
    }

    pub fn forget_applied(&mut self, applied: Zxid) {
        while let Some((zxid, touched)) = self.touched.pop_front_if(|(zxid, _)| *zxid <= applied) {
            match touched {
                Touched::Node { hash, path_length } => {
                    self.path_bytes -= path_length;
                    // Should two paths have one hash, each has its own turn here, and it matters not which goes first.
                    let is_applied = |entry: &NodeEntry| entry.hash == hash && entry.pending.zxid <= applied;
                    if let Ok(entry) = self.nodes.find_entry(hash, is_applied) {
                        unindex(&mut self.by_depth, &entry.remove().0.path);
                    }
                }
                Touched::Ephemeral(session, path) => {
                    self.ephemerals.remove(&(session, path, zxid));
                }
                Touched::Session(id) => {
                    if self.sessions.get(&id).is_some_and(|pending| pending.zxid <= applied) {
                        self.sessions.remove(&id);
                    }
                }
            }
        }
        self.by_depth.take_if(|by_depth| by_depth.is_empty());
        self.usage.forget_applied(applied);
        self.growth.forget_applied(applied);
        self.access.take_if(|pending| pending.zxid <= applied);
    }
}

fn with_depth(path: &Arc<str>) -> (usize, Arc<str>) {
    (path.matches('/').count(), path.clone())
}

fn unindex(by_depth: &mut Option<BTreeSet<(usize, Arc<str>)>>, path: &Arc<str>) {
    if let Some(by_depth) = by_depth {
        by_depth.remove(&with_depth(path));
    }
}
