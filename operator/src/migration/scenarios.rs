//! `decide` against a small model of Apache's StatefulSet and of the leader, one situation to a test.
//!
//! Only the record is kept from one step to the next, so each step is also that of an operator which has just started.

use quorate_admin::{ApacheServer, ApacheState, Bridge, BridgePhase, CutOver, CutOverProgress, CutOverStep, Fence};
use serde_json::{Value, json};

use super::decide::{
    AUTOMATIC_ATTEMPTS, Facts, PREPARATION_SECONDS, PodState, REFUSAL_SECONDS, STEP_DOWN_SECONDS, SetState, decide,
};
use super::record::{Layout, Record, Refusal, Stage};
use super::step::{Step, Wait};
use super::{Server, listed_servers};
use crate::api::{DesiredPhase, FenceKind, MigrateFrom};
use crate::cluster::example;
use crate::plan::quorum;

struct World {
    spec: MigrateFrom,
    generation: i64,
    now: i64,
    record: Record,
    servers: Vec<Server>,
    set: Option<SetState>,
    bridge: Bridge,
    has_leader: bool,
    /// The servers that the leader counts as stopped.
    confirmed: Vec<String>,
    failing_proofs: u32,
    holds: u32,
    taken: Vec<Step>,
}

impl World {
    /// The first server leads Apache.
    fn new(from: Value, replicas: i32) -> Self {
        let cluster = example(json!({"migrateFrom": from}));
        let spec = cluster.spec.migrate_from.clone().unwrap();
        let layout = Layout { name: "zk".into(), service: "zk".into(), first_ordinal: 0, replicas };
        let servers = if spec.servers.is_some() { listed_servers(&spec) } else { layout.servers(&cluster, &spec) };
        let pods = servers.iter().filter_map(|server| Some((server.pod.clone()?, PodState::Live))).collect();
        let set = SetState { replicas, is_observed: true, pods, ..SetState::default() };
        let seen = servers.iter().enumerate().map(|(index, server)| ApacheServer {
            address: server.address.clone(),
            voter: server.is_voter,
            state: if index == 0 { ApacheState::Leader } else { ApacheState::Follower },
            clients: Some(0),
            client_addresses: Vec::new(),
        });
        let bridge = Bridge { phase: BridgePhase::Following, servers: seen.collect(), ..Bridge::default() };
        let mut world = Self {
            set: spec.stateful_set.is_some().then_some(set),
            spec,
            generation: 1,
            now: 0,
            record: Record::default(),
            servers,
            bridge,
            has_leader: true,
            confirmed: Vec::new(),
            failing_proofs: 0,
            holds: 0,
            taken: Vec::new(),
        };
        world.update_bridge();
        world
    }

    fn with_stateful_set(replicas: i32) -> Self {
        Self::new(json!({"statefulSet": {"name": "zk"}, "phase": "CutOver"}), replicas)
    }

    fn with_listed_servers() -> Self {
        Self::new(json!({"servers": [{"host": "a"}, {"host": "b"}, {"host": "c"}], "phase": "CutOver"}), 3)
    }

    fn ask_for(&mut self, phase: DesiredPhase) {
        (self.spec.phase, self.generation) = (phase, self.generation + 1);
    }

    fn set(&mut self) -> &mut SetState {
        self.set.as_mut().unwrap()
    }

    fn next(&self) -> Step {
        decide(&Facts {
            spec: &self.spec,
            generation: self.generation,
            now: self.now,
            record: &self.record,
            servers: &self.servers,
            has_leader: self.has_leader,
            bridge: self.has_leader.then_some(&self.bridge),
            has_led: self.has_leader && self.bridge.phase == BridgePhase::Leading,
            is_settled: true,
            set: self.set.clone(),
        })
    }

    /// Stops before the first step that matches, or at a wait that nothing ends.
    fn run_until(&mut self, matches: impl Fn(&Step) -> bool) -> Step {
        for _ in 0..500 {
            let step = self.next();
            if matches(&step) {
                return step;
            }
            if !matches!(step, Step::Wait(_)) {
                self.execute(step);
            } else if !self.pass_time() {
                return step;
            }
        }
        panic!("it does not settle: {:?}", self.taken);
    }

    fn run(&mut self) -> Step {
        self.run_until(|_| false)
    }

    fn is_holding(&self) -> bool {
        self.bridge.cut_over.as_ref().is_some_and(|progress| progress.step != CutOverStep::GivenUp)
    }

    fn progress(&mut self, step: CutOverStep) {
        self.bridge.cut_over = Some(CutOverProgress { step, message: "no proof".into() });
    }

    fn execute(&mut self, step: Step) {
        self.taken.push(step.clone());
        match step {
            Step::Wait(_) => unreachable!(),
            Step::Abort => self.bridge.phase = BridgePhase::Aborted,
            Step::Resume => self.bridge.phase = BridgePhase::Following,
            Step::Begin(attempt, _) | Step::GiveUp(attempt) => self.record.attempt = Some(attempt),
            Step::CutOver(attempt, request) | Step::ConfirmStopped(attempt, request) => {
                self.record.attempt = Some(attempt);
                self.cut_over(request);
            }
            Step::RecordLead => self.record.led_at = Some(self.now),
            Step::AddGate => {
                let set = self.set();
                (set.is_marked, set.has_gate, set.updates_on_delete, set.is_observed) = (true, true, true, false);
            }
            Step::RemoveGate => {
                assert!(!self.is_holding() && self.bridge.phase != BridgePhase::Leading, "Apache may start again");
                (self.set().has_gate, self.set().is_observed) = (false, false);
            }
            Step::RestoreStrategy => (self.set().is_marked, self.set().updates_on_delete) = (false, false),
            Step::ScaleToZero => self.set().replicas = 0,
            Step::RecreatePods(pods) => self.set().pods.extend(pods.into_iter().map(|pod| (pod, PodState::Gone))),
            Step::StopPods(pods) => self.stop(pods),
            Step::StopLastPod(pod) => self.stop(vec![pod]),
        }
    }

    fn stop(&mut self, pods: Vec<String>) {
        assert!(self.set().has_gate && self.set().is_observed, "{pods:?} would start again");
        self.set().pods.extend(pods.into_iter().map(|pod| (pod, PodState::Terminating)));
        let live = self.set().pods.values().filter(|state| **state == PodState::Live).count();
        let may_lose_quorum = self.is_holding() || self.bridge.phase == BridgePhase::Leading;
        assert!(may_lose_quorum || live >= quorum(self.servers.len()), "Apache lost its quorum too early");
    }

    fn cut_over(&mut self, request: CutOver) {
        assert!(self.running().iter().all(|address| !request.stopped.contains(address)), "a running server was named");
        self.confirmed = request.stopped;
        if request.fence == Fence::Reconfig {
            self.bridge.phase = BridgePhase::Leading;
        } else if !self.is_holding() {
            self.holds += 1;
            self.progress(CutOverStep::AwaitingStop);
        }
    }

    fn running(&self) -> Vec<String> {
        let runs = |it: &&ApacheServer| matches!(it.state, ApacheState::Leader | ApacheState::Follower);
        self.bridge.servers.iter().filter(runs).map(|server| server.address.clone()).collect()
    }

    /// Lets Kubernetes and the leader do their part. Returns whether anything changed.
    fn pass_time(&mut self) -> bool {
        let before = format!("{:?}", (&self.set, &self.bridge));
        if let Some(set) = &mut self.set {
            set.is_observed = true;
            for (index, (server, seen)) in self.servers.iter().zip(&mut self.bridge.servers).enumerate() {
                let pod = set.pods.get_mut(server.pod.as_ref().unwrap()).unwrap();
                match *pod {
                    PodState::Terminating => (*pod, seen.state) = (PodState::Gone, ApacheState::Unreachable),
                    PodState::Gone | PodState::Gated if index as i32 >= set.replicas => *pod = PodState::Gone,
                    PodState::Gone if set.has_gate => *pod = PodState::Gated,
                    PodState::Gone => (*pod, seen.state) = (PodState::Live, ApacheState::Follower),
                    _ => {}
                }
            }
        }
        self.update_bridge();
        before != format!("{:?}", (&self.set, &self.bridge))
    }

    fn update_bridge(&mut self) {
        let is_stopped = |it: &&ApacheServer| it.state == ApacheState::Stopped || self.confirmed.contains(&it.address);
        let (needed, running) = (quorum(self.servers.len()), self.running());
        let is_fenced = self.servers.len() - self.bridge.servers.iter().filter(is_stopped).count() < needed;
        let kept: Vec<_> = running.iter().take(needed).collect();
        let surplus =
            self.bridge.servers.iter().filter(|it| it.state != ApacheState::Stopped && !kept.contains(&&it.address));
        self.bridge.stop_first = surplus.map(|server| server.address.clone()).collect();
        self.bridge.stop_last = kept.get(needed - 1).map(|address| address.to_string());
        if self.is_holding() && is_fenced {
            if self.failing_proofs == 0 {
                (self.bridge.phase, self.bridge.cut_over) = (BridgePhase::Leading, None);
            } else {
                self.failing_proofs -= 1;
                self.progress(CutOverStep::GivenUp);
            }
        }
        if !self.is_holding() && matches!(self.bridge.phase, BridgePhase::Following | BridgePhase::Detached) {
            self.bridge.phase = if running.len() < needed { BridgePhase::Detached } else { BridgePhase::Following };
        }
    }

    fn stopped_pods(&self) -> Vec<String> {
        let pods = |step: &Step| match step {
            Step::StopPods(pods) => Some(pods.join(" ")),
            Step::StopLastPod(pod) => Some(format!("last {pod}")),
            _ => None,
        };
        self.taken.iter().filter_map(pods).collect()
    }

    fn assert_apache_is_as_it_was(&self) {
        let set = self.set.as_ref().unwrap();
        assert!(!set.is_marked && !set.has_gate && !set.updates_on_delete, "{set:?}");
        assert!(set.pods.values().all(|pod| *pod == PodState::Live), "{set:?}");
    }
}

const COMPLETE: Step = Step::Wait(Wait::Complete { running: Vec::new() });
const BRIDGED: Step = Step::Wait(Wait::Bridged { has_clients: false });

#[test]
fn a_stateful_set_is_stopped_in_the_order_that_the_leader_gives() {
    for (replicas, order) in [(3, ["zk-2", "last zk-1", "zk-0"]), (5, ["zk-3 zk-4", "last zk-2", "zk-0 zk-1"])] {
        let mut world = World::with_stateful_set(replicas);
        assert_eq!((world.run(), world.holds, world.set().replicas), (COMPLETE, 1, 0));
        assert_eq!(world.stopped_pods(), order);
    }
}

#[test]
fn nothing_is_touched_while_apache_has_clients_unless_they_are_allowed() {
    let mut world = World::with_stateful_set(3);
    world.bridge.servers[1].clients = Some(1);
    assert_eq!(world.run(), Step::Wait(Wait::Clients(vec![world.servers[1].address.clone()])));
    assert_eq!(world.taken, []);

    world.spec.allow_clients = true;
    assert_eq!(world.run(), COMPLETE);
}

#[test]
fn a_server_that_has_crashed_loses_its_pod_since_it_would_start_again() {
    let mut world = World::with_stateful_set(3);
    world.bridge.servers[1].state = ApacheState::Stopped;
    world.update_bridge();
    assert_eq!(world.run(), COMPLETE);
    assert_eq!(world.stopped_pods(), ["zk-1", "last zk-2", "zk-0"]);
}

#[test]
fn a_failed_proof_lets_apache_start_and_is_tried_again() {
    let mut world = World::with_stateful_set(3);
    world.failing_proofs = 2;
    assert_eq!((world.run(), world.holds), (COMPLETE, 3));
}

#[test]
fn after_too_many_failures_apache_is_left_as_it_was_until_the_spec_changes() {
    let mut world = World::with_stateful_set(3);
    world.failing_proofs = AUTOMATIC_ATTEMPTS;
    assert_eq!((world.run().reason(), world.holds), ("CutOverFailed", AUTOMATIC_ATTEMPTS));
    world.assert_apache_is_as_it_was();

    world.ask_for(DesiredPhase::CutOver);
    assert_eq!(world.run(), COMPLETE);
}

#[test]
fn going_back_before_any_step_ends_either_as_bridged_or_as_led() {
    let mut whole = World::with_stateful_set(3);
    whole.run();
    let mut outcomes = Vec::new();
    for next in &whole.taken {
        let mut world = World::with_stateful_set(3);
        world.run_until(|step| step == next);
        world.ask_for(DesiredPhase::Bridge);
        if world.run().reason() == "CuttingOver" {
            world.progress(CutOverStep::GivenUp);
        }
        let outcome = world.run();
        if outcome != COMPLETE {
            assert_eq!(outcome, BRIDGED, "before {next}");
            world.assert_apache_is_as_it_was();
        }
        outcomes.push(outcome);
    }
    outcomes.dedup();
    assert_eq!(outcomes, [BRIDGED, COMPLETE]);
}

#[test]
fn the_fence_stays_while_no_leader_can_say_how_the_cut_over_ended() {
    let mut world = World::with_stateful_set(3);
    world.run_until(|step| matches!(step, Step::ConfirmStopped(..)));
    world.has_leader = false;
    world.ask_for(DesiredPhase::Abort);
    assert_eq!((world.run(), world.set().has_gate), (Step::Wait(Wait::NoLeader), true));

    (world.has_leader, world.bridge.cut_over) = (true, None);
    assert_eq!(world.run(), Step::Wait(Wait::Aborted));
    world.assert_apache_is_as_it_was();

    world.ask_for(DesiredPhase::Bridge);
    assert_eq!(world.run(), BRIDGED);
}

#[test]
fn a_request_that_never_arrived_counts_as_a_failed_attempt() {
    let mut world = World::with_stateful_set(3);
    let Step::CutOver(attempt, _) = world.run_until(|step| matches!(step, Step::CutOver(..))) else { panic!() };
    world.record.attempt = Some(attempt);
    assert_eq!((world.run(), world.holds), (COMPLETE, 1));
    assert_eq!(world.record.attempt.unwrap().number, 2);
}

#[test]
fn the_last_voter_is_not_stopped_if_someone_has_removed_the_gate() {
    let mut world = World::with_stateful_set(3);
    world.run_until(|step| matches!(step, Step::StopLastPod(_)));
    world.set().has_gate = false;
    assert!(matches!(world.next(), Step::Wait(Wait::Holding(_))));
}

#[test]
fn apache_gets_its_spare_voter_back_if_the_cut_over_cannot_begin() {
    let mut world = World::with_stateful_set(3);
    world.run_until(|step| matches!(step, Step::CutOver(..)));
    world.bridge.servers[0].clients = Some(1);
    assert_eq!((world.run().reason(), world.set().has_gate), ("ClientsOnApache", true));

    world.now += PREPARATION_SECONDS + 1;
    assert_eq!((world.run().reason(), world.holds), ("ClientsOnApache", 0));
    world.assert_apache_is_as_it_was();
}

#[test]
fn the_gate_is_removed_at_once_if_apache_loses_its_bare_quorum() {
    let mut world = World::with_stateful_set(3);
    world.run_until(|step| matches!(step, Step::CutOver(..)));
    world.set().pods.insert("zk-1".into(), PodState::Terminating);
    world.pass_time();
    assert!(matches!(world.run_until(|step| matches!(step, Step::Begin(..))), Step::Begin(..)));
    assert_eq!((world.set().has_gate, world.bridge.phase, world.holds), (false, BridgePhase::Following, 0));
}

#[test]
fn a_refusal_is_reported_as_a_failure_once_it_has_lasted() {
    let mut world = World::with_listed_servers();
    world.bridge.servers[2].state = ApacheState::Stopped;
    world.run_until(|step| matches!(step, Step::CutOver(..)));
    let refusal = Some(Refusal { since: 0, message: "Apache has 5 voters".into() });
    world.record.attempt.as_mut().unwrap().stage = Stage::Preparing { refusal };
    assert!(matches!(world.next(), Step::CutOver(..)));

    world.now = REFUSAL_SECONDS + 1;
    assert_eq!(world.run(), Step::Wait(Wait::Failed { cause: "Apache has 5 voters".into(), must_restart: true }));
}

#[test]
fn another_clusters_fence_is_neither_used_nor_undone() {
    let mut world = World::with_stateful_set(3);
    (world.set().is_marked, world.set().has_gate, world.set().other_cluster) = (true, true, Some("other".into()));
    assert_eq!((world.run(), world.taken), (Step::Wait(Wait::FencedByOther("other".into())), vec![]));
}

#[test]
fn a_stateful_set_that_was_never_fenced_here_is_left_running() {
    let mut world = World::with_stateful_set(3);
    world.bridge.phase = BridgePhase::Leading;
    world.run();
    assert_eq!(world.taken, [Step::RecordLead]);
}

#[test]
fn a_reconfig_stops_no_pod_until_it_is_committed() {
    let mut world = World::with_stateful_set(3);
    world.spec.fence = FenceKind::Reconfig;
    assert_eq!(world.run_until(|step| *step == Step::RecordLead), Step::RecordLead);
    world.assert_apache_is_as_it_was();
    assert_eq!((world.run(), world.stopped_pods()), (COMPLETE, vec!["zk-0 zk-1 zk-2".into()]));
}

#[test]
fn listed_servers_are_stopped_by_a_person_who_is_told_which() {
    let mut world = World::with_listed_servers();
    let (first, last) = (vec!["c:2181".into()], Some("b:2181".into()));
    assert_eq!(world.run(), Step::Wait(Wait::StopFirst { first, last, hold_seconds: 10 }));
    world.bridge.servers[2].state = ApacheState::Stopped;
    assert_eq!(world.run(), Step::Wait(Wait::StopLast("b:2181".into())));
    world.bridge.servers[1].state = ApacheState::Stopped;
    assert_eq!(world.run(), Step::Wait(Wait::SteppingDown));

    world.bridge.servers[0].state = ApacheState::NotServing;
    assert_eq!(world.run(), Step::Wait(Wait::Complete { running: vec!["a:2181".into()] }));

    (world.now, world.bridge.servers[1].state) = (STEP_DOWN_SECONDS + 1, ApacheState::Leader);
    assert_eq!(world.run(), Step::Wait(Wait::ApacheLeads("b:2181".into())));
}

#[test]
fn writes_are_held_for_a_person_once_for_each_generation() {
    let mut world = World::with_listed_servers();
    world.bridge.servers[2].state = ApacheState::Stopped;
    world.run();
    world.progress(CutOverStep::GivenUp);
    assert_eq!((world.run().reason(), world.holds), ("CutOverFailed", 1));

    world.ask_for(DesiredPhase::CutOver);
    assert_eq!((world.run().reason(), world.holds), ("StopLastServer", 2));
}

#[test]
fn a_persons_word_counts_only_for_a_server_that_does_not_answer() {
    let mut world = World::with_listed_servers();
    world.servers[2].is_declared_stopped = true;
    assert_eq!(world.run().reason(), "StopServers");

    world.bridge.servers[2].state = ApacheState::Unreachable;
    assert_eq!((world.run().reason(), world.confirmed), ("StopLastServer", vec!["c:2181".into()]));
}
