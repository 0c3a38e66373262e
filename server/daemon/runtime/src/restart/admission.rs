//! The settings that are checked only when a client connects or logs in. A restart that changes them must not keep a
//! connection that the old ones let in: a revoked password or a closed port would stay usable.

use quorate_settings::{ClientAuth, Endpoint, Secret, Settings, TlsVersion};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// The keys that turn a Kerberos principal into the name that ACLs see, or say which tickets count.
const KERBEROS_KEYS: [&str; 3] = ["security.auth_to_local", "kerberos.remove", "java.security.krb5."];

/// Each field is only compared. If a release describes the same settings otherwise, those clients reconnect once.
#[derive(Serialize, Deserialize)]
pub struct Admission {
    plain: String,
    tls: String,
    credentials: String,
}

impl Admission {
    pub fn of(settings: &Settings) -> Self {
        let Settings { clients, security, given, .. } = settings;
        let port = |endpoint: &Option<Endpoint>| endpoint.as_ref().map(ToString::to_string);
        let tls = clients.tls.as_ref().map(|tls| {
            json!([
                port(&clients.secure),
                port(&clients.plain).filter(|_| clients.port_unification),
                tls.trust_store.as_ref().map(|store| store.path.to_string_lossy()),
                (tls.client_auth == ClientAuth::Need, tls.client_auth == ClientAuth::Want),
                (tls.versions.contains(&TlsVersion::Tls12), tls.versions.contains(&TlsVersion::Tls13)),
                tls.cipher_suites,
            ])
        });
        let users = security.sasl_users.iter().flatten().map(|(name, password)| (name, password.expose()));
        let kerberos = given.iter().filter(|it| KERBEROS_KEYS.iter().any(|key| it.key.contains(key)));
        let credentials = json!([
            security.super_digest.as_ref().map(Secret::expose),
            security.sasl_superusers,
            security.x509_superuser,
            users.collect::<Vec<_>>(),
            security.kerberos.as_ref().map(|kerberos| kerberos.keytab.to_string_lossy()),
            kerberos.map(|it| (&it.key, &it.value)).collect::<Vec<_>>(),
        ]);
        let plain = json!(port(&clients.plain)).to_string();
        Self { plain, tls: json!(tls).to_string(), credentials: credentials.to_string() }
    }

    pub fn still_admits(&self, before: &Self, is_tls: bool, has_credentials: bool) -> bool {
        let is_same_port = if is_tls { self.tls == before.tls } else { self.plain == before.plain };
        is_same_port && (!has_credentials || self.credentials == before.credentials)
    }
}
