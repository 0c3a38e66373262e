//! A client's replies come in order, its view never goes back, and a `sync` shows it all that came before.

use quorate_wire::{ReplyHeader, Request};
use quorate_zab::Zxid;

use super::{CheckResult, ensure};
use crate::client::Pending;

/// The state of one client, across its connections and sessions.
#[derive(Default)]
pub struct Order {
    pub last_seen: Zxid,
}

impl Order {
    /// `applied` is the last entry that any member has applied.
    pub fn replied(&mut self, pending: &Pending, header: ReplyHeader, applied: Zxid) -> CheckResult {
        let (zxid, seen, request) = (Zxid(header.zxid as u64), self.last_seen, &pending.request);
        ensure!(header.xid == pending.xid, "order", "reply {} came in place of reply {}", header.xid, pending.xid);
        ensure!(zxid <= applied, "order", "{request:?} was answered at {zxid}, which nobody has applied");
        ensure!(zxid >= seen, "order", "{request:?} was answered at {zxid} after the client had seen {seen}");
        match request {
            Request::Write(_) | Request::CloseSession => {
                ensure!(zxid > seen, "order", "an earlier request saw the later write at {zxid}");
            }
            Request::Sync { .. } => {
                let before = pending.applied_when_sent;
                ensure!(zxid >= before, "sync", "a sync was answered at {zxid}, though {before} had been applied");
            }
            _ => {}
        }
        self.last_seen = zxid;
        Ok(())
    }
}
