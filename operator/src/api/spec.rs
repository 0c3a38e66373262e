use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{LocalObjectReference, Toleration};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::network::{MemberServices, NetworkPolicyOptions, ServiceOptions};
use super::settings::{Autopurge, Settings};
use super::tenancy::Tenancy;
use super::tls::Tls;
use super::{Access, BackupPolicy, MigrateFrom, RestoreFrom, Status};

/// The desired ensemble. Every field has a default.
#[derive(Clone, Debug, CustomResource, Deserialize, JsonSchema, Serialize)]
#[kube(
    group = "quorate.dev",
    version = "v1alpha1",
    kind = "CoordinationCluster",
    doc = "An ensemble of quorate members, which ZooKeeper clients reach through the Service of the same name.",
    namespaced,
    status = "Status",
    shortname = "quorate",
    validation = Rule::new("self.metadata.name.matches('^[a-z]([-a-z0-9]{0,38}[a-z0-9])?$')").message(
        "the name becomes part of DNS names: use at most 40 lower-case letters, digits and hyphens, beginning with a letter"
    ),
    validation = Rule::new(
        "!has(self.spec.migrateFrom) || has(oldSelf.spec.migrateFrom) || !has(oldSelf.status) || !has(oldSelf.status.ensemble)"
    ).message("migrateFrom cannot be added to a cluster that has been founded; create a new one"),
    validation = Rule::new(
        "has(self.spec.migrateFrom) || !has(oldSelf.spec.migrateFrom) || !has(oldSelf.status) || !has(oldSelf.status.migration) || oldSelf.status.migration.phase in ['Loading', 'Leading']"
    ).message("migrateFrom must stay until the cut-over; to go back to Apache, set its phase to Abort and delete the cluster"),
    validation = Rule::new(
        "!has(self.spec.migrateFrom) || !has(oldSelf.spec.migrateFrom) || !has(oldSelf.status) || !has(oldSelf.status.migration) || oldSelf.status.migration.phase != 'Leading' || self.spec.migrateFrom.phase in ['CutOver', oldSelf.spec.migrateFrom.phase]"
    ).message("the cut-over is committed, and was the point of no return; the only way back to Apache is an export, which needs a stop"),
    validation = Rule::new(
        "!has(self.spec.migrateFrom) || !has(oldSelf.spec.migrateFrom) || !has(oldSelf.status) || !has(oldSelf.status.migration) || oldSelf.status.migration.phase == 'Loading' || (has(self.spec.migrateFrom.statefulSet) ? self.spec.migrateFrom.statefulSet.name : '') == (has(oldSelf.spec.migrateFrom.statefulSet) ? oldSelf.spec.migrateFrom.statefulSet.name : '')"
    ).message("migrateFrom.statefulSet.name cannot change once Apache's tree has been copied"),
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyMembers"),
    printcolumn(name = "Leader", type_ = "string", json_path = ".status.leader"),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(name = "Status", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Level", type_ = "integer", json_path = ".status.featureLevel", priority = 1),
    printcolumn(name = "Next", type_ = "string", json_path = ".status.nextStep", priority = 1)
)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!has(self.memberServices) || self.memberServices.allowInsecure || (self.tls.clients.mode != 'Disabled' && self.access.requireAuthentication)",
        "message": "memberServices opens the cluster to the outside: set tls.clients.mode and access.requireAuthentication, or else memberServices.allowInsecure",
    },
    {"rule": "!has(self.migrateFrom) || !has(self.restoreFrom)", "message": "give either migrateFrom or restoreFrom"},
    {
        "rule": "!has(self.migrateFrom) || self.migrateFrom.phase == 'CutOver' || (!self.access.requireAuthentication && size(self.access.users) == 0 && size(self.access.paths) == 0)",
        "message": "Apache cannot enforce access.requireAuthentication, access.users or access.paths while it leads; add them after the cut-over",
    },
]))]
pub struct Spec {
    /// The number of voting members: 1, 3, 5 or 7.
    #[schemars(extend("x-kubernetes-validations" = [
        {
            "rule": "self % 2 == 1",
            "message": "replicas must be odd: an even number of voters survives no more failures than one fewer, and needs a larger quorum",
        },
        {"rule": "self >= 1 && self <= 7", "message": "replicas must be 1, 3, 5 or 7; add observers for read capacity"},
    ]))]
    pub replicas: i32,
    /// The number of members that serve clients but do not vote.
    #[schemars(range(min = 0, max = 32))]
    pub observers: i32,
    /// The members' image. Without it they run `status.defaultImage`. Changing it restarts them in place, one at a time.
    #[schemars(length(min = 1))]
    pub image: Option<String>,
    /// The ensemble's feature level. The level is raised to this once every member supports it, and no higher. If
    /// unset, the level rises automatically a day after an upgrade. It never falls. Changing this field restarts the
    /// members one at a time.
    #[schemars(range(min = 1, max = 65_535))]
    pub feature_level: Option<i32>,
    /// When nodes pull the image.
    pub image_pull_policy: PullPolicy,
    /// While true, the operator changes nothing but status, and so renews no certificate either.
    pub paused: bool,
    /// How long a member may take to be scheduled and to start before that counts as a failure, in seconds.
    #[schemars(range(min = 1))]
    pub progress_deadline_seconds: i32,
    /// Each member's compute resources. The memory limit is its budget; keep the request equal to it.
    pub resources: Resources,
    /// Each member's volume.
    pub storage: Storage,
    /// Where members run.
    pub placement: Placement,
    /// The members' settings. Changing one restarts them in place, one at a time.
    pub settings: Settings,
    /// The removal of old snapshots and logs.
    pub autopurge: Autopurge,
    /// Options for the members' pods. Changing one replaces the pods one at a time.
    pub pod: PodOptions,
    /// The Service for clients.
    pub service: ServiceOptions,
    /// An address outside Kubernetes for each member.
    pub member_services: Option<MemberServices>,
    /// A NetworkPolicy for the members.
    pub network_policy: NetworkPolicyOptions,
    /// Users and ACLs. Changes take effect without a restart.
    pub access: Access,
    /// Who may claim a root with a CoordinationTenant, and on what terms.
    pub tenants: Tenancy,
    /// The members' metrics. A change restarts the members one at a time.
    pub monitoring: Monitoring,
    /// Certificates. Members always use mutual TLS among themselves and with the operator.
    pub tls: Tls,
    /// Scheduled backups, continuous archiving of the log, and restore drills.
    pub backup: Option<BackupPolicy>,
    /// The data that a new ensemble starts with. Once the ensemble exists this has no effect, so it may stay in the
    /// manifest.
    pub restore_from: Option<RestoreFrom>,
    /// A live Apache ZooKeeper ensemble that a new cluster takes over, with its sessions. It may be removed after the
    /// cut-over, which restarts the members one at a time.
    pub migrate_from: Option<MigrateFrom>,
    /// The DNS domain of the Kubernetes cluster, for certificates and the connect string.
    #[schemars(
        length(max = 128),
        regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$")
    )]
    pub cluster_domain: String,
}

impl Default for Spec {
    fn default() -> Self {
        let memory = ("memory".to_owned(), Quantity("512Mi".into()));
        Self {
            replicas: 3,
            observers: 0,
            image: None,
            feature_level: None,
            image_pull_policy: PullPolicy::IfNotPresent,
            paused: false,
            progress_deadline_seconds: 600,
            resources: Resources {
                requests: Some([("cpu".to_owned(), Quantity("100m".into())), memory.clone()].into()),
                limits: Some([memory].into()),
            },
            storage: Storage::default(),
            placement: Placement::default(),
            settings: Settings::default(),
            autopurge: Autopurge::default(),
            pod: PodOptions::default(),
            service: ServiceOptions::default(),
            member_services: None,
            monitoring: Monitoring::default(),
            network_policy: NetworkPolicyOptions::default(),
            access: Access::default(),
            tenants: Tenancy::default(),
            tls: Tls::default(),
            backup: None,
            restore_from: None,
            migrate_from: None,
            cluster_domain: "cluster.local".into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
pub enum PullPolicy {
    Always,
    IfNotPresent,
    Never,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
pub struct Resources {
    /// What is reserved for the member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requests: Option<BTreeMap<String, Quantity>>,
    /// The most that it may use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<BTreeMap<String, Quantity>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Storage {
    /// Its size. Raising it grows existing volumes, if their class allows. Lowering it shrinks none, but does correct
    /// a growth that has not finished.
    #[schemars(length(max = 16), regex(pattern = r"^[1-9][0-9]{0,5}(\.[0-9]{1,3})?(M|Mi|G|Gi|T|Ti)$"))]
    pub size: String,
    /// The storage class of volumes that are not yet bound. Without it, the cluster's default class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class_name: Option<String>,
    /// What happens to the volumes and generated Secrets when this resource is deleted.
    pub when_deleted: WhenDeleted,
}

impl Default for Storage {
    fn default() -> Self {
        Self { size: "10Gi".into(), class_name: None, when_deleted: WhenDeleted::Retain }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
pub enum WhenDeleted {
    Retain,
    Delete,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    /// Values of the node label `topology.kubernetes.io/zone`. Members are assigned to them round-robin, so with two
    /// zones the first holds the majority and the leader. If empty, members are spread over the zones that have nodes.
    #[schemars(
        length(max = 7),
        inner(length(max = 63), regex(pattern = r"^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$")),
        extend("x-kubernetes-validations" = [
            {"rule": "self.all(a, self.exists_one(b, a == b))", "message": "name each zone once"},
        ])
    )]
    pub zones: Vec<String>,
    /// Whether members only avoid sharing a node, or stay unscheduled rather than share one.
    pub node_spread: NodeSpread,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
pub enum NodeSpread {
    #[default]
    Preferred,
    Required,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodOptions {
    /// Extra labels. The operator's own take precedence.
    pub labels: BTreeMap<String, String>,
    /// Extra annotations. The operator's own take precedence.
    pub annotations: BTreeMap<String, String>,
    /// Labels that a member's node must have.
    pub node_selector: BTreeMap<String, String>,
    /// Taints that members tolerate.
    pub tolerations: Vec<Toleration>,
    /// The pods' priority class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<String>,
    /// Secrets with which to pull the image.
    pub image_pull_secrets: Vec<LocalObjectReference>,
    /// The pods' service account. Members need no permissions, and its token is not mounted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    /// The identity that members run under. On OpenShift, the default gives way to the namespace's own ids. Write `{}`
    /// to set none.
    pub security_context: SecurityContext,
}

impl Default for PodOptions {
    fn default() -> Self {
        Self {
            labels: BTreeMap::new(),
            annotations: BTreeMap::new(),
            node_selector: BTreeMap::new(),
            tolerations: Vec::new(),
            priority_class_name: None,
            image_pull_secrets: Vec::new(),
            service_account_name: None,
            security_context: SecurityContext::NONROOT,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SecurityContext {
    /// The user id, which cannot be root's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub run_as_user: Option<i64>,
    /// The primary group id.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub run_as_group: Option<i64>,
    /// The group that is given the volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub fs_group: Option<i64>,
}

impl SecurityContext {
    pub const NONROOT: Self = Self { run_as_user: Some(65532), run_as_group: Some(65532), fs_group: Some(65532) };
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Monitoring {
    /// A Secret whose `token` is the bearer token for which `/metrics` adds each tenant's series.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub token_secret_name: Option<String>,
}
