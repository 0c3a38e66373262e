//! Founding: how a new ensemble is bootstrapped.
//!
//! The first leader logs a provisional configuration that names the founders' disks. Once a quorum of them holds it,
//! the leader logs it again, marked as founded. Until then no member belongs to the ensemble, so a founding that a
//! crash interrupts can be retried, but only if the absent or stale founders are too few to form a quorum.

use bytes::Bytes;

use crate::configuration::voters;
use crate::local_member::LocalMember;
use crate::{Ballot, Configuration, Founding, Level, MemberSet, Membership, Refusal, Zxid};

impl LocalMember {
    pub fn found(&mut self, membership: Membership) -> Result<(), Refusal> {
        if self.knows_history() {
            return Err(Refusal::Founded);
        }
        if !voters(&membership.members).any(|(member, _)| member == self.id()) {
            return Err(Refusal::NotVoter);
        }
        if self.founders.as_ref().is_none_or(|(founders, _)| *founders != membership) {
            self.founders = Some((membership, self.now));
        }
        Ok(())
    }

    /// The configuration that this member would found now, if it may. Its version is left to the caller.
    pub fn founding_configuration(&self) -> Option<Configuration> {
        let (founders, since) =
            self.founders.as_ref().filter(|_| !self.knows_history() && !self.knows_of_lost_data())?;
        // Imported or restored data belongs to no ensemble yet, and its holder must be the one to found.
        if self.peers.iter().any(|(_, ballot)| ballot.position > self.position()) {
            return None;
        }
        let mut members = founders.members.clone();
        for (member, server) in &mut members {
            server.disk = self.disk_of(*member);
        }
        let may_found = if self.absent_founders().0.is_empty() {
            // A sole voter's file may date from before it gained peers, which are about to connect to it.
            voters(&members).count() > 1 || self.settings.founding == Founding::Explicit || self.has_waited_for_peers()
        } else {
            // Wait a moment for absent voters: one of them may have history, and a founder's disk needs no admission
            // later.
            !self.needs_every_founder() && self.now.since(*since) >= self.settings.failure_timeout_ms
        };
        if !may_found {
            return None;
        }
        Some(Configuration {
            // Keep the id of an earlier attempt: a member that logged that attempt as founded is bound to its id.
            ensemble: self.log.configuration().map_or(self.new_ensemble_id, |earlier| earlier.ensemble),
            level: members.keys().map(|member| self.level_allowed_by(*member).unwrap_or(Level::FIRST)).min()?,
            founded: false,
            version: Zxid::ZERO,
            members,
            outgoing: None,
            preferred: founders.preferred.clone(),
            request_tag: Bytes::new(),
        })
    }

    /// The unreachable voters, among those that we or another founder would found with.
    pub fn absent_founders(&self) -> MemberSet {
        let ours = self.founders.iter().flat_map(|(founders, _)| voters(&founders.members));
        let theirs = ours.clone().filter(|_| self.needs_every_founder()).filter_map(|(member, _)| self.file_of(member));
        let all = theirs.flat_map(|file| voters(&file.members)).chain(ours);
        let all = all.map(|(member, _)| member).chain(self.settings.unlisted_voters.iter().copied());
        all.filter(|member| self.disk_of(*member).is_none()).collect()
    }

    /// Whether this peer runs the first release, which founds with only a majority, while we must wait for every voter.
    pub fn founds_without_every_voter(&self, ballot: &Ballot) -> bool {
        ballot.ensemble.is_none()
            && ballot.file.members.is_empty()
            && self.needs_every_founder()
            && !self.absent_founders().0.is_empty()
    }

    /// An earlier attempt that names every voter's disk has already shown that they were all empty.
    fn needs_every_founder(&self) -> bool {
        let attempt = self.log.configuration();
        let was_seen =
            |member| attempt.and_then(|attempt| attempt.server(member)).is_some_and(|server| server.disk.is_some());
        self.settings.founding == Founding::Unanimous
            && !voters(&self.settings.file.members).all(|(member, _)| was_seen(member))
    }

    pub fn knows_history(&self) -> bool {
        self.ensemble().is_some() || self.peers.iter().any(|(_, ballot)| ballot.ensemble.is_some())
    }

    /// With explicit founding this is ignored: the caller keeps its own record of whether there was an ensemble.
    pub fn knows_of_lost_data(&self) -> bool {
        self.settings.founding != Founding::Explicit
            && (self.identity.lost_data || self.peers.iter().any(|(_, ballot)| ballot.lost_data))
    }
}
