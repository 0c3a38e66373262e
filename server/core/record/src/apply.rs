//! Applies one committed entry to a tree.

use quorate_tree::{Change, Event, Tree, Txn};
use quorate_wire::{ErrorCode, Response, SessionId};
use quorate_zab::{Body, Configuration, Entry, Zxid, is_standalone};

use crate::{FormatError, Record, configuration_text};

/// A committed entry, decoded.
#[derive(Debug)]
pub struct Committed<'a> {
    pub zxid: Zxid,
    pub content: Content<'a>,
}

#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "boxing would allocate for every entry")]
pub enum Content<'a> {
    /// The first entry of an epoch.
    EpochStart,
    Configuration(&'a Configuration),
    Record(Record<'a>),
}

/// The tree is not the one that the leader had when it made this entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the committed entry at {0} does not fit the tree")]
pub struct Inconsistency(pub Zxid);

/// The result of applying an entry.
#[must_use]
pub struct Applied<'a> {
    /// For the client that asked. An entry that is no record has an empty reply.
    pub reply: Result<Response<'a>, ErrorCode>,
    /// It has been logged. A member goes on, since comparing digests repairs it; a tool, which has no peers, fails.
    pub inconsistency: Option<Inconsistency>,
}

impl<'a> Committed<'a> {
    #[inline]
    pub fn decode(entry: &'a Entry) -> Result<Self, FormatError> {
        let content = match &entry.body {
            Body::EpochStart => Content::EpochStart,
            Body::Configuration(configuration) => Content::Configuration(configuration),
            Body::Payload(payload) => Content::Record(Record::decode(payload)?),
        };
        Ok(Self { zxid: entry.zxid, content })
    }

    /// Gives `sink` the watch events, in order.
    pub fn apply(&self, tree: &mut Tree, sink: impl FnMut(Event<'_>)) -> Applied<'_> {
        let zxid = self.zxid;
        let reply = match &self.content {
            Content::Record(Record { apache: Some(stamp), time_ms, txn, .. }) => {
                tree.apply_from_apache(*stamp, *time_ms, txn, sink)
            }
            Content::Record(record) => tree.apply(zxid, record.time_ms, &record.txn, sink),
            // `/zookeeper/config` changes at the first entry of a change. Once that is committed the change is sure
            // to become final, and this way the node's `mzxid` is the configuration's version, as clients expect.
            Content::Configuration(it) if it.version == zxid && !is_standalone(&it.members) => {
                tree.set_configuration(zxid, 0, &configuration_text(it), sink);
                Ok(Response::Empty)
            }
            Content::Configuration(_) | Content::EpochStart => Ok(Response::Empty),
        };
        let inconsistency = matches!(reply, Err(ErrorCode::DataInconsistency)).then_some(Inconsistency(zxid));
        if inconsistency.is_some() {
            tracing::error!(%zxid, "a committed entry does not fit this member's tree");
        }
        Applied { reply, inconsistency }
    }
}

/// Ends every session, with its ephemeral nodes, in a tree from which a new ensemble starts.
pub fn drop_sessions(tree: &mut Tree, zxid: Zxid, time_ms: i64) {
    let txn = Txn { session: SessionId::NONE, change: Change::DropSessions };
    tree.apply(zxid, time_ms, &txn, |_| {}).expect("sessions can always be dropped");
}
