//! What ClickHouse sees: the nodes under `/keeper`, and the extensions that they advertise.

use std::sync::Arc;

use quorate_member::Command;
use quorate_member::audit::AuditQueue;
use quorate_wire::keeper::{
    API_VERSION_PATH, AVAILABILITY_ZONE_PATH, ChildFilter, FEATURE_FLAGS_PATH, KeeperRead, KeeperWrite,
};
use quorate_wire::{Acl, Create, CreateMode, CreateOp, OpCode, Perms, Read, ReplyHeader, Request, Response, Write};
use quorate_zab::Level;

use crate::client::*;
use crate::ensemble::Ensemble;
use crate::tenants::{declare, log_in};

const ALL_FLAGS: [u8; 4] = [0xfe, 0xe0, 0, 0];

/// The body of the reply, which must be no error.
fn body(ensemble: &mut Ensemble, client: Client, request: Request<'_>) -> Vec<u8> {
    ensemble.socket(client).received.clear();
    ensemble.ask(client, [request]);
    let (header, body) = ReplyHeader::decode(&ensemble.socket(client).received[4..]).unwrap();
    assert_eq!(header.error, None);
    body.to_vec()
}

fn flags(ensemble: &mut Ensemble, client: Client) -> Vec<u8> {
    match Response::decode(OpCode::GetData, &body(ensemble, client, get(FEATURE_FLAGS_PATH))) {
        Ok(Response::Data { data: Some(flags), .. }) => flags.to_vec(),
        other => panic!("{other:?}"),
    }
}

fn remove(path: &str) -> Write<'_> {
    Write::Keeper(KeeperWrite::RemoveRecursive { path: path.into(), limit: u32::MAX })
}

fn multi_read<'a>(reads: impl IntoIterator<Item = Read<'a>>) -> Request<'a> {
    Request::Read(Read::Multi(reads.into_iter().collect()))
}

#[test]
fn a_tenant_and_a_client_that_has_yet_to_log_in_can_read_the_nodes() {
    let mut ensemble = Ensemble::with(1, |settings| {
        settings.availability_zone = Some("west".into());
        settings.authentication.required_schemes = vec!["digest".into()];
    });
    ensemble.command(1, declare("a")).unwrap();
    for credential in [Some("a:right"), None] {
        let client = log_in(&mut ensemble, credential);
        assert_eq!(flags(&mut ensemble, client), ALL_FLAGS);
        assert_eq!(ensemble.ask(client, [get(API_VERSION_PATH), get(AVAILABILITY_ZONE_PATH)]), ["2", "west"]);
        let refusal = if credential.is_some() { "NoAuth" } else { "SessionClosedRequireAuth" };
        assert_eq!(ensemble.ask(client, [get("/keeper")]), [refusal]);
    }
}

#[test]
fn the_nodes_are_not_in_the_tree_and_real_ones_win_for_whoever_may_read_them() {
    let mut ensemble = Ensemble::settled(1);
    ensemble.command(1, declare("a")).unwrap();
    let (user, tenant) = (ensemble.connect(1), log_in(&mut ensemble, Some("a:right")));
    let unseen = [children("/", false), children("/keeper", false), watch(API_VERSION_PATH)];
    assert_eq!(ensemble.ask(user, unseen), ["zookeeper", "NoNode", "NoNode"]);

    let paths = [FEATURE_FLAGS_PATH, API_VERSION_PATH, AVAILABILITY_ZONE_PATH];
    ensemble.ask(user, ["/keeper"].into_iter().chain(paths).map(|path| create(path, "secret")));
    assert_eq!(ensemble.ask(user, paths.map(get)), ["secret"; 3]);
    assert_eq!(flags(&mut ensemble, tenant), ALL_FLAGS);
    assert_eq!(ensemble.ask(tenant, [get(API_VERSION_PATH), get(AVAILABILITY_ZONE_PATH)]), ["2", "NoNode"]);

    ensemble.command(1, Command::Acls(vec![(API_VERSION_PATH.into(), vec![Acl::anyone(Perms::WRITE)])])).unwrap();
    assert_eq!(ensemble.ask(user, [get(API_VERSION_PATH)]), ["2"]);
}

#[test]
fn a_client_that_must_log_in_first_never_gets_a_real_node() {
    let mut ensemble = Ensemble::with(1, |settings| settings.authentication.required_schemes = vec!["digest".into()]);
    let (user, anonymous) = (log_in(&mut ensemble, Some("u:p")), ensemble.connect(1));
    ensemble.ask(user, [create("/keeper", ""), create(API_VERSION_PATH, "secret")]);
    assert_eq!(ensemble.ask(user, [get(API_VERSION_PATH)]), ["secret"]);
    assert_eq!(ensemble.ask(anonymous, [get(API_VERSION_PATH)]), ["2"]);
}

#[test]
fn at_the_first_level_nothing_is_advertised_or_logged() {
    let mut ensemble = Ensemble::with(3, |settings| settings.zab.allowed_level = Level::FIRST);
    let (_, follower, _) = ensemble.roles();
    let client = ensemble.connect(follower);
    ensemble.ask(client, [create("/a", "")]);
    let zxid = ensemble.shared(follower).last_zxid();

    assert_eq!(flags(&mut ensemble, client), [0; 4]);
    let requests = [remove("/a"), Write::Multi(vec![remove("/a")])].map(Request::Write);
    assert_eq!(ensemble.ask(client, requests), ["Unimplemented"; 2]);
    assert_eq!(ensemble.ask(client, [get(API_VERSION_PATH), sync()]), ["0", "ok"]);
    assert_eq!(ensemble.shared(follower).last_zxid(), zxid);
}

#[test]
fn only_a_client_that_has_read_the_flags_gets_keepers_multi_read() {
    let mut ensemble = Ensemble::settled(1);
    let (client, writer) = (ensemble.connect(1), ensemble.connect(1));
    ensemble.ask(writer, [create("/a", "")]);
    let missing = || multi_read([Read::GetData { path: "/missing".into(), watch: false }]);
    let watching = || {
        let list = KeeperRead::FilteredList { path: "/a".into(), watch: true, filter: ChildFilter::All, details: None };
        multi_read([Read::Exists { path: "/b".into(), watch: true }, Read::Keeper(list)])
    };
    let (no_node, end) = (&(-101i32).to_be_bytes()[..], &b"\xff\xff\xff\xff\x01\xff\xff\xff\xff"[..]);

    assert_eq!(body(&mut ensemble, client, missing()), [b"\xff\xff\xff\xff\0", no_node, no_node, end].concat());
    assert_eq!(ensemble.ask(client, [watching()]), ["MarshallingError"]);

    flags(&mut ensemble, client);
    assert_eq!(body(&mut ensemble, client, missing()), [b"\0\0\0\x04\0", no_node, end].concat());
    assert_eq!(ensemble.ask(client, [watching()]), ["ok"]);
    ensemble.ask(writer, [create("/b", ""), create("/a/x", "")]);
    assert_eq!(ensemble.heard(client), ["Created /b", "ChildrenChanged /a"]);
}

#[test]
fn a_remove_is_pipelined_behind_other_writes_but_not_behind_another_remove() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, follower, _) = ensemble.roles();
    let client = ensemble.connect(follower);
    ensemble.hold(follower, leader);
    let again = Request::Write(Write::Multi(vec![remove("/a")]));
    ensemble.send(client, [create("/a", ""), ephemeral("/a/x"), Request::Write(remove("/a")), create("/a", ""), again]);
    assert_eq!(ensemble.heard(client), NOTHING);
    assert_eq!(ensemble.shared(follower).outstanding_requests(), 4);

    ensemble.heal();
    assert_eq!(ensemble.answers(client), ["/a", "/a/x", "ok", "/a", "ok"]);
    assert!(!ensemble.has_node(follower, "/a"));
}

#[test]
fn create_if_not_exists_makes_no_ephemeral_node_where_those_are_refused() {
    let mut ensemble = Ensemble::with(1, |settings| settings.refuse_ephemerals = true);
    let client = ensemble.connect(1);
    let create = Create { op: CreateOp::Create, ..Create::new("/a", b"", CreateMode::Ephemeral) };
    let request = Request::Write(Write::Keeper(KeeperWrite::CreateIfNotExists(create)));
    assert_eq!(ensemble.ask(client, [request]), ["EphemeralOnLocalSession"]);
}

#[test]
fn the_audit_trail_has_each_removed_node_and_each_refusal_but_not_the_reading_of_the_flags() {
    let trail = Arc::new(AuditQueue::default());
    let mut ensemble = Ensemble::with(1, |settings| settings.audit = Some(trail.clone()));
    ensemble.command(1, declare("a")).unwrap();
    let tenant = log_in(&mut ensemble, Some("a:right"));
    ensemble.ask(tenant, [create("/teams/a/x", ""), create("/teams/a/x/y", "")]);
    trail.take(&mut Vec::new());

    flags(&mut ensemble, tenant);
    ensemble.ask(tenant, ["/teams/a/x", "/teams/a/x", "/teams/a"].map(remove).map(Request::Write));
    ensemble.ask(tenant, [multi_read([Read::Keeper(KeeperRead::ListRecursive { path: "/".into(), limit: 1 })])]);
    let (mut items, mut lines) = (Vec::new(), Vec::new());
    trail.take(&mut items);
    for item in items {
        item.lines(|line| {
            let (path, result) = (line.path.as_deref().unwrap(), line.refusal.as_deref().unwrap_or("ok"));
            lines.push(format!("{} {path} {result}", line.operation));
        });
    }
    let expected = [
        "removeRecursive /teams/a/x/y ok",
        "removeRecursive /teams/a/x ok",
        "removeRecursive /teams/a NoAuth",
        "listRecursive / NoAuth",
    ];
    assert_eq!(lines, expected);
}
