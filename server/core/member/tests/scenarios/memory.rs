//! What a client sees when a share of the member's memory is used up.

use quorate_member::{Connection, Shares, TooManyConnections};
use quorate_wire::{AddWatchMode, Read, Request};

use crate::client::*;
use crate::ensemble::Ensemble;
use crate::tenants::{declare, log_in};

const LIMIT: usize = 16 << 20;

fn with_memory_limit(size: u64) -> Ensemble {
    Ensemble::with(size, |settings| (settings.memory_bytes, settings.max_connections_per_address) = (LIMIT, None))
}

/// Returns how many nodes of 10 KB fitted.
fn fill(ensemble: &mut Ensemble, client: Client) -> usize {
    let value = "x".repeat(10_000);
    let is_refused = |index: &usize| ensemble.ask(client, [create(&format!("/n{index}"), &value)]) == ["QuotaExceeded"];
    (0..LIMIT / 10_000).find(is_refused).expect("growth is refused below the limit")
}

/// Clients that send the first half of a large write, and no more.
fn send_partial_writes(ensemble: &mut Ensemble, count: usize) -> Vec<Client> {
    let value = "x".repeat(100_000);
    let dawdler = |_| {
        let client = ensemble.connect(1);
        ensemble.send(client, [create("/never", &value)]);
        ensemble.socket(client).unread.truncate(50_000);
        ensemble.settle();
        client
    };
    (0..count).map(dawdler).collect()
}

#[test]
fn a_full_tree_refuses_growth_and_lets_users_delete_their_way_out() {
    let mut ensemble = with_memory_limit(3);
    let client = ensemble.connect(2);
    let fitted = fill(&mut ensemble, client);
    assert!(fitted * 10_000 > LIMIT / 2);

    let (other, value) = (ensemble.connect(3), "y".repeat(10_000));
    let larger = value.repeat(3);
    let answers = ensemble.ask(other, [get("/n0"), set("/n0", &value), set("/n0", &larger), ephemeral("/lock")]);
    assert_eq!(answers, ["10000 bytes", "version 1", "QuotaExceeded", "/lock"]);

    ensemble.ask(other, [delete("/n0"), delete("/n1")]);
    assert_eq!(ensemble.ask(other, [create("/again", &value)]), ["/again"]);
}

#[test]
fn the_smallest_member_sets_the_ceiling_even_while_it_is_down() {
    let mut ensemble =
        Ensemble::with(3, |settings| settings.memory_bytes = if settings.zab.id.0 == 1 { LIMIT } else { 8 * LIMIT });
    ensemble.pass(1_000);
    ensemble.kill(1);
    ensemble.leader();
    let client = ensemble.connect(2);

    fill(&mut ensemble, client);

    assert!(ensemble.shared(2).memory_use().tree <= Shares::of(LIMIT).tree);
}

#[test]
fn readers_of_one_large_value_share_it() {
    let mut ensemble = with_memory_limit(1);
    let writer = ensemble.connect(1);
    ensemble.ask(writer, [create("/a", &"x".repeat(900_000))]);
    let readers: Vec<_> = (0..50).map(|_| ensemble.connect(1)).collect();

    for &reader in &readers {
        ensemble.socket(reader).reading = false;
        ensemble.send(reader, [get("/a")]);
    }
    ensemble.settle();
    assert!(ensemble.shared(1).memory_use().traffic < 1_000_000);

    for reader in readers {
        ensemble.socket(reader).reading = true;
        assert_eq!(ensemble.answers(reader), ["900000 bytes"]);
    }
}

#[test]
fn readers_of_a_long_list_wait_for_memory_even_behind_a_sync() {
    let mut ensemble = with_memory_limit(1);
    let writer = ensemble.connect(1);
    let paths: Vec<_> = (0..100).map(|index| format!("/{index:02000}")).collect();
    ensemble.ask(writer, paths.iter().map(|path| create(path, "")));
    let readers: Vec<_> = (0..50).map(|_| ensemble.connect(1)).collect();

    for &reader in &readers {
        ensemble.socket(reader).reading = false;
        ensemble.send(reader, [sync(), children("/", false)]);
    }
    ensemble.pass(200);
    assert!(ensemble.shared(1).memory_use().traffic < 2 * Shares::of(LIMIT).buffers);
    assert_eq!(ensemble.ask(writer, [Request::Ping]), ["ok"]);

    readers.iter().for_each(|&reader| ensemble.socket(reader).reading = true);
    for reader in readers {
        assert_eq!(ensemble.answers(reader)[1].split(' ').count(), 101);
    }
}

#[test]
fn large_writes_wait_for_room_and_are_all_answered() {
    let mut ensemble = with_memory_limit(3);
    let (leader, member, _) = ensemble.roles();
    let writers: Vec<_> = (0..40).map(|_| ensemble.connect(member)).collect();
    ensemble.ask(writers[0], [create("/a", "")]);

    ensemble.hold(member, leader);
    let value = "x".repeat(200_000);
    writers.iter().for_each(|&writer| ensemble.send(writer, [set("/a", &value)]));
    ensemble.pass(200);
    assert!(ensemble.shared(member).memory_use().traffic < 1_500_000);
    ensemble.heal();

    assert!(writers.into_iter().all(|writer| ensemble.answers(writer)[0].starts_with("version")));
}

#[test]
fn clients_that_leave_large_requests_unfinished_are_closed_when_others_wait() {
    let mut ensemble = Ensemble::with(1, |settings| {
        (settings.memory_bytes, settings.min_session_timeout_ms) = (LIMIT, 40_000);
    });
    let stalled = send_partial_writes(&mut ensemble, 4);
    let (writer, began) = (ensemble.connect(1), ensemble.now.monotonic);

    assert_eq!(ensemble.ask(writer, [create("/a", &"x".repeat(100_000))]), ["/a"]);

    assert!(ensemble.now.monotonic.since(began) < 6_000);
    assert!(ensemble.is_closed(stalled[0]));
}

#[test]
fn a_tenant_does_not_wait_for_the_buffers_that_others_hold() {
    let mut ensemble = with_memory_limit(1);
    ensemble.command(1, declare("a")).unwrap();
    let tenant = log_in(&mut ensemble, Some("a:right"));
    send_partial_writes(&mut ensemble, 20);

    ensemble.send(tenant, [create("/teams/a/large", &"x".repeat(100_000))]);

    assert_eq!(ensemble.heard(tenant), ["/teams/a/large"]);
}

#[test]
fn a_multi_read_cannot_multiply_a_large_value_beyond_the_share() {
    let mut ensemble = with_memory_limit(1);
    let client = ensemble.connect(1);
    ensemble.ask(client, [create("/a", &"x".repeat(100_000))]);
    let before = ensemble.socket(client).received.len();

    ensemble.ask(client, [Request::Read(Read::Multi(vec![Read::GetData { path: "/a".into(), watch: false }; 500]))]);

    assert!((200_000..Shares::of(LIMIT).buffers).contains(&(ensemble.socket(client).received.len() - before)));
}

#[test]
fn large_requests_for_large_replies_do_not_wait_for_each_other_for_ever() {
    let mut ensemble = with_memory_limit(1);
    let clients: Vec<_> = (0..6).map(|_| ensemble.connect(1)).collect();
    let read = Read::GetData { path: format!("/{}", "x".repeat(5_000)).into(), watch: false };

    clients.iter().for_each(|&client| ensemble.send(client, [Request::Read(Read::Multi(vec![read.clone(); 170]))]));

    assert!(clients.into_iter().all(|client| ensemble.answers(client) == ["ok"]));
}

#[test]
fn frozen_readers_of_one_value_lose_their_locks_and_hold_up_nobody() {
    let mut ensemble = with_memory_limit(1);
    let (other, value) = (ensemble.connect(1), "x".repeat(20_000));
    ensemble.ask(other, [create("/a", &"x".repeat(900_000))]);
    let frozen: Vec<_> = (0..6).map(|_| ensemble.connect(1)).collect();
    ensemble.ask(frozen[0], [ephemeral("/lock")]);

    for &client in &frozen {
        ensemble.socket(client).reading = false;
        ensemble.send(client, [get("/a"), set("/a", &value.repeat(5))]);
    }
    ensemble.settle();

    assert_eq!(ensemble.ask(other, [create("/b", &value)]), ["/b"]);
    ensemble.pass(TIMEOUT_MS);
    assert!(!ensemble.has_node(1, "/lock"));
}

#[test]
fn a_list_that_would_not_fit_is_refused() {
    let mut ensemble = with_memory_limit(1);
    let (client, parent) = (ensemble.connect(1), format!("/{}", "p".repeat(4_000)));
    let paths: Vec<_> = (0..400).map(|index| format!("{parent}/{index:04000}")).collect();
    ensemble.ask(client, [create(&parent, "")].into_iter().chain(paths.iter().map(|path| ephemeral(path))));

    let ephemerals = |prefix| Request::Read(Read::GetEphemerals { prefix });
    let answers =
        ensemble.ask(client, [children(&parent, false), ephemerals("/".into()), ephemerals(paths[7].as_str().into())]);

    assert_eq!(answers, ["BadArguments", "BadArguments", "ok"]);
}

#[test]
fn a_burst_of_events_may_use_the_room_that_the_tree_leaves() {
    let mut ensemble = with_memory_limit(1);
    let (owner, watchers) = (ensemble.connect(1), Vec::from_iter((0..20).map(|_| ensemble.connect(1))));
    let paths: Vec<_> = (0..500).map(|index| format!("/{index:0200}")).collect();
    ensemble.ask(owner, paths.iter().map(|path| ephemeral(path)));
    for &watcher in &watchers {
        ensemble.ask(watcher, [Request::AddWatch { path: "/".into(), mode: AddWatchMode::PersistentRecursive }]);
    }
    ensemble.pass(200);

    ensemble.ask(owner, [Request::CloseSession]);

    assert!(watchers.into_iter().all(|watcher| ensemble.heard(watcher).len() == 500));
}

#[test]
fn a_client_that_takes_all_the_watches_it_can_leaves_some_for_others() {
    let mut ensemble = with_memory_limit(1);
    let (greedy, modest) = (ensemble.connect(1), ensemble.connect(1));
    let add = |path: String| Request::AddWatch { path: path.into(), mode: AddWatchMode::Persistent };

    let answers = ensemble.ask(greedy, (0..2_000).map(|index| add(format!("/{index:04000}"))));

    assert_eq!((&*answers[0], &*answers[1_999]), ("ok", "QuotaExceeded"));
    assert_eq!(ensemble.ask(modest, [add("/mine".into())]), ["ok"]);
    ensemble.pass(200);
    let used = ensemble.shared(1).memory_use();
    assert!(used.tree_ceiling + used.watches <= Shares::of(LIMIT).tree + Shares::of(LIMIT).watches);
}

#[test]
fn connections_without_a_handshake_are_closed_when_memory_is_short() {
    let mut ensemble = with_memory_limit(1);
    let from = |ensemble: &Ensemble| Connection::accept(ensemble.shared(1), peer(), ensemble.now);
    let mut silent = Vec::new();
    while from(&ensemble).is_ok() {
        silent.push(ensemble.dial(1, peer()));
        assert!(silent.len() < 1_000);
    }
    assert_eq!(from(&ensemble).err(), Some(TooManyConnections::NoMemory(silent.len())));

    ensemble.pass(1_200);

    assert!(ensemble.is_closed(silent[0]));
    let client = ensemble.connect(1);
    assert_eq!(ensemble.ask(client, [Request::Ping]), ["ok"]);
}

#[test]
fn clients_with_hundreds_of_identities_leave_room_for_others() {
    let mut ensemble = with_memory_limit(1);
    let credentials: Vec<_> = (0..400).map(|index| format!("u{index}:password")).collect();
    let hoarders: Vec<_> = (0..40).map(|_| ensemble.connect(1)).collect();

    for &hoarder in &hoarders {
        ensemble.ask(hoarder, credentials.iter().map(|credential| digest(credential)));
    }

    assert_eq!((ensemble.is_closed(hoarders[0]), ensemble.is_closed(hoarders[39])), (false, true));
    let client = log_in(&mut ensemble, Some("user:password"));
    assert_eq!(ensemble.ask(client, [Request::Ping]), ["ok"]);
}

#[test]
fn abandoned_sessions_stop_short_of_the_limit_and_expire() {
    let mut ensemble = Ensemble::with(1, |settings| settings.memory_bytes = LIMIT / 16);
    let client = ensemble.connect(1);
    fill(&mut ensemble, client);

    let is_refused = |_: &usize| {
        let client = ensemble.send_handshake(1, handshake());
        let session = ensemble.session(client);
        ensemble.socket(client).connection = None;
        session.is_none()
    };
    assert!((0..400).find(is_refused).is_some_and(|opened| opened > 100));

    ensemble.pass(2 * TIMEOUT_MS);
    ensemble.connect(1);
}

#[test]
fn a_closed_connections_write_stays_charged_until_it_has_its_entry() {
    let mut ensemble = with_memory_limit(3);
    let (leader, follower, _) = ensemble.roles();
    let client = ensemble.connect(follower);
    let session = ensemble.session(client).unwrap();
    ensemble.hold(follower, leader);
    ensemble.send(client, [create("/a", &"x".repeat(100_000))]);
    ensemble.settle();

    ensemble.send_handshake(follower, resuming(&session));
    ensemble.settle();
    assert!(ensemble.is_closed(client));
    assert!(ensemble.shared(follower).memory_use().traffic > 100_000);

    ensemble.heal();
    ensemble.until("the write is applied", |ensemble| ensemble.has_node(follower, "/a"));
    assert_eq!(ensemble.shared(follower).outstanding_requests(), 0);
}
