//! What each tenant stores. It follows from the nodes, so it is measured at loading and never written down.

use std::ops::{Add, Sub};

use quorate_wire::{Acl, path};

use super::Tenant;
use crate::footprint;
use crate::store::{NodeId, Store, walk};
use crate::tree::Tree;

/// This much of each ACL counts as part of its node. It covers three entries of the usual kind.
const FREE_ACL_BYTES: usize = 600;

/// An amount, or a change to one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StorageUsage {
    /// Below the root.
    pub nodes: i64,
    /// Their names, all data, and long ACLs. Names and ACLs count, or they would be free storage.
    pub bytes: i64,
}

/// What a node holds beside its name.
#[derive(Clone, Copy)]
pub(crate) struct Content<'a> {
    pub data_length: usize,
    pub acl: &'a [Acl],
}

impl<'a> Content<'a> {
    pub fn of(store: &'a Store, id: NodeId) -> Self {
        Self { data_length: store.node(id).data_length(), acl: store.acl(id) }
    }

    fn bytes(self) -> usize {
        self.data_length + footprint::of_acl(self.acl).saturating_sub(FREE_ACL_BYTES)
    }
}

impl StorageUsage {
    /// The share of one node, which is `None` while it does not exist.
    fn of_node(root: &str, path: &str, content: Option<Content<'_>>) -> Self {
        match (content.map(Content::bytes), path::split(path)) {
            (None, _) => Self::default(),
            (Some(bytes), Some((_, name))) if path != root => Self { nodes: 1, bytes: (name.len() + bytes) as i64 },
            (Some(bytes), _) => Self { nodes: 0, bytes: bytes as i64 },
        }
    }

    /// What it adds when a node's content goes from one to the other.
    pub(crate) fn change(root: &str, path: &str, before: Option<Content<'_>>, after: Option<Content<'_>>) -> Self {
        Self::of_node(root, path, after) - Self::of_node(root, path, before)
    }
}

impl Add for StorageUsage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { nodes: self.nodes + other.nodes, bytes: self.bytes + other.bytes }
    }
}

impl Sub for StorageUsage {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { nodes: self.nodes - other.nodes, bytes: self.bytes - other.bytes }
    }
}

pub(crate) fn measure(store: &Store, root: &str) -> StorageUsage {
    let nodes = store.find(root).into_iter().flat_map(|top| walk(store.nodes(), top));
    nodes.fold(StorageUsage::default(), |sum, (id, depth)| {
        let (nodes, name_bytes) = if depth == 0 { (0, 0) } else { (1, store.node(id).name_bytes().len()) };
        sum + StorageUsage { nodes, bytes: (name_bytes + Content::of(store, id).bytes()) as i64 }
    })
}

impl Tree {
    pub fn stored(&self, tenant: &Tenant) -> StorageUsage {
        self.stored.get(&tenant.root).copied().unwrap_or_default()
    }

    /// Adds a node, as it is now, to its tenant's usage.
    #[inline]
    pub(crate) fn charge_tenant(&mut self, path: &str, id: NodeId) {
        self.update_usage(path, id, Add::add);
    }

    /// Takes a node out of its tenant's usage, before it is changed or deleted.
    #[inline]
    pub(crate) fn refund_tenant(&mut self, path: &str, id: NodeId) {
        self.update_usage(path, id, Sub::sub);
    }

    #[inline]
    fn update_usage(&mut self, path: &str, id: NodeId, combine: fn(StorageUsage, StorageUsage) -> StorageUsage) {
        let Some(Tenant { root, .. }) = self.access.tenants().at(path) else { return };
        if let Some(stored) = self.stored.get_mut(root) {
            *stored = combine(*stored, StorageUsage::of_node(root, path, Some(Content::of(&self.store, id))));
        }
    }
}
