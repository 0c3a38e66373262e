//! Lists that grow with a member's load.

use std::collections::{BTreeMap, BTreeSet};

use quorate_member::{Shared, WatchInfo, WatchKind};
use quorate_storage::Usage;
use quorate_wire::SessionId;

use crate::server::Server;

/// Ephemeral nodes that are listed in one hold of the tree's lock.
const EPHEMERALS_PER_LOCK: usize = 256;

/// Like Apache, we leave out watches on children alone.
fn listed_watches(shared: &Shared) -> impl Iterator<Item = WatchInfo> {
    shared.watches().filter(|watch| watch.kind != WatchKind::Children)
}

/// Sessions and the paths that they watch.
pub fn watches(shared: &Shared) -> BTreeSet<(SessionId, String)> {
    listed_watches(shared).map(|watch| (watch.session, watch.path.to_string())).collect()
}

/// Connections, paths and watches.
pub fn watch_summary(shared: &Shared) -> [usize; 3] {
    let (mut sessions, mut paths, mut watches, mut last) = (BTreeSet::new(), 0, 0, None::<WatchInfo>);
    for watch in listed_watches(shared) {
        let same_path = last.filter(|last| last.path == watch.path);
        paths += usize::from(same_path.is_none());
        watches += usize::from(same_path.is_none_or(|last| last.session != watch.session));
        sessions.insert(watch.session);
        last = Some(watch);
    }
    [sessions.len(), paths, watches]
}

/// Sessions and their timeouts.
pub fn sessions(shared: &Shared) -> BTreeMap<SessionId, i32> {
    shared.tree().sessions().map(|(id, session)| (id, session.timeout_ms)).collect()
}

pub fn ephemerals(shared: &Shared) -> BTreeSet<(SessionId, String)> {
    let mut listing = BTreeSet::new();
    for session in sessions(shared).into_keys() {
        for first in (0..).step_by(EPHEMERALS_PER_LOCK) {
            let page: Vec<_> = shared.tree().ephemerals_from(session, first).take(EPHEMERALS_PER_LOCK).collect();
            let is_last = page.len() < EPHEMERALS_PER_LOCK;
            listing.extend(page.into_iter().map(|path| (session, path)));
            if is_last {
                break;
            }
        }
    }
    listing
}

/// What a word may show of a listing. A word carries no credential, so that is none of a tenant's paths.
pub fn public(shared: &Shared, mut listing: BTreeSet<(SessionId, String)>) -> BTreeSet<(SessionId, String)> {
    listing.retain(|(_, path)| shared.tree().is_public(path));
    listing
}

pub fn grouped<K: Ord, V>(pairs: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (key, value) in pairs {
        groups.entry(key).or_default().push(value);
    }
    groups
}

/// The bytes in `dataDir` and in `dataLogDir`, which count the same files if they are one directory.
pub fn directory_sizes(server: &Server) -> Option<[u64; 2]> {
    let Usage { snapshot_bytes, log_bytes } = server.archive()?.usage().ok()?;
    let storage = &server.settings().storage;
    Some(if storage.data_dir == storage.log_dir {
        [snapshot_bytes + log_bytes; 2]
    } else {
        [snapshot_bytes, log_bytes]
    })
}
