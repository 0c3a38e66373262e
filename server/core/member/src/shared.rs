//! The state that connections and monitoring reach without going through the member's thread.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize};
use std::task::Waker;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use quorate_tree::{Identities, Tree};
use quorate_wire::address::is_mesh_proxy;
use quorate_wire::{Dialect, Password, SessionId};
use quorate_zab::{Body, Entry, Level, Time, Zxid};
use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::RngCore;

use crate::activity::Recorder;
use crate::buffers::{Buffers, Waiters};
use crate::congestion::SendWindow;
use crate::fairness::{Account, ProtectedTenants};
use crate::handle::{ConnectionHandle, ConnectionId, Peer};
use crate::limits::{self, Load};
use crate::memory::SnapshotCopies;
use crate::sequences::SequenceWarnings;
use crate::tenant_limits::Meters;
use crate::watches::Watches;
use crate::{Counters, MemoryUse, Settings, Shares, Traffic};

/// Which clients a member serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    None,
    /// It has no leader, and serves clients that accept stale data.
    ReadOnly,
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooManyConnections {
    #[error("this member already has {0} connections, which is maxCnxns")]
    InAll(usize),
    #[error("that address already has {0} connections, which is maxClientCnxns")]
    FromAddress(usize),
    #[error("this member has no memory for more than its {0} connections; give it more")]
    NoMemory(usize),
}

pub struct Shared {
    pub(crate) settings: Settings,
    /// Events are queued under its write lock, and watches set under its read lock, so neither can miss the other.
    pub(crate) applied: RwLock<Applied>,
    pub(crate) watches: Mutex<Watches>,
    pub(crate) inbox: Mutex<Inbox>,
    pub(crate) registry: Mutex<Registry>,
    pub(crate) lease_until: AtomicU64,
    pub(crate) current_until: AtomicU64,
    pub(crate) read_only: AtomicBool,
    pub(crate) stopping: AtomicBool,
    /// Connections take no more requests. It is set under the write lock of `applied`.
    pub(crate) is_freezing: AtomicBool,
    pub(crate) frozen_connections: AtomicUsize,
    /// What the frozen connections have copied of their buffers.
    pub(crate) frozen_bytes: AtomicUsize,
    pub(crate) shares: Shares,
    pub(crate) tree_ceiling: AtomicUsize,
    pub(crate) buffers: Arc<Buffers>,
    pub(crate) copies: Arc<SnapshotCopies>,
    pub(crate) outbox_bytes: AtomicUsize,
    pub(crate) outbox_limit: AtomicUsize,
    pub(crate) connection_bytes: AtomicUsize,
    pub(crate) connection_limit: AtomicUsize,
    pub(crate) protected_tenants: ProtectedTenants,
    pub(crate) send_window: SendWindow,
    /// Connections whose request waits for room among the outstanding ones.
    pub(crate) waiting_requests: Waiters,
    outstanding_requests: AtomicUsize,
    outstanding_bytes: AtomicUsize,
    pub(crate) counters: Mutex<Counters>,
    pub(crate) traffic: Mutex<Traffic>,
    pub(crate) recorder: Arc<Recorder>,
    pub(crate) meters: Meters,
    pub(crate) sequence_warnings: SequenceWarnings,
    /// The wall clock less the monotonic one, as of the last heartbeat.
    pub(crate) wall_offset_ms: AtomicI64,
    random: Mutex<ChaCha20Rng>,
}

pub(crate) struct Applied {
    pub tree: Tree,
    pub zxid: Zxid,
    /// Of the last configuration that was applied.
    pub level: Level,
}

impl Applied {
    /// The tree has applied this entry.
    #[inline]
    pub fn advance_to(&mut self, entry: &Entry) {
        self.zxid = entry.zxid;
        if let Body::Configuration(configuration) = &entry.body {
            self.level = configuration.level;
        }
    }

    #[inline]
    pub fn client_zxid(&self) -> Zxid {
        self.tree.client_zxid(self.zxid)
    }
}

/// From connections to the member.
#[derive(Default)]
pub(crate) struct Inbox {
    pub events: Vec<(ConnectionId, ConnectionEvent)>,
    /// Connections that have been heard from since the last report to the leader.
    pub active: Vec<ConnectionId>,
    /// Connections to wake when a report is confirmed.
    pub awaiting_lease: Vec<ConnectionId>,
    /// One of those holds a request, so the next report should not wait for a heartbeat.
    pub urgent: bool,
    pub waker: Option<Waker>,
    /// The member has been woken, and has not yet read the inbox.
    pub signalled: bool,
}

pub(crate) enum ConnectionEvent {
    Opened(Arc<ConnectionHandle>),
    Handshake(Handshake),
    /// Whole frames, lengths included.
    Requests {
        frames: Bytes,
        dialect: Dialect,
        identities: Arc<Identities>,
        identity_bytes: usize,
        received: Time,
        /// How long the connection had held them by then.
        held_ms: u64,
    },
    Closed,
}

#[derive(Clone, Copy)]
pub(crate) struct Handshake {
    pub last_zxid_seen: i64,
    pub timeout_ms: i32,
    pub session: SessionId,
    /// All zeros, which no session has, if it was of the wrong length.
    pub password: Password,
    pub read_only: Option<bool>,
}

#[derive(Default)]
pub(crate) struct Registry {
    pub handles: BTreeMap<ConnectionId, Arc<ConnectionHandle>>,
    per_address: BTreeMap<IpAddr, (usize, Arc<Account>)>,
    issued: u64,
    /// The member is gone.
    pub closed: bool,
}

impl Shared {
    pub(crate) fn new(settings: Settings, applied: Applied, random: ChaCha20Rng) -> Self {
        let shares = Shares::of(settings.memory_bytes - settings.reserved_memory_bytes);
        Self {
            settings,
            shares,
            tree_ceiling: shares.tree.into(),
            buffers: Buffers::new(shares.buffers),
            copies: Arc::default(),
            connection_bytes: 0.into(),
            connection_limit: shares.connections.into(),
            protected_tenants: ProtectedTenants::default(),
            send_window: SendWindow::default(),
            waiting_requests: Waiters::default(),
            applied: applied.into(),
            watches: Mutex::default(),
            inbox: Mutex::default(),
            registry: Mutex::default(),
            lease_until: 0.into(),
            current_until: 0.into(),
            read_only: false.into(),
            stopping: false.into(),
            is_freezing: false.into(),
            frozen_connections: 0.into(),
            frozen_bytes: 0.into(),
            outbox_bytes: 0.into(),
            outbox_limit: shares.outboxes.into(),
            outstanding_requests: 0.into(),
            outstanding_bytes: 0.into(),
            counters: Mutex::default(),
            traffic: Mutex::default(),
            recorder: Arc::default(),
            meters: Meters::default(),
            sequence_warnings: SequenceWarnings::default(),
            wall_offset_ms: 0.into(),
            random: random.into(),
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// What a new client would get.
    pub fn service(&self, now: Time) -> Service {
        match self.may_answer(now) && !self.stopping.load(Relaxed) {
            false => Service::None,
            true if self.read_only.load(Relaxed) => Service::ReadOnly,
            true => Service::Full,
        }
    }

    /// Whether the tree holds all that was committed a failure timeout ago. Service may go on without that.
    pub(crate) fn is_current(&self, now: Time) -> bool {
        now.0 < self.current_until.load(Relaxed)
    }

    /// The tree holds all that was committed by this time, as a quorum has confirmed. `None` until one has.
    pub fn confirmed_at(&self) -> Option<Time> {
        self.current_until.load(Relaxed).checked_sub(self.settings.zab.failure_timeout_ms).map(Time)
    }

    /// No write is applied while this is held, and it must not be taken twice.
    pub(crate) fn tree(&self) -> impl Deref<Target = Tree> {
        RwLockReadGuard::map(self.applied.read(), |applied| &applied.tree)
    }

    pub fn memory_use(&self) -> MemoryUse {
        let tree = self.tree().footprint();
        MemoryUse {
            tree,
            tree_ceiling: self.tree_ceiling.load(Relaxed),
            watches: self.watches.lock().bytes(),
            connections: self.connection_bytes.load(Relaxed),
            traffic: self.buffers.used() + self.outbox_bytes.load(Relaxed) + self.outstanding_bytes.load(Relaxed),
        }
    }

    pub fn counters(&self) -> Counters {
        *self.counters.lock()
    }

    pub fn traffic(&self) -> Traffic {
        *self.traffic.lock()
    }

    pub fn outstanding_requests(&self) -> usize {
        self.outstanding_requests.load(Relaxed)
    }

    pub fn connection_count(&self) -> usize {
        self.registry.lock().handles.len()
    }

    /// After [`Effect::Frozen`](crate::Effect::Frozen), how many of the frozen connections have not been dropped yet.
    pub fn frozen_connections(&self) -> usize {
        self.frozen_connections.load(Acquire)
    }

    /// Resets [`Shared::traffic`] and the sizes of proposals.
    pub fn reset_stats(&self) {
        *self.traffic.lock() = Traffic::default();
        self.counters.lock().proposal_sizes = Default::default();
    }

    pub(crate) fn may_answer(&self, now: Time) -> bool {
        now.0 < self.lease_until.load(Relaxed) || self.read_only.load(Relaxed)
    }

    pub(crate) fn random<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.random.lock().fill_bytes(&mut bytes);
        bytes
    }

    pub(crate) fn random_number(&self) -> u64 {
        u64::from_le_bytes(self.random())
    }

    /// Changes the inbox, and wakes the member.
    pub(crate) fn signal(&self, change: impl FnOnce(&mut Inbox)) {
        let mut inbox = self.inbox.lock();
        change(&mut inbox);
        let waker = if std::mem::replace(&mut inbox.signalled, true) { None } else { inbox.waker.clone() };
        drop(inbox);
        waker.into_iter().for_each(Waker::wake);
    }

    pub(crate) fn submit(&self, connection: ConnectionId, event: ConnectionEvent) {
        self.signal(|inbox| inbox.events.push((connection, event)));
    }

    /// Has the next report tell the leader that this client is alive.
    pub(crate) fn touch(&self, handle: &ConnectionHandle) {
        if !handle.active.load(Relaxed) && !handle.active.swap(true, Relaxed) {
            self.inbox.lock().active.push(handle.id);
        }
    }

    /// Whether a connection may go beyond its guaranteed load. A part is kept for those that have nothing outstanding.
    pub(crate) fn has_room(&self, unsubmitted: Load) -> bool {
        self.outstanding_requests() + unsubmitted.requests < self.settings.max_outstanding_requests
            && self.outstanding_bytes.load(Relaxed) + unsubmitted.bytes < self.shares.requests / 4 * 3
    }

    /// Whether there is memory to honour each connection's guaranteed load.
    pub(crate) fn has_room_for_guaranteed_load(&self) -> bool {
        self.outstanding_bytes.load(Relaxed) / 2 < self.shares.requests
    }

    /// For a connection that has nothing outstanding, and so no reply to wake it.
    pub(crate) fn admit_request(&self, connection: ConnectionId, waker: &Waker) -> bool {
        let has_room = self.outstanding_bytes.load(Relaxed) < self.shares.requests;
        if !has_room {
            self.waiting_requests.add(connection, waker);
        }
        has_room
    }

    pub(crate) fn are_outboxes_filling(&self) -> bool {
        self.outbox_bytes.load(Relaxed) > self.shares.outboxes / 4
    }

    /// Unusually many identities may take only half of the connections' share.
    pub(crate) fn has_room_for_identities(&self) -> bool {
        self.connection_bytes.load(Relaxed) < self.connection_limit.load(Relaxed) / 2
    }

    pub(crate) fn charge(&self, load: Load) {
        self.outstanding_requests.fetch_add(load.requests, Relaxed);
        self.outstanding_bytes.fetch_add(load.bytes, Relaxed);
    }

    pub(crate) fn release(&self, load: Load) {
        self.outstanding_requests.fetch_sub(load.requests, Relaxed);
        if self.outstanding_bytes.fetch_sub(load.bytes, Relaxed) - load.bytes < self.shares.requests {
            self.waiting_requests.wake();
        }
    }

    pub(crate) fn register(
        &self,
        peer: Peer,
        identities: Arc<Identities>,
        established_ms: i64,
    ) -> Result<Arc<ConnectionHandle>, TooManyConnections> {
        let address = peer.address.ip().to_canonical();
        let mut registry = self.registry.lock();
        let (from_address, account) = registry.per_address.get(&address).cloned().unwrap_or_default();
        if let Some(limit) = self.settings.max_connections.filter(|limit| registry.handles.len() >= *limit) {
            return Err(TooManyConnections::InAll(limit));
        }
        if let Some(limit) = self.settings.max_connections_per_address.filter(|limit| from_address >= *limit) {
            return Err(TooManyConnections::FromAddress(limit));
        }
        if self.connection_bytes.load(Relaxed) >= self.connection_limit.load(Relaxed) {
            return Err(TooManyConnections::NoMemory(registry.handles.len()));
        }
        self.connection_bytes.fetch_add(limits::CONNECTION_BYTES, Relaxed);
        registry.issued += 1;
        let handle = Arc::new(ConnectionHandle::new(
            ConnectionId(registry.issued),
            peer,
            identities,
            account.clone(),
            established_ms,
        ));
        if registry.closed {
            handle.outbox.lock().abort(&self.outbox_bytes);
        }
        // Behind a mesh, each connection counts as the only one from an address of its own.
        if !is_mesh_proxy(address) {
            registry.per_address.insert(address, (from_address + 1, account));
        }
        registry.handles.insert(handle.id, handle.clone());
        Ok(handle)
    }

    pub(crate) fn unregister(&self, handle: &ConnectionHandle) {
        let address = handle.info.lock().peer.address.ip().to_canonical();
        let mut registry = self.registry.lock();
        registry.handles.remove(&handle.id);
        if let Some((count @ 2.., account)) = registry.per_address.remove(&address) {
            registry.per_address.insert(address, (count - 1, account));
        }
    }
}
