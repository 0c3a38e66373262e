//! Chooses the next step of a migration. Nothing here does I/O or reads a clock.
//!
//! Two rules keep it safe. A server is named as stopped only while it cannot start. And the fence is undone only on the
//! word of a leader that has neither committed a cut-over nor is in the middle of one.

use std::collections::BTreeMap;

use quorate_admin::{ApacheState, Bridge, BridgePhase, CutOver, CutOverStep, Fence};

use super::Server;
use super::record::{Attempt, Record, Refusal, Stage};
use super::step::{Step, Wait};
use crate::api::{DesiredPhase, FenceKind, MigrateFrom};
use crate::plan::quorum;

/// The proof fails if Apache's leader happens to check its quorum first, so the operator tries again where it can.
pub const AUTOMATIC_ATTEMPTS: u32 = 5;
/// How long Apache may be left without a voter to spare before any write is held.
pub const PREPARATION_SECONDS: i64 = 180;
/// A refusal may only mean that a client came and went, or that a probe was out of date.
pub const REFUSAL_SECONDS: i64 = 10;
/// Apache's leader goes on calling itself that until it notices that its quorum is gone.
pub const STEP_DOWN_SECONDS: i64 = 30;

pub struct Facts<'a> {
    pub spec: &'a MigrateFrom,
    pub generation: i64,
    /// In seconds since 1970.
    pub now: i64,
    pub record: &'a Record,
    pub servers: &'a [Server],
    pub has_leader: bool,
    /// As the leader reports it.
    pub bridge: Option<&'a Bridge>,
    /// Whether any member reports a committed cut-over.
    pub has_led: bool,
    /// Whether every member is healthy and runs with the spec's settings.
    pub is_settled: bool,
    /// Apache's StatefulSet, if the spec names one and it exists.
    pub set: Option<SetState>,
}

#[derive(Clone, Debug, Default)]
pub struct SetState {
    pub replicas: i32,
    /// Whether it has the annotation that remembers its own update strategy.
    pub is_marked: bool,
    /// The cluster that the annotation names, if that is another.
    pub other_cluster: Option<String>,
    pub has_gate: bool,
    pub updates_on_delete: bool,
    /// Whether its controller has seen this spec, and so makes no more pods from an earlier template.
    pub is_observed: bool,
    pub pods: BTreeMap<String, PodState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodState {
    /// It runs, or may start.
    Live,
    Terminating,
    /// The gate keeps it off the nodes.
    Gated,
    Gone,
}

impl SetState {
    fn is_fenced(&self) -> bool {
        self.is_marked && self.has_gate && self.updates_on_delete
    }

    fn pod(&self, server: &Server) -> PodState {
        server.pod.as_ref().and_then(|pod| self.pods.get(pod)).copied().unwrap_or(PodState::Gone)
    }

    fn pods_in(&self, state: PodState) -> Vec<String> {
        self.pods.iter().filter(|(_, it)| **it == state).map(|(name, _)| name.clone()).collect()
    }
}

pub fn decide(facts: &Facts) -> Step {
    if facts.has_led || facts.record.led_at.is_some() {
        return retire_apache(facts);
    }
    let Some(bridge) = facts.bridge else {
        return Step::Wait(if facts.has_leader { Wait::Unsupported } else { Wait::NoLeader });
    };
    if let Some(progress) = bridge.cut_over.as_ref().filter(|progress| progress.step != CutOverStep::GivenUp) {
        return drive(facts, bridge, progress.step).unwrap_or(Step::Wait(Wait::Holding(progress.message.clone())));
    }
    let attempt = facts.record.attempt.as_ref().filter(|attempt| attempt.generation == facts.generation);
    match attempt.map(|attempt| (attempt, &attempt.stage)) {
        Some((attempt, Stage::Preparing { refusal })) => prepare(facts, bridge, attempt, refusal.as_ref()),
        Some((attempt, Stage::Requested { .. })) => {
            let cause = bridge.cut_over.as_ref().map(|progress| progress.message.clone());
            give_up(attempt, cause.unwrap_or("the leader changed, or never got the request".into()))
        }
        Some((_, Stage::GivenUp { .. })) | None => undo_fence(facts).unwrap_or_else(|| pursue(facts, bridge, attempt)),
    }
}

/// While no cut-over is under way. `failed` is the last attempt of this generation.
fn pursue(facts: &Facts, bridge: &Bridge, failed: Option<&Attempt>) -> Step {
    let attempts = if facts.gated_set().is_some() { AUTOMATIC_ATTEMPTS } else { 1 };
    if let Some(Attempt { number, stage: Stage::GivenUp { cause }, .. }) = failed
        && *number >= attempts
    {
        return Step::Wait(Wait::Failed { cause: cause.clone(), must_restart: facts.stops_by_hand() });
    }
    match (facts.spec.phase, bridge.phase) {
        (DesiredPhase::Abort, BridgePhase::Aborted) => Step::Wait(Wait::Aborted),
        (DesiredPhase::Abort, _) => Step::Abort,
        (_, BridgePhase::Aborted) => Step::Resume,
        (DesiredPhase::Bridge, BridgePhase::Following) => {
            Step::Wait(Wait::Bridged { has_clients: !in_use(bridge).is_empty() })
        }
        _ => match obstacle(facts, bridge).or_else(|| obstacle_to_beginning(facts, bridge)) {
            Some(wait) => Step::Wait(wait),
            None => begin(
                facts,
                Attempt {
                    generation: facts.generation,
                    number: failed.map_or(1, |attempt| attempt.number + 1),
                    began_at: facts.now,
                    stage: Stage::Preparing { refusal: None },
                },
            ),
        },
    }
}

fn begin(facts: &Facts, attempt: Attempt) -> Step {
    let (_, request) = request(facts, &attempt);
    Step::Begin(attempt, CutOver { dry_run: true, ..request })
}

fn obstacle(facts: &Facts, bridge: &Bridge) -> Option<Wait> {
    let in_use = in_use(bridge);
    match bridge.phase {
        BridgePhase::Loading => Some(Wait::Loading(bridge.problem.clone())),
        BridgePhase::Following if in_use.is_empty() || facts.spec.allow_clients => None,
        BridgePhase::Following => Some(Wait::Clients(in_use)),
        _ => Some(Wait::Detached(bridge.problem.clone())),
    }
}

fn obstacle_to_beginning(facts: &Facts, bridge: &Bridge) -> Option<Wait> {
    let stopped = facts.stopped();
    let first: Vec<_> = bridge.stop_first.iter().filter(|address| !stopped.contains(address)).cloned().collect();
    match (&facts.spec.stateful_set, &facts.set) {
        (Some(named), None) => Some(Wait::NoStatefulSet(named.name.clone())),
        (_, Some(SetState { other_cluster: Some(other), .. })) => Some(Wait::FencedByOther(other.clone())),
        _ if !facts.is_settled => Some(Wait::Unsettled),
        _ if facts.stops_by_hand() && !first.is_empty() => {
            Some(Wait::StopFirst { first, last: bridge.stop_last.clone(), hold_seconds: facts.spec.hold_seconds })
        }
        _ => None,
    }
}

fn prepare(facts: &Facts, bridge: &Bridge, attempt: &Attempt, refusal: Option<&Refusal>) -> Step {
    if let Some(refusal) = refusal.filter(|refusal| facts.now - refusal.since > REFUSAL_SECONDS) {
        return give_up(attempt, refusal.message.clone());
    }
    // Apache may have lost a further pod, which the gate would keep from coming back.
    if facts.gated_set().is_some() && bridge.phase != BridgePhase::Following {
        return give_up(attempt, "the link to Apache's leader was lost before writes were held".into());
    }
    let missing = facts.spec.stateful_set.as_ref().filter(|_| facts.set.is_none());
    let step = (obstacle(facts, bridge).or(missing.map(|named| Wait::NoStatefulSet(named.name.clone()))))
        .map(Step::Wait)
        .or_else(|| stop_surplus_voters(facts, bridge, facts.gated_set()?));
    if facts.now - attempt.began_at > PREPARATION_SECONDS {
        let why = step.map(|step| step.to_string()).unwrap_or_default();
        return give_up(attempt, format!("it could not begin within {PREPARATION_SECONDS} s. {why}"));
    }
    step.unwrap_or_else(|| {
        let (attempt, request) = request(facts, attempt);
        Step::CutOver(attempt, request)
    })
}

/// Stops voters until Apache has a bare quorum, and never one more.
fn stop_surplus_voters(facts: &Facts, bridge: &Bridge, set: &SetState) -> Option<Step> {
    if let Some(step) = fence(set) {
        return Some(step);
    }
    let voters: Vec<_> = facts.servers.iter().filter(|server| server.is_voter).collect();
    let pods = |servers: &[&Server]| servers.iter().filter_map(|server| server.pod.clone()).collect::<Vec<_>>();
    let in_state = |state| voters.iter().copied().filter(|server| set.pod(server) == state).collect::<Vec<_>>();
    let (terminating, live) = (in_state(PodState::Terminating), in_state(PodState::Live));
    if !terminating.is_empty() {
        return Some(Step::Wait(Wait::PodsStopping(pods(&terminating))));
    }
    let surplus = live.len().checked_sub(quorum(voters.len())).filter(|surplus| *surplus > 0)?;

    // One that is down goes first. It may only have crashed, and the kubelet would start it again.
    let (serving, mut chosen): (Vec<_>, Vec<_>) = live.into_iter().partition(|server| serves(facts.state_of(server)));
    if serving.len() < quorum(voters.len()) {
        return Some(Step::Wait(Wait::ApacheUnsteady));
    }
    chosen.extend(serving.into_iter().filter(|server| bridge.stop_first.contains(&server.address)));
    chosen.truncate(surplus);
    Some(if chosen.is_empty() { Step::Wait(Wait::ApacheUnsteady) } else { Step::StopPods(pods(&chosen)) })
}

fn fence(set: &SetState) -> Option<Step> {
    match set.is_fenced() {
        false => Some(Step::AddGate),
        true => (!set.is_observed).then_some(Step::Wait(Wait::Controller)),
    }
}

/// While writes are held. A cut-over that the spec no longer asks for, or that someone else began, is left to end.
fn drive(facts: &Facts, bridge: &Bridge, step: CutOverStep) -> Option<Step> {
    let attempt = facts.record.attempt.as_ref().filter(|_| facts.spec.phase == DesiredPhase::CutOver)?;
    let Stage::Requested { stopped: confirmed } = &attempt.stage else { return None };
    if facts.spec.fence != FenceKind::Stop {
        return None;
    }
    if facts.stopped().iter().any(|address| !confirmed.contains(address)) {
        let (attempt, request) = request(facts, attempt);
        return Some(Step::ConfirmStopped(attempt, request));
    }
    let last = bridge.stop_last.as_ref().filter(|_| step == CutOverStep::AwaitingStop)?;
    if facts.stops_by_hand() {
        return Some(Step::Wait(Wait::StopLast(last.clone())));
    }
    let set = facts.gated_set().filter(|set| fence(set).is_none())?;
    let server = facts.servers.iter().find(|server| server.address == *last && set.pod(server) == PodState::Live)?;
    server.pod.clone().map(Step::StopLastPod)
}

fn request(facts: &Facts, attempt: &Attempt) -> (Attempt, CutOver) {
    let request = CutOver {
        fence: match facts.spec.fence {
            FenceKind::Stop => Fence::Stop,
            FenceKind::Reconfig => Fence::Reconfig,
        },
        stopped: facts.stopped(),
        hold_ms: facts.spec.hold_seconds as u64 * 1000,
        allow_clients: facts.spec.allow_clients,
        dry_run: false,
    };
    (Attempt { stage: Stage::Requested { stopped: request.stopped.clone() }, ..attempt.clone() }, request)
}

fn give_up(attempt: &Attempt, cause: String) -> Step {
    Step::GiveUp(Attempt { stage: Stage::GivenUp { cause }, ..attempt.clone() })
}

/// The annotation goes last, so that an operator which dies meanwhile finds the work unfinished.
fn undo_fence(facts: &Facts) -> Option<Step> {
    let set = facts.set.as_ref().filter(|set| set.is_marked && set.other_cluster.is_none())?;
    let gated = set.pods_in(PodState::Gated);
    Some(match set {
        SetState { has_gate: true, .. } => Step::RemoveGate,
        SetState { is_observed: false, .. } => Step::Wait(Wait::Controller),
        _ if !gated.is_empty() => Step::RecreatePods(gated),
        _ => Step::RestoreStrategy,
    })
}

fn retire_apache(facts: &Facts) -> Step {
    let Some(led_at) = facts.record.led_at else { return Step::RecordLead };
    // Naming a StatefulSet afterwards must not be a way to have the operator stop it.
    let is_ours = |set: &&SetState| set.other_cluster.is_none() && (set.is_marked || facts.record.attempt.is_some());
    if let Some(set) = facts.set.as_ref().filter(is_ours) {
        // Scaling down alone would wait for ever behind a pod that is not ready.
        let (live, terminating) = (set.pods_in(PodState::Live), set.pods_in(PodState::Terminating));
        match fence(set) {
            Some(step) => return step,
            None if set.replicas > 0 => return Step::ScaleToZero,
            None if !live.is_empty() => return Step::StopPods(live),
            None if !terminating.is_empty() => return Step::Wait(Wait::PodsStopping(terminating)),
            None => {}
        }
    }
    if !facts.has_leader {
        return Step::Wait(Wait::NoLeader);
    }
    let stopped = facts.stopped();
    let addresses = |is_included: fn(ApacheState) -> bool| -> Vec<String> {
        let seen = facts.bridge.iter().flat_map(|bridge| &bridge.servers);
        let included = seen.filter(|server| is_included(server.state) && !stopped.contains(&server.address));
        included.map(|server| server.address.clone()).collect()
    };
    let leaders = addresses(|state| matches!(state, ApacheState::Leader | ApacheState::Standalone));
    Step::Wait(match leaders.into_iter().next() {
        Some(_) if facts.now - led_at <= STEP_DOWN_SECONDS => Wait::SteppingDown,
        Some(leader) => Wait::ApacheLeads(leader),
        None => Wait::Complete {
            running: addresses(|state| !matches!(state, ApacheState::Stopped | ApacheState::Unreachable)),
        },
    })
}

fn serves(state: ApacheState) -> bool {
    matches!(state, ApacheState::Leader | ApacheState::Follower | ApacheState::Observer | ApacheState::Standalone)
}

/// The servers that have clients.
fn in_use(bridge: &Bridge) -> Vec<String> {
    bridge.servers.iter().filter(|server| server.clients > Some(0)).map(|server| server.address.clone()).collect()
}

impl Facts<'_> {
    /// The StatefulSet, if it is the operator that stops its pods for the proof.
    fn gated_set(&self) -> Option<&SetState> {
        self.set.as_ref().filter(|_| self.spec.fence == FenceKind::Stop)
    }

    fn stops_by_hand(&self) -> bool {
        self.spec.stateful_set.is_none() && self.spec.fence == FenceKind::Stop
    }

    fn state_of(&self, server: &Server) -> ApacheState {
        let mut seen = self.bridge.iter().flat_map(|bridge| &bridge.servers);
        seen.find(|it| it.address == server.address).map_or(ApacheState::Unreachable, |it| it.state)
    }

    /// Whether its pod neither runs nor can start.
    fn has_no_pod(&self, server: &Server) -> bool {
        let is_stopped = |set: &SetState| matches!(set.pod(server), PodState::Gated | PodState::Gone);
        self.set.as_ref().is_some_and(|set| fence(set).is_none() && is_stopped(set))
    }

    /// The servers that are known to be stopped. A person's word does not count against a server that answers.
    fn stopped(&self) -> Vec<String> {
        let is_silent = |server| matches!(self.state_of(server), ApacheState::Stopped | ApacheState::Unreachable);
        (self.servers.iter())
            .filter(|server| self.has_no_pod(server) || (server.is_declared_stopped && is_silent(server)))
            .map(|server| server.address.clone())
            .collect()
    }
}
