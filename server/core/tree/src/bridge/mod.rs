//! The replicated side of taking over a live Apache ensemble: how far the move has come, and Apache's last zxid and
//! digest. Until the cut-over the tree is a copy of Apache's, and every change to it bears Apache's zxid.

mod loading;

use std::collections::BTreeSet;

use quorate_wire::password::apache_session_password;
use quorate_wire::{ErrorCode, Response, SessionId, path};
use quorate_zxid::{Epoch, Zxid};
use serde::{Deserialize, Serialize};

pub use self::loading::LoadedNode;
use crate::apache;
use crate::apply::{DIVERGED, Event};
use crate::session::{Owner, Session};
use crate::tree::{BUILT_IN_PATHS, Tree};
use crate::txn::{Change, Op, Txn};

/// After some failed requests Apache stamps wrong digests, until it has no write in flight. A real difference lasts.
const DIFFERENCE_PATIENCE_MS: u64 = 2_000;

/// Snapshots store this as it is, so its fields and their order are fixed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BridgeState {
    pub phase: BridgePhase,
    /// An administrator has sent the clients back to Apache.
    pub aborted: bool,
    /// The highest of Apache's zxids that has been applied. It never falls, even while a snapshot is loaded.
    pub zxid: Zxid,
    /// Of the tree, as Apache computes it.
    pub digest: u64,
    /// The time of the first of the transactions, up to the last, after which Apache's digest has been another.
    pub differs_since_ms: Option<i64>,
    /// How often the tree was found to differ from Apache's.
    pub mismatches: u32,
    /// How many voters Apache's configuration has, or zero if they have weights. ZooKeeper 3.4 does not say.
    pub voters: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum BridgePhase {
    /// The tree is not Apache's at any one zxid. Only a snapshot can make it so.
    #[default]
    Loading,
    /// The tree is Apache's at its zxid, and there is no link.
    Detached,
    Following,
    /// The tree has taken the end of a stopped member's log, which Apache may never commit if it starts again.
    Adopting,
    /// For good. Clients refuse a server that is behind their last zxid, so no write is made in an earlier epoch.
    Leading {
        first_epoch: Epoch,
    },
}

/// Variants are stored by position: add new ones last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BridgeChange {
    /// The link is gone, and with it the outcome of the writes under way. This is also a bridge's first entry.
    Detach,
    /// Deletes at most this many nodes and sessions, to make room for a snapshot.
    Clear(u32),
    /// A part of Apache's snapshot. Sessions come with their timeouts.
    Load {
        sessions: Vec<(SessionId, i32)>,
        nodes: Vec<LoadedNode>,
    },
    /// Apache's leader has said that all that it sent is final.
    Attach {
        zxid: Zxid,
        after_snapshot: bool,
    },
    Voters(Option<u32>),
    /// While loading: closes the transaction's session, and deletes these nodes, which Apache says that it owned.
    CloseListed(Vec<String>),
    /// Apache had its quorum, and had heard of the sessions in this report of that member, after the report was sent.
    Confirm {
        owner: Owner,
        report: u64,
    },
    Adopt,
    Abort(bool),
    Lead {
        first_epoch: Epoch,
    },
}

/// What Apache says of one of its transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub zxid: Zxid,
    /// Of its tree afterwards.
    pub digest: Option<u64>,
}

impl BridgeState {
    pub fn is_leading(&self) -> bool {
        matches!(self.phase, BridgePhase::Leading { .. })
    }
}

impl Session {
    /// One that Apache knows, and that no member here has yet.
    pub fn of_apache(id: SessionId, timeout_ms: i32) -> Self {
        // A timeout of zero would mark it as closing.
        Self { timeout_ms: timeout_ms.max(1), password: apache_session_password(id), owner: Owner::NOBODY }
    }
}

impl Tree {
    pub fn bridge(&self) -> Option<&BridgeState> {
        self.bridge.as_ref()
    }

    /// Whether Apache leads.
    #[inline]
    pub fn is_bridged(&self) -> bool {
        self.bridge.is_some_and(|bridge| !bridge.is_leading())
    }

    /// Whether it has only the built-in nodes, and no session.
    pub fn is_blank(&self) -> bool {
        let totals = self.totals();
        totals.nodes == BUILT_IN_PATHS.len() + 1 && totals.sessions == 0
    }

    /// The zxid to show to clients, given that of the last entry applied.
    #[inline]
    pub fn client_zxid(&self, applied: Zxid) -> Zxid {
        match &self.bridge {
            None => applied,
            Some(bridge) if bridge.is_leading() => applied.max(bridge.zxid),
            Some(bridge) => bridge.zxid,
        }
    }

    /// As [`Tree::apply`], for a transaction that Apache has committed. If the outcome is not Apache's, the phase
    /// becomes [`BridgePhase::Loading`].
    pub fn apply_from_apache<'t>(
        &mut self,
        stamp: Stamp,
        time_ms: i64,
        txn: &'t Txn<'_>,
        sink: impl FnMut(Event<'_>),
    ) -> Result<Response<'t>, ErrorCode> {
        let phase = self.bridge.filter(|bridge| !bridge.is_leading()).ok_or(DIVERGED)?.phase;
        let bridge = self.bridge_mut();
        bridge.zxid = bridge.zxid.max(stamp.zxid);
        if phase == BridgePhase::Loading {
            self.replay_over_snapshot(stamp.zxid, time_ms, txn);
            return Ok(Response::Empty);
        }
        let paths = self.changed_by(txn);
        let result = self.tracking_digest(&paths, |tree| tree.apply(stamp.zxid, time_ms, txn, sink));
        let is_diverged = result == Err(DIVERGED) && !matches!(txn.change, Change::Refused(_));
        let bridge = self.bridge_mut();
        if let Some(digest) = stamp.digest {
            bridge.differs_since_ms = (digest != bridge.digest).then(|| bridge.differs_since_ms.unwrap_or(time_ms));
        }
        // The end of a log is followed by nothing that could clear the doubt.
        let has_lasted =
            |since: i64| phase == BridgePhase::Adopting || time_ms.abs_diff(since) >= DIFFERENCE_PATIENCE_MS;
        if is_diverged || stamp.digest.and(bridge.differs_since_ms).is_some_and(has_lasted) {
            bridge.differs_since_ms = None;
            tracing::error!(zxid = %stamp.zxid, "the tree differs from Apache's, so a snapshot will replace it");
            (bridge.phase, bridge.mismatches) = (BridgePhase::Loading, bridge.mismatches.saturating_add(1));
            return Err(ErrorCode::ConnectionLoss);
        }
        result
    }

    pub(crate) fn change_bridge(&mut self, change: &BridgeChange) {
        use BridgePhase::{Adopting, Detached, Following, Leading, Loading};
        if self.bridge.is_none() {
            let digest = self.digest_of(&BUILT_IN_PATHS);
            self.bridge = Some(BridgeState { digest, ..BridgeState::default() });
        }
        let bridge = self.bridge_mut();
        match (change, bridge.phase) {
            (_, Leading { .. }) => {}
            (BridgeChange::Detach, Following) => bridge.phase = Detached,
            (BridgeChange::Clear(most), _) => {
                (bridge.phase, bridge.differs_since_ms) = (Loading, None);
                self.clear(*most as usize);
                if self.is_blank() {
                    self.bridge_mut().digest = self.digest_of(&BUILT_IN_PATHS);
                }
            }
            (BridgeChange::Load { sessions, nodes }, Loading) => self.load(sessions, nodes),
            (&BridgeChange::Attach { zxid, after_snapshot: true }, Loading) => {
                (bridge.phase, bridge.zxid) = (Following, bridge.zxid.max(zxid));
                self.recount_quotas();
            }
            (BridgeChange::Attach { .. }, Detached) => bridge.phase = Following,
            (BridgeChange::Voters(voters), _) => bridge.voters = *voters,
            (BridgeChange::Adopt, Detached) => bridge.phase = Adopting,
            (BridgeChange::Abort(aborted), _) => bridge.aborted = *aborted,
            (&BridgeChange::Lead { first_epoch }, Following | Adopting) => bridge.phase = Leading { first_epoch },
            // Proposed before a mismatch was found, or with no effect on the state.
            _ => {}
        }
    }

    /// Its sessions are about to be dropped, so it is no longer a copy of Apache's tree.
    pub(crate) fn invalidate_bridge(&mut self) {
        if self.is_bridged() {
            self.bridge_mut().phase = BridgePhase::Loading;
        }
    }

    fn bridge_mut(&mut self) -> &mut BridgeState {
        self.bridge.as_mut().expect("the tree has a bridge")
    }

    /// The nodes that a transaction may change, each once.
    fn changed_by(&self, txn: &Txn<'_>) -> Vec<String> {
        let mut paths = BTreeSet::new();
        let mut add = |path: &str, with_parent: bool| {
            paths.extend(path::parent(path).filter(|_| with_parent).into_iter().chain([path]).map(String::from));
        };
        for op in txn.change.ops() {
            match op {
                Op::Create { path, .. } | Op::Delete { path } => add(path, true),
                Op::SetData { path, .. } | Op::SetAcl { path, .. } => add(path, false),
                // Apache has neither of the last two.
                Op::Check | Op::AlreadyCreated { .. } | Op::DeleteSubtree { .. } => {}
            }
        }
        if txn.change == Change::CloseSession {
            self.ephemerals(txn.session).for_each(|path| add(&path, true));
        }
        paths.into_iter().collect()
    }

    fn tracking_digest<T>(&mut self, paths: &[impl AsRef<str>], change: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.digest_of(paths);
        let result = change(self);
        let after = self.digest_of(paths);
        let bridge = self.bridge_mut();
        bridge.digest = bridge.digest.wrapping_sub(before).wrapping_add(after);
        result
    }

    fn digest_of(&self, paths: &[impl AsRef<str>]) -> u64 {
        let share = |path: &str| {
            let node = self.store.node(self.store.find(path)?);
            Some(apache::digest(
                path.trim_end_matches('/'),
                node.data(),
                &node.history(),
                apache::owner_of(node.kind()),
            ))
        };
        paths.iter().filter_map(|path| share(path.as_ref())).fold(0, u64::wrapping_add)
    }
}
