//! What a member passes to its successor, so that its clients stay connected across a restart.
//!
//! Both records are encoded as log payloads are: a version, then the fields in order. A reader ignores what follows the
//! fields that it knows. So a release may append a field, read with [`quorate_zab::or_default`], and still restart to
//! and from the release before. Any other change needs a new version, and costs every client one reconnection.
//!
//! Times are on a monotonic clock that both processes share.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use quorate_record::{self as record, FormatError};
use quorate_tree::{Identities, Owner};
use quorate_wire::{Password, SessionId};
use quorate_zab::{DiskId, Time, Zxid};
use serde::{Deserialize, Serialize};

use crate::WatchKind;
use crate::backlog::Backlog;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FrozenMember {
    pub disk: DiskId,
    /// Every event through this entry is in the connections' output, and none of any later one.
    pub zxid: Zxid,
    /// The successor carries on under this name, so the sessions stay its own without a new entry for each.
    pub(crate) owner: Owner,
    pub(crate) last_sequence: u64,
}

/// It holds a session's password, and what its client has proved.
#[derive(Clone, Serialize, Deserialize)]
pub struct FrozenConnection {
    pub(crate) session: FrozenSession,
    pub(crate) address: SocketAddr,
    pub(crate) is_secure: bool,
    pub(crate) subject: Option<String>,
    pub(crate) identities: Arc<Identities>,
    /// Whether it may send large requests.
    pub(crate) is_admitted: bool,
    pub(crate) established_ms: i64,
    pub(crate) has_long_xids: bool,
    pub(crate) speaks_keeper: bool,
    pub(crate) silent_since: Time,
    pub(crate) backlog: Backlog,
    pub(crate) watches: Vec<(Arc<str>, WatchKind)>,
    /// Requests that were read and not taken. The last may be incomplete.
    pub(crate) input: Bytes,
    /// What the socket has not taken. It may begin within a frame.
    pub(crate) output: Bytes,
}

/// What only the member's thread knows of a connection.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct FrozenSession {
    pub id: SessionId,
    pub password: Password,
    pub timeout_ms: i32,
    pub close_at: Time,
    pub resume_by: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResumeError {
    #[error("they are those of another data directory")]
    OtherDisk,
    #[error("this member's data directory is possibly stale, and may lack what their clients have seen")]
    MaybeStale,
    #[error("they were frozen at {frozen}, and this member has already applied {applied}")]
    Overtaken { frozen: Zxid, applied: Zxid },
}

impl FrozenMember {
    pub fn encode(&self) -> Bytes {
        record::encode(self)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        record::decode(bytes)
    }
}

impl FrozenConnection {
    /// Whoever holds the socket must close it at this time, while its client can still move its session elsewhere.
    pub fn resume_by(&self) -> Time {
        self.session.resume_by
    }

    /// Whether it has any identity but its address.
    pub fn has_credentials(&self) -> bool {
        *self.identities != Identities::from_address(self.address.ip())
    }

    pub fn encode(&self) -> Bytes {
        record::encode(self)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        record::decode(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As the first release that could freeze wrote them.
    const MEMBER: &str = "01098580808010024dac02";
    const CONNECTION: &str = concat!(
        "0182808080808080800407070707070707070707070707070707e05d807de05d000a000007c0b802010106434e3d616e6e",
        "01000a0000070000000103616e6e00000180a0abfef9620001a8461000904e0002022f6100022f620302000003656e64",
    );

    fn member() -> FrozenMember {
        let owner = Owner { member: 2, incarnation: 77 };
        FrozenMember { disk: DiskId(9), zxid: Zxid(0x1_0000_0005), owner, last_sequence: 300 }
    }

    fn connection() -> FrozenConnection {
        let address: SocketAddr = "10.0.0.7:40000".parse().unwrap();
        let mut identities = Identities::from_address(address.ip());
        identities.add_sasl("ann", None).unwrap();
        FrozenConnection {
            session: FrozenSession {
                id: SessionId(0x0200_0000_0000_0001),
                password: [7; 16],
                timeout_ms: 6_000,
                close_at: Time(16_000),
                resume_by: Time(12_000),
            },
            address,
            is_secure: true,
            subject: Some("CN=ann".into()),
            identities: identities.into(),
            is_admitted: true,
            established_ms: 1_700_000_000_000,
            has_long_xids: false,
            speaks_keeper: true,
            silent_since: Time(9_000),
            backlog: Backlog::new(16, Time(10_000)),
            watches: vec![("/a".into(), WatchKind::Data), ("/b".into(), WatchKind::Recursive)],
            input: Bytes::from_static(&[0, 0]),
            output: Bytes::from_static(b"end"),
        }
    }

    #[test]
    fn the_records_still_begin_as_the_release_before_expects() {
        assert_eq!(hex::encode(member().encode()), MEMBER);
        assert_eq!(hex::encode(connection().encode()), CONNECTION);
    }

    #[test]
    fn fields_that_a_later_release_appends_are_passed_over() {
        let extended = |known: &str| hex::decode(format!("{known}036e6577")).unwrap();
        assert_eq!(FrozenMember::decode(&extended(MEMBER)), Ok(member()));
        assert_eq!(FrozenConnection::decode(&extended(CONNECTION)).unwrap().encode(), connection().encode());
    }

    #[test]
    fn a_later_version_is_refused_by_name_and_a_short_record_as_malformed() {
        let mut bytes = hex::decode(CONNECTION).unwrap();
        for length in 0..bytes.len() {
            assert_eq!(FrozenConnection::decode(&bytes[..length]).err(), Some(FormatError::Malformed));
        }
        bytes[0] = 2;
        assert_eq!(FrozenConnection::decode(&bytes).err(), Some(FormatError::Newer(2)));
    }
}
