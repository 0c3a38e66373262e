//! Rebuilding the tree as it was at some point: a backup, and the archived log after it.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use chrono::{DateTime, Utc};
use quorate_record::{Committed, Content};
use quorate_tree::{Policy, Tree};
use quorate_zab::{EnsembleId, Entry, Epoch, Zxid};

use crate::catalog::TREE;
use crate::{Backup, Catalog, Error, Repository, Result};

/// Narrows down which backups may be started from.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub name: Option<String>,
    pub ensemble: Option<EnsembleId>,
    pub backup: Option<String>,
    /// The running ensemble that is being restored into. Another of the same name may be archived in the same store.
    pub destination: Option<EnsembleId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// The backup itself, with no log.
    Backup,
    /// All that is archived.
    Latest,
    Zxid(Zxid),
    /// By the leaders' clocks: everything before the first change that is later than this.
    Time(DateTime<Utc>),
}

#[derive(Debug)]
pub struct Restored {
    pub tree: Tree,
    pub zxid: Zxid,
    pub backup: Backup,
    pub replayed: u64,
    /// The latest epoch of anything in the repository. Old clients may have seen it.
    pub latest_epoch: Epoch,
}

impl Restored {
    /// Their owners may since have lost their locks, so no session or ephemeral node may come back.
    pub fn drop_sessions(&mut self) {
        quorate_record::drop_sessions(&mut self.tree, self.zxid, 0);
    }

    /// Applies the entry unless it is past the target. Breaks once the target is reached.
    fn advance(&mut self, object: &str, entry: &Entry, target: Target) -> Result<ControlFlow<()>> {
        if let Target::Zxid(wanted) = target
            && entry.zxid > wanted
        {
            return Err(Error::NoSuchEntry(wanted));
        }
        let committed = Committed::decode(entry).map_err(|cause| Error::read(object, cause))?;
        if let (Content::Record(record), Target::Time(time)) = (&committed.content, target)
            && record.time_ms > time.timestamp_millis()
        {
            return Ok(ControlFlow::Break(()));
        }
        if let Some(cause) = committed.apply(&mut self.tree, |_| {}).inconsistency {
            return Err(Error::Inconsistent { cause, last_good: self.zxid });
        }
        (self.zxid, self.replayed) = (entry.zxid, self.replayed + 1);
        Ok(if target == Target::Zxid(entry.zxid) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }
}

impl Selection {
    /// The newest backup from which `target` can be reached.
    pub(crate) fn choose<'a>(&self, catalogs: &'a [Catalog], target: Target) -> Result<(&'a Catalog, &'a Backup)> {
        let all = catalogs.iter().flat_map(|catalog| catalog.backups.iter().map(move |backup| (catalog, backup)));
        let selected: Vec<_> = all.filter(|(_, backup)| self.matches(backup)).collect();
        // One name may span ensembles, each restored from the one before.
        let owner = |backup: &Backup| backup.manifest.name.clone().unwrap_or_else(|| backup.ensemble.to_string());
        let owners: BTreeSet<String> = selected.iter().map(|(_, backup)| owner(backup)).collect();
        let ensembles: BTreeSet<_> = selected.iter().map(|(_, backup)| backup.ensemble).collect();
        if owners.len() > 1 && ensembles.len() > 1 {
            return Err(Error::Ambiguous(Vec::from_iter(owners).join(", ")));
        }
        let fits = |backup: &Backup| match target {
            Target::Backup | Target::Latest => true,
            Target::Zxid(zxid) => backup.zxid() <= zxid,
            Target::Time(time) => backup.manifest.time <= time,
        };
        let own = || selected.iter().filter(|(_, backup)| Some(backup.ensemble) == self.destination);
        if let Some(found) = own().filter(|(_, backup)| fits(backup)).max_by_key(|(_, backup)| backup.manifest.time) {
            return Ok(*found);
        }
        // Separately founded ensembles use the same zxids, and may run at the same time.
        let spans = |(catalog, backup): &&(&Catalog, &Backup)| match target {
            Target::Backup | Target::Latest => false,
            Target::Zxid(zxid) => (backup.zxid()..=catalog.last()).contains(&zxid),
            Target::Time(time) => (backup.manifest.time..=catalog.restorable_until(backup).time).contains(&time),
        };
        let holders: BTreeSet<_> = selected.iter().filter(spans).map(|(_, it)| it.ensemble.to_string()).collect();
        if holders.len() > 1 {
            return Err(Error::Ambiguous(Vec::from_iter(holders).join(", ")));
        }
        let earliest = selected.iter().map(|(_, backup)| backup).min_by_key(|backup| backup.manifest.time);
        let hint = match (earliest, catalogs.iter().find_map(|catalog| catalog.unreadable.first())) {
            (Some(earliest), _) => format!("; the earliest is at {}, zxid {}", earliest.manifest.time, earliest.zxid()),
            (None, Some(unreadable)) => format!("; {unreadable}"),
            (None, None) => String::new(),
        };
        let fitting = selected.iter().filter(|(_, backup)| fits(backup));
        let &(catalog, backup) = fitting.max_by_key(|(_, backup)| backup.manifest.time).ok_or(Error::NoBackup(hint))?;
        // One that the destination was recovered or restored from has stopped before the destination's first backup.
        let last_backup = catalog.backups.iter().map(|backup| backup.manifest.time);
        let last_seen = last_backup.chain(catalog.log_end().map(|end| end.time)).max();
        match own().find(|(_, own)| Some(own.manifest.time) < last_seen) {
            Some((_, own)) => Err(Error::Ambiguous(format!("{}, {}", own.ensemble, backup.ensemble))),
            None => Ok((catalog, backup)),
        }
    }

    pub(crate) fn matches(&self, backup: &Backup) -> bool {
        (self.name.is_none() || self.name == backup.manifest.name)
            && self.ensemble.is_none_or(|ensemble| ensemble == backup.ensemble)
            && self.backup.as_ref().is_none_or(|id| *id == backup.id)
    }
}

impl Repository {
    /// Fails if a record that may be of the selection cannot be read.
    pub(crate) fn readable_catalogs(&self, selection: &Selection) -> Result<Vec<Catalog>> {
        let mut catalogs = self.catalogs()?;
        // What cannot be read may be the newest backup, and an older one must not silently be restored instead.
        let relevant = |catalog: &&mut Catalog| {
            let may_be_ours = catalog.backups.is_empty() && selection.ensemble.is_none_or(|id| id == catalog.ensemble);
            selection.backup.is_none()
                && (may_be_ours || catalog.backups.iter().any(|backup| selection.matches(backup)))
        };
        if let Some(error) = catalogs.iter_mut().filter(relevant).find_map(|catalog| catalog.unreadable.pop()) {
            return Err(error);
        }
        Ok(catalogs)
    }

    /// Streams into the one tree that it returns, and changes nothing anywhere.
    pub fn restore(&self, selection: &Selection, target: Target) -> Result<Restored> {
        self.restore_with_progress(selection, target, &|_| {})
    }

    /// `on_replayed` is told the number of archived entries that have been applied.
    pub fn restore_with_progress(
        &self,
        selection: &Selection,
        target: Target,
        on_replayed: &dyn Fn(u64),
    ) -> Result<Restored> {
        let catalogs = self.readable_catalogs(selection)?;
        let (catalog, backup) = selection.choose(&catalogs, target)?;
        let mut restored = self.load(backup)?;
        restored.latest_epoch = catalogs.iter().map(Catalog::last).max().unwrap_or_default().epoch();
        self.replay(catalog, &mut restored, target, on_replayed)?;
        Ok(restored)
    }

    pub(crate) fn load(&self, backup: &Backup) -> Result<Restored> {
        let tree =
            self.read_sealed(&backup.object(TREE), |input| Tree::decode(input, Policy::default(), rand::random()))?;
        check_digest(backup, &tree)?;
        let zxid = backup.zxid();
        Ok(Restored { tree, zxid, backup: backup.clone(), replayed: 0, latest_epoch: zxid.epoch() })
    }

    pub(crate) fn replay(
        &self,
        catalog: &Catalog,
        restored: &mut Restored,
        target: Target,
        on_replayed: &dyn Fn(u64),
    ) -> Result<()> {
        if target == Target::Backup || target == Target::Zxid(restored.zxid) {
            return Ok(());
        }
        let start = restored.zxid;
        let read = self.read_log(catalog, start, None, |object, entry| {
            restored.advance(object, entry, target).inspect(|_| on_replayed(restored.replayed))
        });
        if read?.is_break() {
            return Ok(());
        }
        let restorable_until = catalog.restorable_until(&restored.backup);
        match target {
            Target::Time(time) if time <= restorable_until.time => Ok(()),
            _ if catalog.last() > restored.zxid => Err(Error::Gap { after: restored.zxid }),
            Target::Backup | Target::Latest => Ok(()),
            Target::Zxid(_) | Target::Time(_) => {
                Err(Error::BeyondArchive { zxid: restored.zxid, time: restorable_until.time })
            }
        }
    }
}

pub(crate) fn check_digest(backup: &Backup, tree: &Tree) -> Result<()> {
    let (expected, found) = (backup.manifest.digest, tree.digest());
    if expected == found { Ok(()) } else { Err(Error::Digest { id: backup.id.clone(), expected, found }) }
}
