//! The AdminServer's `snapshot` command.

use std::io;
use std::time::Instant;

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use quorate_runtime::{Call, StoredSnapshot};
use quorate_storage::StoreHandle;
use quorate_zab::{Read, ReadOutcome, Zxid};
use serde_json::json;

use super::Monitor;
use super::admin_server::{Failure, Parameters, Reply, respond};
use super::authorization::AuthenticatedCaller;

const CHUNK_BYTES: usize = 64 << 10;

pub async fn take(
    monitor: &Monitor,
    caller: &AuthenticatedCaller,
    parameters: &Parameters,
) -> Result<Response, Failure> {
    let server = &monitor.server;
    let (shared, store_handle) = server.shared().zip(server.store_handle()).ok_or_else(Failure::not_serving)?;
    caller.require_superuser(&shared)?;
    let settings = server.settings().monitoring.admin_server.as_ref().filter(|settings| settings.snapshot_enabled);
    let settings =
        settings.ok_or_else(|| Failure::new(StatusCode::SERVICE_UNAVAILABLE, "admin.snapshot.enabled is false"))?;
    {
        let mut last = monitor.last_snapshot_command.lock();
        if last.is_some_and(|last| last.elapsed() < settings.snapshot_interval) {
            let message = "The last snapshot command was less than admin.rateLimiterIntervalInMS ago";
            return Err(Failure::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        *last = Some(Instant::now());
    }

    let StoredSnapshot { zxid, bytes } = server
        .call(Call::Snapshot)
        .await
        .map_err(|refusal| Failure::new(StatusCode::INTERNAL_SERVER_ERROR, refusal.message))?;
    let metadata = [("last_zxid", format!("{:#x}", zxid.0)), ("snapshot_size", bytes.to_string())];
    if parameters.get("streaming").is_some_and(|streaming| !streaming.eq_ignore_ascii_case("true")) {
        return Ok((metadata, respond("snapshot", Ok(Reply::Fields(json!({}))))).into_response());
    }

    let chunks = stream::try_unfold(0, move |offset| {
        let store_handle = store_handle.clone();
        async move {
            if offset >= bytes {
                return Ok(None);
            }
            let chunk = tokio::task::spawn_blocking(move || read_chunk(&store_handle, zxid, offset)).await??;
            let next = offset + chunk.len() as u64;
            io::Result::Ok(Some((chunk, next)))
        }
    });
    // The length lets the caller tell a whole file from one that broke off.
    let headers = [(CONTENT_TYPE, "application/octet-stream".to_owned()), (CONTENT_LENGTH, bytes.to_string())];
    Ok((metadata, headers, Body::from_stream(chunks)).into_response())
}

fn read_chunk(store_handle: &StoreHandle, zxid: Zxid, offset: u64) -> io::Result<Bytes> {
    match store_handle
        .read(&Read::Snapshot { zxid: Some(zxid), offset, max_bytes: CHUNK_BYTES })
        .map_err(io::Error::other)?
    {
        ReadOutcome::Snapshot(chunk) if chunk.zxid == zxid && !chunk.bytes.is_empty() => Ok(chunk.bytes),
        _ => Err(io::Error::other("the snapshot was purged")),
    }
}
