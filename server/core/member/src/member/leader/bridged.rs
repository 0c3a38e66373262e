//! What the leader does while Apache leads: it decides nothing, and passes its members' forwards to the bridge.

use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use quorate_bridge::{self as bridge, Bridge, Entry, Log};
use quorate_record::{self as record, Record};
use quorate_tree::{Actor, BridgeChange, Change, work};
use quorate_zab::Zxid;

use super::Proposer;
use crate::Summary;
use crate::forward::{Forward, ForwardedRequest};
use crate::member::bridge::LEVEL;
use crate::member::{Member, Role, WorkBudget};

struct BridgeLog<'a> {
    proposer: Proposer<'a>,
    applied: Zxid,
}

impl Member {
    /// Returns whether there is more to do.
    pub(super) fn advance_bridge(&mut self) -> bool {
        let (is_bridged, now) = (self.is_bridged(), self.now.monotonic);
        let Role::Leading(leadership) = &mut self.role else { return false };
        let applied = self.shared.applied.read();
        let is_allowed = self.zab.configuration().is_some_and(|configuration| configuration.level >= LEVEL);
        let is_wanted = is_bridged || applied.tree.bridge().is_some();
        let Some(mut bridge) = leadership.bridge.take_if(|_| is_allowed && is_wanted) else { return false };
        let epoch = self.zab.next_zxid().epoch();
        let proposer = Proposer {
            zab: &mut self.zab,
            leadership,
            tree: &applied.tree,
            settings: &self.shared.settings,
            meters: &self.shared.meters,
            now: self.now,
            budget: WorkBudget::new(&self.shared.settings),
            sizes: Summary::default(),
            revalidations: 0,
        };
        let mut log = BridgeLog { proposer, applied: applied.zxid };
        // The bridge's first entry gives the tree its state, and must come before any that a forward leads to.
        let has_forwards = applied.tree.is_bridged() && log.pass_forwards(&mut bridge);
        let ceiling = self.shared.tree_ceiling.load(Relaxed);
        self.bridging.deadline = bridge.advance(now, (&applied.tree, ceiling), epoch, &mut log);
        let Proposer { leadership, budget, sizes, .. } = log.proposer;
        leadership.bridge = Some(bridge);
        self.shared.counters.lock().proposal_sizes.merge(sizes);
        drop(applied);
        self.collect_bridge_effects();
        has_forwards || budget.is_exhausted()
    }
}

impl BridgeLog<'_> {
    /// With a budget of its own, so that a flood of forwards cannot starve Apache's answers. Returns whether there may
    /// be more.
    fn pass_forwards(&mut self, bridge: &mut Bridge) -> bool {
        let Proposer { zab, leadership, tree, settings, now, .. } = &mut self.proposer;
        let mut budget = WorkBudget::new(settings);
        while !budget.is_exhausted()
            && let Some(payload) = zab.next_forward()
        {
            budget.spend(payload.len());
            let Ok(Forward { origin, request, .. }) = record::decode(&payload) else { continue };
            let owner = origin.owner;
            // A follower that reconnects repeats what it has not seen in the log, and Apache may be working on that.
            if !matches!(request, ForwardedRequest::Report { .. }) {
                let last = leadership.last_bridged.get(&owner.member);
                if last.is_some_and(|last| last.owner == owner && last.sequence >= origin.sequence) {
                    continue;
                }
                leadership.last_bridged.insert(owner.member, origin);
            }
            let forward = match request {
                ForwardedRequest::Open { id, session } => {
                    bridge::Forward::Open { owner, session: id, timeout_ms: session.timeout_ms }
                }
                ForwardedRequest::Resume { id, password, timeout_ms } => {
                    let timeout_ms = tree.session(id).map_or(timeout_ms, |session| session.timeout_ms);
                    bridge::Forward::Resume { owner, session: id, password, timeout_ms }
                }
                ForwardedRequest::Request { session, identities, frame } => {
                    let (identities, frame) = (identities.for_apache(tree.access()), payload.slice_ref(frame));
                    bridge::Forward::Request { owner, session, identities, frame }
                }
                ForwardedRequest::Report { id, sessions } => {
                    let with_timeout = |id| Some((id, tree.session(id)?.timeout_ms));
                    bridge.report(owner, id, &work::counted(sessions).filter_map(with_timeout).collect::<Vec<_>>());
                    continue;
                }
                ForwardedRequest::AbortBridge(aborted) => {
                    if aborted {
                        bridge.cancel_cut_over(now.monotonic);
                    }
                    bridge::Forward::Local
                }
                ForwardedRequest::Members { .. } => bridge::Forward::Local,
                // Members refuse these themselves, once they know of the bridge.
                ForwardedRequest::Access { .. }
                | ForwardedRequest::Acls(_)
                | ForwardedRequest::PutBack(_)
                | ForwardedRequest::Tenant(_) => continue,
            };
            bridge.submit(payload, forward);
        }
        budget.is_exhausted()
    }
}

impl Log for BridgeLog<'_> {
    fn has_room(&self) -> bool {
        self.proposer.may_propose()
    }

    fn is_applied(&self) -> bool {
        self.proposer.zab.next_zxid() == self.applied.next()
    }

    fn append(&mut self, Entry { ticket, stamp, txn }: Entry<'_>) {
        let Proposer { zab, leadership, tree, now, budget, sizes, .. } = &mut self.proposer;
        let forward: Option<Forward<'_>> = ticket.as_ref().and_then(|ticket| record::decode(ticket).ok());
        let actor = match &forward {
            Some(Forward { request: ForwardedRequest::Request { identities, .. }, .. }) => {
                identities.actor(tree.access())
            }
            _ => Actor::default(),
        };
        if let Change::Bridge(BridgeChange::Load { .. }) = txn.change {
            budget.spend_all();
        }
        let (origin, time_ms) =
            (forward.as_ref().map(|it| it.origin), stamp.map_or(now.wall_ms, |(_, time_ms)| time_ms));
        let payload =
            leadership.arena.encode(&Record { origin, time_ms, txn, actor, apache: stamp.map(|(stamp, _)| stamp) });
        sizes.record(payload.len() as u64);
        budget.spend(payload.len());
        work::count(1);
        zab.propose(payload);
    }

    fn run_local(&mut self, ticket: Bytes) {
        self.proposer.take_forward(&ticket);
    }
}
