//! What a restart in place adds to a member: a check of the new image, a keeper, and a patch to its pod.

use serde_json::{Value, json};

use super::member::{annotations, image};
use super::pod::{container_security, spec_for, unselected_labels};
use super::{keys, zoo_cfg};
use crate::cluster::Cluster;
use crate::pods::RestartMark;
use crate::record::{MemberId, RosterEntry};

/// A Job that pulls the image onto a member's node and runs it there. Its exit code tells the first release from later
/// ones, since that has no `keeper` command.
pub fn image_check(cluster: &Cluster, default_image: &str, member: MemberId, node: &str) -> Value {
    let mut pod = spec_for(cluster);
    // The node may be cordoned, or no longer be one that the spec selects.
    (pod["nodeName"], pod["nodeSelector"]) = (node.into(), Value::Null);
    pod["restartPolicy"] = "Never".into();
    pod["serviceAccountName"] = json!(cluster.spec.pod.service_account_name);
    pod["containers"] = json!([{
        "name": "quorate",
        "image": image(cluster, default_image),
        "imagePullPolicy": cluster.spec.image_pull_policy,
        "args": ["keeper", "--help"],
        // It must fit on a full node, and a quota may demand all four.
        "resources": {"requests": {"cpu": "0", "memory": "0"}, "limits": {"cpu": "500m", "memory": "64Mi"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": container_security(),
    }]);
    let mut metadata = cluster.metadata(&cluster.child("image"));
    metadata["labels"][keys::NOT_FOR_VELERO] = "true".into();
    metadata["annotations"] =
        json!({keys::REVISION: super::revision(cluster, default_image), keys::MEMBER: member.to_string()});
    let labels = unselected_labels(cluster, keys::IMAGE_CHECK_OF);
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata,
        "spec": {"backoffLimit": 0, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}

/// An ephemeral container, because any other kind takes the pod out of its Services while it is down. `image` is the
/// one that the member runs, which is therefore on the node.
pub fn keeper(name: &str, image: &str) -> Value {
    json!({
        "name": name,
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "args": ["keeper", "--socket", keeper_socket()],
        "volumeMounts": [{"name": "data", "mountPath": zoo_cfg::DATA}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": container_security(),
    })
}

/// On the member's volume, since `kubectl drain` refuses a pod with an `emptyDir` unless it is told otherwise.
pub fn keeper_socket() -> String {
    format!("{}/keeper.socket", zoo_cfg::DATA)
}

/// A strategic merge patch that gives a pod the spec's settings, and its image if `with_image`.
pub fn pod_update(
    cluster: &Cluster,
    (member, entry): (MemberId, &RosterEntry),
    default_image: &str,
    mark: &RestartMark,
    with_image: bool,
) -> Value {
    let mut patch = json!({"metadata": {"annotations": annotations(cluster, member, entry, default_image)}});
    patch["metadata"]["annotations"][keys::RESTARTING] = json!(mark).to_string().into();
    if with_image {
        patch["spec"] = json!({"containers": [{"name": "quorate", "image": image(cluster, default_image)}]});
    }
    patch
}
