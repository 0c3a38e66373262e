//! `/livez`, `/readyz` and `/metrics`, which change nothing and answer without a credential.

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use quorate_member::Service;
use quorate_runtime::clock;

use super::Monitor;
use super::metrics::{Metrics, token};
use super::report::Report;

pub fn router(monitor: Monitor) -> Router {
    Router::new()
        .route("/livez", get(live))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(monitor)
}

async fn live(State(monitor): State<Monitor>) -> (StatusCode, &'static str) {
    if monitor.server.is_alive() {
        (StatusCode::OK, "alive\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "the member's event loop is stuck\n")
    }
}

async fn ready(State(monitor): State<Monitor>) -> (StatusCode, &'static str) {
    let why_not = match monitor.server.shared().map(|shared| shared.service(clock::now().monotonic)) {
        Some(Service::Full) => return (StatusCode::OK, "serving\n"),
        Some(Service::ReadOnly) => "serving reads only, without a quorum\n",
        Some(Service::None) => "cannot reach a leader\n",
        None if monitor.server.disk_error().is_some() => "the disk is failing\n",
        None if monitor.server.holds_copy() => "the data is a copy of another cluster's\n",
        None => "loading data\n",
    };
    (StatusCode::SERVICE_UNAVAILABLE, why_not)
}

async fn metrics(State(monitor): State<Monitor>, headers: HeaderMap) -> Response {
    let permit = monitor.summaries.acquire().await;
    let report = Report::take(&monitor.server).await;
    let answer = permit.stream(move |out| {
        let token_file = monitor.server.settings().monitoring.metrics_token_file.as_deref();
        let detail = token::detail_for(headers.get(AUTHORIZATION), token_file);
        Metrics::gather(&monitor.server, report.as_ref(), detail).write_prometheus(out)
    });
    match answer.await {
        Ok(answer) => ([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], Body::from(answer)).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
