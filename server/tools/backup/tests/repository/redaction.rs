use quorate_backup::{Error, RevokedLogins, Target};
use quorate_tree::Tree;

use crate::support::{Ensemble, Store, at};

fn holds(tree: &Tree, secret: u8) -> bool {
    let mut bytes = Vec::new();
    tree.snapshot().encode(&mut bytes).unwrap();
    bytes.windows(16).any(|window| window == [secret; 16])
}

/// A backup with secret 101, a segment with 102, and a second backup.
fn archive(encrypted: [bool; 3]) -> Store {
    let (mut store, mut ensemble) = (Store::new(), Ensemble::new(1));
    ensemble.add_secrets(101);
    store.set_encrypted(encrypted[0]);
    store.back_up(&mut ensemble);
    ensemble.add_secrets(102);
    store.set_encrypted(encrypted[1]);
    store.archive(&mut ensemble);
    store.set_encrypted(encrypted[2]);
    store.back_up(&mut ensemble);
    store.set_encrypted(true);
    store
}

#[test]
fn only_encrypted_objects_hold_secrets_and_any_mix_passes_a_drill() {
    for mix in 0..8 {
        let encrypted = [mix & 1 != 0, mix & 2 != 0, mix & 4 != 0];
        let store = archive(encrypted);
        let catalog = store.repository.catalogs().unwrap().remove(0);

        let replayed = store.repository.drill(&catalog, &catalog.backups[0], &std::env::temp_dir(), at(50)).unwrap();
        let second = store.restore(Target::Backup).unwrap();

        assert_eq!((replayed.zxid, replayed.backup.proven), (second.zxid, Some(at(50))));
        assert_eq!([holds(&replayed.tree, 101), holds(&replayed.tree, 102), holds(&second.tree, 102)], encrypted);
    }
}

#[test]
fn a_wrong_digest_is_still_found_in_a_mixed_archive() {
    for encrypted in [[true, false, false], [false, false, true]] {
        let store = archive(encrypted);
        let mut catalog = store.repository.catalogs().unwrap().remove(0);
        catalog.backups[1].manifest.digest += 1;

        assert!(matches!(store.repository.verify(&catalog, &catalog.backups[0]), Err(Error::Digest { .. })));
    }
}

#[test]
fn a_restore_revokes_the_placeholders_and_no_real_hash() {
    let store = archive([true, false, false]);
    let catalog = store.repository.catalogs().unwrap().remove(0);
    let mut restored = store.repository.verify(&catalog, &catalog.backups[0]).unwrap();
    restored.drop_sessions();

    let revoked = restored.revoke_placeholders();

    assert_eq!(Vec::from_iter(revoked.users), ["ann"]);
    assert_eq!(Vec::from_iter(revoked.tenants), ["team102", "team102_reader"]);
    assert!(holds(&restored.tree, 101));
    assert_eq!(restored.revoke_placeholders(), RevokedLogins::default());
}
