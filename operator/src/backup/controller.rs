//! Runs each CoordinationBackup as a Job, and records the outcome in its status.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, OwnerReference, Time};
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::core::PartialObjectMeta;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::events::EventType;
use kube::runtime::watcher;
use kube::{Api, Client, Resource, ResourceExt};
use quorate_admin::BackupReport;
use serde_json::json;
use tracing::warn;

use crate::api::{BackupStatus, CoordinationBackup, CoordinationCluster, Phase};
use crate::cluster::Cluster;
use crate::context::Context;
use crate::error::{Error, ignore_not_found};
use crate::events::{find_refusal, publish};
use crate::objects::{api, apply_status, delete_params_for};
use crate::observe::pods_of;
use crate::resources::{self, keys};
use crate::{platform, pods};

const POLL_INTERVAL: Duration = Duration::from_secs(10);

type Trigger = PartialObjectMeta<CoordinationBackup>;

pub async fn run(context: Arc<Context>, namespace: Option<&str>) {
    let jobs = watcher::Config::default().labels(keys::BACKUP_OF).page_size(100);
    Controller::new(api::<Trigger>(&context.client, namespace), watcher::Config::default().page_size(100))
        .with_config(controller::Config::default().concurrency(2))
        .owns(api::<PartialObjectMeta<Job>>(&context.client, namespace), jobs)
        .run(|trigger, context| Box::pin(reconcile(trigger, context)), error_policy, context.clone())
        .for_each(async |_| {})
        .await;
}

fn error_policy(_: Arc<Trigger>, error: &Error, context: Arc<Context>) -> Action {
    warn!(%error, "cannot read a CoordinationBackup or write its status");
    context.metrics.count_error(error);
    Action::requeue(POLL_INTERVAL)
}

async fn reconcile(trigger: Arc<Trigger>, context: Arc<Context>) -> Result<Action, Error> {
    let (namespace, name) = (trigger.namespace().unwrap_or_default(), trigger.name_any());
    let api = Api::<CoordinationBackup>::namespaced(context.client.clone(), &namespace);
    // Running restored records again would push older backups out of the retention. `policy` deletes them.
    let is_restored = |backup: &CoordinationBackup| {
        backup.labels().contains_key(keys::SCHEDULED) && backup.owner_references().is_empty()
    };
    let Some(backup) =
        api.get_opt(&name).await?.filter(|it| it.metadata.deletion_timestamp.is_none() && !is_restored(it))
    else {
        return Ok(Action::await_change());
    };
    if backup.is_finished() {
        return stop_sidecar(&context.client, &backup).await.map(|()| Action::await_change());
    }
    let mut status =
        advance(&context, &backup).await.unwrap_or_else(|error| status_with(backup.phase(), error.to_string()));

    let before = backup.status.clone().unwrap_or_default();
    let has_succeeded = status.phase == Phase::Succeeded;
    let since = before.conditions.first().filter(|_| !has_succeeded).map(|it| it.last_transition_time.clone());
    status.conditions = vec![Condition {
        type_: "Ready".into(),
        status: if has_succeeded { "True" } else { "False" }.into(),
        reason: format!("{:?}", status.phase),
        message: status.message.clone().unwrap_or_default(),
        observed_generation: backup.metadata.generation,
        last_transition_time: since.unwrap_or_else(|| Time(Timestamp::now())),
    }];
    if status != before {
        apply_status::<CoordinationBackup>(&context.client, &namespace, &name, json!(status)).await?;
    }
    if status.phase == Phase::Failed {
        let reason = format!("{:?}Failed", backup.spec.action);
        publish(&context, &backup.object_ref(&()), EventType::Warning, &reason, status.message.unwrap_or_default())
            .await;
    }
    Ok(Action::requeue(POLL_INTERVAL))
}

fn status_with(phase: Phase, message: impl Into<String>) -> BackupStatus {
    BackupStatus { phase, message: Some(message.into()), ..BackupStatus::default() }
}

fn is_job_of(job: &Job, backup: &CoordinationBackup) -> bool {
    job.owner_references().iter().any(|owner| Some(&owner.uid) == backup.metadata.uid.as_ref())
}

/// A classic sidecar outlives the work, and would keep the Job running until its deadline.
async fn stop_sidecar(client: &Client, backup: &CoordinationBackup) -> Result<(), Error> {
    let jobs = Api::<Job>::namespaced(client.clone(), &backup.namespace().unwrap_or_default());
    let Some(job) = jobs.get_opt(&backup.name_any()).await?.filter(|job| is_job_of(job, backup)) else { return Ok(()) };
    if pods_of(client, &job).await?.iter().any(pods::has_running_sidecar) {
        ignore_not_found(jobs.delete(&job.name_any(), &delete_params_for(&job)).await)?;
    }
    Ok(())
}

async fn advance(context: &Context, backup: &CoordinationBackup) -> Result<BackupStatus, Error> {
    let (client, namespace) = (&context.client, backup.namespace().unwrap_or_default());
    let jobs = Api::<Job>::namespaced(client.clone(), &namespace);
    let live = jobs.get_opt(&backup.name_any()).await?;
    let mut running = None;
    if let Some(job) = &live {
        if !is_job_of(job, backup) {
            return Ok(status_with(Phase::Pending, format!("Another Job is named {}", job.name_any())));
        }
        match follow(client, job).await? {
            status if status.phase == Phase::Running => running = Some(status),
            finished => return Ok(finished),
        }
    }

    let wanted = wanted_job(client, backup).await?;
    let digest = |job: &Job| job.annotations().get(keys::APPLIED).cloned();
    match (live.zip(running), wanted) {
        (Some((live, running)), Ok(wanted)) if digest(&live) == digest(&wanted) => Ok(running),
        // It would delete backups by a retention, or in a place, that the spec no longer names.
        (Some((live, _)), _) => {
            ignore_not_found(jobs.delete(&live.name_any(), &delete_params_for(&live)).await)?;
            Ok(status_with(Phase::Pending, "The cluster's backup policy has changed"))
        }
        (None, Ok(wanted)) => {
            jobs.create(&PostParams::default(), &wanted).await?;
            Ok(BackupStatus { phase: Phase::Running, ..BackupStatus::default() })
        }
        (None, Err(why)) => {
            Ok(status_with(Phase::Pending, format!("CoordinationCluster {} {why}", backup.spec.cluster)))
        }
    }
}

/// Or else why the cluster cannot be backed up now.
async fn wanted_job(client: &Client, backup: &CoordinationBackup) -> Result<Result<Job, &'static str>, Error> {
    let clusters = Api::<CoordinationCluster>::namespaced(client.clone(), &backup.namespace().unwrap_or_default());
    let Some(mut resource) = clusters.get_opt(&backup.spec.cluster).await? else { return Ok(Err("does not exist")) };
    let status = resource.status.take().unwrap_or_default();
    let mut cluster = Cluster::new(resource);
    platform::assign_ids(client, &mut cluster).await?;
    let Some(policy) = &cluster.spec.backup else { return Ok(Err("has no spec.backup")) };
    policy.destination.check("spec.backup.destination").map_err(Error::BadInput)?;
    let (Some(ensemble), Some(default_image)) = (&status.ensemble, &status.default_image) else {
        return Ok(Err("has no ensemble yet"));
    };
    let Some(folder) = &status.backup_folder else {
        return Ok(Err("takes no backups now; see its condition BackedUp"));
    };

    let members = status.members.iter().map(|member| member.id as u64).collect();
    let image = resources::image(&cluster, default_image);
    let source = resources::Source { cluster: &cluster, policy, image, members, ensemble, folder };
    let owner = OwnerReference { controller: Some(true), ..backup.owner_ref(&()).unwrap_or_default() };
    Ok(Ok(resources::typed(resources::backup_job(&source, backup.spec.action, &owner))))
}

/// Goes by the `quorate` container, since with a classic sidecar neither the pod nor the Job ever ends.
async fn follow(client: &Client, job: &Job) -> Result<BackupStatus, Error> {
    let condition = |kind: &str| {
        let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
        conditions.find(|it| it.type_ == kind && it.status == "True")
    };
    let pods = pods_of(client, job).await?;
    let success = pods.iter().filter_map(pods::exit).find(|exit| exit.exit_code == 0);
    if success.is_some() || condition("Complete").is_some() {
        let report = success.and_then(|exit| serde_json::from_str::<BackupReport>(exit.message.as_ref()?).ok());
        return Ok(BackupStatus { phase: Phase::Succeeded, backup: report.map(Into::into), ..BackupStatus::default() });
    }
    let problem = match pods.last() {
        Some(pod) => pods::why_not_running(pod),
        None => find_refusal(client, job).await?,
    };
    if let Some(failed) = condition("Failed") {
        return Ok(status_with(Phase::Failed, problem.or(failed.message.clone()).unwrap_or_default()));
    }
    let is_held = |pod: &&Pod| pods::exit(pod).is_some() && pods::has_running_sidecar(pod);
    if let Some(pod) = pods.last().filter(is_held).filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
        if job.status.as_ref().and_then(|status| status.failed) > Some(0) {
            return Ok(status_with(Phase::Failed, problem.unwrap_or_default()));
        }
        // The Job counts this as its first failure, and tries once more.
        let api = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
        ignore_not_found(api.delete(&pod.name_any(), &delete_params_for(pod)).await)?;
    }
    Ok(BackupStatus { phase: Phase::Running, message: problem, ..BackupStatus::default() })
}
