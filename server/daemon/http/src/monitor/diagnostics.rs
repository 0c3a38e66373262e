//! The admin API's routes for a support bundle. They answer without a quorum too.

use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, middleware};
use quorate_admin::{Code, Refusal, routes};
use quorate_diagnosis::Budget;
use quorate_diagnosis::exam::MAX_MEMBER_WINDOW;
use serde::Deserialize;

use super::Monitor;
use super::metrics::{Detail, Metrics};
use super::report::Report;
use crate::admin::Refused;
use crate::response::{ConcurrencyLimit, ResponseBody, limit_concurrency};

pub fn router<S>(monitor: Monitor) -> Router<S> {
    let one_at_a_time = middleware::from_fn_with_state(ConcurrencyLimit::new(1), limit_concurrency);
    Router::new()
        .route(routes::METRICS, get(metrics))
        .route(routes::RECENT_LOG, get(async || quorate_runtime::recent_log()).layer(one_at_a_time))
        .route(routes::FACTS, get(facts).layer(Extension(ConcurrencyLimit::new(1))))
        .with_state(monitor)
}

async fn metrics(State(monitor): State<Monitor>) -> Response {
    let permit = monitor.summaries.acquire().await;
    let report = Report::take(&monitor.server).await;
    let gather = move || Metrics::gather(&monitor.server, report.as_ref(), Detail::PerTenant);
    respond(prometheus::TEXT_FORMAT, permit.stream(move |out| gather().write_prometheus(out)).await)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parameters {
    window_ms: u64,
    #[serde(default)]
    nodes: usize,
    rate: Option<u32>,
}

async fn facts(
    State(monitor): State<Monitor>,
    Extension(limit): Extension<ConcurrencyLimit>,
    query: Result<Query<Parameters>, QueryRejection>,
) -> Result<Response, Refused> {
    let Query(Parameters { window_ms, nodes, rate }) =
        query.map_err(|rejection| Refusal::new(Code::Invalid, rejection.body_text()))?;
    let window = Duration::from_millis(window_ms);
    if !(Duration::from_secs(1)..=MAX_MEMBER_WINDOW).contains(&window) || rate == Some(0) {
        let why = format!("the window must be from 1s to {MAX_MEMBER_WINDOW:?}, and the rate at least 1");
        return Err(Refusal::new(Code::Invalid, why).into());
    }
    let permit = limit.acquire().await;
    let facts = monitor.facts(window, Budget { nodes, requests_per_second: rate.unwrap_or(u32::MAX) }).await;
    Ok(respond("application/json", permit.stream(move |out| Ok(serde_json::to_writer(out, &facts)?)).await))
}

fn respond(content_type: &'static str, body: std::io::Result<ResponseBody>) -> Response {
    match body {
        Ok(body) => ([(CONTENT_TYPE, content_type)], Body::from(body)).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
