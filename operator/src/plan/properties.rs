//! Random edits, failures and operator restarts, between any two calls. The planner does no harm, and converges.

use quorate_admin::Role;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::model::in_place::{CRASHING, FIRST_RELEASE, INVALID, MISSING};
use super::model::{BAD, World, ZONES};
use super::{Call, Step, Wait, quorum};

const SEEDS: u64 = 400;
const RECONCILES: usize = 150;

fn edit(world: &mut World, random: &mut ChaCha8Rng) {
    let desired = &mut world.desired;
    match random.random_range(0..12) {
        0 => desired.voters = *[1, 3, 5, 7].choose(random).unwrap(),
        1 => desired.observers = random.random_range(0..3),
        2 => {
            let count = random.random_range(0..=3);
            desired.zones = ZONES.choose_multiple(random, count).map(|zone| zone.to_string()).collect();
        }
        3 => desired.layout = (*["first", "second", "third"].choose(random).unwrap()).into(),
        4 => desired.layout = BAD.into(),
        5..=8 => {
            desired.image = (*["a", "b", "c", "d", MISSING, CRASHING, FIRST_RELEASE].choose(random).unwrap()).into()
        }
        9 | 10 => world.settings = (*["a", "b", "c", INVALID].choose(random).unwrap()).into(),
        _ => desired.replace = world.machines.keys().copied().choose(random).into_iter().collect(),
    }
    (world.are_files_late, world.refuses_keepers) = (random.random_ratio(1, 5), random.random_ratio(1, 8));
    world.edit(|_| {});
}

/// Ends with a spec that works. Half of the time, the pods may stay.
fn edit_last(world: &mut World, seed: u64) {
    world.are_files_late = false;
    world.edit(|world| {
        if world.desired.layout == BAD || seed.is_multiple_of(2) {
            world.desired.layout = "last".into();
        }
        (world.desired.image, world.settings) = ("last".into(), "last".into());
    });
}

fn heal(world: &mut World) {
    world.machines.values_mut().for_each(|machine| (machine.is_down, machine.is_dark) = (false, false));
}

fn fail(world: &mut World, random: &mut ChaCha8Rng) {
    let Some(id) = world.machines.keys().copied().choose(random) else { return };
    let voters = world.configured(Role::Voter);
    match random.random_range(0..9) {
        0 | 1 => world.machine(id).is_down = true,
        6 => world.darken(id),
        2 | 3 => heal(world),
        // More loss than this is for a person to recover from.
        4 if voters.len() >= 3 && world.eligible() == voters && voters.iter().all(|id| world.serves(*id)) => {
            world.wipe(id)
        }
        5 => world.record = None,
        7 | 8 => world.machine(id).is_cordoned = !world.drain(id),
        _ => {}
    }
    world.elect();
}

/// The operator may fail to reach any member. Unless that is the leader, no dark one stays behind the Service.
fn check_endpoints(world: &mut World, random: &mut ChaCha8Rng) {
    let hidden = Vec::from_iter(world.machines.keys().copied().choose(random));
    world.probe(&hidden);
    let voters = world.configured(Role::Voter);
    assert!(world.next_to_go().intersection(&voters).count() < quorum(voters.len()), "a quorum left the Service");
    if world.leader().is_some_and(|leader| world.serves(leader) && !hidden.contains(&leader)) {
        assert!(world.machines.iter().all(|(id, machine)| !machine.is_dark || !world.is_endpoint(*id)));
    }
}

fn simulate(seed: u64) -> World {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let mut world = World::new(*[1, 3, 5].choose(random).unwrap(), &[]);
    world.edit(|world| world.desired.layout = "first".into());
    for _ in 0..RECONCILES {
        if random.random_ratio(1, 12) {
            edit(&mut world, random);
        }
        if random.random_ratio(1, 12) {
            fail(&mut world, random);
        }
        if random.random_ratio(2, 3) {
            world.tick();
        }
        if random.random_ratio(1, 2) {
            check_endpoints(&mut world, random);
        }
        let (step, mut is_stale) = (world.plan(), false);
        let is_led = world.leader().is_some();
        let up: Vec<_> = world.eligible().into_iter().filter(|id| !is_led || world.serves(*id)).collect();
        for call in step.calls() {
            match random.random_range(0..20) {
                0 | 1 => break,
                2 => world.tick(),
                // The planner cannot be blamed for a failure that came after its observation, but it must recover from
                // one.
                3 if !matches!(step, Step::Found { .. } | Step::ChangeMembers { .. }) => {
                    let record = world.record.clone();
                    fail(&mut world, random);
                    (world.record, is_stale) = (record, true);
                }
                _ => {}
            }
            // A broken member may come up just as it is restarted, which leaves things no worse than they were seen.
            if is_stale || matches!(call, Call::DeletePod(id) if !up.contains(&id)) {
                world.execute(call)
            } else {
                world.execute_checked(call)
            }
        }
    }
    world
}

#[test]
fn the_planner_never_breaks_a_quorum_and_always_converges() {
    let mut reasons = std::collections::BTreeSet::new();
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let mut world = simulate(seed);
        heal(&mut world);
        edit_last(&mut world, seed);

        assert_eq!(world.run(), Step::Idle, "{world:#?}");

        let (voters, desired) = (world.configured(Role::Voter), &world.desired);
        assert_eq!((voters.len(), world.configured(Role::Observer).len()), (desired.voters, desired.observers));
        assert_eq!(world.eligible(), voters);
        assert!(voters.is_disjoint(&desired.replace));
        let pods: Vec<_> = world.machines.values().filter_map(|machine| machine.pod.as_ref()).collect();
        assert!(
            pods.len() == desired.voters + desired.observers
                && pods.iter().all(|pod| pod.revision == desired.revision && pod.restart.is_none())
        );
        let mut containers = world.machines.values().filter(|it| it.pod.is_some()).map(|it| &it.container);
        assert!(containers.all(|it| it.image == "last" && it.settings.as_deref() == Some("last")));
        assert!(world.image_check.is_none() && world.reservations.is_empty());
        for (place, zone) in desired.zones.iter().enumerate() {
            let expected = (place..desired.voters).step_by(desired.zones.len()).count();
            assert_eq!(world.voters_by_zone()[ZONES.iter().position(|it| it == zone).unwrap()], expected);
        }
        reasons.extend(world.executed.iter().map(Step::reason));
    }
    for reason in [
        "AddingMembers",
        "ChangingMembership",
        "HandingOver",
        "Restarting",
        "RemovingMember",
        "Founding",
        "StartingKeeper",
    ] {
        assert!(reasons.contains(reason), "no seed reached {reason}");
    }
}

#[test]
fn a_copy_taken_at_any_moment_becomes_a_cluster_of_its_own_with_the_longest_log() {
    let mut copies = 0;
    for seed in 0..SEEDS {
        println!("seed {seed}");
        let (mut world, random) = (simulate(seed), &mut ChaCha8Rng::seed_from_u64(seed));
        if world.leader().is_none_or(|leader| !world.serves(leader)) {
            continue;
        }
        let original = world.ensemble.clone().unwrap();
        world.copy(random.random());
        edit_last(&mut world, seed);
        assert!(matches!(world.run(), Step::Wait(Wait::CopiedCertificate)));
        world.has_copied_certificate = false;

        // The operator is killed in the middle of its first steps.
        for _ in 0..20 {
            world.tick();
            let step = world.plan();
            step.calls().into_iter().take(random.random_range(0..4)).for_each(|call| world.execute(call));
        }
        assert_eq!(world.run(), Step::Idle, "{world:#?}");

        let own = world.ensemble.as_ref().unwrap();
        assert!(own.id != original.id && own.founded_from == original.zxid, "{world:#?}");
        assert_eq!(world.eligible().len(), world.desired.voters);
        copies += 1;
    }
    assert!(copies > SEEDS / 4);
}
