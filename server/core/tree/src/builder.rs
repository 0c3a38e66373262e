//! Makes a tree from a list of its sessions and nodes.

use quorate_wire::{Acl, SessionId};

use crate::quota::QUOTA_PATH;
use crate::session::Session;
use crate::snapshot::DecodeError;
use crate::store::{History, NewNode, NodeId, ROOT};
use crate::tree::{BUILT_IN_PATHS, HashKey, Policy, Tree};
use crate::txn::Kind;

/// One node in a list that has parents first. The root has depth 0 and an empty name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeRecord<'a> {
    pub depth: u32,
    pub name: &'a str,
    pub data: Option<&'a [u8]>,
    pub acl: &'a [Acl],
    pub kind: Kind,
    pub history: History,
}

/// Takes the sessions first, and then every node, the built-in ones included.
pub struct Builder {
    pub(crate) tree: Tree,
    /// The latest node, after all of its ancestors.
    ancestors: Vec<NodeId>,
}

impl Builder {
    pub fn new(policy: Policy, hash_key: HashKey) -> Self {
        Self { tree: Tree::without_nodes(policy, hash_key), ancestors: Vec::new() }
    }

    pub fn session(&mut self, id: SessionId, session: Session) {
        self.tree.set_session(id, Some(session));
    }

    /// The node's parent is the latest node whose depth is one less.
    pub fn node(&mut self, record: NodeRecord<'_>) -> Result<(), DecodeError> {
        let NodeRecord { depth, name, data, acl, kind, history } = record;
        let acl = self.tree.store.intern(acl);
        self.add(depth as usize, NewNode { name, data, acl, kind, history })
    }

    pub(crate) fn add(&mut self, depth: usize, new: NewNode<'_>) -> Result<(), DecodeError> {
        let id = match depth.checked_sub(1).map(|above| self.ancestors.get(above)) {
            None if self.ancestors.is_empty() && new.name.is_empty() && new.kind == Kind::Persistent => {
                self.tree.store.load_root(new);
                ROOT
            }
            Some(Some(&parent)) if self.tree.can_hold(parent, new.name, new.kind) => self.tree.store.load(parent, new),
            _ => return Err(DecodeError::Damaged("a node has no place in the tree")),
        };
        self.ancestors.truncate(depth);
        self.ancestors.push(id);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Tree, DecodeError> {
        const INCOMPLETE: DecodeError = DecodeError::Damaged("a built-in node is missing");
        let store = &mut self.tree.store;
        if self.ancestors.is_empty() {
            return Err(INCOMPLETE);
        }
        store.finish_loading();
        if !BUILT_IN_PATHS
            .iter()
            .all(|path| store.find(path).is_some_and(|id| store.node(id).kind() == Kind::Persistent))
        {
            return Err(INCOMPLETE);
        }
        store.quota_root = store.find(QUOTA_PATH).ok_or(INCOMPLETE)?;
        Ok(self.tree)
    }
}
