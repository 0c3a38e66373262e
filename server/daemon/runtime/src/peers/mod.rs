//! The sockets between members. They are served on the member's thread, where clients get only a slice at a time.
//!
//! A [`Network`] holds the ports and lasts as long as the process. [`Peers`] holds the connections of one incarnation
//! of the member, and closes them when dropped.

mod address_book;
mod ballots;
pub(crate) mod dial;
mod frames;
mod handshake;
mod queries;
mod streams;

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quorate_member::{Input, Member};
use quorate_net::{self as net, Socket};
use quorate_settings::{Founding, Settings};
use quorate_tls::Tls;
use quorate_zab::{Address, Ballot, MemberId, Message, QuorumServers, StreamId, Time};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio::task::{AbortHandle, JoinSet};
use tracing::{debug, warn};

use self::address_book::AddressBook;
use self::ballots::Outgoing;
use self::handshake::{Handshaker, Incarnation, PeerConnection, PortKind};
pub use self::queries::{PeerClient, PeerQuery};
use self::streams::Stream;
use crate::core_settings;

const QUEUED_EVENTS: usize = 64;
const MAX_CONNECTIONS_PER_PORT: usize = 512;
/// Far above any message, even from a peer with a larger `jute.maxbuffer`. Memory is taken only as bytes arrive.
const MIN_MESSAGE_LIMIT_BYTES: usize = 64 << 20;
const REFUSAL_LOG_INTERVAL: Duration = Duration::from_secs(10);

pub struct Network {
    /// Empty on a standalone member.
    listeners: Vec<(PortKind, std::net::TcpListener)>,
    address_book: Arc<AddressBook>,
    tls: Option<Tls>,
}

impl Network {
    pub fn bind(settings: &Settings, tls: Option<Tls>) -> anyhow::Result<Self> {
        let ensemble = &settings.ensemble;
        let mut listeners = Vec::new();
        if let Some(own) = ensemble.servers.get(&settings.id).filter(|_| !ensemble.standalone) {
            let host = if ensemble.listen_on_all_addresses { "0.0.0.0" } else { &own.host };
            listeners.push((PortKind::Quorum, net::bind("quorum port", host, own.quorum_port, None)?));
            listeners.push((PortKind::Election, net::bind("election port", host, own.election_port, None)?));
        }
        let address_book = Arc::new(AddressBook::new(core_settings::configured_servers(settings)));
        Ok(Self { listeners, address_book, tls })
    }

    /// Closes each connection unread, until it is dropped. Left in the backlog, they would reach the next member.
    pub(crate) async fn refuse_peers(&self) -> Infallible {
        let listeners = self.listeners.iter().flat_map(|(_, it)| it.try_clone().and_then(TcpListener::from_std));
        let refuse = |listener: TcpListener| async move {
            loop {
                drop(net::accept(&listener).await);
            }
        };
        let _tasks: Vec<_> = listeners.map(|listener| Task::spawn(refuse(listener))).collect();
        std::future::pending().await
    }
}

/// What the tasks of one [`Peers`] share.
struct Context {
    handshaker: Handshaker,
    address_book: Arc<AddressBook>,
    events: mpsc::Sender<PeerEvent>,
    max_message_bytes: usize,
    /// A connection that has carried no ballot for this long is closed.
    forget_after: Duration,
    next_refusal_log: Mutex<Instant>,
    /// Whether to try the address that a peer announced when its configured one fails. Addresses that the Kubernetes
    /// operator sets are never out of date.
    tries_announced_address: bool,
    failures: Mutex<BTreeMap<MemberId, String>>,
    queries: queries::Answerer,
}

/// One inbound connection on the election port.
#[derive(Clone, Copy, PartialEq, Eq)]
struct BallotSource {
    member: MemberId,
    incarnation: Incarnation,
    /// In order of acceptance.
    serial: u64,
}

enum PeerEvent {
    Ballot(BallotSource, Box<Ballot>),
    BallotsClosed(BallotSource),
    FollowerConnected(MemberId, Socket),
}

impl Context {
    async fn report(&self, event: PeerEvent) {
        // The receiver is dropped only when every task is aborted too.
        let _ = self.events.send(event).await;
    }

    async fn dial(&self, kind: PortKind, to: MemberId, address: &Address) -> io::Result<PeerConnection> {
        let error = match self.dial_at(kind, to, address).await {
            Err(error) => error,
            connected => return connected,
        };
        match self.address_book.announced(to).filter(|announced| self.tries_announced_address && announced != address) {
            Some(announced) => self.dial_at(kind, to, &announced).await.or(Err(error)),
            None => Err(error),
        }
    }

    async fn dial_at(&self, kind: PortKind, to: MemberId, address: &Address) -> io::Result<PeerConnection> {
        let peer = self.handshaker.dial(kind, to, address, self.address_book.last_seen(to)).await?;
        self.address_book.record(to, address.clone(), Some(peer.ip));
        Ok(peer)
    }

    async fn listen(self: Arc<Self>, kind: PortKind, listener: TcpListener) {
        let mut connections = JoinSet::new();
        for serial in 0.. {
            let (stream, from) = net::accept(&listener).await;
            while connections.try_join_next().is_some() {}
            if connections.len() >= MAX_CONNECTIONS_PER_PORT {
                continue;
            }
            let Ok(own) = stream.local_addr() else { continue };
            let context = self.clone();
            connections.spawn(async move {
                match context.handshaker.accept(kind, stream).await {
                    Ok((request, socket)) if request.kind == PortKind::Query => context.queries.serve(socket).await,
                    Ok((request, socket)) if kind == PortKind::Election => {
                        context.address_book.record_inbound(request.from, request.address.clone(), from.ip(), own);
                        ballots::receive(&context, request, serial, socket).await;
                    }
                    Ok((request, socket)) => context.report(PeerEvent::FollowerConnected(request.from, socket)).await,
                    // Whatever else went wrong, the dialler gave up or only probed the port.
                    Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                        let mut next = context.next_refusal_log.lock();
                        if *next <= Instant::now() {
                            *next = Instant::now() + REFUSAL_LOG_INTERVAL;
                            warn!(%from, %error, "refused a peer");
                        }
                    }
                    Err(_) => {}
                }
            });
        }
    }
}

/// A task that ends with its owner.
struct Task(AbortHandle);

impl Task {
    fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// The outbound connection to one peer's election port.
struct Link {
    outgoing: watch::Sender<Outgoing>,
    inbound: watch::Sender<Option<Incarnation>>,
    used: Instant,
    _task: Task,
}

pub struct Peers {
    context: Arc<Context>,
    events: mpsc::Receiver<PeerEvent>,
    received: Vec<PeerEvent>,
    links: HashMap<MemberId, Link>,
    /// The connection on which each peer's latest ballot arrived.
    sources: HashMap<MemberId, BallotSource>,
    streams: BTreeMap<StreamId, Stream>,
    /// What the streams have yielded, in order. `None` is the end of one.
    messages: Vec<(StreamId, Option<Message>)>,
    listeners: Vec<Task>,
}

impl Peers {
    pub fn start(network: &Network, settings: &Settings, queries: Option<mpsc::Sender<PeerQuery>>) -> io::Result<Self> {
        let id = MemberId(settings.id);
        let dead_after = (2 * settings.ensemble.failure_timeout).max(Duration::from_secs(1));
        let (sender, events) = mpsc::channel(QUEUED_EVENTS);
        let context = Arc::new(Context {
            handshaker: Handshaker {
                id,
                incarnation: Incarnation(rand::random()),
                address: core_settings::own_address(settings),
                tls: network.tls.clone(),
                dead_after,
            },
            address_book: network.address_book.clone(),
            events: sender,
            max_message_bytes: MIN_MESSAGE_LIMIT_BYTES.max(settings.clients.max_request_bytes.saturating_mul(8)),
            forget_after: 5 * dead_after,
            next_refusal_log: Mutex::new(Instant::now()),
            tries_announced_address: settings.ensemble.founding != Founding::Explicit,
            failures: Mutex::default(),
            queries: queries::Answerer::new(queries),
        });
        let mut listeners = Vec::new();
        for (kind, listener) in &network.listeners {
            listeners.push(Task::spawn(context.clone().listen(*kind, TcpListener::from_std(listener.try_clone()?)?)));
        }
        let (links, sources, streams, messages) = Default::default();
        Ok(Self { context, events, received: Vec::new(), links, sources, streams, messages, listeners })
    }

    /// Sends what is queued, and reads. Returns whether to call [`Self::deliver`], and then this again.
    pub fn poll(&mut self, waker: &mut std::task::Context<'_>) -> bool {
        let mut is_ready = self.events.poll_recv_many(waker, &mut self.received, QUEUED_EVENTS).is_ready();
        for (&id, stream) in &mut self.streams {
            let polled = stream.poll(waker, |message| self.messages.push((id, Some(message))));
            is_ready |= polled.is_ready();
            if let Poll::Ready(Err(error)) = polled {
                debug!(stream = %id, %error, "a stream ended");
                self.messages.push((id, None));
            }
        }
        is_ready || !self.received.is_empty() || !self.messages.is_empty()
    }

    pub fn deliver(&mut self, local: &mut Member, now: Time) {
        for (stream, message) in self.messages.drain(..) {
            match message {
                Some(message) => local.handle_input(now, Input::Message { stream, message }),
                None => {
                    self.streams.remove(&stream);
                    local.handle_input(now, Input::StreamClosed(stream));
                }
            }
        }
        let mut received = std::mem::take(&mut self.received);
        received.extend(std::iter::from_fn(|| self.events.try_recv().ok()));
        for event in received.drain(..) {
            match event {
                PeerEvent::Ballot(source, ballot) => {
                    if self.track_source(source) {
                        local.handle_input(now, Input::Ballot { from: source.member, ballot });
                    }
                }
                PeerEvent::BallotsClosed(source) => {
                    if self.sources.get(&source.member) == Some(&source) {
                        self.sources.remove(&source.member);
                        local.handle_input(now, Input::PeerLost(source.member));
                    }
                }
                PeerEvent::FollowerConnected(member, socket) => {
                    self.add_stream(local.accept_stream(now, member), async { Ok(socket) })
                }
            }
        }
        self.received = received;
    }

    /// Records the connection as its peer's current one. False if the peer has already replaced it.
    fn track_source(&mut self, source: BallotSource) -> bool {
        match self.sources.get(&source.member) {
            Some(known) if known.incarnation == source.incarnation && known.serial >= source.serial => {
                return *known == source;
            }
            _ => {}
        }
        self.sources.insert(source.member, source);
        if let Some(link) = self.links.get(&source.member) {
            link.inbound.send_replace(Some(source.incarnation));
        }
        true
    }

    fn address(&self, member: MemberId, local: &Member) -> Option<Address> {
        self.context.address_book.address(
            member,
            local.configuration().map(Arc::as_ref),
            local.prefers_configured_addresses(),
        )
    }

    /// What went wrong with each peer that cannot be reached.
    pub fn failures(&self) -> Vec<String> {
        self.context.failures.lock().values().cloned().collect()
    }

    pub fn send_ballot(&mut self, to: MemberId, ballot: Ballot, local: &Member) {
        // A member with no ports could receive no reply.
        let address = self.address(to, local).filter(|_| !self.listeners.is_empty());
        let Some(address) = address else { return };
        let (now, next) = (Instant::now(), Outgoing { ballot, address });
        if let Some(link) = self.links.get_mut(&to) {
            link.outgoing.send_replace(next);
            link.used = now;
        } else {
            let (outgoing, inbound) = (watch::Sender::new(next), watch::Sender::new(None));
            let task = ballots::send(self.context.clone(), to, outgoing.subscribe(), inbound.subscribe());
            self.links.insert(to, Link { outgoing, inbound, used: now, _task: Task::spawn(task) });
        }
    }

    /// Learns where the members of an ensemble are, before any log or file says so.
    pub fn learn_addresses(&self, servers: &QuorumServers) {
        for (&member, server) in servers {
            self.context.address_book.record(
                member,
                server.address.clone(),
                self.context.address_book.last_seen(member),
            );
        }
    }

    /// The admin API names no client addresses, so each member keeps the one that is known for it.
    pub fn add_client_addresses(&self, servers: &mut QuorumServers, local: &Member) {
        for (&member, server) in servers {
            let known = self.address(member, local);
            server.address.client =
                known.filter(|known| known.host == server.address.host).and_then(|known| known.client);
        }
    }

    /// Stops dialling peers that have been sent no ballot for a long time, since they are no longer members.
    pub fn forget_unused_links(&mut self) {
        self.links.retain(|_, link| link.used.elapsed() < self.context.forget_after);
        self.context.failures.lock().retain(|member, _| self.links.contains_key(member));
    }

    pub fn dial(&mut self, stream: StreamId, to: MemberId, local: &Member) {
        let context = self.context.clone();
        let address = self.address(to, local);
        self.add_stream(stream, async move {
            let address = address.ok_or(io::ErrorKind::AddrNotAvailable)?;
            let dialled = context.dial(PortKind::Quorum, to, &address).await;
            if let Err(error) = &dialled {
                let address = net::join(&address.host, address.quorum_port);
                warn!(member = to.0, address, %error, "cannot reach the leader's quorum port");
            }
            Ok(dialled?.socket)
        });
    }

    fn add_stream(&mut self, stream: StreamId, socket: impl Future<Output = io::Result<Socket>> + Send + 'static) {
        self.streams.insert(stream, Stream::new(socket, self.context.max_message_bytes));
    }

    pub fn send(&mut self, stream: StreamId, message: Message) {
        if let Some(stream) = self.streams.get_mut(&stream) {
            stream.queue(message);
        }
    }

    pub fn close(&mut self, stream: StreamId) {
        self.streams.remove(&stream);
    }
}
