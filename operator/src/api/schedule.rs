//! A cron expression in a time zone.

use croner::Cron;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::{Action, BackupPolicy};

pub struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

impl Schedule {
    /// `None` if the policy never asks for this action.
    pub fn of(policy: &BackupPolicy, action: Action) -> Result<Option<Self>, String> {
        let (field, text) = match action {
            Action::Backup => ("schedule", &policy.schedule),
            Action::Drill if policy.drill_schedule.is_empty() => return Ok(None),
            Action::Drill => ("drillSchedule", &policy.drill_schedule),
        };
        let cron = text.parse().map_err(|cause| format!("spec.backup.{field} {text:?} is not cron: {cause}"))?;
        let zone = TimeZone::get(&policy.time_zone).map_err(|_| {
            format!("spec.backup.timeZone {:?} is unknown; write a name such as Europe/Oslo", policy.time_zone)
        })?;
        let schedule = Self { cron, zone };
        match schedule.latest(Timestamp::now().as_second()) {
            Some(_) => Ok(Some(schedule)),
            None => Err(format!("spec.backup.{field} {text:?} never falls due")),
        }
    }

    /// When it was last due. Both times are in seconds since 1970.
    pub fn latest(&self, now: i64) -> Option<i64> {
        let now = Timestamp::from_second(now).ok()?.to_zoned_datetime(self.zone.clone());
        Some(self.cron.find_previous_occurrence(&now, true).ok()?.timestamp().as_second())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn schedule(cron: &str, zone: &str) -> Result<Option<Schedule>, String> {
        let policy = json!({"destination": {"url": "s3://b"}, "schedule": cron, "timeZone": zone});
        Schedule::of(&serde_json::from_value(policy).unwrap(), Action::Backup)
    }

    #[test]
    fn the_hour_is_local_in_winter_and_in_summer() {
        let seconds = |text: &str| text.parse::<Timestamp>().unwrap().as_second();
        let nightly = schedule("0 4 * * *", "Europe/Oslo").unwrap().unwrap();
        assert_eq!(nightly.latest(seconds("2027-01-10T12:00:00Z")), Some(seconds("2027-01-10T03:00:00Z")));
        assert_eq!(nightly.latest(seconds("2027-07-10T01:59:59Z")), Some(seconds("2027-07-09T02:00:00Z")));
    }

    #[test]
    fn each_mistake_is_named() {
        for (cron, zone, cause) in
            [("nightly", "UTC", "is not cron"), ("0 2 * * *", "Oslo", "timeZone"), ("0 2 30 2 *", "UTC", "never")]
        {
            assert!(schedule(cron, zone).is_err_and(|message| message.contains(cause)), "{cause}");
        }
    }
}
