//! Real directories, as people set them up.

use std::fs;
use std::path::Path;

use quorate_disk::SystemDisk;
use quorate_storage::{Error, Options};

use crate::support::*;

fn machine(data: &Path, log: &Path, first_disk_id: u64) -> Machine<SystemDisk> {
    let options = Options { log_directory: log.into(), ..Options::new(data) };
    Machine { disk: SystemDisk, options, next_disk_id: first_disk_id.into() }
}

#[test]
fn the_log_goes_to_its_own_directory_and_everything_comes_back() {
    let root = tempfile::tempdir().unwrap();
    let machine = machine(&root.path().join("a/data"), &root.path().join("b/log"), 1);
    let (mut store, before) = machine.open().unwrap();
    log(&mut store, &zxids(1, 0..5));
    snapshot(&store, &zxids(1, 0..3)).unwrap();
    drop(store);

    let found = machine.found();
    assert_eq!((found.identity, found.snapshot, found.history), (before.identity, Some(zxid(1, 2)), zxids(1, 0..5)));
    assert!(root.path().join("b/log/quorate/log-00000001-0000000000000001").exists());
}

#[test]
fn one_directory_may_go_by_two_names() {
    let root = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(root.path(), root.path().join("alias")).unwrap();
    let machine = machine(root.path(), &root.path().join("alias"), 1);
    log(&mut machine.store(), &zxids(1, 0..2));
    assert_eq!(machine.found().history, zxids(1, 0..2));
}

#[test]
fn either_directory_is_locked_while_in_use() {
    let root = tempfile::tempdir().unwrap();
    let [data, log, other] = ["data", "log", "other"].map(|name| root.path().join(name));
    let store = machine(&data, &log, 1).store();
    assert!(matches!(machine(&data, &other, 10).open_error(), Error::Locked(_)));
    assert!(matches!(machine(&other, &log, 10).open_error(), Error::Locked(_)));
    drop(store);
    machine(&data, &log, 1).store();
}

#[test]
fn another_members_log_is_refused() {
    let root = tempfile::tempdir().unwrap();
    let [one, two] = ["one", "two"].map(|name| root.path().join(name));
    machine(&one, &one, 10).store();
    machine(&two, &two, 20).store();
    assert!(matches!(machine(&one, &two, 30).open_error(), Error::Foreign(_)));
}

#[test]
fn history_without_its_state_file_is_refused_wherever_the_directories_have_got_to() {
    let root = tempfile::tempdir().unwrap();
    let [data, logs, empty, other] = ["data", "log", "empty", "other"].map(|name| root.path().join(name));
    log(&mut machine(&data, &logs, 1).store(), &zxids(1, 0..2));
    let nested = data.join("quorate");

    for (data, log) in [(&empty, &logs), (&logs, &data), (&logs, &other), (&empty, &data), (&nested, &other)] {
        let message = machine(data, log, 10).open_error().to_string();
        assert!(message.contains(&format!("dataDir {} has no state", data.display())), "{message}");
        assert!(message.contains(&format!("dataLogDir {};", log.display())), "{message}");
    }
    assert_eq!(machine(&data, &logs, 20).found().history, zxids(1, 0..2));
}

#[test]
fn a_reader_creates_nothing_and_keeps_away_from_a_running_member() {
    let root = tempfile::tempdir().unwrap();
    let machine = machine(root.path(), root.path(), 1);
    assert!(matches!(machine.read(), Err(Error::Empty(_))));
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 0);

    let mut store = machine.store();
    log(&mut store, &zxids(1, 0..2));
    assert!(matches!(machine.read(), Err(Error::Locked(_))));
    drop(store);
    let lock = root.path().join("quorate/log.lock");
    fs::remove_file(&lock).unwrap();
    let mut reader = machine.read().unwrap();
    assert_eq!(reader.next_batch().unwrap().unwrap().entries, [entry(zxid(1, 0))]);
    assert!(!lock.exists() && matches!(machine.open_error(), Error::Locked(_)));
}

#[test]
fn apaches_data_is_refused_but_its_empty_directory_is_not() {
    let root = tempfile::tempdir().unwrap();
    let machine = machine(root.path(), root.path(), 1);
    fs::create_dir(root.path().join("version-2")).unwrap();
    fs::write(root.path().join("version-2/log.100000001"), "ZKLG").unwrap();
    assert!(matches!(machine.open_error(), Error::Apache(_)));
    fs::remove_file(root.path().join("version-2/log.100000001")).unwrap();
    machine.store();
}

#[test]
fn an_unusable_directory_is_named_in_one_line() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let message = machine(file.path(), file.path(), 1).open_error().to_string();
    assert!(message.contains(file.path().to_str().unwrap()) && message.contains("Not a directory"), "{message}");
}
