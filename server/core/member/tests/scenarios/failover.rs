use quorate_member::Reopen;
use quorate_wire::Request;

use crate::client::*;
use crate::ensemble::Ensemble;

#[test]
fn writes_that_the_dead_leader_never_saw_are_forwarded_again_in_order() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, follower, _) = ensemble.roles();
    let client = ensemble.connect(follower);

    ensemble.hold(follower, leader);
    ensemble.send(client, [sequential("/a"), sync(), sequential("/b")]);
    assert_eq!(ensemble.heard(client), NOTHING);
    ensemble.kill(leader);

    assert_eq!(ensemble.answers(client), ["/a0000000000", "ok", "/b0000000001"]);
    assert_eq!(ensemble.shared(follower).counters().forwards_repeated, 2);
}

#[test]
fn a_write_that_committed_unbeknown_to_its_member_is_not_repeated() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, follower, _) = ensemble.roles();
    let client = ensemble.connect(follower);

    ensemble.hold(leader, follower);
    ensemble.send(client, [sequential("/a")]);
    ensemble.settle();
    ensemble.hold(follower, leader);
    ensemble.send(client, [sequential("/b"), children("/", false)]);
    assert_eq!(ensemble.heard(client), NOTHING);
    ensemble.kill(leader);

    assert_eq!(ensemble.answers(client), ["/a0000000000", "/b0000000001", "a0000000000 b0000000001 zookeeper"]);
}

#[test]
fn a_write_that_only_the_old_leader_logged_takes_effect_once_under_the_new() {
    let mut ensemble = Ensemble::settled(3);
    let old = ensemble.leader();
    let client = ensemble.connect(old);

    ensemble.isolate(old);
    ensemble.send(client, [sequential("/a"), children("/", false)]);
    ensemble.leader();
    ensemble.heal();

    assert_eq!(ensemble.answers(client), ["/a0000000000", "a0000000000 zookeeper"]);
}

#[test]
fn watches_and_sessions_outlive_a_leader_that_falls_silent() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, one, other) = ensemble.roles();
    let (watcher, writer) = (ensemble.connect(one), ensemble.connect(other));
    ensemble.ask(watcher, [ephemeral("/held"), watch("/a")]);

    ensemble.isolate(leader);

    assert_eq!(ensemble.ask(writer, [create("/a", "")]), ["/a"]);
    assert_eq!(ensemble.ask(watcher, [get("/held")]), ["Created /a", ""]);
}

#[test]
fn the_write_of_a_client_that_has_left_is_not_forwarded_again() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, follower, _) = ensemble.roles();
    let client = ensemble.connect(follower);

    ensemble.hold(follower, leader);
    ensemble.send(client, [create("/a", "")]);
    ensemble.settle();
    ensemble.socket(client).connection = None;
    ensemble.kill(leader);

    let next = ensemble.connect(follower);
    assert_eq!(ensemble.ask(next, [sync(), get("/a")]), ["ok", "NoNode"]);
    assert_eq!(ensemble.shared(follower).outstanding_requests(), 0);
}

#[test]
fn a_member_that_takes_a_snapshot_closes_its_connections_since_it_cannot_know_their_writes() {
    let mut ensemble = Ensemble::with(3, |settings| {
        settings.snapshot_after_entries = Some(4);
        settings.zab.cache_bytes = 0;
    });
    let (leader, behind, _) = ensemble.roles();
    let (writer, client) = (ensemble.connect(leader), ensemble.connect(behind));

    ensemble.isolate(behind);
    ensemble.pass(1_500);
    for _ in 0..30 {
        ensemble.ask(writer, [sequential("/a")]);
    }
    ensemble.nodes[&leader].running.as_ref().unwrap().1.handle().purge(1).unwrap();
    ensemble.heal();
    ensemble.until("it catches up", |ensemble| ensemble.has_node(behind, "/a0000000029"));

    assert_eq!(ensemble.reopenings, [(behind, Reopen::Installed)]);
    assert!(ensemble.is_closed(client));
}

#[test]
fn a_stopping_leader_hands_over_and_answers_what_it_had_accepted() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, one, other) = ensemble.roles();
    let (own, bystander) = (ensemble.connect(leader), ensemble.connect(one));
    ensemble.pass(300);
    let began = ensemble.now;

    ensemble.hold(one, leader);
    ensemble.hold(other, leader);
    ensemble.send(own, [create("/a", "")]);
    ensemble.settle();
    ensemble.input(leader, quorate_member::Input::Stop);
    ensemble.send(own, [create("/too-late", "")]);
    ensemble.heal();

    assert_eq!(ensemble.answers(own), ["/a"]);
    assert!(ensemble.nodes[&leader].running.is_none());
    assert_eq!(ensemble.ask(bystander, [create("/b", ""), get("/too-late")]), ["/b", "NoNode"]);
    assert_eq!(ensemble.now, began, "nothing waited for a timer");
}

#[test]
fn a_stop_ends_even_if_a_client_never_takes_its_replies() {
    let mut ensemble = Ensemble::settled(1);
    let client = ensemble.connect(1);
    ensemble.socket(client).reading = false;
    ensemble.send(client, [Request::Ping]);
    ensemble.settle();

    ensemble.input(1, quorate_member::Input::Stop);
    ensemble.pass(3_010);

    assert!(ensemble.nodes[&1].running.is_none() && ensemble.is_closed(client));
}

#[test]
fn a_restart_replays_the_snapshot_and_the_log_after_it() {
    let mut ensemble = Ensemble::with(1, |settings| settings.snapshot_after_bytes = Some(2_000));
    let client = ensemble.connect(1);
    for _ in 0..30 {
        ensemble.ask(client, [sequential("/a")]);
    }
    let digest = ensemble.shared(1).digest();

    ensemble.kill(1);
    assert!(ensemble.open_disk(1).snapshot().unwrap().is_some());
    ensemble.start(1);
    ensemble.leader();

    assert_eq!(ensemble.shared(1).digest(), digest);
}
