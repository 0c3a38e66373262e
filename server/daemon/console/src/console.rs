//! What the routes, and the answers to peers, share.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::{Semaphore, oneshot};

use crate::activity::Meter;
use crate::ensemble::{EnsembleSample, LastSeen};
use crate::failure::Failure;
use crate::login_limiter::LoginLimiter;
use crate::logins::Logins;
use crate::{Host, traffic};

/// Each search is followed by a pause this many times as long, so that all viewers together take a quarter of one core.
pub const PAUSE_FACTOR: u32 = 3;

pub struct Console<H> {
    pub(crate) host: H,
    pub(crate) login_limiter: Mutex<LoginLimiter>,
    pub(crate) logins: Mutex<Logins>,
    pub(crate) traffic: Mutex<traffic::History>,
    pub(crate) last_seen: Mutex<LastSeen>,
    pub(crate) meter: Meter,
    pub(crate) findings: tokio::sync::Mutex<Option<(Instant, Value)>>,
    pub(crate) log_searches: Arc<Semaphore>,
    searches: Arc<Semaphore>,
    inspections: Semaphore,
}

impl<H: Host> Console<H> {
    /// It starts a task that lasts as long as the runtime.
    pub fn new(host: H) -> Arc<Self> {
        let (login_limiter, logins, traffic, last_seen, meter, findings) = Default::default();
        let console = Arc::new(Self {
            host,
            login_limiter,
            logins,
            traffic,
            last_seen,
            meter,
            findings,
            log_searches: Semaphore::new(1).into(),
            searches: Semaphore::new(1).into(),
            inspections: Semaphore::new(1),
        });
        let measured = console.clone();
        tokio::spawn(async move { measured.meter.run(&measured.host).await });
        console
    }

    /// One at a time, so that many viewers cannot keep the member's thread busy. It waits for no search, since a page
    /// takes a late answer for a frozen member.
    pub(crate) async fn sample(&self) -> Result<EnsembleSample, Failure> {
        let _permit = self.inspections.acquire().await;
        let sample = self.host.inspect().await.map(EnsembleSample::new).ok_or_else(Failure::unavailable)?;
        self.last_seen.lock().learn(&sample, self.host.now().monotonic);
        Ok(sample)
    }

    /// Runs work whose cost grows with the tree: one at a time, away from the clients' threads.
    pub(crate) async fn search<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let permit = self.searches.clone().acquire_owned().await;
        let (sender, receiver) = oneshot::channel();
        tokio::task::spawn_blocking(move || {
            let began = Instant::now();
            // The viewer may have left, but the pause is still due.
            let _ = sender.send(work());
            std::thread::sleep(PAUSE_FACTOR * began.elapsed());
            drop(permit);
        });
        receiver.await.map_err(|_| Failure::unavailable())?
    }
}
