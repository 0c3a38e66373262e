use std::collections::BTreeSet;

use quorate_admin::Role;

use super::model::{BAD, OLD, World};
use super::{Restore, Step, Wait};

impl World {
    fn restarted(&self) -> Vec<u64> {
        let restart = |step: &Step| if let Step::Restart(id) | Step::Repair(id) = step { Some(*id) } else { None };
        self.taken.iter().filter_map(restart).collect()
    }

    fn of_the_old_release() -> Self {
        let mut world = Self::new(3, &[]);
        (world.goal.revision, world.goal.observers) = (OLD.into(), 1);
        assert_eq!((world.run(), world.level()), (Step::Idle, 1));
        world.taken.clear();
        world
    }

    fn level(&self) -> u16 {
        self.ensemble.as_ref().unwrap().level
    }

    fn approve(&mut self) {
        self.goal.approval = Some(self.offer().unwrap().approval);
    }
}

#[test]
fn voters_are_dealt_to_the_zones_in_order() {
    for (voters, zones, expected) in [
        (3, &["a", "b"][..], [2, 1, 0]),
        (5, &["a", "b"], [3, 2, 0]),
        (7, &["b", "a"], [3, 4, 0]),
        (5, &["a", "b", "c"], [2, 2, 1]),
        (3, &["c"], [0, 0, 3]),
        (3, &[], [1, 1, 1]),
    ] {
        assert_eq!(World::settled(voters, zones).voters_by_zone(), expected, "{voters} in {zones:?}");
    }
}

#[test]
fn scaling_restarts_nobody() {
    let mut world = World::settled(1, &[]);
    for voters in [3, 7, 5, 1] {
        world.goal.voters = voters;
        assert_eq!((world.run(), world.seated(Role::Voter).len()), (Step::Idle, voters));
    }
    assert!(world.restarted().is_empty());
}

#[test]
fn an_upgrade_takes_the_leader_last_and_changes_leader_once() {
    let mut world = World::settled(5, &[]);
    let (leader, epoch) = (world.leader(), world.ensemble.as_ref().unwrap().epoch);

    world.goal.revision = "second".into();

    assert_eq!(world.run(), Step::Idle);
    assert_eq!((world.restarted().len(), world.restarted().pop()), (5, leader));
    assert_eq!(world.ensemble.unwrap().epoch, epoch + 1);
}

#[test]
fn a_bad_image_costs_one_member_and_reverting_restarts_only_that_one() {
    let mut world = World::settled(3, &[]);

    world.goal.revision = BAD.into();
    let Step::Wait(Wait::OnTrial(victim)) = world.run() else { panic!("it is not reported") };
    world.goal.revision = "first".into();

    assert_eq!((world.run(), world.restarted()), (Step::Idle, vec![victim, victim]));
}

#[test]
fn an_upgrade_raises_no_level_unasked_and_can_be_reverted() {
    for feature_level in [None, Some(1)] {
        let mut world = World::of_the_old_release();
        world.goal.feature_level = feature_level;
        for revision in ["new", OLD] {
            world.goal.revision = revision.into();
            assert_eq!((world.run(), world.level()), (Step::Idle, 1));
        }
        assert_eq!(world.restarted().len(), 8);
    }
}

#[test]
fn the_level_rises_only_once_every_member_works_with_the_new_release() {
    let mut world = World::of_the_old_release();
    (world.goal.revision, world.goal.feature_level) = ("new".into(), Some(2));
    world.machine(4).is_down = true;
    assert_eq!((world.run(), world.level()), (Step::Wait(Wait::OnTrial(4)), 1));

    world.machine(4).is_down = false;

    assert_eq!((world.run(), world.level()), (Step::Idle, 2));
    assert!(matches!(world.taken.last(), Some(Step::RaiseLevel { level: 2, .. })));
}

#[test]
fn a_level_that_the_image_does_not_speak_is_reported() {
    let mut world = World::of_the_old_release();

    world.goal.feature_level = Some(2);

    assert_eq!(world.run(), Step::Wait(Wait::LevelNotSpoken { member: 1, highest: 1, wanted: 2 }));
}

#[test]
fn going_back_to_a_lower_level_restarts_nobody() {
    let mut world = World::settled(3, &[]);

    (world.goal.revision, world.goal.feature_level) = (OLD.into(), Some(1));

    assert_eq!(world.run(), Step::Wait(Wait::LevelCannotFall { current: 2, wanted: 1 }));
    assert_eq!(world.taken, []);
}

#[test]
fn copies_of_every_volume_are_an_election_and_no_lost_quorum() {
    let mut world = World::settled(3, &[]);
    (1..=3).for_each(|id| world.machine(id).disk.is_doubtful = true);
    world.elect();

    assert_eq!((world.plan(), world.offer()), (Step::Wait(Wait::Electing), None));
}

#[test]
fn shrinking_while_quorum_is_lost_does_nothing() {
    let mut world = World::settled(5, &[]);
    (1..=3).for_each(|id| world.machine(id).is_down = true);
    world.goal.voters = 1;

    assert_eq!(world.run(), Step::Wait(Wait::QuorumLost { able: 2, voters: 5 }));
    assert_eq!(world.taken, []);
}

#[test]
fn wiped_volumes_found_nothing_even_if_the_record_is_lost_too() {
    let mut world = World::settled(3, &[]);
    (1..=3).for_each(|id| world.wipe(id));
    world.record = None;

    assert_eq!(world.run(), Step::Wait(Wait::DataLost));
}

#[test]
fn a_recovery_waits_for_its_own_approval_and_keeps_the_lost_volumes() {
    let mut world = World::settled(5, &["a", "b"]);
    [1, 3, 5].into_iter().for_each(|id| world.machine(id).is_down = true);
    world.goal.approval = Some("an earlier one".into());
    assert!(matches!(world.run(), Step::Wait(Wait::QuorumLost { .. })) && world.taken.is_empty());

    world.approve();

    assert_eq!(world.run(), Step::Idle);
    assert_eq!(world.seated(Role::Voter), BTreeSet::from([2, 4, 6, 7, 8]));
    assert!([1, 3, 5].iter().all(|id| world.machines[id].claim.as_ref().unwrap().abandoned));
}

#[test]
fn a_recovery_stops_the_members_whose_disks_may_mend() {
    let mut world = World::settled(3, &[]);
    (1..=2).for_each(|id| world.machine(id).disk.is_failing = true);
    world.run();
    assert_eq!(world.offer().unwrap().lost, BTreeSet::from([1, 2]));

    world.approve();

    assert_eq!((world.run(), world.seated(Role::Voter)), (Step::Idle, BTreeSet::from([3, 4, 5])));
}

#[test]
fn torn_logs_and_a_dead_member_are_a_lost_quorum_and_no_election() {
    let mut world = World::settled(5, &[]);
    (1..=2).for_each(|id| world.machine(id).disk.is_doubtful = true);
    world.machine(3).is_down = true;
    assert_eq!(world.run(), Step::Wait(Wait::QuorumLost { able: 2, voters: 5 }));

    world.approve();

    assert_eq!(world.run(), Step::Idle);
}

#[test]
fn a_restore_fills_one_volume_first_and_never_runs_again() {
    let mut world = World::new(3, &[]);
    world.goal.restores = true;
    assert_eq!((world.run(), world.machines.len()), (Step::Wait(Wait::Restoring(1)), 1));

    (world.restore, world.machine(1).disk.zxid) = (Some(Restore::Done), 7);
    assert_eq!((world.run(), world.restore), (Step::Idle, None));

    world.wipe(1);
    (world.record, world.goal.was_founded) = (None, false);
    assert_eq!(world.run(), Step::Idle);
    assert_eq!(world.taken.iter().filter(|step| matches!(step, Step::Restore(_))).count(), 1);
}

#[test]
fn a_restore_that_left_no_data_founds_nothing() {
    let mut world = World::new(3, &[]);
    world.goal.restores = true;
    world.run();

    world.restore = Some(Restore::Done);

    assert_eq!(world.run(), Step::Wait(Wait::NotRestored));
}
