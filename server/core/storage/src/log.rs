//! Writing the newest segment.

use quorate_zab::{Entry, Zxid};

use crate::batch::{self, HEADER_BYTES, Header};
use crate::layout::{Handle, Layout};
use crate::mark::Progress;
use crate::record::Record;
use crate::segment::{Position, Scanner, Segment};
use crate::tail::Tail;
use crate::{Options, Result};

pub(crate) struct Head {
    pub segment: Segment,
    file: Handle,
    /// The end of the synced batches.
    pub end: Position,
    /// From `end` to here, the file holds zeros.
    size: u64,
    /// Room for a header, then the entries of the batch being gathered.
    buffer: Vec<u8>,
    /// The last entry, gathered ones included.
    pub last: Zxid,
    committed: Zxid,
}

/// The newest segment as a previous run left it.
pub(crate) struct Survey {
    scanner: Scanner,
    last_batch_offset: u64,
    pub tail: Tail,
}

impl Survey {
    pub fn take(layout: &Layout, segment: &Segment) -> Result<Self> {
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
    pub fn resume(self, options: &Options) -> Result<Head> {
        let Scanner { segment, file, position: end, .. } = self.scanner;
        // After a failed sync, Linux serves the lost bytes from its cache and lets the next sync succeed without
        // them. Only the last batch can be in that state, and writing it anew is what makes the next sync mean it.
        let last_batch = file.read(self.last_batch_offset, (end.offset - self.last_batch_offset) as usize)?;
        file.write(self.last_batch_offset, &last_batch)?;
        file.truncate(end.offset)?;
        let mut head = Head::new(segment, file, end);
        // This also keeps a member whose disk is still full from rejoining only to fail again.
        head.prepare(end.offset, options)?;
        head.file.sync()?;
        Ok(head)
    }
}

impl Head {
    fn new(segment: Segment, file: Handle, end: Position) -> Self {
        let buffer = vec![0; HEADER_BYTES];
        Self { segment, file, end, size: end.offset, buffer, last: end.previous, committed: Zxid::ZERO }
    }

    pub fn create(layout: &Layout, segment: Segment) -> Result<Self> {
        let header = segment.encode();
        let file = layout.write_atomically(layout.path(segment.name()), |_| header.clone())?;
        Ok(Self::new(segment, file, Position { offset: header.len() as u64, previous: segment.previous }))
    }

    pub fn progress(&self) -> Progress {
        Progress { generation: self.segment.generation, segment: self.segment.number, last: self.end.previous }
    }

    pub fn gather(&mut self, entry: &Entry, committed: Zxid) {
        assert!(entry.zxid > self.last, "entry {} cannot follow {}", entry.zxid, self.last);
        batch::encode_entry(entry, &mut self.buffer);
        self.last = entry.zxid;
        self.committed = self.committed.max(committed.min(entry.zxid));
    }

    pub fn gathered_bytes(&self) -> usize {
        self.buffer.len() - HEADER_BYTES
    }

    /// Overwriting zeros changes neither the file's size nor its extents, so `fdatasync` skips the journal.
    fn prepare(&mut self, beyond: u64, options: &Options) -> Result<()> {
        let size = beyond + options.prepare_bytes as u64;
        self.file.write(self.size, &vec![0; (size - self.size) as usize])?;
        self.size = size;
        Ok(())
    }

    /// Writes and syncs what was gathered. Returns whether there was anything.
    pub fn flush(&mut self, options: &Options) -> Result<bool> {
        if self.gathered_bytes() == 0 {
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
        if end > self.size && self.buffer.len() <= options.prepare_bytes / 8 {
            self.prepare(end, options)?;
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
