//! Kubernetes Events.

use k8s_openapi::api::core::v1::{self as core, ObjectReference};
use kube::api::ListParams;
use kube::runtime::events::{Event, EventType};
use kube::{Api, Client, ResourceExt};
use tracing::warn;

use crate::api::Status;
use crate::context::Context;
use crate::error::Error;
use crate::objects::{FIELD_MANAGER, Object};

pub async fn publish(context: &Context, reference: &ObjectReference, type_: EventType, reason: &str, mut note: String) {
    note.truncate(note.floor_char_boundary(1000));
    // The recorder folds events that differ only in their note into one, so the action tells them apart.
    let action = format!("{reason}-{}", crate::digest::short_digest(&note));
    let event = Event { type_, reason: reason.into(), action, note: Some(note), secondary: None };
    if let Err(error) = context.events.publish(&event, reference).await {
        warn!(error = %Error::from(error), "cannot publish an event");
    }
}

/// Each step has its own Event. This publishes one for becoming ready, and for problems that need a person.
pub async fn publish_readiness_change(context: &Context, reference: &ObjectReference, before: &Status, after: &Status) {
    const WARNINGS: [&str; 18] = [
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
        "ResizeFailed",
        "PodRefused",
        "CopyNeedsUpgrade",
        "ApacheUnreachable",
        "CutOverFailed",
        "ApacheLeadsAgain",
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

/// Why admission or a quota refuses the pods of a StatefulSet or a Job, which say so only in an Event. An Event from
/// before the operator's last change to it is about another template.
pub async fn find_refusal(client: &Client, owner: &impl Object) -> Result<Option<String>, Error> {
    let selector = format!("involvedObject.uid={},reason=FailedCreate", owner.uid().unwrap_or_default());
    let events = Api::<core::Event>::namespaced(client.clone(), &owner.namespace().unwrap_or_default())
        .list(&ListParams::default().fields(&selector))
        .await?;
    let ours = owner.managed_fields().iter().filter(|entry| entry.manager.as_deref() == Some(FIELD_MANAGER));
    let changed = ours.filter_map(|entry| entry.time.clone()).max();
    let current = events.into_iter().filter(|event| event.last_timestamp >= changed);
    // The StatefulSet's controller also fails when the former pod has not quite gone.
    let refusals = current.filter(|event| event.message.as_ref().is_some_and(|text| !text.contains("already exists")));
    Ok(refusals.max_by_key(|event| event.last_timestamp.clone()).and_then(|event| event.message))
}
