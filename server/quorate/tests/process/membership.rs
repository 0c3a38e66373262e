//! Changing who the members are, while clients write.

use quorate_admin::{Role, State};
use quorate_wire::{ErrorCode, EventType, Reconfig, Request};

use crate::support::{Client, Ensemble, Writer, assert_contains, error_line, printed, wait_until};

const DYNAMIC: &str = "reconfigEnabled=true\nstandaloneEnabled=false\nskipACL=yes";

/// Each joiner's file lists the voters and itself, so joiners never make a majority of their own.
fn start_joiners(ensemble: &mut Ensemble, ids: &[u64]) {
    ids.iter().for_each(|&id| ensemble.start(id));
    let leader = ensemble.settle();
    ensemble.await_status(leader, "the joiners catch up", |status| {
        ids.iter().all(|&id| status.followers.iter().any(|follower| follower.id == id && follower.caught_up))
    });
}

fn change(ensemble: &Ensemble, arguments: &[&str], operands: impl IntoIterator<Item = String>) -> String {
    let operands: Vec<_> = operands.into_iter().collect();
    let operands: Vec<_> = operands.iter().map(String::as_str).collect();
    ensemble.settle();
    printed(ensemble.command_once_caught_up(&[&["ensemble", "members"], arguments, &operands].concat()))
}

fn add(ensemble: &mut Ensemble, ids: &[u64]) {
    start_joiners(ensemble, ids);
    change(ensemble, &["add"], ids.iter().map(|&id| format!("{id}={}", ensemble.peer_address(id))));
    ensemble.voters.extend(ids);
}

fn remove(ensemble: &mut Ensemble, ids: &[u64]) {
    change(ensemble, &["remove"], ids.iter().map(u64::to_string));
    ensemble.voters.retain(|id| !ids.contains(id));
    ids.iter().for_each(|&id| ensemble.terminate(id));
}

/// The ids that `/zookeeper/config` lists in this role.
fn listed(client: &mut Client, role: &str) -> Vec<u64> {
    let text = client.read("/zookeeper/config").unwrap();
    let lines = text.lines().filter(|line| line.contains(role));
    lines.map(|line| line.strip_prefix("server.").unwrap().split('=').next().unwrap().parse().unwrap()).collect()
}

fn reconfig<'a>(joining: Option<&'a str>, leaving: Option<&'a str>) -> Request<'a> {
    let (joining, leaving) = (joining.map(Into::into), leaving.map(Into::into));
    Request::Reconfig(Reconfig { joining, leaving, members: None, from_config: -1 })
}

#[test]
fn the_admin_api_grows_one_voter_to_seven_and_back_under_a_client_that_never_reconnects() {
    let mut ensemble = Ensemble::settled(1, DYNAMIC);
    let writer = Writer::start(ensemble.client_address(1), "/writes");
    let mut reader = ensemble.client(1);

    for joiners in [[2, 3], [4, 5], [6, 7]] {
        add(&mut ensemble, &joiners);
        assert_eq!(listed(&mut reader, "participant"), ensemble.voters);
    }
    printed(ensemble.command_once_caught_up(&["ensemble", "handover", "--to", "7"]));
    for leavers in [[6, 7], [4, 5], [2, 3]] {
        remove(&mut ensemble, &leavers);
        assert_eq!(listed(&mut reader, "participant"), ensemble.voters);
    }

    assert_eq!(writer.finish(), reader.stat("/writes").version);
}

#[test]
fn one_change_may_replace_most_voters_and_it_outlasts_a_restart_with_the_old_files() {
    let mut ensemble = Ensemble::settled(1, DYNAMIC);
    ensemble.client(1).create("/kept", "value");
    add(&mut ensemble, &[2, 3, 4, 5, 6, 7]);
    remove(&mut ensemble, &[1, 2, 3, 4]);

    ensemble.await_synced();
    ensemble.kill_all();
    ensemble.voters = vec![1];
    [5, 6].into_iter().for_each(|id| ensemble.start(id));

    let mut client = ensemble.client(ensemble.settle());
    assert_eq!(listed(&mut client, "participant"), [5, 6, 7]);
    assert_eq!(client.read("/kept").as_deref(), Some("value"));
}

#[test]
fn reconfig_adds_members_and_removes_the_leader() {
    let mut ensemble = Ensemble::settled(3, DYNAMIC);
    start_joiners(&mut ensemble, &[4, 5]);
    let leader = ensemble.settle();
    let (stays, leaves) = (ensemble.others(leader)[0], ensemble.others(leader)[1]);
    let writer = Writer::start(ensemble.client_address(stays), "/writes");
    let mut client = ensemble.client(stays);
    client.watch("/zookeeper/config");

    let lines = [4, 5].map(|id| format!("server.{id}={};{}", ensemble.peer_address(id), ensemble.client_address(id)));
    client.call(&reconfig(Some(&lines.join(",")), None)).response();
    assert_eq!(client.next_event(), (EventType::DataChanged, "/zookeeper/config".into()));
    assert_eq!(listed(&mut client, "participant"), [1, 2, 3, 4, 5]);
    // A joiner that lagged gets its vote by a further entry.
    ensemble.settle();

    client.call(&reconfig(None, Some(&format!("{leader},{leaves}")))).response();
    ensemble.kill(leader);
    ensemble.kill(leaves);
    let version = writer.finish();

    ensemble.await_synced();
    ensemble.kill_all();
    [4, 5].into_iter().for_each(|id| ensemble.start(id));
    let mut client = ensemble.client(4);
    assert_eq!(listed(&mut client, "participant"), [stays, 4, 5]);
    assert_eq!(client.stat("/writes").version, version);
}

#[test]
fn a_reconfig_to_ports_on_which_nobody_listens_is_refused() {
    let mut ensemble = Ensemble::settled(3, DYNAMIC);
    let elsewhere = [1, 2, 3].map(|id| format!("{id}={}", ensemble.peer_address(id + 3)));
    let lines = elsewhere.each_ref().map(|line| format!("server.{line};2181")).join(",");

    assert_eq!(ensemble.client(1).call(&reconfig(Some(&lines), None)).error, Some(ErrorCode::BadArguments));
    let output = ensemble.command(&["ensemble", "members", "add", &elsewhere[1]], &[1, 2, 3]);
    assert_contains(&error_line(output), "member 2 does not listen at that address");

    ensemble.kill(ensemble.settle());
    ensemble.client(ensemble.settle()).create("/still-served", "");
}

#[test]
fn voters_that_are_not_running_get_no_majority() {
    let ensemble = Ensemble::settled(1, DYNAMIC);
    let absent = [2, 3].map(|id| format!("{id}={}", ensemble.peer_address(id)));

    let output = ensemble.command(&["ensemble", "members", "add", &absent[0], &absent[1]], &[1]);
    assert_contains(&error_line(output), "not connected and caught up");

    let mut client = ensemble.client(1);
    let refusal = client.call(&reconfig(Some(&format!("server.{};2181", absent[0])), None)).error;
    assert_eq!(refusal, Some(ErrorCode::NewConfigNoQuorum));
    assert_eq!(listed(&mut client, "participant"), [1]);
}

#[test]
fn an_observer_serves_clients_and_counts_for_nothing_until_it_is_promoted() {
    let mut ensemble = Ensemble::new(2, DYNAMIC);
    ensemble.observers = vec![3];
    ensemble.start_all();
    ensemble.settle();
    assert_eq!(ensemble.status(3).state, State::Observing);
    let mut client = ensemble.client(3);
    client.create("/through-the-observer", "");
    assert_eq!(listed(&mut client, "observer"), [3]);

    ensemble.kill(2);
    ensemble.await_status(1, "one voter of two has no quorum", |status| !status.serving);

    ensemble.start(2);
    change(&ensemble, &["add"], [format!("3={}", ensemble.peer_address(3))]);
    ensemble.settle();
    ensemble.kill(2);
    ensemble.client(ensemble.settle()).create("/with-its-vote", "");
}

#[test]
fn the_preferred_leaders_can_be_changed() {
    let ensemble = Ensemble::settled(3, DYNAMIC);
    let preferred = ensemble.others(ensemble.settle())[0];

    assert_contains(&change(&ensemble, &["prefer"], [preferred.to_string()]), "voter, preferred");

    wait_until("the preferred member leads", || ensemble.settle() == preferred);
}

#[test]
fn with_reconfig_off_membership_is_static_and_a_rolling_restart_resizes() {
    let mut ensemble = Ensemble::settled(3, "");
    ensemble.client(1).create("/kept", "value");
    let output = ensemble.command(&["ensemble", "members", "remove", "3"], &[1, 2, 3]);
    assert_contains(&error_line(output), "reconfigEnabled");

    ensemble.voters = vec![1, 2, 3, 4, 5];
    start_joiners(&mut ensemble, &[4, 5]);
    for id in [1, 2, 3] {
        ensemble.terminate(id);
        ensemble.start(id);
        ensemble.settle();
    }

    ensemble.await_status(5, "the joiners are in the configuration", |status| {
        status
            .configuration
            .as_ref()
            .is_some_and(|now| now.members.iter().filter(|entry| entry.role == Role::Voter).count() == 5)
    });
    ensemble.settle();
    ensemble.kill(1);
    ensemble.kill(2);
    assert_eq!(ensemble.client(ensemble.settle()).read("/kept").as_deref(), Some("value"));
}
