//! What a repository holds, and under which names.
//!
//! ```text
//! ENSEMBLE/backups/ID/tree            the snapshot
//! ENSEMBLE/backups/ID/manifest.json   written last: without it there is no backup
//! ENSEMBLE/backups/ID/proof.json      the last drill that restored it
//! ENSEMBLE/log/AFTER-THROUGH-TIME     the entries between two zxids
//! ENSEMBLE/log/head.json              how far the log is archived
//! ENSEMBLE/log/compacted.json         how far it is compacted
//! ```

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use object_store::ObjectMeta;
use quorate_zab::{EnsembleId, Zxid};
use serde::{Deserialize, Serialize};

use crate::bucket::Wanted;
use crate::repository::{MAX_RECORD_BYTES, parse_record};
use crate::segments::Runs;
use crate::{Error, Repository, Result, Segment};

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

/// A range of history in which every point can be restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub from: Head,
    pub to: Head,
}

/// What one ensemble has in the repository. Its size does not grow with the number of segments.
#[derive(Debug)]
pub struct Catalog {
    pub ensemble: EnsembleId,
    /// Oldest first.
    pub backups: Vec<Backup>,
    /// The stretches that segments hold without a gap, in order. They are no objects.
    pub(crate) runs: Vec<Segment>,
    /// The segment that reaches furthest.
    pub(crate) newest: Option<Segment>,
    /// How many segments there are.
    pub segments: usize,
    pub head: Option<Head>,
    /// Objects of backups that have no manifest, and when each was written.
    pub unfinished: Vec<(String, DateTime<Utc>)>,
    /// Records that are there but cannot be read. Their backups are not in `backups`.
    pub unreadable: Vec<Error>,
}

impl Catalog {
    pub(crate) fn empty(ensemble: EnsembleId) -> Self {
        let (backups, runs, unfinished, unreadable) = Default::default();
        Self { ensemble, backups, runs, newest: None, segments: 0, head: None, unfinished, unreadable }
    }

    /// The stretch of log that continues from this entry.
    pub(crate) fn run_after(&self, position: Zxid) -> Option<&Segment> {
        self.runs.iter().find(|run| run.continues(position))
    }

    /// The last entry that anything here mentions.
    pub(crate) fn last(&self) -> Zxid {
        let backups = self.backups.iter().map(Backup::zxid);
        backups.chain(self.log_end().map(|end| Zxid(end.zxid))).max().unwrap_or_default()
    }

    /// How far an archiver has taken the log. The head alone may lag behind the segments.
    pub(crate) fn log_end(&self) -> Option<Head> {
        let newest = self.newest.map(|segment| Head { zxid: segment.through.0, time: segment.time });
        newest.into_iter().chain(self.head).max_by_key(|end| (end.zxid, end.time))
    }

    /// The latest point that can be restored from this backup and the log after it.
    pub(crate) fn restorable_until(&self, backup: &Backup) -> Head {
        let start = Head { zxid: backup.manifest.zxid, time: backup.manifest.time };
        let extend = |end: Head, zxid: u64, time| Head { zxid, time: end.time.max(time) };
        let end = self.run_after(backup.zxid()).map_or(start, |run| extend(start, run.through.0, run.time));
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
        let parse = |bytes: Vec<u8>| parse_record::<Head>(&head_object(ensemble), &*bytes);
        let head = self.bucket.fetch(&head_object(ensemble)).and_then(|bytes| bytes.map(parse).transpose());
        let (mut catalog, mut runs, mut has_head) = (Catalog::empty(ensemble), Runs::default(), false);
        let mut backups = BTreeMap::<String, Vec<ObjectMeta>>::new();
        self.bucket.list(&ensemble.to_string(), |object| {
            match object.location.as_ref().split('/').collect::<Vec<_>>()[1..] {
                ["log", "head.json"] => has_head = true,
                ["log", name] => {
                    if let Some(segment) = Segment::parse(name) {
                        runs.add(segment);
                        catalog.segments += 1;
                        catalog.newest =
                            catalog.newest.into_iter().chain([segment]).max_by_key(|it| (it.through, it.time));
                    }
                }
                ["backups", id, _] => backups.entry(id.to_owned()).or_default().push(object.clone()),
                _ => {}
            }
        })?;
        catalog.head = match head {
            Err(_) if !has_head => None,
            head => head.map_err(|error| catalog.unreadable.push(error)).ok().flatten(),
        };
        self.read_backups(&backups, &mut catalog);

        // A listing takes many requests, so it can pass the place of a merged segment before that is written, and reach
        // the parts after they are deleted. A second listing then has the merged segment.
        let oldest = catalog.backups.first().map_or(Zxid::MAX, Backup::zxid);
        let (joined, end) = (runs.join(), catalog.log_end().map_or(0, |end| end.zxid));
        if joined.iter().any(|run| run.after > oldest) || joined.last().is_some_and(|run| run.through.0 < end) {
            self.bucket.list(&format!("{ensemble}/log"), |object| {
                let segment = object.location.filename().and_then(Segment::parse);
                // The backups are those of the first listing, so nothing newer is taken from this one.
                segment.into_iter().filter(|it| it.after < catalog.last()).for_each(|segment| runs.add(segment));
            })?;
        }
        catalog.runs = runs.join().to_vec();
        Ok(catalog)
    }

    /// `folders` has the objects of each backup's id.
    fn read_backups(&self, folders: &BTreeMap<String, Vec<ObjectMeta>>, catalog: &mut Catalog) {
        let (ensemble, mut wanted) = (catalog.ensemble, Vec::new());
        for (id, objects) in folders {
            let find = |file| objects.iter().find(|object| object.location.filename() == Some(file));
            if find(MANIFEST).is_none() {
                catalog.unfinished.extend(objects.iter().map(|it| (it.location.to_string(), it.last_modified)));
                continue;
            }
            for (file, meta) in [MANIFEST, PROOF].into_iter().filter_map(|file| Some((file, find(file)?))) {
                let object = meta.location.to_string();
                if meta.size > MAX_RECORD_BYTES {
                    catalog.unreadable.push(Error::read(&object, "it is too large to be a record"));
                    break;
                }
                wanted.push(Wanted { object, bytes: meta.size, tag: (id, file) });
            }
        }
        for ((id, file), fetched) in self.bucket.prefetch(wanted.into_iter()) {
            let (object, backups) = (backup_object(ensemble, id, file), &mut catalog.backups);
            let read = fetched.and_then(|bytes| {
                // It has been pruned since the listing.
                let Some(bytes) = bytes else { return Ok(()) };
                if file == MANIFEST {
                    let manifest = parse_record(&object, &*bytes)?;
                    backups.push(Backup { ensemble, id: id.clone(), manifest, proven: None });
                } else if let Some(backup) = backups.last_mut().filter(|backup| backup.id == *id) {
                    backup.proven = Some(parse_record::<Proof>(&object, &*bytes)?.time);
                }
                Ok(())
            });
            if let Err(error) = read {
                backups.pop_if(|backup| backup.id == *id);
                catalog.unreadable.push(error);
            }
        }
        catalog.backups.sort_by_key(|backup| (backup.zxid(), backup.manifest.time));
    }
}
