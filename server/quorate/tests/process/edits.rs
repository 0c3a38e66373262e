//! What people do to `zoo.cfg` and `myid` between two starts, with and without `reconfigEnabled`.

use std::fs;
use std::net::Ipv4Addr;

use crate::support::{Ensemble, assert_contains, printed, quorate, wait_until};

const MODES: [&str; 2] = ["", "reconfigEnabled=true"];

fn await_lines(ensemble: &Ensemble, ids: &[u64]) {
    let mut client = ensemble.client(ensemble.settle());
    let wanted: Vec<_> =
        ids.iter().map(|&id| format!("server.{id}={}:participant", ensemble.peer_address(id))).collect();
    wait_until("/zookeeper/config has the files' lines", || {
        let text = client.read("/zookeeper/config").unwrap();
        text.lines().filter(|line| line.starts_with("server.")).eq(&wanted)
    });
    ensemble.settle();
}

fn assert_all_have_the_data(ensemble: &Ensemble) {
    for id in ensemble.running() {
        assert_eq!(ensemble.client(id).read("/kept").as_deref(), Some("value"), "member {id}");
    }
}

#[test]
fn a_standalone_member_that_gains_two_peers_which_start_first_keeps_the_one_history() {
    for mode in MODES {
        let mut ensemble = Ensemble::settled(1, mode);
        let mut holder = ensemble.client(1);
        holder.create("/kept", "value");
        holder.create_ephemeral("/lock");

        ensemble.voters = vec![1, 2, 3];
        ensemble.start(2);
        ensemble.start(3);
        ensemble.await_stall(2, "Unfounded");
        ensemble.terminate(1);
        ensemble.start(1);

        await_lines(&ensemble, &[1, 2, 3]);
        ensemble.kill(1);
        assert_all_have_the_data(&ensemble);
        assert_eq!(ensemble.client(2).stat("/lock").ephemeral_owner, holder.session.session);
    }
}

#[test]
fn a_standalone_member_whose_file_gains_peers_waits_for_a_majority_of_them() {
    let mut ensemble = Ensemble::settled(1, "");
    ensemble.client(1).create("/kept", "value");
    ensemble.terminate(1);
    ensemble.voters = vec![1, 2, 3];
    ensemble.start(1);
    assert_contains(&ensemble.await_stall(1, "FileMajority"), "members 2, 3");

    ensemble.start(2);
    await_lines(&ensemble, &[1, 2, 3]);
    assert_all_have_the_data(&ensemble);
}

#[test]
fn members_that_all_move_to_new_addresses_publish_them() {
    for mode in MODES {
        let mut ensemble = Ensemble::settled(3, mode);
        ensemble.client(1).create("/kept", "value");
        ensemble.kill_all();

        ensemble.host = Ipv4Addr::new(127, 0, 0, 2).into();
        ensemble.start_all();

        await_lines(&ensemble, &[1, 2, 3]);
        ensemble.kill(ensemble.settle());
        assert_all_have_the_data(&ensemble);
    }
}

#[test]
fn members_that_are_all_renumbered_keep_their_data() {
    for mode in MODES {
        let mut ensemble = Ensemble::settled(3, mode);
        ensemble.client(1).create("/kept", "value");
        ensemble.kill_all();

        (1..=3).for_each(|id| fs::rename(ensemble.data(id), ensemble.data(id + 3)).unwrap());
        ensemble.voters = vec![4, 5, 6];
        ensemble.start_all();

        await_lines(&ensemble, &[4, 5, 6]);
        assert_all_have_the_data(&ensemble);
    }
}

#[test]
fn a_standalone_member_may_become_any_member_of_a_new_ensemble() {
    let mut ensemble = Ensemble::settled(1, "");
    ensemble.client(1).create("/kept", "value");
    ensemble.terminate(1);

    fs::rename(ensemble.data(1), ensemble.data(3)).unwrap();
    ensemble.voters = vec![1, 2, 3];
    ensemble.start_all();

    await_lines(&ensemble, &[1, 2, 3]);
    assert_all_have_the_data(&ensemble);
}

#[test]
fn a_voter_is_replaced_by_a_member_with_a_new_id() {
    for mode in MODES {
        let mut ensemble = Ensemble::settled(3, mode);
        ensemble.client(1).create("/kept", "value");
        ensemble.kill_all();

        ensemble.voters = vec![1, 2, 4];
        ensemble.start_all();

        await_lines(&ensemble, &[1, 2, 4]);
        ensemble.kill(1);
        assert_all_have_the_data(&ensemble);
    }
}

#[test]
fn a_member_cut_down_to_standalone_serves_only_once_the_others_are_declared_stopped() {
    for mode in MODES {
        let mut ensemble = Ensemble::settled(3, mode);
        ensemble.client(1).create("/kept", "value");
        ensemble.await_synced();
        ensemble.kill_all();
        ensemble.voters = vec![1];
        ensemble.start(1);
        assert_contains(&ensemble.await_stall(1, "Standalone"), "quorate recover --config");

        ensemble.terminate(1);
        let mut recover = quorate();
        recover.args(["recover", "--confirm-stopped", "2,3", "--config"]).arg(ensemble.configure(1));
        printed(recover.output().unwrap());
        ensemble.start(1);
        assert_all_have_the_data(&ensemble);
    }
}
