//! A small model of Kubernetes and of an ensemble, for the planner's tests. Any harmful call fails the test.

pub mod in_place;

use std::collections::{BTreeMap, BTreeSet};

use quorate_admin::{
    Bridge, BridgePhase, Configuration, FeatureLevels, Follower, QuorumServer, Role, State, Status, Zxid,
};

use self::in_place::Container;
use super::{
    COPIED, Call, Claim, ClusterState, Desired, ImageCheck, Keeper, Member, Observation, Pod, Restore, StatefulSet,
    Step, is_cut_off, plan, quorum,
};
use crate::record::{MemberId, Record};

/// A revision, or a layout, whose pods never start.
pub const BAD: &str = "bad";
/// A revision whose pods support only feature level 1. All others support 2.
pub const OLD: &str = "old";
pub const ZONES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug, Default)]
pub struct Disk {
    pub id: String,
    pub ensemble: Option<String>,
    pub zxid: u64,
    pub configuration: Option<Configuration>,
    pub is_failing: bool,
    pub maybe_stale: bool,
    /// It was copied from another namespace, so its member takes part in nothing.
    pub is_copy: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub claim: Option<Claim>,
    pub disk: Disk,
    pub set: Option<StatefulSet>,
    pub pod: Option<Pod>,
    template: Pod,
    pub container: Container,
    pub is_cordoned: bool,
    pub is_down: bool,
    /// Its node is silent, so its pod neither changes nor goes.
    pub is_dark: bool,
    pinned_zone: Option<String>,
    pod_zone: Option<String>,
    pub volume_zone: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Ensemble {
    pub id: String,
    pub configuration: Configuration,
    pub leader: Option<MemberId>,
    pub epoch: u32,
    pub level: u16,
    pub zxid: u64,
    /// The end of the log that it began with.
    pub founded_from: u64,
}

#[derive(Debug, Default)]
pub struct World {
    pub desired: Desired,
    pub record: Option<Record>,
    pub machines: BTreeMap<MemberId, Machine>,
    pub ensemble: Option<Ensemble>,
    pub restore: Option<Restore>,
    pub executed: Vec<Step>,
    /// The zones that have no node.
    pub absent_zones: BTreeSet<&'static str>,
    /// The zone whose nodes have no room.
    pub full_zone: Option<&'static str>,
    /// Where a storage class that binds at once puts every volume.
    pub binding_zone: Option<&'static str>,
    pub has_copied_certificate: bool,
    /// The members work together, but have no link to Apache and so serve nobody.
    pub is_detached: bool,
    /// The spec's settings.
    pub settings: String,
    /// Kubelets do not refresh zoo.cfg.
    pub are_files_late: bool,
    pub refuses_keepers: bool,
    /// With the revision that it was made for.
    pub image_check: Option<(ImageCheck, String)>,
    /// The pods that the budget counts as disrupted, and for how many ticks they have not been.
    pub reservations: BTreeMap<MemberId, u32>,
    has_reservation_failed: bool,
    budget: Option<BTreeSet<MemberId>>,
    names: u32,
}

impl Machine {
    fn answers(&self) -> bool {
        let has_started = |pod: &Pod| {
            ![BAD, COPIED].contains(&pod.revision.as_str())
                && pod.layout.as_deref() != Some(BAD)
                && !pod.deleting
                && !pod.unschedulable_past_deadline
                && self.container.runs()
        };
        !self.is_down && !self.is_dark && !self.is_misplaced() && self.pod.as_ref().is_some_and(has_started)
    }

    fn is_misplaced(&self) -> bool {
        self.pod_zone.as_ref().zip(self.volume_zone.as_ref()).is_some_and(|(pod, volume)| pod != volume)
    }

    fn highest_level(&self) -> u16 {
        if self.pod.as_ref().is_some_and(|pod| pod.revision == OLD) { 1 } else { 2 }
    }

    fn runs(&self) -> bool {
        self.answers() && !self.disk.is_failing && !self.disk.is_copy
    }
}

impl World {
    pub fn new(voters: usize, zones: &[&str]) -> Self {
        let zones = zones.iter().map(|zone| zone.to_string()).collect();
        Self { desired: Desired { voters, zones, revision: "first".into(), ..Desired::default() }, ..Self::default() }
    }

    pub fn settled(voters: usize, zones: &[&str]) -> Self {
        let mut world = Self::new(voters, zones);
        assert_eq!(world.run(), Step::Idle);
        world.executed.clear();
        world
    }

    /// Runs the planner until it has nothing more to execute, and returns its last step.
    pub fn run(&mut self) -> Step {
        let mut waits = 0;
        for _ in 0..1000 {
            self.tick();
            let step = self.plan();
            waits = if step.calls().is_empty() { waits + 1 } else { 0 };
            if waits == 4 {
                return step;
            }
            step.calls().into_iter().for_each(|call| self.execute_checked(call));
            self.executed.extend((waits == 0).then_some(step));
        }
        panic!("the operator never finishes: {:#?}", &self.executed[self.executed.len() - 6..]);
    }

    pub fn plan(&self) -> Step {
        plan(&self.desired, &self.observe())
    }

    pub fn offer(&self) -> Option<super::recovery::Offer> {
        super::recovery_offer(&ClusterState::new(&self.desired, &self.observe())?)
    }

    pub fn next_to_go(&self) -> BTreeSet<MemberId> {
        ClusterState::new(&self.desired, &self.observe()).as_ref().map(super::next_to_go).unwrap_or_default()
    }

    pub fn machine(&mut self, id: MemberId) -> &mut Machine {
        self.machines.entry(id).or_default()
    }

    pub fn leader(&self) -> Option<MemberId> {
        self.ensemble.as_ref()?.leader
    }

    fn servers(&self) -> &[QuorumServer] {
        self.ensemble.as_ref().map_or(&[], |ensemble| &ensemble.configuration.members)
    }

    pub fn configured(&self, role: Role) -> BTreeSet<MemberId> {
        self.servers().iter().filter(|server| server.role == role).map(|server| server.id).collect()
    }

    /// The voters that run on the disk that the configuration records for them.
    pub fn eligible(&self) -> BTreeSet<MemberId> {
        let is_eligible = |server: &&QuorumServer| {
            let machine = self.machines.get(&server.id).filter(|machine| machine.runs() && !machine.disk.maybe_stale);
            server.role == Role::Voter && machine.is_some_and(|machine| server.disk.as_ref() == Some(&machine.disk.id))
        };
        self.servers().iter().filter(is_eligible).map(|server| server.id).collect()
    }

    fn has_quorum(&self) -> bool {
        self.eligible().len() >= quorum(self.configured(Role::Voter).len())
    }

    pub fn voters_by_zone(&self) -> Vec<usize> {
        let zones: Vec<_> =
            self.configured(Role::Voter).iter().map(|id| self.machines[id].volume_zone.clone()).collect();
        ZONES.iter().map(|zone| zones.iter().filter(|it| it.as_deref() == Some(zone)).count()).collect()
    }

    fn name(&mut self) -> String {
        self.names += 1;
        self.names.to_string()
    }

    pub fn wipe(&mut self, id: MemberId) {
        self.machine(id).disk = Disk { id: self.name(), ..Disk::default() };
    }

    /// What Kubernetes and the members do by themselves.
    pub fn tick(&mut self) {
        self.tick_in_place();
        for machine in self.machines.values_mut().filter(|machine| !machine.is_dark) {
            if machine.pod.take_if(|pod| pod.deleting || machine.set.is_none()).is_some() {
                continue;
            }
            machine.claim.take_if(|claim| claim.deleting && machine.pod.is_none());
            if let (Some(set), Some(claim), None) = (&machine.set, &mut machine.claim, &machine.pod) {
                machine.pod_zone = machine.pinned_zone.clone();
                let unschedulable_past_deadline =
                    self.full_zone.is_some() && self.full_zone == machine.pod_zone.as_deref();
                machine.pod = Some(Pod {
                    revision: set.revision.clone(),
                    unschedulable_past_deadline,
                    ..machine.template.clone()
                });
                machine.container = Container::of(&machine.template);
                if !unschedulable_past_deadline && !std::mem::replace(&mut claim.bound, true) {
                    let any = ZONES.into_iter().find(|zone| !self.absent_zones.contains(zone));
                    let zone = self.binding_zone.or(machine.pod_zone.as_deref()).or(any);
                    machine.volume_zone = zone.or(Some(ZONES[0])).map(String::from);
                }
            }
        }
        self.machines.retain(|_, machine| machine.claim.is_some() || machine.set.is_some() || machine.pod.is_some());
        self.elect();
        let Some(ensemble) = self.ensemble.as_mut().filter(|ensemble| ensemble.leader.is_some()) else { return };
        ensemble.zxid += 1;
        self.desired.was_founded = true;
        for index in 0..ensemble.configuration.members.len() {
            let server = &mut ensemble.configuration.members[index];
            let Some(Machine { disk, .. }) = self.machines.get_mut(&server.id).filter(|it| it.runs()) else { continue };
            if *disk.ensemble.get_or_insert_with(|| ensemble.id.clone()) == ensemble.id {
                server.disk = Some(disk.id.clone());
                (disk.zxid, disk.maybe_stale) = (ensemble.zxid, false);
                disk.configuration = Some(ensemble.configuration.clone());
            }
        }
    }

    pub fn darken(&mut self, id: MemberId) {
        let serves = self.serves(id);
        let machine = self.machine(id);
        if !std::mem::replace(&mut machine.is_dark, true) {
            machine.pod.iter_mut().for_each(|pod| pod.ready = serves);
        }
        self.elect();
    }

    /// What `crate::endpoints` does about members that do not answer it, whether or not they serve.
    pub fn probe(&mut self, hidden: &[MemberId]) {
        let (answering, silent): (Vec<_>, Vec<_>) =
            self.machines.keys().copied().partition(|id| self.machines[id].answers() && !hidden.contains(id));
        let statuses: Vec<_> = answering.into_iter().map(|id| self.status(id)).collect();
        for id in silent.into_iter().filter(|id| is_cut_off(*id, &Vec::from_iter(&statuses))) {
            assert!(!self.serves(id), "member {id} was taken out of the Service although it serves");
            self.machine(id).pod.iter_mut().for_each(|pod| pod.ready = false);
        }
    }

    pub fn is_endpoint(&self, id: MemberId) -> bool {
        let machine = &self.machines[&id];
        (self.serves(id) && !self.is_detached) || (machine.is_dark && machine.pod.as_ref().is_some_and(|pod| pod.ready))
    }

    /// Becomes what a tool like Velero would make of it in another namespace.
    pub fn copy(&mut self, with_workloads: bool) {
        (self.has_copied_certificate, self.desired.was_founded, self.budget) = (true, false, None);
        for machine in self.machines.values_mut() {
            machine.disk.is_copy = machine.disk.configuration.is_some();
            (machine.is_down, machine.is_dark) = (false, false);
            machine.set =
                machine.set.take().filter(|_| with_workloads).map(|it| StatefulSet { revision: COPIED.into(), ..it });
            machine.pod = machine
                .pod
                .take()
                .filter(|_| with_workloads)
                .map(|_| Pod { revision: COPIED.into(), ..machine.template.clone() });
        }
        self.elect();
    }

    pub fn elect(&mut self) {
        let eligible = if self.has_quorum() { self.eligible() } else { BTreeSet::new() };
        let Some(ensemble) = &mut self.ensemble else { return };
        let rank = |id: &MemberId| (ensemble.configuration.preferred.contains(id), ensemble.leader == Some(*id));
        let leader = eligible.into_iter().max_by_key(rank);
        ensemble.epoch += u32::from(leader.is_some() && leader != ensemble.leader);
        ensemble.leader = leader;
    }

    pub fn serves(&self, id: MemberId) -> bool {
        let (Some(ensemble), machine) = (&self.ensemble, &self.machines[&id]) else { return false };
        let is_caught_up = machine.disk.ensemble.as_ref() == Some(&ensemble.id) && machine.disk.zxid == ensemble.zxid;
        ensemble.leader.is_some()
            && machine.runs()
            && is_caught_up
            && self.servers().iter().any(|server| server.id == id)
    }

    fn status(&self, id: MemberId) -> Status {
        let disk = &self.machines[&id].disk;
        let mut status = Status {
            id,
            disk: disk.id.clone(),
            ensemble: disk.ensemble.clone(),
            last_zxid: Zxid(disk.zxid),
            configuration: disk.configuration.clone(),
            disk_trouble: disk.is_failing.then(|| "full".into()),
            doubtful: disk.maybe_stale,
            process: self.machines[&id].container.process(),
            feature_levels: Some(FeatureLevels {
                current: self.ensemble.as_ref().map_or(1, |ensemble| ensemble.level),
                highest: self.machines[&id].highest_level(),
            }),
            ..Status::default()
        };
        if let Some(ensemble) = self.ensemble.as_ref().filter(|_| self.serves(id)) {
            (status.serving, status.leader, status.epoch) = (!self.is_detached, ensemble.leader, ensemble.epoch);
            status.bridge = self.is_detached.then(|| Bridge { phase: BridgePhase::Detached, ..Bridge::default() });
            status.state = if ensemble.leader == Some(id) { State::Leading } else { State::Following };
            status.configuration = Some(ensemble.configuration.clone());
            let followers = self.machines.iter().filter(|(other, _)| **other != id && self.serves(**other));
            let follower = |(&id, machine): (&MemberId, &Machine)| Follower {
                id,
                disk: machine.disk.id.clone(),
                acked_zxid: Zxid(ensemble.zxid),
                caught_up: true,
            };
            status.followers = followers.map(follower).collect();
        }
        status
    }

    fn observe(&self) -> Observation {
        let member = |id, machine: &Machine| Member {
            claim: machine.claim.clone(),
            set: machine.set.clone(),
            pod: machine.pod.clone().map(|pod| Pod {
                ready: self.is_endpoint(id),
                restart: machine.restart_stage(),
                ..pod
            }),
            is_cordoned: machine.is_cordoned,
            is_held_by_budget: self.is_held_by_budget(id),
            status: machine.answers().then(|| self.status(id)),
            holds_copy: machine.answers() && machine.disk.is_copy,
            node_zone: machine.volume_zone.clone().filter(|_| machine.pod.is_some() && !machine.is_misplaced()),
            volume_zone: machine.volume_zone.clone().filter(|_| machine.pod.is_some() && machine.is_misplaced()),
        };
        Observation {
            record: self.record.clone(),
            members: self.machines.iter().map(|(id, machine)| (*id, member(*id, machine))).collect(),
            budget: self.budget.clone(),
            restore: self.restore,
            image_check: self.observe_image_check(),
            zones: ZONES.into_iter().filter(|zone| !self.absent_zones.contains(zone)).map(String::from).collect(),
            has_copied_certificate: self.has_copied_certificate,
        }
    }

    /// For a call that follows its observation with no failure in between.
    pub fn execute_checked(&mut self, call: Call) {
        let (voters, eligible, had_quorum) = (self.configured(Role::Voter), self.eligible(), self.has_quorum());
        self.execute(call);
        if had_quorum && voters.len() > 1 {
            assert!(self.has_quorum(), "{call:?} broke the quorum");
        }
        let stops_now = matches!(call, Call::EvictPod(_) | Call::DeletePod(_) | Call::RestartProcess(_))
            && self.eligible() != eligible;
        if had_quorum && (stops_now || matches!(call, Call::UpdatePod { with_image: true, .. })) {
            assert_eq!(eligible, voters, "{call:?} stopped a voter while another was down");
        }
    }

    pub fn execute(&mut self, call: Call) {
        match call {
            Call::SaveRecord(record) => self.record = Some(record.clone()),
            Call::CreateClaim(id) => {
                let entry = self.record.as_ref().unwrap().roster[&id].clone();
                let (role, zone) = (entry.role, entry.zone);
                let claim = Claim { role, zone, bound: false, deleting: false, unusable: false, abandoned: false };
                assert!(self.machine(id).claim.replace(claim).is_none());
                self.machine(id).volume_zone = None;
                self.wipe(id);
            }
            Call::AbandonClaim(id) => self.machine(id).claim.iter_mut().for_each(|claim| claim.abandoned = true),
            Call::DeleteClaim(id) => {
                assert!(
                    self.servers().iter().all(|server| server.id != id),
                    "the volume of configured member {id} was deleted"
                );
                self.machine(id).claim.iter_mut().for_each(|claim| claim.deleting = true);
            }
            Call::ApplyStatefulSet(id) => {
                assert!(!self.has_copied_certificate, "member {id} was started with the original's certificate");
                let entry = self.record.as_ref().and_then(|record| record.roster.get(&id));
                self.machine(id).pinned_zone = entry.and_then(|entry| entry.actual_zone().clone());
                self.machine(id).template = self.template();
                self.machine(id).set = Some(StatefulSet { revision: self.desired.revision.clone(), running: true });
            }
            Call::DeleteStatefulSet(id) => {
                self.machine(id).set = None;
                self.execute(Call::DeletePod(id));
            }
            Call::EvictPod(id) => {
                self.drain(id);
            }
            Call::CreateImageCheck(id) => self.check_image(id),
            Call::DeleteImageCheck => self.image_check = None,
            Call::StartKeeper(id) => self.machine(id).pod.iter_mut().for_each(|pod| pod.keeper = Keeper::Starting),
            Call::ReserveBudget(id) => self.reserve_budget(id),
            Call::ReleaseBudget(id) => drop(self.reservations.remove(&id)),
            Call::UpdatePod { member, with_image } => self.update_pod(member, with_image),
            Call::RestartProcess(id) => self.restart_process(id),
            Call::UnmarkPod(id) => self.machine(id).pod.iter_mut().for_each(|pod| pod.restart = None),
            Call::DeletePod(id) => self.machine(id).pod.iter_mut().for_each(|pod| {
                assert!(!pod.initializing, "the pod of member {id} was deleted while its volume was being filled");
                pod.deleting = true;
            }),
            Call::UnlabelPod(id) => self.machine(id).pod = None,
            Call::ApplyDisruptionBudget(voters) => self.budget = Some(voters.clone()),
            Call::CreateRestoreJob(_) => self.restore = Some(Restore::Running),
            Call::StopRestoreJob => self.restore = Some(Restore::Done),
            Call::DeleteRestoreJob => self.restore = None,
            Call::Found { founder, members, preferred, .. } => {
                assert!(self.ensemble.is_none(), "a second ensemble was founded");
                self.found(founder, members, preferred);
            }
            Call::ChangeMembers { leader, from_version, members, preferred } => {
                let is_leader = self.leader() == Some(leader);
                let configuration = self.configuration(members, preferred);
                let ensemble = self.ensemble.as_mut().unwrap();
                if is_leader && ensemble.configuration.version == from_version {
                    ensemble.configuration = configuration;
                    ensemble.configuration.version = Zxid(from_version.0 + 1);
                }
            }
            Call::HandOver { from, to } => {
                if self.leader() == Some(from) && self.eligible().contains(&to) {
                    let ensemble = self.ensemble.as_mut().unwrap();
                    (ensemble.leader, ensemble.epoch) = (Some(to), ensemble.epoch + 1);
                }
            }
            Call::RaiseLevel { level, .. } => {
                let mut machines = self.servers().iter().map(|server| &self.machines[&server.id]);
                assert!(machines.all(|machine| machine.highest_level() >= level), "a member does not support {level}");
                self.ensemble.as_mut().unwrap().level = level;
            }
            Call::Recover { survivor, .. } => {
                let may_return =
                    |id: &&MemberId| **id != survivor && self.machines.get(id).is_some_and(|it| it.set.is_some());
                let voters = self.configured(Role::Voter);
                let is_clean =
                    |id: &&MemberId| !self.machines[*id].disk.maybe_stale && !self.machines[*id].disk.is_copy;
                let remaining = voters.iter().filter(may_return).filter(is_clean).count();
                assert!(remaining < quorum(voters.len()), "the old ensemble could come back");
                self.found(survivor, &[(survivor, Role::Voter)].into(), &[]);
            }
            Call::Reset { member, .. } => self.wipe(member),
        }
        self.elect();
    }

    fn configuration(&self, members: &BTreeMap<MemberId, Role>, preferred: &[MemberId]) -> Configuration {
        let server = |(&id, &role): (&MemberId, &Role)| {
            let disk = self.servers().iter().find(|server| server.id == id).and_then(|server| server.disk.clone());
            QuorumServer { id, address: String::new(), role, disk }
        };
        Configuration {
            members: members.iter().map(server).collect(),
            preferred: preferred.into(),
            ..Default::default()
        }
    }

    fn found(&mut self, founder: MemberId, members: &BTreeMap<MemberId, Role>, preferred: &[MemberId]) {
        let (id, mut configuration) = (self.name(), self.configuration(members, preferred));
        let zxid = self.machines[&founder].disk.zxid + 1000;
        for server in &mut configuration.members {
            server.disk = Some(self.machines[&server.id].disk.id.clone());
        }
        let disk = &mut self.machine(founder).disk;
        (disk.ensemble, disk.zxid, disk.maybe_stale, disk.is_copy) = (Some(id.clone()), zxid, false, false);
        disk.configuration = Some(configuration.clone());
        let highest = self.machines[&founder].highest_level().min(self.desired.feature_level.unwrap_or(u16::MAX));
        let level = self.ensemble.as_ref().map_or(highest, |recovered| recovered.level);
        self.ensemble =
            Some(Ensemble { id, configuration, leader: None, epoch: 0, level, zxid, founded_from: zxid - 1000 });
    }
}
