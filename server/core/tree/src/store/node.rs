//! One node: what it holds, its `Stat`, and its share of the digest.

use std::sync::Arc;

use quorate_wire::{SessionId, Stat};
use quorate_zxid::Zxid;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::acls::AclId;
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

#[derive(Clone)]
pub(crate) struct Node {
    /// The name and then the data, in one allocation.
    pub(super) bytes: Arc<[u8]>,
    pub(super) name_length: u32,
    pub(super) null_data: bool,
    pub kind: Kind,
    pub history: History,
    /// The same on every member, unlike the id.
    pub(super) path_hash: u64,
    pub acl: AclId,
    pub parent: NodeId,
    /// Meaningful only while there are children. Siblings form a ring, in order of creation.
    pub first_child: NodeId,
    pub next: NodeId,
    pub(super) previous: NodeId,
    pub children: u32,
    pub descendants: u32,
}

// Memory for each node is this, its bytes, and about twenty for the index.
const _: () = assert!(size_of::<Option<Node>>() <= 136);

impl Node {
    pub fn name_bytes(&self) -> &[u8] {
        &self.bytes[..self.name_length as usize]
    }

    pub fn name(&self) -> &str {
        str::from_utf8(self.name_bytes()).expect("a name is stored from text")
    }

    pub fn data(&self) -> Option<&[u8]> {
        (!self.null_data).then(|| &self.bytes[self.name_length as usize..])
    }

    pub fn data_length(&self) -> usize {
        self.bytes.len() - self.name_length as usize
    }

    pub fn stat(&self) -> Stat {
        self.history.stat(self.kind, self.children, self.data_length())
    }

    /// The share of the tree's digest that a setData changes.
    pub(super) fn data_digest(&self) -> u64 {
        let data = xxh3_64_with_seed(&self.bytes, self.path_hash);
        let History { mzxid, mtime, version, .. } = self.history;
        hash_words([data, mzxid.0, mtime as u64, version as u64, self.null_data.into()])
    }

    /// The rest. It leaves the data out, so that a parent's size does not slow down creating its children.
    pub(super) fn shape_digest(&self, acl_hash: u64) -> u64 {
        let (kind, detail) = match self.kind {
            Kind::Persistent => (0, 0),
            Kind::Ephemeral(owner) => (1, owner.0 as u64),
            Kind::Container => (2, 0),
            Kind::Ttl { ttl_ms } => (3, ttl_ms as u64),
        };
        let History { czxid, pzxid, ctime, aversion, created, .. } = self.history;
        hash_words([
            self.path_hash,
            acl_hash,
            kind,
            detail,
            czxid.0,
            pzxid.0,
            ctime as u64,
            aversion as u64,
            created as u64,
        ])
    }
}

fn hash_words<const N: usize>(words: [u64; N]) -> u64 {
    xxh3_64_with_seed(words.map(u64::to_le_bytes).as_flattened(), 0)
}
