//! A client's certificates.

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer, ServerName};
use rustls::{CertificateError, ClientConfig};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

#[derive(Clone)]
pub struct Tls {
    config: Arc<ClientConfig>,
    /// Also checks any revocation lists that came with the authorities.
    session_config: Arc<ClientConfig>,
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
        let roots = Arc::new(roots);
        let config = |revocations: Vec<CertificateRevocationListDer<'static>>| {
            let verifier = WebPkiServerVerifier::builder_with_provider(roots.clone(), provider().into());
            let verifier = verifier.with_crls(revocations).build().context("cannot use the authorities' file")?;
            let builder = ClientConfig::builder_with_provider(provider().into())
                .with_safe_default_protocol_versions()?
                .with_webpki_verifier(verifier);
            let Some((chain, key)) = &identity else { return anyhow::Ok(Arc::new(builder.with_no_client_auth())) };
            let key = PrivateKeyDer::from_pem_slice(key.as_bytes())
                .map_err(|_| anyhow!("found no unencrypted key in PEM form; name it with --key"))?;
            let config = builder.with_client_auth_cert(certificates(chain), key);
            Ok(Arc::new(config.context("cannot use the client's certificate with its key")?))
        };
        let revocations = CertificateRevocationListDer::pem_slice_iter(authorities.as_bytes());
        let revocations = revocations.collect::<Result<_, _>>().context("cannot use the authorities' file")?;
        Ok(Self { config: config(Vec::new())?, session_config: config(revocations)? })
    }

    pub fn config(&self) -> Arc<ClientConfig> {
        self.config.clone()
    }

    pub(crate) fn for_sessions(&self) -> Self {
        Self { config: self.session_config.clone(), ..self.clone() }
    }

    /// The server's certificate must be valid for `host`.
    pub async fn handshake<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        host: &str,
        stream: S,
    ) -> anyhow::Result<TlsStream<S>> {
        let name = ServerName::try_from(host.to_owned())?;
        TlsConnector::from(self.config()).connect(name, stream).await.map_err(|error| {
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
