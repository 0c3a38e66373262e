//! Backups, the archived log, and restores from them.
//!
//! A [`Repository`] is a directory or a bucket. Backups and the log come from a [`Source`], which is an ensemble
//! seen from outside, so that nothing a store does can hold up a member. Everything here blocks: call it from a thread
//! that may block. The formats are described in `docs/backup.md`.
//!
//! [`commands`] is the command line on top of this library, and nothing else here depends on it.

mod backup;
mod bucket;
mod catalog;
pub mod commands;
mod compaction;
mod drill;
mod envelope;
mod error;
mod follow;
mod head;
mod history;
mod key;
mod log_reader;
mod redaction;
mod repository;
mod restore;
mod retention;
mod scan;
mod seed;
mod segments;
mod source;
mod subtree;

pub use bucket::StoreOptions;
pub use catalog::{Backup, Catalog, Head, Manifest, Window};
pub use compaction::{Compacted, Compaction};
pub use error::{Error, Result};
pub use follow::{Archived, Archiver};
pub use key::Keys;
pub use redaction::RevokedLogins;
pub use repository::Repository;
pub use restore::{Restored, Selection, Target};
pub use retention::{Pruned, Retention};
pub use scan::{Coverage, Scanned};
pub use seed::seed;
pub use segments::Segment;
pub use source::{Page, SnapshotInfo, Source};
pub use subtree::{Difference, Kept, Newer, Step, difference};
