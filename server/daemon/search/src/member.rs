//! Searches a running member's retained log, away from the member's thread and in bounded memory.

use std::time::Duration;

use anyhow::Context;
use quorate_admin::{Code, History, HistoryQuery, Period, Refusal};
use quorate_member::{Inspection, Service};
use quorate_runtime::{Server, rfc3339};
use quorate_storage::StoreHandle;
use quorate_zab::Zxid;
use tokio::sync::Semaphore;

use crate::Search;

const PAGE_BYTES: usize = 1 << 20;
/// The fraction of the memory budget that a search may spend on remembering ephemeral nodes.
const EPHEMERALS_FRACTION: usize = 128;

/// A search reads the whole log, so one runs at a time.
static SEARCHING: Semaphore = Semaphore::const_new(1);

/// It checks nobody's right to the path.
pub async fn search_member(server: &Server, query: HistoryQuery) -> Result<History, Refusal> {
    query.check().map_err(|cause| Refusal::new(Code::Invalid, cause))?;
    let permit = SEARCHING.acquire().await.expect("it is never closed");
    let Inspection { shared, wall_ms, .. } = inspect_serving(server).await?;
    let (through, max_ephemeral_bytes) = (shared.last_zxid(), shared.settings().memory_bytes / EPHEMERALS_FRACTION);
    // The tree may be ahead of this member's disk.
    while inspect_serving(server).await?.status.zab.durable < through {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let store = server.store_handle().ok_or_else(|| unavailable("this member is loading its data"))?;
    let search = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        RetainedLog { after: store.log_begins_after(), store, through, max_ephemeral_bytes }.search(&query, wall_ms)
    });
    search.await.map_err(unavailable)?.map_err(unavailable)
}

async fn inspect_serving(server: &Server) -> Result<Inspection, Refusal> {
    let serving = server.inspect().await.filter(|it| it.status.service == Service::Full && it.is_current);
    serving.ok_or_else(|| unavailable("this member is not serving"))
}

fn unavailable(cause: impl ToString) -> Refusal {
    Refusal::new(Code::Unavailable, cause.to_string())
}

struct RetainedLog {
    store: StoreHandle,
    after: Zxid,
    through: Zxid,
    max_ephemeral_bytes: usize,
}

impl RetainedLog {
    fn search(&self, query: &HistoryQuery, now_ms: i64) -> anyhow::Result<History> {
        let mut search = Search::within(query, self.max_ephemeral_bytes, |first| self.scan(first))?;
        self.scan(&mut search)?;
        let begins_ms = (self.after != Zxid::ZERO).then(|| search.first_ms.unwrap_or(now_ms));
        let from_ms = search.reloaded_ms.or(begins_ms);
        // The log has no end to fall short of: it goes on to the present.
        let complete = query.since_ms.or(query.until_ms).zip(from_ms).is_none_or(|(earliest, from)| earliest >= from);
        let covered = Period { from: from_ms.map(rfc3339), to: rfc3339(now_ms) };
        Ok(search.into_history(self.after, vec![covered], complete))
    }

    fn scan(&self, search: &mut Search<'_>) -> anyhow::Result<()> {
        let mut position = self.after;
        // Only a snapshot tells of the nodes that are older than the log. A log that begins at the founding needs none.
        if self.after != Zxid::ZERO {
            let snapshot = self.store.open_oldest_snapshot(self.after..=self.through);
            if let Some(snapshot) = snapshot.inspect_err(warn_unreadable).ok().flatten() {
                self.scan_entries(search, position, snapshot.checkpoint.zxid)?;
                position = snapshot.checkpoint.zxid;
                let _ = search.scan_snapshot(snapshot).inspect_err(warn_unreadable);
            }
        }
        self.scan_entries(search, position, self.through)?;
        search.check_memory()
    }

    fn scan_entries(&self, search: &mut Search<'_>, mut after: Zxid, through: Zxid) -> anyhow::Result<()> {
        while after < through && !search.has_overflowed {
            let entries = self.store.read_for_backup(after, through, PAGE_BYTES)?;
            let gone = || format!("the log after {after} was purged during the search, or is damaged; try again");
            for entry in entries.with_context(gone)? {
                search.scan_entry(&entry)?;
                after = entry.zxid;
            }
        }
        Ok(())
    }
}

/// The changes themselves are in the log, so the search goes on.
fn warn_unreadable(error: &impl std::fmt::Display) {
    tracing::warn!("a path's history lacks what the oldest snapshot holds: {error}");
}
