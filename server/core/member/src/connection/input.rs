//! What a client has sent, and its connection has not yet taken.

use crate::buffers::Buffers;

#[derive(Default)]
pub struct Input {
    bytes: Vec<u8>,
    taken: usize,
    /// The length of the large frame that has been given room, until it is taken.
    reserved: usize,
}

impl Input {
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        self.bytes.extend_from_slice(bytes);
    }

    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.taken..]
    }

    pub fn take(&mut self, bytes: usize) {
        self.taken += bytes;
        if bytes > 0 && std::mem::take(&mut self.reserved) > 0 {
            self.shrink();
        }
    }

    fn shrink(&mut self) {
        self.bytes = self.bytes.split_off(std::mem::take(&mut self.taken));
    }

    /// Frees the capacity that it does not need.
    pub fn recycle(&mut self, buffers: &Buffers) {
        if self.unread().is_empty() {
            self.taken = 0;
            buffers.recycle(&mut self.bytes);
        } else if self.reserved == 0 && self.capacity() > 4 * self.unread().len() && !buffers.is_mostly_free() {
            self.shrink();
        }
    }

    /// The length of the next frame, if that is known and the frame is neither whole nor has been given room.
    pub fn unreserved_frame(&self) -> Option<usize> {
        let length = 4 + u32::from_be_bytes(*self.unread().first_chunk()?) as usize;
        (self.reserved == 0 && length > self.unread().len()).then_some(length)
    }

    pub fn reserve(&mut self, frame_bytes: usize) {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        self.bytes.reserve_exact(frame_bytes - self.bytes.len());
        self.reserved = frame_bytes;
    }

    /// How much of the frame that has been given room is still to come.
    pub fn awaited(&self) -> usize {
        self.reserved.saturating_sub(self.unread().len())
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }
}
