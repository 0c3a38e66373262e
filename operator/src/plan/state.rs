use std::collections::BTreeSet;
use std::sync::LazyLock;

use quorate_admin::{BridgePhase, Configuration, QuorumServer, Role, State, Status};

use super::placement::Selection;
use super::{Desired, Member, Observation, RestartStage};
use crate::record::{MemberId, Record, RosterEntry};

pub fn quorum(voters: usize) -> usize {
    voters / 2 + 1
}

/// Whether it takes part in its ensemble, and refuses clients only because it does not follow Apache now. Its pod is
/// then not ready, and yet nothing is wrong with the member.
pub(super) fn awaits_apache(status: &Status) -> bool {
    let phase = status.bridge.as_ref().map(|bridge| bridge.phase);
    matches!(phase, Some(BridgePhase::Loading | BridgePhase::Detached | BridgePhase::Aborted))
        && matches!(status.state, State::Leading | State::Following | State::Observing)
        && !status.serving
        && status.disk_trouble.is_none()
}

/// Whether it serves, or would if it followed Apache.
pub(super) fn is_working(status: &Status) -> bool {
    status.serving || awaits_apache(status)
}

/// A deposed leader may not know yet, so one counts only if nobody has seen a later epoch.
pub(super) fn find_leader<'a>(statuses: &[&'a Status]) -> Option<&'a Status> {
    let newest = statuses.iter().map(|status| status.epoch).max()?;
    statuses
        .iter()
        .copied()
        .find(|status| status.state == State::Leading && is_working(status) && status.epoch == newest)
}

/// The desired and the observed state, with the derived facts that every rule uses.
pub struct ClusterState<'a> {
    pub desired: &'a Desired,
    pub observation: &'a Observation,
    pub record: &'a Record,
    pub leader: Option<Leader<'a>>,
    pub(super) selection: Selection,
}

pub struct Leader<'a> {
    pub status: &'a Status,
    pub configuration: &'a Configuration,
}

impl<'a> ClusterState<'a> {
    /// `None` until there is a record.
    pub fn new(desired: &'a Desired, observation: &'a Observation) -> Option<Self> {
        let record = observation.record.as_ref()?;
        let mut state = Self { desired, observation, record, leader: None, selection: Selection::default() };
        state.leader = state.find_leader();
        state.selection = Selection::new(&state);
        Some(state)
    }

    fn find_leader(&self) -> Option<Leader<'a>> {
        let status = find_leader(&self.ensemble_statuses().collect::<Vec<_>>())?;
        Some(Leader { status, configuration: status.configuration.as_ref()? })
    }

    /// Whether the recorded ensemble is that of the cluster which this one was copied from.
    pub fn is_copy(&self) -> bool {
        let mut holders = self.ensemble_statuses().filter(|status| status.configuration.is_some()).peekable();
        holders.peek().is_some() && holders.all(|status| self.member(status.id).holds_copy)
    }

    /// The zones that the operator may choose for a new member.
    pub fn usable_zones(&self) -> BTreeSet<String> {
        let is_usable = |zone: &&String| self.record.avoided_zones.get(*zone) != Some(&self.desired.revision);
        self.observation.zones.iter().filter(is_usable).cloned().collect()
    }

    /// Whether the spec still asks for it.
    pub fn is_kept(&self, id: MemberId) -> bool {
        self.selection.kept.contains(&id)
    }

    pub fn roster(&self) -> impl Iterator<Item = (MemberId, &'a RosterEntry)> + use<'a> {
        self.record.roster.iter().map(|(id, entry)| (*id, entry))
    }

    pub fn ids(&self) -> impl Iterator<Item = MemberId> + use<'a> {
        self.record.roster.keys().copied()
    }

    pub fn member(&self, id: MemberId) -> &'a Member {
        static ABSENT: LazyLock<Member> = LazyLock::new(Member::default);
        self.observation.members.get(&id).unwrap_or(&ABSENT)
    }

    /// A member's status, whichever ensemble it belongs to.
    pub fn status(&self, id: MemberId) -> Option<&'a Status> {
        self.member(id).status.as_ref()
    }

    /// A member's status, if it belongs to the recorded ensemble.
    pub fn ensemble_status(&self, id: MemberId) -> Option<&'a Status> {
        self.status(id).filter(|status| status.ensemble.is_some() && status.ensemble == self.record.ensemble)
    }

    pub fn ensemble_statuses(&self) -> impl Iterator<Item = &'a Status> {
        self.ids().filter_map(|id| self.ensemble_status(id))
    }

    pub fn has_empty_disk(&self, id: MemberId) -> bool {
        self.status(id).is_some_and(|status| status.ensemble.is_none() && status.disk_trouble.is_none())
    }

    /// Whether its disk belongs to an ensemble other than the recorded one.
    pub fn is_foreign(&self, id: MemberId) -> bool {
        self.status(id).is_some_and(|status| status.ensemble.is_some()) && self.ensemble_status(id).is_none()
    }

    pub fn is_leader(&self, id: MemberId) -> bool {
        self.leader.as_ref().is_some_and(|leader| leader.status.id == id)
    }

    /// The leader's configuration, or else that of the longest log.
    pub fn configuration(&self) -> Option<&'a Configuration> {
        match &self.leader {
            Some(leader) => Some(leader.configuration),
            None => self.ensemble_statuses().max_by_key(|status| status.last_zxid)?.configuration.as_ref(),
        }
    }

    /// The highest that any member has logged.
    pub fn feature_level(&self) -> Option<u16> {
        self.ensemble_statuses().map(|status| status.feature_levels().current).max()
    }

    pub fn server(&self, id: MemberId) -> Option<&'a QuorumServer> {
        self.configuration()?.members.iter().find(|server| server.id == id)
    }

    pub fn voters(&self) -> BTreeSet<MemberId> {
        let servers = self.configuration().into_iter().flat_map(|configuration| &configuration.members);
        servers.filter(|server| server.role == Role::Voter).map(|server| server.id).collect()
    }

    /// Whether it is in the configuration, with the role that the roster gives it.
    pub fn has_joined(&self, id: MemberId) -> bool {
        self.server(id).zip(self.record.roster.get(&id)).is_some_and(|(server, entry)| server.role == entry.role)
    }

    /// Whether it serves, has caught up with the leader, has its vote if it is a voter, and is not about to stop.
    pub fn is_healthy(&self, id: MemberId) -> bool {
        let (Some(leader), Some(status), Some(server)) = (&self.leader, self.ensemble_status(id), self.server(id))
        else {
            return false;
        };
        let member = self.member(id);
        let is_staying = member.set.as_ref().is_some_and(|set| set.running)
            && member.pod.as_ref().is_some_and(|pod| (pod.ready || awaits_apache(status)) && !pod.deleting)
            && member.pod.as_ref().is_some_and(|pod| pod.restart != Some(RestartStage::Stopping));
        let is_caught_up = leader.status.id == id
            || (leader.status.followers.iter())
                .any(|follower| follower.id == id && follower.disk == status.disk && follower.caught_up);
        let is_admitted = server.role == Role::Observer || server.disk.as_ref() == Some(&status.disk);
        is_working(status) && is_staying && is_caught_up && is_admitted
    }

    /// Whether it is healthy, and not kept from serving by a migration.
    pub fn serves(&self, id: MemberId) -> bool {
        self.is_healthy(id) && self.status(id).is_some_and(|status| status.serving)
    }

    /// False if its process is known to have other settings than its pod.
    pub(super) fn has_read_settings(&self, id: MemberId) -> bool {
        let process = self.status(id).and_then(|status| status.process.as_ref());
        process.zip(self.member(id).pod.as_ref()).is_none_or(|(process, pod)| process.revision == pod.settings)
    }

    /// Whether its template, its pod and its process all match the spec.
    pub fn is_up_to_date(&self, id: MemberId) -> bool {
        let member = self.member(id);
        member.set.as_ref().is_some_and(|set| set.revision == self.desired.revision)
            && member.pod.as_ref().is_none_or(|pod| pod.revision == self.desired.revision && pod.restart.is_none())
            && self.has_read_settings(id)
    }

    /// How many more of these voters could fail. Below zero, they have no quorum.
    pub fn spare_voters(&self, voters: &BTreeSet<MemberId>) -> isize {
        voters.iter().filter(|id| self.is_healthy(**id)).count() as isize - quorum(voters.len()) as isize
    }

    pub(super) fn record_with(&self, change: impl FnOnce(&mut Record)) -> Record {
        let mut record = self.record.clone();
        change(&mut record);
        record
    }
}
