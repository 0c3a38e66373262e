//! Leaders come and go, and the clients of other members do not notice.

use quorate_wire::EventType;
use rustix::process::Signal;

use crate::support::client::await_close;
use crate::support::{Client, Ensemble, Writer, assert_contains, error_line, printed, wait_until};

/// Returns the former leader, once it is shown that `harm` cost its followers' clients nothing.
fn clients_outlive_the_leader(ensemble: &mut Ensemble, harm: impl FnOnce(&mut Ensemble, u64)) -> u64 {
    let leader = ensemble.settle();
    let followers = ensemble.others(leader);
    let writers = [0, 1].map(|index| Writer::start(ensemble.client_address(followers[index]), &format!("/{index}")));
    let mut watcher = ensemble.client(followers[0]);
    watcher.create_ephemeral("/lock");
    watcher.watch("/lock");

    harm(ensemble, leader);
    ensemble.settle_among(&followers);

    let mut other = ensemble.client(followers[1]);
    for (index, writer) in writers.into_iter().enumerate() {
        assert_eq!(writer.finish(), other.stat(&format!("/{index}")).version);
    }
    assert_eq!(other.set("/lock", "").ephemeral_owner, watcher.session.session);
    assert_eq!(watcher.next_event(), (EventType::DataChanged, "/lock".into()));
    leader
}

#[test]
fn connections_watches_and_writes_in_flight_survive_a_killed_leader() {
    clients_outlive_the_leader(&mut Ensemble::settled(3, ""), Ensemble::kill);
}

#[test]
fn connections_watches_and_writes_in_flight_survive_a_terminated_leader() {
    clients_outlive_the_leader(&mut Ensemble::settled(3, ""), Ensemble::terminate);
}

#[test]
fn connections_watches_and_writes_in_flight_survive_a_frozen_leader_which_then_follows() {
    let mut ensemble = Ensemble::settled(3, "");
    let frozen = clients_outlive_the_leader(&mut ensemble, |ensemble, leader| ensemble.signal(leader, Signal::STOP));

    ensemble.signal(frozen, Signal::CONT);

    assert_ne!(ensemble.settle(), frozen);
    assert_eq!(ensemble.client(frozen).stat("/lock").version, 1);
}

#[test]
fn a_stopping_member_answers_every_write_that_takes_effect() {
    let mut ensemble = Ensemble::settled(3, "");
    for leads in [true, false] {
        let leader = ensemble.settle();
        let stopping = if leads { leader } else { ensemble.others(leader)[0] };
        let path = format!("/{leads}");
        let writer = Writer::start(ensemble.client_address(stopping), &path);

        ensemble.terminate(stopping);

        assert_eq!(writer.await_cut(), ensemble.client(ensemble.settle()).stat(&path).version);
        ensemble.start(stopping);
    }
}

#[test]
fn a_handover_on_request_cuts_off_nobody() {
    let ensemble = Ensemble::settled(3, "");
    let writers = [1, 2, 3].map(|id| Writer::start(ensemble.client_address(id), &format!("/{id}")));
    let transferee = ensemble.others(ensemble.settle())[0];

    let output = ensemble.command_once_caught_up(&["ensemble", "handover", "--to", &transferee.to_string()]);
    assert_eq!(printed(output), format!("member {transferee} leads\n"));
    assert_eq!(ensemble.settle(), transferee);

    printed(ensemble.command_once_caught_up(&["ensemble", "handover"]));
    assert_ne!(ensemble.settle(), transferee);

    assert_contains(&error_line(ensemble.command(&["ensemble", "handover", "--to", "9"], &[1, 2, 3])), "no such voter");
    for writer in writers {
        writer.finish();
    }
}

#[test]
fn the_preferred_leader_takes_leadership_back() {
    let mut ensemble = Ensemble::settled(3, "quorate.preferredLeaders=1");
    wait_until("the preferred member leads", || ensemble.settle() == 1);
    let writer = Writer::start(ensemble.client_address(2), "/writes");
    ensemble.kill(1);
    writer.await_progress();

    ensemble.start(1);

    wait_until("the preferred member leads again", || ensemble.settle() == 1);
    writer.finish();
}

#[test]
fn a_member_without_a_quorum_closes_its_connections_and_their_sessions_wait() {
    let mut ensemble = Ensemble::settled(3, "");
    let leader = ensemble.settle();
    let mut holder = Client::connect_for(ensemble.client_address(leader), 20_000);
    holder.create_ephemeral("/lock");
    let followers = ensemble.others(leader);

    followers.iter().for_each(|&id| ensemble.kill(id));
    await_close(holder.socket());
    ensemble.start(followers[0]);

    let mut resumed = Client::resume(ensemble.client_address(followers[0]), &holder.session);
    assert_eq!(resumed.stat("/lock").ephemeral_owner, holder.session.session);
}
