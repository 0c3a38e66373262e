//! Random histories over a few paths and sessions.

use std::collections::VecDeque;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use quorate_tree::{Zxid, *};
use quorate_wire::keeper::KeeperWrite;
use quorate_wire::*;

use crate::fixture::*;

const ANN_SECRET: [u8; 16] = [1; 16];

#[derive(Clone, Debug)]
enum Step {
    Write(SessionId, Write<'static>),
    Open(SessionId),
    Resume(SessionId, u64),
    Close(SessionId),
    CleanUp(&'static str),
    Rotate([u8; 16]),
    Declare(&'static str, Vec<Acl>),
}

fn path() -> impl Strategy<Value = &'static str> + Clone {
    select(&["/a", "/a", "/b", "/a/a", "/a/a", "/a/b", "/b/a", "/a/a/a", "/a/a0000000000", "/a/", "//a"][..])
}

fn acl() -> impl Strategy<Value = Vec<Acl>> + Clone {
    prop_oneof![
        8 => Just(Acl::open()),
        1 => select(&[30, 29, 27, 23][..]).prop_map(|perms| vec![Acl::anyone(Perms(perms))]),
        1 => Just(vec![Acl::new(Perms::ALL, "sasl", "ann")]),
    ]
}

fn operation() -> impl Strategy<Value = Write<'static>> + Clone {
    let version = select(&[-1, -1, -1, 0, 1][..]);
    let data = select(vec![None, Some(&b""[..]), Some(b"ab"), Some(b"cd"), Some(b"longer")]);
    let mode = select(&[0, 0, 0, 1, 1, 2, 3, 4, 5][..]).prop_map(|code| CreateMode::from_code(code).unwrap());
    prop_oneof![
        4 => (path(), mode, acl(), data.clone()).prop_map(|(path, mode, acl, data)| match create(path, mode) {
            Write::Create(create) => Write::Create(Create { acl, data, ..create }),
            other => other,
        }),
        3 => (path(), version.clone()).prop_map(|(path, version)| Write::Delete { path: path.into(), version }),
        2 => (path(), data, version.clone())
            .prop_map(|(path, data, version)| Write::SetData { path: path.into(), data, version }),
        2 => (path(), select(&[1, 2, u32::MAX, u32::MAX][..]))
            .prop_map(|(path, limit)| Write::Keeper(KeeperWrite::RemoveRecursive { path: path.into(), limit })),
        3 => path().prop_map(|path| {
            let create = Create { op: CreateOp::Create, ..Create::new(path, b"", CreateMode::Persistent) };
            Write::Keeper(KeeperWrite::CreateIfNotExists(create))
        }),
        1 => (path(), version.clone())
            .prop_map(|(path, version)| Write::Keeper(KeeperWrite::TryRemove { path: path.into(), version })),
        1 => (path(), acl(), version).prop_map(|(path, acl, version)| Write::SetAcl { path: path.into(), acl, version }),
    ]
}

fn step() -> impl Strategy<Value = Step> {
    let session = (1..4i64).prop_map(SessionId);
    prop_oneof![
        30 => (session.clone(), operation()).prop_map(|(session, write)| Step::Write(session, write)),
        10 => (session.clone(), vec(operation(), 0..4)).prop_map(|(session, all)| Step::Write(session, Write::Multi(all))),
        6 => session.clone().prop_map(Step::Open),
        2 => (session.clone(), select(&[1, 1, 2][..])).prop_map(|(session, member)| Step::Resume(session, member)),
        3 => session.prop_map(Step::Close),
        2 => path().prop_map(Step::CleanUp),
        1 => select(&[ANN_SECRET, [2; 16]][..]).prop_map(Step::Rotate),
        1 => (path(), acl()).prop_map(|(path, acl)| Step::Declare(path, acl)),
    ]
}

const CLEANUP: CleanupCriteria = CleanupCriteria { now_ms: 1 << 40, never_used_ms: Some(0) };

fn plan(planner: &mut Planner, tree: &Tree, zxid: Zxid, step: &Step) -> Txn<'static> {
    let mut identities = Identities::default();
    identities.add_sasl("ann", Some(ANN_SECRET)).unwrap();
    planner.set_time(zxid.0 as i64);
    let txn = match step.clone() {
        Step::Write(session, write) => {
            Some(planner.write(tree, zxid, Caller { session, owner: OWNER, identities: &identities }, write))
        }
        Step::Open(id) => Some(planner.open_session(tree, zxid, id, SESSION)),
        Step::Resume(id, member) => {
            Some(planner.resume_session(tree, zxid, id, &SESSION.password, 1, Owner { member, ..OWNER }))
        }
        Step::Close(id) => planner.expire_session(tree, zxid, id),
        Step::CleanUp(path) => planner.clean_up(tree, zxid, path, CLEANUP),
        Step::Rotate(sasl) => {
            let credentials = vec![Credential { digest: format!("{sasl:?}"), sasl }];
            Some(planner.set_access(
                tree,
                zxid,
                vec![User { name: "ann".into(), superuser: false, credentials }],
                false,
            ))
        }
        Step::Declare(path, acl) => Some(planner.declare_acls(tree, zxid, &[(path.to_owned(), acl)])),
    };
    txn.unwrap_or(Txn { session: SessionId::NONE, change: Change::Nothing })
}

/// All that a client or an operator can see of applying a transaction.
fn observe(tree: &mut Tree, zxid: Zxid, txn: &Txn<'_>) -> String {
    let mut events = Vec::new();
    let reply = tree.apply(zxid, zxid.0 as i64, txn, |event| events.push((event.kind, event.path.to_owned())));
    assert_ne!(reply, Err(ErrorCode::DataInconsistency), "{txn:?}");
    let count = tree.read(&Read::GetAllChildrenNumber { path: "/a".into() }, SessionId::NONE, &Identities::default());
    let expired: Vec<_> = tree.cleanup_candidates(CLEANUP).collect();
    format!("{reply:?} {events:?} {count:?} {expired:?} {tree:?}")
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn proposals_in_flight_count_as_if_applied(steps in vec((step(), select(&[0, 0, 0, 0, 0, 1, 2, 5][..])), 1..120)) {
        let (mut prompt, mut lagging) = (Tree::new(POLICY, [1; 16]), Tree::new(POLICY, [2; 16]));
        let mut planner = Planner::new(&lagging);
        let mut in_flight = VecDeque::new();
        for (zxid, (step, commits)) in (1..).map(Zxid).zip(&steps) {
            let txn = plan(&mut planner, &lagging, zxid, step);
            // A cleanup may always wait for the next one.
            if !matches!((step, &txn.change), (Step::CleanUp(_), Change::Nothing)) {
                prop_assert_eq!(&txn, &plan(&mut Planner::new(&prompt), &prompt, zxid, step));
            }
            in_flight.push_back((zxid, observe(&mut prompt, zxid, &txn), postcard::to_stdvec(&txn).unwrap()));

            // Whatever is in flight, the planner knows each node's whole Stat.
            for (path, node) in ["/", "/a", "/a/a"].into_iter().filter_map(|path| Some((path, prompt.node(path)?))) {
                let check = Write::Keeper(KeeperWrite::CheckStat { path: path.into(), version: -1, stat: node.stat });
                let checked = plan(&mut planner, &lagging, zxid.next(), &Step::Write(SessionId(1), check));
                prop_assert_ne!(checked.change, Change::Refused(ErrorCode::BadVersion));
            }

            let commits = if zxid.0 == steps.len() as u64 { usize::MAX } else { *commits };
            for (zxid, seen, logged) in in_flight.drain(..commits.min(in_flight.len())) {
                prop_assert_eq!(observe(&mut lagging, zxid, &postcard::from_bytes(&logged).unwrap()), seen);
                planner.forget_applied(zxid);
            }
        }
        prop_assert!(planner.is_idle());
    }

    #[test]
    fn a_reloaded_tree_cannot_be_told_from_the_original(steps in vec((step(), 0..15), 1..120)) {
        let (mut original, mut copy) = (Tree::new(POLICY, [1; 16]), Tree::new(POLICY, [1; 16]));
        let mut snapshots = Vec::new();
        for (zxid, (step, roll)) in (1..).map(Zxid).zip(&steps) {
            if *roll == 0 {
                snapshots.push((original.snapshot(), encoded(&copy.snapshot())));
                copy = reloaded(&original);
            }
            let txn = plan(&mut Planner::new(&original), &original, zxid, step);
            prop_assert_eq!(observe(&mut copy, zxid, &txn), observe(&mut original, zxid, &txn));
        }
        for (snapshot, bytes_when_taken) in snapshots {
            prop_assert_eq!(encoded(&snapshot), bytes_when_taken);
        }
    }

    #[test]
    fn the_digest_changes_exactly_when_the_state_does(steps in vec(step(), 1..60)) {
        let mut tree = Tree::new(POLICY, [1; 16]);
        for (zxid, step) in (1..).map(Zxid).zip(&steps) {
            let (digest, bytes) = (tree.digest(), encoded(&tree.snapshot()));
            let txn = plan(&mut Planner::new(&tree), &tree, zxid, step);
            observe(&mut tree, zxid, &txn);
            prop_assert_eq!(tree.digest() == digest, encoded(&tree.snapshot()) == bytes);
        }
    }
}
