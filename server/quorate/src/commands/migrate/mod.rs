//! `quorate import` and `quorate export`: the way in from Apache ZooKeeper, and the way back.

mod directories;
mod export;
mod import;
mod stopped;

pub use self::export::Export;
pub use self::import::Import;
