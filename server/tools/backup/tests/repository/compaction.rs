use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use quorate_backup::{Archiver, Compacted, Compaction, Retention, Scanned, Selection, Target};
use quorate_zab::Zxid;

use crate::support::{Ensemble, Store, at};

type Points = Vec<(Zxid, i64, u64)>;

/// A backup, and then a segment for each write. Returns each point's zxid, time and digest.
fn archive(store: &Store, ensemble: &mut Ensemble, segments: usize) -> Points {
    let mut archiver = Archiver::resume(store.repository.clone(), ensemble.id, None).unwrap();
    archiver.step(ensemble).unwrap();
    let write = |_| {
        let zxid = ensemble.create(&format!("/{}", ensemble.seconds));
        archiver.step(ensemble).unwrap();
        (zxid, ensemble.seconds, ensemble.tree.digest())
    };
    (0..segments).map(write).collect()
}

fn compact(store: &Store, ensemble: &Ensemble) -> Compacted {
    store.repository.compact(ensemble.id, Compaction { before: at(ensemble.seconds + 1), resume: false }).unwrap()
}

fn assert_restorable(store: &Store, points: &Points) {
    for &(zxid, seconds, digest) in points {
        assert_eq!(store.restore(Target::Zxid(zxid)).unwrap().tree.digest(), digest);
        assert_eq!(store.restore(Target::Time(at(seconds))).unwrap().tree.digest(), digest);
    }
}

fn files(store: &Store, ensemble: &Ensemble) -> BTreeMap<PathBuf, Vec<u8>> {
    store.segments(ensemble).into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn each_period_becomes_one_segment_and_every_point_still_restores() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    let mut points = archive(&store, &mut ensemble, 4);
    ensemble.seconds += 600;
    ensemble.elect();
    points.extend(archive(&store, &mut ensemble, 4));
    let (windows, newest) =
        (store.repository.catalog(ensemble.id).unwrap().windows(), store.segments(&ensemble).pop().unwrap());

    assert_eq!(compact(&store, &ensemble).written, 2);

    assert_eq!(store.segments(&ensemble)[2..], [newest]);
    assert_eq!(store.repository.catalog(ensemble.id).unwrap().windows(), windows);
    assert_restorable(&store, &points);
    assert_eq!(compact(&store, &ensemble).written, 0);
    let later = archive(&store, &mut ensemble, 1);
    assert_restorable(&store, &later);
}

#[test]
fn young_segments_are_left_and_a_resumed_compaction_starts_where_the_last_ended() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    let points = archive(&store, &mut ensemble, 7);
    let resume = |before| store.repository.compact(ensemble.id, Compaction { before: at(before), resume: true });

    assert_eq!(resume(points[3].1).unwrap().deleted, 3);
    assert_eq!(resume(points[6].1).unwrap().deleted, 3);
    assert_eq!(store.segments(&ensemble).len(), 3);
    assert_restorable(&store, &points);
}

#[test]
fn a_crash_with_any_of_the_parts_left_loses_nothing_and_is_cleaned_up() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    let points = archive(&store, &mut ensemble, 4);
    let parts = files(&store, &ensemble);
    compact(&store, &ensemble);
    let finished = files(&store, &ensemble);

    for left in 0..8 {
        for (_, (path, bytes)) in parts.iter().enumerate().filter(|(index, _)| left & 1 << index != 0) {
            fs::write(path, bytes).unwrap();
        }
        assert_restorable(&store, &points);
        compact(&store, &ensemble);
        assert_eq!(files(&store, &ensemble), finished);
    }
}

#[test]
fn parts_are_never_deleted_for_the_sake_of_a_damaged_segment() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    let points = archive(&store, &mut ensemble, 4);
    let parts = files(&store, &ensemble);
    compact(&store, &ensemble);
    fs::write(&store.segments(&ensemble)[0], "damaged").unwrap();
    parts.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());

    compact(&store, &ensemble);

    assert_restorable(&store, &points);
}

#[test]
fn a_damaged_or_missing_segment_is_not_hidden() {
    for is_missing in [false, true] {
        let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
        let points = archive(&store, &mut ensemble, 6);
        let broken = store.segments(&ensemble).remove(2);
        if is_missing { fs::remove_file(&broken) } else { fs::write(&broken, "damaged") }.unwrap();

        let compacted = compact(&store, &ensemble);

        assert_eq!((compacted.written, compacted.unreadable), (2, usize::from(!is_missing)));
        assert_eq!(broken.exists(), !is_missing);
        assert!(store.restore(Target::Latest).is_err());
        assert_restorable(&store, &points[..1].to_vec());
    }
}

#[test]
fn a_reader_goes_on_when_its_segments_are_replaced() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    let (points, mut read) = (archive(&store, &mut ensemble, 50), Vec::new());

    let scanned = store.repository.scan(&Selection::default(), i64::MIN..=i64::MAX, |item| {
        if let Scanned::Entry(entry) = item {
            if read.is_empty() {
                assert_eq!(compact(&store, &ensemble).deleted, 49);
            }
            read.push(entry.zxid);
        }
        Ok(())
    });

    scanned.unwrap();
    assert_eq!(read, Vec::from_iter(points.iter().map(|point| point.0)));
}

#[test]
fn the_segments_of_two_archivers_merge_into_one_whoever_compacts() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    store.archive(&mut ensemble);
    let mut archivers =
        [2, 3].map(|every| (every, Archiver::resume(store.repository.clone(), ensemble.id, None).unwrap()));
    let mut points = Points::new();
    for number in 1..=12 {
        points.push((ensemble.create(&format!("/{number}")), ensemble.seconds, ensemble.tree.digest()));
        for (_, archiver) in archivers.iter_mut().filter(|(every, _)| number % every == 0) {
            archiver.step(&mut ensemble).unwrap();
        }
    }
    points.extend(archive(&store, &mut ensemble, 1));

    std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| compact(&store, &ensemble))).map(|it| it.join().unwrap())
    });
    assert_restorable(&store, &points);
    compact(&store, &ensemble);
    assert_eq!(store.segments(&ensemble).len(), 2);
}

#[test]
fn overlapping_segments_of_different_histories_both_stay() {
    let (store, other, mut ensemble, mut fork) = (Store::new(), Store::new(), Ensemble::new(1), Ensemble::new(1));
    archive(&store, &mut ensemble, 3);
    other.archive(&mut fork);
    ["/another", "/history"].into_iter().for_each(|path| _ = fork.create(path));
    other.archive(&mut fork);
    let theirs = other.segments(&fork).remove(0);
    fs::copy(&theirs, store.path(&ensemble, "log").join(theirs.file_name().unwrap())).unwrap();
    let before = files(&store, &ensemble);

    assert_eq!(compact(&store, &ensemble).unreadable, 1);
    assert_eq!(files(&store, &ensemble), before);
}

#[test]
fn pruning_keeps_a_merged_segment_until_no_backup_needs_any_of_it() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    archive(&store, &mut ensemble, 3);
    store.back_up(&mut ensemble);
    let points = archive(&store, &mut ensemble, 3);
    compact(&store, &ensemble);
    let (id, retention) = (ensemble.id, Retention { count: Some(1), period: None });
    let prune = || store.repository.prune(id, retention, at(99)).unwrap().segments;

    assert_eq!(prune(), 0);
    assert_restorable(&store, &points);
    store.back_up(&mut ensemble);
    assert_eq!(prune(), 2);
}

#[test]
fn what_was_encrypted_stays_so_and_other_folders_are_left_alone() {
    let (mut store, mut ensemble, mut timeline) = (Store::new(), Ensemble::new(1), Ensemble::new(2));
    archive(&store, &mut ensemble, 4);
    archive(&store, &mut timeline, 4);
    store.set_encrypted(false);
    let without_key = compact(&store, &ensemble);
    assert_eq!((without_key.deleted, without_key.unreadable), (0, 3));

    store.set_encrypted(true);
    assert_eq!(compact(&store, &ensemble).deleted, 3);
    assert!(files(&store, &ensemble).values().all(|bytes| bytes.starts_with(b"QUORARCH\x01\x01")));
    assert_eq!(store.segments(&timeline).len(), 4);
}

#[test]
fn a_merged_segment_is_bounded_however_well_it_compresses() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    store.archive(&mut ensemble);
    for number in 0..5 {
        ensemble.create_large(&format!("/{number}"), 3 << 20);
        store.archive(&mut ensemble);
    }

    assert_eq!(compact(&store, &ensemble).written, 2);
    assert_eq!(store.restore(Target::Latest).unwrap().tree.digest(), ensemble.tree.digest());
}
