//! The client ports. Each socket has one task, which reads, answers and writes in batches.

mod socket;

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use anyhow::ensure;
use quorate_member::{Connection, Flow, Peer, READ_BYTES, TooManyConnections};
use quorate_net::{self as net, Transport};
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, Sleep, sleep_until, timeout, timeout_at};
use tracing::{debug, warn};

use self::socket::ClientSocket;
use crate::clock;
use crate::server::Server;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a closing socket waits for the client to close too.
const LINGER: Duration = Duration::from_millis(250);
/// A connection that has run for this long yields its thread to the others.
const TIME_SLICE_MS: u64 = 2;
const MAX_RESERVED_DESCRIPTORS: u64 = 2048;
const REJECTION_LOG_INTERVAL: Duration = Duration::from_secs(10);

thread_local! {
    /// A connection keeps what it has not used of a read, so an idle one needs no buffer of its own.
    static INPUT: RefCell<Box<[u8]>> = RefCell::new(vec![0; READ_BYTES].into());
}

pub struct Clients {
    listeners: JoinSet<()>,
    /// Each connection holds a receiver.
    open: watch::Sender<()>,
}

#[derive(Clone)]
struct Port<W> {
    server: Server,
    four_letter_words: W,
    transport: Transport,
    open: watch::Sender<()>,
}

/// Answers the four-letter words, such as `ruok`, which arrive on a client port in place of a handshake.
pub trait FourLetterWords: Clone + Send + Sync + 'static {
    fn is_word(bytes: [u8; 4]) -> bool;

    /// Answers and closes.
    fn answer_word(
        &self,
        word: [u8; 4],
        peer: Peer,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send,
    ) -> impl Future<Output = ()> + Send;
}

impl Clients {
    pub fn listen(server: &Server, four_letter_words: &impl FourLetterWords) -> anyhow::Result<Self> {
        let settings = &server.settings().clients;
        let tls = server.certificates().clients.clone();
        let plain = tls.clone().filter(|_| settings.port_unification).map_or(Transport::Plain, Transport::Either);
        let ports = [
            ("client port", settings.plain.as_ref().map(|endpoint| (endpoint, plain))),
            ("secure client port", settings.secure.as_ref().zip(tls.map(Transport::Tls))),
        ];
        let backlog = settings.listen_backlog.and_then(|backlog| backlog.try_into().ok());
        let mut clients = Self { listeners: JoinSet::new(), open: watch::Sender::new(()) };
        for (name, port) in ports {
            let Some((endpoint, transport)) = port else { continue };
            let listener = TcpListener::from_std(net::bind(name, &endpoint.host, endpoint.port, backlog)?)?;
            let port = Port {
                server: server.clone(),
                four_letter_words: four_letter_words.clone(),
                transport,
                open: clients.open.clone(),
            };
            clients.listeners.spawn(port.accept(listener));
        }
        Ok(clients)
    }

    /// Closes the ports, so that new clients try another member.
    pub fn refuse_new(&mut self) {
        self.listeners.abort_all();
    }

    /// Gives closing connections time to send their last replies.
    pub async fn drain(self) {
        let _ = timeout(2 * LINGER, self.open.closed()).await;
    }
}

impl<W: FourLetterWords> Port<W> {
    async fn accept(self, listener: TcpListener) {
        let mut next_log = Instant::now();
        loop {
            let (stream, address) = net::accept(&listener).await;
            match self
                .check_descriptors()
                .and_then(|()| Ok(self.admit(Peer { address, secure: false, subject: None })?))
            {
                Ok(connection) => {
                    drop(tokio::spawn(self.clone().serve(stream, address, connection, self.open.subscribe())))
                }
                Err(error) if next_log <= Instant::now() => {
                    next_log = Instant::now() + REJECTION_LOG_INTERVAL;
                    warn!(%address, %error, "refused a client");
                }
                Err(_) => {}
            }
        }
    }

    /// A member that could open no file or peer connection would drop out of the ensemble.
    fn check_descriptors(&self) -> anyhow::Result<()> {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let share = limit - MAX_RESERVED_DESCRIPTORS.min(limit / 4);
        ensure!((self.open.receiver_count() as u64) < share, "the limit of {limit} open files leaves no room for it");
        Ok(())
    }

    /// With no member there is no connection, but four-letter words are still answered.
    fn admit(&self, peer: Peer) -> Result<Option<Connection>, TooManyConnections> {
        self.server.shared().map(|shared| Connection::accept(&shared, peer, clock::now())).transpose()
    }

    async fn serve(
        self,
        stream: TcpStream,
        address: SocketAddr,
        mut connection: Option<Connection>,
        _open: watch::Receiver<()>,
    ) {
        let deadline = Instant::now() + HANDSHAKE_TIMEOUT;
        let serve = async {
            let Some(tls) = before_handshake(&mut connection, deadline, self.transport.choose(&stream)).await? else {
                let peer = Peer { address, secure: false, subject: None };
                return self.serve_socket(stream, peer, connection, deadline).await;
            };
            self.server.metrics_mut().tls_handshakes_under_way += 1;
            connection.iter_mut().for_each(Connection::handle_tls);
            let handshake = before_handshake(&mut connection, deadline, net::accept_tls(tls, stream)).await;
            {
                let mut metrics = self.server.metrics_mut();
                metrics.tls_handshakes_under_way -= 1;
                metrics.tls_handshakes_failed += u64::from(handshake.is_err());
            }
            let (stream, subject) = handshake?;
            // The first connection only reserved a slot under the limits, until the client's identity was known.
            drop(connection);
            let peer = Peer { address, secure: true, subject };
            let connection = self.admit(peer.clone()).map_err(io::Error::other)?;
            self.serve_socket(stream, peer, connection, deadline).await
        };
        if let Err(error) = serve.await {
            debug!(%address, %error, "a client connection failed");
        }
    }

    async fn serve_socket(
        &self,
        mut socket: impl ClientSocket,
        peer: Peer,
        mut connection: Option<Connection>,
        deadline: Instant,
    ) -> io::Result<()> {
        let mut first = [0; 4];
        before_handshake(&mut connection, deadline, socket.read_exact(&mut first)).await?;
        socket.limit_unsent();
        if W::is_word(first) {
            Box::pin(self.four_letter_words.answer_word(first, peer, socket)).await;
            return Ok(());
        }
        let Some(mut connection) = connection else { return Ok(()) };
        connection.handle_input(&first);
        let (mut timer, mut resets_on_close) = (None, false);
        loop {
            match poll_fn(|context| poll_io(context, &mut socket, &mut connection, &mut timer, &mut resets_on_close))
                .await?
            {
                Next::Yield => tokio::task::yield_now().await,
                Next::Close => break,
                Next::Reset => return Ok(()),
            }
        }
        drop(connection);

        // Closing with requests unread would reset the connection, and discard the replies still to be sent.
        let linger = async {
            socket.shutdown().await?;
            tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
        };
        // A client that has closed its own side relies on no session, and may take its time over the rest.
        if timeout(LINGER, linger).await.is_ok() && resets_on_close {
            socket.reset_on_close(false);
        }
        Ok(())
    }
}

/// Gives up at the deadline, or sooner if the member needs the connection's memory.
async fn before_handshake<T>(
    connection: &mut Option<Connection>,
    deadline: Instant,
    step: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let evicted = poll_fn(|context| match connection.as_ref().is_some_and(|it| it.is_evicted(context.waker())) {
        true => Poll::Ready(()),
        false => Poll::Pending,
    });
    tokio::select! {
        biased;
        result = timeout_at(deadline, step) => result?,
        () = evicted => Err(io::ErrorKind::OutOfMemory.into()),
    }
}

enum Next {
    Yield,
    Close,
    Reset,
}

fn poll_io(
    context: &mut Context<'_>,
    socket: &mut impl ClientSocket,
    connection: &mut Connection,
    timer: &mut Option<Pin<Box<Sleep>>>,
    resets_on_close: &mut bool,
) -> Poll<io::Result<Next>> {
    let mut now = clock::now();
    let slice_ends = now.monotonic + TIME_SLICE_MS;
    loop {
        let flow = connection.poll(now, context.waker());
        // Set ahead of any close, so that the kernel resets the socket if this process is killed.
        if std::mem::replace(resets_on_close, connection.is_behind()) != *resets_on_close {
            socket.reset_on_close(*resets_on_close);
        }
        match flow {
            Flow::Closed => return Poll::Ready(Ok(Next::Close)),
            Flow::Reset => return Poll::Ready(Ok(Next::Reset)),
            Flow::Read | Flow::ReadWhileSending | Flow::Wait => {}
        }
        let mut progressed = send(context, socket, connection)?;

        if flow != Flow::Wait {
            let read = INPUT.with_borrow_mut(|input| {
                let mut input = ReadBuf::new(&mut input[..connection.read_limit()]);
                Pin::new(&mut *socket).poll_read(context, &mut input).map_ok(|()| {
                    connection.handle_input(input.filled());
                    input.filled().len()
                })
            });
            match read? {
                Poll::Ready(0) if flow == Flow::Read => return Poll::Ready(Ok(Next::Close)),
                Poll::Ready(0) | Poll::Pending => {}
                Poll::Ready(_) => progressed = true,
            }
        }
        if !progressed && let Some(time) = connection.resume_at() {
            let deadline = clock::instant(time).into();
            let timer = timer.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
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

/// Returns whether anything changed. If the socket is full, a wake-up has been arranged.
fn send(context: &mut Context<'_>, socket: &mut impl ClientSocket, connection: &mut Connection) -> io::Result<bool> {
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
