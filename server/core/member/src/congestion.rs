//! Keeps large replies from filling the network's queues, where heartbeats would wait behind them.
//!
//! TCP limits each socket, and thousands of sockets together can still queue seconds of traffic. A member's reports
//! leave by the same link, so a confirmed report shows that what was sent before it has gone. Large output may run one
//! window ahead of that. On a link that keeps up, reports return long before the window is used.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const WINDOW_BYTES: u64 = 8 << 20;

/// Counts the bytes of large output since the member was opened.
#[derive(Default)]
pub(crate) struct SendWindow {
    sent: AtomicU64,
    confirmed: AtomicU64,
}

impl SendWindow {
    pub fn is_open(&self) -> bool {
        self.sent() < self.confirmed.load(Relaxed) + WINDOW_BYTES
    }

    pub fn sent(&self) -> u64 {
        self.sent.load(Relaxed)
    }

    /// Returns whether a report should leave now, so as to be back before the window closes.
    pub fn handle_sent(&self, bytes: usize) -> bool {
        let (before, step) = (self.sent.fetch_add(bytes as u64, Relaxed), WINDOW_BYTES / 4);
        (before + bytes as u64) / step > before / step
    }

    /// A report has been confirmed that left when [`SendWindow::sent`] was this.
    pub fn confirm(&self, sent: u64) {
        self.confirmed.fetch_max(sent, Relaxed);
    }
}
