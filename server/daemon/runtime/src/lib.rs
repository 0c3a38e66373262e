//! The threads, sockets and files around a member, which does no I/O itself.
//!
//! [`spawn_member`] runs the member and its peers' sockets on one thread, with the disk on others. The connections of
//! [`Clients`] run on that thread too, or under load on a pool. The rest of the process reaches the member through a [`Server`].

mod activity;
pub mod apache;
mod audit;
mod bridge_status;
mod clients;
pub mod clock;
mod core_settings;
mod driver;
mod kerberos;
mod logging;
pub mod memory;
mod peers;
mod process_metrics;
mod recent_log;
mod restart;
mod run_queue;
mod server;
mod status;
mod voters_file;

pub use audit::{Auditor, rfc3339};
pub use clients::{Clients, FourLetterWords};
pub use core_settings::{bridge as bridge_settings, has_static_membership, supervisor};
pub use driver::{OPENED, spawn as spawn_member};
pub use kerberos::watch_keytab;
pub use logging::start_logging;
pub use peers::{Network, PeerClient, PeerQuery};
pub use process_metrics::{BUCKET_BOUNDS_US, Histogram, ProcessMetrics, millis};
pub use recent_log::recent_log;
pub use restart::KeeperAddress;
pub use server::{Call, Certificates, Server, StoredSnapshot};
pub use voters_file::VotersFile;
