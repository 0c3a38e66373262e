//! Hands committed state to backups: a snapshot of this moment, and the log.

use std::io::Write;

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::{Extension, Json};
use quorate_admin::{ArchivedThrough, COMPLETE_UNTIL_HEADER, Code, Refusal, SNAPSHOT_HEADER, SnapshotHead};
use quorate_member::{Member, Service};
use quorate_storage::Archive;
use quorate_zab::{EnsembleId, Zxid};
use serde::Deserialize;

use super::spool::Transfer;
use super::{Outcome, Refused};
use crate::answer::Turns;
use crate::clock;
use crate::server::Server;

const PAGE_BYTES: usize = 1 << 20;

/// Runs `look` on a member that serves, and lags its leader by less than the failure timeout.
pub async fn while_serving<T: Send + 'static>(
    server: &Server,
    look: impl FnOnce(&Member, EnsembleId) -> Option<T> + Send + 'static,
) -> Result<T, Refusal> {
    let seen = server.with_member(|member| {
        let status = member.status();
        let is_current = status.service == Service::Full && member.shared().is_current(clock::now().monotonic);
        look(member, status.zab.ensemble.filter(|_| is_current)?)
    });
    seen.await.flatten().ok_or_else(|| Refusal::new(Code::Unavailable, "this member is not serving"))
}

pub async fn snapshot(State(server): State<Server>, Extension(turns): Extension<Turns>) -> Result<Response, Refused> {
    let (turn, directory) = (turns.take().await, server.settings().storage.data_dir.clone());
    let (head, transfer) = while_serving(&server, |member, ensemble| {
        let snapshot = member.snapshot()?;
        let tree = member.shared().tree();
        let head = SnapshotHead {
            ensemble: ensemble.to_string(),
            zxid: quorate_admin::Zxid(snapshot.checkpoint.zxid.0),
            time_ms: clock::now().wall_ms,
            digest: format!("{:016x}", tree.digest()),
            // ZooKeeper's count has the root twice.
            nodes: tree.totals().nodes as u64 - 1,
        };
        let (shared, copied_before) = (member.shared().clone(), tree.copied_bytes());
        Some((head, Transfer { snapshot, shared, copied_before, directory }))
    })
    .await?;

    let body = Body::from(turn.answer(|out| transfer.send(out)).await.map_err(unavailable)?);
    Ok(([(SNAPSHOT_HEADER, serde_json::to_string(&head).expect("plain data encodes"))], body).into_response())
}

#[derive(Deserialize)]
pub struct Position {
    ensemble: String,
    after: quorate_admin::Zxid,
}

pub async fn log(
    State(server): State<Server>,
    Extension(turns): Extension<Turns>,
    query: Result<Query<Position>, QueryRejection>,
) -> Result<Response, Refused> {
    let Query(position) = query.map_err(|rejection| Refusal::new(Code::Invalid, rejection.body_text()))?;
    let turn = turns.take().await;
    let lag_ms = server.settings().ensemble.failure_timeout.as_millis() as i64;
    let complete_until = clock::now().wall_ms - lag_ms;
    let (ensemble, applied, durable) =
        while_serving(&server, |member, ensemble| Some((ensemble, member.shared().last_zxid(), member.durable())))
            .await?;
    let through = applied.min(durable);
    check_ensemble(ensemble, &position.ensemble)?;

    let (archive, after) = (archive(&server)?, Zxid(position.after.0));
    archive.note_archived(after);
    let read =
        move || if after < through { archive.copy_log(after, through, PAGE_BYTES) } else { Ok(Some(Vec::new())) };
    let (turn, entries) = turn.run(read).await.map_err(unavailable)?;
    let gone = || Refusal::new(Code::Conflict, format!("this member's log does not reach back to {after}"));
    let entries = entries.map_err(unavailable)?.ok_or_else(gone)?;
    let complete = entries.last().map_or(after, |entry| entry.zxid) >= applied;
    let page = turn.answer(move |out| {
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
    check_ensemble(while_serving(&server, |_, ensemble| Some(ensemble)).await?, &request.ensemble)?;
    archive(&server)?.note_archived(Zxid(request.zxid.0));
    Ok(StatusCode::NO_CONTENT)
}

fn check_ensemble(own: EnsembleId, expected: &str) -> Result<(), Refusal> {
    if own.to_string() == expected {
        return Ok(());
    }
    Err(Refusal::new(Code::Conflict, format!("this member belongs to ensemble {own}")))
}

pub fn archive(server: &Server) -> Result<Archive, Refusal> {
    server.archive().ok_or_else(|| unavailable("this member is loading its data"))
}

pub fn unavailable(cause: impl ToString) -> Refusal {
    Refusal::new(Code::Unavailable, cause.to_string())
}
