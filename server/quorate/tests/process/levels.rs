//! Holding and raising the feature level. `e2e/upgrade` does so beside the first release itself.

use std::fs;

use crate::support::{Ensemble, assert_contains, error_line, printed};

const HELD: &str = "quorate.maxFeatureLevel=1";

fn restart(ensemble: &mut Ensemble, id: u64) {
    ensemble.terminate(id);
    ensemble.start(id);
    ensemble.settle();
}

fn state_version(ensemble: &Ensemble, id: u64) -> u8 {
    fs::read(&ensemble.files(id, "state")[0]).unwrap()[8]
}

#[test]
fn the_level_rises_on_request_once_every_member_allows_it_the_observer_too() {
    let mut ensemble = Ensemble::new(2, HELD);
    ensemble.observers = vec![3];
    ensemble.start_all();
    ensemble.settle();
    let raise = |ensemble: &Ensemble| ensemble.command(&["ensemble", "raise-level"], &[1, 2]);
    ensemble.settings.clear();
    [1, 2].into_iter().for_each(|id| restart(&mut ensemble, id));
    assert_contains(&error_line(raise(&ensemble)), "member 3 allows no level above 1");

    ensemble.kill(3);
    assert_contains(&error_line(raise(&ensemble)), "member 3");
    assert_eq!(state_version(&ensemble, 1), 1);

    ensemble.start(3);
    ensemble.settle();
    assert_contains(&printed(raise(&ensemble)), "level 2");
    ensemble.await_status(3, "it has the level", |status| status.feature_levels().current == 2);
    ensemble.client(3).create("/after", "");
    ensemble.await_synced();
    assert_eq!(state_version(&ensemble, 3), 2);
    let table = printed(ensemble.command(&["ensemble", "status"], &[3]));
    let last_column: Vec<_> = table.lines().filter_map(|line| line.split_whitespace().last()).collect();
    assert_eq!(last_column, ["LEVEL", "2"]);
}

#[test]
fn the_level_rises_by_itself_after_the_delay() {
    let mut ensemble = Ensemble::settled(1, HELD);
    assert_eq!(ensemble.status(1).feature_levels().current, 1);
    ensemble.settings = "quorate.featureLevelDelayMs=200".into();
    restart(&mut ensemble, 1);
    ensemble.await_status(1, "the level rises", |status| status.feature_levels().current == 2);
}

#[test]
fn a_new_ensemble_begins_at_the_highest_level() {
    assert_eq!(Ensemble::settled(3, "").status(1).feature_levels().current, 2);
}
