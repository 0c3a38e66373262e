//! ZAB, the ZooKeeper atomic broadcast, with no sockets, disk, clock or randomness of its own.
//!
//! [`Zab`] takes inputs and the time, and yields [`Effect`]s for a driver to carry out and [`Entry`]s for the
//! application to apply. Payloads are opaque.
//!
//! The paper's phases are the files `election`, `discovery`, `synchronisation` and `broadcast`; each holds both the
//! leader's and the follower's half. `founding`, `membership`, `level`, `handover` and `barrier` are additions to it.
//! `file`, `probation`, `reseating` and `stall` deal with what people do to a member between two starts.

mod announcer;
mod barrier;
mod broadcast;
mod configuration;
mod discovery;
mod disk;
mod effect;
mod election;
mod entry;
mod file;
mod follower;
mod founding;
mod handover;
mod ids;
mod journal;
mod leader;
mod learner;
mod level;
mod log;
mod membership;
mod message;
mod node;
mod peers;
mod probation;
mod reseating;
mod settings;
mod stall;
mod status;
mod synchronisation;
mod transfer;
mod zab;

pub use configuration::{Address, Configuration, Role, Seat, Seats, is_standalone, voters};
pub use disk::{Chunk, Epochs, Identity, Read, ReadOutcome, Write};
pub use effect::{Cause, Effect, Event, Method, Notice};
pub use entry::{Body, Checkpoint, Entry};
pub use file::Edit;
pub use ids::{DiskId, EnsembleId, Epoch, Level, MemberId, StreamId, Ticket, Time, Zxid};
pub use level::Levels;
pub use log::Log;
pub use message::{
    Ballot, DecodeError, Favour, History, Message, PROTOCOL_VERSION, Position, Stance, decode, encode, or_default,
};
pub use settings::{Founding, Membership, Settings};
pub use stall::{MemberSet, Stall};
pub use status::{FollowerStatus, Phase, Refusal, Status};
pub use zab::Zab;
