//! Streams a snapshot to a reader of any speed.
//!
//! Until it is encoded, a snapshot keeps alive every value that clients replace. Once those are many, the rest of it
//! goes to a file at the disk's speed, and the reader gets it from there.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use quorate_disk::SystemDisk;
use quorate_member::{Shared, Shares, Snapshot};
use quorate_storage::Disk;
use tracing::{info, warn};

use crate::response::BodyWriter;

/// A stalled reader is cut off eventually, but an object store behind it may be slow.
const STALL_TIMEOUT: Duration = Duration::from_secs(300);
/// Spooling begins at this fraction of the share for copies, so that it can end before writes must wait for it.
const EARLY_FRACTION: u64 = 4;

pub struct Transfer {
    pub snapshot: Snapshot,
    pub shared: Arc<Shared>,
    /// Where the spool file is created. It has no name, so nothing is left after a crash.
    pub directory: PathBuf,
}

impl Transfer {
    /// Blocks.
    pub fn send(self, out: &mut BodyWriter) -> io::Result<()> {
        out.stall_timeout = STALL_TIMEOUT;
        let mut spool = Spool { transfer: &self, out, file: None, lacks_space: false };
        self.snapshot.encode(&mut spool)?;
        let Some(mut file) = spool.file else { return Ok(()) };
        drop(self);
        file.rewind()?;
        io::copy(&mut file, out).map(drop)
    }

    fn has_many_copies(&self) -> bool {
        let share = Shares::of(self.shared.settings().memory_bytes).copies as u64;
        self.shared.copied_bytes() - self.snapshot.copied_bytes > share / EARLY_FRACTION
    }

    /// The member's own next snapshot must still fit.
    fn has_space(&self) -> io::Result<bool> {
        let space = SystemDisk.space(&self.directory)?;
        // Some network file systems report no size.
        Ok(space.size == 0 || space.available > 2 * self.shared.snapshot_bytes())
    }
}

struct Spool<'a> {
    transfer: &'a Transfer,
    out: &'a mut BodyWriter,
    file: Option<File>,
    lacks_space: bool,
}

impl Write for Spool<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let transfer = self.transfer;
        loop {
            if let Some(file) = &mut self.file {
                return file.write(bytes);
            }
            let must_spool = || transfer.snapshot.blocks_writes() || !self.lacks_space && transfer.has_many_copies();
            if self.out.await_reader(must_spool)? {
                return self.out.write(bytes);
            }
            if transfer.has_space()? {
                info!("clients write faster than a snapshot is read, so the rest of it goes through a file");
                self.file = Some(tempfile::tempfile_in(&transfer.directory)?);
            } else if std::mem::replace(&mut self.lacks_space, true) {
                warn!("cut off a snapshot's reader, which held up writes; grow the volume, so that it can be spooled");
                return Err(io::ErrorKind::StorageFull.into());
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
