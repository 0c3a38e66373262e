//! Reads and writes Apache ZooKeeper's data files.
//!
//! [`import`] reads the snapshots and logs of ZooKeeper 3.4 to 3.9 into a tree, from the most advanced of the members
//! given, and never changes them. [`export`] writes a tree as one snapshot that ZooKeeper 3.9 starts from.

mod completeness;
mod compression;
mod data_tree;
mod error;
mod export;
mod exposure;
mod files;
mod import;
mod jute;
mod log;
mod membership;
mod narrowing;
mod node;
mod replay;
mod snapshot;
mod tail;

pub use completeness::{Member, StaleRisk};
pub use error::Error;
pub use export::{Acls, Exported, export};
pub use exposure::Exposure;
pub use import::{Assumptions, Imported, import};
pub use narrowing::Networks;
pub use replay::{Digest, Source};
pub use tail::records_after;
