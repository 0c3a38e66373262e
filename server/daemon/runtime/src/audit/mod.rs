//! Writes the audit trail, on a thread of its own. `docs/audit.md` describes it.

mod format;
mod output;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use quorate_member::audit::{AuditQueue, Line};
use quorate_settings::Audit;
use quorate_tree::Actor;

use self::format::Formatter;
pub use self::format::rfc3339;
use self::output::Output;
use crate::clock;
use crate::server::Server;

/// The thread polls this often, so that the member never pays for waking it.
const INTERVAL: Duration = Duration::from_millis(20);
const WRITE_BYTES: usize = 128 << 10;
/// Lines that wait for their output may take this fraction of the memory budget, up to a point.
const QUEUE_FRACTION: usize = 128;
const MAX_QUEUED_BYTES: usize = 32 << 20;
/// Nobody may be reading our output, and that must not keep the process from ending.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

/// A process has one member, which is reopened, and one trail, which is not.
pub static AUDIT_QUEUE: LazyLock<Arc<AuditQueue>> = LazyLock::new(Arc::default);

impl Server {
    /// Records an action that leaves no entry in the log.
    pub fn audit(&self, operation: &'static str, actor: Actor<'_>, refusal: Option<&str>) {
        if self.settings().audit.is_some() {
            let refusal = refusal.map(|refusal| refusal.to_owned().into());
            AUDIT_QUEUE.push_line(Line { actor: actor.into_owned(), refusal, ..own_line(operation) });
        }
    }
}

fn own_line(operation: &'static str) -> Line<'static> {
    Line { time_ms: clock::now().wall_ms, operation, ..Line::default() }
}

pub struct Auditor {
    stop: mpsc::Sender<()>,
    stopped: mpsc::Receiver<()>,
}

impl Auditor {
    pub fn start(settings: &Audit, member: u64, memory_bytes: usize) -> anyhow::Result<Self> {
        let output = Output::start(settings.file.as_deref(), MAX_QUEUED_BYTES.min(memory_bytes / QUEUE_FRACTION))?;
        let mut writer = Writer { formatter: Formatter::new(settings.format, member), output, lines: 0, lost: 0 };
        let ((stop, stopping), (done, stopped)) = (mpsc::channel(), mpsc::channel());
        AUDIT_QUEUE.push_line(own_line("serverStart"));
        std::thread::Builder::new().name("audit".into()).spawn(move || {
            let mut items = Vec::new();
            loop {
                let is_last = stopping.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout);
                let dropped = AUDIT_QUEUE.take(&mut items);
                items.drain(..).for_each(|item| item.lines(|line| writer.add(line)));
                writer.lost += dropped;
                writer.flush();
                if is_last {
                    writer.output.close();
                    return drop(done);
                }
            }
        })?;
        Ok(Self { stop, stopped })
    }

    /// Writes what is queued.
    pub fn stop(self) {
        AUDIT_QUEUE.push_line(own_line("serverStop"));
        drop(self.stop);
        let _: Result<(), _> = self.stopped.recv_timeout(STOP_TIMEOUT);
    }
}

struct Writer {
    formatter: Formatter,
    output: Output,
    /// Formatted, and not yet written.
    lines: u64,
    /// Dropped events that no `eventsLost` line has reported yet.
    lost: u64,
}

impl Writer {
    fn add(&mut self, line: &Line<'_>) {
        self.formatter.line(line);
        self.lines += 1;
        if self.formatter.out.len() >= WRITE_BYTES {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let lost = std::mem::take(&mut self.lost) + self.output.take_lost();
        if lost > 0 {
            self.formatter.loss(clock::now().wall_ms, lost);
        }
        if !self.formatter.out.is_empty() {
            self.output.send(&self.formatter.out, std::mem::take(&mut self.lines) + lost);
            self.formatter.out.clear();
        }
    }
}
