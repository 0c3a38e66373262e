//! Measures the member for a while, for `quorate top` and the console.

use std::sync::Arc;
use std::time::{Duration, Instant};

use quorate_admin::{Activity, Busiest, Code, Load, NamedLoad, Refusal, SessionLoad, Waits};
use quorate_member::{Counts, Heaviest, Inspection, Service};
use quorate_zab::Role;

use crate::{Call, ProcessMetrics, Server};

impl Server {
    /// Each call holds a [`quorate_member::Recording`], so the caller must limit how many run at once.
    pub async fn measure(&self, window: Duration) -> Result<Activity, Refusal> {
        let first = self.call(Call::Inspect).await?;
        let (recording, began, metrics) = (first.shared.record_activity(), Instant::now(), self.metrics());
        // A member that is reopened meanwhile must be able to free its old tree.
        let (opened, earlier) = (Arc::downgrade(&first.shared), first.waits);
        drop(first);
        tokio::time::sleep(window).await;
        let (seconds, later_metrics) = (began.elapsed().as_secs_f64(), self.metrics());
        let counted = recording.finish();
        let Inspection { shared, status, waits: later, .. } = self.call(Call::Inspect).await?;
        if !opened.ptr_eq(&Arc::downgrade(&shared)) {
            return Err(Refusal::new(Code::Unavailable, "the member reloaded its data meanwhile; try again"));
        }

        let (id, configuration) = (status.zab.id, status.zab.configuration);
        let having = |role| {
            let members = configuration.iter().flat_map(|configuration| &configuration.members);
            members.filter(|(_, server)| server.role == role).map(|(id, _)| id.0).collect()
        };
        let sessions = counted.sessions.iter().filter(|(.., counts)| counts.reads + counts.writes > 0);
        let sessions = sessions.map(|(session, client, counts)| SessionLoad {
            session: session.to_string(),
            member: id.0,
            address: client.address.to_string(),
            identity: client.identity.clone(),
            load: load(counts, seconds),
        });
        let named = |table: &Heaviest<String>, load: fn(Counts, f64) -> Load| {
            let busy = table.iter().filter(|(.., counts)| counts.reads + counts.writes > 0);
            busy.map(|(name, (), counts)| NamedLoad { name: name.clone(), load: load(counts, seconds) }).collect()
        };
        Ok(Activity {
            id: id.0,
            ensemble: status.zab.ensemble.map(|ensemble| ensemble.to_string()),
            leading: status.ready && status.zab.leader == Some(id),
            serving: status.ready && status.service == Service::Full,
            voters: having(Role::Voter),
            observers: having(Role::Observer),
            total: load(counted.total, seconds),
            waits: waits((&earlier, &later), (&metrics, &later_metrics), seconds),
            busiest: Busiest {
                sessions: sessions.collect(),
                tenants: named(&counted.tenants, load),
                paths: named(&counted.paths, rates),
                parents: named(&counted.parents, rates),
            },
        })
    }
}

fn rates(counts: Counts, seconds: f64) -> Load {
    let (reads_per_second, writes_per_second) = (counts.reads as f64 / seconds, counts.writes as f64 / seconds);
    Load { reads_per_second, writes_per_second, ..Load::default() }
}

fn load(counts: Counts, seconds: f64) -> Load {
    let requests = counts.reads + counts.writes;
    Load {
        bytes_per_second: Some(counts.bytes as f64 / seconds),
        latency_ms: (requests > 0).then(|| counts.latency_ms as f64 / requests as f64),
        ..rates(counts, seconds)
    }
}

fn waits(
    (earlier, later): (&quorate_member::Waits, &quorate_member::Waits),
    (before, after): (&ProcessMetrics, &ProcessMetrics),
    seconds: f64,
) -> Waits {
    let writes = later.forwarded.visits_since(&earlier.forwarded);
    let has_logged = after.unsynced_us.visits_since(&before.unsynced_us) > 0;
    Waits {
        writes,
        outstanding_writes: later.forwarded.depth,
        admission_ms: (later.admission - earlier.admission) as f64 / writes.max(1) as f64,
        forwarded_ms: later.forwarded.mean_since(&earlier.forwarded),
        unproposed_ms: later.unproposed.mean_since(&earlier.unproposed),
        unapplied_ms: later.unapplied.mean_since(&earlier.unapplied),
        disk_ms: has_logged.then(|| after.unsynced_us.mean_since(&before.unsynced_us) / 1e3),
        busy: ((after.busy_ms - before.busy_ms) as f64 / 1e3 / seconds).min(1.0),
    }
}
