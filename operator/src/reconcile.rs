//! One look at one cluster: observe, plan, act, report.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::api::core::v1::{ObjectReference, Secret};
use k8s_openapi::jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Client, Resource};
use serde_json::{Value, json};
use tracing::{info, warn};

use crate::act::act;
use crate::api::{self, CoordinationCluster, Status, requests};
use crate::backup;
use crate::cluster::{Cluster, FIELD_MANAGER, Object, Objects};
use crate::error::{Error, unless_gone};
use crate::metrics::Metrics;
use crate::nodes::Nodes;
use crate::observe::{Observed, observe};
use crate::plan::{Goal, Step, View, plan};
use crate::record::MemberId;
use crate::report::{self, Report};
use crate::resources;
use crate::upkeep::certificates::Bundle;
use crate::upkeep::{Progress, access, certificates, network, volumes};

/// Users' Secrets are read rather than watched, which needs no right to list Secrets. This bounds the delay.
const AT_REST: Duration = Duration::from_secs(10);
const NOTHING_RUNS: Duration = Duration::from_secs(60);
const SOON: Duration = Duration::from_millis(500);

pub struct Context {
    pub client: Client,
    pub nodes: Nodes,
    pub events: Recorder,
    pub metrics: Metrics,
    /// The operator's own.
    pub image: String,
    pub namespace: String,
}

/// Returns how long to wait before the next look.
pub async fn reconcile(context: &Context, namespace: &str, name: &str) -> Result<Duration, Error> {
    // There is no finalizer: garbage collection does all that deletion needs, whether members live or not.
    let Some(object) = read(&context.client, namespace, name).await? else {
        return Ok(NOTHING_RUNS);
    };
    let before: Status = serde_json::from_value(object.data["status"].clone()).unwrap_or_default();
    let mut status = Status { observed_generation: object.metadata.generation, ..before.clone() };
    let kind = ApiResource::erase::<CoordinationCluster>(&());
    let reference = ObjectReference { resource_version: None, ..object.object_ref(&kind) };

    let outcome = match parse(&object) {
        Ok(cluster) => look(context, &cluster, &reference, &mut status).await,
        Err(error) => Err(error),
    };
    let is_running = outcome.unwrap_or_else(|error| {
        context.metrics.count_error(&error);
        report::failure(&mut status, &error);
        true
    });
    context.metrics.note_status(namespace, name, &status);

    if status != before {
        announce_change(context, &reference, &before, &status).await;
        apply_status::<CoordinationCluster>(&context.client, namespace, name, json!(status)).await?;
    }
    Ok(delay(&status, is_running))
}

/// Untyped, so that a resource which does not parse can still be told so. One that is being deleted counts as gone.
pub async fn read(client: &Client, namespace: &str, name: &str) -> Result<Option<DynamicObject>, Error> {
    let kind = ApiResource::erase::<CoordinationCluster>(&());
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind);
    Ok(api.get_opt(name).await?.filter(|object| object.metadata.deletion_timestamp.is_none()))
}

pub async fn apply_status<K: Object>(client: &Client, namespace: &str, name: &str, status: Value) -> Result<(), Error> {
    let kind = ApiResource::erase::<K>(&());
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &kind);
    let patch = json!({"apiVersion": kind.api_version, "kind": kind.kind, "status": without_nulls(status)});
    unless_gone(api.patch_status(name, &PatchParams::apply(FIELD_MANAGER).force(), &Patch::Apply(patch)).await)
}

fn without_nulls(mut value: Value) -> Value {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(|field| *field = without_nulls(field.take()));
    }
    value.as_array_mut().into_iter().flatten().for_each(|item| *item = without_nulls(item.take()));
    value
}

pub fn parse(object: &DynamicObject) -> Result<Cluster, Error> {
    let spec = object.data.get("spec").cloned().unwrap_or_else(|| json!({}));
    let spec =
        serde_json::from_value(spec).map_err(|cause| Error::InvalidSpec(format!("spec is malformed: {cause}")))?;
    api::validate(&spec).map_err(Error::InvalidSpec)?;
    Ok(Cluster::new(CoordinationCluster { metadata: object.metadata.clone(), spec, status: None }))
}

/// Members' doings raise no Kubernetes event, so they are polled: often just after a change, and less as a wait drags.
fn delay(status: &Status, is_running: bool) -> Duration {
    const WORK: [&str; 4] = ["Ready", "AccessSynced", "CertificatesSynced", "BackedUp"];
    let unmet = status.conditions.iter().filter(|it| WORK.contains(&it.type_.as_str()) && it.status != "True");
    match unmet.map(|condition| condition.last_transition_time.0).max() {
        _ if !is_running => NOTHING_RUNS,
        Some(since) => (Timestamp::now().duration_since(since).unsigned_abs() / 30).clamp(SOON, AT_REST),
        None => AT_REST,
    }
}

/// Returns whether there is any reason to look again before Kubernetes reports a change.
async fn look(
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
    let goal = goal(context, cluster, &observed, status)?;
    let step = plan(&goal, &observation);
    let Some(view) = View::new(&goal, &observation) else {
        if !is_paused {
            take(context, objects, &observed, reference, &step).await?;
        }
        let message = if is_paused { format!("Paused. Next: {step}") } else { step.to_string() };
        report::set_condition(status, "Ready", false, step.reason(), &message);
        status.next_step = Some(message);
        return Ok(true);
    };

    let (mut upkeep, mut failure) = (Vec::new(), None);
    if !is_paused {
        let access = access::keep(objects, &observed, view.leader.as_ref().map(|leader| leader.status.id), now).await;
        let services = network::keep(objects, &context.namespace, matches!(access, Ok(Progress::Done))).await;
        upkeep.push(("AccessSynced", access));
        upkeep.push(("CertificatesSynced", certificates::keep(objects, &observed, tls_secret.as_ref(), now).await));
        upkeep.push(("StorageSynced", volumes::keep(objects, &observed).await));
        failure = take(context, objects, &observed, reference, &step).await.and(services).err();
    }
    let errors: Vec<_> = upkeep.iter().filter_map(|(_, outcome)| outcome.as_ref().err()).chain(&failure).collect();
    errors.iter().for_each(|error| context.metrics.count_error(error));

    let report = Report { cluster, observed: &observed, view: &view, nodes: &context.nodes };
    report.ensemble(status, bundle.as_ref());
    report.progress(status, &step, failure.as_ref(), &upkeep);
    if !is_paused {
        backup::policy::keep(objects, &view, status, now).await;
    }
    Ok(!observed.answers.is_empty() || observed.restore.is_some() || !errors.is_empty() || !step.calls().is_empty())
}

fn goal(context: &Context, cluster: &Cluster, observed: &Observed, status: &Status) -> Result<Goal, Error> {
    let recorded = observed.record.as_ref().map(|record| &record.default_image);
    let default_image = recorded.or(status.default_image.as_ref()).unwrap_or(&context.image);
    Ok(Goal {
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

async fn take(
    context: &Context,
    objects: &Objects<'_>,
    observed: &Observed,
    reference: &ObjectReference,
    step: &Step,
) -> Result<(), Error> {
    if step.calls().is_empty() {
        return Ok(());
    }
    act(objects, observed, step).await?;
    context.metrics.count_step(step);
    if !matches!(step, Step::Note(_) | Step::Protect(_)) {
        info!("{step}");
        publish(context, reference, EventType::Normal, step.reason(), step.to_string()).await;
    }
    Ok(())
}

/// Steps announce themselves. This is for becoming ready, and for what needs a person.
async fn announce_change(context: &Context, reference: &ObjectReference, before: &Status, after: &Status) {
    const WARNINGS: [&str; 12] = [
        "InvalidSpec",
        "BadInput",
        "NameTaken",
        "KubernetesError",
        "MemberError",
        "QuorumLost",
        "DataLost",
        "NotRestored",
        "Unreachable",
        "SeveralEnsembles",
        "RolloutStalled",
        "IssuingFailed",
    ];
    let ready = |status: &Status| status.conditions.iter().find(|condition| condition.type_ == "Ready").cloned();
    let Some(now) = ready(after).filter(|now| ready(before).is_none_or(|then| then.reason != now.reason)) else {
        return;
    };
    if now.status == "True" {
        publish(context, reference, EventType::Normal, &now.reason, now.message).await;
    } else if WARNINGS.contains(&now.reason.as_str()) {
        warn!(reason = now.reason, detail = ?now.message, "not ready");
        publish(context, reference, EventType::Warning, &now.reason, now.message).await;
    }
}

pub async fn publish(context: &Context, reference: &ObjectReference, type_: EventType, reason: &str, mut note: String) {
    note.truncate(note.floor_char_boundary(1000));
    // The recorder folds events that differ only in their note into one, so the action tells them apart.
    let action = format!("{reason}-{}", crate::digest::short_digest(&note));
    let event = Event { type_, reason: reason.into(), action, note: Some(note), secondary: None };
    if let Err(error) = context.events.publish(&event, reference).await {
        warn!(error = %Error::from(error), "cannot publish an event");
    }
}
