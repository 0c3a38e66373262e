//! Streams a snapshot to a reader of any speed.
//!
//! Until it is encoded, a snapshot keeps alive every value that clients replace. Once those are too many, the rest of
//! it goes to a file at the disk's speed, and the reader gets it from there.

use std::fs::File;
use std::io::{self, BufReader, Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use bytes::Bytes;
use quorate_member::Snapshot;
use tokio::runtime::Handle;
use tokio::sync::mpsc::{self, error::SendTimeoutError};

use super::IDLE_TIMEOUT;

/// A reader that has stopped must let go in the end. A store may be slow, though.
const STALL_TIMEOUT: Duration = IDLE_TIMEOUT.saturating_mul(10);
const LOOK_INTERVAL: Duration = Duration::from_millis(20);
const CHUNK_BYTES: usize = 256 << 10;

/// Blocks. The file has no name, and lies in `directory`.
pub fn stream(snapshot: Snapshot, chunks: mpsc::Sender<Bytes>, runtime: Handle, directory: &Path) -> io::Result<()> {
    let mut out = Stream { chunks: &chunks, runtime: &runtime, spills: Some((&snapshot, directory)), file: None };
    snapshot.encode(&mut out)?;
    let Some(mut file) = out.file else { return Ok(()) };
    drop(snapshot);
    file.rewind()?;
    let mut out = Stream { chunks: &chunks, runtime: &runtime, spills: None, file: None };
    io::copy(&mut BufReader::with_capacity(CHUNK_BYTES, file), &mut out).map(drop)
}

struct Stream<'a> {
    chunks: &'a mpsc::Sender<Bytes>,
    runtime: &'a Handle,
    spills: Option<(&'a Snapshot, &'a Path)>,
    file: Option<File>,
}

impl Write for Stream<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let started = Instant::now();
        while started.elapsed() < STALL_TIMEOUT {
            if let Some((_, directory)) = self.spills.take_if(|(snapshot, _)| snapshot.holds_up_writes()) {
                self.file = Some(tempfile::tempfile_in(directory)?);
            }
            if let Some(file) = &mut self.file {
                return file.write(bytes);
            }
            match self.runtime.block_on(self.chunks.send_timeout(Bytes::copy_from_slice(bytes), LOOK_INTERVAL)) {
                Ok(()) => return Ok(bytes.len()),
                Err(SendTimeoutError::Timeout(_)) => {}
                Err(SendTimeoutError::Closed(_)) => break,
            }
        }
        Err(io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
