//! Responses that may be large. Only a few are produced at once, and none faster than it is read, so that neither many
//! callers nor one that never reads can make the member use much memory.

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
/// A caller that reads nothing for this long loses its permit, and the rest of its response.
const STALL_TIMEOUT: Duration = Duration::from_secs(10);

/// Lets a few callers be served at once, in order of arrival.
#[derive(Clone)]
pub struct ConcurrencyLimit(Arc<Semaphore>);

impl ConcurrencyLimit {
    pub fn new(count: usize) -> Self {
        Self(Arc::new(Semaphore::new(count)))
    }

    pub async fn acquire(&self) -> Permit {
        Permit { _permit: self.0.clone().acquire_owned().await.expect("it is never closed") }
    }
}

pub struct Permit {
    _permit: OwnedSemaphorePermit,
}

impl Permit {
    /// Runs `work` away from the clients' threads. The permit lasts until that ends, even if the caller has left.
    pub async fn run<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> io::Result<(Self, T)> {
        Ok(spawn_blocking(move || (self, work())).await?)
    }

    /// Runs `write` away from the clients' threads, and returns once it has ended or filled a chunk.
    pub async fn stream(
        self,
        write: impl FnOnce(&mut BodyWriter) -> io::Result<()> + Send + 'static,
    ) -> io::Result<ResponseBody> {
        let (chunks, mut receiver) = mpsc::channel(1);
        let mut output =
            BodyWriter { chunks, runtime: Handle::current(), unsent: Vec::new(), stall_timeout: STALL_TIMEOUT };
        let writing = spawn_blocking(move || {
            let _permit = self;
            write(&mut output)?;
            output.await_reader(|| false)?;
            io::Result::Ok(Bytes::from(output.unsent))
        });
        let Some(first) = receiver.recv().await else { return writing.await?.map(ResponseBody::Whole) };
        let sent = stream::iter([first]).chain(stream::poll_fn(move |context| receiver.poll_recv(context)));
        // A body that is cut short must end in an error, or it would pass for a complete one.
        Ok(ResponseBody::Chunks(Box::pin(sent.map(Ok).chain(stream::once(async { writing.await? })))))
    }
}

/// Blocks while the caller is behind.
pub struct BodyWriter {
    chunks: mpsc::Sender<Bytes>,
    runtime: Handle,
    unsent: Vec<u8>,
    pub stall_timeout: Duration,
}

impl BodyWriter {
    /// Waits until the next write would not block, and returns true, or until `is_interrupted`, and returns false.
    pub fn await_reader(&self, mut is_interrupted: impl FnMut() -> bool) -> io::Result<bool> {
        const POLL_INTERVAL: Duration = Duration::from_millis(20);
        let started = Instant::now();
        while started.elapsed() < self.stall_timeout {
            if is_interrupted() {
                return Ok(false);
            }
            if let Ok(room) = self.runtime.block_on(async { timeout(POLL_INTERVAL, self.chunks.reserve()).await }) {
                return room.map(|_| true).map_err(|_| io::ErrorKind::BrokenPipe.into());
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}

impl Write for BodyWriter {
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

pub enum ResponseBody {
    Whole(Bytes),
    Chunks(Pin<Box<dyn Stream<Item = io::Result<Bytes>> + Send>>),
}

impl ResponseBody {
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

impl From<String> for ResponseBody {
    fn from(text: String) -> Self {
        Self::Whole(text.into())
    }
}

impl From<ResponseBody> for Body {
    fn from(body: ResponseBody) -> Self {
        match body {
            ResponseBody::Whole(bytes) => bytes.into(),
            ResponseBody::Chunks(chunks) => Self::from_stream(chunks),
        }
    }
}

/// A layer for routes that build their whole response in memory: it exists only while a permit is held.
pub async fn limit_concurrency(State(limit): State<ConcurrencyLimit>, request: Request, next: Next) -> Response {
    // A request with a body could keep its permit by never finishing it.
    if !request.method().is_safe() {
        return next.run(request).await;
    }
    let permit = limit.acquire().await;
    let (head, body) = next.run(request).await.into_parts();
    let body = match axum::body::to_bytes(body, usize::MAX).await {
        Ok(bytes) if bytes.len() <= CHUNK_BYTES => Ok(ResponseBody::Whole(bytes)),
        Ok(bytes) => permit.stream(move |out| out.write_all(&bytes)).await,
        Err(error) => Err(io::Error::other(error)),
    };
    match body {
        Ok(body) => Response::from_parts(head, body.into()),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
