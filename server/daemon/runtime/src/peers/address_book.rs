//! Where each peer is to be found.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use parking_lot::Mutex;
use quorate_net::is_unspecified;
use quorate_wire::address::is_mesh_proxy;
use quorate_zab::{Address, Configuration, MemberId, QuorumServers};

/// Anyone who can reach the port can send a handshake, so the addresses learned from them are bounded.
const MAX_LEARNED_ADDRESSES: usize = 1024;

pub struct AddressBook {
    /// The server lines of `zoo.cfg`.
    file: QuorumServers,
    learned: Mutex<BTreeMap<MemberId, LearnedAddress>>,
}

struct LearnedAddress {
    address: Address,
    ip: Option<IpAddr>,
}

impl AddressBook {
    pub fn new(file: QuorumServers) -> Self {
        Self { file, learned: Mutex::default() }
    }

    pub fn address(
        &self,
        member: MemberId,
        configuration: Option<&Configuration>,
        file_first: bool,
    ) -> Option<Address> {
        let in_file = self.file.get(&member).map(|server| &server.address);
        let logged = configuration.and_then(|configuration| configuration.server(member)).map(|server| &server.address);
        let learned = self.learned.lock();
        let seen = learned.get(&member).map(|entry| &entry.address);
        let ranked = if file_first { [in_file, logged, seen] } else { [logged, in_file, seen] };
        // A member that lists itself as 0.0.0.0 may have put that in the log, where it tells others nothing.
        let usable = ranked.into_iter().flatten().filter(|address| !address.host.is_empty());
        usable.min_by_key(|address| is_unspecified(&address.host)).cloned()
    }

    /// Where the member last said that it is, or was last reached.
    pub fn announced(&self, member: MemberId) -> Option<Address> {
        self.learned.lock().get(&member).map(|entry| entry.address.clone())
    }

    pub fn last_seen(&self, member: MemberId) -> Option<IpAddr> {
        self.learned.lock().get(&member).and_then(|entry| entry.ip)
    }

    /// Learns from a connection that a peer opened from `source` to `own`, our end of it.
    pub fn record_inbound(&self, member: MemberId, address: Address, source: IpAddr, own: SocketAddr) {
        // A proxy on this host connects from loopback or from the host's address. So does a peer on this host, but on
        // our own port that address leads only back to us.
        let is_local = source.is_loopback() || source == own.ip().to_canonical();
        let is_proxy = is_mesh_proxy(source) || is_local && address.election_port == own.port();
        let ip = if is_proxy { self.last_seen(member) } else { Some(source) };
        // Dialling 0.0.0.0 would reach this host too.
        if ip.is_some() || !is_unspecified(&address.host) {
            self.record(member, address, ip);
        }
    }

    pub fn record(&self, member: MemberId, mut address: Address, ip: Option<IpAddr>) {
        if let Some(ip) = ip.filter(|_| is_unspecified(&address.host)) {
            address.host = ip.to_string();
        }
        let mut learned = self.learned.lock();
        if learned.len() >= MAX_LEARNED_ADDRESSES {
            learned.clear();
        }
        learned.insert(member, LearnedAddress { address, ip });
    }
}

#[cfg(test)]
mod tests {
    use quorate_zab::{EnsembleId, QuorumServer, Role, Zxid};

    use super::*;

    const PEER: MemberId = MemberId(2);

    fn address(host: &str) -> Address {
        Address { host: host.into(), ..Address::default() }
    }

    fn servers(host: Option<&str>) -> QuorumServers {
        host.map(|host| (PEER, QuorumServer { address: address(host), role: Role::Voter, disk: None }))
            .into_iter()
            .collect()
    }

    #[test]
    fn a_local_proxy_is_not_taken_for_the_peer() {
        let (own, reached) = ("192.0.2.1:3888".parse().unwrap(), "192.0.2.2".parse().ok());
        for (source, election_port, is_kept) in [
            ("127.0.0.6", 3889, false),
            ("::6", 3889, false),
            ("127.0.0.1", 3888, false),
            ("192.0.2.1", 3888, false),
            ("127.0.0.1", 3889, true),
            ("192.0.2.9", 3888, true),
        ] {
            let (book, source) = (AddressBook::new(servers(None)), source.parse().unwrap());
            book.record_inbound(PEER, Address { election_port, ..address("0.0.0.0") }, source, own);
            assert_eq!(book.announced(PEER).map(|it| it.host), is_kept.then(|| source.to_string()));

            book.record(PEER, address("peer"), reached);
            book.record_inbound(PEER, Address { election_port, ..address("peer") }, source, own);
            assert_eq!(book.last_seen(PEER), if is_kept { Some(source) } else { reached });
        }
    }

    #[test]
    fn the_log_outranks_the_file_unless_the_file_comes_first_and_an_announced_address_comes_last() {
        for (file_first, in_file, logged, announced, expected) in [
            (true, Some("file"), Some("log"), "announced", "file"),
            (true, None, Some("log"), "announced", "log"),
            (false, Some("file"), Some("log"), "announced", "log"),
            (false, Some("file"), Some("0.0.0.0"), "announced", "file"),
            (false, Some("file"), None, "announced", "file"),
            (false, None, Some("::"), "announced", "announced"),
            (false, None, None, "0.0.0.0", "192.0.2.7"),
        ] {
            let address_book = AddressBook::new(servers(in_file));
            address_book.record(PEER, address(announced), "192.0.2.7".parse().ok());
            let configuration = Configuration {
                ensemble: EnsembleId(1),
                level: quorate_zab::Level::FIRST,
                founded: true,
                version: Zxid::ZERO,
                members: servers(logged),
                outgoing: None,
                preferred: Default::default(),
                request_tag: Default::default(),
            };
            assert_eq!(address_book.address(PEER, Some(&configuration), file_first), Some(address(expected)));
        }
    }
}
