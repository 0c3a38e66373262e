//! Hands committed state to backups: a snapshot of this moment, and the log.

use axum::body::Body;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::response::{AppendHeaders, IntoResponse, Response};
use bytes::Bytes;
use quorate_admin::{COMPLETE_UNTIL_HEADER, Code, Refusal, SNAPSHOT_HEADER, SnapshotHead};
use quorate_member::{Member, Service};
use quorate_zab::{EnsembleId, Zxid};
use serde::Deserialize;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::{Refused, spool};
use crate::clock;
use crate::server::Server;

const PAGE_BYTES: usize = 4 << 20;
const CHUNKS_IN_FLIGHT: usize = 8;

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

pub async fn snapshot(State(server): State<Server>) -> Result<Response, Refused> {
    let (head, snapshot) = while_serving(&server, |member, ensemble| {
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
        Some((head, snapshot))
    })
    .await?;

    let (chunks, mut receiver) = mpsc::channel(CHUNKS_IN_FLIGHT);
    let (runtime, directory) = (Handle::current(), server.settings().storage.data_dir.clone());
    let encoding = tokio::task::spawn_blocking(move || spool::stream(snapshot, chunks, runtime, &directory));
    // A transfer that is cut short must end in an error, not in what looks like a shorter snapshot.
    let ending = futures_util::stream::once(async { encoding.await?.map(|()| Bytes::new()) });
    let sent = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context).map(|chunk| chunk.map(Ok)));
    let body = Body::from_stream(futures_util::StreamExt::chain(sent, ending));
    Ok(([(SNAPSHOT_HEADER, serde_json::to_string(&head).expect("plain data encodes"))], body).into_response())
}

#[derive(Deserialize)]
pub struct Position {
    ensemble: String,
    after: quorate_admin::Zxid,
}

pub async fn log(
    State(server): State<Server>,
    query: Result<Query<Position>, QueryRejection>,
) -> Result<Response, Refused> {
    let Query(position) = query.map_err(|rejection| Refusal::new(Code::Invalid, rejection.body_text()))?;
    let lag_ms = server.settings().ensemble.failure_timeout.as_millis() as i64;
    let complete_until = clock::now().wall_ms - lag_ms;
    let (ensemble, applied, durable) =
        while_serving(&server, |member, ensemble| Some((ensemble, member.shared().last_zxid(), member.durable())))
            .await?;
    let through = applied.min(durable);
    if ensemble.to_string() != position.ensemble {
        return Err(Refusal::new(Code::Conflict, format!("this member belongs to ensemble {ensemble}")).into());
    }

    let after = Zxid(position.after.0);
    server.archive().inspect(|archive| archive.note_archived(after));
    let entries = if after < through { read(&server, after, through).await? } else { Vec::new() };
    let complete = entries.last().map_or(after, |entry| entry.zxid) >= applied;
    let mut body = Vec::new();
    quorate_zab::encode(&entries, &mut body);
    Ok((AppendHeaders(complete.then_some((COMPLETE_UNTIL_HEADER, complete_until))), body).into_response())
}

async fn read(server: &Server, after: Zxid, through: Zxid) -> Result<Vec<quorate_zab::Entry>, Refusal> {
    let unavailable = |cause: &dyn ToString| Refusal::new(Code::Unavailable, cause.to_string());
    let archive = server.archive().ok_or_else(|| unavailable(&"this member is loading its data"))?;
    let reading = tokio::task::spawn_blocking(move || archive.copy_log(after, through, PAGE_BYTES));
    let entries = reading.await.map_err(|cause| unavailable(&cause))?.map_err(|cause| unavailable(&cause))?;
    entries.ok_or_else(|| Refusal::new(Code::Conflict, format!("this member's log does not reach back to {after}")))
}
