//! `quorate recover`, after a majority is lost for good.

use crate::support::{Client, Ensemble, assert_contains, error_line, printed};

fn await_leaderless(ensemble: &Ensemble) {
    for id in ensemble.running() {
        ensemble.await_status(id, "the survivor has no leader", |status| status.leader.is_none());
    }
}

#[test]
fn survivors_make_a_new_ensemble_from_the_longest_history_and_refuse_those_that_return() {
    let mut ensemble = Ensemble::settled(5, "reconfigEnabled=true");
    ensemble.kill(5);
    ensemble.settle();
    let mut holder = ensemble.client(4);
    holder.create("/only-on-4", "kept");
    holder.create_ephemeral("/lock");
    ensemble.await_synced();
    ensemble.kill_all();
    ensemble.start(4);
    ensemble.start(5);
    let (ahead, behind) = (ensemble.status(4), ensemble.status(5));

    for unconfirmed in [&["recover"][..], &["recover", "--confirm-stopped", "1,2"]] {
        let output = ensemble.command(unconfirmed, &[5, 4]);
        let shown = String::from_utf8(output.stdout.clone()).unwrap();
        assert_contains(&shown, &behind.last_zxid.to_string());
        assert_contains(&shown, &format!("Any write after {} is lost", ahead.last_zxid));
        assert_contains(&error_line(output), "--confirm-stopped 1,2,3");
        assert_eq!(ensemble.status(4).ensemble, ahead.ensemble);
    }
    let shown = printed(ensemble.command(&["recover", "--confirm-stopped", "3,1,2"], &[5, 4]));

    assert_contains(&shown, "Its members are 4,5.");
    let recovered = ensemble.status(ensemble.settle());
    assert!(recovered.ensemble != ahead.ensemble && recovered.epoch >= ahead.epoch + 1000);
    let mut client = ensemble.client(5);
    assert_eq!((client.read("/only-on-4").as_deref(), client.read("/lock")), (Some("kept"), None));
    assert!(Client::resume(ensemble.client_address(4), &holder.session).session.is_expired());

    // With the survivors, these two would have been a majority of the old ensemble.
    ensemble.start(1);
    ensemble.start(2);
    ensemble.await_status(4, "those that return are refused", |status| status.foreign_peers == [1, 2]);
    assert!(!ensemble.status(1).serving && !ensemble.status(2).serving);
    client.create("/goes-on", "");
}

#[test]
fn one_survivor_of_a_plain_ensemble_serves_and_takes_back_members_that_were_wiped() {
    let mut ensemble = Ensemble::settled(3, "");
    ensemble.client(1).create("/kept", "value");
    ensemble.await_synced();
    ensemble.kill(2);
    ensemble.kill(3);
    await_leaderless(&ensemble);

    printed(ensemble.command(&["recover", "--confirm-stopped", "2,3"], &[1]));
    ensemble.client(1).create("/alone", "");

    for id in [2, 3] {
        ensemble.wipe(id);
        ensemble.start(id);
        ensemble.settle();
    }
    ensemble.await_status(1, "the files' members are in the configuration", |status| {
        status.configuration.as_ref().is_some_and(|now| now.members.len() == 3)
    });
    ensemble.settle();
    ensemble.kill(1);
    assert_eq!(ensemble.client(ensemble.settle()).read("/kept").as_deref(), Some("value"));
}

#[test]
fn an_ensemble_that_has_a_leader_or_a_survivor_that_is_silent_stops_the_recovery() {
    let mut ensemble = Ensemble::settled(3, "");
    let recover =
        |ensemble: &Ensemble, ids| error_line(ensemble.command(&["recover", "--confirm-stopped", "2,3"], ids));
    assert_contains(&recover(&ensemble, &[1]), "needs no recovery");

    ensemble.kill(2);
    ensemble.kill(3);
    await_leaderless(&ensemble);
    assert_contains(&recover(&ensemble, &[1, 2]), "every survivor in --admin must answer");
}
