//! Translates the admin API's requests into the member's commands, and refuses malformed ones.

use std::collections::BTreeSet;
use std::net::Ipv6Addr;

use base64::prelude::{BASE64_STANDARD, Engine};
use quorate_admin::{
    Access, AclEntry, Acls, ChangeMembers, Code, CutOver, Fence, HandOver, Member, Permission, RaiseLevel, Refusal,
};
use quorate_member::Command;
use quorate_settings::Settings;
use quorate_tree::{Credential, User};
use quorate_wire::{Acl, Perms};
use quorate_zab::{Address, Level, MemberId, Membership, QuorumServer, QuorumServers, Role};

const MAX_MEMBERS: usize = 255;
const MAX_HOST_BYTES: usize = 255;
const SHA1_BYTES: usize = 20;

pub fn invalid(message: impl Into<String>) -> Refusal {
    Refusal::new(Code::Invalid, message)
}

pub fn members(request: ChangeMembers, settings: &Settings) -> Result<Command, Refusal> {
    if quorate_runtime::has_static_membership(settings) {
        return Err(invalid(
            "the server lines of zoo.cfg decide the membership; edit them, or set reconfigEnabled=true",
        ));
    }
    let membership = membership(request.members, request.preferred)?;
    Ok(Command::Members { from_version: request.from_version, membership })
}

pub fn hand_over(request: HandOver, _: &Settings) -> Result<Command, Refusal> {
    Ok(Command::HandOver { to: request.to.map(MemberId) })
}

pub fn raise_level(request: RaiseLevel, _: &Settings) -> Result<Command, Refusal> {
    let level = u8::try_from(request.level).map(Level).ok().filter(|it| (Level::FIRST..=Level::HIGHEST).contains(it));
    let unknown = || invalid(format!("this member supports the feature levels {} to {}", Level::FIRST, Level::HIGHEST));
    level.map(Command::RaiseLevel).ok_or_else(unknown)
}

pub fn cut_over(request: CutOver, settings: &Settings) -> Result<Command, Refusal> {
    let servers = settings.bridge.iter().flat_map(|bridge| &bridge.servers);
    let position = |name: &String| {
        let found = servers.clone().position(|server| server.client.to_string() == *name);
        found.ok_or_else(|| {
            invalid(format!("quorate.bridge.servers does not list {name:?}; name a server as HOST:CLIENT_PORT"))
        })
    };
    let fence = match request.fence {
        Fence::Stop => quorate_bridge::Fence::Stop,
        Fence::Reconfig => quorate_bridge::Fence::Reconfig,
        Fence::Disks { after, transactions } => {
            let decoded: Result<_, _> =
                transactions.iter().map(|text| BASE64_STANDARD.decode(text).map(Into::into)).collect();
            quorate_bridge::Fence::Disks {
                after,
                transactions: decoded.map_err(|_| invalid("a transaction is not base64"))?,
            }
        }
    };
    let stopped = request.stopped.iter().map(position).collect::<Result<_, _>>()?;
    Ok(Command::CutOver(quorate_bridge::CutOver {
        fence,
        stopped,
        hold_ms: request.hold_ms,
        allow_clients: request.allow_clients,
        dry_run: request.dry_run,
    }))
}

pub fn membership(list: Vec<Member>, preferred: Vec<u64>) -> Result<Membership, Refusal> {
    if list.len() > MAX_MEMBERS {
        return Err(invalid(format!("an ensemble has at most {MAX_MEMBERS} members")));
    }
    let (mut members, mut ports) = (QuorumServers::new(), BTreeSet::new());
    for Member { id, address: text, role } in list {
        let address = address(&text)
            .ok_or_else(|| invalid(format!("member {id} has the address {text:?}; write it as host:2888:3888")))?;
        for port in [address.quorum_port, address.election_port] {
            if !ports.insert((address.host.to_lowercase(), port)) {
                return Err(invalid(format!("member {id} has a port that is used twice, in {text}")));
            }
        }
        let role = if role == quorate_admin::Role::Voter { Role::Voter } else { Role::Observer };
        if members.insert(MemberId(id), QuorumServer { address, role, disk: None }).is_some() {
            return Err(invalid(format!("member {id} is listed twice")));
        }
    }
    let preferred: BTreeSet<_> = preferred.into_iter().map(MemberId).collect();
    match preferred.iter().find(|id| members.get(id).is_none_or(|entry| entry.role != Role::Voter)) {
        Some(id) => Err(invalid(format!("member {id} is preferred, but is no voter"))),
        None => Ok(Membership { members, preferred }),
    }
}

fn address(text: &str) -> Option<Address> {
    let mut fields = text.rsplitn(3, ':');
    let mut port = || fields.next()?.parse().ok().filter(|&port| port != 0);
    let (election_port, quorum_port) = (port()?, port()?);
    let host = fields.next().filter(|host| (1..=MAX_HOST_BYTES).contains(&host.len()))?;
    // The host is written into `/zookeeper/config`, which clients parse.
    let host = match host.strip_prefix('[') {
        Some(rest) => rest.strip_suffix(']').filter(|host| host.parse::<Ipv6Addr>().is_ok())?,
        None => Some(host).filter(|host| host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c)))?,
    };
    Some(Address { host: host.to_owned(), quorum_port, election_port, client: None })
}

pub fn access(request: Access, _: &Settings) -> Result<Command, Refusal> {
    let (mut users, mut names) = (Vec::new(), BTreeSet::new());
    for quorate_admin::User { name, superuser, credentials } in request.users {
        // A digest id is `name:hash`.
        if name.is_empty() || name.contains(':') || !names.insert(name.clone()) {
            return Err(invalid(format!("the user name {name:?} is empty, holds a colon, or is listed twice")));
        }
        let credentials =
            credentials.into_iter().map(credential).collect::<Option<_>>().ok_or_else(|| {
                invalid(format!("a credential of {name:?} is not a base64 SHA-1 with a hexadecimal MD5"))
            })?;
        users.push(User { name, superuser, credentials });
    }
    Ok(Command::Access { users, require_authentication: request.require_authentication })
}

pub fn credential(given: quorate_admin::Credential) -> Option<Credential> {
    BASE64_STANDARD.decode(&given.digest).ok().filter(|hash| hash.len() == SHA1_BYTES)?;
    Some(Credential { digest: given.digest, sasl: hex::FromHex::from_hex(&given.sasl).ok()? })
}

pub fn acls(request: Acls, _: &Settings) -> Result<Command, Refusal> {
    let paths = request.paths.into_iter().map(|path| (path.path, path.acl.into_iter().map(acl).collect()));
    Ok(Command::Acls(paths.collect()))
}

fn acl(entry: AclEntry) -> Acl {
    let bit = |permission| match permission {
        Permission::Read => Perms::READ,
        Permission::Write => Perms::WRITE,
        Permission::Create => Perms::CREATE,
        Permission::Delete => Perms::DELETE,
        Permission::Admin => Perms::ADMIN,
    };
    Acl::new(entry.permissions.into_iter().fold(Perms(0), |perms, next| perms | bit(next)), entry.scheme, entry.id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_plain_host_and_two_ports() {
        for (text, host) in [("zk-1.example:1:2", "zk-1.example"), ("[::1]:1:2", "::1")] {
            let expected = Address { host: host.into(), quorum_port: 1, election_port: 2, client: None };
            assert_eq!(address(text), Some(expected));
        }
        for text in ["", "a:1", ":1:2", "a:0:2", "a:1:65536", "::1:1:2", "[a]:1:2", "a;b:1:2", "a:1:2:observer"] {
            assert_eq!(address(text), None, "{text:?}");
        }
    }
}
