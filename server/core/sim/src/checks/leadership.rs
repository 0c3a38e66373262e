//! An epoch has one leader, and a leader that cannot reach a quorum steps down.

use std::collections::BTreeMap;

use quorate_zab::{
    Ballot, Body, Configuration, DiskId, EnsembleId, Entry, Epoch, PeerState, QuorumServers, Zxid, voters,
};
use tracing::info;

use super::{CheckResult, ensure};
use crate::plan::{FAILURE_TIMEOUT_MS, HEARTBEAT_MS, member_id, node_of};
use crate::time::{Instant, MS};

/// The longest that a leader may take to detect a failed peer.
const MAX_DETECTION_TIME: u64 = (FAILURE_TIMEOUT_MS + 2 * HEARTBEAT_MS) * MS;

pub struct Leadership {
    leaders: BTreeMap<(EnsembleId, Epoch), usize>,
    proposals: BTreeMap<Zxid, Entry>,
    /// The last ballot's disk and time of arrival, by receiver and then sender.
    received: Vec<Vec<Option<(DiskId, Instant)>>>,
    states: Vec<Option<PeerState>>,
}

impl Leadership {
    pub fn new(nodes: usize) -> Self {
        let (received, states) = (vec![vec![None; nodes]; nodes], vec![None; nodes]);
        Self { leaders: BTreeMap::new(), proposals: BTreeMap::new(), received, states }
    }

    pub fn opened(&mut self, node: usize) {
        self.received[node].fill(None);
    }

    pub fn ballot_received(&mut self, node: usize, from: usize, disk: DiskId, now: Instant) {
        self.received[node][from] = Some((disk, now));
    }

    /// Two leaders of one epoch would give one zxid to two payloads.
    pub fn logged(&mut self, entry: &Entry) -> CheckResult {
        if matches!(entry.body, Body::Payload(_)) {
            let known = self.proposals.entry(entry.zxid).or_insert_with(|| entry.clone());
            ensure!(known == entry, "leadership", "two different entries were proposed as {}", entry.zxid);
        }
        Ok(())
    }

    pub fn announced(
        &mut self,
        node: usize,
        ballot: &Ballot,
        configuration: Option<&Configuration>,
        paused_until: Instant,
        now: Instant,
    ) -> CheckResult {
        let member = member_id(node);
        if self.states[node].replace(ballot.state) != Some(ballot.state) {
            info!("{now} m{member} is {:?} at {:?}, hearing {:?}", ballot.state, ballot.position, ballot.heard_from);
        }
        let PeerState::Leading { epoch, ensemble, established: true } = ballot.state else { return Ok(()) };
        let leader = member_id(*self.leaders.entry((ensemble, epoch)).or_insert(node));
        ensure!(leader == member, "leadership", "m{leader} and m{member} both led epoch {epoch}");

        // Time during which the leader was paused does not count against its peers.
        let is_reachable = |voter: usize, disk: Option<DiskId>| match self.received[node][voter] {
            _ if voter == node => disk == Some(ballot.disk),
            Some((received, at)) => disk == Some(received) && now <= at.max(paused_until) + MAX_DETECTION_TIME,
            None => false,
        };
        let has_majority = |servers: &QuorumServers| {
            let reachable = voters(servers).filter(|(voter, server)| is_reachable(node_of(*voter), server.disk));
            2 * reachable.count() > voters(servers).count()
        };
        let configuration = configuration.expect("a leader has one");
        let has_quorum = has_majority(&configuration.members) && configuration.outgoing.iter().all(has_majority);
        ensure!(has_quorum, "leadership", "m{member} still leads epoch {epoch} without a quorum of {configuration:?}");
        Ok(())
    }
}
