//! The ephemeral nodes that a search must remember, because the entry that ends a session names no paths.

use std::collections::{BTreeMap, BTreeSet};

use quorate_wire::SessionId;

/// The cost of one, in addition to its path, which is held twice.
const OVERHEAD_BYTES: usize = 128;

#[derive(Default)]
pub(crate) struct Ephemerals {
    owners: BTreeMap<String, SessionId>,
    by_owner: BTreeSet<(SessionId, String)>,
    bytes: usize,
}

fn cost(path: &str) -> usize {
    OVERHEAD_BYTES + 2 * path.len()
}

impl Ephemerals {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn count(&self) -> usize {
        self.owners.len()
    }

    pub fn insert(&mut self, path: &str, owner: SessionId) {
        self.remove(path);
        self.owners.insert(path.to_owned(), owner);
        self.by_owner.insert((owner, path.to_owned()));
        self.bytes += cost(path);
    }

    pub fn remove(&mut self, path: &str) {
        if let Some((path, owner)) = self.owners.remove_entry(path) {
            self.bytes -= cost(&path);
            self.by_owner.remove(&(owner, path));
        }
    }

    pub fn owned_by(&self, session: SessionId) -> Vec<String> {
        let owned = self.by_owner.range((session, String::new())..).take_while(|(owner, _)| *owner == session);
        owned.map(|(_, path)| path.clone()).collect()
    }
}
