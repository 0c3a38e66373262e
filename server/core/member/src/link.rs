//! What one connection's task and the member both touch.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::task::Waker;

use parking_lot::Mutex;
use quorate_tree::Identities;
use quorate_wire::SessionId;
use quorate_zab::Time;

use crate::fairness::Account;
use crate::limits::{self, Load};
use crate::output::{Answered, Output};
use crate::tenancy::Meter;
use crate::{Shared, Traffic};

/// Never repeats within one [`Shared`].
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

/// How far the member has got with closing a connection. It only ever rises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Open,
    /// Take no more requests, and close once those taken are answered.
    Draining,
    /// The last reply, which says that there is no session, is in the outbox. It needs no lease.
    Dismissed,
    /// Close at once. What is unsent might let the client believe in a session that it no longer has.
    Aborted,
}

pub struct Link {
    pub id: ConnectionId,
    /// The client has been heard from since the member last told the leader so.
    pub active: AtomicBool,
    /// The connection is on the member's list of those that wait for a lease.
    pub held: AtomicBool,
    /// It has lost watches that it believes it has, and only closing it tells it so.
    pub expelled: AtomicBool,
    /// It has said nothing, and its memory is needed.
    pub evicted: AtomicBool,
    /// Its tenant's, which its watches count towards.
    pub meter: Mutex<Option<Arc<Meter>>>,
    /// What its buffers are charged to.
    pub(crate) account: Mutex<Arc<Account>>,
    vouched_until: AtomicU64,
    /// When the client will have read all that its socket has taken.
    read_by: AtomicU64,
    /// Since when it has held memory for the one large request or reply; `u64::MAX` if it holds none.
    holding_since: AtomicU64,
    /// Since when its next request has waited for memory, with its pings behind it; `u64::MAX` if it does not.
    rationed_since: AtomicU64,
    pub outbox: Mutex<Outbox>,
    pub info: Mutex<ConnectionInfo>,
}

pub struct Outbox {
    pub output: Output,
    /// The requests whose replies are in `output`.
    pub answered: Load,
    pub fate: Fate,
    /// Events are filtered by these.
    pub identities: Arc<Identities>,
    pub waker: Option<Waker>,
}

impl Link {
    pub(crate) fn new(
        id: ConnectionId,
        peer: Peer,
        identities: Arc<Identities>,
        account: Arc<Account>,
        established_ms: i64,
    ) -> Self {
        let outbox =
            Outbox { output: Output::default(), answered: Load::default(), fate: Fate::Open, identities, waker: None };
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
            held: false.into(),
            rationed_since: u64::MAX.into(),
            expelled: false.into(),
            evicted: false.into(),
            meter: None.into(),
            account: account.into(),
            vouched_until: 0.into(),
            read_by: 0.into(),
            holding_since: u64::MAX.into(),
            outbox: outbox.into(),
            info: info.into(),
        }
    }

    pub fn vouch(&self, until: Time) {
        self.vouched_until.fetch_max(until.0, Relaxed);
    }

    pub fn is_vouched(&self, now: Time) -> bool {
        now.0 < self.vouched_until.load(Relaxed)
    }

    pub fn set_holding_since(&self, time: Option<Time>) {
        self.holding_since.store(time.map_or(u64::MAX, |time| time.0), Relaxed);
    }

    pub fn has_held_buffers_for(&self, now: Time) -> u64 {
        now.since(Time(self.holding_since.load(Relaxed)))
    }

    pub fn set_rationed_since(&self, time: Option<Time>) {
        self.rationed_since.store(time.map_or(u64::MAX, |time| time.0), Relaxed);
    }

    pub fn rationed_since(&self) -> Option<Time> {
        Some(self.rationed_since.load(Relaxed)).filter(|since| *since != u64::MAX).map(Time)
    }

    pub fn set_read_by(&self, time: Time) {
        self.read_by.store(time.0, Relaxed);
    }

    /// Whether the client may go on reading after its lease has ended, and so not notice the silence.
    pub fn backlog_outlasts_lease(&self) -> bool {
        self.read_by.load(Relaxed) > self.vouched_until.load(Relaxed)
    }
}

impl Outbox {
    /// Discards what is waiting, and whatever comes later.
    pub fn abort(&mut self, all_outbox_bytes: &AtomicUsize) {
        all_outbox_bytes.fetch_sub(self.output.bytes.len(), Relaxed);
        self.output = Output::default();
        self.fate = Fate::Aborted;
    }
}

/// The member's way to reach connections. It wakes them only when told to, so that each sends its share of a batch
/// in one write.
pub struct Courier {
    shared: Arc<Shared>,
    wakers: Vec<Waker>,
}

impl Courier {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, wakers: Vec::new() }
    }

    /// Lets `fill` add to the outbox, unless the client has let too much pile up. Returns how many bytes it added.
    pub fn send(&mut self, link: &Link, fill: impl FnOnce(&mut Outbox)) -> usize {
        let all_bytes = &self.shared.outbox_bytes;
        let mut outbox = link.outbox.lock();
        if outbox.fate >= Fate::Dismissed {
            return 0;
        }
        self.wakers.extend(outbox.waker.take());
        let before = outbox.output.bytes.len();
        let share = self.shared.outbox_limit.load(Relaxed);
        let limit = match all_bytes.load(Relaxed) {
            all if all <= share => share / 2,
            all if all / 2 <= share => limits::CROWDED_OUTBOX_BYTES.min(share / 2),
            _ => limits::TINY_BYTES,
        };
        if before > limit {
            outbox.abort(all_bytes);
            drop(outbox);
            self.shared.counters.lock().connections_overflowed += 1;
            tracing::warn!(client = %link.info.lock().peer.address, "closing a connection that does not read its replies");
            return 0;
        }
        fill(&mut outbox);
        let added = outbox.output.bytes.len() - before;
        all_bytes.fetch_add(added, Relaxed);
        added
    }

    pub fn seal(&mut self, link: &Link, fate: Fate) {
        let mut outbox = link.outbox.lock();
        match fate {
            Fate::Aborted => outbox.abort(&self.shared.outbox_bytes),
            _ => outbox.fate = outbox.fate.max(fate),
        }
        self.wakers.extend(outbox.waker.take());
    }

    /// Has the connection look at its lease again.
    pub fn nudge(&mut self, link: &Link) {
        self.seal(link, Fate::Open);
    }

    pub fn wake_all(&mut self) {
        self.wakers.drain(..).for_each(Waker::wake);
    }
}
