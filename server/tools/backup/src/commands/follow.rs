//! `quorate backup follow`: archives the log for as long as it runs, and says how far it has got.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use chrono::{DateTime, Utc};
use clap::Args;
use parking_lot::Mutex;
use prometheus::{Gauge, Registry, TextEncoder};
use quorate_admin::{ArchiveStatus, Zxid, routes};
use quorate_net::{self as net, Transport};
use quorate_shell::stop_signal;
use quorate_zab::EnsembleId;
use tokio::runtime::Handle;
use tracing::{error, info, warn};

use super::compact::Schedule;
use super::flags::{Origin, StoreFlags};
use super::history_server::HistoryServer;
use super::live::LiveEnsemble;
use super::report::{describe, window};
use crate::{Archived, Archiver, Backup, Error, Head, Repository, Selection, Source, Window};

const INTERVAL: Duration = Duration::from_secs(2);
/// How long a stop waits for the head to be written.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);
const HTTP_IDLE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Follow {
    /// A directory, or an s3://, gs:// or az:// URL
    #[arg(long, value_name = "LOCATION")]
    to: String,
    #[command(flatten)]
    store: StoreFlags,
    #[command(flatten)]
    origin: Origin,
    /// The ensemble's name, for the backup that is taken when there is none to continue from
    #[arg(long)]
    name: Option<String>,
    /// Serve /metrics and /v1/archive here, over plain HTTP
    #[arg(long, value_name = "IP:PORT")]
    http: Option<SocketAddr>,
    /// Answer /v1/history from the archive here, over TLS, to whoever has a member's certificate or a token
    #[arg(long, env = "QUORATE_HISTORY_ADDRESS", value_name = "IP:PORT", requires = "certificate")]
    history_address: Option<SocketAddr>,
    /// How often to list the store, to learn of backups and drills that others have made
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = humantime::parse_duration)]
    survey_every: Duration,
    #[command(flatten)]
    compaction: Schedule,
}

/// What the store held at the last survey, and what has been archived since.
#[derive(Default)]
struct Progress {
    ensemble: Option<EnsembleId>,
    backups: Vec<Backup>,
    windows: Vec<Window>,
    segments: Option<usize>,
    /// The end of the last window. It is later than the store says, since the head there is seldom rewritten.
    head: Option<Head>,
    trouble: Option<String>,
}

type Shared = Arc<Mutex<Progress>>;

impl Follow {
    pub fn run(self) -> anyhow::Result<()> {
        let Self { to, store, origin, name, http, history_address, survey_every, compaction } = self;
        let (repository, progress, runtime) = (store.open(&to)?, Shared::default(), Handle::current());
        // Later failures are retried for ever, so a mistake in the flags must show now.
        let tls = origin.members.tls()?;
        if let Some((address, tls)) = history_address.zip(tls) {
            let (name, progress) = (name.clone(), progress.clone());
            // A name also finds the time before a recovery, and needs no member to answer.
            let selection = Box::new(move || match &name {
                Some(_) => Some(Selection { name: name.clone(), ..Selection::default() }),
                None => Some(Selection { ensemble: Some(progress.lock().ensemble?), ..Selection::default() }),
            });
            HistoryServer { repository: repository.clone(), tls, selection }.start(address)?;
        }
        let source = origin.open();
        runtime.spawn(report_progress(source.clone(), progress.clone()));
        let shared = progress.clone();
        compaction.start(repository.clone(), move || shared.lock().ensemble);
        if let Some(address) = http {
            let listener = net::listen("HTTP port", &address.ip().to_string(), address.port())?;
            let router = Router::new().route(routes::ARCHIVE, get(status)).route("/metrics", get(metrics));
            runtime.spawn(net::http::serve(
                listener,
                router.with_state(progress.clone()),
                Transport::Plain,
                HTTP_IDLE_TIMEOUT,
            ));
            // On its own thread, because listing a large store would stall archiving for too long.
            let (repository, progress) = (repository.clone(), progress.clone());
            thread::spawn(move || {
                loop {
                    thread::sleep(survey_every);
                    survey(&repository, &progress);
                }
            });
        }
        let (running, stopped) = mpsc::channel();
        let mut archiving = runtime.spawn_blocking(move || archive(&repository, source, name, &progress, &stopped));
        let stop = stop_signal()?;
        runtime.block_on(async {
            tokio::select! {
                ended = &mut archiving => return Ok(ended??),
                () = stop => drop(running),
            }
            // An object appears whole or not at all, so an upload that takes longer may be abandoned.
            let _ = tokio::time::timeout(STOP_TIMEOUT, archiving).await;
            Ok(())
        })
    }
}

/// Runs until `stopped` is disconnected. It fails only if the archive holds another history, which no retry can cure.
fn archive(
    repository: &Repository,
    mut source: LiveEnsemble,
    name: Option<String>,
    progress: &Shared,
    stopped: &Receiver<()>,
) -> crate::Result<()> {
    let mut archiver = None;
    loop {
        let mut step = || -> crate::Result<Archived> {
            let archiver = match &mut archiver {
                Some(archiver) => archiver,
                None => {
                    let ensemble = source.ensemble().map_err(Error::Source)?;
                    archiver.insert(Archiver::resume(repository.clone(), ensemble, name.clone())?)
                }
            };
            let archived = archiver.step(&mut source)?;
            let is_new = progress.lock().ensemble.replace(archiver.ensemble()) != Some(archiver.ensemble());
            if is_new || matches!(archived, Archived::FirstBackup(_) | Archived::Gap { .. }) {
                progress.lock().head = None;
                survey(repository, progress);
            }
            Ok(archived)
        };
        let outcome = match step() {
            Err(forked @ Error::Forked { .. }) => return Err(forked),
            outcome => outcome.map_err(|error| error.to_string()),
        };
        let mut seen = progress.lock();
        match &outcome {
            Ok(Archived::CaughtUp(head) | Archived::Behind(head)) => seen.advance(*head),
            Ok(Archived::FirstBackup(backup)) => {
                info!(backup = backup.id, "took a backup for the log to continue from")
            }
            Ok(Archived::Gap { after, backup }) => {
                error!(%after, backup = backup.id, "the log was gone before it was archived; it continues from a new backup");
            }
            Err(trouble) if seen.trouble.as_ref() != Some(trouble) => warn!("cannot archive: {trouble}"),
            Err(_) => {}
        }
        if seen.trouble.is_some() && outcome.is_ok() {
            info!("archiving again");
        }
        seen.trouble = outcome.as_ref().err().cloned();
        drop(seen);
        let pause = if matches!(outcome, Ok(Archived::Behind(_))) { Duration::ZERO } else { INTERVAL };
        if stopped.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected) {
            if let Some(Err(error)) = archiver.as_mut().map(Archiver::flush) {
                warn!("cannot record how far the log is archived: {error}");
            }
            return Ok(());
        }
    }
}

/// Only the member that we read from would know our position otherwise, and it forgets when it restarts.
async fn report_progress(source: LiveEnsemble, progress: Shared) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let Some(ensemble) = progress.lock().ensemble else { continue };
        source.report_archived(ensemble, || progress.lock().windows.last().map(|last| Zxid(last.to.zxid))).await;
    }
}

fn survey(repository: &Repository, progress: &Shared) {
    let Some(ensemble) = progress.lock().ensemble else { return };
    match repository.catalog(ensemble) {
        Ok(catalog) => {
            let mut progress = progress.lock();
            progress.segments = Some(catalog.segments);
            (progress.windows, progress.backups) = (catalog.windows(), catalog.backups);
            if let Some(head) = progress.head {
                progress.advance(head);
            }
        }
        Err(error) => warn!("cannot list the store: {error}"),
    }
}

impl Progress {
    fn advance(&mut self, head: Head) {
        self.head = Some(head);
        self.windows.iter_mut().rev().take(1).for_each(|last| last.to = head);
    }

    fn last_proven(&self) -> Option<&Backup> {
        self.backups.iter().filter(|backup| backup.proven.is_some()).max_by_key(|backup| backup.proven)
    }
}

async fn status(State(progress): State<Shared>) -> Json<ArchiveStatus> {
    let progress = progress.lock();
    Json(ArchiveStatus {
        last_backup: progress.backups.last().map(describe),
        last_proven: progress.last_proven().map(describe),
        windows: progress.windows.iter().map(window).collect(),
        trouble: progress.trouble.clone(),
    })
}

async fn metrics(State(progress): State<Shared>) -> String {
    let progress = progress.lock();
    let seconds = |time: Option<DateTime<Utc>>| time.map(|time| time.timestamp_millis() as f64 / 1000.0);
    let (newest, window) = (progress.backups.last(), progress.windows.last());
    let gauges = [
        (
            "last_timestamp_seconds",
            "When the newest backup was taken.",
            seconds(newest.map(|backup| backup.manifest.time)),
        ),
        (
            "proven_timestamp_seconds",
            "When a drill last restored a backup.",
            seconds(progress.last_proven().and_then(|backup| backup.proven)),
        ),
        (
            "window_start_timestamp_seconds",
            "The start of the newest unbroken stretch that can be restored to.",
            seconds(window.map(|window| window.from.time)),
        ),
        ("window_end_timestamp_seconds", "How far the log is archived.", seconds(window.map(|window| window.to.time))),
        ("log_gaps", "Gaps in the archived log.", Some(progress.windows.len().saturating_sub(1) as f64)),
        ("log_segments", "Objects in the archived log.", progress.segments.map(|count| count as f64)),
        (
            "archiving",
            "Whether the last attempt to archive the log succeeded.",
            Some(f64::from(progress.ensemble.is_some() && progress.trouble.is_none())),
        ),
    ];
    let registry = Registry::new();
    for (name, help, value) in gauges {
        let Some(value) = value else { continue };
        let gauge = Gauge::new(format!("quorate_backup_{name}"), help).expect("the name is valid");
        gauge.set(value);
        registry.register(Box::new(gauge)).expect("each name is used once");
    }
    TextEncoder::new().encode_to_string(&registry.gather()).expect("gauges encode")
}
