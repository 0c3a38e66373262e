//! What a cluster says of its tenants.

use quorate_admin::Measure;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tenant::{PRINCIPAL_PATTERN, ROOT_PATTERN};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tenancy {
    /// Namespaces that may claim tenants, besides the cluster's own. `*` means all. Taking one away revokes its
    /// tenants' access, and keeps their data.
    #[schemars(length(max = 1024), inner(length(max = 63), regex(pattern = r"^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$")))]
    pub namespaces: Vec<String>,
    /// Roots that a new tenant may claim although they hold data already.
    #[schemars(length(max = 256), inner(length(max = 256), regex(pattern = ROOT_PATTERN)))]
    pub adoptable_roots: Vec<String>,
    /// The Kerberos principals that tenants may be bound to, written as the tenants write them. Taking one away unbinds
    /// it.
    #[schemars(length(max = 1024), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["principal"]))]
    pub claimable_principals: Vec<ClaimablePrincipal>,
    /// Whether clients that are neither a tenant nor a user are served once the cluster has a tenant. If unset, they are
    /// not, unless the first release created the cluster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allow_anonymous: Option<bool>,
    /// The limits of a tenant that sets none. A measure that is left out has a built-in value, and 0 means no limit. If
    /// this is unset, a cluster that the first release created has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_limits: Option<Amounts>,
    /// The most that any tenant gets, whatever it asks for. Built-in values apply as for `defaultLimits`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_limits: Option<Amounts>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct ClaimablePrincipal {
    /// `NAME@REALM`, `NAME/HOST@REALM` or `NAME/*@REALM`.
    #[schemars(length(max = 512), regex(pattern = PRINCIPAL_PATTERN))]
    pub principal: String,
    /// The namespace whose tenants may claim it.
    #[schemars(length(min = 1, max = 63))]
    pub namespace: String,
}

/// The terms that are in effect.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TenantPolicy {
    /// Whether clients that are neither a tenant nor a user are served beside tenants.
    pub allow_anonymous: bool,
    /// The limits of a tenant that sets none.
    pub default_limits: Amounts,
    /// The most that any tenant gets.
    pub max_limits: Amounts,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Amounts {
    /// Znodes below the root.
    #[schemars(range(min = 0))]
    pub nodes: Option<i64>,
    /// The length of their names, data and long ACLs together.
    #[schemars(range(min = 0))]
    pub bytes: Option<i64>,
    /// The length of one znode's data.
    #[schemars(range(min = 0))]
    pub bytes_per_node: Option<i64>,
    /// Levels below the root.
    #[schemars(range(min = 0))]
    pub depth: Option<i64>,
    /// Children of one znode.
    #[schemars(range(min = 0))]
    pub children: Option<i64>,
    /// Watches on each member.
    #[schemars(range(min = 0))]
    pub watches: Option<i64>,
    /// Connections to each member.
    #[schemars(range(min = 0))]
    pub connections: Option<i64>,
    /// Requests to each member.
    #[schemars(range(min = 0))]
    pub requests_per_second: Option<i64>,
}

impl Amounts {
    pub fn from_fn(amount: impl Fn(Measure) -> Option<i64>) -> Self {
        Self {
            nodes: amount(Measure::Nodes),
            bytes: amount(Measure::Bytes),
            bytes_per_node: amount(Measure::BytesPerNode),
            depth: amount(Measure::Depth),
            children: amount(Measure::Children),
            watches: amount(Measure::Watches),
            connections: amount(Measure::Connections),
            requests_per_second: amount(Measure::RequestsPerSecond),
        }
    }

    pub fn of(&self, measure: Measure) -> Option<i64> {
        match measure {
            Measure::Nodes => self.nodes,
            Measure::Bytes => self.bytes,
            Measure::BytesPerNode => self.bytes_per_node,
            Measure::Depth => self.depth,
            Measure::Children => self.children,
            Measure::Watches => self.watches,
            Measure::Connections => self.connections,
            Measure::RequestsPerSecond => self.requests_per_second,
            Measure::Unknown => None,
        }
    }
}
