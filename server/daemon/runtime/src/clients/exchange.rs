//! Moves bytes between one client's socket and its [`Connection`], in batches.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use quorate_member::{Connection, Flow, READ_BYTES};
use tokio::io::{AsyncReadExt, AsyncWriteExt, ReadBuf};
use tokio::task::yield_now;
use tokio::time::{Sleep, sleep_until, timeout};

use super::socket::ClientSocket;
use crate::clock;
use crate::restart::FrozenSockets;

/// How long a closing socket waits for the client to close too.
pub const LINGER: Duration = Duration::from_millis(250);
/// A connection that has run for this long yields its thread to the others.
const TIME_SLICE_MS: u64 = 2;

thread_local! {
    /// A connection keeps what it has not used of a read, so an idle one needs no buffer of its own.
    static INPUT: RefCell<Box<[u8]>> = RefCell::new(vec![0; READ_BYTES].into());
}

pub struct Exchange<S> {
    socket: S,
    connection: Connection,
    /// What the connection said last.
    flow: Flow,
    timer: Option<Pin<Box<Sleep>>>,
    resets_on_close: bool,
}

enum Next {
    Yield,
    Close,
    Reset,
    Freeze,
}

impl<S: ClientSocket> Exchange<S> {
    pub fn new(socket: S, connection: Connection) -> Self {
        Self { socket, connection, flow: Flow::Wait, timer: None, resets_on_close: false }
    }

    /// The predecessor may have left the socket set either way.
    pub fn resumed(socket: S, connection: Connection) -> Self {
        let resets_on_close = connection.is_behind();
        socket.reset_on_close(resets_on_close);
        Self { resets_on_close, ..Self::new(socket, connection) }
    }

    pub async fn run(mut self, frozen: &FrozenSockets) -> io::Result<()> {
        loop {
            match poll_fn(|context| self.poll(context)).await? {
                Next::Yield => yield_now().await,
                Next::Close => break,
                Next::Reset => return Ok(()),
                Next::Freeze => {
                    // The member waits until the connection is dropped, so that comes last.
                    return self.connection.freeze().map_or(Ok(()), |state| frozen.add(self.socket, &state));
                }
            }
        }
        let Self { mut socket, connection, resets_on_close, .. } = self;
        drop(connection);
        // A client that has closed its own side relies on no session, and may take its time over the rest.
        if timeout(LINGER, linger(&mut socket)).await.is_ok() && resets_on_close {
            socket.reset_on_close(false);
        }
        Ok(())
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Next>> {
        // Most wake-ups are for input, and the connection has nothing to do until it has that. The end of the input is
        // seen again below, once any last reply has been collected.
        if self.flow == Flow::Read {
            let _ = self.receive(context)?;
        }
        let mut now = clock::now();
        let slice_ends = now.monotonic + TIME_SLICE_MS;
        loop {
            self.flow = self.connection.poll(now, context.waker());
            // Set ahead of any close, so that the kernel resets the socket if this process is killed.
            if std::mem::replace(&mut self.resets_on_close, self.connection.is_behind()) != self.resets_on_close {
                self.socket.reset_on_close(self.resets_on_close);
            }
            match self.flow {
                Flow::Closed => return Poll::Ready(Ok(Next::Close)),
                Flow::Reset => return Poll::Ready(Ok(Next::Reset)),
                Flow::Frozen => return Poll::Ready(Ok(Next::Freeze)),
                Flow::Read | Flow::ReadWhileSending | Flow::Wait => {}
            }
            let mut progressed = self.send(context)?;

            if self.flow != Flow::Wait {
                match self.receive(context)? {
                    Poll::Ready(0) if self.flow == Flow::Read => return Poll::Ready(Ok(Next::Close)),
                    Poll::Ready(0) | Poll::Pending => {}
                    Poll::Ready(_) => (progressed, self.flow) = (true, Flow::Wait),
                }
            }
            if !progressed && let Some(time) = self.connection.resume_at() {
                let deadline = clock::instant(time).into();
                let timer = self.timer.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
                timer.as_mut().reset(deadline);
                progressed = timer.as_mut().poll(context).is_ready();
            }
            if !progressed {
                return Poll::Pending;
            }
            now.monotonic = clock::monotonic();
            if now.monotonic >= slice_ends {
                return Poll::Ready(Ok(Next::Yield));
            }
        }
    }

    fn receive(&mut self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        INPUT.with_borrow_mut(|input| {
            let mut input = ReadBuf::new(&mut input[..self.connection.read_limit()]);
            Pin::new(&mut self.socket).poll_read(context, &mut input).map_ok(|()| {
                self.connection.handle_input(input.filled());
                input.filled().len()
            })
        })
    }

    /// Returns whether anything changed. If the socket is full, a wake-up has been arranged.
    fn send(&mut self, context: &mut Context<'_>) -> io::Result<bool> {
        let Self { socket, connection, .. } = self;
        let (mut socket, was_blocked) = (Pin::new(socket), connection.is_blocked());
        // TLS may hold records back.
        let mut has_room = socket.as_mut().poll_flush(context)?.is_ready();
        let mut wrote = false;
        // Writing nothing tells whether there is room.
        if has_room && (was_blocked || !connection.output().is_empty()) {
            if let Poll::Ready(count) = socket.as_mut().poll_write(context, connection.output())? {
                connection.handle_sent(count);
                wrote = true;
            }
            has_room = wrote && socket.poll_flush(context)?.is_ready();
        }
        if !has_room {
            connection.handle_blocked();
        }
        Ok(wrote || connection.is_blocked() != was_blocked)
    }
}

/// Closing with requests unread would reset the connection, and discard the replies still to be sent.
async fn linger(socket: &mut impl ClientSocket) -> io::Result<()> {
    socket.shutdown().await?;
    let mut discarded = vec![0; 8 << 10];
    while socket.read(&mut discarded).await? > 0 {
        yield_now().await;
    }
    Ok(())
}
