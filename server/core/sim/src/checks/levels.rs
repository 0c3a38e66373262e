//! A feature level is logged only once every member has announced it, and only by members that support it.

use quorate_zab::{self as zab, Body, Entry, Level};

use super::{CheckResult, ensure};
use crate::plan::{member_id, node_of};
use crate::process::Process;

pub struct Levels {
    /// The last that was announced, by receiver and then sender.
    received: Vec<Vec<zab::Levels>>,
    highest_logged: Level,
}

impl Levels {
    pub fn new(nodes: usize) -> Self {
        Self { received: vec![vec![zab::Levels::default(); nodes]; nodes], highest_logged: Level::FIRST }
    }

    pub fn ballot_received(&mut self, node: usize, from: usize, levels: zab::Levels) {
        self.received[node][from] = levels;
    }

    pub fn logged(&mut self, process: &mut Process, entries: &[Entry]) -> CheckResult {
        let (node, member) = (process.pid.node, member_id(process.pid.node));
        for entry in entries {
            let Body::Configuration(configuration) = &entry.body else { continue };
            let (level, status) = (configuration.level, process.member.status().zab);
            ensure!(status.levels.speaks(level), "levels", "m{member} logged level {level}, which it does not support");
            // Whoever logs a level first is the leader that raised it.
            let is_raise = level > self.highest_logged && configuration.founded;
            self.highest_logged = self.highest_logged.max(level);
            for other in configuration.members.keys().filter(|other| is_raise && **other != member) {
                let allowed = self.received[node][node_of(*other)].allowed;
                ensure!(allowed >= level, "levels", "m{member} raised the level to {level} without m{other}");
            }
        }
        Ok(())
    }
}
