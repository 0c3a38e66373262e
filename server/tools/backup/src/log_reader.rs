//! Reads the archived log in order, while compaction may be replacing its segments.

use std::ops::ControlFlow;

use chrono::{DateTime, Utc};
use quorate_zab::{Entry, Zxid};

use crate::segments::Listed;
use crate::{Catalog, Error, Repository, Result};

/// A listing can miss both a merged segment and its parts, but the next one then has the merged segment.
const LISTINGS_WITHOUT_PROGRESS: u32 = 3;

impl Repository {
    /// Gives `visit` each entry after `position` with its object's name, as far as the catalog has the log without a
    /// gap. It stops early after the segment that holds every change up to `until`, or when `visit` breaks.
    pub(crate) fn read_log(
        &self,
        catalog: &Catalog,
        mut position: Zxid,
        until: Option<DateTime<Utc>>,
        mut visit: impl FnMut(&str, &Entry) -> Result<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let ensemble = catalog.ensemble;
        let end = catalog.run_after(position).map_or(position, |run| run.through);
        // A compaction that failed can leave a damaged segment beside the intact ones that it was to replace.
        let (mut listings, mut damaged, mut cause) = (0, Vec::new(), None);
        while position < end {
            if listings == LISTINGS_WITHOUT_PROGRESS {
                return Err(cause.unwrap_or(Error::Gap { after: position }));
            }
            listings += 1;
            let (listing, mut planned) = (self.list_segments(ensemble, position)?, position);
            let known_damaged = damaged.clone();
            let chain = listing.segments.iter().filter(|Listed { segment, .. }| {
                let continues = planned < end && segment.continues(planned) && !known_damaged.contains(segment);
                planned = if continues { segment.through } else { planned };
                continues
            });
            for (segment, fetched) in self.bucket.prefetch(chain.map(|listed| listed.wanted(ensemble))) {
                let Some(sealed) = fetched? else { break };
                let entries = match segment.open(ensemble, &self.keys, sealed) {
                    Ok(entries) => entries,
                    Err(error) => {
                        damaged.push(segment);
                        (cause, listings) = (Some(error), 0);
                        break;
                    }
                };
                let object = segment.object(ensemble);
                for entry in entries.iter().filter(|entry| position < entry.zxid && entry.zxid <= end) {
                    if visit(&object, entry)?.is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
                if until.is_some_and(|until| segment.time > until) {
                    return Ok(ControlFlow::Break(()));
                }
                (position, listings) = (segment.through, 0);
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}
