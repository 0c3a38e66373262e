//! The JSON routes. They serve the page alone, and change with it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, FromRequestParts, Query, State};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{MethodRouter, get, post};
use axum::{Extension, Json, Router, middleware};
use quorate_member::{Service, Shared};
use quorate_tree::Actor;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::viewer::Viewer;
use crate::{Console, Host, activity, assets, ensemble, history, locks, nodes, sessions, tenants, traffic};

const MAX_LOGIN_BYTES: usize = 4 << 10;
/// A quorum confirms each member at every heartbeat. Its lease may outlast that by minutes.
const BEHIND_AFTER_MS: u64 = 2_500;
const FINDINGS_LIFETIME: Duration = Duration::from_secs(30);

type Context<H> = State<Arc<Console<H>>>;
type JsonResult = Result<Json<Value>, Failure>;

impl<H: Host> Console<H> {
    /// The routes by which a page tells whether the member is frozen. Their answers are small, and must not queue.
    pub const PROMPT_ROUTES: [&str; 2] = ["/console/api/login", "/console/api/ensemble"];

    /// Serves `/console`, and sends `/` there. Each request needs its sender's [`SocketAddr`] as an extension.
    ///
    /// It starts a task that samples the member for as long as the runtime lasts.
    pub fn router(self: Arc<Self>) -> Router {
        tokio::spawn(sample_forever(self.clone()));
        let api = Router::new()
            .route("/login", post(log_in).get(describe_login).delete(log_out))
            .route("/ensemble", get(ensemble))
            .route("/activity", view(activity::view))
            .route("/node", search(nodes::view))
            .route("/history", view(history::view))
            .route("/sessions", view(sessions::view_all))
            .route("/session", view(sessions::view_one))
            .route("/locks", search(locks::view))
            .route("/tenants", view(tenants::view))
            .route("/doctor", get(doctor))
            .layer(DefaultBodyLimit::max(MAX_LOGIN_BYTES))
            .with_state(self);
        assets::router().nest("/console/api", api).layer(middleware::map_response(assets::confine))
    }
}

async fn sample_forever<H: Host>(console: Arc<Console<H>>) {
    loop {
        if let Some(shared) = console.host.shared() {
            console.traffic.lock().record(console.host.now(), shared.traffic());
        }
        // A member that is loading knows of no peers.
        let _ = console.sample().await;
        tokio::time::sleep(traffic::INTERVAL).await;
    }
}

/// A request from someone who is logged in, to a member that is open.
struct Authenticated {
    shared: Arc<Shared>,
    viewer: Viewer,
}

impl<H: Host> FromRequestParts<Arc<Console<H>>> for Authenticated {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, console: &Arc<Console<H>>) -> Result<Self, Failure> {
        let ended = || Failure::new(StatusCode::UNAUTHORIZED, "Your login has ended. Log in again.");
        let viewer =
            console.logins.lock().find(token(&parts.headers), console.host.now().monotonic).ok_or_else(ended)?;
        let shared = console.host.shared().ok_or_else(Failure::unavailable)?;
        if viewer.is_admitted(&shared) { Ok(Self { shared, viewer }) } else { Err(ended()) }
    }
}

fn token(headers: &HeaderMap) -> &str {
    headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer ")).unwrap_or_default()
}

#[derive(Deserialize)]
struct Credentials {
    user: String,
    password: String,
}

async fn log_in<H: Host>(
    State(console): Context<H>,
    Extension(sender): Extension<SocketAddr>,
    body: Result<Json<Credentials>, JsonRejection>,
) -> JsonResult {
    let Json(Credentials { user, password }) = body?;
    let (address, now) = (sender.ip().to_canonical(), console.host.now().monotonic);
    let shared = console.host.shared().ok_or_else(Failure::unavailable)?;
    let check = || Viewer::log_in(&shared, address, &user, &password);
    let viewer = console.login_limiter.lock().attempt(address, &user, now, check).map_err(|wait_ms| {
        let seconds = wait_ms.div_ceil(1000);
        Failure::new(StatusCode::TOO_MANY_REQUESTS, format!("Too many failed logins. Try again in {seconds} s."))
    })?;
    let anonymous = Actor { identity: None, address: Some(address) };
    let actor = viewer.as_ref().map_or(anonymous, |viewer| viewer.principal.actor(&shared.access()).into_owned());
    console.host.record_login(actor, viewer.is_some());
    let viewer = viewer.ok_or_else(|| Failure::new(StatusCode::FORBIDDEN, "That user or password is wrong."))?;
    Ok(Json(json!({"token": console.logins.lock().open(viewer, now)})))
}

async fn log_out<H: Host>(State(console): Context<H>, headers: HeaderMap) -> Json<Value> {
    console.logins.lock().close(token(&headers));
    Json(json!({}))
}

async fn describe_login<H: Host>(
    State(console): Context<H>,
    Authenticated { shared, viewer }: Authenticated,
) -> JsonResult {
    let (sample, now) = (console.sample().await?, console.host.now());
    let is_serving = shared.service(now.monotonic) == Service::Full;
    let confirmed_ago_ms = shared.confirmed_at().map(|at| now.monotonic.since(at));
    // Apache's leader is asked less often than at every heartbeat.
    let allowance_ms = if shared.is_bridged() { shared.settings().zab.failure_timeout_ms } else { 0 };
    Ok(Json(json!({
        "user": viewer.name,
        "superuser": viewer.is_super(&shared),
        "tenant": viewer.tenant_name(&shared),
        "home": viewer.principal.home(&shared.access()),
        "member": shared.settings().zab.id.to_string(),
        "serving": is_serving,
        "confirmedAgoMs": confirmed_ago_ms,
        "current": is_serving && confirmed_ago_ms.is_some_and(|ago_ms| ago_ms < BEHIND_AFTER_MS + allowance_ms),
        "silent": sample.peers().filter(|&id| !sample.hears(id)).map(|id| id.to_string()).collect::<Value>(),
        "hearsQuorum": sample.hears_quorum(),
        "nowMs": now.wall_ms,
    })))
}

async fn ensemble<H: Host>(State(console): Context<H>, Authenticated { shared, viewer }: Authenticated) -> JsonResult {
    let earlier = console.sample().await?;
    tokio::time::sleep(Duration::from_millis(2 * shared.settings().zab.heartbeat_ms)).await;
    let sample = console.sample().await?;

    let mut view = ensemble::view(&earlier, &sample, &console.last_seen.lock(), console.host.now().monotonic);
    if viewer.sees_all_traffic(&shared) {
        view["traffic"] = json!(console.traffic.lock().samples);
    }
    if viewer.is_super(&shared) {
        let totals = shared.totals();
        view["totals"] = json!({"nodes": totals.nodes, "bytes": totals.data_bytes, "sessions": totals.sessions});
    }
    Ok(Json(view))
}

fn view<H: Host, Q: DeserializeOwned + Send + 'static, F: Future<Output = Result<Value, Failure>> + Send + 'static>(
    view: impl Fn(Arc<Console<H>>, Arc<Shared>, Viewer, Q) -> F + Clone + Send + Sync + 'static,
) -> MethodRouter<Arc<Console<H>>> {
    get(move |State(console): Context<H>, request: Authenticated, query: Result<Query<Q>, QueryRejection>| async move {
        view(console, request.shared, request.viewer, query?.0).await.map(Json)
    })
}

/// Serves a view that is one [`Console::search`].
fn search<H: Host, Q: DeserializeOwned + Send + 'static>(
    work: fn(&Shared, &Viewer, Q) -> Result<Value, Failure>,
) -> MethodRouter<Arc<Console<H>>> {
    view(
        move |console, shared, viewer, query| async move { console.search(move || work(&shared, &viewer, query)).await },
    )
}

async fn doctor<H: Host>(State(console): Context<H>, Authenticated { shared, viewer }: Authenticated) -> JsonResult {
    if !viewer.is_super(&shared) {
        let why = "The doctor's findings name everyone's paths and addresses, so only a superuser may read them.";
        return Err(Failure::new(StatusCode::FORBIDDEN, why));
    }
    let mut latest = console.findings.lock().await;
    if let Some((_, view)) = latest.as_ref().filter(|(taken, _)| taken.elapsed() < FINDINGS_LIFETIME) {
        return Ok(Json(view.clone()));
    }
    let report = console.host.examine().await.ok_or_else(|| {
        Failure::new(StatusCode::SERVICE_UNAVAILABLE, "The doctor can examine a member only while it serves.")
    })?;
    let view = json!({"atMs": console.host.now().wall_ms, "report": report});
    *latest = Some((Instant::now(), view.clone()));
    Ok(Json(view))
}
