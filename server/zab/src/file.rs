//! Membership from `zoo.cfg`: when the file outranks the log, and what of an edit is adopted.
//!
//! People change an Apache ensemble by editing every member's file and restarting each in turn. An edit is logged
//! once the files agree, so that leaders with different ones cannot pull the membership back and forth.

use bytes::Bytes;

use crate::configuration::voters;
use crate::leader::Leader;
use crate::membership::roles;
use crate::node::Node;
use crate::{Address, Founding, MemberId, Membership, Refusal, Seat, Seats};

impl Node {
    /// Whether the file was edited since the membership last changed.
    pub fn file_is_newer(&self) -> bool {
        let logged = self.log.configuration().filter(|configuration| configuration.sealed);
        self.settings.founding != Founding::Explicit
            && logged.is_some_and(|configuration| Some(configuration.version) == self.settings.edited_at)
    }

    pub fn follows_file(&self) -> bool {
        self.settings.static_membership || self.file_is_newer()
    }

    /// Whether the file outranks the log, and differs from it in a member or an address.
    pub fn awaits_file(&self) -> bool {
        let (file, Some(logged)) = (&self.settings.file.members, self.log.configuration()) else { return false };
        let has_moved = |(line, seat): (&Seat, &Seat)| {
            line.address.ports() != seat.address.ports()
                || line.address.has_host() && line.address.host != seat.address.host
        };
        self.follows_file()
            && (roles(file) != roles(&logged.members) || file.values().zip(logged.members.values()).any(has_moved))
    }

    /// A member whose file has gained voters must not lead without a majority of them: they know nothing of the
    /// logged membership, and may be serving a history of their own.
    pub fn has_file_majority(&self, is_present: impl Fn(MemberId) -> bool) -> bool {
        let listed = || voters(&self.settings.file.members).map(|(member, _)| member);
        !self.file_is_newer() || 2 * listed().filter(|member| is_present(*member)).count() > listed().count()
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

    /// Whether a member that is in touch agrees with our file on who the members are.
    fn agrees_on_roles(&self, member: MemberId) -> Option<bool> {
        // A seated member's file counts only while it outranks the log: it may date from before a `reconfig`.
        match self.in_touch(member) {
            _ if member == self.id() => Some(true),
            Some(_) if !self.configuration().members.contains_key(&member) && self.lists_as_we_do(member) => Some(true),
            ballot => ballot.map(|ballot| ballot.declared == roles(&self.settings.file.members)),
        }
    }

    fn roles_are_disputed(&self) -> bool {
        voters(&self.configuration().members).any(|(member, _)| self.agrees_on_roles(member) == Some(false))
    }

    fn roles_are_agreed(&self) -> bool {
        let (file, logged) = (&self.settings.file.members, &self.configuration().members);
        let agreeing = voters(file).filter(|(member, _)| self.agrees_on_roles(*member) == Some(true)).count();
        // A sole voter stores each write once, where its file promises more, so it does not wait for all.
        let is_growing = voters(logged).count() == 1 && self.file_is_newer();
        let needed = if is_growing { voters(file).count() / 2 + 1 } else { voters(file).count() };
        agreeing >= needed && !self.roles_are_disputed()
    }

    /// The membership that the files call for now, if it is not the logged one.
    fn membership_from_files(&self) -> Option<Membership> {
        let (file, logged) = (&self.settings.file, self.configuration());
        let differs = roles(&file.members) != roles(&logged.members);
        let resizes = differs && self.roles_are_agreed();
        let files = || logged.members.keys().map(|member| self.file_of(*member));
        // Unless membership is static, an edit is adopted only once, so all must have had their say.
        let is_early = || files().any(|file| file.is_none()) || differs && !self.roles_are_disputed();
        if !resizes && !self.settings.static_membership && is_early() {
            return None;
        }
        let all_prefer = || files().all(|theirs| theirs.is_some_and(|theirs| theirs.preferred == file.preferred));
        let preferred =
            if resizes || self.file_is_newer() && all_prefer() { &file.preferred } else { &logged.preferred };
        let members = if resizes { self.listed_seats() } else { self.moved_seats() };
        (resizes || members != logged.members || *preferred != logged.preferred)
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
        if node.follows_file()
            && let Some(wanted) = node.membership_from_files()
        {
            // A refusal only means that it is too early; the next heartbeat tries again.
            let _ = self.reconfigure(node, wanted, Bytes::new());
        }
    }
}
