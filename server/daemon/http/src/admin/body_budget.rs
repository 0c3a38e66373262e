//! Bounds the requests' bodies that are held at once. A large one is read only when there is room for it.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::Refused;
use super::requests::invalid;

const ALL_BODIES_BYTES: u32 = 2 << 20;
/// These never wait, so that a handover or a change of members is not held up by uploads.
const SMALL_BODY_BYTES: u64 = 4 << 10;
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Budget {
    room: Arc<Semaphore>,
    max_body_bytes: usize,
}

impl Budget {
    pub fn new(max_body_bytes: usize) -> Self {
        Self { room: Arc::new(Semaphore::new(ALL_BODIES_BYTES as usize)), max_body_bytes }
    }
}

pub(super) async fn admit(State(budget): State<Budget>, request: Request, next: Next) -> Result<Response, Refused> {
    let bytes = request.body().size_hint().upper().unwrap_or(u64::MAX);
    if bytes <= SMALL_BODY_BYTES {
        return Ok(next.run(request).await);
    }
    let _room = budget.room.acquire_many(bytes.min(ALL_BODIES_BYTES.into()) as u32).await;
    let (head, body) = request.into_parts();
    let body = timeout(UPLOAD_TIMEOUT, to_bytes(body, budget.max_body_bytes)).await;
    let body = body.map_err(|_| invalid(format!("the request's body did not arrive within {UPLOAD_TIMEOUT:?}")))?;
    let body = body.map_err(|cause| invalid(format!("cannot read the request's body: {cause}")))?;
    Ok(next.run(Request::from_parts(head, body.into())).await)
}
