//! The flags that choose a moment in a cluster's backups.

use k8s_openapi::jiff::Timestamp;
use quorate_admin::Zxid;

#[derive(clap::Args)]
pub struct Moment {
    /// The moment, such as 2026-03-01T14:01:30Z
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

fn parse_time(text: &str) -> Result<String, &'static str> {
    let time = text.parse::<Timestamp>();
    let time = time.map_err(|_| "write it with its time zone, as 2026-03-01T14:01:30Z or 2026-03-01T15:01:30+01:00")?;
    if time.as_second() > Timestamp::now().as_second() + CLOCK_SKEW_SECONDS {
        return Err("that is in the future; check its time zone");
    }
    Ok(time.to_string())
}

fn parse_zxid(text: &str) -> Result<Zxid, &'static str> {
    let number = text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16));
    number.map(Zxid).map_err(|_| "write it in decimal, or as 0x100000a2c")
}
