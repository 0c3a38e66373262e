//! What a [`Bridge`](crate::Bridge) is told, and what it asks for.

use std::fmt;

use bytes::Bytes;
use quorate_tree::{BridgeChange, Change, Stamp, Txn};
use quorate_wire::SessionId;

use crate::{Probe, Progress};

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Every member of Apache's ensemble.
    pub servers: Vec<Server>,
    /// For quorum SASL.
    pub login: Option<Login>,
    pub check_digests: bool,
    /// A link that brings nothing for this long is given up.
    pub silence_ms: u64,
    /// About how many nodes and sessions one entry may load or clear.
    pub items_per_entry: usize,
}

#[derive(Clone, Debug)]
pub struct Server {
    /// For people. Effects name a server by its position in [`Settings::servers`].
    pub name: String,
    pub is_voter: bool,
}

#[derive(Clone)]
pub struct Login {
    pub user: String,
    pub password: String,
}

impl fmt::Debug for Login {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Login").field("user", &self.user).finish_non_exhaustive()
    }
}

/// Never used twice in one process, so that a late input for an earlier leadership is ignored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub u64);

#[derive(Debug)]
pub enum Input {
    /// The answer to one [`Effect::Receive`].
    Received { link: LinkId, bytes: Bytes },
    /// It could not be opened, or has ended.
    Closed { link: LinkId, cause: String },
    /// The answer to one [`Effect::Probe`].
    Probed { id: u64, probe: Probe },
}

#[derive(Debug, PartialEq, Eq)]
pub enum Effect {
    /// Connect to this server's quorum port. The link's other effects follow at once.
    Dial {
        link: LinkId,
        server: usize,
    },
    Send {
        link: LinkId,
        bytes: Bytes,
    },
    /// Read once more. Nothing is read unasked, so a full log holds Apache back and not our memory.
    Receive(LinkId),
    Close(LinkId),
    /// Ask this server's client port for `srvr`, on a new connection, and answer within the timeout. If `is_urgent`,
    /// ask nothing more. Otherwise ask for `cons` too.
    Probe {
        id: u64,
        server: usize,
        timeout_ms: u64,
        is_urgent: bool,
    },
}

/// One record for our log.
#[derive(Debug)]
pub struct Entry<'a> {
    /// Of the forward that it answers.
    pub ticket: Option<Bytes>,
    /// With the time, if Apache committed it.
    pub stamp: Option<(Stamp, i64)>,
    pub txn: Txn<'a>,
}

impl From<BridgeChange> for Entry<'_> {
    fn from(change: BridgeChange) -> Self {
        Self { ticket: None, stamp: None, txn: Txn { session: SessionId::NONE, change: Change::Bridge(change) } }
    }
}

/// The leader's log.
pub trait Log {
    fn has_room(&self) -> bool;

    /// Whether the tree has applied every entry that was appended.
    fn is_applied(&self) -> bool;

    /// Only while there is room.
    fn append(&mut self, entry: Entry<'_>);

    /// It is the turn of this [`Forward::Local`](crate::Forward::Local). Only while there is room.
    fn run_local(&mut self, ticket: Bytes);
}

/// What only the leader knows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    /// Why it is not following Apache.
    pub problem: Option<String>,
    pub lag_ms: Option<u64>,
    /// The latest of each server.
    pub probes: Vec<Probe>,
    pub stop_first: Vec<usize>,
    pub stop_last: Option<usize>,
    pub cut_over: Option<Progress>,
}
