use bytes::Bytes;
use quorate_zab::Event;

use crate::ensemble::Ensemble;

#[test]
fn a_barrier_brings_its_note_to_the_leader_and_waits_for_what_was_proposed() {
    let mut ensemble = Ensemble::settled(5);
    let (leader, rest) = (ensemble.leader().unwrap(), ensemble.followers());
    let slow = rest[0];
    rest[..3].iter().for_each(|id| ensemble.member(*id).stalled = true);
    ensemble.propose(leader, "not yet committed");
    ensemble.zab(slow).barrier(7, Bytes::from("sessions"));
    ensemble.run();
    assert!(ensemble.saw(leader, &Event::BarrierNote(Bytes::from("sessions"))));
    assert!(!ensemble.saw(slow, &Event::Barrier(7)));
    assert_eq!(ensemble.zab(slow).confirmed_barrier(), Some(7));

    ensemble.member(rest[1]).stalled = false;
    ensemble.run();
    assert!(ensemble.saw(slow, &Event::Barrier(7)));
}

#[test]
fn a_leader_cut_off_with_a_minority_passes_no_barrier() {
    let mut ensemble = Ensemble::settled(5);
    let (old, rest) = (ensemble.leader().unwrap(), ensemble.followers());
    for other in &rest[1..] {
        ensemble.cut(old, *other);
        ensemble.cut(rest[0], *other);
    }
    ensemble.zab(old).barrier(1, Bytes::new());
    ensemble.zab(rest[0]).barrier(2, Bytes::new());
    ensemble.await_leader();
    ensemble.heal();

    assert!(!ensemble.saw(old, &Event::Barrier(1)));
    assert!(!ensemble.saw(rest[0], &Event::Barrier(2)));
}
