#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    InvalidSpec(String),
    /// Something that the spec refers to cannot be used.
    #[error("{0}")]
    BadInput(String),
    #[error("{0} exists and is not this cluster's; delete it, or give the cluster another name")]
    NameTaken(String),
    #[error("waiting for {0}, of an earlier cluster of this name, to be deleted")]
    Predecessor(String),
    #[error("{}", describe(.0))]
    Kubernetes(#[from] kube::Error),
    #[error("{0}")]
    Resizing(String),
    #[error("member {0}: {1}")]
    Member(u64, String),
    #[error("member {0} refuses the new settings, and serves on with its old ones: {1}")]
    SettingsRefused(u64, String),
    #[error("cannot issue a certificate: {0}")]
    Issuing(#[from] rcgen::Error),
}

fn describe(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => format!("cannot reach Kubernetes: {other}"),
    }
}

impl Error {
    /// The reason of a condition, and the label of a metric.
    pub fn reason(&self) -> &'static str {
        match self {
            Error::InvalidSpec(_) => "InvalidSpec",
            Error::BadInput(_) => "BadInput",
            Error::NameTaken(_) => "NameTaken",
            Error::Predecessor(_) => "AwaitingDeletion",
            Error::Kubernetes(_) => "KubernetesError",
            Error::Resizing(_) => "ResizeFailed",
            Error::Member(..) => "MemberError",
            Error::SettingsRefused(..) => "RolloutStalled",
            Error::Issuing(_) => "IssuingFailed",
        }
    }
}

/// For a request whose object may have gone meanwhile.
pub fn ignore_not_found<T>(outcome: Result<T, impl Into<Error>>) -> Result<(), Error> {
    match outcome.map_err(Into::into) {
        Err(Error::Kubernetes(kube::Error::Api(status))) if status.is_not_found() => Ok(()),
        other => other.map(drop),
    }
}
