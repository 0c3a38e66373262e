//! What a clone takes from its original, and which Services would send it the original's clients.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::moment::Moment;

pub const CLUSTER_LABEL: &str = "quorate.dev/cluster";

/// Only these are copied, so that a field of a later release is left out until it is known to be safe. None of them
/// names an address, attracts traffic, admits a tenant or writes to the store.
const COPIED: [&str; 29] = [
    "replicas",
    "observers",
    "image",
    "imagePullPolicy",
    "featureLevel",
    "progressDeadlineSeconds",
    "clusterDomain",
    "resources",
    "storage",
    "placement",
    "settings",
    "autopurge",
    "networkPolicy",
    "access",
    "monitoring",
    "pod.nodeSelector",
    "pod.tolerations",
    "pod.priorityClassName",
    "pod.imagePullSecrets",
    "pod.serviceAccountName",
    "pod.securityContext",
    "tenants.allowAnonymous",
    "tenants.defaultLimits",
    "tenants.maxLimits",
    "tls.certificateLifetimeSeconds",
    "tls.caLifetimeSeconds",
    "tls.clients.mode",
    "tls.clients.caSecretName",
    "tls.clients.trustDelaySeconds",
];

/// `original` is the name of its backups, and `source` its spec.
pub fn spec(original: &str, source: &Value, moment: &Moment) -> Value {
    let mut spec = json!({});
    for field in COPIED {
        let value = field.split('.').fold(source, |value, key| &value[key]);
        if !value.is_null() {
            *field.split('.').fold(&mut spec, |value, key| &mut value[key]) = value.clone();
        }
    }
    let mut backup = json!({"store": source["backup"]["destination"], "cluster": original});
    for (key, value) in [("time", json!(moment.time)), ("zxid", json!(moment.zxid)), ("id", json!(moment.backup))] {
        if !value.is_null() {
            backup[key] = value;
        }
    }
    spec["restoreFrom"] = json!({"backup": backup});
    spec
}

/// The fields that the original sets and the clone does not take. `prefix` is the path to `source`.
pub fn left_out(prefix: &str, source: &Value) -> Vec<String> {
    let mut found = Vec::new();
    for (key, value) in source.as_object().into_iter().flatten() {
        let field = format!("{prefix}{key}");
        let is_default = [json!(null), json!(false), json!([]), json!({}), json!("ClusterIP")].contains(value);
        if field == "service" || COPIED.iter().any(|copied| copied.starts_with(&format!("{field}."))) {
            found.extend(left_out(&format!("{field}."), value));
        } else if !is_default && !COPIED.contains(&field.as_str()) && field != "restoreFrom" {
            found.push(field);
        }
    }
    found
}

/// Whether the operator gives, or could give, this name to a Service of that cluster.
pub fn is_service_name_of(name: &str, cluster: &str) -> bool {
    let suffix = name.strip_prefix(cluster);
    matches!(suffix, Some("" | "-peers" | "-archiver"))
        || suffix.and_then(|it| it.strip_prefix("-external-")).is_some_and(|index| index.parse::<u32>().is_ok())
}

/// Whether it would select members of the clone along with others. One that names the clone was made for it.
pub fn would_select(service: &Service, clone: &str) -> bool {
    let Some(selector) = service.spec.as_ref().and_then(|spec| spec.selector.as_ref()) else { return false };
    let is_for_clone = |selector: &BTreeMap<_, String>| selector.get(CLUSTER_LABEL).is_some_and(|name| name == clone);
    let matches = |(key, value): (&String, &String)| match key.as_str() {
        "app.kubernetes.io/name" => value == "quorate",
        "app.kubernetes.io/managed-by" => value == "quorate-operator",
        CLUSTER_LABEL => value == clone,
        // These differ from member to member. Kubernetes adds the last three.
        "quorate.dev/member" | "quorate.dev/role" | "quorate.dev/node-spread" => true,
        "apps.kubernetes.io/pod-index" | "topology.kubernetes.io/zone" | "topology.kubernetes.io/region" => true,
        _ => false,
    };
    let is_originals = service.labels().get(CLUSTER_LABEL).is_some_and(|owner| owner != clone);
    !selector.is_empty() && selector.iter().all(matches) && (is_originals || !is_for_clone(selector))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exposed() -> Value {
        json!({
            "replicas": 5,
            "paused": true,
            "pod": {"labels": {"app": "zk"}, "annotations": {"consul/service": "zk"}, "nodeSelector": {"a": "b"}},
            "service": {"type": "LoadBalancer", "host": "zk.example.com", "annotations": {"dns": "zk.example.com"}},
            "memberServices": {"host": "zk-{index}.example.com"},
            "tls": {"secretName": "own", "extraNames": ["zk"], "clients": {"mode": "Required", "secretName": "zk"}},
            "tenants": {"namespaces": ["*"], "adoptableRoots": ["/a"], "allowAnonymous": false},
            "access": {"requireAuthentication": true},
            "backup": {"destination": {"url": "s3://b"}},
            "migrateFrom": {"statefulSet": {"name": "zk"}},
            "ofALaterRelease": "zk.example.com",
        })
    }

    #[test]
    fn a_clone_is_as_closed_as_its_original_and_has_none_of_its_addresses_or_backups() {
        let moment = Moment { time: None, zxid: Some(quorate_admin::Zxid(0x1a)), backup: None };
        let expected = json!({
            "replicas": 5,
            "pod": {"nodeSelector": {"a": "b"}},
            "tls": {"clients": {"mode": "Required"}},
            "tenants": {"allowAnonymous": false},
            "access": {"requireAuthentication": true},
            "restoreFrom": {"backup": {"store": {"url": "s3://b"}, "cluster": "shop/orders", "zxid": "0x1a"}},
        });
        assert_eq!(spec("shop/orders", &exposed(), &moment), expected);
    }

    #[test]
    fn what_is_left_out_is_named_unless_it_has_its_default() {
        let named = left_out("", &exposed());
        assert!(["pod.labels", "tls.clients.secretName", "backup"].iter().all(|it| named.contains(&it.to_string())));
        let defaults = json!({"paused": false, "pod": {"labels": {}}, "service": {"type": "ClusterIP"}, "replicas": 3});
        assert_eq!(left_out("", &defaults), [""; 0]);
    }

    #[test]
    fn only_a_selector_that_the_operators_own_labels_satisfy_would_take_in_the_clone() {
        for (selector, expected) in [
            (json!({"app.kubernetes.io/name": "quorate"}), true),
            (json!({"quorate.dev/role": "voter", "apps.kubernetes.io/pod-index": "0"}), true),
            (json!({"app.kubernetes.io/name": "quorate", CLUSTER_LABEL: "orders"}), false),
            (json!({CLUSTER_LABEL: "copy"}), false),
            (json!({"app": "zk"}), false),
            (json!({}), false),
        ] {
            let service = serde_json::from_value(json!({"spec": {"selector": selector}})).unwrap();
            assert_eq!(would_select(&service, "copy"), expected, "{selector}");
        }
    }

    #[test]
    fn a_name_that_the_original_may_yet_use_for_a_service_is_taken() {
        for name in ["orders", "orders-peers", "orders-archiver", "orders-external-12"] {
            assert!(is_service_name_of(name, "orders"));
        }
        assert!(!is_service_name_of("orders-monday", "orders") && !is_service_name_of("orders-external-a", "orders"));
    }
}
