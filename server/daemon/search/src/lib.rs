//! Searches a log for the changes to one path.
//!
//! A [`Search`] is fed snapshots and entries from any source, such as the archive. [`search_member`] feeds it a
//! running member's own.

mod ephemerals;
mod member;
mod search;
mod values;

pub use member::search_member;
pub use search::Search;
