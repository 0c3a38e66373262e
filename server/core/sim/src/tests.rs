//! Hard interleavings, each scripted as a test. Every check runs throughout, as it does for a seed.

use quorate_zab::{Founding, Zxid};

use crate::faults::FaultKind;
use crate::plan::Plan;
use crate::scenarios::Scenario;
use crate::time::{MS, SECOND};
use crate::world::World;
use crate::{Coverage, Probe, client, simulate};

const FOREVER: u64 = 1_000 * SECOND;
const A: usize = 0;
const B: usize = 1;
const C: usize = 2;

impl World {
    /// Three voters and one client, with no random faults. The seed varies timing and tuning.
    fn converged(seed: u64) -> Self {
        let plan = Plan { clients: 1, ..Plan::from_seed(seed).without_faults() };
        let mut world = Self::new(plan);
        world.faults_stopped = true;
        world.assert_converges();
        world
    }

    fn assert_converges(&mut self) {
        assert_eq!(self.converge(), Ok(true));
    }

    /// Returns whether it was acknowledged within a few seconds.
    fn create(&mut self, path: &'static str) -> bool {
        self.clients[0].required_request = Some(client::create(path));
        self.run_for(4 * SECOND).unwrap();
        self.clients[0].required_request.take().is_none()
    }

    fn stop(&mut self, node: usize) {
        self.crash(node, false, FOREVER);
    }

    fn restart(&mut self, node: usize) {
        self.keep_down(node, 0);
    }

    fn holders_of(&self, path: &str) -> usize {
        let processes = self.nodes.iter().filter_map(|node| node.process.as_ref());
        processes.filter(|process| process.member.shared().node_info(path).is_some()).count()
    }
}

/// Only B and C hold a write when B's disk is damaged. A and B must then wait for C.
fn assert_write_survives(damage: fn(&mut World, usize)) {
    for seed in 0..8 {
        let mut world = World::converged(seed);
        world.stop(A);
        assert!(world.create("/kept"));
        world.stop(B);
        world.stop(C);
        damage(&mut world, B);

        world.restart(A);
        world.restart(B);
        assert!(!world.create("/too-early"), "neither of these two has the write, so they must not serve");

        world.restart(C);
        world.assert_converges();
        assert_eq!(world.holders_of("/kept"), 3);
    }
}

#[test]
fn a_write_survives_the_wiping_of_one_of_the_two_members_that_held_it() {
    assert_write_survives(World::wipe);
}

#[test]
fn a_write_survives_corruption_in_the_last_batch_of_one_of_the_two_members_that_held_it() {
    assert_write_survives(World::corrupt_last_batch);
}

#[test]
fn a_member_whose_tree_differs_takes_the_majoritys() {
    for seed in 0..4 {
        let mut world = World::converged(seed);
        world.diverge().unwrap();
        assert_eq!((world.coverage.count(Probe::DivergenceRepaired), world.holders_of("/zookeeper/stray")), (1, 0));
    }
}

#[test]
fn a_new_peer_that_dies_while_copying_a_standalone_history_keeps_its_disk() {
    for seed in 0..4 {
        let mut world = World::new(Plan {
            voters: 1,
            spares: 1,
            standalone: true,
            founding: Founding::Unanimous,
            faults: vec![FaultKind::Edit],
            scenario: None,
            // The history then travels an entry at a time.
            window_bytes: 1,
            message_bytes: 1,
            snapshot_after_entries: 100_000,
            ..Plan::from_seed(seed).without_faults()
        });
        world.faults_stopped = true;
        world.assert_converges();
        world.edit_files(MS);
        let deadline = world.now + 10 * SECOND;
        while world.nodes[B].status().is_none_or(|status| status.zab.durable == Zxid::ZERO) {
            assert!(world.now < deadline);
            world.run_for(10).unwrap();
        }
        let before = world.nodes[B].status().unwrap().zab;
        assert!(quorate_zab::is_standalone(&before.configuration.unwrap().members));

        world.end_process(B, false);
        world.restart(B);
        world.assert_converges();
        assert_eq!(world.nodes[B].status().unwrap().zab.disk, before.disk);
    }
}

#[test]
fn every_scenario_passes() {
    for (scenario, seed) in Scenario::ALL.into_iter().zip(0..) {
        let mut world = World::new(scenario.adjust_plan(Plan::from_seed(seed)));
        assert_eq!(world.run(), Ok(()), "{scenario:?}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let mut total = Coverage::default();
    for seed in 0..30 {
        let coverage = simulate(seed).unwrap();
        assert_eq!(simulate(seed).unwrap(), coverage, "seed {seed}");
        total.merge(&coverage);
    }
    assert!([Probe::Diff, Probe::Trunc, Probe::Snap].iter().all(|&probe| total.count(probe) > 0), "{total}");
}
