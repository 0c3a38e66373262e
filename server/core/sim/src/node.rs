//! A machine: its disk and clocks, and the starts and ends of the process on it.

use std::sync::Arc;

use fastrand::Rng;
use quorate_member::{Failure, Member, Now, Status, Supervisor};
use quorate_storage::{Fault, MemoryDisk, Options, Reader, Store};
use quorate_zab::{Level, Membership, Time};
use tracing::info;

use crate::Probe;
use crate::checks::{CheckResult, Contents, ensure};
use crate::directory_faults::Backup;
use crate::faults::FaultKind;
use crate::plan::{Plan, member_id, one_in};
use crate::process::Process;
use crate::restarts::Keeper;
use crate::time::{Instant, MS};
use crate::world::{Event, World};

/// Identifies one run of a member on a node. Events addressed to an earlier incarnation are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProcessId {
    pub node: usize,
    pub incarnation: u32,
}

pub struct Node {
    pub disk: MemoryDisk,
    /// Its `zoo.cfg`, which takes effect at the next start. Without one it stays down.
    pub file: Option<Membership>,
    /// The release that is installed.
    pub highest_level: Level,
    /// Its process was started before the last edit or upgrade.
    pub awaits_restart: bool,
    /// An earlier copy of its directories.
    pub backup: Option<Backup>,
    /// Its directories before they were corrupted, which an administrator restores if the member refuses to start.
    pub intact: Option<MemoryDisk>,
    pub corrupt_when_stopped: bool,
    pub unmounted_until: Instant,
    pub process: Option<Box<Process>>,
    pub keeper: Option<Keeper>,
    incarnations: u32,
    /// It does not start before this.
    pub down_until: Instant,
    pub paused_until: Instant,
    pub disk_stalled_until: Instant,
    /// Snapshots alone are held until then, while the log is written.
    pub snapshots_stalled_until: Instant,
    /// Its tree was tampered with, and it has not yet quarantined its data.
    pub diverged: bool,
    must_quarantine: bool,
    monotonic_origin_ms: u64,
    pub wall_origin_ms: i64,
}

impl Node {
    pub fn new(plan: &Plan, node: usize, random: &mut Rng) -> Self {
        let is_old = plan.faults.contains(&FaultKind::Release) && !one_in(random, 3);
        Self {
            disk: MemoryDisk::new(random.u64(..)),
            file: plan.file(node),
            highest_level: if is_old { Level::FIRST } else { Level::HIGHEST },
            awaits_restart: false,
            backup: None,
            intact: None,
            corrupt_when_stopped: false,
            unmounted_until: Instant(0),
            process: None,
            keeper: None,
            incarnations: 0,
            down_until: Instant(0),
            paused_until: Instant(0),
            disk_stalled_until: Instant(0),
            snapshots_stalled_until: Instant(0),
            diverged: false,
            must_quarantine: false,
            monotonic_origin_ms: 0,
            wall_origin_ms: 1_800_000_000_000 + random.i64(-5_000..5_000),
        }
    }

    pub fn clock(&self, now: Instant) -> Now {
        let elapsed_ms = now.0 / MS;
        Now { monotonic: Time(self.monotonic_origin_ms + elapsed_ms), wall_ms: self.wall_origin_ms + elapsed_ms as i64 }
    }

    /// When its monotonic clock shows this time.
    pub fn instant(&self, time: Time) -> Instant {
        Instant(time.0.saturating_sub(self.monotonic_origin_ms) * MS)
    }

    pub fn pid(&self) -> Option<ProcessId> {
        self.process.as_ref().map(|process| process.pid)
    }

    pub fn status(&self) -> Option<Status> {
        self.process.as_ref().map(|process| process.member.status())
    }
}

impl World {
    pub fn process(&mut self, pid: ProcessId) -> Option<&mut Process> {
        self.nodes[pid.node].process.as_deref_mut().filter(|process| process.pid == pid)
    }

    pub fn start(&mut self, node: usize) -> CheckResult {
        let machine = &self.nodes[node];
        let Some(file) = machine.file.clone().filter(|_| machine.process.is_none() && self.now >= machine.down_until)
        else {
            return Ok(());
        };
        self.upgrade_if_refused(node);
        let cut_short = !self.faults_stopped && one_in(&mut self.random, 16);
        if cut_short {
            self.nodes[node].disk.fail_after(self.random.u64(..20), Fault::Halt);
        }
        let opened = self.open(node, file);
        if cut_short {
            self.nodes[node].disk.clear_fault();
        }
        match opened {
            Ok((member, store)) => {
                let is_mounted = self.now >= self.nodes[node].unmounted_until;
                ensure!(is_mounted, "durability", "m{} started without its dataDir", member_id(node));
                let contents = self.read_contents(node);
                let (snapshot, is_damaged) = (contents.snapshot, self.is_damaged(node));
                let machine = &mut self.nodes[node];
                if self.checks.durability.was_quarantined(node, &contents) {
                    let has_cause = is_damaged || machine.must_quarantine;
                    ensure!(has_cause, "durability", "m{} quarantined its data without cause", member_id(node));
                    self.coverage.add(Probe::CorruptionRepaired, (!machine.must_quarantine).into());
                    (machine.must_quarantine, machine.diverged) = (false, false);
                }
                (machine.awaits_restart, machine.intact) = (false, None);
                machine.incarnations += 1;
                let pid = ProcessId { node, incarnation: machine.incarnations };
                self.coverage.add(Probe::MaybeStale, contents.epochs.maybe_stale.into());
                self.checks.durability.opened(node, contents, is_damaged)?;
                self.checks.leadership.opened(node);
                self.nodes[node].process = Some(Box::new(Process::new(pid, member, store, snapshot)));
                info!("{} m{} starts: {:?}", self.now, member_id(node), self.nodes[node].status().map(|all| all.zab));
                self.take_from_keeper(node)?;
                self.run_process(pid)
            }
            Err(error) => {
                info!("{} m{} cannot open: {error}", self.now, member_id(node));
                if let Failure::Fatal(_) = error {
                    let machine = &self.nodes[node];
                    let has_cause = machine.intact.is_some() || self.now < machine.unmounted_until;
                    ensure!(has_cause, "durability", "m{} cannot open: {error}", member_id(node));
                    self.coverage.hit(Probe::RefusedToStart);
                    self.restore_intact(node);
                } else if cut_short && self.random.bool() {
                    self.nodes[node].disk.lose_power();
                }
                self.schedule_within(60 * MS, Event::Start(node));
                Ok(())
            }
        }
    }

    fn open(&mut self, node: usize, file: Membership) -> Result<(Member, Store), Failure> {
        let machine = &mut self.nodes[node];
        if let Some(bytes) = self.plan.disk_bytes {
            machine.disk.set_capacity(bytes);
        }
        let mut options = self.plan.storage.clone();
        if self.now < machine.unmounted_until {
            options = Options { data_directory: "/mount-point".into(), ..options };
        }
        let mut seed = [0; 32];
        self.random.fill(&mut seed);
        // Only a frozen state may rest on the clock of an earlier process.
        if machine.keeper.is_none() {
            machine.monotonic_origin_ms = self.random.u64(..1_000_000);
        }
        let settings = self.plan.settings(node, file, machine.highest_level);
        let mut supervisor = Supervisor::new(Arc::new(machine.disk.clone()), options, settings, seed);
        if machine.must_quarantine {
            supervisor.quarantine("its tree differs");
        }
        supervisor.open(|| machine.clock(self.now))
    }

    /// Reads a copy, since the member has locked its directories.
    fn read_contents(&self, node: usize) -> Contents {
        let reader = Reader::open(Arc::new(self.copy_of(&self.nodes[node].disk)), &self.plan.storage);
        reader.and_then(Contents::read).expect("what a member has just opened is valid")
    }

    /// Drops the member. Unless it goes `silently`, its peers and clients see their connections close.
    pub fn end_process(&mut self, node: usize, silently: bool) {
        let Some(process) = self.nodes[node].process.take() else { return };
        let counters = process.member.shared().counters();
        self.coverage.add(Probe::Diff, counters.diffs);
        self.coverage.add(Probe::ForwardRepeated, counters.forwards_repeated);
        self.admin.forget(node);
        self.nodes[node].paused_until = self.now;
        if !silently {
            self.close_links_of(process.pid);
            (0..self.nodes.len()).for_each(|peer| self.send_ballot(node, peer, None));
            process.streams.values().for_each(|&(stream, side)| self.close_stream(stream, side));
            let sockets = process.connections.keys().chain(process.frozen.keys());
            sockets.for_each(|&socket| self.send_to_client(socket, None));
        }
    }

    /// The member has stopped of its own accord, and starts again `within` that time.
    pub fn stop_cleanly(&mut self, node: usize, within: u64) {
        let Some(process) = &mut self.nodes[node].process else { return };
        self.coverage.hit(Probe::GracefulStop);
        // Closing fails if the disk does, and the next start is then like one after a kill.
        let is_recorded = process.store.close().is_ok();
        self.end_process(node, false);
        if std::mem::take(&mut self.nodes[node].corrupt_when_stopped) && is_recorded {
            self.corrupt_at_rest(node);
        }
        self.schedule_within(within, Event::Start(node));
    }

    /// The one recovery path: the member is dropped, and another is opened from disk.
    pub fn reopen(&mut self, node: usize, quarantine: bool) {
        self.nodes[node].must_quarantine |= quarantine;
        self.end_process(node, false);
        self.schedule_within(20 * MS, Event::Start(node));
    }

    /// Ends the process partway through its pending disk work, and keeps the node down for `duration`.
    pub fn crash(&mut self, node: usize, loses_power: bool, duration: u64) {
        self.coverage.hit(if self.checks.history.is_empty() { Probe::CrashWhileFounding } else { Probe::Crash });
        self.interrupt_disk(node);
        self.end_process(node, loses_power);
        if loses_power {
            self.nodes[node].keeper = None;
            self.nodes[node].disk.lose_power();
        }
        self.keep_down(node, duration);
    }

    pub fn keep_down(&mut self, node: usize, duration: u64) {
        self.nodes[node].down_until = self.now + duration;
        self.queue.schedule(self.now + duration, Event::Start(node));
    }

    pub fn wipe(&mut self, node: usize) {
        self.end_process(node, true);
        self.nodes[node].disk = MemoryDisk::new(self.random.u64(..));
        self.nodes[node].must_quarantine = false;
        self.nodes[node].unmounted_until = self.now;
        self.checks.durability.replaced(node);
    }
}
