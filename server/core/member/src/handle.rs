//! The state of one connection that its task and the member's thread share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use quorate_tree::Identities;
use quorate_wire::SessionId;
use quorate_zab::Time;

use crate::Traffic;
use crate::fairness::Account;
use crate::limits::Load;
use crate::outbox::{CloseState, Outbox};
use crate::output::{Answered, Output};
use crate::silence::Silence;
use crate::tenant_limits::Meter;

/// Never repeats within one [`Shared`](crate::Shared).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ConnectionId(pub u64);

/// What the driver knows of a client.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub address: SocketAddr,
    /// Whether it came over TLS.
    pub secure: bool,
    /// The subject of its verified certificate, in RFC 2253 form.
    pub subject: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConnectionInfo {
    pub id: ConnectionId,
    pub peer: Peer,
    /// On the wall clock.
    pub established_ms: i64,
    /// `None` until the handshake is answered.
    pub session: Option<SessionId>,
    /// Such as `tenant:billing`, as of its latest request.
    pub identity: Option<String>,
    pub timeout_ms: i32,
    /// Whether the session exists only on this member, for read-only mode.
    pub read_only: bool,
    pub outstanding_requests: usize,
    pub traffic: Traffic,
    pub last: Option<Answered>,
}

pub struct ConnectionHandle {
    pub id: ConnectionId,
    /// The client has been heard from since the member last told the leader so.
    pub active: AtomicBool,
    /// The connection is on the member's list of those that wait for a lease.
    pub awaiting_lease: AtomicBool,
    /// Some of its watches could not be restored. Closing the connection is the only way to tell the client.
    pub lost_watches: AtomicBool,
    /// It has sent no handshake, and its memory is needed.
    pub evicted: AtomicBool,
    /// It has been told of Keeper's multi-read, and so expects that form of answer.
    pub speaks_keeper: AtomicBool,
    /// The meter of its tenant, which its watches count towards.
    pub meter: Mutex<Option<Arc<Meter>>>,
    /// What its buffers are charged to.
    pub(crate) account: Mutex<Arc<Account>>,
    pub(crate) silence: Silence,
    lease_until: AtomicU64,
    /// When the client will have read all that its socket has taken.
    read_by: AtomicU64,
    /// Since when it has held memory for the one large request or reply; `u64::MAX` if it holds none.
    holding_since: AtomicU64,
    /// Since when its next request has waited for memory, with its pings behind it; `u64::MAX` if it does not.
    awaiting_memory_since: AtomicU64,
    pub outbox: Mutex<Outbox>,
    pub info: Mutex<ConnectionInfo>,
}

impl ConnectionHandle {
    pub(crate) fn new(
        id: ConnectionId,
        peer: Peer,
        identities: Arc<Identities>,
        account: Arc<Account>,
        established_ms: i64,
    ) -> Self {
        let outbox = Outbox {
            output: Output::default(),
            answered: Load::default(),
            close_state: CloseState::Open,
            frozen: None,
            identities,
            waker: None,
        };
        let info = ConnectionInfo {
            id,
            peer,
            established_ms,
            session: None,
            identity: None,
            timeout_ms: 0,
            read_only: false,
            outstanding_requests: 0,
            traffic: Traffic::default(),
            last: None,
        };
        Self {
            id,
            active: false.into(),
            awaiting_lease: false.into(),
            awaiting_memory_since: u64::MAX.into(),
            lost_watches: false.into(),
            evicted: false.into(),
            speaks_keeper: false.into(),
            meter: None.into(),
            account: account.into(),
            silence: Silence::default(),
            lease_until: 0.into(),
            read_by: 0.into(),
            holding_since: u64::MAX.into(),
            outbox: outbox.into(),
            info: info.into(),
        }
    }

    pub fn extend_lease(&self, until: Time) {
        self.lease_until.fetch_max(until.0, Relaxed);
    }

    pub fn has_lease(&self, now: Time) -> bool {
        now.0 < self.lease_until.load(Relaxed)
    }

    pub fn set_holding_since(&self, time: Option<Time>) {
        self.holding_since.store(time.map_or(u64::MAX, |time| time.0), Relaxed);
    }

    pub fn has_held_buffers_for(&self, now: Time) -> u64 {
        now.since(Time(self.holding_since.load(Relaxed)))
    }

    pub fn set_awaiting_memory_since(&self, time: Option<Time>) {
        self.awaiting_memory_since.store(time.map_or(u64::MAX, |time| time.0), Relaxed);
    }

    pub fn awaiting_memory_since(&self) -> Option<Time> {
        Some(self.awaiting_memory_since.load(Relaxed)).filter(|since| *since != u64::MAX).map(Time)
    }

    pub fn set_read_by(&self, time: Time) {
        self.read_by.store(time.0, Relaxed);
    }

    pub fn is_socket_full(&self) -> bool {
        self.read_by.load(Relaxed) == u64::MAX
    }

    /// Whether the client may go on reading after its lease has ended, and so not notice the silence.
    pub fn backlog_outlasts_lease(&self) -> bool {
        self.read_by.load(Relaxed) > self.lease_until.load(Relaxed)
    }
}
