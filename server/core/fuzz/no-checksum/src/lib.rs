//! Stands in for `crc32fast` while fuzzing. Every checksum matches, so damage reaches the decoders behind it, and the
//! server needs no switch of its own for that.

#[derive(Default)]
pub struct Hasher;

impl Hasher {
    pub fn new() -> Self {
        Self
    }

    pub fn new_with_initial(_checksum: u32) -> Self {
        Self
    }

    pub fn update(&mut self, _bytes: &[u8]) {}

    pub fn finalize(self) -> u32 {
        0
    }
}

pub fn hash(_bytes: &[u8]) -> u32 {
    0
}
