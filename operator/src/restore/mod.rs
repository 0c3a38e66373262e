//! CoordinationRestores. One Job compares the subtree with the backups, and a second, once approved, puts it back.
//!
//! Putting back twice would undo whatever was written in between, so two rules keep it to once:
//!
//! - An approval names the resource's UID, which no recreated or copied resource has. That needs no record, and so
//!   holds even if the whole namespace is rebuilt from Git.
//! - The second Job is created suspended, and starts only once its UID is in status. A Job that is gone after that may
//!   have run, and is never created again.

pub mod controller;
mod decide;
mod job;
