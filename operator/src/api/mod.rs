//! The custom resources. The doc comments of their fields are what `kubectl explain` prints.

mod access;
mod backup;
#[cfg(test)]
mod generated;
mod migration;
mod network;
mod restore;
mod schedule;
mod settings;
mod spec;
mod status;
mod tenancy;
mod tenant;
mod tls;
mod validate;
#[cfg(test)]
mod values;

use kube::CustomResourceExt;

pub use access::{Access, AclEntry, Kerberos, Permission, Scheme};
pub use backup::{
    Action, BackupPolicy, BackupSpec, BackupStatus, BackupSummary, ClaimPath, CoordinationBackup, Phase, RestoreFrom,
    Store,
};
pub use migration::{ApacheServerStatus, DesiredPhase, FenceKind, MigrateFrom, MigrationStatus};
pub use network::{ExternalType, MemberServices, ServiceType};
pub use restore::{
    CoordinationRestore, PlannedNode, RestoreFailure, RestorePhase, RestorePlan, RestoreSpec, RestoreStatus,
};
pub use schedule::Schedule;
pub use settings::LogFormat;
pub use spec::{CoordinationCluster, NodeSpread, PullPolicy, SecurityContext, Spec, WhenDeleted};
pub use status::{CertificateStatus, MemberRole, MemberStatus, RecoveryStatus, Status, SurvivorStatus, ZoneStatus};
pub use tenancy::{Amounts, Tenancy, TenantPolicy};
pub use tenant::{ClientCertificate, CoordinationTenant, LimitAction, Limits, TenantSpec, TenantStatus, Usage};
pub use tls::ClientTlsMode;
pub use validate::validate;

/// Each is marked for Helm, Argo CD and Flux to keep, since deleting it would delete every resource of its kind.
pub fn definitions() -> [serde_json::Value; 4] {
    let definitions =
        [CoordinationCluster::crd(), CoordinationTenant::crd(), CoordinationBackup::crd(), CoordinationRestore::crd()];
    definitions.map(|definition| {
        let mut definition = serde_json::json!(definition);
        definition["metadata"]["annotations"] = serde_json::json!({
            "helm.sh/resource-policy": "keep",
            "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
            "kustomize.toolkit.fluxcd.io/prune": "disabled",
        });
        definition
    })
}

/// The annotations by which a person asks for something that happens once.
pub mod requests {
    /// Ids of members to replace, separated by commas.
    pub const REPLACE: &str = "quorate.dev/replace";
    /// Any new value restarts the members one at a time.
    pub const RESTART: &str = "quorate.dev/restart";
    /// Any new value replaces the members' pods one at a time.
    pub const NEW_PODS: &str = "quorate.dev/new-pods";
    /// The value of `status.recovery.approval`.
    pub const APPROVE_RECOVERY: &str = "quorate.dev/approve-recovery";
    /// Any new value renews the members' certificate.
    pub const ROTATE_CERTIFICATE: &str = "quorate.dev/rotate-certificate";
    /// Any new value replaces the operator's certificate authority.
    pub const ROTATE_CA: &str = "quorate.dev/rotate-ca";
    /// The value that the condition `BackedUp` names, after the volumes were restored to another Kubernetes cluster.
    pub const RESUME_BACKUPS: &str = "quorate.dev/resume-backups";
    /// On a tenant, any new value replaces its credentials.
    pub const ROTATE_CREDENTIALS: &str = "quorate.dev/rotate-credentials";
}
