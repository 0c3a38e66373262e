//! Keeps one client's flood from slowing the tenants beside it, though nobody has set it a limit.
//!
//! A request is *bulk* if its connection has several more pending, or if it moves a lot of data. While a tenant is
//! sending requests one at a time, everyone else's bulk requests are paced. Without tenants nobody is.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use quorate_zab::Time;

/// With this many others outstanding or unread, a request is bulk.
pub const BULK_REQUESTS: usize = 4;
/// So is one that costs as much as this many.
pub const BULK_COST: i64 = 16;

/// Each request that a tenant sends alone has the others paced for this long, so a quiet tenant costs them little.
const PROTECTION_MS: u64 = 10;
const MAX_PROTECTION_MS: u64 = 100;

const NS_PER_MS: i64 = 1_000_000;
const NS_PER_SECOND: i64 = 1_000 * NS_PER_MS;
/// Whoever has been quiet may use this much of a rate at once.
const BURST_NS: i64 = NS_PER_SECOND;
/// Debt beyond this is forgiven, so that a client soon recovers once it stops flooding.
const MAX_DEBT_NS: i64 = 5 * NS_PER_SECOND;

/// What the connections of one tenant use together, or those of no tenant from one address.
#[derive(Default)]
pub(crate) struct Account {
    pub buffer_bytes: AtomicUsize,
    /// The part of those that is input waiting for room.
    pub waiting_bytes: AtomicUsize,
    pub bulk: Mutex<Rate>,
}

/// How much of a rate has been used.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rate {
    /// Each request moves this forward, so waiting connections resume at different times.
    spent_until_ns: Option<i64>,
}

impl Rate {
    /// Pays for `cost` requests, and returns when they may run, if that is not now. Without `waits` no debt is kept.
    pub fn spend(&mut self, per_second: u64, cost: i64, waits: bool, now: Time) -> Option<Time> {
        let now_ns = now.0.cast_signed() * NS_PER_MS;
        let price_ns = cost.saturating_mul(NS_PER_SECOND) / i64::try_from(per_second).unwrap_or(i64::MAX).max(1);
        let due_ns = self.spent_until_ns.unwrap_or(i64::MIN).max(now_ns - BURST_NS).saturating_add(price_ns);
        let until_ns = due_ns.min(now_ns + if waits { MAX_DEBT_NS } else { 0 });
        self.spent_until_ns = Some(until_ns);
        (due_ns > now_ns).then(|| now + (until_ns - now_ns).cast_unsigned().div_ceil(NS_PER_MS.cast_unsigned()))
    }
}

/// The tenants that are sending single requests, and that others are paced to protect.
#[derive(Default)]
pub(crate) struct ProtectedTenants {
    until: AtomicU64,
    /// The last two, by their account's address. One of them is never the account that asks.
    latest: Mutex<[(usize, Time); 2]>,
}

impl ProtectedTenants {
    pub fn extend(&self, account: &Arc<Account>, now: Time) {
        let (mut latest, key) = (self.latest.lock(), Arc::as_ptr(account).addr());
        if latest[0].0 != key {
            latest.swap(0, 1);
        }
        latest[0] = (key, (latest[0].1.max(now) + PROTECTION_MS).min(now + MAX_PROTECTION_MS));
        self.until.fetch_max(latest[0].1.0, Relaxed);
    }

    #[inline]
    pub fn paces(&self, account: &Arc<Account>, now: Time) -> bool {
        let key = Arc::as_ptr(account).addr();
        now.0 < self.until.load(Relaxed)
            && self.latest.lock().iter().any(|(other, until)| *other != key && now < *until)
    }
}
