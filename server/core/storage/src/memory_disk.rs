//! An in-memory disk for tests and the simulator. It guarantees no more than a real one does.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use crate::{Disk, File, Space};

/// The unit that is written whole or not at all. It is far below a real disk's, so that small writes tear too.
const SECTOR_BYTES: usize = 32;

const UNLIMITED_BYTES: usize = usize::MAX / 2;

/// What happens to the operation that [`MemoryDisk::fail_after`] chose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It alone fails. As on Linux, a failed sync leaves bytes that read back but never reach the disk.
    Once,
    /// It and all later ones fail, as if the process had died there, until [`MemoryDisk::clear_fault`].
    Halt,
}

/// A seeded, faulty [`Disk`]. Clones share their contents, and `/` exists from the start.
#[derive(Clone)]
pub struct MemoryDisk(Arc<Mutex<FileSystem>>);

struct FileSystem {
    random: Rng,
    names: BTreeMap<OsString, Node>,
    durable_names: BTreeMap<OsString, Node>,
    unsynced: Vec<Change>,
    locks: BTreeSet<PathBuf>,
    fault: Option<(u64, Fault)>,
    full: bool,
    capacity: Option<usize>,
    operations: u64,
    syncs: u64,
}

#[derive(Clone)]
enum Node {
    Directory,
    File(Arc<Mutex<Contents>>),
}

/// One atomic change to a directory.
struct Change {
    directory: PathBuf,
    removed: Option<OsString>,
    added: Option<(OsString, Node)>,
}

impl Change {
    fn apply(&self, names: &mut BTreeMap<OsString, Node>) {
        if let Some(name) = &self.removed {
            names.remove(name);
        }
        names.extend(self.added.clone());
    }
}

#[derive(Default)]
struct Contents {
    fingerprint: u64,
    cached: Vec<u8>,
    durable: Vec<u8>,
    /// The rest of a sector that reached the disk before the file's new size did. A sector is written whole.
    past_durable_end: Vec<u8>,
    dirty: Vec<Range<usize>>,
}

impl Contents {
    fn write_back(&mut self) {
        self.past_durable_end.clear();
        self.durable.resize(self.cached.len(), 0);
        for range in self.dirty.drain(..) {
            let range = range.start.min(self.cached.len())..range.end.min(self.cached.len());
            self.durable[range.clone()].copy_from_slice(&self.cached[range]);
        }
    }

    /// Writes back none, some or all of the dirty sectors, and forgets that the rest were dirty.
    fn tear(&mut self, random: &mut Rng) {
        if random.bool() {
            self.durable.append(&mut self.past_durable_end);
            self.durable.resize(self.cached.len(), 0);
        }
        let survivors_in_four = [0, 0, 2, 3, 4, 4][random.usize(..6)];
        let size = self.cached.len().min(self.durable.len());
        for range in self.dirty.drain(..) {
            for sector in range.start / SECTOR_BYTES..range.end.min(size).div_ceil(SECTOR_BYTES) {
                if random.u8(..4) < survivors_in_four {
                    let bytes = sector * SECTOR_BYTES..size.min((sector + 1) * SECTOR_BYTES);
                    if bytes.end == self.durable.len() {
                        let sector_end = self.cached.len().min((sector + 1) * SECTOR_BYTES);
                        self.past_durable_end = self.cached[bytes.end..sector_end].to_vec();
                    }
                    self.durable[bytes.clone()].copy_from_slice(&self.cached[bytes]);
                }
            }
        }
    }
}

impl FileSystem {
    /// Counts an operation that changes something, and fails it if the injected fault is due.
    fn count_operation(&mut self) -> io::Result<()> {
        self.operations += 1;
        match &mut self.fault {
            None => return Ok(()),
            Some((0, Fault::Halt)) => {}
            Some((0, Fault::Once)) => self.fault = None,
            Some((remaining, _)) => {
                *remaining -= 1;
                return Ok(());
            }
        }
        Err(io::Error::other("injected fault"))
    }

    /// By how much files may still grow.
    fn available(&self) -> usize {
        let size = |node: &Node| match node {
            Node::File(contents) => contents.lock().cached.len(),
            Node::Directory => 0,
        };
        match self.capacity {
            _ if self.full => 0,
            Some(capacity) => capacity.saturating_sub(self.names.values().map(size).sum()),
            None => UNLIMITED_BYTES,
        }
    }

    fn node(&self, path: &Path) -> io::Result<Node> {
        if path.as_os_str() == "/" {
            return Ok(Node::Directory);
        }
        self.names.get(path.as_os_str()).cloned().ok_or_else(|| ErrorKind::NotFound.into())
    }

    fn contents(&self, path: &Path) -> io::Result<Arc<Mutex<Contents>>> {
        match self.node(path)? {
            Node::File(contents) => Ok(contents),
            Node::Directory => Err(ErrorKind::IsADirectory.into()),
        }
    }

    fn change(&mut self, removed: Option<&Path>, added: Option<(&Path, Node)>) -> io::Result<()> {
        let path = removed.or(added.as_ref().map(|(path, _)| *path));
        let directory = path.and_then(Path::parent).ok_or(ErrorKind::InvalidInput)?.to_owned();
        self.node(&directory)?;
        self.count_operation()?;
        let change = Change {
            directory,
            removed: removed.map(Into::into),
            added: added.map(|(path, node)| (path.into(), node)),
        };
        change.apply(&mut self.names);
        self.unsynced.push(change);
        Ok(())
    }
}

impl MemoryDisk {
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(FileSystem {
            random: Rng::with_seed(seed),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            unsynced: Vec::new(),
            locks: BTreeSet::new(),
            fault: None,
            full: false,
            capacity: None,
            operations: 0,
            syncs: 0,
        })))
    }

    /// Lets that many changing operations succeed, and fails the next.
    pub fn fail_after(&self, operations: u64, fault: Fault) {
        self.0.lock().fault = Some((operations, fault));
    }

    /// Withdraws the fault. Unsynced changes stay cached, as when only a process dies.
    pub fn clear_fault(&self) {
        self.0.lock().fault = None;
    }

    /// While the disk is full, no file can grow.
    pub fn set_full(&self, full: bool) {
        self.0.lock().full = full;
    }

    /// Bounds the size of all files together.
    pub fn set_capacity(&self, bytes: usize) {
        self.0.lock().capacity = Some(bytes);
    }

    /// Keeps an arbitrary part of what was not synced, in files and in directories.
    pub fn lose_power(&self) {
        let file_system = &mut *self.0.lock();
        file_system.fault = None;
        for change in file_system.unsynced.drain(..) {
            if file_system.random.bool() {
                change.apply(&mut file_system.durable_names);
            }
        }
        file_system.names.clear();
        for (name, node) in &file_system.durable_names {
            // Parents sort before their children.
            if Path::new(name).parent().is_some_and(|parent| file_system.node(parent).is_ok()) {
                file_system.names.insert(name.clone(), node.clone());
            }
            if let Node::File(contents) = node {
                let contents = &mut *contents.lock();
                contents.tear(&mut file_system.random);
                contents.past_durable_end.clear();
                contents.cached.clone_from(&contents.durable);
            }
        }
        file_system.durable_names.clone_from(&file_system.names);
    }

    /// Flips one bit of the byte at that offset, in the cache and on the disk. The byte does not become zero.
    pub fn flip_bit(&self, path: &Path, offset: usize) -> io::Result<()> {
        let mut file_system = self.0.lock();
        let bit: u8 = 1 << file_system.random.u8(..8);
        let contents = file_system.contents(path)?;
        let contents = &mut *contents.lock();
        for byte in contents.cached.get_mut(offset).into_iter().chain(contents.durable.get_mut(offset)) {
            *byte ^= if *byte == bit { bit.rotate_left(1) } else { bit };
        }
        Ok(())
    }

    /// Replaces a directory, durably, with a copy of the one at the same path on a disk, which may be this one.
    pub fn copy_directory(&self, from: &Self, directory: &Path) {
        let is_needed = |name: &OsString| Path::new(name).starts_with(directory) || directory.starts_with(name);
        let mut originals = from.0.lock().names.clone();
        originals.retain(|name, _| is_needed(name));
        self.remove_directory(directory);
        let file_system = &mut *self.0.lock();
        for (name, mut node) in originals {
            if let Node::File(original) = &node {
                let (fingerprint, cached) = (file_system.random.u64(..), original.lock().cached.clone());
                let copy = Contents { fingerprint, durable: cached.clone(), cached, ..Contents::default() };
                node = Node::File(Arc::new(copy.into()));
            }
            file_system.durable_names.insert(name.clone(), node.clone());
            file_system.names.insert(name, node);
        }
    }

    /// Removes a directory and all that it holds, durably.
    fn remove_directory(&self, directory: &Path) {
        let file_system = &mut *self.0.lock();
        file_system.unsynced.retain(|change| !change.directory.starts_with(directory));
        for names in [&mut file_system.names, &mut file_system.durable_names] {
            names.retain(|name, _| !Path::new(name).starts_with(directory));
        }
    }

    /// Every file with its contents.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let file_system = self.0.lock();
        let files = file_system.names.iter().filter_map(|(name, node)| match node {
            Node::File(contents) => Some((name.into(), contents.lock().cached.clone())),
            Node::Directory => None,
        });
        files.collect()
    }

    /// How many changing operations were attempted.
    pub fn operations(&self) -> u64 {
        self.0.lock().operations
    }

    /// How many syncs of files were attempted.
    pub fn syncs(&self) -> u64 {
        self.0.lock().syncs
    }
}

impl Disk for MemoryDisk {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        let mut file_system = self.0.lock();
        if file_system.node(path).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        file_system.change(None, Some((path, Node::Directory)))
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        let file_system = &mut *self.0.lock();
        file_system.node(path)?;
        file_system.count_operation()?;
        for change in file_system.unsynced.extract_if(.., |change| change.directory == path) {
            change.apply(&mut file_system.durable_names);
        }
        Ok(())
    }

    fn space(&self, _: &Path) -> io::Result<Space> {
        let file_system = self.0.lock();
        Ok(Space {
            available: file_system.available() as u64,
            size: file_system.capacity.unwrap_or(UNLIMITED_BYTES) as u64,
        })
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let file_system = self.0.lock();
        file_system.node(directory)?;
        let children = file_system.names.keys().map(Path::new).filter(|path| path.parent() == Some(directory));
        Ok(children.filter_map(Path::file_name).map(|name| name.to_string_lossy().into_owned()).collect())
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        if let Ok(file) = self.open(path) {
            file.truncate(0)?;
            return Ok(file);
        }
        let mut file_system = self.0.lock();
        let contents = Contents { fingerprint: file_system.random.u64(..), ..Contents::default() };
        file_system.change(None, Some((path, Node::File(Arc::new(contents.into())))))?;
        drop(file_system);
        self.open(path)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        Ok(Box::new(MemoryFile { disk: self.clone(), contents: self.0.lock().contents(path)? }))
    }

    fn open_read_only(&self, path: &Path) -> io::Result<Box<dyn File>> {
        self.open(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        assert_eq!(from.parent(), to.parent(), "a rename is atomic only within a directory");
        let mut file_system = self.0.lock();
        let node = file_system.node(from)?;
        file_system.change(Some(from), Some((to, node)))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut file_system = self.0.lock();
        file_system.node(path)?;
        file_system.change(Some(path), None)
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Send + Sync>> {
        if !self.0.lock().locks.insert(path.to_owned()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(Lock { disk: self.clone(), path: path.to_owned() }))
    }

    fn lock_shared(&self, path: &Path) -> io::Result<Box<dyn Send + Sync>> {
        if self.0.lock().locks.contains(path) { Err(ErrorKind::WouldBlock.into()) } else { Ok(Box::new(())) }
    }
}

struct Lock {
    disk: MemoryDisk,
    path: PathBuf,
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.disk.0.lock().locks.remove(&self.path);
    }
}

struct MemoryFile {
    disk: MemoryDisk,
    contents: Arc<Mutex<Contents>>,
}

impl File for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.contents.lock().cached.len() as u64)
    }

    fn fingerprint(&self) -> io::Result<u64> {
        Ok(self.contents.lock().fingerprint)
    }

    /// It keeps no times.
    fn is_backdated(&self) -> io::Result<bool> {
        Ok(false)
    }

    fn sector_bytes(&self) -> usize {
        SECTOR_BYTES
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let range = offset as usize..offset as usize + buffer.len();
        buffer.copy_from_slice(self.contents.lock().cached.get(range).ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let mut file_system = self.disk.0.lock();
        let available = file_system.available();
        let mut contents = self.contents.lock();
        let limit = contents.cached.len() + available;
        let start = offset as usize;
        let (length, outcome) = match file_system.count_operation() {
            Err(error) => {
                let end = start + file_system.random.usize(..bytes.len() + SECTOR_BYTES);
                ((end - end % SECTOR_BYTES).saturating_sub(start).min(bytes.len()), Err(error))
            }
            Ok(()) if start + bytes.len() > limit => (limit.saturating_sub(start), Err(ErrorKind::StorageFull.into())),
            Ok(()) => (bytes.len(), Ok(())),
        };
        if length > 0 {
            let size = contents.cached.len();
            contents.cached.resize(size.max(start + length), 0);
            contents.cached[start..start + length].copy_from_slice(&bytes[..length]);
            contents.dirty.push(start.min(size)..start + length);
        }
        outcome
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        let held = self.size()?;
        self.write(held, &vec![0; size.saturating_sub(held) as usize])
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.disk.0.lock().count_operation()?;
        self.contents.lock().cached.truncate(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut file_system = self.disk.0.lock();
        let mut contents = self.contents.lock();
        file_system.syncs += 1;
        let outcome = file_system.count_operation();
        if outcome.is_ok() {
            contents.write_back();
        } else if file_system.fault.is_none() {
            contents.tear(&mut file_system.random);
        }
        outcome
    }
}
