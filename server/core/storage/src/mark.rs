//! The mark: how far the log was synced, and whether the directories are the ones that the last run wrote.
//!
//! It lies beside the log, and is made anew at each start and at a clean stop. In between, its progress is overwritten
//! after each sync of the log and before anything is acknowledged. That write is not synced, which would double the
//! cost of a commit: it outlives the process, and after a power loss the mark only says too little.

use bytes::{Buf, BufMut};
use quorate_zab::{DiskId, Zxid};
use serde::{Deserialize, Serialize};

use crate::layout::{Generation, Handle, Layout, SECTOR_BYTES};
use crate::record::Record;
use crate::state::State;
use crate::{Error, Result};

const NAME: &str = "mark";
const PROGRESS_BYTES: usize = 24;

#[derive(Serialize, Deserialize)]
struct Header {
    disk: DiskId,
    /// Of this very file.
    fingerprint: u64,
    /// As in the state, which is saved next.
    opening: u64,
}

impl Record for Header {
    const MAGIC: &[u8; 8] = b"QUORMARK";
}

/// The end of the synced log.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Progress {
    pub generation: Generation,
    pub segment: u64,
    pub last: Zxid,
}

impl Progress {
    fn encode(self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(PROGRESS_BYTES);
        bytes.put_u32_le(self.generation);
        bytes.put_u64_le(self.segment);
        bytes.put_u64_le(self.last.0);
        bytes.put_u32_le(crc32fast::hash(&bytes));
        bytes
    }

    fn read(file: &Handle) -> Result<Self> {
        let bytes = file.read(SECTOR_BYTES as u64, PROGRESS_BYTES)?;
        let (mut fields, mut checksum) = bytes.split_at(PROGRESS_BYTES - 4);
        if crc32fast::hash(fields) != checksum.get_u32_le() {
            return Err(file.corrupt("it fails its checksum"));
        }
        Ok(Self { generation: fields.get_u32_le(), segment: fields.get_u64_le(), last: Zxid(fields.get_u64_le()) })
    }
}

/// What the mark says of the log.
#[derive(Default)]
pub(crate) struct Evidence {
    pub progress: Option<Progress>,
    /// The log's directory is not known to be the one that was last written.
    pub is_copy: bool,
}

impl Evidence {
    pub fn gather(layout: &Layout, state: &State) -> Result<Self> {
        // The first release keeps no mark, and one that it leaves lying about says nothing of what it wrote.
        if state.extension.opening == 0 {
            return Ok(Self::default());
        }
        let read = || -> Result<Self> {
            let file = layout.open(layout.log.join(NAME))?;
            let (header, _) = Header::read(&file, 0)?;
            let is_ours = header.disk == state.identity.disk;
            // More likely a setting than a restored volume, and then the same on every member.
            if is_ours && header.opening < state.extension.opening {
                return Err(Error::StaleLog { data: layout.setting(&layout.data), mark: file.path });
            }
            let progress = Some(Progress::read(&file)?).filter(|it| is_ours && it.generation == state.generation);
            let is_current = (state.extension.opening..=state.extension.opening + 1).contains(&header.opening);
            let is_original = is_ours && is_current && header.fingerprint == file.fingerprint()?;
            Ok(Self { progress, is_copy: !is_original })
        };
        match read() {
            Err(error @ Error::Io { .. }) if !error.is_not_found() => Err(error),
            Err(error @ (Error::Newer { .. } | Error::StaleLog { .. })) => Err(error),
            outcome => Ok(outcome.unwrap_or(Self { is_copy: true, ..Self::default() })),
        }
    }
}

pub(crate) struct Mark(Handle);

impl Mark {
    pub fn create(layout: &Layout, state: &State, progress: Progress) -> Result<Self> {
        let contents = |fingerprint| {
            let mut bytes =
                Header { disk: state.identity.disk, fingerprint, opening: state.extension.opening }.encode();
            bytes.resize(SECTOR_BYTES, 0);
            [bytes, progress.encode()].concat()
        };
        layout.write_atomically(layout.log.join(NAME), contents).map(Self)
    }

    pub fn advance(&self, progress: Progress) -> Result<()> {
        self.0.write(SECTOR_BYTES as u64, &progress.encode())
    }
}
