//! The nodes that can end without a delete, ordered so that no scan is needed to find them.
//!
//! Keys order by what is replicated before the node's id, so that every member lists them alike.

use std::collections::BTreeSet;
use std::ops::Bound;

use quorate_wire::SessionId;
use quorate_zxid::Zxid;

use super::node::{Node, NodeId};
use crate::tree::CleanupCriteria;
use crate::txn::Kind;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lifetime {
    Owned {
        session: SessionId,
        czxid: Zxid,
    },
    /// Childless, and to be deleted after this time.
    Due {
        after_ms: i64,
    },
    /// A container that has never had a child.
    Unused {
        since_ms: i64,
    },
}

impl Lifetime {
    pub fn of(node: &Node) -> Option<Self> {
        let history = &node.history;
        match node.kind {
            Kind::Persistent => None,
            Kind::Ephemeral(session) => Some(Self::Owned { session, czxid: history.czxid }),
            _ if node.children > 0 => None,
            Kind::Container if history.created > 0 => Some(Self::Due { after_ms: i64::MIN }),
            Kind::Container => Some(Self::Unused { since_ms: history.mtime }),
            Kind::Ttl { ttl_ms } => Some(Self::Due { after_ms: history.mtime.saturating_add(ttl_ms) }),
        }
    }

    pub fn is_expired(self, criteria: CleanupCriteria) -> bool {
        match self {
            Self::Owned { .. } => false,
            Self::Due { after_ms } => criteria.now_ms > after_ms,
            Self::Unused { since_ms } => {
                criteria.never_used_ms.is_some_and(|limit_ms| criteria.now_ms.saturating_sub(since_ms) > limit_ms)
            }
        }
    }
}

/// A place among one session's ephemeral nodes, which stays valid while they come and go.
#[derive(Clone, Copy)]
pub struct EphemeralCursor((Lifetime, u64, NodeId));

#[derive(Default)]
pub(super) struct Lifetimes {
    nodes: BTreeSet<(Lifetime, u64, NodeId)>,
    pub ephemerals: usize,
}

impl Lifetimes {
    pub fn change(&mut self, id: NodeId, path_hash: u64, before: Option<Lifetime>, after: Option<Lifetime>) {
        if before == after {
            return;
        }
        if let Some(lifetime) = before {
            self.nodes.remove(&(lifetime, path_hash, id));
            self.ephemerals -= usize::from(matches!(lifetime, Lifetime::Owned { .. }));
        }
        if let Some(lifetime) = after {
            self.nodes.insert((lifetime, path_hash, id));
            self.ephemerals += usize::from(matches!(lifetime, Lifetime::Owned { .. }));
        }
    }

    pub fn owned_by(&self, session: SessionId) -> impl Iterator<Item = NodeId> {
        self.owned_after(session, None).map(|(_, id)| id)
    }

    pub fn owned_after(
        &self,
        session: SessionId,
        after: Option<EphemeralCursor>,
    ) -> impl Iterator<Item = (EphemeralCursor, NodeId)> {
        let first = Bound::Included((Lifetime::Owned { session, czxid: Zxid::ZERO }, 0, 0));
        let last = Bound::Included((Lifetime::Owned { session, czxid: Zxid::MAX }, u64::MAX, NodeId::MAX));
        let keys = self.nodes.range((after.map_or(first, |cursor| Bound::Excluded(cursor.0)), last));
        keys.map(|&key| (EphemeralCursor(key), key.2))
    }

    pub fn expired(&self, criteria: CleanupCriteria) -> impl Iterator<Item = NodeId> {
        let due = Lifetime::Due { after_ms: i64::MIN };
        let unused = Lifetime::Unused { since_ms: i64::MIN };
        let due = self.nodes.range((due, 0, 0)..(unused, 0, 0));
        let unused = self.nodes.range((unused, 0, 0)..);
        let is_expired = move |(lifetime, ..): &&(Lifetime, u64, NodeId)| lifetime.is_expired(criteria);
        due.take_while(is_expired).chain(unused.take_while(is_expired)).map(|&(_, _, id)| id)
    }
}
