//! `quorate serve`: reads the settings, opens the ports, starts the member's thread, and stops them in order.

mod successor;

use std::io::{self, Write};
use std::path::Path;
use std::pin::pin;
use std::task::{Context, Waker};
use std::time::Duration;

use quorate_admin::Restart;
use quorate_http::Monitor;
use quorate_runtime::{Auditor, Call, Certificates, Clients, Network, Server, VotersFile, memory, start_logging};
use quorate_settings::{Environment, Settings};
use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind, signal};
use tokio::sync::mpsc;
use tracing::{error, info, warn};

use self::successor::Successor;

const DEFAULT_DATA_DIRECTORY: &str = "data";
/// Added to the time for a handover. Only a hung disk makes stopping take this long, and exiting is safe at any time.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// Lets the answer to a request for a restart leave first.
const RESTART_DELAY: Duration = Duration::from_millis(20);

fn load(file: Option<&Path>) -> anyhow::Result<(Settings, VotersFile)> {
    let environment = Environment::of_process();
    let settings = match file {
        Some(file) => Settings::load(file, &environment)?,
        None => Settings::local(Path::new(DEFAULT_DATA_DIRECTORY), &environment)?,
    };
    let voters_file = VotersFile::read(&settings, file)?;
    Ok((settings, voters_file))
}

/// Reads what a start would, apart from the data, and prints the revision of the settings.
pub fn check(file: Option<&Path>) -> anyhow::Result<()> {
    let (settings, _) = load(file)?;
    Certificates::watch(&settings)?;
    settings.security.kerberos.as_ref().map(quorate_runtime::watch_keytab).transpose()?;
    Ok(settings.revision.iter().try_for_each(|revision| writeln!(io::stdout(), "{revision}"))?)
}

/// Runs until the future from `stop_signal` completes. `stop_signal` is called inside the Tokio runtime.
pub fn run<Stop: Future<Output = ()>>(
    file: Option<&Path>,
    stop_signal: fn() -> io::Result<Stop>,
) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_name("http").build()?;
    let restart_signal = runtime.block_on(async { successor::restart_signal() })?;
    let (settings, voters_file) = load(file)?;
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

    let memory_bytes = memory::budget_bytes(&settings);
    let auditor = settings.audit.as_ref().map(|audit| Auditor::start(audit, settings.id, memory_bytes)).transpose()?;
    let mut stop = pin!(runtime.block_on(async { stop_signal() })?);
    let result = runtime.block_on(serve(file, settings, voters_file, stop.as_mut(), restart_signal));
    auditor.into_iter().for_each(Auditor::stop);
    // A stop that was asked for during the restart wins.
    let is_wanted = |_: &Successor| stop.poll(&mut Context::from_waker(Waker::noop())).is_pending();
    let result = result.and_then(|successor| successor.filter(is_wanted).map_or(Ok(()), |it| Err(it.exec())));
    runtime.shutdown_background();
    result
}

/// Returns the successor, if there is to be one.
async fn serve(
    file: Option<&Path>,
    settings: Settings,
    voters_file: VotersFile,
    stop: impl Future<Output = ()>,
    mut restart_signal: unix::Signal,
) -> anyhow::Result<Option<Successor>> {
    // Once handled, a limit on file size fails the write as a full disk would, and no longer ends the process.
    drop(signal(SignalKind::from_raw(Signal::XFSZ.as_raw()))?);

    let certificates = Certificates::watch(&settings)?;
    let kerberos = settings.security.kerberos.as_ref().map(quorate_runtime::watch_keytab).transpose()?;
    let (server, calls) = Server::new(settings, certificates, kerberos);
    let monitor = Monitor::new(server.clone());
    let mut clients = Clients::listen(&server, &monitor)?;
    let network = Network::bind(server.settings(), server.certificates().peers.clone())?;
    let (restarts, mut requests) = mpsc::channel(1);
    quorate_http::listen_admin(&server, &monitor, restarts)?;
    monitor.listen().await?;

    let predecessor = successor::predecessors_keeper().await?;
    let mut ended = quorate_runtime::spawn_member(server.clone(), network, calls, voters_file, predecessor)?;
    let restart = async {
        loop {
            let (request, reply) = tokio::select! {
                _ = restart_signal.recv() => (Restart::default(), None),
                Some((request, reply)) = requests.recv() => (request, Some(reply)),
            };
            let prepared = Successor::prepare(&server, file, request).await;
            match (reply, &prepared) {
                (Some(reply), _) => drop(reply.send(prepared.as_ref().map(drop).map_err(Clone::clone))),
                (None, Err(refusal)) => error!("not restarting: {}", refusal.message),
                (None, Ok(_)) => {}
            }
            if let Ok(successor) = prepared {
                tokio::time::sleep(RESTART_DELAY).await;
                return successor;
            }
        }
    };
    let successor = tokio::select! {
        result = &mut ended => return result?.map(|()| None),
        () = stop => None,
        successor = restart => Some(successor),
    };
    drop(requests);

    info!("{}", if successor.is_some() { "restarting" } else { "stopping" });
    clients.refuse_new();
    let keeper = match &successor {
        Some(successor) => Some(successor.keeper()?),
        None => successor::lasting_keeper().await,
    };
    let keeps_connections = keeper.is_some();
    let stopping = async {
        server.send(keeper.map_or(Call::Stop, Call::Freeze)).await;
        ended.await?
    };
    match tokio::time::timeout(2 * server.settings().ensemble.failure_timeout + STOP_TIMEOUT, stopping).await {
        Ok(result) => result?,
        Err(_) => warn!("stopping without waiting any longer"),
    }
    clients.drain(keeps_connections).await;
    info!("stopped");
    Ok(successor)
}
