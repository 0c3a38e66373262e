//! The replicated state: nodes, sessions, access control, tenants and quotas. It knows nothing of replication, and has
//! no clock, I/O or randomness of its own.
//!
//! Two types matter. The leader's [`Planner`] validates each request against the [`Tree`] and the proposals still in
//! flight, and yields a [`Txn`] that records the outcome. Every member then hands committed transactions, in order, to
//! [`Tree::apply`], which decides nothing and yields the reply and the watch events.
//!
//! A time is the leader's wall clock in milliseconds.

mod access;
mod acl;
mod actor;
pub mod apache;
mod apply;
mod bridge;
mod builder;
mod children;
mod footprint;
mod identities;
mod plan;
mod quota;
mod read;
mod redact;
mod scan;
mod sequence;
mod session;
mod snapshot;
mod store;
mod tenants;
mod tree;
mod txn;
pub mod work;

pub use access::{Access, Credential, User};
pub use acl::{Network, PermissionCache, without_digests};
pub use actor::{Actor, Identity, Scheme};
pub use apply::Event;
pub use bridge::{BridgeChange, BridgePhase, BridgeState, LoadedNode, Stamp};
pub use builder::{Builder, NodeRecord};
pub use children::Children;
pub use identities::{Identities, MAX_IDENTITY_BYTES};
pub use plan::{Caller, Declaration, LimitViolation, Planner, TenantConflict, TenantRequest};
pub use quorate_zxid::Zxid;
pub use quota::{QUOTA_PATH, QuotaReport};
pub use read::response_bytes;
pub use redact::{Placeholder, redact_snapshot};
pub use scan::scan_snapshot;
pub use sequence::{SEQUENCE_END, SEQUENCE_HALFWAY};
pub use session::{Owner, Session};
pub use snapshot::{DecodeError, Snapshot};
pub use store::{EphemeralCursor, History};
pub use tenants::{Limit, Login, Measure, READER_SUFFIX, StorageUsage, Tenant, TenantUser, Tenants};
pub use tree::{CONFIG_PATH, CleanupCriteria, HashKey, NodeView, Policy, Totals, Tree};
pub use txn::{Change, Kind, Op, Txn};
