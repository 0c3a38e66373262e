//! The member's thread. It opens the member from disk, runs it, and opens it again whenever that is the way on: after
//! a snapshot was installed, the disk failed, or the data was found wrong or given up.

mod disk;
mod running;

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quorate_admin::{Code, Refusal, Status};
use quorate_member::{Failure, Member, Reopen, Supervisor};
use quorate_storage::Store;
use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_blocking;
use tracing::{error, info};

use self::disk::Disk;
use self::running::{End, Running};
use crate::meters::{millis, record};
use crate::peers::{Network, Peers};
use crate::server::{Answer, Call, Server};
use crate::voters_note::VotersNote;
use crate::{clock, mapping, status};

pub const OPENED: &str = "opened the data directory";

const MIN_PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// A member that ran for this long was not failing in a loop.
const STEADY_AFTER: Duration = Duration::from_secs(30);

/// The result says why the thread ended: well after [`Call::Stop`], or for something that only a person can mend.
pub fn spawn(
    server: Server,
    network: Network,
    calls: mpsc::Receiver<Call>,
    note: VotersNote,
) -> std::io::Result<oneshot::Receiver<anyhow::Result<()>>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().thread_name("archive").build()?;
    let (report, ended) = oneshot::channel();
    let supervisor = Arc::new(mapping::supervisor(server.settings()).into());
    let driver = Driver { server, network, calls, supervisor, note, last: None, pause: MIN_PAUSE, stopping: false };
    std::thread::Builder::new().name("member".into()).spawn(move || {
        let result = runtime.block_on(driver.run());
        runtime.shutdown_background();
        let _ = report.send(result);
    })?;
    Ok(ended)
}

struct Driver {
    server: Server,
    network: Network,
    calls: mpsc::Receiver<Call>,
    /// What the member said when it was last open.
    last: Option<Status>,
    /// Its calls block, so they run on another thread, one at a time.
    supervisor: Arc<Mutex<Supervisor>>,
    note: VotersNote,
    pause: Duration,
    stopping: bool,
}

impl Driver {
    async fn run(mut self) -> anyhow::Result<()> {
        let mut attempts = 0;
        while !self.stopping {
            attempts += 1;
            self.supervisor.lock().set_unlisted_voters(self.note.unlisted.clone());
            let started = Instant::now();
            let Some(opened) = self.supervise(|supervisor| supervisor.open(clock::now)).await else { break };
            let took = started.elapsed();
            match opened {
                Ok((member, store)) => self.serve(member, store, took).await?,
                Err(cause @ Failure::Fatal(_)) => return Err(cause.into()),
                Err(cause @ Failure::Disk(_)) if attempts == 1 => return Err(cause.into()),
                // Each attempt reads all the data, which must not take up the whole of a core.
                Err(cause) => self.endure(&cause.into(), took).await,
            }
        }
        Ok(())
    }

    async fn serve(&mut self, mut member: Member, store: Store, took: Duration) -> anyhow::Result<()> {
        let (server, started) = (self.server.clone(), Instant::now());
        server.set_trouble(None);
        server.set_open(Some((member.shared().clone(), store.handle())));
        record(&mut server.meters_mut().open_ms, millis(took));
        let Status { id, version, disk, last_zxid, .. } = status::report(&server, &member);
        info!(member = id, version, disk, %last_zxid, took_ms = millis(took), "{OPENED}");

        let (mut disk, completions) = Disk::start(server.clone(), store)?;
        let mut peers = Peers::start(&self.network, server.settings())?;
        let running = Running {
            server: &server,
            calls: &mut self.calls,
            member: &mut member,
            peers: &mut peers,
            disk: &mut disk,
            completions,
            note: &mut self.note,
            stopping: &mut self.stopping,
            commands: Default::default(),
            snapshots: Default::default(),
        };
        let end = running.run().await;
        // Whatever was queued last, such as the word that ends a handover, gets its turn to leave.
        tokio::task::yield_now().await;
        drop(peers);
        self.last = Some(status::report(&server, &member));
        // A file has rotted and the tree is sound, so a new snapshot spares this member its vote.
        let rescue = matches!(&end, End::Failed(cause) if cause.is_corruption()).then(|| member.snapshot()).flatten();
        // Dropping the member closes its connections. The server's handle goes last, since freeing a tree takes long.
        drop(member);
        if self.stopping {
            // The store records the clean stop.
            disk.close();
            return Ok(());
        }
        if started.elapsed() > STEADY_AFTER {
            self.pause = MIN_PAUSE;
        }
        let close = move || {
            if let (Some(snapshot), Some(store_handle)) = (rescue, server.store_handle())
                && let Err(error) = store_handle.write_snapshot(&snapshot.checkpoint, |out| snapshot.encode(out))
            {
                error!(%error, "cannot write a snapshot in place of the damaged files");
            }
            server.set_open(None);
            disk.close();
        };
        if self.off_thread(close).await.is_some() {
            self.prepare_reopening(end).await;
        }
        Ok(())
    }

    async fn prepare_reopening(&mut self, end: End) {
        match end {
            End::Stopped => self.stopping = true,
            End::Reopen(Reopen::Installed) => info!("installed the leader's snapshot"),
            End::Reopen(reason @ Reopen::Diverged(_)) => {
                self.server.meters_mut().divergences += 1;
                self.supervisor.lock().quarantine(reason);
            }
            End::Reopen(reason @ Reopen::Unreadable(..)) => self.endure(&reason.into(), Duration::ZERO).await,
            End::Failed(cause) => {
                self.server.meters_mut().disk_failures += 1;
                self.endure(&cause.into(), Duration::ZERO).await;
            }
            End::Recover(answer) => self.replace_data(|it| it.recover(clock::now()).map(drop), answer).await,
            End::Reset(answer) => self.replace_data(Supervisor::reset, answer).await,
        }
    }

    async fn replace_data(&mut self, work: fn(&mut Supervisor) -> Result<(), Failure>, answer: Answer<()>) {
        let Some(result) = self.supervise(work).await else { return };
        match &result {
            // What was true of the old data would mislead a caller who asks next.
            Ok(()) => self.last = None,
            Err(cause) => error!(%cause, "cannot replace this member's data"),
        }
        let _ = answer.send(result.map_err(|cause| Refusal::new(Code::Unavailable, cause.to_string())));
    }

    /// Reports trouble with the disk, and waits a while before the next attempt.
    async fn endure(&mut self, cause: &anyhow::Error, at_least: Duration) {
        if self.server.trouble().is_none() {
            error!(%cause, "this member has stopped serving, and will keep trying to reopen its data");
        }
        self.server.set_trouble(Some(cause.to_string()));
        let pause = self.pause.max(at_least);
        self.pause = MAX_PAUSE.min(2 * self.pause);
        self.while_closed(tokio::time::sleep(pause)).await;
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
                call = self.calls.recv() => match call {
                    Some(Call::Status(answer)) => {
                        // With nothing known, any status would pass for that of an empty member.
                        if let Some(last) = self.last.clone() {
                            let _ = answer.send(Ok(status::closed(&self.server, last)));
                        }
                    }
                    Some(Call::Stop) | None => {
                        self.stopping = true;
                        return None;
                    }
                    Some(_) => {}
                },
            }
        }
    }
}
