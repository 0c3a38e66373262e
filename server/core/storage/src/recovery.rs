//! Opening for writing: what a [`Reader`] found is made durable before anything is built on it.

use std::ops::{Deref, DerefMut};

use quorate_zab::DiskId;

use crate::layout::Layout;
use crate::state::State;
use crate::sync_mark::SyncMark;
use crate::{Options, Reader, Result, StartRecord, Store, StoreHandle, generation};

/// A [`Reader`] that can become the [`Store`].
///
/// Until [`Recovery::finish`], a directory that holds data is only read, and what it holds may not be durable yet.
pub struct Recovery {
    reader: Reader,
    options: Options,
    salt: u64,
}

impl Deref for Recovery {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.reader
    }
}

impl DerefMut for Recovery {
    fn deref_mut(&mut self) -> &mut Reader {
        &mut self.reader
    }
}

impl Recovery {
    pub(crate) fn begin(layout: Layout, options: &Options, new_disk: DiskId) -> Result<Self> {
        let locks = layout.lock()?;
        let salt = crate::store::salt(new_disk.0);
        let state = match State::load(&layout)? {
            Some(state) => state,
            None => generation::format(&layout, new_disk, salt)?,
        };
        let mut reader = Reader::examine(layout, locks, state)?;
        reader.state.epochs.maybe_stale |= reader.is_copy;
        Ok(Self { reader, options: options.clone(), salt })
    }

    /// Whether the files are not the ones that the last run wrote, and may therefore be older.
    pub fn is_copy(&self) -> bool {
        self.reader.is_copy
    }

    /// Records this start for the next one. If the member id has changed, the directory is possibly stale: its promises
    /// were made under another id.
    pub fn record_start(&mut self, start: StartRecord) {
        let State { epochs, extension, .. } = &mut self.reader.state;
        epochs.maybe_stale |= extension.start.as_ref().is_some_and(|last| last.member != start.member);
        extension.start = Some(start);
    }

    /// Makes everything that was reported durable, and opens the log for writing. Fails while the disk is full.
    pub fn finish(mut self) -> Result<Store> {
        while self.next_batch()?.is_some() {}
        let Self { reader, options, salt } = self;
        let Reader { layout, locks, mut state, checkpoint, snapshots, segments, active, unneeded, .. } = reader;

        // A killed process may have renamed a file without syncing. Sync before removing any file that the renamed one
        // replaces.
        layout.sync_directory(&layout.log)?;
        layout.sync_directory(&layout.data)?;
        layout.remove_temporaries()?;
        unneeded.iter().try_for_each(|&name| layout.remove(&layout.path(name)))?;
        let handle = StoreHandle::new(layout, state.generation, snapshots, segments, salt);
        if let Some(retain) = options.retain_snapshots {
            handle.purge(retain)?;
        }

        let purged = handle.make_room_to_open(0)?;
        handle.0.catalog.lock().unreported_files = purged.files;

        let layout = &handle.0.layout;
        // Save `maybe_stale` before erasing the evidence for it, or a crash in between would leave no trace of either.
        if state.epochs.maybe_stale {
            state.save(layout)?;
        }
        let active = active.resume(&options)?;
        // Write the mark before the state, so that a mark older than the state proves that the log was restored from a
        // copy.
        state.extension.open_count += 1;
        let mark = SyncMark::create(layout, &state, active.synced_position())?;
        state.save(layout)?;
        let mut store = Store::new(handle, locks, options, state, (active, mark), salt);
        if let Some(checkpoint) = checkpoint.filter(|checkpoint| checkpoint.zxid > store.last()) {
            store.begin_segment(checkpoint.zxid)?;
        }
        Ok(store)
    }
}
