use quorate_zab::{Epoch, Event, MemberId, Phase};

use crate::ensemble::{Ensemble, FAILURE_TIMEOUT_MS, standalone};

const A: MemberId = MemberId(1);
const B: MemberId = MemberId(2);
const C: MemberId = MemberId(3);

#[test]
fn a_standalone_member_leads_without_waiting() {
    let mut ensemble = Ensemble::new(1, |settings| settings.file = standalone().into());
    ensemble.start(A);
    ensemble.run();
    ensemble.propose(A, "alone");

    assert_eq!(ensemble.delivered(A), ["alone"]);
}

#[test]
fn a_killed_leader_is_replaced_by_the_highest_id_before_any_timer_fires() {
    let mut ensemble = Ensemble::settled(3);
    let (old, rest) = (ensemble.leader().unwrap(), ensemble.followers());
    ensemble.kill(old);
    ensemble.run();

    assert_eq!(ensemble.leader(), rest.last().copied());
}

#[test]
fn a_longer_history_beats_a_higher_id() {
    let mut ensemble = Ensemble::settled(3);
    let (old, rest) = (ensemble.leader().unwrap(), ensemble.followers());
    ensemble.kill(rest[1]);
    ensemble.propose(old, "kept");
    ensemble.kill(old);
    ensemble.start(rest[1]);

    assert_eq!(ensemble.await_leader(), rest[0]);
    assert_eq!(ensemble.delivered(rest[1]), ["kept"]);
}

#[test]
fn a_silent_leader_is_replaced_after_the_failure_timeout_and_steps_down_itself() {
    let mut ensemble = Ensemble::settled(3);
    let old = ensemble.leader().unwrap();
    ensemble.isolate(old);

    ensemble.wait(FAILURE_TIMEOUT_MS - 200);
    assert_eq!(ensemble.leader(), Some(old));
    ensemble.wait(400);
    assert!(ensemble.leader().is_some_and(|new| new != old));
    assert!(ensemble.saw(old, &Event::LeaderLost));
}

#[test]
fn a_member_that_cannot_hear_the_leader_does_not_depose_it() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, flaky) = (ensemble.leader().unwrap(), ensemble.followers()[0]);
    let epoch = ensemble.status(leader).epoch;
    for _ in 0..3 {
        ensemble.cut_one_way(leader, flaky);
        ensemble.wait(3 * FAILURE_TIMEOUT_MS);
        ensemble.heal();
    }

    assert_eq!(ensemble.status(leader).epoch, epoch);
    assert_eq!(ensemble.status(flaky).phase, Phase::Broadcast);
}

#[test]
fn a_member_with_the_best_log_that_reaches_no_quorum_does_not_block_the_election() {
    let mut ensemble = Ensemble::settled(5);
    let (old, rest) = (ensemble.leader().unwrap(), ensemble.followers());
    ensemble.isolate(old);
    ensemble.propose(old, "uncommitted");
    ensemble.heal_link(old, rest[0]);
    ensemble.kill(rest[3]);

    assert_ne!(ensemble.await_leader(), old);
}

#[test]
fn a_member_that_promised_a_later_epoch_is_brought_back_by_a_new_one() {
    let mut ensemble = Ensemble::settled(3);
    let stray = ensemble.followers()[0];
    ensemble.kill(stray);
    ensemble.member(stray).disk.epochs.accepted = Epoch(7);
    ensemble.start(stray);
    ensemble.await_leader();

    assert_eq!((ensemble.status(stray).phase, ensemble.status(stray).epoch), (Phase::Broadcast, Some(Epoch(8))));
}

#[test]
fn a_member_that_dropped_its_tail_counts_only_when_every_voter_is_reachable() {
    let mut ensemble = Ensemble::settled(3);
    ensemble.kill(A);
    let leader = ensemble.await_leader();
    ensemble.propose(leader, "acknowledged");
    ensemble.kill(B);
    ensemble.kill(C);
    let damaged = &mut ensemble.member(B).disk;
    damaged.log.pop();
    damaged.epochs.maybe_stale = true;

    ensemble.start(A);
    ensemble.start(B);
    ensemble.wait(5 * FAILURE_TIMEOUT_MS);
    assert_eq!(ensemble.leader(), None);

    ensemble.start(C);
    ensemble.await_leader();
    assert_eq!(ensemble.delivered(B), ["acknowledged"]);
    assert!(!ensemble.status(B).epochs.maybe_stale);
}

#[test]
fn a_power_loss_that_tears_every_log_still_recovers() {
    let mut ensemble = Ensemble::settled(3);
    ensemble.propose(A, "kept");
    for id in [A, B, C] {
        ensemble.kill(id);
        ensemble.member(id).disk.epochs.maybe_stale = true;
    }
    ensemble.start_all();
    ensemble.await_leader();

    assert_eq!(ensemble.delivered(A), ["kept"]);
}

#[test]
fn a_leader_whose_disk_hangs_steps_down() {
    let mut ensemble = Ensemble::settled(3);
    let old = ensemble.leader().unwrap();
    ensemble.member(old).stalled = true;
    ensemble.propose(old, "committed by the others");
    assert_eq!(ensemble.delivered(old), ["committed by the others"]);
    ensemble.wait(10 * FAILURE_TIMEOUT_MS);

    let new = ensemble.await_leader();
    assert_ne!(new, old);
    assert_eq!(ensemble.delivered(new), ["committed by the others"]);
}

#[test]
fn a_leader_whose_disk_hangs_steps_down_as_soon_as_it_can_apply_no_more() {
    let mut ensemble = Ensemble::settled_with(3, |settings| (settings.cache_bytes, settings.window_bytes) = (0, 200));
    let old = ensemble.leader().unwrap();
    ensemble.member(old).stalled = true;
    (0..5).for_each(|_| ensemble.propose(old, "write"));

    ensemble.wait(2 * FAILURE_TIMEOUT_MS);

    assert!(ensemble.leader().is_some_and(|new| new != old));
}
