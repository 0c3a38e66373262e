//! `quorate history`: who changed a path, from the members' log or from the archive.

use std::time::{SystemTime, UNIX_EPOCH};

use quorate_admin::{Error, HistoryQuery};
use quorate_backup::commands::Archive;
use quorate_backup::{Repository, Scanned, Selection};
use quorate_cli::Members;
use quorate_history::{Options, ask, longest};
use quorate_search::Search;
use quorate_shell::Exit;
use tokio::runtime::Handle;

/// The archive of an idle ensemble ends up to five minutes ago. One that ends earlier than this has no archiver.
const MAX_ARCHIVE_LAG_MS: i64 = 6 * 60_000;

#[derive(clap::Args)]
pub struct History {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    archive: Archive,
    #[command(flatten)]
    members: Members,
}

impl History {
    /// It blocks, and must be run within a multi-threaded runtime's context.
    pub fn run(self) -> anyhow::Result<()> {
        let query = self.options.query()?;
        match self.archive.open()? {
            Some((repository, selection)) => {
                self.options.report(&search_archive(&repository, &selection, &query)?, "archive")
            }
            None => self.options.report(&Handle::current().block_on(self.ask_members(&query))?, "retained log"),
        }
    }

    async fn ask_members(&self, query: &HistoryQuery) -> anyhow::Result<quorate_admin::History> {
        if self.members.is_empty() {
            let message = "name the members with --admin HOST:PORT,... or QUORATE_ADMIN, or an archive with --from";
            return Err(Exit::Usage.because(message));
        }
        let explain = |error: Error| match error {
            Error::NoAnswer { .. } => Exit::Unreachable.because(error.to_string()),
            Error::Refused { .. } => error.into(),
        };
        let answers = self.members.statuses_most_advanced_first().await?.into_iter().map(|report| async move {
            let (client, _) = report.map_err(|error| match error.downcast::<Error>() {
                Ok(error) => explain(error),
                Err(error) => Exit::Unreachable.because(format!("{error:#}")),
            })?;
            ask(&client, query, explain).await
        });
        longest(query, answers).await
    }
}

fn search_archive(
    repository: &Repository,
    selection: &Selection,
    query: &HistoryQuery,
) -> anyhow::Result<quorate_admin::History> {
    let mut search = Search::new(query);
    let range = query.since_ms.unwrap_or(i64::MIN)..=query.until_ms.unwrap_or(i64::MAX);
    let scanned = repository.scan(selection, range, |item| match item {
        Scanned::Snapshot(tree) => {
            search.forget_tree();
            Ok(search.scan_snapshot(tree)?)
        }
        Scanned::Entry(entry) => Ok(search.scan_entry(entry)?),
    });
    let coverage = scanned.map_err(|error| match error {
        quorate_backup::Error::NoBackup(_) => Exit::NotFound.because(error.to_string()),
        quorate_backup::Error::Ambiguous(_) => Exit::Usage.because(error.to_string()),
        quorate_backup::Error::Store(_) => Exit::Unreachable.because(error.to_string()),
        _ => error.into(),
    })?;
    let mut history = search.finish(coverage.after, &coverage.periods_ms);
    if query.until_ms.is_none() {
        // With only a start, the range goes on until now. With neither end, it is all that was ever archived.
        let now_ms = SystemTime::now().duration_since(UNIX_EPOCH)?.as_millis() as i64;
        let wanted_ms = coverage.end_ms.max(query.since_ms.map_or(i64::MIN, |_| now_ms - MAX_ARCHIVE_LAG_MS));
        history.complete &= coverage.periods_ms.last().is_some_and(|&(_, end_ms)| end_ms >= wanted_ms);
    }
    Ok(history)
}
