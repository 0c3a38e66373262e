//! The member's memory budget: one limit, and the share of it that each thing a client can make it hold may take.
//!
//! The tree's share is enforced by the leader, and the rest here. Whoever finds a share used up waits for room, except
//! for watches and events, which cannot wait.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Weak};
use std::task::Waker;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::limits;

/// In bytes. What they leave is for the program, its peers' traffic, idle connections and the allocator's waste.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shares {
    pub limit: usize,
    /// Nodes, their ACLs, and sessions.
    pub tree: usize,
    /// Old values that snapshots keep alive while they are written.
    pub copies: usize,
    /// Requests that are arriving, and replies that are leaving.
    pub buffers: usize,
    /// Events and replies that a connection has not collected.
    pub outboxes: usize,
    /// Requests that await the leader. Each is held about three times.
    pub requests: usize,
    /// Watches may also take half of what the tree leaves of its own share.
    pub watches: usize,
}

impl Shares {
    pub fn of(limit: usize) -> Self {
        let percent = |share: usize| limit / 100 * share;
        Self {
            limit,
            tree: percent(56),
            copies: percent(6),
            buffers: percent(6),
            outboxes: percent(4).min(limits::ALL_OUTBOXES_BYTES),
            requests: percent(2).min(limits::MEMBER_LOAD_BYTES),
            watches: percent(4),
        }
    }
}

/// What is charged to the budget, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryUse {
    pub tree: usize,
    /// The leader refuses to let the tree grow beyond this, the least share among the members.
    pub tree_ceiling: usize,
    pub watches: usize,
    /// All that is on its way to or from clients.
    pub traffic: usize,
}

/// Connections that wait for some share to have room.
#[derive(Default)]
pub(crate) struct Waiters {
    any: AtomicBool,
    wakers: Mutex<Vec<Waker>>,
}

impl Waiters {
    /// Returns whether there is room. If not, the waker is woken when there may be.
    pub fn admit(&self, waker: &Waker, has_room: impl Fn() -> bool) -> bool {
        if has_room() {
            return true;
        }
        let mut wakers = self.wakers.lock();
        if !wakers.iter().any(|known| known.will_wake(waker)) {
            wakers.push(waker.clone());
        }
        self.any.store(true, SeqCst);
        drop(wakers);
        // Room may have been made before there was anyone to wake.
        has_room()
    }

    pub fn wake_if(&self, has_room: impl Fn() -> bool) {
        if self.any.load(SeqCst) && has_room() && self.any.swap(false, SeqCst) {
            let wakers = std::mem::take(&mut *self.wakers.lock());
            wakers.into_iter().for_each(Waker::wake);
        }
    }
}

/// The share for connections' buffers. A request or a reply is begun only while there is room, and then takes all
/// that it needs, so that none is too large ever to pass.
pub(crate) struct Buffers {
    limit: usize,
    used: AtomicUsize,
    waiters: Waiters,
    /// The values that replies share with the tree, by address. Each is charged once, however many send it.
    values: Mutex<HashMap<usize, Weak<SharedValue>>>,
}

impl Buffers {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: 0.into(), waiters: Waiters::default(), values: Mutex::default() })
    }

    pub fn used(&self) -> usize {
        self.used.load(SeqCst)
    }

    pub fn has_room(&self) -> bool {
        self.used() < self.limit
    }

    pub fn admit(&self, waker: &Waker) -> bool {
        self.waiters.admit(waker, || self.has_room())
    }

    /// Changes one holder's charge.
    pub fn recharge(&self, from: usize, to: usize) {
        if from != to {
            self.used.fetch_add(to.wrapping_sub(from), SeqCst);
            self.waiters.wake_if(|| self.has_room());
        }
    }

    pub fn is_shared(&self, value: &[u8]) -> bool {
        self.values.lock().contains_key(&value.as_ptr().addr())
    }

    /// The same bytes, charged until the last reply that holds them is sent. The tree may let go of them sooner.
    pub fn share(self: &Arc<Self>, value: Bytes) -> Arc<SharedValue> {
        let mut values = self.values.lock();
        let known = values.entry(value.as_ptr().addr()).or_default();
        known.upgrade().unwrap_or_else(|| {
            self.used.fetch_add(value.len(), SeqCst);
            let shared = Arc::new(SharedValue { bytes: value, buffers: self.clone() });
            *known = Arc::downgrade(&shared);
            shared
        })
    }
}

pub(crate) struct SharedValue {
    pub bytes: Bytes,
    buffers: Arc<Buffers>,
}

impl Drop for SharedValue {
    fn drop(&mut self) {
        let (mut values, address) = (self.buffers.values.lock(), self.bytes.as_ptr().addr());
        // Another reply may just have shared the value anew.
        if values.get(&address).is_some_and(|known| known.strong_count() == 0) {
            values.remove(&address);
        }
        drop(values);
        self.buffers.recharge(self.bytes.len(), 0);
    }
}

/// What the snapshots that are alive make the tree copy.
#[derive(Default)]
pub(crate) struct Copies {
    /// The tree's count of copied bytes when the oldest of them was taken.
    baseline: AtomicU64,
    are_too_many: AtomicBool,
}

impl Copies {
    /// Each snapshot holds a clone.
    pub fn track(self: &Arc<Self>, copied: u64) -> Arc<Self> {
        if Arc::strong_count(self) == 1 {
            self.baseline.store(copied, Relaxed);
        }
        self.clone()
    }

    /// Returns whether they are too many.
    pub fn review(self: &Arc<Self>, copied: u64, share: usize) -> bool {
        let are_too_many = Arc::strong_count(self) > 1 && copied - self.baseline.load(Relaxed) > share as u64;
        self.are_too_many.store(are_too_many, Relaxed);
        are_too_many
    }

    pub fn are_too_many(&self) -> bool {
        self.are_too_many.load(Relaxed)
    }
}
