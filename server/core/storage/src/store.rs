//! The one writer of a member's directories.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use quorate_zab::{Body, Checkpoint, Configuration, DiskId, Entry, Epochs, Level, Write, Zxid};

use crate::active_segment::ActiveSegment;
use crate::generation::Purpose;
use crate::layout::{Access, Layout, Locks, Name, NamedFile};
use crate::record::Record;
use crate::segment::Segment;
use crate::snapshot::{self, SYNC_EVERY_BYTES};
use crate::state::State;
use crate::sync_mark::SyncMark;
use crate::{Disk, Error, Options, Recovery, Result, Snapshot, StoreHandle, generation};

/// Executes ZAB's writes in order: hand it all that are queued, then [`Store::sync`] once.
///
/// After any error, and after its contents were replaced, it is closed for good. Drop it and open another.
pub struct Store {
    handle: StoreHandle,
    options: Options,
    state: State,
    /// The state names a configuration that is logged but not yet saved in it.
    state_changed: bool,
    active: ActiveSegment,
    mark: SyncMark,
    salt: u64,
    staged: Option<(NamedFile, u64)>,
    lifecycle: Lifecycle,
    _locks: Locks,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Lifecycle {
    Open,
    Replaced,
    Failed,
}

/// The next in a chain of salts, which starts from the randomness that opening is given.
pub(crate) fn salt(previous: u64) -> u64 {
    fastrand::Rng::with_seed(previous).u64(1..)
}

impl Store {
    /// Locks the directories and examines them, formatting them as disk `new_disk` if they are empty. `new_disk` must
    /// be newly random at every call, since it also salts the log.
    pub fn open(disk: Arc<dyn Disk>, options: &Options, new_disk: DiskId) -> Result<Recovery> {
        Recovery::begin(Layout::new(disk, options, Access::Write)?, options, new_disk)
    }

    /// The last founded configuration that the directories knew, even if they are corrupt. It says whether there are
    /// peers to repair from.
    pub fn last_configuration(disk: Arc<dyn Disk>, options: &Options) -> Result<Option<Arc<Configuration>>> {
        match State::load(&Layout::new(disk, options, Access::Write)?) {
            Err(error) if error.is_corruption() => Ok(None),
            state => Ok(state?.and_then(|state| state.configuration)),
        }
    }

    /// Turns closed directories, corrupt or not, into the empty disk `new_disk`, which remembers their ensemble. Their
    /// files are kept, in place of any that were quarantined before.
    pub fn quarantine(disk: Arc<dyn Disk>, options: &Options, new_disk: DiskId) -> Result<()> {
        Self::start_empty(disk, options, new_disk, Purpose::Repair)
    }

    /// Like [`Store::quarantine`], but forgets the ensemble, so that the member may join another.
    pub fn reset(disk: Arc<dyn Disk>, options: &Options, new_disk: DiskId) -> Result<()> {
        Self::start_empty(disk, options, new_disk, Purpose::Reset)
    }

    fn start_empty(disk: Arc<dyn Disk>, options: &Options, new_disk: DiskId, purpose: Purpose) -> Result<()> {
        let layout = Layout::new(disk, options, Access::Write)?;
        let _locks = layout.lock()?;
        generation::quarantine(&layout, new_disk, purpose, salt(new_disk.0))
    }

    pub(crate) fn new(
        handle: StoreHandle,
        locks: Locks,
        options: Options,
        state: State,
        (active, mark): (ActiveSegment, SyncMark),
        salt: u64,
    ) -> Self {
        handle.0.catalog.lock().record_end(&active);
        let lifecycle = Lifecycle::Open;
        Self {
            handle,
            options,
            state,
            state_changed: false,
            active,
            mark,
            salt,
            staged: None,
            lifecycle,
            _locks: locks,
        }
    }

    pub fn handle(&self) -> StoreHandle {
        self.handle.clone()
    }

    /// The last entry in the log, synced or not.
    pub fn last(&self) -> Zxid {
        self.active.last
    }

    /// Takes a write, which is durable after the next [`Store::sync`] and never before an earlier one.
    pub fn write(&mut self, write: &Write) -> Result<()> {
        self.close_on_error(|store| match write {
            Write::Append { previous, entries, committed } => store.append(*previous, entries, *committed),
            Write::Truncate { after } => store.truncate(*after),
            Write::SaveEpochs(epochs) => store.save_epochs(*epochs),
            Write::StageSnapshot { offset, bytes } => store.stage(*offset, bytes),
            Write::InstallSnapshot { zxid } => store.install(*zxid),
        })
    }

    pub fn sync(&mut self) -> Result<()> {
        if self.lifecycle == Lifecycle::Replaced { Ok(()) } else { self.close_on_error(Self::flush) }
    }

    /// Continues the log in a new segment, so that a snapshot can free this one without waiting for the next write.
    pub fn end_segment(&mut self) -> Result<()> {
        self.close_on_error(|store| {
            store.flush()?;
            if store.active.last > store.active.segment.previous {
                store.begin_segment(store.active.last)
            } else {
                Ok(())
            }
        })
    }

    /// A clean stop. It recreates the sync mark, so that a copy that was taken while the directories were open is
    /// recognised as a copy.
    pub fn close(&mut self) -> Result<()> {
        if self.lifecycle != Lifecycle::Open {
            return Ok(());
        }
        self.close_on_error(|store| {
            store.flush()?;
            store.mark = SyncMark::create(store.layout(), &store.state, store.active.synced_position())?;
            Ok(())
        })
    }

    /// Atomically replaces the snapshots, the log and the epochs, keeping the disk's id. The old files are quarantined.
    pub fn replace(
        mut self,
        checkpoint: &Checkpoint,
        epochs: Epochs,
        body: impl FnOnce(&mut dyn io::Write) -> io::Result<()>,
    ) -> Result<()> {
        self.close_on_error(|store| {
            let file = store.create_staged()?;
            snapshot::write(&file, checkpoint, &|| true, body)?;
            store.state.epochs = epochs;
            store.state.identity.replaces = None;
            store.state.extension.lost_data = false;
            store.state.quarantined = vec![store.state.generation];
            store.state.configuration = None;
            store.switch_to(&file, checkpoint)
        })
    }

    /// Nothing is retried, because after a failure the kernel's cache and the disk may disagree for good.
    fn close_on_error(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.lifecycle != Lifecycle::Open {
            return Err(Error::Closed);
        }
        work(self).inspect_err(|_| self.lifecycle = Lifecycle::Failed)
    }

    fn layout(&self) -> &Layout {
        &self.handle.0.layout
    }

    fn append(&mut self, previous: Zxid, entries: &[Entry], committed: Zxid) -> Result<()> {
        assert_eq!(previous, self.active.last, "an append must follow the log's last entry");
        if self.active.buffered_bytes() == 0 && self.is_segment_due() {
            self.begin_segment(previous)?;
        }
        for entry in entries {
            if let Body::Configuration(configuration) = &entry.body {
                self.raise_level(configuration.level)?;
                self.state_changed |= self.state.record_configuration(Some(configuration));
            }
            self.active.buffer_entry(entry, committed);
            if self.active.buffered_bytes() >= self.options.batch_bytes {
                self.flush()?;
            }
        }
        Ok(())
    }

    /// Save the level before logging the entry. Otherwise an earlier release would take the entry for corruption,
    /// instead of refusing the newer state file.
    fn raise_level(&mut self, level: Level) -> Result<()> {
        if level > self.state.level() {
            self.flush()?;
            self.state.extension.level = Some(level);
            self.state.save(&self.handle.0.layout)?;
        }
        Ok(())
    }

    fn is_segment_due(&self) -> bool {
        let after_snapshot = self.handle.0.wants_segment.swap(false, Ordering::Relaxed);
        self.active.last > self.active.segment.previous
            && (after_snapshot || self.active.end.offset >= self.options.segment_bytes)
    }

    fn flush(&mut self) -> Result<()> {
        if self.active.flush(&self.options)? {
            self.mark.advance(self.active.synced_position())?;
            self.handle.0.catalog.lock().record_end(&self.active);
        }
        if std::mem::take(&mut self.state_changed) {
            self.state.save(&self.handle.0.layout)?;
        }
        Ok(())
    }

    fn truncate(&mut self, after: Zxid) -> Result<()> {
        self.flush()?;
        let snapshot = self.handle.0.catalog.lock().snapshots.last().copied().unwrap_or_default();
        assert!(after >= snapshot, "truncating to {after} would drop entries that snapshot {snapshot} holds");
        if after < self.active.last { self.begin_segment(after) } else { Ok(()) }
    }

    /// Continues the log from `previous` in a new file.
    pub(crate) fn begin_segment(&mut self, previous: Zxid) -> Result<()> {
        self.salt = salt(self.salt);
        let segment =
            Segment { number: self.active.segment.number + 1, previous, salt: self.salt, ..self.active.segment };
        self.active = ActiveSegment::create(self.layout(), segment)?;
        self.state.newest_segment = segment.number;
        self.state.save(&self.handle.0.layout)?;
        let obsolete = {
            let mut catalog = self.handle.0.catalog.lock();
            catalog.record_end(&self.active);
            segment.append_to(&mut catalog.segments)
        };
        obsolete.iter().try_for_each(|segment| self.layout().remove(&self.layout().path(segment.name())))
    }

    fn save_epochs(&mut self, epochs: Epochs) -> Result<()> {
        // History before epoch: if we crashed between the two writes in the other order, we would win the next
        // election with a log that lacks committed entries.
        self.flush()?;
        self.state.epochs = epochs;
        self.state.save(&self.handle.0.layout)
    }

    fn create_staged(&self) -> Result<NamedFile> {
        self.layout().create_temporary(&self.layout().data, "staged")
    }

    fn stage(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        if offset == 0 {
            self.staged = Some((self.create_staged()?, 0));
        }
        let Some((file, size)) = self.staged.as_mut().filter(|(_, size)| *size == offset) else {
            return Err(Error::Transfer(format!("the part at byte {offset} came out of order")));
        };
        file.write(offset, bytes)?;
        *size += bytes.len() as u64;
        if offset / SYNC_EVERY_BYTES != *size / SYNC_EVERY_BYTES { file.sync() } else { Ok(()) }
    }

    fn install(&mut self, zxid: Zxid) -> Result<()> {
        self.flush()?;
        let (file, _) = self.staged.take().ok_or_else(|| Error::Transfer("none of it arrived".into()))?;
        file.sync()?;
        let checkpoint = match Snapshot::verify(self.layout().open(file.path.clone())?, zxid) {
            Err(error @ (Error::Corrupt { .. } | Error::Newer { .. })) => Err(Error::Transfer(error.to_string())),
            outcome => outcome,
        }?;
        self.switch_to(&file, &checkpoint)
    }

    /// Begins a generation that holds only this synced snapshot. The next start removes the old one.
    fn switch_to(&mut self, file: &NamedFile, checkpoint: &Checkpoint) -> Result<()> {
        self.handle.close();
        let layout = &self.handle.0.layout;
        self.state.generation = generation::next(layout, self.state.generation)?;
        self.state.based_on_snapshot = true;
        self.state.record_configuration(checkpoint.configuration.as_ref());
        layout.rename(&file.path, &layout.path(Name::Snapshot(self.state.generation, checkpoint.zxid)))?;
        generation::begin(layout, &mut self.state, checkpoint.zxid, salt(self.salt))?;
        self.lifecycle = Lifecycle::Replaced;
        Ok(())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.handle.close();
    }
}
