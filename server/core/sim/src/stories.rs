//! Interleavings that matter enough to be told by name. Every check runs throughout, as it does for a seed.

use quorate_zab::{Founding, Zxid};

use crate::agenda::MS;
use crate::faults::Kind;
use crate::plan::Plan;
use crate::trials::Trial;
use crate::world::World;
use crate::{Seen, Tally, client, simulate};

const SECOND: u64 = 1_000 * MS;
const FOR_GOOD: u64 = 1_000 * SECOND;
const A: usize = 0;
const B: usize = 1;
const C: usize = 2;

impl World {
    /// Three voters and one client, with no faults but the story's. The seed varies timing and tuning.
    fn settled(seed: u64) -> Self {
        let plan = Plan { clients: 1, ..Plan::draw(seed).quiet() };
        let mut world = Self::new(plan);
        world.calm = true;
        world.settle();
        world
    }

    fn settle(&mut self) {
        assert_eq!(self.converge(), Ok(true));
    }

    /// Returns whether it was acknowledged within a few seconds.
    fn create(&mut self, path: &'static str) -> bool {
        self.clients[0].script = Some(client::create(path));
        self.run_for(4 * SECOND).unwrap();
        self.clients[0].script.take().is_none()
    }

    fn stop(&mut self, node: usize) {
        self.crash(node, false, FOR_GOOD);
    }

    fn restart(&mut self, node: usize) {
        self.keep_down(node, 0);
    }

    fn holders_of(&self, path: &str) -> usize {
        let processes = self.nodes.iter().filter_map(|node| node.process.as_ref());
        processes.filter(|process| process.member.shared().node_info(path).is_some()).count()
    }
}

#[test]
fn a_write_survives_the_wiping_of_one_of_the_two_members_that_held_it() {
    for seed in 0..8 {
        let mut world = World::settled(seed);
        world.stop(A);
        assert!(world.create("/kept"));
        world.stop(B);
        world.stop(C);
        world.wipe(B);

        world.restart(A);
        world.restart(B);
        assert!(!world.create("/too-early"), "neither of these two has the write, so they must not serve");

        world.restart(C);
        world.settle();
        assert_eq!(world.holders_of("/kept"), 3);
    }
}

#[test]
fn a_write_survives_rotting_in_the_last_batch_of_one_of_the_two_members_that_held_it() {
    for seed in 0..8 {
        let mut world = World::settled(seed);
        world.stop(A);
        assert!(world.create("/kept"));
        world.stop(B);
        world.stop(C);
        world.rot_last_batch(B);

        world.restart(A);
        world.restart(B);
        assert!(!world.create("/too-early"), "a member that dropped a tail counts only when all attend");

        world.restart(C);
        world.settle();
        assert_eq!(world.holders_of("/kept"), 3);
    }
}

#[test]
fn a_member_whose_tree_differs_takes_the_majoritys() {
    for seed in 0..4 {
        let mut world = World::settled(seed);
        world.diverge().unwrap();
        assert_eq!((world.tally.count(Seen::DivergenceRepaired), world.holders_of("/zookeeper/stray")), (1, 0));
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
            faults: vec![Kind::Edit],
            trial: None,
            // The history then travels an entry at a time.
            window_bytes: 1,
            message_bytes: 1,
            snapshot_after_entries: 100_000,
            ..Plan::draw(seed).quiet()
        });
        world.calm = true;
        world.settle();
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
        world.settle();
        assert_eq!(world.nodes[B].status().unwrap().zab.disk, before.disk);
    }
}

#[test]
fn every_trial_is_passed() {
    for (trial, seed) in Trial::ALL.into_iter().zip(0..) {
        let mut world = World::new(trial.arrange(Plan::draw(seed)));
        assert_eq!(world.play(), Ok(()), "{trial:?}");
    }
}

#[test]
fn a_seed_replays_exactly() {
    let mut total = Tally::default();
    for seed in 0..30 {
        let tally = simulate(seed).unwrap();
        assert_eq!(simulate(seed).unwrap(), tally, "seed {seed}");
        total.merge(&tally);
    }
    assert!([Seen::Diff, Seen::Trunc, Seen::Snap].iter().all(|&seen| total.count(seen) > 0), "{total}");
}
