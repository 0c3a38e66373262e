//! The peer protocol: ballots on the election port, messages on the quorum port.
//!
//! Both are postcard encodings, so the order of fields and variants is the format.

use std::sync::Arc;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Chunk, DiskId, EnsembleId, Entry, Epoch, Levels, MemberId, Membership, Role, Zxid};

/// The version of the encodings here. Drivers exchange it before anything else, and the first release refuses any
/// other, so what is new goes by feature level instead.
pub const PROTOCOL_VERSION: u16 = 1;

/// All that a member says about itself. It is both the vote and the heartbeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ballot {
    pub disk: DiskId,
    /// `None` until the member is bound to one.
    pub ensemble: Option<EnsembleId>,
    pub accepted: Epoch,
    pub position: Position,
    pub maybe_stale: bool,
    pub priority: ElectionPriority,
    pub state: PeerState,
    /// Whose ballots the sender has lately received. A link counts only if it works both ways.
    pub heard_from: Vec<MemberId>,
    /// The membership in the sender's own settings, if those override the log.
    pub authoritative_roles: Vec<(MemberId, Role)>,
    pub gossip: Bytes,
    /// The end of its durable log. The protocol uses neither this nor the zone: they let any member describe the
    /// ensemble.
    pub durable: Zxid,
    pub zone: Option<Arc<str>>,
    // The first release neither sends nor reads the fields below.
    #[serde(deserialize_with = "or_default")]
    pub levels: Levels,
    /// The membership in the sender's `zoo.cfg`, whether or not that overrides the log.
    #[serde(deserialize_with = "or_default")]
    pub file: Arc<Membership>,
    #[serde(deserialize_with = "or_default")]
    pub lost_data: bool,
    #[serde(deserialize_with = "or_default")]
    pub committed: Zxid,
    #[serde(deserialize_with = "or_default")]
    pub disk_hung: bool,
    /// The largest tree that it has the memory for, in bytes.
    #[serde(deserialize_with = "or_default")]
    pub tree_ceiling: Option<u64>,
}

/// Reads a field that an earlier release does not write. It must be among the last.
pub fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(deserializer: D) -> Result<T, D::Error> {
    Ok(T::deserialize(deserializer).unwrap_or_default())
}

/// How much history a log holds. The greater holds every committed entry that the lesser does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub current: Epoch,
    pub last: Zxid,
}

/// Breaks ties between equal positions, before the member id does. `Low` loses even to a shorter log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ElectionPriority {
    /// Stopping, or has just failed as leader.
    Low,
    Normal,
    Preferred,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PeerState {
    /// `electable` means that it could win. Then it votes for itself, unless a better peer is electable too.
    Looking {
        electable: bool,
        vote: Option<MemberId>,
        transferee: Option<MemberId>,
    },
    Following {
        leader: MemberId,
    },
    Leading {
        epoch: Epoch,
        ensemble: EnsembleId,
        established: bool,
    },
}

/// A follower's log, in enough detail to find where it diverges from the leader's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    pub position: Position,
    pub maybe_stale: bool,
    /// Of its latest configuration, founded or provisional.
    pub ensemble: Option<EnsembleId>,
    pub committed: Zxid,
    /// The last entry of each epoch, from that of `committed` on.
    pub ends: Vec<Zxid>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    // Discovery.
    FollowerInfo {
        disk: DiskId,
        ensemble: Option<EnsembleId>,
    },
    NewEpoch(Epoch),
    AckEpoch(History),

    // Synchronisation.
    /// Keep the log through this entry. It is a DIFF if that is the last, else a TRUNC.
    DiffOrTrunc(Zxid),
    Snapshot(Chunk),
    /// This many bytes of the snapshot are written.
    AckSnapshot(u64),
    NewLeader,
    AckNewLeader,

    // Broadcast.
    Proposal {
        previous: Zxid,
        entries: Vec<Entry>,
        committed: Zxid,
    },
    Ack(Zxid),
    Commit(Zxid),
    Forward(Vec<Bytes>),

    // Barriers.
    Barrier {
        id: u64,
        note: Bytes,
    },
    Probe(u64),
    AckProbe(u64),
    BarrierPassed {
        id: u64,
        zxid: Zxid,
    },
}

#[derive(Debug, thiserror::Error)]
#[error("undecodable peer message: {0}")]
pub struct DecodeError(#[from] postcard::Error);

/// Appends a [`Ballot`] or a [`Message`] to `out`. Framing is the driver's.
pub fn encode(value: &impl Serialize, out: &mut Vec<u8>) {
    postcard::to_io(value, out).expect("writing to a vector cannot fail");
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    Ok(postcard::from_bytes(bytes)?)
}
