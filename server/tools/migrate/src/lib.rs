//! `quorate migrate`, `import` and `export`: moving from Apache ZooKeeper to quorate, and back.
//!
//! Apache's file formats are in `quorate_apache`.

mod directories;
mod export;
mod import;
mod live;
mod stopped;

pub use export::Export;
pub use import::Import;
pub use live::Migrate;
