//! Membership from `zoo.cfg`: when the file overrides the logged configuration, and how an edit gets into the log.
//!
//! People change an Apache ensemble by editing every member's file and restarting each in turn. An edit is logged
//! once the files agree, so that leaders with different ones cannot pull the membership back and forth.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::configuration::voters;
use crate::leader::Leader;
use crate::local_member::LocalMember;
use crate::membership::roles;
use crate::{Address, Configuration, Founding, MemberId, Membership, QuorumServer, QuorumServers, Refusal, Zxid};

/// The first byte of the `request_tag` of a change that comes from `zoo.cfg`. The base version follows it.
const FROM_FILES: u8 = 0;

/// A change that was found in a member's file when it started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileEdit {
    /// The logged configuration's base version at that time. The edit overrides the log until that version changes.
    pub base_version: Zxid,
    /// Whether the edit changed who the members are, or their roles. If not, the file is no authority on those: its
    /// server lines may date from before a `reconfig`.
    pub changes_roles: bool,
}

impl FileEdit {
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
        let base_version = logged.base_version();
        let changed_roles =
            earlier.is_some_and(|earlier| earlier.base_version == base_version && earlier.changes_roles);
        Some(Self { base_version, changes_roles: changed_roles || roles(&former.members) != roles(&file.members) })
    }
}

impl Configuration {
    /// The version of the last change that did not come from the files. One edit may take several changes to adopt.
    pub fn base_version(&self) -> Zxid {
        match self.request_tag.split_first() {
            Some((&FROM_FILES, base_version)) if let Ok(base_version) = base_version.try_into() => {
                Zxid(u64::from_le_bytes(base_version))
            }
            _ => self.version,
        }
    }

    pub(crate) fn request_tag_from_files(&self) -> Bytes {
        [FROM_FILES].into_iter().chain(self.base_version().0.to_le_bytes()).collect()
    }
}

fn has_moved(line: &Address, logged: &Address) -> bool {
    line.ports() != logged.ports() || line.has_host() && line.host != logged.host
}

impl LocalMember {
    fn pending_edit(&self) -> Option<FileEdit> {
        let logged = self.log.configuration().filter(|configuration| configuration.founded)?;
        self.settings
            .edit
            .filter(|edit| self.settings.founding != Founding::Explicit && edit.base_version == logged.base_version())
    }

    /// Whether the file was edited to list other members since the last `reconfig`.
    pub fn file_roles_were_edited(&self) -> bool {
        self.pending_edit().is_some_and(|edit| edit.changes_roles)
    }

    /// Whether the addresses in `zoo.cfg` override the logged ones.
    pub fn file_overrides_log(&self) -> bool {
        self.settings.static_membership || self.pending_edit().is_some()
    }

    /// Whether the members and roles in `zoo.cfg` override the logged ones.
    pub fn file_overrides_roles(&self) -> bool {
        self.settings.static_membership || self.file_roles_were_edited()
    }

    /// Whether the file overrides the log, and has some member at another address, or this one under a new id. Such a
    /// member may be a clone, and must not disturb the original's peers.
    pub fn has_moved(&self) -> bool {
        let (file, Some(logged)) = (&self.settings.file.members, self.log.configuration()) else { return false };
        let is_elsewhere = |(member, line): (&MemberId, &QuorumServer)| {
            logged.server(*member).is_some_and(|server| has_moved(&line.address, &server.address))
        };
        let is_renumbered = self.file_roles_were_edited() && logged.server(self.id()).is_none();
        is_renumbered || self.file_overrides_log() && file.iter().any(is_elsewhere)
    }

    /// Whether the file overrides the log, and differs from it in a member or an address.
    pub fn has_unlogged_file_change(&self) -> bool {
        let Some(logged) = self.log.configuration() else { return false };
        self.has_moved() || self.file_overrides_roles() && roles(&self.settings.file.members) != roles(&logged.members)
    }

    /// A member whose file has gained voters must not lead without a majority of them: they know nothing of the
    /// logged membership, and may be serving a history of their own.
    pub fn has_file_majority(&self, is_present: impl Fn(MemberId) -> bool) -> bool {
        let listed = || voters(&self.settings.file.members).map(|(member, _)| member);
        !self.file_roles_were_edited() || 2 * listed().filter(|member| is_present(*member)).count() > listed().count()
    }

    /// Whether this member, if it is possibly stale, must reach every listed voter: its log may date from before they
    /// joined.
    pub fn needs_all_file_voters_if_stale(&self) -> bool {
        self.file_overrides_roles() || self.is_sole_voter()
    }

    pub fn is_sole_voter(&self) -> bool {
        self.log
            .configuration()
            .is_some_and(|logged| logged.server_sets().flat_map(voters).all(|(id, _)| id == self.id()))
    }

    /// The membership in a member's own `zoo.cfg`, if the member is reachable and its release sends that.
    pub fn file_of(&self, member: MemberId) -> Option<&Membership> {
        let file = if member == self.id() { &self.settings.file } else { &self.reachable_peer(member)?.file };
        Some(&**file).filter(|file| !file.members.is_empty())
    }

    pub fn has_same_file_roles(&self, member: MemberId) -> bool {
        self.file_of(member).is_some_and(|file| roles(&file.members) == roles(&self.settings.file.members))
    }

    /// This member's address according to our `zoo.cfg` and that of each reachable peer.
    fn addresses_in_files(&self, member: MemberId) -> impl Iterator<Item = &Address> + Clone {
        let readers: Vec<_> = self.reachable_peers().map(|(reader, _)| reader).chain([self.id()]).collect();
        readers.into_iter().filter_map(move |reader| Some(&self.file_of(reader)?.members.get(&member)?.address))
    }

    /// A member's address, if its own file and those of all reachable peers agree on it. Many list themselves as
    /// `0.0.0.0`, which tells nobody anything.
    fn agreed_address(&self, member: MemberId, fallback: &Address) -> Option<Address> {
        let own = &self.file_of(member)?.members.get(&member)?.address;
        let lines = self.addresses_in_files(member);
        let host = &lines.clone().find(|line| line.has_host()).unwrap_or(fallback).host;
        let agrees = |line: &Address| line.ports() == own.ports() && (line.host == *host || !line.has_host());
        let client = own.client.clone().or_else(|| lines.clone().find_map(|line| line.client.clone()));
        lines.clone().all(agrees).then(|| Address { host: host.clone(), client, ..own.clone() })
    }

    /// The file's servers, each at the best address that is known for it.
    pub fn servers_from_file(&self) -> QuorumServers {
        let mut servers = self.settings.file.members.clone();
        for (member, server) in &mut servers {
            let logged = self.configuration().members.get(member).filter(|logged| logged.address.has_ports());
            let fallback = &logged.unwrap_or(server).address;
            server.address = self.agreed_address(*member, fallback).unwrap_or_else(|| fallback.clone());
        }
        servers
    }

    /// The logged servers, each at the address on which the files agree.
    fn servers_at_agreed_addresses(&self) -> QuorumServers {
        let mut servers = self.configuration().members.clone();
        for (member, server) in &mut servers {
            if let Some(agreed) = self.agreed_address(*member, &server.address) {
                server.address = agreed;
            }
        }
        servers
    }

    /// Whether the members' files agree with ours on who the members are, and one of them overrides the log in that.
    fn roles_are_agreed(&self) -> bool {
        let (file, logged) = (&self.settings.file.members, &self.configuration().members);
        let declares =
            |member| self.reachable_peer(member).is_some_and(|ballot| ballot.authoritative_roles == roles(file));
        let agrees = |member| self.has_same_file_roles(member) || declares(member);
        let agreeing = voters(file).filter(|(member, _)| agrees(*member)).count();
        // A sole voter keeps only one copy of each write, while its file asks for more. So it adopts the file as soon
        // as a majority agrees.
        let needed = if self.is_sole_voter() { voters(file).count() / 2 + 1 } else { voters(file).count() };
        (self.file_overrides_roles() || voters(logged).any(|(member, _)| declares(member)))
            && agreeing >= needed
            && voters(logged).all(|(member, _)| agrees(member) || self.reachable_peer(member).is_none())
    }

    /// The membership that the files call for now, if it is not the logged one.
    fn membership_from_files(&self) -> Option<Membership> {
        let (file, logged) = (&self.settings.file, self.configuration());
        if roles(&file.members) != roles(&logged.members) && self.roles_are_agreed() {
            return Some(Membership { members: self.servers_from_file(), preferred: file.preferred.clone() });
        }
        let all_prefer =
            logged.members.keys().all(|id| self.file_of(*id).is_some_and(|it| it.preferred == file.preferred));
        let preferred = if self.pending_edit().is_some() && all_prefer { &file.preferred } else { &logged.preferred };
        let members = self.file_overrides_log().then(|| self.servers_at_agreed_addresses())?;
        (members != logged.members || *preferred != logged.preferred)
            .then(|| Membership { members, preferred: preferred.clone() })
    }

    /// A member binds its ports once, from its file. Logging others for it would leave nobody able to reach it.
    pub fn check_addresses(&self, wanted: &QuorumServers) -> Result<(), Refusal> {
        for (&member, server) in wanted {
            let (wanted, logged) = (&server.address, self.configuration().members.get(&member).map(|it| &it.address));
            let mut lines = self.addresses_in_files(member);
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
    pub fn adopt_file_changes(&mut self, local: &mut LocalMember) {
        if local.settings.founding != Founding::Explicit
            && let Some(wanted) = local.membership_from_files()
        {
            let request_tag = local.configuration().request_tag_from_files();
            // A refusal only means that it is too early; the next heartbeat tries again.
            let _ = self.reconfigure(local, wanted, request_tag);
        }
    }
}
