//! A disk on which a write is either pending or durable.

use std::collections::VecDeque;

use quorate_zab::{Checkpoint, Chunk, Entry, Epochs, Identity, Read, ReadOutcome, Write, WriteId, Zxid};

#[derive(Clone)]
pub struct Disk {
    pub identity: Identity,
    pub epochs: Epochs,
    /// The checkpoint, and the payloads delivered up to it.
    pub snapshot: (Checkpoint, Vec<String>),
    pub log: Vec<Entry>,
    pub committed: Zxid,
    pub pending: VecDeque<(WriteId, Write)>,
    staged: Vec<u8>,
}

impl Disk {
    pub fn new(identity: Identity) -> Self {
        Self {
            identity,
            epochs: Epochs::default(),
            snapshot: Default::default(),
            log: Vec::new(),
            committed: Zxid::ZERO,
            pending: VecDeque::new(),
            staged: Vec::new(),
        }
    }

    pub fn last(&self) -> Zxid {
        self.log.last().map_or(self.snapshot.0.zxid, |entry| entry.zxid)
    }

    pub fn complete_one(&mut self) -> Option<WriteId> {
        let (write_id, write) = self.pending.pop_front()?;
        match write {
            Write::Append { previous, entries, committed } => {
                assert_eq!(previous, self.last());
                self.log.extend(entries);
                self.committed = committed;
            }
            Write::Truncate { after } => self.log.retain(|entry| entry.zxid <= after),
            Write::SaveEpochs(epochs) => self.epochs = epochs,
            Write::StageSnapshot { offset, bytes } => {
                self.staged.truncate(offset as usize);
                self.staged.extend(bytes);
            }
            Write::InstallSnapshot { .. } => {
                self.snapshot = quorate_zab::decode(&self.staged).unwrap();
                self.log.clear();
            }
        }
        Some(write_id)
    }

    pub fn read(&self, read: Read) -> ReadOutcome {
        match read {
            Read::Entries { after, through, .. } => {
                if after != self.snapshot.0.zxid && !self.log.iter().any(|entry| entry.zxid == after) {
                    return ReadOutcome::Missing;
                }
                let wanted = self.log.iter().filter(|entry| after < entry.zxid && entry.zxid <= through);
                ReadOutcome::Entries(wanted.take(3).cloned().collect())
            }
            Read::Snapshot { offset, .. } => {
                let mut file = Vec::new();
                quorate_zab::encode(&self.snapshot, &mut file);
                let end = file.len().min(offset as usize + 40);
                let bytes = file[offset as usize..end].to_vec().into();
                ReadOutcome::Snapshot(Chunk { zxid: self.snapshot.0.zxid, offset, bytes, last: end == file.len() })
            }
        }
    }
}
