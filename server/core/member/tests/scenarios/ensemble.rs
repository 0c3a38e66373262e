//! Members on an instant network and instant disks, which a scenario can pause.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use quorate_member::{
    Command, CommandError, CommandId, Effect, FrozenConnection, FrozenMember, Input, Member, Now, Poll, Recovered,
    Reopen, ResumeError, Service, Settings, Shared, recover,
};
use quorate_storage::{MemoryDisk, Options, Recovery, Store};
use quorate_zab::{
    self as zab, Address, Ballot, DiskId, MemberId, Membership, Message, QuorumServer, ReadOutcome, Role, StreamId,
    Time,
};

use crate::client::Socket;

const STEP_MS: u64 = 10;
const WAIT_LIMIT_MS: u64 = 60_000;

pub struct Ensemble {
    pub now: Now,
    pub nodes: BTreeMap<u64, Node>,
    pub sockets: Vec<Socket>,
    pub reopenings: Vec<(u64, Reopen)>,
    /// Messages on streams from the first to the second wait.
    held: BTreeSet<(u64, u64)>,
    /// Ballots to and from these are lost, and messages wait.
    isolated: BTreeSet<u64>,
    in_flight: VecDeque<(u64, u64, Packet)>,
    outcomes: BTreeMap<CommandId, Result<(), CommandError>>,
    /// Makes each seed, connection and command differ from the last.
    serial: u64,
}

pub struct Node {
    pub settings: Settings,
    pub disk: Arc<MemoryDisk>,
    pub running: Option<(Member, Store)>,
    /// No write reaches the disk until the next start.
    pub is_disk_hung: bool,
    frozen: Option<FrozenMember>,
    /// Each stream's peer, and the number that both ends know it by.
    streams: BTreeMap<StreamId, (u64, u64)>,
}

enum Packet {
    Ballot(Ballot),
    Gone,
    Dial(u64),
    Message(u64, Message),
    Close(u64),
}

pub fn address(id: u64) -> Address {
    Address { host: format!("m{id}"), quorum_port: 2888, election_port: 3888, client: None }
}

pub fn voters(ids: impl IntoIterator<Item = u64>) -> Membership {
    let server = |id| (MemberId(id), QuorumServer { address: address(id), role: Role::Voter, disk: None });
    Membership { members: ids.into_iter().map(server).collect(), preferred: BTreeSet::new() }
}

impl Ensemble {
    pub fn settled(size: u64) -> Self {
        Self::with(size, |_| {})
    }

    pub fn with(size: u64, adjust: impl Fn(&mut Settings)) -> Self {
        let mut ensemble = Self {
            now: Now { monotonic: Time(1), wall_ms: 1_700_000_000_000 },
            nodes: BTreeMap::new(),
            sockets: Vec::new(),
            reopenings: Vec::new(),
            held: BTreeSet::new(),
            isolated: BTreeSet::new(),
            in_flight: VecDeque::new(),
            outcomes: BTreeMap::new(),
            serial: 0,
        };
        for id in 1..=size {
            let mut settings = Settings::new(zab::Settings::new(MemberId(id), voters(1..=size)));
            adjust(&mut settings);
            let disk = Arc::new(MemoryDisk::new(id));
            let node =
                Node { settings, disk, running: None, is_disk_hung: false, frozen: None, streams: BTreeMap::new() };
            ensemble.nodes.insert(id, node);
            ensemble.start(id);
        }
        ensemble.until("all serve", |ensemble| (1..=size).all(|id| ensemble.service(id) == Service::Full));
        ensemble
    }

    pub fn member(&self, id: u64) -> &Member {
        &self.nodes[&id].running.as_ref().expect("it runs").0
    }

    fn member_mut(&mut self, id: u64) -> &mut Member {
        &mut self.node(id).running.as_mut().expect("it runs").0
    }

    pub fn shared(&self, id: u64) -> &Arc<Shared> {
        self.member(id).shared()
    }

    pub fn service(&self, id: u64) -> Service {
        self.shared(id).service(self.now.monotonic)
    }

    pub fn has_node(&self, id: u64, path: &str) -> bool {
        self.shared(id).node_info(path).is_some()
    }

    /// Waits for one that is not isolated.
    pub fn leader(&mut self) -> u64 {
        let find = |ensemble: &Self| {
            let running = ensemble.nodes.values().filter_map(|node| Some(node.running.as_ref()?.0.status()));
            let leading = running.filter(|status| status.ready && status.zab.leader == Some(status.zab.id));
            leading.map(|status| status.zab.id.0).find(|id| !ensemble.isolated.contains(id))
        };
        self.until("a leader", |ensemble| find(ensemble).is_some());
        find(self).unwrap()
    }

    /// The leader of three, and its followers.
    pub fn roles(&mut self) -> (u64, u64, u64) {
        let leader = self.leader();
        (leader, leader % 3 + 1, (leader + 1) % 3 + 1)
    }

    pub fn open_disk(&mut self, id: u64) -> Recovery {
        let fresh = DiskId(self.next_serial());
        Store::open(self.node(id).disk.clone(), &Options::new("/data"), fresh).unwrap()
    }

    pub fn start(&mut self, id: u64) {
        let (recovery, seed) = (self.open_disk(id), self.seed());
        self.node(id).is_disk_hung = false;
        self.node(id).running = Member::open(self.node(id).settings.clone(), recovery, seed, self.now).unwrap().into();
    }

    /// Waits until the member has ended. `None` if it only stopped.
    pub fn freeze(&mut self, id: u64) -> Option<FrozenMember> {
        self.input(id, Input::Freeze);
        self.await_end(id)
    }

    pub fn await_end(&mut self, id: u64) -> Option<FrozenMember> {
        self.until("the member to end", |ensemble| ensemble.nodes[&id].running.is_none());
        self.node(id).frozen.take()
    }

    /// Starts the member, and gives it all that was frozen there, however late that is.
    pub fn resume(&mut self, id: u64, frozen: FrozenMember) -> Result<(), ResumeError> {
        self.start(id);
        let mut sockets: Vec<_> = self.sockets.iter_mut().filter(|it| it.member == id && it.frozen.is_some()).collect();
        let records = sockets.iter_mut().map(|it| FrozenConnection::decode(&it.frozen.take().unwrap()).unwrap());
        let records: Vec<_> = records.collect();
        let (member, _) = self.nodes.get_mut(&id).unwrap().running.as_mut().unwrap();
        let connections = member.resume(FrozenMember::decode(&frozen.encode()).unwrap(), records, self.now)?;
        sockets.into_iter().zip(connections).for_each(|(socket, connection)| socket.resume(connection));
        Ok(())
    }

    pub fn restart(&mut self, id: u64) {
        let frozen = self.freeze(id).expect("it freezes");
        self.resume(id, frozen).unwrap();
    }

    pub fn recover(&mut self, id: u64) -> Recovered {
        recover(self.open_disk(id), MemberId(id), address(id), self.seed(), self.now).unwrap()
    }

    /// Its messages that a scenario is holding back are lost with it.
    pub fn kill(&mut self, id: u64) {
        self.node(id).running = None;
        self.in_flight.retain(|(from, ..)| *from != id);
        self.held.retain(|(from, to)| *from != id && *to != id);
        for (peer, connection) in std::mem::take(&mut self.node(id).streams).into_values() {
            self.in_flight.push_back((id, peer, Packet::Close(connection)));
        }
        self.in_flight.extend(self.nodes.keys().map(|peer| (id, *peer, Packet::Gone)));
    }

    pub fn hold(&mut self, from: u64, to: u64) {
        self.held.insert((from, to));
    }

    pub fn release(&mut self, from: u64, to: u64) {
        self.held.remove(&(from, to));
    }

    pub fn isolate(&mut self, id: u64) {
        self.isolated.insert(id);
    }

    pub fn heal(&mut self) {
        self.held.clear();
        self.isolated.clear();
    }

    pub fn command(&mut self, id: u64, command: Command) -> Result<(), CommandError> {
        let command_id = CommandId(self.next_serial());
        self.input(id, Input::Command { id: command_id, command, address: None, subject: None });
        self.until("an outcome", |ensemble| ensemble.outcomes.contains_key(&command_id));
        self.outcomes[&command_id].clone()
    }

    pub fn input(&mut self, id: u64, input: Input) {
        let now = self.now.monotonic;
        self.member_mut(id).handle_input(now, input);
    }

    pub fn until(&mut self, what: &str, done: impl Fn(&Self) -> bool) {
        let deadline = self.now.monotonic + WAIT_LIMIT_MS;
        self.settle();
        while !done(self) {
            assert!(self.now.monotonic < deadline, "gave up waiting for {what}");
            self.pass(STEP_MS);
        }
    }

    pub fn pass(&mut self, duration_ms: u64) {
        for _ in 0..duration_ms / STEP_MS {
            self.now = Now { monotonic: self.now.monotonic + STEP_MS, wall_ms: self.now.wall_ms + STEP_MS as i64 };
            self.settle();
        }
    }

    /// Runs everything that takes no time.
    pub fn settle(&mut self) {
        let mut quiet_rounds = 0;
        while quiet_rounds < 2 {
            let mut busy = false;
            for socket in &mut self.sockets {
                busy |= socket.pump(self.now);
            }
            for id in self.nodes.keys().copied().collect::<Vec<_>>() {
                busy |= self.run(id);
            }
            for (from, to, packet) in std::mem::take(&mut self.in_flight) {
                let cut = self.isolated.contains(&from) || self.isolated.contains(&to);
                match packet {
                    Packet::Ballot(_) | Packet::Gone if cut => {}
                    Packet::Dial(_) | Packet::Message(..) | Packet::Close(_)
                        if cut || self.held.contains(&(from, to)) =>
                    {
                        self.in_flight.push_back((from, to, packet));
                    }
                    _ => {
                        self.deliver(from, to, packet);
                        busy = true;
                    }
                }
            }
            quiet_rounds = if busy { 0 } else { quiet_rounds + 1 };
        }
    }

    fn run(&mut self, id: u64) -> bool {
        let Node { running: Some((member, store)), streams, is_disk_hung, .. } = self.nodes.get_mut(&id).unwrap()
        else {
            return false;
        };
        let mut effects = Vec::new();
        let mut busy = loop {
            match member.poll(|| self.now) {
                Poll::Effect(effect) => effects.push(effect),
                Poll::Wait(deadline) => break deadline <= self.now.monotonic,
            }
        };
        for effect in effects {
            busy = true;
            match effect {
                Effect::Zab(zab::Effect::Ballot { to, ballot }) => {
                    self.in_flight.push_back((id, to.0, Packet::Ballot(ballot)))
                }
                Effect::Zab(zab::Effect::Dial { stream, to }) => {
                    self.serial += 1;
                    streams.insert(stream, (to.0, self.serial));
                    self.in_flight.push_back((id, to.0, Packet::Dial(self.serial)));
                }
                Effect::Zab(zab::Effect::Send { stream, message }) => {
                    self.in_flight.extend(
                        streams.get(&stream).map(|&(to, connection)| (id, to, Packet::Message(connection, message))),
                    );
                }
                Effect::Zab(zab::Effect::Close { stream }) => {
                    self.in_flight
                        .extend(streams.remove(&stream).map(|(to, connection)| (id, to, Packet::Close(connection))));
                }
                Effect::Zab(zab::Effect::Write { .. }) if *is_disk_hung => {}
                Effect::Zab(zab::Effect::Write { write_id, write }) => {
                    store.write(&write).and_then(|()| store.sync()).unwrap();
                    member.handle_input(self.now.monotonic, Input::Written(write_id));
                }
                Effect::Zab(zab::Effect::Read { stream, read }) => {
                    member.handle_input(
                        self.now.monotonic,
                        Input::Read { stream, outcome: store.handle().read(&read).unwrap_or(ReadOutcome::Missing) },
                    );
                }
                Effect::Snapshot(snapshot) => {
                    store.handle().write_snapshot(&snapshot.checkpoint, |out| snapshot.encode(out)).unwrap();
                    member.handle_input(self.now.monotonic, Input::SnapshotFinished { stored: true });
                }
                Effect::Outcome { id, result } => assert_eq!(self.outcomes.insert(id, result), None),
                Effect::Reopen(reason) => {
                    self.reopen(id, reason);
                    break;
                }
                Effect::Apache(effect) => panic!("no scenario has a bridge: {effect:?}"),
                Effect::Frozen(frozen) => {
                    if !*is_disk_hung {
                        store.close().unwrap();
                    }
                    for socket in &mut self.sockets {
                        socket.pump(self.now);
                    }
                    assert_eq!(self.shared(id).frozen_connections(), 0, "each connection has been woken");
                    self.node(id).frozen = Some(frozen);
                    self.kill(id);
                    break;
                }
                Effect::Stopped => {
                    self.kill(id);
                    break;
                }
            }
        }
        busy
    }

    fn reopen(&mut self, id: u64, reason: Reopen) {
        self.reopenings.push((id, reason));
        self.kill(id);
        if let Reopen::Diverged(_) = reason {
            let fresh = DiskId(self.next_serial());
            Store::quarantine(self.node(id).disk.clone(), &Options::new("/data"), fresh).unwrap();
        }
        self.start(id);
    }

    fn deliver(&mut self, from: u64, to: u64, packet: Packet) {
        let Some(Node { running: Some((member, _)), streams, .. }) = self.nodes.get_mut(&to) else {
            if let Packet::Dial(connection) = packet {
                self.in_flight.push_back((to, from, Packet::Close(connection)));
            }
            return;
        };
        let stream_on =
            |connection| streams.iter().find(|(_, end)| **end == (from, connection)).map(|(stream, _)| *stream);
        match packet {
            Packet::Ballot(ballot) => {
                member.handle_input(self.now.monotonic, Input::Ballot { from: MemberId(from), ballot: ballot.into() })
            }
            Packet::Gone => member.handle_input(self.now.monotonic, Input::PeerLost(MemberId(from))),
            Packet::Dial(connection) => {
                streams.insert(member.accept_stream(self.now.monotonic, MemberId(from)), (from, connection));
            }
            Packet::Message(connection, message) => {
                if let Some(stream) = stream_on(connection) {
                    member.handle_input(self.now.monotonic, Input::Message { stream, message });
                }
            }
            Packet::Close(connection) => {
                if let Some(stream) = stream_on(connection) {
                    streams.remove(&stream);
                    member.handle_input(self.now.monotonic, Input::StreamClosed(stream));
                }
            }
        }
    }

    pub fn node(&mut self, id: u64) -> &mut Node {
        self.nodes.get_mut(&id).unwrap()
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    fn seed(&mut self) -> [u8; 32] {
        self.next_serial().to_le_bytes().repeat(4).try_into().unwrap()
    }
}
