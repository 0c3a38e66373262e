//! What the tree takes of a member's memory and disk. The figures are for a 64-bit machine, with the allocator's share.

use std::sync::Arc;

use quorate_wire::Acl;

use crate::acl::cost_bytes;
use crate::tree::Tree;

/// Beside its name and data: its slot, its place in the index, and the header of its allocation.
const NODE_BYTES: usize = 190;
const EPHEMERAL_BYTES: usize = 70;
/// With the leader's record of its expiry.
const SESSION_BYTES: usize = 200;
const ACL_BYTES: usize = 128;
/// At most what a snapshot holds for a node or a session beside names and data.
const STORED_BYTES: usize = 64;

pub(crate) fn of_node(name: &str, data_length: usize, is_ephemeral: bool) -> usize {
    NODE_BYTES + name.len() + data_length + if is_ephemeral { EPHEMERAL_BYTES } else { 0 }
}

pub(crate) fn of_acl(list: &[Acl]) -> usize {
    list.iter().map(|acl| ACL_BYTES + cost_bytes(acl)).sum()
}

impl Tree {
    /// About how many bytes of memory it takes. It is kept up to date, so asking costs nothing.
    pub fn footprint(&self) -> usize {
        let totals = self.totals();
        self.store.held_bytes() + totals.nodes * NODE_BYTES + totals.ephemerals * EPHEMERAL_BYTES + self.session_bytes()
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

    /// A node's data without a copy: it starts at that offset. Makes no check of permission.
    pub fn shared_data(&self, path: &str) -> Option<(usize, Arc<[u8]>)> {
        Some(self.store.shared_bytes(self.store.find(path)?))
    }
}
