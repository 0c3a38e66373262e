//! Who asks this member for what. Nothing is counted unless a [`Recording`] is under way.
//!
//! Sessions and tenants are counted from the totals that a connection publishes anyway. Paths are sampled, since
//! finding one means decoding its request. Every table is bounded, and keeps its heaviest rows.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use quorate_wire::keeper::KeeperRead;
use quorate_wire::{Read, Request, SessionId, Write, path};

use crate::opcodes::is_update;
use crate::{ConnectionInfo, Shared, Traffic};

const MAX_ROWS: usize = 512;
const MAX_PATH_BYTES: usize = 256;
/// Of requests that arrive together, one in this many is sampled.
const REQUESTS_PER_SAMPLE: u64 = 32;
/// A write costs every member a log entry, so many cheap reads must not push a writer out of a table.
const READS_PER_WRITE: u64 = 10;
const BYTES_PER_READ: u64 = 1 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Without pings.
    pub reads: u64,
    pub writes: u64,
    /// In both directions.
    pub bytes: u64,
    /// The latencies of all those requests, added up, from their arrival to their replies.
    pub latency_ms: u64,
}

impl Counts {
    fn of(traffic: &Traffic) -> Self {
        Self {
            reads: traffic.read_latency_ms.count - traffic.pings,
            writes: traffic.update_latency_ms.count,
            bytes: traffic.bytes_received + traffic.packet_sizes.sum,
            latency_ms: traffic.read_latency_ms.sum + traffic.update_latency_ms.sum + traffic.held_ms,
        }
    }

    fn add(&mut self, more: Self) {
        self.reads += more.reads;
        self.writes += more.writes;
        self.bytes += more.bytes;
        self.latency_ms += more.latency_ms;
    }

    fn weight(&self) -> u64 {
        self.reads + self.writes * READS_PER_WRITE + self.bytes / BYTES_PER_READ
    }
}

/// The heavy hitters of a stream, after Space-Saving. A count is never too high, and is too low only by what its key
/// had when it was last evicted.
#[derive(Clone, Debug)]
pub struct Heaviest<K, V = ()> {
    rows: BTreeMap<K, Row<V>>,
    /// The greatest rank that was evicted.
    floor: u64,
}

#[derive(Clone, Debug)]
struct Row<V> {
    about: V,
    counts: Counts,
    /// The most weight that its key may have had before this row was made.
    floor: u64,
}

impl<K, V> Default for Heaviest<K, V> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), floor: 0 }
    }
}

impl<K: Ord, V> Heaviest<K, V> {
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V, Counts)> {
        self.rows.iter().map(|(key, row)| (key, &row.about, row.counts))
    }

    fn add<Q: Ord + ToOwned<Owned = K> + ?Sized>(&mut self, key: &Q, counts: Counts, about: impl FnOnce() -> V)
    where
        K: Borrow<Q>,
    {
        if let Some(row) = self.rows.get_mut(key) {
            return row.counts.add(counts);
        }
        if self.rows.len() == MAX_ROWS {
            self.evict_lighter_half();
        }
        self.rows.insert(key.to_owned(), Row { about: about(), counts, floor: self.floor });
    }

    /// Evicting many at once makes the cost of finding them constant for each.
    fn evict_lighter_half(&mut self) {
        let rank = |row: &Row<V>| row.floor + row.counts.weight();
        let mut ranks: Vec<u64> = self.rows.values().map(rank).collect();
        let median = *ranks.select_nth_unstable(MAX_ROWS / 2).1;
        self.rows.retain(|_, row| rank(row) > median);
        self.floor = median;
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Client {
    pub address: SocketAddr,
    pub identity: Option<String>,
}

/// What a [`Recording`] has counted.
#[derive(Clone, Debug, Default)]
pub struct Activity {
    pub total: Counts,
    pub sessions: Heaviest<SessionId, Client>,
    pub tenants: Heaviest<String>,
    /// Estimates, of reads and writes only.
    pub paths: Heaviest<String>,
    /// The same by each path's parent, which shows a load that is spread over many nodes.
    pub parents: Heaviest<String>,
}

#[derive(Default)]
pub(crate) struct Recorder {
    is_on: AtomicBool,
    recordings: Mutex<Vec<(u64, Activity)>>,
}

/// Counts until it is dropped. Each takes up to about 1 MiB, so whoever starts them must limit their number.
pub struct Recording {
    recorder: Arc<Recorder>,
    id: u64,
}

impl Shared {
    pub fn record_activity(&self) -> Recording {
        let mut recordings = self.recorder.recordings.lock();
        let id = recordings.last().map_or(0, |(id, _)| id + 1);
        recordings.push((id, Activity::default()));
        self.recorder.is_on.store(true, Relaxed);
        Recording { recorder: self.recorder.clone(), id }
    }
}

impl Recording {
    pub fn finish(self) -> Activity {
        let mut recordings = self.recorder.recordings.lock();
        let (_, activity) = recordings.iter_mut().find(|(id, _)| *id == self.id).expect("only dropping removes it");
        std::mem::take(activity)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        let mut recordings = self.recorder.recordings.lock();
        recordings.retain(|(id, _)| *id != self.id);
        self.recorder.is_on.store(!recordings.is_empty(), Relaxed);
    }
}

impl Recorder {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    pub fn count_traffic(&self, connection: &ConnectionInfo, traffic: &Traffic) {
        let counts = Counts::of(traffic);
        let is_only_pings = traffic.pings > 0 && traffic.pings == traffic.packets_sent();
        let Some(session) = connection.session.filter(|_| !is_only_pings) else { return };
        let tenant = connection.identity.as_deref().and_then(|identity| match identity.split_once(':') {
            Some(("tenant" | "reader", name)) => Some(name),
            _ => None,
        });
        let client = || Client { address: connection.peer.address, identity: connection.identity.clone() };
        for (_, activity) in self.recordings.lock().iter_mut() {
            activity.total.add(counts);
            activity.sessions.add(&session, counts, client);
            // A connection authenticates after it has its session.
            if let Some(row) = activity.sessions.rows.get_mut(&session) {
                row.about.identity.clone_from(&connection.identity);
            }
            tenant.into_iter().for_each(|name| activity.tenants.add(name, counts, || ()));
        }
    }

    fn count_path(&self, path: &str, counts: Counts) {
        let clipped = |path: &str| match path.floor_char_boundary(MAX_PATH_BYTES) {
            end if end == path.len() => path.to_owned(),
            end => format!("{}…", &path[..end]),
        };
        let (own, parent) = (clipped(path), path::parent(path).map(clipped));
        for (_, activity) in self.recordings.lock().iter_mut() {
            activity.paths.add(&own, counts, || ());
            parent.iter().for_each(|parent| activity.parents.add(parent, counts, || ()));
        }
    }
}

/// Picks one request of each group at random, to stand for the group. A fixed position would always find the same
/// step of a client's loop.
pub(crate) struct PathSampler<'a> {
    recorder: &'a Recorder,
    random: u64,
    offered: u64,
    picked: (i32, &'a [u8]),
}

impl<'a> PathSampler<'a> {
    /// `None` unless someone is looking.
    #[inline]
    pub fn new(recorder: &'a Recorder, seed: u64) -> Option<Self> {
        recorder.is_on().then_some(Self { recorder, random: seed, offered: 0, picked: (0, &[]) })
    }

    pub fn offer(&mut self, opcode: i32, body: &'a [u8]) {
        self.offered += 1;
        if self.below(self.offered) == 0 {
            self.picked = (opcode, body);
        }
        if self.offered == REQUESTS_PER_SAMPLE {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        let (weight @ 1.., (opcode, body)) = (std::mem::take(&mut self.offered), self.picked) else { return };
        let Ok(request) = Request::decode(opcode, body) else { return };
        let (reads, writes) = if is_update(opcode) { (0, weight) } else { (weight, 0) };
        if let Some(path) = self.path_of(&request).filter(|path| path.starts_with('/')) {
            self.recorder.count_path(path, Counts { reads, writes, ..Counts::default() });
        }
    }

    /// SplitMix64. The member's own generator is left alone, so that looking changes nothing that the member does.
    fn below(&mut self, bound: u64) -> u64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.random ^ self.random >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed >> 32) * bound) >> 32
    }

    fn any_of<'r, T>(&mut self, items: &'r [T]) -> Option<&'r T> {
        items.get(self.below(items.len() as u64) as usize)
    }

    fn path_of<'r>(&mut self, request: &'r Request<'_>) -> Option<&'r str> {
        match request {
            Request::Read(read) => self.path_read(read),
            Request::Write(write) => self.path_written(write),
            Request::AddWatch { path, .. } => Some(path),
            _ => None,
        }
    }

    fn path_read<'r>(&mut self, read: &'r Read<'_>) -> Option<&'r str> {
        match read {
            Read::Exists { path, .. }
            | Read::GetData { path, .. }
            | Read::GetChildren { path, .. }
            | Read::GetChildren2 { path, .. }
            | Read::GetAcl { path }
            | Read::GetAllChildrenNumber { path }
            | Read::GetEphemerals { prefix: path }
            | Read::Keeper(KeeperRead::FilteredList { path, .. } | KeeperRead::ListRecursive { path, .. }) => {
                Some(path)
            }
            Read::Multi(reads) => self.any_of(reads).and_then(|read| self.path_read(read)),
        }
    }

    fn path_written<'r>(&mut self, write: &'r Write<'_>) -> Option<&'r str> {
        match write {
            Write::Create(create) => Some(&create.path),
            Write::Delete { path, .. }
            | Write::SetData { path, .. }
            | Write::SetAcl { path, .. }
            | Write::Check { path, .. } => Some(path),
            Write::Keeper(write) => Some(write.path()),
            Write::Multi(writes) => self.any_of(writes).and_then(|write| self.path_written(write)),
        }
    }
}

#[cfg(test)]
mod tests {
    use quorate_wire::OpCode;

    use super::*;

    fn recorder() -> Recorder {
        Recorder { is_on: true.into(), recordings: vec![(0, Activity::default())].into() }
    }

    fn get_data(path: &str) -> Vec<u8> {
        [&(path.len() as u32).to_be_bytes(), path.as_bytes(), &[0]].concat()
    }

    fn reads(table: &Heaviest<String>) -> Vec<(&str, u64)> {
        table.iter().map(|(path, (), counts)| (path.as_str(), counts.reads)).collect()
    }

    #[test]
    fn a_busy_key_that_comes_late_is_found_among_endless_others() {
        let (mut table, one) = (Heaviest::<String>::default(), Counts { reads: 1, ..Counts::default() });
        for number in 0..100_000 {
            table.add(&format!("/{number}"), one, || ());
            if number >= 50_000 && number % 50 == 0 {
                table.add("/busy", one, || ());
            }
            assert!(table.rows.len() <= MAX_ROWS);
        }
        let busiest = reads(&table).into_iter().max_by_key(|(_, reads)| *reads);
        assert!(matches!(busiest, Some(("/busy", 990..=1_000))), "{busiest:?}");
    }

    #[test]
    fn samples_find_each_step_of_a_pipelined_loop() {
        let (recorder, bodies) = (recorder(), ["/app/a", "/app/a", "/app/a", "/app/b"].map(get_data));
        for seed in 0..1_000 {
            let mut sampler = PathSampler::new(&recorder, seed).unwrap();
            bodies.iter().cycle().take(100).for_each(|body| sampler.offer(OpCode::GetData.code(), body));
            sampler.flush();
        }
        let (_, activity) = &recorder.recordings.lock()[0];
        let found = reads(&activity.paths);
        assert!(matches!(found[..], [("/app/a", 72_000..78_000), ("/app/b", 22_000..28_000)]), "{found:?}");
        assert_eq!(reads(&activity.parents), [("/app", 100_000)]);
    }

    #[test]
    fn a_long_path_is_cut_short() {
        let (recorder, body) = (recorder(), get_data(&format!("/{}/leaf", "é".repeat(100_000))));
        let mut sampler = PathSampler::new(&recorder, 0).unwrap();
        sampler.offer(OpCode::GetData.code(), &body);
        sampler.flush();
        let (_, activity) = &recorder.recordings.lock()[0];
        let cut = format!("/{}…", "é".repeat(127));
        assert_eq!([reads(&activity.paths), reads(&activity.parents)], [[(cut.as_str(), 1)]; 2]);
    }

    #[test]
    fn nothing_is_sampled_while_nobody_looks() {
        assert!(PathSampler::new(&Recorder::default(), 0).is_none());
    }
}
