//! Quotas, which clients set by creating plain nodes.
//!
//! For a path P, `/zookeeper/quota/P/zookeeper_limits` holds the limits and `zookeeper_stats` beside it the usage.
//! Those nodes are the only state: there is no index to keep in step with them.

use quorate_wire::ErrorCode;

use crate::store::{NodeId, Store, walk};
use crate::tree::{CONFIG_PATH, Tree};

pub const QUOTA_PATH: &str = "/zookeeper/quota";
pub(crate) const LIMITS: &str = "zookeeper_limits";
pub(crate) const STATS: &str = "zookeeper_stats";

/// Real texts are under a hundred bytes. The cap keeps a huge one from slowing every write below its path.
const MAX_TEXT_BYTES: usize = 1024;

/// A report holds up writes, and clients can create any number of quotas, with paths of any length.
const MAX_REPORTED_NODES: usize = 40_000;
const MAX_REPORTED_PATH_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    pub count: i64,
    pub bytes: i64,
}

struct Quota {
    limits: NodeId,
    stats: NodeId,
}

/// A quota and its usage. A limit is the hard one if that is set, and otherwise the soft one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuotaReport {
    pub path: String,
    pub count_limit: Option<i64>,
    pub bytes_limit: Option<i64>,
    pub count: i64,
    pub bytes: i64,
}

impl Tree {
    /// Parents first, and only the first ten thousand or so.
    pub fn quotas(&self) -> Vec<QuotaReport> {
        let store = &self.store;
        let report = |mirror| {
            let (limits, stats) = (store.child(mirror, LIMITS)?, store.child(mirror, STATS)?);
            let limit =
                |keys: [&str; 2]| keys.map(|key| field(store, limits, key)).into_iter().find(|&limit| limit >= 0);
            Some(QuotaReport {
                path: store.path(mirror).split_off(QUOTA_PATH.len()),
                count_limit: limit(["countHardLimit", "count"]),
                bytes_limit: limit(["byteHardLimit", "bytes"]),
                count: field(store, stats, "count"),
                bytes: field(store, stats, "bytes"),
            })
        };
        let mut path_bytes = 0;
        let fits = |report: &QuotaReport| {
            path_bytes += report.path.len();
            path_bytes <= MAX_REPORTED_PATH_BYTES
        };
        mirrors(store, MAX_REPORTED_NODES).filter_map(report).take_while(fits).collect()
    }

    /// Measures every quota's usage afresh. This changes replicated state, so it is only for a tree being imported.
    pub fn recount_quotas(&mut self) {
        let store = &mut self.store;
        for stats in mirrors(store, usize::MAX).filter_map(|mirror| store.child(mirror, STATS)).collect::<Vec<_>>() {
            start_counting(store, stats, &store.path(stats));
        }
    }
}

/// For a path below `/zookeeper/quota`: the path that it stands for, and whether it holds that one's limits or usage.
pub(crate) fn subject_of(path: &str) -> Option<(&str, bool)> {
    let mirrored = path.strip_prefix(QUOTA_PATH).filter(|rest| rest.starts_with('/'))?;
    Some(match quorate_wire::path::split(mirrored) {
        Some((subject, LIMITS | STATS)) => (subject, true),
        _ => (mirrored, false),
    })
}

/// Of the first `limit` nodes below `/zookeeper/quota`, those that have children, and so may hold a quota.
fn mirrors(store: &Store, limit: usize) -> impl Iterator<Item = NodeId> {
    walk(store.nodes(), store.quota_root)
        .skip(1)
        .take(limit)
        .map(|(id, _)| id)
        .filter(|&id| store.node(id).children() > 0)
}

/// Only the nearest quota at or above a path applies, and one on the root is ignored.
fn nearest(store: &Store, path: &str) -> Option<Quota> {
    let mut mirror = store.quota_root;
    store.node(mirror).first_child()?;
    let mut found = None;
    for name in path.split('/').skip(1) {
        let Some(child) = store.child(mirror, name) else { break };
        mirror = child;
        found = store.child(mirror, LIMITS).or(found);
    }
    let limits = found?;
    Some(Quota { limits, stats: store.child(store[limits].parent, STATS)? })
}

/// Reads one number from text such as `count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=2`. Missing means -1.
fn field(store: &Store, id: NodeId, key: &str) -> i64 {
    let data = store.node(id).data().filter(|data| data.len() <= MAX_TEXT_BYTES).unwrap_or_default();
    let value = |pair: &str| pair.strip_prefix(key)?.strip_prefix('=')?.trim_end_matches('=').parse().ok();
    str::from_utf8(data).ok().and_then(|text| text.rsplit([',', ';']).find_map(value)).unwrap_or(-1)
}

/// Usage is written in place, with no version, zxid or watch.
fn record(store: &mut Store, stats: NodeId, Usage { count, bytes }: Usage) {
    store.set_data(stats, Some(format!("count={count},bytes={bytes}").as_bytes()), None);
}

/// The subtree that is measured when a node is created at `path`, if that is a stats node.
pub(crate) fn counted_by(path: &str) -> Option<&str> {
    let subject = path.strip_prefix(QUOTA_PATH)?.strip_suffix(STATS)?.strip_suffix('/')?;
    (subject.is_empty() || subject.starts_with('/')).then_some(subject)
}

pub(crate) fn nodes_to_count(store: &Store, path: &str) -> Option<u64> {
    Some(u64::from(store.node(store.find(counted_by(path)?)?).descendants()) + 1)
}

/// Measures the subtree afresh if the node just created is a stats node.
pub(crate) fn start_counting(store: &mut Store, id: NodeId, path: &str) {
    let Some(subject) = counted_by(path) else { return };
    let config = store.find(CONFIG_PATH);
    let mut usage = Usage::default();
    for (node, _) in store.find(subject).into_iter().flat_map(|top| walk(store.nodes(), top)) {
        crate::work::count(1);
        usage.count += 1;
        usage.bytes += if Some(node) == config { 0 } else { store.node(node).data_length() as i64 };
    }
    record(store, id, usage);
}

pub(crate) fn charge(store: &mut Store, path: &str, change: Usage) {
    let Some(Quota { stats, .. }) = nearest(store, path) else { return };
    let count = field(store, stats, "count").saturating_add(change.count);
    let bytes = field(store, stats, "bytes").saturating_add(change.bytes);
    record(store, stats, Usage { count, bytes });
}

/// Checks against committed usage, as ZooKeeper does, so a multi or a pipeline can overshoot.
pub(crate) fn check(store: &Store, path: &str, change: Usage, enforce: bool) -> Result<(), ErrorCode> {
    let Some(Quota { limits, stats }) = nearest(store, path) else { return Ok(()) };
    for (measure, hard_key, change) in
        [("count", "countHardLimit", change.count), ("bytes", "byteHardLimit", change.bytes)]
    {
        let hard = field(store, limits, hard_key);
        let limit = if hard >= 0 { hard } else { field(store, limits, measure) };
        let used = field(store, stats, measure);
        if change == 0 || limit < 0 || used.saturating_add(change) <= limit {
            continue;
        }
        if enforce && hard >= 0 {
            return Err(ErrorCode::QuotaExceeded);
        }
        // Only the write that crosses the limit is logged, or a busy client would flood the log.
        if used <= limit {
            tracing::warn!(path, measure, limit, "a write exceeds a quota that is not enforced");
        }
    }
    Ok(())
}
