//! Continuous archiving of the log.
//!
//! Committed entries are the same on every member, so a change of leader, or of the member asked, changes nothing.

use chrono::{DateTime, TimeDelta, Utc};
use quorate_zab::{EnsembleId, Entry, Zxid};

use crate::catalog::head_object;
use crate::head::{self, HeadSchedule};
use crate::history::History;
use crate::redaction::Redaction;
use crate::{Backup, Catalog, Error, Head, Page, Repository, Result, Segment, Source};

/// A segment is built in memory, and ends with the page that passes this.
const SEGMENT_BYTES: usize = 16 << 20;
/// While there is nothing to archive, the store and the ensemble's position are checked this often.
const IDLE_CHECK_INTERVAL: TimeDelta = TimeDelta::seconds(8);

pub struct Archiver {
    repository: Repository,
    name: Option<String>,
    /// The last listing, and the newest segment since. Listing again after each election would take too long.
    known: Catalog,
    /// `None` until there is a backup to continue from.
    head: Option<Head>,
    schedule: HeadSchedule,
    /// When the store last answered, by the ensemble's clock.
    store_checked: DateTime<Utc>,
    /// False once the members were out of reach, since they may have come back from older copies.
    history_checked: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Archived {
    /// All that was committed is archived.
    CaughtUp(Head),
    /// There is more: call again at once.
    Behind(Head),
    /// There was nothing to continue from, so this backup was taken.
    FirstBackup(Backup),
    /// The entries after `after` are gone, so the points between it and this new backup cannot be restored.
    Gap { after: Zxid, backup: Backup },
}

impl Archiver {
    /// Continues from wherever this ensemble is archived to.
    pub fn resume(repository: Repository, ensemble: EnsembleId, name: Option<String>) -> Result<Self> {
        let catalog = repository.catalog(ensemble)?;
        // If a backup was taken while no archiver ran, the log before that backup must still be archived.
        let (archived, windows) = (catalog.log_end().map_or(0, |end| end.zxid), catalog.windows());
        let head = windows.iter().find(|window| window.to.zxid >= archived).or(windows.last()).map(|window| window.to);
        let time = head.map(|head| head.time).unwrap_or_default();
        let schedule = HeadSchedule::starting(time);
        Ok(Self { repository, name, known: catalog, head, schedule, store_checked: time, history_checked: false })
    }

    pub fn ensemble(&self) -> EnsembleId {
        self.known.ensemble
    }

    /// Archives what has been committed since the last call. After an error nothing is lost: call again.
    pub fn step(&mut self, source: &mut dyn Source) -> Result<Archived> {
        let outcome = self.archive(source);
        if let Err(Error::Source(_)) = outcome {
            self.history_checked = false;
            // The ensemble may be gone for good, and a restore is then about to need the head.
            self.flush_if_behind_by(head::MIN_INTERVAL)?;
        }
        outcome
    }

    /// Makes the store show all that is archived. Call it before stopping.
    pub fn flush(&mut self) -> Result<()> {
        self.flush_if_behind_by(TimeDelta::milliseconds(1))
    }

    fn flush_if_behind_by(&mut self, lag: TimeDelta) -> Result<()> {
        let behind = self.head.filter(|head| self.schedule.unrecorded(head.time) >= lag);
        behind.map_or(Ok(()), |head| self.write_head(head))
    }

    fn archive(&mut self, source: &mut dyn Source) -> Result<Archived> {
        let Some(before) = self.head else { return self.take_backup(source).map(Archived::FirstBackup) };
        if !self.history_checked && source.ensemble().map_err(Error::Source)? == self.known.ensemble {
            self.repository.check_history(&self.known, source)?;
            self.history_checked = true;
        }
        let (mut head, mut gathered, mut bytes, mut caught_up) = (before, Vec::new(), 0, false);
        while !caught_up && bytes < SEGMENT_BYTES {
            let Page::Entries { entries, complete_until } =
                source.log(self.known.ensemble, Zxid(head.zxid)).map_err(Error::Source)?
            else {
                if gathered.is_empty() {
                    let backup = self.take_backup(source)?;
                    // So that a restart does not meet the same gap. If this fails, the head stays due.
                    let _ = self.write_head(Head { zxid: backup.manifest.zxid, time: backup.manifest.time });
                    return Ok(Archived::Gap { after: Zxid(head.zxid), backup });
                }
                break;
            };
            // A member that lags behind the one asked before has no new entries yet.
            caught_up = complete_until.is_some() || entries.is_empty();
            head.zxid = entries.last().map_or(head.zxid, |entry| entry.zxid.0);
            head.time = head.time.max(complete_until.unwrap_or_default());
            bytes += entries.iter().map(Entry::memory_bytes).sum::<usize>();
            gathered.extend(entries);
        }

        let is_idle = gathered.is_empty();
        if !is_idle {
            self.write_segment(
                Segment { after: Zxid(before.zxid), through: Zxid(head.zxid), time: head.time },
                gathered,
            )?;
            self.head = Some(head);
        } else if head.time - self.store_checked < IDLE_CHECK_INTERVAL {
            return Ok(Archived::CaughtUp(before));
        } else {
            // An ensemble that is behind its archive looks idle too.
            History { source, ensemble: self.known.ensemble }.check_reaches(Zxid(head.zxid))?;
        }
        // Reading leaves no version behind, and still shows that the store is failing before there is work for it.
        let is_unreadable = || self.repository.read_record::<Head>(&head_object(self.known.ensemble)).is_err();
        if self.schedule.is_due(head.time) || is_idle && is_unreadable() {
            self.write_head(head)?;
        }
        (self.head, self.store_checked) = (Some(head), head.time);
        Ok(if caught_up { Archived::CaughtUp(head) } else { Archived::Behind(head) })
    }

    fn write_segment(&mut self, segment: Segment, mut entries: Vec<Entry>) -> Result<()> {
        if self.repository.keys.is_empty() {
            for entry in &mut entries {
                let redacted = Redaction(self.known.ensemble).entry(entry);
                *entry = redacted.map_err(|cause| Error::Redaction { zxid: entry.zxid, cause })?;
            }
        }
        self.repository.write_segment(self.known.ensemble, &segment, &entries)?;
        self.schedule.note_segment(segment.time);
        self.known.newest = Some(segment);
        Ok(())
    }

    fn write_head(&mut self, head: Head) -> Result<()> {
        self.repository.write_record(&head_object(self.known.ensemble), &head)?;
        self.schedule.note_head(head.time);
        Ok(())
    }

    fn take_backup(&mut self, source: &mut dyn Source) -> Result<Backup> {
        let backup = self.repository.back_up(source, self.name.as_deref())?;
        self.known = Catalog { backups: vec![backup.clone()], ..Catalog::empty(backup.ensemble) };
        self.history_checked = true;
        (self.schedule, self.store_checked) = (HeadSchedule::starting(backup.manifest.time), backup.manifest.time);
        self.head = Some(Head { zxid: backup.manifest.zxid, time: backup.manifest.time });
        Ok(backup)
    }
}
