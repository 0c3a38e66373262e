//! Runs the tasks of client connections.
//!
//! The member's thread runs them itself, a slice at a time, so a write passes between no threads on its way to the
//! leader or back. Once the process uses most of a core, it leaves them to workers on the other cores. Their sockets and
//! timers stay with the member's runtime in either case.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use async_task::Runnable;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustix::time::{ClockId, clock_gettime};
use tokio::runtime::Handle;

/// How long the member's thread runs connections before its own turn.
const SLICE: Duration = Duration::from_millis(1);
/// The use of the processor is measured over this long.
const LOAD_WINDOW: Duration = Duration::from_millis(20);
/// Below this share of one core, either there is no more work or no core is free for it.
const WORKERS_FROM_LOAD: f32 = 0.9;
/// Waking a worker costs about as much as a few tasks.
const TASKS_PER_WORKER: usize = 8;

#[derive(Clone, Default)]
pub struct RunQueue(Arc<Inner>);

#[derive(Default)]
struct Inner {
    state: Mutex<State>,
    has_work: Condvar,
}

#[derive(Default)]
struct State {
    tasks: VecDeque<Runnable>,
    /// Set while the member's thread sleeps.
    runner: Option<Waker>,
}

impl RunQueue {
    /// Nothing preempts a task, so each must yield within a few milliseconds.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        let inner = self.0.clone();
        let (runnable, task) = async_task::spawn(task, move |runnable| {
            let mut state = inner.state.lock();
            state.tasks.push_back(runnable);
            let runner = state.runner.take();
            drop(state);
            runner.into_iter().for_each(Waker::wake);
        });
        task.detach();
        runnable.schedule();
    }
}

/// The member's thread's end of a [`RunQueue`].
pub struct Runner {
    inner: Arc<Inner>,
    workers: usize,
    uses_workers: bool,
    /// When the current window began, and the processor time that had been used by then.
    window: (Instant, Duration),
}

impl Runner {
    pub fn start(queue: &RunQueue, runtime: &Handle) -> io::Result<Self> {
        let workers = Some(thread::available_parallelism()?.get()).filter(|cores| *cores > 1).unwrap_or(0);
        for _ in 0..workers {
            let (inner, runtime) = (queue.0.clone(), runtime.clone());
            thread::Builder::new().name("clients".into()).spawn(move || {
                let _context = runtime.enter();
                inner.work()
            })?;
        }
        Ok(Self { inner: queue.0.clone(), workers, uses_workers: false, window: (Instant::now(), processor_time()) })
    }

    /// Runs tasks for one slice, or has the workers run them.
    pub fn run(&mut self) {
        let mut state = self.inner.state.lock();
        state.runner = None;
        if state.tasks.is_empty() {
            return;
        }
        let began = Instant::now();
        if began - self.window.0 >= LOAD_WINDOW {
            let (then, used) = std::mem::replace(&mut self.window, (began, processor_time()));
            let load = (self.window.1 - used).div_duration_f32(began - then);
            self.uses_workers = self.workers > 0 && load >= WORKERS_FROM_LOAD;
        }
        if self.uses_workers {
            return;
        }
        while let Some(task) = state.tasks.pop_front() {
            MutexGuard::unlocked(&mut state, || task.run());
            if began.elapsed() >= SLICE {
                break;
            }
        }
    }

    /// Whether [`Runner::run`] has more to do. If not, `waker` is woken when it has.
    pub fn has_tasks(&self, waker: &Waker) -> bool {
        let mut state = self.inner.state.lock();
        let waiting = state.tasks.len();
        if waiting > 0 && !self.uses_workers {
            return true;
        }
        state.runner = Some(waker.clone());
        drop(state);
        for _ in 0..waiting.div_ceil(TASKS_PER_WORKER).min(self.workers) {
            self.inner.has_work.notify_one();
        }
        false
    }

    /// For the times when the member's thread has little else to do.
    pub async fn serve(&mut self) -> Infallible {
        loop {
            poll_fn(|context| {
                self.run();
                if self.has_tasks(context.waker()) { Poll::Ready(()) } else { Poll::Pending }
            })
            .await;
            tokio::task::yield_now().await;
        }
    }
}

impl Inner {
    fn work(&self) -> ! {
        let mut state = self.state.lock();
        loop {
            match state.tasks.pop_front() {
                Some(task) => drop(MutexGuard::unlocked(&mut state, || task.run())),
                None => self.has_work.wait(&mut state),
            }
        }
    }
}

fn processor_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;

    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn a_task_that_always_has_work_leaves_the_thread_its_turn() {
        let queue = RunQueue::default();
        let mut runner = Runner { workers: 0, ..Runner::start(&queue, &Handle::current()).unwrap() };
        let has_run = Arc::new(AtomicBool::new(false));
        let flag = has_run.clone();
        queue.spawn(poll_fn(move |context| {
            flag.store(true, Relaxed);
            context.waker().wake_by_ref();
            Poll::Pending
        }));

        while !has_run.load(Relaxed) {
            runner.run();
        }
    }

    #[tokio::test]
    async fn under_load_a_task_moves_to_a_worker_with_its_timers() {
        let queue = RunQueue::default();
        let mut runner = Runner::start(&queue, &Handle::current()).unwrap();
        let expected =
            if runner.workers > 0 { Some("clients".to_owned()) } else { thread::current().name().map(Into::into) };
        (runner.uses_workers, runner.window.0) = (runner.workers > 0, Instant::now() + Duration::from_secs(3_600));
        let (report, name) = oneshot::channel();
        queue.spawn(async {
            tokio::time::sleep(Duration::from_millis(1)).await;
            report.send(thread::current().name().map(String::from)).unwrap();
        });

        tokio::select! {
            name = name => assert_eq!(name.unwrap(), expected),
            never = runner.serve() => match never {},
        }
    }
}
