//! Shows how far a restore has got: on standard error, and over HTTP for the operator.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::time::Duration;

use axum::routing::get;
use axum::{Json, Router};
use quorate_admin::{RestoreProgress, routes};
use quorate_net::{self as net, Transport};
use quorate_shell::output;
use tokio::sync::watch;
use tokio::task::JoinSet;

/// A restore that takes less than this shows nothing.
const INTERVAL: Duration = Duration::from_secs(2);
const HTTP_IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// Dropping it ends the reports.
pub struct Progress {
    current: watch::Sender<RestoreProgress>,
    _tasks: JoinSet<()>,
}

impl Progress {
    pub fn start(http: Option<SocketAddr>) -> anyhow::Result<Self> {
        let (current, seen) = watch::channel(RestoreProgress::Reading);
        let mut tasks = JoinSet::new();
        if let Some(address) = http {
            let (listener, seen) = (net::listen("HTTP port", &address.ip().to_string(), address.port())?, seen.clone());
            let router = Router::new().route(routes::RESTORE, get(move || std::future::ready(Json(*seen.borrow()))));
            tasks.spawn(net::http::serve(listener, router, Transport::Plain, HTTP_IDLE_TIMEOUT));
        }
        tasks.spawn(show(seen));
        Ok(Self { current, _tasks: tasks })
    }

    pub fn set(&self, progress: RestoreProgress) {
        self.current.send_replace(progress);
    }
}

async fn show(seen: watch::Receiver<RestoreProgress>) {
    let mut shown = None;
    loop {
        tokio::time::sleep(INTERVAL).await;
        let now = *seen.borrow();
        // On a terminal, the download of the running tree draws a spinner of its own.
        let has_spinner = now == RestoreProgress::Comparing && std::io::stderr().is_terminal();
        if shown.replace(now) != Some(now) && !has_spinner {
            output::remark(format!("  {now}"));
        }
    }
}
