//! Writing the active segment, which is the newest file of the log.

use quorate_zab::{Entry, Zxid};

use crate::batch::{self, HEADER_BYTES, Header};
use crate::layout::{Layout, NamedFile};
use crate::record::Record;
use crate::segment::{Position, Scanner, Segment};
use crate::sync_mark::SyncedPosition;
use crate::torn_write::Tail;
use crate::{Options, Result};

pub(crate) struct ActiveSegment {
    pub segment: Segment,
    file: NamedFile,
    /// The end of the synced batches.
    pub end: Position,
    /// From `end` to here, the file holds zeros.
    size: u64,
    /// Room for a header, then the entries of the next batch.
    buffer: Vec<u8>,
    /// The last entry, buffered ones included.
    pub last: Zxid,
    committed: Zxid,
}

/// The newest segment as a previous run left it.
pub(crate) struct ScannedSegment {
    scanner: Scanner,
    last_batch_offset: u64,
    pub tail: Tail,
}

impl ScannedSegment {
    pub fn scan(layout: &Layout, segment: &Segment) -> Result<Self> {
        let mut scanner = Scanner::open(layout, segment.name())?;
        let mut last_batch_offset = scanner.position.offset;
        while let Some(header) = scanner.advance()? {
            last_batch_offset = scanner.position.offset - HEADER_BYTES as u64 - u64::from(header.body_bytes);
        }
        Ok(Self { tail: scanner.tail()?, scanner, last_batch_offset })
    }

    pub fn last(&self) -> Zxid {
        self.scanner.position.previous
    }

    /// Cuts off a damaged tail and makes the rest durable.
    pub fn resume(self, options: &Options) -> Result<ActiveSegment> {
        let Scanner { segment, file, position: end, .. } = self.scanner;
        // After a failed sync, Linux serves the lost bytes from its cache and lets the next sync succeed without them.
        // Only the last batch can be in that state, so it is written again, which makes the next sync really store it.
        let last_batch = file.read(self.last_batch_offset, (end.offset - self.last_batch_offset) as usize)?;
        file.write(self.last_batch_offset, &last_batch)?;
        file.truncate(end.offset)?;
        let mut active = ActiveSegment::new(segment, file, end);
        // This also keeps a member whose disk is still full from rejoining only to fail again.
        active.preallocate(end.offset, options)?;
        active.file.sync()?;
        Ok(active)
    }
}

impl ActiveSegment {
    fn new(segment: Segment, file: NamedFile, end: Position) -> Self {
        let buffer = vec![0; HEADER_BYTES];
        Self { segment, file, end, size: end.offset, buffer, last: end.previous, committed: Zxid::ZERO }
    }

    pub fn create(layout: &Layout, segment: Segment) -> Result<Self> {
        let header = segment.encode();
        let file = layout.write_atomically(layout.path(segment.name()), |_| header.clone())?;
        Ok(Self::new(segment, file, Position { offset: header.len() as u64, previous: segment.previous }))
    }

    pub fn synced_position(&self) -> SyncedPosition {
        SyncedPosition { generation: self.segment.generation, segment: self.segment.number, last: self.end.previous }
    }

    pub fn buffer_entry(&mut self, entry: &Entry, committed: Zxid) {
        assert!(entry.zxid > self.last, "entry {} cannot follow {}", entry.zxid, self.last);
        batch::encode_entry(entry, &mut self.buffer);
        self.last = entry.zxid;
        self.committed = self.committed.max(committed.min(entry.zxid));
    }

    pub fn buffered_bytes(&self) -> usize {
        self.buffer.len() - HEADER_BYTES
    }

    /// Overwriting zeros changes neither the file's size nor its extents, so `fdatasync` skips the file system's
    /// journal.
    fn preallocate(&mut self, beyond: u64, options: &Options) -> Result<()> {
        let size = beyond + options.preallocate_bytes as u64;
        self.file.write(self.size, &vec![0; (size - self.size) as usize])?;
        self.size = size;
        Ok(())
    }

    /// Writes and syncs what was buffered. Returns whether there was anything.
    pub fn flush(&mut self, options: &Options) -> Result<bool> {
        if self.buffered_bytes() == 0 {
            return Ok(false);
        }
        let body = &self.buffer[HEADER_BYTES..];
        let header = Header {
            previous: self.end.previous,
            last: self.last,
            committed: self.committed,
            body_bytes: u32::try_from(body.len()).expect("batches and entries are limited in size"),
            body_checksum: crc32fast::hash(body),
        };
        header.encode(self.segment.salt, self.end.offset, &mut self.buffer);
        let end = self.end.offset + self.buffer.len() as u64;
        // For large batches, writing everything twice would cost more than the journal does.
        if end > self.size && self.buffer.len() <= options.preallocate_bytes / 8 {
            self.preallocate(end, options)?;
        }
        if let Err(error) = self.file.write(self.end.offset, &self.buffer) {
            // Nobody was told of this batch. If its remains stay, the next start cuts them off.
            let _ = self.file.truncate(self.end.offset);
            return Err(error);
        }
        self.file.sync()?;
        self.end = Position { offset: end, previous: self.last };
        self.size = self.size.max(end);
        self.buffer.truncate(HEADER_BYTES);
        Ok(true)
    }
}
