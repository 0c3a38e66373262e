//! Nothing is acknowledged before it is durable, or applied before a quorum has it. What was durable is still there later.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quorate_storage::Reader;
use quorate_zab::{Body, Configuration, DiskId, Entry, Epoch, Epochs, Message, QuorumServers, Write, Zxid, voters};

use super::{CheckResult, Violation, ensure};
use crate::plan::{member_id, node_of};

/// What a disk is known to hold durably.
#[derive(Clone, Default)]
pub struct Contents {
    disk: DiskId,
    pub epochs: Epochs,
    pub snapshot: Zxid,
    entries: Vec<Entry>,
    /// It belongs to an ensemble, and so would not found one.
    has_ensemble: bool,
    /// An interrupted write may have dropped the entries after this one.
    maybe_truncated_after: Option<Zxid>,
}

impl Contents {
    pub fn read(mut reader: Reader) -> quorate_storage::Result<Self> {
        let snapshot = reader.snapshot()?.map_or(Zxid::ZERO, |snapshot| snapshot.checkpoint.zxid);
        let (identity, epochs) = (reader.identity(), reader.epochs());
        let has_ensemble = identity.replaces.is_some() || snapshot > Zxid::ZERO;
        let mut contents = Self { disk: identity.disk, epochs, snapshot, has_ensemble, ..Self::default() };
        while let Some(batch) = reader.next_batch()? {
            contents.extend(batch.entries);
        }
        Ok(contents)
    }

    fn extend(&mut self, entries: Vec<Entry>) {
        self.has_ensemble |= entries.iter().any(|entry| matches!(entry.body, Body::Payload(_)));
        self.entries.extend(entries);
    }

    fn last(&self) -> Zxid {
        self.entries.last().map_or(self.snapshot, |entry| entry.zxid)
    }

    fn holds(&self, zxid: Zxid) -> bool {
        zxid <= self.snapshot || self.entries.binary_search_by_key(&zxid, |entry| entry.zxid).is_ok()
    }
}

/// All that a disk has ever held, since it may be wiped between its acknowledgement and the commit.
#[derive(Default)]
struct EverHeld {
    snapshot: Zxid,
    entries: BTreeSet<Zxid>,
    current: Epoch,
}

impl EverHeld {
    /// Whether the disk has held the entry and made its epoch current. With an earlier epoch, it could lose an election
    /// to a disk that lacks the entry.
    fn preserves(&self, zxid: Zxid) -> bool {
        self.current >= zxid.epoch() && (zxid <= self.snapshot || self.entries.contains(&zxid))
    }
}

pub struct Durability {
    nodes: Vec<Contents>,
    /// Keyed by node too, since copies of a directory share a disk id.
    ever_held: BTreeMap<(usize, DiskId), EverHeld>,
    /// The configurations that reassign disks. Each starts an epoch, and so commits what comes before it.
    disk_reassignments: Vec<(Zxid, Arc<Configuration>)>,
}

impl Durability {
    pub fn new(nodes: usize) -> Self {
        Self { nodes: vec![Contents::default(); nodes], ever_held: BTreeMap::new(), disk_reassignments: Vec::new() }
    }

    pub fn has_ensemble(&self, node: usize) -> bool {
        self.nodes[node].has_ensemble
    }

    pub fn holds(&self, node: usize, zxid: Zxid) -> bool {
        self.nodes[node].holds(zxid)
    }

    pub fn accepted(&self, node: usize) -> Epoch {
        self.nodes[node].epochs.accepted
    }

    /// An administrator has replaced this node's directories.
    pub fn replaced(&mut self, node: usize) {
        self.nodes[node] = Contents::default();
    }

    pub fn was_quarantined(&self, node: usize, found: &Contents) -> bool {
        ![found.disk, DiskId::default()].contains(&self.nodes[node].disk)
    }

    pub fn configured(&mut self, entry: &Entry) {
        if let Body::Configuration(configuration) = &entry.body
            && configuration.founded
            && entry.zxid.counter() == 0
        {
            self.disk_reassignments.push((entry.zxid, configuration.clone()));
        }
    }

    pub fn opened(&mut self, node: usize, found: Contents, is_damaged: bool) -> CheckResult {
        let (before, member) = (&self.nodes[node], member_id(node));
        if found.disk == before.disk {
            let (accepted, current) = (before.epochs.accepted, before.epochs.current);
            ensure!(
                found.epochs.accepted >= accepted,
                "durability",
                "m{member} forgot its promise of epoch {accepted}"
            );
            let kept = found.epochs.current >= current || found.epochs.maybe_stale;
            ensure!(kept, "durability", "m{member} forgot that epoch {current} is current");
            let last = before.maybe_truncated_after.map_or(before.last(), |after| after.min(before.last()));
            let kept = found.holds(last) || is_damaged && found.epochs.maybe_stale;
            ensure!(kept, "durability", "m{member} lost entry {last}, which it had synced");
            let has_cause = !found.epochs.maybe_stale || before.epochs.maybe_stale || is_damaged;
            ensure!(has_cause, "durability", "m{member} is possibly stale, though its disk has lost nothing");
        }
        let EverHeld { snapshot, entries, current } = self.ever_held.entry((node, found.disk)).or_default();
        *current = found.epochs.current.max(*current);
        *snapshot = found.snapshot.max(*snapshot);
        entries.extend(found.entries.iter().map(|entry| entry.zxid));
        self.nodes[node] = found;
        Ok(())
    }

    pub fn attempted<'a>(&mut self, node: usize, writes: impl Iterator<Item = &'a Write>) {
        let maybe_truncated_after = &mut self.nodes[node].maybe_truncated_after;
        for write in writes {
            let after = match write {
                Write::Truncate { after } => *after,
                Write::InstallSnapshot { .. } => Zxid::ZERO,
                _ => continue,
            };
            *maybe_truncated_after = Some(maybe_truncated_after.map_or(after, |earlier| earlier.min(after)));
        }
    }

    pub fn written(&mut self, node: usize, write: Write) -> CheckResult {
        let (contents, member) = (&mut self.nodes[node], member_id(node));
        match write {
            Write::Append { previous, entries, .. } => {
                for (entry, previous) in
                    entries.iter().zip([previous].into_iter().chain(entries.iter().map(|e| e.zxid)))
                {
                    let zxid = entry.zxid;
                    ensure!(zxid.may_follow(previous), "durability", "m{member} logged {zxid} right after {previous}");
                    let is_promised = zxid.epoch() <= contents.epochs.accepted;
                    ensure!(is_promised, "durability", "m{member} logged {zxid} before it had promised that epoch");
                }
                self.ever_held
                    .entry((node, contents.disk))
                    .or_default()
                    .entries
                    .extend(entries.iter().map(|entry| entry.zxid));
                contents.extend(entries);
            }
            Write::Truncate { after } => {
                contents.entries.retain(|entry| entry.zxid <= after);
                contents.maybe_truncated_after = None;
            }
            Write::SaveEpochs(epochs) => {
                let has_history =
                    epochs.current <= contents.epochs.current || epochs.current <= contents.last().epoch();
                ensure!(
                    has_history,
                    "durability",
                    "m{member} made epoch {} current before its history",
                    epochs.current
                );
                contents.epochs = epochs;
                let current = &mut self.ever_held.entry((node, contents.disk)).or_default().current;
                *current = epochs.current.max(*current);
            }
            Write::StageSnapshot { .. } | Write::InstallSnapshot { .. } => {}
        }
        Ok(())
    }

    /// A follower sends this to the leader of `epoch`, which is `None` until that leader has named it.
    pub fn acknowledged(&self, node: usize, message: &Message, epoch: Option<Epoch>) -> CheckResult {
        let contents = &self.nodes[node];
        let is_durable = match message {
            Message::Ack(zxid) => contents.holds(*zxid),
            Message::AckEpoch(history) => {
                contents.holds(history.position.last) && epoch.is_some_and(|epoch| contents.epochs.accepted >= epoch)
            }
            Message::AckNewLeader => {
                epoch.is_some_and(|epoch| contents.epochs.current.min(contents.last().epoch()) >= epoch)
            }
            _ => true,
        };
        ensure!(is_durable, "durability", "m{} sent {message:?} before its disk had it", member_id(node));
        Ok(())
    }

    /// After a crash, a snapshot beyond the log would look like a log that has lost its end.
    pub fn snapshot_begun(&self, node: usize, zxid: Zxid) -> CheckResult {
        ensure!(
            self.holds(node, zxid),
            "durability",
            "m{} stores a snapshot at {zxid}, beyond its log",
            member_id(node)
        );
        Ok(())
    }

    /// The entries in `(after, through]`, of the log as it will be after the writes that are under way.
    pub fn applied<'a>(
        &self,
        node: usize,
        (after, through): (Zxid, Zxid),
        unwritten: impl Iterator<Item = &'a Write>,
    ) -> Result<Vec<Entry>, Violation> {
        let is_applied = |entry: &&Entry| after < entry.zxid && entry.zxid <= through;
        let logged = &self.nodes[node].entries;
        let mut applied: Vec<_> =
            logged[logged.partition_point(|entry| entry.zxid <= after)..].iter().filter(is_applied).cloned().collect();
        for write in unwritten {
            match write {
                Write::Append { entries, .. } => applied.extend(entries.iter().filter(is_applied).cloned()),
                Write::Truncate { after } => applied.retain(|entry| entry.zxid <= *after),
                _ => {}
            }
        }
        let is_logged = applied.last().map_or(after, |entry| entry.zxid) == through;
        ensure!(is_logged, "durability", "m{} applied {through}, which is not in its log", member_id(node));
        Ok(applied)
    }

    /// `configuration` is the one in force at the entry.
    pub fn committed(&self, entry: &Entry, configuration: &Configuration) -> CheckResult {
        let zxid = entry.zxid;
        let preserves = |node, disk: Option<DiskId>| Some(self.ever_held.get(&(node, disk?))?.preserves(zxid));
        let has_majority = |servers: &QuorumServers| {
            let holders =
                voters(servers).filter(|(member, server)| preserves(node_of(*member), server.disk) == Some(true));
            2 * holders.count() > voters(servers).count()
        };
        // The entries after a joint configuration may commit together with the final one, on the new voters alone.
        let outgoing = configuration.outgoing.as_ref().filter(|_| matches!(entry.body, Body::Configuration(_)));
        let is_safe = !configuration.founded
            || has_majority(&configuration.members) && outgoing.is_none_or(has_majority)
            || self.disk_reassignments.iter().any(|(at, reassigned)| *at > zxid && has_majority(&reassigned.members));
        ensure!(
            is_safe,
            "durability",
            "entry {zxid} was applied, but no quorum of admitted disks has synced it and its epoch"
        );
        Ok(())
    }
}
