//! What storage asks of a file system.

use std::io;
use std::path::Path;

use crate::Space;

/// A file system. Nothing survives a power loss until it is synced: a file's bytes by [`File::sync`], and its name by
/// [`Disk::sync_directory`].
pub trait Disk: Send + Sync {
    /// Creates one directory, whose parent exists.
    fn create_directory(&self, path: &Path) -> io::Result<()>;
    fn sync_directory(&self, path: &Path) -> io::Result<()>;
    /// Of the volume that holds this directory.
    fn space(&self, directory: &Path) -> io::Result<Space>;
    /// The names in a directory, in any order.
    fn list(&self, directory: &Path) -> io::Result<Vec<String>>;
    /// Creates a file, or empties it.
    fn create(&self, path: &Path) -> io::Result<Box<dyn File>>;
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>>;
    fn open_read_only(&self, path: &Path) -> io::Result<Box<dyn File>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Excludes other holders until the result is dropped, or fails with `WouldBlock`.
    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send + Sync>>;
    /// Excludes only those who [`Disk::lock`], and creates nothing.
    fn lock_shared(&self, path: &Path) -> io::Result<Box<dyn Send + Sync>>;
}

pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// Stays the same when the file is written or renamed, and differs in a copy of it.
    fn fingerprint(&self) -> io::Result<u64>;
    /// Whether its modification time is before its creation time, as in a copy that preserves times. That is the only
    /// sign of a copy in the first release's files.
    fn is_backdated(&self) -> io::Result<bool>;
    /// The unit that is written whole or not at all.
    fn sector_bytes(&self) -> usize;
    /// Fills the whole buffer.
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Grows the file to this size, and reserves the space on the volume.
    fn allocate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}
