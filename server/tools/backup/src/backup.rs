//! Taking a backup.

use std::io::{self, Read};

use crate::catalog::{MANIFEST, TREE, backup_object};
use crate::redaction::Redaction;
use crate::{Backup, Error, Manifest, Repository, Result, SnapshotInfo, Source};

impl Repository {
    /// Streams a snapshot into the repository. It becomes a backup only with its manifest, which is written last.
    pub fn back_up(&self, source: &mut dyn Source, name: Option<&str>) -> Result<Backup> {
        let catalog = self.catalog(source.ensemble().map_err(Error::Source)?)?;
        self.check_history(&catalog, source)?;
        let (SnapshotInfo { ensemble, zxid, time, mut digest, nodes }, tree) =
            source.snapshot().map_err(Error::Source)?;
        let id = format!("{}-{:x}", time.format("%Y%m%dT%H%M%S%.3fZ"), zxid.0);
        let (mut tree, encrypted) = (tree.take(u64::MAX), !self.keys.is_empty());
        self.write_sealed(&backup_object(ensemble, &id, TREE), |out| {
            if encrypted {
                return io::copy(&mut tree, out).map(drop);
            }
            digest = Redaction(ensemble).snapshot(&mut tree, out, digest)?;
            io::copy(&mut tree, &mut io::sink()).map(drop)
        })?;
        let (name, bytes) = (name.map(str::to_owned), u64::MAX - tree.limit());
        let manifest = Manifest { name, zxid: zxid.0, time, digest, nodes, bytes, encrypted };
        let backup = Backup { ensemble, id, manifest, proven: None };
        self.write_record(&backup.object(MANIFEST), &backup.manifest)?;
        Ok(backup)
    }
}
