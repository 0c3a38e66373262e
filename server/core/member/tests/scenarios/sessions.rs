use quorate_wire::{ConnectRequest, Create, CreateMode, CreateOp, Request, Write};

use crate::client::*;
use crate::ensemble::Ensemble;

#[test]
fn a_silent_session_lasts_its_timeout_and_then_is_gone() {
    let mut ensemble = Ensemble::settled(3);
    let client = ensemble.connect(1);
    ensemble.ask(client, [ephemeral("/a")]);
    let session = ensemble.session(client).unwrap();

    ensemble.pass(TIMEOUT_MS);
    assert!(ensemble.has_node(2, "/a"));
    ensemble.pass(1_300);
    assert!(!ensemble.has_node(2, "/a") && ensemble.is_closed(client));

    let again = ensemble.send_handshake(2, resuming(&session));
    assert!(ensemble.session(again).unwrap().is_expired());
    assert!(ensemble.is_closed(again));
}

#[test]
fn a_jump_of_the_wall_clock_expires_nothing() {
    let mut ensemble = Ensemble::settled(1);
    let client = ensemble.connect(1);

    ensemble.now.wall_ms += 86_400_000;
    ensemble.pass(500);

    assert_eq!(ensemble.ask(client, [ephemeral("/a")]), ["/a"]);
}

#[test]
fn a_new_leader_grants_each_session_a_whole_timeout() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, follower, _) = ensemble.roles();
    let client = ensemble.connect(follower);
    ensemble.ask(client, [ephemeral("/a")]);

    ensemble.pass(TIMEOUT_MS - 100);
    ensemble.kill(leader);
    ensemble.pass(TIMEOUT_MS);

    assert!(ensemble.has_node(follower, "/a"));
}

#[test]
fn resuming_elsewhere_closes_the_old_connection_and_voids_its_late_write() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, first, second) = ensemble.roles();
    let old = ensemble.connect(first);
    let session = ensemble.session(old).unwrap();
    ensemble.hold(first, leader);
    ensemble.send(old, [create("/late", "")]);

    let new = ensemble.send_handshake(second, resuming(&session));
    assert_eq!(ensemble.session(new), Some(session));
    assert!(ensemble.is_closed(old));
    ensemble.heal();
    ensemble.settle();

    assert_eq!(ensemble.ask(new, [sync(), get("/late")]), ["ok", "NoNode"]);
}

#[test]
fn a_write_of_the_old_connection_cannot_follow_a_resume_on_the_same_member() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, member, _) = ensemble.roles();
    let old = ensemble.connect(member);
    let session = ensemble.session(old).unwrap();

    ensemble.hold(member, leader);
    let new = ensemble.send_handshake(member, resuming(&session));
    ensemble.settle();
    ensemble.send(old, [create("/late", "")]);
    ensemble.settle();
    ensemble.heal();

    assert_eq!(ensemble.ask(new, [sync(), get("/late")]), ["ok", "NoNode"]);
}

#[test]
fn a_wrong_password_does_not_disturb_the_session() {
    let mut ensemble = Ensemble::settled(3);
    let owner = ensemble.connect(1);
    let session = ensemble.session(owner).unwrap();

    for (member, password) in [(1, &[7; 16][..]), (1, &[]), (2, &session.password[1..])] {
        let guess = ensemble.send_handshake(member, ConnectRequest { password, ..resuming(&session) });
        assert!(ensemble.session(guess).unwrap().is_expired());
    }

    assert_eq!(ensemble.ask(owner, [ephemeral("/a")]), ["/a"]);
}

#[test]
fn a_client_that_has_seen_more_than_this_member_waits_for_it_to_catch_up() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, behind, _) = ensemble.roles();
    ensemble.hold(leader, behind);
    let writer = ensemble.connect(leader);
    ensemble.ask(writer, [create("/a", "new")]);
    let seen = ensemble.shared(leader).last_zxid().0 as i64;

    let honest = ensemble.send_handshake(behind, ConnectRequest { last_zxid_seen: seen, ..handshake() });
    let from_the_future = ensemble.send_handshake(behind, ConnectRequest { last_zxid_seen: seen + 100, ..handshake() });
    ensemble.settle();
    ensemble.heal();

    assert_eq!(ensemble.ask(honest, [get("/a")]), ["new"]);
    assert_eq!(ensemble.session(from_the_future), None);
}

#[test]
fn a_close_is_answered_once_the_ephemerals_are_gone_and_nothing_follows_it() {
    let mut ensemble = Ensemble::settled(3);
    let client = ensemble.connect(1);

    assert_eq!(ensemble.ask(client, [ephemeral("/a"), Request::CloseSession, create("/b", "")]), ["/a", "ok"]);
    assert!(!ensemble.has_node(1, "/a") && !ensemble.has_node(1, "/b"));
}

#[test]
fn the_timeout_is_clamped_and_the_id_names_the_member() {
    let mut ensemble = Ensemble::settled(3);
    for (asked, granted) in [(i32::MIN, 4_000), (i32::MAX, 40_000)] {
        let client = ensemble.send_handshake(2, ConnectRequest { timeout_ms: asked, ..handshake() });
        let session = ensemble.session(client).unwrap();
        assert_eq!((session.timeout_ms, session.session.0 >> 56), (granted, 2));
    }
}

#[test]
fn a_connection_that_sends_no_handshake_is_closed() {
    let mut ensemble = Ensemble::settled(1);
    let client = ensemble.dial(1, peer());

    ensemble.pass(10_200);

    assert!(ensemble.is_closed(client));
}

#[test]
fn local_sessions_that_may_not_upgrade_make_no_ephemerals() {
    let mut ensemble = Ensemble::with(3, |settings| settings.refuse_ephemerals = true);
    let client = ensemble.connect(1);

    let answers = ensemble.ask(client, [create("/a", ""), ephemeral("/b"), create("/c", "")]);

    assert_eq!(answers, ["/a", "EphemeralOnLocalSession", "/c"]);
}

#[test]
fn the_leader_cleans_up_emptied_containers_and_expired_ttl_nodes() {
    let mut ensemble = Ensemble::with(3, |settings| {
        settings.policy.ttl_enabled = true;
        settings.container_check_interval_ms = 200;
    });
    let client = ensemble.connect(1);
    let ttl = Create { op: CreateOp::Ttl { ttl_ms: 1_000 }, ..Create::new("/ttl", b"", CreateMode::Ttl) };
    let container = |path| create_as(path, "", CreateMode::Container);
    ensemble.ask(client, [container("/used"), container("/unused"), create("/used/a", ""), delete("/used/a")]);
    ensemble.ask(client, [Request::Write(Write::Create(ttl))]);

    ensemble.pass(500);
    assert_eq!(ensemble.ask(client, [children("/", false)]), ["ttl unused zookeeper"]);
    ensemble.pass(1_000);
    assert_eq!(ensemble.ask(client, [children("/", false)]), ["unused zookeeper"]);
}
