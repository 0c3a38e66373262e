//! What is stored, or compared between releases, must never change under the same version.

use quorate_tree::{Zxid, *};
use quorate_wire::*;

use crate::fixture::*;

/// One transaction of each kind, each on a line, in hexadecimal.
const TRANSACTIONS: &str = include_str!("golden/transactions-1.hex");
/// The tree before the last of them.
const SNAPSHOT: &str = include_str!("golden/snapshot-1.hex");
const DIGEST: u64 = 0x3611d9cd4a7b2f38;

fn unhex(text: &str) -> Vec<u8> {
    let digits = text.split_whitespace().collect::<String>();
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

fn transactions() -> Vec<Txn<'static>> {
    let create = |path: &'static str, data, kind, parent_created| {
        let acl = vec![Acl::new(Perms::READ, "ip", "::1")];
        Op::Create { path: path.into(), data, acl, kind, parent_created, reply_with_stat: true }
    };
    let user = User {
        name: "ann".into(),
        superuser: true,
        credentials: vec![Credential { digest: "d".into(), sasl: [5; 16] }],
    };
    let changes = [
        Change::CloseSession,
        Change::OpenSession(SESSION),
        Change::ResumeSession { timeout_ms: 6000, owner: Owner { member: 2, incarnation: 3 } },
        Change::Nothing,
        Change::Refused(ErrorCode::NoNode),
        Change::MultiRefused { count: 3, index: 1, error: ErrorCode::BadVersion },
        Change::Op(create("/a", Some(b"one"), Kind::Container, 1)),
        Change::Multi(vec![
            create("/a/b", None, Kind::Ephemeral(SessionId(9)), 1),
            create("/a/c", Some(b""), Kind::Ttl { ttl_ms: 70 }, 2),
            create("/d", None, Kind::Persistent, 2),
            Op::Delete { path: "/d".into() },
            Op::SetData { path: "/a".into(), data: Some(b"two"), version: 1 },
            Op::Check,
        ]),
        Change::Op(Op::SetAcl { path: "/a".into(), acl: Acl::open(), aversion: 1 }),
        Change::SetAccess(Access::default().updated(vec![user], true)),
        Change::DropSessions,
    ];
    changes.map(|change| Txn { session: SessionId(9), change }).into()
}

fn golden_tree() -> Tree {
    let mut tree = Tree::new(POLICY, [0; 16]);
    for (zxid, txn) in (1..).map(Zxid).zip(transactions().split_last().unwrap().1) {
        assert_ne!(tree.apply(zxid, 1000 + zxid.0 as i64, txn, |_| {}), Err(ErrorCode::DataInconsistency));
    }
    tree
}

#[test]
fn transactions_keep_their_encoding() {
    let golden: Vec<_> = TRANSACTIONS.lines().map(unhex).collect();
    assert_eq!(transactions().iter().map(|txn| postcard::to_stdvec(txn).unwrap()).collect::<Vec<_>>(), golden);
    assert_eq!(golden.iter().map(|bytes| postcard::from_bytes(bytes).unwrap()).collect::<Vec<Txn>>(), transactions());
}

#[test]
fn the_operations_of_the_second_level_keep_their_encoding() {
    let ops = [Op::AlreadyCreated { path: "/a".into() }, Op::DeleteSubtree { paths: vec!["/a/b".into(), "/a".into()] }];
    assert_eq!(postcard::to_stdvec(&ops).unwrap(), unhex("05 022f61  06 02 042f612f62 022f61"));
}

#[test]
fn a_snapshot_keeps_its_encoding_and_its_digest() {
    assert_eq!(encoded(&golden_tree().snapshot()), unhex(SNAPSHOT));
    assert_eq!(golden_tree().digest(), DIGEST);
    assert_eq!(Tree::decode(unhex(SNAPSHOT).as_slice(), POLICY, [3; 16]).unwrap().digest(), DIGEST);
}

#[test]
fn a_newer_snapshot_is_refused_by_name() {
    let mut bytes = unhex(SNAPSHOT);
    bytes[7] = 2;
    let error = Tree::decode(bytes.as_slice(), POLICY, [0; 16]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "the snapshot's tree has format 2, and this release reads only 1; run a newer release"
    );
}

#[test]
fn a_snapshot_cut_short_anywhere_is_refused() {
    let bytes = unhex(SNAPSHOT);
    for length in 0..bytes.len() {
        assert!(matches!(Tree::decode(&bytes[..length], POLICY, [0; 16]), Err(DecodeError::Damaged(_))), "{length}");
    }
}

#[test]
fn a_flipped_bit_is_refused_or_shows_in_the_digest() {
    let bytes = unhex(SNAPSHOT);
    let without_configuration = |mut tree: Tree| {
        tree.set_configuration(Zxid::ZERO, 0, "", |_| {});
        encoded(&tree.snapshot())
    };
    let expected = without_configuration(golden_tree());
    for bit in 0..8 * bytes.len() {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        if let Ok(tree) = Tree::decode(damaged.as_slice(), POLICY, [0; 16]) {
            assert_eq!(tree.digest() == DIGEST, without_configuration(tree) == expected, "bit {bit}");
        }
    }
}

#[test]
fn a_snapshot_of_many_blocks_loads_and_leaves_what_follows_it() {
    let mut leader = Leader::new();
    for number in 0..1500 {
        leader.write(create_with(&format!("/{number}"), &[1; 100], Acl::open())).unwrap();
    }
    let bytes = [encoded(&leader.tree.snapshot()), b"trailer".to_vec()].concat();
    let mut input = bytes.as_slice();

    let tree = Tree::decode(&mut input, POLICY, [0; 16]).unwrap();
    assert_eq!((tree.totals(), tree.digest(), input), (leader.tree.totals(), leader.tree.digest(), &b"trailer"[..]));
}

#[test]
fn a_tree_can_be_rebuilt_from_its_listing() {
    let (original, mut builder) = (golden_tree().snapshot(), Builder::new(POLICY, [0; 16]));
    original.sessions().for_each(|(id, session)| builder.session(id, *session));
    original.nodes().try_for_each(|node| builder.node(node)).unwrap();

    let rebuilt = builder.finish().unwrap();
    assert_eq!(rebuilt.totals(), golden_tree().totals());
    assert!(rebuilt.snapshot().nodes().eq(original.nodes()));
}
