//! Builders of the objects that make up a cluster. They decide nothing.

mod backup;
mod in_place;
mod member;
mod network;
mod pod;
mod roles;
mod subtree;
mod zoo_cfg;

use std::collections::BTreeSet;

pub use backup::{Source, archiver, backup_job, restore_job};
pub use in_place::{image_check, keeper, pod_update};
use k8s_openapi::ByteString;
pub use member::{claim, image, layout, revision, stateful_set};
pub use network::{archiver_service, client_service, external_port, member_service, network_policy, peer_service};
pub use pod::{pinned_zone, zone_probe};
pub use roles::{PodNames, role, token_secret_name};
use serde_json::{Value, json};
pub use subtree::{SubtreeJob, SubtreeMode, subtree_job};
pub use zoo_cfg::{revision as settings_revision, revision_in as settings_revision_in};

use crate::cluster::Cluster;
use crate::plan::quorum;
use crate::record::MemberId;

/// The keys of labels and annotations.
pub mod keys {
    pub const CLUSTER: &str = "quorate.dev/cluster";
    pub const MEMBER: &str = "quorate.dev/member";
    pub const TENANT: &str = "quorate.dev/tenant";
    pub const ROLE: &str = "quorate.dev/role";
    pub const ZONE: &str = "quorate.dev/zone";
    pub const SPREAD: &str = "quorate.dev/node-spread";
    pub const ABANDONED: &str = "quorate.dev/abandoned";
    pub const ARCHIVER: &str = "quorate.dev/archiver";
    pub const BACKUP_OF: &str = "quorate.dev/backup-of";
    pub const RESTORE_OF: &str = "quorate.dev/restore-of";
    pub const SUBTREE_RESTORE_OF: &str = "quorate.dev/subtree-restore-of";
    pub const SCHEDULED: &str = "quorate.dev/scheduled-by";
    pub const REVISION: &str = "quorate.dev/revision";
    pub const LAYOUT: &str = "quorate.dev/layout";
    /// The image as the spec names it. Admission may rewrite the container's own field.
    pub const IMAGE: &str = "quorate.dev/image";
    pub const RESTARTING: &str = "quorate.dev/restarting";
    pub const KEEPER_REFUSED: &str = "quorate.dev/keeper-refused";
    pub const IMAGE_CHECK_OF: &str = "quorate.dev/image-check-of";
    /// The Service selects by this label only while some pod has it as `false`.
    pub const TAKES_CLIENTS: &str = "quorate.dev/takes-clients";
    pub const APPLIED: &str = "quorate.dev/applied";
    pub const ZOO_CFG: &str = "quorate.dev/zoo.cfg";
    pub const CERTIFICATES: &str = "quorate.dev/certificates";
    pub const DEFAULTS: &str = "quorate.dev/defaults";
    pub const EXTERNAL: &str = "quorate.dev/external";
    pub const NODES: &str = "quorate.dev/nodes";
    pub const FINISHED: &str = "quorate.dev/finished";
    /// On Apache's StatefulSet, both an annotation and a scheduling gate.
    pub const FENCE: &str = "quorate.dev/fence";
    pub const LINEAGE: &str = "quorate.dev/lineage";
    pub const ZONE_PROBE_OF: &str = "quorate.dev/zone-probe-of";
    pub const NOT_FOR_VELERO: &str = "velero.io/exclude-from-backup";
    pub const NODE_ZONE: &str = "topology.kubernetes.io/zone";
}

pub mod ports {
    pub const CLIENT: u16 = 2181;
    pub const CLIENT_TLS: u16 = 2281;
    pub const QUORUM: u16 = 2888;
    pub const ELECTION: u16 = 3888;
    pub const HTTP: u16 = 7000;
    pub const ADMIN: u16 = 7443;
}

pub fn typed<K: serde::de::DeserializeOwned>(object: Value) -> K {
    serde_json::from_value(object).expect("builders make well-formed objects")
}

pub fn peer_address(cluster: &Cluster, member: MemberId) -> String {
    format!("{}:{}:{}", cluster.host(member), ports::QUORUM, ports::ELECTION)
}

/// Names its members, so that a new member that is ready but has no vote does not count.
pub fn disruption_budget(cluster: &Cluster, voters: &BTreeSet<MemberId>) -> Value {
    let members: Vec<_> = voters.iter().map(MemberId::to_string).collect();
    json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": cluster.metadata(&cluster.name),
        "spec": {
            "minAvailable": min_available(voters.len()),
            "selector": {
                "matchLabels": {keys::CLUSTER: cluster.name, keys::ROLE: "voter"},
                "matchExpressions": [{"key": keys::MEMBER, "operator": "In", "values": members}],
            },
        },
    })
}

/// A sole voter may be evicted, or its node could never be drained.
pub fn min_available(voters: usize) -> usize {
    if voters <= 1 { 0 } else { quorum(voters).max(voters - 1) }
}

pub fn config_map(metadata: Value, key: &str, text: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {key: text}})
}

pub fn secret(metadata: Value, data: &[(&str, &[u8])]) -> Value {
    let data: Value = data.iter().map(|(key, value)| (*key, json!(ByteString(value.to_vec())))).collect();
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
}
