//! A member's durable state: its identity and epochs, its log, and its snapshots, over a small [`Disk`] trait.
//!
//! [`Store::open`] yields a [`Recovery`], which streams what the disk holds and then becomes the [`Store`] that
//! executes ZAB's writes. Its [`StoreHandle`] serves other threads: it writes snapshots, reads history back and purges.
//! A [`Reader`] streams the same for tools, and writes nothing.
//! Everything is synchronous. The formats are described in `docs/storage.md`.
//!
//! ```
//! # use std::sync::Arc;
//! # use quorate_storage::{MemoryDisk, Options, Store};
//! # use quorate_zab::DiskId;
//! let mut recovery = Store::open(Arc::new(MemoryDisk::new(0)), &Options::new("/data"), DiskId(7))?;
//! assert!(recovery.snapshot()?.is_none());
//! while let Some(batch) = recovery.next_batch()? {
//!     println!("{} entries, committed through {}", batch.entries.len(), batch.committed);
//! }
//! let mut store = recovery.finish()?;
//! store.sync()?;
//! # Ok::<(), quorate_storage::Error>(())
//! ```

mod active_segment;
mod batch;
mod disk;
mod error;
mod generation;
mod handle;
mod layout;
mod memory_disk;
mod reader;
mod record;
mod recovery;
mod segment;
mod snapshot;
mod space;
mod state;
mod store;
mod sync_mark;
mod torn_write;

pub use batch::Batch;
pub use disk::{Disk, File};
pub use error::{Error, Result};
pub use handle::{StoreHandle, Usage};
pub use layout::{Options, SECTOR_BYTES};
pub use memory_disk::{Fault, MemoryDisk};
pub use reader::Reader;
pub use recovery::Recovery;
pub use snapshot::Snapshot;
pub use space::{Purged, Space};
pub use state::StartRecord;
pub use store::Store;
