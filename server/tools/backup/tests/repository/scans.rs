use std::ops::RangeInclusive;

use quorate_backup::{Scanned, Selection};

use crate::support::{Ensemble, Store};

/// How many snapshots and entries were read, and the periods covered, in seconds.
fn scan(store: &Store, seconds: RangeInclusive<i64>) -> (usize, usize, Vec<(i64, i64)>) {
    let (mut snapshots, mut entries) = (0, 0);
    let coverage =
        store.repository.scan(&Selection::default(), seconds.start() * 1000..=seconds.end() * 1000, |item| {
            *if matches!(item, Scanned::Snapshot(_)) { &mut snapshots } else { &mut entries } += 1;
            Ok(())
        });
    (snapshots, entries, coverage.unwrap().periods_ms.iter().map(|(from, to)| (from / 1000, to / 1000)).collect())
}

fn write(store: &Store, ensemble: &mut Ensemble, segments: usize) {
    for _ in 0..segments {
        ensemble.create(&format!("/{}", ensemble.seconds));
        store.archive(ensemble);
    }
}

#[test]
fn a_scan_reads_from_the_last_backup_before_its_range_to_just_past_its_end() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    for _ in 0..3 {
        store.back_up(&mut ensemble);
        write(&store, &mut ensemble, 5);
    }

    assert_eq!(scan(&store, 0..=99), (1, 15, vec![(1, 16)]));
    assert_eq!(scan(&store, 7..=8).1, 3);
    // The second backup already holds the change that was made at its own time.
    assert_eq!(scan(&store, 6..=8).1, 8);
}

#[test]
fn a_scan_crosses_gaps_and_the_ensembles_of_one_name() {
    let (store, mut first, mut second) = (Store::new(), Ensemble::new(2), Ensemble::new(1));
    store.repository.back_up(&mut first, Some("orders")).unwrap();
    write(&store, &mut first, 2);
    first.create("/lost");
    first.purge();
    store.repository.back_up(&mut first, Some("orders")).unwrap();
    second.seconds = 50;
    store.repository.back_up(&mut second, Some("orders")).unwrap();
    write(&store, &mut second, 3);

    assert_eq!(scan(&store, 0..=99), (3, 5, vec![(1, 3), (4, 4), (50, 53)]));
    assert_eq!(scan(&store, 51..=99).0, 1);
}
