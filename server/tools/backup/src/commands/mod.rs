//! `quorate backup` and `quorate restore`. They block, and must be run within a multi-threaded runtime's context.

mod backup;
mod compact;
mod flags;
mod follow;
mod history_server;
mod live;
mod progress;
mod report;
mod restore;
mod search;
mod subtree;
mod subtree_report;

pub use backup::Backup;
pub use flags::Archive;
pub use live::LiveEnsemble;
pub use restore::{Restore, RestoreTarget};
pub use search::{SearchLimits, search_archive};
