//! Values by 32-bit id, in chunks that a snapshot shares until the next write to each.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

/// The first write to a chunk after a snapshot copies it, which must cost only microseconds. This many nodes fill an
/// allocation of 8 KiB.
const CHUNK: usize = 60;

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
}

impl<T: Clone> Slab<T> {
    pub fn new() -> Self {
        Self { chunks: Chunks(Vec::new()), free: Vec::new(), never_used: 0, copied_chunks: 0 }
    }

    pub fn chunks(&self) -> &Chunks<T> {
        &self.chunks
    }

    /// Of all the chunks that were ever copied because a snapshot shared them.
    pub fn copied_bytes(&self) -> u64 {
        self.copied_chunks * size_of::<[Option<T>; CHUNK]>() as u64
    }

    pub fn insert(&mut self, value: T) -> u32 {
        let id = self.free.pop().unwrap_or_else(|| self.grow());
        *self.slot(id) = Some(value);
        id
    }

    pub fn remove(&mut self, id: u32) -> T {
        self.free.push(id);
        self.slot(id).take().expect("an id is dropped with its value")
    }

    fn grow(&mut self) -> u32 {
        let id = self.never_used;
        self.never_used = id.checked_add(1).expect("memory runs out long before four billion values");
        if (id as usize).is_multiple_of(CHUNK) {
            self.chunks.0.push(Arc::new([const { None }; CHUNK]));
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
    fn churn_reuses_slots() {
        let mut slab = Slab::new();
        for value in 0..10 * CHUNK {
            let id = slab.insert(value);
            assert_eq!(slab.remove(id), value);
        }
        assert_eq!(slab.chunks.0.len(), 1);
    }
}
