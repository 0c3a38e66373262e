//! `rm`.

use futures_util::future::join_all;
use serde_json::json;
use zookeeper_client::Error;

use super::errors::Operation;
use super::walk::Walk;
use super::{IN_FLIGHT, Session, path};
use crate::{Exit, output, printable};

#[derive(clap::Args)]
pub struct Rm {
    /// The znode
    #[arg(value_parser = path::parse)]
    path: String,
    /// Delete all below it too, one znode at a time
    #[arg(short, long)]
    recursive: bool,
    /// Succeed if it does not exist
    #[arg(short, long)]
    force: bool,
    /// Only if its value has this version
    #[arg(long, value_name = "VERSION", conflicts_with = "recursive", value_parser = clap::value_parser!(i32).range(0..))]
    if_version: Option<i32>,
}

impl Rm {
    pub(super) async fn run(self, session: &Session, json: bool) -> anyhow::Result<()> {
        // The server would refuse these too, but only after all below them had been deleted.
        if self.path == "/" || (self.path == "/zookeeper" && session.client.path() == "/") {
            return Err(Exit::Usage.because(format!("{} cannot be deleted; name a znode below it", self.path)));
        }
        let outcome = if self.recursive {
            self.subtree(session).await
        } else {
            let deleted = session.client.delete(&self.path, self.if_version).await;
            deleted.map(|()| 1).map_err(|error| session.explain(Operation::Delete, &self.path, error))
        };
        let deleted = match outcome {
            Err(error) if self.force && Exit::of(&error) == Some(Exit::NotFound) => 0,
            other => other?,
        };
        if json { output::json(&json!({"path": self.path, "deleted": deleted})) } else { Ok(()) }
    }

    async fn subtree(&self, session: &Session) -> anyhow::Result<usize> {
        session.sync(&self.path).await?;
        let (mut walk, mut paths) = (Walk::new(session, &self.path, usize::MAX), Vec::new());
        while let Some(visit) = walk.next().await? {
            if visit.stat.is_none() {
                return Err(session.explain(Operation::Read, &visit.path, Error::NoAuth).context("deleted nothing"));
            }
            paths.push(visit.path);
        }
        // A session's requests are carried out in order, so children go before their parents.
        paths.reverse();
        let mut deleted = 0;
        for batch in paths.chunks(IN_FLIGHT) {
            let answers = join_all(batch.iter().map(|path| session.client.delete(path, None))).await;
            deleted += answers.iter().flatten().count();
            let mut failures = batch.iter().zip(answers).filter_map(|(path, answer)| Some((path, answer.err()?)));
            if let Some((path, error)) = failures.find(|(_, error)| *error != Error::NoNode) {
                let error = match error {
                    Error::NotEmpty => Exit::Conflict.because(format!("{} has gained a child", printable(path))),
                    other => session.explain(Operation::Delete, path, other),
                };
                return Err(error.context(format!("stopped after {deleted} of {} znodes", paths.len())));
            }
        }
        Ok(deleted)
    }
}
