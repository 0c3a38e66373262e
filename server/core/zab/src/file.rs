//! Membership from `zoo.cfg`: when the file outranks the log, and what of an edit is adopted.
//!
//! People change an Apache ensemble by editing every member's file and restarting each in turn. An edit is logged
//! once the files agree, so that leaders with different ones cannot pull the membership back and forth.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::configuration::voters;
use crate::leader::Leader;
use crate::membership::roles;
use crate::node::Node;
use crate::{Address, Configuration, Founding, MemberId, Membership, Refusal, Seat, Seats, Zxid};

/// Begins the `cause` of a change that comes from the files. The rest is its base.
const FROM_FILES: u8 = 0;

/// A change that was found in a member's file when it started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    /// The logged configuration's base at that time. The edit outranks the log until that moves on.
    pub base: Zxid,
    /// Otherwise it says nothing of who the members are: those lines may date from before a `reconfig`.
    pub changes_roles: bool,
}

impl Edit {
    /// The edit that is pending once a member starts with `file`.
    pub fn after(
        earlier: Option<Self>,
        former: &Membership,
        file: &Membership,
        logged: &Configuration,
    ) -> Option<Self> {
        if former == file {
            return earlier;
        }
        let base = logged.base();
        let changed_roles = earlier.is_some_and(|earlier| earlier.base == base && earlier.changes_roles);
        Some(Self { base, changes_roles: changed_roles || roles(&former.members) != roles(&file.members) })
    }
}

impl Configuration {
    /// The version of the last change that did not come from the files. One edit may take several changes to adopt.
    pub fn base(&self) -> Zxid {
        match self.cause.split_first() {
            Some((&FROM_FILES, base)) if let Ok(base) = base.try_into() => Zxid(u64::from_le_bytes(base)),
            _ => self.version,
        }
    }

    pub(crate) fn cause_from_files(&self) -> Bytes {
        [FROM_FILES].into_iter().chain(self.base().0.to_le_bytes()).collect()
    }
}

fn has_moved(line: &Address, logged: &Address) -> bool {
    line.ports() != logged.ports() || line.has_host() && line.host != logged.host
}

impl Node {
    fn pending_edit(&self) -> Option<Edit> {
        let logged = self.log.configuration().filter(|configuration| configuration.sealed)?;
        self.settings.edit.filter(|edit| self.settings.founding != Founding::Explicit && edit.base == logged.base())
    }

    /// Whether the file was edited to list other members since the last `reconfig`.
    pub fn file_was_relisted(&self) -> bool {
        self.pending_edit().is_some_and(|edit| edit.changes_roles)
    }

    /// Whether the file's addresses outrank the log's.
    pub fn follows_file(&self) -> bool {
        self.settings.static_membership || self.pending_edit().is_some()
    }

    /// Whether its members do too.
    pub fn follows_listed_roles(&self) -> bool {
        self.settings.static_membership || self.file_was_relisted()
    }

    /// Whether the file outranks the log, and has some member at another address, or this one under a new id. Such a
    /// member may be a clone, and must not disturb the original's peers.
    pub fn has_moved(&self) -> bool {
        let (file, Some(logged)) = (&self.settings.file.members, self.log.configuration()) else { return false };
        let is_elsewhere = |(member, line): (&MemberId, &Seat)| {
            logged.seat(*member).is_some_and(|seat| has_moved(&line.address, &seat.address))
        };
        let is_renumbered = self.file_was_relisted() && logged.seat(self.id()).is_none();
        is_renumbered || self.follows_file() && file.iter().any(is_elsewhere)
    }

    /// Whether the file outranks the log, and differs from it in a member or an address.
    pub fn awaits_file(&self) -> bool {
        let Some(logged) = self.log.configuration() else { return false };
        self.has_moved() || self.follows_listed_roles() && roles(&self.settings.file.members) != roles(&logged.members)
    }

    /// A member whose file has gained voters must not lead without a majority of them: they know nothing of the
    /// logged membership, and may be serving a history of their own.
    pub fn has_file_majority(&self, is_present: impl Fn(MemberId) -> bool) -> bool {
        let listed = || voters(&self.settings.file.members).map(|(member, _)| member);
        !self.file_was_relisted() || 2 * listed().filter(|member| is_present(*member)).count() > listed().count()
    }

    /// Whether this member, if it is doubtful, must hear every listed voter: its log may date from before they joined.
    pub fn doubt_concerns_listed(&self) -> bool {
        self.follows_listed_roles() || self.is_sole_voter()
    }

    pub fn is_sole_voter(&self) -> bool {
        self.log.configuration().is_some_and(|logged| logged.sides().flat_map(voters).all(|(id, _)| id == self.id()))
    }

    /// What a member's own file lists, if it is in touch and of a release that tells.
    pub fn file_of(&self, member: MemberId) -> Option<&Membership> {
        let file = if member == self.id() { &self.settings.file } else { &self.in_touch(member)?.listed };
        Some(&**file).filter(|file| !file.members.is_empty())
    }

    pub fn lists_as_we_do(&self, member: MemberId) -> bool {
        self.file_of(member).is_some_and(|file| roles(&file.members) == roles(&self.settings.file.members))
    }

    /// What the files of all who are in touch say of this member's address.
    fn lines_for(&self, member: MemberId) -> impl Iterator<Item = &Address> + Clone {
        let readers: Vec<_> = self.all_in_touch().map(|(reader, _)| reader).chain([self.id()]).collect();
        readers.into_iter().filter_map(move |reader| Some(&self.file_of(reader)?.members.get(&member)?.address))
    }

    /// A member's address, if its own file and all others that we hear agree on it. Many list themselves as
    /// `0.0.0.0`, which tells nobody anything.
    fn agreed_address(&self, member: MemberId, fallback: &Address) -> Option<Address> {
        let own = &self.file_of(member)?.members.get(&member)?.address;
        let lines = self.lines_for(member);
        let host = &lines.clone().find(|line| line.has_host()).unwrap_or(fallback).host;
        let agrees = |line: &Address| line.ports() == own.ports() && (line.host == *host || !line.has_host());
        let client = own.client.clone().or_else(|| lines.clone().find_map(|line| line.client.clone()));
        lines.clone().all(agrees).then(|| Address { host: host.clone(), client, ..own.clone() })
    }

    /// The file's seats, each at the best address that is known for it.
    pub fn listed_seats(&self) -> Seats {
        let mut seats = self.settings.file.members.clone();
        for (member, seat) in &mut seats {
            let logged = self.configuration().members.get(member).filter(|logged| logged.address.has_ports());
            let fallback = &logged.unwrap_or(seat).address;
            seat.address = self.agreed_address(*member, fallback).unwrap_or_else(|| fallback.clone());
        }
        seats
    }

    /// The logged seats, each at the address on which the files agree.
    fn moved_seats(&self) -> Seats {
        let mut seats = self.configuration().members.clone();
        for (member, seat) in &mut seats {
            if let Some(agreed) = self.agreed_address(*member, &seat.address) {
                seat.address = agreed;
            }
        }
        seats
    }

    /// Whether the members' files agree with ours on who the members are, and one of them outranks the log in that.
    fn roles_are_agreed(&self) -> bool {
        let (file, logged) = (&self.settings.file.members, &self.configuration().members);
        let declares = |member| self.in_touch(member).is_some_and(|ballot| ballot.declared == roles(file));
        let agrees = |member| self.lists_as_we_do(member) || declares(member);
        let agreeing = voters(file).filter(|(member, _)| agrees(*member)).count();
        // A sole voter stores each write once, where its file promises more, so it does not wait for all.
        let needed = if self.is_sole_voter() { voters(file).count() / 2 + 1 } else { voters(file).count() };
        (self.follows_listed_roles() || voters(logged).any(|(member, _)| declares(member)))
            && agreeing >= needed
            && voters(logged).all(|(member, _)| agrees(member) || self.in_touch(member).is_none())
    }

    /// The membership that the files call for now, if it is not the logged one.
    fn membership_from_files(&self) -> Option<Membership> {
        let (file, logged) = (&self.settings.file, self.configuration());
        if roles(&file.members) != roles(&logged.members) && self.roles_are_agreed() {
            return Some(Membership { members: self.listed_seats(), preferred: file.preferred.clone() });
        }
        let all_prefer =
            logged.members.keys().all(|id| self.file_of(*id).is_some_and(|it| it.preferred == file.preferred));
        let preferred = if self.pending_edit().is_some() && all_prefer { &file.preferred } else { &logged.preferred };
        let members = self.follows_file().then(|| self.moved_seats())?;
        (members != logged.members || *preferred != logged.preferred)
            .then(|| Membership { members, preferred: preferred.clone() })
    }

    /// A member binds its ports once, from its file. Logging others for it would leave nobody able to reach it.
    pub fn check_addresses(&self, wanted: &Seats) -> Result<(), Refusal> {
        for (&member, seat) in wanted {
            let (wanted, logged) = (&seat.address, self.configuration().members.get(&member).map(|it| &it.address));
            let mut lines = self.lines_for(member);
            let keeps_peers = logged.is_some_and(|it| (&it.host, it.ports()) == (&wanted.host, wanted.ports()));
            let reaches_peers = lines.clone().any(|line| {
                line.ports() == wanted.ports() && (logged.is_none() || line.host == wanted.host || !line.has_host())
            });
            let keeps_clients = wanted.client.is_none()
                || logged.is_none_or(|it| it.client_port() == wanted.client_port())
                || lines.clone().all(|line| line.client.is_none());
            let reaches_clients = lines.any(|line| line.client_port() == wanted.client_port());
            if self.file_of(member).is_some() && !((keeps_peers || reaches_peers) && (keeps_clients || reaches_clients))
            {
                return Err(Refusal::NotListening(member));
            }
        }
        Ok(())
    }
}

impl Leader {
    pub fn follow_file(&mut self, node: &mut Node) {
        if node.settings.founding != Founding::Explicit
            && let Some(wanted) = node.membership_from_files()
        {
            let cause = node.configuration().cause_from_files();
            // A refusal only means that it is too early; the next heartbeat tries again.
            let _ = self.reconfigure(node, wanted, cause);
        }
    }
}
