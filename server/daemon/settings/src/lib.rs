//! A member's settings, read from where Apache ZooKeeper reads its own: `zoo.cfg`, `myid`, the
//! dynamic configuration file, the `-D` properties that its launchers would pass, and the JAAS file.
//!
//! [`Settings::load`] yields plain, checked values and a list of warnings, or one [`Error`] that
//! names the place, the cause and the way out. It opens no socket and writes no file.
//!
//! To add a key:
//!
//! 1. Add a field, and read it, in the file for its subject, such as `clients.rs`. If it is one of Apache's keys,
//!    remove it from `unsupported.rs`.
//! 2. If it affects security, list it in `sensitive.rs`, so that it is never ignored. If its value is a secret, check
//!    that `properties.rs` masks it.
//! 3. If the core needs it, add it to the `Settings` of `quorate_member` or `quorate_zab`, or to storage's `Options`.
//!    The runtime's `core_settings.rs` fills in all three.
//! 4. Describe it in `docs/settings.md`. A test checks that for the keys that a standalone member reads.
//! 5. To offer it on Kubernetes, add it to the operator's `api/settings.rs` and `resources/zoo_cfg.rs`, and run
//!    `make crds`.

mod audit;
mod bridge;
mod clients;
mod endpoint;
mod ensemble;
mod jaas;
mod kerberos;
mod launcher;
mod monitoring;
mod peer_domain;
mod properties;
mod security;
mod sensitive;
mod source;
mod storage;
mod tls;
mod tree;
mod unsupported;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use audit::{Audit, AuditFormat};
pub use bridge::{ApacheServer, Bridge};
pub use clients::Clients;
pub use endpoint::Endpoint;
pub use ensemble::{Ensemble, Founding, Role, Server};
pub use kerberos::Kerberos;
pub use launcher::Environment;
use launcher::Flags;
pub use monitoring::{AdminServer, AdminServerTls, FOUR_LETTER_WORDS, LogFormat, Monitoring};
pub use peer_domain::PeerDomain;
use properties::Properties;
pub use security::Security;
pub use storage::Storage;
pub use tls::{ClientAuth, Password, Store, StoreFormat, TlsSettings, TlsVersion};
pub use tree::Tree;

/// Everything that one member is told at its start.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// From `quorate.id` or `myid`; 1 for a standalone member that has neither.
    pub id: u64,
    pub tick: Duration,
    /// `quorate.memoryLimitMb`: what the member may take, in place of the limit of its cgroup or machine.
    pub memory_bytes: Option<u64>,
    /// `quorate.revision`: any text. The status shows it, so that a tool can tell which files a member has read.
    pub revision: Option<String>,
    pub clients: Clients,
    pub ensemble: Ensemble,
    /// `QUORATE_PEER_DOMAIN`. Data that names no member within it is a copy of another ensemble's.
    pub peer_domain: Option<PeerDomain>,
    pub storage: Storage,
    pub tree: Tree,
    pub security: Security,
    pub monitoring: Monitoring,
    pub audit: Option<Audit>,
    pub bridge: Option<Bridge>,
    /// `quorate.admin.address`: the admin API.
    pub admin_address: Option<Endpoint>,
    /// `quorate.tls.*`. Absent only if the admin API is off or listens on loopback.
    pub admin_tls: Option<TlsSettings>,
    /// The settings that were given and understood, with secrets masked.
    pub given: Vec<Given>,
    /// One line for each thing that was given and has no effect. The caller logs them.
    pub warnings: Vec<String>,
}

/// A setting as it was written, with any secret masked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Given {
    pub key: String,
    pub value: String,
    /// The variable, or the file and line, if it came as a `-D` property and not from `zoo.cfg`.
    pub property_place: Option<String>,
}

impl Settings {
    /// Reads `file`, the launchers' files beside it, and the files that those and `environment` name.
    pub fn load(file: &Path, environment: &Environment) -> Result<Self, Error> {
        let entries = source::read_properties(file)?;
        Self::read(&mut Properties::new(file, entries, Flags::gather(environment, Some(file))?)?, environment)
    }

    /// The settings of a member that was given no file: alone, on loopback port 2181.
    pub fn local(data_dir: &Path, environment: &Environment) -> Result<Self, Error> {
        let mut properties = Properties::new(Path::new("settings"), Vec::new(), Flags::gather(environment, None)?)?;
        for (key, value) in [
            ("dataDir", &*data_dir.to_string_lossy()),
            ("clientPortAddress", "127.0.0.1"),
            ("clientPort", "2181"),
            ("tickTime", "2000"),
            ("admin.enableServer", "false"),
            ("4lw.commands.whitelist", "ruok,srvr,stat,mntr,conf,envi,isro"),
            ("extendedTypesEnabled", "true"),
            ("autopurge.purgeInterval", "1"),
        ] {
            properties.set_default(key, value);
        }
        Self::read(&mut properties, environment)
    }

    fn read(properties: &mut Properties, environment: &Environment) -> Result<Self, Error> {
        ensemble::add_dynamic_file(properties)?;
        unsupported::refuse_unsafe(properties)?;

        let tick = properties.millis("tickTime", 1)?.unwrap_or(Duration::from_secs(3));
        let storage = Storage::read(properties)?;
        let admin_tls = TlsSettings::read_own(properties)?;
        let quorum_stores = tls::ApacheTls::read(properties, "ssl.quorum")?;
        let (id, ensemble) = Ensemble::read(properties, &storage, tick, admin_tls.as_ref(), &quorum_stores)?;
        let clients = Clients::read(properties, tick, ensemble.servers.get(&id))?;
        let monitoring = Monitoring::read(properties, clients.read_only_mode, &quorum_stores)?;

        let admin_address = match properties.take("quorate.admin.address") {
            None => None,
            Some(entry) => {
                let address = entry.parse_with(Endpoint::parse_listener)?;
                if admin_tls.is_none() && !address.is_loopback() {
                    return Err(entry.error(
                        "would let anyone on the network change the ensemble; \
                         set quorate.tls.certificate, quorate.tls.key and quorate.tls.ca, or listen on 127.0.0.1",
                    ));
                }
                Some(address)
            }
        };

        let tree = Tree::read(properties)?;
        let security = Security::read(properties, clients.tls.is_some(), environment)?;
        let audit = Audit::read(properties)?;
        let bridge = Bridge::read(properties)?;
        let memory_bytes = properties.number("quorate.memoryLimitMb", 64..=u64::from(u32::MAX))?.map(|mib| mib << 20);
        let revision = properties.text("quorate.revision");
        launcher::images::refuse_unmet(environment, properties)?;
        let (given, warnings) = properties.finish()?;
        Ok(Self {
            id,
            tick,
            memory_bytes,
            revision,
            clients,
            ensemble,
            peer_domain: PeerDomain::read(environment)?,
            storage,
            tree,
            security,
            monitoring,
            audit,
            bridge,
            admin_address,
            admin_tls,
            given,
            warnings,
        })
    }
}

/// Why a member cannot start, in one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct Error {
    place: Place,
    problem: String,
}

/// Where something was written.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Place {
    File(PathBuf),
    Line(PathBuf, usize),
    /// A line in a launcher's script, or in a file of JVM arguments.
    Script(PathBuf, usize),
    Variable(String),
}

impl Place {
    fn holds_flags(&self) -> bool {
        matches!(self, Self::Script(..) | Self::Variable(_))
    }

    fn error(&self, problem: impl Into<String>) -> Error {
        Error { place: self.clone(), problem: problem.into() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => f.write_str(&printable(&path.to_string_lossy())),
            Self::Line(path, line) | Self::Script(path, line) => {
                write!(f, "{} line {line}", printable(&path.to_string_lossy()))
            }
            Self::Variable(name) => f.write_str(&printable(name)),
        }
    }
}

/// A user's text, escaped and shortened for one line of a message.
fn printable(text: &str) -> String {
    const MAX_CHARS: usize = 200;
    let mut printable: String = text.chars().take(MAX_CHARS).flat_map(char::escape_debug).collect();
    if text.chars().nth(MAX_CHARS).is_some() {
        printable.push_str("...");
    }
    printable
}

/// Text that must not be shown. It has no `Display`, and its `Debug` hides it.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_names_every_setting() {
        let manual =
            std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../docs/settings.md")).unwrap();
        let mut properties = Properties::new(Path::new("zoo.cfg"), Vec::new(), Flags::default()).unwrap();
        properties.set_default("dataDir", "/nonexistent");
        properties.set_default("clientPort", "2181");
        Settings::read(&mut properties, &Environment::default()).unwrap();

        // The manual lists the store settings once, for all prefixes.
        let missing: Vec<_> = properties
            .known_keys()
            .map(|key| key.replace("ssl.quorum.", "ssl.").replace("quorate.bridge.ssl.", "ssl."))
            .filter(|key| !manual.contains(&format!("`{key}`")))
            .collect();
        assert_eq!(missing, [""; 0]);
    }
}
