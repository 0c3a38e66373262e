//! Where each peer is to be found.

use std::collections::BTreeMap;
use std::net::IpAddr;

use parking_lot::Mutex;
use quorate_net::is_unspecified;
use quorate_zab::{Address, Configuration, MemberId, QuorumServers};

/// Hellos come from anyone who can reach the port, so what they teach us is bounded.
const MAX_SIGHTINGS: usize = 1024;

pub struct Directory {
    /// The server lines.
    file: QuorumServers,
    sightings: Mutex<BTreeMap<MemberId, Sighting>>,
}

struct Sighting {
    address: Address,
    ip: Option<IpAddr>,
}

impl Directory {
    pub fn new(file: QuorumServers) -> Self {
        Self { file, sightings: Mutex::default() }
    }

    pub fn address(
        &self,
        member: MemberId,
        configuration: Option<&Configuration>,
        file_first: bool,
    ) -> Option<Address> {
        let filed = self.file.get(&member).map(|seat| &seat.address);
        let logged = configuration.and_then(|configuration| configuration.server(member)).map(|seat| &seat.address);
        let sightings = self.sightings.lock();
        let seen = sightings.get(&member).map(|sighting| &sighting.address);
        let ranked = if file_first { [filed, logged, seen] } else { [logged, filed, seen] };
        // A member that lists itself as 0.0.0.0 may have put that in the log, where it tells others nothing.
        let usable = ranked.into_iter().flatten().filter(|address| !address.host.is_empty());
        usable.min_by_key(|address| is_unspecified(&address.host)).cloned()
    }

    /// Where the member last said that it is, or was last reached.
    pub fn announced(&self, member: MemberId) -> Option<Address> {
        self.sightings.lock().get(&member).map(|sighting| sighting.address.clone())
    }

    pub fn last_seen(&self, member: MemberId) -> Option<IpAddr> {
        self.sightings.lock().get(&member).and_then(|sighting| sighting.ip)
    }

    pub fn record(&self, member: MemberId, mut address: Address, ip: Option<IpAddr>) {
        if let Some(ip) = ip.filter(|_| is_unspecified(&address.host)) {
            address.host = ip.to_string();
        }
        let mut sightings = self.sightings.lock();
        if sightings.len() >= MAX_SIGHTINGS {
            sightings.clear();
        }
        sightings.insert(member, Sighting { address, ip });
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

    fn seats(host: Option<&str>) -> QuorumServers {
        host.map(|host| (PEER, QuorumServer { address: address(host), role: Role::Voter, disk: None }))
            .into_iter()
            .collect()
    }

    #[test]
    fn the_log_outranks_the_file_unless_the_file_rules_and_a_hello_comes_last() {
        for (file_first, filed, logged, greeted, expected) in [
            (true, Some("file"), Some("log"), "hello", "file"),
            (true, None, Some("log"), "hello", "log"),
            (false, Some("file"), Some("log"), "hello", "log"),
            (false, Some("file"), Some("0.0.0.0"), "hello", "file"),
            (false, Some("file"), None, "hello", "file"),
            (false, None, Some("::"), "hello", "hello"),
            (false, None, None, "0.0.0.0", "192.0.2.7"),
        ] {
            let directory = Directory::new(seats(filed));
            directory.record(PEER, address(greeted), "192.0.2.7".parse().ok());
            let configuration = Configuration {
                ensemble: EnsembleId(1),
                level: quorate_zab::Level::FIRST,
                founded: true,
                version: Zxid::ZERO,
                members: seats(logged),
                outgoing: None,
                preferred: Default::default(),
                request_tag: Default::default(),
            };
            assert_eq!(directory.address(PEER, Some(&configuration), file_first), Some(address(expected)));
        }
    }
}
