//! A client's TLS connection, which can pass to another process as a socket and some bytes.

mod handshake;

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use quorate_tls::Tls;
use quorate_tls_records::{Error, MAX_INPUT_BYTES, RecordLayer};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

thread_local! {
    /// Records are decrypted here, so an idle connection needs no buffer of its own.
    static INPUT: RefCell<Box<[u8]>> = RefCell::new(vec![0; (64 << 10) + MAX_INPUT_BYTES].into());
}

/// Completes a handshake, and yields the subject of the client's certificate too.
pub async fn accept_client_tls(tls: &Tls, mut stream: TcpStream) -> io::Result<(Box<ResumableTls>, Option<String>)> {
    // Boxed, or every plain connection's task would carry room for the handshake's kilobytes.
    Box::pin(async move {
        let (records, subject) = handshake::accept(tls, &mut stream).await?;
        Ok((Box::new(ResumableTls { stream, records }), subject))
    })
    .await
}

/// A write may hold records back while the socket is full. A flush is ready once none are.
pub struct ResumableTls {
    stream: TcpStream,
    records: RecordLayer,
}

impl ResumableTls {
    pub fn tcp(&self) -> &TcpStream {
        &self.stream
    }

    /// Neither waits nor sends. The state holds the connection's keys, so it must reach no disk and no log.
    /// Fails, and closes the socket, only if TLS has already failed on it.
    pub fn suspend(self) -> io::Result<(TcpStream, Vec<u8>)> {
        Ok((self.stream, self.records.suspend().map_err(io_error)?))
    }

    /// The state may hold bytes for either direction, so read and flush without waiting for the socket.
    ///
    /// A state must be resumed at most once, even if the process that resumed it has died: a second would encrypt
    /// with the same nonces, which gives away plaintext and lets records be forged.
    pub fn resume(stream: TcpStream, state: &[u8]) -> io::Result<Self> {
        Ok(Self { stream, records: RecordLayer::resume(state).map_err(invalid_data)? })
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.records.output().is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, self.records.output()))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.records.handle_sent(count),
            }
        }
        Poll::Ready(Ok(()))
    }

    /// An alert goes out if there is room, since nobody may flush after it.
    fn offer_alert(&mut self) {
        if let Ok(count) = self.stream.try_write(self.records.output()) {
            self.records.handle_sent(count);
        }
    }

    fn poll_receive(&mut self, context: &mut Context<'_>, into: &mut [u8]) -> Poll<io::Result<usize>> {
        INPUT.with_borrow_mut(|input| {
            let limit = self.records.input_limit(into.len()).min(input.len());
            let mut input = ReadBuf::new(&mut input[..limit]);
            ready!(Pin::new(&mut self.stream).poll_read(context, &mut input))?;
            if input.filled().is_empty() {
                return Poll::Ready(Err(io::Error::new(io::ErrorKind::UnexpectedEof, "closed without close_notify")));
            }
            let held = self.records.output().len();
            let count = self.records.handle_input(input.filled_mut(), into);
            if self.records.output().len() > held {
                self.offer_alert();
            }
            Poll::Ready(count.map_err(io_error))
        })
    }
}

impl AsyncRead for ResumableTls {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let into = buffer.initialize_unfilled();
        let count = loop {
            if let Some(count) = self.records.read(into).map_err(io_error)? {
                break count;
            }
            // After a short read tokio knows that the socket is empty, so going round again makes no system call.
            if let count @ 1.. = ready!(self.poll_receive(context, into))? {
                break count;
            }
        };
        buffer.advance(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ResumableTls {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.poll_send(context))?;
        let mut taken = 0;
        while taken < bytes.len() {
            taken += self.records.write(&bytes[taken..]).inspect_err(|_| self.offer_alert()).map_err(io_error)?;
            if self.poll_send(context)?.is_pending() {
                break;
            }
        }
        Poll::Ready(Ok(taken))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_send(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.records.close();
        ready!(self.poll_send(context))?;
        match ready!(Pin::new(&mut self.stream).poll_shutdown(context)) {
            Err(error) if error.kind() == io::ErrorKind::NotConnected => Poll::Ready(Ok(())),
            result => Poll::Ready(result),
        }
    }
}

fn io_error(error: Error) -> io::Error {
    match error {
        Error::Closed => io::Error::new(io::ErrorKind::BrokenPipe, error),
        _ => invalid_data(error),
    }
}

fn invalid_data(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

#[cfg(test)]
mod tests;
