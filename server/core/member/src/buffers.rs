//! The share of the memory budget for connections' buffers, and the queue of connections that wait for it.
//!
//! A large request or reply is begun only while there is room, and then takes all that it needs, so that none is too
//! large ever to pass. Small ones never wait, so pings go on.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};
use std::task::Waker;

use bytes::Bytes;
use parking_lot::Mutex;

use crate::fairness::Account;
use crate::{ConnectionId, limits};

/// Connections that wait for some share to have room. Each heartbeat wakes them too, so none is forgotten.
#[derive(Default)]
pub(crate) struct Waiters {
    any: AtomicBool,
    wakers: Mutex<BTreeMap<ConnectionId, Waker>>,
}

impl Waiters {
    pub fn add(&self, connection: ConnectionId, waker: &Waker) {
        self.wakers.lock().insert(connection, waker.clone());
        self.any.store(true, Relaxed);
    }

    /// Returns whether there were any.
    pub fn wake(&self) -> bool {
        let any = self.any.load(Relaxed) && self.any.swap(false, Relaxed);
        if any {
            let wakers = std::mem::take(&mut *self.wakers.lock());
            wakers.into_values().for_each(Waker::wake);
        }
        any
    }
}

pub(crate) struct Buffers {
    limit: usize,
    used: AtomicUsize,
    /// The part of `used` that is input waiting for room. Only handling that input frees it, so counting it against
    /// admission would deadlock.
    waiting: AtomicUsize,
    pub waiters: Waiters,
    /// The values that replies share with the tree, by address. Each is charged once, however many send it.
    values: Mutex<HashMap<usize, Weak<SharedValue>>>,
}

impl Buffers {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self {
            limit,
            used: 0.into(),
            waiting: 0.into(),
            waiters: Waiters::default(),
            values: Mutex::default(),
        })
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn is_mostly_free(&self) -> bool {
        self.used() < self.limit / 4
    }

    /// One account may take half, so that the others need not wait for it.
    pub fn has_room_for(&self, account: &Account) -> bool {
        self.used() < self.limit && account.buffer_bytes.load(Relaxed) < self.limit / 2
    }

    /// The most that a request or a reply may take without waiting.
    pub fn small_bytes(&self) -> usize {
        if self.used() / 2 < self.limit { limits::SMALL_BYTES } else { limits::TINY_BYTES }
    }

    /// Empties a buffer, and keeps its capacity for reuse only while memory is plentiful.
    pub fn recycle(&self, buffer: &mut Vec<u8>) {
        let room = buffer.capacity();
        if room > limits::IDLE_BUFFER_BYTES || room > 0 && !self.is_mostly_free() {
            *buffer = Vec::new();
        }
        buffer.clear();
    }

    pub fn charge_to(self: &Arc<Self>, account: Arc<Account>) -> Charge {
        Charge { buffers: self.clone(), account, bytes: 0, waiting_bytes: 0, was_refused: false }
    }

    pub fn is_shared(&self, value: &[u8]) -> bool {
        self.values.lock().contains_key(&value.as_ptr().addr())
    }

    /// The same bytes, charged until the last reply that holds them is sent. The tree may drop them sooner.
    pub fn share(self: &Arc<Self>, value: Bytes, account: Arc<Account>) -> Arc<SharedValue> {
        let mut values = self.values.lock();
        let known = values.entry(value.as_ptr().addr()).or_default();
        known.upgrade().unwrap_or_else(|| {
            let mut charge = self.charge_to(account);
            charge.set(value.len());
            let shared = Arc::new(SharedValue { bytes: value, charge });
            *known = Arc::downgrade(&shared);
            shared
        })
    }
}

/// The bytes of the share that one connection or shared value holds.
pub(crate) struct Charge {
    buffers: Arc<Buffers>,
    account: Arc<Account>,
    bytes: usize,
    waiting_bytes: usize,
    was_refused: bool,
}

impl Charge {
    pub fn has_room(&self) -> bool {
        self.buffers.has_room_for(&self.account)
    }

    /// The bytes that will be freed without any further admission: in total, and of this account.
    fn in_progress(&self) -> (usize, usize) {
        let Account { buffer_bytes, waiting_bytes, .. } = &*self.account;
        let all = self.buffers.used().saturating_sub(self.buffers.waiting.load(Relaxed));
        (all, buffer_bytes.load(Relaxed).saturating_sub(waiting_bytes.load(Relaxed)))
    }

    /// Adds this much if there is room, or if the share is overrun by less than `slack`. If not, the waker is woken
    /// when there may be.
    pub fn admit(&mut self, connection: ConnectionId, waker: &Waker, bytes: usize, slack: usize) -> bool {
        let (all, own) = self.in_progress();
        let has_room = all < self.buffers.limit + slack && own < self.buffers.limit / 2 + slack;
        self.was_refused = !has_room;
        if has_room {
            self.set(self.bytes + bytes);
        } else {
            self.buffers.waiters.add(connection, waker);
        }
        has_room
    }

    /// Ends a poll, after which this much of the charge is input.
    pub fn record_input(&mut self, bytes: usize) {
        // Input larger than a few reads was admitted explicitly. It must stay counted, or the next large frame would be
        // admitted too.
        let waiting = if std::mem::take(&mut self.was_refused) { bytes.min(4 * limits::READ_BYTES) } else { 0 };
        let before = std::mem::replace(&mut self.waiting_bytes, waiting);
        if waiting != before {
            self.buffers.waiting.fetch_add(waiting.wrapping_sub(before), Relaxed);
            self.account.waiting_bytes.fetch_add(waiting.wrapping_sub(before), Relaxed);
        }
        if waiting > before {
            self.wake_if_room();
        }
    }

    fn wake_if_room(&self) {
        // Waking every waiter when there is room for only one would poll thousands of connections for nothing.
        let (all, own) = self.in_progress();
        if all < self.buffers.limit && own <= self.buffers.limit / 4 {
            self.buffers.waiters.wake();
        }
    }

    pub fn set(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        if bytes == before {
            return;
        }
        let change = bytes.wrapping_sub(before);
        self.buffers.used.fetch_add(change, Relaxed);
        self.account.buffer_bytes.fetch_add(change, Relaxed);
        if before > bytes + limits::SMALL_BYTES {
            self.wake_if_room();
        }
    }

    pub fn move_to(&mut self, account: &Arc<Account>) {
        if !Arc::ptr_eq(&self.account, account) {
            let bytes = self.bytes;
            *self = self.buffers.charge_to(account.clone());
            self.set(bytes);
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.record_input(0);
        self.set(0);
    }
}

pub(crate) struct SharedValue {
    pub bytes: Bytes,
    charge: Charge,
}

impl Drop for SharedValue {
    fn drop(&mut self) {
        let (mut values, address) = (self.charge.buffers.values.lock(), self.bytes.as_ptr().addr());
        // Another reply may just have shared the value anew.
        if values.get(&address).is_some_and(|known| known.strong_count() == 0) {
            values.remove(&address);
        }
    }
}
