//! The binary as people run it: real processes, sockets, files and signals.
//!
//! The tests marked `#[ignore]` need an optimised build and a quiet machine; `make overload` runs them.

mod admin;
mod copies;
mod dashboards;
mod directories;
mod durability;
mod edits;
mod failover;
mod founding;
mod keeper;
mod late_pings;
mod levels;
mod long_paths;
mod long_xids;
mod membership;
mod monitoring;
mod overload;
mod ports;
mod recover;
mod repair;
mod slow_readers;
mod starting;
mod support;
mod tls;
