//! Sessions. They and their ephemerals are replicated, but only a session's own member knows its connection and watches,
//! so that member is asked.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use axum::http::StatusCode;
use quorate_member::{ConnectionInfo, Shared, WatchKind};
use quorate_tree::Session;
use quorate_wire::SessionId;
use quorate_zab::MemberId;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::peers::{Answers, Topic};
use crate::text::{MAX_PATH_BYTES, clip};
use crate::viewer::Viewer;
use crate::{Console, Host, ephemerals};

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

#[derive(Serialize, Deserialize)]
pub struct List {
    total: usize,
    sessions: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    id: String,
    member: String,
    timeout_ms: i32,
    ephemerals: usize,
    connection: Option<Value>,
}

/// Both are absent unless the session has a connection that the viewer may inspect.
#[derive(Default, Serialize, Deserialize)]
pub struct Connected {
    connection: Option<Value>,
    watches: Option<Value>,
}

/// Each member lists its own sessions. This one also lists those of the members that do not answer.
pub async fn view_all<H: Host>(
    console: Arc<Console<H>>,
    shared: Arc<Shared>,
    viewer: Viewer,
    ListQuery { filter }: ListQuery,
) -> Result<Value, Failure> {
    let topic = Topic::Sessions { filter: filter.clone() };
    let Answers::<List> { answered, unanswered } = console.ask_peers(&viewer, topic, |_| true).await?;
    let search = console.search(move || {
        let List { mut total, mut sessions } = list(&shared, &viewer, &filter, |owner| !answered.contains_key(&owner));
        for part in answered.into_values() {
            total += part.total;
            sessions.extend(part.sessions);
        }
        sessions.sort_by_cached_key(|row| (Reverse((row.connection.is_some(), row.ephemerals)), row.id.clone()));
        // One that has just moved may be listed by both its members.
        let mut seen = HashSet::new();
        total -= sessions.extract_if(.., |row| !seen.insert(row.id.clone())).count();
        sessions.truncate(MAX_ROWS);
        Ok(json!({"total": total, "sessions": sessions, "unanswered": unanswered}))
    });
    search.await
}

/// Those with a connection to show come first, and then those with the most ephemerals.
pub fn list(shared: &Shared, viewer: &Viewer, filter: &str, is_wanted: impl Fn(MemberId) -> bool) -> List {
    let has = |text: &str| text.contains(filter);
    let matches = |it: &ConnectionInfo| has(&it.peer.address.to_string()) || it.identity.as_deref().is_some_and(has);
    let connected: HashMap<_, _> = connections(shared, viewer).map(|(id, it)| (id, matches(&it))).collect();
    let is_super = viewer.is_super(shared);

    let (mut shown, mut total) = (BTreeMap::new(), 0);
    let wanted = shared.sessions().filter(|(_, session)| is_wanted(MemberId(session.owner.member)));
    for (id, session) in wanted.filter(|(id, _)| has(&id.to_string()) || connected.get(id) == Some(&true)) {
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
    let rows = shown.iter().map(|(&(Reverse((_, owned)), id), session)| {
        row(id, session, owned, connections.get(&id).map(|connection| describe(shared, connection)))
    });
    List { total, sessions: rows.collect() }
}

pub async fn view_one<H: Host>(
    console: Arc<Console<H>>,
    shared: Arc<Shared>,
    viewer: Viewer,
    query: OneQuery,
) -> Result<Value, Failure> {
    let id = query.id.strip_prefix("0x").and_then(|digits| u64::from_str_radix(digits, 16).ok());
    let id = id
        .map(|id| SessionId(id.cast_signed()))
        .ok_or_else(|| Failure::new(StatusCode::BAD_REQUEST, "That is no session id. Write it as 0x100000002."))?;
    let unknown = || Failure::new(StatusCode::NOT_FOUND, "That session has ended, or is not one that you may see.");
    let session = shared.session(id).ok_or_else(unknown)?;
    let is_owner = |member: MemberId| member.0 == session.owner.member;
    let Answers { mut answered, unanswered } = console.ask_peers(&viewer, Topic::Session(id), is_owner).await?;
    let search = console.search(move || {
        let Connected { connection, watches } =
            answered.pop_first().map_or_else(|| connection(&shared, &viewer, id), |(_, answer)| answer);
        let mut readable = ephemerals::readable(&shared, &viewer, id).fuse();
        let paths: Vec<_> = readable.by_ref().take(MAX_ROWS).collect();
        let owned = paths.len() + readable.count();
        if owned == 0 && connection.is_none() && !viewer.is_super(&shared) {
            return Err(unknown());
        }
        let mut view = json!(row(id, &session, owned, connection));
        view["ephemeralPaths"] = paths.into();
        view["watches"] = json!(watches);
        view["unanswered"] = json!(unanswered);
        Ok(view)
    });
    search.await
}

pub fn connection(shared: &Shared, viewer: &Viewer, id: SessionId) -> Connected {
    let found = connections(shared, viewer).filter(|(other, _)| *other == id).last();
    found.map_or_else(Connected::default, |(_, it)| Connected {
        connection: Some(describe(shared, &it)),
        watches: Some(watches(shared, viewer, &it)),
    })
}

fn connections(shared: &Shared, viewer: &Viewer) -> impl Iterator<Item = (SessionId, ConnectionInfo)> {
    let shown = shared.connections().filter(|connection| viewer.principal.may_inspect(&shared.access(), connection));
    shown.filter_map(|connection| Some((connection.session?, connection)))
}

fn describe(shared: &Shared, connection: &ConnectionInfo) -> Value {
    json!({
        "address": connection.peer.address,
        "secure": connection.peer.secure,
        "identity": connection.identity.as_deref().map(|identity| clip(identity, MAX_IDENTITY_BYTES)),
        "establishedMs": connection.established_ms,
        "requests": connection.traffic.packets_received,
        "watchedPaths": shared.watches_of(connection.id, 0).0,
    })
}

fn row(id: SessionId, session: &Session, ephemerals: usize, connection: Option<Value>) -> Row {
    let member = session.owner.member.to_string();
    Row { id: id.to_string(), member, timeout_ms: session.timeout_ms, ephemerals, connection }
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
