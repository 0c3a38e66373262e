//! Reconciles one cluster: observe, plan, execute one step, and write status.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ObjectReference, Secret};
use k8s_openapi::jiff::Timestamp;
use kube::Resource;
use kube::api::ApiResource;
use serde_json::json;
use tracing::debug;

use crate::api::{CoordinationCluster, Status, requests};
use crate::cluster::{self, Cluster};
use crate::conditions::set_condition;
use crate::context::Context;
use crate::error::Error;
use crate::events::publish_readiness_change;
use crate::execute::execute;
use crate::migration::{self, Migration};
use crate::objects::{Objects, apply_status};
use crate::observe::{Observed, observe};
use crate::plan::{ClusterState, Desired, Step, plan};
use crate::record::MemberId;
use crate::report::{self, Report};
use crate::summary::summarise;
use crate::sync::certificates::Bundle;
use crate::sync::services::Services;
use crate::sync::{self, Progress, access, certificates, network, on_call, owners, volumes, zone_probe};
use crate::{backup, deletion, platform, resources};

/// Users' Secrets are read rather than watched, which needs no right to list Secrets. This bounds the delay.
const IDLE_INTERVAL: Duration = Duration::from_secs(10);
const DORMANT_INTERVAL: Duration = Duration::from_secs(60);
const BUSY_INTERVAL: Duration = Duration::from_millis(500);

/// Returns how long to wait before the next reconcile.
pub async fn reconcile_resource(context: &Context, namespace: &str, name: &str) -> Result<Duration, Error> {
    let Some(object) = cluster::untyped_api(&context.client, namespace).get_opt(name).await? else {
        return Ok(DORMANT_INTERVAL);
    };
    if !deletion::reconcile(&context.client, &object).await? {
        return Ok(IDLE_INTERVAL);
    }
    let before: Status = serde_json::from_value(object.data["status"].clone()).unwrap_or_default();
    let mut status = Status { observed_generation: object.metadata.generation, ..before.clone() };
    let kind = ApiResource::erase::<CoordinationCluster>(&());
    let reference = ObjectReference { resource_version: None, ..object.object_ref(&kind) };

    let outcome = match cluster::parse(&object) {
        Ok(cluster) => reconcile_cluster(context, cluster, &reference, &mut status).await,
        Err(error) => Err(error),
    };
    let polling = outcome.unwrap_or_else(|error| {
        context.metrics.count_error(&error);
        report::set_failure(&mut status, &error);
        Polling::Usual
    });
    context.metrics.record_status(namespace, name, &status);

    if status != before {
        publish_readiness_change(context, &reference, &before, &status).await;
        apply_status::<CoordinationCluster>(&context.client, namespace, name, json!(status)).await?;
    }
    Ok(requeue_delay(&status, polling))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Polling {
    /// Kubernetes reports whatever can change.
    Unneeded,
    Usual,
    Urgent,
}

/// Changes inside members raise no Kubernetes event, so they are polled: often just after a change, then less often.
fn requeue_delay(status: &Status, polling: Polling) -> Duration {
    const WORK: [&str; 5] = ["Ready", "AccessSynced", "CertificatesSynced", "Exposed", "BackedUp"];
    let unmet = status.conditions.iter().filter(|it| WORK.contains(&it.type_.as_str()) && it.status != "True");
    match unmet.map(|condition| condition.last_transition_time.0).max() {
        _ if polling == Polling::Unneeded => DORMANT_INTERVAL,
        _ if polling == Polling::Urgent => BUSY_INTERVAL,
        Some(since) => (Timestamp::now().duration_since(since).unsigned_abs() / 30).clamp(BUSY_INTERVAL, IDLE_INTERVAL),
        None => IDLE_INTERVAL,
    }
}

async fn reconcile_cluster(
    context: &Context,
    mut cluster: Cluster,
    reference: &ObjectReference,
    status: &mut Status,
) -> Result<Polling, Error> {
    platform::assign_ids(&context.client, &mut cluster).await?;
    let migration = Migration::load(&context.client, &mut cluster).await?;
    let cluster = &cluster;
    let objects = &Objects { client: &context.client, cluster };
    let (now, is_paused) = (Timestamp::now().as_second(), cluster.spec.paused);
    let tls_secret = objects.get::<Secret>(&cluster.child("tls")).await?;
    let bundle = tls_secret.as_ref().and_then(|secret| Bundle::read(secret).ok());
    let tls = bundle.as_ref().and_then(|bundle| bundle.identity.client_config(&bundle.authorities).ok());

    let mut observed = observe(objects, tls.clone()).await?;
    if owners::adopt(objects, &observed).await? {
        observed = observe(objects, tls).await?;
    }
    migration::check_not_abandoned(cluster, &observed)?;
    observed.investigate(objects, &context.nodes).await?;
    let observation = summarise(cluster, &observed, &context.nodes, bundle.as_ref());
    let desired = desired_state(context, cluster, &observed, status)?;
    let step = plan(&desired, &observation);
    let Some(state) = ClusterState::new(&desired, &observation) else {
        if !is_paused {
            execute(context, objects, &observed, reference, &step).await?;
        }
        let message = if is_paused { format!("Paused. Next: {step}") } else { step.to_string() };
        set_condition(status, "Ready", false, step.reason(), &message);
        status.next_step = Some(message);
        return Ok(Polling::Usual);
    };

    let (mut synced, mut failure) = (Vec::new(), None);
    if !is_paused {
        let leader = state.leader.as_ref().map(|leader| leader.status.id);
        let access = access::reconcile(objects, &observed, leader, now).await;
        let network = network::reconcile(objects, &context.namespace).await;
        let services = Services { objects, observed: &observed, state: &state, nodes: &context.nodes };
        let exposure = services.reconcile(matches!(access, Ok(Progress::Done))).await;
        synced.push(("AccessSynced", access));
        // Before `certificates` hurries members to load a new one, its tokens must be out.
        sync_on_call(context, objects, &observed, bundle.as_ref(), status).await;
        let outside = exposure.as_ref().map(|exposure| exposure.hosts.clone()).unwrap_or_default();
        let certificates = certificates::reconcile(objects, &observed, tls_secret.as_ref(), &outside, now).await;
        synced.push(("CertificatesSynced", certificates));
        synced.push(("StorageSynced", volumes::reconcile(objects, &observed, &state).await));
        if let Ok(exposure) = &exposure {
            match exposure.publish(objects, &observed, bundle.as_ref(), status).await {
                Some(outcome) => synced.push(("Exposed", outcome)),
                None => status.conditions.retain(|condition| condition.type_ != "Exposed"),
            }
        }
        failure = execute(context, objects, &observed, reference, &step).await.and(network).and(exposure).err();
        if let Err(error) = zone_probe::reconcile(objects, &state).await {
            debug!(%error, "cannot ask for another zone");
            context.metrics.count_error(&error);
        }
    }
    let errors: Vec<_> = synced.iter().filter_map(|(_, outcome)| outcome.as_ref().err()).chain(&failure).collect();
    errors.iter().for_each(|error| context.metrics.count_error(error));

    let migration = match migration {
        Some(it) => {
            Some(Box::pin(it.reconcile(context, objects, &observed, &state, reference, step == Step::Idle)).await)
        }
        None => None,
    };

    let report = Report { cluster, observed: &observed, state: &state, nodes: &context.nodes };
    report.set_ensemble_status(status, bundle.as_ref());
    report.set_progress(status, &step, failure.as_ref(), &synced, migration.as_ref());
    if !is_paused {
        backup::policy::reconcile(objects, &observed, &state, status, now).await;
    }
    // A refusal raises only an Event, which is not watched.
    let lacks_pod = observed.sets.keys().any(|id| !observed.pods.contains_key(id));
    let needs_polling = !observed.statuses.is_empty()
        || lacks_pod
        || observed.restore.is_some()
        || !errors.is_empty()
        || !step.calls().is_empty();
    Ok(match migration {
        Some(migration) if migration.is_urgent => Polling::Urgent,
        None if !needs_polling => Polling::Unneeded,
        _ => Polling::Usual,
    })
}

/// A failure leaves `Ready` alone, since it harms no client.
async fn sync_on_call(
    context: &Context,
    objects: &Objects<'_>,
    observed: &Observed,
    bundle: Option<&Bundle>,
    status: &mut Status,
) {
    let roles = on_call::reconcile(objects, observed, bundle).await;
    match roles.and(sync::requests::reconcile(objects, observed).await) {
        Ok(()) if bundle.is_none() => {}
        Ok(()) => set_condition(status, "RolesSynced", true, "Synced", ""),
        Err(error) => {
            context.metrics.count_error(&error);
            set_condition(status, "RolesSynced", false, error.reason(), &error);
        }
    }
}

fn desired_state(context: &Context, cluster: &Cluster, observed: &Observed, status: &Status) -> Result<Desired, Error> {
    let recorded = observed.record.as_ref().map(|record| &record.default_image);
    let default_image = recorded.or(status.default_image.as_ref()).unwrap_or(&context.image);
    Ok(Desired {
        voters: cluster.spec.replicas as usize,
        observers: cluster.spec.observers as usize,
        zones: cluster.spec.placement.zones.clone(),
        revision: resources::revision(cluster, default_image),
        layout: resources::layout(cluster),
        image: resources::image(cluster, default_image).into(),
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
