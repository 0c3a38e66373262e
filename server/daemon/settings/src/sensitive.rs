//! Which settings affect security. Such a setting is never guessed, and never dropped with only a warning.
//!
//! Keys are as `zoo.cfg` spells them. One that ends in a dot matches every key with that prefix.

/// Protections that only a server has. A flag that sets one cannot be meant for a client on the same machine.
const REQUIREMENTS: &[&str] = &[
    "sessionRequireClientSASLAuth",
    "enforce.auth.",
    "authProvider.",
    "secureClientPort",
    "sslQuorum",
    "ssl.quorum.",
    "quorum.auth.",
    "admin.forceHttps",
    "admin.needClientAuth",
    "audit.enable",
    "quorate.tls.",
];

/// Without one of these, too, a member may be more open than it was meant to be.
const OTHER_PROTECTIONS: &[&str] = &[
    "java.security.auth.login.config",
    "sasl.serverconfig",
    "quorate.kerberos.",
    "ensembleAuthName",
    "ssl.",
    "clientPortAddress",
    "secureClientPortAddress",
    "admin.serverAddress",
    "metricsProvider.httpHost",
    "quorate.audit",
    "quorate.bridge.",
    "DigestAuthenticationProvider.digestAlg",
];

/// Features that are on by default, so that `false` is the protective value.
const ENABLED_BY_DEFAULT: &[&str] = &[
    "admin.enableServer",
    "admin.snapshot.enabled",
    "quorate.console.enabled",
    "DigestAuthenticationProvider.enabled",
];

/// Without one of these, a member is only stricter.
const GRANTS: &[&str] = &[
    "skipACL",
    "superUser",
    "superUser.",
    "DigestAuthenticationProvider.superDigest",
    "X509AuthenticationProvider.superUser",
    "allowSaslFailedClients",
    "security.auth_to_local",
    "kerberos.removeHostFromPrincipal",
    "kerberos.removeRealmFromPrincipal",
    "client.portUnification",
    "admin.portUnification",
    "reconfigEnabled",
    "quorate.metrics.tokenFile",
];

pub(crate) fn is_among(key: &str, patterns: &[&str]) -> bool {
    patterns.iter().any(|pattern| key == *pattern || (pattern.ends_with('.') && key.starts_with(pattern)))
}

pub(crate) fn is_requirement(key: &str) -> bool {
    is_among(key, REQUIREMENTS)
}

pub(crate) fn is_security(key: &str) -> bool {
    [REQUIREMENTS, OTHER_PROTECTIONS, ENABLED_BY_DEFAULT, GRANTS].iter().any(|patterns| is_among(key, patterns))
}

/// Whether a member would be more open without this line.
pub(crate) fn protects(key: &str, value: &str) -> bool {
    let is_off = ["false", "no", "none", "off"].iter().any(|off| value.eq_ignore_ascii_case(off));
    match is_among(key, ENABLED_BY_DEFAULT) {
        true => is_off,
        false => !is_off && !value.is_empty() && (is_requirement(key) || is_among(key, OTHER_PROTECTIONS)),
    }
}

/// The security settings that `text` seems to give as `-D` flags, however it is quoted or joined. A word processor
/// turns the hyphen into a dash.
pub(crate) fn mentioned(text: &str) -> impl Iterator<Item = &str> {
    let after_prefixes = ["-D", "–D", "—D"].into_iter().flat_map(|mark| text.split(mark).skip(1));
    after_prefixes.filter_map(|rest| {
        let name = rest.split(|c: char| !c.is_alphanumeric() && !matches!(c, '.' | '_' | '-')).next()?;
        crate::properties::key_of_property(name).filter(|key| is_security(key))
    })
}
