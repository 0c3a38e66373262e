//! Deciding what a previous run left, without changing it.

use std::sync::Arc;

use quorate_zab::{Body, Checkpoint, Configuration, Epochs, Identity, Level, Zxid};

use crate::layout::{Access, Layout, Locks, Name};
use crate::log::Survey;
use crate::mark::Evidence;
use crate::record::Record;
use crate::segment::{Cursor, Scanner, Segment};
use crate::state::State;
use crate::tail::Tail;
use crate::{Batch, Disk, Error, Options, Result, Snapshot, Start, generation};

/// What the disk holds: a snapshot, if any, and the log after it.
pub struct Reader {
    pub(crate) layout: Layout,
    pub(crate) locks: Locks,
    pub(crate) state: State,
    /// The newest good snapshot's.
    pub(crate) checkpoint: Option<Checkpoint>,
    pub(crate) snapshots: Vec<Zxid>,
    pub(crate) segments: Vec<Segment>,
    pub(crate) head: Survey,
    /// Files that nothing needs: damaged, void, or of a past generation.
    pub(crate) useless: Vec<Name>,
    pub(crate) is_copy: bool,
    has_lost_tail: bool,
    saved_configuration: Option<Arc<Configuration>>,
    cursor: Cursor,
}

impl Reader {
    /// Opens a stopped member's directories, or a read-only copy of them. It writes nothing, and fails if anything
    /// that may have been acknowledged is damaged.
    pub fn open(disk: Arc<dyn Disk>, options: &Options) -> Result<Self> {
        let layout = Layout::new(disk, options, Access::Read)?;
        let locks = layout.lock()?;
        let Some(state) = State::load(&layout)? else {
            generation::check_empty(&layout)?;
            return Err(Error::Empty(options.data_directory.clone()));
        };
        let reader = Self::examine(layout, locks, state)?;
        reader.check_tail()?;
        Ok(reader)
    }

    pub(crate) fn examine(layout: Layout, locks: Locks, mut state: State) -> Result<Self> {
        let (mut snapshots, mut segments, mut useless) = (Vec::new(), Vec::new(), Vec::new());
        let names = layout.names()?;
        // More likely a setting than damage, and then the same on every member: they must not all set their data aside.
        if !names.iter().any(|name| matches!(name, Name::Segment(..))) {
            return Err(Error::NoLog(layout.setting(&layout.log)));
        }
        let evidence = Evidence::gather(&layout, &state)?;
        for name in names {
            match name {
                _ if state.set_aside.contains(&name.generation()) => {}
                _ if name.generation() != state.generation => useless.push(name),
                Name::Snapshot(_, zxid) => snapshots.push(zxid),
                Name::Segment(_, number) => match Scanner::open(&layout, name) {
                    Ok(Scanner { segment, file, .. }) if segment.disk != state.identity.disk => {
                        return Err(Error::Foreign(file.path));
                    }
                    Ok(scanner) => useless.extend(scanner.segment.succeed(&mut segments).iter().map(Segment::name)),
                    // If it is needed, the gap shows when the log is read.
                    Err(error) if error.is_corruption() && number < state.head => useless.push(name),
                    Err(error) => return Err(error),
                },
            }
        }
        let Some(newest) = segments.last().filter(|newest| newest.number >= state.head) else {
            return Err(Error::corrupt(&layout.path(Name::Segment(state.generation, state.head)), "it is gone"));
        };
        state.head = newest.number;
        let head = Survey::take(&layout, newest)?;

        let (mut checkpoint, mut damage) = (None, None);
        while let (None, Some(&zxid)) = (&checkpoint, snapshots.last()) {
            let name = Name::Snapshot(state.generation, zxid);
            match Snapshot::verify(layout.open(layout.path(name))?, zxid) {
                Ok(good) => checkpoint = Some(good),
                Err(error) if error.is_corruption() => {
                    // Only the log can show that the snapshot's entries are not lost with it.
                    if zxid > head.last() {
                        return Err(error);
                    }
                    damage.get_or_insert(error);
                    useless.push(name);
                    snapshots.pop();
                }
                Err(error) => return Err(error),
            }
        }
        if checkpoint.is_none() && state.based_on_snapshot {
            return Err(damage.unwrap_or_else(|| Error::corrupt(&layout.data, "its snapshots are gone")));
        }
        let start = checkpoint.as_ref().map_or(Zxid::ZERO, |checkpoint| checkpoint.zxid);
        let cursor = Cursor::open(&layout, &segments, start, head.last(), &[]).map_err(|gap| damage.unwrap_or(gap))?;

        let has_lost_tail = match evidence.progress {
            Some(synced) if (state.head, head.last()) < (synced.segment, synced.last) => synced.last > start,
            _ => head.tail == Tail::Damaged,
        };
        state.epochs.doubtful |= has_lost_tail || head.last() < start;
        let saved_configuration = state.configuration.clone();
        state.note(checkpoint.as_ref().and_then(|checkpoint| checkpoint.configuration.as_ref()));
        let is_copy = evidence.is_copy || state.is_copy;
        Ok(Self {
            layout,
            locks,
            state,
            checkpoint,
            snapshots,
            segments,
            head,
            useless,
            is_copy,
            has_lost_tail,
            saved_configuration,
            cursor,
        })
    }

    /// Fails if the log has lost entries that may have been acknowledged. What comes before them is sound.
    pub fn check_tail(&self) -> Result<()> {
        if !self.has_lost_tail {
            return Ok(());
        }
        let path = self.layout.path(Name::Segment(self.state.generation, self.state.head));
        Err(Error::corrupt(&path, format!("what was synced after entry {} is damaged or gone", self.head.last())))
    }

    /// The last sealed configuration that was saved. A log that has lost its tail may end in an earlier one.
    pub fn configuration(&self) -> Option<&Arc<Configuration>> {
        self.saved_configuration.as_ref()
    }

    /// The highest feature level that was ever logged here. No release that speaks less can open these directories.
    pub fn level(&self) -> Level {
        self.state.level()
    }

    /// `None` before the first start, and after one by a release that does not record it.
    pub fn last_start(&self) -> Option<&Start> {
        self.state.extension.start.as_ref()
    }

    pub fn identity(&self) -> Identity {
        Identity { lost_data: self.state.extension.lost_data, ..self.state.identity }
    }

    pub fn epochs(&self) -> Epochs {
        self.state.epochs
    }

    /// The newest good snapshot, already verified.
    pub fn snapshot(&self) -> Result<Option<Snapshot>> {
        let name = self.checkpoint.as_ref().map(|checkpoint| Name::Snapshot(self.state.generation, checkpoint.zxid));
        name.map(|name| Snapshot::open(self.layout.open(self.layout.path(name))?)).transpose()
    }

    /// The next part of the log, which starts right after the snapshot. Its watermark is at most its last entry.
    pub fn next_batch(&mut self) -> Result<Option<Batch>> {
        let batch = self.cursor.next(&self.layout)?;
        for entry in batch.iter().flat_map(|batch| &batch.entries) {
            if let Body::Configuration(configuration) = &entry.body {
                self.state.note(Some(configuration));
            }
        }
        Ok(batch)
    }
}
