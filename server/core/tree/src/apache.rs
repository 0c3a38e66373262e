//! Values as Apache ZooKeeper stores and derives them.

use quorate_wire::SessionId;

use crate::store::History;
use crate::txn::Kind;

const CONTAINER: i64 = i64::MIN;
const TTL_MARK: i64 = 0xff << 56;
const TTL_MASK: i64 = (1 << 40) - 1;

/// The stored ephemeralOwner: zero, a session, or the mark of a container or a TTL.
pub fn owner_of(kind: Kind) -> i64 {
    match kind {
        Kind::Persistent => 0,
        Kind::Ephemeral(session) => session.0,
        Kind::Container => CONTAINER,
        Kind::Ttl { ttl_ms } => TTL_MARK | ttl_ms,
    }
}

/// For an owner that is no live session. ZooKeeper 3.5.3 marked a TTL with the container's bit.
pub fn kind_of(owner: i64) -> Kind {
    match (owner & !TTL_MASK, owner & TTL_MASK) {
        (0, 0) => Kind::Persistent,
        (CONTAINER, 0) => Kind::Container,
        (TTL_MARK | CONTAINER, ttl_ms) => Kind::Ttl { ttl_ms },
        _ => Kind::Ephemeral(SessionId(owner)),
    }
}

/// A node's share of ZooKeeper's tree digest, which is their wrapping sum. The root's path is empty.
pub fn digest(path: &str, data: Option<&[u8]>, history: &History, owner: i64) -> u64 {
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
