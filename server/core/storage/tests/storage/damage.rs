//! Flipped bits, missing files, failed syncs and full disks.

use quorate_storage::{Disk, Error, Fault, Store};
use quorate_zab::{Body, EnsembleId, Entry, Read, Write, Zxid};

use crate::support::*;

fn with_log(entries: u32) -> Machine {
    let machine = Machine::new(0);
    log(&mut machine.store(), &zxids(1, 0..entries));
    machine
}

/// Snapshots after entries 3 and 7, of 12.
fn with_snapshots() -> Machine {
    let machine = Machine::new(0);
    let mut store = machine.store();
    for end in [4, 8] {
        log(&mut store, &zxids(1, end - 4..end));
        snapshot(&store, &zxids(1, 0..end)).unwrap();
    }
    log(&mut store, &zxids(1, 8..12));
    machine
}

#[test]
fn a_damaged_last_batch_is_dropped_and_sets_maybe_stale_until_zab_clears_it() {
    let machine = with_log(3);
    machine.corrupt_entry(zxid(1, 2));

    assert_eq!(machine.found().history, zxids(1, 0..2));
    assert!(machine.found().epochs.maybe_stale);
    machine.store().write(&Write::SaveEpochs(epochs(2))).unwrap();
    assert!(!machine.found().epochs.maybe_stale);
}

#[test]
fn a_synced_batch_that_reads_as_zeros_or_is_cut_off_is_damage() {
    for is_cut in [false, true] {
        let machine = with_log(1);
        let path = &machine.paths("log-")[0];
        let end = machine.disk.files()[path].iter().rposition(|&byte| byte != 0).unwrap() as u64 + 1;
        log(&mut machine.store(), &[zxid(1, 1)]);
        let file = machine.disk.open(path).unwrap();
        if is_cut { file.truncate(end + 50) } else { file.write(end, &[0; 200]) }.unwrap();

        assert!(machine.read().err().unwrap().is_corruption());
        let found = machine.found();
        assert_eq!((found.history, found.epochs.maybe_stale), (vec![zxid(1, 0)], true));
    }
}

#[test]
fn a_bit_that_flips_beyond_the_mark_is_no_torn_write_even_among_zeros() {
    for offset in 0..44 + 200 {
        let machine = Machine::new(offset as u64);
        let mut store = machine.store();
        let (path, mark) = (&machine.paths("log-")[0], &machine.paths("mark")[0]);
        let files = machine.disk.files();
        let entries = vec![Entry { zxid: zxid(1, 0), body: Body::Payload(vec![0; 200].into()) }];
        store.write(&Write::Append { previous: Zxid::ZERO, entries, committed: Zxid::ZERO }).unwrap();
        store.sync().unwrap();
        drop(store);
        // As after a power loss, which the mark's last write need not survive.
        machine.disk.open(mark).unwrap().write(0, &files[mark]).unwrap();
        let start = files[path].iter().rposition(|&byte| byte != 0).unwrap() + 1;
        machine.disk.flip_bit(path, start + offset).unwrap();

        assert!(machine.found().epochs.maybe_stale, "byte {offset}");
    }
}

#[test]
fn maybe_stale_is_durable_before_the_damage_is_cut_off() {
    for operation in 0..20 {
        let machine = with_log(3);
        machine.corrupt_entry(zxid(1, 2));
        machine.disk.fail_after(operation, Fault::Halt);
        drop(machine.open());
        machine.disk.lose_power();
        assert!(machine.found().epochs.maybe_stale, "operation {operation}");
    }
}

#[test]
fn damage_before_a_later_batch_is_corruption_and_nothing_is_touched() {
    for counter in 0..11 {
        let machine = with_log(12);
        machine.corrupt_entry(zxid(1, counter));
        let before = machine.disk.files();
        assert!(machine.open_error().is_corruption(), "entry {counter}");
        assert_eq!(machine.disk.files(), before);
    }
}

#[test]
fn no_flipped_bit_in_any_file_goes_unnoticed() {
    let intact = with_snapshots().found();
    for (path, bytes) in with_snapshots().disk.files() {
        let used = bytes.iter().rposition(|&byte| byte != 0).unwrap();
        for offset in 0..bytes.len().min(used + 16) {
            let machine = with_snapshots();
            machine.disk.flip_bit(&path, offset).unwrap();
            match machine.open() {
                Ok((_, found)) if found.history == intact.history => assert_eq!(found.identity, intact.identity),
                Ok((_, found)) => assert!(found.epochs.maybe_stale && found.history == intact.history[..11]),
                Err(error) => assert!(error.is_corruption(), "{path:?} at {offset}: {error}"),
            }
        }
    }
}

#[test]
fn a_batch_quoted_in_a_torn_payload_is_not_taken_for_a_later_one() {
    let machine = with_log(1);
    let segment = machine.disk.files().remove(&machine.paths("log-")[0]).unwrap();
    let mut store = machine.store();
    let quotation = Entry { zxid: zxid(1, 2), body: Body::Payload(segment[..150].to_vec().into()) };
    let entries = vec![entry(zxid(1, 1)), quotation];
    store.write(&Write::Append { previous: zxid(1, 0), entries, committed: Zxid::ZERO }).unwrap();
    store.sync().unwrap();
    drop(store);
    machine.corrupt_entry(zxid(1, 1));

    assert_eq!(machine.found().history, [zxid(1, 0)]);
}

#[test]
fn any_missing_file_that_the_history_needs_is_corruption() {
    let paths = with_log(12).disk.files().into_keys().collect::<Vec<_>>();
    assert!(paths.len() >= 4);
    for path in paths.into_iter().filter(|path| !path.ends_with("mark") && !path.ends_with("state")) {
        let machine = with_log(12);
        machine.disk.remove(&path).unwrap();
        assert!(machine.open_error().is_corruption(), "{path:?}");
    }
}

#[test]
fn a_lost_state_file_among_snapshots_is_corruption_and_bars_founding() {
    let machine = with_snapshots();
    machine.disk.remove(&machine.paths("state")[0]).unwrap();
    assert!(machine.open_error().is_corruption());

    Store::quarantine(machine.shared(), &machine.options, machine.new_disk_id()).unwrap();
    assert!(machine.found().identity.lost_data);
    Store::reset(machine.shared(), &machine.options, machine.new_disk_id()).unwrap();
    assert!(!machine.found().identity.lost_data);
}

#[test]
fn recovery_falls_back_on_older_snapshots_and_then_on_the_whole_log() {
    let machine = with_snapshots();
    for older in [Some(zxid(1, 3)), None] {
        machine.disk.flip_bit(machine.paths("snapshot-").last().unwrap(), 40).unwrap();
        let found = machine.found();
        assert_eq!((found.snapshot, found.history), (older, zxids(1, 0..12)));
    }
}

#[test]
fn a_damaged_snapshot_is_corruption_once_the_log_before_it_is_purged() {
    let machine = with_snapshots();
    machine.store().handle().purge(1).unwrap();
    machine.disk.flip_bit(&machine.paths("snapshot-")[0], 40).unwrap();
    assert!(machine.open_error().to_string().contains("snapshot-00000001-0000000100000007 is corrupt"));
}

#[test]
fn a_snapshot_makes_up_for_a_corrupt_last_batch() {
    let machine = with_log(3);
    snapshot(&machine.store(), &zxids(1, 0..3)).unwrap();
    machine.corrupt_entry(zxid(1, 2));

    log(&mut machine.store(), &[zxid(1, 3)]);
    assert_eq!(machine.found().history, zxids(1, 0..4));
}

#[test]
fn a_leader_sends_no_corrupt_data_and_learns_when_its_own_history_is_broken() {
    let machine = with_snapshots();
    let store = machine.store();
    machine.corrupt_entry(zxid(1, 1));
    assert_eq!(read(&store, zxid(1, 0), 1000).unwrap(), None);

    machine.corrupt_entry(zxid(1, 9));
    assert!(read(&store, zxid(1, 8), 1000).unwrap_err().is_corruption());

    machine.disk.flip_bit(machine.paths("snapshot-").last().unwrap(), 40).unwrap();
    let first_part = Read::Snapshot { zxid: None, offset: 0, max_bytes: 10 };
    assert!(store.handle().read(&first_part).unwrap_err().is_corruption());
}

#[test]
fn a_snapshot_damaged_in_transit_replaces_nothing() {
    let machine = with_log(3);
    let mut writes = transfer(&zxids(1, 0..20), 64);
    writes[1] = Write::StageSnapshot { offset: 64, bytes: vec![7; 64].into() };
    let mut store = machine.store();
    assert!(matches!(writes.iter().try_for_each(|write| store.write(write)), Err(Error::Transfer(_))));
    drop(store);
    assert_eq!(machine.found().history, zxids(1, 0..3));
}

#[test]
fn corrupt_data_is_quarantined_and_its_ensemble_remembered() {
    let machine = Machine::new(0);
    let (mut store, before) = machine.open().unwrap();
    let entries = vec![Entry { zxid: zxid(1, 0), body: Body::Configuration(configuration(77)) }];
    store.write(&Write::Append { previous: Zxid::ZERO, entries, committed: Zxid::ZERO }).unwrap();
    log(&mut store, &zxids(1, 1..3));
    drop(store);
    machine.corrupt_entry(zxid(1, 1));
    let damaged = machine.paths("log-");
    assert_eq!(Store::last_configuration(machine.shared(), &machine.options).unwrap(), Some(configuration(77)));

    for _ in 0..2 {
        Store::quarantine(machine.shared(), &machine.options, machine.new_disk_id()).unwrap();
        let after = machine.found();
        assert_ne!(after.identity.disk, before.identity.disk);
        assert_eq!((after.identity.replaces, after.history), (Some(EnsembleId(77)), vec![]));
        assert!(machine.paths("log-").starts_with(&damaged));
    }

    Store::reset(machine.shared(), &machine.options, machine.new_disk_id()).unwrap();
    assert_eq!(machine.found().identity.replaces, None);
}

#[test]
fn a_failed_sync_is_never_retried() {
    let machine = with_log(1);
    let mut store = machine.store();
    append(&mut store, &[zxid(1, 1)]).unwrap();
    machine.disk.fail_after(1, Fault::Once);
    assert!(matches!(store.sync(), Err(Error::Io { action: "sync", .. })));

    let operations = machine.disk.operations();
    assert!(matches!(store.sync(), Err(Error::Closed)));
    assert_eq!(machine.disk.operations(), operations);
}

#[test]
fn a_full_disk_fails_cleanly_and_recovers_once_there_is_room() {
    for entries_per_batch in [1, 6] {
        let mut machine = Machine::new(0);
        machine.options.segment_bytes = u64::MAX;
        let mut store = machine.store();
        machine.disk.set_full(true);
        let all = zxids(1, 0..600);
        let batches = all.chunks(entries_per_batch);
        let synced = batches.take_while(|batch| append(&mut store, batch).and_then(|()| store.sync()).is_ok()).count();
        assert!((1..100).contains(&synced));
        drop(store);
        assert!(matches!(machine.open_error(), Error::Io { .. }));

        machine.disk.set_full(false);
        let found = machine.found();
        assert_eq!(found.history, all[..synced * entries_per_batch]);
        assert!(!found.epochs.maybe_stale);
    }
}
