//! A lock holder that reads slowly, and otherwise behaves as the usual clients do.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use quorate_wire::{AddWatchMode, ConnectRequest, CreateMode, ReplyHeader, Request, xid};
use socket2::{Domain, Socket, Type};

use super::client::create;
use super::{WAIT_TIMEOUT, wait_until};

pub const LOCK: &str = "/lock";
pub const TIMEOUT: Duration = Duration::from_secs(6);
const STEP: Duration = Duration::from_millis(10);

#[derive(Clone, Copy)]
pub struct ReadBehaviour {
    pub bytes_per_second: usize,
    /// Set, so that no test depends on how the kernel tunes it.
    pub receive_buffer_bytes: usize,
    /// The C client sends no ping while it waits for a reply.
    pub pings: bool,
}

pub struct SlowHolder {
    read_bytes: Arc<AtomicUsize>,
    stop: Arc<AtomicBool>,
    /// Returns when it noticed a disconnection, if it did.
    thread: JoinHandle<Option<Instant>>,
}

impl SlowHolder {
    /// Takes the lock, watches the whole tree, and sends `requests` without waiting for their replies.
    pub fn start<S: Read + Write + Send + 'static>(
        address: SocketAddr,
        wrap: impl FnOnce(TcpStream) -> S,
        behaviour: ReadBehaviour,
        requests: &[Request],
    ) -> Self {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None).unwrap();
        socket.set_recv_buffer_size(behaviour.receive_buffer_bytes).unwrap();
        socket.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        socket.connect(&address.into()).unwrap();
        let mut stream = wrap(socket.try_clone().unwrap().into());

        let mut bytes = Vec::new();
        ConnectRequest { timeout_ms: TIMEOUT.as_millis() as i32, ..ConnectRequest::default() }.encode(&mut bytes);
        create(LOCK, b"", CreateMode::Ephemeral).encode(1, &mut bytes);
        Request::AddWatch { path: "/".into(), mode: AddWatchMode::PersistentRecursive }.encode(2, &mut bytes);
        stream.write_all(&bytes).unwrap();
        read_frame(&mut stream);
        for _ in 0..2 {
            assert_eq!(ReplyHeader::decode(&read_frame(&mut stream)).unwrap().0.error, None);
        }
        bytes.clear();
        requests.iter().zip(3..).for_each(|(request, xid)| request.encode(xid, &mut bytes));
        stream.write_all(&bytes).unwrap();

        socket.set_read_timeout(Some(STEP)).unwrap();
        let (read_bytes, stop) = (Arc::<AtomicUsize>::default(), Arc::<AtomicBool>::default());
        let shared = (read_bytes.clone(), stop.clone());
        Self { read_bytes, stop, thread: thread::spawn(move || listen(stream, behaviour, &shared.0, &shared.1)) }
    }

    #[track_caller]
    pub fn await_reading(&self, bytes: usize) {
        wait_until("the holder has read enough", || {
            self.thread.is_finished() || self.read_bytes.load(Relaxed) >= bytes
        });
        assert!(!self.thread.is_finished(), "it was disconnected after {} bytes", self.read_bytes.load(Relaxed));
    }

    /// When it stopped believing itself connected.
    #[track_caller]
    pub fn await_disconnection(self) -> Instant {
        wait_until("the holder notices the disconnection", || self.thread.is_finished());
        self.thread.join().unwrap().unwrap()
    }

    #[track_caller]
    pub fn finish(self) {
        self.stop.store(true, Relaxed);
        assert_eq!(self.thread.join().unwrap(), None, "the holder was disconnected");
    }
}

fn listen(
    mut stream: impl Read + Write,
    behaviour: ReadBehaviour,
    read_bytes: &AtomicUsize,
    stop: &AtomicBool,
) -> Option<Instant> {
    let (mut ping, mut buffer) = (Vec::new(), vec![0; behaviour.bytes_per_second / 20]);
    Request::Ping.encode(xid::PING, &mut ping);
    let [mut heard_at, mut pinged_at, mut next_read] = [Instant::now(); 3];
    while !stop.load(Relaxed) {
        if behaviour.pings && pinged_at.elapsed() >= Duration::from_secs(1) {
            pinged_at = Instant::now();
            if stream.write_all(&ping).and_then(|()| stream.flush()).is_err() {
                return Some(pinged_at);
            }
        }
        thread::sleep(next_read.saturating_duration_since(Instant::now()));
        match stream.read(&mut buffer) {
            Ok(count @ 1..) => {
                read_bytes.fetch_add(count, Relaxed);
                heard_at = Instant::now();
                next_read += Duration::from_secs_f64(count as f64 / behaviour.bytes_per_second as f64);
            }
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                next_read = Instant::now();
                let gives_up_at = heard_at + TIMEOUT * 2 / 3;
                if next_read >= gives_up_at {
                    return Some(gives_up_at);
                }
            }
            Ok(_) | Err(_) => return Some(Instant::now()),
        }
    }
    None
}

fn read_frame(stream: &mut impl Read) -> Vec<u8> {
    let mut length = [0; 4];
    stream.read_exact(&mut length).unwrap();
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame).unwrap();
    frame
}
