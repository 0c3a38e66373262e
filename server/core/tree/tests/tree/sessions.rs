use quorate_tree::*;
use quorate_wire::CreateMode::*;
use quorate_wire::ErrorCode::*;
use quorate_wire::EventType::*;
use quorate_wire::*;

use crate::fixture::*;

const ELSEWHERE: Owner = Owner { member: 2, incarnation: 1 };

#[test]
fn a_close_deletes_only_that_sessions_ephemerals_oldest_first() {
    let mut leader = Leader::new();
    let closing = leader.session;
    leader.create("/b", Ephemeral);
    leader.create("/a", Ephemeral);
    leader.session = leader.open_session();
    leader.create("/other", Ephemeral);

    leader.run(|planner, tree, zxid| planner.close_session(tree, zxid, closing, OWNER));

    assert_eq!(leader.events(), [(Deleted, "/b"), (ChildrenChanged, "/"), (Deleted, "/a"), (ChildrenChanged, "/")]);
    assert_eq!(leader.children("/"), ["zookeeper", "other"]);
    leader.session = closing;
    assert_eq!(leader.refusal(create("/late", Ephemeral)), Some(SessionExpired));
    assert_eq!(leader.planner.expire_session(&leader.tree, quorate_tree::Zxid(99), closing), None);
}

#[test]
fn a_resume_fences_the_former_owner() {
    let mut leader = Leader::new();
    let id = leader.session;
    leader.run(|planner, tree, zxid| planner.resume_session(tree, zxid, id, &SESSION.password, 9000, ELSEWHERE));

    assert_eq!(leader.tree.session(id), Some(&Session { timeout_ms: 9000, owner: ELSEWHERE, ..SESSION }));
    assert_eq!(leader.refusal(create("/a", Persistent)), Some(SessionMoved));
    let close = leader.run(|planner, tree, zxid| planner.close_session(tree, zxid, id, OWNER));
    assert_eq!(close.change, Change::Refused(SessionMoved));
}

#[test]
fn a_wrong_password_disturbs_nobody() {
    let mut leader = Leader::new();
    let id = leader.session;
    for password in [&[][..], &[7; 15], &[7; 17], &[8; 16]] {
        let txn = leader.run(|planner, tree, zxid| planner.resume_session(tree, zxid, id, password, 1, ELSEWHERE));
        assert_eq!(txn.change, Change::Refused(SessionExpired));
    }
    assert_eq!(leader.tree.session(id), Some(&SESSION));
}

#[test]
fn a_new_session_never_gets_zero_or_an_id_in_use() {
    let mut leader = Leader::new();
    let txn = leader.run(|planner, tree, zxid| planner.open_session(tree, zxid, SessionId::NONE, SESSION));
    assert_eq!((leader.session, txn.session), (SessionId(1), SessionId(2)));
}

#[test]
fn recovery_drops_every_session_and_keeps_the_data() {
    let mut leader = Leader::new();
    leader.create("/kept", Persistent);
    leader.create("/kept/a", Ephemeral);
    leader.session = leader.open_session();
    leader.create("/kept/b", Ephemeral);

    leader.run(|_, _, _| Txn { session: SessionId::NONE, change: Change::DropSessions });

    let Totals { nodes, ephemerals, sessions, .. } = leader.tree.totals();
    assert_eq!((nodes, ephemerals, sessions), (6, 0, 0));
}

#[test]
fn ephemerals_are_listed_by_plain_prefix() {
    let mut leader = Leader::new();
    for path in ["/a", "/ab", "/b"] {
        leader.create(path, Ephemeral);
    }
    for (prefix, paths) in [("/a", &["/a", "/ab"][..]), (" ", &["/a", "/ab", "/b"]), ("a", &[])] {
        let expected = Response::Ephemerals(paths.iter().map(|path| path.to_string()).collect());
        assert_eq!(leader.read(Read::GetEphemerals { prefix: prefix.into() }), Ok(expected));
    }
}

#[test]
fn a_prefix_of_ephemerals_is_plain_text_at_any_depth() {
    let mut leader = Leader::new();
    ["/a", "/a/b", "/ab"].into_iter().for_each(|path| drop(leader.create(path, CreateMode::Persistent)));
    let all = ["/a/b/c", "/a/b/d", "/a/bc", "/ab/c", "/e"].map(|path| leader.create(path, CreateMode::Ephemeral));

    for prefix in ["/a", "/a/", "/a/b", "/a/b/", "/a/b/c", "/a/b/c/", "/ab/", "/e", "/x/", "//", "//a", "/a//", "a/"] {
        let expected = Response::Ephemerals(all.iter().filter(|path| path.starts_with(prefix)).cloned().collect());
        assert_eq!(leader.read(Read::GetEphemerals { prefix: prefix.into() }), Ok(expected), "{prefix}");
    }
}
