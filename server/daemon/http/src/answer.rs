//! Answers that may be large. Callers take turns, and an answer is made no faster than it is read, so neither a crowd
//! nor a caller that never reads can make the member hold much.

use std::io::{self, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

const CHUNK_BYTES: usize = 16 << 10;
/// A caller that reads nothing for this long loses its turn, and the rest of its answer.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);

/// Lets a few callers be served at once, in order of arrival.
#[derive(Clone)]
pub struct Turns(Arc<Semaphore>);

impl Turns {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Semaphore::new(count)))
    }

    pub async fn take(&self) -> Turn {
        Turn { _permit: self.0.clone().acquire_owned().await.expect("it is never closed") }
    }
}

pub struct Turn {
    _permit: OwnedSemaphorePermit,
}

impl Turn {
    /// Runs `work` away from the clients' threads. The turn lasts until that ends, even if the caller has left.
    pub async fn run<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> io::Result<(Self, T)> {
        Ok(spawn_blocking(move || (self, work())).await?)
    }

    /// Runs `write` away from the clients' threads, and returns once it has ended or filled a chunk.
    pub async fn answer(
        self,
        write: impl FnOnce(&mut Output) -> io::Result<()> + Send + 'static,
    ) -> io::Result<Answer> {
        let (chunks, mut receiver) = mpsc::channel(1);
        let mut output =
            Output { chunks, runtime: Handle::current(), unsent: Vec::new(), stall_timeout: STALL_TIMEOUT };
        let writing = spawn_blocking(move || {
            let _turn = self;
            write(&mut output)?;
            output.await_reader(|| false)?;
            io::Result::Ok(Bytes::from(output.unsent))
        });
        let Some(first) = receiver.recv().await else { return writing.await?.map(Answer::Whole) };
        let sent = stream::iter([first]).chain(stream::poll_fn(move |context| receiver.poll_recv(context)));
        // An answer that is cut short must end in an error, not in what looks like a shorter answer.
        Ok(Answer::Chunks(Box::pin(sent.map(Ok).chain(stream::once(async { writing.await? })))))
    }
}

/// Blocks while the caller is behind.
pub struct Output {
    chunks: mpsc::Sender<Bytes>,
    runtime: Handle,
    unsent: Vec<u8>,
    pub stall_timeout: Duration,
}

impl Output {
    /// Waits until the next write would not block, and returns true, or until `is_interrupted`, and returns false.
    pub fn await_reader(&self, mut is_interrupted: impl FnMut() -> bool) -> io::Result<bool> {
        const LOOK_INTERVAL: Duration = Duration::from_millis(20);
        let started = Instant::now();
        while started.elapsed() < self.stall_timeout {
            if is_interrupted() {
                return Ok(false);
            }
            if let Ok(room) = self.runtime.block_on(async { timeout(LOOK_INTERVAL, self.chunks.reserve()).await }) {
                return room.map(|_| true).map_err(|_| io::ErrorKind::BrokenPipe.into());
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.unsent.len() == CHUNK_BYTES {
            self.await_reader(|| false)?;
            let chunk = std::mem::replace(&mut self.unsent, Vec::with_capacity(CHUNK_BYTES));
            self.chunks.try_send(chunk.into()).map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
        let taken = bytes.len().min(CHUNK_BYTES - self.unsent.len());
        self.unsent.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub enum Answer {
    Whole(Bytes),
    Chunks(Pin<Box<dyn Stream<Item = io::Result<Bytes>> + Send>>),
}

impl Answer {
    pub async fn send(self, socket: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        match self {
            Self::Whole(bytes) => timeout(STALL_TIMEOUT, socket.write_all(&bytes)).await??,
            Self::Chunks(mut chunks) => {
                while let Some(chunk) = chunks.next().await {
                    timeout(STALL_TIMEOUT, socket.write_all(&chunk?)).await??;
                }
            }
        }
        timeout(STALL_TIMEOUT, socket.shutdown()).await?
    }
}

impl From<String> for Answer {
    fn from(text: String) -> Self {
        Self::Whole(text.into())
    }
}

impl From<Answer> for Body {
    fn from(answer: Answer) -> Self {
        match answer {
            Answer::Whole(bytes) => bytes.into(),
            Answer::Chunks(chunks) => Self::from_stream(chunks),
        }
    }
}

/// A layer for routes that build their whole answer: it is built, and held, only during a turn.
pub async fn in_turn(State(turns): State<Turns>, request: Request, next: Next) -> Response {
    // A request with a body could keep its turn by never finishing it.
    if !request.method().is_safe() {
        return next.run(request).await;
    }
    let turn = turns.take().await;
    let (head, body) = next.run(request).await.into_parts();
    let answer = match axum::body::to_bytes(body, usize::MAX).await {
        Ok(bytes) if bytes.len() <= CHUNK_BYTES => Ok(Answer::Whole(bytes)),
        Ok(bytes) => turn.answer(move |out| out.write_all(&bytes)).await,
        Err(error) => Err(io::Error::other(error)),
    };
    match answer {
        Ok(answer) => Response::from_parts(head, answer.into()),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
