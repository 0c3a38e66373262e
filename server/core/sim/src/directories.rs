//! What time and people do to a member's directories: rot, loss, copies and missed mounts.

use std::path::{Path, PathBuf};

use quorate_storage::{Disk, MemoryDisk};
use quorate_zab::{Configuration, Founding, Phase};
use tracing::info;

use crate::Seen;
use crate::agenda::Instant;
use crate::faults::{Fault, Kind, voters};
use crate::node::Life;
use crate::plan::{member_id, one_in};
use crate::world::{Event, World};

/// How much of the log's end a lost write turns to zeros.
const BLANKED_BYTES: usize = 64;

pub struct Damage {
    node: usize,
    is_rot: bool,
    /// The run that had not yet noticed.
    life: Option<Life>,
}

pub struct Backup {
    disk: MemoryDisk,
    /// Put back among peers that it knows nothing of, it would have no reason to wait for them.
    was_alone: bool,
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

    fn note_damage(&mut self, node: usize, is_rot: bool) {
        self.damage.push(Damage { node, is_rot, life: self.nodes[node].life() });
    }

    /// Stops a node, and gives it other directories.
    pub fn replace_directories(&mut self, node: usize, disk: MemoryDisk, duration: u64) {
        self.note_damage(node, false);
        self.wipe(node);
        self.nodes[node].disk = disk;
        self.keep_down(node, duration);
    }

    pub fn lose_directory(&mut self, node: usize, duration: u64) {
        if self.can_afford_damage(node, false) {
            self.tally.note(Seen::Wipe);
            let empty = MemoryDisk::new(self.random.u64(..));
            self.replace_directories(node, empty, duration);
        }
    }

    /// The first node keeps its data, and is away while the others come back. They must not found anew.
    pub fn lose_directories(&mut self, duration: u64) {
        let is_guarded = self.plan.founding != Founding::Majority && self.checks.durability.is_bound(0);
        if !is_guarded || !self.is_whole() || !self.edit_is_in_force() || !one_in(&mut self.random, 4) {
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
        let changes = self.plan.faults.contains(&Kind::Membership);
        if self.nodes[node].backup.is_none() && !self.is_damaged(node) {
            let logged = self.nodes[node].status().and_then(|status| status.zab.configuration);
            let was_alone = logged.is_none_or(|logged| voters(&logged) == [node]);
            self.nodes[node].backup = Some(Backup { disk: self.copy_of(&self.nodes[node].disk), was_alone });
            self.after_up_to(2 * duration, Event::Strike(Fault::Inflict(Kind::Rollback, node)));
        } else if self.can_afford_damage(node, false)
            && let Some(backup) = self.nodes[node].backup.take().filter(|backup| !(backup.was_alone && changes))
        {
            info!("m{} is put back to an earlier copy", member_id(node));
            self.tally.note(Seen::Rollback);
            self.replace_directories(node, backup.disk, duration / 8);
            // The hard case: the member that is ahead leaves, and the restored one must not stand in for it.
            if let Some(leader) = self.leader().filter(|_| self.random.bool()) {
                self.after_up_to(duration / 8, Event::Strike(Fault::Inflict(Kind::Isolation, leader)));
            }
        }
    }

    pub fn copy(&mut self, from: usize, to: usize, duration: u64) {
        if from != to && self.is_whole() && self.is_seated_voter(from) && self.can_afford_damage(to, false) {
            self.tally.note(Seen::Copy);
            self.replace_directories(to, self.copy_of(&self.nodes[from].disk), duration);
        }
    }

    /// Whoever does this gives up what only the others held, so the source is one that holds and has promised all.
    pub fn copy_to_all(&mut self, duration: u64) {
        let Some(source) = self.leader().filter(|leader| self.is_seated_voter(*leader)) else { return };
        let durability = &self.checks.durability;
        let accepted = self.nodes.iter().filter_map(|node| Some(node.status()?.zab.epochs.accepted));
        let promised = accepted.chain((0..self.nodes.len()).map(|node| durability.accepted(node))).max();
        let is_best = durability.holds(source, self.checks.history.last())
            && promised == Some(durability.accepted(source))
            && self.nodes.iter().all(|node| node.process.is_some() || node.file.is_none());
        if !is_best || !self.is_whole() || !self.is_steady() {
            return;
        }
        self.tally.note(Seen::Copy);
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
            && self.is_whole()
            && self.is_steady()
            && [one, other].iter().all(|it| self.is_seated_voter(*it))
        {
            self.tally.note(Seen::Swap);
            let disks = [other, one].map(|node| self.nodes[node].disk.clone());
            for (node, disk) in [one, other].into_iter().zip(disks) {
                self.replace_directories(node, disk, duration);
            }
        }
    }

    pub fn miss_mounts(&mut self, until: Instant) {
        if self.plan.storage.log_directory == self.plan.storage.data_directory || self.has_rot() {
            return;
        }
        for node in 0..self.nodes.len() {
            if self.checks.durability.is_bound(node) {
                self.crash(node, false, 1);
                self.nodes[node].unmounted_until = until;
            }
        }
    }

    /// Flips a bit, and restarts the node a while later.
    pub fn rot(&mut self, node: usize, delay: u64) {
        if !self.can_afford_damage(node, true) {
            return;
        }
        if self.random.bool() {
            self.rot_last_batch(node);
        } else if let Some((path, bytes)) = self.random.choice(self.nodes[node].disk.files()) {
            let offset = self.random.usize(..=last_used(&bytes));
            self.rot_byte(node, &path, offset);
        }
        self.after_up_to(delay, Event::Strike(Fault::Inflict(Kind::Kill, node)));
    }

    /// A sole voter may suffer this too: it must refuse to start.
    pub fn rot_at_rest(&mut self, node: usize) {
        let is_sole_voter = self.checks.history.configuration().is_some_and(|logged| voters(logged) == [node]);
        if is_sole_voter && self.is_whole() && self.is_steady() {
            self.nodes[node].intact = Some(self.copy_of(&self.nodes[node].disk));
        } else if !self.can_afford_damage(node, true) {
            return;
        }
        if self.random.bool() {
            self.rot_last_batch(node);
        } else if let Some((path, bytes)) = self.newest_segment(node) {
            let start = (last_used(&bytes) + 1).saturating_sub(BLANKED_BYTES);
            info!("{} is blank from byte {start}", path.display());
            let (disk, zeros) = (&self.nodes[node].disk, vec![0; bytes.len() - start]);
            disk.clear_fault();
            let file = disk.open(&path).expect("it was just listed");
            file.write(start as u64, &zeros).and_then(|()| file.sync()).expect("the disk is mended");
            self.note_damage(node, true);
        }
    }

    pub fn put_back_intact(&mut self, node: usize) {
        if let Some(intact) = self.nodes[node].intact.take() {
            self.nodes[node].disk = intact;
        }
    }

    fn newest_segment(&self, node: usize) -> Option<(PathBuf, Vec<u8>)> {
        self.nodes[node].disk.files().into_iter().rfind(|(path, _)| path.to_string_lossy().contains("/log-"))
    }

    pub fn rot_last_batch(&mut self, node: usize) {
        if let Some((path, bytes)) = self.newest_segment(node) {
            self.rot_byte(node, &path, last_used(&bytes));
        }
    }

    fn rot_byte(&mut self, node: usize, path: &Path, offset: usize) {
        info!("byte {offset} rots in {}", path.display());
        self.nodes[node].disk.flip_bit(path, offset).expect("it was just listed");
        self.tally.note(Seen::Rot);
        self.note_damage(node, true);
    }

    pub fn has_rot(&self) -> bool {
        self.damage.iter().any(|damage| damage.is_rot)
    }

    /// Rot in an old file can lie unnoticed for any time, so a disk that has had some is never above suspicion.
    pub fn is_rotten(&self, node: usize) -> bool {
        self.damage.iter().any(|damage| damage.is_rot && damage.node == node)
    }

    pub fn is_damaged(&self, node: usize) -> bool {
        self.damage.iter().any(|damage| damage.node == node)
    }

    /// Whether the ensemble has made up for all damage.
    pub fn is_whole(&mut self) -> bool {
        let Some(configuration) = self.checks.history.configuration() else { return false };
        let is_readmitted = |damage: &Damage| {
            let machine = &self.nodes[damage.node];
            let counts = |status: quorate_zab::Status| {
                !status.epochs.maybe_stale
                    && status.phase == Phase::Broadcast
                    && configuration.has_voter(status.id, status.disk)
            };
            let admitted = machine.status().is_some_and(|status| counts(status.zab));
            !damage.is_rot && machine.life() != damage.life && admitted && configuration.is_final()
        };
        self.damage.retain(|damage| !is_readmitted(damage));
        self.damage.is_empty()
    }

    /// A change that is under way may be about to leave some node the only voter.
    fn is_steady(&self) -> bool {
        self.checks.history.configuration().is_some_and(|configuration| configuration.is_final())
            && self.admin.is_idle()
            && self.edit_is_in_force()
            && self.checks.last_configuration_logged <= self.checks.history.last()
    }

    /// Whether it runs, and is one of several voters, both in the history and as far as it knows.
    fn is_seated_voter(&self, node: usize) -> bool {
        let Some(status) = self.nodes[node].status().map(|status| status.zab) else { return false };
        let counts = |logged: &Configuration| logged.has_voter(status.id, status.disk) && voters(logged).len() > 1;
        [status.configuration.as_ref(), self.checks.history.configuration()]
            .iter()
            .all(|it| it.is_some_and(|it| counts(it)))
    }

    /// Whether the design promises to survive this node's loss of data.
    fn can_afford_damage(&mut self, node: usize, is_rot: bool) -> bool {
        self.is_whole();
        let Some(configuration) = self.checks.history.configuration() else { return false };
        // Empty members that are enough to found an ensemble would do so anew, as Apache's do.
        let founders_are_bound =
            (0..self.plan.voters).all(|founder| self.checks.durability.is_bound(founder) && !self.is_damaged(founder));
        let is_sole_founder = self.plan.voters == 1 && node == 0 && self.edited.is_none();
        let within_minority = self.damage.len() < voters(configuration).len().saturating_sub(1) / 2;
        let affordable = within_minority
            && (self.plan.founding == Founding::Explicit || founders_are_bound && (is_rot || !is_sole_founder))
            && (!is_rot || self.is_steady() && !self.has_rot())
            && self.edit_is_in_force()
            && !self.is_rotten(node);
        if !affordable {
            info!("spared: the ensemble could not afford it");
        }
        affordable
    }
}
