use std::fmt;

use quorate_wire::Password;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

/// The one run of one member whose connection may write for a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner {
    pub member: u64,
    pub incarnation: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub timeout_ms: i32,
    pub password: Password,
    pub owner: Owner,
}

impl Owner {
    /// No run of any member, since an incarnation is drawn at random.
    pub(crate) const NOBODY: Self = Self { member: 0, incarnation: 0 };
}

impl Session {
    /// Whether it has ended for its client, and only its ephemeral nodes are still being deleted.
    pub fn is_closing(&self) -> bool {
        self.owner == Owner::NOBODY && self.timeout_ms == 0
    }

    /// Compares in constant time.
    pub fn has_password(&self, password: &[u8]) -> bool {
        self.password.ct_eq(password).into()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Session");
        fields.field("timeout_ms", &self.timeout_ms).field("owner", &self.owner).finish_non_exhaustive()
    }
}
