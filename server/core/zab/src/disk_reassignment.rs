//! Disk reassignment: electing a leader after people have moved data directories from one member to another.
//!
//! A voter counts only on the disk that the configuration names, and a new disk is admitted by a quorum. Once a
//! directory has been copied to the other members, or `myid` has changed, there may be no quorum left to do that. If
//! every voter is reachable, no better log can be overlooked. So the best of them starts its epoch with a configuration
//! that names the disks as they are now.

use std::collections::BTreeSet;

use crate::configuration::voters;
use crate::local_member::LocalMember;
use crate::{Configuration, DiskId, MemberId, QuorumServers, Zxid};

impl LocalMember {
    /// The configuration with which this member could lead, if disks must be reassigned for that. One taken from the
    /// file has no version yet.
    pub fn reassigned_configuration(&self) -> Option<Configuration> {
        let latest = self.log.configuration().filter(|latest| latest.founded)?;
        let is_in_place = latest.voter_disks().all(|(member, disk)| self.disk_of(member) == Some(disk));
        let has_intact_quorum = latest.is_quorum(|member, disk| self.disk_state_of(member) == Some((disk, false)));
        if has_intact_quorum || is_in_place && latest.has_voter(self.id(), self.identity.disk) {
            return None;
        }
        let logged = self.reassign_logged_servers(latest).filter(|_| !is_in_place);
        let mut candidates = logged.into_iter().chain(self.reassign_file_servers(latest));
        candidates.find(|reassigned| reassigned.has_voter(self.id(), self.identity.disk))
    }

    /// For when every voter holds a directory of this ensemble: its own, or another's.
    fn reassign_logged_servers(&self, latest: &Configuration) -> Option<Configuration> {
        let outgoing = match &latest.outgoing {
            Some(servers) => Some(self.with_current_disks(servers)?),
            None => None,
        };
        let reassigned =
            Configuration { members: self.with_current_disks(&latest.members)?, outgoing, ..latest.clone() };
        let is_named =
            |disk| latest.server_sets().flat_map(QuorumServers::values).any(|server| server.disk == Some(disk));
        let all_named = latest.voter_disks().all(|(member, _)| self.disk_of(member).is_some_and(is_named));
        (all_named || holds_every_disk(&reassigned, latest)).then_some(reassigned)
    }

    /// For when the voters have new ids, and every directory is still among them.
    fn reassign_file_servers(&self, latest: &Configuration) -> Option<Configuration> {
        let file = &self.settings.file;
        if !self.file_overrides_roles()
            || !latest.is_final()
            || !voters(&file.members).all(|(id, _)| self.has_same_file_roles(id))
        {
            return None;
        }
        let reassigned = Configuration {
            version: Zxid::ZERO,
            members: self.with_current_disks(&self.servers_from_file())?,
            preferred: file.preferred.clone(),
            request_tag: latest.request_tag_from_files(),
            ..latest.clone()
        };
        holds_every_disk(&reassigned, latest).then_some(reassigned)
    }

    /// Sets each voter's disk to the one in its ballot; `None` unless all are reachable.
    fn with_current_disks(&self, servers: &QuorumServers) -> Option<QuorumServers> {
        let mut updated = servers.clone();
        for (member, _) in voters(servers) {
            updated.get_mut(&member)?.disk = Some(self.disk_of(member)?);
        }
        Some(updated)
    }
}

/// Copies share an id, so a disk that `earlier` names twice must be there twice.
fn holds_every_disk(reassigned: &Configuration, earlier: &Configuration) -> bool {
    let holders = |configuration: &Configuration, wanted: DiskId| {
        let holders = configuration.voter_disks().filter(|(_, disk)| *disk == wanted).map(|(member, _)| member);
        holders.collect::<BTreeSet<MemberId>>().len()
    };
    earlier.voter_disks().all(|(_, disk)| holders(reassigned, disk) >= holders(earlier, disk))
}
