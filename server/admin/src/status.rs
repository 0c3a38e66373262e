use quorate_zxid::Zxid;
use serde::{Deserialize, Serialize};

use crate::{Bridge, Role};

/// What one member knows of itself and of its ensemble.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub id: u64,
    /// The release that the member runs.
    pub version: String,
    /// The identity of its data directory. Opaque: only compare it.
    pub disk: String,
    /// The ensemble that this disk belongs to, or belonged to before it was quarantined as corrupt. Absent only on a
    /// member that was never founded and never joined. Opaque.
    pub ensemble: Option<String>,
    pub state: State,
    /// Whether it answers clients now.
    pub serving: bool,
    /// Why it does not serve, once that has lasted for longer than an election takes.
    pub stall: Option<Stall>,
    /// Absent on a member of the first release, which supports only level 1.
    pub feature_levels: Option<FeatureLevels>,
    pub leader: Option<u64>,
    pub epoch: u32,
    /// The end of its durable log.
    pub last_zxid: Zxid,
    pub applied_zxid: Zxid,
    /// The newest configuration in its log.
    pub configuration: Option<Configuration>,
    /// On a leader, everyone that follows it, whether or not it is in the configuration.
    #[serde(default)]
    pub followers: Vec<Follower>,
    /// Why the member cannot use its disk, while it cannot.
    pub disk_trouble: Option<String>,
    /// Absent while it loads its data, and on a member of the first release, which has no budget.
    pub memory: Option<Memory>,
    /// Its data is possibly stale: for example, it dropped a damaged end of its log. Until it has resynchronised, its
    /// vote counts only in an election in which every voter takes part.
    #[serde(default)]
    pub doubtful: bool,
    /// Peers that were refused for belonging to another ensemble.
    #[serde(default)]
    pub foreign_peers: Vec<u64>,
    /// Present while it is taking over from Apache ZooKeeper, and afterwards while `quorate.bridge.servers` is set.
    pub bridge: Option<Bridge>,
    /// Sessions that have Apache's kind of password, which follows from the session's id.
    #[serde(default)]
    pub guessable_sessions: u64,
    /// What it has loaded for its peers and for this API.
    pub peer_tls: Option<Tls>,
    /// What it has loaded for its clients.
    pub client_tls: Option<Tls>,
    /// Absent on a member of the first release, which cannot restart in place.
    pub process: Option<Process>,
}

/// One run of the member's binary.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Process {
    /// New at every start. Opaque.
    pub id: String,
    /// `quorate.revision` in the settings that it read.
    pub revision: Option<String>,
    /// The connections that it took over from the process before it.
    pub resumed_connections: u64,
}

impl Status {
    pub fn feature_levels(&self) -> FeatureLevels {
        self.feature_levels.unwrap_or(FeatureLevels { current: 1, highest: 1 })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stall {
    /// One word in upper camel case, such as `NoQuorum`.
    pub reason: String,
    /// The cause, and what to do about it.
    pub message: String,
}

/// A member's memory budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Memory {
    /// The memory that this member may use: `quorate.memoryLimitMb`, or else the limit of its cgroup or machine.
    pub limit_bytes: u64,
    pub tree_bytes: u64,
    /// Growth beyond this is refused. It follows from the least limit among the members, less what their watches and
    /// connections borrow.
    pub tree_ceiling_bytes: u64,
}

impl Memory {
    /// The log, the alert and the doctor warn from the same point.
    pub const LOW_FROM_PERCENT: u64 = 80;

    /// How much of its ceiling the tree takes.
    pub fn percent_used(&self) -> u64 {
        self.tree_bytes.saturating_mul(100) / self.tree_ceiling_bytes.max(1)
    }

    pub fn is_low(&self) -> bool {
        self.percent_used() >= Self::LOW_FROM_PERCENT
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FeatureLevels {
    /// The ensemble's, as this member has logged it.
    pub current: u16,
    /// The highest that this member announces.
    pub highest: u16,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    /// It has no leader.
    #[default]
    Looking,
    /// It has a leader, or is one, and has not finished synchronising.
    Synchronising,
    Following,
    /// It follows without a vote.
    Observing,
    /// It leads an established epoch.
    Leading,
    /// A state that a newer release added.
    #[serde(other)]
    Unknown,
}

/// Who belongs to the ensemble.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Configuration {
    pub version: Zxid,
    pub members: Vec<QuorumServer>,
    /// The voters of the previous configuration, while their quorum is still needed too.
    #[serde(default)]
    pub outgoing: Vec<u64>,
    /// The members that win an election among equals.
    #[serde(default)]
    pub preferred: Vec<u64>,
    /// Whether a change has begun and is not yet final and committed.
    pub changing: bool,
}

/// One `server.N` entry of a configuration.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QuorumServer {
    pub id: u64,
    /// `host:quorumPort:electionPort`.
    pub address: String,
    pub role: Role,
    /// The disk whose vote counts, once one has been admitted.
    pub disk: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Follower {
    pub id: u64,
    pub disk: String,
    pub acked_zxid: Zxid,
    pub caught_up: bool,
}

/// The certificates that a member has loaded, each by its [`fingerprint`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    /// The one that it presents.
    pub certificate: String,
    /// Those that it trusts.
    pub authorities: Vec<String>,
}

/// The SHA-256 of a DER certificate, in lower-case hexadecimal.
pub fn fingerprint(der: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, der))
}
