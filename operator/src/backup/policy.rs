//! Keeps `spec.backup` true, and says how well the cluster is backed up. Nothing here can make it unready.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{ListParams, PostParams};
use quorate_admin::ArchiveStatus;

use crate::api::{Action, BackupPolicy, BackupSpec, BackupSummary, CoordinationBackup, Phase, Schedule, Status};
use crate::cluster::Objects;
use crate::digest::short_digest;
use crate::error::Error;
use crate::plan::View;
use crate::report::set_condition;
use crate::resources::{self, keys, ports};
use crate::trouble::why_not_running;

const CONDITION: &str = "BackedUp";
/// Finished records that are kept, of each scheduled action.
const RECORDS_KEPT: usize = 10;
/// An archive that is fresher than this counts as level, so that status does not change with every entry.
const LEVEL_WITHIN_SECONDS: i64 = 30;

/// The reason and the message of the condition.
type Trouble = (&'static str, String);

pub async fn keep(objects: &Objects<'_>, view: &View<'_>, status: &mut Status, now: i64) {
    match examine(objects, view, status, now).await.unwrap_or_else(|error| Some((error.reason(), error.to_string()))) {
        Some((reason, message)) => set_condition(status, CONDITION, false, reason, message),
        None if status.backup.is_some() => set_condition(status, CONDITION, true, "Archiving", ""),
        None => status.conditions.retain(|condition| condition.type_ != CONDITION),
    }
}

async fn examine(
    objects: &Objects<'_>,
    view: &View<'_>,
    status: &mut Status,
    now: i64,
) -> Result<Option<Trouble>, Error> {
    let cluster = objects.cluster;
    let live = objects.get::<Deployment>(&cluster.child("archiver")).await;
    let Some(policy) = &cluster.spec.backup else {
        status.backup = None;
        return match live {
            Err(Error::NameTaken(_)) => Ok(None),
            live => objects.delete(live?.as_ref()).await.map(|()| None),
        };
    };
    let live = live?;
    if status.ensemble.is_none() {
        return Ok(Some(("Starting", "There is no ensemble yet".into())));
    }

    let image = resources::image(cluster, &view.record.default_image);
    let source = resources::Source { cluster, policy, image, members: view.ids().collect() };
    objects.ensure(live.as_ref(), resources::archiver(&source, &short_digest(&status.certificates))).await?;
    let Some(began) = live.and_then(|live| live.creation_timestamp()) else {
        return Ok(Some(("Starting", "The archiver is starting".into())));
    };

    let failure = keep_schedules(objects, policy, began.0.as_second(), now).await?;
    let archive = match ask_archiver(objects).await? {
        Ok(archive) => archive,
        Err(cause) => return Ok(Some(("ArchiverDown", format!("The archiver does not answer: {cause}")))),
    };
    let (summary, trouble) = summarise(archive, now);
    // An archiver that has just started has yet to look at the store.
    if summary.last_backup.is_some() {
        status.backup = Some(summary);
    }
    Ok(trouble.or(failure))
}

/// Returns the failure of the last backup or drill, if either failed.
async fn keep_schedules(
    objects: &Objects<'_>,
    policy: &BackupPolicy,
    began: i64,
    now: i64,
) -> Result<Option<Trouble>, Error> {
    let (cluster, api) = (objects.cluster, objects.api::<CoordinationBackup>());
    let mut scheduled =
        api.list(&ListParams::default().labels(&format!("{}={}", keys::SCHEDULED, cluster.name))).await?;
    scheduled.items.sort_by_key(|record| std::cmp::Reverse(record.name_any()));

    let mut failure = None;
    for (action, word, reason) in [(Action::Drill, "drill", "DrillFailed"), (Action::Backup, "backup", "BackupFailed")]
    {
        let (finished, unfinished): (Vec<_>, Vec<_>) =
            scheduled.iter().filter(|record| record.spec.action == action).partition(|record| record.is_finished());
        for record in finished.iter().skip(RECORDS_KEPT) {
            objects.delete(Some(*record)).await?;
        }
        let Some(schedule) = Schedule::of(policy, action).map_err(Error::InvalidSpec)? else { continue };
        if let Some(record) = finished.first().filter(|record| record.phase() == Phase::Failed) {
            let cause = record.status.as_ref().and_then(|status| status.message.as_deref()).unwrap_or_default();
            failure = Some((reason, format!("{} failed: {cause}", record.name_any())));
        }

        // Named for the moment that it fell due, so that it is made once. Moments that were missed make one.
        let due = schedule.latest(now).filter(|due| *due > began).map(|due| cluster.child(format!("{word}-{due}")));
        if let Some(name) = due.filter(|due| unfinished.is_empty() && finished.iter().all(|it| it.name_any() < *due)) {
            let mut record = CoordinationBackup::new(&name, BackupSpec { cluster: cluster.name.clone(), action });
            record.metadata = resources::typed(cluster.metadata(&name));
            record.labels_mut().insert(keys::SCHEDULED.into(), cluster.name.clone());
            api.create(&PostParams::default(), &record).await?;
        }
    }
    Ok(failure)
}

async fn ask_archiver(objects: &Objects<'_>) -> Result<Result<ArchiveStatus, String>, Error> {
    let selector = ListParams::default().labels(&format!("{}={}", keys::ARCHIVER, objects.cluster.name));
    let pods = objects.api::<Pod>().list(&selector).await?;
    let Some(pod) = pods.iter().find(|pod| pod.metadata.deletion_timestamp.is_none()) else {
        return Ok(Err("it has no pod".into()));
    };
    let Some(address) = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse::<IpAddr>().ok()) else {
        return Ok(Err(why_not_running(pod).unwrap_or_else(|| "its pod is starting".into())));
    };
    let client = quorate_admin::Client::new(SocketAddr::new(address, ports::HTTP)).with_timeout(Duration::from_secs(3));
    Ok(client.archive_status().await.map_err(|error| why_not_running(pod).unwrap_or_else(|| error.to_string())))
}

fn summarise(mut archive: ArchiveStatus, now: i64) -> (BackupSummary, Option<Trouble>) {
    let window = archive.windows.pop();
    let is_stale = |time: &String| time.parse().is_ok_and(|it: Timestamp| now - it.as_second() > LEVEL_WITHIN_SECONDS);
    let summary = BackupSummary {
        last_backup: archive.last_backup.map(Into::into),
        last_proven: archive.last_proven.and_then(|backup| backup.proven),
        recoverable_from: window.as_ref().map(|window| window.from.time.clone()),
        recoverable_until: window.map(|window| window.to.time).filter(is_stale),
    };
    let trouble = match (archive.trouble, &summary.last_backup, &summary.recoverable_until) {
        (Some(cause), ..) => Some(("ArchivingFailed", cause)),
        (None, None, _) => Some(("Starting", "The archiver has yet to find or take a backup".into())),
        (None, _, Some(until)) => Some(("ArchivingLate", format!("The log is archived only up to {until}"))),
        _ => None,
    };
    (summary, trouble)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const NOON: i64 = 1_800_014_400;

    fn archived_until(time: &str) -> ArchiveStatus {
        let backup = json!({
            "id": "b", "ensemble": "e", "zxid": "0x1", "time": "2027-01-15T00:00:00Z", "digest": "0", "nodes": 1,
            "bytes": 1, "encrypted": false,
        });
        let window = json!({"from": {"zxid": "0x1", "time": backup["time"]}, "to": {"zxid": "0x2", "time": time}});
        serde_json::from_value(json!({"lastBackup": backup, "windows": [window]})).unwrap()
    }

    #[test]
    fn status_stands_still_while_the_archive_keeps_up() {
        let first = summarise(archived_until("2027-01-15T11:59:58Z"), NOON);
        assert_eq!(first, summarise(archived_until("2027-01-15T12:00:08Z"), NOON + 10));
        assert_eq!(first.1, None);
    }

    #[test]
    fn an_archive_that_falls_behind_shows_where_it_ends() {
        let (summary, trouble) = summarise(archived_until("2027-01-15T11:58:00Z"), NOON);
        assert_eq!(summary.recoverable_until.as_deref(), Some("2027-01-15T11:58:00Z"));
        assert_eq!(trouble.unwrap().0, "ArchivingLate");
    }
}
