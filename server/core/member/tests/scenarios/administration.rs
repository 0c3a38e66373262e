use quorate_member::{Command, CommandError, RECOVERY_EPOCH_MARGIN, Reopen, Service};
use quorate_tree::{CONFIG_PATH, Policy, Tree};
use quorate_wire::{Acl, ErrorCode, Reconfig, Request};
use quorate_zab::{MemberId, Refusal};

use crate::client::*;
use crate::ensemble::{Ensemble, voters};

fn reconfigurable() -> Ensemble {
    Ensemble::with(3, |settings| {
        settings.reconfig_enabled = true;
        settings.policy.skip_acl = true;
    })
}

fn joining(line: &str, from_config: i64) -> Request<'_> {
    Request::Reconfig(Reconfig { joining: Some(line.into()), leaving: None, members: None, from_config })
}

const OBSERVER: &str = "server.9=m9:2888:3888:observer;0.0.0.0:2181";

#[test]
fn a_reconfig_is_answered_with_the_new_text_before_any_later_write() {
    let mut ensemble = reconfigurable();
    let client = ensemble.connect(1);

    let heard = ensemble.ask(client, [watch(CONFIG_PATH), joining(OBSERVER, -1), create("/a", "")]);

    let version = ensemble.shared(1).node_info(CONFIG_PATH).unwrap().stat.mzxid;
    let voters: String = (1..=3).map(|id| format!("server.{id}=m{id}:2888:3888:participant\n")).collect();
    let text = format!("{voters}{OBSERVER}\nversion={version:x}");
    assert_eq!(heard, ["version -1", "DataChanged /zookeeper/config", &text, "/a"]);
    assert_eq!(
        ensemble.ask(client, [joining(OBSERVER, version - 1), joining("?", -1)]),
        ["BadVersion", "BadArguments"]
    );
}

#[test]
fn a_reconfig_takes_effect_once_whether_or_not_the_dying_leader_saw_it() {
    for seen in [false, true] {
        let mut ensemble = reconfigurable();
        let (leader, follower, _) = ensemble.roles();
        let client = ensemble.connect(follower);
        let version = ensemble.shared(follower).node_info(CONFIG_PATH).unwrap().stat.mzxid;

        let (from, to) = if seen { (leader, follower) } else { (follower, leader) };
        ensemble.hold(from, to);
        ensemble.send(client, [joining(OBSERVER, version)]);
        assert_eq!(ensemble.heard(client), NOTHING);
        ensemble.kill(leader);

        assert!(ensemble.answers(client)[0].contains(OBSERVER), "a second attempt would have had a bad version");
    }
}

#[test]
fn reconfig_must_be_enabled_and_permitted() {
    for (enabled, answer) in [(false, "ReconfigDisabled"), (true, "NoAuth")] {
        let mut ensemble = Ensemble::with(3, |settings| settings.reconfig_enabled = enabled);
        let client = ensemble.connect(1);
        assert_eq!(ensemble.ask(client, [joining(OBSERVER, -1)]), [answer]);
    }
}

#[test]
fn the_leader_can_remove_itself() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, one, other) = ensemble.roles();
    ensemble.pass(300);
    let from_version = ensemble.member(leader).status().zab.configuration.unwrap().version;
    let command = Command::Members { from_version, membership: voters([one, other]) };

    assert_eq!(ensemble.command(one, command.clone()), Err(Refusal::NotLeader.into()));
    assert_eq!(ensemble.command(leader, command.clone()), Ok(()));

    ensemble.pass(300);
    let transferee = ensemble.leader();
    assert_ne!(transferee, leader);
    assert_eq!(ensemble.command(transferee, command), Err(CommandError::BadVersion));
}

#[test]
fn a_handover_is_done_when_the_transferee_leads() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, transferee, _) = ensemble.roles();

    assert_eq!(ensemble.command(leader, Command::HandOver { to: Some(MemberId(transferee)) }), Ok(()));

    assert_eq!(ensemble.leader(), transferee);
}

#[test]
fn commands_say_why_they_fail() {
    let mut ensemble = Ensemble::settled(3);
    let declare = |path: &str| Command::Acls(vec![(path.into(), Acl::open())]);

    assert_eq!(ensemble.command(1, Command::Found(voters(1..=3))), Ok(()));
    assert_eq!(ensemble.command(1, Command::Found(voters([1]))), Err(Refusal::Founded.into()));
    assert_eq!(ensemble.command(1, declare("relative")), Err(CommandError::Invalid(ErrorCode::BadArguments)));
    assert_eq!(ensemble.command(1, declare(&"/a".repeat(1 << 20))), Err(CommandError::TooLarge));
    ensemble.isolate(1);
    assert_eq!(ensemble.command(1, declare("/a")), Err(CommandError::Unavailable));
}

#[test]
fn recovery_keeps_the_whole_log_and_no_session() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, survivor, other) = ensemble.roles();
    let client = ensemble.connect(leader);
    ensemble.ask(client, [ephemeral("/lock")]);
    ensemble.hold(survivor, leader);
    ensemble.hold(other, leader);
    ensemble.send(client, [create("/tail", "")]);
    ensemble.settle();
    assert!(!ensemble.has_node(survivor, "/tail"));
    let before = ensemble.member(survivor).status().zab;
    (1..=3).for_each(|id| ensemble.kill(id));

    let recovered = ensemble.recover(survivor);
    ensemble.start(survivor);
    ensemble.leader();

    assert_eq!(recovered.kept_through, before.last);
    assert_eq!(recovered.zxid.epoch().0, before.last.epoch().0 + RECOVERY_EPOCH_MARGIN);
    assert_ne!(Some(recovered.ensemble), before.ensemble);
    let client = ensemble.connect(survivor);
    let text = format!("server.{survivor}=m{survivor}:2888:3888:participant\nversion={:x}", recovered.zxid.0);
    assert_eq!(ensemble.ask(client, [children("/", false), get(CONFIG_PATH)]), ["tail zookeeper", &text]);
}

#[test]
fn a_member_whose_tree_differs_is_outvoted_and_repaired_and_the_config_version_stays() {
    let mut ensemble = Ensemble::settled(3);
    let (leader, odd, _) = ensemble.roles();
    let client = ensemble.connect(leader);
    ensemble.ask(client, [create("/a", ""), watch(CONFIG_PATH)]);

    let checkpoint = ensemble.member(odd).snapshot().unwrap().checkpoint;
    let wrong = Tree::new(Policy::default(), [0; 16]).snapshot();
    let store_handle = ensemble.nodes[&odd].running.as_ref().unwrap().1.handle();
    store_handle.write_snapshot(&checkpoint, |out| wrong.encode(out)).unwrap();
    ensemble.kill(odd);
    ensemble.start(odd);
    ensemble.until("a repair", |ensemble| ensemble.has_node(odd, "/a") && ensemble.service(odd) == Service::Full);
    ensemble.pass(500);

    assert_eq!(ensemble.reopenings, [(odd, Reopen::Diverged(checkpoint.zxid))]);
    let status = ensemble.member(odd).status().zab;
    assert!(status.configuration.unwrap().has_voter(status.id, status.disk));
    assert_eq!(ensemble.heard(client), NOTHING);
}
