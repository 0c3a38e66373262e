//! The handle by which the rest of the process reaches its member. It stays valid while the member is reopened.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use quorate_admin::{Code, Process, Refusal};
use quorate_kerberos::Acceptor;
use quorate_member::{Authentication, Command, Inspection, Occupancy, Shared, Snapshot};
use quorate_net::http::Caller;
use quorate_settings::Settings;
use quorate_storage::StoreHandle;
use quorate_tls::Tls;
use quorate_wire::SessionId;
use quorate_zab::{MemberId, Membership, Time, Zxid};
use tokio::sync::{mpsc, oneshot};

use crate::clients::ClientTasks;
use crate::peers::{PeerClient, PeerQuery};
use crate::process_metrics::ProcessMetrics;
use crate::restart::KeeperAddress;
use crate::{clock, core_settings};

const QUEUED_CALLS: usize = 64;
/// The event loop records its liveness every second, so only a stuck one fails to for this long.
const STUCK_AFTER_MS: u64 = 60_000;

pub type ReplySender<T> = oneshot::Sender<Result<T, Refusal>>;

/// A request to the member's thread. Dropping it tells the caller that the member is unavailable.
pub enum Call {
    Inspect(ReplySender<Inspection>),
    /// The tree as it is now, in memory only, with the state of the member at that moment.
    Capture(ReplySender<(Inspection, Option<Snapshot>)>),
    SessionDeadlines(ReplySender<Vec<(Time, SessionId)>>),
    Peer(MemberId, ReplySender<PeerClient>),
    Status(ReplySender<quorate_admin::Status>),
    Command(Command, Caller, ReplySender<()>),
    Found {
        disk: String,
        membership: Membership,
        reply: ReplySender<()>,
    },
    /// Writes a snapshot, which [`Server::store_handle`] can then read.
    Snapshot(ReplySender<StoredSnapshot>),
    Recover(quorate_admin::Recover, ReplySender<()>),
    Reset(quorate_admin::Reset, ReplySender<()>),
    Stop,
    /// Stops, and gives the clients' connections to this keeper.
    Freeze(KeeperAddress),
}

#[derive(Clone, Copy, Debug)]
pub struct StoredSnapshot {
    pub zxid: Zxid,
    pub bytes: u64,
}

#[derive(Clone, Default)]
pub struct Certificates {
    pub clients: Option<Tls>,
    pub peers: Option<Tls>,
    pub admin: Option<Tls>,
    /// For the link to Apache ZooKeeper.
    pub apache: Option<Tls>,
}

impl Certificates {
    pub fn watch(settings: &Settings) -> Result<Self, quorate_tls::Error> {
        let admin = settings.admin_tls.as_ref().map(Tls::watch).transpose()?;
        let peers = match &settings.ensemble.tls {
            // One set of files has one state, so that the status speaks for both uses.
            same if *same == settings.admin_tls => admin.clone(),
            other => other.as_ref().map(Tls::watch).transpose()?,
        };
        let apache = settings.bridge.as_ref().and_then(|bridge| bridge.tls.as_ref()).map(Tls::watch).transpose()?;
        Ok(Self { apache, clients: settings.clients.tls.as_ref().map(Tls::watch).transpose()?, peers, admin })
    }
}

#[derive(Clone)]
pub struct Server(Arc<Inner>);

struct Inner {
    settings: Settings,
    authentication: Authentication,
    certificates: Certificates,
    started: Instant,
    calls: mpsc::Sender<Call>,
    open: Mutex<Option<(Arc<Shared>, StoreHandle)>>,
    disk_error: Mutex<Option<String>>,
    holds_copy: AtomicBool,
    metrics: Mutex<ProcessMetrics>,
    last_alive_ms: AtomicU64,
    peer_queries: OnceLock<mpsc::Sender<PeerQuery>>,
    clients: ClientTasks,
    process_id: u64,
    resumed_connections: AtomicU64,
}

impl Server {
    pub fn new(
        settings: Settings,
        certificates: Certificates,
        kerberos: Option<Arc<Acceptor>>,
    ) -> (Self, mpsc::Receiver<Call>) {
        let (calls, receiver) = mpsc::channel(QUEUED_CALLS);
        let (open, disk_error, holds_copy, metrics, last_alive_ms) = Default::default();
        let authentication = core_settings::authentication(&settings.security, kerberos);
        let inner = Inner {
            settings,
            authentication,
            certificates,
            started: Instant::now(),
            calls,
            open,
            disk_error,
            holds_copy,
            metrics,
            last_alive_ms,
            peer_queries: OnceLock::new(),
            clients: ClientTasks::default(),
            process_id: rand::random(),
            resumed_connections: 0.into(),
        };
        (Self(Arc::new(inner)), receiver)
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub fn authentication(&self) -> &Authentication {
        &self.0.authentication
    }

    pub fn certificates(&self) -> &Certificates {
        &self.0.certificates
    }

    pub fn started(&self) -> Instant {
        self.0.started
    }

    pub fn process(&self) -> Process {
        Process {
            id: format!("{:016x}", self.0.process_id),
            revision: self.0.settings.revision.clone(),
            resumed_connections: self.0.resumed_connections.load(Ordering::Relaxed),
        }
    }

    pub(crate) fn set_resumed_connections(&self, count: u64) {
        self.0.resumed_connections.store(count, Ordering::Relaxed);
    }

    pub(crate) fn clients(&self) -> &ClientTasks {
        &self.0.clients
    }

    /// `None` while the member is being opened.
    pub fn shared(&self) -> Option<Arc<Shared>> {
        self.0.open.lock().as_ref().map(|(shared, _)| shared.clone())
    }

    /// The member's files. Its calls block.
    pub fn store_handle(&self) -> Option<StoreHandle> {
        self.0.open.lock().as_ref().map(|(_, store_handle)| store_handle.clone())
    }

    /// Why the member cannot use its disk, while it cannot.
    pub fn disk_error(&self) -> Option<String> {
        self.0.disk_error.lock().clone()
    }

    /// Whether the member stays closed because its data is a copy of another cluster's.
    pub fn holds_copy(&self) -> bool {
        self.0.holds_copy.load(Ordering::Relaxed)
    }

    /// The liveness probe: false only if the event loop is stuck. A restart would not bring back a quorum or a disk.
    pub fn is_alive(&self) -> bool {
        self.shared().is_none()
            || clock::now().monotonic.0.saturating_sub(self.0.last_alive_ms.load(Ordering::Relaxed)) < STUCK_AFTER_MS
    }

    pub fn metrics(&self) -> ProcessMetrics {
        let mut metrics = self.0.metrics.lock();
        metrics.unsynced_us.advance(self.uptime_us());
        *metrics
    }

    /// Changes the count of entries that wait for the disk.
    pub(crate) fn count_unsynced(&self, change: impl FnOnce(&mut Occupancy)) {
        let unsynced = &mut self.0.metrics.lock().unsynced_us;
        unsynced.advance(self.uptime_us());
        change(unsynced);
    }

    fn uptime_us(&self) -> u64 {
        self.0.started.elapsed().as_micros() as u64
    }

    pub(crate) fn metrics_mut(&self) -> MutexGuard<'_, ProcessMetrics> {
        self.0.metrics.lock()
    }

    /// `None` while there is no member.
    pub async fn inspect(&self) -> Option<Inspection> {
        self.call(Call::Inspect).await.ok()
    }

    /// Where the queries of peers go. Call it once, before the member is spawned.
    pub fn set_peer_queries(&self, queries: mpsc::Sender<PeerQuery>) {
        self.0.peer_queries.set(queries).expect("it is set once");
    }

    pub(crate) fn peer_queries(&self) -> Option<mpsc::Sender<PeerQuery>> {
        self.0.peer_queries.get().cloned()
    }

    /// Sends a call, and waits for its reply.
    pub async fn call<T>(&self, call: impl FnOnce(ReplySender<T>) -> Call) -> Result<T, Refusal> {
        let (reply, response) = oneshot::channel();
        self.send(call(reply)).await;
        response.await.unwrap_or_else(|_| {
            let why = match self.disk_error() {
                Some(disk_error) => disk_error,
                None if self.holds_copy() => "the member's data is a copy of another cluster's; see its status".into(),
                None => "the member is loading its data, or stopping".into(),
            };
            Err(Refusal::new(Code::Unavailable, why))
        })
    }

    pub async fn send(&self, call: Call) {
        // Once the member's thread has ended, the process is about to.
        let _ = self.0.calls.send(call).await;
    }

    pub(crate) fn set_open(&self, open: Option<(Arc<Shared>, StoreHandle)>) {
        self.record_liveness(clock::now().monotonic);
        // Freeing a large tree takes too long to do under the lock.
        let _former = std::mem::replace(&mut *self.0.open.lock(), open);
    }

    pub(crate) fn set_disk_error(&self, disk_error: Option<String>) {
        *self.0.disk_error.lock() = disk_error;
    }

    pub(crate) fn set_holds_copy(&self, holds_copy: bool) {
        self.0.holds_copy.store(holds_copy, Ordering::Relaxed);
    }

    pub(crate) fn record_liveness(&self, now: Time) {
        self.0.last_alive_ms.store(now.0, Ordering::Relaxed);
    }
}
