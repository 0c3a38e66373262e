//! Backups: a cluster's policy, the resource that records each backup, and the sources of a restore.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BackupPolicy {
    /// Where backups and the log go. Several clusters may share one.
    pub destination: Store,
    /// When to back up, as a cron expression.
    #[serde(default = "daily")]
    #[schemars(length(min = 1, max = 128))]
    pub schedule: String,
    /// When to restore the newest backup into scratch space and compare digests. Empty for never.
    #[serde(default = "daily_an_hour_later")]
    #[schemars(length(max = 128))]
    pub drill_schedule: String,
    /// The time zone of both schedules, such as `Europe/Oslo`.
    #[serde(default = "utc")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: String,
    /// What is deleted after each backup. The newest backup is always kept, and so is the newest that a drill has
    /// restored.
    #[serde(default)]
    pub retention: Retention,
}

fn daily() -> String {
    "0 2 * * *".into()
}

fn daily_an_hour_later() -> String {
    "0 3 * * *".into()
}

fn utc() -> String {
    "UTC".into()
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default)]
pub struct Retention {
    /// Keep at least this many backups, and the log since the oldest.
    #[schemars(range(min = 1))]
    pub count: i32,
    /// Also keep whatever is needed to restore to any moment in this many past days.
    #[schemars(range(min = 0, max = 36_500))]
    pub days: i32,
}

impl Default for Retention {
    fn default() -> Self {
        Self { count: 7, days: 7 }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Store {
    /// `s3://BUCKET/PREFIX`, `gs://BUCKET/PREFIX` or `az://CONTAINER/PREFIX`.
    #[schemars(length(max = 1024), regex(pattern = r"^(s3|gs|az)://[^/@\s]+(/\S*)?$"))]
    pub url: String,
    /// The address of an S3-compatible store other than Amazon's, or of Azure storage outside the public cloud.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), regex(pattern = r"^https?://[^@\s]+$"))]
    pub endpoint: Option<String>,
    /// The region of an S3 bucket.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub region: Option<String>,
    /// The storage account of an `az://` container. It is needed unless the credentials' Secret names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^[a-z0-9]{3,24}$"))]
    pub account: Option<String>,
    /// A Secret whose keys are the store's variables, such as `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`. Without
    /// it, the pod's identity is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub credentials_secret_name: Option<String>,
    /// The service account of the pods that access the store. Members never access it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub service_account_name: Option<String>,
    /// A Secret whose `keys` holds encryption keys, one to a line. The first encrypts, and any decrypts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub encryption_secret_name: Option<String>,
    /// Whether to read objects that were written before there was a key.
    #[serde(default)]
    pub allow_unencrypted: bool,
    /// A Secret whose `ca.crt` signs the store's certificate, if no public authority does.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub ca_secret_name: Option<String>,
}

impl Store {
    pub fn is_azure(&self) -> bool {
        self.url.starts_with("az://")
    }

    /// `field` is where it stands in the spec.
    pub fn check(&self, field: &str) -> Result<(), String> {
        if self.is_azure() && self.account.is_none() && self.credentials_secret_name.is_none() {
            return Err(format!("{field} is an Azure container; name its storage account in {field}.account"));
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.backup) != has(self.apache)", "message": "give either backup or apache"},
]))]
pub struct RestoreFrom {
    /// A backup, or a moment in the archived log. Sessions and their ephemeral nodes are not restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backup: Option<BackupSource>,
    /// The files of a stopped Apache ZooKeeper server, preferably the last leader. Sessions carry over. Writes that
    /// these files lack are lost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apache: Option<ApacheSource>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "!(has(self.time) && has(self.zxid))", "message": "give either time or zxid"},
]))]
pub struct BackupSource {
    /// Where the backups are.
    pub store: Store,
    /// The cluster that was backed up, as `NAMESPACE/NAME`. Needed if the store holds several.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub cluster: Option<String>,
    /// One backup's id. With neither `time` nor `zxid`, the log after it is left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 128))]
    pub id: Option<String>,
    /// The moment to restore to, such as `2026-03-01T14:01:30Z`. Without it, all that is archived.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "date-time"))]
    pub time: Option<String>,
    /// The last entry to restore, such as `"0x100000a2c"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(regex(pattern = r"^0x[0-9a-f]{1,16}$"))]
    pub zxid: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ApacheSource {
    /// ZooKeeper's `dataDir`.
    pub data: ClaimPath,
    /// Its `dataLogDir`, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<ClaimPath>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimPath {
    /// A claim in this namespace, which is mounted read-only. The first member's zone must be able to reach it.
    #[schemars(length(min = 1))]
    pub claim_name: String,
    /// The directory on that volume which holds `version-2`.
    #[serde(default)]
    #[schemars(length(max = 1024))]
    pub path: String,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BackupSummary {
    /// The newest backup.
    pub last_backup: Option<BackupDetails>,
    /// When a drill last restored a backup.
    pub last_proven: Option<String>,
    /// The start of the newest period in which every moment can be restored.
    pub recoverable_from: Option<String>,
    /// Its end. Absent while the log is archived as it is written.
    pub recoverable_until: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema, Serialize)]
pub struct BackupDetails {
    /// Its id in the store.
    pub id: String,
    /// The time of the state that it holds.
    pub time: String,
    /// Its last entry.
    pub zxid: String,
    /// The nodes in it.
    pub nodes: i64,
    /// Its size before compression.
    pub bytes: i64,
}

impl From<quorate_admin::BackupReport> for BackupDetails {
    fn from(report: quorate_admin::BackupReport) -> Self {
        let quorate_admin::BackupReport { id, time, zxid, nodes, bytes, .. } = report;
        Self { id, time, zxid: zxid.to_string(), nodes: nodes as i64, bytes: bytes as i64 }
    }
}

/// The backup or drill to run, once.
#[derive(Clone, Debug, CustomResource, Deserialize, JsonSchema, Serialize)]
#[kube(
    group = "quorate.dev",
    version = "v1alpha1",
    kind = "CoordinationBackup",
    doc = "Takes one backup of a CoordinationCluster, or drills one, and records the outcome. Deleting it deletes no backup.",
    namespaced,
    status = "BackupStatus",
    validation = Rule::new("self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')")
        .message("the name becomes a Job's: use at most 63 lower-case letters, digits and hyphens"),
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.cluster"),
    printcolumn(name = "Action", type_ = "string", json_path = ".spec.action"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Backup", type_ = "string", json_path = ".status.backup.id"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = 1)
)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self == oldSelf", "message": "a backup happens once; make another CoordinationBackup"},
]))]
pub struct BackupSpec {
    /// A CoordinationCluster in this namespace that has `spec.backup`.
    #[schemars(length(min = 1, max = 40), regex(pattern = r"^[a-z]([-a-z0-9]*[a-z0-9])?$"))]
    pub cluster: String,
    /// `Drill` restores the newest backup into scratch space and compares digests.
    #[serde(default)]
    pub action: Action,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
pub enum Action {
    #[default]
    Backup,
    Drill,
}

/// Its outcome.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BackupStatus {
    /// How far it has got. `Succeeded` and `Failed` are final.
    pub phase: Phase,
    /// What it waits for, or why it failed.
    pub message: Option<String>,
    /// The backup that was taken, or that the drill restored.
    pub backup: Option<BackupDetails>,
    /// `Ready`, which holds once it has succeeded.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
}

impl CoordinationBackup {
    pub fn phase(&self) -> Phase {
        self.status.as_ref().map_or(Phase::Pending, |status| status.phase)
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase(), Phase::Succeeded | Phase::Failed)
    }
}
