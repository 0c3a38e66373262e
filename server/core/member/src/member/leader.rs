//! What only the leader does: it turns forwards into entries, expires sessions, and cleans up containers and TTL nodes.

mod bridged;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use quorate_bridge::Bridge;
use quorate_record::{self as record, Arena, Origin, Record};
use quorate_tree::{
    Actor, BridgeChange, CONFIG_PATH, Caller, Change, Identities, LimitViolation, Planner, Tree, Txn, work,
};
use quorate_wire::{ErrorCode, Perms, Reconfig, Request, RequestHeader, SessionId};
use quorate_zab::{Level, Membership, Refusal, Time, Zab, Zxid, is_standalone};

use super::cleanup::{self, Cleanup};
use super::closing::BatchedClose;
use super::{Member, Now, Role, WorkBudget};
use crate::expiry::Expiry;
use crate::forward::{Forward, ForwardedRequest};
use crate::tenant_limits::Meters;
use crate::{Settings, Shared, Summary, keeper, limits, membership};

pub struct Leadership {
    pub planner: Planner,
    pub expiry: Expiry,
    /// The sessions from this one on are of earlier epochs, and may not be in `expiry` yet.
    first_untracked: Option<SessionId>,
    closing: BatchedClose,
    cleanup: Cleanup,
    arena: Arena,
    /// If the settings name an Apache ensemble. After the cut-over it only watches that.
    pub bridge: Option<Bridge>,
    /// The latest forward of each member that was passed to the bridge.
    last_bridged: BTreeMap<u64, Origin>,
}

impl Leadership {
    pub fn new(shared: &Shared, now: Time) -> Self {
        Self {
            planner: Planner::new(&shared.tree()),
            expiry: Expiry::default(),
            first_untracked: Some(SessionId(i64::MIN)),
            closing: BatchedClose::new(shared.settings.work_per_iteration),
            cleanup: Cleanup::new(&shared.settings, now),
            arena: Arena::default(),
            bridge: shared
                .settings
                .bridge
                .clone()
                .map(|it| Bridge::new(it, shared.random_number(), shared.random_number())),
            last_bridged: BTreeMap::new(),
        }
    }

    /// Starts the expiry timers of one batch of sessions from earlier epochs. Each gets its whole lifetime from now,
    /// since this leader or an earlier one may have confirmed a report of it a moment ago.
    fn track_inherited_sessions(&mut self, tree: &Tree, settings: &Settings, now: Time) {
        let Some(first) = self.first_untracked else { return };
        let mut ids = tree.sessions_from(first).map(|(id, _)| id);
        for id in ids.by_ref().take(settings.items_per_iteration()) {
            match self.planner.session(tree, id) {
                Some(session) if session.is_closing() => self.closing.resume(id),
                Some(session) => self.expiry.grant(id, settings.lifetime_ms(session.timeout_ms), now),
                None => {}
            }
        }
        self.first_untracked = ids.next();
    }
}

impl Member {
    pub(super) fn handle_note(&mut self, note: &[u8]) {
        let Role::Leading(leadership) = &mut self.role else { return };
        match record::decode::<Vec<SessionId>>(note) {
            Ok(sessions) => sessions.into_iter().for_each(|id| leadership.expiry.touch(id, self.now.monotonic)),
            Err(error) => tracing::error!("a member's report of its sessions cannot be read: {error}"),
        }
    }

    /// Returns whether there is more to do.
    pub(super) fn lead(&mut self) -> bool {
        if self.is_leading() && (self.is_bridged() || self.shared.settings.bridge.is_some()) {
            let unfinished = self.advance_bridge();
            if self.is_bridged() {
                return unfinished;
            }
        }
        let Role::Leading(leadership) = &mut self.role else { return false };
        let ceiling = self.shared.tree_ceiling.load(Relaxed);
        leadership.planner.set_ceiling(ceiling);
        leadership.planner.set_removal_budget(keeper::removal_budget(&self.shared.settings, ceiling));
        leadership.planner.bound_parents(self.zab.configuration().is_none_or(|it| it.level == Level::FIRST));
        leadership.planner.set_time(self.now.wall_ms);
        let applied = self.shared.applied.read();
        leadership.track_inherited_sessions(&applied.tree, &self.shared.settings, self.now.monotonic);
        let mut proposer = Proposer::new(&mut self.zab, leadership, &applied.tree, &self.shared, self.now);
        let expired = proposer.expire_sessions();
        proposer.continue_closing(applied.zxid);
        proposer.clean_up(applied.zxid);
        proposer.take_forwards();
        while let Some((parent, number)) = proposer.leadership.planner.take_high_sequence_parent() {
            self.shared.sequence_warnings.record(&applied.tree, parent, number);
        }

        let mut counters = self.shared.counters.lock();
        counters.sessions_expired += expired;
        counters.sessions_revalidated += proposer.revalidations;
        counters.growth_refused += proposer.leadership.planner.take_refusals();
        counters.proposal_sizes.merge(proposer.sizes);
        proposer.budget.is_exhausted() || proposer.leadership.first_untracked.is_some()
    }
}

enum Requester<'a> {
    Client(&'a Identities),
    Other(Option<Actor<'a>>),
}

/// Makes the proposals of one iteration of the event loop.
struct Proposer<'a> {
    zab: &'a mut Zab,
    leadership: &'a mut Leadership,
    tree: &'a Tree,
    settings: &'a Settings,
    meters: &'a Meters,
    now: Now,
    budget: WorkBudget,
    sizes: Summary,
    revalidations: u64,
}

impl<'a> Proposer<'a> {
    fn new(zab: &'a mut Zab, leadership: &'a mut Leadership, tree: &'a Tree, shared: &'a Shared, now: Now) -> Self {
        let Shared { settings, meters, .. } = shared;
        Self {
            zab,
            leadership,
            tree,
            settings,
            meters,
            now,
            budget: WorkBudget::new(settings),
            sizes: Summary::default(),
            revalidations: 0,
        }
    }
}

impl Proposer<'_> {
    fn may_propose(&self) -> bool {
        let has_room = self.leadership.planner.pending_path_bytes() < limits::PENDING_PATH_BYTES;
        has_room && !self.budget.is_exhausted() && self.zab.can_propose()
    }

    fn propose(&mut self, origin: Option<Origin>, txn: Txn<'_>, requester: Requester<'_>) {
        let Leadership { expiry, planner, arena, .. } = self.leadership;
        // As of now, not of the commit: the member that asked counts its lease from before this moment.
        match txn.change {
            Change::ResumeSession { .. }
                if planner.session(self.tree, txn.session).is_some_and(|it| it.is_closing()) =>
            {
                expiry.forget(txn.session);
                self.budget.spend_all();
            }
            Change::OpenSession(quorate_tree::Session { timeout_ms, .. })
            | Change::ResumeSession { timeout_ms, .. } => {
                expiry.grant(txn.session, self.settings.lifetime_ms(timeout_ms), self.now.monotonic);
            }
            Change::CloseSession => {
                expiry.forget(txn.session);
                // The entry is small, but planning it visited every ephemeral node.
                let nodes = self.tree.ephemerals(txn.session).take(self.settings.items_per_iteration());
                nodes.for_each(|path| self.budget.spend(path.len()));
            }
            _ => {}
        }
        while let Some(LimitViolation { root, measure, refused }) = planner.take_violation() {
            if let Some(tenant) = planner.access(self.tree).tenants().at(&root) {
                self.meters.of(self.tree, tenant).record_violation(measure, refused, self.now.monotonic);
            }
        }
        let actor = match requester {
            Requester::Client(identities) => identities.actor(planner.access(self.tree)),
            Requester::Other(actor) => actor.unwrap_or_default(),
        };
        let payload = arena.encode(&Record { origin, time_ms: self.now.wall_ms, txn, actor, apache: None });
        self.sizes.record(payload.len() as u64);
        self.budget.spend(payload.len() + planner.take_removal_work());
        work::count(1);
        self.zab.propose(payload);
    }

    /// Returns how many.
    fn expire_sessions(&mut self) -> u64 {
        let mut expired = 0;
        while self.may_propose()
            && let Some(session) = self.leadership.expiry.pop_expired(self.now.monotonic)
        {
            let zxid = self.zab.next_zxid();
            let txn = self.begin_closing(session);
            if let Some(txn) = txn.or_else(|| self.leadership.planner.expire_session(self.tree, zxid, session)) {
                tracing::info!(%session, "expiring a session");
                self.propose(None, txn, Requester::Other(None));
                expired += 1;
            }
        }
        expired
    }

    fn begin_closing(&mut self, session: SessionId) -> Option<Txn<'static>> {
        let Leadership { closing, planner, .. } = self.leadership;
        let level = self.zab.configuration().expect("a leader has one").level;
        closing.begin((planner, self.tree), self.zab.next_zxid(), session, level)
    }

    fn continue_closing(&mut self, applied: Zxid) {
        if self.may_propose()
            && let Leadership { closing, planner, .. } = self.leadership
            && let Some(txn) = closing.step((planner, self.tree), self.zab.next_zxid(), applied)
        {
            self.propose(None, txn, Requester::Other(None));
        }
    }

    fn clean_up(&mut self, applied: Zxid) {
        self.leadership.cleanup.search(self.settings, (self.tree, applied), self.now);
        while self.may_propose()
            && let Some(path) = self.leadership.cleanup.next_found()
        {
            let (zxid, criteria) = (self.zab.next_zxid(), cleanup::criteria(self.settings, self.now));
            if let Some(txn) = self.leadership.planner.clean_up(self.tree, zxid, &path, criteria) {
                self.leadership.cleanup.record_delete(zxid);
                self.propose(None, txn, Requester::Other(None));
            }
        }
    }

    fn take_forwards(&mut self) {
        while self.may_propose()
            && let Some(payload) = self.zab.next_forward()
        {
            self.budget.spend(payload.len());
            self.take_forward(&payload);
        }
    }

    fn take_forward(&mut self, payload: &[u8]) {
        match record::decode(payload) {
            Ok(Forward { origin, request, administrator }) => {
                if let Some(txn) = self.plan_forward(origin, &request) {
                    let requester = match &request {
                        ForwardedRequest::Request { identities, .. } => Requester::Client(identities),
                        _ => Requester::Other(administrator),
                    };
                    self.propose(Some(origin), txn, requester);
                }
            }
            Err(error) => tracing::error!("a forwarded request cannot be read: {error}"),
        }
    }

    /// Returns `None` if no entry is due, or a change of membership has begun, whose first entry stands in for one.
    fn plan_forward<'a>(&mut self, origin: Origin, request: &ForwardedRequest<'a>) -> Option<Txn<'a>> {
        let (planner, tree, zxid) = (&mut self.leadership.planner, self.tree, self.zab.next_zxid());
        Some(match *request {
            ForwardedRequest::Open { id, session } => planner.open_session(tree, zxid, id, session),
            ForwardedRequest::Resume { id, password, timeout_ms } => {
                self.revalidations += u64::from(origin.owner.member != self.settings.zab.id.0);
                planner.resume_session(tree, zxid, id, &password, timeout_ms, origin.owner)
            }
            ForwardedRequest::Request { session, ref identities, frame } => {
                let caller = Caller { session, owner: origin.owner, identities };
                let header = RequestHeader::decode(frame).ok();
                match header.and_then(|(header, body)| Request::decode(header.opcode, body).ok()) {
                    Some(Request::Write(write)) => planner.write(tree, zxid, caller, write),
                    Some(Request::CloseSession) => {
                        let is_owner = planner.check_session(tree, session, origin.owner).is_ok();
                        let first = if is_owner { self.begin_closing(session) } else { None };
                        first
                            .unwrap_or_else(|| self.leadership.planner.close_session(tree, zxid, session, origin.owner))
                    }
                    Some(Request::Reconfig(request)) => {
                        Txn::refused(session, self.reconfig(origin, caller, &request).err()?)
                    }
                    _ => Txn::refused(session, ErrorCode::MarshallingError),
                }
            }
            ForwardedRequest::Members { from_version, ref members, ref preferred } => {
                let begun = self.check_changeable(Some(from_version));
                let begun = begun.and_then(|()| {
                    self.change(origin, Membership { members: members.clone(), preferred: preferred.clone() })
                });
                Txn::refused(SessionId::NONE, begun.err()?)
            }
            ForwardedRequest::Access { ref users, require_authentication } => {
                planner.set_access(tree, zxid, users.clone(), require_authentication)
            }
            ForwardedRequest::PutBack(frames) => match decode_writes(frames) {
                Some(writes) => planner.put_back(tree, zxid, writes),
                None => Txn::refused(SessionId::NONE, ErrorCode::MarshallingError),
            },
            // From a member that has yet to apply the cut-over. It reports again.
            ForwardedRequest::Report { .. } => return None,
            ForwardedRequest::AbortBridge(aborted) if tree.is_bridged() => {
                Txn { session: SessionId::NONE, change: Change::Bridge(BridgeChange::Abort(aborted)) }
            }
            ForwardedRequest::AbortBridge(_) => Txn::refused(SessionId::NONE, ErrorCode::Unimplemented),
            ForwardedRequest::Acls(ref declared) => planner.declare_acls(tree, zxid, declared),
            // The member that asked has made a dry run, and names the conflict when it is asked again.
            ForwardedRequest::Tenant(ref request) => {
                planner.tenant(tree, zxid, request).unwrap_or(Txn::refused(SessionId::NONE, ErrorCode::BadVersion))
            }
        })
    }

    fn reconfig(&mut self, origin: Origin, caller: Caller<'_>, request: &Reconfig<'_>) -> Result<(), ErrorCode> {
        let planner = &self.leadership.planner;
        planner.check_session(self.tree, caller.session, caller.owner)?;
        self.check_changeable((request.from_config != -1).then_some(Zxid(request.from_config.cast_unsigned())))?;
        let current = self.zab.configuration().expect("a leader has one");
        let min_voters = if self.settings.standalone_enabled { 2 } else { 1 };
        let wanted = membership::requested(current, request, min_voters).ok_or(ErrorCode::BadArguments)?;
        planner.check_permission(self.tree, caller.identities, Perms::WRITE, CONFIG_PATH)?;
        self.change(origin, wanted)
    }

    fn check_changeable(&self, from_version: Option<Zxid>) -> Result<(), ErrorCode> {
        let current = self.zab.configuration().expect("a leader has one");
        if is_standalone(&current.members) {
            Err(ErrorCode::Unimplemented)
        } else if self.zab.status().changing {
            Err(ErrorCode::ReconfigInProgress)
        } else if from_version.is_some_and(|version| version != current.version) {
            Err(ErrorCode::BadVersion)
        } else {
            Ok(())
        }
    }

    fn change(&mut self, origin: Origin, wanted: Membership) -> Result<(), ErrorCode> {
        self.zab.reconfigure(wanted, record::encode(&origin)).map_err(|refusal| match refusal {
            Refusal::NoQuorum => ErrorCode::NewConfigNoQuorum,
            Refusal::NoVoter => ErrorCode::BadArguments,
            Refusal::NotListening(_) => {
                tracing::warn!("refused a change of membership: {refusal}");
                ErrorCode::BadArguments
            }
            _ => ErrorCode::ReconfigInProgress,
        })
    }
}

fn decode_writes(mut frames: &[u8]) -> Option<Vec<quorate_wire::Write<'_>>> {
    let mut writes = Vec::new();
    while !frames.is_empty() {
        let frame = quorate_wire::split_frame(frames, usize::MAX).ok()??;
        let (header, body) = RequestHeader::decode(frame.body).ok()?;
        let Ok(Request::Write(write)) = Request::decode(header.opcode, body) else { return None };
        writes.push(write);
        frames = frame.rest;
    }
    Some(writes)
}
