//! Merges old segments into few.
//!
//! A merged segment is an ordinary one, with the same entries. So every release can read it, and since segments may
//! overlap, the archive is whole after each step. One rule makes it safe against crashes and other compactors: a
//! segment is deleted only after one that holds all of its entries has been read back from the store. That one reaches
//! further or is later, so no two segments can each be deleted for the other's sake.

use chrono::{DateTime, TimeDelta, Utc};
use quorate_zab::{Body, EnsembleId, Entry, Zxid};
use serde::{Deserialize, Serialize};

use crate::segments::Listed;
use crate::{Error, Repository, Result, Segment};

/// Segments are merged within periods of the clock, so that two compactors, or two attempts, make the same objects.
pub(crate) const PERIOD: TimeDelta = TimeDelta::minutes(10);
/// A merged segment is built in memory, beside the archiver's own. This is in [`Entry::memory_bytes`].
const MAX_BYTES: usize = 8 << 20;
/// How often a long compaction records its progress. A versioned bucket keeps every record.
const PERIODS_PER_MARK: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compaction {
    /// Later segments are left alone.
    pub before: DateTime<Utc>,
    /// Start where the last compaction ended, and so leave alone what that one could not merge.
    pub resume: bool,
}

#[derive(Debug, Default)]
pub struct Compacted {
    pub written: usize,
    pub deleted: usize,
    /// Segments that are damaged, under another key, or contradicted by another. They stay as they are.
    pub unreadable: usize,
    pub first_unreadable: Option<Error>,
}

impl Compacted {
    fn skip(&mut self, cause: Error) {
        self.unreadable += 1;
        self.first_unreadable.get_or_insert(cause);
    }
}

/// Only saves work: without it, each start would read every merged segment that has a neighbour in its period.
#[derive(Serialize, Deserialize)]
struct Mark {
    through: Zxid,
}

/// Neighbouring segments, and the one that will replace them.
struct Merge {
    merged: Segment,
    parts: Vec<Segment>,
    entries: Vec<Entry>,
    bytes: usize,
}

fn memory_bytes(entries: &[Entry]) -> usize {
    entries.iter().map(Entry::memory_bytes).sum()
}

impl Merge {
    fn new(segment: Segment, entries: Vec<Entry>) -> Self {
        Self { merged: segment, parts: vec![segment], bytes: memory_bytes(&entries), entries }
    }

    /// How many of the next segment's entries this already reaches past.
    fn overlap(&self, entries: &[Entry]) -> usize {
        entries.partition_point(|entry| entry.zxid <= self.merged.through)
    }

    fn contradicts(&self, segment: Segment, entries: &[Entry]) -> bool {
        let ours = &self.entries[self.entries.partition_point(|entry| entry.zxid <= segment.after)..];
        !ours.starts_with(&entries[..self.overlap(entries)])
    }

    /// Returns whether the next segment, which must not contradict this, belongs here. Its entries are then taken.
    fn absorb(&mut self, segment: Segment, entries: &mut Vec<Entry>) -> bool {
        let (known, new) = entries.split_at(self.overlap(entries));
        let joins = new.is_empty() || known.last().map_or(segment.after, |entry| entry.zxid) == self.merged.through;
        // The feature level rises in a configuration. An earlier release cannot decode a segment that holds that entry,
        // and must still be able to restore all that came before it.
        let may_raise_level = new.iter().any(|entry| matches!(entry.body, Body::Configuration(_)));
        let (start, bytes) = (known.len(), memory_bytes(new));
        if !joins || may_raise_level || bytes > 0 && self.bytes + bytes > MAX_BYTES {
            return false;
        }
        self.merged.through = self.merged.through.max(segment.through);
        self.merged.time = self.merged.time.max(segment.time);
        self.parts.push(segment);
        self.entries.extend(entries.drain(start..));
        self.bytes += bytes;
        true
    }
}

impl Repository {
    /// Touches only this ensemble's log, and never the newest segment, which an archiver compares with the members'.
    pub fn compact(&self, ensemble: EnsembleId, compaction: Compaction) -> Result<Compacted> {
        let mark = format!("{ensemble}/log/compacted.json");
        let recorded = self.read_record::<Mark>(&mark).map_or(Zxid::ZERO, |mark| mark.through);
        let (mut position, mut compacted) =
            (if compaction.resume { recorded } else { Zxid::ZERO }, Compacted::default());
        loop {
            let (listing, start) = (self.list_segments(ensemble, position)?, position);
            let newest = listing.segments.iter().map(|listed| listed.segment.through).max();
            let is_due = |it: &&Listed| it.segment.time < compaction.before && Some(it.segment.through) != newest;
            let due = &listing.segments[..listing.segments.iter().take_while(is_due).count()];
            let period_of = |listed: &Listed| listed.segment.time.timestamp().div_euclid(PERIOD.num_seconds());
            let mut periods = due.chunk_by(|one, other| period_of(one) == period_of(other)).enumerate().peekable();
            while let Some((index, segments)) = periods.next() {
                self.compact_period(ensemble, segments, &mut compacted)?;
                position = segments.iter().map(|listed| listed.segment.through).fold(position, Zxid::max);
                if position > recorded && ((index + 1) % PERIODS_PER_MARK == 0 || periods.peek().is_none()) {
                    self.write_record(&mark, &Mark { through: position })?;
                }
            }
            if !listing.is_truncated || position == start {
                return Ok(compacted);
            }
        }
    }

    fn compact_period(&self, ensemble: EnsembleId, segments: &[Listed], compacted: &mut Compacted) -> Result<()> {
        let small = || segments.iter().filter(|listed| listed.bytes <= MAX_BYTES as u64);
        if small().count() < 2 {
            return Ok(());
        }
        let mut merge: Option<Merge> = None;
        for (segment, fetched) in self.bucket.prefetch(small().map(|listed| listed.wanted(ensemble))) {
            // Another compactor is at work on this period, or it is being pruned.
            let Some(sealed) = fetched? else { return Ok(()) };
            match segment.open(ensemble, &self.keys, sealed) {
                // Nothing here says which is right, and a merged segment might even take the other's name.
                Ok(entries) if merge.as_ref().is_some_and(|merge| merge.contradicts(segment, &entries)) => {
                    compacted.skip(Error::read(&segment.object(ensemble), "another segment has other entries there"));
                    return Ok(());
                }
                Ok(mut entries) => {
                    if !merge.as_mut().is_some_and(|merge| merge.absorb(segment, &mut entries)) {
                        let full = merge.replace(Merge::new(segment, entries));
                        full.map_or(Ok(()), |full| self.replace_parts(ensemble, full, compacted))?;
                    }
                }
                Err(error) => compacted.skip(error),
            }
        }
        merge.map_or(Ok(()), |merge| self.replace_parts(ensemble, merge, compacted))
    }

    fn replace_parts(&self, ensemble: EnsembleId, merge: Merge, compacted: &mut Compacted) -> Result<()> {
        let Merge { merged, parts, entries, .. } = merge;
        // If it is among the parts, an earlier attempt wrote it, and we have just read it.
        if !parts.contains(&merged) {
            // The entries are not redacted anew: a restore must give the same tree as before.
            self.write_segment(ensemble, &merged, &entries)?;
            let object = merged.object(ensemble);
            // Another compactor has merged it further, or it has been pruned.
            let Some(sealed) = self.bucket.fetch(&object)? else { return Ok(()) };
            if merged.open(ensemble, &self.keys, sealed)? != entries {
                return Err(Error::read(&object, "it does not hold what was just written"));
            }
            compacted.written += 1;
        }
        let replaced: Vec<_> = parts.iter().filter(|part| **part != merged).map(|part| part.object(ensemble)).collect();
        compacted.deleted += replaced.len();
        self.bucket.delete(replaced)
    }
}
