//! A tree that follows Apache's.

use quorate_tree::*;
use quorate_wire::*;

use crate::fixture::*;

fn change(tree: &mut Tree, change: BridgeChange) {
    tree.apply(Zxid(1), 0, &Txn { session: SessionId::NONE, change: Change::Bridge(change) }, |_| {}).unwrap();
}

fn following() -> Tree {
    let mut tree = Tree::new(POLICY, [1; 16]);
    change(&mut tree, BridgeChange::Attach { zxid: Zxid(0x7_0000_0001), after_snapshot: true });
    tree
}

/// An empty transaction at this time, whose digest is the tree's or another.
fn mark(tree: &mut Tree, time_ms: i64, agrees: bool) -> BridgePhase {
    let BridgeState { zxid, digest, .. } = *tree.bridge().unwrap();
    let stamp = Stamp { zxid: zxid.next(), digest: Some(digest + u64::from(!agrees)) };
    let _ = tree.apply_from_apache(stamp, time_ms, &Txn { session: SessionId::NONE, change: Change::Nothing }, |_| {});
    tree.bridge().unwrap().phase
}

#[test]
fn only_a_digest_that_keeps_differing_ends_the_service() {
    let mut tree = following();
    for (time_ms, agrees) in [(0, false), (1_999, false), (2_000, true), (5_000, false), (6_999, false)] {
        assert_eq!(mark(&mut tree, time_ms, agrees), BridgePhase::Following, "{time_ms}");
    }
    assert_eq!(mark(&mut reloaded(&tree), 7_000, false), BridgePhase::Loading);
}

#[test]
fn a_tree_that_differs_cannot_be_made_to_lead() {
    let mut tree = following();
    mark(&mut tree, 0, false);
    mark(&mut tree, 2_000, false);

    change(&mut tree, BridgeChange::Attach { zxid: Zxid::ZERO, after_snapshot: false });
    change(&mut tree, BridgeChange::Lead { first_epoch: quorate_zxid::Epoch(1_007) });

    assert!(tree.is_bridged());
    assert_eq!(tree.client_zxid(Zxid(0x9_0000_0000)), Zxid(0x7_0000_0003));
}
