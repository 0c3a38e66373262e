//! What each tenant will store once the proposals in flight have been applied. Limits are checked against this, so
//! neither a pipeline nor a multi can overshoot them.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_wire::ErrorCode;
use quorate_zxid::Zxid;

use crate::tenants::{Content, Measure, StorageUsage, Tenant};
use crate::tree::Tree;

/// A request that went over a limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LimitViolation {
    pub root: Arc<str>,
    pub measure: Measure,
    pub refused: bool,
}

/// A tenant's usage, with the zxid of the last proposal that changed it.
type Entry = (Zxid, StorageUsage);

#[derive(Default)]
pub(super) struct PendingUsage {
    /// By root.
    pending: BTreeMap<Arc<str>, Entry>,
    undo: Vec<(Arc<str>, Option<Entry>)>,
    /// The violations of the latest request, at most one for each measure.
    pub violations: Vec<LimitViolation>,
}

impl PendingUsage {
    pub fn stored(&self, tree: &Tree, tenant: &Tenant) -> StorageUsage {
        self.pending.get(&tenant.root).map_or_else(|| tree.stored(tenant), |(_, stored)| *stored)
    }

    pub fn set(&mut self, zxid: Zxid, tenant: &Tenant, stored: StorageUsage) {
        let before = self.pending.insert(tenant.root.clone(), (zxid, stored));
        if before.is_none_or(|(changed, _)| changed != zxid) {
            self.undo.push((tenant.root.clone(), before));
        }
    }

    /// Checks the limits for a node whose content goes from one to the other. `siblings` are those that a new node
    /// joins.
    pub fn check(
        &mut self,
        tree: &Tree,
        tenant: &Tenant,
        path: &str,
        (before, after): (Option<Content<'_>>, Content<'_>),
        siblings: u32,
    ) -> Result<(), ErrorCode> {
        let change = StorageUsage::change(&tenant.root, path, before, Some(after));
        let total = self.stored(tree, tenant) + change;
        let depth = || path.bytes().skip(tenant.root.len()).filter(|byte| *byte == b'/').count() as u64;
        let has_more_data = before.is_none_or(|before| after.data_length > before.data_length);
        // Only what grows is checked, so that a tenant that is over a lowered limit can still reduce its usage.
        let amounts = [
            (Measure::Nodes, before.is_none().then_some(total.nodes.cast_unsigned())),
            (Measure::Bytes, (change.bytes > 0).then_some(total.bytes.cast_unsigned())),
            (Measure::BytesPerNode, has_more_data.then_some(after.data_length as u64)),
            (Measure::Depth, before.is_none().then(depth)),
            (Measure::Children, before.is_none().then_some(u64::from(siblings) + 1)),
        ];
        for (measure, amount) in amounts {
            let Some(limit) = amount.and_then(|amount| tenant.exceeded(measure, amount)) else { continue };
            if self.violations.iter().all(|violation| violation.measure != measure) {
                self.violations.push(LimitViolation { root: tenant.root.clone(), measure, refused: limit.refuses });
            }
            if limit.refuses {
                return Err(ErrorCode::QuotaExceeded);
            }
        }
        Ok(())
    }

    pub fn clear_undo(&mut self) {
        self.undo.clear();
        self.violations.clear();
    }

    pub fn roll_back(&mut self) {
        for (root, before) in self.undo.drain(..).rev() {
            match before {
                Some(entry) => self.pending.insert(root, entry),
                None => self.pending.remove(&root),
            };
        }
    }

    pub fn forget_applied(&mut self, applied: Zxid) {
        self.pending.retain(|_, (zxid, _)| *zxid > applied);
    }
}
