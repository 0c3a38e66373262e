//! The [`Activity`] of several members as one picture, which `quorate top` and the console show.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Activity, Busiest, Load, NamedLoad};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Top {
    pub total: Load,
    /// Absent if no write was under way.
    pub write: Option<WriteTime>,
    #[serde(flatten)]
    pub busiest: Busiest,
}

/// Where the mean write spends its time. The three parts add up to the total.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WriteTime {
    pub total_ms: f64,
    pub disk_ms: f64,
    pub quorum_ms: f64,
    pub queue_ms: f64,
    /// The largest part.
    pub bottleneck: Bottleneck,
    /// The voters whose disks take at least `disk_ms`. A quorum cannot do without all of them.
    pub slowest_disks: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Bottleneck {
    Disk,
    Quorum,
    Queue,
}

impl Top {
    /// Keeps the `limit` rows of each kind that `measure` puts highest.
    pub fn of(members: &[Activity], limit: usize, measure: impl Fn(&Load) -> f64) -> Self {
        let order = |a: &Load, b: &Load| {
            measure(b).total_cmp(&measure(a)).then(b.requests_per_second().total_cmp(&a.requests_per_second()))
        };
        let merged = |rows: fn(&Busiest) -> &Vec<NamedLoad>| {
            let mut loads = BTreeMap::<&str, Load>::new();
            for row in members.iter().flat_map(|member| rows(&member.busiest)) {
                loads.entry(&row.name).or_default().add(&row.load);
            }
            let mut rows: Vec<_> = loads.into_iter().collect();
            rows.sort_by(|(_, a), (_, b)| order(a, b));
            rows.into_iter().take(limit).map(|(name, load)| NamedLoad { name: name.into(), load }).collect()
        };
        let mut sessions: Vec<_> = members.iter().flat_map(|member| &member.busiest.sessions).collect();
        sessions.sort_by(|a, b| order(&a.load, &b.load));
        let mut total = Load::default();
        members.iter().for_each(|member| total.add(&member.total));
        let busiest = Busiest {
            sessions: sessions.into_iter().take(limit).cloned().collect(),
            tenants: merged(|busiest| &busiest.tenants),
            paths: merged(|busiest| &busiest.paths),
            parents: merged(|busiest| &busiest.parents),
        };
        Self { total, write: WriteTime::of(members), busiest }
    }
}

impl WriteTime {
    fn of(members: &[Activity]) -> Option<Self> {
        let writes = Some(members.iter().map(|member| member.waits.writes).sum::<u64>()).filter(|sum| *sum > 0)?;
        let mean = |wait: fn(&Activity) -> f64| {
            members.iter().map(|member| wait(member) * member.waits.writes as f64).sum::<f64>() / writes as f64
        };
        let (admission_ms, forwarded_ms) = (mean(|it| it.waits.admission_ms), mean(|it| it.waits.forwarded_ms));
        let leader = members.iter().filter(|member| member.leading).max_by_key(|member| member.serving);

        // A write waits for the disk that completes a quorum, and for no slower one.
        let voters = &leader.or(members.first())?.voters;
        let voting = members.iter().filter(|member| voters.contains(&member.id));
        let mut disks: Vec<_> = voting.filter_map(|member| Some((member.waits.disk_ms?, member.id))).collect();
        disks.sort_by(|a, b| a.0.total_cmp(&b.0));
        let slowest = &disks[(voters.len() / 2).min(disks.len().saturating_sub(1))..];
        let disk_ms = slowest.first().map_or(0.0, |(disk_ms, _)| disk_ms.min(forwarded_ms));
        let mut slowest_disks: Vec<_> = slowest.iter().map(|(_, id)| *id).collect();
        slowest_disks.sort_unstable();

        let (unproposed_ms, busy) = leader.map_or((0.0, 0.0), |it| (it.waits.unproposed_ms, it.waits.busy));
        let queued_ms = (unproposed_ms + mean(|it| it.waits.unapplied_ms)).min(forwarded_ms - disk_ms);
        // The rest was spent between members. While the leader's thread was busy, messages lay in its sockets.
        let rest_ms = forwarded_ms - disk_ms - queued_ms;
        let (quorum_ms, queue_ms) = (rest_ms * (1.0 - busy), admission_ms + queued_ms + rest_ms * busy);

        let parts = [(queue_ms, Bottleneck::Queue), (quorum_ms, Bottleneck::Quorum), (disk_ms, Bottleneck::Disk)];
        let (_, bottleneck) = parts.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some(Self { total_ms: admission_ms + forwarded_ms, disk_ms, quorum_ms, queue_ms, bottleneck, slowest_disks })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Waits;

    /// Member 1 leads three voters and has the only clients. Any further member observes.
    fn ensemble(disks_ms: &[f64], waits: Waits) -> Vec<Activity> {
        let member = |(id, disk_ms): (u64, &f64)| Activity {
            id,
            leading: id == 1,
            voters: vec![1, 2, 3],
            waits: Waits { disk_ms: Some(*disk_ms), ..if id == 1 { waits } else { Waits::default() } },
            ..Activity::default()
        };
        (1..).zip(disks_ms).map(member).collect()
    }

    fn parts(disks_ms: &[f64], waits: Waits) -> (Bottleneck, [f64; 3]) {
        let time = WriteTime::of(&ensemble(disks_ms, waits)).unwrap();
        assert_eq!(time.total_ms, time.disk_ms + time.quorum_ms + time.queue_ms);
        (time.bottleneck, [time.disk_ms, time.quorum_ms, time.queue_ms])
    }

    fn taking(forwarded_ms: f64) -> Waits {
        Waits { writes: 10, forwarded_ms, ..Waits::default() }
    }

    #[test]
    fn only_the_disk_that_completes_a_quorum_counts() {
        assert_eq!(parts(&[1.0, 90.0, 80.0], taking(82.0)), (Bottleneck::Disk, [80.0, 2.0, 0.0]));
        assert_eq!(parts(&[1.0, 90.0, 2.0], taking(40.0)), (Bottleneck::Quorum, [2.0, 38.0, 0.0]));
        assert_eq!(parts(&[1.0, 90.0, 80.0, 1.0], taking(82.0)).0, Bottleneck::Disk, "an observer's is no help");
        assert_eq!(parts(&[1.0, 90.0], taking(91.0)).0, Bottleneck::Disk, "nor is that of a member that is down");
        assert_eq!(WriteTime::of(&ensemble(&[1.0, 90.0, 80.0], taking(82.0))).unwrap().slowest_disks, [2, 3]);
    }

    #[test]
    fn a_leader_that_is_left_alone_waits_for_the_quorum() {
        assert_eq!(parts(&[1.0], taking(3_000.0)), (Bottleneck::Quorum, [1.0, 2_999.0, 0.0]));
    }

    #[test]
    fn a_rate_limit_and_a_busy_leader_are_queues() {
        let limited = Waits { admission_ms: 50.0, ..taking(3.0) };
        assert_eq!(parts(&[1.0; 3], limited), (Bottleneck::Queue, [1.0, 2.0, 50.0]));
        assert_eq!(parts(&[1.0; 3], Waits { busy: 0.75, ..taking(41.0) }), (Bottleneck::Queue, [1.0, 10.0, 30.0]));
    }

    #[test]
    fn a_path_that_leads_on_no_member_may_lead_in_all() {
        let row = |name: &str, reads_per_second| NamedLoad {
            name: name.into(),
            load: Load { reads_per_second, ..Load::default() },
        };
        let member = |own| Activity {
            busiest: Busiest { paths: vec![row(own, 3.0), row("/both", 2.0)], ..Busiest::default() },
            ..Activity::default()
        };
        let top = Top::of(&[member("/a"), member("/b")], 1, Load::requests_per_second);
        assert_eq!((top.busiest.paths, top.write), (vec![row("/both", 4.0)], None));
    }
}
