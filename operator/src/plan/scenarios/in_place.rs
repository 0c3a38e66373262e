//! Restarts in place, and where clients go when a pod must be replaced.

use std::collections::BTreeSet;

use crate::plan::input::Keeper;
use crate::plan::model::World;
use crate::plan::model::in_place::{CRASHING, FIRST_RELEASE, INVALID, MISSING};
use crate::plan::{Step, Wait};

impl World {
    fn restarted_in_place(&self) -> Vec<u64> {
        let mut members: Vec<_> = (self.executed.iter())
            .filter_map(
                |step| if let Step::RestartContainer(id) | Step::RestartProcess(id) = step { Some(*id) } else { None },
            )
            .collect();
        members.dedup();
        members
    }

    fn set_image(&mut self, image: &str) {
        self.edit(|world| world.desired.image = image.into());
    }

    fn set_settings(&mut self, settings: &str) {
        self.edit(|world| world.settings = settings.into());
    }

    /// Executes every step up to the first that is wanted, and returns that one unexecuted.
    fn run_until(&mut self, is_wanted: fn(&Step) -> bool) -> Step {
        for _ in 0..100 {
            self.tick();
            let step = self.plan();
            if is_wanted(&step) {
                return step;
            }
            self.take(step);
        }
        panic!("the step never came: {:#?}", self.executed);
    }

    fn take(&mut self, step: Step) {
        step.calls().into_iter().for_each(|call| self.execute_checked(call));
        self.executed.push(step);
    }

    fn runs_everywhere(&self, image: &str, settings: &str) -> bool {
        let mut containers = self.machines.values().map(|machine| &machine.container);
        containers.all(|container| container.image == image && container.settings.as_deref() == Some(settings))
    }
}

#[test]
fn a_new_image_or_new_settings_replace_no_pod_and_reach_the_leader_last() {
    for (image, settings) in [("new", ""), ("", "new"), ("new", "new")] {
        let mut world = World::with_keepers(5);
        let (leader, epoch) = (world.leader(), world.ensemble.as_ref().unwrap().epoch);

        world.set_image(image);
        world.set_settings(settings);

        assert_eq!((world.run(), world.restarted()), (Step::Idle, vec![]));
        assert_eq!((world.restarted_in_place().len(), world.restarted_in_place().pop()), (5, leader));
        assert!(world.runs_everywhere(image, settings) && world.image_check.is_none());
        assert_eq!(world.ensemble.unwrap().epoch, epoch + 1);
    }
}

#[test]
fn an_image_that_does_not_run_stops_nobody_and_is_not_given_to_a_member_that_is_down() {
    let mut world = World::with_keepers(3);
    world.set_image(MISSING);
    assert_eq!(world.run(), Step::Wait(Wait::ImageFails(1)));

    assert!(world.drain(1));
    assert_eq!(world.run(), Step::Wait(Wait::ImageFails(1)));
    world.set_image("");

    assert_eq!((world.run(), world.restarted(), world.restarted_in_place()), (Step::Idle, vec![], vec![]));
}

#[test]
fn an_image_that_runs_but_cannot_serve_costs_one_member_until_it_is_reverted() {
    let mut world = World::with_keepers(3);
    world.set_image(CRASHING);
    assert_eq!((world.run(), world.restarted()), (Step::Wait(Wait::RevisionUnproven(1)), vec![]));

    world.set_image("");

    assert_eq!((world.run(), world.restarted(), world.restarted_in_place()), (Step::Idle, vec![1], vec![1]));
}

#[test]
fn settings_that_a_member_refuses_stop_nobody_and_hold_up_no_drain() {
    let mut world = World::with_keepers(3);
    world.set_settings(INVALID);
    for _ in 0..5 {
        let step = world.run_until(|_| true);
        assert_eq!(step, Step::RestartProcess(1));
        world.take(step);
        assert_eq!(world.eligible().len(), 3);
    }
    assert!(world.reservations.is_empty());

    world.set_settings("");

    assert_eq!((world.run(), world.restarted(), world.restarted_in_place()), (Step::Idle, vec![], vec![1]));
}

#[test]
fn a_container_that_starts_before_its_file_is_refreshed_is_restarted_again() {
    let mut world = World::with_keepers(3);
    world.are_files_late = true;
    world.set_image("new");
    world.set_settings("new");
    assert_eq!(world.run_until(|step| matches!(step, Step::RestartProcess(_))), Step::RestartProcess(1));

    world.are_files_late = false;

    assert_eq!((world.run(), world.restarted_in_place()), (Step::Idle, vec![1, 2, 3]));
    assert!(world.runs_everywhere("new", "new"));
}

#[test]
fn a_drain_waits_for_a_restart_in_place_and_no_longer() {
    let mut world = World::with_keepers(3);
    world.set_image("new");
    let restart = world.run_until(|step| matches!(step, Step::RestartContainer(_)));
    world.take(restart);
    assert!(world.serves(1) && !world.drain(2));

    let finish = world.run_until(|step| matches!(step, Step::FinishRestart(_)));
    assert!(!world.drain(2));
    world.take(finish);

    assert!(world.drain(2));
}

#[test]
fn a_restart_in_place_gives_way_to_a_drain_that_came_after_the_observation() {
    let mut world = World::with_keepers(3);
    world.set_image("new");
    let restart = world.run_until(|step| matches!(step, Step::RestartContainer(_)));

    assert!(world.drain(2));
    restart.calls().into_iter().for_each(|call| world.execute(call));

    assert_eq!(world.machine(1).pod.as_ref().unwrap().image, "");
    assert_eq!(world.run(), Step::Idle);
}

#[test]
fn a_keeper_is_started_once_and_again_only_after_it_has_died() {
    let mut world = World::with_keepers(3);
    for image in ["second", "third"] {
        world.set_image(image);
        world.run();
    }
    world.machine(2).pod.as_mut().unwrap().keeper = Keeper::Absent;
    world.set_image("fourth");

    assert_eq!((world.run(), world.restarted()), (Step::Idle, vec![]));
    assert_eq!(world.executed.iter().filter(|step| matches!(step, Step::StartKeeper(_))).count(), 4);
}

#[test]
fn pods_are_replaced_where_no_keeper_may_run() {
    let mut world = World::with_keepers(3);
    world.refuses_keepers = true;

    world.set_image("new");

    assert_eq!((world.run(), world.restarted(), world.restarted_in_place()), (Step::Idle, vec![1, 2, 3], vec![]));
}

#[test]
fn pods_are_replaced_on_the_way_to_and_from_the_first_release() {
    let mut world = World::with_keepers(3);
    for image in [FIRST_RELEASE, "new"] {
        world.set_image(image);
        assert_eq!(world.run(), Step::Idle);
    }
    assert_eq!((world.restarted().len(), world.restarted_in_place()), (6, vec![]));
}

#[test]
fn pods_of_an_earlier_operator_are_replaced_once() {
    let mut world = World::settled(3, &[]);
    world.desired.layout = "first".into();
    assert_eq!((world.run(), world.executed.len()), (Step::Idle, 0));

    for image in ["second", "third"] {
        world.set_image(image);
        assert_eq!(world.run(), Step::Idle);
    }

    assert_eq!((world.restarted().len(), world.restarted_in_place().len()), (3, 3));
}

#[test]
fn the_clients_of_a_replaced_pod_are_kept_from_the_pod_that_goes_next() {
    let mut world = World::with_keepers(3);
    world.edit(|world| world.desired.layout = "second".into());

    for (stopped, next) in [(1, &[2][..]), (2, &[3]), (3, &[])] {
        let step = world.run_until(|step| matches!(step, Step::Restart(_)));
        assert_eq!((&step, Vec::from_iter(world.next_to_go())), (&Step::Restart(stopped), next.into()));
        world.take(step);
        assert_eq!(Vec::from_iter(world.next_to_go()), next);
    }
}

#[test]
fn new_clients_are_kept_from_members_that_are_removed_or_drained_but_never_from_a_quorum() {
    let mut world = World::with_keepers(5);
    world.set_image("new");
    assert_eq!(world.next_to_go(), BTreeSet::new());

    (3..=5).for_each(|id| world.machine(id).is_cordoned = true);
    assert_eq!(world.next_to_go(), BTreeSet::from([3, 4]));

    (3..=5).for_each(|id| world.machine(id).is_cordoned = false);
    world.desired.replace = [2].into();
    assert_eq!(world.next_to_go(), BTreeSet::from([2]));
}
