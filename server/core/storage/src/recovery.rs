//! Opening for writing: what a [`Reader`] found is made durable, and only then ours.

use std::ops::{Deref, DerefMut};

use quorate_zab::DiskId;

use crate::layout::Layout;
use crate::mark::Mark;
use crate::state::State;
use crate::{Archive, Options, Reader, Result, Start, Store, generation};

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
    pub(crate) fn begin(layout: Layout, options: &Options, fresh: DiskId) -> Result<Self> {
        let locks = layout.lock()?;
        let salt = crate::store::salt(fresh.0);
        let state = match State::load(&layout)? {
            Some(state) => state,
            None => generation::format(&layout, fresh, salt)?,
        };
        let mut reader = Reader::examine(layout, locks, state)?;
        reader.state.epochs.doubtful |= reader.is_copy;
        Ok(Self { reader, options: options.clone(), salt })
    }

    /// Whether the files are not the ones that the last run wrote, and may therefore be older.
    pub fn is_copy(&self) -> bool {
        self.reader.is_copy
    }

    /// Remembers this start for the next. Promises that were made under another id are in doubt.
    pub fn record_start(&mut self, start: Start) {
        let State { epochs, extension, .. } = &mut self.reader.state;
        epochs.doubtful |= extension.start.as_ref().is_some_and(|last| last.member != start.member);
        extension.start = Some(start);
    }

    /// Makes everything that was reported durable, and opens the log for writing. Fails while the disk is full.
    pub fn finish(mut self) -> Result<Store> {
        while self.next_batch()?.is_some() {}
        let Self { reader, options, salt } = self;
        let Reader { layout, locks, mut state, checkpoint, snapshots, segments, head, useless, .. } = reader;

        // A killed process may have renamed without syncing, and nothing may be removed on the strength of that.
        layout.sync_directory(&layout.log)?;
        layout.sync_directory(&layout.data)?;
        layout.remove_temporaries()?;
        useless.iter().try_for_each(|&name| layout.remove(&layout.path(name)))?;
        let archive = Archive::new(layout, state.generation, snapshots, segments, salt);
        if let Some(retain) = options.retain_snapshots {
            archive.purge(retain)?;
        }

        let purged = archive.make_room_to_open(0)?;
        archive.0.catalog.lock().unreported_files = purged.files;

        let layout = &archive.0.layout;
        // The doubt is recorded before its causes are erased, or a crash in between would leave no trace of either.
        if state.epochs.doubtful {
            state.save(layout)?;
        }
        let head = head.resume(&options)?;
        // The mark first: one that is older than the state proves that the log was put back.
        state.extension.opening += 1;
        let mark = Mark::create(layout, &state, head.progress())?;
        state.save(layout)?;
        let mut store = Store::new(archive, locks, options, state, (head, mark), salt);
        if let Some(checkpoint) = checkpoint.filter(|checkpoint| checkpoint.zxid > store.last()) {
            store.begin_segment(checkpoint.zxid)?;
        }
        Ok(store)
    }
}
