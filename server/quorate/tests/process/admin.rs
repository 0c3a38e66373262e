//! The admin API's own rules.

use std::io::Write;
use std::net::TcpStream;
use std::time::Duration;

use quorate_admin::{
    Access, AclEntry, Acls, ChangeMembers, Code, Credential, Error, Found, HandOver, PathAcl, Permission, Recover,
    Reset, Role, Status, User, Zxid,
};
use quorate_wire::{ErrorCode, Request};

use crate::support::client::{await_close, get};
use crate::support::{Ensemble, assert_contains, block_on, error_line, printed};

#[track_caller]
fn refused(call: impl Future<Output = Result<(), Error>>) -> Code {
    match block_on(call) {
        Err(Error::Refused { refusal, .. }) => refusal.code,
        other => panic!("expected a refusal, not {other:?}"),
    }
}

/// As under the operator, each file names only its own member.
fn unfounded() -> Ensemble {
    let mut ensemble = Ensemble::new(0, "quorate.founding=explicit");
    (1..=3).for_each(|id| ensemble.start(id));
    ensemble
}

fn founding(ensemble: &Ensemble, through: u64) -> Found {
    let members = (1..=3).map(|id| ensemble.member(id, Role::Voter)).collect();
    Found { disk: ensemble.status(through).disk, members, preferred: Vec::new() }
}

#[test]
fn explicit_members_wait_to_be_founded_once() {
    let mut ensemble = unfounded();
    let request = founding(&ensemble, 1);
    assert_eq!(ensemble.status(1).ensemble, None);
    assert_eq!(refused(ensemble.admin(1).found(&Found { disk: "another".into(), ..request.clone() })), Code::Conflict);

    block_on(ensemble.admin(1).found(&request)).unwrap();
    ensemble.settle();
    ensemble.client(3).create("/kept", "value");
    let founded = ensemble.status(1).ensemble;

    block_on(ensemble.admin(1).found(&request)).unwrap();
    let alone = Found { members: vec![ensemble.member(1, Role::Voter)], ..request };
    assert_eq!(refused(ensemble.admin(1).found(&alone)), Code::Conflict);

    // A wiped member knows no address but its own, and learns the others' when they dial it.
    ensemble.kill(1);
    ensemble.wipe(1);
    ensemble.start(1);
    ensemble.settle();
    assert_eq!(ensemble.status(1).ensemble, founded);
    assert_eq!(ensemble.client(1).read("/kept").as_deref(), Some("value"));
}

#[test]
fn stale_or_impossible_requests_change_nothing() {
    let ensemble = Ensemble::settled(3, "reconfigEnabled=true");
    let leader = ensemble.settle();
    let (before, admin, follower) =
        (ensemble.status(leader), ensemble.admin(leader), ensemble.admin(ensemble.others(leader)[0]));
    let Found { members, .. } = founding(&ensemble, leader);
    let from_version = before.configuration.as_ref().unwrap().version;
    let good = ChangeMembers { from_version, members: members[..2].to_vec(), preferred: Vec::new() };

    assert_eq!(refused(follower.change_members(&good)), Code::NotLeader);
    assert_eq!(refused(follower.hand_over(&HandOver::default())), Code::NotLeader);
    assert_eq!(refused(admin.change_members(&ChangeMembers { from_version: Zxid(1), ..good.clone() })), Code::Conflict);
    let spoilers: [fn(&mut ChangeMembers); 6] = [
        |request| request.members.clear(),
        |request| request.preferred = vec![9],
        |request| request.members[0].id = 2,
        |request| request.members[0].address = "host:2888".into(),
        |request| request.members[0].address = "line\nbreak:2888:3888".into(),
        |request| request.members[0].address = request.members[1].address.clone(),
    ];
    for spoil in spoilers {
        let mut request = good.clone();
        spoil(&mut request);
        assert_eq!(refused(admin.change_members(&request)), Code::Invalid, "{request:?}");
    }
    assert_eq!(refused(admin.reset(&Reset { disk: "another".into() })), Code::Conflict);
    let recover = Recover { ensemble: before.ensemble.clone().unwrap(), last_zxid: before.last_zxid };
    assert_eq!(refused(admin.recover(&recover)), Code::Conflict);

    let after = ensemble.status(leader);
    assert_eq!((after.configuration, after.disk, after.epoch), (before.configuration, before.disk, before.epoch));
}

#[test]
fn declared_users_and_acls_take_effect_and_repeating_them_writes_nothing() {
    let ensemble = Ensemble::settled(1, "");
    let admin = ensemble.admin(1);
    // The hashes of the password "secret".
    let credential =
        Credential { digest: "F6Y+U5gIoCbNNoLQExmvxRFeatA=".into(), sasl: "07877b8512c5fa930917dc27835169e5".into() };
    let users = vec![User { name: "app".into(), superuser: false, credentials: vec![credential] }];
    let access = Access { users, require_authentication: false };
    let acl = vec![AclEntry { scheme: "sasl".into(), id: "app".into(), permissions: vec![Permission::Read] }];
    let acls = Acls { paths: vec![PathAcl { path: "/apps/orders".into(), acl }] };
    let declare = || {
        block_on(admin.set_access(&access)).unwrap();
        block_on(admin.set_acls(&acls)).unwrap();
        ensemble.status(1).last_zxid
    };

    assert_eq!(declare(), declare());

    let mut client = ensemble.client(1);
    assert_eq!(client.call(&get("/apps/orders")).error, Some(ErrorCode::NoAuth));
    client.call(&Request::Auth { scheme: "digest".into(), credential: b"app:secret" }).response();
    assert_eq!(client.call(&get("/apps/orders")).error, None);

    let mut bad = (access.clone(), acls.clone());
    bad.0.users[0].credentials[0].sasl = "short".into();
    bad.1.paths[0].path = "relative".into();
    assert_eq!([refused(admin.set_access(&bad.0)), refused(admin.set_acls(&bad.1))], [Code::Invalid; 2]);
}

#[test]
fn every_error_is_json_and_web_pages_are_refused() {
    let ensemble = Ensemble::settled(1, "");
    let json = "Content-Type: application/json\r\nContent-Length: 2";
    for (head, body, expected) in [
        ("GET /v2/status HTTP/1.1".to_owned(), "", "notFound"),
        ("DELETE /v1/status HTTP/1.1".to_owned(), "", "notFound"),
        (format!("POST /v1/reset HTTP/1.1\r\n{json}"), "{{", "invalid"),
        ("POST /v1/handover HTTP/1.1\r\nContent-Length: 2".to_owned(), "{}", "invalid"),
        (format!("POST /v1/handover HTTP/1.1\r\nOrigin: null\r\n{json}"), "{}", "invalid"),
        ("GET /v1/status HTTP/1.1\r\nHost: rebound.example".to_owned(), "", "invalid"),
    ] {
        let mut socket = TcpStream::connect(ensemble.admin_address(1)).unwrap();
        socket.write_all(format!("{head}\r\nHost: localhost\r\nConnection: close\r\n\r\n{body}").as_bytes()).unwrap();
        assert_contains(&String::from_utf8(await_close(&socket)).unwrap(), &format!("{{\"code\":\"{expected}\""));
    }
}

#[test]
fn the_status_command_shows_every_member_and_fails_if_one_does_not_serve() {
    let mut ensemble = Ensemble::settled(3, "");
    let shown = printed(ensemble.command(&["ensemble", "status"], &[1, 2, 3]));
    assert_eq!((shown.matches("leading").count(), shown.matches("following").count()), (1, 2), "{shown}");

    ensemble.kill(3);
    ensemble.settle();
    let output = ensemble.command(&["ensemble", "status", "--json"], &[1, 2, 3]);
    let statuses: Vec<Status> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(statuses.iter().map(|status| status.id).collect::<Vec<_>>(), [1, 2]);
    assert_contains(&error_line(output), &format!("no answer from {}", ensemble.admin_address(3)));
}

#[test]
fn idle_sockets_cannot_lock_a_caller_out() {
    let ensemble = Ensemble::settled(1, "");
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let idle: Vec<_> = (0..300).map(|_| TcpStream::connect(ensemble.admin_address(1)).unwrap()).collect();

    // Well within the time after which idle sockets are closed anyway.
    block_on(ensemble.admin(1).with_timeout(Duration::from_secs(20)).status()).unwrap();
    assert_eq!(await_close(&idle[0]), b"");
}
