//! `quorate import` and `quorate export`: moving from Apache ZooKeeper to quorate, and back.
//!
//! Apache's file formats are in `quorate_apache`.

mod directories;
mod export;
mod import;
mod stopped;

pub use export::Export;
pub use import::Import;
