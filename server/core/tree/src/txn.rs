//! What the log holds. Variants are stored by position: add new ones last, and never change or reorder old ones.

use std::borrow::Cow;

use quorate_wire::{Acl, ErrorCode, SessionId};
use serde::{Deserialize, Serialize};

use crate::access::Access;
use crate::bridge::BridgeChange;
use crate::session::{Owner, Session};
use crate::tenants::Tenant;

/// The outcome of one request, as the leader decided it. Paths and data borrow from the request, or from the log entry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Txn<'a> {
    /// The session that asked or is affected, or [`SessionId::NONE`] for the ensemble's own work.
    pub session: SessionId,
    #[serde(borrow)]
    pub change: Change<'a>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Change<'a> {
    /// A request that succeeded without changing the tree.
    Nothing,
    Refused(ErrorCode),
    Op(#[serde(borrow)] Op<'a>),
    Multi(Vec<Op<'a>>),
    MultiRefused {
        count: u32,
        index: u32,
        error: ErrorCode,
    },
    OpenSession(Session),
    ResumeSession {
        timeout_ms: i32,
        owner: Owner,
    },
    /// Names no paths, so that it is small however many ephemeral nodes go with the session.
    CloseSession,
    /// Closes every session. Recovery applies this directly, with no planner.
    DropSessions,
    SetAccess(Access),
    /// Replaces any tenant of that name or that root. The operations make its root.
    SetTenant {
        tenant: Box<Tenant>,
        ops: Vec<Op<'a>>,
    },
    ForgetTenant {
        root: String,
    },
    /// From feature level 2.
    Bridge(BridgeChange),
}

impl Change<'_> {
    /// The changes to nodes that it names.
    pub fn ops(&self) -> &[Op<'_>] {
        match self {
            Self::Op(op) => std::slice::from_ref(op),
            Self::Multi(ops) | Self::SetTenant { ops, .. } => ops,
            _ => &[],
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op<'a> {
    Create {
        /// With its sequence number, if it has one.
        #[serde(borrow)]
        path: Cow<'a, str>,
        #[serde(with = "serde_bytes")]
        data: Option<&'a [u8]>,
        acl: Vec<Acl>,
        kind: Kind,
        /// The parent's new count of children ever created.
        parent_created: i32,
        reply_with_stat: bool,
    },
    Delete {
        #[serde(borrow)]
        path: Cow<'a, str>,
    },
    SetData {
        #[serde(borrow)]
        path: Cow<'a, str>,
        #[serde(with = "serde_bytes")]
        data: Option<&'a [u8]>,
        version: i32,
    },
    SetAcl {
        #[serde(borrow)]
        path: Cow<'a, str>,
        acl: Vec<Acl>,
        aversion: i32,
    },
    /// A version check that passed.
    Check,
    /// A create-if-not-exists that found its node. From feature level 2.
    AlreadyCreated {
        #[serde(borrow)]
        path: Cow<'a, str>,
    },
    /// Each node comes before its parent. There are none if a remove found nothing to do. From feature level 2.
    DeleteSubtree { paths: Vec<Cow<'a, str>> },
}

/// What, other than a delete, ends a node's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Persistent,
    Ephemeral(SessionId),
    Container,
    Ttl { ttl_ms: i64 },
}

impl Txn<'_> {
    pub fn refused(session: SessionId, error: ErrorCode) -> Self {
        Self { session, change: Change::Refused(error) }
    }
}
