//! Everything that is simulated, and the loop that moves it.

use fastrand::Rng;
use quorate_zab::{Ballot, Founding, Membership, Read, StreamId};
use tracing::info;

use crate::admin::Admin;
use crate::agenda::{Agenda, Instant, MS};
use crate::checks::{Checks, Verdict};
use crate::client::Client;
use crate::directories::Damage;
use crate::faults::Fault;
use crate::network::Network;
use crate::node::{Life, Node};
use crate::plan::{Plan, one_in};
use crate::sockets::Socket;
use crate::{Seen, Tally};

pub enum Event {
    Start(usize),
    Run(Life),
    Timer(Life),
    /// `None` closes the election connection.
    Ballot {
        from: usize,
        to: Life,
        ballot: Option<Ballot>,
    },
    Stream {
        stream: usize,
        side: usize,
    },
    Written(Life),
    Read {
        life: Life,
        stream: StreamId,
        read: Read,
    },
    Snapshot(Life),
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
    Think(usize),
    Found,
    DrawFault,
    Strike(Fault),
}

pub struct World {
    pub plan: Plan,
    pub now: Instant,
    pub random: Rng,
    pub agenda: Agenda<Event>,
    pub nodes: Vec<Node>,
    pub network: Network,
    pub sockets: Vec<Socket>,
    pub clients: Vec<Client>,
    pub admin: Admin,
    /// Lost or rotten data that the ensemble has not yet made up for.
    pub damage: Vec<Damage>,
    /// What the last edit put in every `zoo.cfg`.
    pub edited: Option<Membership>,
    /// No fault strikes, and clients ask only what they are told to.
    pub calm: bool,
    pub checks: Checks,
    pub tally: Tally,
}

impl World {
    pub fn new(plan: Plan) -> Self {
        info!("{plan:?}");
        let mut random = Rng::with_seed(plan.seed);
        let mut agenda = Agenda::new();
        for node in 0..plan.nodes() {
            let latest = if one_in(&mut random, 8) { 800 * MS } else { 30 * MS };
            agenda.add(Instant(random.u64(..latest)), Event::Start(node));
        }
        (0..plan.clients).for_each(|client| agenda.add(Instant(random.u64(..200 * MS)), Event::Think(client)));
        if plan.founding == Founding::Explicit {
            agenda.add(Instant(40 * MS), Event::Found);
        }
        Self {
            now: Instant(0),
            nodes: (0..plan.nodes()).map(|node| Node::new(&plan, node, &mut random)).collect(),
            network: Network::new(plan.nodes()),
            sockets: Vec::new(),
            clients: (0..plan.clients).map(|_| Client::default()).collect(),
            admin: Admin::default(),
            damage: Vec::new(),
            edited: None,
            calm: false,
            checks: Checks::new(&plan),
            tally: Tally::default(),
            plan,
            random,
            agenda,
        }
    }

    pub fn play(&mut self) -> Verdict {
        match self.plan.trial {
            Some(trial) => self.run_trial(trial)?,
            None => self.run_faults()?,
        }
        self.check_for_leaks()?;
        (0..self.nodes.len()).for_each(|node| self.end_process(node, false));
        Ok(())
    }

    fn run_faults(&mut self) -> Verdict {
        self.after_up_to(self.plan.fault_interval, Event::DrawFault);
        self.run_for(self.plan.fault_time)?;
        self.calm_down();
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

    pub fn after_up_to(&mut self, longest: u64, event: Event) {
        self.agenda.add(self.now + self.random.u64(..=longest), event);
    }

    pub fn run_for(&mut self, duration: u64) -> Verdict {
        let until = self.now + duration;
        while let Some((at, event)) = self.agenda.next_until(until) {
            self.now = at;
            self.tally.note(Seen::Event);
            self.dispatch(event)?;
        }
        self.now = until;
        Ok(())
    }

    /// Stops once it holds, or after that long.
    pub fn run_until(&mut self, limit: u64, holds: impl Fn(&Self) -> bool) -> Verdict {
        let deadline = self.now + limit;
        while !holds(self) && self.now < deadline {
            self.run_for(10 * MS)?;
        }
        Ok(())
    }

    fn dispatch(&mut self, event: Event) -> Verdict {
        match event {
            Event::Start(node) => self.start(node),
            Event::Run(life) => self.run(life),
            Event::Timer(life) => self.ring(life),
            Event::Ballot { from, to, ballot } => self.deliver_ballot(from, to, ballot),
            Event::Stream { stream, side } => self.deliver_stream(stream, side),
            Event::Written(life) => self.finish_writes(life),
            Event::Read { life, stream, read } => self.finish_read(life, stream, &read),
            Event::Snapshot(life) => self.finish_snapshot(life),
            Event::ToServer { socket, bytes } => self.deliver_to_server(socket, bytes),
            Event::ToClient { socket, bytes } => self.deliver_to_client(socket, bytes),
            Event::ReadSlowly(socket) => self.read_slowly(socket),
            Event::Think(client) => self.think(client),
            Event::Found => self.found(),
            Event::DrawFault => self.draw_fault(),
            Event::Strike(fault) => self.strike(fault),
        }
    }
}
