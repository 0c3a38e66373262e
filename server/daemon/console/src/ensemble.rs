//! The ensemble as one member knows it, from the ballots that every peer sends at each heartbeat.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use quorate_member::Inspection;
use quorate_zab::{Ballot, Configuration, DiskId, MemberId, PeerState, Role, Time, Zxid, voters};
use serde_json::{Value, json};

/// Twenty heartbeats or more. The failure timeout would not do, since it may be set to minutes.
const SILENT_AFTER_MS: u64 = 2_000;

/// What a member knows, at one moment, of itself and of each peer whose ballots it receives.
pub struct EnsembleSample {
    own: MemberId,
    configuration: Option<Arc<Configuration>>,
    leader: Option<MemberId>,
    members: BTreeMap<MemberId, MemberSample>,
}

struct MemberSample {
    zone: Option<Arc<str>>,
    disk: DiskId,
    /// Whom it follows; itself if it leads.
    leader: Option<MemberId>,
    durable: Zxid,
    heard_ago_ms: u64,
    is_disk_hung: bool,
}

impl EnsembleSample {
    pub fn new(Inspection { shared, status, ballots, ballot_ages_ms, is_disk_hung, .. }: Inspection) -> Self {
        let (zone, own) = (shared.settings().zab.zone.clone(), status.zab);
        let peers = ballots.into_iter().map(|(id, ballot)| {
            let leader = match ballot.state {
                PeerState::Looking { .. } => None,
                PeerState::Following { leader } => Some(leader),
                PeerState::Leading { .. } => Some(id),
            };
            let Ballot { zone, disk, durable, disk_hung: is_disk_hung, .. } = ballot;
            (id, MemberSample { zone, disk, leader, durable, heard_ago_ms: ballot_ages_ms[&id], is_disk_hung })
        });
        let mut members: BTreeMap<_, _> = peers.collect();
        members.insert(
            own.id,
            MemberSample {
                zone,
                disk: own.disk,
                leader: own.leader,
                durable: own.durable,
                heard_ago_ms: 0,
                is_disk_hung,
            },
        );
        Self { own: own.id, configuration: own.configuration, leader: own.leader, members }
    }

    /// The other members of the configuration.
    pub fn peers(&self) -> impl Iterator<Item = MemberId> {
        self.configuration.iter().flat_map(|it| it.members.keys().copied()).filter(|id| *id != self.own)
    }

    pub fn hears(&self, id: MemberId) -> bool {
        self.members.get(&id).is_some_and(|member| member.heard_ago_ms < SILENT_AFTER_MS)
    }

    pub fn hears_quorum(&self) -> bool {
        let Some(configuration) = &self.configuration else { return false };
        let voters = voters(&configuration.members);
        voters.clone().filter(|(id, _)| self.hears(*id)).count() > voters.count() / 2
    }

    fn leader_zxid(&self) -> Option<Zxid> {
        Some(self.members.get(&self.leader?)?.durable)
    }
}

/// When each member of the configuration was last heard, and its zone, so that a silent one is still drawn there.
#[derive(Default)]
pub struct LastSeen(BTreeMap<MemberId, (Time, Option<Arc<str>>)>);

impl LastSeen {
    pub fn learn(&mut self, sample: &EnsembleSample, now: Time) {
        let is_configured =
            |id| sample.configuration.as_ref().is_some_and(|configuration| configuration.server(id).is_some());
        self.0.retain(|&id, _| is_configured(id));
        let heard_at = |member: &MemberSample| Time(now.0.saturating_sub(member.heard_ago_ms));
        self.0.extend(sample.members.iter().map(|(&id, member)| (id, (heard_at(member), member.zone.clone()))));
    }
}

/// Ballots are up to a heartbeat old, so under load a single sample would show every healthy peer as behind. Each
/// member is therefore measured against where the leader was at the `earlier` sample, more than a heartbeat before.
pub fn view(earlier: &EnsembleSample, sample: &EnsembleSample, last_seen: &LastSeen, now: Time) -> Value {
    let configuration = sample.configuration.as_deref();
    let configured = configuration.into_iter().flat_map(|configuration| configuration.members.keys());
    let ids: BTreeSet<MemberId> = configured.chain(sample.members.keys()).copied().collect();
    let target = earlier.leader_zxid().filter(|_| earlier.leader == sample.leader);
    let member = |id: MemberId| {
        let (entry, reported) = (configuration.and_then(|it| it.members.get(&id)), sample.members.get(&id));
        let role = match entry {
            Some(entry) if entry.role == Role::Observer => "observer",
            // A new disk has no vote until the configuration names it.
            Some(entry) if reported.is_none_or(|reported| entry.disk == Some(reported.disk)) => "voter",
            _ => "joiner",
        };
        let state = match reported.filter(|_| sample.hears(id)).map(|reported| reported.leader) {
            None => "silent",
            Some(None) => "looking",
            Some(leader) if leader != sample.leader => "apart",
            Some(leader) if leader == Some(id) => "leading",
            Some(_) => "following",
        };
        json!({
            "id": id.to_string(),
            "host": entry.map(|entry| &entry.address.host),
            "zone": last_seen.0.get(&id).map(|(_, zone)| zone),
            "heardAgoMs": last_seen.0.get(&id).map(|(at, _)| now.since(*at)),
            "diskHung": reported.is_some_and(|reported| reported.is_disk_hung),
            "role": role,
            "state": state,
            "zxid": reported.map(|reported| reported.durable.to_string()),
            "lag": reported.zip(target).and_then(|(reported, target)| lag(reported.durable, target)),
        })
    };
    json!({
        "leader": sample.leader.map(|leader| leader.to_string()),
        "epoch": sample.leader_zxid().map(|zxid| zxid.epoch().0),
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
    fn sample(positions: &[u64]) -> EnsembleSample {
        let leader = Some(MemberId(1));
        let reported = |&zxid| MemberSample {
            zone: None,
            disk: DiskId(0),
            leader,
            durable: Zxid(zxid),
            heard_ago_ms: 0,
            is_disk_hung: false,
        };
        EnsembleSample {
            own: MemberId(1),
            configuration: None,
            leader,
            members: (1..).map(MemberId).zip(positions.iter().map(reported)).collect(),
        }
    }

    #[test]
    fn lag_is_what_a_member_lacks_of_what_the_leader_had_at_the_earlier_sample() {
        let earlier = sample(&[0x2_0000_0100]);
        let later = sample(&[0x2_0000_0200, 0x2_0000_0180, 0x2_0000_00f0, 0x1_0000_0900]);
        let view = view(&earlier, &later, &LastSeen::default(), Time(0));
        let lags: Value = view["members"].as_array().unwrap().iter().map(|member| member["lag"].clone()).collect();
        assert_eq!(lags, json!([0, 0, 16, null]));
    }
}
