//! TLS for clients, peers and the admin API, from the stores that Apache ZooKeeper reads.
//!
//! A [`Tls`] holds the configurations for accepting and for dialling. Ask it for one at each
//! connection: it follows its files, so that certificates rotate without a restart.

mod certificate;
mod configs;
mod jks;
mod store;
mod verifier;
mod version1;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use certificate::{CertificateInfo, subject};
use configs::Configs;
use parking_lot::{Mutex, RwLock};
use quorate_admin::TokenRole;
use quorate_settings::TlsSettings;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ServerConfig};
use store::Files;
use subtle::ConstantTimeEq;

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: String },
    #[error("no cipher suite in the ciphersuites setting is available; use some of {0}")]
    CipherSuites(String),
    #[error("{0:?} is no name that a certificate could carry")]
    ServerName(String),
    #[error("cannot start the thread that reloads certificates: {0}")]
    Thread(String),
}

impl Error {
    fn file(path: &Path, problem: impl ToString) -> Self {
        Self::File { path: path.into(), problem: problem.to_string() }
    }
}

/// The certificates in use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Loaded {
    pub certificate: CertificateInfo,
    pub authorities: Vec<CertificateInfo>,
}

#[derive(Clone)]
pub struct Tls(Arc<Inner>);

struct Inner {
    settings: TlsSettings,
    configs: RwLock<Configs>,
    poll_state: Mutex<PollState>,
}

struct PollState {
    /// What the latest poll read.
    latest: Result<Files, Error>,
    /// What was last loaded or refused, so that each change is tried and reported once.
    last_tried: Result<Files, Error>,
}

impl Tls {
    /// Loads the stores, and polls them on a thread that ends with the last clone of the result.
    pub fn watch(settings: &TlsSettings) -> Result<Self, Error> {
        let tls = Self::load(settings)?;
        let weak = Arc::downgrade(&tls.0);
        let follow = move || {
            loop {
                std::thread::sleep(POLL_INTERVAL);
                let Some(tls) = weak.upgrade().map(Self) else { return };
                match tls.poll() {
                    Ok(false) => {}
                    Ok(true) => {
                        let CertificateInfo { fingerprint, subject, .. } = tls.loaded().certificate;
                        tracing::info!(?subject, fingerprint, "reloaded certificates");
                    }
                    Err(error) => tracing::warn!("keeping the certificates in use: {error}"),
                }
            }
        };
        let thread = std::thread::Builder::new().name("tls-reload".into());
        thread.spawn(follow).map_err(|error| Error::Thread(error.to_string()))?;
        Ok(tls)
    }

    /// Loads the stores, and leaves it to the caller to [`poll`](Self::poll).
    pub fn load(settings: &TlsSettings) -> Result<Self, Error> {
        let files = Files::read(settings)?;
        Ok(Self(Arc::new(Inner {
            configs: RwLock::new(Configs::build(settings, &files)?),
            poll_state: Mutex::new(PollState { latest: Ok(files.clone()), last_tried: Ok(files) }),
            settings: settings.clone(),
        })))
    }

    /// Reads the files, and says whether that replaced the configurations. An error leaves them as they were.
    ///
    /// A change counts once two polls in a row have seen it: a bundle that is still being written
    /// can look whole while it lacks an authority. Contents are compared, since times miss both
    /// quick rewrites and the symbolic links through which Kubernetes updates a Secret.
    pub fn poll(&self) -> Result<bool, Error> {
        let mut poll_state = self.0.poll_state.lock();
        let files = Files::read(&self.0.settings);
        let is_steady = poll_state.latest == files;
        poll_state.latest.clone_from(&files);
        if !is_steady || poll_state.last_tried == files {
            return Ok(false);
        }
        poll_state.last_tried.clone_from(&files);
        let configs = Configs::build(&self.0.settings, &files?)?;
        *self.0.configs.write() = configs;
        Ok(true)
    }

    pub fn server_config(&self) -> Arc<ServerConfig> {
        self.0.configs.read().server.clone()
    }

    /// Also admits a client without a certificate, which must then be asked for a token.
    pub fn server_config_for_tokens(&self) -> Arc<ServerConfig> {
        self.0.configs.read().server_for_tokens.clone()
    }

    /// The role that a token has under the certificate in use.
    pub fn role_of(&self, token: &[u8]) -> Option<TokenRole> {
        let configs = self.0.configs.read();
        configs.tokens.iter().find(|(_, own)| own.as_bytes().ct_eq(token).into()).map(|(role, _)| *role)
    }

    pub fn client_config(&self) -> Arc<ClientConfig> {
        self.0.configs.read().client.clone()
    }

    pub fn loaded(&self) -> Loaded {
        self.0.configs.read().loaded.clone()
    }
}

/// The name to verify when dialling `host`, a name or an address without brackets.
pub fn server_name(host: &str) -> Result<ServerName<'static>, Error> {
    ServerName::try_from(host.to_owned()).map_err(|_| Error::ServerName(host.into()))
}
