//! What comes out: effects for the driver, events for the application.

use bytes::Bytes;

use crate::{Ballot, MemberId, Message, Read, StreamId, Write, WriteId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Send on the election port. It may be lost, or replaced by a later one, but not overtaken.
    Ballot { to: MemberId, ballot: Ballot },
    /// Connect to this member's quorum port. Messages follow at once; failure is `handle_stream_closed`.
    Dial { stream: StreamId, to: MemberId },
    /// Deliver in order, or close the stream. If the stream is already closed, drop the message.
    Send { stream: StreamId, message: Message },
    /// Close at once; what is unsent may be dropped.
    Close { stream: StreamId },
    /// Answer with `handle_written` once durable.
    Write { write_id: WriteId, write: Write },
    /// Answer with `handle_read`.
    Read { stream: StreamId, read: Read },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// All that the leader had logged when we joined it has been delivered, so a payload forwarded earlier and not
    /// delivered by now never will be. `forward` and `barrier` work from here on.
    Ready { leading: bool },
    /// Ends the period that `Ready` began. Barriers in flight will never pass. Whether forwarded payloads were
    /// committed is known at the next `Ready`.
    LeaderLost,
    /// On the leader: the note of some member's barrier, before its quorum round.
    BarrierNote(Bytes),
    /// The barrier with this id has passed. Barriers pass in the order asked.
    Barrier(u64),
    /// What a member of this ensemble last gave to `set_gossip`.
    Gossip { from: MemberId, gossip: Bytes },
    /// The leader's snapshot has replaced our disk's contents. This `Zab` cannot be used any more: open a new one.
    SnapshotInstalled,
    /// For the log and the counters.
    Notice(Notice),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// This member has given up its role.
    Looking(Cause),
    /// The election has given it a leader, perhaps itself. Discovery comes next.
    Elected,
    /// As leader, we have begun to synchronise a follower.
    Synchronising { member: MemberId, method: SyncMethod },
    /// As leader, we have closed a follower's stream.
    Dropped { member: MemberId, cause: Cause },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncMethod {
    Diff,
    Trunc,
    Snap,
}

/// Why a role or a stream ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("the connection closed")]
    Closed,
    #[error("nothing was heard for the failure timeout")]
    TimedOut,
    #[error("the leader stepped down")]
    LeaderLeft,
    #[error("leadership was handed over")]
    HandedOver,
    #[error("a later leader exists")]
    Superseded,
    #[error("no quorum follows this leader")]
    NoQuorum,
    #[error("no progress was made within initLimit or syncLimit")]
    Stalled,
    #[error("this leader is no longer a voter")]
    Removed,
    #[error("it belongs to another ensemble, or has committed entries that the leader lacks")]
    Foreign,
    #[error("the entries that it needs are in no readable log or snapshot")]
    Unreadable,
    #[error("its release does not support the ensemble's feature level")]
    TooOld,
    #[error("a message violated the protocol")]
    ProtocolViolation,
}
