//! The ends of the counters that recipes rely on.

use quorate_tree::*;
use quorate_wire::CreateMode::*;
use quorate_wire::ErrorCode::*;
use quorate_wire::*;

use crate::fixture::*;

fn log(leader: &mut Leader, op: Op<'_>) {
    leader.run(|_, _, _| Txn { session: SessionId::NONE, change: Change::Op(op) });
}

/// Its `/lock` is empty, and has had that many children.
fn after_creates(parent_created: i32) -> Leader {
    let mut leader = Leader::new();
    leader.create("/lock", Persistent);
    let (path, kind) = ("/lock/a".into(), Kind::Persistent);
    log(&mut leader, Op::Create { path, data: None, acl: Acl::open(), kind, parent_created, reply_with_stat: false });
    leader.write(delete("/lock/a")).unwrap();
    leader
}

#[test]
fn no_number_is_given_twice_under_any_name() {
    let mut leader = after_creates(SEQUENCE_END - 1);
    assert_eq!(leader.create("/lock/a-", EphemeralSequential), "/lock/a-2147483646");
    leader.write(delete("/lock/a-2147483646")).unwrap();

    for mode in [EphemeralSequential, PersistentSequential, TtlSequential] {
        assert_eq!(leader.refusal(create("/lock/a-", mode)), Some(BadArguments));
        assert_eq!(leader.refusal(Write::Multi(vec![create("/lock/b-", mode)])), Some(BadArguments));
    }
    assert_eq!(leader.create("/lock/named", Persistent), "/lock/named");
    assert_eq!(leader.refusal(create("/lock/c-", EphemeralSequential)), Some(BadArguments));
}

#[test]
fn a_multi_that_would_pass_the_end_uses_no_number() {
    let mut leader = after_creates(SEQUENCE_END - 1);
    let both = vec![create("/lock/a-", EphemeralSequential), create("/lock/b-", EphemeralSequential)];
    assert_eq!(leader.refusal(Write::Multi(both)), Some(BadArguments));
    assert_eq!(leader.create("/lock/c-", EphemeralSequential), "/lock/c-2147483646");
}

#[test]
fn a_count_that_has_wrapped_gives_no_negative_number() {
    let mut leader = after_creates(i32::MIN);
    assert_eq!(leader.refusal(create("/lock/a-", EphemeralSequential)), Some(BadArguments));
    assert_eq!(leader.tree.next_sequence_number("/lock"), Some(SEQUENCE_END));
}

#[test]
fn a_parent_that_is_made_anew_starts_again() {
    let mut leader = after_creates(SEQUENCE_END);
    leader.write(Write::Multi(vec![delete("/lock"), create("/lock", Persistent)])).unwrap();
    assert_eq!(leader.create("/lock/a-", EphemeralSequential), "/lock/a-0000000000");
}

#[test]
fn a_parent_is_reported_from_halfway_if_it_is_asked_for_numbers() {
    let mut leader = after_creates(SEQUENCE_HALFWAY - 1);
    leader.create("/lock/a-", EphemeralSequential);
    leader.create("/lock/named", Persistent);
    assert_eq!(leader.planner.take_high_sequence_parent(), None);

    leader.create("/lock/a-", EphemeralSequential);
    assert_eq!(leader.planner.take_high_sequence_parent(), Some(("/lock".into(), SEQUENCE_HALFWAY + 1)));
    assert_eq!(leader.planner.take_high_sequence_parent(), None);
}

#[test]
fn a_version_never_becomes_the_one_that_matches_any() {
    let mut leader = after_creates(1);
    log(&mut leader, Op::SetData { path: "/lock".into(), data: None, version: -2 });
    log(&mut leader, Op::SetAcl { path: "/lock".into(), acl: Acl::open(), aversion: -2 });

    leader.write(set("/lock", b"")).unwrap();
    leader.write(Write::SetAcl { path: "/lock".into(), acl: Acl::open(), version: -2 }).unwrap();
    assert_eq!((leader.stat("/lock").version, leader.stat("/lock").aversion), (0, 0));
}
