//! `set` and `create`.

use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::json;
use zookeeper_client::{Acl, Acls, CreateMode, Error};

use super::errors::Operation;
use super::{Session, acl, path, stat};
use crate::target::session_end;
use crate::{Exit, output, printable};

/// Far above what any server should be set to take. It stops an endless input from filling the memory.
const LONGEST_VALUE_BYTES: u64 = 64 << 20;
/// About the default of `jute.maxbuffer`, less room for the rest of a request.
const USUAL_LIMIT_BYTES: usize = 1_000_000;

#[derive(clap::Args)]
#[group(skip)]
struct Content {
    /// Its value
    #[arg(allow_negative_numbers = true)]
    value: Option<OsString>,
    /// Take the value from a file, or with - from standard input
    #[arg(short, long, conflicts_with = "value")]
    file: Option<PathBuf>,
}

impl Content {
    async fn read(&self) -> anyhow::Result<Vec<u8>> {
        let Some(file) = self.file.clone() else {
            return Ok(self.value.as_deref().unwrap_or_default().as_bytes().to_vec());
        };
        // On another thread, so that the session is kept alive while a pipe is slow.
        tokio::task::spawn_blocking(move || read_file(&file)).await?
    }
}

fn read_file(file: &Path) -> anyhow::Result<Vec<u8>> {
    let unreadable = |error| Exit::Usage.because(format!("cannot read {}: {error}", file.display()));
    let source: Box<dyn Read> = match file.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(std::fs::File::open(file).map_err(unreadable)?),
    };
    let mut value = Vec::new();
    source.take(LONGEST_VALUE_BYTES + 1).read_to_end(&mut value).map_err(unreadable)?;
    if value.len() as u64 > LONGEST_VALUE_BYTES {
        return Err(Exit::Limit.because(format!("the value is longer than {} MiB", LONGEST_VALUE_BYTES >> 20)));
    }
    Ok(value)
}

/// A server answers a request that is too long only by closing the connection.
fn with_size(error: anyhow::Error, value: &[u8]) -> anyhow::Error {
    if Exit::of(&error) != Some(Exit::Unknown) || value.len() < USUAL_LIMIT_BYTES {
        return error;
    }
    error.context(format!("{} bytes may be more than jute.maxbuffer allows, 1 MiB by default", value.len()))
}

#[derive(clap::Args)]
#[command(mut_arg("value", |value| value.required_unless_present("file")))]
pub struct Set {
    /// The znode
    #[arg(value_parser = path::parse)]
    path: String,
    #[command(flatten)]
    content: Content,
    /// Only if its value has this version
    #[arg(long, value_name = "VERSION", value_parser = clap::value_parser!(i32).range(0..))]
    if_version: Option<i32>,
}

impl Set {
    pub(super) async fn run(self, session: &Session, json: bool) -> anyhow::Result<()> {
        let value = self.content.read().await?;
        let written = session.client.set_data(&self.path, &value, self.if_version).await;
        let stat = written.map_err(|error| with_size(session.explain(Operation::Set, &self.path, error), &value))?;
        if json { output::json(&json!({"path": self.path, "stat": stat::to_json(stat)})) } else { Ok(()) }
    }
}

#[derive(clap::Args)]
pub struct Create {
    /// The znode
    #[arg(value_parser = path::parse_prefix)]
    path: String,
    #[command(flatten)]
    content: Content,
    /// Create missing ancestors too, empty and with the same ACL
    #[arg(short, long)]
    parents: bool,
    /// Who may do what, as SCHEME:ID:PERMISSIONS; repeat it for more entries
    #[arg(long, value_name = "ENTRY", value_parser = acl::parse, default_value = "world:anyone:cdrwa")]
    acl: Vec<Acl>,
    /// Append a number that rises with each child of the parent
    #[arg(long)]
    sequential: bool,
    /// Hold the znode until this command is stopped
    #[arg(long, conflicts_with = "ttl")]
    ephemeral: bool,
    /// Have the server delete the znode once its last child has gone
    #[arg(long, conflicts_with_all = ["sequential", "ephemeral", "ttl"])]
    container: bool,
    /// Have the server delete the znode once it has been childless and unchanged for this long, such as 90s or 2h
    #[arg(long, value_name = "DURATION", value_parser = parse_ttl)]
    ttl: Option<Duration>,
}

fn parse_ttl(text: &str) -> anyhow::Result<Duration> {
    let ttl = humantime::parse_duration(text)?;
    anyhow::ensure!(ttl.as_millis() > 0, "the least is 1ms");
    Ok(ttl)
}

impl Create {
    pub(super) async fn run(mut self, session: &Session, json: bool) -> anyhow::Result<()> {
        if !self.sequential {
            self.path = path::parse(&self.path).map_err(anyhow::Error::msg)?;
        }
        let value = self.content.read().await?;
        let acl = Acls::new(&self.acl);
        let options = self.mode().with_acls(acl);
        let options = self.ttl.into_iter().fold(options, |options, ttl| options.with_ttl(ttl));
        let stop = self.ephemeral.then(crate::stop_signal).transpose()?;

        let mut created = session.client.create(&self.path, &value, &options).await;
        if created == Err(Error::NoNode) {
            let (parent, root) = (path::parent(&self.path), session.client.path());
            if root != "/" && session.client.check_stat("/").await == Ok(None) {
                return Err(Exit::NotFound.because(format!("the chroot {} does not exist", printable(root))));
            }
            if self.parents {
                let made = session.client.mkdir(parent, &CreateMode::Persistent.with_acls(acl)).await;
                made.map_err(|error| session.explain(Operation::Create, parent, error))?;
                created = session.client.create(&self.path, &value, &options).await;
            }
        }
        let (stat, number) =
            created.map_err(|error| with_size(session.explain(Operation::Create, &self.path, error), &value))?;
        let path = if self.sequential { format!("{}{number}", self.path) } else { self.path };
        if json {
            output::json(&json!({"path": path, "stat": stat::to_json(stat)}))?;
        } else {
            output::line(printable(&path))?;
        }
        match stop {
            Some(stop) => hold(session, stop).await,
            None => Ok(()),
        }
    }

    fn mode(&self) -> CreateMode {
        match (self.ephemeral, self.sequential) {
            _ if self.container => CreateMode::Container,
            (false, false) => CreateMode::Persistent,
            (false, true) => CreateMode::PersistentSequential,
            (true, false) => CreateMode::Ephemeral,
            (true, true) => CreateMode::EphemeralSequential,
        }
    }
}

async fn hold(session: &Session, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    output::remark("Holding it. Ctrl-C deletes it.");
    let ended = session_end(&session.client);
    tokio::select! {
        () = stop => Ok(()),
        () = ended => Err(Exit::Unreachable.because("the session was lost, and the znode goes with it")),
    }
}
