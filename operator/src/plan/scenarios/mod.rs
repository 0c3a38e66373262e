//! The planner against the model, one situation to a test.

mod in_place;

use std::collections::BTreeSet;

use quorate_admin::Role;

use super::model::{BAD, OLD, World};
use super::{Restore, Step, Wait};

impl World {
    fn restarted(&self) -> Vec<u64> {
        let restart =
            |step: &Step| if let Step::Restart(id) | Step::RestartBroken(id) = step { Some(*id) } else { None };
        self.executed.iter().filter_map(restart).collect()
    }

    fn of_the_old_release() -> Self {
        let mut world = Self::new(3, &[]);
        (world.desired.revision, world.desired.observers) = (OLD.into(), 1);
        assert_eq!((world.run(), world.level()), (Step::Idle, 1));
        world.executed.clear();
        world
    }

    fn level(&self) -> u16 {
        self.ensemble.as_ref().unwrap().level
    }

    fn approve(&mut self) {
        self.desired.approval = Some(self.offer().unwrap().approval);
    }
}

#[test]
fn voters_are_assigned_to_the_zones_round_robin() {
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
        world.desired.voters = voters;
        assert_eq!((world.run(), world.configured(Role::Voter).len()), (Step::Idle, voters));
    }
    assert!(world.restarted().is_empty());
}

#[test]
fn members_that_wait_for_apache_are_founded_scaled_and_updated_like_any_others() {
    let mut world = World::new(3, &[]);
    world.is_detached = true;
    assert_eq!((world.run(), world.offer()), (Step::Idle, None));

    (world.desired.voters, world.desired.revision) = (5, "second".into());

    assert_eq!((world.run(), world.configured(Role::Voter).len()), (Step::Idle, 5));
    assert_eq!(world.executed.iter().filter(|step| matches!(step, Step::RestartUnready(_))).count(), 3);
    assert!(world.restarted().is_empty());
}

#[test]
fn an_upgrade_restarts_the_leader_last_and_changes_leader_once() {
    let mut world = World::settled(5, &[]);
    let (leader, epoch) = (world.leader(), world.ensemble.as_ref().unwrap().epoch);

    world.desired.revision = "second".into();

    assert_eq!(world.run(), Step::Idle);
    assert_eq!((world.restarted().len(), world.restarted().pop()), (5, leader));
    assert_eq!(world.ensemble.unwrap().epoch, epoch + 1);
}

#[test]
fn a_bad_image_costs_one_member_and_reverting_restarts_only_that_one() {
    let mut world = World::settled(3, &[]);

    world.desired.revision = BAD.into();
    let Step::Wait(Wait::RevisionUnproven(failed)) = world.run() else { panic!("it is not reported") };
    world.desired.revision = "first".into();

    assert_eq!((world.run(), world.restarted()), (Step::Idle, vec![failed, failed]));
}

#[test]
fn an_upgrade_raises_no_level_unasked_and_can_be_reverted() {
    for feature_level in [None, Some(1)] {
        let mut world = World::of_the_old_release();
        world.desired.feature_level = feature_level;
        for revision in ["new", OLD] {
            world.desired.revision = revision.into();
            assert_eq!((world.run(), world.level()), (Step::Idle, 1));
        }
        assert_eq!(world.restarted().len(), 8);
    }
}

#[test]
fn the_level_rises_only_once_every_member_works_with_the_new_release() {
    let mut world = World::of_the_old_release();
    (world.desired.revision, world.desired.feature_level) = ("new".into(), Some(2));
    world.machine(4).is_down = true;
    assert_eq!((world.run(), world.level()), (Step::Wait(Wait::RevisionUnproven(4)), 1));

    world.machine(4).is_down = false;

    assert_eq!((world.run(), world.level()), (Step::Idle, 2));
    assert!(matches!(world.executed.last(), Some(Step::RaiseLevel { level: 2, .. })));
}

#[test]
fn a_level_that_the_image_does_not_support_is_reported() {
    let mut world = World::of_the_old_release();

    world.desired.feature_level = Some(2);

    assert_eq!(world.run(), Step::Wait(Wait::LevelUnsupported { member: 1, highest: 1, wanted: 2 }));
}

#[test]
fn going_back_to_a_lower_level_restarts_nobody() {
    let mut world = World::settled(3, &[]);

    (world.desired.revision, world.desired.feature_level) = (OLD.into(), Some(1));

    assert_eq!(world.run(), Step::Wait(Wait::LevelCannotFall { current: 2, wanted: 1 }));
    assert_eq!(world.executed, []);
}

#[test]
fn copying_every_volume_causes_an_election_and_not_a_lost_quorum() {
    let mut world = World::settled(3, &[]);
    (1..=3).for_each(|id| world.machine(id).disk.maybe_stale = true);
    world.elect();

    assert_eq!((world.plan(), world.offer()), (Step::Wait(Wait::Electing), None));
}

#[test]
fn shrinking_while_quorum_is_lost_does_nothing() {
    let mut world = World::settled(5, &[]);
    (1..=3).for_each(|id| world.machine(id).is_down = true);
    world.desired.voters = 1;

    assert_eq!(world.run(), Step::Wait(Wait::QuorumLost { eligible: 2, voters: 5 }));
    assert_eq!(world.executed, []);
}

#[test]
fn no_ensemble_is_founded_on_wiped_volumes_even_if_the_record_is_lost_too() {
    let mut world = World::settled(3, &[]);
    (1..=3).for_each(|id| world.wipe(id));
    world.record = None;

    assert_eq!(world.run(), Step::Wait(Wait::DataLost));
}

#[test]
fn a_recovery_waits_for_its_own_approval_and_keeps_the_lost_volumes() {
    let mut world = World::settled(5, &["a", "b"]);
    [1, 3, 5].into_iter().for_each(|id| world.machine(id).is_down = true);
    world.desired.approval = Some("an earlier one".into());
    assert!(matches!(world.run(), Step::Wait(Wait::QuorumLost { .. })) && world.executed.is_empty());

    world.approve();

    assert_eq!(world.run(), Step::Idle);
    assert_eq!(world.configured(Role::Voter), BTreeSet::from([2, 4, 6, 7, 8]));
    assert!([1, 3, 5].iter().all(|id| world.machines[id].claim.as_ref().unwrap().abandoned));
}

#[test]
fn a_recovery_stops_the_members_whose_disks_may_work_again() {
    let mut world = World::settled(3, &[]);
    (1..=2).for_each(|id| world.machine(id).disk.is_failing = true);
    world.run();
    assert_eq!(world.offer().unwrap().lost, BTreeSet::from([1, 2]));

    world.approve();

    assert_eq!((world.run(), world.configured(Role::Voter)), (Step::Idle, BTreeSet::from([3, 4, 5])));
}

#[test]
fn torn_logs_and_a_dead_member_are_reported_as_a_lost_quorum() {
    let mut world = World::settled(5, &[]);
    (1..=2).for_each(|id| world.machine(id).disk.maybe_stale = true);
    world.machine(3).is_down = true;
    assert_eq!(world.run(), Step::Wait(Wait::QuorumLost { eligible: 2, voters: 5 }));

    world.approve();

    assert_eq!(world.run(), Step::Idle);
}

#[test]
fn a_restore_fills_one_volume_first_and_never_runs_again() {
    let mut world = World::new(3, &[]);
    world.desired.restores = true;
    assert_eq!((world.run(), world.machines.len()), (Step::Wait(Wait::Restoring(1)), 1));

    (world.restore, world.machine(1).disk.zxid) = (Some(Restore::Done), 7);
    assert_eq!((world.run(), world.restore), (Step::Idle, None));

    world.wipe(1);
    (world.record, world.desired.was_founded) = (None, false);
    assert_eq!(world.run(), Step::Idle);
    assert_eq!(world.executed.iter().filter(|step| matches!(step, Step::CreateRestoreJob(_))).count(), 1);
}

#[test]
fn no_ensemble_is_founded_after_a_restore_that_left_no_data() {
    let mut world = World::new(3, &[]);
    world.desired.restores = true;
    world.run();

    world.restore = Some(Restore::Done);

    assert_eq!(world.run(), Step::Wait(Wait::NotRestored));
}

#[test]
fn a_restores_sidecar_is_stopped_before_the_member_needs_the_volume() {
    let mut world = World::new(3, &[]);
    world.desired.restores = true;
    world.run();

    (world.restore, world.machine(1).disk.zxid) = (Some(Restore::HeldBySidecar), 7);

    assert_eq!((world.plan(), world.run()), (Step::StopRestoreJob, Step::Idle));
}

#[test]
fn a_copy_waits_for_its_volumes_to_be_filled_and_for_every_member() {
    let mut world = World::settled(3, &[]);
    let original = world.ensemble.clone().unwrap().id;
    world.copy(true);
    world.has_copied_certificate = false;
    world.machine(2).pod.as_mut().unwrap().initializing = true;
    assert_eq!(world.run(), Step::Wait(Wait::Copying(2)));

    world.machine(2).pod.as_mut().unwrap().initializing = false;
    world.machine(3).is_down = true;
    assert_eq!(world.run(), Step::Wait(Wait::Copying(3)));
    assert_eq!(world.offer().unwrap().lost, BTreeSet::from([3]));

    world.machine(3).is_down = false;
    assert_eq!(world.run(), Step::Idle);
    assert_ne!(world.ensemble.unwrap().id, original);
}

#[test]
fn a_dark_zone_leaves_the_service_and_nothing_else_is_done() {
    let mut world = World::settled(5, &["a", "b"]);
    [2, 4].into_iter().for_each(|id| world.darken(id));
    assert!(world.is_endpoint(2));

    world.probe(&[]);

    assert_eq!((1..=5).filter(|id| world.is_endpoint(*id)).collect::<Vec<_>>(), [1, 3, 5]);
    assert_eq!((world.run(), world.executed), (Step::Wait(Wait::MemberNotReady(2)), vec![]));
}

#[test]
fn voters_leave_a_zone_that_holds_the_quorum_as_other_zones_get_nodes() {
    for absent in [&["b", "c"][..], &["a", "b", "c"]] {
        let mut world = World::new(3, &[]);
        world.absent_zones = absent.iter().copied().collect();
        assert_eq!((world.run(), world.voters_by_zone()), (Step::Idle, vec![3, 0, 0]));

        world.absent_zones = ["c"].into();
        assert_eq!((world.run(), world.voters_by_zone()), (Step::Idle, vec![2, 1, 0]));
        world.absent_zones.clear();
        assert_eq!((world.run(), world.voters_by_zone()), (Step::Idle, vec![1, 1, 1]));
        assert!(world.restarted().is_empty());
    }
}

#[test]
fn a_zone_with_no_room_is_given_up_until_the_next_roll() {
    let mut world = World::new(3, &[]);
    world.full_zone = Some("c");
    assert_eq!((world.run(), world.voters_by_zone()), (Step::Idle, vec![2, 1, 0]));

    (world.full_zone, world.desired.revision) = (None, "second".into());

    assert_eq!((world.run(), world.voters_by_zone()), (Step::Idle, vec![1, 1, 1]));
}

#[test]
fn members_follow_volumes_that_were_bound_in_another_zone() {
    for zones in [&[][..], &["a", "b", "c"]] {
        let mut world = World::new(3, zones);
        world.binding_zone = Some("b");

        assert_eq!((world.run(), world.voters_by_zone()), (Step::Idle, vec![0, 3, 0]));
        assert_eq!(world.record.unwrap().last_id, 3);
    }
}
