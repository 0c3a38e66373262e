//! When each session expires. Only the leader keeps this, on its monotonic clock.

use std::collections::{BTreeMap, BTreeSet};

use quorate_tree::work;
use quorate_wire::SessionId;
use quorate_zab::Time;

#[derive(Default)]
pub struct Expiry {
    sessions: BTreeMap<SessionId, Timer>,
    deadlines: BTreeSet<(Time, SessionId)>,
}

#[derive(Clone, Copy)]
struct Timer {
    lifetime_ms: u64,
    deadline: Time,
}

impl Expiry {
    /// From now on the session lives this long after each touch, of which this is one.
    pub fn grant(&mut self, session: SessionId, lifetime_ms: u64, now: Time) {
        let timer = self.sessions.entry(session).or_insert(Timer { lifetime_ms, deadline: Time(0) });
        timer.lifetime_ms = lifetime_ms;
        self.touch(session, now);
    }

    pub fn touch(&mut self, session: SessionId, now: Time) {
        work::count(1);
        let Some(timer) = self.sessions.get_mut(&session) else { return };
        self.deadlines.remove(&(timer.deadline, session));
        // Some member may still be answering under a lease that relies on the earlier deadline, so it never moves back.
        timer.deadline = timer.deadline.max(now + timer.lifetime_ms);
        self.deadlines.insert((timer.deadline, session));
    }

    pub fn forget(&mut self, session: SessionId) {
        if let Some(timer) = self.sessions.remove(&session) {
            self.deadlines.remove(&(timer.deadline, session));
        }
    }

    pub fn pop_expired(&mut self, now: Time) -> Option<SessionId> {
        let &(_, session) = self.deadlines.first().filter(|(deadline, _)| *deadline <= now)?;
        self.forget(session);
        Some(session)
    }

    /// Soonest first.
    pub fn deadlines(&self) -> impl Iterator<Item = (Time, SessionId)> {
        self.deadlines.iter().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shorter_timeout_does_not_take_back_time_already_granted() {
        let session = SessionId(1);
        let mut expiry = Expiry::default();
        expiry.grant(session, 10_000, Time(0));
        expiry.grant(session, 2_000, Time(100));

        assert_eq!(expiry.pop_expired(Time(9_999)), None);
        assert_eq!(expiry.pop_expired(Time(10_000)), Some(session));
        expiry.touch(session, Time(10_001));
        assert_eq!(expiry.deadlines().count(), 0);
    }
}
