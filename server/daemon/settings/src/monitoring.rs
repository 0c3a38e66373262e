//! Four-letter words, the AdminServer, metrics and logs.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use crate::properties::Properties;
use crate::tls::ApacheTls;
use crate::{ClientAuth, Endpoint, Error, TlsSettings, printable};

/// Every four-letter word.
pub const FOUR_LETTER_WORDS: [&str; 20] = [
    "apiv", "conf", "cons", "crst", "dirs", "dump", "envi", "ftfl", "gtmk", "hash", "isro", "mntr", "ruok", "srst",
    "srvr", "stat", "stmk", "wchc", "wchp", "wchs",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Monitoring {
    /// The four-letter words that are answered.
    pub whitelist: BTreeSet<&'static str>,
    pub admin_server: Option<AdminServer>,
    /// Where Apache's Prometheus provider would listen.
    pub metrics_provider: Option<Endpoint>,
    /// `quorate.http.address`: `/livez`, `/readyz` and `/metrics`.
    pub http: Option<Endpoint>,
    /// `quorate.metrics.tokenFile`: the bearer token for which `/metrics` adds each tenant's series.
    pub metrics_token_file: Option<PathBuf>,
    /// `quorate.console.enabled`: whether that address serves the web console too.
    pub console: bool,
    pub log_format: LogFormat,
}

/// Apache's AdminServer, which is not our admin API.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AdminServer {
    pub address: Endpoint,
    /// The path under which the commands are, with no final slash.
    pub command_url: String,
    pub idle_timeout: Duration,
    pub tls: Option<AdminServerTls>,
    pub snapshot_enabled: bool,
    /// The least time between two `snapshot` commands.
    pub snapshot_interval: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AdminServerTls {
    pub settings: TlsSettings,
    /// `admin.portUnification` without `admin.forceHttps`.
    pub allow_plain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogFormat {
    Text,
    Json,
}

impl Monitoring {
    pub(crate) fn read(properties: &mut Properties, read_only_mode: bool, stores: &ApacheTls) -> Result<Self, Error> {
        Ok(Self {
            whitelist: read_whitelist(properties, read_only_mode),
            admin_server: AdminServer::read(properties, stores)?,
            metrics_provider: read_metrics_provider(properties)?,
            http: properties
                .take("quorate.http.address")
                .map(|entry| entry.parse_with(Endpoint::parse_listener))
                .transpose()?,
            metrics_token_file: properties.path("quorate.metrics.tokenFile"),
            console: properties.flag("quorate.console.enabled", true)?,
            log_format: properties
                .choice("quorate.log.format", &[("text", LogFormat::Text), ("json", LogFormat::Json)])?
                .unwrap_or(LogFormat::Text),
        })
    }
}

fn read_whitelist(properties: &mut Properties, read_only_mode: bool) -> BTreeSet<&'static str> {
    // `zkServer.sh status` needs srvr, and read-only clients find a writable member with isro.
    let mut whitelist = BTreeSet::from(["srvr"]);
    whitelist.extend(read_only_mode.then_some("isro"));
    let Some(entry) = properties.take("4lw.commands.whitelist") else { return whitelist };
    for item in entry.list() {
        match FOUR_LETTER_WORDS.iter().find(|&&word| word == item) {
            Some(word) => whitelist.extend([word]),
            None if item == "*" => whitelist.extend(FOUR_LETTER_WORDS),
            None => properties.warn(&entry, format!("lists \"{}\", which is no four-letter word", printable(item))),
        }
    }
    whitelist
}

fn read_metrics_provider(properties: &mut Properties) -> Result<Option<Endpoint>, Error> {
    let host = properties.host("metricsProvider.httpHost")?;
    let port = properties.number("metricsProvider.httpPort", 0..=u16::MAX)?.unwrap_or(7000);
    let Some(entry) = properties.take("metricsProvider.className") else { return Ok(None) };
    match entry.value.strip_prefix("org.apache.zookeeper.metrics.") {
        Some("prometheus.PrometheusMetricsProvider") => return Ok(Some(Endpoint { host, port })),
        Some("impl.DefaultMetricsProvider" | "impl.NullMetricsProvider") => {}
        _ => properties.warn(&entry, "is ignored: it names Java code; set quorate.http.address for Prometheus"),
    }
    Ok(None)
}

impl AdminServer {
    fn read(properties: &mut Properties, stores: &ApacheTls) -> Result<Option<Self>, Error> {
        let command_url = match properties.take("admin.commandURL") {
            None => "/commands".into(),
            Some(entry) => entry.parse_with(|url| {
                let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '/' | '-' | '_' | '.');
                let is_path = url.starts_with('/') && !url.contains("//") && url.chars().all(is_plain);
                is_path.then(|| url.trim_end_matches('/').to_owned()).ok_or("a path such as /commands")
            })?,
        };
        let mut server = Self {
            address: Endpoint {
                host: properties.host("admin.serverAddress")?,
                port: properties.number("admin.serverPort", 0..=u16::MAX)?.unwrap_or(8080),
            },
            command_url,
            idle_timeout: properties.millis("admin.idleTimeout", 1)?.unwrap_or(Duration::from_secs(30)),
            tls: None,
            snapshot_enabled: properties.flag("admin.snapshot.enabled", true)?,
            snapshot_interval: properties.millis("admin.rateLimiterIntervalInMS", 0)?.unwrap_or(Duration::from_mins(5)),
        };
        let forced = properties.enabled("admin.forceHttps")?;
        let unified = properties.enabled("admin.portUnification")?;
        let need_client_auth = properties.flag("admin.needClientAuth", false)?;
        if !properties.flag("admin.enableServer", true)? {
            return Ok(None);
        }
        if let Some(entry) = forced.as_ref().or(unified.as_ref()) {
            let mut settings = stores.require(properties, &entry.key)?;
            settings.client_auth = if need_client_auth { ClientAuth::Need } else { ClientAuth::None };
            server.tls = Some(AdminServerTls { settings, allow_plain: forced.is_none() });
        }
        Ok(Some(server))
    }
}
