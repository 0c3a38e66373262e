//! Builds rustls's configurations from the stores.

use std::path::Path;
use std::sync::Arc;

use pkcs8::PrivateKeyInfoRef;
use pkcs8::der::Encode;
use quorate_admin::TokenRole;
use quorate_settings::{Store, StoreFormat, TlsSettings, TlsVersion};
use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::NoServerSessionStorage;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore, ServerConfig, SupportedCipherSuite, SupportedProtocolVersion};
use sec1::EcPrivateKey;
use x509_parser::prelude::X509Certificate;

use crate::store::Files;
use crate::verifier::Verifier;
use crate::{CertificateInfo, Error, Loaded, certificate};

pub(crate) struct Configs {
    pub server: Arc<ServerConfig>,
    pub server_for_tokens: Arc<ServerConfig>,
    pub tokens: [(TokenRole, String); 2],
    pub client: Arc<ClientConfig>,
    pub loaded: Loaded,
}

impl Configs {
    pub fn build(settings: &TlsSettings, files: &Files) -> Result<Self, Error> {
        let versions: Vec<_> = settings.versions.iter().map(|&version| protocol(version)).collect();
        let provider = Arc::new(provider(&settings.cipher_suites, &versions)?);
        let (identity, certificate, key) = identity(settings, files, &provider)?;
        let tokens = TokenRole::ALL.map(|role| (role, role.token(key.secret_der(), &certificate.fingerprint)));
        let identity = Arc::new(SingleCertAndKey::from(identity));

        let mut roots = RootCertStore::empty();
        let mut trusted = Vec::new();
        let mut authorities = Vec::new();
        if let Some(store) = &settings.trust_store {
            trusted = files.open(store)?.trusted;
            authorities = parse_all(&store.path, &trusted)?.iter().map(CertificateInfo::new).collect();
            for der in &trusted {
                roots
                    .add(der.clone())
                    .map_err(|error| Error::file(&store.path, format!("cannot be trusted: {error}")))?;
            }
        }
        let verifier = Arc::new(Verifier::new(settings, roots, trusted, provider.signature_verification_algorithms));

        let server_with = |verifier: Arc<Verifier>| {
            let mut server = ServerConfig::builder_with_provider(provider.clone())
                .with_protocol_versions(&versions)
                .expect("the provider has a suite for these versions")
                .with_client_cert_verifier(verifier)
                .with_cert_resolver(identity.clone());
            // A resumed session would skip the check of a certificate that has since expired.
            server.session_storage = Arc::new(NoServerSessionStorage {});
            server.send_tls13_tickets = 0;
            Arc::new(server)
        };
        let (server, server_for_tokens) = (server_with(verifier.clone()), server_with(Arc::new(verifier.optional())));

        let mut client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions)
            .expect("the provider has a suite for these versions")
            .dangerous()
            .with_custom_certificate_verifier(verifier)
            .with_client_cert_resolver(identity);
        client.resumption = Resumption::disabled();

        let loaded = Loaded { certificate, authorities };
        Ok(Self { server, server_for_tokens, tokens, client: Arc::new(client), loaded })
    }
}

fn protocol(version: TlsVersion) -> &'static SupportedProtocolVersion {
    match version {
        TlsVersion::Tls12 => &rustls::version::TLS12,
        TlsVersion::Tls13 => &rustls::version::TLS13,
    }
}

fn provider(wanted: &[String], versions: &[&SupportedProtocolVersion]) -> Result<CryptoProvider, Error> {
    let iana_name = |suite: &SupportedCipherSuite| suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_");
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.cipher_suites.retain(|suite| versions.contains(&suite.version()));
    let available: Vec<_> = provider.cipher_suites.iter().map(iana_name).collect();
    provider.cipher_suites.retain(|suite| wanted.is_empty() || wanted.contains(&iana_name(suite)));
    if provider.cipher_suites.is_empty() { Err(Error::CipherSuites(available.join(", "))) } else { Ok(provider) }
}

fn parse_all<'a>(path: &Path, certificates: &'a [CertificateDer]) -> Result<Vec<X509Certificate<'a>>, Error> {
    if certificates.is_empty() {
        return Err(Error::file(path, "holds no certificate; check the path and the store's type"));
    }
    let parsed: Result<_, _> = certificates.iter().map(certificate::parse).collect();
    parsed.map_err(|_| Error::file(path, "holds a damaged certificate"))
}

fn identity(
    settings: &TlsSettings,
    files: &Files,
    provider: &CryptoProvider,
) -> Result<(CertifiedKey, CertificateInfo, PrivateKeyDer<'static>), Error> {
    let store = &settings.key_store;
    let contents = files.open(store)?;
    let (key_path, key) = match &settings.key_file {
        None => (&store.path, contents.key),
        Some(path) => {
            let key_store = Store { path: path.clone(), format: StoreFormat::Pem, password: store.password.clone() };
            (path, files.open(&key_store)?.key)
        }
    };
    let stored =
        key.ok_or_else(|| Error::file(key_path, "holds no private key, or none that the store's password opens"))?;
    let mut pool = parse_all(&store.path, &contents.chain)?;
    let completed = pool.iter().filter_map(|certificate| with_public_key(&stored, certificate));
    let mut forms = [stored.clone_key()].into_iter().chain(completed);
    let key = forms.find_map(|form| provider.key_provider.load_private_key(form).ok()).ok_or_else(|| {
        let kinds = "RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519";
        Error::file(key_path, format!("holds a key that cannot be used; use {kinds}, with its certificate"))
    })?;

    // Stores keep no order, so start at the key's certificate and follow the issuers.
    let public_key = key.public_key();
    let mut next = pool.iter().position(|certificate| Some(certificate.public_key().raw) == public_key.as_deref());
    let mut chain = Vec::new();
    while let Some(index) = next {
        let certificate = pool.remove(index);
        next = pool.iter().position(|issuer| issuer.subject().as_raw() == certificate.issuer().as_raw());
        chain.push(certificate);
    }
    let leaf = chain.first().ok_or_else(|| {
        Error::file(&store.path, format!("holds no certificate for the key in {}", key_path.display()))
    })?;
    let info = CertificateInfo::new(leaf);
    Ok((
        CertifiedKey::new(chain.iter().map(|certificate| certificate.as_raw().to_vec().into()).collect(), key),
        info,
        stored,
    ))
}

/// Java leaves the public half out of an elliptic-curve key. ring needs it, and checks that the halves match.
fn with_public_key(key: &PrivateKeyDer, certificate: &X509Certificate) -> Option<PrivateKeyDer<'static>> {
    let info = PrivateKeyInfoRef::try_from(key.secret_der()).ok()?;
    let mut key = EcPrivateKey::try_from(info.private_key.as_bytes()).ok()?;
    key.public_key = Some(&certificate.public_key().subject_public_key.data);
    Some(PrivateKeyDer::Sec1(key.to_der().ok()?.into()))
}
