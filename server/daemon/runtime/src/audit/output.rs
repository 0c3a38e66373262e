//! Writes formatted lines, on a thread of its own. An output that stalls then holds only those lines, and not the
//! entries that they came from, whose values may be large.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Context;
use tracing::{error, info};

/// How long a burst of lines waits for an output that is only slow.
const SLOW_OUTPUT_TIMEOUT: Duration = Duration::from_millis(250);

pub struct Output {
    /// Lines, and how many events they stand for.
    blocks: mpsc::Sender<(Vec<u8>, u64)>,
    thread: JoinHandle<()>,
    counts: Arc<Counts>,
    max_queued_bytes: usize,
    is_stalled: bool,
}

#[derive(Default)]
struct Counts {
    queued_bytes: AtomicUsize,
    lost_events: AtomicU64,
}

impl Output {
    /// To standard output, if there is no path.
    pub fn start(path: Option<&Path>, max_queued_bytes: usize) -> anyhow::Result<Self> {
        let named = |path: &Path| {
            let file = open(path).with_context(|| format!("quorate.audit.file: cannot open {}", path.display()));
            file.map(|file| (path.to_owned(), file))
        };
        let mut sink = Sink { file: path.map(named).transpose()?, is_failing: false };
        let ((blocks, queue), counts) = (mpsc::channel::<(Vec<u8>, u64)>(), Arc::<Counts>::default());
        let shared = counts.clone();
        let thread = thread::Builder::new().name("audit-output".into()).spawn(move || {
            for (lines, events) in queue {
                if !sink.write(&lines) {
                    shared.lost_events.fetch_add(events, Relaxed);
                }
                shared.queued_bytes.fetch_sub(lines.len(), Relaxed);
            }
        })?;
        Ok(Self { blocks, thread, counts, max_queued_bytes, is_stalled: false })
    }

    pub fn send(&mut self, lines: &[u8], events: u64) {
        let (started, is_full) = (Instant::now(), || self.counts.queued_bytes.load(Relaxed) >= self.max_queued_bytes);
        while is_full() && !self.is_stalled && started.elapsed() < SLOW_OUTPUT_TIMEOUT {
            thread::sleep(Duration::from_millis(1));
        }
        self.is_stalled = is_full();
        if self.is_stalled {
            self.counts.lost_events.fetch_add(events, Relaxed);
        } else {
            self.counts.queued_bytes.fetch_add(lines.len(), Relaxed);
            self.blocks.send((lines.to_vec(), events)).expect("a panic ends the process");
        }
    }

    /// The events that were sent, and not written, since the last call.
    pub fn take_lost(&self) -> u64 {
        self.counts.lost_events.swap(0, Relaxed)
    }

    /// Blocks until what is queued is written.
    pub fn close(self) {
        drop(self.blocks);
        self.thread.join().expect("a panic ends the process");
    }
}

struct Sink {
    file: Option<(PathBuf, File)>,
    is_failing: bool,
}

impl Sink {
    fn write(&mut self, lines: &[u8]) -> bool {
        let written = self.try_write(lines);
        match (std::mem::replace(&mut self.is_failing, written.is_err()), written) {
            (false, Err(error)) => error!(%error, "cannot write the audit trail; events are counted and dropped"),
            (true, Ok(())) => info!("the audit trail is being written again"),
            _ => {}
        }
        !self.is_failing
    }

    fn try_write(&mut self, lines: &[u8]) -> io::Result<()> {
        let Some((path, file)) = &mut self.file else { return io::stdout().write_all(lines) };
        // A file that has been rotated away is replaced, with no signal needed.
        if fs::metadata(&path).map(|named| named.ino()).ok() != Some(file.metadata()?.ino()) {
            *file = open(path)?;
        }
        // A write that failed may have left half a line.
        file.write_all(if self.is_failing { b"\n" } else { b"" })?;
        file.write_all(lines)
    }
}

fn open(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o640).open(path)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn what_a_stalled_output_has_no_room_for_is_counted() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("pipe");
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        let reading = thread::spawn({
            let path = path.clone();
            move || File::open(path).unwrap()
        });
        let mut output = Output::start(Some(&path), 2 << 20).unwrap();
        let mut reader = reading.join().unwrap();

        // Each is more than a pipe holds.
        (0..10).for_each(|_| output.send(&vec![b'x'; 3 << 19], 5));

        assert_eq!(output.take_lost(), 8 * 5);
        let closing = thread::spawn(|| output.close());
        assert_eq!(reader.read_to_end(&mut Vec::new()).unwrap(), 2 * (3 << 19));
        closing.join().unwrap();
    }
}
