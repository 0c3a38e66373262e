use quorate_backup::{Difference, Kept, Newer, Step, Target, difference};

use crate::support::{Ensemble, Store};

/// Since the backup, `/app/config` has lost a branch, had a node changed, and gained others.
fn after_an_accident(top: &str, newer: Newer) -> (Vec<String>, Vec<Kept>) {
    let (store, mut live) = (Store::new(), Ensemble::new(1));
    for path in ["/app", "/app/config", "/app/config/a", "/app/config/a/b", "/app/config/c", "/app/config2"] {
        live.create(path);
    }
    live.create_ephemeral("/app/config/a/old-lock");
    store.back_up(&mut live);
    for path in ["/app/config/a/old-lock", "/app/config/a/b", "/app/config/a", "/app/config2"] {
        live.delete(path);
    }
    live.set("/app");
    live.set("/app/config/c");
    live.create("/app/config/new");
    live.create("/app/config/locks");
    live.create_ephemeral("/app/config/locks/held");

    let Difference { steps, kept, .. } =
        difference(&store.restore(Target::Backup).unwrap(), &live.tree, top, newer).unwrap();
    let describe = |step| match step {
        Step::Create { path, .. } => format!("create {path}"),
        Step::SetData { path, version, .. } => format!("set {path} at {version}"),
        Step::SetAcl { path, .. } => format!("acl {path}"),
        Step::Delete { path, .. } => format!("delete {path}"),
    };
    (steps.into_iter().map(describe).collect(), kept)
}

#[test]
fn what_is_missing_comes_back_and_what_is_newer_stays() {
    let (steps, kept) = after_an_accident("/app/config", Newer::Keep);

    assert_eq!(steps, ["create /app/config/a", "create /app/config/a/b"]);
    assert_eq!(kept.len(), 4);
    assert_eq!(kept[0], Kept::Changed("/app/config/c".into()));
}

#[test]
fn reverting_spares_only_what_sessions_hold() {
    let (steps, kept) = after_an_accident("/app/config", Newer::Revert);

    assert_eq!(steps[2..], ["set /app/config/c at 1", "delete /app/config/new"]);
    assert_eq!(kept, ["/app/config/locks/held", "/app/config/locks"].map(|path| Kept::InUse(path.into())));
}

#[test]
fn missing_ancestors_come_back_too() {
    assert_eq!(after_an_accident("/app/config/a/b", Newer::Keep).0, ["create /app/config/a", "create /app/config/a/b"]);
}
