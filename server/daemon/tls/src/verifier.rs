//! Decides whether the other side is trusted.
//!
//! webpki verifies all that it can. It refuses three things that Java takes and that ensembles
//! rely on: version 1 certificates, an authority's own certificate used as a leaf, and a host
//! name that stands only in the common name.

use quorate_settings::{ClientAuth, TlsSettings};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, Error, RootCertStore, SignatureScheme};
use webpki::{EndEntityCert, KeyUsage};
use x509_parser::prelude::{X509Certificate, X509Version};

use crate::{certificate, version1};

#[derive(Clone, Debug)]
pub(crate) struct Verifier {
    roots: RootCertStore,
    /// The same as `roots`, whole.
    trusted: Vec<CertificateDer<'static>>,
    subjects: Vec<DistinguishedName>,
    algorithms: WebPkiSupportedAlgorithms,
    client_auth: ClientAuth,
    verify_hostname: bool,
}

impl Verifier {
    pub fn new(
        settings: &TlsSettings,
        roots: RootCertStore,
        trusted: Vec<CertificateDer<'static>>,
        algorithms: WebPkiSupportedAlgorithms,
    ) -> Self {
        let TlsSettings { client_auth, verify_hostname, .. } = *settings;
        Self { subjects: roots.subjects(), roots, trusted, algorithms, client_auth, verify_hostname }
    }

    /// Also admits a client that presents no certificate.
    pub fn optional(&self) -> Self {
        Self { client_auth: ClientAuth::Want, ..self.clone() }
    }

    fn verify_chain(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
        usage: KeyUsage,
    ) -> Result<(), CertificateError> {
        let parsed = certificate::parse(leaf)?;
        if self.trusted.contains(leaf) {
            return version1::check_validity(&parsed, now);
        }
        if parsed.version() == X509Version::V1 {
            return version1::verify_chain(parsed, intermediates, &self.trusted, now, self.algorithms.all);
        }
        let leaf = EndEntityCert::try_from(leaf).map_err(certificate_error)?;
        let path = leaf.verify_for_usage(self.algorithms.all, &self.roots.roots, intermediates, now, usage, None, None);
        path.map(drop).map_err(certificate_error)
    }

    fn verify_tls12(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let (_, algorithms) = self
            .algorithms
            .mapping
            .iter()
            .find(|(scheme, _)| *scheme == signed.scheme)
            .ok_or(CertificateError::BadSignature)?;
        if version1::is_signed_by(&certificate::parse(leaf)?, message, signed.signature(), algorithms) {
            Ok(HandshakeSignatureValid::assertion())
        } else {
            Err(CertificateError::BadSignature.into())
        }
    }

    fn verify_tls13(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = SubjectPublicKeyInfoDer::from(certificate::parse(leaf)?.tbs_certificate.subject_pki.raw);
        rustls::crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }
}

/// The reason decides which alert the other side gets, and so what its user reads.
fn certificate_error(error: webpki::Error) -> CertificateError {
    match error {
        webpki::Error::UnknownIssuer => CertificateError::UnknownIssuer,
        webpki::Error::CertExpired { .. } => CertificateError::Expired,
        webpki::Error::CertNotValidYet { .. } => CertificateError::NotValidYet,
        webpki::Error::InvalidSignatureForPublicKey => CertificateError::BadSignature,
        webpki::Error::RequiredEkuNotFoundContext(_) => CertificateError::InvalidPurpose,
        error => CertificateError::Other(rustls::OtherError(std::sync::Arc::new(error))),
    }
}

fn verify_name(leaf: &CertificateDer, name: &ServerName) -> Result<(), Error> {
    let parsed = certificate::parse(leaf)?;
    if matches!(parsed.subject_alternative_name(), Ok(None)) {
        return if common_name_matches(&parsed, name) { Ok(()) } else { Err(CertificateError::NotValidForName.into()) };
    }
    rustls::client::verify_server_name(&ParsedCertificate::try_from(leaf)?, name)
}

fn common_name_matches(leaf: &X509Certificate, name: &ServerName) -> bool {
    let common_name = leaf.subject().iter_common_name().last().and_then(|name| certificate::text(name.attr_value()));
    let Some(common_name) = common_name else { return false };
    let host = name.to_str();
    let host = host.trim_end_matches('.');
    match (common_name.strip_prefix("*."), name) {
        (Some(domain), ServerName::DnsName(_)) => {
            host.split_once('.').is_some_and(|(_, parent)| parent.eq_ignore_ascii_case(domain))
        }
        _ => host.eq_ignore_ascii_case(&common_name),
    }
}

impl ClientCertVerifier for Verifier {
    fn offer_client_auth(&self) -> bool {
        self.client_auth != ClientAuth::None
    }

    fn client_auth_mandatory(&self) -> bool {
        self.client_auth == ClientAuth::Need
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.subjects
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.verify_chain(leaf, intermediates, now, KeyUsage::client_auth())?;
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verify_tls12(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verify_tls13(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.verify_chain(leaf, intermediates, now, KeyUsage::server_auth())?;
        if self.verify_hostname {
            verify_name(leaf, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verify_tls12(message, leaf, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.verify_tls13(message, leaf, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
