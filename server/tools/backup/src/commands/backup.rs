//! `quorate backup`: taking backups, and looking after those that exist.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use chrono::{TimeDelta, Utc};
use clap::{Args, Subcommand};
use quorate_cli::say;

use super::compact::Compact;
use super::flags::{Filter, Location, Origin, StoreFlags};
use super::follow::Follow;
use super::report::{self, Output};
use crate::{Catalog, Repository, Restored, Retention, Target};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Backup {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    take: BackupArgs,
}

#[derive(Args)]
struct BackupArgs {
    /// A directory, or an s3://, gs:// or az:// URL. The store's endpoint and credentials come from the environment
    #[arg(long, value_name = "LOCATION", required = true)]
    to: Option<String>,
    #[command(flatten)]
    store: StoreFlags,
    #[command(flatten)]
    origin: Origin,
    /// A name for this ensemble, by which a restore can find its backups
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    keep: RetentionArgs,
    #[command(flatten)]
    output: Output,
}

/// With neither, nothing is deleted. The newest backup, and the newest that a drill has proven, are always kept.
#[derive(Args)]
struct RetentionArgs {
    /// Then delete all but this many backups, and the log that they no longer need
    #[arg(long, value_name = "COUNT")]
    keep: Option<usize>,
    /// Then delete what is not needed to restore to any moment this far back, such as 14d
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    keep_for: Option<Duration>,
}

#[derive(Subcommand)]
enum Command {
    /// Show the backups, and the stretches of time that can be restored to
    List {
        #[command(flatten)]
        location: Location,
        #[command(flatten)]
        filter: Filter,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Describe one backup, by default the newest
    Inspect(OneBackup),
    /// Read one backup and the log after it, checking every byte and the tree's digest
    Verify(OneBackup),
    /// Restore one backup into scratch space, compare digests, and record that it is proven
    Drill {
        #[command(flatten)]
        one: OneBackup,
        /// Where there is room for a data directory; by default the system's temporary directory
        #[arg(long, value_name = "DIRECTORY")]
        scratch: Option<PathBuf>,
    },
    /// Archive the log continuously, for restores to a zxid or a time
    Follow(Follow),
    /// Merge the old segments of the archived log, as the archiver does by itself
    Compact(Compact),
}

#[derive(Args)]
struct OneBackup {
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    output: Output,
}

impl Backup {
    /// Whether the command reports through `tracing`, so that the caller must install a subscriber first.
    pub fn logs(&self) -> bool {
        matches!(self.command, Some(Command::Follow(_)))
    }

    pub fn run(self) -> anyhow::Result<()> {
        let Some(command) = self.command else { return self.take.run() };
        match command {
            Command::List { location, filter, json } => {
                report::list(location.open()?.catalogs()?, &filter.selection(), json)
            }
            Command::Inspect(one) => {
                let catalogs = one.location.open()?.catalogs()?;
                one.output.backup(one.filter.selection().choose(&catalogs, Target::Backup)?.1)
            }
            Command::Verify(one) => one.check(|repository, catalog, backup| repository.verify(catalog, backup)),
            Command::Drill { one, scratch } => {
                let scratch = scratch.unwrap_or_else(std::env::temp_dir);
                one.check(|repository, catalog, backup| repository.drill(catalog, backup, &scratch, Utc::now()))
            }
            Command::Follow(follow) => follow.run(),
            Command::Compact(compact) => compact.run(),
        }
    }
}

impl BackupArgs {
    fn run(self) -> anyhow::Result<()> {
        ensure!(self.keep.keep != Some(0), "--keep must be at least 1");
        let period = self.keep.keep_for.map(TimeDelta::from_std).transpose()?;
        let repository = self.store.open(&self.to.expect("clap requires it without a subcommand"))?;
        let backup = repository.back_up(&mut self.origin.open(), self.name.as_deref())?;
        self.output.backup(&backup)?;
        let pruned = repository.prune(backup.ensemble, Retention { count: self.keep.keep, period }, Utc::now())?;
        if !self.output.json && pruned != Default::default() {
            say!("Deleted {} older backups and {} segments of the log.", pruned.backups, pruned.segments)?;
        }
        Ok(())
    }
}

impl OneBackup {
    fn check(
        self,
        check: impl FnOnce(&Repository, &Catalog, &crate::Backup) -> crate::Result<Restored>,
    ) -> anyhow::Result<()> {
        let repository = self.location.open()?;
        let catalogs = repository.catalogs()?;
        let (catalog, backup) = self.filter.selection().choose(&catalogs, Target::Backup)?;
        let restored = check(&repository, catalog, backup)?;
        self.output.backup(&restored.backup)?;
        if !self.output.json {
            say!(
                "Its digest matches, and so do the {} archived entries after it, to {}.",
                restored.replayed,
                restored.zxid
            )?;
        }
        Ok(())
    }
}
