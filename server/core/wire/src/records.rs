//! Small records shared by requests and replies.

use std::fmt;
use std::ops::BitOr;

use serde::{Deserialize, Serialize};

use crate::codec::{Decoder, Encoder, Malformed, numbered};

/// An expected version that matches every node.
pub const ANY_VERSION: i32 = -1;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionId(pub i64);

impl SessionId {
    /// Asks for a new session in a handshake, and marks a node that is not ephemeral.
    pub const NONE: Self = Self(0);
}

impl fmt::Display for SessionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#x}", self.0)
    }
}

impl fmt::Debug for SessionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stat {
    pub czxid: i64,
    pub mzxid: i64,
    pub ctime: i64,
    pub mtime: i64,
    pub version: i32,
    pub cversion: i32,
    pub aversion: i32,
    pub ephemeral_owner: SessionId,
    pub data_length: i32,
    pub num_children: i32,
    pub pzxid: i64,
}

impl Decoder<'_> {
    pub fn stat(&mut self) -> Result<Stat, Malformed> {
        Ok(Stat {
            czxid: self.long()?,
            mzxid: self.long()?,
            ctime: self.long()?,
            mtime: self.long()?,
            version: self.int()?,
            cversion: self.int()?,
            aversion: self.int()?,
            ephemeral_owner: SessionId(self.long()?),
            data_length: self.int()?,
            num_children: self.int()?,
            pzxid: self.long()?,
        })
    }

    /// A null list is refused just as an empty one is, so the two need not be kept apart.
    pub fn acl(&mut self) -> Result<Vec<Acl>, Malformed> {
        let entry = |input: &mut Self| {
            let perms = Perms(input.int()?);
            Ok(Acl { perms, scheme: input.text_or_empty()?.into_owned(), id: input.text_or_empty()?.into_owned() })
        };
        Ok(self.nullable_vector(entry)?.unwrap_or_default())
    }
}

impl Encoder<'_> {
    pub fn stat(&mut self, stat: &Stat) -> &mut Self {
        self.long(stat.czxid).long(stat.mzxid).long(stat.ctime).long(stat.mtime);
        self.int(stat.version).int(stat.cversion).int(stat.aversion).long(stat.ephemeral_owner.0);
        self.int(stat.data_length).int(stat.num_children).long(stat.pzxid)
    }

    pub fn acl(&mut self, acl: &[Acl]) -> &mut Self {
        self.vector(acl, |out, entry| out.int(entry.perms.0).text(&entry.scheme).text(&entry.id))
    }
}

/// Permission bits. Unknown bits are kept, as ZooKeeper keeps them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Perms(pub i32);

impl Perms {
    pub const READ: Self = Self(1);
    pub const WRITE: Self = Self(2);
    pub const CREATE: Self = Self(4);
    pub const DELETE: Self = Self(8);
    pub const ADMIN: Self = Self(16);
    pub const ALL: Self = Self(31);

    pub const fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl BitOr for Perms {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// One entry of an access control list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Acl {
    pub perms: Perms,
    pub scheme: String,
    pub id: String,
}

impl Acl {
    pub fn new(perms: Perms, scheme: impl Into<String>, id: impl Into<String>) -> Self {
        Self { perms, scheme: scheme.into(), id: id.into() }
    }

    pub fn anyone(perms: Perms) -> Self {
        Self::new(perms, "world", "anyone")
    }

    /// The list that lets everyone do everything.
    pub fn open() -> Vec<Self> {
        vec![Self::anyone(Perms::ALL)]
    }
}

numbered! {
    /// A create's flags, which are an enumeration and not bits.
    CreateMode {
        Persistent = 0,
        Ephemeral = 1,
        PersistentSequential = 2,
        EphemeralSequential = 3,
        Container = 4,
        Ttl = 5,
        TtlSequential = 6,
    }
}

impl CreateMode {
    pub const fn is_sequential(self) -> bool {
        matches!(self, Self::PersistentSequential | Self::EphemeralSequential | Self::TtlSequential)
    }

    pub const fn is_ephemeral(self) -> bool {
        matches!(self, Self::Ephemeral | Self::EphemeralSequential)
    }

    pub const fn is_ttl(self) -> bool {
        matches!(self, Self::Ttl | Self::TtlSequential)
    }
}
