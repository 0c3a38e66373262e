//! A member freezes, and its successor resumes its connections.

use std::path::Path;
use std::sync::Arc;

use quorate_member::{FrozenConnection, Input, Reopen, ResumeError, Service};
use quorate_storage::MemoryDisk;
use quorate_wire::{Acl, AddWatchMode, Create, CreateMode, Dialect, Perms, Request, Write};
use quorate_zab::Time;

use crate::client::*;
use crate::ensemble::Ensemble;

const THIRD_MS: u64 = TIMEOUT_MS / 3;
const HEARTBEAT_MS: u64 = 100;

fn add_watch(path: &str, mode: AddWatchMode) -> Request<'_> {
    Request::AddWatch { path: path.into(), mode }
}

fn resume_by(ensemble: &mut Ensemble, client: Client) -> Time {
    FrozenConnection::decode(ensemble.socket(client).frozen.as_ref().unwrap()).unwrap().resume_by()
}

/// Requests are sent before the freeze, during the gap and afterwards, and never waited for.
fn assert_pipeline_survives(ensemble: &mut Ensemble, member: u64) {
    let client = ensemble.connect(member);
    ensemble.ask(client, [create("/a", ""), ephemeral("/lock")]);
    let values: Vec<_> = (1..=300).map(|value| value.to_string()).collect();
    let mut parts = values.chunks(100).map(|part| part.iter().flat_map(|value| [set("/a", value), get("/a")]));

    ensemble.send(client, parts.next().unwrap());
    let now = ensemble.now;
    ensemble.socket(client).pump(now);
    assert!((1..200).contains(&ensemble.shared(member).outstanding_requests()), "some are taken, and some only read");
    let frozen = ensemble.freeze(member).unwrap();
    ensemble.send(client, parts.next().unwrap());
    ensemble.pass(300);
    ensemble.resume(member, frozen).unwrap();
    let heard = ensemble.ask(client, parts.next().unwrap());

    let expected: Vec<_> = values.iter().flat_map(|value| [format!("version {value}"), value.clone()]).collect();
    assert_eq!(heard, expected);
    assert!(ensemble.has_node(member, "/lock"));
}

#[test]
fn a_follower_restarts_under_pipelined_writes() {
    let mut ensemble = Ensemble::settled(3);
    let (_, follower, _) = ensemble.roles();
    assert_pipeline_survives(&mut ensemble, follower);
}

#[test]
fn the_leader_hands_over_and_restarts_under_pipelined_writes() {
    let mut ensemble = Ensemble::settled(3);
    let leader = ensemble.leader();
    assert_pipeline_survives(&mut ensemble, leader);
    assert_ne!(ensemble.leader(), leader);
}

#[test]
fn a_sole_voter_restarts_under_pipelined_writes() {
    assert_pipeline_survives(&mut Ensemble::settled(1), 1);
}

#[test]
fn a_half_read_request_is_finished_by_the_successor() {
    for (value_bytes, read_bytes) in [(10, 2), (10, 20), (100_000, 50_000)] {
        let mut ensemble = Ensemble::settled(1);
        let client = ensemble.connect(1);
        ensemble.ask(client, [Request::Ping]);
        ensemble.send(client, [create("/a", &"x".repeat(value_bytes))]);
        let rest = ensemble.socket(client).unread.split_off(read_bytes);
        ensemble.settle();

        ensemble.restart(1);
        ensemble.socket(client).unread.extend_from_slice(&rest);

        assert_eq!(ensemble.answers(client), ["/a"]);
    }
}

#[test]
fn a_half_sent_reply_is_finished_before_the_event_and_the_read_behind_it() {
    let mut ensemble = Ensemble::settled(1);
    let (slow, writer) = (ensemble.connect(1), ensemble.connect(1));
    ensemble.ask(writer, [create("/large", &"x".repeat(500_000))]);
    ensemble.socket(slow).stops_after_bytes = Some(1_000);
    ensemble.send(slow, [watch("/a"), get("/large"), get("/a")]);
    assert_eq!(ensemble.heard(slow), ["NoNode"]);
    ensemble.ask(writer, [create("/a", "new")]);

    ensemble.restart(1);
    ensemble.socket(slow).stops_after_bytes = None;

    assert_eq!(ensemble.answers(slow), ["500000 bytes", "Created /a", "new"]);
}

#[test]
fn each_kind_of_watch_fires_once_for_changes_before_during_and_after_the_gap() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, follower, _) = ensemble.roles();
    let (watcher, writer) = (ensemble.connect(follower), ensemble.connect(leader));
    let phases = ["/before", "/during", "/after"];
    let path = |phase, name| format!("{phase}-{name}");
    for phase in phases {
        let [data, absent, parent, persistent, tree] = ["d", "a", "p", "s", "t"].map(|name| path(phase, name));
        ensemble.ask(writer, [&data, &parent, &persistent, &tree].map(|path| create(path, "")));
        ensemble.ask(watcher, [watch(&data), watch(&absent), children(&parent, true)]);
        ensemble.ask(watcher, [add_watch(&persistent, AddWatchMode::Persistent)]);
        ensemble.ask(watcher, [add_watch(&tree, AddWatchMode::PersistentRecursive)]);
    }
    let change = |ensemble: &mut Ensemble, phase| {
        let [data, absent, child, persistent, leaf] = ["d", "a", "p/c", "s", "t/c"].map(|name| path(phase, name));
        ensemble.ask(writer, [set(&data, ""), set(&data, ""), create(&absent, ""), create(&child, ""), delete(&child)]);
        ensemble.ask(writer, [set(&persistent, ""), set(&persistent, ""), create(&leaf, ""), delete(&leaf)]);
    };
    let events = |phase| {
        let once = [("DataChanged", "d"), ("Created", "a"), ("ChildrenChanged", "p")];
        let always = [("DataChanged", "s"), ("DataChanged", "s"), ("Created", "t/c"), ("Deleted", "t/c")];
        once.iter().chain(&always).map(|(event, name)| format!("{event} {}", path(phase, name))).collect::<Vec<_>>()
    };

    change(&mut ensemble, phases[0]);
    let frozen = ensemble.freeze(follower).unwrap();
    change(&mut ensemble, phases[1]);
    assert_eq!(ensemble.heard(watcher), events(phases[0]));
    ensemble.resume(follower, frozen).unwrap();
    ensemble.pass(500);
    assert_eq!(ensemble.heard(watcher), events(phases[1]));
    change(&mut ensemble, phases[2]);

    assert_eq!(ensemble.heard(watcher), events(phases[2]));
    assert_eq!(ensemble.shared(follower).watch_totals().watches(), 6);
}

#[test]
fn entries_that_the_successor_applies_again_fire_no_watch_and_close_no_connection() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, follower, _) = ensemble.roles();
    let writer = ensemble.connect(leader);
    ensemble.node(follower).is_disk_hung = true;
    let first = ensemble.connect(follower);
    let session = ensemble.session(first).unwrap();
    let client = ensemble.send_handshake(follower, resuming(&session));
    ensemble.session(client).unwrap();
    ensemble.ask(client, [add_watch("/", AddWatchMode::PersistentRecursive)]);
    assert_eq!(ensemble.ask(client, [create("/a", "")]), ["Created /a", "/a"]);
    ensemble.ask(client, [watch("/a"), children("/", true)]);

    let frozen = ensemble.freeze(follower).unwrap();
    ensemble.resume(follower, frozen).unwrap();
    assert!(!ensemble.has_node(follower, "/a"));

    assert_eq!(ensemble.ask(client, [children("/", false)]), ["a zookeeper"]);
    ensemble.ask(writer, [delete("/a")]);
    assert_eq!(ensemble.heard(client), ["Deleted /a", "ChildrenChanged /"]);
}

#[test]
fn nothing_is_sent_until_the_successor_has_caught_up_and_has_a_lease() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, follower, _) = ensemble.roles();
    let client = ensemble.connect(follower);
    ensemble.node(follower).is_disk_hung = true;
    ensemble.ask(client, [create("/a", "seen")]);
    ensemble.socket(client).reading = false;
    ensemble.send(client, [Request::Ping]);
    let frozen = ensemble.freeze(follower).unwrap();

    ensemble.hold(leader, follower);
    ensemble.resume(follower, frozen).unwrap();
    ensemble.socket(client).reading = true;
    ensemble.send(client, [Request::Ping, get("/a")]);
    ensemble.pass(500);
    assert_eq!(ensemble.heard(client), NOTHING);

    ensemble.heal();
    assert_eq!(ensemble.answers(client), ["ok", "ok", "seen"]);
}

#[test]
fn identities_still_open_nodes_and_filter_events() {
    let mut ensemble = Ensemble::settled(1);
    let (owner, anonymous) = (ensemble.connect(1), ensemble.connect(1));
    ensemble.ask(owner, [digest("owner:password"), watch("/secret")]);
    ensemble.ask(anonymous, [watch("/secret")]);

    ensemble.restart(1);

    let acl = vec![Acl::new(Perms::ALL, "auth", "")];
    let secret = Request::Write(Write::Create(Create { acl, ..Create::new("/secret", b"x", CreateMode::Persistent) }));
    assert_eq!(ensemble.ask(owner, [secret, get("/secret")]), ["Created /secret", "/secret", "x"]);
    assert_eq!(ensemble.ask(anonymous, [get("/secret")]), ["NoAuth"]);
}

#[test]
fn a_connection_that_is_halfway_through_a_login_is_closed() {
    let mut ensemble = Ensemble::with(1, |settings| {
        settings.authentication.sasl_users = Some([("bob".into(), "right".into())].into());
    });
    let (logging_in, other) = (ensemble.connect(1), ensemble.connect(1));
    ensemble.ask(logging_in, [Request::Sasl { token: b"" }]);

    ensemble.restart(1);

    assert!(ensemble.is_closed(logging_in));
    assert_eq!(ensemble.ask(other, [Request::Ping]), ["ok"]);
}

#[test]
fn long_xids_stay_long_in_replies_and_events() {
    let mut ensemble = Ensemble::settled(1);
    let client = ensemble.dial(1, peer());
    let mut standard = Vec::new();
    handshake().encode(&mut standard);
    // ClickHouse's version 11, and then its flag for compression.
    let body = [&11_i32.to_be_bytes()[..], &[0], &standard[8..]].concat();
    ensemble.socket(client).unread.extend([&(body.len() as u32).to_be_bytes()[..], &body].concat());
    ensemble.socket(client).dialect = Dialect::LongXids;
    assert_eq!(ensemble.ask(client, [watch("/a")]), ["NoNode"]);

    ensemble.restart(1);

    assert_eq!(ensemble.ask(client, [get("/a"), create("/a", "x"), get("/a")]), ["NoNode", "Created /a", "/a", "x"]);
}

#[test]
fn a_session_that_moves_during_the_gap_is_not_served_by_the_successor() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, follower, _) = ensemble.roles();
    let old = ensemble.connect(follower);
    let session = ensemble.session(old).unwrap();
    let frozen = ensemble.freeze(follower).unwrap();
    ensemble.send(old, [Request::Ping, create("/stale", "")]);
    let new = ensemble.send_handshake(leader, resuming(&session));
    ensemble.session(new).unwrap();

    ensemble.resume(follower, frozen).unwrap();

    assert_eq!(ensemble.answers(old), NOTHING);
    assert_eq!(ensemble.ask(new, [get("/stale")]), ["NoNode"]);
}

#[test]
fn a_session_cannot_expire_until_well_after_its_socket_is_due_to_close() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, follower, _) = ensemble.roles();
    let holder = ensemble.connect(follower);
    ensemble.ask(holder, [ephemeral("/lock")]);
    ensemble.pass(THIRD_MS);
    let frozen = ensemble.freeze(follower).unwrap();
    let (frozen_at, deadline) = (ensemble.now.monotonic, resume_by(&mut ensemble, holder));
    ensemble.send(holder, [Request::Ping]);

    ensemble.until("the expiry", |ensemble| !ensemble.has_node(leader, "/lock"));
    assert_eq!(deadline, frozen_at + THIRD_MS);
    assert!(ensemble.now.monotonic >= deadline + 2 * THIRD_MS);

    ensemble.resume(follower, frozen).unwrap();
    assert!(ensemble.is_closed(holder));
}

#[test]
fn a_late_successor_closes_the_socket_and_the_client_keeps_its_session() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, follower, _) = ensemble.roles();
    let client = ensemble.connect(follower);
    let session = ensemble.session(client).unwrap();
    let frozen = ensemble.freeze(follower).unwrap();
    ensemble.pass(THIRD_MS);

    ensemble.resume(follower, frozen).unwrap();

    assert!(ensemble.is_closed(client));
    let moved = ensemble.send_handshake(leader, resuming(&session));
    assert_eq!(ensemble.session(moved).unwrap().session, session.session);
}

#[test]
fn a_successor_that_finds_no_leader_answers_nothing_and_closes_in_time() {
    let mut ensemble = Ensemble::settled(3);
    let (_, follower, _) = ensemble.roles();
    let client = ensemble.connect(follower);
    let frozen = ensemble.freeze(follower).unwrap();
    let deadline = resume_by(&mut ensemble, client);
    ensemble.isolate(follower);

    ensemble.resume(follower, frozen).unwrap();

    assert_eq!(ensemble.ask(client, [Request::Ping]), NOTHING);
    assert!((deadline..=deadline + HEARTBEAT_MS).contains(&ensemble.now.monotonic));
}

#[test]
fn a_member_with_no_leader_stops_instead_of_freezing() {
    let mut ensemble = Ensemble::settled(3);
    let (_, follower, _) = ensemble.roles();
    let client = ensemble.connect(follower);
    ensemble.isolate(follower);

    assert_eq!(ensemble.freeze(follower), None);

    assert!(ensemble.is_closed(client));
}

#[test]
fn a_successor_that_is_sent_a_snapshot_closes_the_connections() {
    let mut ensemble = Ensemble::with(3, |settings| {
        (settings.snapshot_after_entries, settings.zab.cache_bytes) = (Some(4), 0);
    });
    let (leader, follower, _) = ensemble.roles();
    let (watcher, writer) = (ensemble.connect(follower), ensemble.connect(leader));
    ensemble.ask(watcher, [watch("/a")]);
    let frozen = ensemble.freeze(follower).unwrap();
    for _ in 0..3 {
        ensemble.ask(writer, (0..5).map(|_| create("/a", "")));
        ensemble.node(leader).running.as_mut().unwrap().1.end_segment().unwrap();
    }
    ensemble.node(leader).running.as_ref().unwrap().1.handle().purge(1).unwrap();

    ensemble.resume(follower, frozen).unwrap();

    assert_eq!(ensemble.ask(watcher, [get("/a")]), NOTHING);
    assert_eq!(ensemble.reopenings, [(follower, Reopen::Installed)]);
}

#[test]
fn a_successor_on_another_disk_resumes_nothing() {
    let mut ensemble = Ensemble::settled(1);
    ensemble.connect(1);
    let frozen = ensemble.freeze(1).unwrap();

    ensemble.node(1).disk = Arc::new(MemoryDisk::new(99));

    assert_eq!(ensemble.resume(1, frozen), Err(ResumeError::OtherDisk));
}

#[test]
fn a_successor_on_an_older_copy_of_the_disk_resumes_nothing() {
    let mut ensemble = Ensemble::settled(1);
    let copy = Arc::new(MemoryDisk::new(99));
    copy.copy_directory(&ensemble.node(1).disk, Path::new("/"));
    let holder = ensemble.connect(1);
    ensemble.ask(holder, [ephemeral("/lock")]);
    let frozen = ensemble.freeze(1).unwrap();

    ensemble.node(1).disk = copy;
    let outcome = ensemble.resume(1, frozen);

    assert_eq!(ensemble.ask(holder, [Request::Ping, get("/lock")]), NOTHING);
    assert_eq!(outcome, Err(ResumeError::MaybeStale));
}

#[test]
fn a_successor_that_has_applied_later_entries_resumes_nothing() {
    let mut ensemble = Ensemble::settled(1);
    let watcher = ensemble.connect(1);
    ensemble.ask(watcher, [watch("/a")]);
    let frozen = ensemble.freeze(1).unwrap();
    ensemble.start(1);
    ensemble.until("service", |ensemble| ensemble.service(1) == Service::Full);
    let writer = ensemble.connect(1);
    ensemble.ask(writer, [create("/a", "")]);
    ensemble.kill(1);

    assert!(matches!(ensemble.resume(1, frozen), Err(ResumeError::Overtaken { .. })));
}

#[test]
fn a_disk_that_hangs_during_the_freeze_costs_only_the_connection_whose_write_waits_for_it() {
    let mut ensemble = Ensemble::settled(1);
    let (writer, watcher) = (ensemble.connect(1), ensemble.connect(1));
    ensemble.ask(watcher, [watch("/a")]);
    ensemble.node(1).is_disk_hung = true;
    ensemble.input(1, Input::Freeze);
    // The renewal is asked for before this is proposed, and so does not wait for it.
    ensemble.send(writer, [create("/a", "")]);

    let frozen = ensemble.await_end(1).unwrap();
    ensemble.resume(1, frozen).unwrap();

    assert_eq!(ensemble.answers(writer), NOTHING);
    assert_eq!(ensemble.ask(watcher, [create("/a", "")]), ["Created /a", "/a"]);
}

#[test]
fn a_write_that_the_predecessor_left_unanswered_is_not_taken_for_one_of_the_successors() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, follower, other) = ensemble.roles();
    let (cut_off, kept) = (ensemble.connect(follower), ensemble.connect(follower));
    ensemble.ask(kept, [watch("/old")]);
    ensemble.pass(HEARTBEAT_MS);
    ensemble.hold(leader, follower);
    ensemble.input(follower, Input::Freeze);
    ensemble.settle();
    ensemble.hold(other, leader);
    ensemble.node(follower).is_disk_hung = true;
    ensemble.send(cut_off, [create("/old", "")]);
    ensemble.settle();
    ensemble.release(leader, follower);

    let frozen = ensemble.await_end(follower).unwrap();
    assert!(ensemble.is_closed(cut_off) && !ensemble.has_node(leader, "/old"));
    ensemble.heal();
    ensemble.resume(follower, frozen).unwrap();

    assert_eq!(ensemble.ask(kept, [create("/new", "")]), ["Created /old", "/new"]);
}

/// Its member restarts again and again, each time just after its lease has ended and its watch has matched.
fn assert_dead_client_expires(last_act: impl Fn(&mut Ensemble, Client)) {
    let mut ensemble = Ensemble::settled(3);
    let (leader, follower, _) = ensemble.roles();
    let (dead, writer) = (ensemble.connect(follower), ensemble.connect(leader));
    ensemble.ask(dead, [ephemeral("/lock"), create("/a", "")]);
    last_act(&mut ensemble, dead);

    for _ in 0..4 {
        ensemble.pass(TIMEOUT_MS / 2);
        ensemble.ask(writer, [set("/a", "")]);
        ensemble.restart(follower);
    }

    assert!(ensemble.is_closed(dead) && !ensemble.has_node(leader, "/lock"));
}

#[test]
fn restarts_do_not_keep_a_dead_clients_session_alive() {
    assert_dead_client_expires(|_, _| {});
}

#[test]
fn restarts_do_not_renew_a_dead_clients_session_to_send_it_events() {
    assert_dead_client_expires(|ensemble, dead| drop(ensemble.ask(dead, [add_watch("/a", AddWatchMode::Persistent)])));
}

#[test]
fn restarts_do_not_renew_a_dead_clients_session_for_half_a_large_request() {
    assert_dead_client_expires(|ensemble, dead| {
        ensemble.send(dead, [set("/a", &"x".repeat(100_000))]);
        ensemble.socket(dead).unread.truncate(50_000);
    });
}

fn with_little_memory() -> Ensemble {
    Ensemble::with(1, |settings| settings.memory_bytes = 1 << 20)
}

/// Returns how many were set.
fn watch_until_refused(ensemble: &mut Ensemble, client: Client) -> usize {
    (0..).find(|index| ensemble.ask(client, [watch(&format!("/{index:04}"))]) != ["NoNode"]).unwrap()
}

#[test]
fn connections_that_had_borrowed_from_the_trees_share_all_fit_again() {
    let mut ensemble = with_little_memory();
    let clients: Vec<_> = (0..25).map(|_| ensemble.connect(1)).collect();

    ensemble.restart(1);

    for client in clients {
        assert_eq!(ensemble.ask(client, [Request::Ping]), ["ok"]);
    }
}

#[test]
fn watches_that_fitted_fit_again_in_any_order() {
    let mut ensemble = with_little_memory();
    let (modest, greedy) = (ensemble.connect(1), ensemble.connect(1));
    let watches = watch_until_refused(&mut ensemble, greedy) + watch_until_refused(&mut ensemble, modest);

    ensemble.restart(1);

    assert_eq!(ensemble.shared(1).watch_totals().watches(), watches);
    assert!(!ensemble.is_closed(modest) && !ensemble.is_closed(greedy));
}

#[test]
fn a_successor_with_less_memory_closes_only_the_connection_whose_watches_do_not_fit() {
    let mut ensemble = with_little_memory();
    let (greedy, modest) = (ensemble.connect(1), ensemble.connect(1));
    watch_until_refused(&mut ensemble, greedy);
    ensemble.ask(modest, [watch("/a")]);

    ensemble.node(1).settings.memory_bytes /= 2;
    ensemble.restart(1);

    assert!(ensemble.is_closed(greedy));
    assert_eq!(ensemble.ask(modest, [create("/a", "")]), ["Created /a", "/a"]);
}
