//! Clients that read Keeper's feature flags, as ClickHouse does, and then use the extensions if they are advertised.

use fastrand::Rng;
use quorate_wire::keeper::{ChildDetails, ChildFilter, DetailedChildren, FEATURE_FLAGS_PATH, KeeperRead, KeeperWrite};
use quorate_wire::{Create, CreateMode, CreateOp, ErrorCode, Read, Request, Response, SessionId, Stat, Write};
use quorate_zab::Level;

use super::Purpose;
use super::workload::{self, PATHS, create_op, version};
use crate::checks::{CheckResult, ensure, fail};
use crate::plan::pick;
use crate::world::World;

const ANY_STAT: Stat = Stat {
    czxid: -1,
    mzxid: -1,
    ctime: -1,
    mtime: -1,
    version: -1,
    cversion: -1,
    aversion: -1,
    ephemeral_owner: SessionId(-1),
    data_length: -1,
    num_children: -1,
    pzxid: -1,
};

impl World {
    /// Every other client does, but not where memory is so short that a part of a multiRead may be refused.
    pub(super) fn read_feature_flags(&mut self, index: usize) {
        if index % 2 == 1 && !self.faults_stopped && self.plan.memory_bytes.is_none() {
            let read = Read::GetData { path: FEATURE_FLAGS_PATH.into(), watch: false };
            self.send_requests(index, vec![Request::Read(read)], Purpose::FeatureFlags);
        }
    }

    pub(super) fn handle_feature_flags(
        &mut self,
        index: usize,
        result: &Result<Response<'_>, ErrorCode>,
    ) -> CheckResult {
        let Ok(Response::Data { data: Some(flags), .. }) = result else {
            fail!("model", "reading the feature flags gave {result:?}")
        };
        let is_advertised = flags.iter().any(|byte| *byte != 0);
        let is_allowed = self.checks.history.configuration().is_some_and(|it| it.level > Level::FIRST);
        ensure!(is_allowed || !is_advertised, "levels", "Keeper's extensions were advertised at the first level");
        self.clients[index].link.iter_mut().for_each(|link| link.speaks_keeper = is_advertised);
        Ok(())
    }
}

pub fn request(random: &mut Rng) -> Request<'static> {
    let mixed = |random: &mut Rng| if random.bool() { write(random) } else { workload::write(random) };
    match random.u8(..10) {
        0..4 => Request::Write(write(random)),
        4..6 => Request::Write(Write::Multi((0..random.usize(1..4)).map(|_| mixed(random)).collect())),
        6..8 => Request::Read(read(random)),
        _ => Request::Read(Read::Multi((0..random.usize(1..4)).map(|_| read(random)).collect())),
    }
}

fn read(random: &mut Rng) -> Read<'static> {
    let (path, watch) = (pick(random, &PATHS).into(), random.bool());
    match random.u8(..6) {
        0 => Read::Exists { path, watch },
        1 => Read::GetData { path, watch },
        2 => Read::Keeper(KeeperRead::ListRecursive { path, limit: u32::MAX }),
        _ => {
            let details = random.bool().then(|| ChildDetails { stat: random.bool(), data: random.bool() });
            Read::Keeper(KeeperRead::FilteredList { path, watch, filter: pick(random, ChildFilter::ALL), details })
        }
    }
}

fn write(random: &mut Rng) -> Write<'static> {
    let (path, version) = (pick(random, &PATHS).into(), version(random));
    Write::Keeper(match random.u8(..9) {
        0 => KeeperWrite::CheckNotExists { path, version },
        1 => {
            let (cversion, num_children) = (pick(random, &[-1, -1, 0, 1]), pick(random, &[-1, 0, 1]));
            KeeperWrite::CheckStat { path, version, stat: Stat { cversion, num_children, ..ANY_STAT } }
        }
        2 => KeeperWrite::TryRemove { path, version },
        3 | 4 => KeeperWrite::RemoveRecursive { path, limit: pick(random, &[0, 1, 2, u32::MAX, u32::MAX]) },
        _ => {
            let mode = pick(random, &[CreateMode::Persistent, CreateMode::Persistent, CreateMode::Ephemeral]);
            KeeperWrite::CreateIfNotExists(Create { op: CreateOp::Create, ..create_op(path, None, mode) })
        }
    })
}

/// Puts every listing in the model's order.
pub fn sort(response: &mut Response<'_>) {
    match response {
        Response::Children { names, .. } => names.sort_unstable(),
        Response::Descendants(paths) => paths.sort_unstable(),
        Response::DetailedChildren(list) => {
            let DetailedChildren { names, stats, data, .. } = &mut **list;
            sort_like(stats, names);
            sort_like(data, names);
            names.sort_unstable();
        }
        Response::Multi(entries) => entries.iter_mut().for_each(sort),
        _ => {}
    }
}

fn sort_like<T: Copy>(items: &mut [T], names: &[&str]) {
    let mut named: Vec<_> = names.iter().zip(items.iter().copied()).collect();
    named.sort_unstable_by_key(|(name, _)| *name);
    items.iter_mut().zip(named).for_each(|(item, (_, sorted))| *item = sorted);
}
