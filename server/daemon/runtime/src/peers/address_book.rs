//! Where each peer is to be found.

use std::collections::BTreeMap;
use std::net::IpAddr;

use parking_lot::Mutex;
use quorate_net::is_unspecified;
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
