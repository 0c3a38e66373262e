//! What was seen of an ensemble. `None` always means "could not be seen", and never "there is none".

use std::collections::BTreeMap;

use quorate_wire::path::parent;
use serde::{Deserialize, Serialize};

use crate::Unexamined;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Facts {
    pub members: Vec<Member>,
    /// By path.
    pub nodes: BTreeMap<String, Node>,
    /// The text of `/zookeeper/config`.
    pub configuration: Option<String>,
    /// The path that the walk began at. Empty for the whole tree.
    pub chroot: String,
    /// What the gathering itself had to leave out.
    pub unexamined: Vec<Unexamined>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Member {
    pub name: String,
    /// Oldest first, spread over the window. Empty if it never served.
    pub samples: Vec<Sample>,
    /// For each kind of data that its samples lack, the reason.
    pub unavailable: BTreeMap<Source, String>,
    /// It answered, but only to say that it is not serving.
    pub is_down: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    Metrics,
    Sessions,
    Watches,
}

/// One member at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sample {
    /// When it was taken, counted from the start of the window.
    #[serde(default)]
    pub at_ms: u64,
    pub id: Option<u64>,
    pub is_quorate: bool,
    pub leads: bool,
    pub zxid: u64,
    pub nodes: u64,
    /// The numbers of `mntr`, without their `zk_`.
    pub metrics: BTreeMap<String, f64>,
    pub sessions: Option<Vec<Session>>,
    /// How many sessions the member left out. If it has many, it lists only the busiest.
    #[serde(default)]
    pub unlisted_sessions: u64,
    pub watches: Option<Watches>,
    pub tenant_roots: Option<Vec<String>>,
}

/// A session, with the counts of its present connection.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Session {
    pub id: u64,
    /// `host:port`.
    pub address: String,
    pub timeout_ms: u64,
    pub received: u64,
    pub sent: u64,
    /// As `cons` abbreviates it. It is used to estimate `listings` and `writes` where the server does not count them.
    #[serde(skip)]
    pub last_operation: String,
    pub listings: Option<u64>,
    pub writes: Option<u64>,
    pub watches: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Watches {
    pub by_path: BTreeMap<String, Watchers>,
    /// Apache counts watches on children, but does not list them.
    pub unlisted: u64,
}

/// The ids of the sessions that watch one path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Watchers {
    pub of_node: Vec<u64>,
    pub of_children: Vec<u64>,
}

/// A node's metadata. Its value and the identities in its ACL are not kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Node {
    pub bytes: u64,
    pub children: u64,
    /// The children whose names end in a sequence number, visited or not.
    pub sequential_children: u64,
    /// Children ever created, which is also its next sequence number.
    pub children_created: u64,
    /// The session, if it is ephemeral.
    pub owner: Option<u64>,
    pub created_zxid: u64,
    /// What its ACL gives to `world:anyone`.
    pub world: Rights,
}

impl Node {
    /// A `Stat` lacks this count, but its `cversion` is twice the count less the children, in 32 bits.
    pub fn children_created(cversion: i32, num_children: i32) -> u64 {
        (cversion.wrapping_add(num_children).cast_unsigned() / 2).into()
    }
}

/// The permission bits of an ACL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rights(pub i32);

impl Rights {
    pub(crate) const READ: Self = Self(1);

    /// Those that `other` lacks, if any.
    pub(crate) fn beyond(self, other: Self) -> Option<Self> {
        Some(Self(self.0 & !other.0 & 31)).filter(|rest| rest.0 != 0)
    }
}

impl std::fmt::Display for Rights {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names = ["read", "write", "create", "delete", "admin"].into_iter().enumerate();
        let held: Vec<_> = names.filter(|(bit, _)| self.0 >> bit & 1 == 1).map(|(_, name)| name).collect();
        formatter.write_str(&held.join(", "))
    }
}

impl Sample {
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.metrics.get(name).copied()
    }
}

impl Member {
    /// The newest value that any sample has.
    pub(crate) fn metric(&self, name: &str) -> Option<f64> {
        self.samples.iter().rev().find_map(|sample| sample.metric(name))
    }

    pub(crate) fn is_quorate(&self) -> bool {
        self.samples.iter().any(|sample| sample.is_quorate)
    }

    pub(crate) fn watches(&self) -> Option<&Watches> {
        self.samples.iter().rev().find_map(|sample| sample.watches.as_ref())
    }
}

impl Facts {
    pub(crate) fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.members.iter().flat_map(|member| &member.samples)
    }

    /// The roles in the configuration: `participant` or `observer`.
    pub(crate) fn roles(&self) -> Option<Vec<&str>> {
        let servers = self.configuration.as_ref()?.lines().filter(|line| line.starts_with("server."));
        Some(servers.filter_map(|line| line.split(';').next()?.rsplit(':').next()).collect())
    }

    /// The visited children of each node that has any, by path.
    pub(crate) fn children_by_parent(&self) -> BTreeMap<&str, Vec<(&str, &Node)>> {
        let mut children_by_parent = BTreeMap::<_, Vec<_>>::new();
        for (path, node) in &self.nodes {
            if let Some(parent) = parent(path) {
                children_by_parent.entry(parent).or_default().push((path.as_str(), node));
            }
        }
        children_by_parent
    }
}

pub(crate) fn is_sequential(name: &str) -> bool {
    name.bytes().rev().take_while(u8::is_ascii_digit).count() >= 10
}
