//! What members put inside ZAB's opaque payloads. Each starts with a version byte. Variants are stored by position:
//! add new ones last, and never change old ones.

use std::borrow::Cow;
use std::collections::BTreeSet;

use bytes::{Bytes, BytesMut};
use quorate_tree::{Actor, Identities, Owner, Session, TenantRequest, Txn, User};
use quorate_wire::{Acl, Password, SessionId};
use quorate_zab::{MemberId, Seats, Zxid};
use serde::{Deserialize, Serialize};

const VERSION: u8 = 1;

/// Names one forward for ever, so that its member can tell from the log whether it took effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub owner: Owner,
    pub sequence: u64,
}

/// A log entry's payload.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record<'a> {
    /// `None` for the leader's own work.
    pub origin: Option<Origin>,
    /// The leader's wall clock.
    pub time_ms: i64,
    #[serde(borrow)]
    pub txn: Txn<'a>,
    /// Who asked, for the audit trail and for a path's history.
    #[serde(borrow)]
    pub actor: Actor<'a>,
}

impl<'a> Record<'a> {
    pub fn decode(payload: &'a [u8]) -> Result<Self, FormatError> {
        decode(payload)
    }
}

/// What a member sends to the leader. Each yields exactly one entry that bears its origin.
#[derive(Serialize, Deserialize)]
pub(crate) struct Forward<'a> {
    pub origin: Origin,
    #[serde(borrow)]
    pub ask: Ask<'a>,
    /// Who gave the command, if it is one.
    #[serde(borrow)]
    pub administrator: Option<Actor<'a>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Ask<'a> {
    Open {
        id: SessionId,
        session: Session,
    },
    Resume {
        id: SessionId,
        password: Password,
        timeout_ms: i32,
    },
    /// A write, a close or a reconfig, as the client sent it.
    Request {
        session: SessionId,
        identities: Cow<'a, Identities>,
        #[serde(with = "serde_bytes")]
        frame: &'a [u8],
    },
    Members {
        from_version: Zxid,
        members: Seats,
        preferred: BTreeSet<MemberId>,
    },
    Access {
        users: Vec<User>,
        require_authentication: bool,
    },
    Acls(Vec<(String, Vec<Acl>)>),
    PutBack(#[serde(with = "serde_bytes")] &'a [u8]),
    Tenant(TenantRequest),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormatError {
    #[error("it has format version {0}, which a newer quorate wrote; run that release or a later one")]
    Newer(u8),
    #[error("it is malformed")]
    Malformed,
}

pub(crate) fn encode(value: &impl Serialize) -> Bytes {
    // Sized exactly, since ZAB weighs what it caches by length.
    let length = postcard::experimental::serialized_size(value).expect("our types serialize");
    let mut bytes = vec![VERSION; 1 + length];
    postcard::to_slice(value, &mut bytes[1..]).expect("there is room");
    bytes.into()
}

/// Encodes a stream of payloads side by side, which spares each an allocation. They must be dropped in about the
/// order of their making, since one keeps its whole block alive.
#[derive(Default)]
pub(crate) struct Arena {
    block: BytesMut,
    scratch: Vec<u8>,
}

impl Arena {
    const BLOCK_BYTES: usize = 32 << 10;

    pub fn encode(&mut self, value: &impl Serialize) -> Bytes {
        self.scratch.push(VERSION);
        postcard::to_io(value, &mut self.scratch).expect("our types serialize");
        if self.block.capacity() < self.scratch.len() {
            self.block = BytesMut::with_capacity(self.scratch.len().max(Self::BLOCK_BYTES));
        }
        self.block.extend_from_slice(&self.scratch);
        self.scratch.clear();
        self.scratch.shrink_to(crate::limits::IDLE_BUFFER_BYTES);
        self.block.split().freeze()
    }
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, FormatError> {
    match bytes.split_first() {
        Some((&VERSION, body)) => postcard::from_bytes(body).or(Err(FormatError::Malformed)),
        Some((&version, _)) if version > VERSION => Err(FormatError::Newer(version)),
        _ => Err(FormatError::Malformed),
    }
}

#[cfg(test)]
mod tests {
    use quorate_tree::Change;

    use super::*;

    const ORIGIN: Origin = Origin { owner: Owner { member: 1, incarnation: 2 }, sequence: 3 };

    #[test]
    fn the_formats_are_pinned() {
        let txn = Txn { session: SessionId(5), change: Change::Nothing };
        let record = Record { origin: Some(ORIGIN), time_ms: 4, txn, actor: Actor::default() };
        assert_eq!(encode(&record), [1, 1, 1, 2, 3, 8, 10, 0, 0, 0][..]);
        assert_eq!(Record::decode(&encode(&record)).unwrap(), record);
        let mut arena = Arena::default();
        assert!((0..10_000).all(|_| arena.encode(&record) == encode(&record)));

        let ask = Ask::Request { session: SessionId(5), identities: Cow::default(), frame: b"x" };
        assert_eq!(
            encode(&Forward { origin: ORIGIN, ask, administrator: None }),
            [1, 1, 2, 3, 2, 10, 0, 0, 0, 0, 0, 0, 1, b'x', 0][..]
        );
    }

    #[test]
    fn a_newer_format_is_named_as_such() {
        assert_eq!(Record::decode(&[2, 0]), Err(FormatError::Newer(2)));
        assert_eq!(Record::decode(&[1]), Err(FormatError::Malformed));
    }
}
