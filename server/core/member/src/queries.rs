//! What other threads can ask of the tree. Each query holds the tree's lock for a bounded time, and returns either a
//! copy or a copy-on-write view.

use std::sync::Arc;

use quorate_tree::{
    Access, CONFIG_PATH, Children, Kind, NodeView, QuotaReport, Session, Snapshot, StorageUsage, Tenant, Totals,
};
use quorate_wire::{Acl, ErrorCode, Perms, Read, Response, SessionId, Stat};
use quorate_zab::Zxid;

use crate::{Principal, Shared};

/// Part of the tree at one moment. While it lives, the tree copies what it changes.
pub struct TreeView<T> {
    pub view: T,
    /// [`Shared::copied_bytes`] at that moment.
    pub copied_bytes: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct NodeInfo {
    pub stat: Stat,
    pub kind: Kind,
    /// What the ACL grants to `world:anyone`.
    pub world: Perms,
}

/// All that a client could read of one node.
pub struct NodeContents {
    pub info: NodeInfo,
    pub data: Option<Vec<u8>>,
    /// As `getAcl` gives it, with digests hidden from those who may not administer the node.
    pub acl: Vec<Acl>,
    pub children: TreeView<Children>,
}

/// How much a principal may know of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Hidden,
    /// It shows in a listing of its parent, but cannot be read.
    NameOnly,
    Readable,
}

impl NodeInfo {
    fn of(node: NodeView<'_>) -> Self {
        let world = node.acl.iter().filter(|entry| entry.scheme == "world").fold(0, |all, entry| all | entry.perms.0);
        Self { stat: node.stat, kind: node.kind, world: Perms(world) }
    }
}

/// Queries that check no permission.
impl Shared {
    /// The last entry applied.
    pub fn last_zxid(&self) -> Zxid {
        self.applied.read().zxid
    }

    /// The last zxid as clients see it, which is Apache's while that leads.
    pub fn client_zxid(&self) -> Zxid {
        self.applied.read().client_zxid()
    }

    /// Whether Apache ZooKeeper leads.
    pub fn is_bridged(&self) -> bool {
        self.tree().is_bridged()
    }

    pub fn guessable_sessions(&self) -> usize {
        self.tree().guessable_sessions()
    }

    pub fn digest(&self) -> u64 {
        self.tree().digest()
    }

    pub fn totals(&self) -> Totals {
        self.tree().totals()
    }

    /// About what a snapshot would take on disk.
    pub fn snapshot_bytes(&self) -> u64 {
        self.tree().snapshot_bytes() as u64
    }

    /// How much the tree has ever copied because a view or a snapshot shared it.
    pub fn copied_bytes(&self) -> u64 {
        self.tree().copied_bytes()
    }

    /// The managed users and the tenants.
    pub fn access(&self) -> Arc<Access> {
        self.tree().shared_access()
    }

    pub fn stored_by(&self, tenant: &Tenant) -> StorageUsage {
        self.tree().stored(tenant)
    }

    pub fn quotas(&self) -> Vec<QuotaReport> {
        self.tree().quotas()
    }

    pub fn session(&self, id: SessionId) -> Option<Session> {
        self.tree().session(id).copied()
    }

    /// The data of `/zookeeper/config`.
    pub fn configuration_text(&self) -> Option<String> {
        Some(String::from_utf8_lossy(self.tree().node(CONFIG_PATH)?.data?).into_owned())
    }

    pub fn node_info(&self, path: &str) -> Option<NodeInfo> {
        self.tree().node(path).map(NodeInfo::of)
    }

    pub fn children(&self, path: &str) -> Option<Children> {
        self.tree().children(path)
    }

    /// Whether the boundary between tenants lets an anonymous client access the path.
    pub fn is_visible_to_all(&self, path: &str) -> bool {
        self.tree().is_visible_to_all(path)
    }

    pub fn view(&self) -> TreeView<Snapshot> {
        let tree = self.tree();
        TreeView { view: tree.snapshot(), copied_bytes: tree.copied_bytes() }
    }

    /// Lets a test compare the live tree with its model. No write is applied while the result is held.
    #[cfg(feature = "testing")]
    pub fn locked_tree(&self) -> impl std::ops::Deref<Target = quorate_tree::Tree> {
        self.tree()
    }

    /// Lets a test tell when a freeze has reached its second step.
    #[cfg(feature = "testing")]
    pub fn is_draining(&self) -> bool {
        self.is_freezing.load(std::sync::atomic::Ordering::Relaxed)
    }
}

/// Queries on behalf of a principal. Each checks and reads in one hold of the lock, so an ACL cannot change between.
impl Shared {
    pub fn read_node_info(&self, principal: &Principal, path: &str) -> Result<NodeInfo, ErrorCode> {
        let tree = self.tree();
        principal.check_read(&tree, path)?;
        tree.node_for(&principal.identities, path).map(NodeInfo::of).ok_or(ErrorCode::NoNode)
    }

    pub fn read_node(&self, principal: &Principal, path: &str) -> Result<NodeContents, ErrorCode> {
        let tree = self.tree();
        principal.check_read(&tree, path)?;
        let caller = &principal.identities;
        let (node, view) = tree.node_for(caller, path).zip(tree.children_for(caller, path)).ok_or(ErrorCode::NoNode)?;
        let acl = match tree.read(&Read::GetAcl { path: path.into() }, SessionId::NONE, caller)? {
            Response::Acl { acl, .. } => acl,
            _ => Vec::new(),
        };
        let children = TreeView { view, copied_bytes: tree.copied_bytes() };
        Ok(NodeContents { info: NodeInfo::of(node), data: node.data.map(<[u8]>::to_vec), acl, children })
    }

    /// Whether the principal could learn of this path by listing its way down from its home.
    pub fn may_find(&self, principal: &Principal, path: &str) -> bool {
        principal.may_find(&self.tree(), path)
    }

    /// For a node that was found in a [`TreeView`], `viewed_acl` is the ACL that it had there: what it held then is
    /// readable only if that is still its ACL.
    pub fn visibility(&self, principal: &Principal, path: &str, viewed_acl: Option<&[Acl]>) -> Visibility {
        let tree = self.tree();
        // If it has gone, its ancestors may have too, and with them the ACLs that would have hidden it.
        let Some(node) = tree.node(path).filter(|_| principal.may_find(&tree, path)) else { return Visibility::Hidden };
        let is_readable = principal.check_read(&tree, path).is_ok() && viewed_acl.is_none_or(|acl| acl == node.acl);
        if is_readable { Visibility::Readable } else { Visibility::NameOnly }
    }
}
