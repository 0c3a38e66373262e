//! What a seed decides before anything runs. Limits are tiny, so that paths that are rare in production are common.

use fastrand::Rng;
use quorate_member::Settings;
use quorate_storage::Options;
use quorate_zab::{Address, Founding, Level, MemberId, Membership, QuorumServer, QuorumServers, Role};

use crate::bridge::BridgePlan;
use crate::faults::{FaultKind, ProtocolStep};
use crate::scenarios::Scenario;
use crate::time::MS;

pub const HEARTBEAT_MS: u64 = 100;
pub const FAILURE_TIMEOUT_MS: u64 = 300;
pub const MAX_REQUEST_BYTES: usize = 400;
pub const SLOWEST_READ_BYTES_PER_MS: u64 = 1;
/// Enough to open the log, whose state names three members.
const SPARE_BYTES: u64 = 1_500;
const SEEDS_PER_SCENARIO: u32 = 20;

#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    /// Nodes are numbered from 0: first the voters, then observers, then spares that start outside the ensemble.
    pub voters: usize,
    pub observers: usize,
    pub spares: usize,
    pub founding: Founding,
    pub static_membership: bool,
    /// The sole voter begins with no ports for peers.
    pub standalone: bool,
    pub level_delay_ms: u64,
    pub preferred: Option<usize>,
    pub clients: usize,
    /// The longest that a client rests between bursts of requests.
    pub think_time: u64,
    pub session_timeout_ms: i32,
    pub network_latency: u64,
    pub disk_latency: u64,
    /// The longest that a member lets inputs gather before it runs.
    pub scheduling_delay: u64,
    pub cache_bytes: usize,
    pub window_bytes: usize,
    pub message_bytes: usize,
    pub last_counter: u32,
    pub snapshot_after_entries: u64,
    pub storage: Options,
    pub fault_time: u64,
    /// The longest wait for the next fault.
    pub fault_interval: u64,
    /// Swarm testing: each seed uses only some kinds, because repeating a few faults finds more than mixing all.
    pub faults: Vec<FaultKind>,
    /// The steps of the protocol at which this seed may inject a fault.
    pub targeted_steps: Vec<ProtocolStep>,
    /// The liveness phase lasts until abandoned sessions have expired.
    pub awaits_expiry: bool,
    /// After convergence, one member's tree is tampered with.
    pub diverges: bool,
    /// Some clients read slowly.
    pub slow_sockets: bool,
    /// The liveness phase begins with some members down for a long time, so that the rest must report a stall reason.
    pub has_outage: bool,
    pub init_limit_ms: u64,
    pub sync_limit_ms: u64,
    pub max_request_bytes: usize,
    pub container_check_interval_ms: u64,
    /// The size of each volume.
    pub disk_bytes: Option<usize>,
    /// The memory limit of [`Plan::smallest_node`]. The others have none, and must respect that node's tree ceiling.
    pub memory_bytes: Option<usize>,
    pub work_per_iteration: usize,
    /// How long one counted visit takes.
    pub visit_time: u64,
    /// Runs instead of the random faults.
    pub scenario: Option<Scenario>,
    /// The ensemble takes over from Apache.
    pub bridge: Option<BridgePlan>,
}

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

pub fn one_in(random: &mut Rng, times: u32) -> bool {
    random.u32(..times) == 0
}

pub fn member_id(node: usize) -> MemberId {
    MemberId(node as u64 + 1)
}

pub fn node_of(member: MemberId) -> usize {
    member.0 as usize - 1
}

pub fn server_entry(node: usize, role: Role) -> (MemberId, QuorumServer) {
    let address = Address { host: format!("node{node}"), quorum_port: 2888, election_port: 3888, client: None };
    (member_id(node), QuorumServer { address, role, disk: None })
}

impl Plan {
    pub fn from_seed(seed: u64) -> Self {
        let (plan, scenario) = Self::unscripted(seed);
        if let Some(scenario) = scenario { scenario.adjust_plan(plan) } else { plan }
    }

    /// The last client does, in a third of the runs with random faults.
    pub fn pings_late(&self, client: usize) -> bool {
        self.scenario.is_none() && self.seed.is_multiple_of(3) && client > 0 && client + 1 == self.clients
    }

    /// The seed's plan, and the scenario that is to adjust it.
    pub fn unscripted(seed: u64) -> (Self, Option<Scenario>) {
        let random = &mut Rng::with_seed(Rng::with_seed(seed).u64(..));
        let voters = pick(random, &[1, 1, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 3, 5, 5, 5, 5, 5, 3, 7]);
        let mut faults: Vec<FaultKind> = FaultKind::ALL.into_iter().filter(|_| random.u8(..5) < 2).collect();
        faults.push(pick(random, &[FaultKind::PowerLoss, FaultKind::Isolation]));
        // A seed changes the membership through `zoo.cfg` or through the leader, never both. With edits, founding must
        // be unanimous, since a subset of the founders could found a second ensemble.
        let edits = faults.contains(&FaultKind::Edit) && random.bool();
        faults.retain(|kind| *kind != if edits { FaultKind::Membership } else { FaultKind::Edit });
        let foundings = [Founding::Unanimous, Founding::Majority, Founding::Explicit];
        let observers = usize::from(one_in(random, 6));
        let storage = Options {
            log_directory: pick(random, &["/data", "/log"]).into(),
            retain_snapshots: pick(random, &[None, Some(1), Some(1), Some(2), Some(3)]),
            segment_bytes: pick(random, &[512, 4_096, 1 << 20]),
            batch_bytes: pick(random, &[200, 1 << 20]),
            preallocate_bytes: pick(random, &[0, 1_024, 2_048]),
            ..Options::new("/data")
        };
        // A member with hardly any memory admits one client, so the other clients need other members to connect to.
        let has_fixed_peers = voters > 1 && !edits && !faults.contains(&FaultKind::Membership);
        let plan = Self {
            seed,
            voters,
            observers,
            spares: if edits || faults.contains(&FaultKind::Membership) { pick(random, &[0, 1, 2, 2]) } else { 0 },
            founding: if edits { Founding::Unanimous } else { pick(random, &foundings) },
            static_membership: edits && random.bool(),
            standalone: edits && voters + observers == 1 && random.bool(),
            level_delay_ms: pick(random, &[0, 500, u64::MAX]),
            preferred: one_in(random, 6).then(|| random.usize(..voters)),
            clients: random.usize(2..=4),
            think_time: pick(random, &[60, 120, 120]) * MS,
            session_timeout_ms: pick(random, &[800, 1_000, 1_600]),
            network_latency: pick(random, &[200, 2 * MS, 10 * MS]),
            disk_latency: pick(random, &[200, 3 * MS, 20 * MS]),
            scheduling_delay: pick(random, &[0, 0, 2 * MS]),
            cache_bytes: pick(random, &[0, 500, 1 << 20]),
            window_bytes: pick(random, &[300, 2_000, 1 << 20]),
            message_bytes: pick(random, &[100, 500, 1 << 20]),
            last_counter: pick(random, &[12, 40, u32::MAX, u32::MAX, u32::MAX, u32::MAX]),
            snapshot_after_entries: pick(random, &[8, 25, 60, 100_000]),
            storage,
            fault_time: random.u64(1_500..3_500) * MS,
            fault_interval: pick(random, &[150, 400, 800]) * MS,
            faults,
            targeted_steps: ProtocolStep::ALL.into_iter().filter(|_| one_in(random, 4)).collect(),
            awaits_expiry: one_in(random, 8),
            diverges: one_in(random, 16),
            slow_sockets: one_in(random, 5),
            has_outage: one_in(random, 8),
            init_limit_ms: 1_200,
            sync_limit_ms: 800,
            max_request_bytes: MAX_REQUEST_BYTES,
            container_check_interval_ms: 300,
            disk_bytes: one_in(random, 6).then_some(16_000),
            memory_bytes: (one_in(random, 6) && has_fixed_peers).then(|| random.usize(10_000..18_000)),
            work_per_iteration: pick(random, &[64, 2_048, 1 << 20]),
            visit_time: 10,
            scenario: None,
            bridge: None,
        };
        let plan = Self { disk_bytes: plan.disk_bytes.map(|bytes| bytes + 8_000 * plan.state_scale()), ..plan };
        let plan = if plan.disk_bytes.is_some() { plan.with_spare_files() } else { plan };
        // So little memory leaves no room for a slow reader's replies.
        let mut plan = Self { slow_sockets: plan.slow_sockets && plan.memory_bytes.is_none(), ..plan };
        let scenario = one_in(random, SEEDS_PER_SCENARIO).then(|| pick(random, &Scenario::ALL));
        // A restart can go wrong in many ways, so it is a half or more of the faults in the seeds that have it.
        if one_in(random, 5) {
            let weight = plan.faults.len() * pick(random, &[1, 4]);
            plan.faults.extend(std::iter::repeat_n(FaultKind::RestartInPlace, weight));
        }
        (plan, scenario)
    }

    /// As in production, a segment is kept to a small part of the volume, since the newest cannot always be purged.
    pub fn with_spare_files(self) -> Self {
        let segment_bytes = self.storage.segment_bytes.min(4_096);
        let spare_bytes = SPARE_BYTES * self.state_scale() as u64;
        Self { storage: Options { spare_bytes, segment_bytes, ..self.storage }, ..self }
    }

    /// The state file grows with the number of members, which matters on so small a disk.
    fn state_scale(&self) -> usize {
        self.nodes().div_ceil(4)
    }

    /// Three voters with ample room, no faults, and this seed's timing and tuning.
    pub fn without_faults(self) -> Self {
        Self {
            voters: 3,
            observers: 0,
            spares: 0,
            standalone: false,
            preferred: None,
            faults: Vec::new(),
            disk_bytes: None,
            memory_bytes: None,
            ..self
        }
    }

    pub fn smallest_node(&self) -> usize {
        self.seed as usize % self.voters
    }

    pub fn nodes(&self) -> usize {
        self.voters + self.observers + self.spares
    }

    pub fn founders(&self) -> Membership {
        let role = |node| if node < self.voters { Role::Voter } else { Role::Observer };
        let mut members: QuorumServers =
            (0..self.voters + self.observers).map(|node| server_entry(node, role(node))).collect();
        if self.standalone {
            members.values_mut().for_each(|server| server.address = Address::default());
        }
        Membership { members, preferred: self.preferred.map(member_id).into_iter().collect() }
    }

    /// A node's first `zoo.cfg`. A spare's lists it beside the founders, or is written by the edit that adds it.
    pub fn file(&self, node: usize) -> Option<Membership> {
        if node < self.voters + self.observers {
            return Some(self.founders());
        }
        let mut joining = self.founders();
        joining.members.extend([server_entry(node, Role::Voter)]);
        (!self.faults.contains(&FaultKind::Edit)).then_some(joining)
    }

    pub fn settings(&self, node: usize, file: Membership, highest_level: Level) -> Settings {
        let is_listed = node < self.voters + self.observers || self.faults.contains(&FaultKind::Edit);
        let zab = quorate_zab::Settings {
            founding: if is_listed { self.founding } else { Founding::Explicit },
            static_membership: self.static_membership,
            highest_level,
            level_delay_ms: self.level_delay_ms,
            heartbeat_ms: HEARTBEAT_MS,
            failure_timeout_ms: FAILURE_TIMEOUT_MS,
            init_limit_ms: self.init_limit_ms,
            sync_limit_ms: self.sync_limit_ms,
            cache_bytes: self.cache_bytes,
            window_bytes: self.window_bytes,
            message_bytes: self.message_bytes,
            last_counter: self.last_counter,
            ..quorate_zab::Settings::new(member_id(node), file)
        };
        Settings {
            tick_ms: 200,
            min_session_timeout_ms: 1,
            max_request_bytes: self.max_request_bytes,
            memory_bytes: self.memory_bytes.filter(|_| node == self.smallest_node()).unwrap_or(usize::MAX),
            work_per_iteration: self.work_per_iteration,
            output_bytes: if self.slow_sockets { 64 } else { 1 << 20 },
            slowest_read_bytes_per_ms: SLOWEST_READ_BYTES_PER_MS * if self.slow_sockets { 1 } else { 16 },
            max_connections_per_address: None,
            snapshot_after_entries: Some(self.snapshot_after_entries),
            container_check_interval_ms: self.container_check_interval_ms,
            bridge: self.bridge.as_ref().map(BridgePlan::settings),
            ..Settings::new(zab)
        }
    }
}
