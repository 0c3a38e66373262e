//! Showing that a backup restores, by restoring it.

use std::io;
use std::path::Path;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use quorate_disk::SystemDisk;
use quorate_storage::{Options, Reader};
use quorate_tree::{Policy, Tree};

use crate::catalog::{PROOF, Proof, TREE};
use crate::redaction::Redaction;
use crate::restore::check_digest;
use crate::{Backup, Catalog, Error, Repository, Restored, Result, Target, seed};

impl Repository {
    /// Reads the backup and the log that continues it, checking every byte and the tree's digest. It writes nothing.
    pub fn verify(&self, catalog: &Catalog, backup: &Backup) -> Result<Restored> {
        let mut restored = self.load(backup)?;
        self.replay_to_next_backup(catalog, &mut restored)?;
        Ok(restored)
    }

    /// Restores the backup to a data directory below `scratch`, opens that as a member would, compares digests, and
    /// replays the archived log. Success is recorded in the repository.
    pub fn drill(&self, catalog: &Catalog, backup: &Backup, scratch: &Path, now: DateTime<Utc>) -> Result<Restored> {
        let directory =
            tempfile::tempdir_in(scratch).map_err(|cause| Error::Directory { path: scratch.into(), cause })?;
        let options = Options::new(directory.path());
        let Restored { tree, zxid, replayed, latest_epoch, .. } = self.load(backup)?;
        seed(&options, &tree, latest_epoch)?;
        // One tree in memory at a time.
        drop(tree);

        let unreadable = |cause: &dyn ToString| Error::read("the restored data directory", cause.to_string());
        let reader = Reader::open(Arc::new(SystemDisk), &options)?;
        let snapshot = reader.snapshot()?.ok_or_else(|| unreadable(&"it has no snapshot"))?;
        let tree = Tree::decode(snapshot, Policy::default(), rand::random()).map_err(|cause| unreadable(&cause))?;
        check_digest(backup, &tree)?;

        let mut restored = Restored { tree, zxid, backup: backup.clone(), replayed, latest_epoch };
        self.replay_to_next_backup(catalog, &mut restored)?;
        self.write_record(&backup.object(PROOF), &Proof { time: now })?;
        restored.backup.proven = Some(now);
        Ok(restored)
    }

    /// Where the log leads to a later backup, replaying it must yield that backup's digest.
    fn replay_to_next_backup(&self, catalog: &Catalog, restored: &mut Restored) -> Result<()> {
        let Some(next) = catalog.backups.iter().find(|next| next.zxid() > restored.zxid) else {
            return self.replay(catalog, restored, Target::Latest, &|_| {});
        };
        let restorable_until = quorate_zab::Zxid(catalog.restorable_until(&restored.backup).zxid);
        self.replay(catalog, restored, Target::Zxid(restorable_until.min(next.zxid())), &|_| {})?;
        if restored.zxid != next.zxid() {
            return Ok(());
        }
        let Err(mismatch) = check_digest(next, &restored.tree) else { return Ok(()) };
        // Either side may be redacted, and ours only in part, so they are compared with both redacted.
        let (redaction, digest) = (Redaction(catalog.ensemble), next.manifest.digest);
        let ours = redaction.digest(&restored.tree);
        let theirs = || self.read_sealed(&next.object(TREE), |tree| redaction.snapshot(tree, &mut io::sink(), digest));
        if ours == digest || ours == theirs()? { Ok(()) } else { Err(mismatch) }
    }
}
