//! Monitoring, in the formats that ZooKeeper's tools parse.
//!
//! A [`report::Report`] is the member's state at one moment. `four_letter_words`, `commands` and `metrics` each print
//! it their own way.

mod admin_server;
mod audience;
mod authorization;
mod commands;
mod connections;
mod console;
pub mod diagnostics;
mod environment;
mod four_letter_words;
mod json;
mod listings;
mod metrics;
mod probes;
mod report;
mod snapshot;
mod transport;

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quorate_net::{self as net, Transport, http};
use quorate_runtime::Server;
use quorate_tls::Tls;
use tracing::{debug, warn};

use crate::response::ConcurrencyLimit;

const NOT_SERVING: &str = "This ZooKeeper instance is not currently serving requests";
const PROBE_IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const APACHE_DEFAULT_TRACE_MASK: i64 = 306;
const CONCURRENT_LISTINGS: usize = 2;
const CONCURRENT_SUMMARIES: usize = 2;

#[derive(Clone)]
pub struct Monitor {
    server: Server,
    /// Scripts set it and read it back. It selects nothing here.
    trace_mask: Arc<AtomicI64>,
    last_snapshot_command: Arc<Mutex<Option<Instant>>>,
    /// For responses that grow with the member's load.
    listings: ConcurrencyLimit,
    /// For the metrics and the like, which must not wait behind those.
    summaries: ConcurrencyLimit,
}

impl Monitor {
    pub fn new(server: Server) -> Self {
        Self {
            server,
            trace_mask: Arc::new(APACHE_DEFAULT_TRACE_MASK.into()),
            last_snapshot_command: Arc::default(),
            listings: ConcurrencyLimit::new(CONCURRENT_LISTINGS),
            summaries: ConcurrencyLimit::new(CONCURRENT_SUMMARIES),
        }
    }

    /// Opens the HTTP ports that the settings ask for.
    pub async fn listen(&self) -> anyhow::Result<()> {
        let settings = &self.server.settings().monitoring;
        // Passwords and tokens can travel under the TLS of the client port, while probes stay plain on the same port.
        let as_for_clients = self.server.certificates().clients.clone().map_or(Transport::Plain, Transport::Either);
        let provider = settings.metrics_provider.as_ref().filter(|&provider| settings.http.as_ref() != Some(provider));
        let ports = [("HTTP port", settings.http.as_ref(), settings.console), ("metrics port", provider, false)];
        let console = console::start(self.clone());
        for (what, endpoint, has_console) in ports {
            let Some(endpoint) = endpoint else { continue };
            let listener = net::listen(what, &endpoint.host, endpoint.port)?;
            debug!(address = %listener.local_addr()?, has_console, "serving /livez, /readyz and /metrics");
            let mut router = probes::router(self.clone());
            if has_console {
                router = router.merge(console::router(self.clone(), console.clone()));
            }
            tokio::spawn(http::serve(listener, router, as_for_clients.clone(), PROBE_IDLE_TIMEOUT));
        }

        let Some(admin) = &settings.admin_server else { return Ok(()) };
        let transport = match &admin.tls {
            None => as_for_clients,
            Some(tls) if tls.allow_plain => Transport::Either(Tls::watch(&tls.settings)?),
            Some(tls) => Transport::Tls(Tls::watch(&tls.settings)?),
        };
        match net::listen("AdminServer's port", &admin.address.host, admin.address.port) {
            Ok(listener) => {
                debug!(address = %listener.local_addr()?, "serving the AdminServer");
                let router = admin_server::router(self.clone(), admin);
                tokio::spawn(http::serve(listener, router, transport, admin.idle_timeout));
            }
            // Members that share a host all default to one port, and an ensemble matters more than its status page.
            Err(error) => warn!("{error:#}; going on without it: set admin.serverPort or admin.enableServer=false"),
        }
        Ok(())
    }
}
