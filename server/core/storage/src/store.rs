//! The one writer of a member's directories.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use quorate_zab::{Body, Checkpoint, Configuration, DiskId, Entry, Epochs, Level, Write, Zxid};

use crate::generation::Purpose;
use crate::layout::{Access, Handle, Layout, Locks, Name};
use crate::log::Head;
use crate::mark::Mark;
use crate::record::Record;
use crate::segment::Segment;
use crate::snapshot::{self, SYNC_EVERY_BYTES};
use crate::state::State;
use crate::{Archive, Disk, Error, Options, Recovery, Result, Snapshot, generation};

/// Executes ZAB's writes in order: hand it all that are queued, then [`Store::sync`] once.
///
/// After any error, and after its contents were replaced, it is closed for good. Drop it and open another.
pub struct Store {
    archive: Archive,
    options: Options,
    state: State,
    /// The state names a configuration that is logged but not yet saved in it.
    state_changed: bool,
    head: Head,
    mark: Mark,
    salt: u64,
    staged: Option<(Handle, u64)>,
    condition: Condition,
    _locks: Locks,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Condition {
    Open,
    Replaced,
    Failed,
}

/// The next in a chain of salts, which starts from the randomness that opening is given.
pub(crate) fn salt(previous: u64) -> u64 {
    fastrand::Rng::with_seed(previous).u64(1..)
}

impl Store {
    /// Locks the directories and examines them, formatting them as disk `fresh` if they are empty. `fresh` must be
    /// newly random at every call, since it also salts the log.
    pub fn open(disk: Arc<dyn Disk>, options: &Options, fresh: DiskId) -> Result<Recovery> {
        Recovery::begin(Layout::new(disk, options, Access::Write)?, options, fresh)
    }

    /// The last sealed configuration that the directories knew, even if they are corrupt. It says whether there are
    /// peers to repair from.
    pub fn last_configuration(disk: Arc<dyn Disk>, options: &Options) -> Result<Option<Arc<Configuration>>> {
        match State::load(&Layout::new(disk, options, Access::Write)?) {
            Err(error) if error.is_corruption() => Ok(None),
            state => Ok(state?.and_then(|state| state.configuration)),
        }
    }

    /// Turns closed directories, corrupt or not, into the empty disk `fresh`, which remembers their ensemble. Their
    /// files are kept, in place of any that were set aside before.
    pub fn set_aside(disk: Arc<dyn Disk>, options: &Options, fresh: DiskId) -> Result<()> {
        let layout = Layout::new(disk, options, Access::Write)?;
        let _locks = layout.lock()?;
        generation::set_aside(&layout, fresh, Purpose::Repair, salt(fresh.0))
    }

    /// Like [`Store::set_aside`], but forgets the ensemble, so that the member may join another.
    pub fn reset(disk: Arc<dyn Disk>, options: &Options, fresh: DiskId) -> Result<()> {
        let layout = Layout::new(disk, options, Access::Write)?;
        let _locks = layout.lock()?;
        generation::set_aside(&layout, fresh, Purpose::Reset, salt(fresh.0))
    }

    pub(crate) fn new(
        archive: Archive,
        locks: Locks,
        options: Options,
        state: State,
        (head, mark): (Head, Mark),
        salt: u64,
    ) -> Self {
        archive.0.catalog.lock().follow(&head);
        let condition = Condition::Open;
        Self { archive, options, state, state_changed: false, head, mark, salt, staged: None, condition, _locks: locks }
    }

    pub fn archive(&self) -> Archive {
        self.archive.clone()
    }

    /// The last entry in the log, synced or not.
    pub fn last(&self) -> Zxid {
        self.head.last
    }

    /// Takes a write, which is durable after the next [`Store::sync`] and never before an earlier one.
    pub fn write(&mut self, write: &Write) -> Result<()> {
        self.guarded(|store| match write {
            Write::Append { previous, entries, committed } => store.append(*previous, entries, *committed),
            Write::Truncate { after } => store.truncate(*after),
            Write::SaveEpochs(epochs) => store.save_epochs(*epochs),
            Write::StageSnapshot { offset, bytes } => store.stage(*offset, bytes),
            Write::InstallSnapshot { zxid } => store.install(*zxid),
        })
    }

    pub fn sync(&mut self) -> Result<()> {
        if self.condition == Condition::Replaced { Ok(()) } else { self.guarded(Self::flush) }
    }

    /// Continues the log in a new segment, so that a snapshot can free this one without waiting for the next write.
    pub fn end_segment(&mut self) -> Result<()> {
        self.guarded(|store| {
            store.flush()?;
            if store.head.last > store.head.segment.previous { store.begin_segment(store.head.last) } else { Ok(()) }
        })
    }

    /// A clean stop: from now on, no copy of the directories that was taken while they were open passes for them.
    pub fn close(&mut self) -> Result<()> {
        if self.condition != Condition::Open {
            return Ok(());
        }
        self.guarded(|store| {
            store.flush()?;
            store.mark = Mark::create(store.layout(), &store.state, store.head.progress())?;
            Ok(())
        })
    }

    /// Atomically replaces the snapshots, the log and the epochs, keeping the disk's id. The old files are set aside.
    pub fn replace(
        mut self,
        checkpoint: &Checkpoint,
        epochs: Epochs,
        body: impl FnOnce(&mut dyn io::Write) -> io::Result<()>,
    ) -> Result<()> {
        self.guarded(|store| {
            let file = store.create_staged()?;
            snapshot::write(&file, checkpoint, &|| true, body)?;
            store.state.epochs = epochs;
            store.state.identity.replaces = None;
            store.state.extension.lost_data = false;
            store.state.set_aside = vec![store.state.generation];
            store.state.configuration = None;
            store.switch_to(&file, checkpoint)
        })
    }

    /// Nothing is retried, because after a failure the kernel's cache and the disk may disagree for good.
    fn guarded(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.condition != Condition::Open {
            return Err(Error::Closed);
        }
        work(self).inspect_err(|_| self.condition = Condition::Failed)
    }

    fn layout(&self) -> &Layout {
        &self.archive.0.layout
    }

    fn append(&mut self, previous: Zxid, entries: &[Entry], committed: Zxid) -> Result<()> {
        assert_eq!(previous, self.head.last, "an append must follow the log's last entry");
        if self.head.gathered_bytes() == 0 && self.is_segment_due() {
            self.begin_segment(previous)?;
        }
        for entry in entries {
            if let Body::Configuration(configuration) = &entry.body {
                self.raise_level(configuration.level)?;
                self.state_changed |= self.state.note(Some(configuration));
            }
            self.head.gather(entry, committed);
            if self.head.gathered_bytes() >= self.options.batch_bytes {
                self.flush()?;
            }
        }
        Ok(())
    }

    /// The state first: an earlier release that met the entry unwarned would take it for corruption.
    fn raise_level(&mut self, level: Level) -> Result<()> {
        if level > self.state.level() {
            self.flush()?;
            self.state.extension.level = Some(level);
            self.state.save(&self.archive.0.layout)?;
        }
        Ok(())
    }

    fn is_segment_due(&self) -> bool {
        let after_snapshot = self.archive.0.wants_segment.swap(false, Ordering::Relaxed);
        self.head.last > self.head.segment.previous
            && (after_snapshot || self.head.end.offset >= self.options.segment_bytes)
    }

    fn flush(&mut self) -> Result<()> {
        if self.head.flush(&self.options)? {
            self.mark.advance(self.head.progress())?;
            self.archive.0.catalog.lock().follow(&self.head);
        }
        if std::mem::take(&mut self.state_changed) {
            self.state.save(&self.archive.0.layout)?;
        }
        Ok(())
    }

    fn truncate(&mut self, after: Zxid) -> Result<()> {
        self.flush()?;
        let snapshot = self.archive.0.catalog.lock().snapshots.last().copied().unwrap_or_default();
        assert!(after >= snapshot, "truncating to {after} would drop entries that snapshot {snapshot} holds");
        if after < self.head.last { self.begin_segment(after) } else { Ok(()) }
    }

    /// Continues the log from `previous` in a new file.
    pub(crate) fn begin_segment(&mut self, previous: Zxid) -> Result<()> {
        self.salt = salt(self.salt);
        let segment = Segment { number: self.head.segment.number + 1, previous, salt: self.salt, ..self.head.segment };
        self.head = Head::create(self.layout(), segment)?;
        self.state.head = segment.number;
        self.state.save(&self.archive.0.layout)?;
        let void = {
            let mut catalog = self.archive.0.catalog.lock();
            catalog.follow(&self.head);
            segment.succeed(&mut catalog.segments)
        };
        void.iter().try_for_each(|segment| self.layout().remove(&self.layout().path(segment.name())))
    }

    fn save_epochs(&mut self, epochs: Epochs) -> Result<()> {
        // History before epoch: if we crashed between the two writes in the other order, we would win the next
        // election with a log that lacks committed entries.
        self.flush()?;
        self.state.epochs = epochs;
        self.state.save(&self.archive.0.layout)
    }

    fn create_staged(&self) -> Result<Handle> {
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
    fn switch_to(&mut self, file: &Handle, checkpoint: &Checkpoint) -> Result<()> {
        self.archive.close();
        let layout = &self.archive.0.layout;
        self.state.generation = generation::next(layout, self.state.generation)?;
        self.state.based_on_snapshot = true;
        self.state.note(checkpoint.configuration.as_ref());
        layout.rename(&file.path, &layout.path(Name::Snapshot(self.state.generation, checkpoint.zxid)))?;
        generation::begin(layout, &mut self.state, checkpoint.zxid, salt(self.salt))?;
        self.condition = Condition::Replaced;
        Ok(())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.archive.close();
    }
}
