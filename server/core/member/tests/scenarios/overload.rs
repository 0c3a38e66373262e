use quorate_member::{Connection, Peer, TooManyConnections};
use quorate_wire::{AddWatchMode, Request};

use crate::client::*;
use crate::ensemble::Ensemble;

#[test]
fn a_client_that_never_reads_stops_being_read_and_is_closed_in_the_end() {
    let mut ensemble = Ensemble::settled(1);
    let (deaf, other) = (ensemble.connect(1), ensemble.connect(1));
    ensemble.ask(other, [create("/a", &"x".repeat(100_000))]);

    ensemble.socket(deaf).reading = false;
    ensemble.send(deaf, vec![get("/a"); 10_000]);
    ensemble.settle();

    assert!(!ensemble.socket(deaf).unread.is_empty());
    assert!(ensemble.socket(deaf).connection.as_ref().unwrap().output().len() < 400_000);
    for _ in 0..4 {
        assert_eq!(ensemble.ask(other, [Request::Ping]), ["ok"]);
        ensemble.pass(TIMEOUT_MS / 3);
    }
    assert!(ensemble.is_closed(deaf));
}

#[test]
fn clients_that_let_events_pile_up_are_closed_once_together_they_hold_too_much() {
    let mut ensemble = Ensemble::settled(1);
    let (writer, path) = (ensemble.connect(1), format!("/{}", "x".repeat(8_000)));
    let watchers: Vec<_> = (0..50).map(|_| ensemble.connect(1)).collect();
    ensemble.ask(writer, [create(&path, "")]);
    for &watcher in &watchers {
        ensemble.ask(watcher, [Request::AddWatch { path: "/".into(), mode: AddWatchMode::PersistentRecursive }]);
    }
    watchers[1..].iter().for_each(|&deaf| ensemble.socket(deaf).reading = false);

    for _ in 0..440 {
        ensemble.ask(writer, [set(&path, "")]);
    }

    assert!(watchers.iter().any(|&watcher| ensemble.is_closed(watcher)));
    assert_eq!(ensemble.heard(watchers[0]).len(), 440);
}

#[test]
fn a_client_that_pipelines_more_than_any_outbox_holds_gets_it_all_if_it_reads() {
    let mut ensemble = Ensemble::settled(1);
    let client = ensemble.connect(1);

    ensemble.send(client, [create("/a", &"x".repeat(1_000_000))]);
    ensemble.send(client, vec![get("/a"); 100]);
    let answers = ensemble.ask(client, [delete("/a")]);

    assert_eq!(answers[1..101], ["1000000 bytes"; 100]);
}

#[test]
fn a_greedy_writer_is_held_back_and_leaves_room_for_others() {
    let mut ensemble = Ensemble::with(3, |settings| settings.max_outstanding_requests = 100);
    let (leader, member, _) = ensemble.roles();
    let (greedy, modest) = (ensemble.connect(member), ensemble.connect(member));

    ensemble.hold(member, leader);
    ensemble.send(greedy, vec![sequential("/greedy"); 2_000]);
    ensemble.settle();
    assert_eq!(ensemble.shared(member).outstanding_requests(), 100);
    ensemble.send(modest, [sequential("/modest")]);
    ensemble.settle();
    ensemble.heal();

    assert_eq!(ensemble.answers(modest), ["/modest0000000100"]);
    assert_eq!(ensemble.answers(greedy).len(), 2_000);
    assert_eq!(ensemble.shared(member).outstanding_requests(), 0);
}

#[test]
fn connections_are_limited_in_all_and_by_address() {
    let ensemble = Ensemble::with(1, |settings| {
        settings.max_connections = Some(2);
        settings.max_connections_per_address = Some(1);
    });
    let from = |host| {
        Connection::accept(ensemble.shared(1), Peer { address: ([10, 0, 0, host], 1).into(), ..peer() }, ensemble.now)
    };

    let first = from(1).unwrap();
    assert_eq!(from(1).err(), Some(TooManyConnections::FromAddress(1)));
    let _second = from(2).unwrap();
    assert_eq!(from(3).err(), Some(TooManyConnections::InAll(2)));
    drop(first);
    assert!(from(1).is_ok());
}

#[test]
fn an_unauthenticated_client_cannot_have_a_long_frame_buffered() {
    let mut ensemble = Ensemble::settled(1);
    let anonymous = ensemble.dial(1, peer());

    ensemble.socket(anonymous).unread.extend(100_000_i32.to_be_bytes());
    ensemble.settle();

    assert!(ensemble.is_closed(anonymous));
}

#[test]
fn large_replies_stop_while_reports_are_stuck_behind_them_and_small_ones_go_on() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, member, _) = ensemble.roles();
    let (reader, other) = (ensemble.connect(member), ensemble.connect(member));
    ensemble.ask(reader, [create("/a", &"x".repeat(1_000_000))]);

    ensemble.hold(member, leader);
    ensemble.send(reader, vec![get("/a"); 30]);
    assert_eq!(ensemble.heard(reader).len(), 8);
    ensemble.send(other, [Request::Ping]);
    assert_eq!(ensemble.heard(other), ["ok"]);

    ensemble.heal();
    assert_eq!(ensemble.heard(reader).len(), 22);
}
