//! `quorate import`: a new ensemble from Apache ZooKeeper's files.

use std::path::PathBuf;

use anyhow::bail;
use clap::Args;
use quorate_apache::{Assumptions, Digest, Error, Imported, Member, Source};
use quorate_backup::commands::RestoreTarget;
use quorate_cli::say;
use quorate_zab::Zxid;

use crate::directories::{Directories, OR_ASSUME};

#[derive(Args)]
#[command(mut_arg("data_dirs", |argument| argument.required(true)))]
pub struct Import {
    #[command(flatten)]
    directories: Directories,
    /// The ids of the voters in ZooKeeper's zoo.cfg, where its files do not settle that
    #[arg(long, value_name = "ID,...", value_delimiter = ',')]
    voters: Option<Vec<u64>>,
    /// The empty dataDir of a new ensemble's member
    #[arg(long, value_name = "NEW_DATA_DIR")]
    into: PathBuf,
    #[command(flatten)]
    target: RestoreTarget,
    /// Go on even if the tree does not match the digest that ZooKeeper recorded
    #[arg(long)]
    ignore_digest: bool,
}

impl Import {
    pub fn run(self) -> anyhow::Result<()> {
        let Some(options) = self.target.empty_directories(self.into)? else { return Ok(()) };
        let sources: Vec<_> = self.directories.pairs()?.into_iter().map(|(data, log)| Source { data, log }).collect();
        let assumptions = Assumptions {
            ignore_digest: self.ignore_digest,
            voters: self.voters.map(FromIterator::from_iter),
            complete: self.directories.assume_complete,
        };
        let imported = match quorate_apache::import(&sources, &assumptions) {
            Err(error @ Error::Incomplete(_)) => bail!("{error}. {OR_ASSUME}"),
            outcome => outcome?,
        };
        report(&imported)?;
        let zxid = quorate_backup::seed(&options, &imported.tree, Zxid(imported.zxid).epoch())?;
        let (totals, directory) = (imported.tree.totals(), options.data_directory.display());
        Ok(say!("{directory} now holds {} nodes and {} sessions, at {zxid}.", totals.nodes - 1, totals.sessions)?)
    }
}

fn report(imported: &Imported) -> anyhow::Result<()> {
    if imported.members.len() > 1 {
        for Member { directory, epoch, zxid, .. } in &imported.members {
            say!("{} is at {zxid:#x}, in epoch {epoch}.", directory.display())?;
        }
        say!("Chose {}.", imported.members[imported.chosen].directory.display())?;
    }
    if imported.stale_risk.is_some() {
        say!("These files are assumed to be complete: any write that only other members hold is lost.")?;
    }
    for unreadable in &imported.unreadable {
        say!("Skipped {unreadable}.")?;
    }
    let start = imported.snapshot.as_ref().map_or_else(|| "no snapshot".into(), |path| path.display().to_string());
    say!("Read {start} and {} logged transactions, through {:#x}.", imported.replayed, imported.zxid)?;
    match imported.digest {
        Digest::Matches => say!("The tree matches ZooKeeper's digest."),
        Digest::Absent => say!("ZooKeeper recorded no digest to check the tree against."),
        Digest::Ignored => say!("The tree does NOT match ZooKeeper's digest."),
    }?;
    if imported.orphans > 0 {
        say!("Dropped {} ephemeral nodes whose sessions had ended.", imported.orphans)?;
    }
    Ok(())
}
