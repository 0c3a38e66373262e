//! Reads key stores and trust stores.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use p12_keystore::Pkcs12Archive;
use pkcs8::EncryptedPrivateKeyInfoRef;
use quorate_settings::{Password, Store, StoreFormat, TlsSettings};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::{Error, jks};

const MAX_FILE_BYTES: u64 = 4 << 20;

/// What a store holds, whatever its format.
#[derive(Default)]
pub(crate) struct Contents {
    /// The first key.
    pub key: Option<PrivateKeyDer<'static>>,
    /// The certificates from which the key's chain is made.
    pub chain: Vec<CertificateDer<'static>>,
    /// The certificates that count when this is a trust store.
    pub trusted: Vec<CertificateDer<'static>>,
}

/// The bytes of every file that the settings name.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Files(BTreeMap<PathBuf, Vec<u8>>);

impl Files {
    pub fn read(settings: &TlsSettings) -> Result<Self, Error> {
        let mut paths = Vec::from_iter(&settings.key_file);
        for store in [&settings.key_store].into_iter().chain(&settings.trust_store) {
            paths.push(&store.path);
            if let Password::File(path) = &store.password {
                paths.push(path);
            }
        }
        paths.into_iter().map(|path| Ok((path.clone(), read_file(path)?))).collect::<Result<_, _>>().map(Self)
    }

    pub fn open(&self, store: &Store) -> Result<Contents, Error> {
        let password = match &store.password {
            Password::Given(secret) => secret.expose(),
            Password::File(path) => str::from_utf8(without_bom(&self.0[path]))
                .map_err(|_| Error::file(path, "is not UTF-8; save the password as UTF-8"))?
                .trim_end_matches(['\r', '\n']),
        };
        let bytes = &self.0[&store.path];
        match store.format {
            StoreFormat::Pem => open_pem(bytes, password),
            StoreFormat::Java if bytes.starts_with(&jks::MAGIC) => jks::open(bytes, password),
            StoreFormat::Java => open_pkcs12(bytes, password),
        }
        .map_err(|problem| Error::file(&store.path, problem))
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::file(path, format!("cannot be read: {error}")))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(Error::file(path, "is larger than 4 MiB, the limit for a key store or trust store"));
    }
    Ok(bytes)
}

fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

fn open_pem(bytes: &[u8], password: &str) -> Result<Contents, String> {
    // The parser's own message may quote the file, which holds a key.
    let sections = pem::parse_many(bytes).map_err(|_| "is damaged: a PEM section cannot be decoded")?;
    if String::from_utf8_lossy(bytes).matches("-----BEGIN").count() != sections.len() {
        return Err("is cut short: a PEM section has no END line".into());
    }

    let mut contents = Contents::default();
    for section in sections {
        let der = section.contents().to_vec();
        let key = match section.tag() {
            "CERTIFICATE" => {
                contents.chain.push(der.into());
                continue;
            }
            _ if section.headers().get("DEK-Info").is_some() => {
                return Err("has a key in OpenSSL's old encrypted form; convert it with openssl pkcs8 -topk8".into());
            }
            "PRIVATE KEY" => PrivateKeyDer::Pkcs8(der.into()),
            "RSA PRIVATE KEY" => PrivateKeyDer::Pkcs1(der.into()),
            "EC PRIVATE KEY" => PrivateKeyDer::Sec1(der.into()),
            "ENCRYPTED PRIVATE KEY" => {
                let key = EncryptedPrivateKeyInfoRef::try_from(der.as_slice())
                    .map_err(|_| "has a key under an unknown cipher; convert it with openssl pkcs8 -topk8 -v2 aes256")?
                    .decrypt(password)
                    .map_err(|_| "has a key that the password does not open; check the keyStore.password setting")?;
                PrivateKeyDer::Pkcs8(key.as_bytes().to_vec().into())
            }
            _ => continue,
        };
        contents.key.get_or_insert(key);
    }
    contents.trusted.clone_from(&contents.chain);
    Ok(contents)
}

fn open_pkcs12(bytes: &[u8], password: &str) -> Result<Contents, String> {
    let archive = Pkcs12Archive::from_pkcs12(bytes, password).map_err(|error| match error {
        p12_keystore::error::Error::MacError(_) => {
            "does not open: the password is wrong, or the file is damaged".into()
        }
        error => format!("is not a whole JKS or PKCS12 store ({error}); if it is PEM, set its type to PEM"),
    })?;
    let der = |bag: &p12_keystore::CertificateBag| CertificateDer::from(bag.cert.as_der().to_vec());
    // Apache trusts only the entries that `keytool` marked, and never a key's chain. A store without
    // keys can only be meant as a list of authorities, marked or not.
    let trusted = archive.certs.iter().filter(|bag| bag.trusted || archive.keys.is_empty());
    Ok(Contents {
        key: archive.keys.first().map(|bag| PrivateKeyDer::Pkcs8(bag.key.as_der().to_vec().into())),
        chain: archive.certs.iter().map(der).collect(),
        trusted: trusted.map(der).collect(),
    })
}
