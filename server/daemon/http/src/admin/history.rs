//! The changes to one path in the retained log, with or without their values.

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use quorate_admin::{History, HistoryQuery, Refusal};
use quorate_runtime::Server;
use quorate_search::search_member;

use super::Refused;
use super::requests::invalid;

type Parameters = Result<Query<HistoryQuery>, QueryRejection>;

pub async fn of_path(State(server): State<Server>, parameters: Parameters) -> Result<Json<History>, Refused> {
    search(&server, parameters, false).await
}

pub async fn with_values(State(server): State<Server>, parameters: Parameters) -> Result<Json<History>, Refused> {
    search(&server, parameters, true).await
}

/// For the console.
pub async fn latest(server: &Server, path: String, recursive: bool, limit: usize) -> Result<History, Refusal> {
    search_member(server, HistoryQuery { recursive, limit, ..HistoryQuery::new(path) }).await
}

async fn search(server: &Server, parameters: Parameters, values: bool) -> Result<Json<History>, Refused> {
    let Query(query) = parameters.map_err(|rejection| invalid(rejection.body_text()))?;
    Ok(Json(search_member(server, HistoryQuery { values, ..query }).await?))
}
