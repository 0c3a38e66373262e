//! What the log's entries hold, and the one way in which they are applied to a tree.
//!
//! To ZAB a payload is opaque. Here it is a [`Record`]. Live traffic, the replay at a start and a restore from backup
//! all decode an entry into a [`Committed`] and call [`Committed::apply`].

mod apply;
mod configuration;
mod payload;

pub use apply::{Applied, Committed, Content, Inconsistency, drop_sessions};
pub use configuration::configuration_text;
pub use payload::{Arena, FormatError, decode, encode};
use quorate_tree::{Actor, Op, Owner, Stamp, Txn};
use serde::{Deserialize, Serialize};

/// Identifies one forwarded request for ever, so that its member can tell from the log whether it took effect.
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
    /// If Apache committed it. It is stored behind the rest, and only where there is one.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub apache: Option<Stamp>,
}

impl<'a> Record<'a> {
    pub fn decode(payload: &'a [u8]) -> Result<Self, FormatError> {
        let (mut record, rest) = payload::decode_front::<Self>(payload)?;
        if !rest.is_empty() {
            record.apache = postcard::from_bytes(rest).or(Err(FormatError::Malformed))?;
        }
        Ok(record)
    }

    /// The changes to nodes that the entry names.
    pub fn ops(&self) -> &[Op<'_>] {
        self.txn.change.ops()
    }
}

#[cfg(test)]
mod tests {
    use quorate_tree::{Change, Zxid};
    use quorate_wire::SessionId;

    use super::*;

    #[test]
    fn the_format_is_pinned() {
        let origin = Some(Origin { owner: Owner { member: 1, incarnation: 2 }, sequence: 3 });
        let txn = Txn { session: SessionId(5), change: Change::Nothing };
        let record = Record { origin, time_ms: 4, txn, actor: Actor::default(), apache: None };
        assert_eq!(encode(&record), [1, 1, 1, 2, 3, 8, 10, 0, 0, 0][..]);
        assert_eq!(Record::decode(&encode(&record)).unwrap(), record);
        let mut arena = Arena::default();
        assert!((0..10_000).all(|_| arena.encode(&record) == encode(&record)));

        let stamped = Record { apache: Some(Stamp { zxid: Zxid(6), digest: Some(7) }), ..record };
        assert_eq!(encode(&stamped), [1, 1, 1, 2, 3, 8, 10, 0, 0, 0, 1, 6, 1, 7][..]);
        assert_eq!(Record::decode(&encode(&stamped)).unwrap(), stamped);
    }

    #[test]
    fn a_newer_format_is_named_as_such() {
        assert_eq!(Record::decode(&[2, 0]), Err(FormatError::Newer(2)));
        assert_eq!(Record::decode(&[1]), Err(FormatError::Malformed));
    }
}
