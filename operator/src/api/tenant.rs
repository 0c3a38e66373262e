//! The `CoordinationTenant` resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use quorate_admin::Measure;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Amounts, WhenDeleted};

const NAME_PATTERN: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
/// Narrower than ZooKeeper's paths, since a root is pasted into connect strings, and those into anything.
pub(super) const ROOT_PATTERN: &str = r"^(/[A-Za-z0-9_][-A-Za-z0-9_.]*)+$";

pub(super) const PRINCIPAL_PATTERN: &str = r"^[^/@*]+(/([^/@*]+|\*))?@[^/@*]+$";

/// The desired root, credentials and limits.
#[derive(Clone, Debug, CustomResource, Deserialize, JsonSchema, Serialize)]
#[kube(
    group = "quorate.dev",
    version = "v1alpha1",
    kind = "CoordinationTenant",
    doc = "A team's own root path on a CoordinationCluster. The Secret NAME-quorate holds all that its clients need.",
    namespaced,
    status = "TenantStatus",
    shortname = "qtenant",
    validation = Rule::new("self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')").message(
        "the name becomes part of a user name and a label: use at most 63 lower-case letters, digits and hyphens"
    ),
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.cluster.name"),
    printcolumn(name = "Root", type_ = "string", json_path = ".spec.root"),
    printcolumn(name = "Owner", type_ = "string", json_path = ".spec.owner"),
    printcolumn(name = "Nodes", type_ = "integer", json_path = ".status.usage.nodes"),
    printcolumn(name = "Bytes", type_ = "integer", json_path = ".status.usage.bytes"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Purpose", type_ = "string", json_path = ".spec.purpose", priority = 1)
)]
#[serde(rename_all = "camelCase")]
pub struct TenantSpec {
    /// The CoordinationCluster. Naming another revokes access to the first, and moves no data.
    pub cluster: ClusterReference,
    /// The path that is the tenant's own, such as `/billing`. It cannot lie in or above another tenant's, or change.
    #[schemars(length(max = 256), regex(pattern = ROOT_PATTERN), extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "a root cannot change; make another tenant, and copy the data"},
        {"rule": "self != '/zookeeper' && !self.startsWith('/zookeeper/')", "message": "/zookeeper is the server's own"},
    ]))]
    pub root: String,
    /// The contact for this root.
    #[schemars(length(min = 1, max = 256))]
    pub owner: String,
    /// What it is used for.
    #[schemars(length(min = 1, max = 256))]
    pub purpose: String,
    /// What the tenant may use. The cluster's `tenants.defaultLimits` fill in what is left out, and its
    /// `tenants.maxLimits` cap the rest.
    #[serde(default)]
    pub limits: Limits,
    /// Whether to write the Secret `NAME-quorate-reader` too, whose credentials can only read.
    #[serde(default)]
    pub read_only_credentials: bool,
    /// Addresses or CIDR ranges. Unless this is empty, the credentials are accepted only from these.
    #[serde(default)]
    #[schemars(length(max = 32), inner(length(max = 43), regex(pattern = r"^[0-9A-Fa-f:.]+(/[0-9]{1,3})?$")))]
    pub allowed_networks: Vec<String>,
    /// Whether the Secret's connect string uses the TLS port even if the cluster has a plain one too.
    #[serde(default)]
    pub tls: bool,
    /// With `Issued`, the Secret holds a certificate from the cluster's `tls.clients.caSecretName`. With `External`,
    /// any certificate from that authority with the subject `CN=NAMESPACE.NAME` is accepted. Either implies `tls`.
    #[serde(default)]
    pub client_certificate: ClientCertificate,
    /// Kerberos principals that count as the tenant, such as `hbase/*@EXAMPLE.COM`. The cluster's
    /// `tenants.claimablePrincipals` must list each.
    #[serde(default)]
    #[schemars(length(max = 64), inner(length(max = 512), regex(pattern = PRINCIPAL_PATTERN)))]
    pub principals: Vec<String>,
    /// The same for principals that can only read.
    #[serde(default)]
    #[schemars(length(max = 64), inner(length(max = 512), regex(pattern = PRINCIPAL_PATTERN)))]
    pub reader_principals: Vec<String>,
    /// How long credentials are still accepted after the annotation `quorate.dev/rotate-credentials` replaced them.
    #[serde(default = "an_hour_in_seconds")]
    #[schemars(range(min = 0))]
    pub rotation_overlap_seconds: i32,
    /// What happens to the data when this resource is deleted. With `Delete`, deletion waits for the operator.
    #[serde(default = "retain")]
    pub when_deleted: WhenDeleted,
}

fn an_hour_in_seconds() -> i32 {
    3600
}

fn retain() -> WhenDeleted {
    WhenDeleted::Retain
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct ClusterReference {
    /// Its name.
    #[schemars(length(max = 40), regex(pattern = NAME_PATTERN))]
    pub name: String,
    /// Its namespace, if that is not the tenant's. The cluster's `tenants.namespaces` must then name the tenant's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = NAME_PATTERN))]
    pub namespace: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
pub enum ClientCertificate {
    #[default]
    Disabled,
    Issued,
    External,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// Znodes below the root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<Limit>,
    /// The length of their names, data and long ACLs together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<Limit>,
    /// The length of one znode's data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_per_node: Option<Limit>,
    /// Levels below the root.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depth: Option<Limit>,
    /// Children of one znode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub children: Option<Limit>,
    /// Watches on each member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watches: Option<Limit>,
    /// Connections to each member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connections: Option<Limit>,
    /// Requests to each member. Those over the limit are not refused, but wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests_per_second: Option<Limit>,
}

impl Limits {
    pub fn of(&self, measure: Measure) -> Option<Limit> {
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

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Limit {
    /// The most that is allowed.
    #[schemars(range(min = 1))]
    pub max: i64,
    /// Whether a request for more is refused, or served and counted.
    #[serde(default)]
    pub action: LimitAction,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
pub enum LimitAction {
    #[default]
    Refuse,
    Warn,
}

/// The state that the operator last observed. It can be rebuilt, so it needs no backup.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TenantStatus {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// `Ready` and `WithinLimits`.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The tenant's name in the ensemble, in the audit trail and in metrics, which is also its user name.
    pub username: Option<String>,
    /// The Secret for its clients.
    pub secret_name: Option<String>,
    /// Until when credentials from before a rotation are accepted.
    pub former_credentials_expire: Option<Time>,
    /// The limits at which it is refused, once the cluster's defaults and maxima are applied.
    pub limits: Option<Amounts>,
    /// What it uses.
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    /// Znodes below the root.
    pub nodes: i64,
    /// The length of their names, data and long ACLs together.
    pub bytes: i64,
    /// Watches, on all members that answer.
    pub watches: i64,
    /// Connections, to all members that answer.
    pub connections: i64,
    /// When these figures were first seen.
    pub since: Time,
}
