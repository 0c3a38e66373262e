use std::io;
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The disk refused. Reopening succeeds once the cause is gone.
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    /// Synced data is damaged or gone. When opening reports this, only peers or a backup can make up for it.
    #[error("{} is corrupt: {reason}", path.display())]
    Corrupt { path: PathBuf, reason: String },
    #[error("the snapshot received from the leader is unusable: {0}")]
    Transfer(String),
    #[error("{} is at feature level {version}, which only a newer quorate speaks; nothing was changed, so run that release or a later one", path.display())]
    Newer { path: PathBuf, version: u32 },
    #[error("{} is in use by another process; give each member its own dataDir and dataLogDir", .0.display())]
    Locked(PathBuf),
    #[error("{} holds Apache ZooKeeper's data, which quorate does not open in place; see `quorate import`", .0.display())]
    Apache(PathBuf),
    #[error("{} belongs to another dataDir; check dataDir and dataLogDir", .0.display())]
    Foreign(PathBuf),
    #[error(
        "{} holds none of this member's log; check dataLogDir and its mount, or move the files log-* and mark there. If the log is lost for good, empty dataDir too",
        .0.display()
    )]
    NoLog(PathBuf),
    #[error(
        "dataDir {} has no state file, though this member has data, with dataLogDir {}; check both settings and their \
         mounts. If dataDir is lost for good, empty dataLogDir too",
        data.display(),
        log.display()
    )]
    NoState { data: PathBuf, log: PathBuf },
    #[error(
        "{} is older than the last start from dataDir {}, so the log beside it may be too; check dataLogDir and its \
         mount. If that log is the latest, delete this file. If the latest is lost for good, empty both directories",
        mark.display(),
        data.display()
    )]
    StaleLog { data: PathBuf, mark: PathBuf },
    #[error("{} holds no quorate member's data", .0.display())]
    Empty(PathBuf),
    /// The store failed earlier, was dropped, or had its contents replaced.
    #[error("the store is closed")]
    Closed,
}

impl Error {
    pub fn is_corruption(&self) -> bool {
        matches!(self, Self::Corrupt { .. })
    }

    pub(crate) fn corrupt(path: &Path, reason: impl ToString) -> Self {
        Self::Corrupt { path: path.to_owned(), reason: reason.to_string() }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == io::ErrorKind::NotFound)
    }
}

pub(crate) trait Context<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.to_owned(), cause })
    }
}
