use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BackupSummary, MigrationStatus, TenantPolicy};

/// The state that the operator last observed. It can be rebuilt, so it needs no backup.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// `Ready`, `Available`, `MembersServing`, `Progressing`, `FaultTolerant`, `ZoneTolerant`, `MemoryAvailable`,
    /// `AccessSynced`, `CertificatesSynced`, `StorageSynced`, `RolesSynced`, `Exposed`, `BackedUp` and `Migrated`.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// What the operator does next, or why it waits. Absent when there is nothing to do.
    pub next_step: Option<String>,
    /// The number of voters in the ensemble.
    #[serde(default)]
    pub replicas: i32,
    /// The number of members, observers included, that serve and have caught up with the leader.
    #[serde(default)]
    pub ready_members: i32,
    /// The label selector of the voters' pods.
    pub selector: Option<String>,
    /// The leader's pod.
    pub leader: Option<String>,
    /// The releases that members run.
    pub version: Option<String>,
    /// The ensemble's feature level. A release that does not support it cannot open the members' volumes.
    pub feature_level: Option<i32>,
    /// The ensemble's id. A recovery changes it, and a copy in another namespace gets its own.
    pub ensemble: Option<String>,
    /// The operator's image when this resource was created, which members run unless `spec.image` is set.
    pub default_image: Option<String>,
    /// Where clients connect.
    pub connect_string: Option<String>,
    /// Where clients outside Kubernetes connect. It names the TLS port if there is one.
    pub external_connect_string: Option<String>,
    /// The terms for tenants, with the built-in values filled in.
    pub tenant_policy: Option<TenantPolicy>,
    /// The members.
    #[serde(default)]
    pub members: Vec<MemberStatus>,
    /// The zones in which voters run.
    #[serde(default)]
    pub zones: Vec<ZoneStatus>,
    /// The certificates that members are given.
    pub certificates: Option<CertificateStatus>,
    /// The last backup, the last successful drill, and the moments that can be restored to.
    pub backup: Option<BackupSummary>,
    /// The folder of the store that backups go to. It is the ensemble's id, unless the volumes have been restored.
    /// Absent while backups are on hold.
    pub backup_folder: Option<String>,
    /// Where the move from Apache ZooKeeper stands. The condition `Migrated` says what happens next.
    pub migration: Option<MigrationStatus>,
    /// What a forced recovery would keep. Present only while quorum is lost.
    pub recovery: Option<RecoveryStatus>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberStatus {
    /// Its id, as in `server.N`.
    pub id: i64,
    /// Its pod.
    pub pod: String,
    /// Its role in the ensemble.
    pub role: MemberRole,
    /// The zone of its node.
    pub zone: Option<String>,
    /// The node that it runs on.
    pub node: Option<String>,
    /// `Leading`, `Following`, `Observing`, `Synchronising`, `Looking`, or `Unknown` if it does not answer.
    pub state: String,
    /// Whether it serves and has caught up with the leader.
    pub ready: bool,
    /// Whether its pod matches the spec.
    pub up_to_date: bool,
    /// The highest feature level that it supports, which `spec.featureLevel` caps.
    pub highest_feature_level: Option<i32>,
    /// What is wrong with it.
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
pub enum MemberRole {
    Voter,
    Observer,
    Joining,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema, Serialize)]
pub struct ZoneStatus {
    /// The zone.
    pub name: String,
    /// The voters that run there.
    pub voters: i32,
    /// Whether the ready voters elsewhere make a quorum.
    pub survivable: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema, Serialize)]
pub struct CertificateStatus {
    /// The SHA-256 of the members' certificate.
    pub certificate: String,
    /// When it expires.
    pub expires: String,
    /// The SHA-256 of each authority that members trust.
    pub authorities: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema, Serialize)]
pub struct RecoveryStatus {
    /// The value of the annotation `quorate.dev/approve-recovery` that approves exactly this recovery.
    pub approval: String,
    /// The survivor whose history would be kept.
    pub member: i64,
    /// The end of that history. Later writes would be lost.
    pub zxid: String,
    /// The members that answer and hold history.
    pub survivors: Vec<SurvivorStatus>,
    /// The members that would be treated as lost for good.
    pub lost: Vec<i64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema, Serialize)]
pub struct SurvivorStatus {
    /// Its id.
    pub id: i64,
    /// Its zone.
    pub zone: Option<String>,
    /// The end of its log.
    pub zxid: String,
}
