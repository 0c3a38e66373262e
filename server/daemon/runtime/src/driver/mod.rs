//! The member's thread. It opens the member from disk, runs it, and reopens it after a snapshot was installed, the
//! disk failed, or the data was quarantined, recovered or reset.

mod copy;
mod disk;
mod event_loop;

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quorate_admin::{Code, Refusal, Stall, Status};
use quorate_member::{Failure, Member, Reopen, Supervisor};
use quorate_storage::Store;
use tokio::sync::{mpsc, oneshot};
use tokio::task::coop::unconstrained;
use tokio::task::spawn_blocking;
use tracing::{error, info, warn};

use self::disk::DiskWorker;
use self::event_loop::{EventLoop, Exit};
use crate::apache::Sockets;
use crate::peers::{Network, Peers};
use crate::process_metrics::{millis, record};
use crate::restart::{self, KeeperAddress};
use crate::run_queue::Runner;
use crate::server::{Call, ReplySender, Server};
use crate::voters_file::VotersFile;
use crate::{clock, core_settings, status};

pub const OPENED: &str = "opened the data directory";

const MIN_BACKOFF: Duration = Duration::from_millis(100);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// A member that ran for this long was not failing in a loop.
const RESET_BACKOFF_AFTER: Duration = Duration::from_secs(30);

/// The result is `Ok` after [`Call::Stop`] or [`Call::Freeze`], and an error for a failure that only an administrator
/// can repair. `predecessor` may hold connections to resume.
pub fn spawn(
    server: Server,
    network: Network,
    calls: mpsc::Receiver<Call>,
    voters_file: VotersFile,
    predecessor: Option<KeeperAddress>,
) -> std::io::Result<oneshot::Receiver<anyhow::Result<()>>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().thread_name("storage").build()?;
    let (report, ended) = oneshot::channel();
    let kerberos = server.authentication().kerberos.clone();
    let supervisor = Arc::new(core_settings::supervisor(server.settings(), kerberos).into());
    let mut driver = Driver {
        clients: Runner::start(&server.clients().queue, runtime.handle())?,
        keeper: predecessor,
        server,
        network,
        calls,
        supervisor,
        voters_file,
        last_status: None,
        backoff: MIN_BACKOFF,
        stopping: false,
    };
    // Tokio's budget for one task would be shared by all the connections that this one runs.
    runtime.spawn(unconstrained(async move {
        let _ = report.send(driver.run().await);
        let Driver { mut clients, calls, network, .. } = driver;
        drop((calls, network));
        // Until the process ends, for the connections that are still closing.
        clients.serve().await
    }));
    std::thread::Builder::new().name("member".into()).spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(ended)
}

struct Driver {
    server: Server,
    network: Network,
    calls: mpsc::Receiver<Call>,
    clients: Runner,
    /// Until the member is first opened, where to take connections from. Once it freezes, where to give them.
    keeper: Option<KeeperAddress>,
    /// The member's status when it was last open.
    last_status: Option<Status>,
    /// Its calls block, so they run on another thread, one at a time.
    supervisor: Arc<Mutex<Supervisor>>,
    voters_file: VotersFile,
    backoff: Duration,
    stopping: bool,
}

impl Driver {
    async fn run(&mut self) -> anyhow::Result<()> {
        let mut attempts = 0;
        while !self.stopping {
            attempts += 1;
            self.supervisor.lock().set_unlisted_voters(self.voters_file.unlisted.clone());
            let started = Instant::now();
            let Some(opened) = self.supervise(|supervisor| supervisor.open(clock::now)).await else { break };
            let took = started.elapsed();
            match opened {
                Ok((member, store)) => {
                    match member.configuration().and_then(|logged| copy::stall(self.server.settings(), logged)) {
                        Some(stall) => self.close_copy(member, store, stall).await,
                        None => self.serve(member, store, took).await?,
                    }
                }
                Err(cause @ Failure::Fatal(_)) => return Err(cause.into()),
                Err(cause @ Failure::Disk(_)) if attempts == 1 => return Err(cause.into()),
                // Each attempt reads all the data, which must not take up the whole of a core.
                Err(cause) => self.back_off(&cause.into(), took).await,
            }
        }
        Ok(())
    }

    async fn serve(&mut self, mut member: Member, store: Store, took: Duration) -> anyhow::Result<()> {
        let (server, started) = (self.server.clone(), Instant::now());
        if let Some(keeper) = self.keeper.take() {
            restart::take(&server, keeper, &mut member).await;
        }
        server.set_disk_error(None);
        server.set_open(Some((member.shared().clone(), store.handle())));
        record(&mut server.metrics_mut().open_ms, millis(took));
        let Status { id, version, disk, last_zxid, .. } = status::report(&server, &member);
        info!(member = id, version, disk, %last_zxid, took_ms = millis(took), "{OPENED}");

        let (mut disk, completions) = DiskWorker::start(server.clone(), store)?;
        let mut peers = Peers::start(&self.network, server.settings(), server.peer_queries())?;
        let event_loop = EventLoop {
            server: &server,
            calls: &mut self.calls,
            member: &mut member,
            peers: &mut peers,
            clients: &mut self.clients,
            apache: Sockets::new(&server),
            disk: &mut disk,
            completions,
            voters_file: &mut self.voters_file,
            stopping: &mut self.stopping,
            keeper: &mut self.keeper,
            commands: Default::default(),
            snapshots: Default::default(),
        };
        let exit = event_loop.run().await;
        // Send what was queued last, such as the ballot that completes a handover.
        poll_fn(|context| Poll::Ready(peers.poll(context))).await;
        tokio::task::yield_now().await;
        drop(peers);
        if let (Exit::Frozen(frozen), Some(keeper)) = (&exit, self.keeper.take()) {
            tokio::select! {
                () = restart::give(&server, keeper, *frozen) => {}
                never = self.clients.serve() => match never {},
            }
        }
        self.last_status = Some(status::report(&server, &member));
        // A file is corrupt but the tree is intact, so a new snapshot lets this member keep its data and its vote.
        let replacement =
            matches!(&exit, Exit::Failed(cause) if cause.is_corruption()).then(|| member.snapshot()).flatten();
        // Dropping the member closes its connections. The server's handle goes last, since freeing a tree takes long.
        drop(member);
        if self.stopping {
            // The store records the clean stop. The connections close meanwhile, even if the disk has hung.
            tokio::select! {
                closed = spawn_blocking(|| disk.close()) => return Ok(closed?),
                never = self.clients.serve() => match never {},
            }
        }
        if started.elapsed() > RESET_BACKOFF_AFTER {
            self.backoff = MIN_BACKOFF;
        }
        let close = move || {
            if let (Some(snapshot), Some(store_handle)) = (replacement, server.store_handle())
                && let Err(error) = store_handle.write_snapshot(&snapshot.checkpoint, |out| snapshot.encode(out))
            {
                error!(%error, "cannot write a snapshot in place of the damaged files");
            }
            server.set_open(None);
            disk.close();
        };
        if self.off_thread(close).await.is_some() {
            self.prepare_reopening(exit).await;
        }
        Ok(())
    }

    /// The member is never polled, so it sends nothing and logs nothing.
    async fn close_copy(&mut self, member: Member, mut store: Store, stall: Stall) {
        self.server.set_disk_error(None);
        let last = status::report(&self.server, &member);
        self.last_status = Some(last.clone());
        drop(member);
        let Some(closed) = self.off_thread(move || store.close()).await else { return };
        if let Err(error) = closed {
            warn!(%error, "cannot record the clean stop");
        }
        self.server.set_holds_copy(true);
        let exit = self.hold_copy(last, stall).await;
        self.server.set_holds_copy(false);
        self.prepare_reopening(exit).await;
    }

    async fn prepare_reopening(&mut self, exit: Exit) {
        match exit {
            Exit::Stopped | Exit::Frozen(_) => self.stopping = true,
            Exit::Reopen(Reopen::Installed) => info!("installed the leader's snapshot"),
            Exit::Reopen(reason @ Reopen::Diverged(_)) => {
                self.server.metrics_mut().divergences += 1;
                self.supervisor.lock().quarantine(reason);
            }
            Exit::Reopen(reason @ Reopen::Unreadable(..)) => self.back_off(&reason.into(), Duration::ZERO).await,
            Exit::Failed(cause) => {
                self.server.metrics_mut().disk_failures += 1;
                self.back_off(&cause.into(), Duration::ZERO).await;
            }
            Exit::Recover(reply) => self.replace_data(|it| it.recover(clock::now()).map(drop), reply).await,
            Exit::Reset(reply) => self.replace_data(Supervisor::reset, reply).await,
        }
    }

    async fn replace_data(&mut self, work: fn(&mut Supervisor) -> Result<(), Failure>, reply: ReplySender<()>) {
        let Some(result) = self.supervise(work).await else { return };
        match &result {
            // The last status describes the old data.
            Ok(()) => self.last_status = None,
            Err(cause) => error!(%cause, "cannot replace this member's data"),
        }
        let _ = reply.send(result.map_err(|cause| Refusal::new(Code::Unavailable, cause.to_string())));
    }

    /// Records the disk error, and waits before the next attempt to open the member.
    async fn back_off(&mut self, cause: &anyhow::Error, at_least: Duration) {
        if self.server.disk_error().is_none() {
            error!(%cause, "this member has stopped serving, and will keep trying to reopen its data");
        }
        self.server.set_disk_error(Some(cause.to_string()));
        let backoff = self.backoff.max(at_least);
        self.backoff = MAX_BACKOFF.min(2 * self.backoff);
        self.while_closed(tokio::time::sleep(backoff)).await;
    }

    async fn supervise<T: Send + 'static>(&mut self, work: fn(&mut Supervisor) -> T) -> Option<T> {
        let supervisor = self.supervisor.clone();
        self.off_thread(move || work(&mut supervisor.lock())).await
    }

    async fn off_thread<T: Send + 'static>(&mut self, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let result = self.while_closed(spawn_blocking(work)).await?;
        Some(result.expect("a panic ends the process"))
    }

    /// Answers calls until `work` is done. `None` if a stop came first.
    async fn while_closed<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                result = &mut work => return Some(result),
                never = self.clients.serve() => match never {},
                call = self.calls.recv() => match call {
                    Some(Call::Status(reply)) => {
                        // With nothing known, any status would pass for that of an empty member.
                        if let Some(last) = self.last_status.clone() {
                            let _ = reply.send(Ok(status::closed(&self.server, last)));
                        }
                    }
                    Some(Call::Stop | Call::Freeze(_)) | None => {
                        self.stopping = true;
                        return None;
                    }
                    Some(_) => {}
                },
            }
        }
    }
}
