//! The tree itself: its sessions, its digest, and what can be asked of it directly.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use quorate_wire::password::apache_session_password;
use quorate_wire::{Acl, Perms, SessionId, Stat, path};

use crate::access::Access;
use crate::acl::AccessChecker;
use crate::bridge::BridgeState;
use crate::identities::Identities;
use crate::quota::QUOTA_PATH;
use crate::session::{Session, Sessions};
use crate::store::{EphemeralCursor, History, NewNode, NodeId, ROOT, Store, hash_of};
use crate::tenants::{Hidden, StorageUsage};
use crate::txn::Kind;

pub const CONFIG_PATH: &str = "/zookeeper/config";

/// The nodes that every tree has, and that cannot be deleted.
pub(crate) const BUILT_IN_PATHS: [&str; 4] = ["/", "/zookeeper", QUOTA_PATH, CONFIG_PATH];

/// A random secret that keeps clients from choosing names that collide. Nothing observable depends on it.
pub type HashKey = [u8; 16];

/// One member's settings. They affect reads and planning, never what a transaction does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// `skipACL`
    pub skip_acl: bool,
    /// `extendedTypesEnabled`
    pub ttl_enabled: bool,
    /// `enforceQuota`
    pub enforce_quota: bool,
    /// Whether ACLs may use the `sasl` scheme. They also may while there are managed users.
    pub sasl_enabled: bool,
    /// Whether ACLs may use the `x509` scheme.
    pub x509_enabled: bool,
}

/// Decides which containers and TTL nodes have expired.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CleanupCriteria {
    pub now_ms: i64,
    /// How long a container may wait for its first child. `None` is for ever.
    pub never_used_ms: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Totals {
    /// Counted as ZooKeeper counts, with the root twice.
    pub nodes: usize,
    pub ephemerals: usize,
    pub sessions: usize,
    /// The length of all paths and data.
    pub data_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeView<'a> {
    pub data: Option<&'a [u8]>,
    pub acl: &'a [Acl],
    pub stat: Stat,
    pub kind: Kind,
}

/// The state that committed transactions have built.
pub struct Tree {
    pub(crate) policy: Policy,
    pub(crate) hash_key: HashKey,
    pub(crate) store: Store,
    pub(crate) sessions: Sessions,
    pub(crate) access: Arc<Access>,
    /// By tenant's root.
    pub(crate) stored: BTreeMap<Arc<str>, StorageUsage>,
    pub(crate) hidden: Hidden,
    pub(crate) bridge: Option<BridgeState>,
    guessable_sessions: usize,
    sessions_digest: u64,
    access_digest: u64,
}

impl Tree {
    /// A tree with only the built-in nodes.
    pub fn new(policy: Policy, hash_key: HashKey) -> Self {
        let mut tree = Self::without_nodes(policy, hash_key);
        let store = &mut tree.store;
        let acl = store.intern(&Acl::open());
        let built_in =
            |name| NewNode { name, data: Some(&[]), acl, kind: Kind::Persistent, history: History::default() };
        store.load_root(built_in(""));
        let zookeeper = store.insert(ROOT, built_in("zookeeper"));
        let config = store.insert(zookeeper, built_in("config"));
        store.quota_root = store.insert(zookeeper, built_in("quota"));
        store.set_acl(config, &[Acl::anyone(Perms::READ)], -1);
        tree
    }

    pub(crate) fn without_nodes(policy: Policy, hash_key: HashKey) -> Self {
        Self {
            policy,
            hash_key,
            store: Store::new(&hash_key),
            sessions: Sessions::default(),
            access: Arc::default(),
            stored: BTreeMap::new(),
            hidden: Hidden::default(),
            bridge: None,
            guessable_sessions: 0,
            sessions_digest: 0,
            access_digest: hash_of(&Access::default()),
        }
    }

    /// Equal on members that have applied the same transactions. It is kept up to date, so asking costs nothing.
    pub fn digest(&self) -> u64 {
        self.store.digest().wrapping_add(self.sessions_digest).wrapping_add(self.access_version())
    }

    /// Changes whenever the users or the tenants do.
    pub fn access_version(&self) -> u64 {
        self.access_digest.wrapping_add(self.tenants().digest())
    }

    pub fn totals(&self) -> Totals {
        Totals {
            nodes: self.store.node(ROOT).descendants() as usize + 2,
            ephemerals: self.store.ephemeral_count(),
            sessions: self.sessions.count(),
            data_bytes: self.store.bytes(),
        }
    }

    /// Looks at a node with no check of permission.
    pub fn node(&self, path: &str) -> Option<NodeView<'_>> {
        let id = self.store.find(path)?;
        let node = self.store.node(id);
        Some(NodeView { data: node.data(), acl: self.store.acl(id), stat: node.stat(), kind: node.kind() })
    }

    /// Whether `acl` grants the caller any of `perms`.
    pub fn permits(&self, caller: &Identities, perms: Perms, acl: &[Acl]) -> bool {
        self.checker().permits(caller, perms, acl)
    }

    pub fn access(&self) -> &Access {
        &self.access
    }

    /// The same, to be read after the tree's lock is released.
    pub fn shared_access(&self) -> Arc<Access> {
        self.access.clone()
    }

    pub fn session(&self, id: SessionId) -> Option<&Session> {
        self.sessions.get(id)
    }

    /// In order of id.
    pub fn sessions(&self) -> impl Iterator<Item = (SessionId, &Session)> {
        self.sessions.iter()
    }

    /// How many have Apache's kind of password, which follows from the id.
    pub fn guessable_sessions(&self) -> usize {
        self.guessable_sessions
    }

    /// The same as [`Tree::sessions`], from this id on.
    pub fn sessions_from(&self, first: SessionId) -> impl Iterator<Item = (SessionId, &Session)> {
        self.sessions.iter_from(first)
    }

    /// The paths of a session's ephemeral nodes, oldest first.
    pub fn ephemerals(&self, session: SessionId) -> impl Iterator<Item = String> {
        self.store.owned_by(session).map(|id| self.store.path(id))
    }

    /// The same after one that an earlier call gave for this session, at no cost for those before it.
    pub fn ephemerals_after(
        &self,
        session: SessionId,
        after: Option<EphemeralCursor>,
    ) -> impl Iterator<Item = (EphemeralCursor, String)> {
        self.store.owned_after(session, after).map(|(cursor, id)| (cursor, self.store.path(id)))
    }

    /// Paths to offer to [`Planner::clean_up`](crate::Planner::clean_up). Only those are visited.
    pub fn cleanup_candidates(&self, criteria: CleanupCriteria) -> impl Iterator<Item = String> {
        self.store.expired(criteria).map(|id| self.store.path(id))
    }

    pub(crate) fn checker(&self) -> AccessChecker<'_> {
        AccessChecker { policy: &self.policy, access: &self.access, tree: self }
    }

    /// Whether such a child would leave the tree well formed.
    pub(crate) fn can_hold(&self, parent: NodeId, name: &str, kind: Kind) -> bool {
        path::is_valid_name(name)
            && !matches!(self.store.node(parent).kind(), Kind::Ephemeral(_))
            && !matches!(kind, Kind::Ephemeral(owner) if self.session(owner).is_none())
            && self.store.child(parent, name).is_none()
    }

    pub(crate) fn set_session(&mut self, id: SessionId, session: Option<Session>) {
        let old = self.sessions.set(id, session);
        let share = |session: Option<Session>| session.map_or(0, |session| hash_of(&(id, session)));
        self.sessions_digest = self.sessions_digest.wrapping_sub(share(old)).wrapping_add(share(session));
        let is_guessable = |it: Option<Session>| it.is_some_and(|it| it.password == apache_session_password(id));
        self.guessable_sessions += usize::from(is_guessable(session));
        self.guessable_sessions -= usize::from(is_guessable(old));
    }

    pub(crate) fn set_access(&mut self, mut access: Access) {
        access.tenants = self.access.tenants.clone();
        self.access_digest = hash_of(&access);
        self.access = Arc::new(access);
    }
}

impl fmt::Debug for Tree {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Tree").field("totals", &self.totals()).field("digest", &self.digest()).finish()
    }
}
