//! Scripted loads and faults, for properties that can be checked only while nothing else goes wrong, and for
//! interleavings that random faults seldom produce. The seed varies timing and tuning, and every check runs throughout.

mod bounded_work;
mod deposed_leader;
mod disks;
mod late_pings;
mod memory;
mod restarts;

use quorate_storage::Options;
use quorate_wire::{ANY_VERSION, CreateMode, Request, Write};
use tracing::info;

use crate::Probe;
use crate::checks::{CheckResult, ensure};
use crate::client::{BYTES, LIVENESS_PATH, create_op};
use crate::plan::Plan;
use crate::time::{MS, SECOND};
use crate::world::World;

const STEP: u64 = 10 * MS;
const TIMEOUT: u64 = 20 * SECOND;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scenario {
    OneSlowDisk,
    AllDisksStall,
    LeadersDiskHangs,
    FollowersDiskHangs,
    SmallDisks,
    LogOutrunsSnapshot,
    FullDisks,
    FullDisksWithSpare,
    LargeValues,
    FullTree,
    EndlessSessions,
    LargeSession,
    ManyWatches,
    ManySessions,
    ManyContainers,
    LargeSubtree,
    DeposedLeader,
    RestoredFollower,
    SilentReader,
    LatePinger,
    RestartsInPlace,
    SoleVoterRestartsInPlace,
    LateSuccessor,
}

impl Scenario {
    pub const ALL: [Self; 23] = [
        Self::OneSlowDisk,
        Self::AllDisksStall,
        Self::LeadersDiskHangs,
        Self::FollowersDiskHangs,
        Self::SmallDisks,
        Self::LogOutrunsSnapshot,
        Self::FullDisks,
        Self::FullDisksWithSpare,
        Self::LargeValues,
        Self::FullTree,
        Self::EndlessSessions,
        Self::LargeSession,
        Self::ManyWatches,
        Self::ManySessions,
        Self::ManyContainers,
        Self::DeposedLeader,
        Self::RestoredFollower,
        Self::SilentReader,
        Self::LargeSubtree,
        Self::LatePinger,
        Self::RestartsInPlace,
        Self::SoleVoterRestartsInPlace,
        Self::LateSuccessor,
    ];

    /// Overrides the parts of the seed's plan that would make the scenario's outcome uncertain.
    pub fn adjust_plan(self, drawn: Plan) -> Plan {
        let plan = Plan {
            scenario: Some(self),
            clients: 3,
            think_time: 30 * MS,
            session_timeout_ms: 2_000,
            disk_latency: drawn.disk_latency.min(3 * MS),
            window_bytes: 1 << 20,
            message_bytes: 1 << 20,
            last_counter: u32::MAX,
            level_delay_ms: 0,
            snapshot_after_entries: drawn.snapshot_after_entries.max(60),
            awaits_expiry: false,
            slow_sockets: false,
            work_per_iteration: 1 << 20,
            ..drawn.without_faults()
        };
        let unpurged = Options { retain_snapshots: None, spare_bytes: 0, ..plan.storage.clone() };
        // The work allowed in one iteration is scaled down with the loads, and the time of a visit is scaled up.
        let scaled = Plan { work_per_iteration: 1_024, visit_time: 100, ..plan.clone() };
        match self {
            Self::OneSlowDisk | Self::AllDisksStall => Plan { sync_limit_ms: 4_000, init_limit_ms: 8_000, ..plan },
            Self::LeadersDiskHangs | Self::FollowersDiskHangs => {
                Plan { init_limit_ms: 8_000, think_time: 10 * MS, ..plan }
            }
            Self::SmallDisks => Plan { disk_bytes: Some(40_000), storage: unpurged, ..plan },
            Self::LogOutrunsSnapshot => Plan { disk_bytes: Some(40_000), storage: unpurged, ..plan }.with_spare_files(),
            Self::FullDisks => Plan { snapshot_after_entries: 60, storage: unpurged, ..plan },
            Self::FullDisksWithSpare => {
                Plan { snapshot_after_entries: 100_000, storage: Options { spare_bytes: 6_000, ..unpurged }, ..plan }
            }
            Self::LargeValues | Self::FullTree | Self::EndlessSessions => Plan {
                clients: if self == Self::LargeValues { 16 } else { 8 },
                session_timeout_ms: 4_000,
                memory_bytes: Some(2 << 20),
                max_request_bytes: BYTES.len(),
                ..plan
            },
            Self::LargeSession | Self::ManyWatches | Self::LargeSubtree => scaled,
            Self::ManySessions => Plan { clients: 6, session_timeout_ms: 6_000, ..scaled },
            Self::ManyContainers => Plan { container_check_interval_ms: 3_000, ..scaled },
            Self::DeposedLeader | Self::RestoredFollower | Self::LatePinger => plan,
            // After a purge the successor might be sent a snapshot, which closes its connections.
            Self::RestartsInPlace | Self::LateSuccessor => Plan { clients: 4, storage: unpurged, ..plan },
            Self::SoleVoterRestartsInPlace => Plan { voters: 1, ..plan },
            Self::SilentReader => Plan { slow_sockets: true, ..plan },
        }
    }
}

fn create(path: String, bytes: usize, mode: CreateMode) -> Request<'static> {
    Request::Write(Write::Create(create_op(path.into(), Some(&BYTES[..bytes]), mode)))
}

fn set(path: &str, bytes: usize) -> Request<'static> {
    Request::Write(Write::SetData { path: path.to_owned().into(), data: Some(&BYTES[..bytes]), version: ANY_VERSION })
}

fn delete(path: String) -> Write<'static> {
    Write::Delete { path: path.into(), version: ANY_VERSION }
}

impl World {
    pub fn run_scenario(&mut self, scenario: Scenario) -> CheckResult {
        self.faults_stopped = true;
        for (index, client) in self.clients.iter_mut().enumerate() {
            let is_about_memory = self.plan.memory_bytes.is_some();
            client.load.pinned_node =
                Some(if is_about_memory { self.plan.smallest_node() } else { index % self.plan.voters });
        }
        self.converge()?;
        // Long enough for the level to be raised, and the founders admitted.
        self.run_for(SECOND / 2)?;
        info!("{} SCENARIO {scenario:?}", self.now);
        self.coverage.hit(Probe::Scenario);
        match scenario {
            Scenario::OneSlowDisk => self.stall_one_disk(),
            Scenario::AllDisksStall => self.stall_all_disks(),
            Scenario::LeadersDiskHangs => self.hang_the_leaders_disk(),
            Scenario::FollowersDiskHangs => self.restart_the_leader_beside_a_hung_disk(),
            Scenario::SmallDisks => self.write_more_than_the_disks_hold(),
            Scenario::LogOutrunsSnapshot => self.fill_the_disks_during_a_snapshot(),
            Scenario::FullDisks | Scenario::FullDisksWithSpare => self.start_with_full_disks(),
            Scenario::LargeValues => self.exchange_large_values(),
            Scenario::FullTree => self.overfill_the_tree(),
            Scenario::EndlessSessions => self.open_sessions_in_a_full_tree(),
            Scenario::LargeSession => self.end_a_large_session(),
            Scenario::ManyWatches => self.drop_many_watches(),
            Scenario::ManySessions => self.fail_over_with_many_sessions(),
            Scenario::ManyContainers => self.clean_up_many_containers(),
            Scenario::LargeSubtree => self.remove_a_large_subtree(),
            Scenario::DeposedLeader => self.sync_at_a_deposed_leader(),
            Scenario::RestoredFollower => self.restore_a_follower_for_a_deposed_leader(),
            Scenario::SilentReader => self.read_slowly_without_pings(),
            Scenario::LatePinger => self.notify_a_client_that_pings_late(),
            Scenario::RestartsInPlace | Scenario::SoleVoterRestartsInPlace => self.restart_every_member(),
            Scenario::LateSuccessor => self.restart_with_a_late_successor(),
        }?;
        for client in &mut self.clients {
            (client.load.pinned_node, client.load.repeated) = (None, None);
        }
        self.converge().map(drop)
    }

    /// The leader, and then its two followers.
    fn roles(&self) -> [usize; 3] {
        let leader = self.leader().expect("it has converged");
        [leader, (leader + 1) % 3, (leader + 2) % 3]
    }

    fn keep_writing(&mut self) {
        self.clients.iter_mut().for_each(|client| client.load.repeated = Some(set(LIVENESS_PATH, 4)));
    }

    /// Has each of the first `clients` send these, and waits for every answer.
    fn submit(&mut self, clients: usize, requests: impl IntoIterator<Item = Request<'static>>) -> CheckResult {
        let count = self.enqueue(clients, requests);
        self.await_answers(clients, count)
    }

    fn enqueue(&mut self, clients: usize, requests: impl IntoIterator<Item = Request<'static>>) -> usize {
        let requests: Vec<_> = requests.into_iter().collect();
        for client in &mut self.clients[..clients] {
            client.load.answered = 0;
            client.load.queue.extend(requests.iter().cloned());
        }
        requests.len()
    }

    fn await_answers(&mut self, clients: usize, count: usize) -> CheckResult {
        let unfinished_client =
            |world: &Self| world.clients[..clients].iter().position(|client| client.load.answered < count);
        self.run_until(TIMEOUT, |world| unfinished_client(world).is_none())?;
        let unfinished_client = unfinished_client(self).map(|index| (index, self.clients[index].load.answered));
        ensure!(
            unfinished_client.is_none(),
            "service",
            "of {count} requests, (client, answers) is {unfinished_client:?}"
        );
        Ok(())
    }

    /// Every client opens sessions and abandons them, for that many rounds.
    fn churn_sessions(&mut self, rounds: usize) -> CheckResult {
        for _ in 0..rounds {
            (0..self.clients.len()).for_each(|index| self.abandon_session(index));
            self.run_until(SECOND / 10, |world| world.clients.iter().all(|client| client.socket().is_some()))?;
        }
        Ok(())
    }
}
