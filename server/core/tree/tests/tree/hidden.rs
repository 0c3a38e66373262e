//! The tree that an anonymous client sees is the one that it would see if there were no tenants.

use quorate_tree::*;
use quorate_wire::*;

use crate::fixture::*;

fn administer(leader: &mut Leader, request: &TenantRequest) {
    leader.run(|planner, tree, zxid| planner.tenant(tree, zxid, request).unwrap());
}

fn declare(leader: &mut Leader, name: &str, root: &str) {
    let tenant = Tenant { name: name.into(), root: root.into(), ..Tenant::default() };
    administer(leader, &TenantRequest::Declare(Declaration { tenant, ..Declaration::default() }.into()));
}

fn as_superuser(leader: &mut Leader, write: Write<'_>) {
    leader.identities.grant_super();
    leader.write(write).unwrap();
    leader.identities = Identities::default();
}

/// Each node that can be reached by listing, with all that it says of its children.
fn seen(tree: &Tree, path: &str) -> Vec<String> {
    let read = |read| tree.read(&read, SessionId::NONE, &Identities::default()).unwrap();
    let Response::Children { names, stat: Some(stat) } = read(Read::GetChildren2 { path: path.into(), watch: false })
    else {
        unreachable!()
    };
    assert_eq!(read(Read::Exists { path: path.into(), watch: false }), Response::Stat(stat));
    let count = read(Read::GetAllChildrenNumber { path: path.into() });
    let own = format!("{path} {} {} {count:?}", stat.num_children, stat.cversion);
    names.into_iter().flat_map(|name| seen(tree, &path::join(path, name))).chain([own]).collect()
}

#[test]
fn roots_their_ancestors_and_their_quotas_leave_no_trace() {
    let mut leader = Leader::new();
    for path in ["/open", "/open/mine", "/zookeeper/quota/open"] {
        leader.create(path, CreateMode::Persistent);
    }
    let before = seen(&leader.tree, "/");

    for (name, root) in [("a", "/a"), ("b", "/open/b"), ("c", "/teams/c/locks"), ("d", "/teams/d"), ("e", "/teams-e")] {
        declare(&mut leader, name, root);
        assert_eq!(seen(&leader.tree, "/"), before, "{root}");
    }
    as_superuser(&mut leader, create("/teams/d/node", CreateMode::Persistent));
    for mirror in ["/a", "/a/zookeeper_limits", "/open/b", "/open/zookeeper_limits", "/teams", "/teams/d"] {
        as_superuser(&mut leader, create(&format!("{QUOTA_PATH}{mirror}"), CreateMode::Persistent));
        assert_eq!(seen(&leader.tree, "/"), before, "{mirror}");
    }
    assert_eq!(seen(&reloaded(&leader.tree), "/"), before);

    for guess in ["/teams", "/teams/c", "/teams/d", "/teams/absent", "/teams/absent/below"] {
        assert!(!leader.can_read(guess), "{guess}");
        assert_eq!(leader.refusal(set(guess, b"")), Some(ErrorCode::NoAuth), "{guess}");
    }
}

#[test]
fn an_ancestor_is_public_for_as_long_as_it_holds_anything_else() {
    let mut leader = Leader::new();
    declare(&mut leader, "a", "/teams/a");
    let set_acl = |acl| Write::SetAcl { path: "/teams".into(), acl, version: ANY_VERSION };
    let empty = vec![Acl::anyone(Perms::READ)];
    for (add, remove) in [
        (create_with("/teams/notice", b"", empty), delete("/teams/notice")),
        (set("/teams", b"notice"), set("/teams", b"")),
        (set_acl(Acl::open()), set_acl(vec![Acl::anyone(Perms::READ)])),
    ] {
        assert_eq!(leader.children("/"), ["zookeeper"]);
        as_superuser(&mut leader, add);
        assert_eq!(leader.children("/"), ["zookeeper", "teams"]);
        assert!(!leader.children("/teams").contains(&"a"));
        as_superuser(&mut leader, remove);
    }
    assert!(!leader.can_read("/teams"));
}

#[test]
fn deleting_a_tenants_data_deletes_the_ancestors_that_only_it_needed() {
    let mut leader = Leader::new();
    leader.create("/open", CreateMode::Persistent);
    declare(&mut leader, "a", "/open/teams/a/locks");
    declare(&mut leader, "b", "/open/teams/b");

    for (name, gone, kept) in [("a", "/open/teams/a", "/open/teams"), ("b", "/open/teams", "/open")] {
        administer(&mut leader, &TenantRequest::Remove { name: name.into(), manager: String::new() });
        while leader.tree.tenants().named(name).is_some() {
            administer(&mut leader, &TenantRequest::Purge { name: name.into(), manager: String::new() });
            assert!(leader.children("/open").is_empty());
        }
        assert!(leader.tree.node(gone).is_none() && leader.tree.node(kept).is_some());
    }
}

#[test]
fn what_any_client_may_write_does_not_make_a_listing_visit_every_tenant() {
    const TENANTS: usize = 50;
    let mut leader = Leader::new();
    leader.create("/open", CreateMode::Persistent);
    (0..TENANTS).for_each(|number| declare(&mut leader, &format!("t{number}"), &format!("/open/{number}/locks")));
    let set_acl = |path: &'static str| Write::SetAcl { path: path.into(), acl: Acl::open(), version: ANY_VERSION };
    let mirror = format!("{QUOTA_PATH}/open");

    for write in [
        set_acl("/"),
        set_acl("/open"),
        set_acl("/open/0/locks"),
        create(&mirror, CreateMode::Persistent),
        delete(&mirror),
    ] {
        let before = leader.children("/").len();
        work::take();
        as_superuser(&mut leader, write.clone());
        assert_eq!(leader.children("/").len(), before);
        assert!(work::take() < TENANTS, "{write:?}");
    }
}
