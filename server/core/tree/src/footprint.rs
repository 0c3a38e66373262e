//! What the tree takes of a member's memory and disk. The figures are for a 64-bit machine, with the allocator's share.

use std::sync::Arc;

use quorate_wire::Acl;

use crate::acl::cost_bytes;
use crate::store::content_footprint;
use crate::tree::Tree;
use crate::txn::Kind;

/// Beside its name and data: its slot, and its place in the index.
const NODE_BYTES: usize = 81;
/// For a node that has had a child or a change of ACL.
pub(crate) const BRANCH_BYTES: usize = 50;
/// For a node that is ephemeral, or is a container or TTL node with no children.
const LIFETIME_BYTES: usize = 80;
/// With the leader's record of its expiry.
const SESSION_BYTES: usize = 200;
const ACL_BYTES: usize = 128;
/// At most what a snapshot holds for a node or a session beside names and data.
const STORED_BYTES: usize = 64;

/// The allocator adds up to this much to a request, in case it has to align the block.
pub(crate) const ALIGNMENT_SLACK: usize = 8;

/// The size of the block that a request gets. The allocator has four sizes for each power of two, and never touches the pages that a
/// large one leaves unused.
pub(crate) fn allocation(bytes: usize) -> usize {
    let bytes = bytes + ALIGNMENT_SLACK;
    bytes.next_multiple_of((bytes.next_power_of_two() / 8).clamp(16, 4096))
}

/// That block, with its share of the allocator's own records.
pub(crate) fn of_allocation(bytes: usize) -> usize {
    allocation(bytes) + allocation(bytes) / 128
}

pub(crate) fn of_node(kind: Kind, name: &str, data_length: usize) -> usize {
    let lifetime = if kind == Kind::Persistent { 0 } else { LIFETIME_BYTES };
    NODE_BYTES + lifetime + content_footprint(kind, name.len(), data_length)
}

pub(crate) fn of_acl(list: &[Acl]) -> usize {
    list.iter().map(|acl| ACL_BYTES + cost_bytes(acl)).sum()
}

impl Tree {
    /// About how many bytes of memory it takes. It is kept up to date, so asking costs nothing.
    pub fn footprint(&self) -> usize {
        let store = &self.store;
        let fixed = self.totals().nodes * NODE_BYTES + store.branch_count() * BRANCH_BYTES;
        fixed + store.content_footprint() + store.lifetime_count() * LIFETIME_BYTES + self.session_bytes()
    }

    /// The sessions' part of [`Tree::footprint`].
    pub fn session_bytes(&self) -> usize {
        self.totals().sessions * SESSION_BYTES
    }

    /// What deleted nodes still take beside [`Tree::footprint`], until new ones take their places.
    pub fn vacant_bytes(&self) -> usize {
        self.store.vacant_bytes()
    }

    /// About how many bytes a snapshot of it takes.
    pub fn snapshot_bytes(&self) -> usize {
        let totals = self.totals();
        self.store.held_bytes() + (totals.nodes + totals.sessions) * STORED_BYTES
    }

    /// Rises by whatever the tree copies or drops while a snapshot or a reply still holds it.
    pub fn copied_bytes(&self) -> u64 {
        self.store.copied_bytes()
    }

    /// A node's data without a copy: it starts at that offset. Short data, up to about 1 KiB, cannot be shared. Makes no
    /// check of permission.
    pub fn shared_data(&self, path: &str) -> Option<(usize, Arc<[u8]>)> {
        self.store.shared_bytes(self.store.find(path)?)
    }
}
