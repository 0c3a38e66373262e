//! The formats in which keys and certificates come.

use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, PrivateKey, PrivateKeyChain};
use quorate_settings::{Password, Secret, Store, StoreFormat};
use quorate_tls::{CertificateInfo, Tls};

use crate::pki::{Identity, Side, authority, handshake, leaf, pem};

/// One self-signed key, and its certificate again as a trusted entry, under the password `password`. From
/// `keytool -genkeypair -storetype JKS -keyalg EC -dname 'CN=localhost, OU=a\, b+UID=u1, O=Acme, EMAILADDRESS=a@b.c, C=DE'`.
const JKS: &[u8] = include_bytes!("keytool.jks");

/// A side whose key store and trust store are one Java store.
fn java_side(bytes: &[u8], password: &str) -> Side {
    let root = Identity::root(authority("unused"));
    let mut side = Side::new(&root, &[]);
    let password = Password::Given(Secret::new(password));
    let store = Store { path: side.write("store", bytes), format: StoreFormat::Java, password };
    side.settings.key_file = None;
    side.settings.trust_store = Some(store.clone());
    side.settings.key_store = store;
    side
}

#[test]
fn a_jks_store_is_described_as_java_describes_it() {
    let tls = java_side(JKS, "password").load();
    let expected = CertificateInfo {
        fingerprint: "905fc055913502314440e8a1d83c2bff3ead96611309e3edbb71903d5e6b783d".into(),
        subject: r"CN=localhost,OU=a\, b+UID=u1,O=Acme,1.2.840.113549.1.9.1=#16056140622e63,C=DE".into(),
        not_after: 4_731_499_132,
    };
    assert_eq!(handshake(&tls, &tls, "localhost"), Ok(Some(expected.subject.clone())));
    assert_eq!(tls.loaded().certificate, expected);
}

#[test]
fn a_jks_store_that_is_cut_or_changed_anywhere_is_refused() {
    let side = java_side(JKS, "password");
    for index in 0..JKS.len() {
        let mut changed = JKS.to_vec();
        changed[index] ^= 0x80;
        for bytes in [&JKS[..index], &changed] {
            side.write("store", bytes);
            assert!(Tls::load(&side.settings).is_err(), "at byte {index}");
        }
    }
}

#[test]
fn a_password_may_come_from_a_file_and_a_wrong_one_is_not_repeated() {
    let mut side = java_side(JKS, "hunter2");
    let refusal = side.refusal();
    assert!(refusal.contains("the password is wrong") && !refusal.contains("hunter2"), "{refusal}");

    side.settings.key_store.password = Password::File(side.write("password", "\u{feff}password\r\n"));
    side.settings.trust_store.as_mut().unwrap().password = Password::Given(Secret::new(""));
    assert_eq!(side.load().loaded().authorities.len(), 1);
}

#[test]
fn a_pkcs12_store_presents_its_chain_and_trusts_its_marked_entries() {
    let root = Identity::root(authority("root"));
    let issuer = root.issue(authority("issuer"));
    let own = issuer.issue(leaf("host"));
    let [root_entry, issuer_entry, own_entry] =
        [&root, &issuer, &own].map(|one| Certificate::from_der(&one.der).unwrap());
    let key = PrivateKey::from_der(&own.key.serialize_der()).unwrap();
    let mut store = KeyStore::new();
    store.add_entry("root", KeyStoreEntry::Certificate(root_entry));
    store.add_entry("own", KeyStoreEntry::PrivateKeyChain(PrivateKeyChain::new("1", key, [own_entry, issuer_entry])));
    let bytes = store.writer("pässword").encryption_iterations(2).mac_iterations(2).write().unwrap();

    let tls = java_side(&bytes, "pässword").load();
    let other = Side::new(&root.issue(leaf("other")), &[&root]).load();
    assert_eq!(handshake(&other, &tls, "host"), Ok(Some("CN=other".into())));
    assert_eq!(tls.loaded().authorities.iter().map(|ca| &*ca.subject).collect::<Vec<_>>(), ["CN=root"]);
    assert!(java_side(&bytes, "password").refusal().contains("the password is wrong"));
    assert!(java_side(root.chain_pem().as_bytes(), "").refusal().contains("set its type to PEM"));
}

#[test]
fn one_pem_file_may_hold_key_and_chain_in_any_order_among_other_text() {
    let root = Identity::root(authority("root"));
    let issuer = root.issue(authority("issuer"));
    let own = issuer.issue(leaf("host"));
    let mut side = Side::new(&own, &[&root]);
    let [issuer_pem, own_pem] = [&issuer, &own].map(|one| pem("CERTIFICATE", &one.der));
    side.write("tls.crt", format!("\u{feff}{issuer_pem}Bag Attributes\r\n{}\n\n{own_pem}", own.key.serialize_pem()));
    side.settings.key_file = None;

    let tls = side.load();
    assert_eq!(handshake(&tls, &tls, "host"), Ok(Some("CN=host".into())));
}
