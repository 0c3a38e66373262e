//! Values by 32-bit id, in chunks that a snapshot shares until the next write to each.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

/// The first write to a chunk after a snapshot copies it, which must cost only microseconds. This many nodes fill an
/// allocation of 8 KiB.
const CHUNK: usize = 60;

/// With fewer free slots an empty chunk is kept, so that churn allocates nothing.
const MIN_FREE_SLOTS: usize = 64 * CHUNK;

/// The readable part of a slab. Cloning it copies one pointer for each chunk.
#[derive(Clone)]
pub(crate) struct Chunks<T>(Vec<Arc<[Option<T>; CHUNK]>>);

impl<T> Index<u32> for Chunks<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        self.0[id as usize / CHUNK][id as usize % CHUNK].as_ref().expect("an id is dropped with its value")
    }
}

pub(crate) struct Slab<T> {
    chunks: Chunks<T>,
    free: Vec<u32>,
    never_used: u32,
    copied_chunks: u64,
    /// How many values each chunk holds.
    filled: Vec<u8>,
    /// Replaces every chunk whose memory was released.
    empty: Arc<[Option<T>; CHUNK]>,
    released_chunks: usize,
}

impl<T: Clone> Slab<T> {
    pub fn new() -> Self {
        Self {
            chunks: Chunks(Vec::new()),
            free: Vec::new(),
            never_used: 0,
            copied_chunks: 0,
            filled: Vec::new(),
            empty: Arc::new([const { None }; CHUNK]),
            released_chunks: 0,
        }
    }

    pub fn chunks(&self) -> &Chunks<T> {
        &self.chunks
    }

    /// Of all the chunks that were ever copied because a snapshot shared them.
    pub fn copied_bytes(&self) -> u64 {
        self.copied_chunks * size_of::<[Option<T>; CHUNK]>() as u64
    }

    /// Of the free slots that lie between values, and so still take memory.
    pub fn vacant_bytes(&self) -> usize {
        (self.free.len() - self.released_chunks * CHUNK) * size_of::<Option<T>>()
    }

    pub fn insert(&mut self, value: T) -> u32 {
        let id = self.free.pop().unwrap_or_else(|| self.grow());
        let chunk = id as usize / CHUNK;
        if Arc::ptr_eq(&self.chunks.0[chunk], &self.empty) {
            self.chunks.0[chunk] = Arc::new([const { None }; CHUNK]);
            self.released_chunks -= 1;
        }
        self.filled[chunk] += 1;
        *self.slot(id) = Some(value);
        id
    }

    pub fn remove(&mut self, id: u32) -> T {
        self.free.push(id);
        let value = self.slot(id).take().expect("an id is dropped with its value");
        let chunk = id as usize / CHUNK;
        self.filled[chunk] -= 1;
        // The last chunk's slots are not all on the free list.
        if self.filled[chunk] == 0 && self.free.len() >= MIN_FREE_SLOTS && chunk + 1 < self.filled.len() {
            self.chunks.0[chunk] = self.empty.clone();
            self.released_chunks += 1;
        }
        value
    }

    fn grow(&mut self) -> u32 {
        let id = self.never_used;
        self.never_used = id.checked_add(1).expect("memory runs out long before four billion values");
        if (id as usize).is_multiple_of(CHUNK) {
            self.chunks.0.push(Arc::new([const { None }; CHUNK]));
            self.filled.push(0);
        }
        id
    }

    fn slot(&mut self, id: u32) -> &mut Option<T> {
        let chunk = &mut self.chunks.0[id as usize / CHUNK];
        self.copied_chunks += u64::from(Arc::strong_count(chunk) > 1);
        &mut Arc::make_mut(chunk)[id as usize % CHUNK]
    }
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        &self.chunks[id]
    }
}

impl<T: Clone> IndexMut<u32> for Slab<T> {
    fn index_mut(&mut self, id: u32) -> &mut T {
        self.slot(id).as_mut().expect("an id is dropped with its value")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_copies_only_its_own_chunk() {
        let mut slab = Slab::new();
        for value in 0..2 * CHUNK {
            slab.insert(value);
        }
        let shared = slab.chunks().clone();
        slab[1] = 99;

        assert_eq!((shared[1], slab[1]), (1, 99));
        assert!(Arc::ptr_eq(&shared.0[1], &slab.chunks.0[1]));
    }

    #[test]
    fn emptied_chunks_are_given_back_and_scattered_slots_are_counted() {
        let (mut slab, count) = (Slab::new(), 10 * MIN_FREE_SLOTS as u32);
        let ids: Vec<_> = (0..count).map(|value| slab.insert(value)).collect();
        let remove = |slab: &mut Slab<u32>, parity| ids[parity..].iter().step_by(2).all(|id| slab.remove(*id) == *id);

        assert!(remove(&mut slab, 0));
        assert_eq!(slab.vacant_bytes(), count as usize / 2 * size_of::<Option<u32>>());
        assert!(remove(&mut slab, 1));
        assert_eq!(slab.vacant_bytes(), CHUNK * size_of::<Option<u32>>());

        assert!((0..count).all(|value| {
            let id = slab.insert(value);
            slab[id] == value
        }));
        assert_eq!((slab.vacant_bytes(), slab.never_used), (0, count));
    }

    #[test]
    fn churn_reuses_slots() {
        let mut slab = Slab::new();
        for value in 0..10 * CHUNK {
            let id = slab.insert(value);
            assert_eq!(slab.remove(id), value);
        }
        assert_eq!(slab.chunks.0.len(), 1);
    }
}
