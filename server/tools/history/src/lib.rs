//! What `quorate history` and `kubectl quorate history` share: the [`Options`], the choice among the members' answers,
//! and the report with its exit code.

mod members;
mod options;
mod report;

pub use members::{ask, longest};
pub use options::{Options, parse_moment};
