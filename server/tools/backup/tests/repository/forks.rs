use quorate_backup::{Archived, Archiver, Error};

use crate::support::{Ensemble, Store};

/// Two of these have the same history.
fn original() -> Ensemble {
    let mut ensemble = Ensemble::new(1);
    write(&mut ensemble, "shared", 5);
    ensemble
}

fn write(ensemble: &mut Ensemble, prefix: &str, count: usize) {
    (0..count).for_each(|number| _ = ensemble.create(&format!("/{prefix}-{number}")));
}

fn restored_later(writes: usize) -> Ensemble {
    let mut copy = original();
    copy.seconds += 100;
    copy.elect();
    write(&mut copy, "new", writes);
    copy
}

#[test]
fn a_restored_copy_is_refused_wherever_it_stands() {
    for (has_log, had_election, writes) in
        (0..8).map(|case| (case & 1 != 0, case & 2 != 0, if case & 4 != 0 { 20 } else { 1 }))
    {
        let (store, mut ensemble) = (Store::new(), original());
        store.back_up(&mut ensemble);
        if had_election {
            ensemble.elect();
        }
        write(&mut ensemble, "lost", 10);
        if has_log {
            store.archive(&mut ensemble);
        } else {
            store.back_up(&mut ensemble);
        }
        let (mut copy, before) = (restored_later(writes), format!("{:?}", store.repository.catalogs()));

        let mut archiver = Archiver::resume(store.repository.clone(), copy.id, None).unwrap();
        assert!(matches!(archiver.step(&mut copy), Err(Error::Forked { .. })), "{has_log} {had_election} {writes}");
        assert!(store.repository.back_up(&mut copy, None).unwrap_err().to_string().contains("--timeline"));
        assert_eq!(format!("{:?}", store.repository.catalogs()), before);
    }
}

#[test]
fn a_running_archiver_notices_too() {
    for had_election in [false, true] {
        let (store, mut ensemble) = (Store::new(), original());
        let mut archiver = Archiver::resume(store.repository.clone(), ensemble.id, None).unwrap();
        archiver.step(&mut ensemble).unwrap();
        if had_election {
            ensemble.elect();
        }
        write(&mut ensemble, "lost", 10);
        archiver.step(&mut ensemble).unwrap();

        assert!(matches!(archiver.step(&mut restored_later(1)), Err(Error::Forked { .. })));
    }
}

#[test]
fn elections_and_purges_are_no_fork() {
    let (store, mut ensemble) = (Store::new(), original());
    store.back_up(&mut ensemble);
    write(&mut ensemble, "archived", 3);
    store.archive(&mut ensemble);
    ensemble.elect();
    write(&mut ensemble, "purged", 3);
    ensemble.purge();
    write(&mut ensemble, "kept", 3);

    assert!(matches!(store.archive(&mut ensemble), Archived::Gap { .. }));
    ensemble.create("/after");
    assert!(matches!(store.archive(&mut ensemble), Archived::CaughtUp(_)));
}
