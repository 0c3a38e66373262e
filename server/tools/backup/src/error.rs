use std::io;
use std::path::PathBuf;

use chrono::{DateTime, Utc};
use quorate_zab::{EnsembleId, Zxid};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{location} is not a usable destination: {cause}")]
    Location { location: String, cause: String },
    #[error("the store failed: {0}")]
    Store(#[from] object_store::Error),
    #[error("cannot read {object}: {cause}")]
    Read { object: String, cause: String },
    #[error("cannot write {object}: {cause}")]
    Write { object: String, cause: io::Error },
    #[error("cannot read from the ensemble: {0}")]
    Source(io::Error),
    #[error("cannot remove the secrets from entry {zxid}: {cause}")]
    Redaction { zxid: Zxid, cause: quorate_record::FormatError },
    #[error(
        "the archive of {ensemble} holds another history than the ensemble's: {evidence}. If the members were restored \
         from copies of their volumes, pass --timeline with the output of `openssl rand -hex 8`, now and from now on"
    )]
    Forked { ensemble: EnsembleId, evidence: String },
    #[error("the key on line {line} has fewer than 32 characters; make one with `openssl rand -base64 32`")]
    WeakKey { line: usize },
    #[error("the key file holds no key; make one with `openssl rand -base64 32`")]
    NoKey,
    #[error("no backup there fits{0}")]
    NoBackup(String),
    #[error("the backups there are of several ensembles ({0}); choose by name, ensemble or backup")]
    Ambiguous(String),
    #[error("the archived log has nothing after {after}, though it goes on later: a segment is missing")]
    Gap { after: Zxid },
    #[error(
        "the archived log ends at {zxid}, at {time}, which is before the point asked for; to restore all that is \
         archived, give neither --time nor --zxid"
    )]
    BeyondArchive { zxid: Zxid, time: DateTime<Utc> },
    #[error("entry {0} is not in this ensemble's history")]
    NoSuchEntry(Zxid),
    #[error("{cause} that this backup restores to; start from another backup, or stop at --zxid {last_good}")]
    Inconsistent { cause: quorate_record::Inconsistency, last_good: Zxid },
    #[error("backup {id} restores to digest {found:016x}, but its ensemble had {expected:016x}")]
    Digest { id: String, expected: u64, found: u64 },
    #[error("{} is not empty (it holds {entry:?}); restore or import into an empty directory", directory.display())]
    Occupied { directory: PathBuf, entry: String },
    #[error("{}: {cause}", path.display())]
    Directory { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Storage(#[from] quorate_storage::Error),
    #[error("the backup has no node {0:?}")]
    NoNode(String),
}

impl Error {
    pub(crate) fn read(object: &str, cause: impl ToString) -> Self {
        Self::Read { object: object.to_owned(), cause: cause.to_string() }
    }
}
