//! The segments of the archived log: their names, their contents, and listing them in bounded memory.

use std::cmp::Reverse;
use std::io::{Cursor, Read};

use chrono::{DateTime, Utc};
use object_store::ObjectMeta;
use quorate_zab::{EnsembleId, Entry, Zxid};

use crate::bucket::Wanted;
use crate::{Error, Keys, Repository, Result, envelope};

/// A listing keeps this many: more than a week of them, in at most 20 MiB. Whoever needs later ones lists again.
const MAX_LISTED: usize = 320_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub after: Zxid,
    pub through: Zxid,
    /// Every change up to this time is at or before `through`.
    pub time: DateTime<Utc>,
}

impl Segment {
    pub(crate) fn object(&self, ensemble: EnsembleId) -> String {
        format!("{ensemble}/log/{:016x}-{:016x}-{}", self.after.0, self.through.0, self.time.timestamp_millis())
    }

    pub(crate) fn parse(name: &str) -> Option<Self> {
        let [after, through, time] = name.split('-').collect::<Vec<_>>()[..] else { return None };
        let zxid = |text| u64::from_str_radix(text, 16).ok().map(Zxid);
        Some(Self {
            after: zxid(after)?,
            through: zxid(through)?,
            time: DateTime::from_timestamp_millis(time.parse().ok()?)?,
        })
    }

    pub(crate) fn continues(&self, position: Zxid) -> bool {
        self.after <= position && position < self.through
    }

    /// Checks every byte, and that the entries are those that the name says.
    pub(crate) fn open(&self, ensemble: EnsembleId, keys: &Keys, sealed: Vec<u8>) -> Result<Vec<Entry>> {
        let (object, mut encoded) = (self.object(ensemble), Vec::new());
        let read = envelope::open(Cursor::new(sealed), keys, &object).and_then(|mut it| it.read_to_end(&mut encoded));
        read.map_err(|cause| Error::read(&object, cause))?;
        let entries: Vec<Entry> = postcard::from_bytes(&encoded).map_err(|cause| Error::read(&object, cause))?;
        let last = entries.iter().try_fold(self.after, |last, entry| entry.zxid.may_follow(last).then_some(entry.zxid));
        if last != Some(self.through) {
            return Err(Error::read(&object, "it does not hold the entries that its name says"));
        }
        Ok(entries)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Listed {
    pub segment: Segment,
    /// As stored.
    pub bytes: u64,
}

impl Listed {
    fn of(object: &ObjectMeta) -> Option<Self> {
        Some(Self { segment: Segment::parse(object.location.filename()?)?, bytes: object.size })
    }

    pub fn wanted(&self, ensemble: EnsembleId) -> Wanted<Segment> {
        Wanted { object: self.segment.object(ensemble), bytes: self.bytes, tag: self.segment }
    }
}

/// The earliest of the segments that reach past some entry.
#[derive(Default)]
pub(crate) struct Listing {
    /// In order. They may overlap, and one that holds others comes before them.
    pub segments: Vec<Listed>,
    /// Whether later ones were left out.
    pub is_truncated: bool,
}

impl Listing {
    /// Not every store lists in order, so the latest are dropped whenever too many have gathered.
    fn add(&mut self, listed: Listed, max: usize) {
        self.segments.push(listed);
        if self.segments.len() >= max + max / 2 {
            self.trim(max);
        }
    }

    fn trim(&mut self, max: usize) {
        self.segments.sort_unstable_by_key(|Listed { segment, .. }| {
            (segment.after, Reverse(segment.through), Reverse(segment.time))
        });
        self.is_truncated |= self.segments.len() > max;
        self.segments.truncate(max);
    }
}

/// The stretches of log that segments hold without a gap. Their number does not grow with that of the segments.
#[derive(Clone, Debug, Default)]
pub(crate) struct Runs {
    runs: Vec<Segment>,
    /// How many there were when they were last joined.
    joined: usize,
}

impl Runs {
    pub fn add(&mut self, segment: Segment) {
        self.runs.push(segment);
        if self.runs.len() > 2 * self.joined + 1024 {
            self.join();
        }
    }

    /// In order, and apart.
    pub fn join(&mut self) -> &[Segment] {
        self.runs.sort_unstable_by_key(|run| run.after);
        self.runs.dedup_by(|next, run| {
            let touches = next.after <= run.through;
            if touches {
                (run.through, run.time) = (run.through.max(next.through), run.time.max(next.time));
            }
            touches
        });
        self.joined = self.runs.len();
        &self.runs
    }
}

impl Repository {
    pub(crate) fn list_segments(&self, ensemble: EnsembleId, after: Zxid) -> Result<Listing> {
        let mut listing = Listing::default();
        self.bucket.list(&format!("{ensemble}/log"), |object| {
            if let Some(listed) = Listed::of(&object).filter(|listed| listed.segment.through > after) {
                listing.add(listed, MAX_LISTED);
            }
        })?;
        listing.trim(MAX_LISTED);
        Ok(listing)
    }

    pub(crate) fn write_segment(&self, ensemble: EnsembleId, segment: &Segment, entries: &[Entry]) -> Result<()> {
        let encoded = postcard::to_stdvec(entries).expect("entries always encode");
        self.write_sealed(&segment.object(ensemble), |out| out.write_all(&encoded))
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::seq::SliceRandom;

    use super::*;

    fn segment(after: u64, through: u64) -> Segment {
        let time = DateTime::from_timestamp(through as i64, 0).unwrap();
        Segment { after: Zxid(after), through: Zxid(through), time }
    }

    #[test]
    fn a_week_of_segments_is_never_held() {
        let mut runs = Runs::default();
        (0..302_400).filter(|&after| after != 7).for_each(|after| runs.add(segment(after, after + 1)));
        runs.add(segment(2, 5));

        assert!(runs.runs.capacity() <= 2048);
        assert_eq!(runs.join(), [segment(0, 7), segment(8, 302_400)]);
    }

    #[test]
    fn a_listing_in_any_order_keeps_the_earliest() {
        let mut segments: Vec<_> = (0..1000).map(|after| segment(after, after + 1)).chain([segment(0, 9)]).collect();
        segments.shuffle(&mut rand::rngs::StdRng::seed_from_u64(1));
        let mut listing = Listing::default();
        segments.into_iter().for_each(|segment| listing.add(Listed { segment, bytes: 0 }, 3));
        listing.trim(3);

        let kept: Vec<_> = listing.segments.iter().map(|listed| listed.segment).collect();
        assert_eq!(kept, [segment(0, 9), segment(0, 1), segment(1, 2)]);
        assert!(listing.is_truncated && listing.segments.capacity() < 10);
    }
}
