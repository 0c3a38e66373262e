//! A snapshot file: a checkpoint, then an opaque body in checksummed blocks, then an empty block.

use std::io::{self, BufRead, Read, Write};

use bytes::{Buf, BufMut};
use quorate_zab::{Checkpoint, Level, Zxid};

use crate::error::Context;
use crate::layout::NamedFile;
use crate::record::Record;
use crate::{Error, Result};

const BLOCK_BYTES: usize = 256 << 10;
const BLOCK_HEADER_BYTES: usize = 8;
/// A long file is synced as it grows, because one sync of all of it would hold up the log's.
pub(crate) const SYNC_EVERY_BYTES: u64 = 1 << 20;

impl Record for Checkpoint {
    const MAGIC: &[u8; 8] = b"QUORSNAP";

    fn level(&self) -> Level {
        self.configuration.as_ref().map_or(Level::FIRST, |configuration| configuration.level)
    }
}

/// Each block's checksum continues its predecessor's, so a block is valid only at its own position.
fn chain(checksum: u32, data: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(checksum);
    hasher.update(&(data.len() as u32).to_le_bytes());
    hasher.update(data);
    hasher.finalize()
}

/// A stored snapshot. Reading it yields its body.
pub struct Snapshot {
    pub checkpoint: Checkpoint,
    file: NamedFile,
    offset: u64,
    checksum: u32,
    block: Vec<u8>,
    consumed: usize,
    ended: bool,
}

impl Snapshot {
    pub(crate) fn open(file: NamedFile) -> Result<Self> {
        let (checkpoint, offset) = Checkpoint::read(&file, 0)?;
        let checksum = checkpoint.zxid.0 as u32;
        Ok(Self { checkpoint, file, offset, checksum, block: Vec::new(), consumed: 0, ended: false })
    }

    /// Checks every byte of a file that should be the snapshot at that zxid.
    pub(crate) fn verify(file: NamedFile, zxid: Zxid) -> Result<Checkpoint> {
        let mut snapshot = Self::open(file)?;
        if snapshot.checkpoint.zxid != zxid {
            return Err(snapshot.file.corrupt(format!("it ends at entry {}, not {zxid}", snapshot.checkpoint.zxid)));
        }
        while !snapshot.ended {
            snapshot.next_block()?;
        }
        Ok(snapshot.checkpoint)
    }

    fn next_block(&mut self) -> Result<()> {
        let header = self.file.read(self.offset, BLOCK_HEADER_BYTES)?;
        let mut fields = header.as_slice();
        let (length, checksum) = (fields.get_u32_le() as usize, fields.get_u32_le());
        let block = self.file.read(self.offset + BLOCK_HEADER_BYTES as u64, length.min(BLOCK_BYTES))?;
        if block.len() != length || chain(self.checksum, &block) != checksum {
            return Err(self.file.corrupt(format!("the block at byte {} fails its checksum", self.offset)));
        }
        self.offset += (BLOCK_HEADER_BYTES + length) as u64;
        (self.block, self.consumed, self.checksum, self.ended) = (block, 0, checksum, length == 0);
        Ok(())
    }
}

impl BufRead for Snapshot {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.consumed == self.block.len() && !self.ended {
            self.next_block().map_err(io::Error::other)?;
        }
        Ok(&self.block[self.consumed..])
    }

    fn consume(&mut self, amount: usize) {
        self.consumed += amount;
    }
}

impl Read for Snapshot {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}

/// Writes and syncs a whole snapshot, and returns its size. Gives up once `is_open` says no.
pub(crate) fn write(
    file: &NamedFile,
    checkpoint: &Checkpoint,
    is_open: &dyn Fn() -> bool,
    body: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<u64> {
    let header = checkpoint.encode();
    file.write(0, &header)?;
    let mut writer = Writer {
        file,
        is_open,
        offset: header.len() as u64,
        checksum: checkpoint.zxid.0 as u32,
        block: vec![0; BLOCK_HEADER_BYTES],
        failure: None,
    };
    let outcome = body(&mut writer);
    if let Some(failure) = writer.failure {
        return Err(failure);
    }
    outcome.context("write", &file.path)?;
    if writer.block.len() > BLOCK_HEADER_BYTES {
        writer.end_block()?;
    }
    writer.end_block()?;
    file.sync()?;
    Ok(writer.offset)
}

struct Writer<'a> {
    file: &'a NamedFile,
    is_open: &'a dyn Fn() -> bool,
    offset: u64,
    checksum: u32,
    block: Vec<u8>,
    /// Kept here so that an encoder that swallows an error cannot produce a snapshot with a hole.
    failure: Option<Error>,
}

impl Writer<'_> {
    fn end_block(&mut self) -> Result<()> {
        if !(self.is_open)() {
            return Err(Error::Closed);
        }
        let (mut header, data) = self.block.split_at_mut(BLOCK_HEADER_BYTES);
        self.checksum = chain(self.checksum, data);
        header.put_u32_le(data.len() as u32);
        header.put_u32_le(self.checksum);
        self.file.write(self.offset, &self.block)?;
        let start = self.offset;
        self.offset += self.block.len() as u64;
        self.block.truncate(BLOCK_HEADER_BYTES);
        if start / SYNC_EVERY_BYTES != self.offset / SYNC_EVERY_BYTES {
            self.file.sync()?;
        }
        Ok(())
    }
}

impl Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.failure.is_none() && self.block.len() == BLOCK_HEADER_BYTES + BLOCK_BYTES {
            self.failure = self.end_block().err();
        }
        if let Some(failure) = &self.failure {
            return Err(io::Error::other(failure.to_string()));
        }
        let length = bytes.len().min(BLOCK_HEADER_BYTES + BLOCK_BYTES - self.block.len());
        self.block.extend_from_slice(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
