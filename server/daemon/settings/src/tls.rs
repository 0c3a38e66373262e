//! Where certificates and keys are, and what a handshake requires. The files are read elsewhere.

use std::path::PathBuf;

use crate::properties::Properties;
use crate::{Error, Secret};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsSettings {
    /// Our certificate chain and, unless `key_file` is set, its key.
    pub key_store: Store,
    /// A PEM file with the key.
    pub key_file: Option<PathBuf>,
    /// The certificates that we trust. Absent only if no client's certificate is asked for.
    pub trust_store: Option<Store>,
    pub client_auth: ClientAuth,
    /// Whether a server that we dial must have a certificate for the name that we dialled.
    pub verify_hostname: bool,
    pub versions: Vec<TlsVersion>,
    /// IANA names. Empty means all that we have.
    pub cipher_suites: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Store {
    pub path: PathBuf,
    pub format: StoreFormat,
    pub password: Password,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreFormat {
    Pem,
    /// JKS or PKCS12. Java opens either under either name, and `keytool` has long written PKCS12
    /// into files that people call `.jks`.
    Java,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Password {
    Given(Secret),
    /// Read anew whenever the store is.
    File(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    Need,
    Want,
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TlsVersion {
    Tls12,
    Tls13,
}

impl Store {
    pub fn pem(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), format: StoreFormat::Pem, password: Password::Given(Secret::new("")) }
    }

    fn read(properties: &mut Properties, prefix: &str) -> Result<Option<Self>, Error> {
        use StoreFormat::{Java, Pem};
        let path = properties.path(&format!("{prefix}.location"));
        let format = properties.choice(&format!("{prefix}.type"), &[("PEM", Pem), ("PKCS12", Java), ("JKS", Java)])?;
        let given = Secret::new(properties.text(&format!("{prefix}.password")).unwrap_or_default());
        let password =
            properties.path(&format!("{prefix}.passwordPath")).map_or(Password::Given(given), Password::File);

        let Some(path) = path else { return Ok(None) };
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let format = match (format, extension.as_str()) {
            (Some(format), _) => format,
            (None, "pem" | "crt") => Pem,
            (None, "jks" | "p12" | "pfx") => Java,
            (None, _) => {
                return Err(properties.error(format!(
                    "the name in {prefix}.location does not tell its type; set {prefix}.type to PEM, PKCS12 or JKS"
                )));
            }
        };
        Ok(Some(Self { path, format, password }))
    }
}

impl TlsSettings {
    /// Mutual TLS from three PEM files.
    pub fn mutual(certificate: impl Into<PathBuf>, key: impl Into<PathBuf>, ca: impl Into<PathBuf>) -> Self {
        Self {
            key_store: Store::pem(certificate),
            key_file: Some(key.into()),
            trust_store: Some(Store::pem(ca)),
            client_auth: ClientAuth::Need,
            verify_hostname: true,
            versions: vec![TlsVersion::Tls12, TlsVersion::Tls13],
            cipher_suites: Vec::new(),
        }
    }

    /// `quorate.tls.*`.
    pub(crate) fn read_own(properties: &mut Properties) -> Result<Option<Self>, Error> {
        match ["certificate", "key", "ca"].map(|name| properties.path(&format!("quorate.tls.{name}"))) {
            [Some(certificate), Some(key), Some(ca)] => Ok(Some(Self::mutual(certificate, key, ca))),
            [None, None, None] => Ok(None),
            _ => Err(properties
                .error("quorate.tls.certificate, quorate.tls.key and quorate.tls.ca go together; set all three")),
        }
    }
}

/// The settings under `ssl.` or `ssl.quorum.`, which need be complete only if something uses them.
pub(crate) struct ApacheTls {
    prefix: &'static str,
    settings: Option<TlsSettings>,
    /// A check that was asked for and that we cannot make.
    refusal: Option<Error>,
}

impl ApacheTls {
    pub fn read(properties: &mut Properties, prefix: &'static str) -> Result<Self, Error> {
        let key = |name: &str| format!("{prefix}.{name}");
        let key_store = Store::read(properties, &key("keyStore"))?;
        let key_file = properties.path(&key("keyStore.keyLocation"));
        let trust_store = Store::read(properties, &key("trustStore"))?;
        let modes = [("need", ClientAuth::Need), ("want", ClientAuth::Want), ("none", ClientAuth::None)];
        let client_auth = properties.choice(&key("clientAuth"), &modes)?.unwrap_or(ClientAuth::Need);
        let verify_hostname = properties.flag(&key("hostnameVerification"), true)?;
        let versions = read_versions(properties, prefix)?;
        let cipher_suites = properties
            .take(&key("ciphersuites"))
            .map(|entry| entry.list().map(String::from).collect())
            .unwrap_or_default();

        let mut refusal = None;
        for (name, check) in [
            ("crl", "certificates be checked for revocation"),
            ("ocsp", "certificates be checked for revocation"),
            ("clientHostnameVerification", "a caller's certificate match the name of its address"),
        ] {
            if let Some(entry) = properties.enabled(&key(name))? {
                refusal = Some(entry.error(format!(
                    "asks that {check}, which quorate cannot do; set it to false if you can do without"
                )));
            }
        }
        if let Some(entry) = properties.take(&key("context.supplier.class")) {
            refusal =
                Some(entry.error(format!("names Java code, which cannot run here; set {prefix}.keyStore.location")));
        }
        for (name, instead) in [
            ("com.sun.net.ssl.checkRevocation", "quorate cannot check for revocation".into()),
            ("jdk.tls.server.protocols", format!("use {prefix}.enabledProtocols")),
            ("jdk.tls.server.cipherSuites", format!("use {prefix}.ciphersuites")),
        ] {
            if let Some(entry) = properties.jvm_property(name).filter(|entry| !matches!(&*entry.value, "" | "false")) {
                refusal =
                    Some(entry.error(format!("restricts the TLS of a JVM, and there is none; remove it: {instead}")));
            }
        }

        let settings = key_store.map(|key_store| TlsSettings {
            key_store,
            key_file,
            trust_store,
            client_auth,
            verify_hostname,
            versions,
            cipher_suites,
        });
        Ok(Self { prefix, settings, refusal })
    }

    /// The settings, for the feature that the key `user` turns on.
    pub fn require(&self, properties: &Properties, user: &str) -> Result<TlsSettings, Error> {
        let prefix = self.prefix;
        if let Some(refusal) = &self.refusal {
            return Err(refusal.clone());
        }
        let Some(settings) = &self.settings else {
            return Err(properties.error(format!("{user} needs a certificate; set {prefix}.keyStore.location")));
        };
        // Java would fall back on the public authorities, and so let in anyone who buys a certificate.
        let members_dial = ["ssl.quorum", crate::bridge::TLS_PREFIX].contains(&prefix);
        if settings.trust_store.is_none() && (members_dial || settings.client_auth != ClientAuth::None) {
            let alternative = if members_dial { "" } else { ", or ssl.clientAuth=none" };
            return Err(properties
                .error(format!("{user} needs to know whom to trust; set {prefix}.trustStore.location{alternative}")));
        }
        Ok(settings.clone())
    }
}

fn read_versions(properties: &mut Properties, prefix: &str) -> Result<Vec<TlsVersion>, Error> {
    let highest = properties.take(&format!("{prefix}.protocol"));
    if let Some(entry) = properties.take(&format!("{prefix}.enabledProtocols")) {
        let mut versions = Vec::new();
        for name in entry.list() {
            match name {
                "TLSv1.2" => versions.push(TlsVersion::Tls12),
                "TLSv1.3" => versions.push(TlsVersion::Tls13),
                _ => properties.warn(&entry, format!("lists {}, which is never offered", crate::printable(name))),
            }
        }
        return if versions.is_empty() { Err(entry.invalid("TLSv1.2, TLSv1.3 or both")) } else { Ok(versions) };
    }
    match highest {
        Some(entry) if entry.value == "TLSv1.2" => Ok(vec![TlsVersion::Tls12]),
        Some(entry) if !matches!(entry.value.as_str(), "TLS" | "TLSv1.3") => Err(entry.invalid("TLSv1.2 or TLSv1.3")),
        _ => Ok(vec![TlsVersion::Tls12, TlsVersion::Tls13]),
    }
}
