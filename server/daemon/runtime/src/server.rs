//! The handle by which the rest of the process reaches its member, which comes and goes as it is reopened.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use quorate_admin::{Code, Refusal};
use quorate_member::{Authentication, Command, Inspection, Shared, Snapshot};
use quorate_net::http::Caller;
use quorate_settings::Settings;
use quorate_storage::StoreHandle;
use quorate_tls::Tls;
use quorate_wire::SessionId;
use quorate_zab::{Membership, Time, Zxid};
use tokio::sync::{mpsc, oneshot};

use crate::meters::Meters;
use crate::{clock, mapping};

const QUEUED_CALLS: usize = 64;
/// The member's thread turns at every heartbeat, so only a wedged one is silent for this long.
const WEDGED_AFTER_MS: u64 = 60_000;

pub type Answer<T> = oneshot::Sender<Result<T, Refusal>>;

/// Something for the member's thread to do. Dropping it tells the caller that the member is unavailable.
pub enum Call {
    Inspect(Answer<Inspection>),
    /// The tree as it is now, in memory only, with the state of the member at that moment.
    Capture(Answer<(Inspection, Option<Snapshot>)>),
    SessionDeadlines(Answer<Vec<(Time, SessionId)>>),
    Status(Answer<quorate_admin::Status>),
    Command(Command, Caller, Answer<()>),
    Found {
        disk: String,
        membership: Membership,
        answer: Answer<()>,
    },
    Snapshot(Answer<StoredSnapshot>),
    Recover(quorate_admin::Recover, Answer<()>),
    Reset(quorate_admin::Reset, Answer<()>),
    Stop,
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
}

impl Certificates {
    pub fn watch(settings: &Settings) -> Result<Self, quorate_tls::Error> {
        let admin = settings.admin_tls.as_ref().map(Tls::watch).transpose()?;
        let peers = match &settings.ensemble.tls {
            // One set of files has one state, so that the status speaks for both uses.
            same if *same == settings.admin_tls => admin.clone(),
            other => other.as_ref().map(Tls::watch).transpose()?,
        };
        Ok(Self { clients: settings.clients.tls.as_ref().map(Tls::watch).transpose()?, peers, admin })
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
    trouble: Mutex<Option<String>>,
    meters: Mutex<Meters>,
    pulse_ms: AtomicU64,
}

impl Server {
    pub fn new(settings: Settings, certificates: Certificates) -> (Self, mpsc::Receiver<Call>) {
        let (calls, receiver) = mpsc::channel(QUEUED_CALLS);
        let (open, trouble, meters, pulse_ms) = Default::default();
        let authentication = mapping::authentication(&settings.security);
        let inner = Inner {
            settings,
            authentication,
            certificates,
            started: Instant::now(),
            calls,
            open,
            trouble,
            meters,
            pulse_ms,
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

    /// `None` while the member is being opened.
    pub fn shared(&self) -> Option<Arc<Shared>> {
        self.0.open.lock().as_ref().map(|(shared, _)| shared.clone())
    }

    /// The member's files. Its calls block.
    pub fn store_handle(&self) -> Option<StoreHandle> {
        self.0.open.lock().as_ref().map(|(_, store_handle)| store_handle.clone())
    }

    /// Why the member cannot use its disk, while it cannot.
    pub fn trouble(&self) -> Option<String> {
        self.0.trouble.lock().clone()
    }

    /// Whether a restart would be of no help. It does not depend on a quorum or on the disk.
    pub fn is_alive(&self) -> bool {
        self.shared().is_none()
            || clock::now().monotonic.0.saturating_sub(self.0.pulse_ms.load(Ordering::Relaxed)) < WEDGED_AFTER_MS
    }

    pub fn meters(&self) -> Meters {
        *self.0.meters.lock()
    }

    pub(crate) fn meters_mut(&self) -> MutexGuard<'_, Meters> {
        self.0.meters.lock()
    }

    /// `None` while there is no member.
    pub async fn inspect(&self) -> Option<Inspection> {
        self.ask(Call::Inspect).await.ok()
    }

    /// Writes a snapshot, which [`Self::store_handle`] can then read.
    pub async fn snapshot_now(&self) -> Result<StoredSnapshot, Refusal> {
        self.ask(Call::Snapshot).await
    }

    pub async fn ask<T>(&self, call: impl FnOnce(Answer<T>) -> Call) -> Result<T, Refusal> {
        let (answer, answered) = oneshot::channel();
        self.tell(call(answer)).await;
        answered.await.unwrap_or_else(|_| {
            let why = self.trouble().unwrap_or_else(|| "the member is loading its data, or stopping".into());
            Err(Refusal::new(Code::Unavailable, why))
        })
    }

    pub async fn tell(&self, call: Call) {
        // Once the member's thread has ended, the process is about to.
        let _ = self.0.calls.send(call).await;
    }

    pub(crate) fn set_open(&self, open: Option<(Arc<Shared>, StoreHandle)>) {
        self.pulse(clock::now().monotonic);
        // Freeing a large tree takes too long to do under the lock.
        let _former = std::mem::replace(&mut *self.0.open.lock(), open);
    }

    pub(crate) fn set_trouble(&self, trouble: Option<String>) {
        *self.0.trouble.lock() = trouble;
    }

    pub(crate) fn pulse(&self, now: Time) {
        self.0.pulse_ms.store(now.0, Ordering::Relaxed);
    }
}
