use quorate_wire::Request;

use crate::client::*;
use crate::ensemble::Ensemble;

#[test]
fn a_pipelined_read_sees_the_write_before_it_and_not_the_one_after() {
    let mut ensemble = Ensemble::settled(3);
    let (_, follower, _) = ensemble.roles();
    let client = ensemble.connect(follower);

    let requests =
        [get("/a"), create("/a", "1"), get("/a"), Request::Ping, set("/a", "2"), get("/a"), delete("/a"), get("/a")];
    assert_eq!(ensemble.ask(client, requests), ["NoNode", "/a", "1", "ok", "version 1", "2", "ok", "NoNode"]);
}

#[test]
fn order_holds_when_the_reads_between_two_writes_take_several_iterations() {
    let mut ensemble = Ensemble::settled(1);
    let client = ensemble.connect(1);
    let large = "x".repeat(500_000);

    ensemble.send(client, [create("/a", &large)]);
    ensemble.send(client, vec![get("/a"); 10]);
    let answers = ensemble.ask(client, [set("/a", "small")]);

    assert_eq!(answers[1..11], ["500000 bytes"; 10]);
}

#[test]
fn writes_are_forwarded_without_waiting_for_earlier_ones() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, follower, _) = ensemble.roles();
    let client = ensemble.connect(follower);

    ensemble.hold(leader, follower);
    ensemble.send(client, [create("/a", ""), get("/a"), create("/b", "")]);

    assert_eq!(ensemble.heard(client), NOTHING);
    assert!(ensemble.has_node(leader, "/b"));
}

#[test]
fn a_read_after_sync_sees_what_was_acknowledged_elsewhere() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, behind, _) = ensemble.roles();
    let (writer, reader) = (ensemble.connect(leader), ensemble.connect(behind));

    ensemble.hold(leader, behind);
    ensemble.ask(writer, [create("/a", "new")]);
    ensemble.send(reader, [get("/a"), sync(), get("/a")]);
    assert_eq!(ensemble.heard(reader), ["NoNode"]);

    ensemble.heal();
    assert_eq!(ensemble.answers(reader), ["ok", "new"]);
}

#[test]
fn a_write_that_overtakes_the_barrier_of_a_sync_is_not_seen_by_the_read_between_them() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, one, other) = ensemble.roles();
    let client = ensemble.connect(leader);
    ensemble.ask(client, [create("/a", "1")]);

    // The barrier's round and the write's are answered together, and entries are applied first.
    ensemble.hold(one, leader);
    ensemble.hold(other, leader);
    ensemble.send(client, [sync(), get("/a"), set("/a", "2")]);
    assert_eq!(ensemble.heard(client), NOTHING);
    ensemble.heal();

    assert_eq!(ensemble.answers(client), ["ok", "1", "version 1"]);
}

#[test]
fn a_deposed_leader_answers_no_sync() {
    let mut ensemble = Ensemble::settled(3);
    let old = ensemble.leader();
    let client = ensemble.connect(old);

    ensemble.isolate(old);

    assert_eq!(ensemble.ask(client, [sync()]), NOTHING);
}

#[test]
fn requests_sent_behind_the_handshake_wait_for_it() {
    let mut ensemble = Ensemble::settled(3);
    let client = ensemble.send_handshake(1, handshake());

    assert_eq!(ensemble.ask(client, [digest("a:b"), ephemeral("/a"), get("/a")]), ["ok", "/a", ""]);
}

#[test]
fn a_bad_frame_ends_only_its_own_connection_after_the_replies_before_it() {
    let mut ensemble = Ensemble::settled(1);
    let bystander = ensemble.connect(1);
    for bad in [&[0xff; 4][..], &[0, 0x10, 0, 0], &[0, 0, 0, 1, 0]] {
        let client = ensemble.connect(1);
        ensemble.send(client, [sequential("/a")]);
        ensemble.socket(client).unread.extend(bad);

        assert_eq!(ensemble.answers(client).len(), 1);
        assert!(ensemble.is_closed(client));
    }
    assert_eq!(ensemble.ask(bystander, [Request::Ping]), ["ok"]);
}
