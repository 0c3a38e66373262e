//! Continuous archiving of the log.
//!
//! Committed entries are the same on every member, so a change of leader, or of the member asked, changes nothing.

use chrono::TimeDelta;
use quorate_zab::{EnsembleId, Entry, Zxid};

use crate::catalog::head_object;
use crate::{Backup, Error, Head, Page, Repository, Result, Segment, Source};

/// A segment is built in memory, and ends with the page that passes this.
const SEGMENT_BYTES: usize = 16 << 20;
/// While nothing is written, the head is rewritten only this often.
const IDLE_HEAD_INTERVAL: TimeDelta = TimeDelta::seconds(8);

pub struct Archiver {
    repository: Repository,
    name: Option<String>,
    ensemble: EnsembleId,
    /// `None` until there is a backup to continue from.
    head: Option<Head>,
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
        let (archived, windows) = (catalog.head.map_or(0, |head| head.zxid), catalog.windows());
        let head = windows.iter().find(|window| window.to.zxid >= archived).or(windows.last()).map(|window| window.to);
        Ok(Self { repository, name, ensemble, head })
    }

    pub fn ensemble(&self) -> EnsembleId {
        self.ensemble
    }

    /// Archives what has been committed since the last call. After an error nothing is lost: call again.
    pub fn step(&mut self, source: &mut dyn Source) -> Result<Archived> {
        let Some(before) = self.head else { return self.take_backup(source).map(Archived::FirstBackup) };
        let (mut head, mut gathered, mut bytes, mut caught_up) = (before, Vec::new(), 0, false);
        while !caught_up && bytes < SEGMENT_BYTES {
            let Page::Entries { entries, complete_until } =
                source.log(self.ensemble, Zxid(head.zxid)).map_err(Error::Source)?
            else {
                if gathered.is_empty() {
                    return Ok(Archived::Gap { after: Zxid(head.zxid), backup: self.take_backup(source)? });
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

        if !gathered.is_empty() {
            let segment = Segment { after: Zxid(before.zxid), through: Zxid(head.zxid), time: head.time };
            let encoded = postcard::to_stdvec(&gathered).expect("entries always encode");
            self.repository.write_sealed(&segment.object(self.ensemble), |out| out.write_all(&encoded))?;
        } else if head.time - before.time < IDLE_HEAD_INTERVAL {
            return Ok(Archived::CaughtUp(before));
        }
        self.head = Some(head);
        self.repository.write_record(&head_object(self.ensemble), &head)?;
        Ok(if caught_up { Archived::CaughtUp(head) } else { Archived::Behind(head) })
    }

    fn take_backup(&mut self, source: &mut dyn Source) -> Result<Backup> {
        let backup = self.repository.back_up(source, self.name.as_deref())?;
        self.ensemble = backup.ensemble;
        self.head = Some(Head { zxid: backup.manifest.zxid, time: backup.manifest.time });
        Ok(backup)
    }
}
