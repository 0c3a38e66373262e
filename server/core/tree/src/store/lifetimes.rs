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

#[derive(Clone, Copy, PartialEq, Eq)]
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
    #[inline]
    pub fn of(node: Node<'_>) -> Option<Self> {
        let slot = node.slot;
        match node.kind() {
            Kind::Persistent => None,
            Kind::Ephemeral(session) => Some(Self::Owned { session, czxid: slot.czxid }),
            _ if node.children() > 0 => None,
            Kind::Container if node.history().created > 0 => Some(Self::Due { after_ms: i64::MIN }),
            Kind::Container => Some(Self::Unused { since_ms: slot.mtime }),
            Kind::Ttl { ttl_ms } => Some(Self::Due { after_ms: slot.mtime.saturating_add(ttl_ms) }),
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

/// The owner, the czxid, the path's hash and the node.
type OwnedKey = (SessionId, Zxid, u64, NodeId);

/// The time, the path's hash and the node.
type TimedKey = (i64, u64, NodeId);

/// A place among one session's ephemeral nodes, which stays valid while they come and go.
#[derive(Clone, Copy)]
pub struct EphemeralCursor(OwnedKey);

/// A set for each kind of lifetime, which keeps the keys short.
#[derive(Default)]
pub(super) struct Lifetimes {
    owned: BTreeSet<OwnedKey>,
    due: BTreeSet<TimedKey>,
    unused: BTreeSet<TimedKey>,
}

impl Lifetimes {
    pub fn ephemerals(&self) -> usize {
        self.owned.len()
    }

    pub fn count(&self) -> usize {
        self.owned.len() + self.due.len() + self.unused.len()
    }

    #[inline]
    pub fn change(&mut self, id: NodeId, path_hash: u64, before: Option<Lifetime>, after: Option<Lifetime>) {
        if before == after {
            return;
        }
        match before {
            Some(Lifetime::Owned { session, czxid }) => self.owned.remove(&(session, czxid, path_hash, id)),
            Some(Lifetime::Due { after_ms }) => self.due.remove(&(after_ms, path_hash, id)),
            Some(Lifetime::Unused { since_ms }) => self.unused.remove(&(since_ms, path_hash, id)),
            None => false,
        };
        match after {
            Some(Lifetime::Owned { session, czxid }) => self.owned.insert((session, czxid, path_hash, id)),
            Some(Lifetime::Due { after_ms }) => self.due.insert((after_ms, path_hash, id)),
            Some(Lifetime::Unused { since_ms }) => self.unused.insert((since_ms, path_hash, id)),
            None => false,
        };
    }

    pub fn owned_by(&self, session: SessionId) -> impl Iterator<Item = NodeId> {
        self.owned_after(session, None).map(|(_, id)| id)
    }

    pub fn owned_after(
        &self,
        session: SessionId,
        after: Option<EphemeralCursor>,
    ) -> impl Iterator<Item = (EphemeralCursor, NodeId)> {
        let first = Bound::Included((session, Zxid::ZERO, 0, 0));
        let last = Bound::Included((session, Zxid::MAX, u64::MAX, NodeId::MAX));
        let keys = self.owned.range((after.map_or(first, |cursor| Bound::Excluded(cursor.0)), last));
        keys.map(|&key| (EphemeralCursor(key), key.3))
    }

    pub fn expired(&self, criteria: CleanupCriteria) -> impl Iterator<Item = NodeId> {
        let due = self.due.iter().take_while(move |key| Lifetime::Due { after_ms: key.0 }.is_expired(criteria));
        let unused =
            self.unused.iter().take_while(move |key| Lifetime::Unused { since_ms: key.0 }.is_expired(criteria));
        due.chain(unused).map(|&(_, _, id)| id)
    }
}
