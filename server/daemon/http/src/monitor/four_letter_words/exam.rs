//! The doctor's facts: for the word `exam`, and for the console, which runs the doctor in this process.

use std::cmp::Reverse;
use std::io::Write;
use std::iter;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quorate_diagnosis::exam::{Answer as ExamAnswer, MAX_LISTED_WATCHES, MAX_REQUEST_BYTES, Request, VERSION};
use quorate_diagnosis::{
    Budget, Clock, Facts, Member, Node, ReadError, Rights, Sample, Schedule, Session, TreeReader, Watchers, Watches,
    diagnose, walk,
};
use quorate_member::{NodeInfo, Principal, Shared, WatchKind};
use quorate_wire::SessionId;
use tokio::io::{self, AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::runtime::Handle;
use tokio::time::timeout;

use super::REQUEST_TIMEOUT;
use crate::monitor::Monitor;
use crate::monitor::metrics::{Detail, Metrics};
use crate::monitor::report::Report;
use crate::response::{BodyWriter, Permit, ResponseBody};

const LOCAL_WINDOW: Duration = Duration::from_secs(5);
/// A request in this process is one lookup, with no socket.
const LOCAL_REQUESTS_PER_SECOND: u32 = 10_000;
const MAX_WALK_SECONDS: usize = 20;
const MAX_WATCHED_PATH_BYTES: usize = 1024;
const MAX_LISTED_NAME_BYTES: usize = 2 << 20;

/// How much is examined. It shrinks with the member's memory, so that the facts take about a hundredth of that.
#[derive(Clone, Copy)]
struct Scope {
    sessions: usize,
    watched_paths: usize,
    nodes: usize,
}

impl Scope {
    /// For a sample that is sent at once.
    fn of_one_sample(shared: &Shared) -> Self {
        let mebibytes = shared.settings().memory_bytes >> 20;
        let (watched_paths, nodes) = ((8 * mebibytes).min(10_000), (16 * mebibytes).min(20_000));
        Self { sessions: (16 * mebibytes).min(200_000), watched_paths, nodes }
    }

    /// For ten samples that are all kept.
    fn of_all_samples(shared: &Shared) -> Self {
        let one = Self::of_one_sample(shared);
        Self { sessions: one.sessions / 8, watched_paths: one.watched_paths / 4, ..one }
    }
}

impl Monitor {
    pub(super) async fn answer_exam(&self, stream: &mut (impl AsyncRead + Unpin)) -> io::Result<ResponseBody> {
        let (mut request, mut line) = (BufReader::with_capacity(256, stream.take(MAX_REQUEST_BYTES)), Vec::new());
        timeout(REQUEST_TIMEOUT, request.read_until(b'\n', &mut line)).await??;
        let answer = match (serde_json::from_slice::<Request>(&line), self.server.shared()) {
            (Err(_), _) => ExamAnswer::Refused("exam must be followed by a request; use quorate doctor".into()),
            (Ok(request), _) if request.version != VERSION => {
                ExamAnswer::Refused(format!("the member knows version {VERSION} of exam, not {}", request.version))
            }
            (_, None) => ExamAnswer::NotServing,
            (Ok(request), Some(shared)) if Principal::is_super_credential(request.credential.as_bytes(), &shared) => {
                if let Some((permit, sample)) = self.sample(request.with_watches, Scope::of_one_sample(&shared)).await {
                    let write = |out: &mut BodyWriter| {
                        serde_json::to_writer(&mut *out, &ExamAnswer::Sample(sample))?;
                        writeln!(out)
                    };
                    return permit.stream(write).await;
                }
                ExamAnswer::NotServing
            }
            _ => ExamAnswer::Refused("the login is not a superuser's".into()),
        };
        Ok((serde_json::to_string(&answer)? + "\n").into())
    }

    /// Samples this member for a few seconds, then walks the tree. The findings name everyone's paths.
    pub(crate) async fn examine(&self) -> Option<quorate_diagnosis::Report> {
        let facts = self.facts(LOCAL_WINDOW, Budget { nodes: usize::MAX, requests_per_second: u32::MAX }).await;
        if facts.members.iter().any(|member| member.is_down) {
            return None;
        }
        Some(self.listings.acquire().await.run(move || diagnose(&facts)).await.ok()?.1)
    }

    /// It visits no more nodes, and no faster, than `budget` and its own limits allow.
    pub(crate) async fn facts(&self, window: Duration, budget: Budget) -> Facts {
        let member = Member { name: format!("member {}", self.server.settings().id), ..Member::default() };
        let down = Facts { members: vec![Member { is_down: true, ..member.clone() }], ..Facts::default() };
        self.facts_while_serving(member, window, budget).await.unwrap_or(down)
    }

    async fn facts_while_serving(&self, mut member: Member, window: Duration, budget: Budget) -> Option<Facts> {
        let shared = self.server.shared()?;
        let scope = Scope::of_all_samples(&shared);
        let mut schedule = Schedule::new(TokioClock, window);
        while let Some(tick) = schedule.next().await {
            let (_, sample) = self.sample(tick.with_watches, scope).await?;
            member.add(sample, tick, &schedule);
        }
        let configuration = shared.configuration_text();
        let mut facts = Facts { members: vec![member], configuration, ..Facts::default() };
        if budget.nodes == 0 {
            return Some(facts);
        }
        // It holds a permit that others wait for, so a slow walk is also a short one.
        let requests_per_second = budget.requests_per_second.min(LOCAL_REQUESTS_PER_SECOND);
        let nodes = budget.nodes.min(scope.nodes).min(requests_per_second as usize * MAX_WALK_SECONDS);
        // A walk that falls behind its rate limit never yields, so it needs a thread of its own.
        let finish = move || {
            let budget = Budget { nodes, requests_per_second };
            Handle::current().block_on(walk(&OwnTree(shared), &TokioClock, budget, &mut facts));
            facts
        };
        Some(self.listings.acquire().await.run(finish).await.ok()?.1)
    }

    async fn sample(&self, with_watches: bool, scope: Scope) -> Option<(Permit, Sample)> {
        let permit = self.listings.acquire().await;
        let (server, report) = (self.server.clone(), Report::if_serving(&self.server).await?);
        let sample = move || {
            let shared = &report.shared;
            let metrics = Metrics::gather(&server, Some(&report), Detail::PerTenant).flat(&report).into_iter();
            let nodes = shared.totals().nodes as u64;
            let access = shared.access();
            let (sessions, unlisted_sessions) = sessions(shared, scope.sessions);
            Sample {
                at_ms: 0,
                id: Some(report.status.id.0),
                is_quorate: true,
                leads: report.leads(),
                zxid: report.status.delivered.0,
                nodes,
                metrics: metrics.filter_map(|(name, value)| Some((name, value.as_f64()?))).collect(),
                sessions: Some(sessions),
                unlisted_sessions,
                watches: (with_watches && shared.watch_totals().watches() <= MAX_LISTED_WATCHES)
                    .then(|| watches(shared, scope.watched_paths)),
                tenant_roots: Some(access.tenants().iter().map(|tenant| tenant.root.to_string()).collect()),
            }
        };
        permit.run(sample).await.ok()
    }
}

/// The `limit` heaviest items, and how many others there were.
fn heaviest<T, W: Ord>(items: impl Iterator<Item = T>, limit: usize, weigh: impl Fn(&T) -> W) -> (Vec<T>, u64) {
    let (mut items, mut kept, mut others) = (items.peekable(), Vec::new(), 0);
    while items.peek().is_some() {
        kept.extend(items.by_ref().take(limit + limit / 4 + 1 - kept.len()));
        if kept.len() > limit {
            kept.select_nth_unstable_by_key(limit, |item| Reverse(weigh(item)));
            others += kept.drain(limit..).count() as u64;
        }
    }
    kept.shrink_to_fit();
    (kept, others)
}

/// The busiest, and how many others there are.
fn sessions(shared: &Shared, limit: usize) -> (Vec<Session>, u64) {
    let sessions = shared.connections().filter_map(|connection| {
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
    heaviest(sessions, limit, |session| (session.received, session.id))
}

/// The paths that matter most: those with many watchers, and those whose children are watched.
fn watches(shared: &Shared, limit: usize) -> Watches {
    let mut watches = shared.watches().filter(|watch| watch.path.len() <= MAX_WATCHED_PATH_BYTES).peekable();
    let paths = iter::from_fn(|| {
        let (path, mut watchers) = (watches.peek()?.path.clone(), Watchers::default());
        while let Some(watch) = watches.next_if(|watch| watch.path == path) {
            let Watchers { of_node, of_children } = &mut watchers;
            let sessions = if watch.kind == WatchKind::Data { of_node } else { of_children };
            let session = watch.session.0.cast_unsigned();
            sessions.extend((sessions.last() != Some(&session)).then_some(session));
        }
        Some((path, watchers))
    });
    let (paths, _) = heaviest(paths, limit, |(_, watchers)| watchers.of_node.len() + 2 * watchers.of_children.len());
    Watches { by_path: paths.into_iter().map(|(path, watchers)| (path.to_string(), watchers)).collect(), unlisted: 0 }
}

struct OwnTree(Arc<Shared>);

impl TreeReader for OwnTree {
    async fn node(&self, path: &str) -> Result<Node, ReadError> {
        let NodeInfo { stat, world, .. } = self.0.node_info(path).ok_or(ReadError::NoNode)?;
        Ok(Node {
            bytes: stat.data_length.unsigned_abs().into(),
            children: stat.num_children.unsigned_abs().into(),
            sequential_children: 0,
            children_created: Node::children_created(stat.cversion, stat.num_children),
            owner: (stat.ephemeral_owner != SessionId::NONE).then_some(stat.ephemeral_owner.0.cast_unsigned()),
            created_zxid: stat.czxid.cast_unsigned(),
            world: Rights(world.0),
        })
    }

    async fn children(&self, path: &str) -> Result<Vec<String>, ReadError> {
        let children = self.0.children(path).ok_or(ReadError::NoNode)?;
        if children.names().map(str::len).sum::<usize>() > MAX_LISTED_NAME_BYTES {
            return Err(ReadError::Failed(
                "the names of its children are too long to list here; use quorate doctor".into(),
            ));
        }
        Ok(children.names().map(str::to_owned).collect())
    }
}

struct TokioClock;

impl Clock for TokioClock {
    fn now(&self) -> Instant {
        Instant::now()
    }

    async fn sleep_until(&self, deadline: Instant) {
        tokio::time::sleep_until(deadline.into()).await;
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_heaviest_are_kept_wherever_they_come() {
        let (mut kept, others) = super::heaviest((0..1_000).map(|index| index * 7 % 1_000), 8, |weight| *weight);
        kept.sort_unstable();
        assert_eq!((kept, others), ((992..1_000).collect(), 992));
    }
}
