use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const DAY_SECONDS: i32 = 24 * 60 * 60;

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "self.certificateLifetimeSeconds <= self.caLifetimeSeconds",
        "message": "a certificate cannot outlive its authority: raise caLifetimeSeconds",
    },
]))]
pub struct Tls {
    /// A Secret with `tls.crt`, `tls.key` and `ca.crt`, used in place of the operator's own authority. The certificate
    /// must name `*.NAME-peers.NAMESPACE.svc` and allow both server and client authentication.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub secret_name: Option<String>,
    /// The lifetime of a certificate that the operator issues. It is renewed after two thirds of it.
    #[schemars(range(min = 60))]
    pub certificate_lifetime_seconds: i32,
    /// The lifetime of the operator's authority. It is replaced after two thirds of it.
    #[schemars(range(min = 120))]
    pub ca_lifetime_seconds: i32,
    /// Further DNS names and IP addresses for the certificate that the operator issues.
    #[schemars(length(max = 64), inner(length(min = 1, max = 253)))]
    pub extra_names: Vec<String>,
    /// TLS between clients and members.
    pub clients: ClientTls,
}

impl Default for Tls {
    fn default() -> Self {
        Self {
            secret_name: None,
            certificate_lifetime_seconds: 90 * DAY_SECONDS,
            ca_lifetime_seconds: 3650 * DAY_SECONDS,
            extra_names: Vec::new(),
            clients: ClientTls::default(),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClientTls {
    /// `Optional` adds TLS on port 2281, and `Required` also closes port 2181.
    pub mode: ClientTlsMode,
    /// A Secret with the `tls.crt` and `tls.key` shown to clients. Without it, the members' own certificate.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub secret_name: Option<String>,
    /// A Secret whose `ca.crt` signs clients' certificates, which then give `x509` identities.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub ca_secret_name: Option<String>,
    /// How long a new authority is published in the ConfigMap `NAME-ca` before clients are shown a certificate from it.
    #[schemars(range(min = 0))]
    pub trust_delay_seconds: i32,
}

impl Default for ClientTls {
    fn default() -> Self {
        Self { mode: ClientTlsMode::Disabled, secret_name: None, ca_secret_name: None, trust_delay_seconds: 3600 }
    }
}

// Not `Off`, which YAML 1.1 reads as a boolean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, Serialize)]
pub enum ClientTlsMode {
    Disabled,
    Optional,
    Required,
}
