//! The real file system, behind the [`Disk`] trait of storage.

use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::UNIX_EPOCH;
use std::{fs, io};

use quorate_storage::{Disk, File, SECTOR_BYTES, Space};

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
        Ok(Box::new(SystemFile(Self::options().create(true).truncate(true).open(path)?)))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(SystemFile(Self::options().open(path)?)))
    }

    fn open_read_only(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(SystemFile(fs::File::open(path)?)))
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

struct SystemFile(fs::File);

impl File for SystemFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    /// Combines the inode number, which is soon reused, with the birth time, which not every file system keeps. The
    /// device is left out: its number may change whenever a volume is attached.
    fn fingerprint(&self) -> io::Result<u64> {
        let metadata = self.0.metadata()?;
        let birth = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Ok(metadata.ino().rotate_left(32) ^ birth.unwrap_or_default().as_nanos() as u64)
    }

    fn is_backdated(&self) -> io::Result<bool> {
        let metadata = self.0.metadata()?;
        Ok(metadata.created().ok() > Some(metadata.modified()?))
    }

    fn sector_bytes(&self) -> usize {
        SECTOR_BYTES
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(buffer, offset)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.set_len(size)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        Ok(rustix::fs::fallocate(&self.0, rustix::fs::FallocateFlags::empty(), 0, size)?)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }
}
