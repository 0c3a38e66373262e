//! The member's disk work, none of which runs on the member's thread.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Instant, SystemTime};

use quorate_member::{Input, Snapshot, log_archive_gap, log_space_purge};
use quorate_storage::{Error, Purged, Store, StoreHandle};
use quorate_zab::{Entry, Read, ReadOutcome, StreamId, Write, WriteId};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::spawn_blocking;
use tracing::{info, warn};

use crate::process_metrics::{millis, record};
use crate::server::{Server, StoredSnapshot};

/// Free space is checked whenever this much has been logged, and in the event loop's periodic maintenance.
const BYTES_BETWEEN_SPACE_CHECKS: usize = 2 << 20;

/// After an error the store is of no more use.
pub type Completion = Result<Input, Error>;

/// ZAB's windows bound both queues.
pub struct DiskWorker {
    server: Server,
    store_handle: StoreHandle,
    /// The writes of this turn, which reach the log's thread together.
    unsubmitted: Vec<(WriteId, Write)>,
    writes: mpsc::Sender<Vec<(WriteId, Write)>>,
    writer: JoinHandle<()>,
    done: UnboundedSender<Completion>,
    logged_bytes: usize,
    is_making_room: Arc<AtomicBool>,
}

impl DiskWorker {
    pub fn start(server: Server, store: Store) -> std::io::Result<(Self, UnboundedReceiver<Completion>)> {
        let (writes, queue) = mpsc::channel();
        let (done, completions) = unbounded_channel();
        let store_handle = store.handle();
        let writer = thread::Builder::new().name("log".into()).spawn({
            let (server, done) = (server.clone(), done.clone());
            move || {
                if let Err(error) = write_log(&server, store, &queue, &done) {
                    let _ = done.send(Err(error));
                }
            }
        })?;
        Ok((
            Self {
                server,
                store_handle,
                unsubmitted: Vec::new(),
                writes,
                writer,
                done,
                logged_bytes: 0,
                is_making_room: Arc::default(),
            },
            completions,
        ))
    }

    pub fn write(&mut self, write_id: WriteId, write: Write) {
        if let Write::Append { entries, .. } = &write {
            self.logged_bytes += entries.iter().map(Entry::memory_bytes).sum::<usize>();
            self.server.count_unsynced(|unsynced| {
                unsynced.depth += entries.len() as u64;
                unsynced.entered += entries.len() as u64;
            });
        }
        if self.logged_bytes >= BYTES_BETWEEN_SPACE_CHECKS {
            self.make_room();
        }
        self.unsubmitted.push((write_id, write));
    }

    pub fn submit(&mut self) {
        if !self.unsubmitted.is_empty() {
            // If the writer has failed, its report is on the way.
            let _ = self.writes.send(std::mem::take(&mut self.unsubmitted));
        }
    }

    pub fn read(&self, stream: StreamId, read: Read) {
        let (store_handle, done) = (self.store_handle.clone(), self.done.clone());
        spawn_blocking(move || {
            let _ = done.send(match store_handle.read(&read) {
                Ok(outcome) => Ok(Input::Read { stream, outcome }),
                Err(error) if error.is_corruption() => Err(error),
                Err(error) => {
                    warn!(%error, "cannot read history for a follower");
                    Ok(Input::Read { stream, outcome: ReadOutcome::Missing })
                }
            });
        });
    }

    /// Stores a snapshot that the member asked for.
    pub fn store_scheduled_snapshot(&self, snapshot: Snapshot) {
        let done = self.done.clone();
        self.store_snapshot(snapshot, move |result| {
            drop(done.send(Ok(Input::SnapshotFinished { stored: result.is_ok() })))
        });
    }

    pub fn store_snapshot(
        &self,
        snapshot: Snapshot,
        then: impl FnOnce(Result<StoredSnapshot, Error>) + Send + 'static,
    ) {
        let (server, store_handle) = (self.server.clone(), self.store_handle.clone());
        spawn_blocking(move || {
            let (zxid, started) = (snapshot.checkpoint.zxid, Instant::now());
            let result = store_handle.write_snapshot(&snapshot.checkpoint, |out| snapshot.encode(out));
            // Until it is dropped, the live tree copies whatever it changes.
            drop(snapshot);
            match &result {
                Ok(bytes) => {
                    let took_ms = millis(started.elapsed());
                    info!(%zxid, bytes, took_ms, "wrote a snapshot");
                    let mut metrics = server.metrics_mut();
                    record(&mut metrics.snapshot_ms, took_ms);
                    metrics.last_snapshot = Some((zxid, SystemTime::now()));
                }
                Err(Error::Closed) => {}
                Err(error) => warn!(%zxid, %error, "cannot write a snapshot"),
            }
            // An hour's writes may be more than the disk holds, so purging does not wait for its interval.
            purge(&server, &store_handle);
            then(result.map(|bytes| StoredSnapshot { zxid, bytes }));
        });
    }

    pub fn purge(&self) {
        let (server, store_handle) = (self.server.clone(), self.store_handle.clone());
        spawn_blocking(move || purge(&server, &store_handle));
    }

    pub fn make_room(&mut self) {
        self.logged_bytes = 0;
        let Some(shared) = self.server.shared() else { return };
        if self.is_making_room.swap(true, Ordering::AcqRel) {
            return;
        }
        let (store_handle, done, is_making_room) =
            (self.store_handle.clone(), self.done.clone(), self.is_making_room.clone());
        let server = self.server.clone();
        spawn_blocking(move || {
            let count = |purged: &Purged| {
                let mut metrics = server.metrics_mut();
                metrics.forced_purges += u64::from(purged.files > 0);
                metrics.unarchived_purges += u64::from(purged.unarchived_after.is_some());
            };
            match store_handle.make_room(shared.snapshot_bytes()).map(log_space_purge).inspect(count) {
                Ok(purged) if purged.wants_snapshot => drop(done.send(Ok(Input::SnapshotWanted))),
                Ok(_) | Err(Error::Closed) => {}
                Err(error) => warn!(%error, "cannot free disk space"),
            }
            is_making_room.store(false, Ordering::Release);
        });
    }

    /// Blocks until the queued writes are done and the directories are unlocked.
    pub fn close(mut self) {
        self.submit();
        drop(self.writes);
        self.writer.join().expect("a panic ends the process");
        // A writer that failed has left some behind.
        self.server.count_unsynced(|unsynced| unsynced.depth = 0);
    }
}

/// Group commit: whatever arrives during one sync forms the next batch.
fn write_log(
    server: &Server,
    mut store: Store,
    queue: &mpsc::Receiver<Vec<(WriteId, Write)>>,
    done: &UnboundedSender<Completion>,
) -> Result<(), Error> {
    while let Ok(mut batch) = queue.recv() {
        batch.extend(queue.try_iter().flatten());
        let (started, mut last, mut entries) = (Instant::now(), WriteId::default(), 0);
        for (write_id, write) in batch {
            store.write(&write)?;
            last = write_id;
            if let Write::Append { entries: appended, .. } = &write {
                entries += appended.len() as u64;
            }
        }
        store.sync()?;
        let _ = done.send(Ok(Input::Written(last)));

        let took = started.elapsed();
        if entries > 0 {
            server.count_unsynced(|unsynced| unsynced.depth -= entries);
            let mut metrics = server.metrics_mut();
            metrics.sync_us.record(took.as_micros() as u64);
            record(&mut metrics.sync_entries, entries);
        }
        if took > server.settings().storage.slow_sync_warning {
            server.metrics_mut().slow_syncs += 1;
            warn!(took_ms = millis(took), entries, "syncing the log was slow");
        }
    }
    // If this fails, the next start treats the stop as a crash, which is safe.
    if let Err(error) = store.close() {
        warn!(%error, "cannot record the clean stop");
    }
    Ok(())
}

fn purge(server: &Server, store_handle: &StoreHandle) {
    let storage = &server.settings().storage;
    if storage.purge_interval.is_some() {
        let count =
            |purged: &Purged| server.metrics_mut().unarchived_purges += u64::from(purged.unarchived_after.is_some());
        match store_handle.purge(storage.retain_snapshots).inspect(count).map(|purged| log_archive_gap(purged).files) {
            Ok(0) | Err(Error::Closed) => {}
            Ok(files) => info!(files, "purged old snapshots and log"),
            Err(error) => warn!(%error, "cannot purge"),
        }
    }
}
