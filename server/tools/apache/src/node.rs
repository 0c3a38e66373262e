//! A node as ZooKeeper stores it, and the values that ZooKeeper derives.

use std::rc::Rc;

use quorate_tree::{History, Kind};
use quorate_wire::{Acl, Password, SessionId};

pub(crate) const CONTAINER: i64 = i64::MIN;
pub(crate) const TTL_MARK: i64 = 0xff << 56;
const TTL_MASK: i64 = (1 << 40) - 1;

pub(crate) struct Node {
    pub data: Option<Vec<u8>>,
    /// A snapshot taken during writes may cite an ACL that is not in its table. The log then supplies it.
    pub acl: Option<Rc<[Acl]>>,
    pub history: History,
    /// The stored ephemeralOwner: zero, a session, or the mark of a container or a TTL.
    pub owner: i64,
}

pub(crate) fn owner_of(kind: Kind) -> i64 {
    match kind {
        Kind::Persistent => 0,
        Kind::Ephemeral(session) => session.0,
        Kind::Container => CONTAINER,
        Kind::Ttl { ttl_ms } => TTL_MARK | ttl_ms,
    }
}

/// For an owner that is no live session. ZooKeeper 3.5.3 marked a TTL with the container's bit.
pub(crate) fn kind_of(owner: i64) -> Kind {
    match (owner & !TTL_MASK, owner & TTL_MASK) {
        (0, 0) => Kind::Persistent,
        (CONTAINER, 0) => Kind::Container,
        (TTL_MARK | CONTAINER, ttl_ms) => Kind::Ttl { ttl_ms },
        _ => Kind::Ephemeral(SessionId(owner)),
    }
}

/// A node's share of ZooKeeper's tree digest, which is their wrapping sum. The root's path is empty.
pub(crate) fn digest(path: &str, data: Option<&[u8]>, history: &History, owner: i64) -> u64 {
    if path.starts_with("/zookeeper/") {
        return 0;
    }
    let History { czxid, mzxid, pzxid, ctime, mtime, version, aversion, created } = *history;
    let mut crc = crc32fast::Hasher::new();
    crc.update(path.as_bytes());
    crc.update(data.unwrap_or_default());
    crc.update([czxid, mzxid, pzxid].map(|zxid| zxid.0.to_be_bytes()).as_flattened());
    crc.update([ctime, mtime].map(i64::to_be_bytes).as_flattened());
    crc.update([version, created, aversion].map(i32::to_be_bytes).as_flattened());
    crc.update(&owner.to_be_bytes());
    crc.finalize().into()
}

/// ZooKeeper stores no passwords: each is sixteen bytes of `java.util.Random`, seeded with the session's id.
pub(crate) fn password(session: SessionId) -> Password {
    const MULTIPLIER: u64 = 0x5_deec_e66d;
    let mut state = session.0.cast_unsigned() ^ 0xb341_5c00 ^ MULTIPLIER;
    let mut password = Password::default();
    for word in password.as_chunks_mut().0 {
        state = state.wrapping_mul(MULTIPLIER).wrapping_add(11);
        *word = ((state >> 16) as u32).to_le_bytes();
    }
    password
}
