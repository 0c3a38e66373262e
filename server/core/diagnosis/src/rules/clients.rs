//! How clients use their sessions.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use quorate_wire::address::is_mesh_proxy;

use super::trend::Trend;
use super::{Evidence, Results, Rule, largest_first, why_missing};
use crate::report::counted;
use crate::{Facts, Member, Sample, Session, Severity, Source};

const TIMEOUT_MS: std::ops::RangeInclusive<u64> = 10_000..=30_000;
const SHORT_SESSIONS_PER_SECOND: f64 = 2.0;
const LISTINGS_PER_SECOND: f64 = 20.0;
/// A lock's recipe lists its queue once or twice for each write.
const LISTINGS_PER_WRITE: f64 = 2.0;
const UNKNOWN_HOSTS: &str = "behind a service mesh";
const WRITES: [&str; 7] = ["CREA", "DELE", "SETD", "SETA", "MULT", "SYNC", "RECO"];

const SESSION_TIMEOUT: Rule = Rule {
    id: "session-timeout",
    summary: "Session timeouts are outside 10 to 30 s",
    consequence: "A short one loses its locks and registrations to an ordinary pause. A long one keeps a dead \
                  client's for that long.",
    fix: "Ask for 10 to 30 s in the client, or enforce it with minSessionTimeout and maxSessionTimeout.",
};
const SESSION_CHURN: Rule = Rule {
    id: "session-churn",
    summary: "Clients open a session for each request",
    consequence: "Opening and closing a session are each a write that a quorum must log, so a read costs two writes.",
    fix: "Open one client when the process starts, and share it.",
};
const TREE_SCAN: Rule = Rule {
    id: "tree-scan",
    summary: "Clients scan or poll the tree",
    consequence: "Listings are the costliest reads, and delay the member's other clients and their heartbeats.",
    fix: "Read once and watch for changes, as CuratorCache and kazoo's TreeCache do. Limit the tenant's request rate.",
};

pub fn check(facts: &Facts, results: &mut Results) {
    results.each_member(&SESSION_TIMEOUT, facts, timeouts);
    results.each_member(&SESSION_CHURN, facts, churn);
    results.each_member(&TREE_SCAN, facts, scans);
}

/// Each session as it was at each sample.
pub type Histories<'a> = BTreeMap<u64, Vec<(u64, &'a Session)>>;

pub fn histories(member: &Member) -> Result<Histories<'_>, String> {
    if member.samples.iter().all(|sample| sample.sessions.is_none()) {
        return Err(why_missing(member, Source::Sessions));
    }
    let mut histories = Histories::new();
    for sample in &member.samples {
        for session in sample.sessions.iter().flatten() {
            histories.entry(session.id).or_default().push((sample.at_ms, session));
        }
    }
    Ok(histories)
}

pub fn trend(history: &[(u64, &Session)], count: impl Fn(&Session) -> Option<u64>) -> Option<Trend> {
    Trend::through(&Vec::from_iter(history.iter().filter_map(|(at_ms, seen)| Some((*at_ms, count(seen)? as f64)))))
}

pub fn describe(session: &Session) -> String {
    let address = if is_behind_mesh(session) { UNKNOWN_HOSTS } else { &session.address };
    format!("session {:#x} from {address}", session.id)
}

fn is_behind_mesh(session: &Session) -> bool {
    session.address.parse().is_ok_and(|address: SocketAddr| is_mesh_proxy(address.ip()))
}

fn host(session: &Session) -> &str {
    if is_behind_mesh(session) {
        return UNKNOWN_HOSTS;
    }
    session.address.rsplit_once(':').map_or(&session.address, |(host, _)| host)
}

fn timeouts(member: &Member) -> Evidence {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for session in histories(member)?.values().map(|history| history[0].1) {
        // Apache shows a session whose handshake is not yet answered with a timeout of 0.
        if session.timeout_ms != 0 && !TIMEOUT_MS.contains(&session.timeout_ms) {
            groups.entry((host(session), session.timeout_ms)).or_default().push(session.id);
        }
    }
    let line = |((host, timeout_ms), ids): ((&str, u64), Vec<u64>)| {
        let severity = if timeout_ms < *TIMEOUT_MS.start() { Severity::Warning } else { Severity::Advice };
        let (sessions, seconds) = (counted(ids.len(), "session"), timeout_ms as f64 / 1e3);
        (severity, format!("{sessions} from {host} with {seconds} s, such as {:#x}", ids[0]))
    };
    Ok(groups.into_iter().map(line).collect())
}

fn churn(member: &Member) -> Evidence {
    let opened = |sample: &Sample| match sample.is_quorate {
        true => sample.metric("quorate_sessions_opened_total"),
        false => Some(sample.metric("connection_request_count")? - sample.metric("connection_revalidate_count")?),
    };
    // Sessions that stay open are not churn: many clients may be starting at once.
    let ended = Trend::of(member, |sample| Some(opened(sample)? - sample.metric("num_alive_connections")?));
    let ended = ended.ok_or_else(|| why_missing(member, Source::Metrics))?;
    if !ended.sustains(SHORT_SESSIONS_PER_SECOND) {
        return Ok(Vec::new());
    }
    let mut hosts = BTreeMap::<_, usize>::new();
    for history in histories(member).unwrap_or_default().values().filter(|history| history.len() == 1) {
        *hosts.entry(host(history[0].1)).or_default() += 1;
    }
    let hosts = hosts.into_iter().map(|(host, count)| {
        (count as u64, format!("{} from {host} had gone by the next sample", counted(count, "session")))
    });
    let overall = format!("{:.0} sessions a second are opened and closed", ended.rate());
    Ok([overall].into_iter().chain(largest_first(hosts)).map(|line| (Severity::Warning, line)).collect())
}

fn scans(member: &Member) -> Evidence {
    let histories = histories(member)?;
    let scans = histories.values().filter_map(|history| {
        let requests = trend(history, |session| Some(session.received)).filter(|all| all.least_gain() > 0.0)?;
        let share = |operations: &[&str]| {
            let seen = history.iter().filter(|(_, session)| operations.contains(&&*session.last_operation));
            seen.count() as f64 / history.len() as f64
        };
        let (listings, writes) = match trend(history, |session| session.listings) {
            Some(listings) if listings.least_gain() <= 0.0 => return None,
            Some(listings) => (listings.rate(), trend(history, |session| session.writes)?.rate()),
            // Ten samples are too few to weigh listings against writes, so a client seen writing is not reported.
            None if share(&WRITES) > 0.0 => return None,
            None => (requests.rate() * share(&["GETC"]), 0.0),
        };
        // Packets sent in excess of the replies are watch events, and listing again after an event is correct use.
        let events = (trend(history, |session| Some(session.sent))?.rate() - requests.rate()).max(0.0);
        let line = format!("{} lists about {listings:.0} nodes a second", describe(history[0].1));
        (listings - events - writes * LISTINGS_PER_WRITE >= LISTINGS_PER_SECOND).then_some((listings as u64, line))
    });
    Ok(largest_first(scans).map(|line| (Severity::Warning, line)).collect())
}
