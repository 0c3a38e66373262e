//! Who may connect, and who is above the ACLs.

use std::collections::BTreeMap;
use std::path::Path;

use crate::properties::Properties;
use crate::{Environment, Error, Kerberos, Secret, jaas, printable};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Security {
    pub skip_acl: bool,
    /// `DigestAuthenticationProvider.superDigest`: `user:base64(sha1(user:password))`.
    pub super_digest: Option<Secret>,
    /// `superUser` and `superUser.*`: SASL names.
    pub sasl_superusers: Vec<String>,
    /// `X509AuthenticationProvider.superUser`: a subject in RFC 2253 form.
    pub x509_superuser: Option<String>,
    /// Whether an `authProvider.N` makes `sasl` a scheme that ACLs may use.
    pub sasl_scheme: bool,
    /// Whether `x509` is such a scheme: through an `authProvider.N`, or through TLS for clients.
    pub x509_scheme: bool,
    /// Passwords by user, if the JAAS file has a section for the server.
    pub sasl_users: Option<BTreeMap<String, Secret>>,
    pub kerberos: Option<Kerberos>,
    /// `sessionRequireClientSASLAuth`, which also makes `required_schemes` just `sasl`.
    pub require_sasl: bool,
    pub allow_sasl_failed_clients: bool,
    /// `enforce.auth.schemes`, if enforced: a connection needs an identity in one of these.
    pub required_schemes: Vec<String>,
    /// `ensembleAuthName`, if an `authProvider.N` turns the `ensemble` scheme on.
    pub ensemble_names: Option<Vec<String>>,
}

impl Security {
    pub(crate) fn read(
        properties: &mut Properties,
        has_client_tls: bool,
        environment: &Environment,
    ) -> Result<Self, Error> {
        let ensemble_names: Vec<_> = properties
            .take("ensembleAuthName")
            .map(|entry| entry.list().map(String::from).collect())
            .unwrap_or_default();
        let mut sasl_superusers = Vec::from_iter(properties.text("superUser"));
        let numbered = properties.take_prefixed("superUser.").into_iter().map(|(_, entry)| entry.value);
        sasl_superusers.extend(numbered.filter(|name| !name.is_empty()));

        let (sasl_users, login) = read_jaas(properties)?.map(|section| (section.users, section.kerberos)).unzip();
        let mut security = Self {
            skip_acl: read_skip_acl(properties),
            super_digest: read_super_digest(properties)?,
            sasl_superusers,
            x509_superuser: properties.text("X509AuthenticationProvider.superUser"),
            sasl_scheme: false,
            x509_scheme: has_client_tls,
            sasl_users,
            kerberos: Kerberos::read(properties, login.flatten(), environment)?,
            require_sasl: properties.flag("sessionRequireClientSASLAuth", false)?,
            allow_sasl_failed_clients: properties.flag("allowSaslFailedClients", false)?,
            required_schemes: Vec::new(),
            ensemble_names: None,
        };

        for (_, entry) in properties.take_prefixed("authProvider.") {
            match entry.value.strip_prefix("org.apache.zookeeper.server.auth.") {
                Some("SASLAuthenticationProvider") => security.sasl_scheme = true,
                Some("X509AuthenticationProvider") => security.x509_scheme = true,
                Some("EnsembleAuthenticationProvider") => security.ensemble_names = Some(ensemble_names.clone()),
                Some("DigestAuthenticationProvider" | "IPAuthenticationProvider") => {}
                _ if entry.value.is_empty() => {}
                _ => {
                    return Err(entry.error(format!(
                        "names {}, a custom provider whose checks cannot run here; \
                         remove it once your ACLs use digest, sasl, x509 or ip",
                        printable(&entry.value)
                    )));
                }
            }
        }
        security.required_schemes = security.read_required_schemes(properties)?;
        Ok(security)
    }

    fn read_required_schemes(&self, properties: &mut Properties) -> Result<Vec<String>, Error> {
        let enabled = properties.enabled("enforce.auth.enabled")?;
        let schemes = properties.take("enforce.auth.schemes").filter(|entry| entry.list().next().is_some());
        let required: Vec<String> = match (enabled, schemes) {
            _ if self.require_sasl => vec!["sasl".into()],
            (None, None) => Vec::new(),
            (None, Some(schemes)) => {
                properties.warn(&schemes, "has no effect without enforce.auth.enabled=true");
                Vec::new()
            }
            (Some(enabled), None) => {
                return Err(
                    enabled.error("needs the schemes to enforce; write enforce.auth.schemes=digest or the like")
                );
            }
            (Some(_), Some(schemes)) => {
                if !schemes.list().all(|scheme| matches!(scheme, "digest" | "sasl" | "x509" | "ip")) {
                    return Err(schemes.invalid("digest, sasl, x509 or ip, with commas between"));
                }
                schemes.list().map(String::from).collect()
            }
        };
        if required == ["sasl"] && self.sasl_users.is_none() && self.kerberos.is_none() {
            return Err(properties.error(
                "clients must use SASL, but no user could; name a JAAS file with a Server section \
                 in -Djava.security.auth.login.config",
            ));
        }
        Ok(required)
    }
}

fn read_skip_acl(properties: &mut Properties) -> bool {
    let Some(entry) = properties.take("skipACL") else { return false };
    if !matches!(entry.value.as_str(), "yes" | "no" | "false") {
        properties.warn(&entry, "is ignored: only the value yes turns ACLs off");
    }
    entry.value == "yes"
}

fn read_super_digest(properties: &mut Properties) -> Result<Option<Secret>, Error> {
    const SHA1_BASE64_LENGTH: usize = 28;
    let Some(entry) = properties.take("DigestAuthenticationProvider.superDigest") else { return Ok(None) };
    let is_digest = |(_, hash): (_, &str)| hash.len() == SHA1_BASE64_LENGTH && hash.ends_with('=');
    if !entry.value.split_once(':').is_some_and(is_digest) {
        properties.warn(&entry, "can match no password; write user:HASH, where HASH is base64(sha1(user:password))");
    }
    Ok(Some(Secret::new(entry.value)))
}

fn read_jaas(properties: &mut Properties) -> Result<Option<jaas::Section>, Error> {
    let section = properties.text("sasl.serverconfig").unwrap_or_else(|| "Server".into());
    let Some(entry) = properties.take("java.security.auth.login.config") else { return Ok(None) };
    // Java takes a URL too, and a leading `=` to mean "this file only".
    let location = entry.value.trim_start_matches('=');
    let path = Path::new(location.strip_prefix("file:").unwrap_or(location));
    let text = crate::source::read_text(path)
        .map_err(|error| entry.error(format!("names {}, which cannot be read: {error}", printable(location))))?;
    jaas::read_section(path, &text, &section, properties.system_properties())
}
