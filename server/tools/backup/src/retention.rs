//! Deleting what is no longer wanted.

use chrono::{DateTime, TimeDelta, Utc};
use quorate_zab::{EnsembleId, Zxid};

use crate::catalog::{MANIFEST, PROOF, TREE};
use crate::{Backup, Catalog, Repository, Result};

/// Younger objects without a manifest may belong to a backup that is still being taken.
const UNFINISHED_GRACE: TimeDelta = TimeDelta::days(1);
/// How many segments' names are in memory at once.
const DELETE_BATCH: usize = 10_000;

/// A backup is kept if either rule keeps it. With neither, all are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    /// Keep this many of the newest.
    pub count: Option<usize>,
    /// Keep what it takes to restore to any moment this far back.
    pub period: Option<TimeDelta>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pruned {
    pub backups: usize,
    pub segments: usize,
}

impl Retention {
    /// The newest backup is always kept, and so is the newest that a drill has proven.
    fn keeps(&self, catalog: &Catalog, index: usize, now: DateTime<Utc>) -> bool {
        let (backup, later) = (&catalog.backups[index], &catalog.backups[index + 1..]);
        let Some(next) = later.first() else { return true };
        *self == Self::default()
            || backup.proven.is_some() && later.iter().all(|later| later.proven.is_none())
            || self.count.is_some_and(|count| later.len() < count)
            || self.period.is_some_and(|period| now - next.manifest.time < period)
    }
}

impl Repository {
    /// Touches only this ensemble's objects, and nothing while any of its records is unreadable.
    pub fn prune(&self, ensemble: EnsembleId, retention: Retention, now: DateTime<Utc>) -> Result<Pruned> {
        let mut catalog = self.catalog(ensemble)?;
        if let Some(error) = catalog.unreadable.pop() {
            return Err(error);
        }
        let (mut kept, mut expired): (Vec<&Backup>, Vec<&Backup>) = Default::default();
        for (index, backup) in catalog.backups.iter().enumerate() {
            if retention.keeps(&catalog, index, now) { &mut kept } else { &mut expired }.push(backup);
        }
        let Some(oldest) = kept.first() else { return Ok(Pruned::default()) };

        // Manifests first: if we are interrupted, no manifest is left without its tree.
        self.bucket.delete(expired.iter().map(|backup| backup.object(MANIFEST)).collect())?;
        let bodies = expired.iter().flat_map(|backup| [backup.object(TREE), backup.object(PROOF)]);
        let abandoned = catalog.unfinished.iter().filter(|(_, written)| now - *written > UNFINISHED_GRACE);
        self.bucket.delete(bodies.chain(abandoned.map(|(object, _)| object.clone())).collect())?;
        let has_expired_log = catalog.runs.first().is_some_and(|run| run.after < oldest.zxid());
        let segments = if has_expired_log { self.prune_log(ensemble, oldest.zxid())? } else { 0 };
        Ok(Pruned { backups: expired.len(), segments })
    }

    /// Deletes the segments that hold nothing after this entry, and returns their number.
    fn prune_log(&self, ensemble: EnsembleId, through: Zxid) -> Result<usize> {
        let (mut position, mut deleted) = (Zxid::ZERO, 0);
        loop {
            let mut listing = self.list_segments(ensemble, position)?;
            listing.segments.retain(|listed| listed.segment.through <= through);
            for batch in listing.segments.chunks(DELETE_BATCH) {
                self.bucket.delete(batch.iter().map(|listed| listed.segment.object(ensemble)).collect())?;
            }
            deleted += listing.segments.len();
            match listing.segments.last() {
                Some(last) if listing.is_truncated => position = last.segment.through,
                _ => return Ok(deleted),
            }
        }
    }
}
