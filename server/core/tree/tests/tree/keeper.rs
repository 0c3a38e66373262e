//! ClickHouse Keeper's extensions.

use quorate_tree::*;
use quorate_wire::ErrorCode::*;
use quorate_wire::keeper::*;
use quorate_wire::*;

use crate::fixture::*;

fn with_nodes(paths: &[&str]) -> Leader {
    let mut leader = Leader::new();
    paths.iter().for_each(|path| drop(leader.create(path, CreateMode::Persistent)));
    leader
}

fn remove(path: &str, limit: u32) -> Write<'_> {
    Write::Keeper(KeeperWrite::RemoveRecursive { path: path.into(), limit })
}

fn ensure(path: &str, mode: CreateMode) -> Write<'_> {
    Write::Keeper(KeeperWrite::CreateIfNotExists(Create { op: CreateOp::Create, ..Create::new(path, b"new", mode) }))
}

fn check_stat(path: &str, stat: Stat) -> Write<'_> {
    Write::Keeper(KeeperWrite::CheckStat { path: path.into(), version: ANY_VERSION, stat })
}

fn allow(leader: &mut Leader, path: &str, perms: Perms) {
    let acl = vec![Acl::anyone(perms | Perms::ADMIN)];
    leader.write(Write::SetAcl { path: path.into(), acl, version: ANY_VERSION }).unwrap();
}

fn list(path: &str, filter: ChildFilter, details: Option<ChildDetails>) -> Read<'_> {
    Read::Keeper(KeeperRead::FilteredList { path: path.into(), watch: false, filter, details })
}

fn descendants(leader: &Leader, path: &str, limit: u32) -> Vec<String> {
    match leader.read(Read::Keeper(KeeperRead::ListRecursive { path: path.into(), limit })) {
        Ok(Response::Descendants(paths)) => paths,
        other => panic!("listing {path}: {other:?}"),
    }
}

/// The tenant's subject is `CN=a`.
fn declare(leader: &mut Leader, root: &str, max_nodes: u64) {
    let mut tenant = Tenant { name: "a".into(), root: root.into(), ..Tenant::default() };
    tenant.writer.subjects.push("CN=a".into());
    tenant.limits[Measure::Nodes as usize] = Some(Limit { max: max_nodes, refuses: true });
    let request = TenantRequest::Declare(Declaration { tenant, ..Declaration::default() }.into());
    leader.run(|planner, tree, zxid| planner.tenant(tree, zxid, &request).unwrap());
}

#[test]
fn a_filter_tells_ephemeral_children_from_all_others_and_keeps_the_parents_stat() {
    let mut leader = with_nodes(&["/a", "/a/plain"]);
    leader.create("/a/lock", CreateMode::Ephemeral);
    leader.create("/a/container", CreateMode::Container);
    let listed = |names: &[&'static str]| Ok(Response::Children { names: names.into(), stat: Some(leader.stat("/a")) });

    assert_eq!(leader.read(list("/a", ChildFilter::All, None)), listed(&["plain", "lock", "container"]));
    assert_eq!(leader.read(list("/a", ChildFilter::Persistent, None)), listed(&["plain", "container"]));
    assert_eq!(leader.read(list("/a", ChildFilter::Ephemeral, None)), listed(&["lock"]));
}

#[test]
fn anything_but_the_names_needs_read_on_every_child() {
    let mut leader = with_nodes(&["/a", "/a/x"]);
    leader.write(set("/a/x", b"value")).unwrap();
    let both = Some(ChildDetails { stat: true, data: true });
    let (stat, stats) = (leader.stat("/a"), vec![leader.stat("/a/x")]);
    let expected = DetailedChildren { names: vec!["x"], stat, stats, data: vec![Some(b"value")] };
    assert_eq!(leader.read(list("/a", ChildFilter::All, both)), Ok(Response::DetailedChildren(expected.into())));

    allow(&mut leader, "/a/x", Perms::WRITE);
    assert_eq!(leader.read(list("/a", ChildFilter::All, both)), Err(NoAuth));
    assert_eq!(leader.read(list("/a", ChildFilter::Ephemeral, None)), Err(NoAuth));
    assert!(leader.read(list("/a", ChildFilter::All, None)).is_ok());
}

#[test]
fn listings_that_are_filtered_to_nothing_still_use_up_a_multi_read() {
    let leader = with_nodes(&["/a", "/a/x", "/a/y"]);
    let reads = Read::Multi(vec![list("/a", ChildFilter::Ephemeral, None); 5]);
    let Ok(Response::Multi(entries)) = leader.tree.read_within(&reads, leader.session, &leader.identities, 80) else {
        panic!("not a multi")
    };
    let refused: Vec<_> = entries.iter().map(|entry| *entry == Response::Failed(Some(BadArguments))).collect();
    assert_eq!(refused, [false, false, true, true, true]);
}

#[test]
fn a_recursive_listing_is_breadth_first_and_skips_what_cannot_be_read() {
    let mut leader = with_nodes(&["/a", "/a/x", "/a/x/deep", "/a/y", "/a/y/deep"]);
    assert_eq!(descendants(&leader, "/a", u32::MAX), ["/a/x", "/a/y", "/a/x/deep", "/a/y/deep"]);
    assert_eq!(descendants(&leader, "/a", 3), ["/a/x", "/a/y", "/a/x/deep"]);
    assert_eq!(descendants(&leader, "/a", 0), [""; 0]);

    allow(&mut leader, "/a/x", Perms::WRITE);
    assert_eq!(descendants(&leader, "/a", u32::MAX), ["/a/y", "/a/y/deep"]);
}

#[test]
fn check_not_exists_fails_only_for_a_node_of_that_version() {
    let mut leader = with_nodes(&["/a"]);
    let check = |path: &'static str, version| Write::Keeper(KeeperWrite::CheckNotExists { path: path.into(), version });
    assert_eq!(leader.refusal(check("/missing/too", ANY_VERSION)), None);
    assert_eq!(leader.refusal(check("/a", 1)), None);
    assert_eq!(leader.refusal(check("/a", 0)), Some(NodeExists));
    assert_eq!(leader.refusal(check("/a", ANY_VERSION)), Some(NodeExists));
    allow(&mut leader, "/a", Perms::WRITE);
    assert_eq!(leader.refusal(check("/a", 1)), Some(NoAuth));
}

#[test]
fn check_stat_compares_each_field_unless_it_is_minus_one() {
    let mut leader = with_nodes(&["/a"]);
    let fields: [fn(&mut Stat, i32); 11] = [
        |stat, value| stat.czxid = value.into(),
        |stat, value| stat.mzxid = value.into(),
        |stat, value| stat.pzxid = value.into(),
        |stat, value| stat.ctime = value.into(),
        |stat, value| stat.mtime = value.into(),
        |stat, value| stat.version = value,
        |stat, value| stat.cversion = value,
        |stat, value| stat.aversion = value,
        |stat, value| stat.ephemeral_owner = SessionId(value.into()),
        |stat, value| stat.data_length = value,
        |stat, value| stat.num_children = value,
    ];
    for (set_field, (value, refusal)) in fields.iter().flat_map(|it| [(it, (-1, None)), (it, (77, Some(BadVersion)))]) {
        let mut stat = leader.stat("/a");
        set_field(&mut stat, value);
        assert_eq!(leader.refusal(check_stat("/a", stat)), refusal, "{stat:?}");
    }
    allow(&mut leader, "/a", Perms::WRITE);
    assert_eq!(leader.refusal(check_stat("/a", leader.stat("/a"))), Some(NoAuth));
}

#[test]
fn create_if_not_exists_leaves_a_node_alone_and_needs_create_only_to_make_one() {
    let mut leader = with_nodes(&["/a"]);
    allow(&mut leader, "/", Perms::READ);
    let digest = leader.tree.digest();
    assert_eq!(leader.refusal(ensure("/a", CreateMode::Persistent)), None);
    assert_eq!((leader.tree.digest(), leader.events()), (digest, vec![]));

    assert_eq!(leader.refusal(ensure("/b", CreateMode::Persistent)), Some(NoAuth));
    assert_eq!(leader.refusal(ensure("/a/x/y", CreateMode::Persistent)), Some(NoNode));
    assert_eq!(leader.refusal(ensure("/a/x", CreateMode::PersistentSequential)), Some(BadArguments));
    leader.write(ensure("/a/x", CreateMode::Ephemeral)).unwrap();
    assert_eq!((leader.stat("/a/x").ephemeral_owner, leader.stat("/a/x").data_length), (leader.session, 3));
}

#[test]
fn try_remove_forgives_everything_but_a_missing_right() {
    let mut leader = with_nodes(&["/a", "/a/x"]);
    let try_remove = |path: &'static str, version| Write::Keeper(KeeperWrite::TryRemove { path: path.into(), version });
    let digest = leader.tree.digest();
    leader.write(Write::Multi(vec![try_remove("/b/c", -1), try_remove("/a", -1), try_remove("/a/x", 1)])).unwrap();
    assert_eq!(leader.tree.digest(), digest);

    leader.write(try_remove("/a/x", 0)).unwrap();
    assert_eq!(leader.children("/a"), [""; 0]);
    allow(&mut leader, "/", Perms::READ);
    assert_eq!(leader.refusal(try_remove("/a", -1)), Some(NoAuth));
}

#[test]
fn a_recursive_remove_takes_every_kind_of_node_children_first() {
    let mut leader = with_nodes(&["/q", "/zookeeper/quota/q", "/zookeeper/quota/q/zookeeper_limits"]);
    leader.create("/zookeeper/quota/q/zookeeper_stats", CreateMode::Persistent);
    leader.create("/q/a", CreateMode::Container);
    leader.create("/q/a/ttl", CreateMode::Ttl);
    leader.create("/q/a/ttl/lock", CreateMode::Ephemeral);
    leader.create("/q/a-sibling", CreateMode::Persistent);
    let cversion = leader.stat("/q").cversion;

    assert_eq!(leader.refusal(remove("/q/a", 2)), Some(NotEmpty));
    leader.write(remove("/q/a", 3)).unwrap();
    let deleted: Vec<_> = leader.events().into_iter().filter(|(kind, _)| *kind == EventType::Deleted).collect();
    assert_eq!(deleted, ["/q/a/ttl/lock", "/q/a/ttl", "/q/a"].map(|path| (EventType::Deleted, path)));
    assert_eq!((leader.children("/q"), leader.stat("/q").cversion), (vec!["a-sibling"], cversion + 1));
    assert_eq!((leader.tree.totals().ephemerals, leader.tree.quotas()[0].count), (0, 2));
    assert_eq!(leader.tree.cleanup_candidates(CleanupCriteria { now_ms: 1 << 40, never_used_ms: Some(0) }).count(), 0);
    assert_eq!(leader.refusal(remove("/q/a/gone", 0)), None);
}

#[test]
fn a_recursive_remove_that_is_refused_removes_nothing() {
    let mut leader = with_nodes(&["/a", "/a/x", "/a/y", "/a/y/kept", "/b"]);
    for built_in in ["/", "/zookeeper", "/zookeeper/quota", "/zookeeper/config", "/a/"] {
        assert_eq!(leader.refusal(remove(built_in, u32::MAX)), Some(BadArguments), "{built_in}");
    }
    assert_eq!(leader.refusal(Write::Multi(vec![remove("/a", u32::MAX), delete("/missing")])), Some(NoNode));
    allow(&mut leader, "/a/y", Perms::READ);
    assert_eq!(leader.refusal(remove("/a", u32::MAX)), Some(NoAuth));
    assert_eq!(leader.refusal(remove("/a/y/kept", u32::MAX)), Some(NoAuth));
    assert_eq!(descendants(&leader, "/a", u32::MAX), ["/a/x", "/a/y", "/a/y/kept"]);
}

#[test]
fn the_removes_of_one_request_share_a_budget_and_a_refusal_visits_little() {
    let mut leader = with_nodes(&["/a", "/a/x", "/b", "/b/x", "/large", "/large/inner"]);
    (0..500).for_each(|_| drop(leader.create("/large/inner/", CreateMode::PersistentSequential)));
    leader.planner.set_removal_budget(3 * 520);

    work::take();
    assert_eq!(leader.refusal(remove("/large", u32::MAX)), Some(NotEmpty));
    assert_eq!(work::take(), 0);
    assert_eq!(leader.refusal(Write::Multi(vec![remove("/a", 9), remove("/b", 9)])), Some(NotEmpty));
    assert_eq!(leader.planner.take_removal_work(), 3 * 512 + ["/a", "/a/x", "/b"].concat().len());
    assert_eq!((leader.refusal(remove("/a", 9)), leader.refusal(remove("/b", 9))), (None, None));
}

#[test]
fn a_tenant_ensures_the_way_to_its_root_and_gets_its_room_back_from_a_remove() {
    let mut leader = with_nodes(&["/other"]);
    declare(&mut leader, "/teams/a", 2);
    leader.identities.add_x509("CN=a");
    let prefixes = ["/teams", "/teams/a", "/teams/a/x", "/teams/a/x/y"].map(|it| ensure(it, CreateMode::Persistent));
    leader.write(Write::Multi(prefixes.into())).unwrap();

    assert_eq!(leader.refusal(ensure("/other", CreateMode::Persistent)), Some(NoAuth));
    assert_eq!(leader.refusal(ensure("/teams/a/z", CreateMode::Persistent)), Some(QuotaExceeded));
    assert_eq!(leader.refusal(remove("/teams/a", u32::MAX)), Some(NoAuth));
    leader.write(Write::Multi(vec![remove("/teams/a/x", 2), ensure("/teams/a/z", CreateMode::Persistent)])).unwrap();
    assert_eq!(leader.tree.stored(leader.tree.tenants().named("a").unwrap()).nodes, 1);
}

#[test]
fn a_tenants_root_is_neither_shown_to_outsiders_nor_removed_with_its_parent() {
    let mut leader = with_nodes(&["/open", "/open/mine"]);
    declare(&mut leader, "/open/a", 9);
    assert_eq!(descendants(&leader, "/open", u32::MAX), ["/open/mine"]);
    let Ok(Response::Children { names, stat: Some(stat) }) = leader.read(list("/open", ChildFilter::Persistent, None))
    else {
        panic!("not a listing")
    };
    assert_eq!((names, stat.num_children), (vec!["mine"], 1));
    assert_eq!(leader.refusal(check_stat("/open", stat)), None);

    assert_eq!(leader.refusal(remove("/open", u32::MAX)), Some(NotEmpty));
    leader.identities.grant_super();
    assert_eq!(leader.refusal(remove("/open", u32::MAX)), Some(NotEmpty));
    assert_eq!(leader.refusal(remove("/open/a", u32::MAX)), Some(NotEmpty));
}

#[test]
fn a_backup_is_not_put_back_with_keepers_writes() {
    let mut leader = with_nodes(&["/a"]);
    let txn = leader.run(|planner, tree, zxid| planner.put_back(tree, zxid, vec![remove("/a", 1)]));
    assert_eq!(txn.change, Change::Refused(BadArguments));
}
