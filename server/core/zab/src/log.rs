//! The part of the log that is kept in memory, and where each epoch of the rest ends.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::{Body, Checkpoint, Configuration, Entry, Epoch, Zxid};

/// Every entry that is not yet delivered, preceded by a cache of delivered ones.
///
/// At start, build it from the snapshot's checkpoint; then for each stored batch `append` its entries, `commit` its
/// watermark, and apply what `next_committed` yields.
#[derive(Debug)]
pub struct Log {
    entries: VecDeque<Entry>,
    /// The predecessor of the first of `entries`.
    before: Zxid,
    /// How many of `entries` are delivered.
    cached: usize,
    cached_bytes: usize,
    undelivered_bytes: usize,
    /// The last zxid of each epoch, from the checkpoint's on. Never empty.
    ends: Vec<Zxid>,
    committed: Zxid,
    delivered: Checkpoint,
    undelivered_configurations: VecDeque<(Zxid, Arc<Configuration>)>,
}

impl Log {
    pub fn new(checkpoint: Checkpoint) -> Self {
        Self {
            entries: VecDeque::new(),
            before: checkpoint.zxid,
            cached: 0,
            cached_bytes: 0,
            undelivered_bytes: 0,
            ends: vec![checkpoint.zxid],
            committed: checkpoint.zxid,
            delivered: checkpoint,
            undelivered_configurations: VecDeque::new(),
        }
    }

    pub fn last(&self) -> Zxid {
        *self.ends.last().expect("never empty")
    }

    /// The last entry delivered, and the configuration in force there.
    pub fn checkpoint(&self) -> Checkpoint {
        self.delivered.clone()
    }

    /// The latest configuration logged.
    pub fn configuration(&self) -> Option<&Arc<Configuration>> {
        self.configuration_at(self.last())
    }

    pub fn append(&mut self, entry: Entry) {
        assert!(entry.zxid.may_follow(self.last()), "{} cannot follow {}", entry.zxid, self.last());
        if entry.zxid.counter() > 0 {
            self.ends.pop();
        }
        self.ends.push(entry.zxid);
        if let Body::Configuration(configuration) = &entry.body {
            self.undelivered_configurations.push_back((entry.zxid, configuration.clone()));
        }
        self.undelivered_bytes += entry.memory_bytes();
        self.entries.push_back(entry);
    }

    /// Raises the commit watermark, as far as this log reaches.
    pub fn commit(&mut self, through: Zxid) {
        let through = through.min(self.last());
        // A provisional configuration may yet be replaced, so nothing under it counts as committed.
        if through > self.committed && self.configuration_at(through).is_some_and(|it| it.founded) {
            self.committed = through;
        }
    }

    /// For replay, when all that is logged is durable. It keeps no cache.
    pub fn next_committed(&mut self) -> Option<Entry> {
        self.deliver(self.last(), 0, 0)
    }

    /// A committed entry is durable on a quorum, so it need not wait for our own disk. Entries that are delivered
    /// before they are durable here stay in the cache, which may grow by `backlog_bytes` for them.
    pub(crate) fn deliver(&mut self, durable: Zxid, cache_bytes: usize, backlog_bytes: usize) -> Option<Entry> {
        self.evict(durable, cache_bytes);
        let deliverable = if self.is_backlog_full(cache_bytes, backlog_bytes) { durable } else { self.committed };
        let entry =
            self.entries.get(self.cached).filter(|entry| entry.zxid <= deliverable.min(self.committed))?.clone();
        self.delivered.zxid = entry.zxid;
        if let Body::Configuration(_) = entry.body {
            self.delivered.configuration = self.undelivered_configurations.pop_front().map(|(_, found)| found);
        }
        self.cached += 1;
        self.cached_bytes += entry.memory_bytes();
        self.undelivered_bytes -= entry.memory_bytes();
        Some(entry)
    }

    pub(crate) fn is_backlog_full(&self, cache_bytes: usize, backlog_bytes: usize) -> bool {
        self.cached_bytes >= cache_bytes + backlog_bytes
    }

    fn evict(&mut self, durable: Zxid, cache_bytes: usize) {
        while self.cached_bytes > cache_bytes
            && let Some(evicted) = self.entries.pop_front_if(|entry| entry.zxid <= durable)
        {
            self.cached -= 1;
            self.cached_bytes -= evicted.memory_bytes();
            self.before = evicted.zxid;
        }
    }

    pub(crate) fn undelivered_after(&self, zxid: Zxid) -> impl Iterator<Item = &Entry> {
        self.entries.range(self.cached.max(self.index_after(zxid))..)
    }

    /// Counters are dense within an epoch, which saves a search through memory that has long left the processor's cache.
    fn index_after(&self, zxid: Zxid) -> usize {
        if zxid.epoch() == self.last().epoch() {
            self.entries.len().saturating_sub(self.last().0.saturating_sub(zxid.0) as usize)
        } else {
            self.entries.partition_point(|entry| entry.zxid <= zxid)
        }
    }

    pub(crate) fn truncate(&mut self, after: Zxid) {
        assert!(after >= self.committed && self.contains(after), "cannot truncate after {after}");
        while let Some(dropped) = self.entries.pop_back_if(|entry| entry.zxid > after) {
            self.undelivered_bytes -= dropped.memory_bytes();
        }
        self.undelivered_configurations.retain(|(zxid, _)| *zxid <= after);
        self.ends.retain(|end| end.epoch() < after.epoch());
        self.ends.push(after);
    }

    pub(crate) fn committed(&self) -> Zxid {
        self.committed
    }

    pub(crate) fn delivered(&self) -> Zxid {
        self.delivered.zxid
    }

    pub(crate) fn undelivered_bytes(&self) -> usize {
        self.undelivered_bytes
    }

    /// `zxid` is no earlier than the last delivered.
    pub(crate) fn configuration_at(&self, zxid: Zxid) -> Option<&Arc<Configuration>> {
        let undelivered = self.undelivered_configurations.iter().rev().find(|(at, _)| *at <= zxid);
        undelivered.map(|(_, configuration)| configuration).or(self.delivered.configuration.as_ref())
    }

    pub(crate) fn configuration_is_committed(&self) -> bool {
        self.undelivered_configurations.back().is_none_or(|(at, _)| *at <= self.committed)
    }

    /// The first epoch whose end is known. Earlier ones precede the snapshot that this log started from.
    pub(crate) fn first_epoch(&self) -> Epoch {
        self.ends[0].epoch()
    }

    pub(crate) fn ends_from(&self, epoch: Epoch) -> &[Zxid] {
        &self.ends[self.ends.partition_point(|end| end.epoch() < epoch)..]
    }

    pub(crate) fn end_of(&self, epoch: Epoch) -> Option<Zxid> {
        self.ends_from(epoch).first().copied().filter(|end| end.epoch() == epoch)
    }

    pub(crate) fn contains(&self, zxid: Zxid) -> bool {
        self.end_of(zxid.epoch()).is_some_and(|end| zxid <= end)
    }

    /// The entries after this one, up to about `max_bytes`; `None` if they have left the cache.
    pub(crate) fn after(&self, zxid: Zxid, max_bytes: usize) -> Option<Vec<Entry>> {
        if zxid < self.before {
            return None;
        }
        let start = self.index_after(zxid);
        let mut bytes = 0;
        let fitting = self.entries.range(start..).take_while(|entry| {
            let fits = bytes == 0 || bytes < max_bytes;
            bytes += entry.memory_bytes();
            fits
        });
        let count = fitting.count();
        Some(self.entries.range(start..start + count).cloned().collect())
    }
}
