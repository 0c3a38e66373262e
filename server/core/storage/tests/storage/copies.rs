//! A copy of real directories may be older than what they acknowledged, and is marked as possibly stale. The original
//! never is.

use std::path::Path;
use std::process::Command;

use quorate_disk::SystemDisk;
use quorate_storage::{Error, Options, StartRecord, Store};
use quorate_zab::MemberId;

use crate::support::*;

fn shell(root: &Path, script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).current_dir(root).status().unwrap().success(), "{script}");
}

fn machine(root: &Path) -> Machine<SystemDisk> {
    let options = Options { log_directory: root.join("live/log"), ..Options::new(root.join("live/data")) };
    Machine { disk: SystemDisk, options, next_disk_id: 1.into() }
}

/// Copies the directories while they are open, writes more, stops, and runs the script.
fn found_after(script: &str) -> Found {
    let root = tempfile::tempdir().unwrap();
    let machine = machine(root.path());
    let mut store = machine.store();
    log(&mut store, &zxids(1, 0..2));
    shell(root.path(), "cp -Rp live earlier");
    log(&mut store, &zxids(1, 2..4));
    store.close().unwrap();
    drop(store);
    shell(root.path(), script);
    machine.found()
}

#[test]
fn an_earlier_copy_may_be_stale_however_it_is_put_back() {
    for script in [
        "rm -r live; mv earlier live",
        "rm -r live; cp -Rp earlier live",
        "cp -Rp earlier/. live",
        "rm -r live/log; mv earlier/log live/log",
    ] {
        let found = found_after(script);
        assert_eq!((found.history, found.epochs.maybe_stale), (zxids(1, 0..2), true), "{script}");
    }
}

#[test]
fn a_copy_of_the_state_or_a_lost_mark_may_be_stale_too() {
    for script in ["rm -r live/data; mv earlier/data live/data", "rm live/log/quorate/mark"] {
        let found = found_after(script);
        assert_eq!((found.history, found.epochs.maybe_stale), (zxids(1, 0..4), true), "{script}");
    }
}

#[test]
fn the_original_may_be_renamed_linked_and_touched() {
    for script in ["mv live moved; ln -s moved live", "chmod -R g-w live; touch live/*/quorate/*"] {
        assert!(!found_after(script).epochs.maybe_stale, "{script}");
    }
}

#[test]
fn a_directory_started_under_another_id_may_be_stale() {
    let machine = Machine::new(0);
    let start_as = |id| {
        let mut recovery = Store::open(machine.shared(), &machine.options, machine.new_disk_id()).unwrap();
        recovery.record_start(StartRecord { member: MemberId(id), file: Default::default(), edit: None });
        let maybe_stale = recovery.epochs().maybe_stale;
        recovery.finish().unwrap();
        maybe_stale
    };
    assert_eq!([1, 1, 2].map(start_as), [false, false, true]);
}

#[test]
fn a_log_directory_from_before_the_last_start_is_refused_until_its_mark_is_deleted() {
    let root = tempfile::tempdir().unwrap();
    let machine = machine(root.path());
    log(&mut machine.store(), &zxids(1, 0..2));
    shell(root.path(), "mv live/log former; cp -Rp former live/log");
    log(&mut machine.store(), &zxids(1, 2..4));
    shell(root.path(), "mv live/log latest; mv former live/log");
    assert!(matches!(machine.open_error(), Error::StaleLog { .. }));

    shell(root.path(), "cp latest/quorate/log-* live/log/quorate; rm live/log/quorate/mark");
    assert_eq!(machine.found().history, zxids(1, 0..4));
}
