//! Files that change under a running member.

use std::time::{Duration, Instant};

use quorate_tls::{Error, Tls};

use crate::pki::{Identity, Side, authority, handshake, leaf};

fn settle(tls: &Tls) -> Result<bool, Error> {
    assert_eq!(tls.poll(), Ok(false), "one sighting is not enough");
    tls.poll()
}

#[test]
fn an_authority_is_rotated_through_a_bundle() {
    let (old, new) = (Identity::root(authority("old")), Identity::root(authority("new")));
    let [old_client, new_client] = [&old, &new].map(|ca| Side::new(&ca.issue(leaf("client")), &[&old, &new]).load());
    let side = Side::new(&old.issue(leaf("host")), &[&old]);
    let server = side.load();
    let admitted = || [&old_client, &new_client].map(|client| handshake(client, &server, "host").is_ok());
    assert_eq!(admitted(), [true, false]);

    side.trust(&[&old, &new]);
    assert_eq!(settle(&server), Ok(true));
    assert_eq!(admitted(), [true, true]);

    side.present(&new.issue(leaf("host")));
    side.trust(&[&new]);
    assert_eq!(settle(&server), Ok(true));
    assert_eq!(admitted(), [false, true]);
    assert_eq!(server.loaded().authorities.iter().map(|ca| &*ca.subject).collect::<Vec<_>>(), ["CN=new"]);
}

#[test]
fn a_bad_or_unfinished_file_keeps_the_old_certificates_and_is_reported_once() {
    let root = Identity::root(authority("root"));
    let (first, second) = (root.issue(leaf("host")), root.issue(leaf("host")));
    let side = Side::new(&first, &[&root]);
    let tls = side.load();
    let before = tls.loaded();
    let bundle = root.chain_pem().repeat(2);

    for (name, contents, problem) in [
        ("tls.crt", second.chain_pem(), "holds no certificate for the key"),
        ("tls.crt", String::new(), "holds no certificate;"),
        ("tls.key", "garbage".into(), "holds no private key"),
        ("ca.crt", bundle[..bundle.len() - 100].into(), "is cut short"),
        ("ca.crt", String::new(), "holds no certificate;"),
    ] {
        side.present(&first);
        side.trust(&[&root]);
        side.write(name, contents);
        let error = settle(&tls).unwrap_err().to_string();
        assert!(error.contains(name) && error.contains(problem), "{error}");
        assert_eq!(tls.poll(), Ok(false));
        assert_eq!(tls.loaded(), before);
        assert!(handshake(&tls, &tls, "host").is_ok());
    }

    std::fs::remove_file(&side.settings.key_store.path).unwrap();
    assert!(settle(&tls).unwrap_err().to_string().contains("cannot be read"));

    side.present(&second);
    side.trust(&[&root]);
    assert_eq!(settle(&tls), Ok(true));
    assert_ne!(tls.loaded().certificate.fingerprint, before.certificate.fingerprint);
}

#[test]
fn watched_files_are_reloaded_unasked() {
    let root = Identity::root(authority("root"));
    let side = Side::new(&root.issue(leaf("before")), &[&root]);
    let tls = Tls::watch(&side.settings).unwrap();
    side.present(&root.issue(leaf("after")));

    let deadline = Instant::now() + Duration::from_mins(1);
    while tls.loaded().certificate.subject != "CN=after" {
        assert!(Instant::now() < deadline, "the new certificate was never loaded");
        std::thread::sleep(Duration::from_millis(50));
    }
}
