//! Applies `spec.backup`, and sets the condition `BackedUp`. Nothing here affects `Ready`.

use std::net::SocketAddr;
use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Pod, Service};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{ListParams, PostParams};
use quorate_admin::ArchiveStatus;

use super::lineage::{self, Lineage};
use crate::api::{
    Action, BackupPolicy, BackupSpec, BackupSummary, CoordinationBackup, Phase, Schedule, Status, requests,
};
use crate::conditions::set_condition;
use crate::digest::short_digest;
use crate::error::Error;
use crate::objects::Objects;
use crate::observe::Observed;
use crate::plan::ClusterState;
use crate::pods::{self, why_not_running};
use crate::resources::{self, keys, ports};

const CONDITION: &str = "BackedUp";
/// Finished CoordinationBackups that are kept, of each scheduled action.
const FINISHED_KEPT: usize = 10;
/// An archive that is fresher than this counts as up to date, so that status does not change with every entry.
const MAX_LAG_SECONDS: i64 = 30;

/// The reason and the message of the condition.
type Failure = (&'static str, String);

pub async fn reconcile(
    objects: &Objects<'_>,
    observed: &Observed,
    state: &ClusterState<'_>,
    status: &mut Status,
    now: i64,
) {
    let outcome = reconcile_archiver(objects, observed, state, status, now).await;
    match outcome.unwrap_or_else(|error| Some((error.reason(), error.to_string()))) {
        Some((reason, message)) => set_condition(status, CONDITION, false, reason, message),
        None if status.backup.is_some() => set_condition(status, CONDITION, true, "Archiving", ""),
        None => status.conditions.retain(|condition| condition.type_ != CONDITION),
    }
}

/// The folder that backups may go to, or why there is none.
async fn choose_folder(
    objects: &Objects<'_>,
    observed: &Observed,
    state: &ClusterState<'_>,
    status: &Status,
) -> Result<Result<String, Failure>, Error> {
    let Some(ensemble) = &status.ensemble else {
        return Ok(Err(("Starting", "There is no ensemble yet".into())));
    };
    if state.is_copy() {
        return Ok(Err(("Starting", "This is a copy of another cluster, and has yet to become one of its own".into())));
    }
    let is_before_cut_over = status.migration.as_ref().is_none_or(|migration| migration.phase != "Leading");
    if objects.cluster.spec.migrate_from.is_some() && is_before_cut_over {
        return Ok(Err(("Migrating", "Backups begin at the cut-over; until then the history is Apache's".into())));
    }
    let claims: Vec<_> = state.ids().filter_map(|id| observed.claims.get(&id)).collect();
    let Lineage { folder, on_hold, .. } =
        lineage::reconcile(objects, &claims, ensemble, status.backup_folder.is_some()).await?;
    let runs_first_release = state.ensemble_statuses().any(|status| status.feature_levels.is_none());
    Ok(if on_hold {
        Err((
            "OnHold",
            format!(
                "The volumes were restored from another Kubernetes cluster. If the original still runs, change \
             spec.backup.destination first. Then set the annotation {}={folder}",
                requests::RESUME_BACKUPS
            ),
        ))
    } else if folder != *ensemble && runs_first_release {
        Err(("OnHold", "The volumes were restored, and this image would mix two histories in the store; set spec.image to a later release".into()))
    } else {
        Ok(folder)
    })
}

async fn delete_archiver(objects: &Objects<'_>) -> Result<(), Error> {
    let name = objects.cluster.child("archiver");
    objects.delete(objects.get_if_ours::<Deployment>(&name).await?.as_ref()).await?;
    objects.delete(objects.get_if_ours::<Service>(&name).await?.as_ref()).await
}

async fn reconcile_archiver(
    objects: &Objects<'_>,
    observed: &Observed,
    state: &ClusterState<'_>,
    status: &mut Status,
    now: i64,
) -> Result<Option<Failure>, Error> {
    let cluster = objects.cluster;
    let folder = choose_folder(objects, observed, state, status).await?;
    status.backup_folder = folder.clone().ok().filter(|_| cluster.spec.backup.is_some());
    let (Some(policy), Ok(folder), Some(ensemble)) = (&cluster.spec.backup, &folder, &status.ensemble) else {
        status.backup = None;
        delete_archiver(objects).await?;
        return Ok(folder.err().filter(|_| cluster.spec.backup.is_some()));
    };
    policy.destination.check("spec.backup.destination").map_err(Error::BadInput)?;

    let name = cluster.child("archiver");
    let live = objects.get::<Deployment>(&name).await?;
    let image = resources::image(cluster, &state.record.default_image);
    let source = resources::Source { cluster, policy, image, members: state.ids().collect(), ensemble, folder };
    objects.ensure(live.as_ref(), resources::archiver(&source, &short_digest(&status.certificates))).await?;
    objects.ensure(objects.get::<Service>(&name).await?.as_ref(), resources::archiver_service(cluster)).await?;
    let conditions = live.as_ref().and_then(|live| live.status.as_ref()?.conditions.as_deref()).unwrap_or_default();
    if let Some(refusal) = conditions.iter().find(|it| it.type_ == "ReplicaFailure" && it.status == "True") {
        let cause = refusal.message.as_deref().unwrap_or_default();
        return Ok(Some(("ArchiverDown", format!("The archiver's pod is refused: {cause}"))));
    }
    let Some(began) = live.and_then(|live| live.creation_timestamp()) else {
        return Ok(Some(("Starting", "The archiver is starting".into())));
    };

    let failure = create_scheduled(objects, policy, began.0.as_second(), now).await?;
    let archive = match fetch_archive_status(objects).await? {
        Ok(archive) => archive,
        Err(cause) => return Ok(Some(("ArchiverDown", format!("The archiver does not answer: {cause}")))),
    };
    let (summary, problem) = summarise(archive, now);
    // An archiver that has just started has not yet listed the store.
    if summary.last_backup.is_some() {
        status.backup = Some(summary);
    }
    Ok(problem.or(failure))
}

/// Returns the failure of the last backup or drill, if either failed.
async fn create_scheduled(
    objects: &Objects<'_>,
    policy: &BackupPolicy,
    began: i64,
    now: i64,
) -> Result<Option<Failure>, Error> {
    let (cluster, api) = (objects.cluster, objects.api::<CoordinationBackup>());
    let mut scheduled =
        api.list(&ListParams::default().labels(&format!("{}={}", keys::SCHEDULED, cluster.name))).await?;
    // A restored record has lost its owner, and its outcome.
    for restored in scheduled.items.extract_if(.., |backup| !cluster.owns(backup)).collect::<Vec<_>>() {
        objects.delete(Some(&restored)).await?;
    }
    scheduled.items.sort_by_key(|backup| std::cmp::Reverse(backup.name_any()));

    let mut failure = None;
    for (action, word, reason) in [(Action::Drill, "drill", "DrillFailed"), (Action::Backup, "backup", "BackupFailed")]
    {
        let (finished, unfinished): (Vec<_>, Vec<_>) =
            scheduled.iter().filter(|backup| backup.spec.action == action).partition(|backup| backup.is_finished());
        for backup in finished.iter().skip(FINISHED_KEPT) {
            objects.delete(Some(*backup)).await?;
        }
        let Some(schedule) = Schedule::of(policy, action).map_err(Error::InvalidSpec)? else { continue };
        if let Some(backup) = finished.first().filter(|backup| backup.phase() == Phase::Failed) {
            let cause = backup.status.as_ref().and_then(|status| status.message.as_deref()).unwrap_or_default();
            failure = Some((reason, format!("{} failed: {cause}", backup.name_any())));
        }

        // Named after the time that it was due, so that it is created only once. Several missed times result in one
        // run.
        let due = schedule.latest(now).filter(|due| *due > began).map(|due| cluster.child(format!("{word}-{due}")));
        if let Some(name) = due.filter(|due| unfinished.is_empty() && finished.iter().all(|it| it.name_any() < *due)) {
            let mut backup = CoordinationBackup::new(&name, BackupSpec { cluster: cluster.name.clone(), action });
            backup.metadata = resources::typed(cluster.metadata(&name));
            backup.labels_mut().insert(keys::SCHEDULED.into(), cluster.name.clone());
            api.create(&PostParams::default(), &backup).await?;
        }
    }
    Ok(failure)
}

async fn fetch_archive_status(objects: &Objects<'_>) -> Result<Result<ArchiveStatus, String>, Error> {
    let selector = ListParams::default().labels(&format!("{}={}", keys::ARCHIVER, objects.cluster.name));
    let pods = objects.api::<Pod>().list(&selector).await?;
    let Some(pod) = pods.iter().find(|pod| pod.metadata.deletion_timestamp.is_none()) else {
        return Ok(Err("it has no pod".into()));
    };
    let Some(address) = pods::address(pod) else {
        return Ok(Err(why_not_running(pod).unwrap_or_else(|| "its pod is starting".into())));
    };
    let client = quorate_admin::Client::new(SocketAddr::new(address, ports::HTTP)).with_timeout(Duration::from_secs(3));
    Ok(client.archive_status().await.map_err(|error| why_not_running(pod).unwrap_or_else(|| error.to_string())))
}

fn summarise(mut archive: ArchiveStatus, now: i64) -> (BackupSummary, Option<Failure>) {
    let window = archive.windows.pop();
    let is_stale = |time: &String| time.parse().is_ok_and(|it: Timestamp| now - it.as_second() > MAX_LAG_SECONDS);
    let summary = BackupSummary {
        last_backup: archive.last_backup.map(Into::into),
        last_proven: archive.last_proven.and_then(|backup| backup.proven),
        recoverable_from: window.as_ref().map(|window| window.from.time.clone()),
        recoverable_until: window.map(|window| window.to.time).filter(is_stale),
    };
    let problem = match (archive.trouble, &summary.last_backup, &summary.recoverable_until) {
        (Some(cause), ..) => Some(("ArchivingFailed", cause)),
        (None, None, _) => Some(("Starting", "The archiver has yet to find or take a backup".into())),
        (None, _, Some(until)) => Some(("ArchivingLate", format!("The log is archived only up to {until}"))),
        _ => None,
    };
    (summary, problem)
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
    fn status_does_not_change_while_the_archive_keeps_up() {
        let first = summarise(archived_until("2027-01-15T11:59:58Z"), NOON);
        assert_eq!(first, summarise(archived_until("2027-01-15T12:00:08Z"), NOON + 10));
        assert_eq!(first.1, None);
    }

    #[test]
    fn an_archive_that_falls_behind_shows_where_it_ends() {
        let (summary, problem) = summarise(archived_until("2027-01-15T11:58:00Z"), NOON);
        assert_eq!(summary.recoverable_until.as_deref(), Some("2027-01-15T11:58:00Z"));
        assert_eq!(problem.unwrap().0, "ArchivingLate");
    }
}
