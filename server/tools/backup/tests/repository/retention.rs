use chrono::TimeDelta;
use quorate_backup::{Backup, Pruned, Retention, Target};

use crate::support::{Ensemble, Store, at};

/// Four backups, ten seconds apart, with one segment between each two.
fn backups(store: &Store, ensemble: &mut Ensemble) -> Vec<Backup> {
    let mut backups = vec![store.back_up(ensemble)];
    for round in 0..3 {
        (0..10).for_each(|number| _ = ensemble.create(&format!("/{round}-{number}")));
        store.archive(ensemble);
        backups.push(store.back_up(ensemble));
    }
    backups
}

fn prune(store: &Store, ensemble: &Ensemble, count: Option<usize>, seconds: Option<i64>) -> Pruned {
    let retention = Retention { count, period: seconds.map(TimeDelta::seconds) };
    store.repository.prune(ensemble.id, retention, at(ensemble.seconds)).unwrap()
}

#[test]
fn a_period_keeps_the_backup_and_the_log_that_its_first_moment_needs() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    backups(&store, &mut ensemble);
    assert_eq!(prune(&store, &ensemble, None, None), Pruned::default());

    assert_eq!(prune(&store, &ensemble, None, Some(15)), Pruned { backups: 1, segments: 1 });
    assert!(store.restore(Target::Time(at(ensemble.seconds - 15))).is_ok());
}

#[test]
fn the_newest_backup_and_the_newest_proven_one_outlast_any_rule() {
    let (store, mut ensemble) = (Store::new(), Ensemble::new(1));
    let backups = backups(&store, &mut ensemble);
    let catalog = store.repository.catalog(ensemble.id).unwrap();
    store.repository.drill(&catalog, &backups[1], &std::env::temp_dir(), at(99)).unwrap();
    ensemble.seconds += 1_000;

    assert_eq!(prune(&store, &ensemble, Some(1), Some(1)), Pruned { backups: 2, segments: 1 });
    let left = store.repository.catalog(ensemble.id).unwrap();
    assert_eq!([&left.backups[0].id, &left.backups[1].id], [&backups[1].id, &backups[3].id]);
    assert_eq!(store.repository.verify(&left, &left.backups[0]).unwrap().zxid, ensemble.zxid);
}

#[test]
fn one_ensembles_retention_leaves_anothers_backups_alone() {
    let (store, mut ours, mut theirs) = (Store::new(), Ensemble::new(1), Ensemble::new(2));
    backups(&store, &mut ours);
    let before = backups(&store, &mut theirs);

    assert_eq!(prune(&store, &ours, Some(1), None), Pruned { backups: 3, segments: 3 });
    assert_eq!(store.repository.catalog(theirs.id).unwrap().backups, before);
    assert_eq!(store.segments(&theirs).len(), 3);
}
