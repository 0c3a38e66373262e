//! The changes to one path that the retained log holds, which `quorate history` prints.

use serde::{Deserialize, Serialize};

use crate::Zxid;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    /// The member's log holds nothing up to here, so nothing is known of that time.
    pub after: Zxid,
    /// How many earlier changes were left out to keep within the limit.
    pub omitted: u64,
    /// Oldest first.
    pub changes: Vec<PathChange>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PathChange {
    pub zxid: Zxid,
    /// RFC 3339, by the leader's clock.
    pub time: String,
    /// `create`, `setData`, `setAcl`, `delete`, `deleteOnSessionClose`, `deleteOnSessionExpiry` or `deleteOnSweep`.
    pub operation: String,
    pub path: String,
    /// Such as `tenant:billing` or `digest:alice`. Absent for an anonymous client, and for the ensemble's own work.
    pub identity: Option<String>,
    pub address: Option<String>,
    /// In hexadecimal.
    pub session: Option<String>,
}
