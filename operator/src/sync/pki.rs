//! Reading, checking and issuing certificates.

use std::sync::Arc;
use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::client::danger::ServerCertVerifier;
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{ClientConfig, RootCertStore};

use super::without_bom;

/// Certificates are dated back this far, for nodes whose clocks are behind.
const SKEW_SECONDS: i64 = 300;

/// Trusted certificate authorities, or a certificate's chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificates(pub Vec<Certificate>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    der: CertificateDer<'static>,
    not_before: i64,
    pub expires_at: i64,
}

/// A certificate, its chain and its key.
#[derive(Clone, PartialEq, Eq)]
pub struct Identity {
    pub chain: Certificates,
    pub key_pem: Vec<u8>,
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

impl Certificate {
    fn new(der: CertificateDer<'static>) -> Result<Self, String> {
        let (_, parsed) = x509_parser::parse_x509_certificate(&der).map_err(|cause| cause.to_string())?;
        let (not_before, expires_at) =
            (parsed.validity().not_before.timestamp(), parsed.validity().not_after.timestamp());
        Ok(Self { der, not_before, expires_at })
    }

    pub fn fingerprint(&self) -> String {
        quorate_admin::fingerprint(&self.der)
    }

    pub fn issued_at(&self) -> i64 {
        self.not_before + SKEW_SECONDS
    }

    /// After two thirds of its lifetime.
    pub fn is_due_for_renewal(&self, now: i64) -> bool {
        self.has_used_sixths(4, now)
    }

    /// After five sixths of its lifetime.
    pub fn is_near_expiry(&self, now: i64) -> bool {
        self.has_used_sixths(5, now)
    }

    fn has_used_sixths(&self, sixths: i64, now: i64) -> bool {
        (now - self.issued_at()) * 6 >= (self.expires_at - self.issued_at()) * sixths
    }
}

impl Certificates {
    pub fn parse(file: &[u8]) -> Result<Self, String> {
        let certificates = CertificateDer::pem_slice_iter(without_bom(file))
            .map(|der| Certificate::new(der.map_err(|cause| cause.to_string())?))
            .collect::<Result<Vec<_>, _>>()?;
        if certificates.is_empty() { Err("it holds no PEM certificate".into()) } else { Ok(Self(certificates)) }
    }

    pub fn pem(&self) -> String {
        let blocks: Vec<_> = self.0.iter().map(|certificate| pem::Pem::new("CERTIFICATE", &*certificate.der)).collect();
        let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
        blocks.iter().map(|block| pem::encode_config(block, config)).collect()
    }

    pub fn fingerprints(&self) -> Vec<String> {
        self.0.iter().map(Certificate::fingerprint).collect()
    }

    fn roots(&self) -> Arc<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(self.0.iter().map(|certificate| certificate.der.clone()));
        Arc::new(roots)
    }
}

impl Identity {
    pub fn leaf(&self) -> &Certificate {
        &self.chain.0[0]
    }

    /// Whether it is valid for this DNS name or IP address, whoever issued it and whenever.
    pub fn has_name(&self, name: &str) -> bool {
        let (leaf, name) = (ParsedCertificate::try_from(&self.leaf().der), ServerName::try_from(name));
        leaf.ok().zip(name.ok()).is_some_and(|(leaf, name)| verify_server_name(&leaf, &name).is_ok())
    }

    /// What a member with this identity accepts for the role.
    pub fn token(&self, role: quorate_admin::TokenRole) -> Option<String> {
        let key = PrivateKeyDer::from_pem_slice(without_bom(&self.key_pem)).ok()?;
        Some(role.token(key.secret_der(), &self.leaf().fingerprint()))
    }

    fn ders(&self) -> Vec<CertificateDer<'static>> {
        self.chain.0.iter().map(|certificate| certificate.der.clone()).collect()
    }

    pub fn client_config(&self, authorities: &Certificates) -> Result<Arc<ClientConfig>, String> {
        // The parser's own error may quote the key.
        let key = PrivateKeyDer::from_pem_slice(without_bom(&self.key_pem))
            .map_err(|_| "tls.key holds no PEM private key")?;
        let builder = ClientConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|cause| cause.to_string())?
            .with_root_certificates(authorities.roots());
        builder.with_client_auth_cert(self.ders(), key).map(Arc::new).map_err(|cause| cause.to_string())
    }

    /// Checks that members with these names could both accept and dial with it.
    pub fn verify(&self, authorities: &Certificates, names: &[String], now: i64) -> Result<(), String> {
        self.client_config(authorities)?;
        let (chain, now) = (self.ders(), UnixTime::since_unix_epoch(Duration::from_secs(now.unsigned_abs())));
        let unusable = |cause| format!("ca.crt is unusable: {cause}");
        let as_server = WebPkiServerVerifier::builder_with_provider(authorities.roots(), provider().into())
            .build()
            .map_err(unusable)?;
        for name in names {
            let name = ServerName::try_from(name.replace('*', "any")).map_err(|cause| cause.to_string())?;
            as_server.verify_server_cert(&chain[0], &chain[1..], &name, &[], now).map_err(|cause| cause.to_string())?;
        }
        let as_client = WebPkiClientVerifier::builder_with_provider(authorities.roots(), provider().into())
            .build()
            .map_err(unusable)?;
        as_client.verify_client_cert(&chain[0], &chain[1..], now).map(drop).map_err(|cause| cause.to_string())
    }

    pub fn new_authority(name: &str, now: i64, lifetime_seconds: i64) -> Result<Self, rcgen::Error> {
        let key = KeyPair::generate()?;
        // Some clients choose among authorities by name alone, so no two of a cluster's share one.
        let unique = crate::digest::short_digest(&key.public_key_pem());
        let mut params = params(&format!("{name} CA {unique}"), Vec::new(), now, now + lifetime_seconds)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        Ok(Self::from_issued(params.self_signed(&key)?, &key))
    }

    pub fn issue(
        &self,
        subject: &str,
        names: &[String],
        now: i64,
        lifetime_seconds: i64,
    ) -> Result<Self, rcgen::Error> {
        let issuer_key = KeyPair::from_pem(&String::from_utf8_lossy(&self.key_pem))?;
        let issuer = Issuer::from_ca_cert_der(&self.leaf().der, issuer_key)?;
        let mut params = params(subject, names.to_vec(), now, self.leaf().expires_at.min(now + lifetime_seconds))?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok(Self::from_issued(params.signed_by(&key, &issuer)?, &key))
    }

    fn from_issued(issued: rcgen::Certificate, key: &KeyPair) -> Self {
        let certificate = Certificate::new(issued.into()).expect("a certificate that we made is well formed");
        Self { chain: Certificates(vec![certificate]), key_pem: key.serialize_pem().into_bytes() }
    }
}

fn params(subject: &str, names: Vec<String>, now: i64, expires_at: i64) -> Result<CertificateParams, rcgen::Error> {
    let date = |seconds: i64| {
        let seconds = u64::try_from(seconds).map_err(|_| rcgen::Error::Time)?;
        Ok::<_, rcgen::Error>(rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(seconds))
    };
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, subject);
    (params.not_before, params.not_after) = (date(now - SKEW_SECONDS)?, date(expires_at)?);
    Ok(params)
}
