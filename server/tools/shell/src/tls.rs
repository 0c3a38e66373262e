//! A client's certificates.

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{CertificateError, ClientConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use zookeeper_client::TlsOptions;

/// The same certificates twice, since the client library takes no configuration of rustls's.
#[derive(Clone)]
pub struct Tls {
    pub(crate) for_sessions: TlsOptions,
    for_streams: TlsConnector,
}

#[expect(deprecated, reason = "ring is the one provider that quorate uses")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Chooses ring for every library that leaves the choice to the process.
pub fn install_crypto() {
    // It fails only when it has been done already.
    _ = provider().install_default();
}

impl Tls {
    /// `identity` is a certificate chain and its key.
    pub fn from_pem(authorities: &str, identity: Option<(String, String)>) -> anyhow::Result<Self> {
        install_crypto();
        let certificates = |pem: &str| CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect::<Vec<_>>();
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(certificates(authorities));
        ensure!(!roots.is_empty(), "the authorities' file holds no certificate in PEM form");
        let options = TlsOptions::new().with_pem_ca(authorities)?;
        let builder = ClientConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let (for_sessions, config) = match identity {
            None => (options, builder.with_no_client_auth()),
            Some((chain, key)) => {
                let parsed = PrivateKeyDer::from_pem_slice(key.as_bytes())
                    .map_err(|_| anyhow!("found no unencrypted key in PEM form; name it with --key"))?;
                let config = builder
                    .with_client_auth_cert(certificates(&chain), parsed)
                    .context("cannot use the client's certificate with its key")?;
                (options.with_pem_identity(&chain, &key)?, config)
            }
        };
        Ok(Self { for_sessions, for_streams: Arc::new(config).into() })
    }

    pub fn config(&self) -> Arc<ClientConfig> {
        self.for_streams.config().clone()
    }

    /// Shakes hands over `stream` with a server that must be called `host`.
    pub async fn secure<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        host: &str,
        stream: S,
    ) -> anyhow::Result<TlsStream<S>> {
        let name = ServerName::try_from(host.to_owned())?;
        self.for_streams.connect(name, stream).await.map_err(|error| {
            match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {
                    anyhow!("the authorities that were given did not sign its certificate")
                }
                None | Some(rustls::Error::InvalidMessage(_)) => anyhow!("{error}; that port may not be for TLS"),
                Some(cause) => anyhow!("the TLS handshake failed: {cause}"),
            }
        })
    }
}
