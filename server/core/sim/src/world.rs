//! The simulated nodes, network and clients, and the event loop that drives them.

use fastrand::Rng;
use quorate_zab::{Ballot, Founding, Membership, Read, StreamId};
use tracing::info;

use crate::admin::Admin;
use crate::bridge::{BridgeEvent, Takeover};
use crate::checks::{CheckResult, Checks};
use crate::client::Client;
use crate::directory_faults::Damage;
use crate::event_queue::EventQueue;
use crate::faults::Fault;
use crate::network::Network;
use crate::node::{Node, ProcessId};
use crate::plan::{Plan, one_in};
use crate::sockets::Socket;
use crate::time::{Instant, MS};
use crate::{Coverage, Probe};

pub enum Event {
    Start(usize),
    Run(ProcessId),
    Timer(ProcessId),
    /// `None` closes the election connection.
    Ballot {
        from: usize,
        to: ProcessId,
        ballot: Option<Ballot>,
    },
    Stream {
        stream: usize,
        side: usize,
    },
    Written(ProcessId),
    Read {
        pid: ProcessId,
        stream: StreamId,
        read: Read,
    },
    Snapshot(ProcessId),
    /// `None` closes the socket.
    ToServer {
        socket: usize,
        bytes: Option<Vec<u8>>,
    },
    ToClient {
        socket: usize,
        bytes: Option<Vec<u8>>,
    },
    ReadSlowly(usize),
    KeeperDeadline(usize),
    KeeperCrash(usize),
    ClientTick(usize),
    Found,
    RandomFault,
    Fault(Fault),
    Bridge(BridgeEvent),
}

pub struct World {
    pub plan: Plan,
    pub now: Instant,
    pub random: Rng,
    pub queue: EventQueue<Event>,
    pub nodes: Vec<Node>,
    pub network: Network,
    pub sockets: Vec<Socket>,
    pub clients: Vec<Client>,
    pub admin: Admin,
    pub takeover: Option<Box<Takeover>>,
    /// Lost or corrupted data that the ensemble has not yet repaired.
    pub damage: Vec<Damage>,
    /// What the last edit put in every `zoo.cfg`.
    pub edited: Option<Membership>,
    /// No more random faults are injected, and clients send no more random requests.
    pub faults_stopped: bool,
    pub checks: Checks,
    pub coverage: Coverage,
}

impl World {
    pub fn new(plan: Plan) -> Self {
        info!("{plan:?}");
        let mut random = Rng::with_seed(plan.seed);
        let mut queue = EventQueue::new();
        for node in 0..plan.nodes() {
            let latest = if one_in(&mut random, 8) { 800 * MS } else { 30 * MS };
            queue.schedule(Instant(random.u64(..latest)), Event::Start(node));
        }
        (0..plan.clients).for_each(|client| queue.schedule(Instant(random.u64(..200 * MS)), Event::ClientTick(client)));
        if plan.founding == Founding::Explicit {
            queue.schedule(Instant(40 * MS), Event::Found);
        }
        Self {
            now: Instant(0),
            nodes: (0..plan.nodes()).map(|node| Node::new(&plan, node, &mut random)).collect(),
            network: Network::new(plan.nodes()),
            sockets: Vec::new(),
            clients: (0..plan.clients).map(|index| Client::new(plan.pings_late(index))).collect(),
            admin: Admin::default(),
            takeover: plan.bridge.map(|bridge| Takeover::new(bridge, &mut random).into()),
            damage: Vec::new(),
            edited: None,
            faults_stopped: false,
            checks: Checks::new(&plan),
            coverage: Coverage::default(),
            plan,
            random,
            queue,
        }
    }

    pub fn run(&mut self) -> CheckResult {
        match self.plan.scenario {
            Some(scenario) => self.run_scenario(scenario)?,
            None if self.takeover.is_some() => self.run_takeover()?,
            None => self.run_faults()?,
        }
        self.check_for_leaks()?;
        (0..self.nodes.len()).for_each(|node| self.end_process(node, false));
        Ok(())
    }

    fn run_faults(&mut self) -> CheckResult {
        self.schedule_within(self.plan.fault_interval, Event::RandomFault);
        self.run_for(self.plan.fault_time)?;
        self.stop_faults();
        if self.plan.has_outage {
            self.outage()?;
        }
        let converged = self.converge()?;
        if converged && self.plan.diverges {
            self.diverge()?;
        } else if converged && self.plan.slow_sockets {
            self.serve_a_slow_reader()?;
        }
        Ok(())
    }

    pub fn schedule_within(&mut self, longest: u64, event: Event) {
        self.queue.schedule(self.now + self.random.u64(..=longest), event);
    }

    pub fn run_for(&mut self, duration: u64) -> CheckResult {
        let until = self.now + duration;
        while let Some((at, event)) = self.queue.pop_due(until) {
            self.now = at;
            self.coverage.hit(Probe::Event);
            self.dispatch(event)?;
        }
        self.now = until;
        Ok(())
    }

    /// Runs until the condition holds, or for `limit` at most.
    pub fn run_until(&mut self, limit: u64, holds: impl Fn(&Self) -> bool) -> CheckResult {
        let deadline = self.now + limit;
        while !holds(self) && self.now < deadline {
            self.run_for(10 * MS)?;
        }
        Ok(())
    }

    fn dispatch(&mut self, event: Event) -> CheckResult {
        match event {
            Event::Start(node) => self.start(node),
            Event::Run(pid) => self.run_process(pid),
            Event::Timer(pid) => self.fire_timer(pid),
            Event::Ballot { from, to, ballot } => self.deliver_ballot(from, to, ballot),
            Event::Stream { stream, side } => self.deliver_stream(stream, side),
            Event::Written(pid) => self.finish_writes(pid),
            Event::Read { pid, stream, read } => self.finish_read(pid, stream, &read),
            Event::Snapshot(pid) => self.finish_snapshot(pid),
            Event::ToServer { socket, bytes } => self.deliver_to_server(socket, bytes),
            Event::ToClient { socket, bytes } => self.deliver_to_client(socket, bytes),
            Event::ReadSlowly(socket) => self.read_slowly(socket),
            Event::KeeperDeadline(node) => {
                self.close_overdue_sockets(node);
                Ok(())
            }
            Event::KeeperCrash(node) => {
                self.close_keeper(node);
                Ok(())
            }
            Event::ClientTick(client) => self.tick_client(client),
            Event::Found => self.found(),
            Event::RandomFault => self.inject_random_fault(),
            Event::Fault(fault) => self.handle_fault(fault),
            Event::Bridge(event) => self.dispatch_bridge(event),
        }
    }
}
