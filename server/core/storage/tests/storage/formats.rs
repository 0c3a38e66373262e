//! `version-1.txt` holds files as version 1 wrote them. Every later release must read them.

use std::path::Path;
use std::sync::Arc;

use quorate_storage::{Disk, Error};
use quorate_zab::{
    Address, Body, Checkpoint, Configuration, DiskId, Entry, Level, MemberId, QuorumServer, Role, Write,
};

use crate::support::*;

const VERSION_1: &str = include_str!("version-1.txt");

fn unhex(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..][..2], 16).unwrap()).collect()
}

fn record_end(bytes: &[u8]) -> usize {
    16 + u32::from_le_bytes(bytes[12..16].try_into().unwrap()) as usize
}

fn sample() -> Machine {
    let mut machine = Machine::new(0);
    machine.options.preallocate_bytes = 0;
    let mut configuration = (*configuration(77)).clone();
    let address = Address { host: "one".into(), quorum_port: 2888, election_port: 3888, client: Some("2181".into()) };
    configuration.members.insert(MemberId(1), QuorumServer { address, role: Role::Voter, disk: Some(DiskId(1)) });
    let configuration = Arc::new(configuration);

    let mut store = machine.store();
    let entries = vec![
        Entry { zxid: zxid(1, 0), body: Body::EpochStart },
        Entry { zxid: zxid(1, 1), body: Body::Configuration(configuration.clone()) },
    ];
    store.write(&Write::Append { previous: store.last(), entries, committed: zxid(1, 0) }).unwrap();
    store.write(&Write::SaveEpochs(epochs(1))).unwrap();
    log(&mut store, &zxids(1, 2..4));
    let checkpoint = Checkpoint { zxid: zxid(1, 0), configuration: Some(configuration) };
    store.handle().write_snapshot(&checkpoint, |writer| writer.write_all(&body(&[zxid(1, 0)]))).unwrap();
    machine
}

/// The first release reads a record's body as far as it knows it, and ignores files that it does not know.
#[test]
fn at_level_1_files_are_written_as_version_1_with_only_additions() {
    let files = sample().disk.files();
    for (path, hex) in VERSION_1.lines().map(|line| line.split_once(' ').unwrap()) {
        let (ours, first) = (&files[Path::new(path)], unhex(hex));
        if path.ends_with("state") {
            assert_eq!(ours[..12], first[..12]);
            assert!(ours[16..record_end(ours)].starts_with(&first[16..record_end(&first)]));
        } else {
            assert_eq!(*ours, first, "{path}");
        }
    }
}

#[test]
fn the_state_and_snapshots_carry_the_level_and_the_state_has_it_first() {
    let version = |machine: &Machine, prefix| machine.disk.files()[machine.paths(prefix).last().unwrap()][8];
    let raised = Arc::new(Configuration { level: Level(2), ..(*configuration(77)).clone() });
    let machine = sample();
    let mut store = machine.store();
    let entries = vec![Entry { zxid: zxid(1, 4), body: Body::Configuration(raised.clone()) }];
    store.write(&Write::Append { previous: zxid(1, 3), entries, committed: zxid(1, 3) }).unwrap();
    assert_eq!(version(&machine, "state"), 2);

    store.sync().unwrap();
    let checkpoint = Checkpoint { zxid: zxid(1, 4), configuration: Some(raised) };
    store.handle().write_snapshot(&checkpoint, |_| Ok(())).unwrap();
    assert_eq!(version(&machine, "snapshot-"), 2);
}

#[test]
fn version_1_is_read() {
    let machine = Machine::new(0);
    for (path, hex) in VERSION_1.lines().map(|line| line.split_once(' ').unwrap()) {
        for directory in Path::new(path).ancestors().skip(1).collect::<Vec<_>>().into_iter().rev() {
            drop(machine.disk.create_directory(directory));
        }
        let bytes = unhex(hex);
        machine.disk.create(Path::new(path)).unwrap().write(0, &bytes).unwrap();
    }
    let found = machine.found();
    assert_eq!((found.identity.disk, found.epochs), (DiskId(1), epochs(1)));
    assert_eq!((found.snapshot, found.history, found.committed), (Some(zxid(1, 0)), zxids(1, 0..4), zxid(1, 2)));
}

#[test]
fn a_newer_version_of_any_file_is_refused_and_nothing_is_touched() {
    for (path, mut bytes) in sample().disk.files() {
        let machine = sample();
        bytes[8] = 99;
        let end = record_end(&bytes);
        let checksum = crc32fast::hash(&bytes[..end]);
        bytes[end..end + 4].copy_from_slice(&checksum.to_le_bytes());
        machine.disk.open(&path).unwrap().write(0, &bytes).unwrap();

        let before = machine.disk.files();
        assert!(matches!(machine.open_error(), Error::Newer { version: 99, .. }), "{path:?}");
        assert_eq!(machine.disk.files(), before);
    }
}
