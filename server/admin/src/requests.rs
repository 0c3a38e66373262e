use serde::{Deserialize, Serialize};

use crate::Zxid;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Role {
    Voter,
    Observer,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub id: u64,
    /// `host:quorumPort:electionPort`, with an IPv6 host in brackets.
    pub address: String,
    pub role: Role,
}

/// Makes an empty member found an ensemble. Repeating it on that member succeeds and does nothing;
/// a member with any other history refuses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Found {
    /// The disk that the caller saw empty. Any other refuses.
    pub disk: String,
    pub members: Vec<Member>,
    #[serde(default)]
    pub preferred: Vec<u64>,
}

/// Asks the leader for a new membership. It answers once the change is final.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChangeMembers {
    /// The version of the configuration that this one replaces.
    pub from_version: Zxid,
    pub members: Vec<Member>,
    #[serde(default)]
    pub preferred: Vec<u64>,
}

/// Asks the leader to transfer leadership.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HandOver {
    /// The transferee. The leader chooses when this is absent.
    pub to: Option<u64>,
}

/// Asks the leader to raise the ensemble's feature level, which every member must support. It answers once that is
/// committed. A level never falls.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RaiseLevel {
    pub level: u16,
}

/// Makes a survivor the sole voter of a new ensemble, with its whole log and no sessions. Writes
/// that it never received are lost. A member that has a leader refuses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recover {
    /// The ensemble that is given up.
    pub ensemble: String,
    /// The end of the survivor's log, as the caller saw it.
    pub last_zxid: Zxid,
}

/// Makes a member quarantine its data and start again empty, in no ensemble.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reset {
    /// The disk that is given up.
    pub disk: String,
}

/// Makes a member start its binary again, with the settings that are now in its files, and keep its clients'
/// connections. It answers once the new binary has accepted those settings, and before the restart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Restart {
    /// The process that the caller saw. Any other refuses, so a repeated request restarts nothing twice.
    pub process: Option<String>,
    /// Refused as unavailable while the files have another `quorate.revision`.
    pub revision: Option<String>,
}
