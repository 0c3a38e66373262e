//! `stat`, and the forms in which every command shows a Stat.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use zookeeper_client::{Error, Stat};

use super::errors::Operation;
use super::{Session, path};
use crate::output::{self, or_dash};

/// The end of the year 9999, after which RFC 3339 has no form.
const LAST_TIME_MS: i64 = 253_402_300_799_999;

#[derive(clap::Args)]
pub struct ShowStat {
    /// The znode
    #[arg(value_parser = path::parse)]
    path: String,
}

impl ShowStat {
    pub(super) async fn run(self, session: &Session, json: bool) -> anyhow::Result<()> {
        session.sync(&self.path).await?;
        let found = session.client.check_stat(&self.path).await.and_then(|stat| stat.ok_or(Error::NoNode));
        let stat = found.map_err(|error| session.explain(Operation::Read, &self.path, error))?;
        if json {
            return output::json(&json!({"path": self.path, "stat": to_json(stat)}));
        }
        let rows = [
            ("path", self.path),
            ("dataLength", stat.data_length.to_string()),
            ("numChildren", stat.num_children.to_string()),
            ("ephemeralOwner", or_dash(owner(stat))),
            ("ctime", time(stat.ctime)),
            ("mtime", time(stat.mtime)),
            ("czxid", hex(stat.czxid)),
            ("mzxid", hex(stat.mzxid)),
            ("pzxid", hex(stat.pzxid)),
            ("version", stat.version.to_string()),
            ("cversion", stat.cversion.to_string()),
            ("aversion", stat.aversion.to_string()),
        ];
        output::table(rows.map(|(name, value)| [name.to_owned(), value]))
    }
}

/// With ZooKeeper's names. Zxids and sessions are text, since many readers of JSON round large numbers.
pub fn to_json(stat: Stat) -> Value {
    json!({
        "dataLength": stat.data_length, "numChildren": stat.num_children, "ephemeralOwner": owner(stat),
        "ctime": time(stat.ctime), "mtime": time(stat.mtime),
        "czxid": hex(stat.czxid), "mzxid": hex(stat.mzxid), "pzxid": hex(stat.pzxid),
        "version": stat.version, "cversion": stat.cversion, "aversion": stat.aversion,
    })
}

pub fn owner(stat: Stat) -> Option<String> {
    (stat.ephemeral_owner != 0).then(|| hex(stat.ephemeral_owner))
}

pub fn hex(number: i64) -> String {
    format!("{number:#x}")
}

pub fn time(unix_ms: i64) -> String {
    match unix_ms {
        0..=LAST_TIME_MS => {
            humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(unix_ms.unsigned_abs())).to_string()
        }
        _ => unix_ms.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_time_that_a_server_gives_can_be_shown() {
        assert_eq!(time(LAST_TIME_MS), "9999-12-31T23:59:59.999Z");
        assert_eq!([time(-1), time(i64::MAX)], ["-1", "9223372036854775807"]);
    }
}
