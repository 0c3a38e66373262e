//! Why a client was refused, for the server's log. The client is told none of it.

use crate::crypto::enctype_name;

/// Names come from the client, so each is quoted and escaped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("malformed token: {0}")]
    Malformed(&'static str),
    #[error("unknown service: the ticket is for {0:?}, which is not this member's principal or not in its keytab")]
    UnknownService(String),
    #[error("weak or unsupported cipher: the {part} uses {}; only AES is accepted", enctype_name(*enctype))]
    WeakCipher { part: &'static str, enctype: i32 },
    #[error("missing key: the keytab has no {} key for {service:?}", enctype_name(*enctype))]
    NoKey { service: String, enctype: i32 },
    #[error("wrong key version: the ticket for {service:?} needs version {wanted}, and the keytab has {held:?}")]
    WrongKeyVersion { service: String, wanted: u32, held: Vec<u32> },
    #[error("wrong key: the ticket for {0:?} does not decrypt; it is damaged, or the keytab's key is not the KDC's")]
    WrongKey(String),
    #[error("unusable name: the client {0:?} is not primary[/instance]@REALM in UTF-8, or is anonymous")]
    UnusableName(String),
    #[error("unchecked path: the ticket of {0:?} came through other realms, which the KDC has not checked")]
    UncheckedPath(String),
    #[error("wrong authenticator: it does not belong to the ticket of {0:?}")]
    WrongAuthenticator(String),
    #[error(
        "clock skew: the clock of {client:?} is {} s {} this member's, and clockskew allows {allowed_s} s",
        ahead_s.abs(),
        if *ahead_s > 0 { "ahead of" } else { "behind" }
    )]
    Skewed { client: String, ahead_s: i64, allowed_s: u32 },
    #[error("ticket not yet valid: that of {0:?} starts later, or is postdated and has not been validated")]
    NotYetValid(String),
    #[error("expired ticket: that of {client:?} ended {ago_s} s ago")]
    Expired { client: String, ago_s: i64 },
    #[error("replayed authenticator: this member has already seen this one of {0:?}")]
    Replayed(String),
    #[error(
        "possible replay: the authenticator of {0:?} is older than this member's start, or than what its replay cache \
         still holds; if this lasts, correct the client's clock"
    )]
    PossibleReplay(String),
    #[error("replay cache full: too many principals have logged in within clockskew to remember {0:?}")]
    ReplayCacheFull(String),
    #[error("wrong signature: the last token of {0:?} is not signed for this exchange, and may be a replay")]
    WrongSignature(String),
    #[error("unsupported security layer: {0:?} asks SASL to protect its traffic, which only TLS does here")]
    SecurityLayer(String),
}

impl Refusal {
    /// Whether the client may well succeed if it only tries again, here or on another member.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::PossibleReplay(_) | Self::ReplayCacheFull(_))
    }
}
