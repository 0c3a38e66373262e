//! ClickHouse Keeper's extensions, through a real member's settings, files and commands.

use quorate_wire::keeper::{API_VERSION_PATH, AVAILABILITY_ZONE_PATH, KeeperWrite};
use quorate_wire::{CreateMode, ErrorCode, Request, Write};

use crate::support::client::create;
use crate::support::monitored::MonitoredMember;
use crate::support::{Ensemble, assert_contains, printed};

fn remove(path: &str) -> Request<'_> {
    Request::Write(Write::Keeper(KeeperWrite::RemoveRecursive { path: path.into(), limit: u32::MAX }))
}

#[test]
fn the_zone_comes_from_the_settings_and_the_words_give_the_flags() {
    let member = MonitoredMember::leader_of(1, "quorate.zone=west-1a\n4lw.commands.whitelist=apiv,ftfl");
    assert_eq!(member.ensemble.client(1).read(AVAILABILITY_ZONE_PATH).as_deref(), Some("west-1a"));
    assert_eq!(member.four_letter_word("apiv"), "2");
    let flags = member.four_letter_word("ftfl");
    assert_contains(&flags, "remove_recursive\t1\n");
    assert_contains(&flags, "persistent_watches\t0\n");
}

#[test]
fn a_recursive_remove_is_replayed_after_a_crash_and_shows_in_each_nodes_history() {
    let mut ensemble = Ensemble::settled(1, "");
    let mut client = ensemble.client(1);
    ["/a", "/a/x", "/b"].into_iter().for_each(|path| client.create(path, ""));
    client.create_ephemeral("/a/x/lock");
    client.call(&remove("/a")).response();
    client.call(&Request::CloseSession).response();
    ensemble.kill(1);
    ensemble.start(1);
    ensemble.settle();

    let mut client = ensemble.client(1);
    assert_eq!(client.children("/"), ["zookeeper", "b"]);
    assert_eq!((client.read(API_VERSION_PATH).as_deref(), client.read(AVAILABILITY_ZONE_PATH)), (Some("2"), None));
    let history = printed(ensemble.command(&["history", "/a/x/lock"], &[1]));
    let operations: Vec<_> = history.lines().filter_map(|line| line.split_whitespace().nth(2)).collect();
    assert_eq!(operations, ["OPERATION", "create", "removeRecursive"]);
}

#[test]
fn ten_thousand_nodes_with_long_paths_go_in_one_remove_and_twice_that_is_refused() {
    let ensemble = Ensemble::settled(1, "quorate.memoryLimitMb=256");
    let mut client = ensemble.client(1);
    client.create("/all", "");
    for parent in ["/all/a", "/all/b"] {
        client.create(parent, "");
        let prefix = format!("{parent}/{}", "n".repeat(200));
        client.pipeline(10_000, |client, _| client.send(&create(&prefix, b"", CreateMode::PersistentSequential)));
    }
    assert_eq!(client.call(&remove("/all")).error, Some(ErrorCode::NotEmpty));
    client.call(&remove("/all/a")).response();
    assert_eq!(client.children("/all"), ["b"]);
}
