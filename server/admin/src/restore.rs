//! What `quorate restore --subtree` says of its work. It names paths, and holds no node's data.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Zxid;

/// How a subtree differs from a backup, and how much of that was put back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SubtreeReport {
    /// The backup that was read.
    pub backup: String,
    /// The archived entries that were applied to it.
    pub replayed: u64,
    /// The last of them.
    pub zxid: Zxid,
    /// A digest of the changes, and of the state of each node that they would overwrite.
    pub plan: String,
    pub to_change: u64,
    pub kept: u64,
    pub unchanged: u64,
    /// The changes that are known to have been made.
    pub made: u64,
    /// The changes in order, and then the nodes that are kept. A report in a file may have only the first few.
    pub nodes: Vec<SubtreeNode>,
    /// Why it stopped.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubtreeNode {
    /// `create`, `set`, `setAcl`, `delete`, `keepChanged`, `keepCreated` or `keepInUse`.
    pub action: String,
    pub path: String,
    /// The length of the data that is written.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
}

impl fmt::Display for SubtreeNode {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (verb, note) = match self.action.as_str() {
            "setAcl" => ("set ACL", None),
            "keepChanged" => ("keep", Some("changed since".into())),
            "keepCreated" => ("keep", Some("created since".into())),
            "keepInUse" => ("keep", Some("a session holds it, or a node below it".into())),
            other => (other, self.bytes.map(|bytes| format!("{bytes} bytes"))),
        };
        write!(formatter, "{verb:8} {:?}", self.path)?;
        note.map_or(Ok(()), |note| write!(formatter, " ({note})"))
    }
}

impl SubtreeReport {
    pub fn summary(&self) -> String {
        format!("{} to change, {} newer and kept, {} the same.", self.to_change, self.kept, self.unchanged)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "stage", rename_all = "camelCase")]
pub enum RestoreProgress {
    #[default]
    Reading,
    Replaying {
        entries: u64,
    },
    Comparing,
    Writing {
        made: u64,
        of: u64,
    },
}

impl fmt::Display for RestoreProgress {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Reading => write!(formatter, "Reading the backup"),
            Self::Replaying { entries } => write!(formatter, "Replaying the archived log: {entries} entries so far"),
            Self::Comparing => write!(formatter, "Comparing with the running ensemble"),
            Self::Writing { made, of } => write!(formatter, "Making changes: {made} of {of}"),
        }
    }
}
