//! What one member's clients asked of it during a few seconds, and where its writes waited.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    pub id: u64,
    pub ensemble: Option<String>,
    pub leading: bool,
    pub serving: bool,
    /// Of the configuration, as this member has logged it.
    pub voters: Vec<u64>,
    pub observers: Vec<u64>,
    pub total: Load,
    pub waits: Waits,
    #[serde(flatten)]
    pub busiest: Busiest,
}

impl Activity {
    /// The longest that a member counts for one caller.
    pub const MAX_SECONDS: u64 = 60;
}

/// Up to 512 rows of each kind.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Busiest {
    pub sessions: Vec<SessionLoad>,
    pub tenants: Vec<NamedLoad>,
    /// Estimated from samples, which give neither bytes nor latency. A path of over 256 bytes is cut short.
    pub paths: Vec<NamedLoad>,
    /// The same, for all the children of each path together.
    pub parents: Vec<NamedLoad>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Load {
    /// Without pings.
    pub reads_per_second: f64,
    pub writes_per_second: f64,
    /// In both directions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_per_second: Option<f64>,
    /// The mean, from a request's arrival to its reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_ms: Option<f64>,
}

impl Load {
    pub fn requests_per_second(&self) -> f64 {
        self.reads_per_second + self.writes_per_second
    }

    pub fn add(&mut self, other: &Self) {
        let (own, others) = (self.requests_per_second(), other.requests_per_second());
        self.latency_ms = match (self.latency_ms, other.latency_ms) {
            (Some(a), Some(b)) => Some((a * own + b * others) / (own + others)),
            (a, b) => a.or(b),
        };
        self.reads_per_second += other.reads_per_second;
        self.writes_per_second += other.writes_per_second;
        self.bytes_per_second = self.bytes_per_second.into_iter().chain(other.bytes_per_second).reduce(|a, b| a + b);
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SessionLoad {
    /// In hexadecimal.
    pub session: String,
    pub member: u64,
    pub address: String,
    /// Such as `tenant:billing`. Absent for an anonymous client.
    pub identity: Option<String>,
    #[serde(flatten)]
    pub load: Load,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NamedLoad {
    pub name: String,
    #[serde(flatten)]
    pub load: Load,
}

/// Means. A write that has not completed counts with the time that it has waited so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Waits {
    /// Those of this member's clients that were under way at some time, and those that still are.
    pub writes: u64,
    pub outstanding_writes: u64,
    /// From the arrival of one of those until it was forwarded to the leader.
    pub admission_ms: f64,
    /// From then until it was applied here.
    pub forwarded_ms: f64,
    /// On a leader, until anyone's write was proposed.
    pub unproposed_ms: f64,
    /// From the commit of anyone's write until it was applied here.
    pub unapplied_ms: f64,
    /// Until an entry was durable here, with its wait for the sync before. Absent if there was no entry.
    pub disk_ms: Option<f64>,
    /// The share of the time in which the member's thread was at work, from 0 to 1.
    pub busy: f64,
}
