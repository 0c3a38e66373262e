//! The quorum port: an ordered stream in both directions between a follower and its leader.
//!
//! The event loop polls the socket itself, so that a message passes through no task or channel.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use quorate_net::Socket;
use quorate_zab::Message;
use tokio::io::AsyncWrite;

use super::frames::{self, Reader};

/// What is queued joins one write until it is this long.
const WRITE_BYTES: usize = 256 << 10;

pub struct Stream {
    state: State,
    max_message_bytes: usize,
    /// ZAB's windows bound it.
    queue: VecDeque<Message>,
    encoded: Vec<u8>,
    written: usize,
    is_flushed: bool,
}

enum State {
    Connecting(Pin<Box<dyn Future<Output = io::Result<Socket>> + Send>>),
    Open(Reader<Socket>),
    Failed,
}

impl Stream {
    pub fn new(socket: impl Future<Output = io::Result<Socket>> + Send + 'static, max_message_bytes: usize) -> Self {
        let (queue, encoded) = Default::default();
        Self {
            state: State::Connecting(Box::pin(socket)),
            max_message_bytes,
            queue,
            encoded,
            written: 0,
            is_flushed: true,
        }
    }

    pub fn queue(&mut self, message: Message) {
        self.queue.push_back(message);
    }

    /// Writes as much as the socket takes, and passes on the messages of one read. A failure is returned once.
    pub fn poll(&mut self, context: &mut Context<'_>, receive: impl FnMut(Message)) -> Poll<io::Result<()>> {
        let polled = self.exchange(context, receive);
        if let Poll::Ready(Err(_)) = polled {
            self.state = State::Failed;
        }
        polled
    }

    fn exchange(&mut self, context: &mut Context<'_>, mut receive: impl FnMut(Message)) -> Poll<io::Result<()>> {
        if let State::Connecting(socket) = &mut self.state {
            self.state = State::Open(Reader::new(ready!(socket.as_mut().poll(context))?, self.max_message_bytes));
        }
        let _ = self.poll_send(context)?;
        let State::Open(reader) = &mut self.state else { return Poll::Pending };
        ready!(reader.poll_read(context))?;
        while let Some(message) = reader.next_buffered(Message::decode)? {
            receive(message);
        }
        Poll::Ready(Ok(()))
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let State::Open(reader) = &mut self.state else { return Poll::Pending };
        let mut socket = Pin::new(reader.socket());
        while !(self.encoded.is_empty() && self.queue.is_empty()) {
            while self.encoded.len() < WRITE_BYTES
                && let Some(message) = self.queue.pop_front()
            {
                frames::encode(&message, &mut self.encoded);
            }
            self.is_flushed = false;
            match ready!(socket.as_mut().poll_write(context, &self.encoded[self.written..]))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.written += count,
            }
            if self.written == self.encoded.len() {
                self.written = 0;
                self.encoded.clear();
                self.encoded.shrink_to(4 * WRITE_BYTES);
            }
        }
        if !self.is_flushed {
            ready!(socket.poll_flush(context))?;
            self.is_flushed = true;
        }
        Poll::Ready(Ok(()))
    }
}
