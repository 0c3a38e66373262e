//! Finds the recursive watches at and above a path in one pass over it. Looking each ancestor up by itself would take
//! time quadratic in the depth, which only the size of a request bounds.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hasher, RandomState};
use std::sync::Arc;

use quorate_tree::work;
use quorate_wire::path;

use crate::handle::ConnectionId;

#[derive(Default)]
pub struct RecursiveWatches {
    /// Only the speed of a search depends on it.
    key: RandomState,
    /// By the hash of the path. `None` is never stored; it begins a range.
    watches: BTreeSet<(u64, ConnectionId, Option<Arc<str>>)>,
}

impl RecursiveWatches {
    pub fn insert(&mut self, connection: ConnectionId, path: Arc<str>) {
        self.watches.insert((self.hash(&path), connection, Some(path)));
    }

    pub fn remove(&mut self, connection: ConnectionId, path: Arc<str>) {
        self.watches.remove(&(self.hash(&path), connection, Some(path)));
    }

    /// Each connection that watches this valid path or an ancestor, once and in order.
    pub fn covering(&self, path: &str) -> Vec<ConnectionId> {
        if self.watches.is_empty() {
            return Vec::new();
        }
        let with_hash = |hash| self.watches.range((hash, ConnectionId(0), None)..).take_while(move |it| it.0 == hash);
        let mut found: Vec<_> = work::counted(self.hashes_from_root(path).flat_map(with_hash))
            .filter_map(|(_, connection, watched)| Some((*connection, watched.as_deref()?)))
            .collect();
        found.sort_by_key(|(connection, _)| *connection);
        // Hashes may collide. One comparison for each connection costs no more than sending it the event.
        let covers = |(_, watched): &&(_, &str)| !watched.is_empty() && path::is_within(path, watched);
        let by_connection = found.chunk_by(|left, right| left.0 == right.0);
        by_connection.filter_map(|watches| Some(watches.iter().find(covers)?.0)).collect()
    }

    fn hash(&self, path: &str) -> u64 {
        self.hashes_from_root(path).last().unwrap_or_default()
    }

    fn hashes_from_root(&self, path: &str) -> impl Iterator<Item = u64> {
        path.split_terminator('/').scan(self.key.build_hasher(), |hasher, name| {
            hasher.write(name.as_bytes());
            hasher.write_u8(b'/');
            Some(hasher.finish())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_watches_on_the_path_and_its_ancestors_cover_it() {
        let mut watches = RecursiveWatches::default();
        for (connection, path) in (0..).zip(["/", "/a", "/a/b", "/a/b/c", "/ab", "/a/", "", "a", "//"]) {
            watches.insert(ConnectionId(connection), path.into());
        }
        watches.insert(ConnectionId(1), "/".into());
        assert_eq!(watches.covering("/a/b"), [0, 1, 2].map(ConnectionId));

        watches.remove(ConnectionId(0), "/".into());
        assert_eq!(watches.covering("/"), [ConnectionId(1)]);
    }
}
