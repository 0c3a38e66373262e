//! What goes wrong with Apache, and between it and the bridge.

use tracing::info;

use super::BridgeEvent;
use crate::checks::CheckResult;
use crate::faults::{Fault, FaultKind};
use crate::plan::{one_in, pick};
use crate::time::{MS, SECOND};
use crate::world::{Event, World};

#[derive(Clone, Copy, Debug)]
enum Kind {
    CrashLeader,
    CrashVoter,
    /// The leader, and perhaps one more voter, is cut off from the others but not from the bridge.
    Partition,
    /// The same, but the others have elected and proposed before anyone can notice.
    Depose,
    BreakLinks,
    StallLinks,
    LoseProbes,
    /// Our own leader is killed, loses power or is cut off.
    OurLeader,
    /// Our followers must connect to their leader again, while Apache is slow to get their requests.
    ResetFollowers,
}

impl World {
    pub(super) fn inject_random_bridge_fault(&mut self) -> CheckResult {
        if !self.faults_stopped {
            self.schedule_bridge(3 * SECOND / 2, BridgeEvent::RandomFault);
        }
        self.inject_bridge_fault()
    }

    pub(super) fn inject_bridge_fault(&mut self) -> CheckResult {
        use Kind::*;
        if self.faults_stopped {
            return Ok(());
        }
        let kinds =
            [CrashLeader, CrashVoter, Partition, Depose, BreakLinks, StallLinks, LoseProbes, OurLeader, ResetFollowers];
        let (kind, longest) = (pick(&mut self.random, &kinds), pick(&mut self.random, &[100, 400, 1_500]) * MS);
        let (until, voters) = (self.now + self.random.u64(1..longest), self.takeover().plan.voters);
        let (any, either) = (self.random.usize(..voters), self.random.bool());
        let leader = self.apache().leader().unwrap_or(any);
        info!("{} FAULT {kind:?} until {until}", self.now);
        match kind {
            CrashLeader => self.crash_apache(leader),
            CrashVoter => self.crash_apache(any),
            Partition => {
                self.apache().voters[leader].cut_until = until;
                self.apache().voters[if either { any } else { leader }].cut_until = until;
            }
            Depose => self.apache().depose(until),
            BreakLinks => self.break_links(),
            StallLinks => self.stall_links(either.into(), until),
            LoseProbes if either => self.takeover().probes_lost_until.fill(until),
            LoseProbes => self.takeover().probes_lost_until[any] = until,
            ResetFollowers => {
                self.stall_links(0, self.now + 300 * MS);
                for _ in 0..3 {
                    let Some(leader) = self.leader() else { break };
                    self.schedule_within(200 * MS, Event::Fault(Fault::Inject(FaultKind::Reset, leader)));
                }
            }
            OurLeader => {
                let kind = pick(&mut self.random, &[FaultKind::Kill, FaultKind::PowerLoss, FaultKind::Isolation]);
                return self.leader().map_or(Ok(()), |node| self.handle_fault(Fault::Inject(kind, node)));
            }
        }
        Ok(())
    }

    /// Sometimes the bridge finds a forming leader, whose history ends in a proposal that may yet be lost.
    pub(super) fn maybe_disturb_attachment(&mut self, server: usize) {
        if !self.faults_stopped && one_in(&mut self.random, 8) {
            info!("{} FAULT z{server} must be elected again", self.now);
            self.apache().reelect(server);
            if self.apache().is_forming(server) && self.random.bool() {
                self.schedule_bridge(60 * MS, BridgeEvent::CrashApache(server));
            }
        }
    }

    pub(super) fn crash_apache(&mut self, server: usize) {
        if !self.apache().voters[server].is_stopped {
            self.apache().stop(server);
            self.schedule_bridge(SECOND, BridgeEvent::RestartApache(server));
        }
    }

    /// It waits for as long as its return would be outside the guarantee.
    pub(super) fn restart_crashed(&mut self, server: usize) {
        if self.may_restart_apache() {
            self.apache().start(server);
        } else {
            self.queue.schedule(self.now + 200 * MS, Event::Bridge(BridgeEvent::RestartApache(server)));
        }
    }
}
