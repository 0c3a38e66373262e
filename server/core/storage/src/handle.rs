//! The side of a store that other threads use: snapshots, history for followers, and purging.

use std::collections::VecDeque;
use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::{Mutex, MutexGuard};
use quorate_zab::{Checkpoint, Chunk, Entry, Read, ReadOutcome, Zxid};

use crate::active_segment::ActiveSegment;
use crate::layout::{Generation, Layout, Name};
use crate::segment::{Cursor, Position, Segment};
use crate::{Error, Purged, Result, Snapshot, snapshot};

/// What a follower has read is kept through this many purges, since it will come back for what follows.
const PINNED_PURGES: usize = 3;
const BOOKMARKS: usize = 16;

/// A handle to a [`Store`](crate::Store) for other threads. It never delays the log's syncs. Every call fails with
/// [`Error::Closed`] once the store is closed.
#[derive(Clone)]
pub struct StoreHandle(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub layout: Layout,
    generation: Generation,
    /// Never held across I/O.
    pub catalog: Mutex<Catalog>,
    /// Held while a file is created, renamed or removed, so that a thread that outlives this store cannot disturb the
    /// next store's files.
    directory_lock: Mutex<()>,
    closed: AtomicBool,
    next_temporary: AtomicU64,
    /// A segment is purged whole, so a new one begins after each snapshot.
    pub wants_segment: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Catalog {
    pub snapshots: Vec<Zxid>,
    pub segments: Vec<Segment>,
    /// The last durable entry.
    pub last: Zxid,
    /// How much of the newest segment is in use.
    pub active_bytes: u64,
    /// The archiver has taken the log through this entry, as far as this member knows.
    archived: Option<Zxid>,
    /// The earliest zxid that a follower has read since each recent purge, newest first.
    pinned: [Option<Zxid>; PINNED_PURGES],
    /// Files that were purged for space while the store was opened, and that no caller has been told of.
    pub unreported_files: usize,
    bookmarks: VecDeque<(u64, Position)>,
}

impl Catalog {
    /// The segment must have nothing buffered.
    pub fn record_end(&mut self, active: &ActiveSegment) {
        (self.last, self.active_bytes) = (active.last, active.end.offset);
    }

    /// Call once after each purge, however many steps it took.
    pub fn age_pins(&mut self) {
        self.pinned.rotate_right(1);
        self.pinned[0] = None;
    }

    fn pin(&mut self, zxid: Zxid) {
        self.pinned[0] = Some(self.pinned[0].map_or(zxid, |earliest| earliest.min(zxid)));
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub snapshot_bytes: u64,
    pub log_bytes: u64,
}

impl StoreHandle {
    pub(crate) fn new(
        layout: Layout,
        generation: Generation,
        snapshots: Vec<Zxid>,
        segments: Vec<Segment>,
        unique: u64,
    ) -> Self {
        Self(Arc::new(Shared {
            layout,
            generation,
            catalog: Mutex::new(Catalog { snapshots, segments, ..Catalog::default() }),
            directory_lock: Mutex::new(()),
            closed: AtomicBool::new(false),
            next_temporary: AtomicU64::new(unique),
            wants_segment: AtomicBool::new(false),
        }))
    }

    pub(crate) fn close(&self) {
        let _guard = self.0.directory_lock.lock();
        self.0.closed.store(true, Ordering::Relaxed);
    }

    fn is_open(&self) -> bool {
        !self.0.closed.load(Ordering::Relaxed)
    }

    fn lock_directory(&self) -> Result<MutexGuard<'_, ()>> {
        let guard = self.0.directory_lock.lock();
        if self.is_open() { Ok(guard) } else { Err(Error::Closed) }
    }

    /// Stores a snapshot of entries that are committed and durable, and returns its size.
    pub fn write_snapshot(
        &self,
        checkpoint: &Checkpoint,
        body: impl FnOnce(&mut dyn io::Write) -> io::Result<()>,
    ) -> Result<u64> {
        let Shared { layout, catalog, .. } = &*self.0;
        let stem = format!("snapshot-{:016x}", self.0.next_temporary.fetch_add(1, Ordering::Relaxed));
        let file = self.lock_directory().and_then(|_guard| layout.create_temporary(&layout.data, &stem))?;
        let outcome = snapshot::write(&file, checkpoint, &|| self.is_open(), body).and_then(|size| {
            let _guard = self.lock_directory()?;
            layout.rename(&file.path, &layout.path(Name::Snapshot(self.0.generation, checkpoint.zxid)))?;
            let snapshots = &mut catalog.lock().snapshots;
            if let Err(index) = snapshots.binary_search(&checkpoint.zxid) {
                snapshots.insert(index, checkpoint.zxid);
            }
            self.0.wants_segment.store(true, Ordering::Relaxed);
            Ok(size)
        });
        if outcome.is_err() {
            // The log needs the room. If this fails too, the next start removes the file.
            let _ = layout.remove(&file.path);
        }
        outcome
    }

    /// Reads for a follower.
    ///
    /// Damaged log that a snapshot covers is reported as `Missing`. After an error, tell ZAB `Missing` too. If the
    /// error is corruption, this member's own history is broken: reopen the store, which decides what is still usable.
    pub fn read(&self, read: &Read) -> Result<ReadOutcome> {
        let outcome = match *read {
            Read::Entries { after, through, max_bytes } => {
                let mut catalog = self.0.catalog.lock();
                if after >= catalog.segments[0].previous {
                    catalog.pin(after);
                }
                drop(catalog);
                self.read_entries(after, through, max_bytes)
            }
            Read::Snapshot { zxid, offset, max_bytes } => self.read_snapshot(zxid, offset, max_bytes),
        };
        if self.is_open() { outcome } else { Err(Error::Closed) }
    }

    /// The log holds every entry after this one.
    pub fn log_begins_after(&self) -> Zxid {
        self.0.catalog.lock().segments[0].previous
    }

    /// The oldest of the snapshots at these entries. Like a backup, it holds back no purge.
    pub fn open_oldest_snapshot(&self, among: RangeInclusive<Zxid>) -> Result<Option<Snapshot>> {
        let Shared { layout, catalog, generation, .. } = &*self.0;
        let oldest = catalog.lock().snapshots.iter().copied().find(|zxid| among.contains(zxid));
        oldest.map(|zxid| Snapshot::open(layout.open(layout.path(Name::Snapshot(*generation, zxid)))?)).transpose()
    }

    /// Reads for a backup; `None` if the entries are gone. It holds back no purge, so that a backup that cannot keep
    /// up never fills the disk.
    pub fn read_for_backup(&self, after: Zxid, through: Zxid, max_bytes: usize) -> Result<Option<Vec<Entry>>> {
        match self.read_entries(after, through, max_bytes) {
            _ if !self.is_open() => Err(Error::Closed),
            Ok(ReadOutcome::Entries(entries)) => Ok(Some(entries)),
            other => other.map(|_| None),
        }
    }

    /// The archiver has asked for what follows this entry.
    pub fn note_archived(&self, through: Zxid) {
        self.0.catalog.lock().archived = Some(through);
    }

    fn read_entries(&self, after: Zxid, through: Zxid, max_bytes: usize) -> Result<ReadOutcome> {
        let Shared { layout, catalog, .. } = &*self.0;
        let (segments, bookmarks, through) = {
            let catalog = catalog.lock();
            (catalog.segments.clone(), Vec::from(catalog.bookmarks.clone()), through.min(catalog.last))
        };
        let (mut entries, mut bytes) = (Vec::new(), 0);
        let outcome = Cursor::open(layout, &segments, after, through, &bookmarks).and_then(|mut cursor| {
            'batches: while let Some(batch) = cursor.next(layout)? {
                for entry in batch.entries {
                    bytes += entry.memory_bytes();
                    if bytes > max_bytes && !entries.is_empty() {
                        break 'batches;
                    }
                    entries.push(entry);
                }
            }
            Ok(cursor.bookmark)
        });
        let mut catalog = catalog.lock();
        match outcome {
            Ok(bookmark) => {
                catalog.bookmarks.truncate(BOOKMARKS - 1);
                catalog.bookmarks.push_front(bookmark);
            }
            Err(error) if error.is_corruption() || error.is_not_found() => {
                if entries.is_empty() && catalog.snapshots.last().is_none_or(|&newest| newest <= after) {
                    drop(catalog);
                    self.verify_log(&segments, through)?;
                }
            }
            Err(error) => return Err(error),
        }
        Ok(if entries.is_empty() { ReadOutcome::Missing } else { ReadOutcome::Entries(entries) })
    }

    /// Tells a broken log from a follower that asked for an entry that we never had.
    fn verify_log(&self, segments: &[Segment], through: Zxid) -> Result<()> {
        let Shared { layout, catalog, .. } = &*self.0;
        let newest = || catalog.lock().snapshots.last().copied().unwrap_or_default();
        let start = newest();
        let outcome = Cursor::open(layout, segments, start, through, &[]).and_then(|mut cursor| {
            while cursor.next(layout)?.is_some() {}
            Ok(())
        });
        match outcome {
            // A newer snapshot let a purge remove what we were reading.
            Err(_) if newest() != start => Ok(()),
            Err(error) if error.is_not_found() => Err(Error::corrupt(&layout.log, error)),
            outcome => outcome,
        }
    }

    fn read_snapshot(&self, wanted: Option<Zxid>, offset: u64, max_bytes: usize) -> Result<ReadOutcome> {
        let Shared { layout, catalog, generation, .. } = &*self.0;
        let zxid = {
            let mut catalog = catalog.lock();
            let found = catalog.snapshots.iter().copied().rfind(|&zxid| wanted.is_none_or(|wanted| wanted == zxid));
            let Some(zxid) = found else { return Ok(ReadOutcome::Missing) };
            catalog.pin(zxid);
            zxid
        };
        let path = layout.path(Name::Snapshot(*generation, zxid));
        let outcome = layout.open(path.clone()).and_then(|file| {
            // Otherwise we would send a corrupt file again and again, and only its receiver would know.
            if offset == 0 {
                Snapshot::verify(layout.open(path.clone())?, zxid)?;
            }
            let remaining = file.size()?.saturating_sub(offset);
            let length = remaining.min(max_bytes as u64);
            Ok(Chunk { zxid, offset, bytes: file.read(offset, length as usize)?.into(), last: length == remaining })
        });
        match outcome {
            Ok(chunk) => Ok(ReadOutcome::Snapshot(chunk)),
            Err(_) if !catalog.lock().snapshots.contains(&zxid) => Ok(ReadOutcome::Missing),
            Err(error) if error.is_not_found() => Err(Error::corrupt(&path, "it is gone")),
            Err(error) => Err(error),
        }
    }

    /// Keeps the newest `retain` snapshots and the log since the oldest of them, and whatever a follower is catching
    /// up from.
    pub fn purge(&self, retain: usize) -> Result<Purged> {
        let purged = self.purge_down_to(retain, true);
        self.0.catalog.lock().age_pins();
        purged
    }

    pub(crate) fn purge_down_to(&self, retain: usize, respects_pins: bool) -> Result<Purged> {
        let Shared { layout, catalog, generation, .. } = &*self.0;
        let _guard = self.lock_directory()?;
        let (snapshots, segments): (Vec<_>, Vec<_>) = {
            let mut catalog = catalog.lock();
            let pinned_from = catalog.pinned.iter().flatten().min().copied().filter(|_| respects_pins);
            let Some(&oldest) = catalog.snapshots.iter().rev().nth(retain.saturating_sub(1)) else {
                return Ok(Purged::default());
            };
            let floor = pinned_from.map_or(oldest, |pinned_from| pinned_from.min(oldest));
            let snapshots = catalog.snapshots.partition_point(|&zxid| zxid < floor);
            let segments = catalog.segments.partition_point(|segment| segment.previous <= floor).saturating_sub(1);
            let snapshots = catalog.snapshots.drain(..snapshots).collect();
            (snapshots, catalog.segments.drain(..segments).collect())
        };
        // No sync: whichever of these files come back after a crash are merely purged again.
        let snapshots = snapshots.into_iter().map(|zxid| Name::Snapshot(*generation, zxid));
        let names: Vec<Name> = snapshots.chain(segments.iter().map(Segment::name)).collect();
        names.iter().try_for_each(|&name| layout.remove(&layout.path(name)))?;
        let mut catalog = catalog.lock();
        let start = catalog.segments[0].previous;
        let unarchived_after = catalog.archived.take_if(|archived| *archived < start && !segments.is_empty());
        Ok(Purged { files: names.len(), unarchived_after, wants_snapshot: false })
    }

    /// The space that snapshots and the log take, including quarantined files.
    pub fn usage(&self) -> Result<Usage> {
        let (layout, mut usage) = (&self.0.layout, Usage::default());
        for name in layout.names()? {
            let size = match layout.open(layout.path(name)) {
                Err(error) if error.is_not_found() => continue,
                file => file?.size()?,
            };
            match name {
                Name::Snapshot(..) => usage.snapshot_bytes += size,
                Name::Segment(..) => usage.log_bytes += size,
            }
        }
        Ok(usage)
    }
}
