//! What each tenant will store once the proposals in flight have been applied. Limits are judged by this, so neither a
//! pipeline nor a multi can overshoot them.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_wire::ErrorCode;
use quorate_zxid::Zxid;

use crate::tenants::{Measure, Stored, Tenant};
use crate::tree::Tree;

/// A request that went over a limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breach {
    pub root: Arc<str>,
    pub measure: Measure,
    pub refused: bool,
}

/// With the last proposal that changed it.
type Balance = (Zxid, Stored);

#[derive(Default)]
pub(super) struct Ledger {
    /// By root.
    pending: BTreeMap<Arc<str>, Balance>,
    undo: Vec<(Arc<str>, Option<Balance>)>,
    /// Those of the latest request, each measure once.
    pub breaches: Vec<Breach>,
}

impl Ledger {
    pub fn stored(&self, tree: &Tree, tenant: &Tenant) -> Stored {
        self.pending.get(&tenant.root).map_or_else(|| tree.stored(tenant), |(_, stored)| *stored)
    }

    pub fn set(&mut self, zxid: Zxid, tenant: &Tenant, stored: Stored) {
        let before = self.pending.insert(tenant.root.clone(), (zxid, stored));
        if before.is_none_or(|(changed, _)| changed != zxid) {
            self.undo.push((tenant.root.clone(), before));
        }
    }

    /// Judges a node's data going from one length to another. `siblings` are those that a new node joins.
    pub fn check(
        &mut self,
        tree: &Tree,
        tenant: &Tenant,
        path: &str,
        (before, after): (Option<usize>, usize),
        siblings: u32,
    ) -> Result<(), ErrorCode> {
        let change = Stored::change(&tenant.root, path, before, Some(after));
        let total = self.stored(tree, tenant) + change;
        let depth = || path.bytes().skip(tenant.root.len()).filter(|byte| *byte == b'/').count() as u64;
        // Only what grows is judged, so that a tenant that is over a lowered limit can work its way back.
        let amounts = [
            (Measure::Nodes, before.is_none().then_some(total.nodes.cast_unsigned())),
            (Measure::Bytes, (change.bytes > 0).then_some(total.bytes.cast_unsigned())),
            (Measure::BytesPerNode, (Some(after) > before).then_some(after as u64)),
            (Measure::Depth, before.is_none().then(depth)),
            (Measure::Children, before.is_none().then_some(u64::from(siblings) + 1)),
        ];
        for (measure, amount) in amounts {
            let Some(limit) = amount.and_then(|amount| tenant.exceeded(measure, amount)) else { continue };
            if self.breaches.iter().all(|breach| breach.measure != measure) {
                self.breaches.push(Breach { root: tenant.root.clone(), measure, refused: limit.refuses });
            }
            if limit.refuses {
                return Err(ErrorCode::QuotaExceeded);
            }
        }
        Ok(())
    }

    pub fn keep(&mut self) {
        self.undo.clear();
        self.breaches.clear();
    }

    pub fn roll_back(&mut self) {
        for (root, before) in self.undo.drain(..).rev() {
            match before {
                Some(balance) => self.pending.insert(root, balance),
                None => self.pending.remove(&root),
            };
        }
    }

    pub fn retire(&mut self, applied: Zxid) {
        self.pending.retain(|_, (zxid, _)| *zxid > applied);
    }
}
