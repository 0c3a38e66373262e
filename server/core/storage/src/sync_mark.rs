//! The sync mark, in the file `mark`: how far the log was synced, and whether the directories are the ones that the
//! last run wrote.
//!
//! It is in the log's directory, and is recreated at each start and at a clean stop. In between, its position is
//! overwritten after each sync of the log and before anything is acknowledged. That write is not synced, which would
//! double the cost of a commit. It survives a crash of the process, and after a power loss the mark is merely behind
//! the log.

use bytes::{Buf, BufMut};
use quorate_zab::{DiskId, Zxid};
use serde::{Deserialize, Serialize};

use crate::layout::{Generation, Layout, NamedFile, SECTOR_BYTES};
use crate::record::Record;
use crate::state::State;
use crate::{Error, Result};

const NAME: &str = "mark";
const POSITION_BYTES: usize = 24;

#[derive(Serialize, Deserialize)]
struct Header {
    disk: DiskId,
    /// The fingerprint of the mark's own file.
    fingerprint: u64,
    /// The same as in the state file, which is saved next.
    open_count: u64,
}

impl Record for Header {
    const MAGIC: &[u8; 8] = b"QUORMARK";
}

/// The end of the synced log.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SyncedPosition {
    pub generation: Generation,
    pub segment: u64,
    pub last: Zxid,
}

impl SyncedPosition {
    fn encode(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(POSITION_BYTES);
        bytes.put_u32_le(self.generation);
        bytes.put_u64_le(self.segment);
        bytes.put_u64_le(self.last.0);
        bytes.put_u32_le(crc32fast::hash(&bytes));
        bytes
    }

    fn read(file: &NamedFile) -> Result<Self> {
        let bytes = file.read(SECTOR_BYTES as u64, POSITION_BYTES)?;
        let (mut fields, mut checksum) = bytes.split_at(POSITION_BYTES - 4);
        if crc32fast::hash(fields) != checksum.get_u32_le() {
            return Err(file.corrupt("it fails its checksum"));
        }
        Ok(Self { generation: fields.get_u32_le(), segment: fields.get_u64_le(), last: Zxid(fields.get_u64_le()) })
    }
}

/// What the mark says of the log.
#[derive(Default)]
pub(crate) struct MarkContents {
    pub synced: Option<SyncedPosition>,
    /// The log's directory is not known to be the one that was last written.
    pub is_copy: bool,
}

impl MarkContents {
    pub fn read(layout: &Layout, state: &State) -> Result<Self> {
        // The first release keeps no mark, so a mark that is left from before it ran says nothing about what it wrote.
        if state.extension.open_count == 0 {
            return Ok(Self::default());
        }
        let read = || -> Result<Self> {
            let file = layout.open(layout.log.join(NAME))?;
            let (header, _) = Header::read(&file, 0)?;
            let is_ours = header.disk == state.identity.disk;
            // This is more likely a wrong setting than a restored volume, and may affect every member, so it is an
            // error.
            if is_ours && header.open_count < state.extension.open_count {
                return Err(Error::StaleLog { data: layout.configured_path(&layout.data), mark: file.path });
            }
            let synced = Some(SyncedPosition::read(&file)?).filter(|it| is_ours && it.generation == state.generation);
            let is_current = (state.extension.open_count..=state.extension.open_count + 1).contains(&header.open_count);
            let is_original = is_ours && is_current && header.fingerprint == file.fingerprint()?;
            Ok(Self { synced, is_copy: !is_original })
        };
        match read() {
            Err(error @ Error::Io { .. }) if !error.is_not_found() => Err(error),
            Err(error @ (Error::Newer { .. } | Error::StaleLog { .. })) => Err(error),
            outcome => Ok(outcome.unwrap_or(Self { is_copy: true, ..Self::default() })),
        }
    }
}

pub(crate) struct SyncMark(NamedFile);

impl SyncMark {
    pub fn create(layout: &Layout, state: &State, synced: SyncedPosition) -> Result<Self> {
        let contents = |fingerprint| {
            let mut bytes =
                Header { disk: state.identity.disk, fingerprint, open_count: state.extension.open_count }.encode();
            bytes.resize(SECTOR_BYTES, 0);
            [bytes, synced.encode()].concat()
        };
        layout.write_atomically(layout.log.join(NAME), contents).map(Self)
    }

    pub fn advance(&self, synced: SyncedPosition) -> Result<()> {
        self.0.write(SECTOR_BYTES as u64, &synced.encode())
    }
}
