//! Reading one file of the log.
//!
//! A segment names the entry that it follows. Whatever earlier segments hold beyond that entry is obsolete, so a
//! truncation is only the atomic creation of a segment, and synced batches are never changed.

use quorate_zab::{DiskId, Zxid};
use serde::{Deserialize, Serialize};

use crate::batch::{self, HEADER_BYTES, Header};
use crate::layout::{Generation, Layout, Name, NamedFile};
use crate::record::Record;
use crate::{Batch, Error, Result};

const READ_AHEAD_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Segment {
    pub disk: DiskId,
    pub generation: Generation,
    pub number: u64,
    pub previous: Zxid,
    pub salt: u64,
}

impl Record for Segment {
    const MAGIC: &[u8; 8] = b"QUORLOG\0";
}

impl Segment {
    pub fn name(&self) -> Name {
        Name::Segment(self.generation, self.number)
    }

    /// Adds this segment to a log, and returns the segments that it makes wholly obsolete.
    pub fn append_to(self, log: &mut Vec<Self>) -> Vec<Self> {
        let obsolete = log.split_off(log.partition_point(|earlier| earlier.previous < self.previous));
        log.push(self);
        obsolete
    }
}

/// A place between two batches.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Position {
    pub offset: u64,
    pub previous: Zxid,
}

pub(crate) struct Scanner {
    pub segment: Segment,
    pub file: NamedFile,
    pub position: Position,
    pub size: u64,
    window: Vec<u8>,
    window_offset: u64,
}

impl Scanner {
    pub fn open(layout: &Layout, name: Name) -> Result<Self> {
        let file = layout.open(layout.path(name))?;
        let (segment, offset) = Segment::read(&file, 0)?;
        if segment.name() != name {
            return Err(file.corrupt("it was renamed"));
        }
        let position = Position { offset, previous: segment.previous };
        Ok(Self { segment, size: file.size()?, file, position, window: Vec::new(), window_offset: 0 })
    }

    fn bytes(&mut self, offset: u64, length: usize) -> Result<Option<&[u8]>> {
        let end = offset + length as u64;
        if end > self.size {
            return Ok(None);
        }
        if offset < self.window_offset || end > self.window_offset + self.window.len() as u64 {
            self.window = self.file.read(offset, length.max(READ_AHEAD_BYTES.min(self.size - offset) as usize))?;
            self.window_offset = offset;
        }
        Ok(Some(&self.window[(offset - self.window_offset) as usize..][..length]))
    }

    /// Moves past the next batch, if a good one is there.
    pub fn advance(&mut self) -> Result<Option<Header>> {
        let (Position { offset, previous }, salt) = (self.position, self.segment.salt);
        let header = self.bytes(offset, HEADER_BYTES)?.and_then(|bytes| Header::decode(salt, offset, bytes));
        let Some(header) = header else { return Ok(None) };
        let body_offset = offset + HEADER_BYTES as u64;
        if self.bytes(body_offset, header.body_bytes as usize)?.map(crc32fast::hash) != Some(header.body_checksum) {
            return Ok(None);
        }
        if header.previous != previous || header.last <= previous {
            return Err(self.file.corrupt(format!("the batch at byte {offset} does not follow entry {previous}")));
        }
        self.position = Position { offset: body_offset + u64::from(header.body_bytes), previous: header.last };
        Ok(Some(header))
    }

    /// Decodes the batch that `advance` just passed, keeping the entries in `(after, through]`.
    pub fn decode(&mut self, header: &Header, after: Zxid, through: Zxid) -> Result<Batch> {
        let offset = self.position.offset - u64::from(header.body_bytes);
        let entries =
            self.bytes(offset, header.body_bytes as usize)?.and_then(|body| batch::decode_entries(header, body));
        let mut entries = entries.ok_or_else(|| self.file.corrupt(format!("bad entries at byte {offset}")))?;
        entries.truncate(entries.partition_point(|entry| entry.zxid <= through));
        let skipped = entries.partition_point(|entry| entry.zxid <= after);
        let previous = entries.drain(..skipped).next_back().map_or(header.previous, |entry| entry.zxid);
        Ok(Batch { previous, entries, committed: header.committed.min(through) })
    }
}

/// Reads the entries after a zxid, across segments.
pub(crate) struct Cursor {
    /// Those not yet opened, last first.
    later: Vec<Segment>,
    scanner: Scanner,
    reached: Zxid,
    through: Zxid,
    /// Where the batch that was returned last begins.
    pub bookmark: (u64, Position),
}

impl Cursor {
    /// `bookmarks` only save scanning a segment from its start.
    pub fn open(
        layout: &Layout,
        log: &[Segment],
        after: Zxid,
        through: Zxid,
        bookmarks: &[(u64, Position)],
    ) -> Result<Self> {
        let Some(first) = log.iter().rposition(|segment| segment.previous <= after) else {
            return Err(Error::corrupt(&layout.log, format!("the log does not reach back to entry {after}")));
        };
        let mut scanner = Scanner::open(layout, log[first].name())?;
        for &(number, position) in bookmarks {
            if number == log[first].number && position.previous <= after && position.offset > scanner.position.offset {
                scanner.position = position;
            }
        }
        let bookmark = (log[first].number, scanner.position);
        Ok(Self { later: log[first + 1..].iter().rev().copied().collect(), scanner, reached: after, through, bookmark })
    }

    pub fn next(&mut self, layout: &Layout) -> Result<Option<Batch>> {
        while self.reached < self.through {
            let successor = self.later.last().copied();
            if let Some(successor) = successor.filter(|successor| successor.previous == self.reached) {
                self.scanner = Scanner::open(layout, successor.name())?;
                self.later.pop();
                continue;
            }
            let limit = successor.map_or(self.through, |successor| successor.previous.min(self.through));
            let start = self.scanner.position;
            let Some(header) = self.scanner.advance()? else { return Err(self.gap()) };
            if header.last <= self.reached {
                continue;
            }
            let batch = self.scanner.decode(&header, self.reached, limit)?;
            if batch.previous != self.reached {
                return Err(self.gap());
            }
            self.reached = batch.entries.last().map_or(self.reached, |entry| entry.zxid);
            if header.last > limit && self.reached != limit {
                return Err(self.gap());
            }
            self.bookmark = (self.scanner.segment.number, start);
            return Ok(Some(batch));
        }
        Ok(None)
    }

    fn gap(&self) -> Error {
        self.scanner.file.corrupt(format!("what follows entry {} is damaged or missing", self.reached))
    }
}
