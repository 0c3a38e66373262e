//! An epoch has one leader, and a leader that hears no quorum steps down.

use std::collections::BTreeMap;

use quorate_zab::{
    Ballot, Body, Configuration, DiskId, EnsembleId, Entry, Epoch, PeerState, QuorumServers, Role, Zxid,
};
use tracing::info;

use super::{Verdict, ensure};
use crate::agenda::{Instant, MS};
use crate::plan::{FAILURE_TIMEOUT_MS, HEARTBEAT_MS, member_id, node_of};

/// The longest that a leader may take to notice a silence.
const NOTICE: u64 = (FAILURE_TIMEOUT_MS + 2 * HEARTBEAT_MS) * MS;

pub struct Leadership {
    leaders: BTreeMap<(EnsembleId, Epoch), usize>,
    proposals: BTreeMap<Zxid, Entry>,
    /// By listener, then speaker.
    heard: Vec<Vec<Option<(DiskId, Instant)>>>,
    stances: Vec<Option<PeerState>>,
}

impl Leadership {
    pub fn new(nodes: usize) -> Self {
        let (heard, stances) = (vec![vec![None; nodes]; nodes], vec![None; nodes]);
        Self { leaders: BTreeMap::new(), proposals: BTreeMap::new(), heard, stances }
    }

    pub fn opened(&mut self, node: usize) {
        self.heard[node].fill(None);
    }

    pub fn heard(&mut self, node: usize, from: usize, disk: DiskId, now: Instant) {
        self.heard[node][from] = Some((disk, now));
    }

    /// Two leaders of one epoch would give one zxid to two payloads.
    pub fn logged(&mut self, entry: &Entry) -> Verdict {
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
    ) -> Verdict {
        let member = member_id(node);
        if self.stances[node].replace(ballot.state) != Some(ballot.state) {
            info!("{now} m{member} is {:?} at {:?}, hearing {:?}", ballot.state, ballot.position, ballot.heard_from);
        }
        let PeerState::Leading { epoch, ensemble, established: true } = ballot.state else { return Ok(()) };
        let leader = member_id(*self.leaders.entry((ensemble, epoch)).or_insert(node));
        ensure!(leader == member, "leadership", "m{leader} and m{member} both led epoch {epoch}");

        // A member that was frozen gives its peers the time that it did not listen.
        let is_heard = |voter: usize, disk: Option<DiskId>| match self.heard[node][voter] {
            _ if voter == node => disk == Some(ballot.disk),
            Some((heard, at)) => disk == Some(heard) && now <= at.max(paused_until) + NOTICE,
            None => false,
        };
        let has_majority = |seats: &QuorumServers| {
            let voters = || seats.iter().filter(|(_, seat)| seat.role == Role::Voter);
            2 * voters().filter(|(voter, seat)| is_heard(node_of(**voter), seat.disk)).count() > voters().count()
        };
        let configuration = configuration.expect("a leader has one");
        let has_quorum = has_majority(&configuration.members) && configuration.outgoing.iter().all(has_majority);
        ensure!(has_quorum, "leadership", "m{member} still leads epoch {epoch} without a quorum of {configuration:?}");
        Ok(())
    }
}
