//! How nodes are kept in memory must not show, whatever the lengths of their names and values.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use quorate_wire::*;

use crate::fixture::*;

const MODES: [CreateMode; 2] = [CreateMode::Persistent, CreateMode::Ephemeral];

/// Many have one size, so that cells move. The others lie around the end of a size, and of the longest cell.
fn length() -> impl Strategy<Value = Option<usize>> {
    proptest::option::weighted(0.9, prop_oneof![Just(900), 0..20_usize, 1140..1180_usize, Just(3000)])
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 12,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_node_and_every_snapshot_keeps_its_own_value(
        steps in vec((0..30_usize, select(&[2, 2, 2, 255, 256][..]), length(), 0..20), 1..400),
    ) {
        let (mut leader, mut model, mut snapshots) = (Leader::new(), BTreeMap::new(), Vec::new());
        for (step, (number, name_length, length, roll)) in steps.into_iter().enumerate() {
            let (path, value) = (format!("/{number:0name_length$}"), length.map(|length| vec![step as u8; length]));
            let (data, mode) = (value.as_deref(), MODES[number % 2]);
            let is_deleted = model.contains_key(&path) && roll < 6;
            leader.write(match model.remove(&path) {
                None => Write::Create(Create { data, ..Create::new(path.clone(), b"", mode) }),
                Some(_) if is_deleted => delete(&path),
                Some(_) => Write::SetData { path: path.clone().into(), data, version: ANY_VERSION },
            }).unwrap();
            if !is_deleted {
                model.insert(path, (value, if mode.is_ephemeral() { leader.session } else { SessionId::NONE }));
            }
            for (path, (value, owner)) in &model {
                let node = leader.tree.node(path).unwrap();
                prop_assert_eq!((node.data, node.stat.ephemeral_owner), (value.as_deref(), *owner));
            }
            if roll == 19 {
                snapshots.push((leader.tree.snapshot(), encoded(&leader.tree.snapshot())));
            }
        }
        prop_assert!(snapshots.iter().all(|(snapshot, bytes_when_taken)| encoded(snapshot) == *bytes_when_taken));
        let copy = reloaded(&leader.tree);
        prop_assert_eq!((copy.digest(), copy.footprint()), (leader.tree.digest(), leader.tree.footprint()));
    }
}

#[test]
fn a_long_value_is_shared_and_outlives_its_replacement() {
    let mut leader = Leader::new();
    leader.write(create_with("/long", &[1; 40_000], Acl::open())).unwrap();
    let (offset, shared) = leader.tree.shared_data("/long").unwrap();
    assert!(std::ptr::eq(&shared[offset..], leader.tree.node("/long").unwrap().data.unwrap()));

    leader.write(set("/long", &[2; 40_000])).unwrap();

    assert_eq!(shared[offset..], [1; 40_000]);
    assert_eq!(leader.tree.copied_bytes(), shared.len() as u64);
}

#[test]
fn nodes_are_charged_what_the_manual_says() {
    let mut leader = Leader::new();
    let mut charge = |write| {
        let before = leader.tree.footprint();
        leader.write(write).unwrap();
        leader.tree.footprint() - before
    };

    assert_eq!(charge(create_with("/n123456", &[0; 100], Acl::open())), 195);
    assert_eq!(charge(create("/leaf", CreateMode::Persistent)), 90);
    assert_eq!(charge(create("/leaf/next", CreateMode::Persistent)), 90 + 50);
    assert_eq!(charge(create("/lock", CreateMode::Ephemeral)), 90 + 88);
}
