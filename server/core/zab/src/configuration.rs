//! Who the members are, and what makes a quorum of them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{DiskId, EnsembleId, Level, MemberId, Zxid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Voter,
    Observer,
}

/// Where a member listens.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub quorum_port: u16,
    pub election_port: u16,
    /// What follows the `;` of a server line, such as `0.0.0.0:2181`.
    pub client: Option<String>,
}

impl Address {
    /// False for a host such as `0.0.0.0`, which only says where to bind.
    pub(crate) fn has_host(&self) -> bool {
        !self.host.is_empty() && !self.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified())
    }

    /// False for a standalone member, which listens for no peers.
    pub fn has_ports(&self) -> bool {
        self.quorum_port != 0
    }

    pub(crate) fn ports(&self) -> (u16, u16) {
        (self.quorum_port, self.election_port)
    }

    pub(crate) fn client_port(&self) -> Option<&str> {
        self.client.as_ref()?.rsplit(':').next()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuorumServer {
    pub address: Address,
    pub role: Role,
    /// The only disk whose votes and acknowledgements count for this server. The leader fills it in; in a request to
    /// found or reconfigure it is ignored.
    pub disk: Option<DiskId>,
}

pub type QuorumServers = BTreeMap<MemberId, QuorumServer>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Encoded", into = "Encoded")]
pub struct Configuration {
    pub ensemble: EnsembleId,
    pub level: Level,
    /// False while founding, when the configuration is only provisional. Nothing is delivered until a founded
    /// configuration is committed, so an unfinished founding may be begun again.
    pub founded: bool,
    /// The entry that began the last requested change. Admitting a disk does not alter it.
    pub version: Zxid,
    pub members: QuorumServers,
    /// The former members, during a change: a quorum is then a majority of both.
    pub outgoing: Option<QuorumServers>,
    /// A leader outside this set hands over to one inside it.
    pub preferred: BTreeSet<MemberId>,
    /// The application's tag for the request behind the last change, which must not begin with a zero byte.
    pub request_tag: Bytes,
}

/// The first release has a `bool` in place of `level_and_founded`. Level 1 encodes as 0 or 1, which that release reads
/// correctly; it fails to decode any higher level.
#[derive(Serialize, Deserialize)]
struct Encoded {
    ensemble: EnsembleId,
    level_and_founded: u8,
    version: Zxid,
    members: QuorumServers,
    outgoing: Option<QuorumServers>,
    preferred: BTreeSet<MemberId>,
    request_tag: Bytes,
}

impl From<Configuration> for Encoded {
    fn from(configuration: Configuration) -> Self {
        let Configuration { ensemble, level, founded, version, members, outgoing, preferred, request_tag } =
            configuration;
        let level_and_founded = (level.0 - 1) * 2 + u8::from(founded);
        Self { ensemble, level_and_founded, version, members, outgoing, preferred, request_tag }
    }
}

impl From<Encoded> for Configuration {
    fn from(encoded: Encoded) -> Self {
        let Encoded { ensemble, level_and_founded, version, members, outgoing, preferred, request_tag } = encoded;
        let (level, founded) = (Level(level_and_founded / 2 + 1), level_and_founded % 2 == 1);
        Self { ensemble, level, founded, version, members, outgoing, preferred, request_tag }
    }
}

impl Configuration {
    /// Whether this is the outcome of a founding or a change, rather than a step towards one.
    pub fn is_final(&self) -> bool {
        self.founded && self.outgoing.is_none()
    }

    /// The entry of a present or outgoing member.
    pub fn server(&self, member: MemberId) -> Option<&QuorumServer> {
        self.server_sets().find_map(|servers| servers.get(&member))
    }

    /// Whether this member, on this disk, counts towards any majority.
    pub fn has_voter(&self, member: MemberId, disk: DiskId) -> bool {
        self.voter_disks().any(|voter| voter == (member, disk))
    }

    pub(crate) fn server_sets(&self) -> impl Iterator<Item = &QuorumServers> {
        std::iter::once(&self.members).chain(&self.outgoing)
    }

    /// Every present or outgoing voter whose disk has been admitted, with that disk.
    pub(crate) fn voter_disks(&self) -> impl Iterator<Item = (MemberId, DiskId)> {
        self.server_sets().flat_map(voters).filter_map(|(member, server)| Some((member, server.disk?)))
    }

    /// The greatest value that a quorum has reached, given each voter's value.
    pub(crate) fn quorum_value<T: Ord + Copy>(&self, value: impl Fn(MemberId, DiskId) -> Option<T>) -> Option<T> {
        self.server_sets().map(|servers| majority_value(servers, &value)).min().flatten()
    }

    pub(crate) fn is_quorum(&self, agrees: impl Fn(MemberId, DiskId) -> bool) -> bool {
        self.quorum_value(|member, disk| agrees(member, disk).then_some(())).is_some()
    }
}

/// A lone member that listens for no peers.
pub fn is_standalone(members: &QuorumServers) -> bool {
    members.len() == 1 && members.values().all(|server| !server.address.has_ports())
}

pub fn voters(servers: &QuorumServers) -> impl Iterator<Item = (MemberId, &QuorumServer)> + Clone {
    servers.iter().filter(|(_, server)| server.role == Role::Voter).map(|(member, server)| (*member, server))
}

pub(crate) fn majority_value<T: Ord + Copy>(
    servers: &QuorumServers,
    value: impl Fn(MemberId, DiskId) -> Option<T>,
) -> Option<T> {
    let mut values: Vec<Option<T>> = voters(servers).map(|(member, server)| value(member, server.disk?)).collect();
    values.sort_unstable_by(|a, b| b.cmp(a));
    values.get(values.len() / 2).copied().flatten()
}
