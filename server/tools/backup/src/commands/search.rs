//! Searches the archive for the changes to one path.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::ensure;
use quorate_admin::{History, HistoryQuery};
use quorate_search::Search;
use quorate_shell::Exit;

use crate::{Error, Repository, Scanned, Selection};

/// The archive of an idle ensemble ends up to five minutes ago. One that ends earlier than this has no archiver.
const MAX_ARCHIVE_LAG_MS: i64 = 6 * 60_000;

/// For a search in a process that has other work.
#[derive(Clone, Copy)]
pub struct SearchLimits<'a> {
    pub ephemeral_bytes: usize,
    /// The search stops once this is false.
    pub is_wanted: &'a dyn Fn() -> bool,
}

pub fn search_archive(
    repository: &Repository,
    selection: &Selection,
    query: &HistoryQuery,
    limits: Option<SearchLimits>,
) -> anyhow::Result<History> {
    let scan = |search: &mut Search| {
        let range = query.since_ms.unwrap_or(i64::MIN)..=query.until_ms.unwrap_or(i64::MAX);
        let scanned = repository.scan(selection, range, |item| {
            match item {
                Scanned::Snapshot(tree) => {
                    search.forget_tree();
                    search.scan_snapshot(tree)?;
                }
                Scanned::Entry(entry) => search.scan_entry(entry)?,
            }
            ensure!(limits.is_none_or(|limits| (limits.is_wanted)()), "nobody waits for the answer");
            search.check_memory()
        });
        search.check_memory().map_err(|error| Exit::Limit.because(error.to_string()))?;
        scanned.map_err(|error| match error {
            Error::NoBackup(_) => Exit::NotFound.because(error.to_string()),
            Error::Ambiguous(_) => Exit::Usage.because(error.to_string()),
            Error::Store(_) => Exit::Unreachable.because(error.to_string()),
            _ => error.into(),
        })
    };
    let mut search = match limits {
        Some(limits) => Search::within(query, limits.ephemeral_bytes, |first| scan(first).map(drop))?,
        None => Search::new(query),
    };
    let coverage = scan(&mut search)?;
    let mut history = search.finish(coverage.after, &coverage.periods_ms);
    if query.until_ms.is_none() {
        // With only a start, the range goes on until now. With neither end, it is all that was ever archived.
        let now_ms = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as i64;
        let wanted_ms = coverage.end_ms.max(query.since_ms.map_or(i64::MIN, |_| now_ms - MAX_ARCHIVE_LAG_MS));
        history.complete &= coverage.periods_ms.last().is_some_and(|&(_, end_ms)| end_ms >= wanted_ms);
    }
    Ok(history)
}
