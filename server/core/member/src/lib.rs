//! One member of an ensemble, with no I/O: it joins replication, the tree and the client protocol, and owns request
//! order, watches, leases and session expiry. The server and the simulator drive the same code.
//!
//! Two types matter, and they meet in an `Arc<`[`Shared`]`>`.
//!
//! # Driving the [`Member`]
//!
//! It has one owner. Open it with a [`Supervisor`], and give it a waker with [`Member::set_waker`]. Then pass whatever
//! happens to [`Member::handle_input`], and call [`Member::poll`] until it says [`Poll::Wait`]. The member keeps its
//! steps in order by itself.
//!
//! Other threads use [`Shared`]. Its locks are private: each of its queries is bounded, or returns a copy-on-write
//! view.
//!
//! Dropping the member aborts all its connections. That, and opening a new one from disk, is the one recovery path.
//!
//! # Driving a [`Connection`]
//!
//! Each lives on its socket's task. Make it with [`Connection::accept`], then repeat:
//!
//! 1. Call [`Connection::poll`]. If it says [`Flow::Closed`] or [`Flow::Reset`], drop it and the socket. If it says
//!    [`Flow::Frozen`], pass the result of [`Connection::freeze`] on with the socket, for [`Member::resume`].
//! 2. Offer the socket [`Connection::output`], and call [`Connection::handle_sent`] or [`Connection::handle_blocked`].
//!    If that changed anything, start again.
//! 3. Wait for the first of: the waker; the socket having room, if [`Connection::is_blocked`] (then call `handle_sent`,
//!    even with no output); the socket yielding bytes, if `poll` said [`Flow::Read`] or [`Flow::ReadWhileSending`] (then call
//!    [`Connection::handle_input`]); the time of [`Connection::resume_at`], if any.
//!    Drop the connection when the socket ends or fails.
//!
//! The socket should hold little that it has not sent. While [`Connection::is_behind`], the end of the process should
//! reset it.
//!
//! All times come from one monotonic clock.
//!
//! # Adding an opcode
//!
//! 1. In `quorate-wire`, add it to `OpCode`, `Request` (under `Read` or `Write` if it names a node) and `Response`.
//!    List it in `IN_MULTI` if a multi may hold it.
//! 2. In `quorate-tree`, answer a read in `read/`. Validate a write in `plan/txn_builder.rs`, which also keeps the
//!    pending state and the quotas, record its outcome as a new last `Op` in `txn.rs`, and apply that in `apply.rs`.
//!    A request that changes many nodes must bound its work: see `plan/keeper.rs`, and `purge` in
//!    `plan/tenants.rs`. To keep tenants apart, find nodes with `readable` or `permitted`, take a read's
//!    Stat from `stat_for`, and add a write that returns a Stat to `hide_in_reply`. `redact.rs` strips any secret.
//! 3. Here, classify it in `opcodes.rs`, by which `connection/requests.rs` routes it; the default is a local read.
//!    `reads.rs` answers those and sets their watches. Name it for the audit trail there, or in `audit.rs` if it writes.
//!    Find its path in `activity.rs`.
//! 4. Older members cannot decode a new write or `Op`. Raise `quorate_zab::Level::HIGHEST`. Until the applied
//!    configuration is at that level, answer `Unimplemented` in `local_reply` (`member/requests.rs`), so that the
//!    request is not forwarded. If a multi may hold it, look inside multis too, as `is_keeper_write` does.
//! 5. In `quorate-http`, abbreviate it in `monitor/connections.rs`, and show a write in `admin/history.rs`.
//! 6. Add it to the simulator's `model/` and `client/workload.rs`, the fuzzer's `samples.rs`, and
//!    `docs/compatibility.md` and `docs/audit.md`.

mod activity;
pub mod audit;
mod auth;
mod backlog;
mod buffers;
mod command;
mod congestion;
mod connection;
mod counters;
mod divergence;
mod expiry;
mod fairness;
mod forward;
mod frozen;
mod handle;
mod keeper;
mod limits;
mod listings;
mod member;
mod membership;
mod memory;
mod opcodes;
mod outbox;
mod output;
mod principal;
mod queries;
mod reads;
mod recursive_watches;
mod replay;
mod sasl;
mod sequences;
mod settings;
mod shared;
mod silence;
mod supervisor;
mod tenant_limits;
mod waits;
mod watches;

pub use activity::{Activity, Client, Counts, Heaviest, Recording};
pub use command::{Command, CommandError, CommandId};
pub use connection::{Connection, Flow};
pub use counters::{Counters, Summary, Traffic};
pub use frozen::{FrozenConnection, FrozenMember, ResumeError};
pub use handle::{ConnectionId, ConnectionInfo, Peer};
pub use keeper::KeeperFeatures;
pub use limits::READ_BYTES;
pub use member::{BridgeStatus, Effect, Input, Inspection, Member, Now, Poll, Reopen, Snapshot, Status};
pub use memory::{MemoryUse, Shares};
pub use output::Answered;
pub use principal::Principal;
pub use queries::{NodeContents, NodeInfo, TreeView, Visibility};
pub use replay::{OfflineState, OpenError, RECOVERY_EPOCH_MARGIN, Recovered, read_offline_state, recover};
pub use settings::{Authentication, Settings};
pub use shared::{Service, Shared, TooManyConnections};
pub use supervisor::{Failure, Supervisor, log_archive_gap, log_space_purge};
pub use tenant_limits::TenantActivity;
pub use waits::{Occupancy, Waits};
pub use watches::{WatchInfo, WatchKind, WatchTotals};
