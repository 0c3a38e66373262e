//! What a member forwards to its leader. Variants are encoded by position: add new ones last, and never change old
//! ones.

use std::borrow::Cow;
use std::collections::BTreeSet;

use quorate_record::Origin;
use quorate_tree::{Actor, Identities, Session, TenantRequest, User};
use quorate_wire::{Acl, Password, SessionId};
use quorate_zab::{MemberId, QuorumServers, Zxid};
use serde::{Deserialize, Serialize};

/// What a member sends to the leader. Each yields exactly one entry that bears its origin.
#[derive(Serialize, Deserialize)]
pub(crate) struct Forward<'a> {
    pub origin: Origin,
    #[serde(borrow)]
    pub request: ForwardedRequest<'a>,
    /// The caller of the admin API, if this is a command.
    #[serde(borrow)]
    pub administrator: Option<Actor<'a>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum ForwardedRequest<'a> {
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
        members: QuorumServers,
        preferred: BTreeSet<MemberId>,
    },
    Access {
        users: Vec<User>,
        require_authentication: bool,
    },
    Acls(Vec<(String, Vec<Acl>)>),
    PutBack(#[serde(with = "serde_bytes")] &'a [u8]),
    Tenant(TenantRequest),
    /// In place of a read barrier, while Apache leads. It has no entry of its own, and takes no sequence number.
    Report {
        id: u64,
        sessions: Vec<SessionId>,
    },
    AbortBridge(bool),
}

#[cfg(test)]
mod tests {
    use quorate_record::encode;
    use quorate_tree::Owner;

    use super::*;

    #[test]
    fn the_format_is_pinned() {
        let origin = Origin { owner: Owner { member: 1, incarnation: 2 }, sequence: 3 };
        let request = ForwardedRequest::Request { session: SessionId(5), identities: Cow::default(), frame: b"x" };
        assert_eq!(
            encode(&Forward { origin, request, administrator: None }),
            [1, 1, 2, 3, 2, 10, 0, 0, 0, 0, 0, 0, 1, b'x', 0][..]
        );
    }
}
