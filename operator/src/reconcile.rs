//! Reconciles one cluster: observe, plan, execute one step, and write status.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ObjectReference, Secret};
use k8s_openapi::jiff::Timestamp;
use kube::Resource;
use kube::api::ApiResource;
use serde_json::json;

use crate::api::{CoordinationCluster, Status, requests};
use crate::cluster::{self, Cluster};
use crate::conditions::set_condition;
use crate::context::Context;
use crate::error::Error;
use crate::events::publish_readiness_change;
use crate::execute::execute;
use crate::objects::{Objects, apply_status};
use crate::observe::{Observed, observe};
use crate::plan::{ClusterState, Desired, plan};
use crate::record::MemberId;
use crate::report::{self, Report};
use crate::sync::certificates::Bundle;
use crate::sync::{Progress, access, certificates, network, volumes};
use crate::{backup, resources};

/// Users' Secrets are read rather than watched, which needs no right to list Secrets. This bounds the delay.
const IDLE_INTERVAL: Duration = Duration::from_secs(10);
const DORMANT_INTERVAL: Duration = Duration::from_secs(60);
const BUSY_INTERVAL: Duration = Duration::from_millis(500);

/// Returns how long to wait before the next reconcile.
pub async fn reconcile_resource(context: &Context, namespace: &str, name: &str) -> Result<Duration, Error> {
    // There is no finalizer: garbage collection does all that deletion needs, whether members live or not.
    let Some(object) = cluster::read(&context.client, namespace, name).await? else {
        return Ok(DORMANT_INTERVAL);
    };
    let before: Status = serde_json::from_value(object.data["status"].clone()).unwrap_or_default();
    let mut status = Status { observed_generation: object.metadata.generation, ..before.clone() };
    let kind = ApiResource::erase::<CoordinationCluster>(&());
    let reference = ObjectReference { resource_version: None, ..object.object_ref(&kind) };

    let outcome = match cluster::parse(&object) {
        Ok(cluster) => reconcile_cluster(context, &cluster, &reference, &mut status).await,
        Err(error) => Err(error),
    };
    let needs_polling = outcome.unwrap_or_else(|error| {
        context.metrics.count_error(&error);
        report::set_failure(&mut status, &error);
        true
    });
    context.metrics.record_status(namespace, name, &status);

    if status != before {
        publish_readiness_change(context, &reference, &before, &status).await;
        apply_status::<CoordinationCluster>(&context.client, namespace, name, json!(status)).await?;
    }
    Ok(requeue_delay(&status, needs_polling))
}

/// Changes inside members raise no Kubernetes event, so they are polled: often just after a change, then less often.
fn requeue_delay(status: &Status, needs_polling: bool) -> Duration {
    const WORK: [&str; 4] = ["Ready", "AccessSynced", "CertificatesSynced", "BackedUp"];
    let unmet = status.conditions.iter().filter(|it| WORK.contains(&it.type_.as_str()) && it.status != "True");
    match unmet.map(|condition| condition.last_transition_time.0).max() {
        _ if !needs_polling => DORMANT_INTERVAL,
        Some(since) => (Timestamp::now().duration_since(since).unsigned_abs() / 30).clamp(BUSY_INTERVAL, IDLE_INTERVAL),
        None => IDLE_INTERVAL,
    }
}

/// Returns whether the cluster needs polling, as opposed to waiting for Kubernetes to report a change.
async fn reconcile_cluster(
    context: &Context,
    cluster: &Cluster,
    reference: &ObjectReference,
    status: &mut Status,
) -> Result<bool, Error> {
    let objects = &Objects { client: &context.client, cluster };
    let (now, is_paused) = (Timestamp::now().as_second(), cluster.spec.paused);
    let tls_secret = objects.get::<Secret>(&cluster.child("tls")).await?;
    let bundle = tls_secret.as_ref().and_then(|secret| Bundle::read(secret).ok());
    let tls = bundle.as_ref().and_then(|bundle| bundle.identity.client_config(&bundle.authorities).ok());

    let observed = observe(objects, tls).await?;
    let observation = observed.summarise(cluster, context.nodes.zones_for(&cluster.spec));
    let desired = desired_state(context, cluster, &observed, status)?;
    let step = plan(&desired, &observation);
    let Some(state) = ClusterState::new(&desired, &observation) else {
        if !is_paused {
            execute(context, objects, &observed, reference, &step).await?;
        }
        let message = if is_paused { format!("Paused. Next: {step}") } else { step.to_string() };
        set_condition(status, "Ready", false, step.reason(), &message);
        status.next_step = Some(message);
        return Ok(true);
    };

    let (mut synced, mut failure) = (Vec::new(), None);
    if !is_paused {
        let leader = state.leader.as_ref().map(|leader| leader.status.id);
        let access = access::reconcile(objects, &observed, leader, now).await;
        let services = network::reconcile(objects, &context.namespace, matches!(access, Ok(Progress::Done))).await;
        synced.push(("AccessSynced", access));
        let certificates = certificates::reconcile(objects, &observed, tls_secret.as_ref(), now).await;
        synced.push(("CertificatesSynced", certificates));
        synced.push(("StorageSynced", volumes::reconcile(objects, &observed).await));
        failure = execute(context, objects, &observed, reference, &step).await.and(services).err();
    }
    let errors: Vec<_> = synced.iter().filter_map(|(_, outcome)| outcome.as_ref().err()).chain(&failure).collect();
    errors.iter().for_each(|error| context.metrics.count_error(error));

    let report = Report { cluster, observed: &observed, state: &state, nodes: &context.nodes };
    report.set_ensemble_status(status, bundle.as_ref());
    report.set_progress(status, &step, failure.as_ref(), &synced);
    if !is_paused {
        backup::policy::reconcile(objects, &state, status, now).await;
    }
    Ok(!observed.statuses.is_empty() || observed.restore.is_some() || !errors.is_empty() || !step.calls().is_empty())
}

fn desired_state(context: &Context, cluster: &Cluster, observed: &Observed, status: &Status) -> Result<Desired, Error> {
    let recorded = observed.record.as_ref().map(|record| &record.default_image);
    let default_image = recorded.or(status.default_image.as_ref()).unwrap_or(&context.image);
    Ok(Desired {
        voters: cluster.spec.replicas as usize,
        observers: cluster.spec.observers as usize,
        zones: cluster.spec.placement.zones.clone(),
        revision: resources::revision(cluster, default_image),
        default_image: default_image.clone(),
        feature_level: cluster.spec.feature_level.map(|level| level as u16),
        replace: members_to_replace(cluster)?,
        approval: cluster.annotations.get(requests::APPROVE_RECOVERY).map(|approval| approval.trim().to_owned()),
        restores: cluster.spec.restore_from.is_some(),
        was_founded: status.ensemble.is_some(),
    })
}

fn members_to_replace(cluster: &Cluster) -> Result<BTreeSet<MemberId>, Error> {
    let text = cluster.annotations.get(requests::REPLACE).map_or("", String::as_str);
    let ids = text.split(',').map(str::trim).filter(|id| !id.is_empty()).map(str::parse);
    ids.collect::<Result<_, _>>().map_err(|_| {
        Error::InvalidSpec(format!(
            "the annotation {} is {text:?}; write member ids, such as 2 or 2,3",
            requests::REPLACE
        ))
    })
}
