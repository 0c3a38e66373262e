//! Telling a torn write at the end of the log from a completed write that was corrupted later.
//!
//! The sync mark decides as far as it reaches. After a power loss it may be behind what was acknowledged, and beyond it
//! only the bytes can tell: the log is written over zeros, so a torn batch ends early or has a blank sector.

use crate::Result;
use crate::batch::{HEADER_BYTES, Header};
use crate::segment::Scanner;

/// CRC-32's, with the bits reversed.
const POLYNOMIAL: u32 = 0xedb8_8320;

/// What follows the last good batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tail {
    /// Zeros, or the remains of a batch that was never synced.
    Harmless,
    /// A batch that may have been acknowledged.
    Damaged,
}

impl Scanner {
    /// Classifies the bytes at which `advance` stopped.
    pub fn tail(&self) -> Result<Tail> {
        let (start, salt) = (self.position.offset, self.segment.salt);
        let rest = self.file.read(start, (self.size - start) as usize)?;
        if rest == vec![0; rest.len()] {
            return Ok(Tail::Harmless);
        }
        // A batch is written only once its predecessor is synced, so a later header proves that this is no torn write.
        if (1..rest.len()).any(|at| Header::decode(salt, start + at as u64, &rest[at..]).is_some()) {
            return Err(self.file.corrupt(format!("the batch at byte {start} is damaged, and later ones exist")));
        }
        let header = Header::decode(salt, start, &rest);
        let Some(batch) = rest.get(..HEADER_BYTES + header.map_or(0, |header| header.body_bytes as usize)) else {
            return Ok(Tail::Harmless);
        };
        // A complete batch may hold a sector of zeros too.
        let has_flipped_bit = match header {
            Some(header) => body_has_flipped_bit(&batch[HEADER_BYTES..], header.body_checksum),
            None => header_has_flipped_bit(batch, salt, start),
        };
        let is_torn = has_blank_sector(batch, start, self.file.sector_bytes()) && !has_flipped_bit;
        // A single byte that is not zero is a flipped bit in the preallocated zeros, and not a batch.
        let is_stray_bit = header.is_none() && batch.iter().filter(|byte| **byte != 0).count() <= 1;
        Ok(if is_torn || is_stray_bit { Tail::Harmless } else { Tail::Damaged })
    }
}

fn has_blank_sector(bytes: &[u8], offset: u64, sector_bytes: usize) -> bool {
    let to_boundary = sector_bytes - (offset % sector_bytes as u64) as usize;
    let (first, rest) = bytes.split_at(to_boundary.min(bytes.len()));
    std::iter::once(first).chain(rest.chunks(sector_bytes)).any(|sector| sector.iter().all(|byte| *byte == 0))
}

// A byte that is zero may never have been written, so neither of these looks for the bit there.

fn header_has_flipped_bit(header: &[u8], salt: u64, offset: u64) -> bool {
    (0..8 * HEADER_BYTES).filter(|bit| header[bit / 8] != 0).any(|bit| {
        let mut corrected = header.to_vec();
        corrected[bit / 8] ^= 1 << (bit % 8);
        Header::decode(salt, offset, &corrected).is_some()
    })
}

/// A CRC is linear: what one bit changes in it depends only on how many bits follow.
fn body_has_flipped_bit(body: &[u8], checksum: u32) -> bool {
    let difference = crc32fast::hash(body) ^ checksum;
    let changes = std::iter::successors(Some(POLYNOMIAL), |change| Some((change >> 1) ^ ((change & 1) * POLYNOMIAL)));
    let bytes = body.iter().rev().flat_map(|byte| [byte; 8]);
    changes.zip(bytes).any(|(change, byte)| change == difference && *byte != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_flipped_bit_is_found_anywhere_and_two_are_not() {
        let body: Vec<u8> = (0..40).map(|index| 3 + 4 * index).collect();
        let checksum = crc32fast::hash(&body);
        for bit in 0..8 * body.len() {
            let mut corrupted = body.clone();
            corrupted[bit / 8] ^= 1 << (bit % 8);
            assert!(body_has_flipped_bit(&corrupted, checksum), "bit {bit}");
            corrupted[(bit / 8 + 1) % body.len()] ^= 1;
            assert!(!body_has_flipped_bit(&corrupted, checksum), "bit {bit} and another");
        }
    }
}
