//! A member's disk work. Writes, reads and snapshots each take their own time, so they overtake one another.

use quorate_member::Snapshot;
use quorate_storage::{Error, Fault};
use quorate_zab::{Read, ReadOutcome, StreamId, Write};
use tracing::info;

use crate::Probe;
use crate::checks::{CheckResult, ensure};
use crate::node::ProcessId;
use crate::plan::{member_id, one_in};
use crate::process::{Input, Process};
use crate::time::Instant;
use crate::world::{Event, World};

impl Process {
    fn write(&mut self) -> Result<(), Error> {
        self.writing.iter().try_for_each(|(_, write)| self.store.write(write))?;
        self.store.sync()
    }

    /// Returns how many files were purged.
    fn store_snapshot(&mut self, retain: Option<usize>) -> Result<usize, Error> {
        let (Some(snapshot), store_handle) = (self.snapshot.take(), self.store.handle()) else { return Ok(0) };
        store_handle.write_snapshot(&snapshot.checkpoint, |out| snapshot.encode(out))?;
        retain.map_or(Ok(0), |retain| store_handle.purge(retain).map(|purged| purged.files))
    }
}

impl World {
    fn disk_done_at(&mut self, node: usize) -> Instant {
        let longest =
            self.plan.disk_latency * if !self.faults_stopped && one_in(&mut self.random, 32) { 10 } else { 1 };
        self.now.max(self.nodes[node].disk_stalled_until) + self.random.u64(1..=longest)
    }

    /// Whatever was queued during one sync forms the next batch.
    pub fn begin_writes(&mut self, process: &mut Process) {
        if process.writing.is_empty() && !process.queued.is_empty() {
            let count = if one_in(&mut self.random, 4) { 1 } else { process.queued.len() };
            process.writing.extend(process.queued.drain(..count));
            let done_at = self.disk_done_at(process.pid.node);
            self.queue.schedule(done_at, Event::Written(process.pid));
        }
    }

    pub fn finish_writes(&mut self, pid: ProcessId) -> CheckResult {
        let node = pid.node;
        let Some(process) = self.nodes[node].process.as_mut().filter(|process| process.pid == pid) else {
            return Ok(());
        };
        self.checks.durability.attempted(node, process.writing.iter().map(|(_, write)| write));
        if let Err(error) = process.write() {
            return self.handle_disk_error(node, &error);
        }
        let (write_id, _) = *process.writing.last().expect("a batch has writes");
        let room = process.store.handle().make_room(process.member.shared().snapshot_bytes()).unwrap_or_default();
        self.coverage.add(Probe::PurgeForSpace, room.files as u64);
        if room.wants_snapshot {
            process.handle_input(quorate_member::Input::SnapshotWanted);
        }
        for (_, write) in process.writing.drain(..) {
            self.coverage.add(Probe::Trunc, matches!(write, Write::Truncate { .. }).into());
            self.checks.durability.written(node, write)?;
        }
        self.deliver_input(pid, Input::Written(write_id))
    }

    /// Finishes the writes of a member that has ended, and that is told nothing more.
    pub fn flush_writes(&mut self, node: usize) -> CheckResult {
        let Some(process) = &mut self.nodes[node].process else { return Ok(()) };
        process.writing.append(&mut process.queued);
        self.checks.durability.attempted(node, process.writing.iter().map(|(_, write)| write));
        if process.write().is_err() {
            return Ok(());
        }
        process.writing.drain(..).try_for_each(|(_, write)| self.checks.durability.written(node, write))
    }

    fn handle_disk_error(&mut self, node: usize, error: &Error) -> CheckResult {
        info!("{} m{} has a disk error: {error}", self.now, member_id(node));
        let has_cause = match error {
            Error::Io { cause, .. } => {
                let is_full = cause.kind() == std::io::ErrorKind::StorageFull;
                self.coverage.hit(if is_full { Probe::DiskFull } else { Probe::DiskFailure });
                true
            }
            Error::Corrupt { .. } => self.is_corrupted(node),
            Error::Transfer(_) => self.coverage.count(Probe::Corruption) > 0,
            _ => false,
        };
        ensure!(has_cause, "durability", "m{} had a disk error that no fault caused: {error}", member_id(node));
        self.reopen(node, false);
        Ok(())
    }

    pub fn begin_read(&mut self, pid: ProcessId, stream: StreamId, read: Read) {
        let done_at = self.disk_done_at(pid.node);
        self.queue.schedule(done_at, Event::Read { pid, stream, read });
    }

    pub fn finish_read(&mut self, pid: ProcessId, stream: StreamId, read: &Read) -> CheckResult {
        let Some(process) = self.process(pid) else { return Ok(()) };
        let outcome = match process.store.handle().read(read) {
            Err(error) if error.is_corruption() => return self.handle_disk_error(pid.node, &error),
            outcome => outcome.unwrap_or(ReadOutcome::Missing),
        };
        self.coverage.add(Probe::LogRead, matches!(outcome, ReadOutcome::Entries(_)).into());
        self.deliver_input(pid, Input::Read(stream, outcome))
    }

    pub fn begin_snapshot(&mut self, process: &mut Process, snapshot: Snapshot) -> CheckResult {
        self.checks.durability.snapshot_begun(process.pid.node, snapshot.checkpoint.zxid)?;
        process.snapshot = Some(snapshot);
        let done_at = self.disk_done_at(process.pid.node).max(self.nodes[process.pid.node].snapshots_stalled_until);
        self.queue.schedule(done_at, Event::Snapshot(process.pid));
        Ok(())
    }

    pub fn finish_snapshot(&mut self, pid: ProcessId) -> CheckResult {
        let retain = self.plan.storage.retain_snapshots;
        let Some(process) = self.process(pid) else { return Ok(()) };
        let outcome = process.store_snapshot(retain);
        self.coverage.add(Probe::Purge, *outcome.as_ref().unwrap_or(&0) as u64);
        self.deliver_input(pid, Input::SnapshotFinished { stored: outcome.is_ok() })
    }

    /// Does some part of the work that is under way, as a process that is about to die would have.
    pub fn interrupt_disk(&mut self, node: usize) {
        let machine = &mut self.nodes[node];
        let Some(process) = &mut machine.process else { return };
        let operations = if self.random.bool() { 3 } else { 12 };
        machine.disk.fail_after(self.random.u64(..operations), Fault::Halt);
        self.checks.durability.attempted(node, process.writing.iter().map(|(_, write)| write));
        if self.random.bool() {
            drop(process.store_snapshot(self.plan.storage.retain_snapshots));
        }
        drop(process.write());
        machine.disk.clear_fault();
    }
}
