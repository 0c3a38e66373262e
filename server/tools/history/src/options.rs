//! The question, as flags.

use anyhow::Context;
use chrono::{DateTime, TimeDelta, Utc};
use quorate_admin::HistoryQuery;
use quorate_shell::Exit;

#[derive(Clone, clap::Args)]
#[group(skip)]
pub struct Options {
    /// The node's full path, with any chroot
    pub path: String,
    /// Include everything below it
    #[arg(long, short)]
    pub recursive: bool,
    /// Only changes from this moment on, such as 2026-03-01T14:00:00Z, or 2h for two hours ago
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    pub since: Option<DateTime<Utc>>,
    /// Only changes up to this moment
    #[arg(long, value_name = "TIME", value_parser = parse_moment)]
    pub until: Option<DateTime<Utc>>,
    /// Show the node's value before and after each change
    #[arg(long)]
    pub values: bool,
    /// Show the last so many changes
    #[arg(long, value_name = "COUNT", default_value_t = HistoryQuery::DEFAULT_LIMIT)]
    pub limit: usize,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

impl Options {
    pub fn query(&self) -> anyhow::Result<HistoryQuery> {
        let [since_ms, until_ms] = [self.since, self.until].map(|time| time.map(|time| time.timestamp_millis()));
        let Self { recursive, limit, values, .. } = *self;
        let query = HistoryQuery { path: self.path.clone(), recursive, limit, since_ms, until_ms, values };
        query.check().map_err(|cause| Exit::Usage.because(cause))?;
        Ok(query)
    }
}

/// A time in RFC 3339, or how long ago.
pub fn parse_moment(text: &str) -> anyhow::Result<DateTime<Utc>> {
    let ago = || Utc::now().checked_sub_signed(TimeDelta::from_std(humantime::parse_duration(text).ok()?).ok()?);
    let moment = text.parse().ok().or_else(ago);
    moment.context("write a time with its zone, as 2026-03-01T14:00:00Z, or how long ago, as 90m or 7d")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_moment_is_a_time_with_its_zone_or_an_age() {
        assert_eq!(parse_moment("1970-01-01T01:00:01+01:00").unwrap().timestamp(), 1);
        let moment = parse_moment("7d").unwrap();
        assert_eq!((Utc::now() - moment).num_days(), 7);
        for wrong in ["", "7", "yesterday", "2026-03-01T14:00:00", "-1h", "99999999999years"] {
            assert!(parse_moment(wrong).is_err(), "{wrong}");
        }
    }
}
