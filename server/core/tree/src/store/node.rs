//! One node: what it holds, its `Stat`, and its share of the digest.

use quorate_wire::{SessionId, Stat};
use quorate_zxid::Zxid;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::acls::AclId;
use super::contents::{Place, Run};
use super::nodes::Nodes;
use crate::txn::Kind;

/// A slot in the slab. It differs between members, so it must never decide anything that a client can see.
pub(crate) type NodeId = u32;

pub(crate) const ROOT: NodeId = 0;

/// A node's history. Snapshots store it as it is, so its fields and their order are fixed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    pub czxid: Zxid,
    pub mzxid: Zxid,
    pub pzxid: Zxid,
    pub ctime: i64,
    pub mtime: i64,
    pub version: i32,
    pub aversion: i32,
    /// Children ever created, which is also the next sequence number.
    pub created: i32,
}

impl History {
    pub fn starting(zxid: Zxid, time_ms: i64) -> Self {
        Self { czxid: zxid, mzxid: zxid, pzxid: zxid, ctime: time_ms, mtime: time_ms, ..Self::default() }
    }

    #[inline]
    pub(crate) fn stat(&self, kind: Kind, children: u32, data_length: usize) -> Stat {
        let History { czxid, mzxid, pzxid, ctime, mtime, version, aversion, created } = *self;
        let num_children = children.cast_signed();
        Stat {
            czxid: czxid.0.cast_signed(),
            mzxid: mzxid.0.cast_signed(),
            ctime,
            mtime,
            version,
            // Creates plus deletes, but for built-in children, which were never created.
            cversion: created.wrapping_mul(2).wrapping_sub(num_children),
            aversion,
            ephemeral_owner: if let Kind::Ephemeral(owner) = kind { owner } else { SessionId::NONE },
            data_length: data_length as i32,
            num_children,
            pzxid: pzxid.0.cast_signed(),
        }
    }
}

/// What every node has, in a fixed size.
#[derive(Clone)]
pub(crate) struct Slot {
    pub(super) czxid: Zxid,
    pub(super) mzxid: Zxid,
    pub(super) ctime: i64,
    pub(super) mtime: i64,
    pub(super) version: i32,
    pub acl: AclId,
    pub parent: NodeId,
    /// Siblings form a ring, in order of creation.
    pub next: NodeId,
    pub(super) previous: NodeId,
    pub(super) branch: u32,
    pub(super) place: Place,
}

pub(super) const NO_BRANCH: u32 = u32::MAX;

/// What a node needs only once it has had a child or a change of ACL. Most nodes never do.
#[derive(Clone, Copy)]
pub(super) struct Branch {
    pub pzxid: Zxid,
    /// Cached, since each child's hash follows from it.
    path_hash: u64,
    pub created: i32,
    pub aversion: i32,
    /// Meaningful only while there are children.
    pub first_child: NodeId,
    pub children: u32,
    pub descendants: u32,
}

// `footprint.rs` charges for these sizes.
const _: () = assert!(size_of::<Option<Slot>>() <= 64 && size_of::<Option<Branch>>() <= 48);

impl Branch {
    pub fn of_leaf(czxid: Zxid, path_hash: u64) -> Self {
        Self { pzxid: czxid, path_hash, created: 0, aversion: 0, first_child: ROOT, children: 0, descendants: 0 }
    }

    pub fn is_of_leaf(&self, czxid: Zxid) -> bool {
        self.children == 0 && self.descendants == 0 && (self.pzxid, self.created, self.aversion) == (czxid, 0, 0)
    }
}

pub(super) fn child_path_hash(parent: u64, name: &[u8]) -> u64 {
    xxh3_64_with_seed(name, parent)
}

/// Reads one node, wherever its parts are.
#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    nodes: &'a Nodes,
    pub slot: &'a Slot,
}

impl<'a> Node<'a> {
    #[inline]
    pub(super) fn new(nodes: &'a Nodes, slot: &'a Slot) -> Self {
        Self { nodes, slot }
    }

    #[inline(always)]
    pub(super) fn run(self) -> Run<'a> {
        self.nodes.contents.get(self.slot.place)
    }

    #[inline(always)]
    fn branch(self) -> Option<&'a Branch> {
        (self.slot.branch != NO_BRANCH).then(|| &self.nodes.branches[self.slot.branch])
    }

    #[inline(always)]
    pub fn name_bytes(self) -> &'a [u8] {
        self.run().name()
    }

    #[inline]
    pub fn name_length(self) -> usize {
        self.run().name_length
    }

    #[inline(always)]
    pub fn name(self) -> &'a str {
        str::from_utf8(self.name_bytes()).expect("a name is stored from text")
    }

    #[inline(always)]
    pub fn data(self) -> Option<&'a [u8]> {
        self.run().data()
    }

    #[inline]
    pub fn data_length(self) -> usize {
        self.run().data_length()
    }

    #[inline]
    pub fn kind(self) -> Kind {
        self.nodes.contents.kind(self.slot.place)
    }

    /// The first child, which is meaningless if there is none, and the number of children.
    #[inline]
    pub(super) fn ring(self) -> (NodeId, u32) {
        self.branch().map_or((ROOT, 0), |branch| (branch.first_child, branch.children))
    }

    #[inline]
    pub fn children(self) -> u32 {
        self.ring().1
    }

    #[inline]
    pub fn first_child(self) -> Option<NodeId> {
        let (first, count) = self.ring();
        (count > 0).then_some(first)
    }

    pub fn descendants(self) -> u32 {
        self.branch().map_or(0, |branch| branch.descendants)
    }

    #[inline]
    pub fn history(self) -> History {
        let Slot { czxid, mzxid, ctime, mtime, version, .. } = *self.slot;
        let (pzxid, aversion, created) = self.branch().map_or((czxid, 0, 0), |it| (it.pzxid, it.aversion, it.created));
        History { czxid, mzxid, pzxid, ctime, mtime, version, aversion, created }
    }

    #[inline(always)]
    pub fn stat(self) -> Stat {
        self.history().stat(self.kind(), self.children(), self.data_length())
    }

    /// The same on every member, unlike the id.
    #[inline]
    pub(super) fn path_hash(self) -> u64 {
        if let Some(branch) = self.branch() {
            return branch.path_hash;
        }
        // Every parent has a branch. Only a childless root, which names itself as its parent, finds none.
        let parent = self.nodes.node(self.slot.parent).branch().map_or(0, |parent| parent.path_hash);
        child_path_hash(parent, self.name_bytes())
    }

    /// The share of the tree's digest that a setData changes.
    pub(super) fn data_digest(self, path_hash: u64) -> u64 {
        let (run, Slot { mzxid, mtime, version, .. }) = (self.run(), self.slot);
        let data = xxh3_64_with_seed(run.name_and_data(), path_hash);
        hash_words([data, mzxid.0, *mtime as u64, *version as u64, run.data().is_none().into()])
    }

    /// The rest. It leaves the data out, so that a parent's size does not slow down creating its children.
    pub(super) fn shape_digest(self, path_hash: u64, acl_hash: u64) -> u64 {
        let (kind, detail) = match self.kind() {
            Kind::Persistent => (0, 0),
            Kind::Ephemeral(owner) => (1, owner.0 as u64),
            Kind::Container => (2, 0),
            Kind::Ttl { ttl_ms } => (3, ttl_ms as u64),
        };
        let History { czxid, pzxid, ctime, aversion, created, .. } = self.history();
        hash_words([path_hash, acl_hash, kind, detail, czxid.0, pzxid.0, ctime as u64, aversion as u64, created as u64])
    }
}

fn hash_words<const N: usize>(words: [u64; N]) -> u64 {
    xxh3_64_with_seed(words.map(u64::to_le_bytes).as_flattened(), 0)
}
