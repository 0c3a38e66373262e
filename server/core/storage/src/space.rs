//! Keeping the log and snapshots within their volumes, whatever the settings say of when to snapshot and purge.

use std::path::Path;

use quorate_zab::Zxid;

use crate::error::Context;
use crate::{Result, StoreHandle};

/// The most that is kept free beside the room for snapshots. On a large volume, a fixed fraction would waste too much.
const MAX_MARGIN_BYTES: u64 = 1 << 30;

/// Of one volume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    pub available: u64,
    pub size: u64,
}

impl Space {
    fn margin(self) -> u64 {
        MAX_MARGIN_BYTES.min(self.size / 4)
    }

    /// Room for the next snapshot, for as much log again while it is written, and a margin.
    fn reserve(self, snapshot_bytes: u64) -> u64 {
        2 * snapshot_bytes + self.margin()
    }
}

/// What a purge did, and what is left to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Purged {
    pub files: usize,
    /// The archiver last asked for what follows this entry, and that is now gone from here.
    pub unarchived_after: Option<Zxid>,
    /// Space is still short, and only a new snapshot would let more of the log go.
    pub wants_snapshot: bool,
}

impl StoreHandle {
    /// If either volume has less than its reserve, purges the oldest history until it has. `snapshot_bytes` is about
    /// what the next snapshot will take.
    pub fn make_room(&self, snapshot_bytes: u64) -> Result<Purged> {
        self.make_room_using(snapshot_bytes, false)
    }

    /// Like `make_room`, but deletes the spare files if necessary. Call it only before the member takes writes: a
    /// growing log could use up the freed space before the snapshot was written, and then nothing could free the
    /// volume.
    pub fn make_room_to_open(&self, snapshot_bytes: u64) -> Result<Purged> {
        self.make_room_using(snapshot_bytes, true)
    }

    fn make_room_using(&self, snapshot_bytes: u64, may_use_spare: bool) -> Result<Purged> {
        let mut catalog = self.0.catalog.lock();
        let mut purged = Purged { files: std::mem::take(&mut catalog.unreported_files), ..Purged::default() };
        let snapshots = catalog.snapshots.len();
        drop(catalog);
        let mut retain = snapshots;
        while let Some(space) = self.short_volume(snapshot_bytes)? {
            if retain == 0 {
                // Where something else fills the volume, snapshots would follow each other and free nothing.
                let worthwhile =
                    (snapshot_bytes / 2).max(space.margin() / 16).min(space.available / 2 + snapshot_bytes / 4);
                purged.wants_snapshot = self.log_bytes_in_use()? > worthwhile;
                break;
            }
            // When space is very short, purge even what followers are reading. They start again from a snapshot, which
            // is better than a leader with a full disk.
            let respects_pins = space.available >= space.reserve(snapshot_bytes) / 2;
            let step = self.purge_down_to(retain, respects_pins)?;
            purged.files += step.files;
            purged.unarchived_after = purged.unarchived_after.or(step.unarchived_after);
            retain -= 1;
        }
        if retain < snapshots {
            self.0.catalog.lock().age_pins();
        }
        let layout = &self.0.layout;
        if layout.spare_bytes > 0 {
            self.keep_spare(&layout.log, "spare.log", layout.spare_bytes, may_use_spare)?;
            self.keep_spare(&layout.data, "spare.data", layout.spare_bytes + snapshot_bytes, may_use_spare)?;
        }
        Ok(purged)
    }

    /// Something else may fill the volume, and no log can be purged before one more snapshot is written. So the space
    /// for that is reserved by a spare file, which is deleted when the space is needed.
    fn keep_spare(&self, directory: &Path, name: &str, wanted: u64, may_use: bool) -> Result<()> {
        let (layout, path) = (&self.0.layout, directory.join(name));
        let (disk, space) = (&layout.disk, layout.disk.space(directory).context("measure", directory)?);
        let held = disk.open_read_only(&path).and_then(|file| file.size()).unwrap_or(0);
        if may_use && held > 0 && space.available < wanted {
            layout.remove(&path)?;
        } else if !(wanted..=4 * wanted).contains(&held) && space.available > 3 * wanted {
            // A file system that cannot preallocate does without.
            let _ = disk.create(&path).and_then(|file| file.allocate(wanted + wanted / 4));
        }
        Ok(())
    }

    fn short_volume(&self, snapshot_bytes: u64) -> Result<Option<Space>> {
        let layout = &self.0.layout;
        for directory in [&layout.log, &layout.data] {
            let space = layout.disk.space(directory).context("measure", directory)?;
            // Some network file systems report no size.
            if space.size > 0 && space.available < space.reserve(snapshot_bytes) {
                return Ok(Some(space));
            }
        }
        Ok(None)
    }

    /// The segments that a new snapshot would free, without the zeros that are written ahead of the log.
    fn log_bytes_in_use(&self) -> Result<u64> {
        let (layout, catalog) = (&self.0.layout, self.0.catalog.lock());
        if catalog.snapshots.last().copied().unwrap_or_default() >= catalog.last {
            return Ok(0);
        }
        let (mut bytes, mut older) = (catalog.active_bytes, catalog.segments.clone());
        drop(catalog);
        older.pop();
        for segment in older {
            match layout.open(layout.path(segment.name())) {
                Err(error) if error.is_not_found() => {}
                file => bytes += file?.size()?,
            }
        }
        Ok(bytes)
    }
}
