//! Whom a handshake lets in.

use std::sync::Arc;

use quorate_settings::{ClientAuth, TlsVersion};
use rcgen::{BasicConstraints, DnType, GeneralSubtree, IsCa, NameConstraints, date_time_ymd};
use rustls::CertificateError::{self, BadSignature, Expired, NotValidYet, UnknownIssuer};
use rustls::client::ResolvesClientCert;
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConnection, Error, SignatureScheme};

use crate::pki::{Identity, Side, authority, connect, handshake, leaf};

type Issue = fn(&Identity, rcgen::CertificateParams) -> Identity;
const BOTH_VERSIONS: [Issue; 2] = [Identity::issue, Identity::issue_v1];

/// How a server that trusts `root` treats `identity`; a client must treat such a server alike.
fn verify(root: &Identity, identity: &Identity) -> Result<(), CertificateError> {
    let verify = Side::new(&root.issue(leaf("host")), &[root]).load();
    let verdicts = [TlsVersion::Tls12, TlsVersion::Tls13].map(|version| {
        let mut last_tried = Side::new(identity, &[root]);
        last_tried.settings.versions = vec![version];
        let last_tried = last_tried.load();
        [handshake(&last_tried, &verify, "host"), handshake(&verify, &last_tried, "host")].map(
            |outcome| match outcome {
                Ok(subject) => {
                    assert_eq!(subject.as_deref(), Some("CN=host"));
                    Ok(())
                }
                Err(Error::InvalidCertificate(error)) => Err(error),
                Err(other) => panic!("{other}"),
            },
        )
    });
    let verdicts = verdicts.as_flattened();
    assert!(verdicts.iter().all(|verdict| verdict.is_ok() == verdicts[0].is_ok()), "{verdicts:?}");
    verdicts[0].clone()
}

#[test]
fn a_leaf_of_either_version_is_accepted_from_the_root_or_through_intermediates() {
    let root = Identity::root(authority("root"));
    let lower = root.issue(authority("upper")).issue(authority("lower"));
    for issue in BOTH_VERSIONS {
        assert_eq!(verify(&root, &issue(&root, leaf("host"))), Ok(()));
        assert_eq!(verify(&root, &issue(&lower, leaf("host"))), Ok(()));
    }
}

#[test]
fn another_authority_is_refused_even_under_the_same_name() {
    let root = Identity::root(authority("root"));
    for issue in BOTH_VERSIONS {
        assert_eq!(verify(&root, &issue(&Identity::root(authority("other")), leaf("host"))), Err(UnknownIssuer));
        let namesake = verify(&root, &issue(&Identity::root(authority("root")), leaf("host")));
        assert!(matches!(namesake, Err(UnknownIssuer | BadSignature)), "{namesake:?}");
    }
}

#[test]
fn a_certificate_counts_only_while_it_and_its_intermediates_are_valid() {
    let root = Identity::root(authority("root"));
    for issue in BOTH_VERSIONS {
        let (mut expired, mut early, mut lapsed) = (leaf("host"), leaf("host"), authority("lapsed"));
        expired.not_after = date_time_ymd(2001, 1, 1);
        early.not_before = date_time_ymd(3000, 1, 1);
        lapsed.not_after = date_time_ymd(2001, 1, 1);
        assert_eq!(verify(&root, &issue(&root, expired)), Err(Expired));
        assert_eq!(verify(&root, &issue(&root, early)), Err(NotValidYet));
        assert_eq!(verify(&root, &issue(&root.issue(lapsed), leaf("host"))), Err(Expired));
    }
}

#[test]
fn only_an_authority_may_issue_and_only_within_its_constraints() {
    let root = Identity::root(authority("root"));
    let mut last = authority("last");
    last.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let mut fenced = authority("fenced");
    let permitted_subtrees = vec![GeneralSubtree::DnsName("elsewhere".into())];
    fenced.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
    let fenced_root = Identity::root(fenced.clone());

    let unfit = [
        root.issue(leaf("a-leaf")),
        root.issue_v1(leaf("an-old-leaf")),
        root.issue(last).issue(authority("too-deep")),
        root.issue(fenced),
    ];
    for issue in BOTH_VERSIONS {
        for issuer in &unfit {
            assert!(verify(&root, &issue(issuer, leaf("host"))).is_err());
        }
        let server = Side::new(&root.issue(leaf("host")), &[&fenced_root]).load();
        assert!(handshake(&Side::new(&issue(&fenced_root, leaf("host")), &[&root]).load(), &server, "host").is_err());
    }
}

#[test]
fn a_certificate_without_its_key_is_refused() {
    let root = Identity::root(authority("root"));
    let server = Side::new(&root.issue(leaf("host")), &[&root]).load();
    for (issue, version) in BOTH_VERSIONS.into_iter().flat_map(|i| [(i, TlsVersion::Tls12), (i, TlsVersion::Tls13)]) {
        let (owner, other) = (issue(&root, leaf("owner")), root.issue(leaf("other")));
        let mut side = Side::new(&other, &[&root]);
        side.settings.versions = vec![version];
        let mut config = (*side.load().client_config()).clone();
        let key = PrivateKeyDer::Pkcs8(other.key.serialize_der().into());
        let key = config.crypto_provider().key_provider.load_private_key(key).unwrap();
        config.client_auth_cert_resolver =
            Arc::new(SingleCertAndKey::from(CertifiedKey::new(vec![owner.der.into()], key)));

        let client = ClientConnection::new(Arc::new(config), "host".try_into().unwrap()).unwrap();
        assert_eq!(connect(client, &server), Err(BadSignature.into()));
    }
}

#[test]
fn a_self_signed_certificate_is_accepted_if_it_is_itself_trusted() {
    let own = Identity::root(authority("host"));
    let trusting = Side::new(&own, &[&own]).load();
    assert_eq!(handshake(&trusting, &trusting, "host"), Ok(Some("CN=host".into())));

    let namesake = Side::new(&Identity::root(authority("host")), &[&own]).load();
    assert!(handshake(&namesake, &trusting, "host").is_err());
}

#[test]
fn client_auth_needs_wants_or_ignores_a_certificate() {
    #[derive(Debug)]
    struct Anonymous;
    impl ResolvesClientCert for Anonymous {
        fn resolve(&self, _: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
            None
        }
        fn has_certs(&self) -> bool {
            false
        }
    }

    let root = Identity::root(authority("root"));
    let known = Side::new(&root.issue(leaf("known")), &[&root]).load();
    let stranger = Side::new(&Identity::root(authority("other")).issue(leaf("stranger")), &[&root]).load();
    let mut anonymous = (*known.client_config()).clone();
    anonymous.client_auth_cert_resolver = Arc::new(Anonymous);

    let named = || Ok(Some("CN=known".to_owned()));
    for (mode, expected) in [
        (ClientAuth::Need, [named(), Err(UnknownIssuer.into()), Err(Error::NoCertificatesPresented)]),
        (ClientAuth::Want, [named(), Err(UnknownIssuer.into()), Ok(None)]),
        (ClientAuth::None, [Ok(None), Ok(None), Ok(None)]),
    ] {
        let mut server = Side::new(&root.issue(leaf("host")), &[&root]);
        server.settings.client_auth = mode;
        let server = server.load();
        let anonymous = ClientConnection::new(Arc::new(anonymous.clone()), "host".try_into().unwrap()).unwrap();
        let seen =
            [handshake(&known, &server, "host"), handshake(&stranger, &server, "host"), connect(anonymous, &server)];
        assert_eq!(seen, expected, "{mode:?}");
    }
}

#[test]
fn the_dialled_name_must_be_an_alternative_name_or_failing_any_the_common_name() {
    let root = Identity::root(authority("root"));
    let mut client = Side::new(&root.issue(leaf("client")), &[&root]);
    let mut misleading = leaf("real");
    misleading.distinguished_name.push(DnType::CommonName, "claimed");

    for (server, good, bad) in [
        (root.issue(misleading), "real", "claimed"),
        (root.issue(leaf("127.0.0.1")), "127.0.0.1", "127.0.0.2"),
        (root.issue(leaf("*.peers.test")), "a.peers.test", "a.b.peers.test"),
        (root.issue_v1(leaf("localhost")), "LOCALHOST", "elsewhere"),
        (root.issue_v1(leaf("*.peers.test")), "a.peers.test", "a.b.peers.test"),
    ] {
        let server = Side::new(&server, &[&root]).load();
        client.settings.verify_hostname = true;
        assert!(handshake(&client.load(), &server, good).is_ok(), "{good}");
        assert!(handshake(&client.load(), &server, bad).is_err(), "{bad}");
        client.settings.verify_hostname = false;
        assert!(handshake(&client.load(), &server, bad).is_ok(), "{bad}");
    }
}

#[test]
fn only_the_listed_versions_and_suites_are_agreed() {
    let root = Identity::root(authority("root"));
    let side = |version, suite: &str| {
        let mut side = Side::new(&root.issue(leaf("host")), &[&root]);
        side.settings.versions = vec![version];
        side.settings.cipher_suites = vec![suite.into()];
        side
    };
    let server = side(TlsVersion::Tls13, "TLS_AES_256_GCM_SHA384").load();
    let agrees = |version, suite| handshake(&side(version, suite).load(), &server, "host").is_ok();
    assert!(agrees(TlsVersion::Tls13, "TLS_AES_256_GCM_SHA384"));
    assert!(!agrees(TlsVersion::Tls13, "TLS_AES_128_GCM_SHA256"));
    assert!(!agrees(TlsVersion::Tls12, "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"));
    assert!(side(TlsVersion::Tls12, "TLS_AES_256_GCM_SHA384").refusal().contains("use some of TLS_ECDHE_"));
}

#[test]
fn a_subject_cannot_spell_another() {
    for (name, subject) in [("a,O=b", r"CN=a\,O\=b"), ("  #a b ", r"CN=\ \ \#a b\ "), ("é\0\\", r"CN=é\00\\")] {
        let mut params = leaf("host");
        params.distinguished_name.push(DnType::CommonName, name);
        assert_eq!(quorate_tls::subject(&Identity::root(params).der.into()).unwrap(), subject);
    }
}
