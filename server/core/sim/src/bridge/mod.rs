//! The seeds in which the ensemble takes over from a live Apache ensemble.
//!
//! Members, disks, their network and their faults are those of any seed. Apache is a model. The clients are of their
//! own kind, since they move between the two ensembles, and so are the checks of what they are told.

mod admin;
mod apache;
mod checks;
mod client;
mod faults;
mod links;
mod state;

use std::sync::Arc;

use fastrand::Rng;
use quorate_bridge as bridge;
use quorate_zab::Epoch;

use self::admin::{Admin, FenceKind};
use self::apache::{Apache, Output, Timer};
use self::checks::Ledger;
use self::client::Client;
use self::links::{Link, LinkEvent};
use crate::checks::{CheckResult, ensure};
use crate::faults::FaultKind;
use crate::node::ProcessId;
use crate::plan::{Plan, one_in, pick};
use crate::time::{Instant, MS, SECOND};
use crate::world::{Event, World};

/// One seed in twenty.
pub fn is_bridge_seed(seed: u64) -> bool {
    seed % 20 == 13
}

const COMPLETION_TIMEOUT: u64 = 30 * SECOND;

/// What a seed decides about Apache and the move.
#[derive(Clone, Copy, Debug)]
pub struct BridgePlan {
    voters: usize,
    is_3_4: bool,
    /// The last before the simulation begins.
    epoch: Epoch,
    /// Among its voters.
    latency: u64,
    /// How long its leader goes on after it has noticed the loss of its quorum.
    patience: u64,
    /// In transactions. A learner that lacks more gets a snapshot.
    longest_diff: usize,
    /// A stopped voter does not even refuse connections, so the administrator must name it.
    stops_are_silent: bool,
    items_per_entry: usize,
    clients: usize,
    fence: FenceKind,
    first_cut_over: Instant,
}

pub enum BridgeEvent {
    Apache(Timer),
    Link(usize, LinkEvent),
    /// It reaches Apache's server.
    Probe {
        pid: ProcessId,
        id: u64,
        server: usize,
        timeout: u64,
    },
    Probed {
        pid: ProcessId,
        id: u64,
        probe: bridge::Probe,
    },
    /// From a client. `None` closes the connection, as it does in the next.
    ToApache {
        server: usize,
        connection: usize,
        is_handshake: bool,
        bytes: Option<Vec<u8>>,
    },
    FromApache {
        connection: usize,
        bytes: Option<Vec<u8>>,
    },
    ClientTick(usize),
    AdminTick,
    RandomFault,
    /// One fault, at a moment that was chosen for it.
    Fault,
    CrashApache(usize),
    RestartApache(usize),
}

/// The part of the world that only these seeds have.
pub struct Takeover {
    plan: BridgePlan,
    apache: Apache,
    links: Vec<Link>,
    /// By server.
    probes_lost_until: Vec<Instant>,
    clients: Vec<Client>,
    /// For each connection to Apache, its client and when the last bytes to that client arrive.
    connections: Vec<(usize, Instant)>,
    admin: Admin,
    ledger: Ledger,
}

impl BridgePlan {
    pub fn settings(&self) -> Arc<bridge::Settings> {
        let servers = (0..self.voters).map(|it| bridge::Server { name: format!("z{it}"), is_voter: true }).collect();
        let items_per_entry = self.items_per_entry;
        Arc::new(bridge::Settings { servers, login: None, check_digests: true, silence_ms: 500, items_per_entry })
    }
}

impl Plan {
    /// Keeps the seed's timing and tuning, and those of its faults that lose no data.
    pub fn with_bridge(self) -> Self {
        use FaultKind::*;
        let random = &mut Rng::with_seed(!self.seed);
        let (is_3_4, stops_are_silent) = (one_in(random, 5), one_in(random, 6));
        let fence = pick(random, &[FenceKind::Stop, FenceKind::Stop, FenceKind::Reconfig, FenceKind::Disks]);
        let bridge = BridgePlan {
            voters: pick(random, &[3, 3, 5]),
            is_3_4,
            epoch: Epoch(pick(random, &[0, 70])),
            latency: pick(random, &[300, 3 * MS, 10 * MS]),
            patience: if stops_are_silent { 800 * MS } else { pick(random, &[60, 200, 800]) * MS },
            longest_diff: pick(random, &[0, 5, 500, 500]),
            stops_are_silent,
            items_per_entry: pick(random, &[1, 4, 100]),
            clients: random.usize(3..=4),
            fence: if is_3_4 && fence == FenceKind::Reconfig { FenceKind::Stop } else { fence },
            first_cut_over: Instant(random.u64(SECOND..self.fault_time + SECOND)),
        };
        let kinds = [Kill, ClusterPowerLoss, GracefulStop, Pause, Partition, Clog, Reset, DiskStall, Handover];
        let mut faults: Vec<_> = kinds.into_iter().filter(|_| one_in(random, 3)).collect();
        faults.push(pick(random, &[PowerLoss, Isolation]));
        Self {
            voters: pick(random, &[1, 3, 3]),
            static_membership: false,
            level_delay_ms: 0,
            clients: 0,
            last_counter: pick(random, &[400, u32::MAX, u32::MAX]),
            fault_time: self.fault_time + SECOND,
            fault_interval: pick(random, &[800, 2_000, 5_000]) * MS,
            faults,
            targeted_steps: Vec::new(),
            slow_sockets: false,
            // A part of Apache's snapshot is one entry.
            max_request_bytes: 100_000,
            bridge: Some(bridge),
            ..self.without_faults()
        }
    }
}

impl Takeover {
    pub fn new(plan: BridgePlan, random: &mut Rng) -> Self {
        Self {
            plan,
            apache: Apache::new(plan, random.fork()),
            links: Vec::new(),
            probes_lost_until: vec![Instant(0); plan.voters],
            clients: (0..plan.clients).map(|_| Client::default()).collect(),
            connections: Vec::new(),
            admin: Admin::default(),
            ledger: Ledger::new(),
        }
    }
}

impl World {
    fn takeover(&mut self) -> &mut Takeover {
        self.takeover.as_mut().expect("the seed has a bridge")
    }

    fn apache(&mut self) -> &mut Apache {
        let now = self.now;
        let apache = &mut self.takeover().apache;
        apache.context.now = now;
        apache
    }

    fn schedule_bridge(&mut self, longest: u64, event: BridgeEvent) {
        self.schedule_within(longest, Event::Bridge(event));
    }

    pub fn run_takeover(&mut self) -> CheckResult {
        for client in 0..self.takeover().clients.len() {
            self.schedule_bridge(100 * MS, BridgeEvent::ClientTick(client));
        }
        self.schedule_bridge(0, BridgeEvent::AdminTick);
        self.schedule_bridge(SECOND, BridgeEvent::RandomFault);
        self.schedule_within(self.plan.fault_interval, Event::RandomFault);
        self.run_for(self.plan.fault_time)?;
        self.stop_faults();
        self.run_until(COMPLETION_TIMEOUT, Self::has_moved)?;
        let status = self.leader().and_then(|leader| self.nodes[leader].status()?.bridge);
        ensure!(self.has_moved(), "completion", "the move does not complete: {status:?}");
        self.takeover().clients.clear();
        Ok(())
    }

    /// Whether every member knows that the ensemble leads, and every client has written to it since.
    fn has_moved(&self) -> bool {
        self.takeover.iter().flat_map(|it| &it.clients).all(|client| client.has_written_since_lead)
            && self.nodes.iter().all(|node| node.process.as_ref().is_some_and(|it| !it.member.shared().is_bridged()))
    }

    pub fn dispatch_bridge(&mut self, event: BridgeEvent) -> CheckResult {
        match event {
            BridgeEvent::Apache(timer) => self.apache().handle_timer(timer),
            BridgeEvent::Link(link, event) => self.handle_link_event(link, event)?,
            BridgeEvent::Probe { pid, id, server, timeout } => self.answer_probe(pid, id, server, timeout),
            BridgeEvent::Probed { pid, id, probe } => self.tell_bridge(pid, bridge::Input::Probed { id, probe })?,
            BridgeEvent::ToApache { server, connection, is_handshake, bytes } => {
                self.apache().handle_client(server, connection, is_handshake, bytes);
            }
            BridgeEvent::FromApache { connection, bytes } => self.receive_from_apache(connection, bytes)?,
            BridgeEvent::ClientTick(client) => self.tick_moving_client(client),
            BridgeEvent::AdminTick => self.tick_admin()?,
            BridgeEvent::RandomFault => self.inject_random_bridge_fault()?,
            BridgeEvent::Fault => self.inject_bridge_fault()?,
            BridgeEvent::CrashApache(server) => self.crash_apache(server),
            BridgeEvent::RestartApache(server) => self.restart_crashed(server),
        }
        self.collect_apache_outputs()
    }

    fn collect_apache_outputs(&mut self) -> CheckResult {
        while let Some(output) = self.apache().context.outputs.pop_front() {
            match output {
                Output::Timer(delay, it) => {
                    self.queue.schedule(self.now + delay, Event::Bridge(BridgeEvent::Apache(it)))
                }
                Output::ToLearner { link, bytes } => self.send_on_link(link, LinkEvent::ToBridge(bytes)),
                Output::ToClient { connection, bytes } => {
                    let arrival = self.now + self.random.u64(1..=self.plan.network_latency);
                    let (_, due) = &mut self.takeover().connections[connection];
                    *due = arrival.max(*due);
                    let due = *due;
                    self.queue.schedule(due, Event::Bridge(BridgeEvent::FromApache { connection, bytes }));
                }
                Output::Committed(proposal) => self.check_apache_commit(&proposal)?,
                Output::Established(epoch) => self.takeover().ledger.epoch_began(epoch)?,
                Output::Hit(probe) => self.coverage.hit(probe),
            }
        }
        Ok(())
    }
}
