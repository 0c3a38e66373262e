//! Tenants: declares each `CoordinationTenant` in its ensemble, and writes the Secrets that its clients mount.
//!
//! All of one cluster's tenants are reconciled together, so that two changes to a root cannot race. Deleting a resource
//! never waits for members, or dead ones could block the deletion of a namespace. Instead each tenant in the ensemble
//! records which resource owns it (`ownership`). One whose resource has gone is removed when the ensemble next answers.

mod controller;
mod credentials;
mod declare;
mod deletions;
mod limits;
mod ownership;
mod reconcile;
mod report;
mod resource;
mod secret;

pub use controller::run;
pub use limits::policy;

use crate::error::Error;

/// Why a tenant is not ready.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Problem {
    reason: &'static str,
    message: String,
    /// What the tenant must not learn.
    for_owner: Option<String>,
}

impl Problem {
    fn new(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string(), for_owner: None }
    }

    /// Whether it may end soon without any Kubernetes event, and so needs polling.
    fn is_transient(&self) -> bool {
        ["ClusterUnavailable", "AwaitingDeletion", "KubernetesError"].contains(&self.reason)
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::new(error.reason(), error)
    }
}

impl From<kube::Error> for Problem {
    fn from(error: kube::Error) -> Self {
        Error::from(error).into()
    }
}

impl From<quorate_admin::Error> for Problem {
    fn from(error: quorate_admin::Error) -> Self {
        use quorate_admin::Code;
        use quorate_admin::Error::Refused;
        match error {
            // The member's own words would name the other tenant and its root.
            Refused { refusal, .. } if refusal.code == Code::Conflict => {
                let message = "The root is not free, or a principal is another tenant's. Choose another, or ask the \
                               cluster's owner, who can list a root in tenants.adoptableRoots and finds the cause in \
                               the operator's log";
                Self { for_owner: Some(refusal.to_string()), ..Self::new("Conflict", message) }
            }
            Refused { refusal, .. } if refusal.code == Code::Invalid => Self::new("InvalidSpec", refusal),
            other => Self::new("ClusterUnavailable", other),
        }
    }
}
