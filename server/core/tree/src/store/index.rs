//! Finds a child by its parent and name. It is never iterated, so its key affects nothing but speed.

use std::hash::Hasher;

use hashbrown::HashTable;
use siphasher::sip::SipHasher13;

use super::node::NodeId;
use crate::tree::HashKey;

/// A table stalls its writer while it grows. Many small ones keep each stall short.
const SHARDS: usize = 256;

pub(super) struct ChildIndex {
    /// Keyed, so that clients cannot choose names that collide.
    hasher: SipHasher13,
    shards: Vec<HashTable<Entry>>,
}

/// Keeps part of the hash, so that growing a table does not visit every node.
struct Entry {
    tag: u32,
    node: NodeId,
}

#[derive(Clone, Copy)]
pub(super) struct Position {
    shard: usize,
    tag: u32,
}

/// The table takes a bucket from a hash's low bits, and a filter from its high ones.
fn spread(tag: u32) -> u64 {
    u64::from(tag) << 32 | u64::from(tag)
}

impl ChildIndex {
    pub fn new(key: &HashKey) -> Self {
        Self { hasher: SipHasher13::new_with_key(key), shards: (0..SHARDS).map(|_| HashTable::new()).collect() }
    }

    #[inline]
    pub fn position(&self, parent: NodeId, name: &[u8]) -> Position {
        let mut hasher = self.hasher;
        hasher.write_u64(parent.into());
        hasher.write(name);
        let hash = hasher.finish();
        Position { shard: (hash >> 32) as usize % SHARDS, tag: hash as u32 }
    }

    #[inline]
    pub fn find(&self, Position { shard, tag }: Position, is_it: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        self.shards[shard].find(spread(tag), |entry| entry.tag == tag && is_it(entry.node)).map(|entry| entry.node)
    }

    pub fn insert(&mut self, Position { shard, tag }: Position, node: NodeId) {
        self.shards[shard].insert_unique(spread(tag), Entry { tag, node }, |entry| spread(entry.tag));
    }

    pub fn remove(&mut self, Position { shard, tag }: Position, node: NodeId) {
        self.shards[shard].find_entry(spread(tag), |entry| entry.node == node).ok().expect("indexed").remove();
    }
}
