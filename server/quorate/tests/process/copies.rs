//! A cluster's volumes, restored beside the original. The original's hosts are 127.0.0.1, and the copy's `localhost`.

use std::io::Read;
use std::process::Command;

use quorate_admin::{ChangeMembers, Member, Recover, Reset, Role, State, Status};
use rustix::process::Signal;

use crate::support::client::await_close;
use crate::support::monitored::send;
use crate::support::{Client, Ensemble, assert_contains, block_on, printed};

/// A member's probes use the port of an absent member, whose id is this much higher.
const ABSENT: u64 = 3;

fn copy_of(original: &Ensemble) -> Ensemble {
    let mut copy = Ensemble::new(0, "");
    copy.environment.push(("QUORATE_PEER_DOMAIN", "localhost"));
    for &id in &original.voters {
        assert!(Command::new("cp").arg("-Rp").args([original.data(id), copy.data(id)]).status().unwrap().success());
    }
    copy
}

fn address_in_domain(copy: &Ensemble, id: u64) -> String {
    copy.peer_address(id).replace("127.0.0.1", "localhost")
}

/// As under the operator, its file lists only itself.
fn start_in_domain(copy: &mut Ensemble, id: u64) {
    let (address, http) = (address_in_domain(copy, id), copy.client_address(ABSENT + id));
    copy.settings = format!("quorate.founding=explicit\nserver.{id}={address}\nquorate.http.address={http}");
    copy.start(id);
}

fn probe(copy: &Ensemble, id: u64, path: &str) -> String {
    let (request, mut answer) = (format!("GET {path} HTTP/1.0\r\n\r\n"), String::new());
    send(copy.client_address(ABSENT + id), request.as_bytes()).read_to_string(&mut answer).unwrap();
    answer
}

fn recovery_of(status: &Status) -> Recover {
    Recover { ensemble: status.ensemble.clone().unwrap(), last_zxid: status.last_zxid }
}

#[test]
fn a_copy_leaves_the_running_original_alone_and_becomes_an_ensemble_of_its_own() {
    let original = Ensemble::settled(3, "");
    let leader = original.settle();
    let mut holder = original.client(leader);
    holder.create("/copied", "value");
    holder.create_ephemeral("/lock");
    original.await_synced();
    let before = original.status(leader);
    (1..=3).for_each(|id| original.signal(id, Signal::STOP));
    let mut copy = copy_of(&original);
    (1..=3).for_each(|id| original.signal(id, Signal::CONT));

    (1..=3).for_each(|id| start_in_domain(&mut copy, id));
    for id in 1..=3 {
        assert_contains(&copy.await_stall(id, "Copy"), "`quorate recover`");
        let status = copy.status(id);
        assert_eq!((status.state, status.leader, status.last_zxid), (State::Looking, None, before.last_zxid));
        assert_eq!((&status.ensemble, &status.configuration), (&before.ensemble, &before.configuration));
        assert_contains(&probe(&copy, id, "/livez"), " 200 ");
        assert_contains(&probe(&copy, id, "/readyz"), " 503 ");
        assert!(Client::try_connect(copy.client_address(id)).is_err());
        assert!(await_close(&send(copy.election_address(id), b"")).is_empty());
        holder.set("/copied", "changed in the original");
    }

    printed(copy.command(&["recover", "--confirm-stopped", "2,3"], &[1]));
    let from_version = copy.status(copy.settle_among(&[1])).configuration.unwrap().version;
    block_on(copy.admin(2).reset(&Reset { disk: copy.status(2).disk })).unwrap();
    let members = [(1, Role::Voter), (2, Role::Observer)];
    let members = members.map(|(id, role)| Member { id, address: address_in_domain(&copy, id), role }).into();
    block_on(copy.admin(1).change_members(&ChangeMembers { from_version, members, preferred: Vec::new() })).unwrap();
    copy.settle_among(&[1, 2]);
    let mut client = copy.client(2);
    assert_eq!((client.read("/copied").as_deref(), client.read("/lock")), (Some("value"), None));
    assert_ne!(copy.status(2).ensemble, before.ensemble);
    copy.terminate(3);
    assert!(!copy.log(3).contains("a peer"), "{}", copy.log(3));

    holder.set("/lock", "still held, on the same connection");
    let after = original.status(leader);
    assert_eq!((after.epoch, after.configuration, after.foreign_peers), (before.epoch, before.configuration, vec![]));
}

#[test]
fn a_sole_voters_copy_logs_nothing_and_recovers_only_under_an_address_in_its_domain() {
    let mut original = Ensemble::settled(1, "standaloneEnabled=false");
    original.client(1).create("/copied", "value");
    let before = original.status(1);
    original.kill(1);
    let mut copy = copy_of(&original);

    copy.settings = "quorate.founding=explicit".into();
    copy.start(1);
    copy.await_stall(1, "Copy");
    let refusal = block_on(copy.admin(1).recover(&recovery_of(&before))).unwrap_err();
    assert_contains(&refusal.to_string(), "outside localhost");
    copy.terminate(1);

    start_in_domain(&mut copy, 1);
    copy.await_stall(1, "Copy");
    assert_eq!(copy.status(1).last_zxid, before.last_zxid);
    block_on(copy.admin(1).recover(&recovery_of(&before))).unwrap();
    copy.settle();
    copy.terminate(1);
    copy.start(1);
    assert_eq!(copy.client(1).read("/copied").as_deref(), Some("value"));
}
