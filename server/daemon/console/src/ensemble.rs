//! The ensemble as one member knows it, from the ballots that every peer sends at each heartbeat.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quorate_member::Inspection;
use quorate_zab::{Configuration, DiskId, MemberId, PeerState, Role, Zxid};
use serde_json::{Value, json};

/// What a member knows, at one moment, of itself and of each peer that it hears.
pub struct Look {
    configuration: Option<Arc<Configuration>>,
    leader: Option<MemberId>,
    members: BTreeMap<MemberId, Heard>,
}

struct Heard {
    zone: Option<Arc<str>>,
    disk: DiskId,
    /// Whom it follows; itself if it leads.
    leader: Option<MemberId>,
    durable: Zxid,
}

impl Look {
    pub fn new(Inspection { shared, status, ballots, .. }: Inspection) -> Self {
        let (zone, own) = (shared.settings().zab.zone.clone(), status.zab);
        let peers = ballots.into_iter().map(|(id, ballot)| {
            let leader = match ballot.state {
                PeerState::Looking { .. } => None,
                PeerState::Following { leader } => Some(leader),
                PeerState::Leading { .. } => Some(id),
            };
            (id, Heard { zone: ballot.zone.clone(), disk: ballot.disk, leader, durable: ballot.durable })
        });
        let mut members: BTreeMap<_, _> = peers.collect();
        members.insert(own.id, Heard { zone, disk: own.disk, leader: own.leader, durable: own.durable });
        Self { configuration: own.configuration, leader: own.leader, members }
    }

    fn leaders_position(&self) -> Option<Zxid> {
        Some(self.members.get(&self.leader?)?.durable)
    }
}

/// Where each seated member last said that it was, so that one that falls silent is still drawn in its zone.
#[derive(Default)]
pub struct Zones(BTreeMap<MemberId, Option<Arc<str>>>);

impl Zones {
    pub fn learn(&mut self, look: &Look) {
        let is_seated =
            |id| look.configuration.as_ref().is_some_and(|configuration| configuration.server(id).is_some());
        self.0.retain(|&id, _| is_seated(id));
        self.0.extend(look.members.iter().map(|(&id, heard)| (id, heard.zone.clone())));
    }
}

/// Ballots are up to a heartbeat old, so under load a single look would show every healthy peer as behind. Each member
/// is therefore measured against where the leader was at the `earlier` look, more than a heartbeat before.
pub fn view(earlier: &Look, look: &Look, zones: &Zones) -> Value {
    let configuration = look.configuration.as_deref();
    let seated = configuration.into_iter().flat_map(|configuration| configuration.members.keys());
    let ids: BTreeSet<MemberId> = seated.chain(look.members.keys()).copied().collect();
    let target = earlier.leaders_position().filter(|_| earlier.leader == look.leader);
    let member = |id: MemberId| {
        let (seat, heard) = (configuration.and_then(|it| it.members.get(&id)), look.members.get(&id));
        let role = match seat {
            Some(seat) if seat.role == Role::Observer => "observer",
            // A new disk has no vote until it is admitted to its seat.
            Some(seat) if heard.is_none_or(|heard| seat.disk == Some(heard.disk)) => "voter",
            _ => "joiner",
        };
        let state = match heard.map(|heard| heard.leader) {
            None => "silent",
            Some(None) => "looking",
            Some(leader) if leader != look.leader => "apart",
            Some(leader) if leader == Some(id) => "leading",
            Some(_) => "following",
        };
        json!({
            "id": id.to_string(),
            "host": seat.map(|seat| &seat.address.host),
            "zone": zones.0.get(&id),
            "role": role,
            "state": state,
            "zxid": heard.map(|heard| heard.durable.to_string()),
            "lag": heard.zip(target).and_then(|(heard, target)| lag(heard.durable, target)),
        })
    };
    json!({
        "leader": look.leader.map(|leader| leader.to_string()),
        "epoch": look.leaders_position().map(|zxid| zxid.epoch().0),
        "members": ids.into_iter().map(member).collect::<Value>(),
    })
}

/// In entries. Zxids are not dense across epochs, so it is unknown for a member that is still in an earlier one.
fn lag(position: Zxid, target: Zxid) -> Option<u64> {
    (position.epoch() >= target.epoch()).then(|| target.0.saturating_sub(position.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Member 1 leads, and the others follow it.
    fn look(positions: &[u64]) -> Look {
        let leader = Some(MemberId(1));
        let heard = |&zxid| Heard { zone: None, disk: DiskId(0), leader, durable: Zxid(zxid) };
        Look { configuration: None, leader, members: (1..).map(MemberId).zip(positions.iter().map(heard)).collect() }
    }

    #[test]
    fn lag_is_what_a_member_lacks_of_what_the_leader_had_at_the_earlier_look() {
        let earlier = look(&[0x2_0000_0100]);
        let later = look(&[0x2_0000_0200, 0x2_0000_0180, 0x2_0000_00f0, 0x1_0000_0900]);
        let view = view(&earlier, &later, &Zones::default());
        let lags: Value = view["members"].as_array().unwrap().iter().map(|member| member["lag"].clone()).collect();
        assert_eq!(lags, json!([0, 0, 16, null]));
    }
}
