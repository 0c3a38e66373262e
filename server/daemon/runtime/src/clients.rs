//! The client ports. Each socket has one task on the [`RunQueue`].

mod exchange;
mod socket;

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::task::Poll;
use std::time::Duration;

use anyhow::ensure;
use quorate_member::{Connection, Peer, TooManyConnections};
use quorate_net::{self as net, ResumableTls, Transport};
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tracing::{debug, error, warn};

use self::exchange::{Exchange, LINGER};
pub(crate) use self::socket::ClientSocket;
use crate::clock;
use crate::restart::FrozenSockets;
use crate::run_queue::RunQueue;
use crate::server::Server;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_RESERVED_DESCRIPTORS: u64 = 2048;
const REJECTION_LOG_INTERVAL: Duration = Duration::from_secs(10);
/// After this many, a port yields its thread to the connections.
const ACCEPTS_AT_ONCE: usize = 64;

pub struct Clients {
    /// The ports are open until this is dropped.
    listening: Option<watch::Sender<()>>,
    open: watch::Sender<()>,
}

/// What the tasks of all connections share.
#[derive(Default)]
pub(crate) struct ClientTasks {
    pub queue: RunQueue,
    pub frozen: FrozenSockets,
    /// Each connection holds a receiver.
    open: watch::Sender<()>,
}

#[derive(Clone)]
struct Port<W> {
    server: Server,
    four_letter_words: W,
    /// Where those are answered, since some take long.
    monitoring: Handle,
    transport: Transport,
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
        let listening = watch::Sender::new(());
        for (name, port) in ports {
            let Some((endpoint, transport)) = port else { continue };
            let listener = net::bind(name, &endpoint.host, endpoint.port, backlog)?;
            let port = Port {
                server: server.clone(),
                four_letter_words: four_letter_words.clone(),
                monitoring: Handle::current(),
                transport,
            };
            let mut listening = listening.subscribe();
            server.clients().queue.spawn(async move {
                tokio::select! {
                    biased;
                    _ = listening.changed() => {}
                    Err(error) = port.accept(listener) => error!(%error, "cannot listen on the {name}"),
                }
            });
        }
        Ok(Self { listening: Some(listening), open: server.clients().open.clone() })
    }

    /// Closes the ports, so that new clients try another member.
    pub fn refuse_new(&mut self) {
        self.listening = None;
    }

    /// Gives closing connections time to send their last replies, but little of it if others wait for a successor.
    pub async fn drain(self, others_wait: bool) {
        let _ = timeout(if others_wait { LINGER / 10 } else { 2 * LINGER }, self.open.closed()).await;
    }
}

impl<W: FourLetterWords> Port<W> {
    async fn accept(self, listener: std::net::TcpListener) -> io::Result<()> {
        let (listener, tasks, mut next_log) = (TcpListener::from_std(listener)?, self.server.clients(), Instant::now());
        for count in 1.. {
            if count % ACCEPTS_AT_ONCE == 0 {
                tokio::task::yield_now().await;
            }
            let (stream, address) = net::accept(&listener).await;
            match self
                .check_descriptors()
                .and_then(|()| Ok(self.admit(Peer { address, secure: false, subject: None })?))
            {
                Ok(connection) => {
                    tasks.queue.spawn(self.clone().serve(stream, address, connection, tasks.open.subscribe()))
                }
                Err(error) if next_log <= Instant::now() => {
                    next_log = Instant::now() + REJECTION_LOG_INTERVAL;
                    warn!(%address, %error, "refused a client");
                }
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// A member that could open no file or peer connection would drop out of the ensemble.
    fn check_descriptors(&self) -> anyhow::Result<()> {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let share = limit - MAX_RESERVED_DESCRIPTORS.min(limit / 4);
        ensure!(
            (self.server.clients().open.receiver_count() as u64) < share,
            "the limit of {limit} open files leaves no room for it"
        );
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
            let handshake = before_handshake(&mut connection, deadline, net::accept_client_tls(tls, stream)).await;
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
            let words = self.four_letter_words.clone();
            return Ok(self.monitoring.spawn(async move { words.answer_word(first, peer, socket).await }).await?);
        }
        let Some(mut connection) = connection else { return Ok(()) };
        connection.handle_input(&first);
        Exchange::new(socket, connection).run(&self.server.clients().frozen).await
    }
}

/// Serves a socket that the predecessor had.
pub(crate) fn resume(server: &Server, socket: OwnedFd, tls: Option<&[u8]>, connection: Connection) -> io::Result<()> {
    fn spawn(tasks: &ClientTasks, exchange: Exchange<impl ClientSocket>) {
        let (frozen, open) = (tasks.frozen.clone(), tasks.open.subscribe());
        tasks.queue.spawn(async move {
            if let Err(error) = exchange.run(&frozen).await {
                debug!(%error, "a client connection failed");
            }
            drop(open);
        });
    }
    let stream = TcpStream::from_std(socket.into())?;
    match tls {
        Some(state) => {
            spawn(server.clients(), Exchange::resumed(Box::new(ResumableTls::resume(stream, state)?), connection))
        }
        None => spawn(server.clients(), Exchange::resumed(stream, connection)),
    }
    Ok(())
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
