//! What a repository holds, and under which names.
//!
//! ```text
//! ENSEMBLE/backups/ID/tree            the snapshot
//! ENSEMBLE/backups/ID/manifest.json   written last: without it there is no backup
//! ENSEMBLE/backups/ID/proof.json      the last drill that restored it
//! ENSEMBLE/log/AFTER-THROUGH-TIME     the entries between two zxids
//! ENSEMBLE/log/head.json              how far the log is archived
//! ```

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use quorate_zab::{EnsembleId, Zxid};
use serde::{Deserialize, Serialize};

use crate::{Error, Repository, Result};

pub(crate) const TREE: &str = "tree";
pub(crate) const MANIFEST: &str = "manifest.json";
pub(crate) const PROOF: &str = "proof.json";

/// Numbers past 2^53 are stored as text, since many readers of JSON would round them.
mod hex {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(value: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{value:016x}"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        u64::from_str_radix(&String::deserialize(deserializer)?, 16).map_err(D::Error::custom)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    /// What its owner calls the ensemble. Unlike the id, it outlasts a restore.
    pub name: Option<String>,
    #[serde(with = "hex")]
    pub zxid: u64,
    pub time: DateTime<Utc>,
    #[serde(with = "hex")]
    pub digest: u64,
    pub nodes: u64,
    /// Before compression.
    pub bytes: u64,
    pub encrypted: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Proof {
    pub time: DateTime<Utc>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    #[serde(with = "hex")]
    pub zxid: u64,
    /// Every change up to this time is at or before `zxid`.
    pub time: DateTime<Utc>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backup {
    pub ensemble: EnsembleId,
    pub id: String,
    pub manifest: Manifest,
    /// When a drill last restored it.
    pub proven: Option<DateTime<Utc>>,
}

impl Backup {
    pub fn zxid(&self) -> Zxid {
        Zxid(self.manifest.zxid)
    }

    pub(crate) fn object(&self, file: &str) -> String {
        backup_object(self.ensemble, &self.id, file)
    }
}

pub(crate) fn backup_object(ensemble: EnsembleId, id: &str, file: &str) -> String {
    format!("{ensemble}/backups/{id}/{file}")
}

pub(crate) fn head_object(ensemble: EnsembleId) -> String {
    format!("{ensemble}/log/head.json")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment {
    pub after: Zxid,
    pub through: Zxid,
    /// Every change up to this time is at or before `through`.
    pub time: DateTime<Utc>,
}

impl Segment {
    pub(crate) fn object(&self, ensemble: EnsembleId) -> String {
        format!("{ensemble}/log/{:016x}-{:016x}-{}", self.after.0, self.through.0, self.time.timestamp_millis())
    }

    fn parse(name: &str) -> Option<Self> {
        let [after, through, time] = name.split('-').collect::<Vec<_>>()[..] else { return None };
        let zxid = |text| u64::from_str_radix(text, 16).ok().map(Zxid);
        Some(Self {
            after: zxid(after)?,
            through: zxid(through)?,
            time: DateTime::from_timestamp_millis(time.parse().ok()?)?,
        })
    }
}

/// A range of history in which every point can be restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub from: Head,
    pub to: Head,
}

/// A listing of all that one ensemble has in the repository.
#[derive(Debug)]
pub struct Catalog {
    pub ensemble: EnsembleId,
    /// Oldest first.
    pub backups: Vec<Backup>,
    /// In order. They may overlap, if two archivers ran at once.
    pub segments: Vec<Segment>,
    pub head: Option<Head>,
    /// Objects of backups that have no manifest, and when each was written.
    pub unfinished: Vec<(String, DateTime<Utc>)>,
    /// Records that are there but cannot be read. Their backups are not in `backups`.
    pub unreadable: Vec<Error>,
}

impl Catalog {
    /// The segments that continue from this entry without a gap.
    pub(crate) fn segments_after(&self, mut position: Zxid) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(move |segment| {
            let continues = segment.after <= position && position < segment.through;
            position = if continues { segment.through } else { position };
            continues
        })
    }

    /// The last entry that anything here mentions.
    pub(crate) fn last(&self) -> Zxid {
        let (backups, segments) =
            (self.backups.iter().map(Backup::zxid), self.segments.iter().map(|segment| segment.through));
        backups.chain(segments).chain(self.head.map(|head| Zxid(head.zxid))).max().unwrap_or_default()
    }

    /// How far an archiver has taken the log. The head alone may lag behind the segments.
    pub(crate) fn log_end(&self) -> Option<Head> {
        let segments = self.segments.iter().map(|segment| Head { zxid: segment.through.0, time: segment.time });
        segments.chain(self.head).max_by_key(|end| (end.zxid, end.time))
    }

    /// The latest point that can be restored from this backup and the log after it.
    pub(crate) fn restorable_until(&self, backup: &Backup) -> Head {
        let start = Head { zxid: backup.manifest.zxid, time: backup.manifest.time };
        let extend = |end: Head, zxid: u64, time| Head { zxid, time: end.time.max(time) };
        let end =
            self.segments_after(backup.zxid()).fold(start, |end, segment| extend(end, segment.through.0, segment.time));
        self.head.filter(|head| head.zxid <= end.zxid).map_or(end, |head| extend(end, end.zxid, head.time))
    }

    /// Oldest first. More than one means that the archived log has a gap.
    pub fn windows(&self) -> Vec<Window> {
        let mut windows: Vec<Window> = Vec::new();
        for backup in &self.backups {
            let from = Head { zxid: backup.manifest.zxid, time: backup.manifest.time };
            match windows.last_mut() {
                Some(window) if window.to.zxid >= from.zxid => window.to.time = window.to.time.max(from.time),
                _ => windows.push(Window { from, to: self.restorable_until(backup) }),
            }
        }
        windows
    }
}

impl Repository {
    pub fn catalogs(&self) -> Result<Vec<Catalog>> {
        let folders = self.bucket.folders()?;
        let ids = folders.iter().filter(|name| name.len() == 16).filter_map(|name| u64::from_str_radix(name, 16).ok());
        ids.map(|id| self.catalog(EnsembleId(id))).collect()
    }

    pub fn catalog(&self, ensemble: EnsembleId) -> Result<Catalog> {
        // The head is read before the listing, so that it never names a segment that the listing lacks.
        let head = self.read_record::<Head>(&head_object(ensemble));
        let objects = self.bucket.list(&ensemble.to_string())?;
        let names: BTreeSet<&str> = objects.iter().map(|object| object.location.as_ref()).collect();
        let (mut backups, mut segments, mut unfinished, mut unreadable) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let head = match head {
            Err(_) if !names.contains(head_object(ensemble).as_str()) => None,
            head => head.map_err(|error| unreadable.push(error)).ok(),
        };
        for object in &objects {
            let name: &str = object.location.as_ref();
            let has = |id, file| names.contains(backup_object(ensemble, id, file).as_str());
            match name.split('/').collect::<Vec<_>>()[1..] {
                ["log", segment] => segments.extend(Segment::parse(segment)),
                ["backups", id, MANIFEST] => match self.read_backup(ensemble, id, has(id, PROOF)) {
                    Ok(backup) => backups.push(backup),
                    Err(error) => unreadable.push(error),
                },
                ["backups", id, _] if !has(id, MANIFEST) => unfinished.push((name.to_owned(), object.last_modified)),
                _ => {}
            }
        }
        backups.sort_by_key(|backup| (backup.zxid(), backup.manifest.time));
        segments.sort();
        Ok(Catalog { ensemble, backups, segments, head, unfinished, unreadable })
    }

    fn read_backup(&self, ensemble: EnsembleId, id: &str, has_proof: bool) -> Result<Backup> {
        let manifest = self.read_record(&backup_object(ensemble, id, MANIFEST))?;
        let proof = has_proof.then(|| self.read_record::<Proof>(&backup_object(ensemble, id, PROOF))).transpose()?;
        Ok(Backup { ensemble, id: id.to_owned(), manifest, proven: proof.map(|proof| proof.time) })
    }
}
