//! The encoding of what members put inside ZAB's payloads. Each starts with a version byte. Variants are stored by
//! position: add new ones last, and never change old ones.

use bytes::{Bytes, BytesMut};
use serde::{Deserialize, Serialize};

const VERSION: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("it has format version {0}, which a newer quorate wrote; run that release or a later one")]
    Newer(u8),
    #[error("it is malformed")]
    Malformed,
}

pub fn encode(value: &impl Serialize) -> Bytes {
    // Sized exactly, since ZAB accounts for cached entries by their length.
    let length = postcard::experimental::serialized_size(value).expect("our types serialize");
    let mut bytes = vec![VERSION; 1 + length];
    postcard::to_slice(value, &mut bytes[1..]).expect("there is room");
    bytes.into()
}

/// Encodes a stream of payloads side by side, which saves an allocation for each. They must be dropped in about the
/// order of their making, since one keeps its whole block alive.
#[derive(Default)]
pub struct Arena {
    block: BytesMut,
    scratch: Vec<u8>,
}

impl Arena {
    const BLOCK_BYTES: usize = 32 << 10;
    const IDLE_SCRATCH_BYTES: usize = 32 << 10;

    pub fn encode(&mut self, value: &impl Serialize) -> Bytes {
        self.scratch.push(VERSION);
        postcard::to_io(value, &mut self.scratch).expect("our types serialize");
        if self.block.capacity() < self.scratch.len() {
            self.block = BytesMut::with_capacity(self.scratch.len().max(Self::BLOCK_BYTES));
        }
        self.block.extend_from_slice(&self.scratch);
        self.scratch.clear();
        self.scratch.shrink_to(Self::IDLE_SCRATCH_BYTES);
        self.block.split().freeze()
    }
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, FormatError> {
    decode_front(bytes).map(|(value, _)| value)
}

/// Also returns the bytes that follow the value.
pub(crate) fn decode_front<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<(T, &'a [u8]), FormatError> {
    match bytes.split_first() {
        Some((&VERSION, body)) => postcard::take_from_bytes(body).or(Err(FormatError::Malformed)),
        Some((&version, _)) if version > VERSION => Err(FormatError::Newer(version)),
        _ => Err(FormatError::Malformed),
    }
}
