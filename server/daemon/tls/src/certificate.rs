//! What a certificate says of itself.

use ring::digest::{SHA256, digest};
use rustls::CertificateError;
use rustls::pki_types::CertificateDer;
use x509_parser::asn1_rs::{Any, Tag, ToDer};
use x509_parser::prelude::{AttributeTypeAndValue, FromDer, X509Certificate, X509Name};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CertificateInfo {
    /// SHA-256 of the DER form, in lowercase hexadecimal.
    pub fingerprint: String,
    /// In RFC 2253 form.
    pub subject: String,
    /// Seconds since the Unix epoch.
    pub not_after: i64,
}

impl CertificateInfo {
    pub(crate) fn new(certificate: &X509Certificate) -> Self {
        Self {
            fingerprint: hex::encode(digest(&SHA256, certificate.as_raw())),
            subject: rfc2253(certificate.subject()),
            not_after: certificate.validity().not_after.timestamp(),
        }
    }
}

pub(crate) fn parse<'a>(der: &'a CertificateDer) -> Result<X509Certificate<'a>, CertificateError> {
    match X509Certificate::from_der(der) {
        Ok(([], certificate)) => Ok(certificate),
        _ => Err(CertificateError::BadEncoding),
    }
}

/// The identity that `x509` ACLs name. They compare it as a string, so it is spelled just as Java spells it.
pub fn subject(der: &CertificateDer) -> Option<String> {
    Some(rfc2253(parse(der).ok()?.subject()))
}

fn rfc2253(name: &X509Name) -> String {
    let mut parts: Vec<_> = name.iter().map(|part| part.iter().map(attribute).collect::<Vec<_>>().join("+")).collect();
    parts.reverse();
    parts.join(",")
}

fn attribute(attribute: &AttributeTypeAndValue) -> String {
    let oid = attribute.attr_type().to_id_string();
    let keyword = match oid.as_str() {
        "2.5.4.3" => Some("CN"),
        "2.5.4.6" => Some("C"),
        "2.5.4.7" => Some("L"),
        "2.5.4.8" => Some("ST"),
        "2.5.4.9" => Some("STREET"),
        "2.5.4.10" => Some("O"),
        "2.5.4.11" => Some("OU"),
        "0.9.2342.19200300.100.1.1" => Some("UID"),
        "0.9.2342.19200300.100.1.25" => Some("DC"),
        _ => None,
    };
    let value = attribute.attr_value();
    match keyword.zip(text(value)) {
        Some((keyword, text)) => format!("{keyword}={}", escape(&text)),
        None => format!("{}=#{}", keyword.unwrap_or(&oid), hex::encode(value.to_der_vec().unwrap_or_default())),
    }
}

/// Decodes without loss, or not at all: two different names must never become one identity.
pub(crate) fn text(value: &Any) -> Option<String> {
    match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::GeneralString => {
            String::from_utf8(value.data.to_vec()).ok()
        }
        Tag::TeletexString => Some(value.data.iter().copied().map(char::from).collect()),
        Tag::BmpString => match value.data.as_chunks() {
            (units, []) => char::decode_utf16(units.iter().copied().map(u16::from_be_bytes)).map(Result::ok).collect(),
            _ => None,
        },
        _ => None,
    }
}

fn escape(text: &str) -> String {
    let blanks = [' ', '\r'];
    let inner = text.len() - text.trim_start_matches(blanks).len()..text.trim_end_matches(blanks).len();
    let mut escaped = String::new();
    for (index, c) in text.char_indices() {
        match c {
            '\0' => escaped.push_str("\\00"),
            _ if ",=+<>#;\"\\".contains(c) || !inner.contains(&index) => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}
