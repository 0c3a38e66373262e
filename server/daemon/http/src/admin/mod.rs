//! The admin API. `docs/administration.md` describes it, and `quorate-admin` has its types.

mod activity;
mod authorization;
mod backup;
mod body_budget;
pub mod history;
mod requests;
mod spool;
pub mod tenants;

use std::net::IpAddr;
use std::time::Duration;

use axum::extract::rejection::{BytesRejection, JsonRejection};
use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Extension, Json, Router};
use bytes::Bytes;
use quorate_admin::{Code, Refusal, Restart, Status, routes};
use quorate_member::Command;
use quorate_net::http::{self, Caller};
use quorate_net::{self as net, Transport};
use quorate_runtime::{Call, Server};
use quorate_settings::Settings;
use quorate_tree::{Actor, Identity, Scheme};
use tokio::sync::{mpsc, oneshot};
use tracing::{debug, info};

use crate::monitor::{Monitor, diagnostics};
use crate::response::{ConcurrencyLimit, limit_concurrency};

const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 1 << 20;
/// Each may come to need a file as large as the tree.
const CONCURRENT_SNAPSHOTS: usize = 2;

/// Carries requests for a restart to whoever runs the process.
pub type Restarts = mpsc::Sender<(Restart, oneshot::Sender<Result<(), Refusal>>)>;

pub fn listen(server: &Server, monitor: &Monitor, restarts: Restarts) -> anyhow::Result<()> {
    let Some(address) = &server.settings().admin_address else { return Ok(()) };
    let listener = net::listen("admin port", &address.host, address.port)?;
    let transport = server.certificates().admin.clone().map_or(Transport::Plain, Transport::TlsOrToken);
    // Room for the largest node that a client could have written.
    let max_put_back_bytes = server.settings().clients.max_request_bytes + MAX_BODY_BYTES;
    let one_at_a_time = || middleware::from_fn_with_state(ConcurrencyLimit::new(1), limit_concurrency);
    let router = Router::new()
        .route(routes::STATUS, get(status))
        .route(routes::ACTIVITY, get(activity::measure))
        .route(routes::FOUND, post(found))
        .route(routes::MEMBERS, put(|server, caller, body| command(server, caller, body, requests::members)))
        .route(routes::HANDOVER, post(|server, caller, body| command(server, caller, body, requests::hand_over)))
        .route(routes::FEATURE_LEVEL, put(|server, caller, body| command(server, caller, body, requests::raise_level)))
        .route(routes::ACCESS, put(|server, caller, body| command(server, caller, body, requests::access)))
        .route(routes::ACLS, put(|server, caller, body| command(server, caller, body, requests::acls)))
        .route(routes::TENANTS, get(tenants::list).layer(one_at_a_time()).delete(tenants::remove))
        .route(routes::TENANTS, put(|server, caller, body| command(server, caller, body, tenants::declaration)))
        .route(
            routes::CUT_OVER,
            post(|server, caller, body| command(server, caller, body, requests::cut_over))
                .layer(DefaultBodyLimit::max(max_put_back_bytes)),
        )
        .route(routes::ABORT_BRIDGE, post(|server, caller| abort_bridge(server, caller, true)))
        .route(routes::RESUME_BRIDGE, post(|server, caller| abort_bridge(server, caller, false)))
        .route(routes::HISTORY, get(history::of_path).layer(one_at_a_time()))
        .route(routes::HISTORY_VALUES, get(history::with_values).layer(one_at_a_time()))
        .route(routes::RECOVER, post(recover))
        .route(routes::RESET, post(reset))
        .route(routes::RESTART, post(restart).layer(Extension(restarts)))
        .route(routes::SNAPSHOT, get(backup::snapshot).layer(Extension(ConcurrencyLimit::new(CONCURRENT_SNAPSHOTS))))
        .route(routes::LOG, get(backup::log).layer(Extension(ConcurrencyLimit::new(1))))
        .route(routes::ARCHIVED, put(backup::note_archived))
        .route(routes::PUT_BACK, post(put_back).layer(DefaultBodyLimit::max(max_put_back_bytes)))
        .merge(diagnostics::router(monitor.clone()))
        .fallback(no_route)
        .method_not_allowed_fallback(no_route)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(body_budget::Budget::new(max_put_back_bytes), body_budget::admit))
        .layer(middleware::from_fn_with_state(server.clone(), check_origin_and_log))
        .layer(middleware::from_fn_with_state(server.clone(), authorization::authorize))
        .with_state(server.clone());
    tokio::spawn(http::serve(listener, router, transport, IDLE_TIMEOUT));
    Ok(())
}

pub(crate) struct Refused(Refusal);

type Body<T> = Result<Json<T>, JsonRejection>;
type Outcome = Result<StatusCode, Refused>;

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl From<JsonRejection> for Refused {
    fn from(rejection: JsonRejection) -> Self {
        Self(Refusal::new(Code::Invalid, rejection.body_text()))
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.code.http_status()).expect("each code has a valid status");
        (status, Json(self.0)).into_response()
    }
}

/// Keeps web pages out, which a browser would let reach a loopback port, and logs who asked for a change.
async fn check_origin_and_log(
    State(server): State<Server>,
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Response {
    if request.headers().contains_key(header::ORIGIN) || caller.subject.is_none() && names_a_domain(&request) {
        return Refused(Refusal::new(
            Code::Invalid,
            "the admin API takes no requests from web pages, and without TLS only those to localhost or an IP address",
        ))
        .into_response();
    }
    // The operator and the archiver repeat these for as long as they run.
    let is_routine = [routes::STATUS, routes::LOG, routes::ARCHIVED, routes::ACCESS, routes::ACLS, routes::TENANTS]
        .contains(&request.uri().path());
    let (method, path) = (request.method().clone(), request.uri().path().to_owned());
    let response = next.run(request).await;
    audit(&server, &caller, &method, &path, response.status());
    let Caller { address, subject, .. } = caller;
    let status = response.status().as_u16();
    if is_routine {
        debug!(path, status, %address, subject, "admin request");
    } else {
        info!(path, status, %address, subject, "admin request");
    }
    response
}

/// A page's GET to its own domain bears no `Origin`, and its owner can point that domain at loopback.
fn names_a_domain(request: &Request) -> bool {
    let authority = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_local = |host: &str| host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    !authority.is_some_and(|authority| is_local(authority.host()))
}

/// A successful change to the tree is audited from its log entry instead. Polling is not audited.
fn audit(server: &Server, caller: &Caller, method: &Method, path: &str, status: StatusCode) {
    let (operation, has_entry) = match path {
        routes::ACCESS => ("setUsers", true),
        routes::ACLS => ("declareAcls", true),
        routes::PUT_BACK => ("putBack", true),
        routes::TENANTS if method == Method::PUT => ("declareTenant", true),
        routes::TENANTS if method == Method::DELETE => ("removeTenant", true),
        routes::FOUND => ("found", false),
        routes::MEMBERS => ("changeMembers", false),
        routes::HANDOVER => ("handOver", false),
        routes::FEATURE_LEVEL => ("raiseLevel", false),
        routes::CUT_OVER => ("cutOver", false),
        routes::ABORT_BRIDGE => ("abortBridge", false),
        routes::RESUME_BRIDGE => ("resumeBridge", false),
        routes::RECOVER => ("recover", false),
        routes::RESET => ("reset", false),
        routes::RESTART => ("restart", false),
        routes::SNAPSHOT => ("downloadSnapshot", false),
        routes::HISTORY => ("readHistory", false),
        routes::HISTORY_VALUES => ("readHistoryValues", false),
        _ => return,
    };
    if !(has_entry && status.is_success()) {
        let identity = Some(Identity::new(Scheme::Admin, caller.subject.as_deref().unwrap_or_default()));
        let actor = Actor { identity, address: Some(caller.address.ip().to_canonical()) };
        let refusal = (!status.is_success()).then(|| status.canonical_reason().unwrap_or("Refused").replace(' ', ""));
        server.audit(operation, actor, refusal.as_deref());
    }
}

async fn no_route() -> Refused {
    Refused(Refusal::new(Code::NotFound, "there is no such route, or it takes another method"))
}

async fn status(State(server): State<Server>) -> Result<Json<Status>, Refused> {
    Ok(Json(server.call(Call::Status).await?))
}

async fn command<T>(
    State(server): State<Server>,
    Extension(caller): Extension<Caller>,
    body: Body<T>,
    translate: fn(T, &Settings) -> Result<Command, Refusal>,
) -> Outcome {
    let command = translate(body?.0, server.settings())?;
    server.call(|reply| Call::Command(command, caller, reply)).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn found(State(server): State<Server>, body: Body<quorate_admin::Found>) -> Outcome {
    let Json(request) = body?;
    let membership = requests::membership(request.members, request.preferred)?;
    server.call(|reply| Call::Found { disk: request.disk, membership, reply }).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn abort_bridge(State(server): State<Server>, Extension(caller): Extension<Caller>, aborted: bool) -> Outcome {
    server.call(|reply| Call::Command(Command::AbortBridge(aborted), caller, reply)).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn recover(State(server): State<Server>, body: Body<quorate_admin::Recover>) -> Outcome {
    let Json(request) = body?;
    server.call(|reply| Call::Recover(request, reply)).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn reset(State(server): State<Server>, body: Body<quorate_admin::Reset>) -> Outcome {
    let Json(request) = body?;
    server.call(|reply| Call::Reset(request, reply)).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn restart(Extension(restarts): Extension<Restarts>, body: Body<Restart>) -> Outcome {
    let (reply, outcome) = oneshot::channel();
    let _ = restarts.send((body?.0, reply)).await;
    outcome.await.unwrap_or_else(|_| Err(Refusal::new(Code::Conflict, "the member is already stopping")))?;
    Ok(StatusCode::NO_CONTENT)
}

async fn put_back(
    State(server): State<Server>,
    Extension(caller): Extension<Caller>,
    body: Result<Bytes, BytesRejection>,
) -> Outcome {
    let frames = body.map_err(|rejection| Refusal::new(Code::Invalid, rejection.body_text()))?;
    server.call(|reply| Call::Command(Command::PutBack(frames), caller, reply)).await?;
    Ok(StatusCode::NO_CONTENT)
}
