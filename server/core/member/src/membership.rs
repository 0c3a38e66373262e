//! A membership as ZooKeeper's clients write it, in the arguments of `reconfig`.

use quorate_wire::{Reconfig, groups};
use quorate_zab::{Address, Configuration, MemberId, Membership, QuorumServer, QuorumServers, Role};

/// Every ballot and configuration entry grows with the membership.
const MEMBERS: usize = 255;

/// A DNS name's limit, with room for the ports.
const LINE_BYTES: usize = 600;

/// What a `reconfig` asks for, or `None` if its arguments are bad.
pub fn requested(current: &Configuration, request: &Reconfig<'_>, min_voters: usize) -> Option<Membership> {
    let members = match &request.members {
        Some(lines) => {
            let servers = items(lines).filter(|line| !groups::is_key(line));
            let members = servers.map(server).collect::<Option<QuorumServers>>()?;
            let voters = quorate_zab::voters(&members).map(|(id, _)| id.0).collect();
            groups::leave_a_majority(items(lines), &voters).then_some(members)?
        }
        None => {
            let mut members = current.members.clone();
            for id in items(request.leaving.as_deref().unwrap_or_default()) {
                members.remove(&MemberId(id.parse().ok()?));
            }
            for line in items(request.joining.as_deref().unwrap_or_default()) {
                let (id, entry) = server(line)?;
                members.insert(id, entry);
            }
            members
        }
    };
    let votes = |id: &MemberId| members.get(id).is_some_and(|server| server.role == Role::Voter);
    let preferred = current.preferred.iter().copied().filter(votes).collect();
    let voters = members.keys().filter(|id| votes(id)).count();
    (voters >= min_voters && members.len() <= MEMBERS).then_some(Membership { members, preferred })
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// Reads `server.N=host:quorumPort:electionPort[:role];[host:]clientPort`.
fn server(line: &str) -> Option<(MemberId, QuorumServer)> {
    if line.len() > LINE_BYTES {
        return None;
    }
    let (id, rest) = line.strip_prefix("server.")?.split_once('=')?;
    let (peer, client) = rest.split_once(';')?;
    let (host, ports) = split_host(peer.trim())?;
    let mut fields = ports.split(':');
    let (quorum_port, election_port) = (port(fields.next()?)?, port(fields.next()?)?);
    let role = match fields.next().map(str::to_ascii_lowercase).as_deref() {
        None | Some("participant") => Role::Voter,
        Some("observer") => Role::Observer,
        Some(_) => return None,
    };
    let client = match port(client.trim()) {
        Some(port) => format!("0.0.0.0:{port}"),
        None => split_host(client.trim()).and_then(|(_, rest)| port(rest)).map(|_| client.trim().to_owned())?,
    };
    let address = Address { host: host.to_owned(), quorum_port, election_port, client: Some(client) };
    let id = MemberId(id.trim().parse().ok()?);
    (fields.next().is_none() && quorum_port != election_port)
        .then_some((id, QuorumServer { address, role, disk: None }))
}

/// The host, without brackets, and what follows its colon.
fn split_host(text: &str) -> Option<(&str, &str)> {
    let (host, rest) = match text.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once("]:")?,
        None => text.split_once(':')?,
    };
    // The host is written into a line of text that clients parse.
    let plain = host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:%".contains(c));
    (plain && !host.is_empty()).then_some((host, rest))
}

fn port(text: &str) -> Option<u16> {
    text.parse().ok().filter(|port| *port != 0)
}

#[cfg(test)]
mod tests {
    use quorate_zab::{EnsembleId, Zxid};

    use super::*;

    fn configuration(lines: &[&str]) -> Configuration {
        Configuration {
            ensemble: EnsembleId(1),
            level: quorate_zab::Level::FIRST,
            founded: true,
            version: Zxid(0x1_0000_000a),
            members: lines.iter().map(|line| server(line).unwrap()).collect(),
            outgoing: None,
            preferred: [MemberId(1), MemberId(2)].into(),
            request_tag: bytes::Bytes::new(),
        }
    }

    #[test]
    fn the_text_is_zookeepers() {
        let configuration = configuration(&["server.2 = [::1]:1:2:OBSERVER;[::]:3", "server.1=a:2888:3888;2181"]);
        assert_eq!(
            quorate_record::configuration_text(&configuration),
            "server.1=a:2888:3888:participant;0.0.0.0:2181\nserver.2=[::1]:1:2:observer;[::]:3\nversion=10000000a"
        );
    }

    #[test]
    fn bad_server_lines_are_refused() {
        let lines = ["some thing", "server.1=a:1:2", "server.x=a:1:2;3", "server.1=a:1;3", "server.1=a:1:1;3"];
        let more = ["server.1=a\nb:1:2;3", "server.1=a:1:2:king;3", "server.1=a:1:2;b\n:3", "server.1=:1:2;3"];
        for line in lines.into_iter().chain(more) {
            assert_eq!(server(line), None, "{line:?}");
        }
    }

    #[test]
    fn groups_are_taken_only_if_they_describe_a_plain_majority() {
        let with = |groups: &str| {
            let members = Some(format!("server.1=a:1:2;3,server.2=b:1:2;3,server.3=c:1:2;3,{groups}").into());
            let request = Reconfig { joining: None, leaving: None, members, from_config: -1 };
            requested(&configuration(&["server.1=a:1:2;3"]), &request, 1).map(|wanted| wanted.members.len())
        };
        assert_eq!(with("group.1=1:2:3,weight.1=1"), Some(3));
        assert_eq!(with("group.1=1:2:3,weight.1=3"), None);
    }

    #[test]
    fn a_change_keeps_enough_voters_and_prefers_only_voters() {
        let current = configuration(&["server.1=a:1:2;3", "server.2=b:1:2;3"]);
        let leave = Reconfig { joining: None, leaving: Some("2".into()), members: None, from_config: -1 };
        assert_eq!(requested(&current, &leave, 2), None);
        assert_eq!(requested(&current, &leave, 1).unwrap().preferred, [MemberId(1)].into());
    }
}
