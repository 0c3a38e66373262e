//! A member's admin API: its routes, the JSON that they carry, and a client.
//!
//! [`Status`] is all that a member reports. Every request that changes something is safe to
//! repeat, and those that could do harm name the state that the caller saw, so a stale caller is
//! refused. Such a request answers `204 No Content`, or a [`Refusal`].
//!
//! Readers ignore fields that they do not know, since an operator and its members are upgraded at
//! different times.

mod access;
mod activity;
mod archive;
mod bridge;
#[cfg(feature = "client")]
mod client;
mod history;
mod refusal;
mod requests;
mod restore;
mod status;
mod tenants;
mod token;
mod top;

pub use access::{Access, AclEntry, Acls, Credential, PathAcl, Permission, User};
pub use activity::{Activity, Busiest, Load, NamedLoad, SessionLoad, Waits};
pub use archive::{
    ArchiveStatus, ArchivedThrough, BackupReport, COMPLETE_UNTIL_HEADER, Point, SNAPSHOT_HEADER, SnapshotHead, Window,
};
pub use bridge::{ApacheServer, ApacheState, Bridge, BridgePhase, CutOver, CutOverProgress, CutOverStep, Fence};
#[cfg(feature = "client")]
pub use client::{Client, Download, Error, Proxy};
pub use history::{History, HistoryQuery, NodeValue, PathChange, Period};
pub use quorate_zxid::Zxid;
pub use refusal::{Code, Refusal};
pub use requests::{ChangeMembers, Found, HandOver, Member, RaiseLevel, Recover, Reset, Restart, Role};
pub use restore::{RestoreProgress, SubtreeNode, SubtreeReport};
pub use status::{
    Configuration, FeatureLevels, Follower, Memory, Process, QuorumServer, Stall, State, Status, Tls, fingerprint,
};
pub use tenants::{
    DeclareTenant, Limit, LimitAction, Measure, Tenant, TenantReport, TenantUsage, Tenants, is_tenant_name, reader_name,
};
pub use token::{TOKEN_HEADER, TokenRole};
pub use top::{Bottleneck, Top, WriteTime};

/// The path of each route.
pub mod routes {
    /// `GET`, answering a [`Status`](crate::Status).
    pub const STATUS: &str = "/v1/status";
    /// `GET` the metrics, in Prometheus's text format.
    pub const METRICS: &str = "/v1/metrics";
    /// `GET` the last lines that the process has logged.
    pub const RECENT_LOG: &str = "/v1/recent-log";
    /// `GET` the doctor's facts about this member, given `windowMs`. With `nodes` and `rate`, about the tree too.
    pub const FACTS: &str = "/v1/facts";
    /// `GET` an [`Activity`](crate::Activity), measured for `seconds` from now.
    pub const ACTIVITY: &str = "/v1/activity";
    /// `POST` a [`Found`](crate::Found).
    pub const FOUND: &str = "/v1/found";
    /// `PUT` a [`ChangeMembers`](crate::ChangeMembers).
    pub const MEMBERS: &str = "/v1/members";
    /// `POST` a [`HandOver`](crate::HandOver).
    pub const HANDOVER: &str = "/v1/handover";
    /// `PUT` a [`RaiseLevel`](crate::RaiseLevel).
    pub const FEATURE_LEVEL: &str = "/v1/feature-level";
    /// `POST` a [`Recover`](crate::Recover).
    pub const RECOVER: &str = "/v1/recover";
    /// `POST` a [`Reset`](crate::Reset).
    pub const RESET: &str = "/v1/reset";
    /// `POST` a [`Restart`](crate::Restart).
    pub const RESTART: &str = "/v1/restart";
    /// `PUT` an [`Access`](crate::Access).
    pub const ACCESS: &str = "/v1/access";
    /// `PUT` an [`Acls`](crate::Acls).
    pub const ACLS: &str = "/v1/acls";
    /// `GET` the [`Tenants`](crate::Tenants), `PUT` a [`DeclareTenant`](crate::DeclareTenant), or `DELETE` one, given
    /// `name` and perhaps `manager` and `deleteData=true`.
    pub const TENANTS: &str = "/v1/tenants";
    /// `GET` a [`History`](crate::History), given a [`HistoryQuery`](crate::HistoryQuery).
    pub const HISTORY: &str = "/v1/history";
    /// The same, with the values before and after each change. Unlike [`HISTORY`], it shows nodes' data.
    pub const HISTORY_VALUES: &str = "/v1/history/values";
    /// `GET` the tree as it is now, with a [`SnapshotHead`](crate::SnapshotHead).
    pub const SNAPSHOT: &str = "/v1/snapshot";
    /// `GET` committed entries, given `ensemble` and `after`.
    pub const LOG: &str = "/v1/log";
    /// `PUT` an [`ArchivedThrough`](crate::ArchivedThrough).
    pub const ARCHIVED: &str = "/v1/archived";
    /// `POST` writes that put back what a backup held, framed as a client frames them.
    pub const PUT_BACK: &str = "/v1/put-back";
    /// `POST` a [`CutOver`](crate::CutOver).
    pub const CUT_OVER: &str = "/v1/bridge/cut-over";
    /// `POST` to send every client back to Apache, and leave it.
    pub const ABORT_BRIDGE: &str = "/v1/bridge/abort";
    /// `POST` to follow Apache again after an abort.
    pub const RESUME_BRIDGE: &str = "/v1/bridge/resume";
    /// Of the archiver, not of a member: `GET`, answering an [`ArchiveStatus`](crate::ArchiveStatus).
    pub const ARCHIVE: &str = "/v1/archive";
    /// Of `quorate restore --subtree --http`: `GET`, answering a [`RestoreProgress`](crate::RestoreProgress).
    pub const RESTORE: &str = "/v1/restore";
}
