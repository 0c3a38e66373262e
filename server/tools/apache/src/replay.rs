//! One member's files: the newest readable snapshot, and every transaction logged after it.

use std::path::{Path, PathBuf};

use crate::completeness::Member;
use crate::data_tree::DataTree;
use crate::error::{Error, at};
use crate::files;
use crate::log::Log;
use crate::membership::Membership;
use crate::snapshot::{self, RecordedDigest};

/// One member's directories.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    /// ZooKeeper's `dataDir`.
    pub data: &'a Path,
    /// Its `dataLogDir`, if it has one.
    pub log: Option<&'a Path>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Digest {
    Matches,
    /// ZooKeeper recorded none for its last change: it is older than 3.6, or has digests off.
    Absent,
    Ignored,
}

pub(crate) struct Contents {
    pub data_tree: DataTree,
    pub snapshot: Option<PathBuf>,
    pub unreadable: Vec<Error>,
    pub replayed: u64,
    pub digest: Digest,
}

struct Replay {
    data_tree: DataTree,
    zxid: u64,
    /// Holds for `data_tree` as it stands, if its zxid has been reached.
    recorded: Option<RecordedDigest>,
    count: u64,
    /// Of the records read, by zxid.
    times: Vec<(u64, i64)>,
}

pub(crate) fn read(source: Source<'_>, ignore_digest: bool) -> Result<(Member, Contents), Error> {
    let data = files::directory(source.data);
    let log_directory = source.log.map_or(data.clone(), files::directory);
    let logs = files::list(&log_directory, "log")?;

    let mut unreadable = Vec::new();
    let newest = files::list(&data, "snapshot")?.into_iter().rev().find_map(|(zxid, path)| {
        let (data_tree, recorded) = snapshot::read(&path).map_err(|cause| unreadable.push(at(&path)(cause))).ok()?;
        Some((Replay::new(data_tree, zxid, recorded), Some(path)))
    });
    let (mut replay, snapshot) = match newest {
        Some(newest) => newest,
        None if logs.first().is_some_and(|(first, _)| matches!(first, 1 | 0x1_0000_0001)) => {
            (Replay::new(DataTree::fresh(), 0, None), None)
        }
        None => return Err(unreadable.into_iter().next().unwrap_or(Error::NoSnapshot(data))),
    };
    // A snapshot alone looks complete but lacks every later write. It is accepted only if a log directory was named.
    if logs.is_empty() && source.log.is_none() {
        return Err(Error::NoLog(log_directory));
    }

    let snapshot_zxid = replay.zxid;
    let snapshot_reaches = replay.recorded.map_or(0, |recorded| recorded.zxid);
    let first = logs.partition_point(|(first, _)| *first <= replay.zxid).saturating_sub(1);
    for (_, path) in &logs[first..] {
        replay.run(path)?;
    }
    if snapshot_reaches > replay.zxid {
        return Err(Error::LogTooShort { snapshot: snapshot_reaches, log: replay.zxid });
    }
    let digest = replay.check_digest(ignore_digest)?;

    let Replay { data_tree, zxid, count: replayed, mut times, .. } = replay;
    times.extend(data_tree.times());
    times.sort_unstable();
    times.dedup();
    let current_epoch = files::number(&data.join("currentEpoch"))?;
    let epoch = current_epoch.unwrap_or(0).max(zxid >> 32);
    let configuration = data_tree.configuration();
    let membership = configuration.and_then(|(text, _)| Membership::parse(text));
    // A snapshot at zero is from before the first election, and a `reconfig` is in the log.
    let recorded_in = (snapshot_zxid.max(configuration.map_or(0, |(_, changed)| changed)) >> 32).max(1);
    // A copy may lack the epoch's file. Then a later epoch in the log shows an election, and 3.4 has no other sign.
    let held_elections = zxid >> 32 > if configuration.is_some() { snapshot_zxid >> 32 } else { 0 };
    let member = Member {
        directory: source.data.to_owned(),
        id: files::number(&files::id_file(source.data))?,
        epoch,
        zxid,
        is_standalone: current_epoch.is_none() && membership.is_none() && !held_elections,
        membership,
        membership_is_current: recorded_in >= epoch,
        times,
    };
    Ok((member, Contents { data_tree, snapshot, unreadable, replayed, digest }))
}

impl Replay {
    fn new(data_tree: DataTree, zxid: u64, recorded: Option<RecordedDigest>) -> Self {
        Self { data_tree, zxid, recorded, count: 0, times: Vec::new() }
    }

    fn run(&mut self, path: &Path) -> Result<(), Error> {
        let mut log = Log::open(path).map_err(at(path))?;
        while let Some(record) = log.next().map_err(at(path))? {
            self.times.push((record.zxid, record.time_ms));
            if record.zxid <= self.zxid {
                continue;
            }
            let begins_epoch = record.zxid >> 32 > self.zxid >> 32 && record.zxid as u32 == 1;
            if record.zxid - 1 != self.zxid && !begins_epoch {
                return Err(Error::Gap { last: self.zxid, next: record.zxid });
            }
            (self.zxid, self.count) = (record.zxid, self.count + 1);
            if !record.changes.is_empty() {
                self.recorded = record.digest.map(|digest| RecordedDigest { zxid: record.zxid, digest });
            }
            self.data_tree.apply(record);
        }
        Ok(())
    }

    fn check_digest(&self, ignore: bool) -> Result<Digest, Error> {
        let Some(RecordedDigest { zxid, digest: recorded }) = self.recorded else { return Ok(Digest::Absent) };
        match self.data_tree.digest() {
            found if found == recorded => Ok(Digest::Matches),
            _ if ignore => Ok(Digest::Ignored),
            found => Err(Error::DigestMismatch { zxid, recorded, found }),
        }
    }
}
