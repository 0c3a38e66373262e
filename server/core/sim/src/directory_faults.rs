//! Faults in a member's directories: corruption, loss, copies and missed mounts.

use std::path::{Path, PathBuf};

use quorate_storage::{Disk, MemoryDisk};
use quorate_zab::{Configuration, Founding, Phase};
use tracing::info;

use crate::Probe;
use crate::faults::{Fault, FaultKind, voters};
use crate::node::ProcessId;
use crate::plan::{member_id, one_in};
use crate::time::Instant;
use crate::world::{Event, World};

/// How much of the log's end a lost write turns to zeros.
const BLANKED_BYTES: usize = 64;

pub struct Damage {
    node: usize,
    is_corruption: bool,
    /// The process that was running when the damage was done, and so may not have noticed it.
    pid: Option<ProcessId>,
}

pub struct Backup {
    disk: MemoryDisk,
    /// The node was the sole voter. Restored after others have joined, it would not know that it must wait for them.
    was_sole_voter: bool,
}

fn last_used(bytes: &[u8]) -> usize {
    bytes.iter().rposition(|&byte| byte != 0).unwrap_or(0)
}

impl World {
    pub fn copy_of(&self, disk: &MemoryDisk) -> MemoryDisk {
        let copy = MemoryDisk::new(self.plan.seed ^ self.now.0);
        copy.copy_directory(disk, Path::new("/"));
        copy
    }

    fn record_damage(&mut self, node: usize, is_corruption: bool) {
        self.damage.push(Damage { node, is_corruption, pid: self.nodes[node].pid() });
    }

    /// Stops a node, and gives it other directories.
    pub fn replace_directories(&mut self, node: usize, disk: MemoryDisk, duration: u64) {
        self.record_damage(node, false);
        self.wipe(node);
        self.nodes[node].disk = disk;
        self.keep_down(node, duration);
    }

    pub fn lose_directory(&mut self, node: usize, duration: u64) {
        if self.tolerates_damage(node, false) {
            self.coverage.hit(Probe::Wipe);
            let empty = MemoryDisk::new(self.random.u64(..));
            self.replace_directories(node, empty, duration);
        }
    }

    /// Wipes most nodes but the first, which stays down while they restart. They must not found a second ensemble.
    pub fn lose_directories(&mut self, duration: u64) {
        let is_guarded = self.plan.founding != Founding::Majority && self.checks.durability.has_ensemble(0);
        if !is_guarded || !self.is_fully_repaired() || !self.edit_is_in_force() || !one_in(&mut self.random, 4) {
            return;
        }
        self.crash(0, false, duration);
        for node in 1..self.nodes.len() {
            if !one_in(&mut self.random, 4) {
                let empty = MemoryDisk::new(self.random.u64(..));
                self.replace_directories(node, empty, duration / 8);
            }
        }
    }

    pub fn roll_back(&mut self, node: usize, duration: u64) {
        let changes = self.plan.faults.contains(&FaultKind::Membership);
        if self.nodes[node].backup.is_none() && !self.is_damaged(node) {
            let logged = self.nodes[node].status().and_then(|status| status.zab.configuration);
            let was_sole_voter = logged.is_none_or(|logged| voters(&logged) == [node]);
            self.nodes[node].backup = Some(Backup { disk: self.copy_of(&self.nodes[node].disk), was_sole_voter });
            self.schedule_within(2 * duration, Event::Fault(Fault::Inject(FaultKind::Rollback, node)));
        } else if self.tolerates_damage(node, false)
            && let Some(backup) = self.nodes[node].backup.take().filter(|backup| !(backup.was_sole_voter && changes))
        {
            info!("m{} is restored from an earlier copy", member_id(node));
            self.coverage.hit(Probe::Rollback);
            self.replace_directories(node, backup.disk, duration / 8);
            // The hard case: the most advanced member is cut off, and the restored one must not replace it in a quorum.
            if let Some(leader) = self.leader().filter(|_| self.random.bool()) {
                self.schedule_within(duration / 8, Event::Fault(Fault::Inject(FaultKind::Isolation, leader)));
            }
        }
    }

    pub fn copy(&mut self, from: usize, to: usize, duration: u64) {
        if from != to && self.is_fully_repaired() && self.is_admitted_voter(from) && self.tolerates_damage(to, false) {
            self.coverage.hit(Probe::Copy);
            self.replace_directories(to, self.copy_of(&self.nodes[from].disk), duration);
        }
    }

    /// Copies the leader's directories to every node. That discards whatever only the others held, so it is done only
    /// if the leader has every committed entry and the highest accepted epoch.
    pub fn copy_to_all(&mut self, duration: u64) {
        let Some(source) = self.leader().filter(|leader| self.is_admitted_voter(*leader)) else { return };
        let durability = &self.checks.durability;
        let accepted = self.nodes.iter().filter_map(|node| Some(node.status()?.zab.epochs.accepted));
        let promised = accepted.chain((0..self.nodes.len()).map(|node| durability.accepted(node))).max();
        let is_best = durability.holds(source, self.checks.history.last())
            && promised == Some(durability.accepted(source))
            && self.nodes.iter().all(|node| node.process.is_some() || node.file.is_none());
        if !is_best || !self.is_fully_repaired() || !self.is_membership_stable() {
            return;
        }
        self.coverage.hit(Probe::Copy);
        self.crash(source, false, duration);
        let (original, is_copied_too) = (self.nodes[source].disk.clone(), self.random.bool());
        for node in (0..self.nodes.len()).filter(|node| *node != source || is_copied_too) {
            let duration = self.random.u64(..=duration);
            self.replace_directories(node, self.copy_of(&original), duration);
            self.nodes[node].backup = None;
        }
    }

    pub fn swap(&mut self, one: usize, other: usize, duration: u64) {
        if one != other
            && self.is_fully_repaired()
            && self.is_membership_stable()
            && [one, other].iter().all(|it| self.is_admitted_voter(*it))
        {
            self.coverage.hit(Probe::Swap);
            let disks = [other, one].map(|node| self.nodes[node].disk.clone());
            for (node, disk) in [one, other].into_iter().zip(disks) {
                self.replace_directories(node, disk, duration);
            }
        }
    }

    pub fn miss_mounts(&mut self, until: Instant) {
        if self.plan.storage.log_directory == self.plan.storage.data_directory || self.has_corruption() {
            return;
        }
        for node in 0..self.nodes.len() {
            if self.checks.durability.has_ensemble(node) {
                self.crash(node, false, 1);
                self.nodes[node].unmounted_until = until;
            }
        }
    }

    /// Flips a bit, and restarts the node a while later.
    pub fn corrupt(&mut self, node: usize, delay: u64) {
        if !self.tolerates_damage(node, true) {
            return;
        }
        if self.random.bool() {
            self.corrupt_last_batch(node);
        } else if let Some((path, bytes)) = self.random.choice(self.nodes[node].disk.files()) {
            let offset = self.random.usize(..=last_used(&bytes));
            self.corrupt_byte(node, &path, offset);
        }
        self.schedule_within(delay, Event::Fault(Fault::Inject(FaultKind::Kill, node)));
    }

    /// Corrupts the end of the log after a clean stop. This may also hit a sole voter, which must then refuse to start.
    pub fn corrupt_at_rest(&mut self, node: usize) {
        let is_sole_voter = self.checks.history.configuration().is_some_and(|logged| voters(logged) == [node]);
        if is_sole_voter && self.is_fully_repaired() && self.is_membership_stable() {
            self.nodes[node].intact = Some(self.copy_of(&self.nodes[node].disk));
        } else if !self.tolerates_damage(node, true) {
            return;
        }
        if self.random.bool() {
            self.corrupt_last_batch(node);
        } else if let Some((path, bytes)) = self.newest_segment(node) {
            let start = (last_used(&bytes) + 1).saturating_sub(BLANKED_BYTES);
            info!("{} is blank from byte {start}", path.display());
            let (disk, zeros) = (&self.nodes[node].disk, vec![0; bytes.len() - start]);
            disk.clear_fault();
            let file = disk.open(&path).expect("it was just listed");
            file.write(start as u64, &zeros).and_then(|()| file.sync()).expect("the disk has no fault");
            self.record_damage(node, true);
        }
    }

    pub fn restore_intact(&mut self, node: usize) {
        if let Some(intact) = self.nodes[node].intact.take() {
            self.nodes[node].disk = intact;
        }
    }

    fn newest_segment(&self, node: usize) -> Option<(PathBuf, Vec<u8>)> {
        self.nodes[node].disk.files().into_iter().rfind(|(path, _)| path.to_string_lossy().contains("/log-"))
    }

    pub fn corrupt_last_batch(&mut self, node: usize) {
        if let Some((path, bytes)) = self.newest_segment(node) {
            self.corrupt_byte(node, &path, last_used(&bytes));
        }
    }

    fn corrupt_byte(&mut self, node: usize, path: &Path, offset: usize) {
        info!("byte {offset} is corrupted in {}", path.display());
        self.nodes[node].disk.flip_bit(path, offset).expect("it was just listed");
        self.coverage.hit(Probe::Corruption);
        self.record_damage(node, true);
    }

    pub fn has_corruption(&self) -> bool {
        self.damage.iter().any(|damage| damage.is_corruption)
    }

    /// Corruption in an old file can go unnoticed for any time, so a disk that has had some counts as corrupted for
    /// good.
    pub fn is_corrupted(&self, node: usize) -> bool {
        self.damage.iter().any(|damage| damage.is_corruption && damage.node == node)
    }

    pub fn is_damaged(&self, node: usize) -> bool {
        self.damage.iter().any(|damage| damage.node == node)
    }

    /// Whether the ensemble has repaired all damage. Forgets the damage that has been repaired.
    pub fn is_fully_repaired(&mut self) -> bool {
        let Some(configuration) = self.checks.history.configuration() else { return false };
        let is_readmitted = |damage: &Damage| {
            let machine = &self.nodes[damage.node];
            let counts = |status: quorate_zab::Status| {
                !status.epochs.maybe_stale
                    && status.phase == Phase::Broadcast
                    && configuration.has_voter(status.id, status.disk)
            };
            let admitted = machine.status().is_some_and(|status| counts(status.zab));
            !damage.is_corruption && machine.pid() != damage.pid && admitted && configuration.is_final()
        };
        self.damage.retain(|damage| !is_readmitted(damage));
        self.damage.is_empty()
    }

    /// Whether no membership change is under way. One might be about to leave some node as the only voter.
    fn is_membership_stable(&self) -> bool {
        self.checks.history.configuration().is_some_and(|configuration| configuration.is_final())
            && self.admin.is_idle()
            && self.edit_is_in_force()
            && self.checks.last_configuration_logged <= self.checks.history.last()
    }

    /// Whether it runs, and is one of several voters, both in the history and as far as it knows.
    fn is_admitted_voter(&self, node: usize) -> bool {
        let Some(status) = self.nodes[node].status().map(|status| status.zab) else { return false };
        let counts = |logged: &Configuration| logged.has_voter(status.id, status.disk) && voters(logged).len() > 1;
        [status.configuration.as_ref(), self.checks.history.configuration()]
            .iter()
            .all(|it| it.is_some_and(|it| counts(it)))
    }

    /// Whether the design promises to survive this node's loss of data.
    fn tolerates_damage(&mut self, node: usize, is_corruption: bool) -> bool {
        self.is_fully_repaired();
        let Some(configuration) = self.checks.history.configuration() else { return false };
        // If enough members are empty, they found a new ensemble, as Apache's do.
        let founders_have_joined = (0..self.plan.voters)
            .all(|founder| self.checks.durability.has_ensemble(founder) && !self.is_damaged(founder));
        let is_sole_founder = self.plan.voters == 1 && node == 0 && self.edited.is_none();
        let within_minority = self.damage.len() < voters(configuration).len().saturating_sub(1) / 2;
        let is_tolerable = within_minority
            && (self.plan.founding == Founding::Explicit
                || founders_have_joined && (is_corruption || !is_sole_founder))
            && (!is_corruption || self.is_membership_stable() && !self.has_corruption())
            && self.edit_is_in_force()
            && !self.is_corrupted(node);
        if !is_tolerable {
            info!("skipped: the ensemble could not tolerate it");
        }
        is_tolerable
    }
}
