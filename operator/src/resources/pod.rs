//! What every pod of a cluster has in common. It passes the `restricted` Pod Security level.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::keys;
use crate::cluster::Cluster;

pub fn spec_for(cluster: &Cluster) -> Value {
    let options = &cluster.spec.pod;
    let mut security_context = json!(cluster.security_context);
    security_context["runAsNonRoot"] = true.into();
    security_context["fsGroupChangePolicy"] = "OnRootMismatch".into();
    security_context["seccompProfile"] = json!({"type": "RuntimeDefault"});
    json!({
        "nodeSelector": options.node_selector,
        "tolerations": options.tolerations,
        "priorityClassName": options.priority_class_name,
        "imagePullSecrets": options.image_pull_secrets,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "securityContext": security_context,
    })
}

pub fn container_security() -> Value {
    json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}})
}

/// The variable that `$(POD_NAMESPACE)` refers to. A template that is copied to another namespace must not go on naming
/// the original's members.
pub fn namespace_variable() -> Value {
    json!({"name": "POD_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}})
}

/// As [`Cluster::peer_domain`], in the namespace that the pod really runs in.
pub fn own_peer_domain(cluster: &Cluster) -> String {
    format!("{}.$(POD_NAMESPACE).svc", cluster.child("peers"))
}

pub fn zone_affinity(zone: &str) -> Value {
    node_affinity("In", json!([zone]))
}

fn node_affinity(operator: &str, zones: Value) -> Value {
    let term = json!({"matchExpressions": [{"key": keys::NODE_ZONE, "operator": operator, "values": zones}]});
    json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}})
}

/// The zone that [`zone_affinity`] gave it.
pub fn pinned_zone(pod: &Pod) -> Option<&String> {
    let affinity = pod.spec.as_ref()?.affinity.as_ref()?.node_affinity.as_ref()?;
    let term = affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms.first()?;
    term.match_expressions.as_ref()?.iter().find(|it| it.key == keys::NODE_ZONE)?.values.as_ref()?.first()
}

/// For a short-lived pod that admission should treat as a member's, and that no Service or budget may select.
pub fn unselected_labels(cluster: &Cluster, key: &str) -> BTreeMap<String, String> {
    let mut labels = cluster.spec.pod.labels.clone();
    labels.retain(|key, _| !key.starts_with("quorate.dev/"));
    labels.extend([(key.into(), cluster.name.clone()), (keys::NOT_FOR_VELERO.into(), "true".into())]);
    labels
}

/// A Job whose pod needs what a member does, in a zone other than these, and ends as soon as it has started.
pub fn zone_probe(cluster: &Cluster, image: &str, known: &BTreeSet<String>) -> Value {
    let mut pod = spec_for(cluster);
    pod["restartPolicy"] = "OnFailure".into();
    pod["affinity"] = json!({"nodeAffinity": node_affinity("NotIn", json!(known))});
    pod["containers"] = json!([{
        "name": "quorate",
        "image": image,
        "imagePullPolicy": cluster.spec.image_pull_policy,
        "args": ["--version"],
        "resources": cluster.spec.resources,
        "securityContext": container_security(),
    }]);
    let labels = unselected_labels(cluster, keys::ZONE_PROBE_OF);
    let mut metadata = cluster.metadata(&cluster.child("zone-probe"));
    metadata["labels"][keys::NOT_FOR_VELERO] = "true".into();
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": {"template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}
