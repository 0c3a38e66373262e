//! The doctor's facts: for the word `exam`, and for an examination from inside.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use quorate_doctor::exam::{Answer, MAX_LISTED_WATCHES, MAX_REQUEST_BYTES, Request, VERSION};
use quorate_doctor::gather::{Budget, Miss, Nodes, Schedule, walk};
use quorate_doctor::{Facts, Look, Member, Node, Rights, Session, Watchers, Watches, diagnose};
use quorate_member::{Shared, WatchKind};
use quorate_tree::CONFIG_PATH;
use quorate_wire::SessionId;
use tokio::io::{self, AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use crate::monitor::Monitor;
use crate::monitor::metrics::Metrics;
use crate::monitor::report::Report;

const INSIDE_WINDOW: Duration = Duration::from_secs(5);
/// A request from inside is one look-up, with no socket.
const INSIDE_BUDGET: Budget = Budget { nodes: 20_000, requests_per_second: 10_000 };
const MAX_WATCHED_PATHS: usize = 10_000;
const MAX_WATCHED_PATH_BYTES: usize = 1024;

impl Monitor {
    pub(super) async fn answer_exam(&self, stream: &mut (impl AsyncRead + Unpin)) -> io::Result<String> {
        let mut line = Vec::new();
        BufReader::new(stream.take(MAX_REQUEST_BYTES)).read_until(b'\n', &mut line).await?;
        let answer = match (serde_json::from_slice::<Request>(&line), self.server.shared()) {
            (Err(_), _) => Answer::Refused("exam must be followed by a request; use quorate doctor".into()),
            (Ok(request), _) if request.version != VERSION => {
                Answer::Refused(format!("the member knows version {VERSION} of exam, not {}", request.version))
            }
            (_, None) => Answer::NotServing,
            (Ok(request), Some(shared)) if shared.is_superuser(request.credential.as_bytes()) => {
                self.look(request.with_watches).await.map_or(Answer::NotServing, Answer::Look)
            }
            _ => Answer::Refused("the login is not a superuser's".into()),
        };
        Ok(serde_json::to_string(&answer)? + "\n")
    }

    /// Watches this member for a few seconds, then walks the tree. The findings name everyone's paths.
    pub async fn examine(&self) -> Option<quorate_doctor::Report> {
        let mut member = Member { name: format!("member {}", self.server.settings().id), ..Member::default() };
        let mut schedule = Schedule::new(INSIDE_WINDOW);
        while let Some(moment) = schedule.next().await {
            let look = self.look(moment.with_watches).await?;
            member.add(look, moment, &schedule);
        }
        let shared = self.server.shared()?;
        let configuration =
            shared.tree().node(CONFIG_PATH)?.data.map(|text| String::from_utf8_lossy(text).into_owned());
        let mut facts = Facts { members: vec![member], configuration, ..Facts::default() };
        walk(&OwnTree(shared), INSIDE_BUDGET, &mut facts).await;
        self.aside(move |_| diagnose(&facts)).await
    }

    async fn look(&self, with_watches: bool) -> Option<Look> {
        let report = Report::if_serving(&self.server).await?;
        self.aside(move |monitor| {
            let shared = &report.shared;
            let metrics = Metrics::gather(&monitor.server, Some(&report)).flat(&report).into_iter();
            let nodes = shared.tree().totals().nodes as u64;
            let tenant_roots = shared.tree().tenants().iter().map(|tenant| tenant.root.to_string()).collect();
            Look {
                at_ms: 0,
                id: Some(report.status.id.0),
                is_quorate: true,
                leads: report.leads(),
                zxid: report.status.delivered.0,
                nodes,
                metrics: metrics.filter_map(|(name, value)| Some((name, value.as_f64()?))).collect(),
                sessions: Some(sessions(shared)),
                watches: (with_watches && shared.watch_totals().watches() <= MAX_LISTED_WATCHES)
                    .then(|| watches(shared)),
                tenant_roots: Some(tenant_roots),
            }
        })
        .await
    }
}

fn sessions(shared: &Shared) -> Vec<Session> {
    let sessions = shared.connections().into_iter().filter_map(|connection| {
        Some(Session {
            id: connection.session?.0.cast_unsigned(),
            address: connection.peer.address.to_string(),
            timeout_ms: connection.timeout_ms.unsigned_abs().into(),
            received: connection.traffic.packets_received,
            sent: connection.traffic.packets_sent(),
            last_operation: String::new(),
            listings: Some(connection.traffic.listings),
            writes: Some(connection.traffic.update_latency_ms.count),
            watches: Some(shared.watches_of(connection.id, 0).0 as u64),
        })
    });
    sessions.collect()
}

/// The paths that matter most: those with many watchers, and those whose children are watched.
fn watches(shared: &Shared) -> Watches {
    let mut by_path = BTreeMap::<_, Watchers>::new();
    for watch in shared.watches().filter(|watch| watch.path.len() <= MAX_WATCHED_PATH_BYTES) {
        let Watchers { of_node, of_children } = by_path.entry(watch.path).or_default();
        let sessions = if watch.kind == WatchKind::Data { of_node } else { of_children };
        sessions.push(watch.session.0.cast_unsigned());
        sessions.dedup();
    }
    let mut paths = Vec::from_iter(by_path);
    paths.sort_by_key(|(_, watchers)| std::cmp::Reverse(watchers.of_node.len() + 2 * watchers.of_children.len()));
    let paths = paths.into_iter().take(MAX_WATCHED_PATHS);
    Watches { by_path: paths.map(|(path, watchers)| (path.to_string(), watchers)).collect(), unlisted: 0 }
}

struct OwnTree(Arc<Shared>);

impl Nodes for OwnTree {
    async fn node(&self, path: &str) -> Result<Node, Miss> {
        let tree = self.0.tree();
        let node = tree.node(path).ok_or(Miss::Gone)?;
        let (stat, world) = (node.stat, node.acl.iter().filter(|entry| entry.scheme == "world"));
        Ok(Node {
            bytes: stat.data_length.unsigned_abs().into(),
            children: stat.num_children.unsigned_abs().into(),
            sequential_children: 0,
            children_created: Node::children_created(stat.cversion, stat.num_children),
            owner: (stat.ephemeral_owner != SessionId::NONE).then_some(stat.ephemeral_owner.0.cast_unsigned()),
            created_zxid: stat.czxid.cast_unsigned(),
            world: Rights(world.fold(0, |all, entry| all | entry.perms.0)),
        })
    }

    async fn children(&self, path: &str) -> Result<Vec<String>, Miss> {
        let children = self.0.tree().children(path).ok_or(Miss::Gone)?;
        Ok(children.names().map(str::to_owned).collect())
    }
}
