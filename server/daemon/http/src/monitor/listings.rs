//! Lists that grow with a member's load. Each is fetched a page at a time while it is sent, so it shows no single
//! moment, and each keeps together the items of one key.

use std::collections::{BTreeMap, BTreeSet};
use std::iter;
use std::sync::Arc;

use quorate_member::{Shared, WatchKind};
use quorate_runtime::Server;
use quorate_storage::Usage;
use quorate_wire::SessionId;

use super::audience::Audience;

/// A listing is sorted in runs of this size, so a short one is sorted throughout.
const SORTED_WATCHES: usize = 4_096;
const SORTED_PATH_BYTES: usize = 64 << 10;
/// Watches are kept by path, so a listing by session takes several passes, each for about this many or more.
const WATCHES_PER_PASS: usize = 32_768;
const FULL_PASSES: usize = 16;

/// Like Apache, we leave out watches on children alone, and count a session's watches on one path once.
fn all_watches(shared: &Shared) -> impl Iterator<Item = (Arc<str>, SessionId)> {
    let listed = shared.watches().filter(|watch| watch.kind != WatchKind::Children);
    let mut last = None;
    listed.map(|watch| (watch.path, watch.session)).filter(move |it| last.replace(it.clone()).as_ref() != Some(it))
}

fn watches(audience: &Audience) -> impl Iterator<Item = (Arc<str>, SessionId)> {
    all_watches(audience.shared()).filter(|(_, session)| audience.sees_session(*session))
}

pub fn watches_by_path(audience: &Audience) -> impl Iterator<Item = (Arc<str>, SessionId)> {
    let mut watches = watches(audience).peekable();
    let runs = iter::from_fn(move || {
        let mut run: Vec<_> = watches.by_ref().take(SORTED_WATCHES).collect();
        let last = run.last()?.0.clone();
        run.extend(iter::from_fn(|| watches.next_if(|(path, _)| *path == last)));
        run.sort_unstable();
        Some(run)
    });
    runs.flatten()
}

pub fn watches_by_session(audience: &Audience) -> impl Iterator<Item = (SessionId, Arc<str>)> {
    let mut counts = BTreeMap::<SessionId, usize>::new();
    watches(audience).for_each(|(_, session)| *counts.entry(session).or_default() += 1);
    let per_pass = WATCHES_PER_PASS.max(counts.values().sum::<usize>() / FULL_PASSES);
    let mut counts = counts.into_iter().peekable();
    let passes = iter::from_fn(move || {
        let (first, mut count) = counts.next()?;
        let mut last = first;
        while let Some((session, more)) = counts.next_if(|(_, more)| count + more <= per_pass) {
            (last, count) = (session, count + more);
        }
        let found = watches(audience).map(|(path, session)| (session, path));
        let mut found = found.filter(move |(session, _)| (first..=last).contains(session));
        // Only a session that has a pass to itself can have more, and that needs no sorting to stay together.
        let mut sorted: Vec<_> = found.by_ref().take(if first == last { per_pass } else { 2 * per_pass }).collect();
        sorted.sort_unstable();
        Some(sorted.into_iter().chain(found.take_while(move |_| first == last)))
    });
    passes.flatten()
}

/// Connections, paths and watches. These name nobody, so without tenants every caller gets the whole member's.
pub fn watch_summary(audience: &Audience) -> [usize; 3] {
    let shared = audience.shared();
    let has_tenants = !shared.access().tenants().is_empty();
    let (mut sessions, mut paths, mut count, mut last) = (BTreeSet::new(), 0, 0, None);
    for (path, session) in all_watches(shared).filter(|(_, session)| !has_tenants || audience.sees_session(*session)) {
        paths += usize::from(last.as_ref() != Some(&path));
        count += 1;
        sessions.insert(session);
        last = Some(path);
    }
    [sessions.len(), paths, count]
}

pub fn ephemerals(shared: &Shared) -> impl Iterator<Item = (SessionId, String)> {
    let mut all =
        shared.sessions().flat_map(|(session, _)| shared.ephemerals(session).map(move |path| (session, path)));
    let runs = iter::from_fn(move || {
        let (mut run, mut bytes) = (Vec::new(), 0);
        while bytes < SORTED_PATH_BYTES
            && let Some((session, path)) = all.next()
        {
            bytes += path.len();
            run.push((session, path));
        }
        run.sort_unstable();
        (!run.is_empty()).then_some(run)
    });
    runs.flatten()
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
    let Usage { snapshot_bytes, log_bytes } = server.store_handle()?.usage().ok()?;
    let storage = &server.settings().storage;
    Some(if storage.data_dir == storage.log_dir {
        [snapshot_bytes + log_bytes; 2]
    } else {
        [snapshot_bytes, log_bytes]
    })
}
