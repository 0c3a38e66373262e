//! Appending, reading back and purging.

use quorate_storage::Error;
use quorate_zab::{Write, Zxid};

use crate::support::*;

#[test]
fn queued_appends_cost_one_write_one_sync_and_the_mark() {
    let machine = Machine::new(0);
    let mut store = machine.store();
    let before = (machine.disk.operations(), machine.disk.syncs());
    zxids(1, 0..3).into_iter().for_each(|zxid| append(&mut store, &[zxid]).unwrap());
    store.sync().unwrap();
    store.sync().unwrap();
    assert_eq!((machine.disk.operations(), machine.disk.syncs()), (before.0 + 3, before.1 + 1));

    drop(store);
    assert_eq!(machine.found().committed, zxid(1, 1));
}

#[test]
fn history_reads_back_from_every_entry_and_from_no_other() {
    for kept in 1..20 {
        let machine = Machine::new(0);
        let mut store = machine.store();
        zxids(1, 0..20).chunks(3).for_each(|batch| append(&mut store, batch).and_then(|()| store.sync()).unwrap());
        assert_eq!(read(&store, Zxid::ZERO, usize::MAX).unwrap(), Some(zxids(1, 0..20)));
        store.write(&Write::Truncate { after: zxid(1, kept - 1) }).unwrap();
        log(&mut store, &zxids(3, 0..8));

        let history = [zxids(1, 0..kept), zxids(3, 0..8)].concat();
        for (index, &after) in history[..history.len() - 1].iter().enumerate() {
            assert_eq!(read(&store, after, usize::MAX).unwrap().unwrap(), history[index + 1..]);
            assert_eq!(read(&store, after, 1).unwrap().unwrap(), [history[index + 1]]);
        }
        for unknown in [zxid(1, kept), zxid(2, 0), zxid(3, 9)] {
            assert_eq!(read(&store, unknown, usize::MAX).unwrap(), None);
        }
        drop(store);
        assert_eq!(machine.found().history, history);
    }
}

#[test]
fn purging_keeps_the_disk_bounded_under_sustained_writes() {
    let machine = Machine::new(0);
    let mut store = machine.store();
    for end in (10..=300).step_by(10) {
        log(&mut store, &zxids(1, end - 10..end));
        snapshot(&store, &zxids(1, 0..end)).unwrap();
        store.handle().purge(3).unwrap();
        assert!(machine.paths("snapshot-").len() <= 3 && store.handle().usage().unwrap().log_bytes < 12_000);
    }
    assert_eq!(read(&store, zxid(1, 100), 1).unwrap(), None);
    assert_eq!(read(&store, zxid(1, 279), usize::MAX).unwrap(), Some(zxids(1, 280..300)));
    drop(store);
    assert_eq!(machine.found().history, zxids(1, 0..300));
}

#[test]
fn purging_keeps_the_log_for_a_follower_until_it_stops_reading() {
    let machine = Machine::new(0);
    let mut store = machine.store();
    log(&mut store, &zxids(1, 0..40));
    snapshot(&store, &zxids(1, 0..40)).unwrap();
    for counter in 0..20 {
        assert_eq!(read(&store, zxid(1, counter), 1).unwrap(), Some(vec![zxid(1, counter + 1)]));
        store.handle().purge(1).unwrap();
    }
    (0..3).for_each(|_| drop(store.handle().purge(1)));
    assert_eq!(read(&store, zxid(1, 20), 1).unwrap(), None);
}

#[test]
fn opening_purges_before_it_needs_room() {
    let mut machine = Machine::new(0);
    let mut store = machine.store();
    for end in 1..4 {
        log(&mut store, &[zxid(1, end - 1)]);
        snapshot(&store, &zxids(1, 0..end)).unwrap();
    }
    drop(store);
    machine.disk.set_full(true);
    machine.options.retain_snapshots = Some(1);
    machine.open_error();
    assert_eq!(machine.paths("snapshot-").len(), 1);
}

#[test]
fn a_snapshot_of_many_blocks_survives_a_transfer() {
    let history = zxids(1, 0..70_000);
    let machine = Machine::new(0);
    let mut store = machine.store();
    transfer(&history, 100_000).iter().for_each(|write| store.write(write).unwrap());
    drop(store);
    assert_eq!(machine.found().history, history);
    assert_eq!(machine.disk.files().len(), 4);
}

#[test]
fn a_snapshot_that_outlives_its_store_is_abandoned() {
    let machine = Machine::new(0);
    let mut store = machine.store();
    log(&mut store, &zxids(1, 0..2));
    let handle = store.handle();
    let outcome = handle.write_snapshot(&checkpoint(&zxids(1, 0..2)), |writer| {
        drop(store);
        writer.write_all(b"late")
    });
    assert!(matches!(outcome, Err(Error::Closed)));
    assert!(matches!(handle.purge(1), Err(Error::Closed)));
    assert!(machine.paths("snapshot-").is_empty());
}
