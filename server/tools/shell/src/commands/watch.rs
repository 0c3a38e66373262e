//! `watch`.

use std::num::NonZeroU64;
use std::time::SystemTime;

use serde_json::json;
use zookeeper_client::{AddWatchMode, Error, EventType, SessionState, WatchedEvent};

use super::errors::Operation;
use super::{Session, path, stat};
use crate::{Exit, output, printable};

#[derive(clap::Args)]
pub struct Watch {
    /// The znode, which need not exist yet
    #[arg(value_parser = path::parse)]
    path: String,
    /// Watch all below it too
    #[arg(short, long)]
    recursive: bool,
    /// Stop after this many changes
    #[arg(long, value_name = "CHANGES")]
    count: Option<NonZeroU64>,
}

impl Watch {
    pub(super) async fn run(self, session: &Session, json: bool) -> anyhow::Result<()> {
        let stop = crate::stop_signal()?;
        tokio::select! {
            outcome = self.follow(session, json) => outcome,
            () = stop => Ok(()),
        }
    }

    async fn follow(&self, session: &Session, json: bool) -> anyhow::Result<()> {
        let explain = |error| session.explain(Operation::Read, &self.path, error);
        session.sync(&self.path).await?;
        let mode = if self.recursive { AddWatchMode::PersistentRecursive } else { AddWatchMode::Persistent };
        let mut watcher = session.client.watch(&self.path, mode).await.map_err(explain)?;
        // A server accepts a watch on what may not be read, and then stays silent.
        let exists = session.client.check_stat(&self.path).await.map_err(explain)?.is_some();
        let yet = if exists { "" } else { ", which does not exist yet" };
        output::remark(format!("Watching {}{yet}.", printable(&self.path)));

        let mut changes = 0;
        while self.count.is_none_or(|count| changes < count.get()) {
            let event = watcher.changed().await;
            let kind = match (event.event_type, event.session_state) {
                (EventType::NodeCreated, _) => "created",
                (EventType::NodeDeleted, _) => "deleted",
                (EventType::NodeDataChanged, _) => "changed",
                (EventType::NodeChildrenChanged, _) => "children",
                (EventType::Session, SessionState::Disconnected) => "disconnected",
                (EventType::Session, state) if state.is_terminated() => {
                    return Err(Exit::Unreachable.because("the session was lost, and the watch with it"));
                }
                // zookeeper-client 0.11 leaves persistent watches out of those that it restores.
                (EventType::Session, _) => match session.client.watch(&self.path, mode).await {
                    Ok(renewed) => {
                        watcher = renewed;
                        "reconnected"
                    }
                    Err(Error::ConnectionLoss | Error::Custom(_)) => continue,
                    Err(error) => return Err(explain(error)),
                },
            };
            changes += u64::from(event.event_type != EventType::Session);
            show(kind, &event, json)?;
        }
        Ok(())
    }
}

fn show(kind: &str, event: &WatchedEvent, json: bool) -> anyhow::Result<()> {
    let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    let path = (event.event_type != EventType::Session).then_some(&event.path);
    if json {
        let zxid = (event.zxid != WatchedEvent::NO_ZXID).then(|| stat::hex(event.zxid));
        return output::json_line(&json!({"time": time, "event": kind, "path": path, "zxid": zxid}));
    }
    match path {
        Some(path) => output::line(format!("{time}  {kind:8}  {}", printable(path))),
        None => output::line(format!("{time}  {kind}: changes made while disconnected are not shown")),
    }
}
