//! What ClickHouse asks of a member before it uses Keeper's extensions, and when those may be used.
//!
//! The nodes under `/keeper` are not in the tree. They answer only a `getData` that sets no watch, and only where the
//! caller can read no real node, so every other request sees the tree that Apache would show.

use std::sync::atomic::Ordering::Relaxed;

use quorate_wire::keeper::{API_VERSION_PATH, AVAILABILITY_ZONE_PATH, FEATURE_FLAGS_PATH, FeatureFlag, KeeperWrite};
use quorate_wire::{ErrorCode, OpCode, Read, Request, Response, Stat, Write};
use quorate_zab::Level;

use crate::handle::ConnectionHandle;
use crate::shared::Applied;
use crate::{Settings, Shared};

/// Older members can decode neither the forwarded requests nor the entries.
const LEVEL: Level = Level(2);

/// A recursive remove may take as many iterations' work as a session that is closed in one entry.
const REMOVAL_ITERATIONS: usize = 8;

/// Planning one takes memory, so a small ensemble allows only this fraction of the tree's ceiling.
const REMOVAL_FRACTION_OF_CEILING: usize = 8;

/// Which of Keeper's extensions the ensemble can serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeeperFeatures {
    None,
    /// Apache still decides on writes, and knows none of Keeper's.
    Reads,
    All,
}

impl KeeperFeatures {
    pub(crate) fn of(applied: &Applied) -> Self {
        match applied.level >= LEVEL {
            false => Self::None,
            true if applied.tree.is_bridged() => Self::Reads,
            true => Self::All,
        }
    }

    pub fn has(self, flag: FeatureFlag) -> bool {
        use FeatureFlag::*;
        match flag {
            FilteredList | MultiRead | MultiWatches | ListWithStatAndData => self != Self::None,
            CheckNotExists | CreateIfNotExists | RemoveRecursive | CheckStat | CreateWithStats | TryRemove => {
                self == Self::All
            }
            // Keeper answers addWatch with no body, and Apache with one.
            PersistentWatches => false,
        }
    }

    fn bitmap(self) -> [u8; 4] {
        FeatureFlag::bitmap(FeatureFlag::ALL.iter().copied().filter(|flag| self.has(*flag)))
    }

    /// What clients from before the flags go by. Version 2 has filtered lists and multi-read.
    pub fn api_version(self) -> &'static str {
        if self == Self::None { "0" } else { "2" }
    }
}

impl Shared {
    pub fn keeper_features(&self) -> KeeperFeatures {
        KeeperFeatures::of(&self.applied.read())
    }
}

#[derive(Clone, Copy)]
pub enum VirtualNode {
    FeatureFlags,
    ApiVersion,
    AvailabilityZone,
}

impl VirtualNode {
    #[inline]
    pub fn named_by(request: &Request<'_>) -> Option<Self> {
        let Request::Read(Read::GetData { path, watch: false }) = request else { return None };
        match &**path {
            FEATURE_FLAGS_PATH => Some(Self::FeatureFlags),
            API_VERSION_PATH => Some(Self::ApiVersion),
            AVAILABILITY_ZONE_PATH => Some(Self::AvailabilityZone),
            _ => None,
        }
    }

    /// Gives `reply` the answer. ClickHouse fails to connect on any error but `NoNode`.
    pub fn read(
        self,
        shared: &Shared,
        applied: &Applied,
        handle: &ConnectionHandle,
        reply: impl FnOnce(Result<Response<'_>, ErrorCode>),
    ) {
        let features = KeeperFeatures::of(applied);
        let bitmap = features.bitmap();
        let data = match self {
            Self::FeatureFlags => {
                // Nothing in a multiRead of getData alone says which form of answer its sender expects.
                handle.speaks_keeper.store(features.has(FeatureFlag::MultiRead), Relaxed);
                Some(&bitmap[..])
            }
            Self::ApiVersion => Some(features.api_version().as_bytes()),
            Self::AvailabilityZone => shared.settings.availability_zone.as_deref().map(str::as_bytes),
        };
        reply(data.ok_or(ErrorCode::NoNode).map(|data| Response::Data {
            data: Some(data),
            stat: Stat { data_length: data.len() as i32, ..Stat::default() },
        }));
    }
}

/// The most work that the recursive removes of one request may take, in bytes handled.
pub fn removal_budget(settings: &Settings, tree_ceiling: usize) -> usize {
    (REMOVAL_ITERATIONS * settings.work_per_iteration).min(tree_ceiling / REMOVAL_FRACTION_OF_CEILING)
}

/// Whether the request is one of Keeper's writes, or a multi that holds one.
pub fn is_keeper_write(op: OpCode, body: &[u8]) -> bool {
    op.is_keepers() || op == OpCode::Multi && multi_holds(body, |_| true)
}

/// Whether the request is a recursive remove, or a multi that holds one.
#[inline]
pub fn removes_recursively(op: Option<OpCode>, body: &[u8]) -> bool {
    // Few multis hold even the low byte of that opcode, and the rest need not be decoded.
    let may_hold_one = || op == Some(OpCode::Multi) && body.contains(&(OpCode::RemoveRecursive.code() as u8));
    op == Some(OpCode::RemoveRecursive)
        || may_hold_one() && multi_holds(body, |write| matches!(write, KeeperWrite::RemoveRecursive { .. }))
}

fn multi_holds(body: &[u8], is_wanted: impl Fn(&KeeperWrite<'_>) -> bool) -> bool {
    let Ok(Request::Write(Write::Multi(writes))) = Request::decode(OpCode::Multi.code(), body) else { return false };
    writes.iter().any(|write| matches!(write, Write::Keeper(write) if is_wanted(write)))
}

#[cfg(test)]
mod tests {
    use quorate_tree::{BridgeChange, Change, Policy, Tree, Txn};
    use quorate_wire::SessionId;
    use quorate_zab::{Epoch, Zxid};

    use super::*;

    #[test]
    fn only_reads_are_advertised_until_the_cut_over_from_apache() {
        let mut applied = Applied { tree: Tree::new(Policy::default(), [0; 16]), zxid: Zxid::ZERO, level: LEVEL };
        let mut flags_after = |change| {
            let txn = Txn { session: SessionId::NONE, change: Change::Bridge(change) };
            applied.tree.apply(Zxid(1), 0, &txn, |_| {}).unwrap();
            KeeperFeatures::of(&applied).bitmap()
        };
        assert_eq!(flags_after(BridgeChange::Attach { zxid: Zxid(7), after_snapshot: true }), [0xc4, 0x20, 0, 0]);
        assert_eq!(flags_after(BridgeChange::Lead { first_epoch: Epoch(2) }), [0xfe, 0xe0, 0, 0]);
    }
}
