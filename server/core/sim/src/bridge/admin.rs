//! An administrator who carries the move out from what the status says, and makes mistakes until the faults stop.

use std::collections::BTreeSet;

use quorate_bridge::{CutOver, Fence, Probe as Answer, Step};
use quorate_member::{BridgeStatus, Command};
use quorate_tree::{BridgePhase, Zxid};

use super::BridgeEvent;
use crate::Probe;
use crate::checks::CheckResult;
use crate::plan::{one_in, pick};
use crate::time::{Instant, MS};
use crate::world::World;

const HOLD_MS: u64 = 700;
/// From then on, a cut-over is tried again only once the status shows that the restarted voters are back.
const PATIENT_FROM: Instant = Instant(12_000 * MS);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FenceKind {
    #[default]
    Stop,
    Reconfig,
    Disks,
}

#[derive(Default)]
pub struct Admin {
    /// Of the latest cut-over.
    pub fence: FenceKind,
    /// It gives its word that voters are stopped, and so must keep them stopped.
    names_stops: bool,
    stage: Stage,
    rests_until: Instant,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Idle,
    StoppingFirst,
    Asking,
    Waiting,
}

fn is_cutting_over(status: &BridgeStatus) -> bool {
    status.link.cut_over.as_ref().is_some_and(|progress| progress.step != Step::GivenUp)
}

impl World {
    /// Of a leader that no other has succeeded, and that has applied what it inherited.
    fn bridge_status(&self) -> Option<(usize, BridgeStatus)> {
        let node = self.leader()?;
        let status = self.nodes[node].status()?;
        let is_latest = status.ready && status.zab.delivered.epoch() == self.checks.history.last().epoch();
        Some((node, status.bridge.filter(|_| is_latest)?))
    }

    /// A voter may come back unless a proof could rest on its being stopped. The reconfig rests on no stop.
    pub(super) fn may_restart_apache(&mut self) -> bool {
        let is_idle = self.bridge_status().is_some_and(|(_, it)| !it.state.is_leading() && !is_cutting_over(&it));
        let takeover = self.takeover();
        let is_before_last_stop = takeover.apache.running() >= takeover.apache.quorum();
        match takeover.admin.fence {
            _ if is_idle && !takeover.ledger.has_led() => true,
            FenceKind::Stop => is_before_last_stop && !takeover.admin.names_stops,
            FenceKind::Reconfig => true,
            FenceKind::Disks => false,
        }
    }

    fn errs(&mut self, one_time_in: u32) -> bool {
        !self.faults_stopped && one_in(&mut self.random, one_time_in)
    }

    fn rest(&mut self, stage: Stage, longest: u64) {
        let rests_until = self.now + self.random.u64(..=longest);
        let admin = &mut self.takeover().admin;
        (admin.stage, admin.rests_until) = (stage, rests_until);
    }

    pub(super) fn tick_admin(&mut self) -> CheckResult {
        if self.takeover().ledger.has_led() {
            self.restart_apache();
            return Ok(());
        }
        self.schedule_bridge(30 * MS, BridgeEvent::AdminTick);
        let rests_until = self.takeover().admin.rests_until;
        let Some((leader, status)) = (self.now >= rests_until).then(|| self.bridge_status()).flatten() else {
            return Ok(());
        };
        let stage = self.takeover().admin.stage;
        match stage {
            _ if is_cutting_over(&status) => return self.attend_cut_over(leader, &status),
            Stage::Idle => return self.consider(leader, &status),
            Stage::StoppingFirst => self.stop_first(&status),
            // It takes a while for the status to show a stop.
            Stage::Asking if self.is_stop_unseen(&status) && !self.errs(20) => {}
            Stage::Asking => return self.ask(leader, status.state.zxid),
            Stage::Waiting => {
                self.coverage.add(Probe::CutOverGivenUp, status.link.cut_over.is_some().into());
                // A log that was partly adopted is usually finished, and not abandoned.
                if status.state.phase == BridgePhase::Adopting && !self.errs(2) {
                    // A new leader of ours has never seen these voters serve, so it needs to be told.
                    self.takeover().admin.names_stops = true;
                    self.rest(Stage::Asking, 200 * MS);
                } else {
                    self.restart_apache();
                    self.rest(Stage::Idle, 400 * MS);
                }
            }
        }
        Ok(())
    }

    fn restart_apache(&mut self) {
        if self.may_restart_apache() {
            (0..self.apache().voters.len()).for_each(|server| self.apache().start(server));
        }
    }

    fn consider(&mut self, leader: usize, status: &BridgeStatus) -> CheckResult {
        let plan = self.takeover().plan;
        if status.state.aborted || self.errs(400) {
            self.rest(Stage::Idle, 500 * MS);
            return self.command(leader, Command::AbortBridge(!status.state.aborted), Some(Probe::AbortOrResume));
        }
        let all_serve = status.link.probes.iter().all(|probe| matches!(probe, Answer::Serving { .. }));
        let fence = match status.state.phase {
            // The reconfig is in doubt, and Apache can elect nobody.
            _ if self.apache().is_fenced() && self.apache().leader().is_none() => FenceKind::Disks,
            _ if self.now >= PATIENT_FROM && !all_serve => return Ok(()),
            BridgePhase::Following if self.now >= plan.first_cut_over || self.faults_stopped => plan.fence,
            _ => return Ok(()),
        };
        let names_stops = fence != FenceKind::Reconfig && (plan.stops_are_silent || self.random.bool());
        let admin = &mut self.takeover().admin;
        (admin.fence, admin.names_stops) = (fence, names_stops);
        if self.errs(5) {
            let until = self.now + 800 * MS;
            self.apache().depose(until);
        }
        self.rest(Stage::StoppingFirst, 10 * MS);
        Ok(())
    }

    fn stop_first(&mut self, status: &BridgeStatus) {
        let (mut servers, quorum) = (Vec::from_iter(0..self.apache().voters.len()), self.apache().quorum());
        self.random.shuffle(&mut servers);
        let fence = self.takeover().admin.fence;
        match fence {
            FenceKind::Stop if self.errs(8) => servers.truncate(self.random.usize(..=quorum)),
            FenceKind::Stop => servers.clone_from(&status.link.stop_first),
            FenceKind::Reconfig => servers.clear(),
            FenceKind::Disks if self.errs(8) => servers.truncate(quorum - 1),
            FenceKind::Disks => servers.truncate(self.random.usize(quorum..=servers.len())),
        }
        servers.into_iter().for_each(|server| self.apache().stop(server));
        let longest = pick(&mut self.random, &[0, 0, 1_200]) * MS;
        self.rest(Stage::Asking, longest);
    }

    fn is_stop_unseen(&mut self, status: &BridgeStatus) -> bool {
        let answers = |server: &usize| !matches!(status.link.probes[*server], Answer::Refused | Answer::Unreachable);
        let Admin { fence, names_stops, .. } = self.takeover().admin;
        (fence == FenceKind::Disks || fence == FenceKind::Stop && !names_stops)
            && self.stopped_voters().iter().any(answers)
    }

    fn stopped_voters(&mut self) -> BTreeSet<usize> {
        self.apache().voters.iter().enumerate().filter(|(_, it)| it.is_stopped).map(|(server, _)| server).collect()
    }

    fn ask(&mut self, leader: usize, after: Zxid) -> CheckResult {
        self.rest(Stage::Waiting, 0);
        let (stopped, allow_clients) = (self.stopped_voters(), !one_in(&mut self.random, 4));
        let fence = match self.takeover().admin.fence {
            FenceKind::Stop => Fence::Stop,
            FenceKind::Reconfig => Fence::Reconfig,
            FenceKind::Disks => {
                // The logs of fewer than a quorum prove nothing, and the tool that reads them refuses.
                let apache = self.apache();
                let best = stopped.iter().map(|&server| &apache.voters[server]).max_by_key(|voter| voter.progress());
                let Some(best) = best.filter(|_| stopped.len() >= apache.quorum()) else { return Ok(()) };
                let tail = best.log.iter().filter(|proposal| proposal.zxid > after);
                let (transactions, log) = (tail.map(|it| it.bytes.clone().into()).collect(), best.log.clone());
                self.takeover().ledger.read_from_disks = log;
                Fence::Disks { after, transactions }
            }
        };
        if self.errs(3) {
            let longest = pick(&mut self.random, &[5, 30, 100]) * MS;
            self.schedule_bridge(longest, BridgeEvent::Fault);
        }
        let stopped = if self.takeover().admin.names_stops { stopped } else { BTreeSet::new() };
        self.command(
            leader,
            Command::CutOver(CutOver { fence, stopped, hold_ms: HOLD_MS, allow_clients, dry_run: false }),
            None,
        )
    }

    fn attend_cut_over(&mut self, leader: usize, status: &BridgeStatus) -> CheckResult {
        if self.errs(30) {
            return self.command(leader, Command::AbortBridge(true), Some(Probe::AbortOrResume));
        }
        if self.takeover().admin.fence != FenceKind::Stop {
            return Ok(());
        }
        let is_due = status.link.cut_over.as_ref().is_some_and(|progress| progress.step == Step::AwaitingStop);
        let has_quorum = self.apache().running() >= self.apache().quorum();
        if let Some(mut last) = status.link.stop_last.filter(|_| has_quorum && (is_due || self.errs(10))) {
            if self.errs(5) {
                // A voter comes back before the last stop, perhaps unseen.
                let (until, is_unseen) = (self.now + 400 * MS, self.random.bool());
                for server in self.stopped_voters().into_iter().filter(|_| is_unseen) {
                    self.takeover().probes_lost_until[server] = until;
                }
                self.restart_apache();
            }
            if self.errs(8) {
                // The last voter only seems to have stopped.
                self.takeover().probes_lost_until[last] = self.now + 600 * MS;
                self.rest(Stage::Waiting, 600 * MS);
                return Ok(());
            }
            if self.errs(10) {
                let voters = self.apache().voters.len();
                last = self.random.usize(..voters);
            }
            if self.errs(4) {
                // Apache commits once more, and the bridge is late to hear of it.
                self.stall_links(1, self.now + 100 * MS);
                self.apache().leader().into_iter().for_each(|server| self.apache().propose_unasked(server));
                self.rest(Stage::Waiting, 20 * MS);
                return Ok(());
            }
            if self.errs(3) {
                self.schedule_bridge(20 * MS, BridgeEvent::Fault);
            }
            self.apache().stop(last);
        }
        if self.takeover().plan.stops_are_silent { self.ask(leader, status.state.zxid) } else { Ok(()) }
    }
}
