use std::io::Read as _;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use quorate_storage::{Disk, MemoryDisk, Options, Reader, Result, Store};
use quorate_zab::{
    Body, Checkpoint, Configuration, DiskId, EnsembleId, Entry, Epoch, Epochs, Identity, Level, Read, ReadOutcome,
    Write, Zxid,
};

/// What opening found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub identity: Identity,
    pub epochs: Epochs,
    pub snapshot: Option<Zxid>,
    /// The snapshot's entries, then the log's.
    pub history: Vec<Zxid>,
    pub committed: Zxid,
}

pub struct Machine<D = MemoryDisk> {
    pub disk: D,
    pub options: Options,
    pub next_disk_id: AtomicU64,
}

impl Machine {
    pub fn new(seed: u64) -> Self {
        let options = Options {
            log_directory: "/fast/log".into(),
            segment_bytes: 400,
            batch_bytes: 300,
            preallocate_bytes: 1024,
            ..Options::new("/var/data")
        };
        Self { disk: MemoryDisk::new(seed), options, next_disk_id: AtomicU64::new(1) }
    }

    pub fn paths(&self, prefix: &str) -> Vec<PathBuf> {
        let has_prefix = |path: &PathBuf| path.file_name().unwrap().to_str().unwrap().starts_with(prefix);
        self.disk.files().into_keys().filter(has_prefix).collect()
    }

    /// Flips a bit in the logged payload of that entry.
    pub fn corrupt_entry(&self, zxid: Zxid) {
        let text = payload(zxid);
        let found = self.disk.files().into_iter().find_map(|(path, bytes)| {
            Some((path, bytes.windows(text.len()).position(|window| window == text.as_bytes())?))
        });
        let (path, offset) = found.unwrap();
        self.disk.flip_bit(&path, offset).unwrap();
    }
}

impl<D: Disk + Clone + 'static> Machine<D> {
    pub fn shared(&self) -> Arc<dyn Disk> {
        Arc::new(self.disk.clone())
    }

    pub fn new_disk_id(&self) -> DiskId {
        DiskId(self.next_disk_id.fetch_add(1, Ordering::Relaxed))
    }

    pub fn open(&self) -> Result<(Store, Found)> {
        let mut recovery = Store::open(self.shared(), &self.options, self.new_disk_id())?;
        let (identity, epochs) = (recovery.identity(), recovery.epochs());
        let mut found = Found { identity, epochs, snapshot: None, history: Vec::new(), committed: Zxid::ZERO };
        if let Some(mut snapshot) = recovery.snapshot()? {
            let mut body = Vec::new();
            snapshot.read_to_end(&mut body).unwrap();
            found.history = body.chunks(8).map(|bytes| Zxid(u64::from_le_bytes(bytes.try_into().unwrap()))).collect();
            found.snapshot = Some(snapshot.checkpoint.zxid);
        }
        while let Some(batch) = recovery.next_batch()? {
            assert_eq!(batch.previous, found.history.last().copied().unwrap_or_default());
            for logged in batch.entries {
                assert!(matches!(logged.body, Body::Configuration(_)) || logged == entry(logged.zxid));
                found.history.push(logged.zxid);
            }
            found.committed = batch.committed;
        }
        Ok((recovery.finish()?, found))
    }

    pub fn read(&self) -> Result<Reader> {
        Reader::open(self.shared(), &self.options)
    }

    pub fn store(&self) -> Store {
        self.open().unwrap().0
    }

    pub fn found(&self) -> Found {
        self.open().unwrap().1
    }

    pub fn open_error(&self) -> quorate_storage::Error {
        self.open().map(|(_, found)| found).unwrap_err()
    }
}

pub fn zxid(epoch: u32, counter: u32) -> Zxid {
    Zxid::new(Epoch(epoch), counter)
}

pub fn zxids(epoch: u32, counters: std::ops::Range<u32>) -> Vec<Zxid> {
    counters.map(|counter| zxid(epoch, counter)).collect()
}

fn payload(zxid: Zxid) -> String {
    format!("the payload of {zxid}.")
}

pub fn entry(zxid: Zxid) -> Entry {
    Entry { zxid, body: Body::Payload(payload(zxid).into()) }
}

pub fn epochs(epoch: u32) -> Epochs {
    Epochs { accepted: Epoch(epoch), current: Epoch(epoch), ..Epochs::default() }
}

pub fn configuration(ensemble: u64) -> Arc<Configuration> {
    Arc::new(Configuration {
        ensemble: EnsembleId(ensemble),
        level: Level::FIRST,
        founded: true,
        version: zxid(1, 0),
        members: Default::default(),
        outgoing: None,
        preferred: Default::default(),
        request_tag: Default::default(),
    })
}

pub fn append(store: &mut Store, zxids: &[Zxid]) -> Result<()> {
    let previous = store.last();
    store.write(&Write::Append { previous, entries: zxids.iter().copied().map(entry).collect(), committed: previous })
}

/// One batch for each entry.
pub fn log(store: &mut Store, zxids: &[Zxid]) {
    for &zxid in zxids {
        append(store, &[zxid]).and_then(|()| store.sync()).unwrap();
    }
}

pub fn body(history: &[Zxid]) -> Vec<u8> {
    history.iter().flat_map(|zxid| zxid.0.to_le_bytes()).collect()
}

pub fn checkpoint(history: &[Zxid]) -> Checkpoint {
    Checkpoint { zxid: *history.last().unwrap(), configuration: None }
}

pub fn snapshot(store: &Store, history: &[Zxid]) -> Result<()> {
    store.handle().write_snapshot(&checkpoint(history), |writer| writer.write_all(&body(history))).map(drop)
}

/// The writes by which a follower receives a snapshot of that history.
pub fn transfer(history: &[Zxid], max_bytes: usize) -> Vec<Write> {
    let leader = Machine::new(0).store();
    snapshot(&leader, history).unwrap();
    let (mut writes, mut offset) = (Vec::new(), 0);
    loop {
        let outcome = leader.handle().read(&Read::Snapshot { zxid: None, offset, max_bytes }).unwrap();
        let ReadOutcome::Snapshot(chunk) = outcome else { panic!("the leader has a snapshot") };
        offset += chunk.bytes.len() as u64;
        writes.push(Write::StageSnapshot { offset: chunk.offset, bytes: chunk.bytes });
        if chunk.last {
            writes.push(Write::InstallSnapshot { zxid: chunk.zxid });
            return writes;
        }
    }
}

pub fn read(store: &Store, after: Zxid, max_bytes: usize) -> Result<Option<Vec<Zxid>>> {
    Ok(match store.handle().read(&Read::Entries { after, through: store.last(), max_bytes })? {
        ReadOutcome::Entries(entries) => Some(entries.iter().map(|entry| entry.zxid).collect()),
        _ => None,
    })
}
