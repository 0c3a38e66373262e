//! Reads what the archive holds of a range of time, without building a tree.

use std::io::Read;
use std::ops::{ControlFlow, RangeInclusive};

use chrono::DateTime;
use quorate_zab::{Entry, Zxid};

use crate::catalog::TREE;
use crate::{Backup, Catalog, Error, Repository, Result, Selection, Target, Window};

pub enum Scanned<'a> {
    /// The encoded tree that the following entries change. There is one at the start, and one after each gap.
    Snapshot(&'a mut dyn Read),
    Entry(&'a Entry),
}

/// All that the archive has of the selected ensembles, whatever range was read.
#[derive(Debug, PartialEq, Eq)]
pub struct Coverage {
    /// The earliest backup's entry.
    pub after: Zxid,
    /// In Unix milliseconds, in order and apart.
    pub periods_ms: Vec<(i64, i64)>,
    /// The time of the last segment. It is later than the periods if one before it is missing.
    pub end_ms: i64,
}

impl Repository {
    /// Gives `visit` every archived entry in the range, and some on either side, oldest first. One name may span
    /// ensembles, each restored from the one before, and then all of them are read.
    pub fn scan(
        &self,
        selection: &Selection,
        range_ms: RangeInclusive<i64>,
        mut visit: impl FnMut(Scanned<'_>) -> anyhow::Result<()>,
    ) -> Result<Coverage> {
        let mut catalogs = self.readable_catalogs(selection)?;
        // This refuses a selection that is empty or ambiguous.
        selection.choose(&catalogs, Target::Latest)?;
        catalogs.retain(|catalog| catalog.backups.iter().any(|backup| selection.matches(backup)));
        let mut windows: Vec<(&Catalog, Window)> =
            catalogs.iter().flat_map(|catalog| catalog.windows().into_iter().map(move |it| (catalog, it))).collect();
        windows.sort_by_key(|(_, window)| window.from.time);

        let (mut periods_ms, (since_ms, until_ms)) = (Vec::<(i64, i64)>::new(), range_ms.into_inner());
        for (catalog, window) in &windows {
            let (from, to) = (window.from.time.timestamp_millis(), window.to.time.timestamp_millis());
            match periods_ms.last_mut() {
                Some((_, end)) if from <= *end => *end = to.max(*end),
                _ => periods_ms.push((from, to)),
            }
            if from > until_ms || to < since_ms {
                continue;
            }
            let backup = starting_backup(catalog, window, since_ms);
            self.read_sealed(&backup.object(TREE), |tree| visit(Scanned::Snapshot(tree)))?;
            let _ =
                self.read_log(catalog, backup.zxid(), DateTime::from_timestamp_millis(until_ms), |object, entry| {
                    visit(Scanned::Entry(entry)).map(ControlFlow::Continue).map_err(|cause| Error::read(object, cause))
                })?;
        }
        let after = windows.first().map_or(Zxid::ZERO, |(_, window)| Zxid(window.from.zxid));
        let ends = catalogs.iter().filter_map(Catalog::log_end).map(|end| end.time.timestamp_millis());
        Ok(Coverage { after, end_ms: ends.max().unwrap_or(i64::MIN), periods_ms })
    }
}

/// The window's latest backup that holds no change from the range, or else its first.
fn starting_backup<'a>(catalog: &'a Catalog, window: &Window, since_ms: i64) -> &'a Backup {
    let mut within =
        catalog.backups.iter().filter(|it| (window.from.zxid..=window.to.zxid).contains(&it.manifest.zxid));
    let first = within.next().expect("a window begins with a backup");
    within.rfind(|backup| backup.manifest.time.timestamp_millis() < since_ms).unwrap_or(first)
}
