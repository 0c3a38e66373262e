//! Sessions, as the tree stores them. Their expiry timers are the leader's, and are not replicated.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use quorate_wire::{Password, SessionId};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::work;

/// The one run of one member whose connection may write for a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner {
    pub member: u64,
    pub incarnation: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub timeout_ms: i32,
    pub password: Password,
    pub owner: Owner,
}

/// The top byte of an id names a member and the next bits are random, so each member's sessions make 64 shards.
const SHARD_SHIFT: u32 = 50;

/// All sessions. A snapshot shares them shard by shard, so that the next change need not copy them all.
#[derive(Clone, Default)]
pub(crate) struct Sessions {
    shards: BTreeMap<i64, Arc<BTreeMap<SessionId, Session>>>,
    count: usize,
}

fn shard_of(id: SessionId) -> i64 {
    id.0 >> SHARD_SHIFT
}

impl Sessions {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn get(&self, id: SessionId) -> Option<&Session> {
        self.shards.get(&shard_of(id))?.get(&id)
    }

    /// In order of id.
    pub fn iter(&self) -> impl Iterator<Item = (SessionId, &Session)> {
        self.iter_from(SessionId(i64::MIN))
    }

    pub fn iter_from(&self, first: SessionId) -> impl Iterator<Item = (SessionId, &Session)> {
        let sessions = self.shards.range(shard_of(first)..).flat_map(move |(_, shard)| shard.range(first..));
        work::counted(sessions).map(|(&id, session)| (id, session))
    }

    /// Returns what it replaces.
    pub fn set(&mut self, id: SessionId, session: Option<Session>) -> Option<Session> {
        let shard = self.shards.entry(shard_of(id)).or_default();
        work::count(if Arc::strong_count(shard) > 1 { shard.len() } else { 1 });
        let shard = Arc::make_mut(shard);
        let old = match session {
            Some(session) => shard.insert(id, session),
            None => shard.remove(&id),
        };
        if shard.is_empty() {
            self.shards.remove(&shard_of(id));
        }
        self.count = self.count + usize::from(session.is_some()) - usize::from(old.is_some());
        old
    }
}

impl Owner {
    /// No run of any member, since an incarnation is drawn at random.
    pub(crate) const NOBODY: Self = Self { member: 0, incarnation: 0 };
}

impl Session {
    /// Whether it has ended for its client, and only its ephemeral nodes are still being deleted.
    pub fn is_closing(&self) -> bool {
        self.owner == Owner::NOBODY && self.timeout_ms == 0
    }

    /// Compares in constant time.
    pub fn has_password(&self, password: &[u8]) -> bool {
        self.password.ct_eq(password).into()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Session");
        fields.field("timeout_ms", &self.timeout_ms).field("owner", &self.owner).finish_non_exhaustive()
    }
}
