//! Tokens, which admit people on call to a part of the admin API.
//!
//! A certificate would not do: the peer ports, and every port of the first release, take any that their authority has
//! signed for a member's. A token is derived from the member's own key, so it needs no setting and no restart, works
//! with any authority, and ends with the certificate.

use ring::hmac;

/// One token, or during a renewal a few with commas between. Kubernetes' proxy would remove `Authorization`.
pub const TOKEN_HEADER: &str = "quorate-token";

/// Ordered by what it allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TokenRole {
    /// Changes nothing, and sees no node's value.
    Viewer,
    Repairer,
}

impl TokenRole {
    pub const ALL: [Self; 2] = [Self::Viewer, Self::Repairer];

    pub fn name(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Repairer => "repairer",
        }
    }

    /// For the member that has this private key, and the certificate with this [`fingerprint`](crate::fingerprint).
    pub fn token(self, key_der: &[u8], fingerprint: &str) -> String {
        let message = format!("quorate-token:{}:{fingerprint}", self.name());
        hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key_der), message.as_bytes()))
    }
}
