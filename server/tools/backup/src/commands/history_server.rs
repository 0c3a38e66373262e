//! The archiver answers the members' history routes from the archive, for those who have no credentials for the store.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Json, Router};
use quorate_admin::{Code, History, HistoryQuery, Refusal, TOKEN_HEADER, TokenRole, routes};
use quorate_net::http::Caller;
use quorate_net::{self as net, Transport};
use quorate_shell::Exit;
use quorate_tls::Tls;
use tokio::sync::{Semaphore, oneshot};
use tracing::{info, warn};

use super::search::{SearchLimits, search_archive};
use crate::{Repository, Selection};

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const RELOAD_INTERVAL: Duration = Duration::from_millis(500);
/// An eighth of the memory that the operator gives the archiver.
const MAX_EPHEMERAL_BYTES: usize = 32 << 20;

/// One search runs at a time, so that searches cannot starve the archiving of memory or of the store.
static SEARCHING: Semaphore = Semaphore::const_new(1);

pub struct HistoryServer {
    pub repository: Repository,
    /// The members' own certificate, from which the same tokens follow.
    pub tls: Tls,
    /// `None` until it is known whose log is being archived.
    pub selection: Box<dyn Fn() -> Option<Selection> + Send + Sync>,
}

impl HistoryServer {
    pub fn start(self, address: SocketAddr) -> anyhow::Result<()> {
        let listener = net::listen("history port", &address.ip().to_string(), address.port())?;
        let transport = Transport::TlsOrToken(self.tls.clone());
        tokio::spawn(reload(self.tls.clone()));
        let router = Router::new().route(routes::HISTORY, get(answer)).route(routes::HISTORY_VALUES, get(answer));
        tokio::spawn(net::http::serve(listener, router.with_state(Arc::new(self)), transport, IDLE_TIMEOUT));
        Ok(())
    }

    /// Returns who the caller is. The handshake has verified any certificate.
    fn authorize(&self, caller: &Caller, headers: &HeaderMap, values: bool) -> Result<String, Refusal> {
        if let Some(subject) = &caller.subject {
            return Ok(subject.clone());
        }
        let tokens = headers.get(TOKEN_HEADER).map_or(&[][..], HeaderValue::as_bytes);
        match tokens.split(|byte| *byte == b',').filter_map(|token| self.tls.role_of(token.trim_ascii())).max() {
            Some(role) if role >= TokenRole::Repairer || !values => Ok(role.name().into()),
            Some(_) => Err(Refusal::new(Code::Forbidden, "values take the role of a repairer")),
            None => Err(Refusal::new(Code::Forbidden, "this needs a member's certificate, or a current token")),
        }
    }

    async fn search(self: Arc<Self>, query: HistoryQuery) -> Result<History, Refusal> {
        let selection =
            (self.selection)().ok_or_else(|| Refusal::new(Code::Unavailable, "the archiver is starting"))?;
        let permit = SEARCHING.acquire().await.expect("it is never closed");
        // A caller that hangs up drops the receiver, which ends the search.
        let (sender, receiver) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let limits = SearchLimits { ephemeral_bytes: MAX_EPHEMERAL_BYTES, is_wanted: &|| !sender.is_closed() };
            let found = search_archive(&self.repository, &selection, &query, Some(limits));
            drop((sender.send(found), permit));
        });
        receiver.await.map_err(|_| Refusal::new(Code::Unavailable, "the archiver is stopping"))?.map_err(|error| {
            let code = match Exit::of(&error) {
                Some(Exit::NotFound) => Code::NotFound,
                Some(Exit::Unreachable) => Code::Unavailable,
                Some(Exit::Limit) => Code::Invalid,
                _ => Code::Unknown,
            };
            Refusal::new(code, format!("{error:#}"))
        })
    }
}

async fn answer(
    State(server): State<Arc<HistoryServer>>,
    Extension(caller): Extension<Caller>,
    uri: Uri,
    headers: HeaderMap,
    query: Result<Query<HistoryQuery>, QueryRejection>,
) -> Response {
    let values = uri.path() == routes::HISTORY_VALUES;
    let found = async {
        let identity = server.authorize(&caller, &headers, values)?;
        let Query(query) = query.map_err(|rejection| Refusal::new(Code::Invalid, rejection.body_text()))?;
        query.check().map_err(|cause| Refusal::new(Code::Invalid, cause))?;
        if values {
            info!(?identity, address = %caller.address, path = ?query.path, query.recursive, "reading archived values");
        }
        server.search(HistoryQuery { values, ..query }).await
    };
    match found.await {
        Ok(history) => Json(history).into_response(),
        Err(refusal) => {
            let status = StatusCode::from_u16(refusal.code.http_status()).expect("each code has a valid status");
            // Strangers could otherwise keep enough connections open to have a search's evicted.
            (status, [(header::CONNECTION, "close")], Json(refusal)).into_response()
        }
    }
}

/// A token must stop working once the certificate has been renewed.
async fn reload(tls: Tls) {
    loop {
        tokio::time::sleep(RELOAD_INTERVAL).await;
        if let Err(error) = tls.poll() {
            warn!("keeping the certificates in use: {error}");
        }
    }
}
