//! The authenticators that have been accepted, for as long as their times would still pass.
//!
//! It is bounded, and fails closed: whenever it forgets one, it refuses all that are as old. When it is full it forgets
//! the oldest of the client that has the most, so a flood from one principal costs no other its login.

use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};

/// About 5 MiB at worst.
pub const CAPACITY: usize = 1 << 15;

const MINUTE_US: i64 = 60_000_000;
const REMEMBERED_MINUTES: usize = 24 * 60;

/// Part of a hash. A collision can only refuse a client, and never admit one.
type Fingerprint = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    Seen,
    /// It may be one that was forgotten.
    TooOld,
    Full,
}

pub struct ReplayCache {
    capacity: usize,
    /// Client, time and authenticator.
    by_client: BTreeSet<(Fingerprint, i64, Fingerprint)>,
    /// The time of each client's oldest.
    by_oldest: BTreeSet<(i64, Fingerprint)>,
    by_count: BTreeSet<(usize, Fingerprint)>,
    clients: BTreeMap<Fingerprint, Client>,
    /// The latest time that has aged out in each minute. It matters if the clock is set back. With one time for all,
    /// a clock that had been ahead would shut everyone out until it got there again.
    expired_by_minute: BTreeMap<i64, i64>,
    /// The latest time of the minutes that no longer fit there, and of what was evicted from clients that are gone.
    expired_through_us: i64,
}

#[derive(Clone, Copy)]
struct Client {
    count: usize,
    evicted_through_us: i64,
}

fn fingerprint(bytes: &[u8]) -> Fingerprint {
    u64::from_be_bytes(*Sha256::digest(bytes).first_chunk().expect("a digest is longer"))
}

impl ReplayCache {
    pub fn new(capacity: usize) -> Self {
        let (by_client, by_oldest, by_count, clients, expired_by_minute) = Default::default();
        Self { capacity, by_client, by_oldest, by_count, clients, expired_by_minute, expired_through_us: i64::MIN }
    }

    /// Forgets a few of those from before this time. It forgets more than one login adds, so it keeps up.
    pub fn expire(&mut self, before_us: i64) {
        for _ in 0..8 {
            let Some(&(time_us, client)) = self.by_oldest.first().filter(|(time_us, _)| *time_us < before_us) else {
                return;
            };
            let latest_us = self.expired_by_minute.entry(time_us / MINUTE_US).or_insert(time_us);
            *latest_us = time_us.max(*latest_us);
            if self.expired_by_minute.len() > REMEMBERED_MINUTES
                && let Some((_, earliest_us)) = self.expired_by_minute.pop_first()
            {
                self.expired_through_us = self.expired_through_us.max(earliest_us);
            }
            self.forget_oldest(client, i64::MIN);
        }
    }

    /// `authenticator` is the cipher text, which tells apart two machines that share a principal and a microsecond.
    pub fn insert(&mut self, client: &str, time_us: i64, authenticator: &[u8]) -> Result<(), Rejection> {
        let client = fingerprint(client.as_bytes());
        let entry = (client, time_us, fingerprint(authenticator));
        if self.by_client.contains(&entry) {
            return Err(Rejection::Seen);
        }
        let evicted_through_us = self.clients.get(&client).map_or(i64::MIN, |known| known.evicted_through_us);
        let expired_us = self.expired_by_minute.get(&(time_us / MINUTE_US)).map_or(i64::MIN, |latest_us| *latest_us);
        if time_us <= evicted_through_us.max(expired_us).max(self.expired_through_us) {
            return Err(Rejection::TooOld);
        }
        if self.by_client.len() >= self.capacity {
            // A client's last entry must stay, since the record of what was evicted goes with it.
            let Some(&(2.., busiest)) = self.by_count.last() else { return Err(Rejection::Full) };
            let (_, oldest_us, _) = self.oldest(busiest).expect("an indexed client has an entry");
            self.forget_oldest(busiest, oldest_us);
        }
        self.update(client, |by_client, known| {
            by_client.insert(entry);
            known.count += 1;
        });
        Ok(())
    }

    fn forget_oldest(&mut self, client: Fingerprint, evicted_us: i64) {
        let oldest = self.oldest(client).expect("an indexed client has an entry");
        self.update(client, |by_client, known| {
            by_client.remove(&oldest);
            *known = Client { count: known.count - 1, evicted_through_us: known.evicted_through_us.max(evicted_us) };
        });
    }

    fn oldest(&self, client: Fingerprint) -> Option<(Fingerprint, i64, Fingerprint)> {
        self.by_client.range((client, i64::MIN, 0)..).next().copied().filter(|entry| entry.0 == client)
    }

    /// Keeps the indexes in step with a change to one client's entries.
    fn update(
        &mut self,
        client: Fingerprint,
        change: impl FnOnce(&mut BTreeSet<(Fingerprint, i64, Fingerprint)>, &mut Client),
    ) {
        let mut known = self.clients.remove(&client).unwrap_or(Client { count: 0, evicted_through_us: i64::MIN });
        if let Some((_, time_us, _)) = self.oldest(client) {
            self.by_oldest.remove(&(time_us, client));
            self.by_count.remove(&(known.count, client));
        }
        change(&mut self.by_client, &mut known);
        if let Some((_, time_us, _)) = self.oldest(client) {
            self.by_oldest.insert((time_us, client));
            self.by_count.insert((known.count, client));
            self.clients.insert(client, known);
        } else {
            self.expired_through_us = self.expired_through_us.max(known.evicted_through_us);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_from_one_client_forgets_only_its_own_and_cannot_replay_them() {
        let mut cache = ReplayCache::new(4);
        cache.insert("ann", 1, b"a").unwrap();
        for time_us in 100..200 {
            cache.insert("flood", time_us, b"f").unwrap();
        }
        assert_eq!(cache.by_client.len(), 4);
        assert_eq!(cache.insert("flood", 100, b"f"), Err(Rejection::TooOld));
        assert_eq!(cache.insert("ann", 1, b"a"), Err(Rejection::Seen));
        assert_eq!(cache.insert("bob", 2, b"b"), Ok(()));
    }

    #[test]
    fn a_cache_full_of_single_logins_refuses_until_one_ages_out() {
        let mut cache = ReplayCache::new(2);
        cache.insert("ann", 1, b"a").unwrap();
        cache.insert("bob", 5, b"b").unwrap();
        assert_eq!(cache.insert("cy", 6, b"c"), Err(Rejection::Full));
        cache.expire(2);
        assert_eq!(cache.insert("cy", 6, b"c"), Ok(()));
    }

    #[test]
    fn two_machines_may_share_a_principal_and_a_microsecond() {
        let mut cache = ReplayCache::new(4);
        assert_eq!([cache.insert("ann", 1, b"a"), cache.insert("ann", 1, b"b")], [Ok(()), Ok(())]);
    }

    #[test]
    fn nothing_is_accepted_twice_whatever_the_order_of_times_and_expiries() {
        let (mut cache, mut accepted) = (ReplayCache::new(6), BTreeSet::new());
        for step in 0_u64..20_000 {
            let random = fingerprint(&step.to_be_bytes()).to_be_bytes();
            // Enough minutes pass for the earliest to be forgotten.
            let after = |ticks: i64| (step as i64 / 5 + ticks) * MINUTE_US / 2;
            let (client, time_us) = ((random[0] % 5).to_string(), after(i64::from(random[1] % 16)));
            cache.expire(after(i64::from(random[2] % 8) - 4));
            if cache.insert(&client, time_us, b"same").is_ok() {
                assert!(accepted.insert((client, time_us)), "step {step}");
            }
            assert!(cache.by_client.len() <= 6 && cache.clients.len() == cache.by_count.len());
        }
        assert!(accepted.len() > 1_000);
    }
}
