//! Members joined by an instant network, with the faults that a scenario may ask for.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use quorate_zab::*;

use crate::disk::Disk;

pub const FAILURE_TIMEOUT_MS: u64 = 1_000;

pub struct Ensemble {
    pub now: Time,
    pub members: BTreeMap<MemberId, Member>,
    /// Directed links on which nothing arrives.
    cuts: BTreeSet<(MemberId, MemberId)>,
    /// Each end of a stream, to its other end.
    streams: BTreeMap<(MemberId, StreamId), (MemberId, StreamId)>,
    serial: u64,
}

pub struct Member {
    pub settings: Settings,
    pub zab: Option<Zab>,
    pub disk: Disk,
    /// Its disk completes nothing.
    pub stalled: bool,
    pub delivered: Vec<String>,
    pub events: Vec<Event>,
}

pub fn membership(voters: impl IntoIterator<Item = u64>) -> Membership {
    let address = |id| Address { host: format!("host{id}"), quorum_port: 2888, election_port: 3888, client: None };
    let servers = voters
        .into_iter()
        .map(|id| (MemberId(id), QuorumServer { address: address(id), role: Role::Voter, disk: None }));
    Membership { members: servers.collect(), ..Default::default() }
}

pub fn standalone() -> Membership {
    let mut file = membership([1]);
    file.members.values_mut().for_each(|server| server.address = Address::default());
    file
}

fn text(entry: Entry) -> Option<String> {
    let Body::Payload(payload) = entry.body else { return None };
    Some(String::from_utf8(payload.into()).unwrap())
}

impl Ensemble {
    /// None of the members is started.
    pub fn new(size: u64, tune: impl Fn(&mut Settings)) -> Self {
        let mut ensemble =
            Self { now: Time(0), members: BTreeMap::new(), cuts: BTreeSet::new(), streams: BTreeMap::new(), serial: 0 };
        for id in 1..=size {
            let mut settings = Settings::new(MemberId(id), membership(1..=size));
            tune(&mut settings);
            ensemble.add(settings);
        }
        ensemble
    }

    pub fn settled(size: u64) -> Self {
        Self::settled_with(size, |_| {})
    }

    pub fn settled_with(size: u64, tune: impl Fn(&mut Settings)) -> Self {
        let mut ensemble = Self::new(size, tune);
        ensemble.start_all();
        ensemble.await_leader();
        ensemble
    }

    fn add(&mut self, settings: Settings) {
        let disk = self.new_disk();
        let member = Member { settings, zab: None, disk, stalled: false, delivered: Vec::new(), events: Vec::new() };
        self.members.insert(member.settings.id, member);
    }

    /// Starts an empty member that waits to be added to an ensemble.
    pub fn add_joiner(&mut self, id: u64) -> MemberId {
        self.add(Settings { founding: Founding::Explicit, ..Settings::new(MemberId(id), membership([id])) });
        self.start(MemberId(id));
        MemberId(id)
    }

    fn new_disk(&mut self) -> Disk {
        self.serial += 1;
        Disk::new(Identity { disk: DiskId(self.serial), replaces: None, lost_data: false })
    }

    pub fn ids(&self) -> Vec<MemberId> {
        self.members.keys().copied().collect()
    }

    pub fn member(&mut self, id: MemberId) -> &mut Member {
        self.members.get_mut(&id).unwrap()
    }

    pub fn zab(&mut self, id: MemberId) -> &mut Zab {
        self.member(id).zab.as_mut().unwrap()
    }

    pub fn status(&self, id: MemberId) -> Status {
        self.members[&id].zab.as_ref().unwrap().status()
    }

    pub fn delivered(&self, id: MemberId) -> &[String] {
        &self.members[&id].delivered
    }

    pub fn saw(&self, id: MemberId, event: &Event) -> bool {
        self.members[&id].events.contains(event)
    }

    pub fn start_all(&mut self) {
        for id in self.ids() {
            self.start(id);
        }
    }

    pub fn start(&mut self, id: MemberId) {
        self.serial += 1;
        let (new_ensemble_id, now) = (EnsembleId(self.serial), self.now);
        let member = self.member(id);
        let disk = &member.disk;
        let mut log = Log::new(disk.snapshot.0.clone());
        disk.log.iter().for_each(|entry| log.append(entry.clone()));
        log.commit(disk.committed);
        member.delivered = disk.snapshot.1.clone();
        member.delivered.extend(std::iter::from_fn(|| log.next_committed()).filter_map(text));
        member.zab = Some(Zab::new(member.settings.clone(), disk.identity, disk.epochs, log, new_ensemble_id, now));
    }

    /// Its sockets close, and what its disk had not completed is lost.
    pub fn kill(&mut self, id: MemberId) {
        let member = self.member(id);
        member.zab = None;
        member.disk.pending.clear();
        for end in self.streams.keys().filter(|(owner, _)| *owner == id).copied().collect::<Vec<_>>() {
            self.close(end);
        }
        for peer in self.ids() {
            if let Some(zab) = self.reach(id, peer) {
                zab.handle_peer_lost(id);
            }
        }
    }

    pub fn wipe(&mut self, id: MemberId) {
        self.kill(id);
        self.member(id).disk = self.new_disk();
    }

    /// Takes a snapshot, and purges the log behind it.
    pub fn compact(&mut self, id: MemberId) {
        let checkpoint = self.zab(id).checkpoint();
        let member = self.member(id);
        member.disk.log.retain(|entry| entry.zxid > checkpoint.zxid);
        member.disk.snapshot = (checkpoint, member.delivered.clone());
    }

    pub fn cut_one_way(&mut self, from: MemberId, to: MemberId) {
        self.cuts.insert((from, to));
    }

    pub fn cut(&mut self, a: MemberId, b: MemberId) {
        self.cuts.extend([(a, b), (b, a)]);
    }

    pub fn isolate(&mut self, id: MemberId) {
        for other in self.ids() {
            self.cut(id, other);
        }
    }

    pub fn heal_link(&mut self, a: MemberId, b: MemberId) {
        self.cuts.retain(|link| *link != (a, b) && *link != (b, a));
    }

    pub fn heal(&mut self) {
        self.cuts.clear();
        self.wait(2 * FAILURE_TIMEOUT_MS);
    }

    pub fn propose(&mut self, through: MemberId, payload: &str) {
        self.zab(through).forward(Bytes::from(payload.to_owned()));
        self.run();
    }

    /// The established leader of the latest epoch.
    pub fn leader(&self) -> Option<MemberId> {
        let statuses = self.members.values().filter_map(|member| Some(member.zab.as_ref()?.status()));
        let leaders = statuses.filter(|status| status.leader == Some(status.id) && status.phase == Phase::Broadcast);
        leaders.max_by_key(|status| status.epoch).map(|status| status.id)
    }

    pub fn await_leader(&mut self) -> MemberId {
        self.wait(3 * FAILURE_TIMEOUT_MS);
        self.leader().expect("a leader")
    }

    pub fn followers(&self) -> Vec<MemberId> {
        self.ids().into_iter().filter(|id| Some(*id) != self.leader()).collect()
    }

    pub fn wait(&mut self, milliseconds: u64) {
        for _ in 0..milliseconds / 50 {
            self.now = self.now + 50;
            self.run();
        }
    }

    /// Runs until nothing more happens, with the clock standing still.
    pub fn run(&mut self) {
        while self.step() {}
    }

    /// Gives each member one iteration, and returns whether any did anything.
    pub fn step(&mut self) -> bool {
        self.ids().into_iter().filter(|id| self.run_iteration(*id)).count() > 0
    }

    pub fn run_iteration(&mut self, id: MemberId) -> bool {
        let now = self.now;
        let member = self.member(id);
        let Some(zab) = &mut member.zab else { return false };
        zab.advance(now);
        let written = if member.stalled { None } else { member.disk.complete_one() };
        if let Some(write_id) = written {
            zab.handle_written(write_id);
        }
        member.delivered.extend(std::iter::from_fn(|| zab.next_committed()).filter_map(text));
        let events: Vec<_> = std::iter::from_fn(|| zab.poll_event()).collect();
        while let Some(payload) = zab.next_forward() {
            zab.propose(payload);
        }
        let effects: Vec<_> = std::iter::from_fn(|| zab.poll_effect()).collect();
        let (busy, installed) = (written.is_some() || !effects.is_empty(), events.contains(&Event::SnapshotInstalled));
        member.events.extend(events);
        for effect in effects {
            self.carry_out(id, effect);
        }
        if installed {
            self.kill(id);
            self.start(id);
        }
        busy
    }

    fn reach(&mut self, from: MemberId, to: MemberId) -> Option<&mut Zab> {
        self.members.get_mut(&to)?.zab.as_mut().filter(|_| !self.cuts.contains(&(from, to)))
    }

    fn close(&mut self, end: (MemberId, StreamId)) {
        let Some(far) = self.streams.remove(&end) else { return };
        self.streams.remove(&far);
        if let Some(zab) = self.reach(end.0, far.0) {
            zab.handle_stream_closed(far.1);
        }
    }

    fn carry_out(&mut self, id: MemberId, effect: Effect) {
        match effect {
            Effect::Ballot { to, ballot } => {
                if let Some(zab) = self.reach(id, to) {
                    zab.handle_ballot(id, ballot);
                }
            }
            Effect::Dial { stream, to } => match self.reach(id, to).map(|zab| zab.accept_stream(id)) {
                Some(far) => self.streams.extend([((id, stream), (to, far)), ((to, far), (id, stream))]),
                None => self.zab(id).handle_stream_closed(stream),
            },
            Effect::Send { stream, message } => {
                let Some(&(to, far)) = self.streams.get(&(id, stream)) else { return };
                match self.reach(id, to) {
                    Some(zab) => zab.handle_message(far, message),
                    // A stream has no gaps: once a message is lost, so is all that follows.
                    None => drop(self.streams.remove(&(id, stream))),
                }
            }
            Effect::Close { stream } => self.close((id, stream)),
            Effect::Write { write_id, write } => self.member(id).disk.pending.push_back((write_id, write)),
            Effect::Read { stream, read } => {
                let outcome = self.member(id).disk.read(read);
                self.zab(id).handle_read(stream, outcome);
            }
        }
    }
}
