//! Searches the retained log for the changes to one path.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use quorate_admin::{History, PathChange, Refusal};
use quorate_member::audit::{Line, session_ending};
use quorate_record::Record;
use quorate_runtime::{Server, rfc3339};
use quorate_storage::StoreHandle;
use quorate_tree::{Change, Kind, Op};
use quorate_wire::path::is_within;
use quorate_wire::{SessionId, path};
use quorate_zab::{Body, Zxid};
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::Refused;
use super::backup::{inspect_serving, store_handle, unavailable};
use super::requests::invalid;

const PAGE_BYTES: usize = 1 << 20;
const DEFAULT_LIMIT: usize = 100;
const MAX_LIMIT: usize = 10_000;
const MAX_TOTAL_PATH_BYTES: usize = 2 << 20;
/// The fraction of the memory budget that a search may spend on remembering ephemeral nodes.
const EPHEMERALS_FRACTION: usize = 128;
/// The cost of one, in addition to its path, which is held twice.
const EPHEMERAL_BYTES: usize = 128;

/// A search reads the whole log, so one runs at a time.
static SEARCHING: Semaphore = Semaphore::const_new(1);

#[derive(Deserialize)]
pub struct Parameters {
    path: String,
    #[serde(default)]
    recursive: bool,
    limit: Option<usize>,
}

/// For the console.
pub async fn latest(server: &Server, path: String, recursive: bool, limit: usize) -> Result<History, Refusal> {
    let query = Query(Parameters { path, recursive, limit: Some(limit) });
    of_path(State(server.clone()), Ok(query)).await.map(|history| history.0).map_err(|refused| refused.0)
}

pub(super) async fn of_path(
    State(server): State<Server>,
    query: Result<Query<Parameters>, QueryRejection>,
) -> Result<Json<History>, Refused> {
    let Query(parameters) = query.map_err(|rejection| invalid(rejection.body_text()))?;
    if !path::is_valid(&parameters.path) {
        return Err(invalid(format!("{:?} is not a node's path; write it as /app/config", parameters.path)).into());
    }
    if parameters.limit.is_some_and(|limit| !(1..=MAX_LIMIT).contains(&limit)) {
        return Err(invalid(format!("the limit must be from 1 to {MAX_LIMIT}")).into());
    }
    let permit = SEARCHING.acquire().await.expect("it is never closed");
    let shared = inspect_serving(&server).await?.1.shared;
    let (through, room) = (shared.last_zxid(), shared.settings().memory_bytes / EPHEMERALS_FRACTION);
    // The tree may be ahead of this member's disk.
    while inspect_serving(&server).await?.1.status.zab.durable < through {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    let store_handle = store_handle(&server)?;
    let search = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        let (ephemerals, found) = Default::default();
        Search { parameters, ephemerals, ephemeral_bytes: 0, found, bytes: 0, omitted: 0 }.run(
            &store_handle,
            through,
            room,
        )
    });
    Ok(Json(search.await.map_err(unavailable)?.map_err(unavailable)?))
}

struct Search {
    parameters: Parameters,
    /// Those that match and are alive. A session's end names no paths, so their creation is all that ties them to it.
    ephemerals: BTreeSet<(SessionId, String)>,
    ephemeral_bytes: usize,
    found: VecDeque<PathChange>,
    bytes: usize,
    omitted: u64,
}

impl Search {
    fn run(mut self, store_handle: &StoreHandle, through: Zxid, room: usize) -> anyhow::Result<History> {
        let start = store_handle.log_begins_after();
        let (mut after, mut owners) = (start, BTreeMap::new());
        while after < through {
            let Some(entries) = store_handle.read_for_backup(after, through, PAGE_BYTES)? else {
                anyhow::bail!("the log after {after} was purged during the search, or is damaged; try again");
            };
            for entry in entries {
                if let Body::Payload(payload) = &entry.body {
                    self.scan_record(entry.zxid, &Record::decode(payload)?, &mut owners);
                }
                after = entry.zxid;
            }
            anyhow::ensure!(
                self.ephemeral_bytes <= room,
                "{} ephemeral nodes were alive there at once, more than this member has memory to follow; ask about \
                 a path further down",
                self.ephemerals.len()
            );
        }
        Ok(History { after: start, omitted: self.omitted, changes: self.found.into() })
    }

    fn scan_record(&mut self, zxid: Zxid, record: &Record<'_>, owners: &mut BTreeMap<String, SessionId>) {
        let mut line = Line::of_entry(zxid, record);
        for op in record.ops() {
            line.describe(op, |line| {
                let Some(path) = line.path.as_deref().filter(|path| self.matches(path)) else { return };
                match op {
                    Op::Create { kind: Kind::Ephemeral(session), .. } => {
                        owners.insert(path.to_string(), *session);
                        self.ephemeral_bytes += ephemeral_cost(path);
                        self.ephemerals.insert((*session, path.to_string()));
                    }
                    Op::Delete { .. } | Op::DeleteSubtree { .. } => {
                        if let Some((path, session)) = owners.remove_entry(path) {
                            self.ephemeral_bytes -= ephemeral_cost(&path);
                            self.ephemerals.remove(&(session, path));
                        }
                    }
                    _ => {}
                }
                self.keep(line);
            });
        }
        if record.txn.change == Change::CloseSession {
            let session = record.txn.session;
            line.operation = session_ending(record);
            let owned = self.ephemerals.range((session, String::new())..).take_while(|(owner, _)| *owner == session);
            for gone in owned.cloned().collect::<Vec<_>>() {
                self.ephemerals.remove(&gone);
                self.ephemeral_bytes -= owners.remove(&gone.1).map_or(0, |_| ephemeral_cost(&gone.1));
                line.path = Some(gone.1.into());
                self.keep(&line);
            }
        }
    }

    fn matches(&self, path: &str) -> bool {
        if self.parameters.recursive { is_within(path, &self.parameters.path) } else { path == self.parameters.path }
    }

    fn keep(&mut self, line: &Line<'_>) {
        let path = line.path.as_deref().unwrap_or_default().to_owned();
        self.bytes += path.len();
        self.found.push_back(PathChange {
            zxid: line.zxid.unwrap_or_default(),
            time: rfc3339(line.time_ms),
            operation: line.operation.to_owned(),
            path,
            identity: line.actor.identity.as_ref().map(ToString::to_string),
            address: line.actor.address.map(|address| address.to_string()),
            session: (line.session != SessionId::NONE).then(|| line.session.to_string()),
        });
        while (self.found.len() > self.parameters.limit.unwrap_or(DEFAULT_LIMIT)
            || self.bytes > MAX_TOTAL_PATH_BYTES && self.found.len() > 1)
            && let Some(oldest) = self.found.pop_front()
        {
            self.bytes -= oldest.path.len();
            self.omitted += 1;
        }
    }
}

fn ephemeral_cost(path: &str) -> usize {
    EPHEMERAL_BYTES + 2 * path.len()
}
