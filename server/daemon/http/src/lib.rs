//! A member's interfaces for people and tools: the admin API ([`listen_admin`]), and the metrics, probes, AdminServer,
//! console and four-letter words ([`Monitor`]). They reach the member through a [`quorate_runtime::Server`].

mod admin;
mod monitor;
mod response;

pub use admin::listen as listen_admin;
pub use monitor::Monitor;
