//! `quorate restore`: a new ensemble from a backup, or one subtree into a running ensemble.

use std::path::PathBuf;

use anyhow::Context;
use chrono::{DateTime, Utc};
use clap::{ArgGroup, Args};
use quorate_admin::RestoreProgress;
use quorate_cli::say;
use quorate_storage::Options;
use quorate_zab::Zxid;

use super::flags::{Filter, Location};
use super::progress::Progress;
use super::subtree::{PutBack, parse_top};
use crate::{Error, Selection, Target};

/// Progress is noted once in this many entries, since noting it costs about as much as applying one.
const PROGRESS_ENTRIES: u64 = 100;

#[derive(Args)]
#[command(group(ArgGroup::new("destination").required(true).args(["into", "subtree"])))]
pub struct Restore {
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    filter: Filter,
    /// Stop after this entry, such as 0x100000a2c. By default, all that is archived is restored
    #[arg(long, value_parser = parse_zxid, conflicts_with = "time")]
    zxid: Option<Zxid>,
    /// Stop at this moment, such as 2026-03-01T14:01:30Z
    #[arg(long, value_parser = parse_time)]
    time: Option<DateTime<Utc>>,
    /// The empty dataDir of a new ensemble's member
    #[arg(long, value_name = "DATA_DIR")]
    into: Option<PathBuf>,
    #[command(flatten)]
    target: RestoreTarget,
    /// Show how this subtree of the running ensemble differs, and with --yes put it back
    #[arg(long, value_name = "PATH", value_parser = parse_top, conflicts_with_all = ["into_log_dir", "if_empty"])]
    subtree: Option<String>,
    #[command(flatten)]
    put_back: PutBack,
}

#[derive(Args)]
pub struct RestoreTarget {
    /// That member's dataLogDir, if it has one
    #[arg(long, value_name = "DATA_LOG_DIR")]
    into_log_dir: Option<PathBuf>,
    /// Succeed and do nothing if the directory already holds data, so that a first start can be retried
    #[arg(long)]
    if_empty: bool,
}

impl RestoreTarget {
    /// The directories to write to, or `None` if there is nothing to do.
    pub fn empty_directories(&self, data_directory: PathBuf) -> anyhow::Result<Option<Options>> {
        let log_directory = self.into_log_dir.clone().unwrap_or_else(|| data_directory.clone());
        let options = Options { log_directory, ..Options::new(data_directory) };
        match crate::seed::check_empty(&options) {
            Err(Error::Occupied { directory, .. }) if self.if_empty => {
                Ok(say!("{} already holds data, and is left as it is.", directory.display()).map(|()| None)?)
            }
            outcome => Ok(outcome.map(|()| Some(options))?),
        }
    }
}

fn parse_zxid(text: &str) -> anyhow::Result<Zxid> {
    let number = text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16));
    number.map(Zxid).context("write it in decimal, or as 0x100000a2c")
}

fn parse_time(text: &str) -> anyhow::Result<DateTime<Utc>> {
    text.parse().context("write it with its time zone, as 2026-03-01T14:01:30Z or 2026-03-01T15:01:30+01:00")
}

impl Restore {
    pub fn run(self) -> anyhow::Result<()> {
        let default_target = if self.filter.backup.is_some() { Target::Backup } else { Target::Latest };
        let target = self.zxid.map(Target::Zxid).or(self.time.map(Target::Time)).unwrap_or(default_target);
        let read = |progress: &Progress, destination| {
            let on_replayed = |entries| {
                if u64::is_multiple_of(entries, PROGRESS_ENTRIES) {
                    progress.set(RestoreProgress::Replaying { entries });
                }
            };
            let selection = Selection { destination, ..self.filter.selection() };
            anyhow::Ok(self.location.open()?.restore_with_progress(&selection, target, &on_replayed)?)
        };
        if let Some(top) = &self.subtree {
            return self.put_back.run(top, read);
        }
        let Some(options) = self.target.empty_directories(self.into.clone().expect("clap requires a destination"))?
        else {
            return Ok(());
        };
        let mut restored = read(&Progress::start(None)?, None)?;
        let (backup, replayed) = (&restored.backup.id, restored.replayed);
        say!("Read backup {backup} and {replayed} archived entries, through {}.", restored.zxid)?;
        restored.drop_sessions();
        let revoked = restored.revoke_placeholders();
        let zxid = crate::seed(&options, &restored.tree, restored.latest_epoch)?;
        let (nodes, directory) = (restored.tree.totals().nodes - 1, options.data_directory.display());
        say!("{directory} now holds {nodes} nodes and no sessions, at {zxid}.")?;
        for (kind, names) in [("users", revoked.users), ("tenants", revoked.tenants)] {
            if !names.is_empty() {
                let names = Vec::from_iter(names).join(", ");
                say!(
                    "These {kind} can log in by digest, but not by SASL until you declare their passwords again: {names}"
                )?;
            }
        }
        Ok(())
    }
}
