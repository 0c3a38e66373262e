//! What each tenant uses of this member: connections, watches and requests.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use quorate_tree::{Identities, Limit, Measure, Tenant, Tree};
use quorate_wire::OpCode;
use quorate_zab::Time;

use crate::Shared;
use crate::fairness::{Account, BULK_COST, BULK_REQUESTS, Rate};
use crate::handle::ConnectionHandle;

/// Each request pays for this much traffic, and more counts as further requests. A scan costs what it returns.
const BYTES_PER_REQUEST: i64 = 1 << 10;
const MAX_PREPAID_BYTES: i64 = 256 << 10;
/// However far over the rate its tenant is, a connection is answered this often in each session timeout. A client gives
/// up after two thirds of one in silence.
const MIN_REPLIES_PER_TIMEOUT: u64 = 4;
const LOG_INTERVAL_MS: u64 = 60_000;

type ByMeasure<T> = [T; Measure::ALL.len()];

/// Counts are since the member was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TenantActivity {
    pub connections: u64,
    pub watches: u64,
    pub requests: u64,
    /// By [`Measure`]. For the rate, how often a request had to wait.
    pub refused: ByMeasure<u64>,
    pub warned: ByMeasure<u64>,
}

#[derive(Default)]
pub struct Meter {
    name: String,
    connections: AtomicU64,
    pub watches: AtomicU64,
    account: Arc<Account>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    requests: u64,
    rate: Rate,
    refused: ByMeasure<u64>,
    warned: ByMeasure<u64>,
    next_log: ByMeasure<Time>,
}

impl Meter {
    pub fn record_violation(&self, measure: Measure, refused: bool, now: Time) {
        let mut state = self.state.lock();
        let counts = if refused { &mut state.refused } else { &mut state.warned };
        counts[measure as usize] += 1;
        if now >= state.next_log[measure as usize] {
            state.next_log[measure as usize] = now + LOG_INTERVAL_MS;
            drop(state);
            tracing::warn!(tenant = self.name, limit = ?measure, refused, "a tenant is at a limit");
        }
    }

    /// Whether the tenant's usage may rise to `amount`.
    pub fn allows(&self, tenant: &Tenant, measure: Measure, amount: u64, now: Time) -> bool {
        let exceeded = tenant.exceeded(measure, amount);
        exceeded.inspect(|limit| self.record_violation(measure, limit.refuses, now)).is_none_or(|limit| !limit.refuses)
    }

    /// Counts one request that costs as much as `cost`, and returns when it may run.
    fn spend(&self, rate: Option<Limit>, cost: i64, now: Time) -> Time {
        let mut state = self.state.lock();
        state.requests += 1;
        let Some(Limit { max, refuses }) = rate else { return now };
        let allowed_at = state.rate.spend(max, cost, refuses, now);
        drop(state);
        allowed_at.inspect(|_| self.record_violation(Measure::RequestsPerSecond, refuses, now)).unwrap_or(now)
    }
}

#[derive(Default)]
pub struct Meters(Mutex<BTreeMap<String, Arc<Meter>>>);

impl Meters {
    pub fn of(&self, tree: &Tree, tenant: &Tenant) -> Arc<Meter> {
        let mut meters = self.0.lock();
        if let Some(meter) = meters.get(&tenant.name) {
            return meter.clone();
        }
        meters.retain(|name, meter| tree.tenants().named(name).is_some() || Arc::strong_count(meter) > 1);
        let meter = Arc::new(Meter { name: tenant.name.clone(), ..Meter::default() });
        meters.insert(tenant.name.clone(), meter.clone());
        meter
    }
}

impl Shared {
    pub fn tenant_activity(&self, name: &str) -> TenantActivity {
        let Some(meter) = self.meters.0.lock().get(name).cloned() else { return TenantActivity::default() };
        let State { requests, refused, warned, .. } = *meter.state.lock();
        let (connections, watches) = (meter.connections.load(Relaxed), meter.watches.load(Relaxed));
        TenantActivity { connections, watches, requests, refused, warned }
    }
}

/// Applies the limits of a connection's tenant, if it has one, and paces its bulk requests.
pub struct TenantLimiter {
    /// The account of its address, which is used while it has no tenant.
    own_account: Arc<Account>,
    max_wait_ms: u64,
    /// The version of the users and tenants against which it was last checked.
    version: Option<u64>,
    slot: Option<TenantSlot>,
    /// What its requests have paid for and its traffic has not used.
    prepaid_bytes: i64,
    /// When the next request may be taken, once that has been paid for.
    allowed_at: Option<Time>,
    last_taken: Time,
    /// Set while a request waits only for a rate limit.
    pub resume_at: Option<Time>,
}

/// Counts as one of a tenant's connections until it is dropped.
struct TenantSlot {
    meter: Arc<Meter>,
    rate: Option<Limit>,
}

impl Drop for TenantSlot {
    fn drop(&mut self) {
        self.meter.connections.fetch_sub(1, Relaxed);
    }
}

impl TenantLimiter {
    pub(crate) fn new(own_account: Arc<Account>) -> Self {
        Self {
            own_account,
            max_wait_ms: 0,
            version: None,
            slot: None,
            prepaid_bytes: 0,
            allowed_at: None,
            last_taken: Time::default(),
            resume_at: None,
        }
    }

    pub(crate) fn account(&self) -> &Arc<Account> {
        self.slot.as_ref().map_or(&self.own_account, |slot| &slot.meter.account)
    }

    pub fn identities_changed(&mut self) {
        self.version = None;
    }

    /// Returns false if the connection is one too many for its tenant.
    #[inline]
    pub fn refresh(
        &mut self,
        shared: &Shared,
        handle: &ConnectionHandle,
        tree: &Tree,
        identities: &Identities,
        now: Time,
    ) -> bool {
        let version = Some(tree.access_version());
        std::mem::replace(&mut self.version, version) == version
            || self.resolve_tenant(shared, handle, tree, identities, now)
    }

    fn resolve_tenant(
        &mut self,
        shared: &Shared,
        handle: &ConnectionHandle,
        tree: &Tree,
        identities: &Identities,
        now: Time,
    ) -> bool {
        let timeout_ms = {
            let mut info = handle.info.lock();
            info.identity = identities.actor(tree.access()).identity.map(|identity| identity.to_string());
            info.timeout_ms
        };
        self.max_wait_ms = u64::from(timeout_ms.unsigned_abs()) / MIN_REPLIES_PER_TIMEOUT;
        let tenant = identities.tenant(tree.access()).map(|user| user.tenant);
        let rate = tenant.and_then(|tenant| tenant.limit(Measure::RequestsPerSecond));
        match (&mut self.slot, tenant) {
            (None, None) => return true,
            // A lowered limit refuses new connections, and leaves existing ones open.
            (Some(slot), Some(tenant)) if slot.meter.name == tenant.name => {
                slot.rate = rate;
                return true;
            }
            _ => (self.slot, self.allowed_at, self.prepaid_bytes) = (None, None, 0),
        }
        if let Some(tenant) = tenant {
            let meter = shared.meters.of(tree, tenant);
            let connections = meter.connections.fetch_add(1, Relaxed) + 1;
            let slot = TenantSlot { meter, rate };
            if !slot.meter.allows(tenant, Measure::Connections, connections, now) {
                return false;
            }
            (self.slot, self.last_taken) = (Some(slot), now);
        }
        handle.account.lock().clone_from(self.account());
        shared.watches.lock().charge_to(handle, self.slot.as_ref().map(|slot| slot.meter.clone()));
        true
    }

    /// Whether the rate limits let the next request run now. `others` counts the connection's other pending requests.
    #[inline]
    pub fn may_take(&mut self, shared: &Shared, op: Option<OpCode>, others: impl Fn() -> usize, now: Time) -> bool {
        if self.slot.is_none() && self.allowed_at.is_none() && !shared.protected_tenants.paces(&self.own_account, now) {
            self.prepaid_bytes = 0;
            return true;
        }
        // Making a client wait to leave would only keep its locks held.
        if op == Some(OpCode::CloseSession) {
            return true;
        }
        let allowed_at = self.allowed_at.unwrap_or_else(|| self.pay(shared, op, others(), now));
        (self.allowed_at, self.resume_at) = (Some(allowed_at), (allowed_at > now).then_some(allowed_at));
        allowed_at <= now
    }

    fn pay(&mut self, shared: &Shared, op: Option<OpCode>, others: usize, now: Time) -> Time {
        let cost = 1 + (-self.prepaid_bytes).max(0) / BYTES_PER_REQUEST;
        self.prepaid_bytes = MAX_PREPAID_BYTES.min(self.prepaid_bytes + cost * BYTES_PER_REQUEST);
        let mut allowed_at = self.slot.as_ref().map_or(now, |slot| slot.meter.spend(slot.rate, cost, now));
        let is_limited = self.slot.as_ref().and_then(|slot| slot.rate).is_some_and(|rate| rate.refuses);
        let (account, is_bulk) = (self.account(), others >= BULK_REQUESTS || cost >= BULK_COST);
        if let Some(rate) = shared.settings.bulk_requests_per_second.filter(|_| is_bulk && !is_limited)
            && shared.protected_tenants.paces(account, now)
            && let Some(later) = account.bulk.lock().spend(rate, cost, true, now)
        {
            shared.counters.lock().requests_paced += 1;
            allowed_at = later;
        } else if self.slot.is_some() && others == 0 && !is_bulk && op != Some(OpCode::Ping) {
            shared.protected_tenants.extend(account, now);
        }
        allowed_at.min(self.last_taken + self.max_wait_ms)
    }

    #[inline]
    pub fn record_request(&mut self, request_bytes: usize, now: Time) {
        (self.allowed_at, self.last_taken) = (None, now);
        self.record_bytes(request_bytes);
    }

    #[inline]
    pub fn record_bytes(&mut self, bytes: usize) {
        self.prepaid_bytes = self.prepaid_bytes.saturating_sub(bytes as i64);
    }
}
