//! Sessions. They and their ephemerals are replicated, but only a session's own member knows its connection and watches.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use axum::http::StatusCode;
use quorate_member::{ConnectionInfo, Shared, WatchKind};
use quorate_tree::Session;
use quorate_wire::SessionId;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::ephemerals;
use crate::failure::Failure;
use crate::text::{MAX_PATH_BYTES, clip};
use crate::viewer::Viewer;

const MAX_ROWS: usize = 200;
const MAX_IDENTITY_BYTES: usize = 400;

#[derive(Deserialize)]
pub struct ListQuery {
    /// Part of an id, an address or an identity.
    #[serde(default)]
    filter: String,
}

#[derive(Deserialize)]
pub struct OneQuery {
    id: String,
}

/// Those with a connection to show come first, and then those with the most ephemerals.
pub fn list(shared: &Shared, viewer: &Viewer, query: ListQuery) -> Value {
    let has = |text: &str| text.contains(&query.filter);
    let matches = |it: &ConnectionInfo| has(&it.peer.address.to_string()) || it.identity.as_deref().is_some_and(has);
    let connected: HashMap<_, _> = connections(shared, viewer).map(|(id, it)| (id, matches(&it))).collect();
    let is_super = viewer.is_super(shared);

    let (mut shown, mut total) = (BTreeMap::new(), 0);
    for (id, session) in shared.sessions().filter(|(id, _)| has(&id.to_string()) || connected.get(id) == Some(&true)) {
        let (is_connected, owned) = (connected.contains_key(&id), ephemerals::readable(shared, viewer, id).count());
        // A node's Stat names its owner, so anyone who may read the node knows of that session already.
        if is_super || is_connected || owned > 0 {
            total += 1;
            shown.insert((Reverse((is_connected, owned)), id), session);
            if shown.len() > MAX_ROWS {
                shown.pop_last();
            }
        }
    }
    let ids: HashSet<_> = shown.keys().map(|(_, id)| *id).collect();
    let connections: HashMap<_, _> = connections(shared, viewer).filter(|(id, _)| ids.contains(id)).collect();
    let rows = shown.iter().map(|(&(Reverse((_, owned)), id), it)| row(shared, id, it, owned, connections.get(&id)));
    json!({"total": total, "sessions": rows.collect::<Value>()})
}

pub fn one(shared: &Shared, viewer: &Viewer, query: OneQuery) -> Result<Value, Failure> {
    let id = query.id.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    let id = id
        .map(|id| SessionId(id.cast_signed()))
        .ok_or_else(|| Failure::new(StatusCode::BAD_REQUEST, "That is no session id. Write it as 0x100000002."))?;
    let mut readable = ephemerals::readable(shared, viewer, id).fuse();
    let paths: Vec<_> = readable.by_ref().take(MAX_ROWS).collect();
    let owned = paths.len() + readable.count();
    let connection = connections(shared, viewer).filter(|(other, _)| *other == id).last().map(|(_, it)| it);
    let is_known = owned > 0 || connection.is_some() || viewer.is_super(shared);
    let session = shared.session(id).filter(|_| is_known).ok_or_else(|| {
        Failure::new(StatusCode::NOT_FOUND, "That session has ended, or is not one that you may see.")
    })?;
    let mut view = row(shared, id, &session, owned, connection.as_ref());
    view["ephemeralPaths"] = paths.into();
    view["watches"] = json!(connection.map(|connection| watches(shared, viewer, &connection)));
    Ok(view)
}

fn connections(shared: &Shared, viewer: &Viewer) -> impl Iterator<Item = (SessionId, ConnectionInfo)> {
    let shown = shared.connections().filter(|connection| viewer.principal.may_inspect(&shared.access(), connection));
    shown.filter_map(|connection| Some((connection.session?, connection)))
}

fn row(shared: &Shared, id: SessionId, session: &Session, owned: usize, connection: Option<&ConnectionInfo>) -> Value {
    let connection = connection.map(|connection| {
        json!({
            "address": connection.peer.address,
            "secure": connection.peer.secure,
            "identity": connection.identity.as_deref().map(|identity| clip(identity, MAX_IDENTITY_BYTES)),
            "establishedMs": connection.established_ms,
            "requests": connection.traffic.packets_received,
            "watchedPaths": shared.watches_of(connection.id, 0).0,
        })
    });
    json!({
        "id": id.to_string(),
        "member": session.owner.member.to_string(),
        "timeoutMs": session.timeout_ms,
        "ephemerals": owned,
        "connection": connection,
    })
}

fn watches(shared: &Shared, viewer: &Viewer, connection: &ConnectionInfo) -> Value {
    let (_, watches) = shared.watches_of(connection.id, MAX_ROWS);
    // The connection may hold further identities, and so know paths that the viewer does not.
    let shown = watches.into_iter().filter(|watch| shared.may_find(&viewer.principal, &watch.path));
    let kind = |kind| match kind {
        WatchKind::Data => "data",
        WatchKind::Children => "children",
        WatchKind::Persistent => "persistent",
        WatchKind::Recursive => "recursive",
    };
    shown.map(|watch| json!({"path": clip(&watch.path, MAX_PATH_BYTES), "kind": kind(watch.kind)})).collect()
}
