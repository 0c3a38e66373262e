//! Which entries this member writes to the audit trail.

use bytes::Bytes;
use quorate_record::Record;
use quorate_tree::{CONFIG_PATH, Change};
use quorate_zab::Zxid;

use super::{Member, PendingForward};
use crate::audit::{Item, Line};
use crate::handle::ConnectionId;
use crate::shared::Applied;

impl Member {
    /// Comes before the entry is applied. A write is audited by the member that received it, even after a restart. The
    /// leader's own work is audited by every member, since that leader may be gone before it commits.
    #[inline]
    pub(super) fn audit_entry(
        &self,
        applied: &Applied,
        zxid: Zxid,
        (payload, record): (&Bytes, &Record<'_>),
        forwarded: Option<&mut PendingForward>,
    ) {
        let Some(trail) = &self.shared.settings.audit else { return };
        // Apache audits its own clients.
        if record.origin.is_none() && record.apache.is_some() {
            return;
        }
        if record.origin.is_some_and(|origin| origin.owner.member != self.owner.member) {
            return;
        }
        // The payload shares a block with other members' writes, which a queued item would keep alive uncounted.
        let copy = || Bytes::copy_from_slice(payload);
        match record.txn.change {
            Change::Nothing | Change::Bridge(_) | Change::OpenSession(_) | Change::ResumeSession { .. } => {}
            Change::CloseSession => {
                let paths: Box<[_]> = applied.tree.ephemerals(record.txn.session).collect();
                if !paths.is_empty() {
                    trail.push(Item::Ephemerals { zxid, record: copy(), paths });
                }
            }
            _ => {
                let forward = forwarded.map(|forwarded| std::mem::take(&mut forwarded.payload));
                trail.push(Item::Entry { zxid, record: copy(), forward });
            }
        }
    }

    pub(super) fn audit_reconfig(&mut self, applied: &Applied, zxid: Zxid, id: ConnectionId) {
        let Some((trail, client)) = self.shared.settings.audit.as_ref().zip(self.clients.get(id)) else { return };
        trail.push_line(Line {
            time_ms: self.now.wall_ms,
            actor: client.identities.actor(applied.tree.access()).into_owned(),
            session: client.session,
            operation: "reconfig",
            path: Some(CONFIG_PATH.into()),
            zxid: Some(zxid),
            ..Line::default()
        });
    }
}
