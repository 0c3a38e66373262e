use serde::{Deserialize, Serialize};

/// The body of every answer that is not a success.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: Code,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Code {
    /// The request can never succeed as written.
    Invalid,
    /// The caller has no credential, or one that does not allow this.
    Forbidden,
    /// There is no such route.
    NotFound,
    /// The member is not in the state that the request expects.
    Conflict,
    /// Only the leader can do this.
    NotLeader,
    /// The member cannot do this now, or lost its leader before it knew the outcome.
    Unavailable,
    /// A code that a newer release added.
    #[serde(other)]
    Unknown,
}

impl Refusal {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

impl Code {
    pub fn http_status(self) -> u16 {
        match self {
            Code::Invalid => 400,
            Code::Forbidden => 403,
            Code::NotFound => 404,
            Code::Conflict | Code::NotLeader => 409,
            Code::Unavailable => 503,
            Code::Unknown => 500,
        }
    }
}
