//! Every member applies a prefix of one history, and has the same tree after the same entry.

use std::sync::Arc;

use quorate_zab::{Body, Configuration, Entry, Zxid};

use super::{CheckResult, Violation, ensure, fail};
use crate::plan::member_id;

/// Every entry that anyone has applied.
#[derive(Default)]
pub struct History {
    /// Each entry with the digest of the first tree that was observed at its zxid.
    entries: Vec<(Entry, Option<u64>)>,
    configuration: Option<Arc<Configuration>>,
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn last(&self) -> Zxid {
        self.entries.last().map_or(Zxid::ZERO, |(entry, _)| entry.zxid)
    }

    pub fn configuration(&self) -> Option<&Arc<Configuration>> {
        self.configuration.as_ref()
    }

    /// How many entries lead up to and include this one.
    fn length_at(&self, node: usize, zxid: Zxid) -> Result<usize, Violation> {
        match self.entries.binary_search_by_key(&zxid, |(entry, _)| entry.zxid) {
            Ok(index) => Ok(index + 1),
            Err(_) if zxid == Zxid::ZERO => Ok(0),
            Err(_) => fail!("agreement", "m{} has a tree at {zxid}, which is not in the history", member_id(node)),
        }
    }

    /// Returns whether the entry is new.
    pub fn applied(&mut self, node: usize, previous: Zxid, entry: &Entry) -> Result<bool, Violation> {
        if let Some((known, _)) = self.entries.get(self.length_at(node, previous)?) {
            ensure!(
                known == entry,
                "agreement",
                "after {previous}, m{} applied {entry:?}, not {known:?}",
                member_id(node)
            );
            return Ok(false);
        }
        if let Body::Configuration(configuration) = &entry.body {
            self.configuration = Some(configuration.clone());
        }
        self.entries.push((entry.clone(), None));
        Ok(true)
    }

    pub fn reached(&mut self, node: usize, zxid: Zxid, digest: u64) -> CheckResult {
        if let Some(index) = self.length_at(node, zxid)?.checked_sub(1) {
            let known = *self.entries[index].1.get_or_insert(digest);
            ensure!(known == digest, "agreement", "m{} has a different tree at {zxid}", member_id(node));
        }
        Ok(())
    }
}
