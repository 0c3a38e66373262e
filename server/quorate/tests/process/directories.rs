//! What people do to a member's directories between two starts: missed mounts, copies and restored volumes.

use std::fs;
use std::path::Path;
use std::process::Command;

use quorate_admin::Status;

use crate::support::{Ensemble, assert_contains, error_line, printed, quorate, wait_until};

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-Rp").args([from, to]).status().unwrap().success());
}

#[test]
fn no_member_starts_on_an_empty_data_directory_beside_its_log() {
    let mut ensemble = Ensemble::new(3, "");
    ensemble.separate_logs = true;
    ensemble.start_all();
    ensemble.client(1).create("/kept", "value");
    ensemble.settle();
    ensemble.await_synced();
    ensemble.kill_all();

    for id in 1..=3 {
        let (data, volume) = (ensemble.data(id), ensemble.path("volume"));
        fs::rename(&data, &volume).unwrap();
        let with_myid = ensemble.refusal(id);
        ensemble.wipe(id);
        let without = error_line(quorate().arg("serve").arg(ensemble.path(&format!("{id}.cfg"))).output().unwrap());
        for line in [with_myid, without] {
            assert_contains(&line, &format!("dataDir {}", data.display()));
            assert_contains(&line, &format!("dataLogDir {}", ensemble.logs(id).display()));
        }
        fs::rename(&volume, &data).unwrap();
    }

    ensemble.start(1);
    ensemble.start(2);
    assert_eq!(ensemble.client(1).read("/kept").as_deref(), Some("value"));
}

#[test]
fn a_sole_member_whose_last_write_is_damaged_refuses_and_names_a_way_out_that_works() {
    let damages: [fn(&mut Vec<u8>, usize); 3] =
        [|log, at| log[at] ^= 1, |log, at| log[at..].fill(0), |log, at| log.truncate(at)];
    for (damage, stop) in damages.into_iter().zip([Ensemble::terminate, Ensemble::terminate, Ensemble::kill]) {
        let mut ensemble = Ensemble::settled(1, "");
        let mut client = ensemble.client(1);
        client.create("/earlier", "kept");
        client.create("/last", "precious");
        stop(&mut ensemble, 1);
        let path = ensemble.files(1, "log-").pop().unwrap();
        let mut log = fs::read(&path).unwrap();
        let at = log.windows(8).position(|window| window == b"precious").unwrap();
        damage(&mut log, at);
        fs::write(&path, &log).unwrap();

        assert_contains(&ensemble.refusal(1), "quorate recover --config");
        assert_eq!(fs::read(&path).unwrap(), log);

        let recover = |arguments: &[&str]| {
            quorate().args(["recover", "--config"]).arg(ensemble.configure(1)).args(arguments).output().unwrap()
        };
        assert_contains(&error_line(recover(&[])), "nothing was changed");
        printed(recover(&["--confirm-stopped", "none"]));
        ensemble.start(1);
        let mut client = ensemble.client(1);
        assert_eq!((client.read("/earlier").as_deref(), client.read("/last")), (Some("kept"), None));
    }
}

#[test]
fn a_restored_follower_and_one_that_lags_wait_for_the_member_that_has_the_writes() {
    let mut ensemble = Ensemble::settled(3, "");
    let leader = ensemble.settle();
    let [restored, lagging] = ensemble.others(leader)[..] else { unreachable!() };
    ensemble.await_synced();
    copy(&ensemble.data(restored), &ensemble.path("volume"));
    ensemble.kill(lagging);
    let mut client = ensemble.client(leader);
    (0..100).for_each(|index| client.create(&format!("/write-{index}"), "kept"));
    ensemble.kill_all();
    ensemble.wipe(restored);
    fs::rename(ensemble.path("volume"), ensemble.data(restored)).unwrap();

    ensemble.start(restored);
    ensemble.start(lagging);
    for id in [restored, lagging] {
        assert_contains(&ensemble.await_stall(id, "Doubt"), &format!("the directory of member {restored}"));
    }

    ensemble.start(leader);
    ensemble.settle();
    assert_eq!(ensemble.client(restored).read("/write-99").as_deref(), Some("kept"));
}

#[test]
fn one_directory_copied_to_all_three_serves() {
    for (size, settings) in [(3, ""), (3, "reconfigEnabled=true"), (1, "")] {
        let mut ensemble = Ensemble::settled(size, settings);
        ensemble.client(1).create("/kept", "value");
        ensemble.await_synced();
        ensemble.kill_all();
        ensemble.voters = vec![1, 2, 3];
        for id in [2, 3] {
            ensemble.configure(id);
            ensemble.wipe(id);
            copy(&ensemble.data(1), &ensemble.data(id));
        }

        ensemble.start_all();
        let has_three_members = |status: &Status| status.configuration.as_ref().is_some_and(|it| it.members.len() == 3);
        ensemble.await_status(2, "all are in the configuration", has_three_members);
        ensemble.settle();
        ensemble.kill(1);
        assert_eq!(ensemble.client(ensemble.settle()).read("/kept").as_deref(), Some("value"));
    }
}

#[test]
fn two_members_that_swap_directories_serve() {
    let mut ensemble = Ensemble::settled(3, "");
    ensemble.client(1).create("/kept", "value");
    ensemble.await_synced();
    ensemble.kill_all();
    for (from, to) in [(1, 7), (2, 1), (7, 2)] {
        fs::rename(ensemble.data(from), ensemble.data(to)).unwrap();
    }

    ensemble.start_all();
    ensemble.settle();
    ensemble.kill(3);
    assert_eq!(ensemble.client(ensemble.settle()).read("/kept").as_deref(), Some("value"));
}

#[test]
fn members_move_to_new_volumes_one_at_a_time_under_a_client() {
    let mut ensemble = Ensemble::settled(3, "");
    for id in 1..=3 {
        ensemble.terminate(id);
        fs::rename(ensemble.data(id), ensemble.path(&format!("old-{id}"))).unwrap();
        copy(&ensemble.path(&format!("old-{id}")), &ensemble.data(id));
        ensemble.start(id);

        ensemble.client(id).create(&format!("/moved-{id}"), "");
        ensemble.await_log(id, "files are a copy");
        assert!(!ensemble.status(id).doubtful);
    }
}

#[test]
fn clones_of_a_standalone_member_that_took_different_writes_do_not_pass_for_one_history() {
    let mut ensemble = Ensemble::settled(1, "");
    ensemble.client(1).create("/shared", "");
    ensemble.terminate(1);
    copy(&ensemble.data(1), &ensemble.data(2));
    ensemble.voters.clear();
    for id in [1, 2] {
        ensemble.start(id);
        ensemble.client(id).create(&format!("/only-{id}"), "");
    }
    ensemble.kill_all();

    ensemble.voters = vec![1, 2];
    ensemble.start_all();
    wait_until("one is refused", || {
        let statuses = [1, 2].map(|id| ensemble.status(id));
        assert!(statuses.iter().all(|status| !status.serving));
        statuses.into_iter().filter_map(|status| status.stall).any(|stall| stall.reason == "Foreign")
    });
}
