//! Kubernetes Events.

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType};
use tracing::warn;

use crate::api::Status;
use crate::context::Context;
use crate::error::Error;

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
