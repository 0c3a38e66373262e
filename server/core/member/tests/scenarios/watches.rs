use quorate_member::WatchTotals;
use quorate_wire::{Acl, AddWatchMode, Create, CreateMode, Perms, Request, SetWatches, WatcherType, Write};

use crate::client::*;
use crate::ensemble::Ensemble;

fn add(path: &str, mode: AddWatchMode) -> Request<'_> {
    Request::AddWatch { path: path.into(), mode }
}

#[test]
fn an_event_follows_the_read_that_set_its_watch_and_precedes_the_writers_own_reply() {
    let mut ensemble = Ensemble::settled(3);
    let client = ensemble.connect(1);

    let heard = ensemble.ask(client, [create("/a", ""), watch("/a"), set("/a", "1"), set("/a", "2")]);

    assert_eq!(heard, ["/a", "version 0", "DataChanged /a", "version 1", "version 2"]);
}

#[test]
fn an_event_that_waits_for_a_slow_client_still_precedes_the_read_that_reveals_it() {
    let mut ensemble = Ensemble::settled(1);
    let (slow, writer) = (ensemble.connect(1), ensemble.connect(1));
    ensemble.ask(writer, [create("/large", &"x".repeat(500_000))]);
    ensemble.socket(slow).reading = false;
    ensemble.send(slow, [watch("/a"), get("/large"), get("/a")]);
    ensemble.settle();

    ensemble.ask(writer, [create("/a", "new")]);
    ensemble.socket(slow).reading = true;

    assert_eq!(ensemble.answers(slow), ["NoNode", "500000 bytes", "Created /a", "new"]);
}

#[test]
fn a_connection_gets_one_copy_however_many_of_its_watches_match() {
    let mut ensemble = Ensemble::settled(1);
    let (watcher, writer) = (ensemble.connect(1), ensemble.connect(1));
    ensemble.ask(writer, [create("/a", ""), create("/a/b", "")]);
    ensemble.ask(watcher, [watch("/a/b"), children("/a/b", true), add("/a/b", AddWatchMode::Persistent)]);
    ensemble.ask(watcher, [children("/a", true), add("/", AddWatchMode::PersistentRecursive)]);

    ensemble.ask(writer, [delete("/a/b"), create("/a/b", "")]);

    assert_eq!(ensemble.heard(watcher), ["Deleted /a/b", "ChildrenChanged /a", "Created /a/b"]);
    let left = WatchTotals { connections: 1, paths: 2, data: 0, children: 0, persistent: 1, recursive: 1 };
    assert_eq!(ensemble.shared(1).watch_totals(), left);

    ensemble.socket(watcher).connection = None;
    ensemble.settle();
    assert_eq!(ensemble.shared(1).watch_totals(), WatchTotals::default());
}

#[test]
fn removing_one_kind_of_watch_leaves_the_others() {
    let mut ensemble = Ensemble::settled(1);
    let client = ensemble.connect(1);
    let check = |watcher| Request::CheckWatches { path: "/a".into(), watcher };
    let remove = |watcher| Request::RemoveWatches { path: "/a".into(), watcher };
    ensemble.ask(client, [watch("/a"), add("/a", AddWatchMode::Persistent)]);

    let requests = [remove(WatcherType::Data), check(WatcherType::Data), check(WatcherType::Persistent)];
    assert_eq!(ensemble.ask(client, requests), ["ok", "NoWatcher", "ok"]);
    let requests = [remove(WatcherType::Any), remove(WatcherType::Any), create("/a", "")];
    assert_eq!(ensemble.ask(client, requests), ["ok", "NoWatcher", "/a"]);
}

#[test]
fn restored_watches_fire_for_what_was_missed_and_wait_for_the_rest() {
    let mut ensemble = Ensemble::settled(1);
    let client = ensemble.connect(1);
    ensemble.ask(client, [create("/same", ""), create("/changed", "")]);
    let relative_zxid = ensemble.shared(1).last_zxid().0 as i64;
    ensemble.ask(client, [set("/changed", ""), create("/new", "")]);

    let watches = SetWatches {
        relative_zxid,
        data: vec!["/same".into(), "/changed".into(), "/gone".into()],
        exist: vec!["/new".into(), "/later".into()],
        child: vec!["/".into(), "/same".into()],
        ..SetWatches::default()
    };
    let heard = ensemble.ask(client, [Request::SetWatches(watches)]);

    assert_eq!(heard, ["DataChanged /changed", "Deleted /gone", "Created /new", "ChildrenChanged /", "ok"]);
    let paths: Vec<_> = ensemble.shared(1).watches().map(|watch| watch.path.to_string()).collect();
    assert_eq!(paths, ["/later", "/same", "/same"]);
}

#[test]
fn an_event_reaches_only_those_who_may_read_the_node() {
    let mut ensemble = Ensemble::settled(1);
    let (owner, anonymous) = (ensemble.connect(1), ensemble.connect(1));
    ensemble.ask(anonymous, [watch("/secret")]);
    ensemble.ask(owner, [watch("/secret"), digest("owner:password")]);

    let acl = vec![Acl::new(Perms::ALL, "auth", "")];
    let secret = Create { acl, ..Create::new("/secret", b"", CreateMode::Persistent) };

    assert_eq!(ensemble.ask(owner, [Request::Write(Write::Create(secret))]), ["Created /secret", "/secret"]);
    assert_eq!(ensemble.heard(anonymous), NOTHING);
    assert_eq!(ensemble.shared(1).watch_totals().watches(), 0);
}
