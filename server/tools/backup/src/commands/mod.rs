//! `quorate backup` and `quorate restore`. They block, and must be run within a multi-threaded runtime's context.

mod backup;
mod compact;
mod flags;
mod follow;
mod live;
mod report;
mod restore;
mod subtree;

pub use backup::Backup;
pub use flags::Archive;
pub use live::LiveEnsemble;
pub use restore::{Restore, RestoreTarget};
