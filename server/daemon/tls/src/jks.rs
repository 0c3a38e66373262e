//! Java's original key store.
//!
//! The crates for this format allocate by lengths that they have not checked, so that a damaged
//! file would end a running member when it reloads.

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN, digest};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use x509_parser::der_parser::parse_der;

use crate::store::Contents;

pub(crate) const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];

const VERSION: u32 = 2;
const PRIVATE_KEY: u32 = 1;
const TRUSTED_CERTIFICATE: u32 = 2;

pub(crate) fn open(bytes: &[u8], password: &str) -> Result<Contents, String> {
    const DAMAGED: &str = "is a damaged or unfinished JKS store";
    let password: Vec<u8> = password.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let (body, checksum) = bytes.split_last_chunk::<SHA1_OUTPUT_LEN>().ok_or(DAMAGED)?;
    let (protected_key, mut contents) = parse(body).ok_or(DAMAGED)?;

    // Like Java, we read a store's certificates unchecked when no password is given.
    if !password.is_empty() && sha1(&[&password, b"Mighty Aphrodite", body]) != checksum {
        return Err("does not open: the password is wrong, or the file is damaged".into());
    }
    contents.key = protected_key.and_then(|key| unprotect(key, &password));
    Ok(contents)
}

/// The first key, still protected, and the certificates.
fn parse(body: &[u8]) -> Option<(Option<&[u8]>, Contents)> {
    let mut reader = Reader(body.strip_prefix(&MAGIC)?);
    let mut first_key = None;
    let mut contents = Contents::default();
    if reader.number()? != VERSION {
        return None;
    }
    for _ in 0..reader.number()? {
        let kind = reader.number()?;
        let _alias = reader.text()?;
        let _created_ms = reader.take(8)?;
        match kind {
            PRIVATE_KEY => {
                let key = reader.blob()?;
                let chain: Vec<_> = (0..reader.number()?).map(|_| reader.certificate()).collect::<Option<_>>()?;
                if first_key.is_none() {
                    (first_key, contents.chain) = (Some(key), chain);
                }
            }
            TRUSTED_CERTIFICATE => contents.trusted.push(reader.certificate()?),
            _ => return None,
        }
    }
    reader.0.is_empty().then_some((first_key, contents))
}

/// Undoes Sun's key protection: a salt, the key under a chain of SHA-1 blocks, and a checksum.
fn unprotect(key_info: &[u8], password: &[u8]) -> Option<PrivateKeyDer<'static>> {
    let (_, key_info) = parse_der(key_info).ok()?;
    let protected = key_info.as_sequence().ok()?.get(1)?.as_slice().ok()?;
    let (salt, rest) = protected.split_first_chunk::<SHA1_OUTPUT_LEN>()?;
    let (encrypted, checksum) = rest.split_last_chunk::<SHA1_OUTPUT_LEN>()?;

    let mut key = Vec::with_capacity(encrypted.len());
    let mut pad = salt.to_vec();
    for block in encrypted.chunks(SHA1_OUTPUT_LEN) {
        pad = sha1(&[password, &pad]);
        key.extend(block.iter().zip(&pad).map(|(byte, pad)| byte ^ pad));
    }
    (sha1(&[password, &key]) == checksum).then(|| PrivateKeyDer::Pkcs8(key.into()))
}

fn sha1(parts: &[&[u8]]) -> Vec<u8> {
    digest(&SHA1_FOR_LEGACY_USE_ONLY, &parts.concat()).as_ref().to_vec()
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn number(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.take(4)?.try_into().ok()?))
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let length = u16::from_be_bytes(self.take(2)?.try_into().ok()?);
        self.take(length.into())
    }

    fn blob(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.take(length as usize)
    }

    fn certificate(&mut self) -> Option<CertificateDer<'static>> {
        let _type = self.text()?;
        Some(self.blob()?.to_vec().into())
    }
}
