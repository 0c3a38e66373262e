//! Compares this member's tree with the others', by the digests that their heartbeats carry.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use quorate_record as record;
use quorate_zab::{Configuration, MemberId, Role, Zxid};

/// Busy members are never at the same zxid when they send a heartbeat, so each keeps its digest at the same few zxids.
const CHECKPOINT_INTERVAL: u32 = 1024;
const CHECKPOINTS: usize = 8;

/// The tree's digest just after some entry.
pub type Digest = (Zxid, u64);

#[derive(Default)]
pub struct Digests {
    checkpoints: VecDeque<Digest>,
    current: Digest,
    received: BTreeMap<MemberId, Vec<Digest>>,
}

impl Digests {
    pub fn record(&mut self, zxid: Zxid, digest: u64) {
        self.current = (zxid, digest);
        if zxid.counter().is_multiple_of(CHECKPOINT_INTERVAL) {
            if self.checkpoints.len() == CHECKPOINTS {
                self.checkpoints.pop_front();
            }
            self.checkpoints.push_back(self.current);
        }
    }

    /// Oldest first, ending with the current one.
    pub fn own(&self) -> Vec<Digest> {
        let earlier = self.checkpoints.iter().copied().filter(|checkpoint| *checkpoint != self.current);
        earlier.chain([self.current]).collect()
    }

    pub fn gossip(&self) -> Bytes {
        record::encode(&self.own())
    }

    pub fn handle_gossip(&mut self, from: MemberId, gossip: &[u8]) {
        // Another release's digests need not be comparable with ours.
        let mut digests: Vec<Digest> = record::decode(gossip).unwrap_or_default();
        digests.truncate(CHECKPOINTS + 1);
        self.received.insert(from, digests);
    }

    /// A zxid at which a majority of the voters agree with each other and not with us. Anything less does not say
    /// who is wrong.
    pub fn diverged_at(&self, configuration: &Configuration) -> Option<Zxid> {
        let voters = configuration.members.iter().filter(|(_, server)| server.role == Role::Voter);
        let majority = voters.clone().count() / 2 + 1;
        let differs = |&(zxid, own): &Digest| {
            let received = voters.clone().filter_map(|(member, _)| self.received.get(member));
            let theirs = received.filter_map(|digests| digests.iter().find(|(at, _)| *at == zxid));
            let differing: Vec<u64> = theirs.map(|(_, digest)| *digest).filter(|digest| *digest != own).collect();
            differing.iter().any(|digest| differing.iter().filter(|other| *other == digest).count() >= majority)
        };
        self.own().into_iter().find(differs).map(|(zxid, _)| zxid)
    }
}

#[cfg(test)]
mod tests {
    use quorate_zab::{Address, EnsembleId, Epoch, QuorumServer};

    use super::*;

    fn at(counter: u32, digest: u64) -> Digests {
        let mut digests = Digests::default();
        digests.record(Zxid::new(Epoch(1), 1024), digest);
        digests.record(Zxid::new(Epoch(1), counter), u64::from(counter));
        digests
    }

    fn divergence(received: [(u64, Digests); 2]) -> Option<Zxid> {
        let server = |role| QuorumServer { address: Address::default(), role, disk: None };
        let roles = [Role::Voter, Role::Voter, Role::Voter, Role::Observer];
        let configuration = Configuration {
            ensemble: EnsembleId(1),
            level: quorate_zab::Level::FIRST,
            founded: true,
            version: Zxid::ZERO,
            members: (1..).map(MemberId).zip(roles.map(server)).collect(),
            outgoing: None,
            preferred: [].into(),
            request_tag: Bytes::new(),
        };
        let mut own = at(1030, 1);
        for (member, digests) in received {
            own.handle_gossip(MemberId(member), &digests.gossip());
        }
        own.diverged_at(&configuration)
    }

    #[test]
    fn only_a_majority_of_voters_that_agree_outvotes_a_member() {
        assert_eq!(divergence([(2, at(1040, 2)), (3, at(1050, 2))]), Some(Zxid::new(Epoch(1), 1024)));
        assert_eq!(divergence([(2, at(1040, 2)), (3, at(1050, 1))]), None);
        assert_eq!(divergence([(2, at(1040, 2)), (3, at(1050, 3))]), None);
        assert_eq!(divergence([(2, at(1040, 2)), (4, at(1050, 2))]), None);
    }
}
