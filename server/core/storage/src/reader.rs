//! Reading what a previous run left on disk, without changing it.

use std::sync::Arc;

use quorate_zab::{Body, Checkpoint, Configuration, Epochs, Identity, Level, Zxid};

use crate::active_segment::ScannedSegment;
use crate::layout::{Access, Layout, Locks, Name};
use crate::record::Record;
use crate::segment::{Cursor, Scanner, Segment};
use crate::state::State;
use crate::sync_mark::MarkContents;
use crate::torn_write::Tail;
use crate::{Batch, Disk, Error, Options, Result, Snapshot, StartRecord, generation};

/// What the disk holds: a snapshot, if any, and the log after it.
pub struct Reader {
    pub(crate) layout: Layout,
    pub(crate) locks: Locks,
    pub(crate) state: State,
    /// The newest good snapshot's.
    pub(crate) checkpoint: Option<Checkpoint>,
    pub(crate) snapshots: Vec<Zxid>,
    pub(crate) segments: Vec<Segment>,
    pub(crate) active: ScannedSegment,
    /// Files that nothing needs: damaged, obsolete, or of a past generation.
    pub(crate) unneeded: Vec<Name>,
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
        let (mut snapshots, mut segments, mut unneeded) = (Vec::new(), Vec::new(), Vec::new());
        let names = layout.names()?;
        // This is more likely a wrong setting than damage, and may affect every member. They must not all quarantine
        // their data.
        if !names.iter().any(|name| matches!(name, Name::Segment(..))) {
            return Err(Error::NoLog(layout.configured_path(&layout.log)));
        }
        let mark = MarkContents::read(&layout, &state)?;
        for name in names {
            match name {
                _ if state.quarantined.contains(&name.generation()) => {}
                _ if name.generation() != state.generation => unneeded.push(name),
                Name::Snapshot(_, zxid) => snapshots.push(zxid),
                Name::Segment(_, number) => match Scanner::open(&layout, name) {
                    Ok(Scanner { segment, file, .. }) if segment.disk != state.identity.disk => {
                        return Err(Error::Foreign(file.path));
                    }
                    Ok(scanner) => unneeded.extend(scanner.segment.append_to(&mut segments).iter().map(Segment::name)),
                    // If it is needed, the gap shows when the log is read.
                    Err(error) if error.is_corruption() && number < state.newest_segment => unneeded.push(name),
                    Err(error) => return Err(error),
                },
            }
        }
        let Some(newest) = segments.last().filter(|newest| newest.number >= state.newest_segment) else {
            return Err(Error::corrupt(
                &layout.path(Name::Segment(state.generation, state.newest_segment)),
                "it is gone",
            ));
        };
        state.newest_segment = newest.number;
        let active = ScannedSegment::scan(&layout, newest)?;

        let (mut checkpoint, mut damage) = (None, None);
        while let (None, Some(&zxid)) = (&checkpoint, snapshots.last()) {
            let name = Name::Snapshot(state.generation, zxid);
            match Snapshot::verify(layout.open(layout.path(name))?, zxid) {
                Ok(good) => checkpoint = Some(good),
                Err(error) if error.is_corruption() => {
                    // Only the log can show that the snapshot's entries are not lost with it.
                    if zxid > active.last() {
                        return Err(error);
                    }
                    damage.get_or_insert(error);
                    unneeded.push(name);
                    snapshots.pop();
                }
                Err(error) => return Err(error),
            }
        }
        if checkpoint.is_none() && state.based_on_snapshot {
            return Err(damage.unwrap_or_else(|| Error::corrupt(&layout.data, "its snapshots are gone")));
        }
        let start = checkpoint.as_ref().map_or(Zxid::ZERO, |checkpoint| checkpoint.zxid);
        let cursor =
            Cursor::open(&layout, &segments, start, active.last(), &[]).map_err(|gap| damage.unwrap_or(gap))?;

        let has_lost_tail = match mark.synced {
            Some(synced) if (state.newest_segment, active.last()) < (synced.segment, synced.last) => {
                synced.last > start
            }
            _ => active.tail == Tail::Damaged,
        };
        state.epochs.maybe_stale |= has_lost_tail || active.last() < start;
        let saved_configuration = state.configuration.clone();
        state.record_configuration(checkpoint.as_ref().and_then(|checkpoint| checkpoint.configuration.as_ref()));
        let is_copy = mark.is_copy || state.is_copy;
        Ok(Self {
            layout,
            locks,
            state,
            checkpoint,
            snapshots,
            segments,
            active,
            unneeded,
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
        let path = self.layout.path(Name::Segment(self.state.generation, self.state.newest_segment));
        Err(Error::corrupt(&path, format!("what was synced after entry {} is damaged or gone", self.active.last())))
    }

    /// The last founded configuration that was saved. A log that has lost its tail may end in an earlier one.
    pub fn configuration(&self) -> Option<&Arc<Configuration>> {
        self.saved_configuration.as_ref()
    }

    /// The highest feature level that was ever logged here. No release that supports less can open these directories.
    pub fn level(&self) -> Level {
        self.state.level()
    }

    /// `None` before the first start, and after one by a release that does not record it.
    pub fn last_start(&self) -> Option<&StartRecord> {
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
                self.state.record_configuration(Some(configuration));
            }
        }
        Ok(batch)
    }
}
