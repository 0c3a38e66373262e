use std::fs;

use quorate_backup::{Archived, Error, Selection, Target, seed};
use quorate_storage::Options;
use quorate_zab::{Epoch, Zxid};

use crate::support::{Ensemble, Store, at};

/// A backup, then three segments with a change of leader among them. Returns each point's zxid, time and digest.
fn history(store: &Store, ensemble: &mut Ensemble) -> Vec<(Zxid, i64, u64)> {
    assert!(matches!(store.archive(ensemble), Archived::FirstBackup(_)));
    let mut points = Vec::new();
    for number in 0..9 {
        points.push((ensemble.create(&format!("/{number}")), ensemble.seconds, ensemble.tree.digest()));
        match number {
            3 => ensemble.elect(),
            2 | 5 | 8 => assert!(matches!(store.archive(ensemble), Archived::CaughtUp(_))),
            _ => {}
        }
    }
    points
}

#[test]
fn every_zxid_and_every_moment_restores_to_the_tree_of_that_time() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    for (zxid, seconds, digest) in history(&store, &mut ensemble) {
        assert_eq!(store.restore(Target::Zxid(zxid)).unwrap().tree.digest(), digest);
        assert_eq!(store.restore(Target::Time(at(seconds))).unwrap().tree.digest(), digest);
    }
    assert_eq!(store.restore(Target::Latest).unwrap().tree.digest(), ensemble.tree.digest());
}

#[test]
fn a_point_outside_the_archive_is_refused() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    history(&store, &mut ensemble);
    let refusal = |target| store.restore(target).unwrap_err();

    assert!(refusal(Target::Time(at(0))).contains("the earliest is at"));
    assert!(refusal(Target::Time(at(ensemble.seconds + 1))).contains("before the point asked for"));
    assert!(refusal(Target::Zxid(Zxid::new(Epoch(1), 99))).contains("not in this ensemble's history"));
}

#[test]
fn any_missing_segment_is_noticed_but_spares_the_points_before_it() {
    for missing in 0..3 {
        let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
        let points = history(&store, &mut ensemble);
        fs::remove_file(&store.segments(&ensemble)[missing]).unwrap();

        assert!(store.restore(Target::Latest).unwrap_err().contains("a segment is missing"));
        assert_eq!(store.restore(Target::Zxid(points[2].0)).is_ok(), missing > 0);
    }
}

#[test]
fn a_purge_ahead_of_the_archiver_is_reported_and_shows_as_two_windows() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    history(&store, &mut ensemble);
    let (archived, lost) = (ensemble.zxid, ensemble.create("/lost"));
    ensemble.create("/later");
    ensemble.purge();

    assert!(matches!(store.archive(&mut ensemble), Archived::Gap { after, .. } if after == archived));
    assert_eq!(store.repository.catalog(ensemble.id).unwrap().windows().len(), 2);
    assert!(store.restore(Target::Zxid(lost)).unwrap_err().contains("a segment is missing"));
    assert_eq!(store.restore(Target::Latest).unwrap().tree.digest(), ensemble.tree.digest());
}

#[test]
fn a_snapshot_that_breaks_off_leaves_nothing() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    ensemble.breaks_after = Some(20);

    assert!(store.repository.back_up(&mut ensemble, None).unwrap_err().to_string().contains("went away"));
    assert!(store.repository.catalogs().unwrap().is_empty());
}

#[test]
fn an_older_backup_is_never_restored_instead_of_a_newer_one_that_cannot_be_read() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    let older = store.back_up(&mut ensemble);
    ensemble.create("/new");
    let manifest = store.path(&ensemble, "backups").join(store.back_up(&mut ensemble).id).join("manifest.json");
    fs::write(&manifest, fs::read_to_string(&manifest).unwrap().replace("\"format\": 1", "\"format\": 2")).unwrap();

    assert!(store.restore(Target::Latest).unwrap_err().contains("it has format 2"));
    let selection = Selection { backup: Some(older.id), ..Selection::default() };
    assert!(store.repository.restore(&selection, Target::Backup).is_ok());
}

#[test]
fn two_ensembles_must_be_told_apart_unless_they_share_a_name() {
    let (store, mut first, mut second) = (Store::new(), Ensemble::new(1), Ensemble::new(2));
    second.create("/second");
    store.repository.back_up(&mut first, Some("orders")).unwrap();
    store.repository.back_up(&mut second, Some("orders")).unwrap();
    assert_eq!(store.restore(Target::Latest).unwrap().backup.ensemble, second.id);

    store.back_up(&mut Ensemble::new(3));
    assert!(store.restore(Target::Latest).unwrap_err().contains("several ensembles"));
}

#[test]
fn a_former_ensemble_is_never_restored_instead_of_one_whose_only_backup_cannot_be_read() {
    let (store, mut first, mut second) = (Store::new(), Ensemble::new(1), Ensemble::new(2));
    store.repository.back_up(&mut first, Some("orders")).unwrap();
    let only = store.repository.back_up(&mut second, Some("orders")).unwrap();
    fs::write(store.path(&second, "backups").join(only.id).join("manifest.json"), "{").unwrap();

    assert!(store.restore(Target::Latest).unwrap_err().contains("manifest.json"));
}

#[test]
fn a_zxid_that_two_ensembles_of_one_name_both_hold_is_ambiguous() {
    let (store, mut first, mut second) = (Store::new(), Ensemble::new(1), Ensemble::new(2));
    store.repository.back_up(&mut first, Some("orders")).unwrap();
    store.repository.back_up(&mut second, Some("orders")).unwrap();

    assert!(store.restore(Target::Zxid(first.zxid)).unwrap_err().contains("several ensembles"));
}

#[test]
fn a_backup_taken_while_nobody_archived_opens_no_gap() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    history(&store, &mut ensemble);
    let between = ensemble.create("/between");
    ensemble.create("/later");
    store.back_up(&mut ensemble);

    store.archive(&mut ensemble);

    assert!(store.restore(Target::Zxid(between)).unwrap().tree.node("/between").is_some());
}

#[test]
fn a_drill_proves_a_backup_only_if_its_digest_matches() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    history(&store, &mut ensemble);
    store.back_up(&mut ensemble);
    let (catalog, scratch) = (store.repository.catalog(ensemble.id).unwrap(), tempfile::tempdir().unwrap());
    let mut forged = catalog.backups[1].clone();
    forged.manifest.digest += 1;

    assert!(matches!(store.repository.drill(&catalog, &forged, scratch.path(), at(50)), Err(Error::Digest { .. })));
    assert_eq!(store.repository.drill(&catalog, &catalog.backups[0], scratch.path(), at(50)).unwrap().replayed, 10);
    let proven: Vec<_> =
        store.repository.catalog(ensemble.id).unwrap().backups.iter().map(|backup| backup.proven).collect();
    assert_eq!(proven, [Some(at(50)), None]);
    assert_eq!(scratch.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_restore_drops_sessions_jumps_the_epoch_and_overwrites_nothing() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    ensemble.create_ephemeral("/lock");
    let points = history(&store, &mut ensemble);
    let mut restored = store.restore(Target::Zxid(points[0].0)).unwrap();
    restored.drop_sessions();
    assert!(restored.tree.node("/lock").is_none());

    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("myid"), "1").unwrap();
    let write = || seed(&Options::new(directory.path()), &restored.tree, restored.latest_epoch);
    assert_eq!(write().unwrap().epoch(), Epoch(1002));
    assert!(matches!(write(), Err(Error::Occupied { .. })));
}

#[test]
fn an_entry_that_does_not_fit_fails_the_restore_and_names_the_last_good_point() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    history(&store, &mut ensemble);
    ensemble.create_unlogged("/ghost");
    let last_good = ensemble.zxid;
    ensemble.set("/ghost");
    store.archive(&mut ensemble);

    let refusal = store.restore(Target::Latest).unwrap_err();
    assert!(refusal.contains(&format!("{} does not fit", ensemble.zxid)), "{refusal}");
    assert!(refusal.contains(&format!("--zxid {last_good}")), "{refusal}");
    assert!(store.restore(Target::Zxid(last_good)).is_ok());
}
