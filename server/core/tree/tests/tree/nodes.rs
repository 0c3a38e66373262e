use quorate_tree::{Zxid, *};
use quorate_wire::CreateMode::*;
use quorate_wire::ErrorCode::*;
use quorate_wire::EventType::*;
use quorate_wire::*;

use crate::fixture::*;

#[test]
fn a_fresh_tree_has_zookeepers_built_in_nodes() {
    let mut leader = Leader::new();
    assert_eq!((leader.stat("/").cversion, leader.stat("/zookeeper").cversion), (-1, -2));
    assert_eq!(leader.stat(CONFIG_PATH).aversion, -1);
    assert_eq!((leader.tree.totals().nodes, leader.tree.totals().data_bytes), (5, 44));
    for path in ["/", "/zookeeper", "/zookeeper/quota", CONFIG_PATH] {
        assert_eq!(leader.refusal(delete(path)), Some(BadArguments));
    }
    assert_eq!(leader.refusal(set(CONFIG_PATH, b"x")), Some(NoAuth));
}

#[test]
fn the_configuration_is_shown_and_watched_but_not_digested() {
    let mut tree = Tree::new(POLICY, [0; 16]);
    let (digest, mut events) = (tree.digest(), Vec::new());
    tree.set_configuration(Zxid(1 << 32), 5, "version=100000000", |event| {
        events.push((event.kind, event.path.to_owned()))
    });

    let node = tree.node(CONFIG_PATH).unwrap();
    assert_eq!((node.data, node.stat.version, node.stat.mzxid), (Some(&b"version=100000000"[..]), -1, 1 << 32));
    assert_eq!(events, [(DataChanged, CONFIG_PATH.to_owned())]);
    assert_eq!(tree.digest(), digest);
}

#[test]
fn each_change_moves_only_its_own_fields_of_the_stat() {
    let mut leader = Leader::new();
    leader.create("/a", Persistent);
    let mut expected = Stat { czxid: 2, mzxid: 2, pzxid: 2, ctime: 1000, mtime: 1000, ..Stat::default() };
    assert_eq!(leader.stat("/a"), expected);

    leader.time_ms = 2000;
    leader.write(set("/a", b"abc")).unwrap();
    expected = Stat { mzxid: 3, mtime: 2000, version: 1, data_length: 3, ..expected };
    assert_eq!((leader.stat("/a"), leader.events()), (expected, vec![(DataChanged, "/a")]));

    leader.write(Write::SetAcl { path: "/a".into(), acl: Acl::open(), version: 0 }).unwrap();
    expected.aversion = 1;
    assert_eq!((leader.stat("/a"), leader.events()), (expected, vec![]));

    leader.create("/a/b", Persistent);
    assert_eq!(leader.stat("/a"), Stat { pzxid: 5, cversion: 1, num_children: 1, ..expected });
    assert_eq!(leader.events(), [(Created, "/a/b"), (ChildrenChanged, "/a")]);

    leader.write(delete("/a/b")).unwrap();
    assert_eq!(leader.stat("/a"), Stat { pzxid: 6, cversion: 2, ..expected });
    assert_eq!(leader.events(), [(Deleted, "/a/b"), (ChildrenChanged, "/a")]);
}

#[test]
fn null_data_stays_apart_from_empty_data() {
    let mut leader = Leader::new();
    leader.create("/a", Persistent);
    assert_eq!(reloaded(&leader.tree).node("/a").unwrap().data, Some(&[][..]));
    leader.write(Write::SetData { path: "/a".into(), data: None, version: 0 }).unwrap();
    assert_eq!(reloaded(&leader.tree).node("/a").unwrap().data, None);
}

#[test]
fn sequence_numbers_count_creates_and_not_deletes() {
    let mut leader = Leader::new();
    leader.create("/s", Persistent);
    leader.create("/s/x", Persistent);
    leader.write(delete("/s/x")).unwrap();

    assert_eq!(leader.create("/s/", PersistentSequential), "/s/0000000001");
    assert_eq!(leader.stat("/s").cversion, 3);
}

#[test]
fn the_first_failing_check_names_the_error() {
    let mut leader = Leader::new();
    leader.write(create_with("/locked", b"", vec![Acl::anyone(Perms::READ)])).unwrap();
    leader.create("/open", Persistent);
    leader.create("/open/ephemeral", Ephemeral);
    let stale = |path: &'static str| Write::Delete { path: path.into(), version: 9 };

    for (write, error) in [
        (create_with("relative", b"", vec![]), BadArguments),
        (create_with("/missing/a", b"", vec![]), InvalidAcl),
        (create("/missing/..", Persistent), NoNode),
        (create("/open//a", Persistent), NoNode),
        (create("/locked/..", Persistent), NoAuth),
        (create("/open/..", Persistent), BadArguments),
        (create("/", Persistent), NodeExists),
        (create("/open/ephemeral/a", Persistent), NoChildrenForEphemerals),
        (
            Write::Create(Create { op: CreateOp::Ttl { ttl_ms: -1 }, ..Create::new("/a", b"", Persistent) }),
            BadArguments,
        ),
        (stale("/locked/missing"), NoAuth),
        (stale("/open/"), NoNode),
        (stale("/open"), BadVersion),
        (delete("/open"), NotEmpty),
        (set("/open/", b""), BadArguments),
        (Write::SetData { path: "/locked".into(), data: None, version: 9 }, NoAuth),
        (Write::SetAcl { path: "/missing".into(), acl: vec![], version: 9 }, InvalidAcl),
    ] {
        assert_eq!(leader.refusal(write.clone()), Some(error), "{write:?}");
    }
}

#[test]
fn a_failed_multi_leaves_no_trace() {
    let mut leader = Leader::new();
    let digest = leader.tree.digest();
    let multi = Write::Multi(vec![create("/s", EphemeralSequential), set("/s0000000000", b"x"), delete("/missing")]);

    assert_eq!(leader.refusal(multi), Some(NoNode));
    assert_eq!((leader.tree.digest(), leader.events()), (digest, vec![]));
    assert_eq!(leader.create("/s", PersistentSequential), "/s0000000000");
}

fn clean_up(leader: &mut Leader, now_ms: i64, never_used_ms: Option<i64>) -> Vec<String> {
    let criteria = CleanupCriteria { now_ms, never_used_ms };
    let paths: Vec<String> = leader.tree.cleanup_candidates(criteria).collect();
    for path in &paths {
        leader.run(|planner, tree, zxid| planner.clean_up(tree, zxid, path, criteria).unwrap());
    }
    paths
}

#[test]
fn a_container_goes_once_its_last_child_has() {
    let mut leader = Leader::new();
    for (path, mode) in [("/unused", Container), ("/used", Container), ("/used/a", Persistent)] {
        leader.create(path, mode);
    }
    assert!(clean_up(&mut leader, i64::MAX, None).is_empty());

    leader.write(delete("/used/a")).unwrap();
    assert_eq!(clean_up(&mut leader, 1500, Some(500)), ["/used"]);
    assert_eq!(clean_up(&mut leader, 1501, Some(500)), ["/unused"]);
}

#[test]
fn a_ttl_runs_from_the_last_set_data_and_skips_parents() {
    let mut leader = Leader::new();
    for (path, mode) in [("/leaf", Ttl), ("/parent", Ttl), ("/parent/a", Persistent)] {
        leader.create(path, mode);
    }
    leader.time_ms = 1050;
    leader.write(set("/leaf", b"")).unwrap();

    assert!(clean_up(&mut leader, 1150, None).is_empty());
    assert_eq!(clean_up(&mut leader, 1151, None), ["/leaf"]);
    assert_eq!(Leader::with(Policy::default()).refusal(create("/a", Ttl)), Some(Unimplemented));
}

#[test]
fn cleanup_skips_a_container_whose_new_child_is_in_flight() {
    let mut leader = Leader::new();
    leader.create("/c", Container);
    let caller = Caller { session: leader.session, owner: OWNER, identities: &leader.identities };
    leader.planner.write(&leader.tree, Zxid(3), caller, create("/c/a", Persistent));

    assert_eq!(
        leader.planner.clean_up(&leader.tree, Zxid(4), "/c", CleanupCriteria { now_ms: 9999, never_used_ms: Some(1) }),
        None
    );
}

#[test]
fn children_keep_their_order_of_creation() {
    let mut leader = Leader::new();
    for path in ["/p", "/p/d", "/p/c", "/p/b", "/p/a"] {
        leader.create(path, Persistent);
    }
    leader.write(Write::Multi(vec![delete("/p/d"), delete("/p/b"), create("/p/d", Persistent)])).unwrap();
    leader.tree = reloaded(&leader.tree);

    assert_eq!(leader.children("/p"), ["c", "a", "d"]);
}

#[test]
fn an_imported_tree_of_any_depth_needs_no_deep_stack() {
    let work = || {
        let (mut leader, mut builder) = (Leader::new(), Builder::new(POLICY, [0; 16]));
        let fresh = leader.tree.snapshot();
        fresh.nodes().try_for_each(|node| builder.node(node)).unwrap();
        let root = fresh.nodes().next().unwrap();
        (1..=10_000).try_for_each(|depth| builder.node(NodeRecord { depth, name: "a", ..root })).unwrap();

        leader.tree = reloaded(&builder.finish().unwrap());
        assert_eq!(leader.read(Read::GetAllChildrenNumber { path: "/a".into() }), Ok(Response::Count(9_999)));
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn a_multi_read_cannot_ask_for_unbounded_memory() {
    let mut leader = Leader::new();
    leader.write(create_with("/big", &vec![0; 1 << 20], Acl::open())).unwrap();
    let reads = vec![Read::GetData { path: "/big".into(), watch: false }; 1000];

    let answer = leader.tree.read_within(&Read::Multi(reads), leader.session, &leader.identities, 64 << 20);
    let Ok(Response::Multi(entries)) = answer else { panic!("not a multi") };
    let refused = entries.iter().filter(|entry| matches!(entry, Response::Failed(Some(BadArguments)))).count();
    assert_eq!((entries.len(), refused), (1000, 1000 - 64));
}

#[test]
fn a_transaction_that_does_not_fit_is_reported_and_changes_nothing() {
    let mut tree = Tree::new(POLICY, [0; 16]);
    let digest = tree.digest();
    for path in ["/missing", "", "/zookeeper/quota"] {
        let txn = Txn { session: SessionId::NONE, change: Change::Op(Op::Delete { path: path.into() }) };
        assert_eq!(tree.apply(Zxid(1), 1, &txn, |_| {}), Err(DataInconsistency));
    }
    assert_eq!(tree.digest(), digest);
}

#[test]
fn inside_a_multi_flags_overrule_the_opcode() {
    let ttl = CreateOp::Ttl { ttl_ms: 5 };
    for (op, flags, alone, in_multi) in [
        (CreateOp::Create, 4, Ok(Kind::Persistent), Ok(Kind::Container)),
        (CreateOp::Container, 0, Ok(Kind::Container), Ok(Kind::Container)),
        (CreateOp::Create2, 5, Err(BadArguments), Err(MarshallingError)),
        (CreateOp::Create, 7, Err(BadArguments), Err(MarshallingError)),
        (ttl, 0, Err(BadArguments), Ok(Kind::Persistent)),
        (ttl, 7, Err(BadArguments), Err(BadArguments)),
    ] {
        let write = Write::Create(Create { op, flags, ..Create::new("/a", b"", Persistent) });
        for (write, expected) in [(write.clone(), alone), (Write::Multi(vec![write]), in_multi)] {
            let mut leader = Leader::new();
            assert_eq!(leader.write(write).map(|_| leader.tree.node("/a").unwrap().kind), expected, "{op:?} {flags}");
        }
    }
}

#[test]
fn a_path_is_bounded_only_while_the_first_release_may_have_to_serve_it() {
    let mut leader = Leader::new();
    leader.planner.bound_parents(true);
    let long = leader.create(&format!("/{}", "n".repeat(9_000)), CreateMode::Persistent);
    let deep = (0..256).fold(String::new(), |at, _| leader.create(&(at + "/d"), CreateMode::Persistent));
    let children = [long, deep].map(|parent| format!("{parent}/x"));
    for child in &children {
        assert_eq!(leader.refusal(create(child, CreateMode::Ephemeral)), Some(ErrorCode::BadArguments));
    }

    leader.planner.bound_parents(false);
    for child in &children {
        assert_eq!(leader.create(child, CreateMode::Ephemeral), *child);
    }
}
