//! Finds a child by its parent and name. It is never iterated, so its key affects nothing but speed.
//!
//! This is extendible hashing: the first bits of a hash select a table, and a table that gets too large is split in
//! two, so no insertion moves more than a few thousand entries. A library's table would double as it grows, and take up
//! to 21 bytes for each node where these take 10 to 13.

use siphasher::sip::SipHasher13;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::node::{NodeId, ROOT};
use crate::footprint::{ALIGNMENT_SLACK, allocation};
use crate::tree::HashKey;

/// A table with this many entries is split.
const MAX_ENTRIES: usize = 1600;
const MIN_CAPACITY: usize = 16;

pub(super) struct ChildIndex {
    /// Keyed, so that clients cannot choose names that collide.
    hasher: SipHasher13,
    /// The table for each value of a hash's first `depth` bits.
    directory: Vec<u32>,
    depth: u32,
    tables: Vec<Table>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Position(u32);

/// Keeps the hash, so that resizing a table visits no node.
#[derive(Clone, Copy)]
struct Entry {
    position: Position,
    node: NodeId,
}

impl Entry {
    /// The root is nobody's child.
    const VACANT: Self = Self { position: Position(0), node: ROOT };

    fn is_vacant(self) -> bool {
        self.node == ROOT
    }
}

/// Probed linearly, and at most four fifths full.
struct Table {
    entries: Box<[Entry]>,
    count: usize,
    /// How many first bits its hashes have in common.
    depth: u32,
}

impl Table {
    /// With room for `count` entries and a few more.
    fn new(depth: u32, count: usize, entries: impl Iterator<Item = Entry>) -> Self {
        let bytes = allocation((count * 7 / 5).max(MIN_CAPACITY) * size_of::<Entry>()) - ALIGNMENT_SLACK;
        let mut table = Self { entries: vec![Entry::VACANT; bytes / size_of::<Entry>()].into(), count: 0, depth };
        entries.for_each(|entry| table.insert(entry));
        table
    }

    fn occupied(&self) -> impl Iterator<Item = Entry> + Clone {
        self.entries.iter().copied().filter(|entry| !entry.is_vacant())
    }

    fn resize(&mut self) {
        *self = Self::new(self.depth, self.count, self.occupied());
    }

    fn home(&self, position: Position) -> usize {
        ((u64::from(position.0 << self.depth) * self.entries.len() as u64) >> u32::BITS) as usize
    }

    fn after(&self, place: usize) -> usize {
        if place + 1 == self.entries.len() { 0 } else { place + 1 }
    }

    /// The first place from this one whose entry is vacant or is the one sought.
    #[inline]
    fn probe(&self, mut place: usize, is_it: impl Fn(Entry) -> bool) -> usize {
        while !self.entries[place].is_vacant() && !is_it(self.entries[place]) {
            place = self.after(place);
        }
        place
    }

    fn insert(&mut self, entry: Entry) {
        self.entries[self.probe(self.home(entry.position), |_| false)] = entry;
        self.count += 1;
    }

    fn remove(&mut self, position: Position, node: NodeId) {
        let mut gap = self.probe(self.home(position), |entry| entry.node == node);
        assert!(!self.entries[gap].is_vacant(), "every child is indexed");
        // A search stops at a gap, so each later entry whose search would pass this one moves into it.
        let mut place = self.after(gap);
        while !self.entries[place].is_vacant() {
            let home = self.home(self.entries[place].position);
            if place.wrapping_sub(home) >= place.wrapping_sub(gap) {
                self.entries[gap] = self.entries[place];
                gap = place;
            }
            place = self.after(place);
        }
        self.entries[gap] = Entry::VACANT;
        self.count -= 1;
    }
}

impl ChildIndex {
    pub fn new(key: &HashKey) -> Self {
        let tables = vec![Table::new(0, 0, std::iter::empty())];
        Self { hasher: SipHasher13::new_with_key(key), directory: vec![0], depth: 0, tables }
    }

    #[inline(always)]
    pub fn position(&self, parent: NodeId, name: &[u8]) -> Position {
        // The slow part needs no parent, so the processor can do it while it still looks for that.
        Position(xxh3_64_with_seed(&parent.to_le_bytes(), self.hasher.hash(name)) as u32)
    }

    /// The nodes whose hash is this one. There is seldom more than one.
    #[inline(always)]
    pub fn candidates(&self, position: Position) -> impl Iterator<Item = NodeId> {
        let table = &self.tables[self.table_of(position)];
        let mut from = table.home(position);
        std::iter::from_fn(move || {
            let place = table.probe(from, |entry| entry.position == position);
            from = table.after(place);
            Some(table.entries[place]).filter(|entry| !entry.is_vacant()).map(|entry| entry.node)
        })
    }

    pub fn insert(&mut self, position: Position, node: NodeId) {
        let number = self.table_of(position);
        let table = &mut self.tables[number];
        table.insert(Entry { position, node });
        if table.count >= MAX_ENTRIES {
            self.split(position);
        } else if table.count * 5 > table.entries.len() * 4 {
            table.resize();
        }
    }

    pub fn remove(&mut self, position: Position, node: NodeId) {
        let number = self.table_of(position);
        let table = &mut self.tables[number];
        table.remove(position, node);
        if table.count * 2 < table.entries.len() && table.entries.len() > 4 * MIN_CAPACITY {
            table.resize();
        }
    }

    fn table_of(&self, position: Position) -> usize {
        self.directory[prefix(position, self.depth)] as usize
    }

    fn split(&mut self, position: Position) {
        let number = self.table_of(position);
        let old = &self.tables[number];
        let depth = old.depth + 1;
        let [low, high] = [0, 1].map(|bit| {
            let half = old.occupied().filter(|entry| prefix(entry.position, depth) % 2 == bit);
            Table::new(depth, half.clone().count(), half)
        });
        if depth > self.depth {
            self.directory = self.directory.iter().flat_map(|&table| [table; 2]).collect();
            self.depth = depth;
        }
        let width = 1 << (self.depth - depth);
        self.directory[(prefix(position, depth) | 1) * width..][..width].fill(self.tables.len() as u32);
        self.tables[number] = low;
        self.tables.push(high);
    }
}

fn prefix(position: Position, bits: u32) -> usize {
    (u64::from(position.0) << bits >> u32::BITS) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_stay_small_and_full_while_entries_come_and_go() {
        const COUNT: NodeId = 30_000;
        let mut index = ChildIndex::new(&[7; 16]);
        // Pairs of nodes collide.
        let positions: Vec<_> = (0..=COUNT).map(|node| index.position(node / 2, b"name")).collect();
        let has = |index: &ChildIndex, node: NodeId| index.candidates(positions[node as usize]).any(|it| it == node);
        let capacity = |index: &ChildIndex| index.tables.iter().map(|table| table.entries.len()).sum::<usize>();

        (1..=COUNT).for_each(|node| index.insert(positions[node as usize], node));
        assert!((1..=COUNT).all(|node| has(&index, node)));
        assert!(index.tables.iter().all(|table| table.count < MAX_ENTRIES));
        assert!(capacity(&index) * size_of::<Entry>() <= 13 * COUNT as usize);

        (1..=COUNT).filter(|node| node % 5 != 0).for_each(|node| index.remove(positions[node as usize], node));
        assert!((1..=COUNT).all(|node| has(&index, node) == (node % 5 == 0)));
        assert!(capacity(&index) <= 2 * COUNT as usize / 5);
    }
}
