//! Values by 32-bit id, in chunks that a snapshot shares until the next write to each.

use std::ops::{Index, IndexMut};

use super::pages::Pages;

/// The first write to a chunk after a snapshot copies it, which must cost only microseconds. This many slots and a
/// reference count fill an allocation of 8 KiB.
const CHUNK: usize = 127;

/// Each chunk has this many ids, and the last is never used, so that finding a value takes no division.
const IDS: usize = CHUNK.next_power_of_two();

/// With fewer free slots an empty chunk is kept, so that churn allocates nothing.
const MIN_FREE_SLOTS: usize = 32 * CHUNK;

pub(crate) struct Slab<T> {
    chunks: Pages<[Option<T>; CHUNK]>,
    free: Vec<u32>,
    never_used: u32,
    count: usize,
    /// How many values each chunk holds, unless its memory was released.
    filled: Vec<Option<u8>>,
    released_chunks: usize,
}

impl<T: Clone> Slab<T> {
    pub fn new() -> Self {
        Self::with_chunks(Pages::new([const { None }; CHUNK]))
    }

    /// A copy that is only for reading.
    pub fn share(&self) -> Self {
        Self::with_chunks(self.chunks.clone())
    }

    fn with_chunks(chunks: Pages<[Option<T>; CHUNK]>) -> Self {
        Self { chunks, free: Vec::new(), never_used: 0, count: 0, filled: Vec::new(), released_chunks: 0 }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Of all the chunks that were ever copied because a snapshot shared them.
    pub fn copied_bytes(&self) -> u64 {
        self.chunks.copied_bytes()
    }

    /// Of the free slots that lie between values, and so still take memory.
    pub fn vacant_bytes(&self) -> usize {
        (self.free.len() - self.released_chunks * CHUNK) * size_of::<Option<T>>()
    }

    /// Looks values up, faster while one is in the same chunk as the last.
    #[inline(always)]
    pub fn cursor<'a>(&'a self) -> impl FnMut(u32) -> &'a T {
        let (mut number, mut chunk) = (usize::MAX, &[][..]);
        move |id| {
            if id as usize / IDS != number {
                number = id as usize / IDS;
                chunk = self.chunks.get(number);
            }
            chunk[id as usize % IDS].as_ref().expect("an id is dropped with its value")
        }
    }

    /// Every id that was ever given out, in that order.
    pub fn used_ids(&self) -> impl DoubleEndedIterator<Item = u32> + use<T> {
        (0..self.never_used).filter(|&id| id as usize % IDS < CHUNK)
    }

    /// What [`Self::insert`] will return.
    pub fn next_id(&self) -> u32 {
        self.free.last().copied().unwrap_or(self.never_used)
    }

    pub fn insert(&mut self, value: T) -> u32 {
        let id = self.free.pop().unwrap_or_else(|| self.grow());
        let filled = &mut self.filled[id as usize / IDS];
        self.released_chunks -= usize::from(filled.is_none());
        *filled.get_or_insert(0) += 1;
        self.count += 1;
        *self.slot(id) = Some(value);
        id
    }

    pub fn remove(&mut self, id: u32) -> T {
        self.free.push(id);
        self.count -= 1;
        let value = self.slot(id).take().expect("an id is dropped with its value");
        let chunk = id as usize / IDS;
        self.filled[chunk] = self.filled[chunk].map(|filled| filled - 1);
        // The last chunk's slots are not all on the free list.
        if self.filled[chunk] == Some(0) && self.free.len() >= MIN_FREE_SLOTS && chunk + 1 < self.filled.len() {
            self.chunks.release(chunk);
            self.filled[chunk] = None;
            self.released_chunks += 1;
        }
        value
    }

    fn grow(&mut self) -> u32 {
        let id = self.never_used;
        let step = if id as usize % IDS == CHUNK - 1 { 2 } else { 1 };
        self.never_used = id.checked_add(step).expect("memory runs out long before four billion values");
        if (id as usize).is_multiple_of(IDS) {
            self.filled.push(Some(0));
        }
        id
    }

    #[inline]
    fn slot(&mut self, id: u32) -> &mut Option<T> {
        &mut self.chunks.get_mut(id as usize / IDS)[id as usize % IDS]
    }
}

impl<T: Clone> Index<u32> for Slab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, id: u32) -> &T {
        self.chunks.get(id as usize / IDS)[id as usize % IDS].as_ref().expect("an id is dropped with its value")
    }
}

impl<T: Clone> IndexMut<u32> for Slab<T> {
    #[inline]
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
        let shared = slab.share();
        slab[1] = 99;

        assert_eq!((shared[1], slab[1]), (1, 99));
        assert!(std::ptr::eq(&shared[IDS as u32], &slab[IDS as u32]));
    }

    #[test]
    fn emptied_chunks_are_given_back_and_scattered_slots_are_counted() {
        let (mut slab, count) = (Slab::new(), 10 * MIN_FREE_SLOTS as u32);
        let ids: Vec<_> = (0..count).map(|value| slab.insert(value)).collect();
        let remove =
            |slab: &mut Slab<u32>, first| (first..count).step_by(2).all(|it| slab.remove(ids[it as usize]) == it);

        assert!(remove(&mut slab, 0));
        assert_eq!(slab.vacant_bytes(), count as usize / 2 * size_of::<Option<u32>>());
        assert!(remove(&mut slab, 1));
        assert_eq!(slab.vacant_bytes(), CHUNK * size_of::<Option<u32>>());

        assert!((0..count).all(|value| {
            let id = slab.insert(value);
            slab[id] == value
        }));
        assert_eq!((slab.vacant_bytes(), slab.filled.len()), (0, count as usize / CHUNK));
    }

    #[test]
    fn churn_reuses_slots() {
        let mut slab = Slab::new();
        for value in 0..10 * CHUNK {
            let id = slab.insert(value);
            assert_eq!(slab.remove(id), value);
        }
        assert_eq!(slab.filled.len(), 1);
    }
}
