//! Notices that an ensemble's history is no longer the one in its folder.
//!
//! Members that are all restored from copies of their volumes keep the ensemble's id, and use zxids again for other
//! entries. Only evidence counts here: where the members have purged the log that would tell, the archive continues.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use chrono::TimeDelta;
use quorate_record::Record;
use quorate_zab::{Body, EnsembleId, Entry, Epoch, Zxid};

use crate::redaction::Redaction;
use crate::{Backup, Catalog, Error, Page, Repository, Result, Segment, Source};

/// A backup's time is by one member's clock, and an entry's by another's.
const CLOCK_MARGIN: TimeDelta = TimeDelta::seconds(3);
/// At how many evenly spaced points of an epoch, and in how many earlier epochs, we look for the start of the members' log.
const PROBES: u32 = 16;

impl Repository {
    pub(crate) fn check_history(&self, catalog: &Catalog, source: &mut dyn Source) -> Result<()> {
        if catalog.last() == Zxid::default() {
            return Ok(());
        }
        let mut history = History { source, ensemble: catalog.ensemble };
        history.check_reaches(catalog.last())?;
        let outcome = match self.compare(catalog, &mut history) {
            // Its newest segment may have been pruned or compacted since it was listed.
            Err(Error::Read { .. }) => self.compare(&self.catalog(catalog.ensemble)?, &mut history),
            outcome => outcome,
        };
        // A log that ended before the newest backup was taken has no archiver that members should warn about.
        let is_current = |time| catalog.backups.last().is_none_or(|backup| time > backup.manifest.time);
        let through = catalog.log_end().filter(|end| is_current(end.time)).map(|end| Zxid(end.zxid));
        source.note_archived(catalog.ensemble, through);
        outcome
    }

    fn compare(&self, catalog: &Catalog, history: &mut History<'_>) -> Result<()> {
        if let Some(segment) = &catalog.newest {
            let entries = self.entries_if_readable(catalog.ensemble, segment)?;
            if entries.is_empty() || !history.check_entries(segment.after, &entries)? {
                history.check_contains(segment.after, catalog)?;
                history.check_contains(segment.through, catalog)?;
            }
            if catalog.backups.last().is_none_or(|backup| backup.zxid() <= segment.through) {
                return Ok(());
            }
        }
        let Some(backup) = catalog.backups.last() else { return Ok(()) };
        history.check_contains(backup.zxid(), catalog)?;
        history.check_epoch_began_before(backup)
    }

    /// Empty if it is damaged or under another key, since neither may stop new backups.
    fn entries_if_readable(&self, ensemble: EnsembleId, segment: &Segment) -> Result<Vec<Entry>> {
        let object = segment.object(ensemble);
        let sealed = self.bucket.fetch(&object)?.ok_or_else(|| Error::read(&object, "it is gone"))?;
        let mut keys = self.keys.clone();
        keys.allow_unencrypted = true;
        Ok(segment.open(ensemble, &keys, sealed).unwrap_or_default())
    }
}

/// The log as the members have it.
pub(crate) struct History<'a> {
    pub source: &'a mut dyn Source,
    pub ensemble: EnsembleId,
}

impl History<'_> {
    pub fn check_reaches(&mut self, archived: Zxid) -> Result<()> {
        let last = self.source.last_zxid(archived).map_err(Error::Source)?;
        self.refuse_if(last < archived, format!("it reaches {archived}, and the ensemble only {last}"))
    }

    /// Returns whether the members still have these entries to compare with.
    fn check_entries(&mut self, after: Zxid, archived: &[Entry]) -> Result<bool> {
        let (redaction, mut rest) = (Redaction(self.ensemble), archived.iter());
        let is_same = |ours: &Entry, theirs: &Entry| {
            ours == theirs || redaction.entry(ours).is_ok_and(|ours| Ok(ours) == redaction.entry(theirs))
        };
        let compared = self.walk(after, |entry| match rest.next() {
            Some(ours) if !is_same(ours, entry) => ControlFlow::Break(Some(ours.zxid)),
            _ if rest.len() == 0 => ControlFlow::Break(None),
            _ => ControlFlow::Continue(()),
        })?;
        match compared {
            Some(Some(zxid)) => Err(self.forked(format!("its entry {zxid} is not the ensemble's"))),
            _ => Ok(compared.is_some()),
        }
    }

    /// Members answer alike for an entry that they purged and one that they never had. So we look for an earlier
    /// entry that they do have, and see whether their log leaves this one out.
    fn check_contains(&mut self, zxid: Zxid, catalog: &Catalog) -> Result<()> {
        if self.page(zxid)?.is_some() {
            return Ok(());
        }
        let counter = zxid.counter();
        let even = (0..PROBES).map(|step| counter / PROBES * step);
        let near = (0..u32::BITS).filter_map(|power| counter.checked_sub(1 << power));
        let mut starts: BTreeSet<_> = even.chain(near).map(|counter| Zxid::new(zxid.epoch(), counter)).collect();
        let epochs = zxid.epoch().0.saturating_sub(PROBES)..zxid.epoch().0;
        starts.extend(epochs.map(|epoch| Zxid::new(Epoch(epoch), 0)));
        starts.extend(catalog.backups.iter().map(Backup::zxid).chain([Zxid::default()]));
        for &start in starts.range(..zxid) {
            let reach = |entry: &Entry| match entry.zxid {
                next if next >= zxid => ControlFlow::Break(next),
                _ => ControlFlow::Continue(()),
            };
            if let Some(next) = self.walk(start, reach)? {
                return self.refuse_if(next != zxid, format!("it has an entry {zxid}, which the ensemble never had"));
            }
        }
        Ok(())
    }

    /// A backup holds no entries to compare, but it cannot be of an epoch whose first write came later.
    fn check_epoch_began_before(&mut self, backup: &Backup) -> Result<()> {
        let entries = self.page(Zxid::new(backup.zxid().epoch(), 0))?.unwrap_or_default();
        let mut times = entries.iter().filter(|entry| entry.zxid <= backup.zxid()).filter_map(|entry| {
            let Body::Payload(payload) = &entry.body else { return None };
            Record::decode(payload).ok().map(|record| record.time_ms)
        });
        let is_later = times.next().is_some_and(|it| it > (backup.manifest.time + CLOCK_MARGIN).timestamp_millis());
        self.refuse_if(is_later, format!("backup {} is older than the entries that it should hold", backup.id))
    }

    /// `None` if the log is gone, or ends, before `visit` breaks.
    fn walk<T>(&mut self, mut after: Zxid, mut visit: impl FnMut(&Entry) -> ControlFlow<T>) -> Result<Option<T>> {
        loop {
            let entries = self.page(after)?.unwrap_or_default();
            let Some(last) = entries.last() else { return Ok(None) };
            if let ControlFlow::Break(found) = entries.iter().try_for_each(&mut visit) {
                return Ok(Some(found));
            }
            after = last.zxid;
        }
    }

    fn page(&mut self, after: Zxid) -> Result<Option<Vec<Entry>>> {
        Ok(match self.source.log(self.ensemble, after).map_err(Error::Source)? {
            Page::Entries { entries, .. } => Some(entries),
            Page::Gone => None,
        })
    }

    fn refuse_if(&self, is_forked: bool, evidence: String) -> Result<()> {
        if is_forked { Err(self.forked(evidence)) } else { Ok(()) }
    }

    fn forked(&self, evidence: String) -> Error {
        Error::Forked { ensemble: self.ensemble, evidence }
    }
}
