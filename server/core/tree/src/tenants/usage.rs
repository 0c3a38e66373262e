//! What each tenant stores. It follows from the nodes, so it is measured at loading and never written down.

use std::ops::{Add, Sub};

use quorate_wire::path;

use super::Tenant;
use crate::store::{Store, walk};
use crate::tree::Tree;

/// An amount, or a change to one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StorageUsage {
    /// Below the root.
    pub nodes: i64,
    /// Their names and all data. Names count, or they would be free storage.
    pub bytes: i64,
}

impl StorageUsage {
    /// The share of one node, which is `None` while it does not exist.
    pub(crate) fn of_node(root: &str, path: &str, data_length: Option<usize>) -> Self {
        match (data_length, path::split(path)) {
            (None, _) => Self::default(),
            (Some(length), Some((_, name))) if path != root => Self { nodes: 1, bytes: (name.len() + length) as i64 },
            (Some(length), _) => Self { nodes: 0, bytes: length as i64 },
        }
    }

    /// What it adds when a node's data goes from one length to another.
    pub(crate) fn change(root: &str, path: &str, before: Option<usize>, after: Option<usize>) -> Self {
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
        let (nodes, name_bytes) = if depth == 0 { (0, 0) } else { (1, store[id].name_bytes().len()) };
        sum + StorageUsage { nodes, bytes: (name_bytes + store[id].data_length()) as i64 }
    })
}

impl Tree {
    pub fn stored(&self, tenant: &Tenant) -> StorageUsage {
        self.stored.get(&tenant.root).copied().unwrap_or_default()
    }

    /// A node's data went from one length to another. `None` is no node.
    #[inline]
    pub(crate) fn charge_tenant(&mut self, path: &str, before: Option<usize>, after: Option<usize>) {
        let Some(Tenant { root, .. }) = self.access.tenants().at(path) else { return };
        if let Some(stored) = self.stored.get_mut(root) {
            *stored = *stored + StorageUsage::change(root, path, before, after);
        }
    }
}
