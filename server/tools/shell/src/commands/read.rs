//! `ls` and `get`.

use std::io::IsTerminal;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::future::join_all;
use serde_json::{Value, json};
use zookeeper_client::{Error, Stat};

use super::errors::Operation;
use super::{IN_FLIGHT, Session, path, stat};
use crate::output::{self, or_dash};
use crate::text::{printable, printable_lines};

#[derive(clap::Args)]
pub struct Ls {
    /// The parent
    #[arg(default_value = "/", value_parser = path::parse)]
    path: String,
    /// Show each child's size, version, time of change and owner too
    #[arg(short, long)]
    long: bool,
}

impl Ls {
    pub(super) async fn run(self, session: &Session, json: bool) -> anyhow::Result<()> {
        session.sync(&self.path).await?;
        let listed = session.client.list_children(&self.path).await;
        let mut names = listed.map_err(|error| session.explain(Operation::Read, &self.path, error))?;
        names.sort_unstable();
        match (self.long, json) {
            (false, true) => output::json(&json!(names)),
            (false, false) => {
                output::bytes(names.iter().map(|name| printable(name) + "\n").collect::<String>().as_bytes())
            }
            (true, true) => {
                let child = |(name, stat): (_, Option<Stat>)| json!({"name": name, "stat": stat.map(stat::to_json)});
                output::json(&Value::from_iter(self.stats(session, &names).await?.into_iter().map(child)))
            }
            (true, false) => {
                let headers = ["NAME", "BYTES", "CHILDREN", "VERSION", "MODIFIED", "OWNER"].map(String::from);
                let rows = self.stats(session, &names).await?.into_iter().map(|(name, stat)| {
                    [
                        name.to_owned(),
                        or_dash(stat.map(|stat| stat.data_length)),
                        or_dash(stat.map(|stat| stat.num_children)),
                        or_dash(stat.map(|stat| stat.version)),
                        or_dash(stat.map(|stat| stat::time(stat.mtime))),
                        or_dash(stat.and_then(stat::owner)),
                    ]
                });
                output::table([headers].into_iter().chain(rows))
            }
        }
    }

    /// A child that may not be read has no Stat, and one that has gone since the listing is left out.
    async fn stats<'a>(&self, session: &Session, names: &'a [String]) -> anyhow::Result<Vec<(&'a str, Option<Stat>)>> {
        let mut children = Vec::with_capacity(names.len());
        for batch in names.chunks(IN_FLIGHT) {
            let asked = batch.iter().map(|name| session.client.check_stat(&path::join(&self.path, name)));
            for (name, answer) in batch.iter().zip(join_all(asked).await) {
                match answer {
                    Ok(Some(stat)) => children.push((name.as_str(), Some(stat))),
                    Ok(None) => {}
                    Err(Error::NoAuth) => children.push((name, None)),
                    Err(error) => return Err(session.explain(Operation::Read, &path::join(&self.path, name), error)),
                }
            }
        }
        Ok(children)
    }
}

#[derive(clap::Args)]
pub struct Get {
    /// The znode
    #[arg(value_parser = path::parse)]
    path: String,
}

impl Get {
    pub(super) async fn run(self, session: &Session, json: bool) -> anyhow::Result<()> {
        session.sync(&self.path).await?;
        let read = session.client.get_data(&self.path).await;
        let (value, stat) = read.map_err(|error| session.explain(Operation::Read, &self.path, error))?;
        if json {
            let (text, base64) = (str::from_utf8(&value).ok(), BASE64_STANDARD.encode(&value));
            output::json(&json!({"path": self.path, "text": text, "base64": base64, "stat": stat::to_json(stat)}))
        } else if !std::io::stdout().is_terminal() || value.is_empty() {
            output::bytes(&value)
        } else if printable_lines(&value).as_bytes() == value {
            output::line(value.strip_suffix(b"\n").unwrap_or(&value))
        } else {
            output::line(printable(&value))?;
            output::remark(format!("({} bytes, escaped; a pipe or a file gets them as they are)", value.len()));
            Ok(())
        }
    }
}
