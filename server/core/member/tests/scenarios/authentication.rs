use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest, Md5};
use quorate_member::{Command, Peer, Principal};
use quorate_tree::{Credential, User};
use quorate_wire::{Acl, Perms, Request};
use sha1::Sha1;

use crate::client::*;
use crate::ensemble::Ensemble;

fn sasl_secret(user: &str, password: &str) -> [u8; 16] {
    Md5::digest(format!("{user}:zk-sasl-md5:{password}")).into()
}

/// Returns the last thing heard.
fn log_in(ensemble: &mut Ensemble, client: Client, user: &str, password: &str) -> String {
    let challenge = ensemble.ask(client, [Request::Sasl { token: b"" }]).remove(0);
    let nonce = challenge.split('"').nth(3).unwrap();
    let uri = "zookeeper/zk-sasl-md5";
    let session = Md5::new().chain_update(sasl_secret(user, password)).chain_update(format!(":{nonce}:c")).finalize();
    let target = Md5::digest(format!("AUTHENTICATE:{uri}"));
    let proof = Md5::digest(format!("{session:x}:{nonce}:00000001:c:auth:{target:x}"));
    let token =
        format!(r#"username="{user}",nonce="{nonce}",nc=00000001,cnonce="c",digest-uri="{uri}",response={proof:x}"#);
    ensemble.ask(client, [Request::Sasl { token: token.as_bytes() }]).remove(0)
}

fn only_alice(password: &str) -> Command {
    let digest = STANDARD.encode(Sha1::digest(format!("alice:{password}")));
    let credentials = vec![Credential { digest, sasl: sasl_secret("alice", password) }];
    let users = vec![User { name: "alice".into(), superuser: false, credentials }];
    Command::Access { users, require_authentication: true }
}

fn guard(ensemble: &mut Ensemble, path: &str, scheme: &str, id: &str) {
    ensemble.command(1, Command::Acls(vec![(path.into(), vec![Acl::new(Perms::ALL, scheme, id)])])).unwrap();
}

#[test]
fn sasl_grants_an_identity_for_the_right_password_and_closes_for_a_wrong_one() {
    let mut ensemble = Ensemble::with(1, |settings| {
        settings.policy.sasl_enabled = true;
        settings.authentication.sasl_users = Some([("bob".into(), "right".into())].into());
    });
    guard(&mut ensemble, "/bob", "sasl", "bob");
    let (bob, impostor) = (ensemble.connect(1), ensemble.connect(1));

    assert_eq!(ensemble.ask(bob, [get("/bob")]), ["NoAuth"]);
    assert!(log_in(&mut ensemble, bob, "bob", "right").starts_with("rspauth="));
    assert_eq!(ensemble.ask(bob, [set("/bob", "1"), get("/bob")]), ["version 1", "1"]);
    assert_eq!(log_in(&mut ensemble, impostor, "bob", "wrong"), "AuthFailed");
    assert!(ensemble.is_closed(impostor));
}

#[test]
fn an_enforced_scheme_is_demanded_even_of_a_ping() {
    let mut ensemble = Ensemble::with(1, |settings| settings.authentication.required_schemes = vec!["digest".into()]);
    let (anonymous, known) = (ensemble.connect(1), ensemble.connect(1));

    assert_eq!(ensemble.ask(anonymous, [Request::Ping, digest("a:b")]), ["SessionClosedRequireAuth"]);
    assert_eq!(ensemble.ask(known, [digest("a:b"), Request::Ping]), ["ok", "ok"]);
}

#[test]
fn an_identity_does_not_reach_back_to_the_requests_before_it() {
    let mut ensemble = Ensemble::with(1, |settings| {
        settings.authentication.super_digest = Some("super:D/InIHSb7yEEbrWz8b9l71RjZJU=".into());
    });
    guard(&mut ensemble, "/a", "ip", "192.0.2.1");
    let client = ensemble.connect(1);

    let answers = ensemble.ask(client, [set("/a", "1"), get("/a"), digest("super:test"), set("/a", "2")]);

    assert_eq!(answers, ["NoAuth", "NoAuth", "ok", "version 1"]);
    assert!(
        Principal::is_super_credential(b"super:test", ensemble.shared(1))
            && !Principal::is_super_credential(b"super:guess", ensemble.shared(1))
    );
}

#[test]
fn a_certificates_subject_is_an_identity_and_an_unknown_scheme_is_not() {
    let mut ensemble = Ensemble::with(1, |settings| settings.policy.x509_enabled = true);
    guard(&mut ensemble, "/a", "x509", "CN=app");
    let client = ensemble.dial(1, Peer { secure: true, subject: Some("CN=app".into()), ..peer() });
    let mut frame = Vec::new();
    handshake().encode(&mut frame);
    ensemble.socket(client).unread.extend(frame);

    let unknown = Request::Auth { scheme: "magic".into(), credential: b"" };
    assert_eq!(ensemble.ask(client, [set("/a", ""), unknown, get("/a")]), ["version 1", "AuthFailed"]);
}

#[test]
fn a_retired_password_stops_working_on_open_connections() {
    let mut ensemble = Ensemble::settled(3);
    ensemble.command(2, only_alice("old")).unwrap();
    let (by_digest, by_sasl, fresh) = (ensemble.connect(1), ensemble.connect(2), ensemble.connect(3));
    ensemble.ask(by_digest, [digest("alice:old")]);
    log_in(&mut ensemble, by_sasl, "alice", "old");
    for client in [by_digest, by_sasl] {
        assert_eq!(ensemble.ask(client, [Request::Ping]), ["ok"]);
    }

    ensemble.command(2, only_alice("new")).unwrap();

    for client in [by_digest, by_sasl] {
        assert_eq!(ensemble.ask(client, [Request::Ping]), ["SessionClosedRequireAuth"]);
    }
    assert_eq!(ensemble.ask(fresh, [digest("alice:new"), Request::Ping]), ["ok", "ok"]);
}

#[test]
fn declaring_what_is_already_so_writes_nothing() {
    let mut ensemble = Ensemble::settled(3);
    let declare = |ensemble: &mut Ensemble| {
        ensemble.command(1, only_alice("same")).unwrap();
        guard(ensemble, "/a/b", "sasl", "alice");
        ensemble.shared(1).last_zxid()
    };

    assert_eq!(declare(&mut ensemble), declare(&mut ensemble));
}
