//! Serves committed state to backups: a snapshot of this moment, and the log.

use std::io::Write;

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::{Extension, Json};
use quorate_admin::{ArchivedThrough, COMPLETE_UNTIL_HEADER, Code, Refusal, SNAPSHOT_HEADER, SnapshotHead};
use quorate_member::{Inspection, Service};
use quorate_runtime::{Call, Server, clock};
use quorate_storage::StoreHandle;
use quorate_zab::{EnsembleId, Zxid};
use serde::Deserialize;

use super::spool::Transfer;
use super::{Outcome, Refused};
use crate::response::ConcurrencyLimit;

const PAGE_BYTES: usize = 1 << 20;

/// The ensemble of a member that serves, and lags its leader by less than the failure timeout.
fn serving_ensemble(Inspection { status, is_current, .. }: &Inspection) -> Option<EnsembleId> {
    status.zab.ensemble.filter(|_| status.service == Service::Full && *is_current)
}

fn not_serving() -> Refusal {
    unavailable("this member is not serving")
}

/// Its tree has zxids that its log does not, and a restored copy could never lead.
fn refuse_while_bridged(server: &Server) -> Result<(), Refusal> {
    if server.shared().is_some_and(|shared| shared.is_bridged()) {
        return Err(Refusal::new(Code::Conflict, "Apache ZooKeeper still leads; back that up until the cut-over"));
    }
    Ok(())
}

pub async fn inspect_serving(server: &Server) -> Result<(EnsembleId, Inspection), Refusal> {
    let inspection = server.inspect().await.ok_or_else(not_serving)?;
    Ok((serving_ensemble(&inspection).ok_or_else(not_serving)?, inspection))
}

pub async fn snapshot(
    State(server): State<Server>,
    Extension(limit): Extension<ConcurrencyLimit>,
) -> Result<Response, Refused> {
    refuse_while_bridged(&server)?;
    let (permit, directory) = (limit.acquire().await, server.settings().storage.data_dir.clone());
    let (inspection, snapshot) = server.call(Call::Capture).await.map_err(|_| not_serving())?;
    let (ensemble, snapshot) = serving_ensemble(&inspection).zip(snapshot).ok_or_else(not_serving)?;
    let head = SnapshotHead {
        ensemble: ensemble.to_string(),
        zxid: snapshot.checkpoint.zxid,
        time_ms: inspection.wall_ms,
        digest: format!("{:016x}", snapshot.digest),
        // ZooKeeper's count has the root twice.
        nodes: snapshot.totals.nodes as u64 - 1,
    };
    let transfer = Transfer { snapshot, shared: inspection.shared, directory };
    let body = Body::from(permit.stream(|out| transfer.send(out)).await.map_err(unavailable)?);
    Ok(([(SNAPSHOT_HEADER, serde_json::to_string(&head).expect("plain data encodes"))], body).into_response())
}

#[derive(Deserialize)]
pub struct Position {
    ensemble: String,
    after: Zxid,
}

pub async fn log(
    State(server): State<Server>,
    Extension(limit): Extension<ConcurrencyLimit>,
    query: Result<Query<Position>, QueryRejection>,
) -> Result<Response, Refused> {
    let Query(position) = query.map_err(|rejection| Refusal::new(Code::Invalid, rejection.body_text()))?;
    refuse_while_bridged(&server)?;
    let permit = limit.acquire().await;
    let lag_ms = server.settings().ensemble.failure_timeout.as_millis() as i64;
    let complete_until = clock::now().wall_ms - lag_ms;
    let (ensemble, Inspection { applied, status, .. }) = inspect_serving(&server).await?;
    let through = applied.min(status.zab.durable);
    check_ensemble(ensemble, &position.ensemble)?;

    let (store_handle, after) = (store_handle(&server)?, position.after);
    store_handle.note_archived(after);
    let read = move || {
        if after < through { store_handle.read_for_backup(after, through, PAGE_BYTES) } else { Ok(Some(Vec::new())) }
    };
    let (permit, entries) = permit.run(read).await.map_err(unavailable)?;
    let gone = || Refusal::new(Code::Conflict, format!("this member's log does not reach back to {after}"));
    let entries = entries.map_err(unavailable)?.ok_or_else(gone)?;
    let complete = entries.last().map_or(after, |entry| entry.zxid) >= applied;
    let page = permit.stream(move |out| {
        let mut page = Vec::new();
        quorate_zab::encode(&entries, &mut page);
        drop(entries);
        out.write_all(&page)
    });
    let body = Body::from(page.await.map_err(unavailable)?);
    Ok((AppendHeaders(complete.then_some((COMPLETE_UNTIL_HEADER, complete_until))), body).into_response())
}

pub(super) async fn note_archived(State(server): State<Server>, body: super::Body<ArchivedThrough>) -> Outcome {
    let Json(request) = body?;
    check_ensemble(inspect_serving(&server).await?.0, &request.ensemble)?;
    store_handle(&server)?.note_archived(request.zxid);
    Ok(StatusCode::NO_CONTENT)
}

fn check_ensemble(own: EnsembleId, expected: &str) -> Result<(), Refusal> {
    if own.to_string() == expected {
        return Ok(());
    }
    Err(Refusal::new(Code::Conflict, format!("this member belongs to ensemble {own}")))
}

pub fn store_handle(server: &Server) -> Result<StoreHandle, Refusal> {
    server.store_handle().ok_or_else(loading)
}

pub fn loading() -> Refusal {
    unavailable("this member is loading its data")
}

pub fn unavailable(cause: impl ToString) -> Refusal {
    Refusal::new(Code::Unavailable, cause.to_string())
}
