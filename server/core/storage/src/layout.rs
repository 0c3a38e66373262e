//! Where files live, what they are called, and how one is created atomically.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use quorate_zab::Zxid;

use crate::error::Context;
use crate::{Disk, Error, File, Result};

#[derive(Clone, Debug)]
pub struct Options {
    /// `dataDir`. The state file and snapshots go in its subdirectory `quorate`.
    pub data_directory: PathBuf,
    /// `dataLogDir`, which may be the same. The log goes in its subdirectory `quorate`.
    pub log_directory: PathBuf,
    /// Purge down to this many snapshots when opening, which may be what makes room on a full disk.
    pub retain_snapshots: Option<usize>,
    /// A new segment begins once the current one is this long.
    pub segment_bytes: u64,
    /// A batch is synced without waiting for [`Store::sync`](crate::Store::sync) once it is this long.
    pub batch_bytes: usize,
    /// How far ahead of the log's end the segment is filled with zeros.
    pub preallocate_bytes: usize,
    /// Each volume keeps a spare file of this size, to delete when it is full. On the snapshots' volume the file is
    /// larger by one snapshot. 0 turns this off.
    pub spare_bytes: u64,
}

impl Options {
    pub fn new(data_directory: impl Into<PathBuf>) -> Self {
        let data_directory = data_directory.into();
        Self {
            log_directory: data_directory.clone(),
            data_directory,
            retain_snapshots: None,
            segment_bytes: 64 << 20,
            batch_bytes: 4 << 20,
            preallocate_bytes: 256 << 10,
            spare_bytes: 0,
        }
    }
}

/// Numbers a set of snapshots and segments. The state file names the current generation, so that one rename replaces
/// files in two directories.
pub(crate) type Generation = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Name {
    Snapshot(Generation, Zxid),
    Segment(Generation, u64),
}

impl Name {
    pub fn parse(name: &str) -> Option<Self> {
        let (kind, rest) = name.split_once('-')?;
        let (generation, number) = rest.split_once('-')?;
        let (generation, number) = (u32::from_str_radix(generation, 16).ok()?, u64::from_str_radix(number, 16).ok()?);
        let parsed = match kind {
            "snapshot" => Self::Snapshot(generation, Zxid(number)),
            "log" => Self::Segment(generation, number),
            _ => return None,
        };
        (parsed.file_name() == name).then_some(parsed)
    }

    fn file_name(self) -> String {
        match self {
            Self::Snapshot(generation, zxid) => format!("snapshot-{generation:08x}-{:016x}", zxid.0),
            Self::Segment(generation, number) => format!("log-{generation:08x}-{number:016x}"),
        }
    }

    pub fn generation(self) -> Generation {
        let (Self::Snapshot(generation, _) | Self::Segment(generation, _)) = self;
        generation
    }
}

const TEMPORARY: &str = ".partial";

/// Data that must be written atomically fits in one sector.
pub const SECTOR_BYTES: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Read,
    Write,
}

pub(crate) struct Layout {
    pub disk: Arc<dyn Disk>,
    access: Access,
    pub data: PathBuf,
    pub log: PathBuf,
    pub spare_bytes: u64,
}

/// Held for as long as the directories are ours.
pub(crate) type Locks = Vec<Box<dyn Send + Sync>>;

impl Layout {
    pub fn new(disk: Arc<dyn Disk>, options: &Options, access: Access) -> Result<Self> {
        let within = |path: &Path| Ok(std::path::absolute(path).context("find", path)?.join("quorate"));
        let (data, log) = (within(&options.data_directory)?, within(&options.log_directory)?);
        Ok(Self { disk, access, data, log, spare_bytes: options.spare_bytes })
    }

    /// One of the two directories, as `zoo.cfg` names it.
    pub fn configured_path(&self, directory: &Path) -> PathBuf {
        directory.parent().expect("ours is a subdirectory").to_owned()
    }

    /// A directory that does not exist holds nothing.
    pub fn list(&self, directory: &Path) -> Result<Vec<String>> {
        match self.disk.list(directory) {
            Err(error) if error.kind() == ErrorKind::NotFound && self.access == Access::Read => Ok(Vec::new()),
            outcome => outcome.context("list", directory),
        }
    }

    /// Apache's files mean that someone expects their data to be served. Starting empty would look like its loss.
    pub fn refuse_apache(&self) -> Result<()> {
        for directory in [&self.data, &self.log].map(|ours| ours.with_file_name("version-2")) {
            let names = self.disk.list(&directory).unwrap_or_default();
            if names.iter().any(|name| name.starts_with("snapshot.") || name.starts_with("log.")) {
                return Err(Error::Apache(directory));
            }
        }
        Ok(())
    }

    /// Locks the directories, which a writer first creates if need be.
    pub fn lock(&self) -> Result<Locks> {
        // Two names, because the two paths may lead to one directory.
        [(&self.data, "data.lock"), (&self.log, "log.lock")]
            .into_iter()
            .map(|(directory, name)| {
                let path = directory.join(name);
                let lock = match self.access {
                    Access::Read => self.disk.lock_shared(&path),
                    Access::Write => self.create_directories(directory).map(|()| self.disk.lock(&path))?,
                };
                match lock {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => Err(Error::Locked(directory.clone())),
                    outcome => outcome.context("lock", &path),
                }
            })
            .collect()
    }

    fn create_directories(&self, path: &Path) -> Result<()> {
        let is_missing = |path: &&Path| self.disk.list(path).is_err_and(|error| error.kind() == ErrorKind::NotFound);
        for missing in path.ancestors().take_while(is_missing).collect::<Vec<_>>().into_iter().rev() {
            match self.disk.create_directory(missing) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                outcome => outcome.context("create", missing)?,
            }
        }
        Ok(())
    }

    /// Syncs every ancestor of the directories, since an earlier attempt may have created one without syncing it.
    pub fn sync_ancestors(&self) -> Result<()> {
        use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
        for ancestor in self.data.ancestors().chain(self.log.ancestors()) {
            match self.disk.sync_directory(ancestor) {
                // We cannot have created anything in such a directory.
                Err(error) if matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | InvalidInput) => {}
                outcome => outcome.context("sync", ancestor)?,
            }
        }
        Ok(())
    }

    pub fn sync_directory(&self, directory: &Path) -> Result<()> {
        self.disk.sync_directory(directory).context("sync", directory)
    }

    pub fn path(&self, name: Name) -> PathBuf {
        match name {
            Name::Snapshot(..) => self.data.join(name.file_name()),
            Name::Segment(..) => self.log.join(name.file_name()),
        }
    }

    /// The snapshots, then the segments, each in order.
    pub fn names(&self) -> Result<Vec<Name>> {
        let mut names = Vec::new();
        for (directory, holds_segments) in [(&self.data, false), (&self.log, true)] {
            let listed = self.list(directory)?;
            let parsed = listed.iter().filter_map(|name| Name::parse(name));
            names.extend(parsed.filter(|name| matches!(name, Name::Segment(..)) == holds_segments));
        }
        names.sort_unstable();
        Ok(names)
    }

    pub fn open(&self, path: PathBuf) -> Result<NamedFile> {
        let file = match self.access {
            Access::Read => self.disk.open_read_only(&path),
            Access::Write => self.disk.open(&path),
        };
        Ok(NamedFile { file: file.context("open", &path)?, path })
    }

    pub fn remove(&self, path: &Path) -> Result<()> {
        match self.disk.remove(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome.context("remove", path),
        }
    }

    pub fn create_temporary(&self, directory: &Path, stem: &str) -> Result<NamedFile> {
        let path = directory.join(format!("{stem}{TEMPORARY}"));
        Ok(NamedFile { file: self.disk.create(&path).context("create", &path)?, path })
    }

    pub fn remove_temporaries(&self) -> Result<()> {
        for directory in [&self.data, &self.log] {
            for name in self.list(directory)? {
                if name.ends_with(TEMPORARY) {
                    self.remove(&directory.join(name))?;
                }
            }
        }
        Ok(())
    }

    /// Renames durably, within one directory.
    pub fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.disk.rename(from, to).context("rename", from)?;
        self.sync_directory(to.parent().expect("files live in directories"))
    }

    /// After a crash, the path has either its old contents or all of the new. `contents` is given the new file's
    /// fingerprint.
    pub fn write_atomically(&self, path: PathBuf, contents: impl FnOnce(u64) -> Vec<u8>) -> Result<NamedFile> {
        let temporary = self.create_temporary(path.parent().expect("files live in directories"), "new")?;
        temporary.write(0, &contents(temporary.fingerprint()?))?;
        temporary.sync()?;
        self.rename(&temporary.path, &path)?;
        Ok(NamedFile { file: temporary.file, path })
    }
}

/// A file whose errors name it.
pub(crate) struct NamedFile {
    file: Box<dyn File>,
    pub path: PathBuf,
}

impl NamedFile {
    pub fn size(&self) -> Result<u64> {
        self.file.size().context("read", &self.path)
    }

    pub fn fingerprint(&self) -> Result<u64> {
        self.file.fingerprint().context("read", &self.path)
    }

    pub fn is_backdated(&self) -> Result<bool> {
        self.file.is_backdated().context("read", &self.path)
    }

    pub fn sector_bytes(&self) -> usize {
        self.file.sector_bytes()
    }

    pub fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        match self.file.read(offset, &mut bytes) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Err(self.corrupt("it is cut short")),
            outcome => outcome.context("read", &self.path).map(|()| bytes),
        }
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.file.write(offset, bytes).context("write", &self.path)
    }

    pub fn truncate(&self, size: u64) -> Result<()> {
        self.file.truncate(size).context("truncate", &self.path)
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync().context("sync", &self.path)
    }

    pub fn corrupt(&self, reason: impl ToString) -> Error {
        Error::corrupt(&self.path, reason)
    }
}
