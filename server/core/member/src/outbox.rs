//! The replies and events that the member has for one connection, until that connection's task collects them.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use quorate_tree::Identities;

use crate::Shared;
use crate::frozen::FrozenSession;
use crate::handle::ConnectionHandle;
use crate::limits::{self, Load};
use crate::output::Output;

/// How far the member has got with closing a connection. It only ever advances.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CloseState {
    Open,
    /// Take no more requests, and close once those taken are answered.
    Draining,
    /// The last reply, which says that there is no session, is in the outbox. It needs no lease.
    SessionEnded,
    /// Neither read nor send. The connection passes to a successor.
    Frozen,
    /// Close at once. What is unsent might let the client believe in a session that it no longer has.
    Aborted,
}

pub struct Outbox {
    pub output: Output,
    /// The requests whose replies are in `output`.
    pub answered: Load,
    pub close_state: CloseState,
    /// Set with [`CloseState::Frozen`].
    pub(crate) frozen: Option<FrozenSession>,
    /// Events are filtered by these.
    pub identities: Arc<Identities>,
    pub waker: Option<Waker>,
}

impl Outbox {
    /// Discards what is waiting, and whatever comes later.
    pub fn abort(&mut self, all_outbox_bytes: &AtomicUsize) {
        all_outbox_bytes.fetch_sub(self.output.bytes.len(), Relaxed);
        self.output = Output::default();
        self.close_state = CloseState::Aborted;
    }
}

/// Writes to connections' outboxes. Waking them is deferred to `wake_all`, so that each sends its part of a batch in
/// one write.
pub struct OutboxWriter {
    shared: Arc<Shared>,
    wakers: Vec<Waker>,
}

impl OutboxWriter {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { shared, wakers: Vec::new() }
    }

    /// Lets `fill` add to the outbox, unless the client has let too much pile up. Returns how many bytes it added.
    pub fn send(&mut self, handle: &ConnectionHandle, fill: impl FnOnce(&mut Outbox)) -> usize {
        self.send_event(handle, 0, fill)
    }

    /// The same for an event, which one change copies to any number of outboxes. So a long path counts in advance.
    pub fn send_event(
        &mut self,
        handle: &ConnectionHandle,
        path_bytes: usize,
        fill: impl FnOnce(&mut Outbox),
    ) -> usize {
        let all_bytes = &self.shared.outbox_bytes;
        let mut outbox = handle.outbox.lock();
        if outbox.close_state >= CloseState::SessionEnded {
            return 0;
        }
        self.wakers.extend(outbox.waker.take());
        let before = outbox.output.bytes.len();
        let share = self.shared.outbox_limit.load(Relaxed);
        let limit = match all_bytes.load(Relaxed) {
            all if all <= share => share / 2,
            all if all / 2 <= share => limits::LOW_MEMORY_OUTBOX_BYTES.min(share / 2),
            _ => limits::TINY_BYTES,
        };
        if before + path_bytes.saturating_sub(limits::SMALL_BYTES) > limit {
            outbox.abort(all_bytes);
            drop(outbox);
            self.shared.counters.lock().connections_overflowed += 1;
            tracing::warn!(client = %handle.info.lock().peer.address, "closing a connection that does not read its replies");
            return 0;
        }
        fill(&mut outbox);
        let added = outbox.output.bytes.len() - before;
        all_bytes.fetch_add(added, Relaxed);
        added
    }

    pub fn set_close_state(&mut self, handle: &ConnectionHandle, close_state: CloseState) {
        let mut outbox = handle.outbox.lock();
        match close_state {
            _ if outbox.close_state == CloseState::Frozen => {}
            CloseState::Aborted => outbox.abort(&self.shared.outbox_bytes),
            _ => outbox.close_state = outbox.close_state.max(close_state),
        }
        self.wakers.extend(outbox.waker.take());
    }

    /// Makes the connection check its lease again.
    pub fn wake_later(&mut self, handle: &ConnectionHandle) {
        self.set_close_state(handle, CloseState::Open);
    }

    pub fn wake_all(&mut self) {
        self.wakers.drain(..).for_each(Waker::wake);
    }
}
