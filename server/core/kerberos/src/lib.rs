//! The server's side of SASL GSSAPI (RFC 4752) with Kerberos 5 (RFCs 4120 and 4121). It never talks to a KDC.
//!
//! A process has one [`Acceptor`], which holds the [`Keytab`] and the replay cache. It takes a client's first token,
//! and starts an [`Exchange`] that takes the rest. The caller brings the time and the randomness.

mod acceptor;
mod asn1;
mod auth_to_local;
mod crypto;
mod exchange;
mod keytab;
pub mod krb5_conf;
mod messages;
mod name;
mod refusal;
mod replay;
#[cfg(feature = "testing")]
pub mod testing;
mod wrap;

pub use acceptor::{Acceptor, Now, Settings};
pub use auth_to_local::{Mapping, RuleError, Rules};
pub use exchange::{Client, Exchange, Step};
pub use keytab::{Keytab, KeytabError};
pub use name::PrincipalName;
pub use refusal::Refusal;

/// Active Directory lists a user's groups in the ticket, and lets it grow to 64 KiB. The rest is for the authenticator.
pub const MAX_TOKEN_BYTES: usize = 68 << 10;

/// Whether a client's first SASL token is GSSAPI's. No mechanism is named on the wire, but DIGEST-MD5's is empty.
pub fn is_initial_token(token: &[u8]) -> bool {
    token.first() == Some(&0x60)
}
