//! The changes to one path that a log holds, which `quorate history` prints.

use serde::{Deserialize, Serialize};

use crate::Zxid;

/// The parameters of both history routes.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryQuery {
    pub path: String,
    #[serde(default)]
    pub recursive: bool,
    /// The last so many changes are kept.
    #[serde(default = "default_limit")]
    pub limit: usize,
    /// Unix time by the leaders' clocks. Both ends are included.
    pub since_ms: Option<i64>,
    pub until_ms: Option<i64>,
    /// No parameter can set this. Values have a route of their own, so that access to them can be denied by route.
    #[serde(skip)]
    pub values: bool,
}

fn default_limit() -> usize {
    HistoryQuery::DEFAULT_LIMIT
}

impl HistoryQuery {
    pub const DEFAULT_LIMIT: usize = 100;
    pub const MAX_LIMIT: usize = 10_000;

    pub fn new(path: impl Into<String>) -> Self {
        let (path, limit) = (path.into(), Self::DEFAULT_LIMIT);
        Self { path, recursive: false, limit, since_ms: None, until_ms: None, values: false }
    }

    pub fn check(&self) -> Result<(), String> {
        if !quorate_wire::path::is_valid(&self.path) {
            return Err(format!("{:?} is not a node's path; write it as /app/config", self.path));
        }
        if !(1..=Self::MAX_LIMIT).contains(&self.limit) {
            return Err(format!("the limit must be from 1 to {}", Self::MAX_LIMIT));
        }
        match self.since_ms.zip(self.until_ms) {
            Some((since, until)) if since > until => Err("the range of time ends before it begins".into()),
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    /// The source holds nothing up to here, so nothing is known of that time.
    pub after: Zxid,
    /// The times of which the source holds every change, oldest first. A member of the first release leaves it out,
    /// and ignores a range of time.
    #[serde(default)]
    pub covered: Vec<Period>,
    /// Whether one of those periods holds the whole range. An end that was not given is the source's own.
    #[serde(default)]
    pub complete: bool,
    /// How many earlier changes were left out to keep within the limit.
    pub omitted: u64,
    /// Oldest first.
    pub changes: Vec<PathChange>,
}

/// In RFC 3339.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Period {
    /// `None` is the founding of the ensemble.
    pub from: Option<String>,
    pub to: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PathChange {
    pub zxid: Zxid,
    /// RFC 3339, by the leader's clock.
    pub time: String,
    /// `create`, `setData`, `setAcl`, `delete`, `removeRecursive`, `deleteOnSessionClose`, `deleteOnSessionExpiry` or
    /// `deleteOnSweep`.
    pub operation: String,
    pub path: String,
    /// Such as `tenant:billing` or `digest:alice`. Absent for an anonymous client, and for the ensemble's own work.
    pub identity: Option<String>,
    pub address: Option<String>,
    /// In hexadecimal.
    pub session: Option<String>,
    /// Only if values were asked for, and the node existed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<NodeValue>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<NodeValue>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum NodeValue {
    /// `bytes` is the whole value's length. If it is `truncated`, `base64` holds only its start.
    Known { bytes: usize, base64: String, truncated: bool },
    /// It was written before anything that the source holds.
    Unknown { unknown: bool },
}
