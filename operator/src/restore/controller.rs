//! Observes each CoordinationRestore, takes its next step, and writes its status.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, OwnerReference, Time};
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::core::PartialObjectMeta;
use kube::runtime::controller::{self, Action, Controller};
use kube::runtime::events::EventType;
use kube::runtime::watcher;
use kube::{Api, Resource, ResourceExt};
use serde_json::json;
use tracing::warn;

use super::decide::{JobState, Observation, Step, decide};
use super::job;
use crate::api::{CoordinationRestore, RestorePhase, RestoreStatus, Status};
use crate::cluster::{self, Cluster};
use crate::context::Context;
use crate::digest::short_digest;
use crate::error::{Error, ignore_not_found};
use crate::events::publish;
use crate::objects::{api, apply_status, delete_params_for};
use crate::platform;
use crate::resources::{self, SubtreeJob, SubtreeMode, keys};

/// Progress raises no Kubernetes event.
const BUSY_INTERVAL: Duration = Duration::from_secs(1);
const WAITING_INTERVAL: Duration = Duration::from_secs(5);

type Trigger = PartialObjectMeta<CoordinationRestore>;

pub async fn run(context: Arc<Context>, namespace: Option<&str>) {
    let jobs = watcher::Config::default().labels(keys::SUBTREE_RESTORE_OF).page_size(100);
    Controller::new(api::<Trigger>(&context.client, namespace), watcher::Config::default().page_size(100))
        .with_config(controller::Config::default().concurrency(2))
        .owns(api::<PartialObjectMeta<Job>>(&context.client, namespace), jobs)
        .run(|trigger, context| Box::pin(reconcile(trigger, context)), error_policy, context.clone())
        .for_each(async |_| {})
        .await;
}

fn error_policy(_: Arc<Trigger>, error: &Error, context: Arc<Context>) -> Action {
    warn!(%error, "cannot read a CoordinationRestore or write its status");
    context.metrics.count_error(error);
    Action::requeue(WAITING_INTERVAL)
}

async fn reconcile(trigger: Arc<Trigger>, context: Arc<Context>) -> Result<Action, Error> {
    let (namespace, name) = (trigger.namespace().unwrap_or_default(), trigger.name_any());
    let api = Api::<CoordinationRestore>::namespaced(context.client.clone(), &namespace);
    let Some(resource) = api.get_opt(&name).await?.filter(|it| it.metadata.deletion_timestamp.is_none()) else {
        return Ok(Action::await_change());
    };
    let restore = Restore { context: &context, resource, jobs: Api::namespaced(context.client.clone(), &namespace) };
    let before = restore.resource.status.clone().unwrap_or_default();
    let mut status = before.clone();
    let outcome = restore.advance(&mut status).await;
    if let Err(error) = &outcome {
        context.metrics.count_error(error);
        status.message = status.message.take().filter(|_| status.phase.is_final()).or(Some(error.to_string()));
    }
    set_ready(&mut status, restore.resource.metadata.generation);
    if status != before {
        apply_status::<CoordinationRestore>(&context.client, &namespace, &name, json!(status)).await?;
    }
    if status.phase != before.phase && status.phase.is_final() {
        let (type_, reason) = match status.phase {
            RestorePhase::Failed => (EventType::Warning, "RestoreFailed"),
            _ => (EventType::Normal, "Restored"),
        };
        publish(&context, &restore.resource.object_ref(&()), type_, reason, status.message.unwrap_or_default()).await;
    }
    Ok(match status.phase {
        _ if outcome.is_err() => Action::requeue(WAITING_INTERVAL),
        RestorePhase::Pending => Action::requeue(WAITING_INTERVAL),
        RestorePhase::Planning | RestorePhase::Running => Action::requeue(BUSY_INTERVAL),
        RestorePhase::AwaitingApproval | RestorePhase::Succeeded | RestorePhase::Failed => Action::await_change(),
    })
}

fn set_ready(status: &mut RestoreStatus, generation: Option<i64>) {
    let holds = if status.phase == RestorePhase::Succeeded { "True" } else { "False" };
    let since = status.conditions.first().filter(|it| it.status == holds).map(|it| it.last_transition_time.clone());
    status.conditions = vec![Condition {
        type_: "Ready".into(),
        status: holds.into(),
        reason: format!("{:?}", status.phase),
        message: status.message.clone().unwrap_or_default(),
        observed_generation: generation,
        last_transition_time: since.unwrap_or_else(|| Time(Timestamp::now())),
    }];
}

struct Restore<'a> {
    context: &'a Context,
    resource: CoordinationRestore,
    jobs: Api<Job>,
}

impl Restore<'_> {
    /// From the UID, so that no Job of an earlier resource of this name is taken for ours.
    fn job_name(&self, verb: &str) -> String {
        format!("{}-{verb}-{}", self.resource.spec.cluster, short_digest(&self.resource.uid()))
    }

    async fn advance(&self, status: &mut RestoreStatus) -> Result<(), Error> {
        let (client, metadata) = (&self.context.client, &self.resource.metadata);
        let planner = self.jobs.get_opt(&self.job_name("plan")).await?;
        let writer = self.jobs.get_opt(&self.job_name("apply")).await?;
        // Only once what they reported is stored.
        let is_final = status.phase.is_final();
        let read =
            [planner.as_ref().filter(|_| is_final || status.plan.is_some()), writer.as_ref().filter(|_| is_final)];
        for job in read.into_iter().flatten() {
            job::stop_sidecar(client, job).await?;
        }
        if is_final {
            return Ok(());
        }

        let target = self.target().await?;
        let created = metadata.creation_timestamp.as_ref().map_or(0, |time| time.0.as_second());
        let mut seen = Observation {
            uid: metadata.uid.as_deref().expect("a stored object has a UID"),
            age_seconds: Timestamp::now().as_second() - created,
            approval: self.resource.spec.approval.as_deref(),
            obstacle: target
                .as_ref()
                .err()
                .map(|why| format!("CoordinationCluster {} {why}", self.resource.spec.cluster)),
            planner: None,
            writer: None,
        };
        if let Some(job) = &planner {
            seen.planner = Some(job::observe(client, job).await?);
        }
        if let Some(job) = &writer {
            seen.writer = Some((job.uid().unwrap_or_default(), job::observe(client, job).await?));
        }
        if let (Some(JobState::Active { .. }), Some(job), Some(_)) = (&seen.planner, &planner, &writer) {
            // Approved before there was a plan, which nobody now waits for.
            ignore_not_found(self.jobs.delete(&job.name_any(), &delete_params_for(job)).await)?;
        }
        status.job = writer.as_ref().or(planner.as_ref()).map(ResourceExt::name_any);
        match (decide(&seen, status), target, writer) {
            (Some(Step::CreatePlanner), Ok(target), _) => self.create_job(&target, "plan", SubtreeMode::Compare).await,
            (Some(Step::CreateWriter(plan)), Ok(target), _) => {
                self.create_job(&target, "apply", SubtreeMode::Write { plan: plan.as_deref() }).await
            }
            (Some(Step::ResumeWriter), _, Some(job)) => job::resume(client, &job).await,
            (Some(Step::DeleteWriter), _, Some(job)) => {
                ignore_not_found(self.jobs.delete(&job.name_any(), &delete_params_for(&job)).await)
            }
            _ => Ok(()),
        }
    }

    /// Or else why no Job can start on it now.
    async fn target(&self) -> Result<Result<(Cluster, Status), String>, Error> {
        let (client, namespace) = (&self.context.client, self.resource.namespace().unwrap_or_default());
        let Some(object) = cluster::read(client, &namespace, &self.resource.spec.cluster).await? else {
            return Ok(Err("does not exist".into()));
        };
        let mut cluster = match cluster::parse(&object) {
            Ok(cluster) => cluster,
            Err(error) => return Ok(Err(format!("is invalid: {error}"))),
        };
        platform::assign_ids(client, &mut cluster).await?;
        let status: Status = serde_json::from_value(object.data["status"].clone()).unwrap_or_default();
        let is_available = status.conditions.iter().any(|it| it.type_ == "Available" && it.status == "True");
        Ok(match &cluster.spec.backup {
            None => Err("has no spec.backup".into()),
            _ if cluster.spec.paused => Err("is paused".into()),
            _ if !is_available => Err("does not serve; see its condition Available".into()),
            _ if status.backup_folder.is_none() => Err("has no folder of backups; see its condition BackedUp".into()),
            Some(policy) => {
                let checked = policy.destination.check("spec.backup.destination");
                checked.map(|()| (cluster, status)).map_err(|cause| format!("is invalid: {cause}"))
            }
        })
    }

    async fn create_job(
        &self,
        (cluster, status): &(Cluster, Status),
        verb: &str,
        mode: SubtreeMode<'_>,
    ) -> Result<(), Error> {
        // The first release's image cannot report a plan, and only a later feature level rules it out.
        let image = match &status.default_image {
            Some(default) if status.feature_level > Some(1) => resources::image(cluster, default),
            _ => &self.context.image,
        };
        let job = resources::subtree_job(&SubtreeJob {
            cluster,
            store: &cluster.spec.backup.as_ref().expect("a target has a backup policy").destination,
            folder: status.backup_folder.as_deref().expect("a target has a folder"),
            image,
            members: status.members.iter().map(|member| member.id as u64).collect(),
            name: self.job_name(verb),
            owner: OwnerReference { controller: Some(true), ..self.resource.owner_ref(&()).unwrap_or_default() },
            spec: &self.resource.spec,
            mode,
        });
        Ok(self.jobs.create(&PostParams::default(), &resources::typed(job)).await.map(drop)?)
    }
}
