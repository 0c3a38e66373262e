use quorate_member::Service;
use quorate_wire::{AddWatchMode, ConnectRequest, Request};

use crate::client::*;
use crate::ensemble::Ensemble;

#[test]
fn a_busy_lock_holder_on_a_member_that_is_cut_off_is_closed_before_its_lock_is_free() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, cut_off, _) = ensemble.roles();
    let holder = ensemble.connect(cut_off);
    ensemble.ask(holder, [ephemeral("/lock")]);

    ensemble.isolate(cut_off);
    let cut_at = ensemble.now.monotonic;
    while !ensemble.is_closed(holder) {
        ensemble.send(holder, [get("/lock")]);
        ensemble.pass(50);
    }

    assert!(ensemble.socket(holder).last_heard.since(cut_at) <= 1_000);
    assert!(ensemble.now.monotonic.since(cut_at) <= 3_100);
    assert!(ensemble.has_node(leader, "/lock"));
    ensemble.until("the session expires", |ensemble| !ensemble.has_node(leader, "/lock"));
}

#[test]
fn hearing_the_leader_is_not_enough_if_the_leader_does_not_hear_of_the_session() {
    let mut ensemble = Ensemble::with(3, |settings| settings.zab.failure_timeout_ms = 30_000);
    let (leader, member, _) = ensemble.roles();
    let holder = ensemble.connect(member);
    ensemble.ask(holder, [ephemeral("/lock")]);

    ensemble.hold(member, leader);
    while !ensemble.is_closed(holder) {
        ensemble.send(holder, [Request::Ping]);
        ensemble.pass(50);
    }
    assert!(ensemble.has_node(leader, "/lock"));
    ensemble.until("the session expires", |ensemble| !ensemble.has_node(leader, "/lock"));

    let silence_ms = ensemble.now.monotonic.since(ensemble.socket(holder).last_heard);
    assert!(silence_ms > TIMEOUT_MS * 2 / 3, "a client that lost the close would have given up by itself");
}

fn add_watch(path: &str) -> Request<'_> {
    Request::AddWatch { path: path.into(), mode: AddWatchMode::Persistent }
}

#[test]
fn an_event_reaches_a_silent_client_once_the_leader_has_renewed_its_session() {
    let mut ensemble = Ensemble::with(3, |settings| settings.zab.failure_timeout_ms = 30_000);
    let (leader, member, _) = ensemble.roles();
    let (quiet, writer) = (ensemble.connect(member), ensemble.connect(leader));
    ensemble.ask(quiet, [add_watch("/a")]);

    ensemble.pass(TIMEOUT_MS / 2);
    ensemble.hold(member, leader);
    ensemble.ask(writer, [create("/a", "")]);
    ensemble.pass(300);
    assert_eq!(ensemble.heard(quiet), NOTHING, "it would restart the client's timer");

    ensemble.heal();
    ensemble.settle();
    assert_eq!(ensemble.heard(quiet), ["Created /a"]);
}

#[test]
fn an_event_is_withheld_from_a_client_whose_ping_is_overdue() {
    let mut ensemble = Ensemble::settled(3);
    let (quiet, writer) = (ensemble.connect(1), ensemble.connect(2));
    ensemble.ask(quiet, [add_watch("/a")]);

    ensemble.pass(TIMEOUT_MS * 5 / 6);
    ensemble.ask(writer, [create("/a", "")]);
    ensemble.pass(200);
    assert_eq!(ensemble.heard(quiet), NOTHING);

    ensemble.send(quiet, [Request::Ping]);
    assert_eq!(ensemble.heard(quiet), ["Created /a", "ok"], "and a held request waits for no heartbeat");
}

#[test]
fn events_do_not_prolong_the_session_of_a_client_that_used_to_ping_on_time() {
    let mut ensemble = Ensemble::settled(3);
    let (holder, writer) = (ensemble.connect(1), ensemble.connect(2));
    ensemble.ask(holder, [ephemeral("/lock"), create("/a", ""), add_watch("/a")]);
    for _ in 0..2 {
        ensemble.pass(TIMEOUT_MS / 3);
        ensemble.ask(holder, [Request::Ping]);
    }

    let died_at = ensemble.now.monotonic;
    while ensemble.has_node(2, "/lock") {
        ensemble.ask(writer, [set("/a", "")]);
        ensemble.pass(100);
    }

    assert!(ensemble.now.monotonic.since(died_at) <= TIMEOUT_MS + 1_300);
}

#[test]
fn a_client_that_pings_late_keeps_its_connection_after_a_large_reply() {
    let mut ensemble = Ensemble::settled(3);
    let client = ensemble.connect(1);
    let large = "x".repeat(500_000);
    ensemble.ask(client, [create("/a", &large), get("/a")]);

    ensemble.pass(TIMEOUT_MS * 2 / 3 + 300);

    assert!(!ensemble.is_closed(client));
    assert_eq!(ensemble.ask(client, [Request::Ping]), ["ok"]);
}

#[test]
fn a_client_that_pings_on_time_is_never_kept_waiting() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, follower, _) = ensemble.roles();
    let client = ensemble.connect(follower);

    for _ in 0..10 {
        ensemble.pass(TIMEOUT_MS / 3);
        ensemble.hold(follower, leader);
        ensemble.send(client, [Request::Ping]);
        assert_eq!(ensemble.heard(client), ["ok"]);
        ensemble.heal();
    }
}

#[test]
fn a_member_that_has_given_up_on_a_leader_refuses_clients_at_once() {
    let mut ensemble = Ensemble::settled(3);
    ensemble.isolate(1);
    ensemble.pass(3_100);

    let client = ensemble.send_handshake(1, ConnectRequest { read_only: Some(true), ..handshake() });
    ensemble.settle();

    assert!(ensemble.is_closed(client));
    assert_eq!((ensemble.session(client), ensemble.service(1)), (None, Service::None));
}

#[test]
fn read_only_mode_serves_only_clients_that_ask_for_it_and_only_until_a_leader_returns() {
    let mut ensemble = Ensemble::with(3, |settings| settings.read_only_mode = true);
    let before = ensemble.connect(1);
    ensemble.ask(before, [create("/a", "old")]);
    let replicated = ensemble.session(before).unwrap();
    ensemble.isolate(1);
    ensemble.until("read-only mode", |ensemble| ensemble.service(1) == Service::ReadOnly);
    assert!(ensemble.is_closed(before));

    for unfit in [handshake(), ConnectRequest { read_only: Some(true), ..resuming(&replicated) }] {
        let client = ensemble.send_handshake(1, unfit);
        assert_eq!(ensemble.session(client), None);
    }
    let client = ensemble.send_handshake(1, ConnectRequest { read_only: Some(true), ..handshake() });
    assert_eq!(ensemble.session(client).unwrap().read_only, Some(true));
    for _ in 0..3 {
        assert_eq!(ensemble.ask(client, [set("/a", ""), sync(), get("/a")]), ["NotReadOnly", "NotReadOnly", "old"]);
        ensemble.pass(TIMEOUT_MS / 2);
    }

    ensemble.heal();
    ensemble.until("full service", |ensemble| ensemble.service(1) == Service::Full);
    assert!(ensemble.is_closed(client));
}
