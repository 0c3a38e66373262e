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
use parking_lot::Mutex;
use quorate_member::{Service, Shared};
use quorate_tree::Actor;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, oneshot};

use crate::ensemble::{self, EnsembleSample, Zones};
use crate::failure::Failure;
use crate::login_limiter::LoginLimiter;
use crate::logins::Logins;
use crate::viewer::Viewer;
use crate::{Host, assets, locks, nodes, sessions, traffic};

const MAX_LOGIN_BYTES: usize = 4 << 10;
/// Each search is followed by a pause this many times as long, so that all viewers together take a quarter of one core.
const PAUSE_FACTOR: u32 = 3;
const FINDINGS_LIFETIME: Duration = Duration::from_secs(30);

struct Console<H> {
    host: H,
    login_limiter: Mutex<LoginLimiter>,
    logins: Mutex<Logins>,
    traffic: Mutex<traffic::History>,
    zones: Mutex<Zones>,
    searches: Arc<Semaphore>,
    findings: tokio::sync::Mutex<Option<(Instant, Value)>>,
}

type Context<H> = State<Arc<Console<H>>>;
type JsonResult = Result<Json<Value>, Failure>;

/// Serves `/console`, and sends `/` there. Each request needs its sender's [`SocketAddr`] as an extension.
///
/// It starts a task that samples the member for as long as the runtime lasts.
pub fn router<H: Host>(host: H) -> Router {
    let (login_limiter, logins, traffic, zones, findings) = Default::default();
    let searches = Arc::new(Semaphore::new(1));
    let console = Arc::new(Console { host, login_limiter, logins, traffic, zones, searches, findings });
    tokio::spawn(sample_forever(console.clone()));
    let api = Router::new()
        .route("/login", post(log_in).get(describe_login).delete(log_out))
        .route("/ensemble", get(ensemble))
        .route("/node", search(nodes::view))
        .route("/sessions", search(|shared, viewer, query| Ok(sessions::list(shared, viewer, query))))
        .route("/session", search(sessions::one))
        .route("/locks", search(locks::view))
        .route("/tenants", get(tenants))
        .route("/doctor", get(doctor))
        .layer(DefaultBodyLimit::max(MAX_LOGIN_BYTES))
        .with_state(console);
    assets::router().nest("/console/api", api).layer(middleware::map_response(assets::confine))
}

async fn sample_forever<H: Host>(console: Arc<Console<H>>) {
    loop {
        if let Some(shared) = console.host.shared() {
            console.traffic.lock().record(console.host.now(), shared.traffic());
        }
        if let Some(sample) = console.host.inspect().await.map(EnsembleSample::new) {
            console.zones.lock().learn(&sample);
        }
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
) -> Json<Value> {
    let now = console.host.now();
    Json(json!({
        "user": viewer.name,
        "superuser": viewer.is_super(&shared),
        "tenant": viewer.tenant_name(&shared),
        "home": viewer.principal.home(&shared.access()),
        "member": shared.settings().zab.id.to_string(),
        "serving": shared.service(now.monotonic) == Service::Full,
        "nowMs": now.wall_ms,
    }))
}

async fn ensemble<H: Host>(State(console): Context<H>, Authenticated { shared, viewer }: Authenticated) -> JsonResult {
    // Shares the searches' permit, so that many viewers cannot keep the member's thread busy.
    let take_sample = async || {
        let _permit = console.searches.acquire().await;
        console.host.inspect().await.map(EnsembleSample::new).ok_or_else(Failure::unavailable)
    };
    let earlier = take_sample().await?;
    tokio::time::sleep(Duration::from_millis(2 * shared.settings().zab.heartbeat_ms)).await;
    let sample = take_sample().await?;

    let mut zones = console.zones.lock();
    zones.learn(&sample);
    let mut view = ensemble::view(&earlier, &sample, &zones);
    // A tenant could subtract its own requests, and watch the others'.
    if viewer.is_super(&shared) || shared.access().tenants().is_empty() {
        view["traffic"] = json!(console.traffic.lock().samples);
    }
    if viewer.is_super(&shared) {
        let totals = shared.totals();
        view["totals"] = json!({"nodes": totals.nodes, "bytes": totals.data_bytes, "sessions": totals.sessions});
    }
    Ok(Json(view))
}

/// Serves a view whose cost grows with the tree: one at a time, away from the clients' threads.
fn search<H: Host, Q: DeserializeOwned + Send + 'static>(
    view: fn(&Shared, &Viewer, Q) -> Result<Value, Failure>,
) -> MethodRouter<Arc<Console<H>>> {
    get(
        async move |State(console): Context<H>,
                    request: Authenticated,
                    query: Result<Query<Q>, QueryRejection>|
                    -> JsonResult {
            let Query(query) = query?;
            let permit = console.searches.clone().acquire_owned().await;
            let (sender, receiver) = oneshot::channel();
            tokio::task::spawn_blocking(move || {
                let began = Instant::now();
                // The viewer may have left, but the pause is still due.
                let _ = sender.send(view(&request.shared, &request.viewer, query));
                std::thread::sleep(PAUSE_FACTOR * began.elapsed());
                drop(permit);
            });
            receiver.await.map_err(|_| Failure::unavailable())?.map(Json)
        },
    )
}

async fn tenants<H: Host>(State(console): Context<H>, Authenticated { shared, viewer }: Authenticated) -> JsonResult {
    let permit = console.searches.clone().acquire_owned().await;
    let view = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        let mut reports = console.host.tenants(&shared);
        let (is_super, own) = (viewer.is_super(&shared), viewer.tenant_name(&shared));
        reports.retain(|report| is_super || own.as_ref() == Some(&report.tenant.name));
        json!({"tenants": reports})
    });
    view.await.map(Json).map_err(|_| Failure::unavailable())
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
