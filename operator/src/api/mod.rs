//! The custom resources. The doc comments of their fields are what `kubectl explain` prints.

mod access;
mod backup;
#[cfg(test)]
mod generated;
mod schedule;
mod settings;
mod spec;
mod status;
mod tenant;
mod tls;
mod validate;
#[cfg(test)]
mod values;

pub use access::{Access, AclEntry, Permission, Scheme};
pub use backup::{
    Action, BackupPolicy, BackupSpec, BackupStatus, BackupSummary, ClaimPath, CoordinationBackup, Phase, RestoreFrom,
    Store,
};
pub use schedule::Schedule;
pub use settings::LogFormat;
pub use spec::{CoordinationCluster, NodeSpread, Spec, WhenDeleted};
pub use status::{CertificateStatus, MemberRole, MemberStatus, RecoveryStatus, Status, SurvivorStatus, ZoneStatus};
pub use tenant::{ClientCertificate, CoordinationTenant, LimitAction, TenantSpec, TenantStatus, Usage};
pub use tls::ClientTlsMode;
pub use validate::validate;

/// The annotations by which a person asks for something that happens once.
pub mod requests {
    /// Ids of members to replace, separated by commas.
    pub const REPLACE: &str = "quorate.dev/replace";
    /// Any new value restarts the members one at a time.
    pub const RESTART: &str = "quorate.dev/restart";
    /// The value of `status.recovery.approval`.
    pub const APPROVE_RECOVERY: &str = "quorate.dev/approve-recovery";
    /// Any new value renews the members' certificate.
    pub const ROTATE_CERTIFICATE: &str = "quorate.dev/rotate-certificate";
    /// Any new value replaces the operator's certificate authority.
    pub const ROTATE_CA: &str = "quorate.dev/rotate-ca";
    /// On a tenant, any new value replaces its credentials.
    pub const ROTATE_CREDENTIALS: &str = "quorate.dev/rotate-credentials";
}
