//! Logs why this member does not serve, or does not use the server lines of `zoo.cfg`, once that has lasted longer than
//! an election.

use quorate_zab::{Cause, MemberId, Stall, Time};

use super::{Member, Now};
use crate::Service;

const QUIET_MS: u64 = 3_000;
const REPEAT_MS: u64 = 60_000;
/// Long enough for a brisk rolling restart, during which the files differ as a matter of course.
const FILE_MISMATCH_QUIET_MS: u64 = 10_000;

pub struct Stalls {
    /// When this member last served, or else was opened.
    served_at: Time,
    /// The stall that was last logged, and when.
    logged: Option<(Stall, Time)>,
    /// When to say next that the file is not in force.
    next_file_warning: Option<Time>,
    next_refusal_warning: Time,
}

impl Stalls {
    pub fn new(now: Time) -> Self {
        Self { served_at: now, logged: None, next_file_warning: None, next_refusal_warning: now }
    }

    pub fn log_refusal(&mut self, member: MemberId, cause: Cause, now: Now) {
        if now.monotonic >= self.next_refusal_warning {
            self.next_refusal_warning = now.monotonic + REPEAT_MS;
            tracing::warn!(%member, "refused a follower: {cause}");
        }
    }
}

impl Member {
    fn is_serving(&self) -> bool {
        self.is_ready() && self.shared.service(self.now.monotonic) == Service::Full
    }

    pub(super) fn stall(&self) -> Option<Stall> {
        let reason = || match self.bridge_status().filter(|_| self.is_ready() && self.is_bridged()) {
            Some(bridge) => Stall::Bridge(bridge.link.problem.unwrap_or_else(|| "Apache is not committing".into())),
            None => self.zab.stall(),
        };
        (!self.is_serving() && self.now.monotonic.since(self.stalls.served_at) >= QUIET_MS).then(reason)
    }

    pub(super) fn log_stall(&mut self) {
        let now = self.now.monotonic;
        if self.is_serving() {
            self.stalls.served_at = now;
            if self.stalls.logged.take().is_some() {
                tracing::info!("serving again");
            }
            self.log_file_mismatch();
        } else if let Some(stall) = self.stall() {
            let pause_ms = |last: &Stall| if *last == stall { REPEAT_MS } else { QUIET_MS };
            if self.stalls.logged.as_ref().is_none_or(|(last, at)| now.since(*at) >= pause_ms(last)) {
                tracing::warn!(reason = stall.reason(), "not serving: {stall}");
                self.stalls.logged = Some((stall, now));
            }
        }
    }

    fn log_file_mismatch(&mut self) {
        let (now, next) = (self.now.monotonic, &mut self.stalls.next_file_warning);
        if !self.zab.has_unlogged_file_change() {
            *next = None;
        } else if now >= *next.get_or_insert(now + FILE_MISMATCH_QUIET_MS) {
            *next = Some(now + 10 * REPEAT_MS);
            tracing::warn!(
                "the server lines of zoo.cfg are not the ensemble's, which `quorate ensemble members` shows; they take \
                 effect once every member has been restarted with the same edit"
            );
        }
    }
}
