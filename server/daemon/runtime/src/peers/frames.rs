//! Frames between peers: a big-endian length of four bytes, then one encoded value.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::{Context, Poll, ready};

use quorate_zab::DecodeError;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const LENGTH_BYTES: usize = 4;
const MIN_READ_BYTES: usize = 4 << 10;
const MAX_READ_BYTES: usize = 256 << 10;

pub fn encode(value: &impl Serialize, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(&[0; LENGTH_BYTES]);
    quorate_zab::encode(value, out);
    let length = u32::try_from(out.len() - start - LENGTH_BYTES).expect("entries are limited when proposed");
    out[start..][..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
}

pub async fn send(socket: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    socket.write_all(bytes).await?;
    socket.flush().await
}

pub struct Reader<R> {
    socket: R,
    buffer: Vec<u8>,
    /// How much of `buffer` has been decoded.
    taken: usize,
    max_frame_bytes: usize,
    /// Follows the traffic, so that a quiet connection holds little and a busy one needs few reads.
    read_bytes: usize,
}

impl<R: AsyncRead + Unpin> Reader<R> {
    pub fn new(socket: R, max_frame_bytes: usize) -> Self {
        Self { socket, buffer: Vec::new(), taken: 0, max_frame_bytes, read_bytes: MIN_READ_BYTES }
    }

    /// Waits for a frame. Cancelling this loses nothing.
    pub async fn next<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        loop {
            if let Some(value) = self.next_buffered(quorate_zab::decode)? {
                return Ok(value);
            }
            poll_fn(|context| self.poll_read(context)).await?;
        }
    }

    pub fn socket(&mut self) -> &mut R {
        &mut self.socket
    }

    /// Reads once.
    pub fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if self.taken > 0 {
            self.buffer.drain(..std::mem::take(&mut self.taken));
            self.buffer.shrink_to(self.buffer.len() + 4 * MAX_READ_BYTES);
        }
        self.buffer.reserve(self.read_bytes);
        let count = ready!(pin!(self.socket.read_buf(&mut self.buffer)).poll(context))?;
        self.read_bytes = (2 * count).clamp(MIN_READ_BYTES, MAX_READ_BYTES);
        Poll::Ready(if count == 0 { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) })
    }

    /// A frame that has already arrived whole.
    pub fn next_buffered<T>(&mut self, decode: impl FnOnce(&[u8]) -> Result<T, DecodeError>) -> io::Result<Option<T>> {
        let Some((length, rest)) = self.buffer[self.taken..].split_first_chunk() else { return Ok(None) };
        let length = u32::from_be_bytes(*length) as usize;
        if length > self.max_frame_bytes {
            return Err(invalid(format!("a frame of {length} bytes is over the limit of {}", self.max_frame_bytes)));
        }
        let Some(frame) = rest.get(..length) else { return Ok(None) };
        let value = decode(frame).map_err(invalid)?;
        self.taken += LENGTH_BYTES + length;
        Ok(Some(value))
    }
}

pub fn invalid(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn frames_arrive_whole_however_the_stream_is_cut() {
        let mut bytes = Vec::new();
        encode(&"first", &mut bytes);
        encode(&"x".repeat(10_000), &mut bytes);
        let (mut near, far) = tokio::io::duplex(3);
        tokio::spawn(async move { send(&mut near, &bytes).await });

        let mut reader = Reader::new(far, 20_000);
        assert_eq!(reader.next::<String>().await.unwrap(), "first");
        assert_eq!(reader.next::<String>().await.unwrap().len(), 10_000);
        assert_eq!(reader.next::<String>().await.unwrap_err().kind(), io::ErrorKind::UnexpectedEof);
    }

    #[tokio::test]
    async fn an_oversized_frame_is_refused_by_its_length_alone() {
        let error = Reader::new(&[0, 0, 1, 1][..], 256).next::<String>().await.unwrap_err();
        assert_eq!(error.to_string(), "a frame of 257 bytes is over the limit of 256");
    }
}
