//! A path may be as long as a request, and a short entry may then stand for a great deal of work and memory.

use quorate_wire::{AddWatchMode, CreateMode, Read, Request};
use quorate_zab::Level;

use crate::client::*;
use crate::ensemble::Ensemble;

fn long_path(bytes: usize) -> String {
    format!("/{}", "n".repeat(bytes))
}

fn watch_below(path: &str) -> Request<'_> {
    Request::AddWatch { path: path.into(), mode: AddWatchMode::PersistentRecursive }
}

#[test]
fn a_long_path_can_be_watched_before_it_exists() {
    let mut ensemble = Ensemble::settled(3);
    let (watcher, writer) = (ensemble.connect(1), ensemble.connect(2));
    let parent = long_path(9_000);
    let child = format!("{parent}/child");
    ensemble.ask(watcher, [Request::Read(Read::Exists { path: parent.as_str().into(), watch: true })]);
    ensemble.ask(watcher, [watch_below(&child)]);

    assert_eq!(ensemble.ask(writer, [create(&parent, ""), ephemeral(&child)]), [&*parent, &*child]);

    assert_eq!(ensemble.heard(watcher), [format!("Created {parent}"), format!("Created {child}")]);
}

#[test]
fn at_level_1_a_long_name_is_taken_but_gets_no_children() {
    let mut ensemble = Ensemble::with(3, |settings| settings.zab.allowed_level = Level::FIRST);
    let client = ensemble.connect(1);
    let parent = long_path(9_000);

    let answers = ensemble.ask(client, [create(&parent, ""), create(&format!("{parent}/child"), "")]);

    assert_eq!(answers, [&*parent, "BadArguments"]);
}

#[test]
fn one_event_for_many_watchers_stays_within_their_share_of_memory() {
    const LIMIT: usize = 64 << 20;
    let mut ensemble =
        Ensemble::with(1, |settings| (settings.memory_bytes, settings.max_connections_per_address) = (LIMIT, None));
    let watchers: Vec<_> = (0..200).map(|_| ensemble.connect(1)).collect();
    watchers.iter().for_each(|watcher| drop(ensemble.ask(*watcher, [watch_below("/")])));
    let (writer, path) = (ensemble.connect(1), long_path(500_000));

    ensemble.ask(writer, [create(&path, "")]);

    let (closed, told): (Vec<_>, Vec<_>) = watchers.into_iter().partition(|watcher| ensemble.is_closed(*watcher));
    assert!(!told.is_empty() && told.len() * path.len() < LIMIT / 4, "{} were closed", closed.len());
    assert!(told.into_iter().all(|watcher| ensemble.heard(watcher).len() == 1));
}

#[test]
fn the_leader_plans_the_end_of_sessions_with_long_paths_only_as_fast_as_it_applies_them() {
    let mut ensemble = Ensemble::with(3, |settings| settings.zab.failure_timeout_ms = 30_000);
    let (leader, one, other) = ensemble.roles();
    let (owners, parent): (Vec<_>, _) = ((0..20).map(|_| ensemble.connect(leader)).collect(), long_path(1_000_000));
    ensemble.ask(owners[0], [create(&parent, "")]);
    for (index, owner) in owners.iter().enumerate() {
        ensemble.ask(*owner, [ephemeral(&format!("{parent}/{index}"))]);
    }
    let proposals = |ensemble: &Ensemble| ensemble.shared(leader).counters().proposal_sizes.count;
    let before = proposals(&ensemble);

    [one, other].into_iter().for_each(|follower| ensemble.hold(follower, leader));
    owners.iter().for_each(|owner| ensemble.send(*owner, [Request::CloseSession]));
    ensemble.settle();
    assert!((1..10).contains(&(proposals(&ensemble) - before)));

    ensemble.heal();
    ensemble.until("all have ended", |ensemble| ensemble.shared(leader).totals().ephemerals == 0);
}

#[test]
fn containers_with_long_paths_are_all_cleaned_up() {
    let mut ensemble = Ensemble::with(1, |settings| {
        (settings.container_check_interval_ms, settings.container_max_never_used_ms) = (1_000, Some(0));
    });
    let (client, parent) = (ensemble.connect(1), long_path(400_000));
    ensemble.ask(client, [create(&parent, "")]);
    let containers: Vec<_> = (0..8).map(|index| format!("{parent}/{index}")).collect();
    for path in &containers {
        assert_eq!(ensemble.ask(client, [create_as(path, "", CreateMode::Container)]), [path.as_str()]);
    }

    ensemble.pass(1_500);

    assert!(!containers.iter().any(|path| ensemble.has_node(1, path)));
}
