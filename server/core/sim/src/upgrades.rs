//! Upgrades and downgrades. This build stands in for an earlier release by supporting only the first feature level.

use std::sync::Arc;

use quorate_member::Command;
use quorate_storage::Store;
use quorate_zab::{DiskId, Level};

use crate::Probe;
use crate::checks::CheckResult;
use crate::faults::Fault;
use crate::plan::one_in;
use crate::world::{Event, World};

impl World {
    pub fn change_release(&mut self, node: usize, within: u64) {
        let everyone = one_in(&mut self.random, 3);
        for node in (0..self.nodes.len()).filter(|other| everyone || *other == node) {
            let machine = &mut self.nodes[node];
            let goes_back = !everyone && machine.highest_level == Level::HIGHEST;
            machine.highest_level = if goes_back { Level::FIRST } else { Level::HIGHEST };
            machine.awaits_restart = true;
            self.schedule_within(within, Event::Fault(Fault::Restart(node)));
        }
    }

    pub fn raise_level(&mut self) -> CheckResult {
        let Some(leader) = self.leader() else { return Ok(()) };
        let is_low = self.checks.history.configuration().is_some_and(|it| it.level < Level::HIGHEST);
        self.command(leader, Command::RaiseLevel(Level::HIGHEST), is_low.then_some(Probe::LevelRaised))
    }

    /// An earlier release refuses a directory of a higher feature level, and an administrator then upgrades the node.
    pub fn upgrade_if_refused(&mut self, node: usize) {
        if self.nodes[node].highest_level == Level::HIGHEST {
            return;
        }
        let found = Store::open(Arc::new(self.copy_of(&self.nodes[node].disk)), &self.plan.storage, DiskId(1));
        if !found.is_ok_and(|found| found.level() == Level::FIRST) {
            self.nodes[node].highest_level = Level::HIGHEST;
        }
    }
}
