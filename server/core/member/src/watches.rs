//! Which connections watch which paths.
//!
//! The tables of paths keep their hashes, so growing them is quick, and have positions, so a listing can release the
//! lock between pages.

use std::collections::{BTreeMap, HashMap};
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::FixedState;
use indexmap::{IndexMap, IndexSet};
use quorate_tree::{Event, PermissionCache, work};
use quorate_wire::{EventType, Notification, SessionId, WatcherType};
use quorate_zab::Zxid;
use serde::{Deserialize, Serialize};

use crate::handle::{ConnectionHandle, ConnectionId};
use crate::limits;
use crate::outbox::OutboxWriter;
use crate::recursive_watches::RecursiveWatches;
use crate::tenant_limits::Meter;

/// A frozen connection holds these by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum WatchKind {
    /// Fires once, for `getData` or `exists`.
    Data,
    /// Fires once, for `getChildren`.
    Children,
    Persistent,
    Recursive,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WatchInfo {
    pub session: SessionId,
    pub path: Arc<str>,
    pub kind: WatchKind,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WatchTotals {
    /// Those that have any watch.
    pub connections: usize,
    pub paths: usize,
    pub data: usize,
    pub children: usize,
    pub persistent: usize,
    pub recursive: usize,
}

impl WatchTotals {
    pub fn watches(&self) -> usize {
        self.data + self.children + self.persistent + self.recursive
    }
}

/// A set of kinds. One connection may have all of them on one path.
type Kinds = u8;

impl WatchKind {
    const ALL: [Self; 4] = [Self::Data, Self::Children, Self::Persistent, Self::Recursive];

    const fn bit(self) -> Kinds {
        1 << self as u8
    }

    fn each(kinds: Kinds) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(move |kind| kinds & kind.bit() != 0)
    }
}

const DATA: Kinds = WatchKind::Data.bit();
const CHILDREN: Kinds = WatchKind::Children.bit();
const PERSISTENT: Kinds = WatchKind::Persistent.bit();
const RECURSIVE: Kinds = WatchKind::Recursive.bit();

fn kinds_named(watcher: WatcherType) -> Kinds {
    match watcher {
        WatcherType::Children => CHILDREN,
        WatcherType::Data => DATA,
        WatcherType::Any => Kinds::MAX,
        WatcherType::Persistent => PERSISTENT,
        WatcherType::PersistentRecursive => RECURSIVE,
    }
}

/// A key of [`Watches::paths`], compared by its address, so that firing a watch does not hash a long path again.
struct Interned(Arc<str>);

impl PartialEq for Interned {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Interned {}

impl Hash for Interned {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.as_ptr().hash(hasher);
    }
}

#[derive(Default)]
pub struct Watches {
    paths: IndexMap<Arc<str>, BTreeMap<ConnectionId, Kinds>>,
    recursive: RecursiveWatches,
    watchers: HashMap<ConnectionId, Watcher, FixedState>,
    counts: [usize; WatchKind::ALL.len()],
    bytes: usize,
    /// Closed connections, with the paths that still name them.
    closed: Vec<(ConnectionId, IndexSet<Interned, FixedState>)>,
}

struct Watcher {
    handle: Arc<ConnectionHandle>,
    session: SessionId,
    paths: IndexSet<Interned, FixedState>,
    watches: u64,
    bytes: usize,
    meter: Option<Arc<Meter>>,
    /// Valid for the transaction with this zxid.
    permission_cache: (Zxid, PermissionCache),
}

impl Watcher {
    fn recount(&mut self, watches: u64) {
        if let Some(meter) = &self.meter {
            meter.watches.fetch_add(watches.wrapping_sub(self.watches), Relaxed);
        }
        self.watches = watches;
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.recount(0);
    }
}

impl Watches {
    pub fn add(&mut self, handle: &Arc<ConnectionHandle>, session: SessionId, path: &str, kind: WatchKind) {
        let index = self.paths.get_index_of(path);
        let index = index.unwrap_or_else(|| self.paths.insert_full(path.into(), BTreeMap::new()).0);
        let (path, watchers) = self.paths.get_index_mut(index).expect("it was just found");
        let (path, kinds) = (path.clone(), watchers.entry(handle.id).or_default());
        if *kinds & kind.bit() != 0 {
            return;
        }
        let meter = || handle.meter.lock().clone();
        let new = || Watcher {
            handle: handle.clone(),
            session,
            paths: IndexSet::default(),
            watches: 0,
            bytes: 0,
            meter: meter(),
            permission_cache: Default::default(),
        };
        let watcher = self.watchers.entry(handle.id).or_insert_with(new);
        if kind == WatchKind::Recursive {
            self.recursive.insert(handle.id, path.clone());
        }
        if *kinds == 0 {
            self.bytes += limits::WATCH_BYTES + path.len();
            watcher.bytes += limits::WATCH_BYTES + path.len();
            watcher.paths.insert(Interned(path));
        }
        watcher.recount(watcher.watches + 1);
        self.counts[kind as usize] += 1;
        *kinds |= kind.bit();
    }

    /// Has the connection's watches, present and to come, count towards this tenant.
    pub fn charge_to(&mut self, handle: &ConnectionHandle, meter: Option<Arc<Meter>>) {
        handle.meter.lock().clone_from(&meter);
        if let Some(watcher) = self.watchers.get_mut(&handle.id) {
            let watches = watcher.watches;
            watcher.recount(0);
            watcher.meter = meter;
            watcher.recount(watches);
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The more a connection has, the sooner it is refused, so that one that takes all it can leaves room for others.
    pub fn has_room(&self, connection: ConnectionId, limit: usize) -> bool {
        self.bytes < limit / 2 || self.bytes + self.watchers.get(&connection).map_or(0, |it| it.bytes) / 4 < limit
    }

    pub fn has(&self, connection: ConnectionId, path: &str, kind: WatchKind) -> bool {
        self.kinds(connection, path) & kind.bit() != 0
    }

    pub fn contains(&self, connection: ConnectionId, path: &str, watcher: WatcherType) -> bool {
        self.kinds(connection, path) & kinds_named(watcher) != 0
    }

    fn kinds(&self, connection: ConnectionId, path: &str) -> Kinds {
        self.paths.get(path).and_then(|watchers| watchers.get(&connection)).copied().unwrap_or(0)
    }

    /// Returns whether there was any such watch.
    pub fn remove(&mut self, connection: ConnectionId, path: &str, watcher: WatcherType) -> bool {
        self.paths.get_index_of(path).is_some_and(|index| self.remove_kinds(connection, index, kinds_named(watcher)))
    }

    /// Its watches fire no more, and are left to [`Watches::remove_closed`].
    pub fn forget(&mut self, connection: ConnectionId) {
        if let Some(mut watcher) = self.watchers.remove(&connection) {
            self.closed.push((connection, std::mem::take(&mut watcher.paths)));
        }
    }

    /// Removes as many of closed connections' watches as that much work allows, and returns whether any are left.
    pub fn remove_closed(&mut self, mut work: usize) -> bool {
        while work > 0
            && let Some((connection, paths)) = self.closed.last_mut()
        {
            work = work.saturating_sub(limits::WORK_PER_ITEM + paths.last().map_or(0, |path| path.0.len()));
            match (*connection, paths.pop()) {
                (connection, Some(path)) => drop(self.remove(connection, &path.0, WatcherType::Any)),
                (_, None) => drop(self.closed.pop()),
            }
        }
        !self.closed.is_empty()
    }

    /// If that was the last watch on the path at `index`, another path takes its place.
    fn remove_kinds(&mut self, connection: ConnectionId, index: usize, unwanted: Kinds) -> bool {
        work::count(1);
        let Some((path, watchers)) = self.paths.get_index_mut(index) else { return false };
        let path = path.clone();
        let Some(kinds) = watchers.get_mut(&connection) else { return false };
        let removed = *kinds & unwanted;
        WatchKind::each(removed).for_each(|kind| self.counts[kind as usize] -= 1);
        *kinds &= !unwanted;
        if removed & RECURSIVE != 0 {
            self.recursive.remove(connection, path.clone());
        }
        let watcher = self.watchers.get_mut(&connection);
        watcher.into_iter().for_each(|watcher| watcher.recount(watcher.watches - u64::from(removed.count_ones())));
        if *kinds == 0 {
            self.bytes -= limits::WATCH_BYTES + path.len();
            watchers.remove(&connection);
            if watchers.is_empty() {
                self.paths.swap_remove_index(index);
            }
            if let Some(watcher) = self.watchers.get_mut(&connection) {
                watcher.bytes -= limits::WATCH_BYTES + path.len();
                watcher.paths.swap_remove(&Interned(path));
                if watcher.paths.is_empty() {
                    self.watchers.remove(&connection);
                }
            }
        }
        removed != 0
    }

    /// Sends one copy of the event to each connection that watches for it and may read the node, and removes the
    /// one-shot watches. Returns how many connections watched.
    pub fn fire(&mut self, event: Event<'_>, zxid: Zxid, outbox_writer: &mut OutboxWriter) -> usize {
        if self.paths.is_empty() {
            return 0;
        }
        let one_shot = match event.kind {
            EventType::Created | EventType::DataChanged => DATA,
            EventType::Deleted => DATA | CHILDREN,
            EventType::ChildrenChanged => CHILDREN,
        };
        let mut index = self.paths.get_index_of(event.path);
        let watchers = work::counted(index.into_iter().flat_map(|index| &self.paths[index]));
        let watchers = watchers.filter(|(_, kinds)| *kinds & (one_shot | PERSISTENT) != 0);
        let mut connections: Vec<ConnectionId> = watchers.map(|(connection, _)| *connection).collect();
        if event.kind != EventType::ChildrenChanged && self.counts[WatchKind::Recursive as usize] > 0 {
            connections.extend(self.recursive.covering(event.path));
            connections.sort_unstable();
            connections.dedup();
        }
        if !self.closed.is_empty() {
            connections.retain(|connection| self.watchers.contains_key(connection));
        }
        let mut frame = Vec::new();
        if !connections.is_empty() {
            Notification { event: event.kind, path: event.path }.encode(zxid.0.cast_signed(), &mut frame);
        }
        for &connection in &connections {
            let Watcher { handle, permission_cache, .. } = self.watchers.get_mut(&connection).expect("it has a watch");
            if permission_cache.0 != zxid {
                *permission_cache = (zxid, PermissionCache::default());
            }
            let mut is_hidden = false;
            outbox_writer.send_event(handle, event.path.len(), |outbox| {
                if event.is_visible_to(&outbox.identities, &mut permission_cache.1) {
                    outbox.output.encoded_event(&frame);
                } else {
                    is_hidden = event.is_hidden_from(&outbox.identities);
                }
            });
            if let Some(at) = index.filter(|_| !is_hidden) {
                let paths = self.paths.len();
                self.remove_kinds(connection, at, one_shot);
                index.take_if(|_| self.paths.len() < paths);
            }
        }
        connections.len()
    }

    pub fn totals(&self) -> WatchTotals {
        let [data, children, persistent, recursive] = self.counts;
        WatchTotals { connections: self.watchers.len(), paths: self.paths.len(), data, children, persistent, recursive }
    }

    /// How many paths a connection watches, and its watches on any `limit` of them, in no order.
    pub fn of(&self, connection: ConnectionId, limit: usize) -> (usize, Vec<WatchInfo>) {
        let Some(Watcher { session, paths, .. }) = self.watchers.get(&connection) else { return (0, Vec::new()) };
        let watches = paths.iter().take(limit).flat_map(|Interned(path)| {
            let kinds = WatchKind::each(self.paths[path][&connection]);
            kinds.map(|kind| WatchInfo { session: *session, path: path.clone(), kind })
        });
        (paths.len(), watches.collect())
    }

    /// The watches on some of the paths before this position, each path's together, and where to go on. A path that
    /// is removed gives its place to the last, so going backwards may meet a path twice but misses none.
    pub fn page(&self, before: usize) -> (Vec<WatchInfo>, usize) {
        let (mut page, mut position) = (Vec::new(), before.min(self.paths.len()));
        let last = position.saturating_sub(limits::WATCHES_PER_LOCK);
        while position > last && page.len() < limits::WATCHES_PER_LOCK {
            position -= 1;
            let (path, watchers) = self.paths.get_index(position).expect("it is below the length");
            for (connection, kinds) in watchers {
                let Some(&Watcher { session, .. }) = self.watchers.get(connection) else { continue };
                page.extend(WatchKind::each(*kinds).map(|kind| WatchInfo { session, path: path.clone(), kind }));
            }
        }
        (page, position)
    }
}
