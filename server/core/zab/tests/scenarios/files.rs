//! Edits of `zoo.cfg`, where membership is not static.

use bytes::Bytes;
use quorate_zab::{FileEdit, Founding, MemberId, MemberSet, Membership, Refusal, Stall};

use crate::ensemble::{Ensemble, FAILURE_TIMEOUT_MS, membership, standalone};

const A: MemberId = MemberId(1);

fn restart_with(ensemble: &mut Ensemble, id: MemberId, file: &Membership) {
    let logged = ensemble.status(id).configuration;
    ensemble.kill(id);
    let settings = &mut ensemble.member(id).settings;
    settings.edit = logged.and_then(|logged| FileEdit::after(settings.edit, &settings.file, file, &logged));
    settings.file = file.clone().into();
    ensemble.start(id);
    ensemble.wait(3 * FAILURE_TIMEOUT_MS);
}

fn hosts(ensemble: &Ensemble) -> Vec<String> {
    ensemble.status(A).configuration.unwrap().members.values().map(|server| server.address.host.clone()).collect()
}

#[test]
fn a_sole_voter_whose_file_gains_peers_does_not_lead_beside_an_ensemble_of_theirs() {
    let mut ensemble = Ensemble::settled_with(1, |settings| settings.file = standalone().into());
    let peers = [2, 3].map(|id| ensemble.add_joiner(id));
    ensemble.isolate(A);
    for id in peers {
        ensemble.member(id).settings.founding = Founding::Majority;
        restart_with(&mut ensemble, id, &membership(1..=3));
    }

    restart_with(&mut ensemble, A, &membership(1..=3));
    assert_eq!(ensemble.zab(A).stall(), Stall::FileMajority { absent: MemberSet(peers.into()) });
    ensemble.heal();
    assert_eq!(ensemble.status(A).leader, None);
    assert_eq!(ensemble.zab(A).stall(), Stall::Foreign { peers: MemberSet(peers.into()) });
}

#[test]
fn new_hosts_are_logged_once_all_agree_and_never_as_the_wildcard() {
    let mut ensemble = Ensemble::settled(3);
    for id in ensemble.ids() {
        assert_eq!(hosts(&ensemble), ["host1", "host2", "host3"]);
        let mut file = membership(1..=3);
        for (member, server) in &mut file.members {
            server.address.host = if *member == id { "0.0.0.0".into() } else { format!("new{member}") };
        }
        restart_with(&mut ensemble, id, &file);
    }
    assert_eq!(hosts(&ensemble), ["new1", "new2", "new3"]);
}

#[test]
fn editing_something_else_in_files_that_date_from_before_a_reconfig_does_not_undo_it() {
    let mut ensemble = Ensemble::settled(3);
    let leader = ensemble.leader().unwrap();
    ensemble.zab(leader).reconfigure(membership(1..=2), Bytes::from("asked")).unwrap();
    ensemble.await_leader();
    for id in ensemble.ids() {
        restart_with(&mut ensemble, id, &Membership { preferred: [A].into(), ..membership(1..=3) });
    }

    assert_eq!(hosts(&ensemble), ["host1", "host2"]);
    assert_eq!(ensemble.leader(), Some(A));
}

#[test]
fn an_edit_that_is_adopted_in_parts_is_adopted_whole_though_one_member_comes_back_empty() {
    let mut ensemble = Ensemble::settled(3);
    let mut file = membership(1..=4);
    file.members.values_mut().for_each(|server| server.address.client = Some("0.0.0.0:2281".into()));
    ensemble.add_joiner(4);
    ensemble.wipe(MemberId(2));
    ensemble.member(MemberId(2)).settings.file = file.clone().into();
    ensemble.start(MemberId(2));
    ensemble.await_leader();
    for id in [3, 1, 4] {
        restart_with(&mut ensemble, MemberId(id), &file);
    }

    let logged = ensemble.status(A).configuration.unwrap();
    assert!(
        logged.members.values().map(|server| &server.address).eq(file.members.values().map(|server| &server.address))
    );
}

#[test]
fn only_an_absent_member_may_be_given_another_address() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, moved) = (ensemble.leader().unwrap(), ensemble.followers()[0]);
    let mut wanted = membership(1..=3);
    wanted.members.get_mut(&moved).unwrap().address.quorum_port += 1;
    assert_eq!(ensemble.zab(leader).reconfigure(wanted.clone(), Bytes::new()), Err(Refusal::NotListening(moved)));

    ensemble.kill(moved);
    assert_eq!(ensemble.zab(leader).reconfigure(wanted, Bytes::new()), Ok(()));
}
