//! Bytes from Apache's leader are refused or applied, and leave a tree that can be stored, read back and cleared.

#![no_main]

use arbitrary::Arbitrary;
use quorate_bridge::{Event, Link, LinkError, OBSERVER_ID, Role, Transaction};
use quorate_fuzz::{Edit, apache_leader};
use quorate_tree::{BridgeChange, BridgePhase, Change, Policy, Stamp, Tree, Txn, Zxid};
use quorate_wire::SessionId;
use quorate_zab::Epoch;

#[derive(Arbitrary, Debug)]
struct Input {
    with_sasl: bool,
    with_snapshot: bool,
    is_follower: bool,
    items_per_event: u8,
    bytes_per_read: u8,
    edits: Vec<Edit>,
}

libfuzzer_sys::fuzz_target!(|input: Input| {
    let login = if input.with_sasl { apache_leader::sasl() } else { Vec::new() };
    let mut bytes = [login, apache_leader::stream(input.with_snapshot)].concat();
    input.edits.iter().for_each(|edit| edit.apply(&mut bytes));

    let mut tree = Tree::new(Policy::default(), [0; 16]);
    change(&mut tree, BridgeChange::Detach);
    let outcome = follow(&input, &bytes, &mut tree);
    if input.edits.is_empty() {
        assert_eq!(outcome, Ok(()), "valid input was refused");
        assert_eq!(tree.bridge().map(|it| it.phase), Some(BridgePhase::Following), "valid input was not followed");
    }

    let mut stored = Vec::new();
    tree.snapshot().encode(&mut stored).unwrap();
    let again = Tree::decode(&stored[..], Policy::default(), [0; 16]).expect("a member can open its own snapshot");
    assert_eq!(again.digest(), tree.digest());
    change(&mut tree, BridgeChange::Clear(u32::MAX));
    assert!(tree.is_blank(), "no snapshot could replace this tree");
});

fn follow(input: &Input, bytes: &[u8], tree: &mut Tree) -> Result<(), LinkError> {
    let role = if input.is_follower { Role::Follower(OBSERVER_ID + 1) } else { Role::Observer };
    let login = input.with_sasl.then(apache_leader::login);
    let mut link = Link::new(role, Zxid::ZERO, Epoch(1), login, usize::from(input.items_per_event) + 1);
    for read in bytes.chunks(8 * usize::from(input.bytes_per_read) + 7) {
        link.handle_input(read);
        while let Some(event) = link.poll()? {
            match event {
                Event::Loaded { sessions, nodes } => change(tree, BridgeChange::Load { sessions, nodes }),
                Event::UpToDate => change(tree, BridgeChange::Attach { zxid: Zxid::ZERO, after_snapshot: true }),
                Event::Committed(bytes) | Event::Proposed(bytes) => apply(tree, Transaction::decode(&bytes)?),
                _ => {}
            }
        }
    }
    Ok(())
}

fn apply(tree: &mut Tree, Transaction { zxid, time_ms, mut txn, ephemerals, digest, .. }: Transaction<'_>) {
    // As the bridge does.
    if !ephemerals.is_empty() && tree.bridge().is_some_and(|it| it.phase == BridgePhase::Loading) {
        txn.change = Change::Bridge(BridgeChange::CloseListed(ephemerals.into_iter().map(String::from).collect()));
    }
    drop(tree.apply_from_apache(Stamp { zxid, digest }, time_ms, &txn, |_| {}));
}

fn change(tree: &mut Tree, change: BridgeChange) {
    let txn = Txn { session: SessionId::NONE, change: Change::Bridge(change) };
    tree.apply(Zxid::ZERO, 0, &txn, |_| {}).expect("a change to the bridge always applies");
}
