//! Connects the web console to this process.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router, middleware};
use quorate_admin::{Activity, History, TenantReport};
use quorate_console::{Console, Host, PeerError};
use quorate_member::{Inspection, Now, Shared};
use quorate_net::http;
use quorate_runtime::{Call, PeerQuery, clock};
use quorate_tree::Actor;
use quorate_zab::MemberId;
use tokio::sync::mpsc;

use super::{Monitor, transport};
use crate::admin;
use crate::response::{ConcurrencyLimit, limit_concurrency};

/// Enough that a page which waits for the doctor holds up no other.
const CONCURRENT_RESPONSES: usize = 3;

/// Peers' consoles ask this member about its clients even if it serves no console itself.
pub fn start(monitor: Monitor) -> Arc<Console<Monitor>> {
    let (sender, mut queries) = mpsc::channel(1);
    monitor.server.set_peer_queries(sender);
    let console = Console::new(monitor);
    let answerer = console.clone();
    tokio::spawn(async move {
        while let Some(PeerQuery { body, mut reply }) = queries.recv().await {
            let console = answerer.clone();
            tokio::spawn(async move {
                tokio::select! {
                    answer = console.answer_peer(&body) => drop(reply.send(answer.into())),
                    () = reply.closed() => {}
                }
            });
        }
    });
    console
}

pub fn router(monitor: Monitor, console: Arc<Console<Monitor>>) -> Router {
    let limit = middleware::from_fn_with_state(ConcurrencyLimit::new(CONCURRENT_RESPONSES), limit);
    let admit = middleware::from_fn_with_state(monitor, admit);
    console.router().layer(limit).route_layer(admit)
}

async fn limit(limit: State<ConcurrencyLimit>, request: Request, next: Next) -> Response {
    if Console::<Monitor>::PROMPT_ROUTES.contains(&request.uri().path()) {
        return next.run(request).await;
    }
    limit_concurrency(limit, request, next).await.into_response()
}

/// Even the page is refused, so that nobody is invited to type a password into it.
async fn admit(
    State(monitor): State<Monitor>,
    Extension(caller): Extension<http::Caller>,
    mut request: Request,
    next: Next,
) -> Response {
    if let Err(why) = transport::check(&monitor.server.settings().clients, &caller) {
        return (StatusCode::FORBIDDEN, format!("{why}.\n")).into_response();
    }
    request.extensions_mut().insert(caller.address);
    next.run(request).await
}

impl Host for Monitor {
    type Findings = quorate_diagnosis::Report;

    fn now(&self) -> Now {
        clock::now()
    }

    fn shared(&self) -> Option<Arc<Shared>> {
        self.server.shared()
    }

    async fn inspect(&self) -> Option<Inspection> {
        self.server.inspect().await
    }

    fn tenants(&self, shared: &Shared) -> Vec<TenantReport> {
        admin::tenants::reports(shared)
    }

    async fn measure(&self, window: Duration) -> Option<Activity> {
        self.server.measure(window).await.ok()
    }

    async fn history(&self, path: String, recursive: bool, limit: usize) -> Result<History, String> {
        admin::history::latest(&self.server, path, recursive, limit).await.map_err(|refusal| refusal.to_string())
    }

    async fn query_peer(&self, member: MemberId, query: Vec<u8>) -> Result<Vec<u8>, PeerError> {
        let peer = self.server.call(|reply| Call::Peer(member, reply)).await.map_err(|_| PeerError::NoAnswer)?;
        if !peer.takes_queries() {
            return Err(PeerError::NeedsFeatureLevel);
        }
        peer.query(query.into()).await.map(Vec::from).map_err(|_| PeerError::NoAnswer)
    }

    async fn examine(&self) -> Option<Self::Findings> {
        Monitor::examine(self).await
    }

    fn record_login(&self, actor: Actor<'_>, is_admitted: bool) {
        self.server.audit("consoleLogin", actor, (!is_admitted).then_some("wrong user or password"));
    }
}
