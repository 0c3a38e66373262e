//! Keeps the tree below its ceiling, counting what the proposals in flight will add.

use std::collections::VecDeque;

use quorate_wire::ErrorCode;
use quorate_zxid::Zxid;

use crate::tree::Tree;

/// An ephemeral node may go this fraction of the ceiling beyond it, so that locks and elections outlast a full tree.
const EPHEMERAL_ALLOWANCE: usize = 32;

pub(super) struct Growth {
    pub ceiling: usize,
    /// What each proposal adds. What it frees counts only once it is applied.
    pending: VecDeque<(Zxid, usize)>,
    pending_bytes: usize,
    pub refusals: u64,
}

impl Growth {
    pub fn new() -> Self {
        Self { ceiling: usize::MAX, pending: VecDeque::new(), pending_bytes: 0, refusals: 0 }
    }

    pub fn add(&mut self, tree: &Tree, zxid: Zxid, bytes: usize, is_ephemeral: bool) -> Result<(), ErrorCode> {
        if bytes == 0 {
            return Ok(());
        }
        let allowance = if is_ephemeral { self.ceiling / EPHEMERAL_ALLOWANCE } else { 0 };
        if tree.footprint() + self.pending_bytes + bytes > self.ceiling.saturating_add(allowance) {
            self.refusals += 1;
            return Err(ErrorCode::QuotaExceeded);
        }
        self.pending_bytes += bytes;
        match self.pending.back_mut() {
            Some((last, sum)) if *last == zxid => *sum += bytes,
            _ => self.pending.push_back((zxid, bytes)),
        }
        Ok(())
    }

    pub fn forget_applied(&mut self, applied: Zxid) {
        while let Some((_, bytes)) = self.pending.pop_front_if(|(zxid, _)| *zxid <= applied) {
            self.pending_bytes -= bytes;
        }
    }
}
