//! Kerberos on a connection, and tenants that are bound to principals.

use std::sync::Arc;

use quorate_kerberos::testing::{self, Login};
use quorate_kerberos::{Mapping, Rules};
use quorate_member::{Command, CommandError, Settings};
use quorate_tree::{Declaration, Network, Tenant, TenantConflict, TenantRequest, User};
use quorate_wire::{Acl, Perms, Request};
use quorate_zab::Level;

use crate::client::*;
use crate::ensemble::Ensemble;

/// Ids have neither host nor realm, so principals of two realms can share one.
fn with_kerberos(size: u64, adjust: impl Fn(&mut Settings)) -> Ensemble {
    let mut ensemble = Ensemble::with(size, |settings| {
        let rules = Rules::parse("RULE:[1:$1] RULE:[2:$1]").unwrap();
        let mapping = Mapping { rules, default_realm: None, remove_host: true, remove_realm: true };
        settings.policy.sasl_enabled = true;
        settings.authentication.kerberos = Some(Arc::new(testing::acceptor(mapping, 0)));
        adjust(settings);
    });
    ensemble.pass(10);
    ensemble
}

fn login(ensemble: &Ensemble, principal: &str) -> Login {
    Login::new(principal, ensemble.now.wall_ms.cast_unsigned())
}

/// Returns what the last token was answered with, if anything.
fn present(ensemble: &mut Ensemble, client: Client, login: &Login) -> Vec<String> {
    let (first, last) = (login.first_token(), login.last_token(&[]));
    let mut heard = ensemble.ask(client, [Request::Sasl { token: &first }, Request::Sasl { token: &last }]);
    Vec::from_iter(heard.pop())
}

fn log_in(ensemble: &mut Ensemble, member: u64, principal: &str) -> Client {
    let (client, login) = (ensemble.connect(member), login(ensemble, principal));
    present(ensemble, client, &login);
    assert!(!ensemble.is_closed(client), "{principal}");
    client
}

fn bind(name: &str, writers: &[&str], readers: &[&str]) -> Command {
    let mut tenant = Tenant { name: name.into(), root: format!("/{name}").into(), ..Tenant::default() };
    tenant.writer.principals = writers.iter().map(ToString::to_string).collect();
    tenant.reader.principals = readers.iter().map(ToString::to_string).collect();
    Command::Tenant(TenantRequest::Declare(Declaration { tenant, ..Declaration::default() }.into()))
}

#[test]
fn the_largest_ticket_is_read_from_a_client_that_must_authenticate_first() {
    let mut ensemble = with_kerberos(1, |settings| settings.authentication.required_schemes = vec!["sasl".into()]);
    ensemble.command(1, Command::Acls(vec![("/ann".into(), vec![Acl::new(Perms::ALL, "sasl", "ann")])])).unwrap();
    let (ann, large) = (ensemble.connect(1), Login { authorization_bytes: 65_000, ..login(&ensemble, "ann@R") });

    present(&mut ensemble, ann, &large);

    assert_eq!(ensemble.ask(ann, [set("/ann", "1")]), ["version 1"]);
    let bob = log_in(&mut ensemble, 1, "bob@R");
    assert_eq!(ensemble.ask(bob, [get("/ann")]), ["NoAuth"]);
}

#[test]
fn a_replay_fails_and_a_mere_doubt_only_closes_so_that_the_client_tries_again() {
    let mut ensemble = with_kerberos(1, |_| {});
    let [ann, replayer, lagging] = [(); 3].map(|()| ensemble.connect(1));
    let fresh = login(&ensemble, "ann@R");
    let from_before_the_start = Login { time_ms: fresh.time_ms - 200_000, ..fresh.clone() };
    present(&mut ensemble, ann, &fresh);

    assert_eq!(present(&mut ensemble, replayer, &fresh), ["AuthFailed"]);
    assert_eq!(present(&mut ensemble, lagging, &from_before_the_start), [""; 0]);
    assert_eq!([ann, replayer, lagging].map(|client| ensemble.is_closed(client)), [false, true, true]);
}

#[test]
fn a_tenant_is_bound_to_whole_principals_on_every_member_until_they_are_taken_away() {
    let mut ensemble = with_kerberos(3, |_| {});
    let (leader, follower, _) = ensemble.roles();
    ensemble.command(leader, Command::RaiseLevel(Level::HIGHEST)).unwrap();
    ensemble.command(leader, bind("hbase", &["hbase/*@R"], &["hbase/audit@R"])).unwrap();
    let clients =
        ["hbase/a@R", "hbase/audit@R", "hbase/a@OTHER", "hbase@R"].map(|it| log_in(&mut ensemble, follower, it));

    let outcomes = clients.map(|client| ensemble.ask(client, [set("/hbase", "1"), get("/hbase")]).join(" "));
    assert_eq!(outcomes, ["version 1 1", "NoAuth 1", "NoAuth NoAuth", "NoAuth NoAuth"]);
    assert_eq!(ensemble.ask(clients[0], [set("/", "1")]), ["NoAuth"]);

    let taken = TenantConflict::PrincipalTaken { principal: "hbase/*@R".into(), name: "hbase".into() };
    assert_eq!(ensemble.command(leader, bind("other", &[], &["hbase/*@R"])), Err(taken.into()));
    ensemble.command(follower, bind("hbase", &[], &[])).unwrap();
    assert_eq!(ensemble.ask(clients[0], [get("/hbase")]), ["NoAuth"]);
}

#[test]
fn no_principal_is_logged_while_a_member_could_go_back_to_the_first_release() {
    let mut ensemble = with_kerberos(1, |settings| settings.zab.allowed_level = Level::FIRST);
    assert_eq!(ensemble.command(1, bind("a", &[], &["ann@R"])), Err(CommandError::PrincipalsNeedLevel));
    assert_eq!(ensemble.command(1, bind("a", &[], &[])), Ok(()));
}

#[test]
fn a_bound_principal_has_no_id_outside_its_tenants_networks() {
    let mut ensemble = with_kerberos(1, |settings| settings.authentication.required_schemes = vec!["sasl".into()]);
    ensemble.command(1, Command::RaiseLevel(Level::HIGHEST)).unwrap();
    let networks = vec![Network::parse("192.0.2.0/24").unwrap()];
    let mut tenant = Tenant { name: "hbase".into(), root: "/hbase".into(), networks, ..Tenant::default() };
    tenant.writer.principals.push("hbase/*@R".into());
    let declaration = Declaration { tenant, ..Declaration::default() };
    ensemble.command(1, Command::Tenant(TenantRequest::Declare(declaration.into()))).unwrap();

    let clients = ["hbase/a@R", "ann@R"].map(|principal| log_in(&mut ensemble, 1, principal));

    let outcomes = clients.map(|client| ensemble.ask(client, [create("/public", "")]).join(" "));
    assert_eq!(outcomes, ["SessionClosedRequireAuth", "/public"]);
}

#[test]
fn a_managed_user_hides_a_superusers_id() {
    let mut ensemble = with_kerberos(1, |settings| settings.authentication.sasl_superusers = vec!["admin".into()]);
    ensemble.command(1, Command::Acls(vec![("/ann".into(), vec![Acl::new(Perms::ALL, "sasl", "ann")])])).unwrap();
    let before = log_in(&mut ensemble, 1, "admin@R");
    assert_eq!(ensemble.ask(before, [set("/ann", "1")]), ["version 1"]);

    let users = vec![User { name: "admin".into(), superuser: false, credentials: Vec::new() }];
    ensemble.command(1, Command::Access { users, require_authentication: false }).unwrap();
    ensemble.pass(10);

    let after = log_in(&mut ensemble, 1, "admin@R");
    assert_eq!(ensemble.ask(after, [set("/ann", "2")]), ["NoAuth"]);
}
