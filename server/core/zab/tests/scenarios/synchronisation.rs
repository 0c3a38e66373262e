use quorate_zab::{Epoch, Event, MemberId, Notice, SyncMethod};

use crate::ensemble::Ensemble;

fn synchronised(member: MemberId, method: SyncMethod) -> Event {
    Event::Notice(Notice::Synchronising { member, method })
}

#[test]
fn nothing_is_delivered_until_a_quorum_has_synced_it() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, rest) = (ensemble.leader().unwrap(), ensemble.followers());
    ensemble.member(rest[0]).stalled = true;
    ensemble.member(rest[1]).stalled = true;
    ensemble.propose(rest[0], "write");
    assert!(ensemble.delivered(leader).is_empty());

    ensemble.member(rest[1]).stalled = false;
    ensemble.run();
    assert_eq!(ensemble.delivered(leader), ["write"]);
    assert_eq!(ensemble.delivered(rest[0]), ["write"], "its own disk need not have it");
}

#[test]
fn a_proposal_that_only_the_old_leader_logged_is_dropped() {
    let mut ensemble = Ensemble::settled(3);
    let old = ensemble.leader().unwrap();
    ensemble.isolate(old);
    ensemble.propose(old, "lost");

    let new = ensemble.await_leader();
    ensemble.propose(new, "kept");
    ensemble.heal();

    assert_eq!(ensemble.delivered(old), ["kept"]);
    assert!(ensemble.saw(new, &synchronised(old, SyncMethod::Trunc)));
}

#[test]
fn a_follower_behind_the_cache_is_sent_entries_from_disk() {
    let mut ensemble = Ensemble::settled_with(3, |settings| (settings.cache_bytes, settings.window_bytes) = (0, 200));
    let (leader, absent) = (ensemble.leader().unwrap(), ensemble.followers()[0]);
    ensemble.kill(absent);
    (0..20).for_each(|number| ensemble.propose(leader, &number.to_string()));
    ensemble.start(absent);
    ensemble.await_leader();

    assert_eq!(ensemble.delivered(absent).len(), 20);
    assert!(!ensemble.saw(leader, &synchronised(absent, SyncMethod::Snap)));
}

#[test]
fn a_follower_behind_a_purge_gets_the_snapshot_and_then_the_log() {
    let mut ensemble = Ensemble::settled_with(3, |settings| settings.cache_bytes = 0);
    let (leader, absent) = (ensemble.leader().unwrap(), ensemble.followers()[0]);
    ensemble.kill(absent);
    ensemble.propose(leader, "in the snapshot");
    ensemble.compact(leader);
    ensemble.propose(leader, "in the log");
    ensemble.start(absent);
    ensemble.await_leader();

    assert_eq!(ensemble.delivered(absent), ["in the snapshot", "in the log"]);
    assert!(ensemble.saw(leader, &synchronised(absent, SyncMethod::Snap)));
}

#[test]
fn a_tail_from_before_the_leaders_snapshot_is_replaced_and_not_truncated() {
    let mut ensemble = Ensemble::settled(3);
    let (old, rest) = (ensemble.leader().unwrap(), ensemble.followers());
    ensemble.propose(old, "kept");
    ensemble.isolate(old);
    ensemble.propose(old, "lost");
    ensemble.await_leader();
    for id in rest {
        ensemble.compact(id);
        ensemble.kill(id);
        ensemble.start(id);
    }
    let new = ensemble.await_leader();
    ensemble.heal();

    assert_eq!(ensemble.delivered(old), ["kept"]);
    assert!(ensemble.saw(new, &synchronised(old, SyncMethod::Snap)));
}

#[test]
fn at_no_point_of_a_synchronisation_is_the_epoch_on_disk_ahead_of_the_log() {
    let mut ensemble = Ensemble::settled(3);
    let (old, rest) = (ensemble.leader().unwrap(), ensemble.followers());
    ensemble.kill(rest[0]);
    ensemble.propose(old, "history");
    ensemble.kill(old);
    ensemble.start(rest[0]);
    ensemble.now = ensemble.now + 100;

    while ensemble.step() {
        let disk = &ensemble.members[&rest[0]].disk;
        assert!(disk.epochs.current <= disk.last().epoch());
        let (current, established) = (disk.epochs.current, ensemble.leader().is_some());
        assert!(!established || current == Epoch(2));
    }
    assert_eq!(ensemble.delivered(rest[0]), ["history"]);
}

#[test]
fn a_new_epoch_begins_before_the_counter_runs_out() {
    let mut ensemble = Ensemble::settled_with(3, |settings| settings.last_counter = 4);
    let leader = ensemble.leader().unwrap();
    for number in 0..10 {
        ensemble.propose(leader, &number.to_string());
    }

    assert_eq!(ensemble.leader(), Some(leader));
    assert_eq!(ensemble.delivered(leader).len(), 10);
    assert!(ensemble.member(leader).disk.log.iter().all(|entry| entry.zxid.counter() <= 4));
}
