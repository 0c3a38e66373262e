//! The resource that puts one subtree back into a running cluster.

#![expect(clippy::duplicated_attributes, reason = "it takes the keys of different columns for repeats")]

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The subtree to put back, once. Only `approval` can be changed.
#[derive(Clone, Debug, CustomResource, Deserialize, JsonSchema, Serialize)]
#[kube(
    group = "quorate.dev",
    version = "v1alpha1",
    kind = "CoordinationRestore",
    doc = "Compares one subtree of a CoordinationCluster with its backups and, once approved, puts it back. Deleting it undoes nothing.",
    namespaced,
    status = "RestoreStatus",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.cluster"),
    printcolumn(name = "Path", type_ = "string", json_path = ".spec.path"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Changes", type_ = "integer", json_path = ".status.plan.toChange"),
    printcolumn(name = "Made", type_ = "integer", json_path = ".status.made"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = 1)
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "self.cluster == oldSelf.cluster && self.path == oldSelf.path && self.to == oldSelf.to && self.revertNewer == oldSelf.revertNewer",
        "message": "a restore happens once, and only its approval can be changed; make another CoordinationRestore",
    },
]))]
pub struct RestoreSpec {
    /// A CoordinationCluster in this namespace that has `spec.backup`. Only its own backups are read.
    #[schemars(length(min = 1, max = 40), regex(pattern = r"^[a-z]([-a-z0-9]*[a-z0-9])?$"))]
    pub cluster: String,
    /// The top of the subtree, as a full path with any chroot.
    #[schemars(length(max = 4096), regex(pattern = r"^(/|(/[^/\x00-\x1f]+)+)$"))]
    pub path: String,
    /// The moment whose state is put back.
    pub to: Moment,
    /// Whether to also undo what was changed or created in the subtree since that moment.
    #[serde(default)]
    pub revert_newer: bool,
    /// Nothing is changed without it. The value of `status.approval` approves exactly the plan shown. This resource's
    /// `metadata.uid` approves whatever differs, for an hour after its creation. Neither holds for a resource that is
    /// created again or copied.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128))]
    pub approval: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.time) || has(self.zxid) || has(self.backup)", "message": "give time, zxid or backup"},
    {"rule": "!(has(self.time) && has(self.zxid))", "message": "give either time or zxid"},
]))]
pub struct Moment {
    /// A time by the leader's clock, such as `2026-03-01T14:01:30Z`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), extend("format" = "date-time"))]
    pub time: Option<String>,
    /// The last entry to include, such as `"0x100000a2c"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 18), regex(pattern = r"^0x[0-9a-f]{1,16}$"))]
    pub zxid: Option<String>,
    /// The id of the backup to start from. With neither `time` nor `zxid`, the log after it is left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub backup: Option<String>,
}

/// Its progress and outcome. It names paths, and holds no node's data.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RestoreStatus {
    /// How far it has got. `Succeeded` and `Failed` are final.
    pub phase: RestorePhase,
    /// What it is doing or waiting for, or why it failed.
    pub message: Option<String>,
    /// The kind of failure.
    pub failure: Option<RestoreFailure>,
    /// How the subtree differed when it was last compared.
    pub plan: Option<RestorePlan>,
    /// The value of `spec.approval` that approves this plan.
    pub approval: Option<String>,
    /// The number of changes that are known to have been made.
    pub made: Option<i64>,
    /// The latest Job. Its log lists every node of the plan.
    pub job: Option<String>,
    /// The UID of the one Job that may make changes.
    pub writer_uid: Option<String>,
    /// `Ready`, which holds once it has succeeded.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
pub enum RestorePhase {
    #[default]
    Pending,
    Planning,
    AwaitingApproval,
    Running,
    Succeeded,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
pub enum RestoreFailure {
    Invalid,
    Unreachable,
    NotAllowed,
    NotFound,
    Conflict,
    OutcomeUnknown,
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RestorePlan {
    /// A digest of the changes.
    pub id: String,
    /// The backup that was read.
    pub backup: String,
    /// The last entry of the state that is put back.
    pub zxid: String,
    /// The number of changes.
    pub to_change: i64,
    /// The number of nodes that differ and are left as they are.
    pub kept: i64,
    /// The number of nodes that do not differ.
    pub unchanged: i64,
    /// The first few changes, and then the nodes that are kept.
    pub nodes: Vec<PlannedNode>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema, Serialize)]
pub struct PlannedNode {
    /// `create`, `set`, `setAcl` or `delete`; or for a node that is kept, `keepChanged`, `keepCreated` or `keepInUse`.
    pub action: String,
    /// Its path.
    pub path: String,
    /// The length of the data that is written.
    pub bytes: Option<i64>,
}

impl RestorePhase {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}
