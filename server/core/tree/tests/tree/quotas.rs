use quorate_tree::*;
use quorate_wire::CreateMode::*;
use quorate_wire::ErrorCode::*;
use quorate_wire::*;

use crate::fixture::*;

/// Creates what `zkCli.sh setquota` creates.
fn set_quota(leader: &mut Leader, path: &str, limits: &str) {
    let quota = format!("/zookeeper/quota{path}");
    leader.create(&quota, Persistent);
    for (name, text) in [("zookeeper_limits", limits), ("zookeeper_stats", "count=0,bytes=0")] {
        leader.write(create_with(&format!("{quota}/{name}"), text.as_bytes(), Acl::open())).unwrap();
    }
}

fn usage(leader: &Leader, path: &str) -> String {
    let node = leader.tree.node(&format!("/zookeeper/quota{path}/zookeeper_stats")).unwrap();
    assert_eq!(node.stat.version, 0);
    String::from_utf8(node.data.unwrap().to_vec()).unwrap()
}

#[test]
fn usage_is_measured_when_the_quota_is_set_and_then_kept_up() {
    let mut leader = Leader::new();
    leader.write(create_with("/q", b"12", Acl::open())).unwrap();
    leader.create("/q/ephemeral", Ephemeral);
    leader.create("/quite-other", Persistent);
    set_quota(&mut leader, "/q", "count=1,bytes=1");
    assert_eq!(usage(&leader, "/q"), "count=2,bytes=2");

    leader.tree = reloaded(&leader.tree);
    leader.write(set("/q/ephemeral", b"345")).unwrap();
    leader.write(set("/quite-other", b"6")).unwrap();
    assert_eq!(usage(&leader, "/q"), "count=2,bytes=5");

    let session = leader.session;
    leader.run(|planner, tree, zxid| planner.expire_session(tree, zxid, session).unwrap());
    assert_eq!(usage(&leader, "/q"), "count=1,bytes=2");
}

#[test]
fn hard_limits_refuse_only_when_enforced() {
    for (enforce_quota, refusal) in [(true, Some(QuotaExceeded)), (false, None)] {
        let mut leader = Leader::with(Policy { enforce_quota, ..POLICY });
        leader.create("/q", Persistent);
        set_quota(&mut leader, "/q", "count=-1,bytes=-1=;byteHardLimit=3;countHardLimit=2");

        leader.write(create_with("/q/a", b"123", Acl::open())).unwrap();
        assert_eq!(leader.refusal(create("/q/b", Persistent)), refusal);
        assert_eq!(leader.refusal(set("/q/a", b"1234")), refusal);
    }
}

#[test]
fn only_the_nearest_quota_applies() {
    let mut leader = Leader::new();
    leader.create("/q", Persistent);
    leader.create("/q/inner", Persistent);
    set_quota(&mut leader, "/q", "count=-1,bytes=-1=;countHardLimit=2");
    set_quota(&mut leader, "/q/inner", "count=9,bytes=-1");

    leader.create("/q/inner/a", Persistent);
    assert_eq!([usage(&leader, "/q"), usage(&leader, "/q/inner")], ["count=2,bytes=0", "count=2,bytes=0"]);
}

#[test]
fn a_quota_that_makes_no_sense_limits_nothing() {
    for limits in ["", "countHardLimit", "countHardLimit=x", "countHardLimit=99999999999999999999", "=;=,="] {
        let mut leader = Leader::new();
        set_quota(&mut leader, "/q", limits);
        leader.write(set("/zookeeper/quota/q/zookeeper_stats", b"count=9223372036854775807,bytes=")).unwrap();
        assert_eq!(leader.refusal(create("/q", Persistent)), None, "{limits}");
    }
}

#[test]
fn a_recount_repairs_usage_and_a_report_prefers_hard_limits() {
    let mut leader = Leader::new();
    leader.write(create_with("/q", b"12", Acl::open())).unwrap();
    set_quota(&mut leader, "/q", "count=4,bytes=-1=;byteHardLimit=-1;countHardLimit=6");
    leader.write(set("/zookeeper/quota/q/zookeeper_stats", b"count=70,bytes=70")).unwrap();

    leader.tree.recount_quotas();

    let report = QuotaReport { path: "/q".into(), count_limit: Some(6), bytes_limit: None, count: 1, bytes: 2 };
    assert_eq!(leader.tree.quotas(), [report]);
}

#[test]
fn one_multi_cannot_have_a_subtree_counted_without_end() {
    let mut leader = Leader::new();
    for path in ["/big", "/zookeeper/quota/big"] {
        leader.create(path, CreateMode::Persistent);
    }
    leader.write(Write::Multi(vec![create("/big/n", CreateMode::PersistentSequential); 2000])).unwrap();
    let stats = "/zookeeper/quota/big/zookeeper_stats";
    let recounts = |times| Write::Multi(vec![[create(stats, CreateMode::Persistent), delete(stats)]; times].concat());

    assert_eq!(leader.refusal(recounts(2)), None);
    assert_eq!(leader.refusal(recounts(501)), Some(ErrorCode::BadArguments));
}
