//! `quorate serve`: the life of a member's process.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Duration;

use quorate_settings::{Environment, LogFormat, Settings};
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;
use tracing::{error, info, warn};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::audit::Auditor;
use crate::clients::Clients;
use crate::monitor::Monitor;
use crate::peers::Network;
use crate::server::{Call, Certificates, Server};
use crate::voters_note::VotersNote;
use crate::{admin, driver, memory};

const DEFAULT_DATA_DIRECTORY: &str = "data";
/// Beyond the time for a handover. Only a hanging disk makes stopping take this long, and exiting is safe at any time.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

pub fn run(file: Option<&Path>) -> anyhow::Result<()> {
    let environment = Environment::of_process();
    let settings = match file {
        Some(file) => Settings::load(file, &environment)?,
        None => Settings::local(Path::new(DEFAULT_DATA_DIRECTORY), &environment)?,
    };
    let note = VotersNote::read(&settings, file)?;
    start_logging(settings.monitoring.log_format)?;
    std::panic::set_hook(Box::new(|panic| {
        error!(%panic, "a broken invariant ends this member");
        std::process::abort();
    }));
    for warning in &settings.warnings {
        warn!("{warning}");
    }
    for given in &settings.given {
        if let Some(place) = &given.property_place {
            info!("{place}: taking {}", given.key.escape_debug());
        }
    }
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        warn!(%error, "cannot raise the limit on open files");
    }

    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_name("clients").build()?;
    let memory_bytes = memory::budget_bytes(&settings);
    let auditor = settings.audit.as_ref().map(|audit| Auditor::start(audit, settings.id, memory_bytes)).transpose()?;
    let result = runtime.block_on(serve(settings, note));
    auditor.into_iter().for_each(Auditor::stop);
    runtime.shutdown_background();
    result
}

async fn serve(settings: Settings, note: VotersNote) -> anyhow::Result<()> {
    let stop = quorate_shell::stop_signal()?;
    // Once handled, a limit on file size fails the write as a full disk would, and no longer ends the process.
    drop(signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?);

    let certificates = Certificates::watch(&settings)?;
    let (server, calls) = Server::new(settings, certificates);
    let monitor = Monitor::new(server.clone());
    let mut clients = Clients::listen(&server, &monitor)?;
    let network = Network::bind(server.settings(), server.certificates().peers.clone())?;
    admin::listen(&server)?;
    monitor.listen().await?;

    let mut ended = driver::spawn(server.clone(), network, calls, note)?;
    tokio::select! {
        result = &mut ended => return result?,
        () = stop => {}
    }
    info!("stopping");
    clients.refuse_new();
    let stop = async {
        server.tell(Call::Stop).await;
        ended.await?
    };
    match tokio::time::timeout(2 * server.settings().ensemble.failure_timeout + STOP_TIMEOUT, stop).await {
        Ok(result) => result?,
        Err(_) => warn!("stopping without waiting any longer"),
    }
    clients.drain().await;
    info!("stopped");
    Ok(())
}

pub fn start_logging(format: LogFormat) -> anyhow::Result<()> {
    let filter = match std::env::var("QUORATE_LOG") {
        Ok(text) if !text.is_empty() => text.parse().map_err(|error| anyhow::anyhow!("QUORATE_LOG: {error}"))?,
        _ => Targets::new().with_default(LevelFilter::INFO),
    };
    // Reporting a failure to log would panic when the log is on a full disk.
    let layer = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let layer = match format {
        LogFormat::Text => layer.with_ansi(io::stderr().is_terminal()).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    Ok(tracing_subscriber::registry().with(layer).with(filter).try_init()?)
}
