//! The failure detector: each peer's latest ballot, for as long as it is fresh.

use std::collections::BTreeMap;

use crate::{Ballot, MemberId, Time};

#[derive(Debug, Default)]
pub(crate) struct FailureDetector(BTreeMap<MemberId, Peer>);

#[derive(Debug)]
struct Peer {
    ballot: Ballot,
    heard_at: Time,
    /// Its stream has closed since this ballot, so it may have died.
    suspect: bool,
}

impl FailureDetector {
    /// Returns whether the peer is new.
    pub fn record_ballot(&mut self, from: MemberId, ballot: Ballot, now: Time) -> bool {
        self.0.insert(from, Peer { ballot, heard_at: now, suspect: false }).is_none()
    }

    pub fn forget(&mut self, member: MemberId) {
        self.0.remove(&member);
    }

    pub fn forget_timed_out(&mut self, now: Time, timeout_ms: u64) {
        self.0.retain(|_, peer| now.since(peer.heard_at) < timeout_ms);
    }

    /// This process was paused, which must not count towards the peers' timeouts.
    pub fn discount_pause(&mut self, pause_ms: u64) {
        for peer in self.0.values_mut() {
            peer.heard_at = peer.heard_at + pause_ms;
        }
    }

    pub fn suspect(&mut self, member: MemberId) {
        if let Some(peer) = self.0.get_mut(&member) {
            peer.suspect = true;
        }
    }

    pub fn is_suspect(&self, member: MemberId) -> bool {
        self.0.get(&member).is_some_and(|peer| peer.suspect)
    }

    pub fn get(&self, member: MemberId) -> Option<&Ballot> {
        self.0.get(&member).map(|peer| &peer.ballot)
    }

    pub fn ages_ms(&self, now: Time) -> impl Iterator<Item = (MemberId, u64)> {
        self.0.iter().map(move |(member, peer)| (*member, now.since(peer.heard_at)))
    }

    pub fn iter(&self) -> impl Iterator<Item = (MemberId, &Ballot)> {
        self.0.iter().map(|(member, peer)| (*member, &peer.ballot))
    }
}
