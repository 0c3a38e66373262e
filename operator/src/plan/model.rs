//! A small Kubernetes and a small ZAB for the planner to act on. It fails the test at any call that does harm.

use std::collections::{BTreeMap, BTreeSet};

use quorate_admin::{Configuration, FeatureLevels, Follower, Role, Seat, State, Status, Zxid};

use super::{Call, Claim, Goal, Member, Observation, Pod, Restore, StatefulSet, Step, View, plan, quorum};
use crate::record::{MemberId, Record};
use crate::resources::min_available;

/// A revision whose pods never start.
pub const BAD: &str = "bad";
/// A revision whose pods speak only feature level 1. All others speak 2.
pub const OLD: &str = "old";
pub const ZONES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug, Default)]
pub struct Disk {
    pub id: String,
    pub ensemble: Option<String>,
    pub zxid: u64,
    pub configuration: Option<Configuration>,
    pub is_failing: bool,
    pub is_doubtful: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub claim: Option<Claim>,
    pub disk: Disk,
    pub set: Option<StatefulSet>,
    pub pod: Option<Pod>,
    pub is_down: bool,
}

#[derive(Clone, Debug)]
pub struct Ensemble {
    pub id: String,
    pub configuration: Configuration,
    pub leader: Option<MemberId>,
    pub epoch: u32,
    pub level: u16,
    pub zxid: u64,
}

#[derive(Debug, Default)]
pub struct World {
    pub goal: Goal,
    pub record: Option<Record>,
    pub machines: BTreeMap<MemberId, Machine>,
    pub ensemble: Option<Ensemble>,
    pub restore: Option<Restore>,
    pub taken: Vec<Step>,
    budget: Option<BTreeSet<MemberId>>,
    names: u32,
}

impl Machine {
    fn answers(&self) -> bool {
        !self.is_down && self.pod.as_ref().is_some_and(|pod| pod.revision != BAD && !pod.deleting)
    }

    fn highest_level(&self) -> u16 {
        if self.pod.as_ref().is_some_and(|pod| pod.revision == OLD) { 1 } else { 2 }
    }

    fn runs(&self) -> bool {
        self.answers() && !self.disk.is_failing
    }
}

impl World {
    pub fn new(voters: usize, zones: &[&str]) -> Self {
        let zones = zones.iter().map(|zone| zone.to_string()).collect();
        Self { goal: Goal { voters, zones, revision: "first".into(), ..Goal::default() }, ..Self::default() }
    }

    pub fn settled(voters: usize, zones: &[&str]) -> Self {
        let mut world = Self::new(voters, zones);
        assert_eq!(world.run(), Step::Idle);
        world.taken.clear();
        world
    }

    /// Lets the operator work until it can do no more, and returns what it then says.
    pub fn run(&mut self) -> Step {
        let mut waits = 0;
        for _ in 0..1000 {
            self.tick();
            let step = self.plan();
            waits = if step.calls().is_empty() { waits + 1 } else { 0 };
            if waits == 4 {
                return step;
            }
            step.calls().into_iter().for_each(|call| self.make_harmlessly(call));
            self.taken.extend((waits == 0).then_some(step));
        }
        panic!("the operator never rests: {:#?}", &self.taken[self.taken.len() - 6..]);
    }

    pub fn plan(&self) -> Step {
        plan(&self.goal, &self.observe())
    }

    pub fn offer(&self) -> Option<super::Offer> {
        super::recovery_offer(&View::new(&self.goal, &self.observe())?)
    }

    pub fn machine(&mut self, id: MemberId) -> &mut Machine {
        self.machines.entry(id).or_default()
    }

    pub fn leader(&self) -> Option<MemberId> {
        self.ensemble.as_ref()?.leader
    }

    fn seats(&self) -> &[Seat] {
        self.ensemble.as_ref().map_or(&[], |ensemble| &ensemble.configuration.members)
    }

    pub fn seated(&self, role: Role) -> BTreeSet<MemberId> {
        self.seats().iter().filter(|seat| seat.role == role).map(|seat| seat.id).collect()
    }

    /// The voters that run on the disk that their seat names.
    pub fn able(&self) -> BTreeSet<MemberId> {
        let is_able = |seat: &&Seat| {
            let machine = self.machines.get(&seat.id).filter(|machine| machine.runs() && !machine.disk.is_doubtful);
            seat.role == Role::Voter && machine.is_some_and(|machine| seat.disk.as_ref() == Some(&machine.disk.id))
        };
        self.seats().iter().filter(is_able).map(|seat| seat.id).collect()
    }

    fn has_quorum(&self) -> bool {
        self.able().len() >= quorum(self.seated(Role::Voter).len())
    }

    pub fn voters_by_zone(&self) -> Vec<usize> {
        let zones: Vec<_> =
            self.seated(Role::Voter).iter().map(|id| self.machines[id].claim.clone().unwrap().zone).collect();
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
        for machine in self.machines.values_mut() {
            if machine.pod.take_if(|pod| pod.deleting || machine.set.is_none()).is_some() {
                continue;
            }
            machine.claim.take_if(|claim| claim.deleting && machine.pod.is_none());
            if let (Some(set), Some(claim), None) = (&machine.set, &mut machine.claim, &machine.pod) {
                machine.pod = Some(Pod { revision: set.revision.clone(), ready: false, deleting: false });
                claim.bound = true;
            }
        }
        self.machines.retain(|_, machine| machine.claim.is_some() || machine.set.is_some() || machine.pod.is_some());
        self.elect();
        let Some(ensemble) = self.ensemble.as_mut().filter(|ensemble| ensemble.leader.is_some()) else { return };
        ensemble.zxid += 1;
        self.goal.was_founded = true;
        for index in 0..ensemble.configuration.members.len() {
            let seat = &mut ensemble.configuration.members[index];
            let Some(Machine { disk, .. }) = self.machines.get_mut(&seat.id).filter(|it| it.runs()) else { continue };
            if *disk.ensemble.get_or_insert_with(|| ensemble.id.clone()) == ensemble.id {
                seat.disk = Some(disk.id.clone());
                (disk.zxid, disk.is_doubtful) = (ensemble.zxid, false);
                disk.configuration = Some(ensemble.configuration.clone());
            }
        }
    }

    pub fn elect(&mut self) {
        let able = if self.has_quorum() { self.able() } else { BTreeSet::new() };
        let Some(ensemble) = &mut self.ensemble else { return };
        let rank = |id: &MemberId| (ensemble.configuration.preferred.contains(id), ensemble.leader == Some(*id));
        let leader = able.into_iter().max_by_key(rank);
        ensemble.epoch += u32::from(leader.is_some() && leader != ensemble.leader);
        ensemble.leader = leader;
    }

    pub fn serves(&self, id: MemberId) -> bool {
        let (Some(ensemble), machine) = (&self.ensemble, &self.machines[&id]) else { return false };
        let is_level = machine.disk.ensemble.as_ref() == Some(&ensemble.id) && machine.disk.zxid == ensemble.zxid;
        ensemble.leader.is_some() && machine.runs() && is_level && self.seats().iter().any(|seat| seat.id == id)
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
            doubtful: disk.is_doubtful,
            feature_levels: Some(FeatureLevels {
                current: self.ensemble.as_ref().map_or(1, |ensemble| ensemble.level),
                highest: self.machines[&id].highest_level(),
            }),
            ..Status::default()
        };
        if let Some(ensemble) = self.ensemble.as_ref().filter(|_| self.serves(id)) {
            (status.serving, status.leader, status.epoch) = (true, ensemble.leader, ensemble.epoch);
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
            pod: machine.pod.clone().map(|pod| Pod { ready: self.serves(id), ..pod }),
            status: machine.answers().then(|| self.status(id)),
        };
        Observation {
            record: self.record.clone(),
            members: self.machines.iter().map(|(id, machine)| (*id, member(*id, machine))).collect(),
            budget: self.budget.clone(),
            restore: self.restore,
            zones: ZONES.map(String::from).into(),
        }
    }

    /// For a call that follows its observation with no failure in between.
    pub fn make_harmlessly(&mut self, call: Call) {
        let (voters, able, had_quorum) = (self.seated(Role::Voter), self.able(), self.has_quorum());
        self.make(call);
        if had_quorum && voters.len() > 1 {
            assert!(self.has_quorum(), "{call:?} broke the quorum");
        }
        if had_quorum && matches!(call, Call::EvictPod(_) | Call::DeletePod(_)) && self.able() != able {
            assert_eq!(able, voters, "{call:?} stopped a voter while another was down");
        }
    }

    pub fn make(&mut self, call: Call) {
        match call {
            Call::Save(record) => self.record = Some(record.clone()),
            Call::CreateClaim(id) => {
                let enrolled = self.record.as_ref().unwrap().roster[&id].clone();
                let (role, zone) = (enrolled.role, enrolled.zone);
                let claim = Claim { role, zone, bound: false, deleting: false, unusable: false, abandoned: false };
                assert!(self.machine(id).claim.replace(claim).is_none());
                self.wipe(id);
            }
            Call::AbandonClaim(id) => self.machine(id).claim.iter_mut().for_each(|claim| claim.abandoned = true),
            Call::DeleteClaim(id) => {
                assert!(self.seats().iter().all(|seat| seat.id != id), "the volume of seated member {id} was deleted");
                self.machine(id).claim.iter_mut().for_each(|claim| claim.deleting = true);
            }
            Call::ApplySet(id) => {
                self.machine(id).set = Some(StatefulSet { revision: self.goal.revision.clone(), running: true });
            }
            Call::DeleteSet(id) => {
                self.machine(id).set = None;
                self.make(Call::DeletePod(id));
            }
            Call::EvictPod(id) => {
                let covered = self.budget.clone().unwrap_or_default();
                let ready = covered.iter().filter(|id| self.machines.contains_key(id) && self.serves(**id)).count();
                if !covered.contains(&id) || ready > min_available(covered.len()) {
                    self.make(Call::DeletePod(id));
                }
            }
            Call::DeletePod(id) => self.machine(id).pod.iter_mut().for_each(|pod| pod.deleting = true),
            Call::UnlabelPod(id) => self.machine(id).pod = None,
            Call::ApplyBudget(voters) => self.budget = Some(voters.clone()),
            Call::CreateRestoreJob(_) => self.restore = Some(Restore::Running),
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
                if self.leader() == Some(from) && self.able().contains(&to) {
                    let ensemble = self.ensemble.as_mut().unwrap();
                    (ensemble.leader, ensemble.epoch) = (Some(to), ensemble.epoch + 1);
                }
            }
            Call::RaiseLevel { level, .. } => {
                let mut machines = self.seats().iter().map(|seat| &self.machines[&seat.id]);
                assert!(machines.all(|machine| machine.highest_level() >= level), "a member does not speak {level}");
                self.ensemble.as_mut().unwrap().level = level;
            }
            Call::Recover { survivor, .. } => {
                let may_return =
                    |id: &&MemberId| **id != survivor && self.machines.get(id).is_some_and(|it| it.set.is_some());
                let voters = self.seated(Role::Voter);
                let is_clean = |id: &&MemberId| !self.machines[*id].disk.is_doubtful;
                let remaining = voters.iter().filter(may_return).filter(is_clean).count();
                assert!(remaining < quorum(voters.len()), "the old ensemble could come back");
                self.found(survivor, &[(survivor, Role::Voter)].into(), &[]);
            }
            Call::Reset { member, .. } => self.wipe(member),
        }
        self.elect();
    }

    fn configuration(&self, members: &BTreeMap<MemberId, Role>, preferred: &[MemberId]) -> Configuration {
        let seat = |(&id, &role): (&MemberId, &Role)| {
            let disk = self.seats().iter().find(|seat| seat.id == id).and_then(|seat| seat.disk.clone());
            Seat { id, address: String::new(), role, disk }
        };
        Configuration { members: members.iter().map(seat).collect(), preferred: preferred.into(), ..Default::default() }
    }

    fn found(&mut self, founder: MemberId, members: &BTreeMap<MemberId, Role>, preferred: &[MemberId]) {
        let (id, mut configuration) = (self.name(), self.configuration(members, preferred));
        let zxid = self.machines[&founder].disk.zxid + 1000;
        for seat in &mut configuration.members {
            seat.disk = Some(self.machines[&seat.id].disk.id.clone());
        }
        let disk = &mut self.machine(founder).disk;
        (disk.ensemble, disk.zxid, disk.is_doubtful) = (Some(id.clone()), zxid, false);
        disk.configuration = Some(configuration.clone());
        let highest = self.machines[&founder].highest_level().min(self.goal.feature_level.unwrap_or(u16::MAX));
        let level = self.ensemble.as_ref().map_or(highest, |recovered| recovered.level);
        self.ensemble = Some(Ensemble { id, configuration, leader: None, epoch: 0, level, zxid });
    }
}
