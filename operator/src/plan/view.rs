use std::collections::BTreeSet;

use quorate_admin::{Configuration, Role, Seat, State, Status};

use super::placement::Selection;
use super::{Goal, Member, Observation};
use crate::record::{Enrolled, MemberId, Record};

pub fn quorum(voters: usize) -> usize {
    voters / 2 + 1
}

/// An observation with the conclusions that every rule shares.
pub struct View<'a> {
    pub goal: &'a Goal,
    pub observation: &'a Observation,
    pub record: &'a Record,
    pub leader: Option<Leader<'a>>,
    pub(super) selection: Selection,
}

pub struct Leader<'a> {
    pub status: &'a Status,
    pub configuration: &'a Configuration,
}

impl<'a> View<'a> {
    /// There is no view until there is a record.
    pub fn new(goal: &'a Goal, observation: &'a Observation) -> Option<Self> {
        let record = observation.record.as_ref()?;
        let mut view = Self { goal, observation, record, leader: None, selection: Selection::default() };
        view.leader = view.find_leader();
        view.selection = Selection::new(&view);
        Some(view)
    }

    /// A deposed leader may not know yet, so one counts only if nobody has seen a later epoch.
    fn find_leader(&self) -> Option<Leader<'a>> {
        let newest = self.reports().map(|status| status.epoch).max()?;
        let status =
            self.reports().find(|status| status.state == State::Leading && status.serving && status.epoch == newest)?;
        Some(Leader { status, configuration: status.configuration.as_ref()? })
    }

    pub fn roster(&self) -> impl Iterator<Item = (MemberId, &'a Enrolled)> + use<'a> {
        self.record.roster.iter().map(|(id, enrolled)| (*id, enrolled))
    }

    pub fn ids(&self) -> impl Iterator<Item = MemberId> + use<'a> {
        self.record.roster.keys().copied()
    }

    pub fn member(&self, id: MemberId) -> &'a Member {
        self.observation.members.get(&id).unwrap_or(&Member { claim: None, set: None, pod: None, status: None })
    }

    /// What a member says, whichever ensemble it belongs to.
    pub fn answer(&self, id: MemberId) -> Option<&'a Status> {
        self.member(id).status.as_ref()
    }

    /// What a member of this ensemble says.
    pub fn report(&self, id: MemberId) -> Option<&'a Status> {
        self.answer(id).filter(|status| status.ensemble.is_some() && status.ensemble == self.record.ensemble)
    }

    pub fn reports(&self) -> impl Iterator<Item = &'a Status> {
        self.ids().filter_map(|id| self.report(id))
    }

    pub fn is_empty(&self, id: MemberId) -> bool {
        self.answer(id).is_some_and(|status| status.ensemble.is_none() && status.disk_trouble.is_none())
    }

    pub fn is_foreign(&self, id: MemberId) -> bool {
        self.answer(id).is_some_and(|status| status.ensemble.is_some()) && self.report(id).is_none()
    }

    pub fn is_leader(&self, id: MemberId) -> bool {
        self.leader.as_ref().is_some_and(|leader| leader.status.id == id)
    }

    /// The leader's configuration, or else that of the longest log.
    pub fn configuration(&self) -> Option<&'a Configuration> {
        match &self.leader {
            Some(leader) => Some(leader.configuration),
            None => self.reports().max_by_key(|status| status.last_zxid)?.configuration.as_ref(),
        }
    }

    /// The highest that any member has logged.
    pub fn feature_level(&self) -> Option<u16> {
        self.reports().map(|status| status.feature_levels().current).max()
    }

    pub fn seat(&self, id: MemberId) -> Option<&'a Seat> {
        self.configuration()?.members.iter().find(|seat| seat.id == id)
    }

    pub fn voters(&self) -> BTreeSet<MemberId> {
        let seats = self.configuration().into_iter().flat_map(|configuration| &configuration.members);
        seats.filter(|seat| seat.role == Role::Voter).map(|seat| seat.id).collect()
    }

    /// Whether it has the seat that it was enrolled for.
    pub fn has_joined(&self, id: MemberId) -> bool {
        self.seat(id).zip(self.record.roster.get(&id)).is_some_and(|(seat, enrolled)| seat.role == enrolled.role)
    }

    /// Whether it serves, is level with the leader, has its vote if it is a voter, and is not about to stop.
    pub fn is_healthy(&self, id: MemberId) -> bool {
        let (Some(leader), Some(status), Some(seat)) = (&self.leader, self.report(id), self.seat(id)) else {
            return false;
        };
        let member = self.member(id);
        let is_staying = member.set.as_ref().is_some_and(|set| set.running)
            && member.pod.as_ref().is_some_and(|pod| pod.ready && !pod.deleting);
        let is_level = leader.status.id == id
            || (leader.status.followers.iter())
                .any(|follower| follower.id == id && follower.disk == status.disk && follower.caught_up);
        let is_admitted = seat.role == Role::Observer || seat.disk.as_ref() == Some(&status.disk);
        status.serving && is_staying && is_level && is_admitted
    }

    /// Whether both its template and its pod match the spec.
    pub fn is_current(&self, id: MemberId) -> bool {
        let member = self.member(id);
        member.set.as_ref().is_some_and(|set| set.revision == self.goal.revision)
            && member.pod.as_ref().is_none_or(|pod| pod.revision == self.goal.revision)
    }

    /// How many more of these voters could fail. Below zero, they have no quorum.
    pub fn slack(&self, voters: &BTreeSet<MemberId>) -> isize {
        voters.iter().filter(|id| self.is_healthy(**id)).count() as isize - quorum(voters.len()) as isize
    }

    pub(super) fn amend(&self, change: impl FnOnce(&mut Record)) -> Record {
        let mut record = self.record.clone();
        change(&mut record);
        record
    }
}
