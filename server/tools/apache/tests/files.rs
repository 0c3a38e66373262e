//! Damage, and old forms, in logs that are written here. Real ZooKeepers' files are tested in `e2e/archive`.

use std::fs;
use std::path::Path;

use quorate_apache::{Acls, Assumptions, Digest, Error, Imported, Networks, Source, export, import};
use quorate_tree::Kind;
use quorate_wire::{Acl, Perms, SessionId};

const SESSION: i64 = 0x0100_0000_0000_0001;

fn text(value: &str) -> Vec<u8> {
    [&(value.len() as i32).to_be_bytes(), value.as_bytes()].concat()
}

/// A create's path, data and ACL, then what differs between its kinds.
fn create(path: &str, rest: &[u8]) -> Vec<u8> {
    [
        &text(path),
        &text("data"),
        [1_i32, 31].map(i32::to_be_bytes).as_flattened(),
        &text("world"),
        &text("anyone"),
        rest,
    ]
    .concat()
}

fn log(directory: &Path, first: u64, records: &[(i32, Vec<u8>)]) {
    let mut file = [b"ZKLG".as_slice(), &2_i32.to_be_bytes(), &[0; 8]].concat();
    for (zxid, (kind, body)) in (first..).zip(records) {
        let payload =
            [&SESSION.to_be_bytes()[..], &[0; 4], &zxid.to_be_bytes(), &[0; 8], &kind.to_be_bytes(), body].concat();
        file.extend(u64::from(adler2::adler32_slice(&payload)).to_be_bytes());
        file.extend([&(payload.len() as i32).to_be_bytes(), payload.as_slice(), &[0x42]].concat());
    }
    fs::create_dir_all(directory.join("version-2")).unwrap();
    fs::write(directory.join(format!("version-2/log.{first:x}")), file).unwrap();
}

fn read(directory: &Path) -> Result<Imported, Error> {
    import(&[Source { data: directory, log: Some(directory) }], &Assumptions::default())
}

/// Six records with no snapshot, the first creates as very old releases wrote them.
fn history() -> tempfile::TempDir {
    let directory = tempfile::tempdir().unwrap();
    let records = [
        (-10, 30_000_i32.to_be_bytes().to_vec()),
        (1, create("/a", &[0])),
        (1, create("/a/lock", &[1])),
        (1, create("/a-b", &[0])),
        (19, create("/container", &3_i32.to_be_bytes())),
        (21, create("/ttl", &[4_i32.to_be_bytes().as_slice(), &5_000_i64.to_be_bytes()].concat())),
    ];
    log(directory.path(), 1, &records);
    directory
}

#[test]
fn every_kind_of_node_and_the_session_survive_import_and_export() {
    let Imported { tree, zxid, digest, .. } = read(history().path()).unwrap();
    let kinds = ["/a", "/a/lock", "/container", "/ttl"].map(|path| tree.node(path).unwrap().kind);
    assert_eq!(
        kinds,
        [Kind::Persistent, Kind::Ephemeral(SessionId(SESSION)), Kind::Container, Kind::Ttl { ttl_ms: 5_000 }]
    );
    assert_eq!((zxid, digest, tree.node("/a").unwrap().stat.cversion), (6, Digest::Absent, 1));

    let back = tempfile::tempdir().unwrap();
    assert_eq!(export(&tree, zxid, back.path(), Acls::KeepIfSafe).unwrap().unresumable_sessions, 0);
    assert!(matches!(export(&tree, zxid, back.path(), Acls::KeepIfSafe), Err(Error::Occupied(_))));
    let again = read(back.path()).unwrap();
    assert_eq!((again.tree.digest(), again.digest), (tree.digest(), Digest::Matches));
}

#[test]
fn nothing_of_a_failed_multi_is_applied() {
    let directory = history();
    let part = |kind: i32, body: Vec<u8>| {
        [kind.to_be_bytes().to_vec(), (body.len() as i32).to_be_bytes().to_vec(), body].concat()
    };
    let multi = [2_i32.to_be_bytes().to_vec(), part(2, text("/a-b")), part(-1, vec![0; 4])].concat();
    log(directory.path(), 7, &[(14, multi)]);

    assert!(read(directory.path()).unwrap().tree.node("/a-b").is_some());
}

#[test]
fn a_missing_log_and_a_wrong_digest_are_refused() {
    let directory = history();
    log(directory.path(), 8, &[(2, [text("/a-b"), 2_i32.to_be_bytes().to_vec(), vec![9; 8]].concat())]);
    assert!(matches!(read(directory.path()), Err(Error::Gap { last: 6, next: 8 })));

    log(directory.path(), 7, &[(-1, vec![0; 4])]);
    assert!(matches!(read(directory.path()), Err(Error::DigestMismatch { zxid: 8, .. })));
    let assumptions = Assumptions { ignore_digest: true, ..Assumptions::default() };
    let ignoring = import(&[Source { data: directory.path(), log: None }], &assumptions);
    assert_eq!(ignoring.unwrap().digest, Digest::Ignored);
}

#[test]
fn a_torn_last_record_is_dropped_and_an_altered_one_refused() {
    let directory = history();
    let path = directory.path().join("version-2/log.1");
    let mut bytes = fs::read(&path).unwrap();
    fs::write(&path, &bytes[..bytes.len() - 5]).unwrap();
    assert_eq!(read(directory.path()).unwrap().zxid, 5);

    bytes[40] ^= 1;
    fs::write(&path, bytes).unwrap();
    assert!(read(directory.path()).unwrap_err().to_string().ends_with("log.1: a record fails its checksum"));
}

#[test]
fn no_cut_and_no_altered_byte_of_a_snapshot_yields_another_tree() {
    let Imported { tree, zxid, .. } = read(history().path()).unwrap();
    let directory = tempfile::tempdir().unwrap();
    let path = export(&tree, zxid, directory.path(), Acls::KeepIfSafe).unwrap().path;
    let bytes = fs::read(&path).unwrap();
    for index in 0..bytes.len() {
        let mut altered = bytes.clone();
        altered[index] ^= 0x80;
        for damaged in [&bytes[..index], &altered] {
            fs::write(&path, damaged).unwrap();
            assert!(read(directory.path()).map_or(true, |found| found.tree.digest() == tree.digest()), "at {index}");
        }
    }
    let unnamed = import(&[Source { data: directory.path(), log: None }], &Assumptions::default());
    assert!(matches!(unnamed, Err(Error::NoLog(_))));
}

#[test]
fn an_empty_acl_which_admits_everyone_on_zookeeper_is_not_exported_as_it_is() {
    let (directory, back) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    log(directory.path(), 1, &[(1, [text("/closed"), text("data"), vec![0; 5]].concat())]);
    let Imported { tree, zxid, .. } = read(directory.path()).unwrap();

    assert!(matches!(export(&tree, zxid, back.path(), Acls::KeepIfSafe), Err(Error::WouldOpen(_))));
    export(&tree, zxid, back.path(), Acls::Narrow(Networks::Enforce)).unwrap();
    assert_eq!(read(back.path()).unwrap().tree.node("/closed").unwrap().acl, [Acl::anyone(Perms(0))]);
}
