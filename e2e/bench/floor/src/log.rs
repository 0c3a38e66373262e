//! Group commit: one `pwrite` and one `fdatasync` for all that has gathered. A position is a count of bytes.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex};

use mio::Waker;

/// The log is a ring that is written once beforehand. A sync then changes neither the file's size nor its extents, and
/// skips the file system's journal.
const RING_BYTES: u64 = 8 << 20;
const PAGE_BYTES: usize = 4096;
const UNPOISONED: &str = "no thread panics with the lock";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum SyncMode {
    /// The loop syncs, which saves two wake-ups and holds up reads
    Inline,
    /// A second thread syncs
    Thread,
}

pub struct LogFile {
    file: File,
    end: u64,
}

impl LogFile {
    fn create(path: &Path) -> io::Result<Self> {
        let file = File::create(path)?;
        // A larger write may be cached as one larger unit, all of which each later sync would have to go through.
        for offset in (0..RING_BYTES).step_by(PAGE_BYTES) {
            file.write_all_at(&[0; PAGE_BYTES], offset)?;
        }
        file.sync_all()?;
        Ok(Self { file, end: 0 })
    }

    fn append(&mut self, batch: &[u8]) -> io::Result<()> {
        self.file.write_all_at(batch, self.end % RING_BYTES)?;
        self.end += batch.len() as u64;
        self.file.sync_data()
    }
}

#[derive(Default)]
pub struct Shared {
    batch: Mutex<Vec<u8>>,
    filled: Condvar,
    synced: AtomicU64,
}

pub enum Log {
    Inline(LogFile),
    Thread(Arc<Shared>),
}

impl Log {
    pub fn create(path: &Path, mode: SyncMode, waker: Waker) -> io::Result<Self> {
        let file = LogFile::create(path)?;
        Ok(match mode {
            SyncMode::Inline => Self::Inline(file),
            SyncMode::Thread => {
                let shared = Arc::<Shared>::default();
                let log = Self::Thread(shared.clone());
                std::thread::spawn(move || {
                    if let Err(error) = sync_batches(file, &shared, &waker) {
                        eprintln!("cannot write the log: {error}");
                        std::process::exit(1);
                    }
                });
                log
            }
        })
    }

    pub fn append(&mut self, entries: &[u8]) -> io::Result<()> {
        match self {
            Self::Inline(file) => file.append(entries)?,
            Self::Thread(shared) => {
                shared.batch.lock().expect(UNPOISONED).extend_from_slice(entries);
                shared.filled.notify_one();
            }
        }
        Ok(())
    }

    pub fn synced(&self) -> u64 {
        match self {
            Self::Inline(file) => file.end,
            Self::Thread(shared) => shared.synced.load(Ordering::Acquire),
        }
    }
}

fn sync_batches(mut file: LogFile, shared: &Shared, waker: &Waker) -> io::Result<()> {
    let mut batch = Vec::new();
    loop {
        let waiting = shared.batch.lock().expect(UNPOISONED);
        std::mem::swap(&mut batch, &mut shared.filled.wait_while(waiting, |it| it.is_empty()).expect(UNPOISONED));
        file.append(&batch)?;
        batch.clear();
        shared.synced.store(file.end, Ordering::Release);
        waker.wake()?;
    }
}
