//! What the plugin reads of a CoordinationCluster.
//!
//! These are not the operator's types: a laptop's plugin and a cluster's operator are upgraded at different times, so
//! every field here may be absent, and every name of a state is only text.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub paused: bool,
    pub feature_level: Option<u16>,
    pub access: Access,
    pub tls: Tls,
    pub backup: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Access {
    pub superuser_secret_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Tls {
    pub clients: ClientTls,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClientTls {
    pub mode: String,
    pub secret_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub conditions: Vec<Condition>,
    pub next_step: Option<String>,
    pub ensemble: Option<String>,
    pub feature_level: Option<u16>,
    pub connect_string: Option<String>,
    pub members: Vec<Member>,
    pub backup: Option<Backups>,
    pub recovery: Option<Recovery>,
    pub migration: Option<Migration>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Member {
    pub id: u64,
    pub pod: String,
    pub role: String,
    pub zone: Option<String>,
    pub node: Option<String>,
    pub state: String,
    pub ready: bool,
    pub up_to_date: bool,
    pub highest_feature_level: Option<u16>,
    pub message: Option<String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Backups {
    pub last_backup: Option<Backup>,
    pub last_proven: Option<String>,
    pub recoverable_from: Option<String>,
    pub recoverable_until: Option<String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Backup {
    pub id: String,
    pub time: String,
    pub zxid: String,
    pub nodes: u64,
    pub bytes: u64,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Migration {
    pub phase: String,
    pub lag_seconds: Option<u64>,
    pub servers: Vec<ApacheServer>,
    pub guessable_sessions: Option<u64>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApacheServer {
    pub address: String,
    pub state: String,
    pub clients: Option<u64>,
    pub client_hosts: Vec<String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Recovery {
    pub approval: String,
    pub member: u64,
    pub zxid: String,
    pub survivors: Vec<Survivor>,
    pub lost: Vec<u64>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Survivor {
    pub id: u64,
    pub zone: Option<String>,
    pub zxid: String,
}
