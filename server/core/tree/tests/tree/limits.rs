//! What counts towards a tenant's limits.

use quorate_tree::*;
use quorate_wire::*;

use crate::fixture::*;

/// Its caller is the tenant.
fn leader_with_tenant(max_bytes: u64) -> Leader {
    let mut leader = Leader::new();
    let mut tenant = Tenant { name: "a".into(), root: "/a".into(), ..Tenant::default() };
    tenant.writer.subjects.push("CN=a".into());
    tenant.limits[Measure::Bytes as usize] = Some(Limit { max: max_bytes, refuses: true });
    let request = TenantRequest::Declare(Declaration { tenant, ..Declaration::default() }.into());
    leader.run(|planner, tree, zxid| planner.tenant(tree, zxid, &request).unwrap());
    leader.identities.add_x509("CN=a");
    leader
}

fn acl_of(readers: usize) -> Vec<Acl> {
    let reader = |number| Acl::new(Perms::READ, "digest", format!("reader{number:02}:D/InIHSb7yEEbrWz8b9l71RjZJU="));
    (0..readers).map(reader).chain(Acl::open()).collect()
}

fn set_acl(path: &'static str, readers: usize) -> Write<'static> {
    Write::SetAcl { path: path.into(), acl: acl_of(readers), version: ANY_VERSION }
}

fn stored_bytes(tree: &Tree) -> i64 {
    tree.stored(tree.tenants().named("a").unwrap()).bytes
}

#[test]
fn a_long_acl_is_no_free_storage() {
    let mut leader = leader_with_tenant(5000);
    leader.write(create_with("/a/short", b"", acl_of(2))).unwrap();
    assert_eq!(stored_bytes(&leader.tree), 5);

    leader.write(create_with("/a/long", b"", acl_of(20))).unwrap();
    assert_eq!(stored_bytes(&leader.tree), 5 + 4 + 20 * 183 + 151 - 600);
    assert_eq!(stored_bytes(&reloaded(&leader.tree)), stored_bytes(&leader.tree));
    assert_eq!(leader.refusal(create_with("/a/more", b"", acl_of(20))), Some(ErrorCode::QuotaExceeded));
    assert_eq!(leader.refusal(set_acl("/a/short", 20)), Some(ErrorCode::QuotaExceeded));
    assert_eq!(leader.refusal(set_acl("/a", 20)), Some(ErrorCode::QuotaExceeded));

    leader.write(Write::Multi(vec![set_acl("/a/long", 0), set_acl("/a/short", 20)])).unwrap();
    leader.write(delete("/a/short")).unwrap();
    assert_eq!(stored_bytes(&leader.tree), 4);
}
