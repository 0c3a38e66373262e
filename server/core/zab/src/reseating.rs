//! Reseating: electing a leader after people have moved directories from one member to another.
//!
//! A seat counts only on the disk that it names, and a new disk is admitted by a quorum. Once a directory has been
//! copied to the others, or `myid` has changed, there may be no quorum left to do that. If all are present, nobody
//! can be ahead unseen, and the best of them opens its epoch with a configuration that names the disks as they are.

use crate::configuration::voters;
use crate::node::Node;
use crate::{Configuration, DiskId, MemberId, Seats, Zxid};

impl Node {
    /// The configuration with which this member could lead, if that takes reseating. One taken from the file has no
    /// version yet.
    pub fn reseated_configuration(&self) -> Option<Configuration> {
        let latest = self.log.configuration().filter(|latest| latest.sealed)?;
        let is_in_place = latest.admitted().all(|(member, disk)| self.disk_of(member) == Some(disk));
        let has_sure_quorum = latest.is_quorum(|member, disk| self.backing_of(member) == Some((disk, false)));
        if has_sure_quorum || is_in_place && latest.counts(self.id(), self.identity.disk) {
            return None;
        }
        let logged = self.with_logged_seats(latest).filter(|_| !is_in_place);
        let mut candidates = logged.into_iter().chain(self.with_listed_seats(latest));
        candidates.find(|reseated| reseated.counts(self.id(), self.identity.disk))
    }

    /// For when every voter holds a directory of this ensemble: its own, or another's.
    fn with_logged_seats(&self, latest: &Configuration) -> Option<Configuration> {
        let outgoing = match &latest.outgoing {
            Some(seats) => Some(self.occupy(seats)?),
            None => None,
        };
        let reseated = Configuration { members: self.occupy(&latest.members)?, outgoing, ..latest.clone() };
        let is_named = |disk| latest.sides().flat_map(Seats::values).any(|seat| seat.disk == Some(disk));
        let all_named = latest.admitted().all(|(member, _)| self.disk_of(member).is_some_and(is_named));
        (all_named || holds_every_disk(&reseated, latest)).then_some(reseated)
    }

    /// For when the voters have new ids, and every directory is still among them.
    fn with_listed_seats(&self, latest: &Configuration) -> Option<Configuration> {
        let file = &self.settings.file;
        if !self.follows_listed_roles()
            || !latest.is_final()
            || !voters(&file.members).all(|(id, _)| self.lists_as_we_do(id))
        {
            return None;
        }
        let reseated = Configuration {
            version: Zxid::ZERO,
            members: self.occupy(&self.listed_seats())?,
            preferred: file.preferred.clone(),
            cause: latest.cause_from_files(),
            ..latest.clone()
        };
        holds_every_disk(&reseated, latest).then_some(reseated)
    }

    /// Gives each voter the disk on which it is heard, provided that all are.
    fn occupy(&self, seats: &Seats) -> Option<Seats> {
        let mut occupied = seats.clone();
        for (member, _) in voters(seats) {
            occupied.get_mut(&member)?.disk = Some(self.disk_of(member)?);
        }
        Some(occupied)
    }
}

/// Copies share an id, so a disk that `earlier` names twice must be there twice.
fn holds_every_disk(reseated: &Configuration, earlier: &Configuration) -> bool {
    let holders = |configuration: &Configuration, wanted: DiskId| {
        let holders = configuration.admitted().filter(|(_, disk)| *disk == wanted).map(|(member, _)| member);
        holders.collect::<std::collections::BTreeSet<MemberId>>().len()
    };
    earlier.admitted().all(|(_, disk)| holders(reseated, disk) >= holders(earlier, disk))
}
