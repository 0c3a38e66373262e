//! What Apache's members say of themselves on their client ports, which is how its leader is found and how a stop is
//! seen.

use std::collections::VecDeque;

use quorate_tree::Zxid;
use quorate_zab::Time;

use crate::Effect;

const MAX_LISTED_CLIENTS: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Probe {
    /// Nothing answered, which proves nothing.
    #[default]
    Unreachable,
    /// Its host refused the connection, so no process listens there.
    Refused,
    /// Something listens, and has no leader or does not answer `srvr`.
    NotServing,
    Serving {
        mode: Mode,
        zxid: Zxid,
        clients: u64,
        client_addresses: Vec<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Leader,
    Follower,
    Observer,
    Standalone,
}

impl Probe {
    /// From the answers to `srvr` and `cons`. Without the second, every other connection counts as a client.
    pub fn parse(srvr: &str, cons: Option<&str>) -> Self {
        Self::serving(srvr, cons).unwrap_or(Self::NotServing)
    }

    fn serving(srvr: &str, cons: Option<&str>) -> Option<Self> {
        let field =
            |name: &str| srvr.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).map(str::trim);
        let mode = match field("Mode")? {
            "leader" => Mode::Leader,
            "follower" => Mode::Follower,
            "observer" => Mode::Observer,
            "standalone" => Mode::Standalone,
            _ => return None,
        };
        let zxid = Zxid(u64::from_str_radix(field("Zxid")?.strip_prefix("0x")?, 16).ok()?);
        let (clients, client_addresses) = match cons.filter(|text| text.contains("queued=")) {
            Some(cons) => {
                let sessions = cons.lines().filter(|line| line.contains("sid=0x"));
                let address = |line: &str| {
                    let address = line.trim().trim_start_matches('/').rsplit_once('[').unwrap_or_default().0;
                    address.chars().filter(char::is_ascii_graphic).take(64).collect()
                };
                (sessions.clone().count() as u64, sessions.take(MAX_LISTED_CLIENTS).map(address).collect())
            }
            None => (field("Connections")?.parse::<u64>().ok()?.saturating_sub(1), Vec::new()),
        };
        Some(Self::Serving { mode, zxid, clients, client_addresses })
    }

    pub fn clients(&self) -> u64 {
        if let Self::Serving { clients, .. } = self { *clients } else { 0 }
    }
}

/// How closely the servers are watched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pace {
    /// A cut-over waits for a stop, after which Apache's leader may resign at any moment.
    Fencing,
    Searching,
    Following,
    /// Only to report that Apache has come back.
    Leading,
}

impl Pace {
    fn interval_ms(self) -> u64 {
        match self {
            Self::Fencing => 5,
            Self::Searching => 200,
            Self::Following => 1_000,
            Self::Leading => 5_000,
        }
    }
}

pub(crate) struct Servers {
    watches: Vec<Watch>,
    /// Probes are numbered in the order in which they begin.
    last_id: u64,
}

#[derive(Default)]
struct Watch {
    latest: Probe,
    latest_id: u64,
    /// The last one begun, while it has no answer, and whether it is urgent.
    awaited: Option<(u64, bool)>,
    begun_at: Option<Time>,
}

impl Servers {
    pub fn new(count: usize, first_id: u64) -> Self {
        Self { watches: (0..count).map(|_| Watch::default()).collect(), last_id: first_id }
    }

    /// Stands for this moment in [`Servers::since`].
    pub fn mark(&self) -> u64 {
        self.last_id
    }

    pub fn latest(&self, server: usize) -> &Probe {
        &self.watches[server].latest
    }

    /// The latest probe, if it began after the mark.
    pub fn since(&self, server: usize, mark: u64) -> Option<&Probe> {
        Some(self.latest(server)).filter(|_| self.watches[server].latest_id > mark)
    }

    pub fn probes(&self) -> impl Iterator<Item = &Probe> {
        self.watches.iter().map(|watch| &watch.latest)
    }

    /// The most advanced server that has called itself the leader since the mark. Only an established leader does. A
    /// forming one of ZooKeeper 3.4 would count an observer towards its quorum.
    pub fn leader(&self, mark: u64) -> Option<(Zxid, usize)> {
        let zxid_as_leader = |server| match self.since(server, mark)? {
            Probe::Serving { mode: Mode::Leader, zxid, .. } => Some((*zxid, server)),
            _ => None,
        };
        (0..self.watches.len()).filter_map(zxid_as_leader).max()
    }

    pub fn handle_probed(&mut self, id: u64, probe: Probe) {
        if let Some(watch) = self.watches.iter_mut().find(|watch| watch.awaited.is_some_and(|(it, _)| it == id)) {
            (watch.latest, watch.latest_id, watch.awaited) = (probe, id, None);
        }
    }

    /// Begins the probes that are due, and returns when the next one is.
    pub fn advance(&mut self, now: Time, pace: Pace, effects: &mut VecDeque<Effect>) -> Time {
        let (is_urgent, mut next) = (pace == Pace::Fencing, now + pace.interval_ms());
        for (server, watch) in self.watches.iter_mut().enumerate() {
            let due = watch.begun_at.map_or(now, |at| at + pace.interval_ms());
            match watch.awaited {
                // An urgent probe does not wait for a leisurely one.
                Some((_, was_urgent)) if was_urgent || !is_urgent => {}
                _ if due > now => next = next.min(due),
                _ => {
                    self.last_id += 1;
                    (watch.awaited, watch.begun_at) = (Some((self.last_id, is_urgent)), Some(now));
                    let timeout_ms = if is_urgent { 250 } else { 2_000 };
                    effects.push_back(Effect::Probe { id: self.last_id, server, timeout_ms, is_urgent });
                }
            }
        }
        next
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SRVR: &str = "Zookeeper version: 3.9.5\nConnections: 3\nZxid: 0x200000007\nMode: leader\n";

    #[test]
    fn only_connections_with_a_session_are_clients_where_cons_says_which() {
        let cons =
            " /10.0.0.1:40000[1](queued=0,recved=1,sent=1,sid=0x1000,lop=SESS)\n /[::1]:5[0](queued=0,recved=1)\n";
        let serving = |clients, client_addresses| Probe::Serving {
            mode: Mode::Leader,
            zxid: Zxid(0x2_0000_0007),
            clients,
            client_addresses,
        };
        assert_eq!(Probe::parse(SRVR, Some(cons)), serving(1, vec!["10.0.0.1:40000".into()]));
        assert_eq!(
            Probe::parse(SRVR, Some("cons is not executed because it is not in the whitelist.")),
            serving(2, vec![])
        );
        assert_eq!(Probe::parse("This ZooKeeper instance is not currently serving requests", None), Probe::NotServing);
    }
}
