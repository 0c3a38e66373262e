//! The sockets between members. Their tasks run on the member's thread, so clients cannot delay a heartbeat.
//!
//! A [`Network`] holds the ports and lasts as long as the process. [`Peers`] holds the connections of one opening of
//! the member, and closes them when dropped.

mod ballots;
mod dial;
mod directory;
mod frames;
mod hello;
mod streams;

use std::collections::{BTreeMap, HashMap};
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
use tracing::warn;

use self::ballots::Outgoing;
use self::directory::Directory;
use self::hello::{Greeted, Greeter, Lane, Life};
use crate::mapping;

const QUEUED_ARRIVALS: usize = 64;
const MAX_CONNECTIONS_PER_PORT: usize = 512;
/// Far above any message, even from a peer with a larger `jute.maxbuffer`. Memory is taken only as bytes arrive.
const MIN_MESSAGE_LIMIT_BYTES: usize = 64 << 20;
const REFUSAL_LOG_INTERVAL: Duration = Duration::from_secs(10);

pub struct Network {
    /// Empty on a standalone member.
    listeners: Vec<(Lane, std::net::TcpListener)>,
    directory: Arc<Directory>,
    tls: Option<Tls>,
}

impl Network {
    pub fn bind(settings: &Settings, tls: Option<Tls>) -> anyhow::Result<Self> {
        let ensemble = &settings.ensemble;
        let mut listeners = Vec::new();
        if let Some(own) = ensemble.servers.get(&settings.id).filter(|_| !ensemble.standalone) {
            let host = if ensemble.listen_on_all_addresses { "0.0.0.0" } else { &own.host };
            listeners.push((Lane::Quorum, net::bind("quorum port", host, own.quorum_port, None)?));
            listeners.push((Lane::Election, net::bind("election port", host, own.election_port, None)?));
        }
        let directory = Arc::new(Directory::new(mapping::seats(settings)));
        Ok(Self { listeners, directory, tls })
    }
}

/// What the tasks of one [`Peers`] share.
struct Context {
    greeter: Greeter,
    directory: Arc<Directory>,
    arrivals: mpsc::Sender<Arrival>,
    max_message_bytes: usize,
    /// A connection that has carried no ballot for this long is closed.
    forget_after: Duration,
    next_refusal_log: Mutex<Instant>,
    /// Whether a peer that is not at its address is sought where it says that it is. An operator's addresses are
    /// never out of date.
    follows_moves: bool,
    failures: Mutex<BTreeMap<MemberId, String>>,
}

/// One inbound connection on the election port.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Source {
    member: MemberId,
    life: Life,
    /// In order of acceptance.
    serial: u64,
}

enum Arrival {
    Ballot(Source, Box<Ballot>),
    Hangup(Source),
    Follower(MemberId, Socket),
    Messages(StreamId, Vec<Message>),
    Closed(StreamId),
}

impl Context {
    async fn report(&self, arrival: Arrival) {
        // The receiver goes only together with every task.
        let _ = self.arrivals.send(arrival).await;
    }

    async fn dial(&self, lane: Lane, to: MemberId, address: &Address) -> io::Result<Greeted> {
        let error = match self.dial_at(lane, to, address).await {
            Err(error) => error,
            greeted => return greeted,
        };
        match self.directory.announced(to).filter(|announced| self.follows_moves && announced != address) {
            Some(announced) => self.dial_at(lane, to, &announced).await.or(Err(error)),
            None => Err(error),
        }
    }

    async fn dial_at(&self, lane: Lane, to: MemberId, address: &Address) -> io::Result<Greeted> {
        let peer = self.greeter.dial(lane, to, address, self.directory.last_seen(to)).await?;
        self.directory.record(to, address.clone(), Some(peer.ip));
        Ok(peer)
    }

    async fn listen(self: Arc<Self>, lane: Lane, listener: TcpListener) {
        let mut connections = JoinSet::new();
        for serial in 0.. {
            let (stream, from) = net::accept(&listener).await;
            while connections.try_join_next().is_some() {}
            if connections.len() >= MAX_CONNECTIONS_PER_PORT {
                continue;
            }
            let context = self.clone();
            connections.spawn(async move {
                match context.greeter.admit(lane, stream).await {
                    Ok((hello, socket)) if lane == Lane::Election => {
                        context.directory.record(hello.from, hello.address.clone(), Some(from.ip()));
                        ballots::receive(&context, hello, serial, socket).await;
                    }
                    Ok((hello, socket)) => context.report(Arrival::Follower(hello.from, socket)).await,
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

struct Link {
    outgoing: watch::Sender<Outgoing>,
    greetings: watch::Sender<Option<Life>>,
    used: Instant,
    _task: Task,
}

struct Stream {
    outgoing: mpsc::UnboundedSender<Message>,
    _task: Task,
}

pub struct Peers {
    context: Arc<Context>,
    arrivals: mpsc::Receiver<Arrival>,
    arrived: Vec<Arrival>,
    links: HashMap<MemberId, Link>,
    /// The connection on which each peer was last heard.
    sources: HashMap<MemberId, Source>,
    streams: HashMap<StreamId, Stream>,
    listeners: Vec<Task>,
}

impl Peers {
    pub fn start(network: &Network, settings: &Settings) -> io::Result<Self> {
        let id = MemberId(settings.id);
        let dead_after = (2 * settings.ensemble.failure_timeout).max(Duration::from_secs(1));
        let (sender, arrivals) = mpsc::channel(QUEUED_ARRIVALS);
        let context = Arc::new(Context {
            greeter: Greeter {
                id,
                life: Life(rand::random()),
                address: mapping::own_address(settings),
                tls: network.tls.clone(),
                dead_after,
            },
            directory: network.directory.clone(),
            arrivals: sender,
            max_message_bytes: MIN_MESSAGE_LIMIT_BYTES.max(settings.clients.max_request_bytes.saturating_mul(8)),
            forget_after: 5 * dead_after,
            next_refusal_log: Mutex::new(Instant::now()),
            follows_moves: settings.ensemble.founding != Founding::Explicit,
            failures: Mutex::default(),
        });
        let mut listeners = Vec::new();
        for (lane, listener) in &network.listeners {
            listeners.push(Task::spawn(context.clone().listen(*lane, TcpListener::from_std(listener.try_clone()?)?)));
        }
        let (links, sources, streams) = Default::default();
        Ok(Self { context, arrivals, arrived: Vec::new(), links, sources, streams, listeners })
    }

    /// Whether [`Self::deliver`] has something to pass on.
    pub fn poll(&mut self, waker: &mut std::task::Context<'_>) -> bool {
        let polled = self.arrivals.poll_recv_many(waker, &mut self.arrived, QUEUED_ARRIVALS);
        polled != Poll::Pending || !self.arrived.is_empty()
    }

    pub fn deliver(&mut self, local: &mut Member, now: Time) {
        let mut arrived = std::mem::take(&mut self.arrived);
        arrived.extend(std::iter::from_fn(|| self.arrivals.try_recv().ok()));
        for arrival in arrived.drain(..) {
            match arrival {
                Arrival::Ballot(source, ballot) => {
                    if self.hear(source) {
                        local.handle_input(now, Input::Ballot { from: source.member, ballot });
                    }
                }
                Arrival::Hangup(source) => {
                    if self.sources.get(&source.member) == Some(&source) {
                        self.sources.remove(&source.member);
                        local.handle_input(now, Input::PeerLost(source.member));
                    }
                }
                Arrival::Follower(member, socket) => self.carry(local.accept_stream(now, member), async { Ok(socket) }),
                Arrival::Messages(stream, messages) => {
                    if self.streams.contains_key(&stream) {
                        for message in messages {
                            local.handle_input(now, Input::Message { stream, message });
                        }
                    }
                }
                Arrival::Closed(stream) => {
                    if self.streams.remove(&stream).is_some() {
                        local.handle_input(now, Input::StreamClosed(stream));
                    }
                }
            }
        }
        self.arrived = arrived;
    }

    /// False for a straggler on a connection that its sender has replaced.
    fn hear(&mut self, source: Source) -> bool {
        match self.sources.get(&source.member) {
            Some(known) if known.life == source.life && known.serial >= source.serial => return *known == source,
            _ => {}
        }
        self.sources.insert(source.member, source);
        if let Some(link) = self.links.get(&source.member) {
            link.greetings.send_replace(Some(source.life));
        }
        true
    }

    fn address(&self, member: MemberId, local: &Member) -> Option<Address> {
        self.context.directory.address(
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
        // A member with no ports could hear no answer.
        let address = self.address(to, local).filter(|_| !self.listeners.is_empty());
        let Some(address) = address else { return };
        let (now, next) = (Instant::now(), Outgoing { ballot, address });
        if let Some(link) = self.links.get_mut(&to) {
            link.outgoing.send_replace(next);
            link.used = now;
        } else {
            let (outgoing, greetings) = (watch::Sender::new(next), watch::Sender::new(None));
            let task = ballots::send(self.context.clone(), to, outgoing.subscribe(), greetings.subscribe());
            self.links.insert(to, Link { outgoing, greetings, used: now, _task: Task::spawn(task) });
        }
    }

    /// Learns where the members of an ensemble are, before any log or file says so.
    pub fn introduce(&self, seats: &QuorumServers) {
        for (&member, seat) in seats {
            self.context.directory.record(member, seat.address.clone(), self.context.directory.last_seen(member));
        }
    }

    /// The admin API names no client addresses, so each member keeps the one that is known for it.
    pub fn add_client_addresses(&self, seats: &mut QuorumServers, local: &Member) {
        for (&member, seat) in seats {
            let known = self.address(member, local);
            seat.address.client = known.filter(|known| known.host == seat.address.host).and_then(|known| known.client);
        }
    }

    /// Stops dialling those that have had no ballot for long, which are members no more.
    pub fn forget_unused_links(&mut self) {
        self.links.retain(|_, link| link.used.elapsed() < self.context.forget_after);
        self.context.failures.lock().retain(|member, _| self.links.contains_key(member));
    }

    pub fn dial(&mut self, stream: StreamId, to: MemberId, local: &Member) {
        let context = self.context.clone();
        let address = self.address(to, local);
        self.carry(stream, async move {
            let address = address.ok_or(io::ErrorKind::AddrNotAvailable)?;
            let dialled = context.dial(Lane::Quorum, to, &address).await;
            if let Err(error) = &dialled {
                let address = net::join(&address.host, address.quorum_port);
                warn!(member = to.0, address, %error, "cannot reach the leader's quorum port");
            }
            Ok(dialled?.socket)
        });
    }

    fn carry(&mut self, stream: StreamId, socket: impl Future<Output = io::Result<Socket>> + Send + 'static) {
        let (outgoing, queue) = mpsc::unbounded_channel();
        let context = self.context.clone();
        let task = Task::spawn(async move { streams::carry(&context, stream, socket.await, queue).await });
        self.streams.insert(stream, Stream { outgoing, _task: task });
    }

    pub fn send(&mut self, stream: StreamId, message: Message) {
        if let Some(stream) = self.streams.get(&stream) {
            // If the task has ended, its report is on the way.
            let _ = stream.outgoing.send(message);
        }
    }

    pub fn close(&mut self, stream: StreamId) {
        self.streams.remove(&stream);
    }
}
