//! What backups read from a member, and what they report.

use serde::{Deserialize, Serialize};

use crate::Zxid;

/// The header that carries a [`SnapshotHead`], as JSON.
pub const SNAPSHOT_HEADER: &str = "quorate-snapshot";
/// On a part of the log that reaches its end: every change up to this time, in milliseconds, has now been sent.
pub const COMPLETE_UNTIL_HEADER: &str = "quorate-complete-until";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotHead {
    pub ensemble: String,
    pub zxid: Zxid,
    pub time_ms: i64,
    /// In hexadecimal.
    pub digest: String,
    pub nodes: u64,
}

/// What `quorate backup` says of one backup with `--json`. Times here are RFC 3339.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackupReport {
    pub id: String,
    pub ensemble: String,
    pub name: Option<String>,
    pub zxid: Zxid,
    pub time: String,
    pub digest: String,
    pub nodes: u64,
    /// Before compression.
    pub bytes: u64,
    pub encrypted: bool,
    /// When a drill last restored it.
    pub proven: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point {
    pub zxid: Zxid,
    pub time: String,
}

/// A period in which every point can be restored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub from: Point,
    pub to: Point,
}

/// What `quorate backup follow` answers to `GET /v1/archive`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ArchiveStatus {
    pub last_backup: Option<BackupReport>,
    pub last_proven: Option<BackupReport>,
    /// Oldest first. More than one means that the archived log has a gap.
    #[serde(default)]
    pub windows: Vec<Window>,
    /// Why archiving fails, while it does.
    pub trouble: Option<String>,
}

/// How far the archiver has taken the log, so that a member knows when a purge overtakes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ArchivedThrough {
    pub ensemble: String,
    pub zxid: Zxid,
}
