use quorate_zab::{Checkpoint, Epoch, Founding, MemberId, MemberSet, Phase, Refusal, Role, Stall, Zxid};

use crate::ensemble::{Ensemble, FAILURE_TIMEOUT_MS, membership};

const A: MemberId = MemberId(1);
const B: MemberId = MemberId(2);
const C: MemberId = MemberId(3);

/// A misses the write and B is wiped. Both run again, and C is down.
fn leave_a_write_on_c_alone(ensemble: &mut Ensemble) {
    ensemble.kill(A);
    let leader = ensemble.await_leader();
    ensemble.propose(leader, "acknowledged");
    ensemble.kill(C);
    ensemble.wipe(B);

    ensemble.start(A);
    ensemble.start(B);
}

fn assert_the_others_wait_for_c(ensemble: &mut Ensemble) {
    ensemble.wait(10 * FAILURE_TIMEOUT_MS);
    assert_eq!(ensemble.leader(), None);

    ensemble.start(C);
    ensemble.await_leader();
    for id in [A, B, C] {
        assert_eq!(ensemble.delivered(id), ["acknowledged"]);
    }
}

#[test]
fn founding_waits_for_every_listed_voter_and_says_so() {
    let mut ensemble = Ensemble::new(3, |_| {});
    ensemble.start(A);
    ensemble.start(B);
    ensemble.wait(10 * FAILURE_TIMEOUT_MS);
    assert_eq!(
        (ensemble.leader(), ensemble.zab(A).stall()),
        (None, Stall::Unfounded { absent: MemberSet([C].into()) })
    );

    ensemble.start(C);
    ensemble.await_leader();
}

#[test]
fn nobody_founds_beside_a_member_whose_data_was_lost() {
    let mut ensemble = Ensemble::new(3, |_| {});
    ensemble.member(A).disk.identity.lost_data = true;
    ensemble.start_all();
    ensemble.wait(10 * FAILURE_TIMEOUT_MS);
    assert_eq!((ensemble.leader(), ensemble.zab(B).stall()), (None, Stall::NoData));
}

#[test]
fn a_majority_founds_if_told_to_and_a_latecomer_is_admitted() {
    let mut ensemble = Ensemble::new(3, |settings| settings.founding = Founding::Majority);
    ensemble.start(A);
    ensemble.start(B);
    ensemble.await_leader();
    ensemble.start(C);
    let leader = ensemble.await_leader();
    ensemble.kill(leader);

    assert_ne!(ensemble.await_leader(), leader);
}

#[test]
fn a_crash_at_any_point_of_founding_ends_in_one_ensemble() {
    for (steps, victim) in (0..25).flat_map(|steps| [A, B, C].map(|victim| (steps, victim))) {
        let mut ensemble = Ensemble::new(3, |settings| settings.founding = Founding::Majority);
        ensemble.start_all();
        for _ in 0..steps {
            ensemble.step();
        }
        ensemble.kill(victim);
        let leader = ensemble.await_leader();
        ensemble.propose(leader, "first");
        ensemble.start(victim);
        ensemble.await_leader();

        assert_eq!(ensemble.delivered(victim), ["first"], "member {victim} killed after {steps} steps");
    }
}

#[test]
fn a_founding_that_others_may_have_completed_is_not_begun_again_on_new_disks() {
    let mut ensemble = Ensemble::new(3, |settings| settings.founding = Founding::Explicit);
    ensemble.start_all();
    ensemble.wait(200);
    ensemble.zab(A).found(membership(1..=3)).unwrap();
    while [A, B, C].iter().any(|id| ensemble.member(*id).disk.last() == Zxid::ZERO) {
        assert!(ensemble.step());
    }
    leave_a_write_on_c_alone(&mut ensemble);
    ensemble.zab(A).found(membership(1..=3)).unwrap();

    assert_the_others_wait_for_c(&mut ensemble);
}

#[test]
fn a_member_that_cannot_lead_logs_no_founding_before_a_quorum_has() {
    let (voters, observer) = ([A, B, C], MemberId(4));
    let mut declared = membership(1..=4);
    declared.members.get_mut(&observer).unwrap().role = Role::Observer;
    let mut ensemble = Ensemble::new(4, |settings| settings.file = declared.clone().into());
    ensemble.start_all();
    while voters.iter().all(|id| ensemble.status(*id).last == Zxid::ZERO) {
        assert!(ensemble.step());
    }
    voters.iter().for_each(|id| ensemble.member(*id).stalled = true);
    ensemble.run();
    assert_eq!(ensemble.status(observer).last, Zxid::ZERO);

    voters.iter().for_each(|id| ensemble.member(*id).stalled = false);
    ensemble.run();
    assert_eq!(ensemble.status(observer).phase, Phase::Broadcast);
}

#[test]
fn a_wiped_member_does_not_help_a_stale_one_to_win() {
    let mut ensemble = Ensemble::settled(3);
    leave_a_write_on_c_alone(&mut ensemble);

    assert_the_others_wait_for_c(&mut ensemble);
    assert!(ensemble.status(A).configuration.unwrap().has_voter(B, ensemble.status(B).disk));
}

#[test]
fn two_wiped_members_that_reach_a_third_do_not_found_an_ensemble() {
    let mut ensemble = Ensemble::settled(3);
    for id in [B, C] {
        ensemble.wipe(id);
        ensemble.start(id);
    }
    ensemble.wait(10 * FAILURE_TIMEOUT_MS);

    assert_eq!((ensemble.leader(), ensemble.status(B).ensemble), (None, None));
}

#[test]
fn a_member_of_another_ensemble_is_refused_and_keeps_its_data() {
    let mut ensemble = Ensemble::settled_with(3, |settings| settings.founding = Founding::Majority);
    ensemble.propose(A, "old");
    ensemble.propose(A, "older");
    ensemble.kill(A);
    ensemble.wipe(B);
    ensemble.wipe(C);
    ensemble.start(B);
    ensemble.start(C);
    ensemble.await_leader();
    let log = ensemble.member(A).disk.log.clone();
    ensemble.start(A);
    ensemble.await_leader();

    assert_eq!(ensemble.member(A).disk.log, log);
    assert_eq!((ensemble.status(A).phase, ensemble.status(A).foreign.len()), (Phase::Election, 2));
}

#[test]
fn explicit_founding_waits_for_the_call_and_takes_it_once() {
    let mut ensemble = Ensemble::new(3, |settings| settings.founding = Founding::Explicit);
    ensemble.start_all();
    ensemble.wait(5 * FAILURE_TIMEOUT_MS);
    assert_eq!(ensemble.leader(), None);

    assert_eq!(ensemble.zab(A).found(membership(2..=3)), Err(Refusal::NotVoter));
    ensemble.zab(A).found(membership(1..=3)).unwrap();
    ensemble.await_leader();
    assert_eq!(ensemble.status(C).phase, Phase::Broadcast);

    ensemble.wipe(C);
    ensemble.start(C);
    ensemble.wait(200);
    assert_eq!(ensemble.zab(C).found(membership(1..=3)), Err(Refusal::Founded));
}

#[test]
fn empty_members_that_hear_of_imported_data_let_its_holder_found() {
    let mut ensemble = Ensemble::new(3, |_| {});
    let checkpoint = Checkpoint { zxid: Zxid::new(Epoch(1000), 0), configuration: None };
    ensemble.member(A).disk.snapshot = (checkpoint, vec!["imported".to_owned()]);
    ensemble.start_all();
    // The empty two may exchange any number of ballots before A's next one.
    ensemble.step();
    ensemble.step();
    while ensemble.run_iteration(B) | ensemble.run_iteration(C) {}
    ensemble.await_leader();

    for id in [A, B, C] {
        assert_eq!(ensemble.delivered(id), ["imported"]);
    }
}
