//! Directories that were copied or put back.

use quorate_zab::{Effect, FileEdit, Founding, MemberId, MemberSet, Membership, Phase, Stall};

use crate::disk::Disk;
use crate::ensemble::{Ensemble, FAILURE_TIMEOUT_MS, membership};

fn copy_of(ensemble: &mut Ensemble, id: MemberId) -> Disk {
    let mut copy = ensemble.member(id).disk.clone();
    copy.epochs.maybe_stale = true;
    copy
}

fn restart_on(ensemble: &mut Ensemble, id: MemberId, disk: Disk) {
    ensemble.kill(id);
    ensemble.member(id).disk = disk;
    ensemble.start(id);
}

#[test]
fn a_restored_member_that_forgot_its_promise_does_not_help_the_deposed_leader() {
    let mut ensemble = Ensemble::settled(3);
    let (old, rest) = (ensemble.leader().unwrap(), ensemble.followers());
    let earlier = copy_of(&mut ensemble, rest[0]);
    // The old leader is frozen, and so does not notice that it has been replaced.
    let frozen = ensemble.member(old).zab.take();
    let new = ensemble.await_leader();
    ensemble.propose(new, "acknowledged");

    ensemble.isolate(rest[1]);
    restart_on(&mut ensemble, rest[0], earlier);
    ensemble.member(old).zab = frozen;
    ensemble.wait(FAILURE_TIMEOUT_MS / 2);
    assert_eq!(ensemble.status(rest[0]).leader, Some(old));
    ensemble.propose(old, "forked");
    assert!(ensemble.delivered(old).is_empty());

    ensemble.heal();
    ensemble.await_leader();
    assert_eq!(ensemble.delivered(old), ["acknowledged"]);
}

#[test]
fn a_restored_member_rejoins_an_idle_ensemble_while_another_voter_is_down() {
    let mut ensemble = Ensemble::settled(5);
    let rest = ensemble.followers();
    let earlier = copy_of(&mut ensemble, rest[0]);
    ensemble.kill(rest[1]);
    restart_on(&mut ensemble, rest[0], earlier);
    ensemble.wait(FAILURE_TIMEOUT_MS / 2);

    let status = ensemble.status(rest[0]);
    assert_eq!((status.phase, status.epochs.maybe_stale), (Phase::Broadcast, false));
}

#[test]
fn copies_of_one_disk_elect_only_when_all_are_reachable_and_the_longest_log_wins() {
    let [a, b, c] = [1, 2, 3].map(MemberId);
    let mut ensemble = Ensemble::settled(3);
    let earlier = copy_of(&mut ensemble, a);
    ensemble.propose(a, "kept");
    let later = copy_of(&mut ensemble, a);
    [a, b, c].into_iter().for_each(|id| ensemble.kill(id));

    restart_on(&mut ensemble, a, earlier.clone());
    restart_on(&mut ensemble, c, earlier);
    ensemble.wait(5 * FAILURE_TIMEOUT_MS);
    assert_eq!(ensemble.leader(), None);

    restart_on(&mut ensemble, b, later);
    ensemble.await_leader();
    assert_eq!(ensemble.delivered(c), ["kept"]);
}

#[test]
fn a_restored_sole_voter_does_not_serve_beside_an_observer_that_knows_more() {
    let (voter, observer) = (MemberId(1), MemberId(2));
    let mut file = membership(1..=2);
    file.members.get_mut(&observer).unwrap().role = quorate_zab::Role::Observer;
    let mut ensemble = Ensemble::settled_with(2, |settings| settings.file = file.clone().into());
    let earlier = copy_of(&mut ensemble, voter);
    ensemble.propose(voter, "acknowledged");
    restart_on(&mut ensemble, voter, earlier);
    ensemble.wait(5 * FAILURE_TIMEOUT_MS);

    assert_eq!(ensemble.leader(), None);
    assert_eq!(ensemble.zab(observer).stall(), Stall::RolledBack { maybe_stale: MemberSet([voter].into()) });
}

#[test]
fn clones_under_new_ids_leave_the_original_alone() {
    let mut ensemble = Ensemble::settled(3);
    ensemble.propose(MemberId(1), "cloned");
    for id in 11..=13 {
        let (clone, disk) = (ensemble.add_joiner(id), copy_of(&mut ensemble, MemberId(id - 10)));
        let edit = FileEdit {
            base_version: ensemble.status(MemberId(1)).configuration.unwrap().base_version(),
            changes_roles: true,
        };
        let settings = &mut ensemble.member(clone).settings;
        (settings.founding, settings.file, settings.edit) =
            (Founding::Unanimous, membership(11..=13).into(), Some(edit));
        restart_on(&mut ensemble, clone, disk);
    }
    ensemble.wait(3 * FAILURE_TIMEOUT_MS);
    ensemble.propose(MemberId(11), "staging");

    assert_eq!(ensemble.delivered(MemberId(12)), ["cloned", "staging"]);
    assert_eq!(ensemble.delivered(MemberId(1)), ["cloned"]);
}

#[test]
fn two_clones_of_a_sole_voter_that_elect_themselves_together_do_not_wait_for_each_other() {
    let (original, mut ensemble) = (MemberId(1), Ensemble::settled(1));
    let (clone, disk) = (ensemble.add_joiner(2), copy_of(&mut ensemble, original));
    let set_file = |ensemble: &mut Ensemble, id, like, file: Membership| {
        let base_version = ensemble.status(like).configuration.unwrap().base_version();
        let settings = &mut ensemble.member(id).settings;
        (settings.file, settings.edit) = (file.into(), Some(FileEdit { base_version, changes_roles: true }));
    };
    ensemble.cut(original, clone);
    ensemble.member(clone).settings.founding = Founding::Unanimous;
    set_file(&mut ensemble, clone, original, membership([2]));
    restart_on(&mut ensemble, clone, disk);
    ensemble.wait(3 * FAILURE_TIMEOUT_MS);
    for id in [original, clone] {
        ensemble.propose(id, &format!("only on {id}"));
        set_file(&mut ensemble, id, id, membership(1..=2));
        ensemble.kill(id);
    }

    // Their ballots cross, so each learns that the other is reachable before it learns of the other's vote.
    ensemble.heal_link(original, clone);
    ensemble.start_all();
    for _ in 0..2 {
        let sent = [original, clone].map(|id| (id, ensemble.zab(id).poll_effect()));
        for (from, effect) in sent {
            let Some(Effect::Ballot { to, ballot }) = effect else { panic!("{effect:?} is no ballot") };
            ensemble.zab(to).handle_ballot(from, ballot);
        }
    }
    assert!([original, clone].iter().all(|&id| ensemble.status(id).leader == Some(id)));

    ensemble.wait(3 * FAILURE_TIMEOUT_MS);
    assert_eq!(ensemble.leader(), None);
    let epoch = ensemble.status(original).epochs.accepted;
    ensemble.wait(5 * FAILURE_TIMEOUT_MS);
    assert_eq!(ensemble.status(original).epochs.accepted, epoch);
    assert!([original, clone].iter().any(|&id| ensemble.zab(id).stall().reason() == "Foreign"));
}

#[test]
fn a_founder_restored_to_before_the_founding_does_not_found_again_without_every_voter() {
    let [restored, latecomer, witness] = [1, 2, 3].map(MemberId);
    let mut ensemble = Ensemble::new(3, |settings| settings.founding = Founding::Majority);
    let empty = copy_of(&mut ensemble, restored);
    ensemble.start(restored);
    ensemble.start(witness);
    let leader = ensemble.await_leader();
    ensemble.propose(leader, "acknowledged");

    ensemble.kill(witness);
    restart_on(&mut ensemble, restored, empty);
    ensemble.start(latecomer);
    ensemble.wait(5 * FAILURE_TIMEOUT_MS);
    assert_eq!(ensemble.leader(), None);
    assert_ne!(ensemble.zab(latecomer).stall(), Stall::Electing);

    ensemble.start(witness);
    ensemble.await_leader();
    assert_eq!(ensemble.delivered(latecomer), ["acknowledged"]);
}
