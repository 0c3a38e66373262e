use quorate_tree::{Zxid, *};
use quorate_wire::ErrorCode::*;
use quorate_wire::*;

use crate::fixture::*;

// As `openssl sha1 -binary | base64` prints them for ann:old and ann:new.
const OLD: &str = "KpNscAf1yopKh8vecQlFajofjqs=";
const NEW: &str = "a8DN1yGMXtvuDSZt0Bb4FCFkrbM=";

fn digest(credential: &str) -> Identities {
    let mut identities = Identities::default();
    identities.add_digest(credential.as_bytes(), None).unwrap();
    identities
}

fn sasl(name: &str, proved: Option<[u8; 16]>) -> Identities {
    let mut identities = Identities::default();
    identities.add_sasl(name, proved).unwrap();
    identities
}

fn only(scheme: &str, id: &str) -> Vec<Acl> {
    vec![Acl::new(Perms::ALL, scheme, id)]
}

fn credential(digest: &str) -> Credential {
    Credential { digest: digest.to_owned(), sasl: digest.as_bytes()[..16].try_into().unwrap() }
}

fn manage_ann(leader: &mut Leader, digests: &[&str], superuser: bool) -> Change<'static> {
    let ann =
        User { name: "ann".into(), superuser, credentials: digests.iter().map(|hash| credential(hash)).collect() };
    leader.run(|planner, tree, zxid| planner.set_access(tree, zxid, vec![ann], true)).change
}

#[test]
fn each_scheme_admits_whom_it_names() {
    let tree = Tree::new(POLICY, [0; 16]);
    let from = |address: &str| Identities::from_address(address.parse().unwrap());
    let mut certified = Identities::default();
    certified.add_x509("CN=ann");

    for (scheme, id, admitted, refused) in [
        ("digest", &*format!("ann:{OLD}"), digest("ann:old"), digest("ann:new")),
        ("sasl", "ann", sasl("ann", None), digest("ann:old")),
        ("sasl", "ann", sasl("super", None), sasl("bob", None)),
        ("x509", "CN=ann", certified, sasl("CN=ann", None)),
        ("ip", "10.1.2.3", from("10.1.2.3"), from("10.1.2.2")),
        ("ip", "010.001.002.003", from("10.1.2.3"), from("8.1.2.3")),
        ("ip", "10.1.2.3/23", from("::ffff:10.1.3.255"), from("10.1.4.0")),
        ("ip", "1.1.1.1/0", from("200.0.0.1"), from("::1")),
        ("ip", "2001:db8::/33", from("2001:db8:7fff::1"), from("2001:db8:8000::")),
        ("ip", "::/0", from("ffff::1"), from("10.0.0.1")),
    ] {
        assert!(tree.permits(&admitted, Perms::READ, &only(scheme, id)), "{scheme}:{id}");
        assert!(!tree.permits(&refused, Perms::READ, &only(scheme, id)), "{scheme}:{id}");
        assert!(!tree.permits(&admitted, Perms::READ, &[Acl::new(Perms(30), scheme, id)]), "{scheme}:{id}");
    }
}

#[test]
fn a_superuser_and_skip_acl_pass_every_check() {
    let nobody = [Acl::anyone(Perms(0))];
    for (password, is_super) in [("ann:old", true), ("ann:new", false)] {
        let mut identities = Identities::default();
        identities.add_digest(password.as_bytes(), Some(&format!("ann:{OLD}"))).unwrap();
        assert_eq!(Tree::new(POLICY, [0; 16]).permits(&identities, Perms::ADMIN, &nobody), is_super);
    }
    assert!(Tree::new(Policy { skip_acl: true, ..POLICY }, [0; 16]).permits(
        &Identities::default(),
        Perms::READ,
        &nobody
    ));
}

#[test]
fn invalid_entries_are_refused() {
    let mut leader = Leader::new();
    let entries = [
        "world:all",
        "super:",
        "auth:",
        "digest:ann",
        "digest:a:b:c",
        "ip:1.2.3",
        "ip:1.2.3.4/33",
        "sasl:a@b@c",
        "x509:ann",
    ];
    for (scheme, id) in entries.map(|entry| entry.split_once(':').unwrap()) {
        assert_eq!(leader.refusal(create_with("/a", b"", only(scheme, id))), Some(InvalidAcl), "{scheme}:{id}");
    }
    for (scheme, id) in [("sasl", "ann/host@REALM"), ("x509", "CN=ann,O=example")] {
        assert_eq!(Leader::new().refusal(create_with("/a", b"", only(scheme, id))), None);
        assert_eq!(Leader::with(Policy::default()).refusal(create_with("/a", b"", only(scheme, id))), Some(InvalidAcl));
    }
}

#[test]
fn auth_becomes_the_callers_identities_which_only_an_admin_sees_in_full() {
    let mut leader = Leader::new();
    leader.identities = digest("ann:old");
    let (auth, anyone) = (Acl::new(Perms::ALL, "auth", ""), Acl::anyone(Perms::READ));
    leader.write(create_with("/a", b"", vec![auth.clone(), anyone.clone(), auth])).unwrap();

    for (identities, id) in [(digest("ann:old"), format!("ann:{OLD}")), (Identities::default(), "ann:x".into())] {
        leader.identities = identities;
        let acl = vec![Acl::new(Perms::ALL, "digest", id), anyone.clone()];
        assert_eq!(leader.read(Read::GetAcl { path: "/a".into() }), Ok(Response::Acl { acl, stat: leader.stat("/a") }));
    }
}

#[test]
fn identities_and_the_acls_that_they_expand_to_are_bounded() {
    let mut leader = Leader::new();
    let mut add = |number: usize| leader.identities.add_digest(format!("{number:0100}:x").as_bytes(), None);
    assert_eq!((0..1000).filter(|&number| add(number).is_ok()).count(), MAX_IDENTITY_BYTES / 128);
    assert_eq!(add(0), Ok(()), "presenting the same credential again costs nothing");

    let acl = (0..100).map(|perms| Acl::new(Perms(perms), "auth", "")).collect();
    assert_eq!(leader.refusal(create_with("/a", b"", acl)), Some(InvalidAcl));
}

#[test]
fn a_delete_is_told_only_to_those_who_could_read_the_node() {
    let mut leader = Leader::new();
    leader.write(create_with("/a", b"", only("sasl", "ann"))).unwrap();
    let txn = Txn { session: SessionId::NONE, change: Change::Op(Op::Delete { path: "/a".into() }) };

    let mut visible = Vec::new();
    let sink = |event: Event<'_>| {
        visible.push(["ann", "bob"].map(|name| event.is_visible_to(&sasl(name, None), &mut PermissionCache::default())))
    };
    leader.tree.apply(Zxid(9), 9, &txn, sink).unwrap();
    assert_eq!(visible, [[true, false], [true, true]]);
}

#[test]
fn rotating_a_password_locks_out_nobody_but_those_who_keep_the_old_one() {
    let mut leader = Leader::new();
    manage_ann(&mut leader, &[OLD], false);
    leader.identities = digest("ann:old");
    leader.write(create_with("/by-digest", b"", only("auth", ""))).unwrap();
    leader.write(create_with("/by-name", b"", only("sasl", "ann"))).unwrap();
    let old = [digest("ann:old"), sasl("ann", Some(credential(OLD).sasl))];
    let new = [digest("ann:new"), sasl("ann", Some(credential(NEW).sasl))];

    for (current, old_works, new_works) in [(&[OLD][..], true, false), (&[OLD, NEW], true, true), (&[NEW], false, true)]
    {
        manage_ann(&mut leader, current, false);
        leader.tree = reloaded(&leader.tree);
        let from_jaas = [sasl("ann", None)];
        for (callers, works) in [(&old[..], old_works), (&new, new_works), (&from_jaas, false)] {
            for caller in callers {
                leader.identities = caller.clone();
                assert_eq!([leader.can_read("/by-digest"), leader.can_read("/by-name")], [works; 2]);
                assert_eq!(caller.is_managed_user(leader.tree.access()), works);
                assert_eq!(caller.has_scheme("sasl", leader.tree.access()), works);
                assert_eq!(caller.describe(leader.tree.access()).is_empty(), !works);
            }
        }
    }
}

#[test]
fn a_managed_superuser_loses_the_power_with_the_flag_or_the_account() {
    let mut leader = Leader::new();
    leader.write(create_with("/a", b"", only("sasl", "bob"))).unwrap();
    leader.write(create_with("/own", b"", only("sasl", "ann"))).unwrap();
    leader.identities = sasl("ann", Some(credential(OLD).sasl));

    manage_ann(&mut leader, &[OLD], true);
    assert!(leader.can_read("/a"));
    manage_ann(&mut leader, &[OLD], false);
    assert!(!leader.can_read("/a") && leader.can_read("/own"));
    assert_eq!(manage_ann(&mut leader, &[OLD], false), Change::Nothing);
    leader.run(|planner, tree, zxid| planner.set_access(tree, zxid, vec![], false));
    assert!(!leader.can_read("/own"));
}

#[test]
fn declared_acls_are_made_true_at_once_or_not_at_all() {
    let mut leader = Leader::new();
    leader.create("/ephemeral", CreateMode::Ephemeral);
    let mut declare = |paths: &[(&str, &str)]| {
        let declared: Vec<_> = paths.iter().map(|(path, name)| (path.to_string(), only("sasl", name))).collect();
        leader.run(|planner, tree, zxid| planner.declare_acls(tree, zxid, &declared)).change
    };
    let wanted = [("/a/b/c", "cat"), ("/a", "ann"), ("/", "root")];

    assert!(matches!(declare(&wanted), Change::Multi(ops) if ops.len() == 4));
    assert_eq!(declare(&[("/a", "bob"), ("/ephemeral/a", "bob")]), Change::Refused(NoChildrenForEphemerals));
    assert_eq!(declare(&wanted), Change::Nothing);
    for (path, name) in [("/", "root"), ("/a", "ann"), ("/a/b", "cat"), ("/a/b/c", "cat")] {
        assert_eq!(leader.tree.node(path).unwrap().acl, only("sasl", name));
    }
}

#[test]
fn secrets_stay_out_of_debug_output() {
    let mut leader = Leader::new();
    let shown = format!("{:?} {:?} {SESSION:?}", manage_ann(&mut leader, &[OLD], false), digest("ann:old"));
    assert!(shown.contains("ann") && !shown.contains(OLD) && !shown.contains("[7, 7"), "{shown}");
}

#[test]
fn one_name_may_try_only_a_few_passwords() {
    let mut identities = Identities::default();
    let accepted = (0..100).filter(|guess| identities.add_digest(format!("ann:{guess}").as_bytes(), None).is_ok());
    assert_eq!(accepted.count(), 16);
}

#[test]
fn a_long_multi_over_long_lists_gets_each_lists_own_result() {
    const LONG: usize = 20_000;
    let mut leader = Leader::new();
    for (path, perms) in [("/readable", Perms::READ), ("/hidden", Perms::WRITE)] {
        let others = (0..LONG).map(|name| Acl::new(Perms::ALL, "sasl", name.to_string()));
        leader.write(create_with(path, b"", others.chain([Acl::anyone(perms)]).collect())).unwrap();
    }

    let reads = ["/readable", "/hidden"].repeat(LONG).into_iter();
    let reads = reads.map(|path| Read::GetData { path: path.into(), watch: false }).collect();
    let answers = [Response::Data { data: Some(b""), stat: leader.stat("/readable") }, Response::Failed(Some(NoAuth))];
    let Ok(Response::Multi(entries)) = leader.read(Read::Multi(reads)) else { panic!("not a multi") };
    assert!(entries.len() == 2 * LONG && entries.chunks(2).all(|pair| pair == answers));

    let mut writes = vec![Write::Check { path: "/readable".into(), version: 0 }; LONG];
    assert_eq!(leader.refusal(Write::Multi(writes.clone())), None);
    writes.push(set("/readable", b""));
    assert_eq!(leader.refusal(Write::Multi(writes)), Some(NoAuth));
}

#[test]
fn a_tenant_needs_adoption_to_appear_where_an_acl_keeps_others_out() {
    let mut leader = Leader::new();
    leader
        .write(create_with("/kafka", b"", vec![Acl::anyone(Perms::READ), Acl::new(Perms::ALL, "sasl", "k")]))
        .unwrap();
    leader.create("/open", CreateMode::Persistent);
    let claim = |root: &str, adopt| {
        let tenant = Tenant { name: "team".into(), root: root.into(), ..Tenant::default() };
        let request = TenantRequest::Declare(Declaration { tenant, adopt, ..Declaration::default() }.into());
        Planner::new(&leader.tree).tenant(&leader.tree, leader.zxid.next(), &request).err()
    };

    for root in ["/kafka", "/kafka/admin/delete_topics/orders"] {
        assert_eq!(claim(root, false), Some(TenantConflict::Guarded("/kafka".into())));
        assert_eq!(claim(root, true), None);
    }
    assert_eq!(["/open", "/open/team", "/new/team"].map(|root| claim(root, false)), [None, None, None]);
}
