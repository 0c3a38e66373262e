//! The facts that the operator must not forget, which it keeps in a ConfigMap.
//!
//! Each is written before the call that depends on it, and only over the version that was read. If the record is lost,
//! as it is when a cluster is deleted and applied again, it is rebuilt from the claims and the members.

use std::collections::{BTreeMap, BTreeSet};

use quorate_admin::{Role, Zxid};
use serde::{Deserialize, Serialize};

pub type MemberId = u64;

const FORMAT: u32 = 1;

/// For messages.
pub fn join_ids<'a>(ids: impl IntoIterator<Item = &'a MemberId>) -> String {
    ids.into_iter().map(MemberId::to_string).collect::<Vec<_>>().join(", ")
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    /// Pinned, so that upgrading the operator restarts no member.
    pub default_image: String,
    pub ensemble: Option<String>,
    /// The disks of the founding voters, from before the call to found until a leader has been seen.
    pub founding: Option<BTreeMap<MemberId, String>>,
    /// The members that should have a pod and a claim.
    pub roster: BTreeMap<MemberId, RosterEntry>,
    /// Ids are assigned in sequence, so that a new member is not mistaken for one that has just been removed.
    pub last_id: MemberId,
    pub recovery: Option<Recovery>,
    /// Ensembles that a recovery gave up, until this one has all its members again.
    pub abandoned: BTreeSet<String>,
    /// Zones in which a member could not be placed, and at which revision. They are tried again at the next.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub avoided_zones: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RosterEntry {
    pub role: Role,
    /// The zone that it was meant for.
    pub zone: Option<String>,
    /// The zone of its volume, if that is another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volume_zone: Option<String>,
    /// The last revision at which it was seen healthy.
    pub proven: Option<String>,
    /// Whether an approved recovery has given it up.
    pub lost: bool,
}

/// A recovery that a person has approved, and that has not yet been seen to take effect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recovery {
    pub survivor: MemberId,
    pub disk: String,
    pub zxid: Zxid,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

impl RosterEntry {
    pub fn new(role: Role, zone: Option<String>) -> Self {
        Self { role, zone, volume_zone: None, proven: None, lost: false }
    }

    /// Where its pod must run.
    pub fn actual_zone(&self) -> &Option<String> {
        if self.volume_zone.is_some() { &self.volume_zone } else { &self.zone }
    }
}

impl Record {
    pub fn encode(&self) -> String {
        serde_json::to_string(&Versioned { format: FORMAT, content: self }).expect("a record is plain data")
    }

    pub fn decode(text: &str) -> Result<Self, String> {
        let damaged = |cause| format!("it is damaged ({cause}); delete it, and the operator will rebuild it");
        let Versioned { format, content } = serde_json::from_str(text).map_err(damaged)?;
        if format > FORMAT {
            return Err(format!("it has format {format}, and this operator knows only {FORMAT}; upgrade the operator"));
        }
        serde_json::from_value(content).map_err(damaged)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_read_and_written_unchanged() {
        let text = r#"{"format":1,"defaultImage":"quorate:1","ensemble":"e2","founding":{"1":"d1"},"roster":{"1":{"role":"voter","zone":"a","proven":"r1","lost":false}},"lastId":1,"recovery":{"survivor":1,"disk":"d1","zxid":"0x100000002"},"abandoned":["e1"]}"#;
        assert_eq!(Record::decode(text).unwrap().encode(), text);
    }

    #[test]
    fn a_newer_or_damaged_record_is_refused() {
        assert!(Record::decode(r#"{"format":2,"roster":[]}"#).unwrap_err().contains("upgrade the operator"));
        assert!(Record::decode(r#"{"format":1}"#).unwrap_err().contains("damaged"));
    }
}
