//! The flags that choose a moment in a cluster's backups.

use anyhow::ensure;
use k8s_openapi::jiff::Timestamp;
use quorate_admin::Zxid;
use quorate_history::parse_moment;

#[derive(clap::Args)]
pub struct Moment {
    /// The moment, such as 2026-03-01T14:01:30Z, or 2h for two hours ago
    #[arg(long, value_parser = parse_time)]
    pub time: Option<String>,
    /// The last entry to include, such as 0x100000a2c
    #[arg(long, value_parser = parse_zxid, conflicts_with = "time")]
    pub zxid: Option<Zxid>,
    /// The backup to start from. With neither --time nor --zxid, the log after it is left out
    #[arg(long, value_name = "ID")]
    pub backup: Option<String>,
}

/// A clock that is a little ahead of ours is no mistake, but a wrong time zone is.
const CLOCK_SKEW_SECONDS: i64 = 60;

fn parse_time(text: &str) -> anyhow::Result<String> {
    let time = Timestamp::from_millisecond(parse_moment(text)?.timestamp_millis())?;
    let is_past = time.as_second() <= Timestamp::now().as_second() + CLOCK_SKEW_SECONDS;
    ensure!(is_past, "that is in the future; check its time zone");
    Ok(time.to_string())
}

fn parse_zxid(text: &str) -> Result<Zxid, &'static str> {
    let number = text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16));
    number.map(Zxid).map_err(|_| "write it in decimal, or as 0x100000a2c")
}
