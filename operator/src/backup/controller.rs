//! Runs each CoordinationBackup as a Job, and records the outcome in its status.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, OwnerReference, Time};
use k8s_openapi::jiff::Timestamp;
use kube::api::{ListParams, PostParams};
use kube::core::PartialObjectMeta;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::events::EventType;
use kube::runtime::watcher;
use kube::{Api, Resource, ResourceExt};
use quorate_admin::BackupReport;
use serde_json::json;
use tracing::warn;

use crate::api::{BackupStatus, CoordinationBackup, CoordinationCluster, Phase};
use crate::cluster::Cluster;
use crate::context::Context;
use crate::error::Error;
use crate::events::publish;
use crate::objects::{api, apply_status};
use crate::pods::why_not_running;
use crate::resources::{self, keys};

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
    let is_unfinished =
        |backup: &CoordinationBackup| !backup.is_finished() && backup.metadata.deletion_timestamp.is_none();
    let Some(backup) = api.get_opt(&name).await?.filter(is_unfinished) else {
        return Ok(Action::await_change());
    };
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

async fn advance(context: &Context, backup: &CoordinationBackup) -> Result<BackupStatus, Error> {
    let (client, namespace) = (&context.client, backup.namespace().unwrap_or_default());
    let jobs = Api::<Job>::namespaced(client.clone(), &namespace);
    let owner = OwnerReference { controller: Some(true), ..backup.owner_ref(&()).unwrap_or_default() };
    if let Some(job) = jobs.get_opt(&owner.name).await? {
        if job.owner_references().iter().all(|it| it.uid != owner.uid) {
            return Ok(status_with(Phase::Pending, format!("Another Job is named {}", owner.name)));
        }
        let selector = format!("batch.kubernetes.io/controller-uid={}", job.uid().unwrap_or_default());
        let pods =
            Api::<Pod>::namespaced(client.clone(), &namespace).list(&ListParams::default().labels(&selector)).await?;
        return Ok(outcome(&job, pods.items));
    }

    let name = &backup.spec.cluster;
    let waiting = |why: &str| Ok(status_with(Phase::Pending, format!("CoordinationCluster {name} {why}")));
    let Some(mut resource) = Api::<CoordinationCluster>::namespaced(client.clone(), &namespace).get_opt(name).await?
    else {
        return waiting("does not exist");
    };
    let status = resource.status.take().unwrap_or_default();
    let cluster = &Cluster::new(resource);
    let Some(policy) = &cluster.spec.backup else { return waiting("has no spec.backup") };
    let (Some(ensemble), Some(default_image)) = (&status.ensemble, &status.default_image) else {
        return waiting("has no ensemble yet");
    };
    let members = status.members.iter().map(|member| member.id as u64).collect();
    let source = resources::Source { cluster, policy, image: resources::image(cluster, default_image), members };
    let job = resources::typed(resources::backup_job(&source, backup.spec.action, ensemble, &owner));
    jobs.create(&PostParams::default(), &job).await?;
    Ok(BackupStatus { phase: Phase::Running, ..BackupStatus::default() })
}

fn outcome(job: &Job, mut pods: Vec<Pod>) -> BackupStatus {
    let condition = |kind: &str| {
        let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
        conditions.find(|it| it.type_ == kind && it.status == "True")
    };
    pods.sort_by_key(ResourceExt::creation_timestamp);
    if condition("Complete").is_some() {
        let report = |pod: &Pod| {
            let state = pod.status.as_ref()?.container_statuses.as_ref()?.first()?.state.as_ref()?;
            serde_json::from_str::<BackupReport>(state.terminated.as_ref()?.message.as_ref()?).ok()
        };
        let backup = pods.iter().rev().find_map(report).map(Into::into);
        return BackupStatus { phase: Phase::Succeeded, backup, ..BackupStatus::default() };
    }
    let problem = pods.last().and_then(why_not_running);
    match condition("Failed") {
        Some(failed) => status_with(Phase::Failed, problem.or(failed.message.clone()).unwrap_or_default()),
        None => BackupStatus { phase: Phase::Running, message: problem, ..BackupStatus::default() },
    }
}
