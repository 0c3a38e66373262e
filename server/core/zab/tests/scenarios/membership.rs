use bytes::Bytes;
use quorate_zab::{Founding, MemberId, Membership, Refusal, Role};

use crate::ensemble::{Ensemble, FAILURE_TIMEOUT_MS, membership};

fn change(ensemble: &mut Ensemble, wanted: Membership) -> Result<(), Refusal> {
    let leader = ensemble.leader().unwrap();
    ensemble.zab(leader).reconfigure(wanted, Bytes::new())
}

fn members(ensemble: &Ensemble, id: MemberId) -> Vec<u64> {
    ensemble.status(id).configuration.unwrap().members.keys().map(|member| member.0).collect()
}

/// Starts the joiners, and has them catch up as observers.
fn add_observers(ensemble: &mut Ensemble, voters: u64, total: u64) {
    let mut wanted = membership(1..=total);
    for id in voters + 1..=total {
        wanted.members.get_mut(&ensemble.add_joiner(id)).unwrap().role = Role::Observer;
    }
    change(ensemble, wanted).unwrap();
    ensemble.await_leader();
}

#[test]
fn one_voter_grows_to_seven_which_outlive_it() {
    let mut ensemble = Ensemble::settled(1);
    ensemble.propose(MemberId(1), "kept");
    assert_eq!(change(&mut ensemble, membership(1..=7)), Err(Refusal::NoQuorum));
    add_observers(&mut ensemble, 1, 7);
    change(&mut ensemble, membership(1..=7)).unwrap();
    assert_eq!(change(&mut ensemble, membership(1..=5)), Err(Refusal::InProgress));
    ensemble.run();

    (1..=3).for_each(|id| ensemble.kill(MemberId(id)));
    let leader = ensemble.await_leader();
    assert_eq!(ensemble.delivered(leader), ["kept"]);
}

#[test]
fn a_change_does_not_rely_on_a_disk_that_is_known_to_be_gone() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, wiped) = (ensemble.leader().unwrap(), ensemble.followers()[0]);
    // The leader hears from the new disk, and has not seen the old one's stream close.
    ensemble.cut(leader, wiped);
    ensemble.wipe(wiped);
    ensemble.heal_link(leader, wiped);
    ensemble.cut_one_way(leader, wiped);
    ensemble.start(wiped);
    ensemble.wait(200);

    assert_eq!(change(&mut ensemble, membership([leader.0, wiped.0, 4])), Err(Refusal::NoQuorum));
}

#[test]
fn observers_deliver_but_make_no_quorum() {
    let mut ensemble = Ensemble::settled(3);
    add_observers(&mut ensemble, 3, 5);
    let (leader, rest) = (ensemble.leader().unwrap(), ensemble.followers());
    ensemble.propose(MemberId(5), "seen");
    ensemble.member(rest[0]).stalled = true;
    ensemble.member(rest[1]).stalled = true;
    ensemble.propose(leader, "unseen");

    assert_eq!(ensemble.delivered(MemberId(4)), ["seen"]);
}

#[test]
fn a_removed_leader_hands_over() {
    let mut ensemble = Ensemble::settled(3);
    let transferee = ensemble.followers()[0];
    change(&mut ensemble, membership([transferee.0])).unwrap();

    assert_eq!(ensemble.await_leader(), transferee);
    assert_eq!(members(&ensemble, transferee), [transferee.0]);
}

#[test]
fn a_change_that_only_the_old_leader_logged_is_reverted() {
    let mut ensemble = Ensemble::settled(3);
    let old = ensemble.leader().unwrap();
    ensemble.isolate(old);
    change(&mut ensemble, membership([old.0])).unwrap();
    ensemble.propose(old, "lost");
    assert_eq!(members(&ensemble, old), [old.0]);

    assert_ne!(ensemble.await_leader(), old);
    assert_eq!(ensemble.status(old).leader, None);
    ensemble.heal();
    assert_eq!(members(&ensemble, old), [1, 2, 3]);
    assert!(ensemble.delivered(old).is_empty());
}

#[test]
fn a_change_is_finished_or_dropped_whenever_its_leader_restarts() {
    for steps in 0..12 {
        let mut ensemble = Ensemble::settled(2);
        let (old, transferee) = (ensemble.leader().unwrap(), ensemble.followers()[0]);
        change(&mut ensemble, membership([transferee.0])).unwrap();
        for _ in 0..steps {
            ensemble.run_iteration(old);
            ensemble.run_iteration(transferee);
        }
        ensemble.member(transferee).stalled = true;
        ensemble.run();
        ensemble.kill(old);
        ensemble.kill(transferee);
        ensemble.member(transferee).stalled = false;
        ensemble.start_all();

        let leader = ensemble.await_leader();
        assert!(!ensemble.status(leader).changing, "after {steps} steps");
    }
}

#[test]
fn a_new_disk_that_caught_up_from_a_deposed_leader_commits_nothing() {
    let mut ensemble = Ensemble::settled(3);
    let (old, rest) = (ensemble.leader().unwrap(), ensemble.followers());
    ensemble.cut(old, rest[1]);
    ensemble.wipe(rest[0]);
    ensemble.start(rest[0]);
    ensemble.wait(FAILURE_TIMEOUT_MS / 2);
    assert!(ensemble.status(old).followers.iter().any(|follower| follower.id == rest[0] && follower.caught_up));

    ensemble.propose(old, "uncommitted");
    assert!(ensemble.delivered(old).is_empty());
}

#[test]
fn the_membership_follows_the_members_files_once_they_agree() {
    let mut ensemble = Ensemble::settled_with(3, |settings| settings.static_membership = true);
    let restart_with_five = |ensemble: &mut Ensemble, id| {
        ensemble.kill(id);
        let settings = &mut ensemble.member(id).settings;
        (settings.founding, settings.static_membership) = (Founding::Unanimous, true);
        settings.file = membership(1..=5).into();
        ensemble.start(id);
        ensemble.await_leader()
    };
    for id in [4, 5] {
        let joiner = ensemble.add_joiner(id);
        restart_with_five(&mut ensemble, joiner);
    }
    restart_with_five(&mut ensemble, MemberId(1));
    let leader = restart_with_five(&mut ensemble, MemberId(2));
    assert_eq!(members(&ensemble, leader), [1, 2, 3]);

    let leader = restart_with_five(&mut ensemble, MemberId(3));
    assert_eq!(members(&ensemble, leader), [1, 2, 3, 4, 5]);
}
