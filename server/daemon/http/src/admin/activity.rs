//! Counts what the member's clients ask for, during as many seconds as the caller says.

use std::time::Duration;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use quorate_admin::{Activity, Code, Refusal};
use quorate_runtime::Server;
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::Refused;
use super::requests::invalid;

const DEFAULT_SECONDS: u64 = 3;
const MAX_CALLERS: usize = 4;

/// A caller that had to wait would measure another time than its calls to the other members, so it is refused.
static MEASURING: Semaphore = Semaphore::const_new(MAX_CALLERS);

#[derive(Deserialize)]
pub struct Parameters {
    seconds: Option<u64>,
}

pub async fn measure(
    State(server): State<Server>,
    query: Result<Query<Parameters>, QueryRejection>,
) -> Result<Json<Activity>, Refused> {
    let Query(Parameters { seconds }) = query.map_err(|rejection| invalid(rejection.body_text()))?;
    let seconds = seconds.unwrap_or(DEFAULT_SECONDS);
    if !(1..=Activity::MAX_SECONDS).contains(&seconds) {
        return Err(invalid(format!("seconds must be from 1 to {}", Activity::MAX_SECONDS)).into());
    }
    let _permit = MEASURING.try_acquire().map_err(|_| {
        Refusal::new(Code::Unavailable, format!("{MAX_CALLERS} other callers are measuring this member; try again"))
    })?;
    Ok(Json(server.measure(Duration::from_secs(seconds)).await?))
}
