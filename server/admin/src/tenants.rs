//! Tenants: teams that each have a root path, credentials and limits.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Credential;

const MAX_NAME_BYTES: usize = 320;

/// Whether a tenant may have this name: lower-case letters, digits, `-` and `.`, starting with a letter or a digit.
pub fn is_tenant_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    name.len() <= MAX_NAME_BYTES
        && name.bytes().next().is_some_and(is_plain)
        && name.bytes().all(|byte| is_plain(byte) || b"-.".contains(&byte))
}

/// The user name of a tenant's read-only credentials. No tenant's own name holds an underscore.
pub fn reader_name(tenant: &str) -> String {
    format!("{tenant}_reader")
}

/// Creates a tenant and its root, or replaces all that was declared of it. Its root cannot change. Nothing is written
/// when nothing differs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeclareTenant {
    #[serde(flatten)]
    pub tenant: Tenant,
    /// One for each password that is accepted now, for the user named as the tenant is. Absent keeps the present ones.
    pub credentials: Option<Vec<Credential>>,
    /// The same for the user [`reader_name`], who can only read.
    pub reader_credentials: Option<Vec<Credential>>,
    /// Lets a new tenant take a root that already holds data, that of a removed tenant of another name included.
    #[serde(default)]
    pub adopt: bool,
}

/// All that is declared of a tenant, but for its passwords.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tenant {
    pub name: String,
    pub root: String,
    #[serde(default)]
    pub owner: String,
    #[serde(default)]
    pub purpose: String,
    /// The program that declares it, or empty for a person. A request that names another is refused as a conflict.
    #[serde(default)]
    pub manager: String,
    /// The manager's own text, kept when the tenant is removed.
    #[serde(default)]
    pub note: String,
    /// Subjects of client certificates that count as the tenant, in RFC 2253 form.
    #[serde(default)]
    pub subjects: Vec<String>,
    /// Subjects that count as its reader.
    #[serde(default)]
    pub reader_subjects: Vec<String>,
    /// Kerberos principals that count as the tenant, each `primary[/instance]@REALM`. The instance `*` stands for any.
    #[serde(default)]
    pub principals: Vec<String>,
    /// Principals that count as its reader.
    #[serde(default)]
    pub reader_principals: Vec<String>,
    /// Addresses or CIDR blocks. Unless this is empty, its credentials are accepted only from these.
    #[serde(default)]
    pub allowed_networks: Vec<String>,
    #[serde(default)]
    pub limits: BTreeMap<Measure, Limit>,
}

/// What a limit bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Measure {
    /// Nodes below the root.
    Nodes,
    /// The length of their names and of all data.
    Bytes,
    /// The length of one node's data.
    BytesPerNode,
    /// Levels below the root.
    Depth,
    /// Children of one node.
    Children,
    /// On each member.
    Watches,
    /// On each member.
    Connections,
    /// On each member. Refusing means making requests wait.
    RequestsPerSecond,
    /// A measure that a newer release added.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Limit {
    pub max: u64,
    #[serde(default)]
    pub action: LimitAction,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LimitAction {
    #[default]
    Refuse,
    /// The request is served, logged and counted.
    Warn,
}

/// All tenants, in order of name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tenants {
    pub tenants: Vec<TenantReport>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TenantReport {
    #[serde(flatten)]
    pub tenant: Tenant,
    /// It has no credentials any more, and its data is kept for superusers alone.
    #[serde(default)]
    pub removed: bool,
    /// How many passwords are accepted now.
    pub passwords: usize,
    pub reader_passwords: usize,
    pub usage: TenantUsage,
}

/// `nodes` and `bytes` are the ensemble's. The rest is the answering member's own, so add it up over the members.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TenantUsage {
    pub nodes: u64,
    pub bytes: u64,
    pub watches: u64,
    pub connections: u64,
    /// Since the member started, as are the counts below.
    pub requests: u64,
    /// How often each limit refused something, or for the rate made it wait.
    #[serde(default)]
    pub refused: BTreeMap<Measure, u64>,
    /// How often each limit that only warns was exceeded.
    #[serde(default)]
    pub warned: BTreeMap<Measure, u64>,
}

impl Measure {
    pub const ALL: [Self; 8] = [
        Self::Nodes,
        Self::Bytes,
        Self::BytesPerNode,
        Self::Depth,
        Self::Children,
        Self::Watches,
        Self::Connections,
        Self::RequestsPerSecond,
    ];

    /// As it is written in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::Nodes => "nodes",
            Self::Bytes => "bytes",
            Self::BytesPerNode => "bytesPerNode",
            Self::Depth => "depth",
            Self::Children => "children",
            Self::Watches => "watches",
            Self::Connections => "connections",
            Self::RequestsPerSecond => "requestsPerSecond",
            Self::Unknown => "unknown",
        }
    }
}

impl TenantUsage {
    /// `None` for a measure that is judged request by request.
    pub fn of(&self, measure: Measure) -> Option<u64> {
        match measure {
            Measure::Nodes => Some(self.nodes),
            Measure::Bytes => Some(self.bytes),
            Measure::Watches => Some(self.watches),
            Measure::Connections => Some(self.connections),
            _ => None,
        }
    }
}
