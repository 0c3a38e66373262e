//! The thresholds of the rules. `e2e/doctor` triggers each rule on real members.

use crate::{Facts, Member, Node, Rights, Sample, Session, Severity, Watchers, Watches, diagnose};

/// A member that was sampled once a second, ten times.
fn member(name: &str, sample: impl Fn(u64) -> Sample) -> Member {
    let samples = (0..10).map(|second| Sample { at_ms: second * 1000, ..sample(second) }).collect();
    Member { name: name.into(), samples, ..Member::default() }
}

fn watched(sample: impl Fn(u64) -> Sample) -> Facts {
    Facts { members: vec![member("a", sample)], ..Facts::default() }
}

fn with_metrics<const N: usize>(metrics: impl Fn(u64) -> [(&'static str, u64); N]) -> Facts {
    watched(|second| Sample {
        is_quorate: true,
        metrics: metrics(second).map(|(name, value)| (name.into(), value as f64)).into(),
        ..Sample::default()
    })
}

fn with_session(session: impl Fn(u64) -> Session) -> Facts {
    watched(|second| Sample { sessions: Some(vec![session(second)]), ..Sample::default() })
}

fn tree<P: ToString>(nodes: impl IntoIterator<Item = (P, Node)>) -> Facts {
    Facts { nodes: nodes.into_iter().map(|(path, node)| (path.to_string(), node)).collect(), ..Facts::default() }
}

fn found(facts: &Facts) -> Vec<(&'static str, Severity)> {
    diagnose(facts).findings.iter().map(|finding| (finding.id, finding.severity)).collect()
}

#[test]
fn values_are_judged_beyond_one_and_two_kibibytes() {
    let of = |bytes| found(&tree([("/a", Node { bytes, ..Node::default() })]));
    assert_eq!(of(1024), []);
    assert_eq!([of(1025), of(2048)], [[("large-value", Severity::Advice)]; 2]);
    assert_eq!(of(2049), [("large-value", Severity::Warning)]);
}

#[test]
fn a_parent_is_judged_from_half_of_its_sequence_numbers() {
    let of = |created: i32, children: i32, sequential_children| {
        let children_created = Node::children_created(created.wrapping_mul(2).wrapping_sub(children), children);
        let children = children.unsigned_abs().into();
        found(&tree([("/a", Node { children_created, children, sequential_children, ..Node::default() })]))
    };
    assert_eq!(of((1 << 30) - 1, 0, 0), []);
    assert_eq!(of(1 << 30, 3, 3), [("sequence-running-out", Severity::Warning)]);
    assert_eq!(of(i32::MAX, 0, 0), [("sequence-running-out", Severity::Serious)]);
    assert_eq!(of(i32::MAX, 3, 0), []);
}

#[test]
fn evidence_is_bounded() {
    let path = |index| format!("/{}{index}", "x".repeat(100_000));
    let report = diagnose(&tree((0..25).map(|index| (path(index), Node { bytes: 5000, ..Node::default() }))));
    assert_eq!(report.findings[0].evidence[10], "and 15 more");
    let text = report.findings[0].evidence.concat();
    assert!(text.len() < 5000 && text.contains("x0 has 5000 bytes"), "{text}");
}

#[test]
fn a_burst_of_nodes_is_not_growth() {
    let of = |nodes: fn(u64) -> u64| found(&watched(|second| Sample { nodes: nodes(second), ..Sample::default() }));
    assert_eq!(of(|second| second.min(5) * 1000), []);
    assert_eq!(of(|second| second * 2), [("growing-tree", Severity::Warning)]);
}

#[test]
fn a_tenants_open_nodes_are_safe_but_its_neighbours_are_not() {
    let open = Node { world: Rights(31), ..Node::default() };
    let mut facts = tree(["/", "/teams", "/teams/a", "/teams/a/x", "/teams/ab"].map(|path| (path, open.clone())));
    facts.members = watched(|_| Sample { tenant_roots: Some(vec!["/teams/a".into()]), ..Sample::default() }).members;
    let evidence: Vec<_> = diagnose(&facts).findings.into_iter().flat_map(|finding| finding.evidence).collect();
    assert_eq!(evidence, ["/teams/ab", "/teams/ab lets anyone read, write, create, delete, admin"]);
}

#[test]
fn listing_after_an_event_or_for_a_lock_is_not_a_scan() {
    let of = |events: u64, writes: u64| {
        found(&with_session(|second| Session {
            timeout_ms: 10_000,
            received: second * (100 + writes),
            sent: second * (100 + writes + events),
            listings: Some(second * 100),
            writes: Some(second * writes),
            ..Session::default()
        }))
    };
    assert_eq!([of(100, 0), of(0, 50)], [[]; 2]);
    assert_eq!(of(10, 10), [("tree-scan", Severity::Warning)]);
}

#[test]
fn many_clients_starting_at_once_are_not_churn() {
    let of = |staying| {
        found(&with_metrics(|second| {
            [("quorate_sessions_opened_total", second * 50), ("num_alive_connections", second * staying)]
        }))
    };
    assert_eq!(of(50), []);
    assert_eq!(of(0), [("session-churn", Severity::Warning)]);
}

#[test]
fn a_cache_that_has_filled_is_not_a_leak() {
    let of = |watches: fn(u64) -> u64| {
        found(&with_session(|at| Session { timeout_ms: 30_000, watches: Some(watches(at)), ..Session::default() }))
    };
    assert_eq!(of(|second| second.min(4) * 5000), []);
    assert_eq!(of(|second| 1000 + second), [("watch-leak", Severity::Warning)]);
}

#[test]
fn members_of_a_group_may_all_watch_its_parent() {
    let of = |parent: &str| {
        let node = |id| Node { owner: Some(id), created_zxid: id, ..Node::default() };
        let mut facts = tree((1..=5).map(|id| (format!("{parent}/n-{id:010}"), node(id))));
        let watchers = Watchers { of_children: (1..=5).collect(), ..Watchers::default() };
        let watches = Watches { by_path: [(parent.into(), watchers)].into(), unlisted: 0 };
        facts.members = watched(|_| Sample { watches: Some(watches.clone()), ..Sample::default() }).members;
        found(&facts)
    };
    assert_eq!([of("/workers"), of("/blocks")], [[]; 2]);
    assert_eq!(of("/Locks/orders"), [("lock-herd", Severity::Warning)]);
}

#[test]
fn a_follower_that_trails_a_busy_leader_by_a_moment_does_not_lag() {
    let of = |behind: u64| {
        let leader = member("a", |second| Sample { leads: true, zxid: 50_000 + second * 10_000, ..Sample::default() });
        let follower = member("b", |second| Sample { zxid: 50_000 + second * 10_000 - behind, ..Sample::default() });
        let configuration = Some((1..=3).map(|id| format!("server.{id}=h:1:2:participant;0.0.0.0:3\n")).collect());
        found(&Facts { members: vec![leader, follower], configuration, ..Facts::default() })
    };
    assert_eq!(of(9000), []);
    assert_eq!(of(11_000), [("lagging-follower", Severity::Warning)]);
}

#[test]
fn a_volume_that_is_full_of_history_is_not_short_of_space() {
    let of = |headroom| {
        found(&with_metrics(|_| {
            [
                ("quorate_disk_available_bytes", 5),
                ("quorate_disk_size_bytes", 100),
                ("quorate_disk_headroom_bytes", headroom),
            ]
        }))
    };
    assert_eq!(of(90), []);
    assert_eq!(of(15), [("low-disk", Severity::Warning)]);
}

#[test]
fn a_disk_is_judged_by_the_window_if_it_was_used_then() {
    let of = |syncs: u64, each_ms: u64| {
        found(&with_metrics(|second| {
            [("cnt_fsynctime", 100 + second * syncs), ("sum_fsynctime", 10_000 + second * syncs * each_ms)]
        }))
    };
    assert_eq!(of(2, 1), []);
    assert_eq!(of(0, 0), [("slow-fsync", Severity::Warning)]);
    assert_eq!(of(2, 500), [("slow-fsync", Severity::Serious)]);
}

#[test]
fn what_could_not_be_seen_is_not_called_healthy() {
    let report = diagnose(&Facts::default());
    let unexamined: Vec<_> = report.unexamined.iter().flat_map(|gap| gap.what.split(", ")).collect();
    for id in ["even-voters", "slow-fsync", "swap", "session-timeout", "lock-herd", "growing-tree", "unowned-root"] {
        assert!(unexamined.contains(&id), "{id} is not among {unexamined:?}");
    }
}
