//! The latest value of each node that a search follows. An entry holds only the value that it wrote.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use quorate_admin::NodeValue;

/// Shared equally among the changes that may be kept, so that a limit of 1 shows the largest usual value whole.
const TOTAL_BYTES: usize = 1 << 20;

pub(crate) struct Values {
    /// `None` follows every node that matches.
    only: Option<BTreeSet<String>>,
    latest: BTreeMap<String, NodeValue>,
    max_bytes: usize,
}

impl Values {
    pub fn new(limit: usize, only: Option<BTreeSet<String>>) -> Self {
        Self { only, latest: BTreeMap::new(), max_bytes: TOTAL_BYTES / limit }
    }

    pub fn get(&self, path: &str) -> NodeValue {
        self.latest.get(path).cloned().unwrap_or(NodeValue::Unknown { unknown: true })
    }

    pub fn set(&mut self, path: &str, data: &[u8]) {
        if self.only.as_ref().is_none_or(|only| only.contains(path)) {
            let base64 = BASE64_STANDARD.encode(&data[..data.len().min(self.max_bytes)]);
            let value = NodeValue::Known { bytes: data.len(), base64, truncated: data.len() > self.max_bytes };
            self.latest.insert(path.to_owned(), value);
        }
    }

    pub fn remove(&mut self, path: &str) {
        self.latest.remove(path);
    }

    pub fn clear(&mut self) {
        self.latest.clear();
    }
}
