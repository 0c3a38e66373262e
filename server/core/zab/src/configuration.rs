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
    pub fn has_host(&self) -> bool {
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
pub struct Seat {
    pub address: Address,
    pub role: Role,
    /// The only disk whose votes and acknowledgements count for this seat. The leader fills it in; in a request to
    /// found or reconfigure it is ignored.
    pub disk: Option<DiskId>,
}

pub type Seats = BTreeMap<MemberId, Seat>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Encoded", into = "Encoded")]
pub struct Configuration {
    pub ensemble: EnsembleId,
    pub level: Level,
    /// False while founding. Nothing is delivered until a sealed configuration is committed, so an unfinished
    /// founding may be begun again.
    pub sealed: bool,
    /// The entry that began the last requested change. Admitting a disk does not alter it.
    pub version: Zxid,
    pub members: Seats,
    /// The former members, during a change: a quorum is then a majority of both.
    pub outgoing: Option<Seats>,
    /// A leader outside this set hands over to one inside it.
    pub preferred: BTreeSet<MemberId>,
    /// The application's tag for the request behind the last change, which must not begin with a zero byte.
    pub cause: Bytes,
}

/// The first release has a `bool` where this has `level_and_seal`. So it reads level 1 as its own, and can mistake no
/// higher one for that.
#[derive(Serialize, Deserialize)]
struct Encoded {
    ensemble: EnsembleId,
    level_and_seal: u8,
    version: Zxid,
    members: Seats,
    outgoing: Option<Seats>,
    preferred: BTreeSet<MemberId>,
    cause: Bytes,
}

impl From<Configuration> for Encoded {
    fn from(configuration: Configuration) -> Self {
        let Configuration { ensemble, level, sealed, version, members, outgoing, preferred, cause } = configuration;
        let level_and_seal = (level.0 - 1) * 2 + u8::from(sealed);
        Self { ensemble, level_and_seal, version, members, outgoing, preferred, cause }
    }
}

impl From<Encoded> for Configuration {
    fn from(encoded: Encoded) -> Self {
        let Encoded { ensemble, level_and_seal, version, members, outgoing, preferred, cause } = encoded;
        let (level, sealed) = (Level(level_and_seal / 2 + 1), level_and_seal % 2 == 1);
        Self { ensemble, level, sealed, version, members, outgoing, preferred, cause }
    }
}

impl Configuration {
    /// Whether this is the outcome of a founding or a change, rather than a step towards one.
    pub fn is_final(&self) -> bool {
        self.sealed && self.outgoing.is_none()
    }

    /// The seat of a present or outgoing member.
    pub fn seat(&self, member: MemberId) -> Option<&Seat> {
        self.sides().find_map(|seats| seats.get(&member))
    }

    /// Whether this member, on this disk, counts towards any majority.
    pub fn counts(&self, member: MemberId, disk: DiskId) -> bool {
        self.admitted().any(|voter| voter == (member, disk))
    }

    pub(crate) fn sides(&self) -> impl Iterator<Item = &Seats> {
        std::iter::once(&self.members).chain(&self.outgoing)
    }

    /// Every voter that has a disk, on either side.
    pub(crate) fn admitted(&self) -> impl Iterator<Item = (MemberId, DiskId)> {
        self.sides().flat_map(voters).filter_map(|(member, seat)| Some((member, seat.disk?)))
    }

    /// The greatest value that a quorum has reached, given each voter's.
    pub(crate) fn reached<T: Ord + Copy>(&self, value: impl Fn(MemberId, DiskId) -> Option<T>) -> Option<T> {
        self.sides().map(|seats| reached_by_majority(seats, &value)).min().flatten()
    }

    pub(crate) fn is_quorum(&self, agrees: impl Fn(MemberId, DiskId) -> bool) -> bool {
        self.reached(|member, disk| agrees(member, disk).then_some(())).is_some()
    }
}

/// A lone member that listens for no peers.
pub fn is_standalone(members: &Seats) -> bool {
    members.len() == 1 && members.values().all(|seat| !seat.address.has_ports())
}

pub fn voters(seats: &Seats) -> impl Iterator<Item = (MemberId, &Seat)> + Clone {
    seats.iter().filter(|(_, seat)| seat.role == Role::Voter).map(|(member, seat)| (*member, seat))
}

pub(crate) fn reached_by_majority<T: Ord + Copy>(
    seats: &Seats,
    value: impl Fn(MemberId, DiskId) -> Option<T>,
) -> Option<T> {
    let mut values: Vec<Option<T>> = voters(seats).map(|(member, seat)| value(member, seat.disk?)).collect();
    values.sort_unstable_by(|a, b| b.cmp(a));
    values.get(values.len() / 2).copied().flatten()
}
