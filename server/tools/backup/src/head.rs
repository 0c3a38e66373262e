//! When to rewrite `head.json`.
//!
//! A bucket with versioning or Object Lock keeps every version of it, and GCS allows one write a second to one name.
//! While entries come, segments' names say all that it would. It matters once they stop: only the head then shows that
//! a later moment can be restored to. So it is written soon after the last entry, and then ever more rarely.

use chrono::{DateTime, TimeDelta, Utc};

pub(crate) const MIN_INTERVAL: TimeDelta = TimeDelta::seconds(8);
const MAX_INTERVAL: TimeDelta = TimeDelta::minutes(5);
/// An ensemble that often pauses gets a burst of this many writes, and then one in each `SUSTAINED_INTERVAL`.
const BURST: i32 = 12;
const SUSTAINED_INTERVAL: TimeDelta = TimeDelta::seconds(150);

/// All times are the ensemble's.
#[derive(Default)]
pub(crate) struct HeadSchedule {
    /// The time in the last segment or backup.
    active: DateTime<Utc>,
    /// The time in the head, once we have written it.
    written: Option<DateTime<Utc>>,
    /// When the whole burst is available again.
    refilled: DateTime<Utc>,
}

impl HeadSchedule {
    pub fn starting(time: DateTime<Utc>) -> Self {
        Self { active: time, ..Self::default() }
    }

    /// How much of the time up to `now` the store does not show as archived.
    pub fn unrecorded(&self, now: DateTime<Utc>) -> TimeDelta {
        now - self.active.max(self.written.unwrap_or_default())
    }

    pub fn is_due(&self, now: DateTime<Utc>) -> bool {
        let Some(written) = self.written else { return true };
        let interval = (written - self.active).max(MIN_INTERVAL);
        // Also while entries come, so that a restore notices if the newest segments are lost.
        now - written >= MAX_INTERVAL
            || self.unrecorded(now) >= interval && self.refilled - now <= SUSTAINED_INTERVAL * (BURST - 1)
    }

    pub fn note_segment(&mut self, time: DateTime<Utc>) {
        self.active = time;
    }

    pub fn note_head(&mut self, time: DateTime<Utc>) {
        (self.written, self.refilled) = (Some(time), self.refilled.max(time) + SUSTAINED_INTERVAL);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds of a day at which the head is written, if a segment is at every multiple of `period`.
    fn writes(period: i64) -> Vec<i64> {
        let mut schedule = HeadSchedule::default();
        let step = |&second: &i64| {
            let now = DateTime::from_timestamp(second, 0).unwrap();
            if second % period == 0 {
                schedule.note_segment(now);
            }
            let is_due = schedule.is_due(now);
            if is_due {
                schedule.note_head(now);
            }
            assert!(schedule.unrecorded(now) < MAX_INTERVAL);
            is_due
        };
        (0..86_400).step_by(2).filter(step).collect()
    }

    #[test]
    fn no_pattern_of_writes_leaves_many_versions() {
        assert_eq!(writes(2).len(), 288);
        assert!(writes(86_400).len() < 300);
        for period in [10, 20, 60, 200, 1_000] {
            assert!(writes(period).len() < 600, "{period}");
        }
    }

    #[test]
    fn the_head_follows_soon_after_the_last_entry() {
        assert_eq!(writes(3_600)[..8], [0, 8, 16, 32, 64, 128, 256, 512]);
        assert!(writes(3_600).contains(&3_608));
    }
}
