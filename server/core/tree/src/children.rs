//! A listing of children that holds the tree's lock for the same time however many there are.

use std::sync::Arc;

use crate::identities::Identities;
use crate::store::{NodeId, Nodes};
use crate::tenants::Names;
use crate::tree::Tree;

/// One node's children at one moment. Like a snapshot, it shares memory with the live tree and outlives its lock.
pub struct Children {
    nodes: Arc<Nodes>,
    parent: NodeId,
    hidden: Option<Names>,
}

impl Tree {
    /// Makes no check of permission.
    pub fn children(&self, path: &str) -> Option<Children> {
        Some(Children { parent: self.store.find(path)?, nodes: self.store.nodes().share(), hidden: None })
    }

    /// The same, without those that are hidden from the caller.
    pub fn children_for(&self, caller: &Identities, path: &str) -> Option<Children> {
        let all = self.children(path)?;
        Some(Children { hidden: self.hidden_children(caller, all.parent).cloned(), ..all })
    }
}

impl Children {
    /// In order of creation.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let names = self.nodes.child_names(self.parent);
        names.filter(|name| self.hidden.as_ref().is_none_or(|hidden| !hidden.contains(*name)))
    }
}
