//! When empty members found an ensemble, and when they must not.

use std::fs;

use crate::support::{Ensemble, assert_contains, error_line, printed, wait_until};

#[test]
fn two_of_three_empty_members_wait_for_the_third_and_say_so() {
    let mut ensemble = Ensemble::new(3, "");
    ensemble.start(1);
    ensemble.start(2);

    ensemble.await_stall(1, "Unfounded");
    ensemble.await_status(1, "only member 3 is missed", |status| {
        status.stall.as_ref().is_some_and(|stall| stall.message.contains("Cannot reach member 3."))
    });
    let line = error_line(ensemble.command(&["ensemble", "status"], &[1]));
    assert_contains(&line, "create the file `initialize`");
    assert_contains(&line, &format!("Member 3 at {} cannot be reached", ensemble.election_address(3)));

    ensemble.start(3);
    ensemble.settle();
}

#[test]
fn a_majority_founds_if_a_setting_or_the_initialize_file_says_so() {
    for settings in ["quorate.founding=majority", "", "db.autocreate=false"] {
        let mut ensemble = Ensemble::new(3, settings);
        let initialize = ensemble.data(1).join("initialize");
        ensemble.configure(1);
        if !settings.contains("majority") {
            fs::write(&initialize, "").unwrap();
        }
        ensemble.start(1);
        ensemble.start(2);

        ensemble.settle();
        assert!(!initialize.exists());
    }
}

#[test]
fn without_autocreate_even_all_the_empty_members_found_nothing() {
    let mut ensemble = Ensemble::new(3, "db.autocreate=false");
    ensemble.start_all();
    assert_contains(&ensemble.await_stall(2, "Uninitialized"), "dataDir is mounted");
}

#[test]
fn two_wiped_members_found_nothing_while_the_third_is_away_and_say_what_is_lost_when_it_returns() {
    let mut ensemble = Ensemble::settled(3, "");
    ensemble.await_synced();
    ensemble.kill_all();
    for id in [1, 2] {
        ensemble.wipe(id);
        ensemble.start(id);
    }
    ensemble.await_stall(1, "Unfounded");

    ensemble.start(3);
    assert_contains(&ensemble.await_stall(3, "DataLost"), "members 1, 2");
    assert_contains(&ensemble.await_stall(1, "NoData"), "quorate recover");
}

#[test]
fn a_wiped_member_whose_file_lists_only_itself_waits_for_the_voters_that_were_added_since() {
    let mut ensemble = Ensemble::settled(1, "reconfigEnabled=true\nstandaloneEnabled=false");
    ensemble.start(2);
    ensemble.await_status(1, "it catches up", |status| status.followers.iter().any(|follower| follower.caught_up));
    printed(ensemble.command(&["ensemble", "members", "add", &format!("2={}", ensemble.peer_address(2))], &[1]));
    wait_until("the new voter is noted", || fs::read(ensemble.path("1.cfg.voters")).is_ok_and(|ids| ids == b"2\n"));
    ensemble.kill_all();
    ensemble.wipe(1);

    ensemble.start(1);
    assert_contains(&ensemble.await_stall(1, "Unfounded"), "member 2");
}

#[test]
fn members_that_each_ran_standalone_with_no_client_found_one_ensemble() {
    let mut ensemble = Ensemble::new(0, "");
    (1..=3).for_each(|id| ensemble.start(id));
    (1..=3).for_each(|id| drop(ensemble.await_status(id, "it serves alone", |status| status.serving)));
    ensemble.kill_all();

    ensemble.voters = vec![1, 2, 3];
    ensemble.start_all();
    ensemble.settle();
}
