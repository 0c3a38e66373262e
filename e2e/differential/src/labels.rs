//! Replaces values that may differ between two ensembles with labels that must be equal.
//!
//! A zxid becomes the number of the request that used it, and a session id that of its handshake. Lists that have no
//! set order are sorted.

use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

use quorate_wire::{Response, SessionId, Stat};

/// Shown for a value that no request accounts for.
const UNACCOUNTED: i64 = -999;

pub struct Labels {
    zxids: BTreeMap<i64, i64>,
    times: HashMap<i64, i64>,
    sessions: HashMap<SessionId, i64>,
    started_ms: i64,
}

fn now_ms() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}

impl Labels {
    pub fn new() -> Self {
        let sessions = HashMap::from([(SessionId::NONE, 0)]);
        Self { zxids: BTreeMap::from([(0, 0)]), times: HashMap::from([(0, 0)]), sessions, started_ms: now_ms() }
    }

    /// A write that did not get a zxid of its own keeps an earlier request's label, and so shows up.
    pub fn name_zxid(&mut self, zxid: i64, request: u64) {
        self.zxids.entry(zxid).or_insert(request as i64);
    }

    pub fn name_session(&mut self, session: SessionId, request: u64) {
        self.sessions.entry(session).or_insert(request as i64);
    }

    pub fn session(&self, session: SessionId) -> SessionId {
        SessionId(self.sessions.get(&session).copied().unwrap_or(UNACCOUNTED))
    }

    /// For the zxid of a change, which must be exactly some request's.
    pub fn exact(&self, zxid: i64) -> i64 {
        if zxid < 0 { zxid } else { self.zxids.get(&zxid).copied().unwrap_or(UNACCOUNTED) }
    }

    /// For a server's position. Ensembles may spend zxids on things that no client sees, such as a session's resume.
    pub fn latest(&self, zxid: i64) -> i64 {
        self.zxids.range(..=zxid).next_back().map_or(zxid, |(_, &label)| label)
    }

    /// A time must lie within the run, and be the same wherever its zxid appears.
    fn time(&mut self, zxid: i64, time_ms: i64) -> i64 {
        let plausible = zxid == 0 || (self.started_ms - 1000..=now_ms() + 1000).contains(&time_ms);
        if plausible && *self.times.entry(zxid).or_insert(time_ms) == time_ms { self.exact(zxid) } else { UNACCOUNTED }
    }

    fn relabel_stat(&mut self, stat: &mut Stat) {
        *stat = Stat {
            czxid: self.exact(stat.czxid),
            mzxid: self.exact(stat.mzxid),
            pzxid: self.exact(stat.pzxid),
            ctime: self.time(stat.czxid, stat.ctime),
            mtime: self.time(stat.mzxid, stat.mtime),
            ephemeral_owner: self.session(stat.ephemeral_owner),
            ..*stat
        };
    }

    pub fn relabel(&mut self, response: &mut Response<'_>) {
        match response {
            Response::Created { stat: Some(stat), .. } | Response::Stat(stat) | Response::Data { stat, .. } => {
                self.relabel_stat(stat);
            }
            Response::Children { names, stat } => {
                names.sort_unstable();
                stat.iter_mut().for_each(|stat| self.relabel_stat(stat));
            }
            Response::Acl { acl, stat } => {
                // An `auth` entry expands to the caller's identities in no set order.
                acl.chunk_by_mut(|a, b| (a.perms, &a.scheme) == (b.perms, &b.scheme)).for_each(<[_]>::sort);
                self.relabel_stat(stat);
            }
            Response::Ephemerals(paths) => paths.sort(),
            Response::WhoAmI(identities) => identities.sort(),
            Response::Multi(entries) => entries.iter_mut().for_each(|entry| self.relabel(entry)),
            _ => {}
        }
    }
}
