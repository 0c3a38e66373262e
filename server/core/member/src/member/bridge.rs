//! A member's part in taking over from a live Apache ensemble. `quorate-bridge` has the leader's link to it.
//!
//! While Apache leads, it is Apache that expires sessions. So a report goes to Apache and comes back through the log,
//! where a read barrier would not do. When the link is lost, so is the outcome of the writes under way: every member
//! then closes its clients' connections, as one of Apache's observers would.

use std::sync::atomic::Ordering::Relaxed;

use quorate_bridge::{Bridge, CutOver, CutOverError};
use quorate_tree::{BridgePhase, BridgeState, Tree};
use quorate_zab::{Level, Refusal, Time};

use super::{Effect, Member, Role};
use crate::{CommandError, Settings};

/// Older members cannot decode its entries.
pub const LEVEL: Level = Level(2);

/// Each report costs Apache a transaction, so fewer are sent than heartbeats.
const REPORTS_PER_FAILURE_TIMEOUT: u64 = 4;

/// Who decides on this member's writes and sessions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Authority {
    OwnLeader,
    Apache,
    /// Apache, which cannot be reached through the bridge now. No client is served.
    Absent,
}

pub struct Bridging {
    pub authority: Authority,
    /// The last report that Apache has confirmed, if it has not been counted yet.
    pub confirmed: Option<u64>,
    next_report: Time,
    /// When the leader's bridge must next be advanced.
    pub deadline: Time,
}

/// The move, as this member knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BridgeStatus {
    pub state: BridgeState,
    /// A follower knows only the problem.
    pub link: quorate_bridge::Status,
}

impl Authority {
    /// An ensemble that has data of its own takes over from nobody, whatever its settings say.
    pub fn of(tree: &Tree, settings: &Settings) -> Self {
        match tree.bridge() {
            None if settings.bridge.is_some() && tree.is_blank() => Self::Absent,
            None => Self::OwnLeader,
            Some(state) if state.is_leading() => Self::OwnLeader,
            Some(BridgeState { phase: BridgePhase::Following, aborted: false, .. }) => Self::Apache,
            Some(_) => Self::Absent,
        }
    }
}

impl Bridging {
    pub fn new(tree: &Tree, settings: &Settings) -> Self {
        Self {
            authority: Authority::of(tree, settings),
            confirmed: None,
            next_report: Time(0),
            deadline: Time(u64::MAX),
        }
    }

    /// Whether a heartbeat at this time is to send a report.
    pub fn take_report_turn(&mut self, now: Time, settings: &Settings) -> bool {
        let is_due = self.authority != Authority::Apache || now >= self.next_report;
        if is_due {
            self.next_report = now + settings.zab.failure_timeout_ms / REPORTS_PER_FAILURE_TIMEOUT;
        }
        is_due
    }

    /// From when a lease runs that was asked for at this time. Apache adds no slack to a session's timeout.
    pub fn lease_start(&self, at: Time, settings: &Settings) -> Time {
        if self.authority == Authority::OwnLeader { at } else { Time(at.0.saturating_sub(settings.slack_ms())) }
    }
}

impl Member {
    pub(super) fn is_bridged(&self) -> bool {
        self.bridging.authority != Authority::OwnLeader
    }

    /// Follows the tree, after an entry that may have changed the phase.
    pub(super) fn update_authority(&mut self, tree: &Tree) {
        let authority = Authority::of(tree, &self.shared.settings);
        if std::mem::replace(&mut self.bridging.authority, authority) == authority {
            return;
        }
        self.discard_reports();
        self.lease.request_report();
        if authority == Authority::Absent {
            self.shared.lease_until.store(0, Relaxed);
            self.shared.read_only.store(false, Relaxed);
            self.clients.abort_where(|_| true);
        }
        self.raise_epoch(tree);
    }

    pub(super) fn raise_epoch(&mut self, tree: &Tree) {
        if let Some(&BridgeState { phase: BridgePhase::Leading { first_epoch }, .. }) = tree.bridge() {
            self.zab.set_first_epoch(first_epoch);
        }
    }

    pub(super) fn bridge(&mut self) -> Option<&mut Bridge> {
        if let Role::Leading(leadership) = &mut self.role { leadership.bridge.as_mut() } else { None }
    }

    pub(super) fn collect_bridge_effects(&mut self) {
        while let Some(effect) = self.bridge().and_then(Bridge::poll_effect) {
            self.effects.push_back(Effect::Apache(effect));
        }
    }

    pub(super) fn close_bridge(&mut self) {
        self.bridge().into_iter().for_each(Bridge::close);
        self.collect_bridge_effects();
        self.bridging.deadline = Time(u64::MAX);
    }

    pub(super) fn cut_over(&mut self, request: CutOver) -> Result<(), CommandError> {
        let (shared, now) = (self.shared.clone(), self.now.monotonic);
        let tree = shared.tree();
        match tree.bridge() {
            Some(state) if state.is_leading() => Ok(()),
            _ if !self.is_bridged() => Err(CutOverError::NoBridge.into()),
            _ if !self.is_leading() => Err(Refusal::NotLeader.into()),
            _ => Ok(self.bridge().ok_or(CutOverError::NoBridge)?.cut_over(now, &tree, request)?),
        }
    }

    pub(super) fn check_abortable(&self) -> Result<(), CommandError> {
        match self.shared.tree().bridge() {
            _ if self.is_bridged() => Ok(()),
            Some(_) => Err(CommandError::AlreadyLeading),
            None => Err(CutOverError::NoBridge.into()),
        }
    }

    pub(super) fn bridge_status(&self) -> Option<BridgeStatus> {
        if self.shared.settings.bridge.is_none() && !self.is_bridged() {
            return None;
        }
        let tree = self.shared.tree();
        let state = tree.bridge().copied().unwrap_or_default();
        let bridge = if let Role::Leading(leadership) = &self.role { leadership.bridge.as_ref() } else { None };
        let mut link = bridge.map(|bridge| bridge.status(self.now.monotonic, &tree)).unwrap_or_default();
        let is_too_old = self.zab.configuration().is_some_and(|configuration| configuration.level < LEVEL);
        let problem = match self.bridging.authority {
            Authority::OwnLeader if tree.bridge().is_none() => Some(
                "this ensemble has data of its own, so quorate.bridge.servers is ignored; start from empty directories",
            ),
            Authority::OwnLeader => None,
            _ if state.aborted => Some("the move from Apache was aborted; `quorate migrate resume` takes it up again"),
            _ if self.shared.settings.bridge.is_none() => {
                Some("Apache still leads, and this member has no quorate.bridge.servers")
            }
            _ if is_too_old => Some("the bridge needs feature level 2; run `quorate ensemble raise-level`"),
            Authority::Absent if bridge.is_none() => {
                Some("the bridge is not following Apache; `quorate migrate status` says why")
            }
            _ => None,
        };
        link.problem = problem.map(String::from).or(link.problem);
        Some(BridgeStatus { state, link })
    }
}
