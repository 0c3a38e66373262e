//! A batch: what one write and one sync add to the log.

use bytes::{Buf, BufMut};
use quorate_zab::{Entry, Zxid};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    /// The entry before the first of these.
    pub previous: Zxid,
    pub entries: Vec<Entry>,
    /// What was known to be committed when the batch was written.
    pub committed: Zxid,
}

pub(crate) const HEADER_BYTES: usize = 44;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub previous: Zxid,
    pub last: Zxid,
    pub committed: Zxid,
    pub body_bytes: u32,
    pub body_checksum: u32,
}

impl Header {
    /// A header is valid only in its own segment and at its own offset. Clients never learn the salt, so neither a
    /// znode's data nor the remains of an older file can be mistaken for a batch.
    fn checksum(fields: &[u8], offset: u64) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(fields);
        hasher.update(&offset.to_le_bytes());
        hasher.finalize()
    }

    pub fn encode(&self, salt: u64, offset: u64, bytes: &mut [u8]) {
        let (fields, mut checksum) = bytes[..HEADER_BYTES].split_at_mut(HEADER_BYTES - 4);
        let mut rest = &mut *fields;
        for number in [salt, self.previous.0, self.last.0, self.committed.0] {
            rest.put_u64_le(number);
        }
        rest.put_u32_le(self.body_bytes);
        rest.put_u32_le(self.body_checksum);
        checksum.put_u32_le(Self::checksum(fields, offset));
    }

    pub fn decode(salt: u64, offset: u64, bytes: &[u8]) -> Option<Self> {
        let (fields, mut checksum) = bytes.get(..HEADER_BYTES)?.split_at(HEADER_BYTES - 4);
        let mut rest = fields;
        (rest.get_u64_le() == salt && checksum.get_u32_le() == Self::checksum(fields, offset)).then(|| Self {
            previous: Zxid(rest.get_u64_le()),
            last: Zxid(rest.get_u64_le()),
            committed: Zxid(rest.get_u64_le()),
            body_bytes: rest.get_u32_le(),
            body_checksum: rest.get_u32_le(),
        })
    }
}

pub(crate) fn encode_entry(entry: &Entry, body: &mut Vec<u8>) {
    postcard::to_io(entry, body).expect("entries are plain data");
}

/// The entries of a body, provided that they lead without a gap from the header's `previous` to its `last`.
pub(crate) fn decode_entries(header: &Header, mut body: &[u8]) -> Option<Vec<Entry>> {
    let (mut entries, mut last) = (Vec::new(), header.previous);
    while !body.is_empty() {
        let entry: Entry;
        (entry, body) = postcard::take_from_bytes(body).ok()?;
        if entry.zxid <= last || !entry.zxid.may_follow(last) {
            return None;
        }
        last = entry.zxid;
        entries.push(entry);
    }
    (last == header.last).then_some(entries)
}
