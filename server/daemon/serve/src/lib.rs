//! `quorate serve`: reads the settings, opens the ports, starts the member's thread, and stops them in order.

use std::io;
use std::path::Path;
use std::time::Duration;

use quorate_http::Monitor;
use quorate_runtime::{Auditor, Call, Certificates, Clients, Network, Server, VotersFile, memory, start_logging};
use quorate_settings::{Environment, Settings};
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tracing::{error, info, warn};

const DEFAULT_DATA_DIRECTORY: &str = "data";
/// Added to the time for a handover. Only a hung disk makes stopping take this long, and exiting is safe at any time.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs until the future from `stop_signal` completes. `stop_signal` is called inside the Tokio runtime.
pub fn run<Stop: Future<Output = ()>>(
    file: Option<&Path>,
    stop_signal: fn() -> io::Result<Stop>,
) -> anyhow::Result<()> {
    let environment = Environment::of_process();
    let settings = match file {
        Some(file) => Settings::load(file, &environment)?,
        None => Settings::local(Path::new(DEFAULT_DATA_DIRECTORY), &environment)?,
    };
    let voters_file = VotersFile::read(&settings, file)?;
    start_logging(settings.monitoring.log_format)?;
    std::panic::set_hook(Box::new(|panic| {
        error!(%panic, "the member panicked, and exits");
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
    let result = runtime.block_on(async { serve(settings, voters_file, stop_signal()?).await });
    auditor.into_iter().for_each(Auditor::stop);
    runtime.shutdown_background();
    result
}

async fn serve(settings: Settings, voters_file: VotersFile, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    // Once handled, a limit on file size fails the write as a full disk would, and no longer ends the process.
    drop(signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?);

    let certificates = Certificates::watch(&settings)?;
    let kerberos = settings.security.kerberos.as_ref().map(quorate_runtime::watch_keytab).transpose()?;
    let (server, calls) = Server::new(settings, certificates, kerberos);
    let monitor = Monitor::new(server.clone());
    let mut clients = Clients::listen(&server, &monitor)?;
    let network = Network::bind(server.settings(), server.certificates().peers.clone())?;
    quorate_http::listen_admin(&server, &monitor)?;
    monitor.listen().await?;

    let mut ended = quorate_runtime::spawn_member(server.clone(), network, calls, voters_file)?;
    tokio::select! {
        result = &mut ended => return result?,
        () = stop => {}
    }
    info!("stopping");
    clients.refuse_new();
    let stop = async {
        server.send(Call::Stop).await;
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
