//! Chains that end in an X.509 version 1 certificate, which `openssl x509 -req` long made by default.
//!
//! Such a leaf has no extensions, so only signature, issuer and validity can be checked. An issuer
//! with a constraint that we do not evaluate is refused.

use rustls::CertificateError;
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime};
use webpki::RawPublicKeyEntity;
use x509_parser::prelude::{ParsedExtension, X509Certificate};

use crate::certificate;

/// Bounds the signatures that an unauthenticated peer can make us check.
const MAX_INTERMEDIATES: usize = 6;

type Algorithms<'a> = &'a [&'a dyn SignatureVerificationAlgorithm];

pub(crate) fn verify_chain<'a>(
    leaf: X509Certificate<'a>,
    intermediates: &'a [CertificateDer],
    trusted: &[CertificateDer],
    now: UnixTime,
    algorithms: Algorithms,
) -> Result<(), CertificateError> {
    let anchors: Vec<_> = trusted.iter().map(certificate::parse).collect::<Result<_, _>>()?;
    let mut candidates: Vec<_> =
        intermediates.iter().take(MAX_INTERMEDIATES).map(certificate::parse).collect::<Result<_, _>>()?;

    let mut current = leaf;
    let mut intermediates_below = 0;
    loop {
        check_validity(&current, now)?;
        let issued_it = |issuer: &X509Certificate| {
            issuer.subject().as_raw() == current.issuer().as_raw()
                && is_signed_by(issuer, current.tbs_certificate.as_ref(), &current.signature_value.data, algorithms)
        };
        if anchors.iter().any(|anchor| matches!(anchor.name_constraints(), Ok(None)) && issued_it(anchor)) {
            return Ok(());
        }
        let issuer = candidates.iter().position(|issuer| may_issue(issuer, intermediates_below) && issued_it(issuer));
        current = candidates.remove(issuer.ok_or(CertificateError::UnknownIssuer)?);
        intermediates_below += 1;
    }
}

fn may_issue(issuer: &X509Certificate, intermediates_below: u32) -> bool {
    issuer.is_ca()
        && issuer.extensions().iter().all(|extension| match extension.parsed_extension() {
            ParsedExtension::BasicConstraints(constraints) => {
                constraints.path_len_constraint.is_none_or(|most| intermediates_below <= most)
            }
            ParsedExtension::KeyUsage(usage) => usage.key_cert_sign(),
            ParsedExtension::ExtendedKeyUsage(usage) => usage.any || (usage.client_auth && usage.server_auth),
            ParsedExtension::NameConstraints(_) | ParsedExtension::ParseError { .. } => false,
            _ => !extension.critical,
        })
}

pub(crate) fn check_validity(certificate: &X509Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let now = now.as_secs().cast_signed();
    match certificate.validity() {
        validity if now < validity.not_before.timestamp() => Err(CertificateError::NotValidYet),
        validity if now > validity.not_after.timestamp() => Err(CertificateError::Expired),
        _ => Ok(()),
    }
}

/// Whether `signer`'s key made `signature`, by any of `algorithms`.
pub(crate) fn is_signed_by(signer: &X509Certificate, message: &[u8], signature: &[u8], algorithms: Algorithms) -> bool {
    let key = SubjectPublicKeyInfoDer::from(signer.public_key().raw);
    RawPublicKeyEntity::try_from(&key).is_ok_and(|key| {
        algorithms.iter().any(|&algorithm| key.verify_signature(algorithm, message, signature).is_ok())
    })
}
