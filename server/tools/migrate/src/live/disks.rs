//! The end of Apache's history, from the files of a stopped majority.

use std::path::PathBuf;

use anyhow::ensure;
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use quorate_admin::{Fence, Zxid};
use quorate_apache::{Assumptions, Source};
use quorate_cli::say;

#[derive(Args)]
pub struct Disks {
    /// The dataDir of one of Apache's members: repeat this for a majority of the voters. With --fence stop, they are read
    /// if the leader gives no proof
    #[arg(long = "data-dir", value_name = "DATA_DIR", required_if_eq("fence", "disks"))]
    data_dirs: Vec<PathBuf>,
    /// Their dataLogDirs, if they have them, in the same order
    #[arg(long = "log-dir", value_name = "DATA_LOG_DIR", requires = "data_dirs")]
    log_dirs: Vec<PathBuf>,
    /// The ids of the voters in Apache's zoo.cfg, where its files do not settle that
    #[arg(long, value_name = "ID,...", value_delimiter = ',', requires = "data_dirs")]
    voters: Option<Vec<u64>>,
}

impl Disks {
    pub fn are_given(&self) -> bool {
        !self.data_dirs.is_empty()
    }

    /// Apache must be unable to commit by now.
    pub fn read_after(&self, after: Zxid) -> anyhow::Result<Fence> {
        let (members, logs) = (self.data_dirs.len(), self.log_dirs.len());
        ensure!(
            logs == 0 || logs == members,
            "there are {members} of --data-dir and {logs} of --log-dir; give one for each"
        );
        let log = |index: usize| self.log_dirs.get(index).map(PathBuf::as_path);
        let sources: Vec<_> =
            self.data_dirs.iter().enumerate().map(|(index, data)| Source { data, log: log(index) }).collect();
        let voters = self.voters.as_ref().map(|voters| voters.iter().copied().collect());
        let chosen = quorate_apache::import(&sources, &Assumptions { voters, ..Assumptions::default() })?.chosen;
        let records = quorate_apache::records_after(sources[chosen], after.0)?;
        say!(
            "The most advanced log is in {}. Transactions after {after}: {}.",
            sources[chosen].data.display(),
            records.len()
        )?;
        Ok(Fence::Disks { after, transactions: records.iter().map(|record| BASE64_STANDARD.encode(record)).collect() })
    }
}
