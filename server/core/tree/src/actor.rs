//! Who asked for something, as the log and the audit trail name them.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

/// A client chooses its own digest name, and every entry that it causes would carry it.
const MAX_NAME_BYTES: usize = 320;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Actor<'a> {
    /// `None` for an anonymous client.
    #[serde(borrow)]
    pub identity: Option<Identity<'a>>,
    pub address: Option<IpAddr>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity<'a> {
    pub scheme: Scheme,
    #[serde(borrow)]
    pub name: Cow<'a, str>,
}

/// Stored by position: add new ones last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scheme {
    Tenant,
    Reader,
    /// A managed user.
    User,
    /// A superuser of the member's own settings.
    Super,
    Sasl,
    X509,
    /// Anyone can give any name here: ZooKeeper accepts every password.
    Digest,
    /// A caller of the admin API, by the subject of its certificate if it has one.
    Admin,
}

impl Scheme {
    pub fn name(self) -> &'static str {
        match self {
            Self::Tenant => "tenant",
            Self::Reader => "reader",
            Self::User => "user",
            Self::Super => "super",
            Self::Sasl => "sasl",
            Self::X509 => "x509",
            Self::Digest => "digest",
            Self::Admin => "admin",
        }
    }
}

impl<'a> Identity<'a> {
    pub fn new(scheme: Scheme, name: &'a str) -> Self {
        Self { scheme, name: Cow::Borrowed(&name[..name.floor_char_boundary(MAX_NAME_BYTES)]) }
    }
}

impl fmt::Display for Identity<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.name.is_empty() { "" } else { ":" };
        write!(formatter, "{}{separator}{}", self.scheme.name(), self.name)
    }
}

impl Actor<'_> {
    pub fn into_owned(self) -> Actor<'static> {
        let owned = |Identity { scheme, name }: Identity<'_>| Identity { scheme, name: name.into_owned().into() };
        Actor { identity: self.identity.map(owned), address: self.address }
    }

    pub fn is_administrator(&self) -> bool {
        self.identity.as_ref().is_some_and(|identity| identity.scheme == Scheme::Admin)
    }
}
