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
use quorate_tree::{Actor, Change, Op, Owner, Txn};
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
}

impl<'a> Record<'a> {
    pub fn decode(payload: &'a [u8]) -> Result<Self, FormatError> {
        decode(payload)
    }

    /// The changes to nodes that the entry names.
    pub fn ops(&self) -> &[Op<'_>] {
        match &self.txn.change {
            Change::Op(op) => std::slice::from_ref(op),
            Change::Multi(ops) | Change::SetTenant { ops, .. } => ops,
            _ => &[],
        }
    }
}

#[cfg(test)]
mod tests {
    use quorate_wire::SessionId;

    use super::*;

    #[test]
    fn the_format_is_pinned() {
        let origin = Some(Origin { owner: Owner { member: 1, incarnation: 2 }, sequence: 3 });
        let txn = Txn { session: SessionId(5), change: Change::Nothing };
        let record = Record { origin, time_ms: 4, txn, actor: Actor::default() };
        assert_eq!(encode(&record), [1, 1, 1, 2, 3, 8, 10, 0, 0, 0][..]);
        assert_eq!(Record::decode(&encode(&record)).unwrap(), record);
        let mut arena = Arena::default();
        assert!((0..10_000).all(|_| arena.encode(&record) == encode(&record)));
    }

    #[test]
    fn a_newer_format_is_named_as_such() {
        assert_eq!(Record::decode(&[2, 0]), Err(FormatError::Newer(2)));
        assert_eq!(Record::decode(&[1]), Err(FormatError::Malformed));
    }
}
