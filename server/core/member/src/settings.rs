//! A member's settings, which are fixed while it runs.

use std::collections::BTreeMap;
use std::sync::Arc;

use quorate_kerberos::Acceptor;
use quorate_tree::Policy;
use quorate_wire::DEFAULT_MAX_FRAME_BYTES;

use crate::audit::AuditQueue;

#[derive(Clone)]
pub struct Settings {
    pub zab: quorate_zab::Settings,
    pub policy: Policy,
    pub authentication: Authentication,
    /// `tickTime`. A session outlives its timeout by half of this.
    pub tick_ms: u64,
    pub min_session_timeout_ms: i32,
    pub max_session_timeout_ms: i32,
    /// `jute.maxbuffer`
    pub max_request_bytes: usize,
    /// `globalOutstandingLimit`. Past it, each connection may still have a few requests outstanding.
    pub max_outstanding_requests: usize,
    /// All the memory that the member may take.
    pub memory_bytes: usize,
    /// The part of `memory_bytes` that is reserved for the driver before the rest is divided into shares.
    pub reserved_memory_bytes: usize,
    /// The rate to which bulk requests are paced while a tenant sends single ones. `None` is no limit.
    pub bulk_requests_per_second: Option<u64>,
    /// The most that each phase of the event loop does in one iteration, in bytes handled.
    pub work_per_iteration: usize,
    /// A connection takes no more requests while this much waits for its socket.
    pub output_bytes: usize,
    /// A client is not relied on to read faster than this.
    pub slowest_read_bytes_per_ms: u64,
    /// `maxCnxns`
    pub max_connections: Option<usize>,
    /// `maxClientCnxns`
    pub max_connections_per_address: Option<usize>,
    /// `readonlymode.enabled`
    pub read_only_mode: bool,
    /// `localSessionsEnabled` without `localSessionsUpgradingEnabled`, in an ensemble. Every session is replicated
    /// here, so refusing ephemeral nodes is all that is left of those settings.
    pub refuse_ephemerals: bool,
    /// `quorate.zone`
    pub availability_zone: Option<String>,
    pub reconfig_enabled: bool,
    /// While this is set, `reconfig` must leave two voters.
    pub standalone_enabled: bool,
    /// `snapCount`. A snapshot is taken at a random point in the second half, so that members do so at different times.
    /// `None` lets the interval grow with the tree.
    pub snapshot_after_entries: Option<u64>,
    /// `snapSizeLimitInKb`, likewise.
    pub snapshot_after_bytes: Option<u64>,
    /// `znode.container.checkIntervalMs`
    pub container_check_interval_ms: u64,
    /// `znode.container.maxPerMinute`
    pub container_max_per_minute: u64,
    /// `znode.container.maxNeverUsedIntervalMs`
    pub container_max_never_used_ms: Option<i64>,
    /// The Apache ensemble that an empty ensemble takes over from.
    pub bridge: Option<Arc<quorate_bridge::Settings>>,
    /// It outlives each opening of the member.
    pub audit: Option<Arc<AuditQueue>>,
}

/// Which authentication is required, and who is a superuser.
#[derive(Clone, Default)]
pub struct Authentication {
    /// `user:base64(sha1(user:password))`
    pub super_digest: Option<String>,
    pub sasl_superusers: Vec<String>,
    pub x509_superuser: Option<String>,
    /// Passwords by user, if there is a JAAS section for the server.
    pub sasl_users: Option<BTreeMap<String, String>>,
    /// It outlives each opening of the member, so that no authenticator is forgotten.
    pub kerberos: Option<Arc<Acceptor>>,
    /// `sessionRequireClientSASLAuth`. It picks the error for a failed exchange; `required_schemes` enforces it.
    pub require_sasl: bool,
    pub allow_sasl_failed_clients: bool,
    /// Unless this is empty, a connection needs an identity in one of these schemes.
    pub required_schemes: Vec<String>,
    /// `ensembleAuthName`, if the `ensemble` scheme is on.
    pub ensemble_names: Option<Vec<String>>,
}

impl Settings {
    /// ZooKeeper's defaults, with a tick of two seconds.
    pub fn new(zab: quorate_zab::Settings) -> Self {
        Self {
            zab,
            policy: Policy::default(),
            authentication: Authentication::default(),
            tick_ms: 2_000,
            min_session_timeout_ms: 4_000,
            max_session_timeout_ms: 40_000,
            max_request_bytes: DEFAULT_MAX_FRAME_BYTES,
            max_outstanding_requests: 1_000,
            memory_bytes: usize::MAX,
            reserved_memory_bytes: 0,
            bulk_requests_per_second: None,
            work_per_iteration: crate::limits::WORK_PER_ITERATION,
            output_bytes: crate::limits::OUTPUT_BYTES,
            slowest_read_bytes_per_ms: 16,
            max_connections: None,
            max_connections_per_address: Some(60),
            read_only_mode: false,
            refuse_ephemerals: false,
            availability_zone: None,
            reconfig_enabled: false,
            standalone_enabled: true,
            snapshot_after_entries: None,
            snapshot_after_bytes: Some(4 << 30),
            container_check_interval_ms: 60_000,
            container_max_per_minute: 10_000,
            container_max_never_used_ms: None,
            bridge: None,
            audit: None,
        }
    }

    /// How many small items fit in one iteration.
    pub fn items_per_iteration(&self) -> usize {
        self.work_per_iteration.div_ceil(crate::limits::WORK_PER_ITEM)
    }

    /// How long a session outlives its timeout.
    pub(crate) fn slack_ms(&self) -> u64 {
        (self.tick_ms / 2).max(2 * self.zab.heartbeat_ms)
    }

    /// From the last activity that the leader heard of, until it expires the session.
    pub(crate) fn lifetime_ms(&self, timeout_ms: i32) -> u64 {
        u64::from(timeout_ms.unsigned_abs()) + self.slack_ms()
    }

    /// From the same moment, how long this member may send to the client. A client disconnects after two thirds of its
    /// timeout in silence, so it does that before its session expires, even if this member freezes.
    pub(crate) fn lease_ms(&self, timeout_ms: i32) -> u64 {
        u64::from(timeout_ms.unsigned_abs()) / 3 + self.slack_ms() / 2
    }

    /// How long a reply may take to reach its client.
    pub(crate) fn delivery_ms(&self) -> u64 {
        self.slack_ms() / 2
    }

    /// How long connections wait for a leader, and how long a graceful stop may take.
    pub(crate) fn grace_ms(&self) -> u64 {
        3 * self.zab.failure_timeout_ms
    }
}
