//! Tenants: declares each `CoordinationTenant` in its ensemble, and writes the Secrets that its clients mount.
//!
//! All of one cluster's tenants are reconciled together, so that two changes to a root cannot race. There is no
//! finalizer, since dead members could then block the deletion of a namespace. Instead each tenant in the ensemble
//! records which resource owns it (`ownership`). One whose resource has gone is removed when the ensemble next answers.

mod controller;
mod credentials;
mod declare;
mod ownership;
mod reconcile;
mod report;
mod resource;
mod secret;

pub use controller::run;

use crate::error::Error;

/// Why a tenant is not ready.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Problem {
    reason: &'static str,
    message: String,
}

impl Problem {
    fn new(reason: &'static str, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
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
            Refused { refusal, .. } if refusal.code == Code::Conflict => Self::new("Conflict", refusal),
            Refused { refusal, .. } if refusal.code == Code::Invalid => Self::new("InvalidSpec", refusal),
            other => Self::new("ClusterUnavailable", other),
        }
    }
}
