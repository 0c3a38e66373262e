use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use crate::completeness::StaleRisk;
use crate::exposure::Exposure;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("{} holds no ZooKeeper snapshot; give ZooKeeper's dataDir, which has version-2/snapshot.*", .0.display())]
    NoSnapshot(PathBuf),
    #[error("{} holds no ZooKeeper log; if zoo.cfg has a dataLogDir, give that too", .0.display())]
    NoLog(PathBuf),
    #[error("the log goes from transaction {last:#x} to {next:#x}: a log file is missing; try another member's files")]
    Gap { last: u64, next: u64 },
    #[error("the snapshot holds changes up to {snapshot:#x}, but the log ends at {log:#x}: the newest log is missing")]
    LogTooShort { snapshot: u64, log: u64 },
    #[error(
        "the tree's digest is {found:#x}, but ZooKeeper recorded {recorded:#x} at transaction {zxid:#x}: these files \
         are incomplete or this member had diverged; try another member's files"
    )]
    DigestMismatch { zxid: u64, recorded: u64, found: u64 },
    #[error("the files of {} cannot be used, so correct that or leave it out: {cause}", directory.display())]
    Member { directory: PathBuf, cause: Box<Error> },
    #[error("{} and {} are of different ensembles: {cause}; give the directories of one", one.display(), another.display())]
    DifferentEnsembles { one: PathBuf, another: PathBuf, cause: String },
    #[error("{} and {} both have the myid {id}; give each member's directory once", one.display(), another.display())]
    SameMember { one: PathBuf, another: PathBuf, id: u64 },
    #[error("these files may lack acknowledged writes: {0}")]
    Incomplete(StaleRisk),
    #[error("the log of {} lacks transaction {zxid:#x}, so it is an old copy or of another ensemble", directory.display())]
    NotInLog { directory: PathBuf, zxid: u64 },
    #[error("node {path:?} cannot be imported: {cause}")]
    Node { path: String, cause: String },
    #[error("{} already holds ZooKeeper's files; export into an empty directory", .0.display())]
    Occupied(PathBuf),
    #[error("ZooKeeper would let in clients that this ensemble keeps out: {0}")]
    WouldOpen(Exposure),
}

pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| {
        let cause = if cause.kind() == io::ErrorKind::UnexpectedEof { damaged("it ends too soon") } else { cause };
        Error::File { path: path.to_owned(), cause }
    }
}

pub(crate) fn list(ids: &BTreeSet<u64>) -> String {
    ids.iter().map(u64::to_string).collect::<Vec<_>>().join(",")
}

pub(crate) fn damaged(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}
