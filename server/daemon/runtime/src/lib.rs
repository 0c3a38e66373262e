//! The threads, sockets and files around a member, which does no I/O itself.
//!
//! [`spawn_member`] runs the member and its peers' sockets on one thread, with the disk on others. [`Clients`] serves
//! the client ports on a pool of threads. The rest of the process reaches the member through a [`Server`].

mod audit;
mod clients;
pub mod clock;
mod driver;
mod logging;
mod mapping;
pub mod memory;
mod meters;
mod peers;
mod server;
mod status;
mod voters_note;

pub use audit::{Auditor, rfc3339};
pub use clients::{Clients, FourLetterWords};
pub use driver::{OPENED, spawn as spawn_member};
pub use logging::start_logging;
pub use mapping::{has_static_membership, supervisor};
pub use meters::{BUCKET_BOUNDS_US, Distribution, Meters, millis};
pub use peers::Network;
pub use server::{Call, Certificates, Server, StoredSnapshot};
pub use voters_note::VotersNote;
