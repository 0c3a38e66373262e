use bytes::Bytes;
use quorate_zab::{Epoch, MemberId, Refusal};

use crate::ensemble::{Ensemble, FAILURE_TIMEOUT_MS, membership};

#[test]
fn the_named_transferee_leads_next_with_all_that_was_proposed() {
    let mut ensemble = Ensemble::settled(5);
    let (old, transferee) = (ensemble.leader().unwrap(), ensemble.followers()[0]);
    ensemble.zab(old).propose(Bytes::from("in flight"));
    assert_eq!(ensemble.zab(old).hand_over(Some(transferee)), Ok(transferee));
    ensemble.run();

    assert_eq!((ensemble.leader(), ensemble.status(transferee).epoch), (Some(transferee), Some(Epoch(2))));
    assert_eq!(ensemble.delivered(transferee), ["in flight"]);
}

#[test]
fn a_handover_to_a_member_that_cannot_keep_up_is_abandoned() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, transferee) = (ensemble.leader().unwrap(), ensemble.followers()[0]);
    ensemble.member(transferee).stalled = true;
    ensemble.propose(leader, "before");
    ensemble.zab(leader).hand_over(Some(transferee)).unwrap();
    ensemble.propose(leader, "held");
    assert_eq!(ensemble.delivered(leader), ["before"]);

    assert_eq!(ensemble.await_leader(), leader);
    assert_eq!(ensemble.delivered(leader), ["before", "held"]);
    assert_eq!(ensemble.zab(leader).hand_over(Some(transferee)), Err(Refusal::NoTransferee));
}

#[test]
fn a_stopping_leader_hands_over_and_follows() {
    let mut ensemble = Ensemble::settled(3);
    let old = ensemble.leader().unwrap();
    ensemble.zab(old).prepare_to_stop();
    ensemble.run();
    ensemble.propose(old, "accepted before the stop");

    assert!(ensemble.leader().is_some_and(|new| new != old));
    assert_eq!(ensemble.delivered(old), ["accepted before the stop"]);
}

#[test]
fn leadership_returns_to_a_preferred_member_but_respects_a_handover_for_a_while() {
    let (preferred, other) = (MemberId(1), MemberId(2));
    let mut ensemble = Ensemble::settled(3);
    let mut wanted = membership(1..=3);
    wanted.preferred.insert(preferred);
    let first = ensemble.leader().unwrap();
    ensemble.zab(first).reconfigure(wanted, Bytes::new()).unwrap();
    assert_eq!(ensemble.await_leader(), preferred);

    ensemble.zab(preferred).hand_over(Some(other)).unwrap();
    assert_eq!(ensemble.await_leader(), other);
    ensemble.wait(60 * FAILURE_TIMEOUT_MS);
    assert_eq!(ensemble.leader(), Some(preferred));
}
