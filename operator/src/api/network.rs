//! How clients reach a cluster.

use std::collections::BTreeMap;

use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default)]
pub struct ServiceOptions {
    /// How it is exposed.
    #[serde(rename = "type")]
    pub kind: ServiceType,
    /// Its annotations, such as those of a load balancer.
    pub annotations: BTreeMap<String, String>,
    /// The name or address under which clients outside Kubernetes reach it. Without it, that of its load balancer, or
    /// of the members' nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub host: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
pub enum ServiceType {
    #[default]
    ClusterIP,
    NodePort,
    LoadBalancer,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MemberServices {
    /// How each is exposed.
    #[serde(rename = "type")]
    pub kind: ExternalType,
    /// The annotations of each. `{index}` in a value stands for the Service's number, counted from 1.
    pub annotations: BTreeMap<String, String>,
    /// The name under which clients reach each, such as `zk-{index}.example.com`. Without it, the address of its load
    /// balancer, or of a node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub host: Option<String>,
    /// The CIDR ranges that a load balancer admits. When empty, all.
    #[schemars(length(max = 64), inner(length(max = 43)))]
    pub load_balancer_source_ranges: Vec<String>,
    /// Whether the members may be exposed without TLS, or without `access.requireAuthentication`.
    pub allow_insecure: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
pub enum ExternalType {
    #[default]
    LoadBalancer,
    NodePort,
}

impl MemberServices {
    pub fn expand(template: &str, index: usize) -> String {
        template.replace("{index}", &index.to_string())
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default)]
pub struct NetworkPolicyOptions {
    /// Whether to allow only members on the peer ports, and only the operator and backup pods on the admin port.
    pub enabled: bool,
    /// Who may reach the client ports, and the console and metrics on port 7000. When empty, anyone.
    pub clients: Vec<NetworkPolicyPeer>,
    /// Who else may reach port 7000, such as Prometheus.
    pub monitoring: Vec<NetworkPolicyPeer>,
    /// Who else may reach the admin port. The Roles for people on call need the API server here.
    pub admin: Vec<NetworkPolicyPeer>,
}
