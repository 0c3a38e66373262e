//! Compaction: `quorate backup compact`, and the archiver's own.

use std::thread;
use std::time::Duration;

use anyhow::{Context, ensure};
use chrono::{DurationRound, TimeDelta, Utc};
use clap::Args;
use quorate_cli::say;
use quorate_shell::Exit;
use quorate_zab::EnsembleId;
use tracing::{debug, warn};

use super::flags::{Location, Owner};
use crate::compaction::PERIOD;
use crate::{Compaction, Repository, Target};

/// How often the archiver looks whether another period is due.
const CHECK_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct Compact {
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    owner: Owner,
    /// Leave younger segments alone
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_age)]
    older_than: TimeDelta,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn parse_age(text: &str) -> anyhow::Result<TimeDelta> {
    let age = TimeDelta::from_std(humantime::parse_duration(text)?)?;
    ensure!(age <= TimeDelta::days(3_650), "give at most ten years");
    Ok(age)
}

impl Compact {
    pub fn run(self) -> anyhow::Result<()> {
        let (repository, selection) = (self.location.open()?, self.owner.selection());
        let catalogs = repository.catalogs()?;
        // This refuses a selection that is empty or ambiguous.
        selection.choose(&catalogs, Target::Latest)?;
        let compaction = Compaction { before: Utc::now() - self.older_than, resume: false };
        let (mut written, mut deleted, mut unreadable, mut cause) = (0, 0, 0, None);
        for catalog in catalogs.iter().filter(|catalog| catalog.backups.iter().any(|it| selection.matches(it))) {
            repository.check_key_is_archivers(catalog).context("the first key must be that of the newest segment")?;
            let done = repository.compact(catalog.ensemble, compaction).context("it is safe to run this again")?;
            (written, deleted, unreadable) =
                (written + done.written, deleted + done.deleted, unreadable + done.unreadable);
            cause = cause.or(done.first_unreadable);
        }
        if self.json {
            say!("{:#}", serde_json::json!({"written": written, "deleted": deleted, "unreadable": unreadable}))?;
        } else {
            say!("Wrote {written} segments and deleted {deleted}.")?;
        }
        cause.map_or(Ok(()), |cause| Err(Exit::Degraded.because(format!("{unreadable} segments were left: {cause}"))))
    }
}

#[derive(Args)]
pub struct Schedule {
    /// Merge the log's segments once they are this old
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_age)]
    compact_after: TimeDelta,
    /// Never merge segments, for a store that lets the archiver delete nothing
    #[arg(long, conflicts_with = "compact_after")]
    no_compact: bool,
}

impl Schedule {
    /// Compacts on a thread of its own, so that archiving never waits for it. It may be cut off at any moment.
    ///
    /// `archived` gives the ensemble once the archiver has found that the folder holds its history.
    pub fn start(self, repository: Repository, archived: impl Fn() -> Option<EnsembleId> + Send + 'static) {
        if self.no_compact {
            return;
        }
        let step = self.compact_after.clamp(TimeDelta::seconds(1), PERIOD);
        let pause = CHECK_INTERVAL.min(step.to_std().expect("it is positive"));
        thread::spawn(move || {
            let mut attempted = None;
            loop {
                thread::sleep(pause);
                let Some(ensemble) = archived() else { continue };
                // Whole periods, so that each becomes one segment. After a failure the next period brings a retry.
                let before = (Utc::now() - self.compact_after).duration_trunc(step).expect("the clock is in range");
                if attempted.replace(before) != Some(before) {
                    compact(&repository, ensemble, Compaction { before, resume: true });
                }
            }
        });
    }
}

fn compact(repository: &Repository, ensemble: EnsembleId, compaction: Compaction) {
    match repository.compact(ensemble, compaction) {
        Ok(done) => {
            debug!(written = done.written, deleted = done.deleted, "compacted the archived log");
            if let Some(cause) = done.first_unreadable {
                warn!("{} segments were not compacted: {cause}", done.unreadable);
            }
        }
        Err(error) => warn!("cannot compact the archived log: {error}"),
    }
}
