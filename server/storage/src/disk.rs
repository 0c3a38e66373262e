//! What storage asks of a file system, and the real one.

use std::fs;
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::UNIX_EPOCH;

use crate::Space;
use crate::layout::SECTOR_BYTES;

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
    /// Whether it was last written before it was made, as a copy that keeps times says. That is the only sign of a
    /// copy in the first release's files.
    fn is_backdated(&self) -> io::Result<bool>;
    /// The unit that is written whole or not at all.
    fn sector_bytes(&self) -> usize;
    /// Fills the whole buffer.
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    /// Grows the file to this size, and takes the room for it from the volume.
    fn allocate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// The operating system's files.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemDisk;

impl SystemDisk {
    fn options() -> fs::OpenOptions {
        let mut options = fs::OpenOptions::new();
        // The files hold session passwords. The group has access because a pod may return under another user id.
        options.read(true).write(true).mode(0o660);
        options
    }
}

impl Disk for SystemDisk {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        fs::DirBuilder::new().mode(0o775).create(path)
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        fs::File::open(path)?.sync_all()
    }

    /// As `df` does, this leaves out the blocks that only root may use.
    fn space(&self, directory: &Path) -> io::Result<Space> {
        let stats = rustix::fs::statvfs(directory)?;
        let usable = stats.f_blocks.saturating_sub(stats.f_bfree).saturating_add(stats.f_bavail);
        let [available, size] = [stats.f_bavail, usable].map(|blocks| blocks.saturating_mul(stats.f_frsize));
        Ok(Space { available, size })
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(directory)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(Self::options().create(true).truncate(true).open(path)?))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(Self::options().open(path)?))
    }

    fn open_read_only(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(fs::File::open(path)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send + Sync>> {
        let file = Self::options().create(true).open(path)?;
        file.try_lock()?;
        Ok(Box::new(file))
    }

    fn lock_shared(&self, path: &Path) -> io::Result<Box<dyn Send + Sync>> {
        let file = match fs::File::open(path) {
            // A running member would have made it.
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Box::new(())),
            outcome => outcome?,
        };
        file.try_lock_shared()?;
        Ok(Box::new(file))
    }
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    /// An inode's number is soon used again, and not every file system keeps a birth time, so both count. The device
    /// does not: its number may change whenever a volume is attached.
    fn fingerprint(&self) -> io::Result<u64> {
        let metadata = self.metadata()?;
        let birth = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Ok(metadata.ino().rotate_left(32) ^ birth.unwrap_or_default().as_nanos() as u64)
    }

    fn is_backdated(&self) -> io::Result<bool> {
        let metadata = self.metadata()?;
        Ok(metadata.created().ok() > Some(metadata.modified()?))
    }

    fn sector_bytes(&self) -> usize {
        SECTOR_BYTES
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        Ok(rustix::fs::fallocate(self, rustix::fs::FallocateFlags::empty(), 0, size)?)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
