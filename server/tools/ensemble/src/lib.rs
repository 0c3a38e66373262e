//! The commands that administer an ensemble: `quorate ensemble`, `recover`, `tenant`, `history` and `top`.
//!
//! They work through the members' admin API. The exceptions are `ensemble local`, which starts members, and
//! `recover --config`, which opens a stopped member's files.

mod ensemble;
mod history;
mod local;
mod recover;
mod restart;
mod tenant;
mod top;

pub use ensemble::Command;
pub use history::History;
pub use recover::Recover;
pub use tenant::Tenant;
pub use top::Top;
