//! The arguments that name stopped members' directories.

use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::Args;

/// Follows the reason why the directories may lack writes.
pub const OR_ASSUME: &str = "To go on with these, and lose whatever they lack, add --assume-complete";

#[derive(Args)]
pub struct Directories {
    /// The dataDir of each stopped member, or of a majority of the voters. The most advanced is used. All are only read
    #[arg(value_name = "DATA_DIR")]
    data_dirs: Vec<PathBuf>,
    /// Their dataLogDirs, if they have them: repeat this for each, in the same order
    #[arg(long, value_name = "DATA_LOG_DIR", requires = "data_dirs")]
    log_dir: Vec<PathBuf>,
    /// Go on even if these are too few to be sure of holding every acknowledged write
    #[arg(long, env = "QUORATE_ASSUME_COMPLETE")]
    pub assume_complete: bool,
}

impl Directories {
    /// Each dataDir, with its dataLogDir if those are given.
    pub fn pairs(&self) -> anyhow::Result<Vec<(&Path, Option<&Path>)>> {
        let (members, logs) = (self.data_dirs.len(), self.log_dir.len());
        ensure!(
            logs == 0 || logs == members,
            "there are {members} dataDirs and {logs} of --log-dir; give one for each, in the same order, and repeat \
             the dataDir of a member that has no dataLogDir"
        );
        let log = |index: usize| self.log_dir.get(index).map(PathBuf::as_path);
        Ok(self.data_dirs.iter().enumerate().map(|(index, data)| (data.as_path(), log(index))).collect())
    }
}
