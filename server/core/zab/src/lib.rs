//! ZAB, the ZooKeeper atomic broadcast, with no sockets, disk, clock or randomness of its own.
//!
//! [`Zab`] takes inputs and the time, and yields [`Effect`]s for a driver to carry out and [`Entry`]s for the
//! application to apply. Payloads are opaque.
//!
//! The paper's phases are the files `election`, `discovery`, `synchronisation` (with `snapshot_transfer`) and
//! `broadcast`; each holds both the leader's and the follower's half. The state that they work on is in `leader`,
//! `learner`, `follower` and, for every role, `local_member`.
//!
//! The rest adds to the paper:
//!
//! | File | Subject |
//! |---|---|
//! | `founding` | Bootstrapping a new ensemble |
//! | `membership` | Reconfiguration, by joint consensus |
//! | `config_file` | Reconfiguration by editing `zoo.cfg` |
//! | `feature_level` | Rolling upgrades |
//! | `handover` | Leadership transfer |
//! | `read_barrier` | Confirming the leader, for `sync` and leases |
//! | `leadership_check`, `disk_reassignment` | Data directories that were restored, copied or moved |
//! | `stall` | Explaining why there is no leader |

mod ballot_sender;
mod batch_decoding;
mod broadcast;
mod config_file;
mod configuration;
mod discovery;
mod disk;
mod disk_reassignment;
mod effect;
mod election;
mod entry;
mod failure_detector;
mod feature_level;
mod follower;
mod founding;
mod handover;
mod ids;
mod leader;
mod leadership_check;
mod learner;
mod local_member;
mod log;
mod membership;
mod message;
mod pending_writes;
mod read_barrier;
mod settings;
mod snapshot_transfer;
mod stall;
mod status;
mod synchronisation;
mod zab;

pub use config_file::FileEdit;
pub use configuration::{Address, Configuration, QuorumServer, QuorumServers, Role, is_standalone, voters};
pub use disk::{Chunk, Epochs, Identity, Read, ReadOutcome, Write};
pub use effect::{Cause, Effect, Event, Notice, SyncMethod};
pub use entry::{Body, Checkpoint, Entry};
pub use feature_level::Levels;
pub use ids::{DiskId, EnsembleId, Epoch, Level, MemberId, StreamId, Time, WriteId, Zxid};
pub use log::Log;
pub use message::{
    Ballot, DecodeError, ElectionPriority, History, Message, PROTOCOL_VERSION, PeerState, Position, decode, encode,
    or_default,
};
pub use settings::{Founding, Membership, Settings};
pub use stall::{MemberSet, Stall};
pub use status::{FollowerStatus, Phase, Refusal, Status};
pub use zab::Zab;
