//! A listing of children that holds the tree's lock for the same time however many there are.

use crate::store::{Chunks, Node, NodeId};
use crate::tree::Tree;

/// One node's children at one moment. Like a snapshot, it shares memory with the live tree and outlives its lock.
pub struct Children {
    nodes: Chunks<Node>,
    parent: NodeId,
}

impl Tree {
    /// Makes no check of permission.
    pub fn children(&self, path: &str) -> Option<Children> {
        Some(Children { parent: self.store.find(path)?, nodes: self.store.nodes().clone() })
    }
}

impl Children {
    /// In order of creation.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let Node { first_child, children, .. } = self.nodes[self.parent];
        let ring = std::iter::successors(Some(first_child), |&id| Some(self.nodes[id].next));
        ring.take(children as usize).map(|id| self.nodes[id].name())
    }
}
