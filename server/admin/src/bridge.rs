//! Taking over a live Apache ZooKeeper ensemble. `docs/migration.md` describes the steps.

use quorate_zxid::Zxid;
use serde::{Deserialize, Serialize};

/// Where the move stands. Every member reports the phase, and the leader the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bridge {
    pub phase: BridgePhase,
    /// The last of Apache's transactions that this member has applied.
    pub apache_zxid: Zxid,
    /// How often the tree was found to differ from Apache's, and was loaded again.
    #[serde(default)]
    pub digest_mismatches: u32,
    /// Why it is not following Apache.
    pub problem: Option<String>,
    /// How long ago Apache was sent the oldest request that is still unanswered, or else how long the last one took.
    /// The bridge is at most this far behind.
    pub lag_ms: Option<u64>,
    /// In the order of `quorate.bridge.servers`.
    #[serde(default)]
    pub servers: Vec<ApacheServer>,
    /// The voters that must still be stopped before [`Fence::Stop`] is accepted. Apache keeps its quorum without them.
    #[serde(default)]
    pub stop_first: Vec<String>,
    /// The voter to stop at [`CutOverStep::AwaitingStop`].
    pub stop_last: Option<String>,
    /// The latest cut-over that this leader was asked for.
    pub cut_over: Option<CutOverProgress>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum BridgePhase {
    /// It has no whole copy of Apache's tree yet, and serves nobody.
    #[default]
    Loading,
    /// It has a copy but no link to Apache's leader, and serves nobody.
    Detached,
    /// It serves clients, and Apache leads.
    Following,
    /// It was told to send its clients back to Apache.
    Aborted,
    /// The cut-over is committed.
    Leading,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ApacheServer {
    /// `HOST:CLIENT_PORT`, which also names it in requests.
    pub address: String,
    pub voter: bool,
    pub state: ApacheState,
    /// How many clients it has, if it serves.
    pub clients: Option<u64>,
    /// Where some of them are, if it answers `cons`.
    #[serde(default)]
    pub client_addresses: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ApacheState {
    Leader,
    Follower,
    Observer,
    Standalone,
    /// It runs, and has no leader.
    NotServing,
    /// Its host refuses connections to its client port.
    Stopped,
    /// Nothing answers, which proves nothing.
    #[serde(other)]
    Unreachable,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CutOverProgress {
    pub step: CutOverStep,
    /// What it waits for, or why it was given up.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CutOverStep {
    /// New writes wait, and those under way are finishing.
    Draining,
    /// Stop [`Bridge::stop_last`] now.
    AwaitingStop,
    Proving,
    /// There was no proof. Writes go on, if Apache can take them.
    #[serde(other)]
    GivenUp,
}

/// Asks the leader to begin a cut-over. The answer comes at once, and [`Bridge`] shows how it goes.
///
/// Asking again during a cut-over only adds to `stopped`. Asking after one has been committed succeeds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CutOver {
    pub fence: Fence,
    /// Servers that the caller knows to be stopped, although nothing refuses connections for them.
    #[serde(default)]
    pub stopped: Vec<String>,
    /// How long writes may wait before the cut-over is given up.
    pub hold_ms: u64,
    /// Go on although Apache still has clients.
    #[serde(default)]
    pub allow_clients: bool,
    /// Begin no cut-over. Refuse only what stopping [`Bridge::stop_first`] would not mend.
    #[serde(default)]
    pub dry_run: bool,
}

/// What keeps Apache from committing anything more.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", tag = "kind")]
pub enum Fence {
    /// The caller stops a majority of the voters, in the order that [`Bridge`] gives.
    Stop,
    /// The bridge has Apache reconfigure itself out of its own quorum.
    Reconfig,
    /// A majority is stopped already, and the caller has read their logs.
    Disks {
        /// [`Bridge::apache_zxid`], which the most advanced log holds.
        after: Zxid,
        /// That log's later records, each in base64 and without its checksum and length.
        transactions: Vec<String>,
    },
}
