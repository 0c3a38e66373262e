//! Bounds how fast passwords can be guessed. It counts by address: counting by name would let anyone lock anyone out.
//!
//! Behind a service mesh all callers have one address, so there it counts by name, which locks out one user and not all.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::net::{IpAddr, Ipv6Addr};

use quorate_wire::address::is_mesh_proxy;
use quorate_zab::Time;

const BURST: u64 = 5;
const INTERVAL_MS: u64 = 10_000;
const MAX_KEYS: usize = 1024;

#[derive(Default)]
pub struct LoginLimiter {
    by_address: Allowances<IpAddr>,
    /// By hash, since what was typed as a name may be long, or a password.
    by_name: Allowances<u64>,
    hasher: RandomState,
}

impl LoginLimiter {
    /// Runs `check` unless this caller has failed too often; the error is then the milliseconds left to wait.
    pub fn attempt<T>(
        &mut self,
        address: IpAddr,
        name: &str,
        now: Time,
        check: impl FnOnce() -> Option<T>,
    ) -> Result<Option<T>, u64> {
        if is_mesh_proxy(address) {
            self.by_name.attempt(self.hasher.hash_one(name), now, check)
        } else {
            self.by_address.attempt(network(address), now, check)
        }
    }
}

/// When each key will have its whole allowance back. Those that find the table full share the entry `None`.
struct Allowances<K>(HashMap<Option<K>, Time>);

impl<K> Default for Allowances<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Copy + Eq + Hash> Allowances<K> {
    fn attempt<T>(&mut self, key: K, now: Time, check: impl FnOnce() -> Option<T>) -> Result<Option<T>, u64> {
        self.0.retain(|_, refilled_at| *refilled_at > now);
        let key = Some(key).filter(|&key| self.0.len() < MAX_KEYS || self.0.contains_key(&Some(key)));
        let refilled_at = self.0.get(&key).copied().unwrap_or(now);
        match refilled_at.since(now + (BURST - 1) * INTERVAL_MS) {
            0 => {}
            wait_ms => return Err(wait_ms),
        }
        let outcome = check();
        // Success does not refill the allowance, or one known password would buy guesses at the others.
        if outcome.is_none() {
            self.0.insert(key, refilled_at + INTERVAL_MS);
        }
        Ok(outcome)
    }
}

/// One IPv6 host commonly has a whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & !u128::from(u64::MAX)).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    fn guess(limiter: &mut LoginLimiter, address: &str, now_ms: u64) -> Result<Option<()>, u64> {
        limiter.attempt(address.parse().unwrap(), "ann", Time(now_ms), || None)
    }

    #[test]
    fn five_failures_are_followed_by_one_every_ten_seconds() {
        let mut limiter = LoginLimiter::default();
        for _ in 0..5 {
            assert_eq!(limiter.attempt("192.0.2.1".parse().unwrap(), "ann", Time(0), || Some(())), Ok(Some(())));
            assert_eq!(guess(&mut limiter, "192.0.2.1", 0), Ok(None));
        }
        assert_eq!(guess(&mut limiter, "192.0.2.1", 4_000), Err(6_000));
        assert_eq!(guess(&mut limiter, "192.0.2.2", 4_000), Ok(None));
        assert_eq!(guess(&mut limiter, "192.0.2.1", 10_000), Ok(None));
        assert_eq!(guess(&mut limiter, "::ffff:192.0.2.1", 10_000), Err(10_000));
    }

    #[test]
    fn the_addresses_of_one_ipv6_network_share_an_allowance() {
        let mut limiter = LoginLimiter::default();
        let allowed = (0..9).filter(|host| guess(&mut limiter, &format!("2001:db8::{host}"), 0).is_ok());
        assert_eq!(allowed.count(), 5);
    }

    #[test]
    fn many_addresses_neither_grow_the_table_nor_escape_the_limit() {
        let mut limiter = LoginLimiter::default();
        let allowed = (0..2_000).filter(|&bits| guess(&mut limiter, &Ipv4Addr::from_bits(bits).to_string(), 0).is_ok());
        assert_eq!(allowed.count(), MAX_KEYS + 5);
        assert_eq!(limiter.by_address.0.len(), MAX_KEYS + 1);
    }
}
