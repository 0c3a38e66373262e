//! Taking a backup.

use std::io;

use crate::catalog::{MANIFEST, TREE, backup_object};
use crate::{Backup, Error, Manifest, Repository, Result, SnapshotInfo, Source};

impl Repository {
    /// Streams a snapshot into the repository. It becomes a backup only with its manifest, which is written last.
    pub fn back_up(&self, source: &mut dyn Source, name: Option<&str>) -> Result<Backup> {
        let (SnapshotInfo { ensemble, zxid, time, digest, nodes }, mut tree) =
            source.snapshot().map_err(Error::Source)?;
        let id = format!("{}-{:x}", time.format("%Y%m%dT%H%M%S%.3fZ"), zxid.0);
        let mut bytes = 0;
        self.write_sealed(&backup_object(ensemble, &id, TREE), |out| {
            io::copy(&mut tree, out).map(|copied| bytes = copied)
        })?;
        let (name, encrypted) = (name.map(str::to_owned), !self.keys.is_empty());
        let manifest = Manifest { name, zxid: zxid.0, time, digest, nodes, bytes, encrypted };
        let backup = Backup { ensemble, id, manifest, proven: None };
        self.write_record(&backup.object(MANIFEST), &backup.manifest)?;
        Ok(backup)
    }
}
