//! Lists of connections, sessions, ephemeral nodes and watches, fetched a page at a time so that no lock is held for
//! long.

use std::ops::Bound;
use std::sync::Arc;

use parking_lot::MutexGuard;
use quorate_tree::Session;
use quorate_wire::SessionId;

use crate::handle::ConnectionHandle;
use crate::{ConnectionId, ConnectionInfo, Shared, WatchInfo, WatchTotals};

/// What a listing fetches in one hold of a lock.
const ITEMS_PER_PAGE: usize = 256;
const PATH_BYTES_PER_PAGE: usize = 64 << 10;

impl Shared {
    /// Oldest first, a page at a time.
    pub fn connections(&self) -> impl Iterator<Item = ConnectionInfo> {
        self.handles().map(|handle| handle.info.lock().clone())
    }

    fn handles(&self) -> impl Iterator<Item = Arc<ConnectionHandle>> {
        let pages = paged(|after| {
            let registry = self.registry.lock();
            let handles = registry.handles.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded));
            let page = handles.take(ITEMS_PER_PAGE).map(|(&id, handle)| (id, handle.clone())).collect();
            MutexGuard::unlock_fair(registry);
            page
        });
        pages.map(|(_, handle)| handle)
    }

    /// In order of id, a page at a time.
    pub fn sessions(&self) -> impl Iterator<Item = (SessionId, Session)> {
        paged(|after: Option<SessionId>| {
            let tree = self.tree();
            let sessions =
                tree.sessions_from(after.unwrap_or(SessionId(i64::MIN))).filter(|(id, _)| Some(*id) != after);
            sessions.take(ITEMS_PER_PAGE).map(|(id, session)| (id, *session)).collect()
        })
    }

    /// The paths of a session's ephemeral nodes, oldest first, a page at a time.
    pub fn ephemerals(&self, session: SessionId) -> impl Iterator<Item = String> {
        let pages = paged(move |after| {
            let (tree, mut bytes) = (self.tree(), 0);
            let paths = tree.ephemerals_after(session, after).take(ITEMS_PER_PAGE);
            let has_room = |(_, path): &(_, String)| {
                let had_room = bytes < PATH_BYTES_PER_PAGE;
                bytes += path.len();
                had_room
            };
            paths.take_while(has_room).collect()
        });
        pages.map(|(_, path)| path)
    }

    pub fn watch_totals(&self) -> WatchTotals {
        self.watches.lock().totals()
    }

    /// Each path's watches come together. They are fetched a page at a time, so one that is set or fired meanwhile
    /// may be missed or repeated.
    pub fn watches(&self) -> impl Iterator<Item = WatchInfo> {
        let mut position = usize::MAX;
        let pages = std::iter::from_fn(move || {
            let watches = (position > 0).then(|| self.watches.lock())?;
            let (page, next) = watches.page(position);
            position = next;
            MutexGuard::unlock_fair(watches);
            Some(page)
        });
        pages.flatten()
    }

    /// How many paths a connection watches, and its watches on any `limit` of them, in order of path.
    pub fn watches_of(&self, connection: ConnectionId, limit: usize) -> (usize, Vec<WatchInfo>) {
        let (paths, mut watches) = self.watches.lock().of(connection, limit);
        watches.sort_unstable();
        (paths, watches)
    }

    pub fn reset_connection_stats(&self) {
        for handle in self.handles() {
            let mut info = handle.info.lock();
            (info.traffic, info.last) = Default::default();
        }
    }
}

/// Joins the pages that `fetch` gives, each after the last key of the one before, until one is empty.
fn paged<K: Copy, V>(mut fetch: impl FnMut(Option<K>) -> Vec<(K, V)>) -> impl Iterator<Item = (K, V)> {
    let mut after = None;
    let pages = std::iter::from_fn(move || {
        let page = fetch(after);
        after = Some(page.last()?.0);
        Some(page)
    });
    pages.flatten()
}
