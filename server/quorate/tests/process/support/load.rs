//! Writers that keep requests in flight while a test does harm.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::client::{Client, set};
use super::wait_until;

const IN_FLIGHT: usize = 8;

/// Sets one node over and over. Each reply must carry the next version, so no write is lost, repeated or reordered.
pub struct Writer {
    progress: Arc<Progress>,
    thread: JoinHandle<Option<Client>>,
}

#[derive(Default)]
struct Progress {
    acknowledged: AtomicI32,
    stop: AtomicBool,
}

impl Writer {
    pub fn start(address: SocketAddr, path: &str) -> Self {
        let mut client = Client::connect(address);
        client.create(path, "");
        let progress = Arc::<Progress>::default();
        let (path, shared) = (path.to_owned(), progress.clone());
        let thread = thread::spawn(move || {
            loop {
                // A write that fails may leave replies to be read.
                while client.in_flight() < IN_FLIGHT && !shared.stop.load(Relaxed) {
                    let _ = client.send(&set(&path, &[b'x'; 100]));
                }
                if client.in_flight() == 0 {
                    return Some(client);
                }
                let version = client.receive().ok()?.stat().version;
                assert_eq!(version, shared.acknowledged.fetch_add(1, Relaxed) + 1);
                // Tests run side by side, and need requests in flight rather than a busy machine.
                thread::sleep(Duration::from_millis(1));
            }
        });
        let writer = Self { progress, thread };
        writer.await_progress();
        writer
    }

    /// Waits for the acknowledgement of a write that is not sent yet.
    #[track_caller]
    pub fn await_progress(&self) {
        let goal = self.progress.acknowledged.load(Relaxed) + 2 * IN_FLIGHT as i32;
        wait_until("writes go on", || {
            assert!(!self.thread.is_finished(), "the writer's connection was cut");
            self.progress.acknowledged.load(Relaxed) >= goal
        });
    }

    /// Stops a writer whose connection must have survived, and returns its node's version.
    #[track_caller]
    pub fn finish(self) -> i32 {
        self.await_progress();
        self.progress.stop.store(true, Relaxed);
        assert!(self.thread.join().unwrap().is_some(), "the writer's connection was cut");
        self.progress.acknowledged.load(Relaxed)
    }

    /// Waits for the connection to end, and returns the last version acknowledged.
    pub fn await_cut(self) -> i32 {
        wait_until("the writer is cut off", || self.thread.is_finished());
        assert!(self.thread.join().unwrap().is_none());
        self.progress.acknowledged.load(Relaxed)
    }
}
