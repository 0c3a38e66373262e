//! Who changed a node, from the member's retained log.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use quorate_admin::PathChange;
use quorate_member::{Shared, Visibility};
use quorate_wire::{ErrorCode, path};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::console::PAUSE_FACTOR;
use crate::failure::Failure;
use crate::text::{MAX_PATH_BYTES, clip};
use crate::viewer::Viewer;
use crate::{Console, Host};

const MAX_ROWS: usize = 100;
/// More than are shown, since some may be hidden from the viewer.
const MAX_CHANGES: usize = 2_000;
const MAX_WAIT: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
pub struct Query {
    path: String,
    #[serde(default)]
    recursive: bool,
}

/// Newest first.
pub async fn view<H: Host>(
    console: Arc<Console<H>>,
    shared: Arc<Shared>,
    viewer: Viewer,
    Query { path, recursive }: Query,
) -> Result<Value, Failure> {
    if !path::is_valid(&path) {
        return Err(Failure::no_path());
    }
    match shared.read_node_info(&viewer.principal, &path) {
        Err(ErrorCode::NoNode) if shared.may_find(&viewer.principal, &path) => {}
        other => drop(other?),
    }
    let busy =
        |_| Failure::new(StatusCode::TOO_MANY_REQUESTS, "Another search of the log is under way. Waiting for it…");
    let permit = tokio::time::timeout(MAX_WAIT, console.log_searches.clone().acquire_owned()).await.map_err(busy)?;
    let (searcher, (sender, receiver)) = (console.clone(), oneshot::channel());
    // A search cannot be stopped, so it keeps the permit even if the viewer leaves.
    tokio::spawn(async move {
        let began = Instant::now();
        let _ = sender.send(searcher.host.history(path, recursive, MAX_CHANGES).await);
        tokio::time::sleep(PAUSE_FACTOR * began.elapsed()).await;
        drop(permit);
    });
    let history = receiver.await.map_err(|_| Failure::unavailable())?;
    let history =
        history.map_err(|why| Failure::new(StatusCode::SERVICE_UNAVAILABLE, format!("No history: {why}.")))?;
    let search = console.search(move || {
        let is_super = viewer.is_super(&shared);
        let mut shown = history.changes.iter().rev().filter(|change| is_super || may_see(&shared, &viewer, change));
        let changes: Value = shown.by_ref().take(MAX_ROWS).map(|change| row(&shared, &viewer, change)).collect();
        let has_more = history.omitted > 0 || shown.next().is_some();
        Ok(json!({"changes": changes, "more": has_more, "after": (history.after.0 > 0).then(|| history.after.to_string())}))
    });
    search.await
}

/// Past ACLs are unknown, so a change is shown only if today's prove that the viewer could have seen it: it is to a
/// node that the viewer can read, or it shows in the listing of a parent whose ACL has never changed.
fn may_see(shared: &Shared, viewer: &Viewer, change: &PathChange) -> bool {
    let readable_since = |path: &str| {
        let stat = shared.node_info(path)?.stat;
        let is_readable = shared.visibility(&viewer.principal, path, None) == Visibility::Readable;
        (is_readable && stat.czxid.cast_unsigned() <= change.zxid.0).then_some(stat)
    };
    let is_in_listing = || {
        let parent = path::parent(&change.path).and_then(readable_since);
        let changes_listing = change.operation == "create" || change.operation.starts_with("delete");
        changes_listing && parent.is_some_and(|stat| stat.aversion == 0)
    };
    shared.may_find(&viewer.principal, &change.path) && (readable_since(&change.path).is_some() || is_in_listing())
}

fn row(shared: &Shared, viewer: &Viewer, change: &PathChange) -> Value {
    let PathChange { zxid, time, operation, path, identity, address, session, .. } = change;
    let is_own = viewer.principal.may_inspect_identity(&shared.access(), identity.as_deref());
    json!({
        "zxid": zxid.to_string(),
        "time": time,
        "operation": operation,
        "path": clip(path, MAX_PATH_BYTES),
        "by": is_own.then(|| json!({"identity": identity, "address": address, "session": session})),
    })
}
